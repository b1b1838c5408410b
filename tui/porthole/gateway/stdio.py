"""The client's end: standard input and output. The SDK's own take three thread switches a call."""

import asyncio
import json
import sys
import threading
from contextlib import suppress
from typing import Self

from porthole.models.plain import Json


class Stdio:
    """Has what the SDK uses of an asynchronous file."""

    def __init__(self) -> None:
        self._lines: asyncio.Queue[bytes] = asyncio.Queue()
        self._first: bytes | None = None
        loop = asyncio.get_running_loop()

        def read() -> None:
            with suppress(OSError):
                for line in sys.stdin.buffer:
                    loop.call_soon_threadsafe(self._lines.put_nowait, line)
            loop.call_soon_threadsafe(self._lines.put_nowait, b"")

        # A daemon, since a read cannot be cancelled and must not delay the exit.
        threading.Thread(target=read, daemon=True).start()

    async def peek(self) -> Json:
        """The client's first message, which is still to be read. None if it is not JSON."""
        self._first = await self._lines.get()
        try:
            return json.loads(self._first)
        except (ValueError, RecursionError):
            return None

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> str:
        line, self._first = await self._lines.get() if self._first is None else self._first, None
        if not line:
            raise StopAsyncIteration
        return line.decode(errors="replace")

    async def write(self, text: str) -> None:
        def send() -> None:
            sys.stdout.buffer.write(text.encode())
            sys.stdout.buffer.flush()

        await asyncio.to_thread(send)

    async def flush(self) -> None:
        """`write` has done that."""
