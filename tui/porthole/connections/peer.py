"""What a connection needs from the layer above it."""

from collections.abc import Awaitable, Callable
from typing import Protocol

from porthole.models.calls import Kind
from porthole.models.plain import JsonObject
from porthole.models.questions import Choice, Question
from porthole.models.servers import Contact, HostRequest, Reach

# Takes the params of a server's own request, and returns the MCP result.
Answer = Callable[[Kind, JsonObject], Awaitable[JsonObject]]
OnProgress = Callable[[float, float | None, str], None]


class Peer(Protocol):
    async def answer(self, server: str, kind: Kind, params: JsonObject) -> JsonObject:
        """Answer a request from the server that belongs to no call."""

    async def choose(self, server: str, question: Question) -> Choice | None:
        """Ask whoever is calling this server. None if nobody can be asked."""

    async def contact(self, server: str, contact: Contact) -> None:
        """Awaited before a watched server's request goes on. Raising refuses it."""

    async def unsent(self, contact: Contact) -> None:
        """Hear that a request which was let through could not connect."""

    async def host(self, server: str, request: HostRequest) -> bool:
        """Whether a watched server may reach hosts that its entry does not list."""

    async def starting(self, server: str, reach: Reach) -> None:
        """Awaited before a program is run or a URL is first contacted. Raising stops the start."""
