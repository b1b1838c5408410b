"""The stream pair that the SDK's dispatcher runs on, with the wire log in the middle.

Its messages are read out of text here too: exactly, and within the limit on nesting.
"""

import asyncio
import json
import re
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextvars import Context
from dataclasses import dataclass
from typing import Self

from mcp.shared._error_metadata import ErrorMetadata
from mcp.shared._per_request_error import PerRequestError
from mcp.shared.exceptions import MCPError
from mcp.shared.message import SessionMessage
from mcp_types.jsonrpc import (
    CONNECTION_CLOSED,
    ErrorData,
    JSONRPCError,
    JSONRPCMessage,
    JSONRPCNotification,
    JSONRPCRequest,
    JSONRPCResponse,
)
from pydantic import ValidationError
from pydantic_core import to_json

from porthole.connections import limits
from porthole.connections.errors import Broken
from porthole.connections.logs import ServerLogs
from porthole.models.plain import Json, JsonObject


@dataclass
class Measured(SessionMessage):
    """A message whose transport knows its length."""

    size: int = 0


class RequestFailed(PerRequestError):
    """Carries an error through the SDK, which then fails one request and stays open."""

    def __init__(self, error: Exception) -> None:
        super().__init__(error)
        self.error = error


def failed_reply(id: int, error: Broken) -> SessionMessage:
    """Stands in for a reply that cannot be passed on."""
    reply = JSONRPCError(jsonrpc="2.0", id=id, error=ErrorData(code=CONNECTION_CLOSED, message=""))
    return SessionMessage(reply, ErrorMetadata(error_type=MCPError, cause=RequestFailed(error)))


class Channel:
    """Both halves of a transport. Its owner closes the transport, so closing this does nothing."""

    def __init__(
        self,
        transport: str,
        incoming: AsyncIterable[SessionMessage | Exception],
        send: Callable[[SessionMessage, str], Awaitable[None]],
        logs: ServerLogs,
        swap_back: Callable[[SessionMessage], SessionMessage] = lambda item: item,
    ) -> None:
        self.transport, self._swap_back = transport, swap_back
        self._incoming, self._send, self._logs = incoming, send, logs
        self._unasked = limits.Allowance(limits.NOTIFICATION_BURST, limits.NOTIFICATIONS_PER_SECOND)

    @property
    def last_context(self) -> Context | None:
        """Over HTTP, the context of the request on whose stream the last message came."""
        return getattr(self._incoming, "last_context", None)

    async def send(self, item: SessionMessage) -> None:
        message = _fields(item.message)
        text = json.dumps(message, separators=(",", ":"))
        self._logs.record(message, len(text), outgoing=True)
        await self._send(item, text)

    async def __aiter__(self) -> AsyncIterator[SessionMessage]:
        async for item in self._incoming:
            if isinstance(item, Exception):
                self._logs.stray(f"a message that is not valid: {item}")
                continue
            item = self._swap_back(item)
            message = _fields(item.message)
            if "method" in message and not self._unasked.take():
                raise Broken(limits.TOO_MANY)
            if not isinstance(item.metadata, ErrorMetadata):
                size = item.size if isinstance(item, Measured) else len(to_json(message))
                self._logs.record(message, size, outgoing=False)
            yield item
            # A large result must not stay in memory until the next message comes.
            del item, message

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        pass


def _fields(message: JSONRPCMessage) -> JsonObject:
    """The message as a dictionary, without copying its payload."""
    return {
        key: _without_nulls(vars(value)) if key == "error" else value
        for key, value in _without_nulls(vars(message)).items()
    }


def _without_nulls(fields: Mapping[str, object]) -> JsonObject:
    return {key: value for key, value in fields.items() if value is not None}


LARGE = 256 * 1024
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


async def parse_politely(text: str) -> list[SessionMessage | str]:
    """A large text is parsed on a thread, so that the event loop keeps turning."""
    return list(parse(text)) if len(text) < LARGE else await asyncio.to_thread(list, parse(text))


def parse(line: str) -> Iterator[SessionMessage | str]:
    """The messages on one line, and as a string whatever on it is not a message."""
    start = re.search(r'(?:\[\s*)?\{\s*"', line[:LARGE])
    if not start:
        yield line
        return
    # A server may print without a newline, just ahead of a reply.
    before = line[: start.start()].strip("\ufeff \t\r")
    try:
        value = _decode(line, start.start())
        messages = [_message(item) for item in (value if isinstance(value, list) else [value])]
    except ValueError as error:
        yield line
        if not before and (id := _reply_id(line)) is not None:
            yield failed_reply(id, Broken(f"sent a reply that {error}"))
        return
    if before and any(hasattr(message, "method") for message in messages):
        # More likely a server that prints what it receives than a request of its own.
        yield line
        return
    if before:
        yield before
    for message in messages:
        yield Measured(message, size=len(line))


def _decode(line: str, start: int) -> Json:
    try:
        value, _ = _YIELDING.raw_decode(line, start)
    except RecursionError:
        raise ValueError(limits.TOO_DEEP) from None
    except MemoryError:
        raise ValueError("does not fit in memory") from None
    except json.JSONDecodeError as error:
        raise ValueError(f"is not JSON ({error.msg}: character {error.pos:,})") from None
    except ValueError:
        raise ValueError("holds a number with thousands of digits") from None
    if len(line) > 2 * limits.NESTING and limits.is_too_deep(value):
        raise ValueError(limits.TOO_DEEP)
    return value


def _message(value: Json) -> JSONRPCMessage:
    if not isinstance(value, dict):
        raise ValueError("is not an object")
    model: type[JSONRPCMessage]
    if "method" in value:
        model = JSONRPCNotification if value.get("id") is None else JSONRPCRequest
    else:
        model = JSONRPCResponse if value.get("error") is None else JSONRPCError
    try:
        return model.model_validate(value)
    except ValidationError as error:
        fault = error.errors(include_input=False)[0]
        where = ".".join(map(str, fault["loc"]))
        raise ValueError(f"is not valid JSON-RPC ({where}: {fault['msg']})") from None


def _reply_id(line: str) -> int | None:
    match = re.search(_ID_FIRST, line[:200])
    if not match and re.match(rf'\{{\s*(?:{_VERSION}\s*,\s*)?"(?:result|error)"', line):
        match = re.search(_ID_LAST, line[-200:])
    return int(match[1]) if match else None
