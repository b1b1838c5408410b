"""Background work for a widget, of which only the latest request counts."""

from collections.abc import Awaitable, Callable
from typing import Any, cast

from textual.dom import DOMNode


def restart(node: DOMNode, group: str, work: Callable[[], Awaitable[None]]) -> None:
    """Run work in place of its group's last. A coroutine would warn if it never started."""

    async def run() -> None:
        await work()

    node.run_worker(cast(Any, run), group=group, exclusive=True)
