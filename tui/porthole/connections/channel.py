"""Between the SDK's HTTP transports and plain messages. Only this imports its private modules."""

from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable
from dataclasses import dataclass

import anyio
from mcp.client._message_kind import MESSAGE_KIND_EXTENSION as MESSAGE_KIND_EXTENSION
from mcp.client._message_kind import SSE_TRANSPORT_EXTENSION as SSE_TRANSPORT_EXTENSION
from mcp.client._transport import TransportStreams as TransportStreams
from mcp.shared._context_streams import create_context_streams as create_context_streams
from mcp.shared._error_metadata import ErrorMetadata
from mcp.shared._per_request_error import PerRequestError
from mcp.shared.exceptions import MCPError
from mcp.shared.message import ClientMessageMetadata, SessionMessage
from mcp_types.jsonrpc import JSONRPCError, jsonrpc_message_adapter
from pydantic_core import to_json

from porthole.connections import messages
from porthole.connections.errors import (
    Ended,
)
from porthole.connections.logs import ServerLogs
from porthole.connections.messages import LARGE as LARGE
from porthole.connections.messages import Message
from porthole.models.plain import JsonObject

Translate = Callable[[BaseException], BaseException]


@dataclass
class Measured(SessionMessage):
    """A message whose transport knows its length."""

    size: int = 0


class RequestFailed(PerRequestError):
    """Carries an error through the SDK, which then fails one request and stays open."""

    def __init__(self, error: Exception) -> None:
        super().__init__(error)
        self.error = error


@dataclass
class Channel:
    """Both halves of one of the SDK's transports."""

    name: str
    incoming: AsyncIterable[SessionMessage | Exception]
    outgoing: Callable[[SessionMessage, str], Awaitable[None]]
    logs: ServerLogs
    swap_back: Callable[[SessionMessage], SessionMessage]

    async def send(self, fields: JsonObject, text: str, headers: dict[str, str]) -> None:
        message = jsonrpc_message_adapter.validate_python(fields)
        try:
            await self.outgoing(
                SessionMessage(message, ClientMessageMetadata(headers=headers)), text
            )
        except (anyio.BrokenResourceError, anyio.ClosedResourceError):
            raise Ended from None

    async def receive(self, translate: Translate) -> AsyncIterator[Message]:
        async for item in self.incoming:
            if isinstance(item, Exception):
                self.logs.stray(f"a message that is not valid: {item}")
            else:
                context = getattr(self.incoming, "last_context", None)
                yield _plain(translate, self.swap_back(item))._replace(context=context)
            # A large result must not stay in memory until the next message comes.
            del item


def _plain(translate: Translate, item: SessionMessage) -> Message:
    fields = {key: value for key, value in vars(item.message).items() if value is not None}
    if not isinstance(item.message, JSONRPCError):
        return Message(fields, item.size if isinstance(item, Measured) else len(to_json(fields)))
    fields["error"] = item.message.error.model_dump(exclude_none=True)
    if not isinstance(made_up := item.metadata, ErrorMetadata):
        error = MCPError.from_error_data(item.message.error)
        return Message(fields, len(to_json(fields)), translate(error))
    error = made_up.error_type.from_error_data(item.message.error)
    error.__cause__ = cause = made_up.cause
    return Message(fields, 0, translate(cause if isinstance(cause, PerRequestError) else error))


async def parse_politely(text: str) -> list[Measured | None]:
    """The messages in a body, as the SDK would give them. None stands for anything else."""
    typed = jsonrpc_message_adapter.validate_python
    return [
        Measured(typed(each.fields), size=each.size)
        if isinstance(each, Message) and each.size and "id" in each.fields
        else None
        for each in await messages.parse_politely(text)
    ]
