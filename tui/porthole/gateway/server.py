"""The MCP server that the client talks to, in both eras of the protocol."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from typing import Any, cast

import mcp_types as types
from mcp.server.context import CallNext, HandlerResult
from mcp.server.lowlevel.server import NotificationOptions, Server
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from porthole import __version__, faults
from porthole.calls import references
from porthole.calls.caller import Caller
from porthole.errors import PortholeError, UsageError
from porthole.gateway.changes import Changes
from porthole.gateway.relay import Relay, RelayedCall
from porthole.gateway.requests import (
    COMPLETE,
    UNCACHED,
    GatewayRequest,
    GatewayRequests,
    Request,
    Work,
    is_valid,
)
from porthole.gateway.stdio import Output
from porthole.models.calls import Actor, Call, Kind
from porthole.models.plain import JsonObject
from porthole.models.servers import is_visible_to
from porthole.workspace.workspace import Workspace

_INSTRUCTIONS = (
    "Porthole joins several MCP servers behind one gate. Text such as [masked:NAME:1] stands for a"
    " private value: pass it on unchanged. If Porthole stops a call, tell the user why, and do not"
    f" try to get round it.\n\n{references.HELP}"
)
_INSTRUCTIONS_SECONDS = 4
_LISTS = {
    "tools/list": "tools",
    "prompts/list": "prompts",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
}
_CALLS = {
    "tools/call": Kind.TOOL,
    "prompts/get": Kind.PROMPT,
    "resources/read": Kind.RESOURCE,
    "resources/subscribe": Kind.SUBSCRIBE,
    "resources/unsubscribe": Kind.UNSUBSCRIBE,
}
_APPS = "io.modelcontextprotocol/ui"


class Gateway:
    def __init__(self, workspace: Workspace, caller: Caller) -> None:
        """`caller` holds the grants of the command line."""
        self._workspace = workspace
        self._relay = Relay(workspace, caller)
        self._changes = Changes(workspace, self._relay)
        self._requests = GatewayRequests()
        # The lists that are in the ledger. Clients ask for the same ones again and again.
        self._listed: dict[str, list[JsonObject]] = {}
        self._server: Server[Any] = Server("porthole", version=__version__)
        # This replaces the SDK's tracing, which nothing here reads.
        self._server.middleware = [self._greet]
        handle = self._server.add_request_handler
        works = dict.fromkeys(_LISTS, self._list) | dict.fromkeys(_CALLS, self._call)
        for method, work in (works | {"completion/complete": self._complete}).items():
            # By then the SDK has checked the params against the protocol.
            handle(method, types.RequestParams, partial(self._answer, work))
        handle("subscriptions/listen", types.SubscriptionsListenRequestParams, self._listen)

    async def serve(self, lines: AsyncIterator[str]) -> None:
        """Returns when the client closes standard input."""
        options = self._server.create_initialization_options(NotificationOptions(True, True, True))
        async with stdio_server(cast(Any, lines), cast(Any, Output())) as (reader, writer):
            await self._server.run(reader, writer, options)

    async def close(self) -> None:
        await self._changes.close()
        await self._requests.tasks.stop()

    async def _greet(self, ctx: Request, call_next: CallNext) -> HandlerResult:
        """Add the instructions to the answer to either era's greeting."""
        result = await call_next(ctx)
        if ctx.method not in ("initialize", "server/discover"):
            return result
        told = [_INSTRUCTIONS]
        with suppress(PortholeError):
            told += await self._instructions(ctx)
        return cast(JsonObject, result) | {"instructions": "\n\n".join(told)}

    async def _instructions(self, request: Request) -> list[str]:
        """Each server's instructions. Those with no stored catalog get a moment to start."""
        workspace, caller = self._workspace, self._relay.caller
        states = [s for s in workspace.servers.states() if workspace.config.servers[s.name].enabled]
        unseen = [state.name for state in states if not state.catalog.protocol]
        with suppress(TimeoutError):
            await asyncio.wait_for(workspace.servers.settled(unseen), _INSTRUCTIONS_SECONDS)
        await workspace.releases.refresh(caller)
        told = [
            f"{state.name}: {text}"
            for state in states
            if (text := (await workspace.releases.catalog(state.name, caller)).instructions)
        ]
        return await self._relay.pass_on(request, "instructions", told) if told else []

    async def _answer(self, work: Work, request: Request, _: object) -> JsonObject:
        if request.protocol_version not in MODERN_PROTOCOL_VERSIONS:
            self._changes.session = request.session
        try:
            return COMPLETE | await self._requests.serve(request, work)
        except Exception as error:
            text = await self._masked_error(error)
            if request.method == "tools/call":
                return COMPLETE | {"content": [{"type": "text", "text": text}], "isError": True}
            code = types.INVALID_PARAMS if isinstance(error, UsageError) else types.INTERNAL_ERROR
            raise MCPError(code, text) from None

    async def _masked_error(self, error: Exception) -> str:
        if not isinstance(error, PortholeError):
            return faults.report(error)
        try:
            return str(await asyncio.to_thread(self._relay.mask, str(error)))
        except PortholeError as failure:
            return f"Porthole sends nothing for now. {failure}"

    async def _list(self, pending: GatewayRequest) -> JsonObject:
        request, key = pending.request, _LISTS[pending.request.method]
        catalog = await self._changes.fresh_catalog()
        capabilities = request.session.client_capabilities
        shows_apps = capabilities and _APPS in (capabilities.extensions or ())
        offered = (
            item for item in catalog.lists[key] if shows_apps or is_visible_to("model", item)
        )
        # One malformed item would make the SDK refuse the whole list.
        valid = (item for item in offered if is_valid(request, {key: [item]}))
        items: list[JsonObject] = await asyncio.to_thread(list, valid)
        if items and items != self._listed.get(key):
            # A resource's name is data, where a tool's or a prompt's is only a description.
            owners = catalog.servers_of(key) if key == "resources" else []
            items = await self._relay.pass_on(request, request.method, items, owners)
            self._listed[key] = items
        return {key: items, **UNCACHED}

    async def _call(self, pending: GatewayRequest) -> JsonObject:
        kind, params = _CALLS[pending.request.method], pending.request.params or {}
        if kind in (Kind.TOOL, Kind.PROMPT):
            server, name = (await self._changes.catalog()).route(f"{kind}s", params["name"])
            call = Call(server, name, params.get("arguments") or {}, kind, Actor.GATEWAY)
        else:
            call = await self._for_uri(params["uri"], kind)
        try:
            result = await RelayedCall(self._relay, pending, call).make()
        finally:
            # An answer may have released a server's resources, and the values in its schemas.
            if pending.has_asked:
                self._changes.rebuild()
        return result | UNCACHED if kind is Kind.RESOURCE else result

    async def _listen(
        self, request: Request, params: types.SubscriptionsListenRequestParams
    ) -> types.SubscriptionsListenResult:
        for uri in params.notifications.resource_subscriptions or ():
            with suppress(PortholeError):
                call = await self._for_uri(uri, Kind.SUBSCRIBE)
                await self._changes.subscribe(call.server, call.name)
        return await self._changes.listen(request, params)

    async def _complete(self, pending: GatewayRequest) -> JsonObject:
        params = dict(pending.request.params or {})
        ref = params["ref"]
        offered, key = ("prompts", "name") if "name" in ref else ("templates", "uri")
        server, name = (await self._changes.catalog()).route(offered, ref[key])
        values = await self._relay.complete(pending.request, server, ref | {key: name}, params)
        return {"completion": {"values": values}}

    async def _for_uri(self, address: str, kind: Kind) -> Call:
        """The call for an address. A subscription to it, or the end of one, is noted here."""
        await self._changes.catalog()
        server, uri = self._relay.addresses.route(address)
        if kind is Kind.SUBSCRIBE:
            self._changes.followed[server, uri] = address
        elif kind is Kind.UNSUBSCRIBE:
            self._changes.followed.pop((server, uri), None)
        return Call(server, uri, {"uri": uri}, kind, Actor.GATEWAY)
