"""The MCP server that the client talks to, in both eras of the protocol."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import Any, cast

import mcp_types as types
from mcp.server.context import CallNext, HandlerResult
from mcp.server.lowlevel.server import NotificationOptions, Server
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPError

from porthole import __version__, faults
from porthole.calls import references
from porthole.calls.caller import Caller
from porthole.errors import PortholeError, UsageError
from porthole.gateway.changes import Changes
from porthole.gateway.relay import Relay
from porthole.gateway.requests import (
    COMPLETE,
    UNCACHED,
    GatewayRequest,
    GatewayRequests,
    Request,
    is_valid,
)
from porthole.models.calls import Actor, Call, Kind
from porthole.models.plain import JsonObject
from porthole.models.servers import is_for_model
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
        self._server.middleware.append(self._greet)
        for method in _LISTS:
            self._handle(method, types.PaginatedRequestParams, self._list)
        self._handle("tools/call", types.CallToolRequestParams, self._call_tool)
        self._handle("prompts/get", types.GetPromptRequestParams, self._get_prompt)
        self._handle("resources/read", types.ReadResourceRequestParams, self._read)
        self._handle("resources/subscribe", types.SubscribeRequestParams, self._subscribe)
        self._handle("resources/unsubscribe", types.UnsubscribeRequestParams, self._subscribe)
        self._handle("completion/complete", types.CompleteRequestParams, self._complete)
        self._server.add_request_handler(
            "subscriptions/listen", types.SubscriptionsListenRequestParams, self._listen
        )

    async def serve(self, lines: AsyncIterator[str]) -> None:
        """Returns when the client closes standard input."""
        options = self._server.create_initialization_options(NotificationOptions(True, True, True))
        async with stdio_server(cast(Any, lines)) as (reader, writer):
            await self._server.run(reader, writer, options)

    async def close(self) -> None:
        self._changes.close()
        await self._requests.close()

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

    def _handle(
        self,
        method: str,
        params_type: type[types.RequestParams],
        work: Callable[[JsonObject, GatewayRequest], Awaitable[JsonObject]],
    ) -> None:
        async def answer(pending: GatewayRequest) -> JsonObject:
            return await work(dict(pending.request.params or {}), pending)

        async def handler(request: Request, _: object) -> JsonObject:
            self._changes.note_session(request)
            try:
                return COMPLETE | await self._requests.serve(request, answer)
            except Exception as error:
                text = await self._masked_error(error)
                if method == "tools/call":
                    return COMPLETE | {"content": [{"type": "text", "text": text}], "isError": True}
                is_usage = isinstance(error, UsageError)
                code = types.INVALID_PARAMS if is_usage else types.INTERNAL_ERROR
                raise MCPError(code, text) from None

        self._server.add_request_handler(method, params_type, handler)

    async def _masked_error(self, error: Exception) -> str:
        if not isinstance(error, PortholeError):
            return faults.report(error)
        try:
            return str(await asyncio.to_thread(self._relay.mask, str(error)))
        except PortholeError as failure:
            return f"Porthole sends nothing for now. {failure}"

    async def _list(self, _: JsonObject, pending: GatewayRequest) -> JsonObject:
        request, key = pending.request, _LISTS[pending.request.method]
        catalog = await self._changes.fresh_catalog()
        capabilities = request.session.client_capabilities
        shows_apps = capabilities and _APPS in (capabilities.extensions or ())
        offered = (item for item in catalog.lists[key] if shows_apps or is_for_model(item))
        # One malformed item would make the SDK refuse the whole list.
        valid = (item for item in offered if is_valid(request, {key: [item]}))
        items: list[JsonObject] = await asyncio.to_thread(list, valid)
        if items and items != self._listed.get(key):
            # A resource's name is data, where a tool's or a prompt's is only a description.
            owners = catalog.servers_of(key) if key == "resources" else []
            items = await self._relay.pass_on(request, request.method, items, owners)
            self._listed[key] = items
        return {key: items, **UNCACHED}

    async def _call_tool(self, params: JsonObject, pending: GatewayRequest) -> JsonObject:
        return await self._by_name("tools", Kind.TOOL, params, pending)

    async def _get_prompt(self, params: JsonObject, pending: GatewayRequest) -> JsonObject:
        return await self._by_name("prompts", Kind.PROMPT, params, pending)

    async def _by_name(
        self, offered: str, kind: Kind, params: JsonObject, pending: GatewayRequest
    ) -> JsonObject:
        server, name = (await self._changes.catalog()).route(offered, params["name"])
        call = Call(server, name, params.get("arguments") or {}, kind, Actor.GATEWAY)
        return await self._make(pending, call)

    async def _read(self, params: JsonObject, pending: GatewayRequest) -> JsonObject:
        call = await self._for_uri(params["uri"], Kind.RESOURCE)
        return await self._make(pending, call) | UNCACHED

    async def _make(self, pending: GatewayRequest, call: Call) -> JsonObject:
        try:
            return await self._relay.make(pending, call)
        finally:
            # An answer may have released a server's resources, and the values in its schemas.
            if pending.has_asked:
                self._changes.rebuild()

    async def _subscribe(self, params: JsonObject, pending: GatewayRequest) -> JsonObject:
        wanted = pending.request.method == "resources/subscribe"
        call = await self._for_uri(params["uri"], Kind.SUBSCRIBE if wanted else Kind.UNSUBSCRIBE)
        self._changes.follow(call, params["uri"])
        return await self._relay.make(pending, call)

    async def _listen(
        self, request: Request, params: types.SubscriptionsListenRequestParams
    ) -> types.SubscriptionsListenResult:
        for uri in params.notifications.resource_subscriptions or ():
            with suppress(PortholeError):
                call = await self._for_uri(uri, Kind.SUBSCRIBE)
                self._changes.follow(call, uri)
                await self._changes.subscribe(call.server, call.name)
        return await self._changes.listen(request, params)

    async def _complete(self, params: JsonObject, pending: GatewayRequest) -> JsonObject:
        ref = params["ref"]
        offered, key = ("prompts", "name") if "name" in ref else ("templates", "uri")
        server, name = (await self._changes.catalog()).route(offered, ref[key])
        values = await self._relay.complete(pending.request, server, ref | {key: name}, params)
        return {"completion": {"values": values}}

    async def _for_uri(self, address: str, kind: Kind) -> Call:
        await self._changes.catalog()
        server, uri = self._relay.addresses.route(address)
        return Call(server, uri, {"uri": uri}, kind, Actor.GATEWAY)
