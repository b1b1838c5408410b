"""A command server's process: talk to it, keep its standard error, and say how it ended."""

import asyncio
import codecs
import signal
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING

from porthole.connections import limits
from porthole.connections.errors import Broken, Ended, Exited
from porthole.connections.logs import ServerLogs
from porthole.connections.messages import LARGE, Message, Transport, parse_politely
from porthole.errors import first_cause
from porthole.models.plain import JsonObject

if TYPE_CHECKING:
    from porthole.confine.launch import Process

_LONGEST_LINE = 65_536
# How long a process that closed its output gets to exit, and its last lines to arrive.
_EXIT_SECONDS = 1
_TURN_SECONDS = 0.005


@asynccontextmanager
async def supervised(process: "Process", logs: ServerLogs) -> AsyncIterator[None]:
    """End the process with the block. A failure inside it gains the exit status and last lines."""
    started = time.time()
    # A server that speaks HTTP may log to either stream, so both count as standard error.
    streams = [process.stderr, process.stdout] if process.speaks_http else [process.stderr]
    copying = [asyncio.create_task(_copy_lines(stream, logs)) for stream in streams]
    exiting = asyncio.create_task(process.wait())
    try:
        yield
    except Exception as group:
        error = first_cause(group)
        if not isinstance(error, Broken):
            raise
        if isinstance(error, Ended):
            await asyncio.wait([exiting, *copying], timeout=_EXIT_SECONDS)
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
            for task in (exiting, *copying):
                task.cancel()
            logs.flush()


def _describe(status: int) -> str:
    with suppress(ValueError):
        return f"was killed by {signal.Signals(-status).name}"
    return f"exited with status {status}"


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


def stdio(process: "Process", logs: ServerLogs) -> Transport:
    """JSON-RPC over its standard input and output, one message a line."""

    async def send(fields: JsonObject, text: str, headers: dict[str, str]) -> None:
        # Never drained: a server that has stopped reading must not block a cancellation.
        if not process.stdin.is_closing():
            process.stdin.write(f"{text}\n".encode())

    return Transport("stdio", _receive(process.stdout, logs), send)


async def _receive(stream: asyncio.StreamReader, logs: ServerLogs) -> AsyncIterator[Message]:
    turn = time.monotonic()
    async for line in lines(stream):
        for found in await parse_politely(line):
            if isinstance(found, str):
                logs.write("stdout", found)
            else:
                yield found
        # A large result must not stay in memory until the next line comes.
        line = found = ""
        if time.monotonic() - turn > _TURN_SECONDS:
            await asyncio.sleep(0)
            turn = time.monotonic()


async def lines(stream: asyncio.StreamReader) -> AsyncIterator[str]:
    """Decoded as they come, and extended in place: one step for 100 MB would stall the screen."""
    decode = codecs.getincrementaldecoder("utf-8")("replace").decode
    unfinished, size = "", 0
    while chunk := await stream.read(LARGE):
        pieces = chunk.split(b"\n")
        for number, piece in enumerate(pieces, 1):
            ends_line = number < len(pieces)
            unfinished += decode(piece, ends_line)
            if (size := size + len(piece)) > limits.MESSAGE_BYTES:
                raise Broken(limits.TOO_LARGE)
            if ends_line:
                # No name here may keep a large line alive.
                ready, unfinished, size = [unfinished], "", 0
                yield ready.pop()
    if size:
        yield unfinished + decode(b"", True)
