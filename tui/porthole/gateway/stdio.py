"""Standard input and output.

The SDK's own reader cannot show the first message early, and its writer needs a thread twice for
each message.
"""

import asyncio
import json
import os
import select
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


class Output:
    """Keeps standard output for the client. Whatever else is printed goes to standard error."""

    def __init__(self) -> None:
        self._file, self._room = os.fdopen(os.dup(1), "wb"), select.poll()
        self._room.register(self._file, select.POLLOUT)
        with suppress(OSError):
            os.dup2(2, 1)

    async def write(self, text: str) -> None:
        # A pipe that has room takes up to PIPE_BUF bytes without blocking.
        if len(data := text.encode()) <= select.PIPE_BUF and self._room.poll(0):
            self._send(data)
        else:
            await asyncio.to_thread(self._send, data)

    async def flush(self) -> None:
        """`write` has done that."""

    def _send(self, data: bytes) -> None:
        self._file.write(data)
        self._file.flush()
