"""Background work for a widget, of which only the latest request counts."""

from collections.abc import Awaitable, Callable
from typing import Any, cast

from textual.dom import DOMNode


def restart(node: DOMNode, group: str, work: Callable[[], Awaitable[None]]) -> None:
    """It takes a function, since a coroutine that is cancelled before it starts would warn."""

    async def run() -> None:
        await work()

    node.run_worker(cast(Any, run), group=group, exclusive=True)
