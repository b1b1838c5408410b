"""Import the MCP SDK and other heavy libraries off the event loop, when they are first needed."""

import asyncio
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

from porthole import garbage

# Failures reach the user as errors. The SDK's tracebacks must not reach the terminal.
logging.getLogger("mcp").addHandler(logging.NullHandler())
_lock = threading.RLock()
_loaded: set[str] = set()


async def load(module: str) -> None:
    def work() -> None:
        with importing():
            import_module(module)
        _loaded.add(module)

    if module not in _loaded:
        await asyncio.to_thread(work)


@contextmanager
def importing() -> Iterator[None]:
    """Wrap a heavy import on a thread. Two at once can meet each other's half-imported modules."""
    with _lock, garbage.paused():
        yield
