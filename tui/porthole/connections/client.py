"""Everything that is done with a server once a channel to it is open."""

import asyncio
import json
from collections.abc import Callable
from contextlib import suppress

from porthole.connections import limits
from porthole.connections.catalogs import own_name
from porthole.connections.errors import Broken, SessionLost
from porthole.connections.handshake import shake_hands
from porthole.connections.limits import Timers
from porthole.connections.lists import Lists
from porthole.connections.messages import HEADER_MISMATCH
from porthole.connections.open_calls import OpenCall, OpenCalls
from porthole.connections.peer import Answer, OnProgress
from porthole.connections.session import Session, completed
from porthole.connections.subscriptions import Subscriptions
from porthole.errors import ServerError, UsageError
from porthole.events import Events, Noticed
from porthole.models.calls import Kind
from porthole.models.plain import JsonObject, is_deeper
from porthole.models.servers import Catalog, member, needs_task


class Client:
    def __init__(
        self,
        session: Session,
        events: Events,
        timers: Timers,
        answer: Answer,
        publish: Callable[[Catalog], None],
    ) -> None:
        self.session = session
        self.lists = Lists(session, publish, self._warn)
        self._events = events
        self._calls = OpenCalls(session, timers, answer)
        self._subscriptions = Subscriptions(session, events, self.lists.refresh)
        self._renewing = asyncio.Lock()
        self._renewals = 0

    async def greet(self, *, old_first: bool) -> Catalog:
        introduction = await shake_hands(self.session, old_first=old_first)
        self.session.spawn(self.session.set_log_level(self.session.log_level))
        await self._subscriptions.begin()
        return introduction

    async def send(
        self,
        kind: Kind,
        name: str,
        arguments: JsonObject,
        on_progress: OnProgress | None,
        answer: Answer | None,
        seconds: float,
    ) -> JsonObject:
        """A request is sent again only after a refusal that says it did not run."""
        _check_sendable(name, arguments)
        renewals = self._renewals
        async with self._calls.opened(answer, on_progress, seconds) as call:
            try:
                return await self._send(call, kind, name, arguments)
            except SessionLost:
                if self.session.transport != "http":
                    raise
                await self._renew(renewals)
            except ServerError as error:
                if error.code != HEADER_MISMATCH or call.task or not self._mirrors_arguments(kind):
                    raise
                with suppress(Broken):
                    await self.lists.fetch("tools")
            return await self._send(call, kind, name, arguments)

    async def _send(
        self, call: OpenCall, kind: Kind, name: str, arguments: JsonObject
    ) -> JsonObject:
        headers = {}
        params: JsonObject
        match kind:
            case Kind.SUBSCRIBE:
                return await self._subscriptions.subscribe(arguments.get("uri", name))
            case Kind.UNSUBSCRIBE:
                return await self._subscriptions.unsubscribe(arguments.get("uri", name))
            case Kind.COMPLETION:
                return completed(await self.session.request("completion/complete", arguments))
            case Kind.RESOURCE:
                # The arguments are what the gate saw, after any rewrite.
                method, params = "resources/read", {"uri": arguments.get("uri", name)}
            case Kind.PROMPT:
                method, params = "prompts/get", {"name": name, "arguments": arguments}
            case Kind.TOOL:
                own = own_name(self.session.server, name)
                method, params = "tools/call", {"name": own, "arguments": arguments}
                tool = self.lists.catalog.tool(name)
                if tool and needs_task(tool) and self._takes_task_requests():
                    params["task"] = {}
                if tool and self._mirrors_arguments(kind):
                    from mcp.shared.inbound import mcp_param_headers, x_mcp_header_map

                    headers = mcp_param_headers(x_mcp_header_map(tool["inputSchema"]), arguments)
            case _:
                raise ValueError(f"A {kind} is not a request to a server.")
        return await self._calls.request(call, method, params, headers)

    def _takes_task_requests(self) -> bool:
        declared = member(self.session.capabilities, "tasks", "requests", "tools", "call")
        return declared is not None and not self.session.modern

    def _mirrors_arguments(self, kind: Kind) -> bool:
        return kind is Kind.TOOL and self.session.modern and self.session.transport == "http"

    async def _renew(self, renewals: int) -> None:
        """Start one new session, however many calls found the old one gone."""
        async with self._renewing:
            if renewals == self._renewals:
                self.lists.refresh(await self.greet(old_first=True))
                self._renewals += 1
        self._warn("It had lost the session. The refused request is sent again in a new one.")

    def _warn(self, text: str) -> None:
        logs, name = self.session.logs, self.session.server.name
        logs.note(text, "warning")
        self._events.emit(Noticed(logs.redact(f"{name}: {text}"), name))


def _check_sendable(name: str, arguments: JsonObject) -> None:
    # The message and its params make two more levels.
    if is_deeper([[arguments]], limits.NESTING):
        raise UsageError(f"An argument {limits.TOO_DEEP}.")
    try:
        json.dumps([name, arguments], ensure_ascii=False, allow_nan=False).encode()
    except UnicodeEncodeError:
        raise UsageError("An argument holds bytes that are not valid UTF-8.") from None
    except ValueError as error:
        raise UsageError(f"The arguments cannot be written as JSON: {error}.") from None
