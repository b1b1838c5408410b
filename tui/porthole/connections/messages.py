"""JSON-RPC messages as plain dictionaries, read out of text exactly and within the limits.

The SDK's models are not used, nor its constants: to import them takes longer than a whole call.
"""

import asyncio
import json
import re
from collections.abc import AsyncIterable, Awaitable, Callable, Iterator
from contextvars import Context
from typing import NamedTuple

from porthole.connections import limits, long_json
from porthole.connections.errors import Broken
from porthole.models.plain import Json, JsonObject, is_deeper

INVALID_REQUEST, METHOD_NOT_FOUND, INTERNAL_ERROR = -32600, -32601, -32603
HEADER_MISMATCH, UNSUPPORTED_PROTOCOL_VERSION, URL_ELICITATION_REQUIRED = -32020, -32022, -32042


class Message(NamedTuple):
    fields: JsonObject
    # The length of its text. Zero if it only stands in for a reply that failed.
    size: int = 0
    failure: BaseException | None = None
    # Over HTTP, the context of the request on whose stream it came.
    context: Context | None = None


class Transport(NamedTuple):
    name: str
    incoming: AsyncIterable[Message]
    # Takes a message, its text, and the headers that HTTP adds.
    send: Callable[[JsonObject, str, dict[str, str]], Awaitable[None]]


LARGE = 256 * 1024
_VERY_LARGE = 20_000_000
_VERSION = r'"jsonrpc"\s*:\s*"2\.0"'
_ID = r'"id"\s*:\s*(\d{1,15})'
# Where a reply's id is, in the two orders that servers write a reply's members in.
_ID_FIRST = rf'^\{{\s*(?:{_VERSION}\s*,\s*)?{_ID}\s*,\s*(?:{_VERSION}\s*,\s*)?"(?:result|error)"'
_ID_LAST = rf"{_ID}\s*(?:,\s*{_VERSION}\s*)?\}}\s*$"

# The C scanner never lets another thread run, except while it calls back into Python.
_YIELDING = json.JSONDecoder(
    object_hook=lambda value: value,
    parse_float=lambda text: float(text),
    parse_int=lambda text: int(text),
)


async def parse_politely(text: str) -> list[Message | str]:
    """A large text is parsed on a thread, so that the event loop keeps turning."""
    return list(parse(text)) if len(text) < LARGE else await asyncio.to_thread(list, parse(text))


def parse(line: str) -> Iterator[Message | str]:
    """The messages on one line, and as a string whatever on it is not a message."""
    start = re.search(r'(?:\[\s*)?\{\s*"', line[:LARGE])
    if not start:
        yield line
        return
    # A server may print without a newline, just ahead of a reply.
    before = line[: start.start()].strip("\ufeff \t\r")
    try:
        value = _decode(line, start.start())
        messages = [_checked(item) for item in (value if isinstance(value, list) else [value])]
    except ValueError as error:
        yield line
        if not before and (id := _reply_id(line)) is not None:
            yield Message({"id": id}, failure=Broken(f"sent a reply that {error}"))
        return
    if before and any("method" in message for message in messages):
        # More likely a server that prints what it receives than a request of its own.
        yield line
        return
    if before:
        yield before
    for message in messages:
        yield Message(message, len(line))


def _decode(line: str, start: int) -> Json:
    try:
        if len(line) < _VERY_LARGE:
            value, _ = _YIELDING.raw_decode(line, start)
        else:
            value, _ = long_json.raw_decode(_YIELDING, line, start)
    except RecursionError:
        raise ValueError(limits.TOO_DEEP) from None
    except MemoryError:
        raise ValueError("does not fit in memory") from None
    except json.JSONDecodeError as error:
        raise ValueError(f"is not JSON ({error.msg}: character {error.pos:,})") from None
    except ValueError:
        raise ValueError("holds a number with thousands of digits") from None
    if len(line) > 2 * limits.NESTING and is_deeper(value, limits.NESTING):
        raise ValueError(limits.TOO_DEEP)
    return value


def _checked(value: Json) -> JsonObject:
    if not isinstance(value, dict):
        raise ValueError("is not an object")
    fields = {key: item for key, item in value.items() if item is not None}
    # A request or notification, an error, or a result. The defaults fill in what may be absent.
    match {"params": {}, "id": 0, "method": None, "error": None} | fields:
        case (
            {"method": str(), "params": dict()}
            | {"method": None, "error": {"code": int(), "message": str()}}
            | {"method": None, "error": None, "result": dict()}
        ) as known if known.get("jsonrpc") == "2.0" and type(known["id"]) in (int, str):
            return fields
    raise ValueError("is not valid JSON-RPC")


def _reply_id(line: str) -> int | None:
    match = re.search(_ID_FIRST, line[:200])
    if not match and re.match(rf'\{{\s*(?:{_VERSION}\s*,\s*)?"(?:result|error)"', line):
        match = re.search(_ID_LAST, line[-200:])
    return int(match[1]) if match else None
