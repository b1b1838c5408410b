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
async def supervised(process: "Process", logs: ServerLogs) -> AsyncIterator[None]:
    """End the process with the block. A failure inside it gains the exit status and last lines."""
    started = time.time()
    copying = asyncio.create_task(_copy_output(process, logs))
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
        error.args = (logs.with_last_words(str(error), started),)
        if denied := process.explain(str(error)):
            error.args = (f"{error}\n{denied}",)
        raise error from None
    finally:
        stopping = asyncio.create_task(process.stop())
        try:
            await asyncio.shield(stopping)
        finally:
            await stopping
            copying.cancel()
            exiting.cancel()
            logs.flush()


def _describe(status: int) -> str:
    with suppress(ValueError):
        return f"was killed by {signal.Signals(-status).name}"
    return f"exited with status {status}"


async def _copy_output(process: "Process", logs: ServerLogs) -> None:
    """A server that speaks HTTP may log to either stream, so both count as standard error."""
    streams = [process.stderr, process.stdout] if process.speaks_http else [process.stderr]
    await asyncio.gather(*(_copy_lines(stream, logs) for stream in streams))


async def _copy_lines(stream: asyncio.StreamReader, logs: ServerLogs) -> None:
    unfinished = b""
    while chunk := await stream.read(_LONGEST_LINE):
        end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1
        if end:
            lines, unfinished = unfinished + chunk[:end], chunk[end:]
            logs.write("stderr", lines.decode(errors="replace"))
        elif len(unfinished) < _LONGEST_LINE:
            unfinished += chunk
        # A full buffer never makes `read` wait, and others need their turn.
        await asyncio.sleep(0)
    if unfinished:
        logs.write("stderr", unfinished.decode(errors="replace"))
