"""A command server's process: start it, keep its standard error, and say how it ended."""

import asyncio
import signal
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING

from porthole.connections.errors import Broken, Ended, Exited
from porthole.connections.logs import ServerLogs
from porthole.errors import first_cause

if TYPE_CHECKING:
    from porthole.confine.launch import Process

_LONGEST_LINE = 65_536
# How long a process that closed its output gets to exit, and its last lines to arrive.
_EXIT_SECONDS = 1


@asynccontextmanager
async def supervised(process: "Process", journal: ServerLogs) -> AsyncIterator[None]:
    """End the process with the block. A failure inside it gains the exit status and last lines."""
    started = time.time()
    copying = asyncio.create_task(_copy_lines(process.stderr, journal))
    exiting = asyncio.create_task(process.wait())
    try:
        yield
    except Exception as group:
        error = first_cause(group)
        if not isinstance(error, Broken):
            raise
        if isinstance(error, Ended):
            await asyncio.wait([exiting, copying], timeout=_EXIT_SECONDS)
            error = Exited(_describe(exiting.result()) if exiting.done() else "closed its output")
        if words := journal.last_words(started):
            error.args = (f"{error}. Its last lines:\n{words}",)
        if process.advice:
            error.args = (f"{error}\n{process.advice}",)
        raise error from None
    finally:
        stopping = asyncio.create_task(process.stop())
        try:
            await asyncio.shield(stopping)
        finally:
            await stopping
            copying.cancel()
            exiting.cancel()
            journal.flush()


def _describe(status: int) -> str:
    with suppress(ValueError):
        return f"was killed by {signal.Signals(-status).name}"
    return f"exited with status {status}"


async def _copy_lines(stream: asyncio.StreamReader, journal: ServerLogs) -> None:
    unfinished = b""
    while chunk := await stream.read(_LONGEST_LINE):
        end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1
        if end:
            lines, unfinished = unfinished + chunk[:end], chunk[end:]
            journal.write("stderr", lines.decode(errors="replace"))
        elif len(unfinished) < _LONGEST_LINE:
            unfinished += chunk
        # A full buffer never makes `read` wait, and others need their turn.
        await asyncio.sleep(0)
    if unfinished:
        journal.write("stderr", unfinished.decode(errors="replace"))
