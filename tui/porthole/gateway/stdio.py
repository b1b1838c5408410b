"""The client's messages, on standard input. The SDK's reader cannot show the first one early."""

import asyncio
import json
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import suppress

from porthole.models.plain import Json


async def listen() -> tuple[Json, AsyncIterator[str]]:
    """The client's first message, or None if that is not JSON, and all of its lines."""
    loop, waiting = asyncio.get_running_loop(), asyncio.Queue[bytes]()

    def read() -> None:
        with suppress(OSError):
            for line in sys.stdin.buffer:
                loop.call_soon_threadsafe(waiting.put_nowait, line)
        loop.call_soon_threadsafe(waiting.put_nowait, b"")

    async def lines(line: bytes) -> AsyncIterator[str]:
        while line:
            yield line.decode(errors="replace")
            line = await waiting.get()

    # A daemon, since a read cannot be cancelled and must not delay the exit.
    threading.Thread(target=read, daemon=True).start()
    first = await waiting.get()
    with suppress(ValueError, RecursionError):
        return json.loads(first), lines(first)
    return None, lines(first)
