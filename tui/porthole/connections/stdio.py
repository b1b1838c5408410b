"""JSON-RPC over a process's standard input and output, one message a line."""

import asyncio
import codecs
import time
from collections.abc import AsyncIterator

from porthole.confine.launch import Process
from porthole.connections import limits
from porthole.connections.errors import Broken
from porthole.connections.logs import ServerLogs
from porthole.connections.messages import LARGE, Message, Transport, parse_politely
from porthole.models.plain import JsonObject

_TURN_SECONDS = 0.005


def transport(process: Process, logs: ServerLogs) -> Transport:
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
        first, *others = chunk.split(b"\n")
        unfinished += decode(first, bool(others))
        if (size := size + len(first)) > limits.MESSAGE_BYTES:
            raise Broken(limits.TOO_LARGE)
        for left, following in zip(range(len(others), 0, -1), others, strict=True):
            # No name here may keep a large line alive.
            ready, unfinished, size = [unfinished], decode(following, left > 1), len(following)
            yield ready.pop()
    if size:
        yield unfinished + decode(b"", True)
