"""The MCP server that the client talks to, in both eras of the protocol."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import mcp_types as types
from mcp.server.lowlevel.server import NotificationOptions, Server
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPError

from porthole import __version__
from porthole.calls.caller import Caller
from porthole.calls.pipeline import Calls
from porthole.errors import PortholeError, UsageError
from porthole.gate.grants import Grants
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

_INSTRUCTIONS = (
    "Porthole joins several MCP servers behind one gate. Text such as [masked:NAME:1] stands for a"
    " private value: pass it on unchanged. If Porthole stops a call, tell the user why, and do not"
    " try to get round it."
)
_INSTRUCTIONS_SECONDS = 4
_LISTS = {
    "tools/list": "tools",
    "prompts/list": "prompts",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
}


class Gateway:
    def __init__(self, calls: Calls, grants: Grants) -> None:
        self._calls = calls
        self._grants = grants
        self._relay = Relay(calls, grants)
        self._changes = Changes(calls, self._relay.masker, self._relay.addresses)
        self._exchanges = GatewayRequests()
        # The lists that are in the ledger. Clients ask for the same ones again and again.
        self._listed: dict[str, list[JsonObject]] = {}
        self._server: Server[Any] = Server("porthole", version=__version__)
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

    async def serve(self) -> None:
        """Returns when the client closes standard input."""
        self._server.instructions = await self._instructions()
        options = self._server.create_initialization_options(NotificationOptions(True, True, True))
        async with stdio_server() as (reader, writer):
            await self._server.run(reader, writer, options)

    async def close(self) -> None:
        self._changes.close()
        await self._exchanges.close()

    async def _instructions(self) -> str:
        """They are given once, so wait a little for servers that have no stored catalog."""
        unseen = [state.name for state in self._calls.states() if not state.catalog.protocol]
        with suppress(TimeoutError):
            await asyncio.wait_for(self._calls.settled(unseen), _INSTRUCTIONS_SECONDS)
        known = [
            f"{state.name}: {state.catalog.instructions}"
            for state in self._calls.states()
            if state.catalog.instructions and self._calls.config.servers[state.name].enabled
        ]
        return str(self._relay.masker.mask("\n\n".join([_INSTRUCTIONS, *known])))

    def _handle(
        self,
        method: str,
        params_type: type[types.RequestParams],
        work: Callable[[JsonObject, GatewayRequest], Awaitable[JsonObject]],
    ) -> None:
        async def answer(exchange: GatewayRequest) -> JsonObject:
            return await work(dict(exchange.request.params or {}), exchange)

        async def handler(request: Request, _: object) -> JsonObject:
            self._changes.tell(request)
            try:
                return COMPLETE | await self._exchanges.serve(request, answer)
            except PortholeError as error:
                if method == "tools/call":
                    content = [{"type": "text", "text": str(error)}]
                    return COMPLETE | {"content": content, "isError": True}
                code = (
                    types.INVALID_PARAMS if isinstance(error, UsageError) else types.INTERNAL_ERROR
                )
                raise MCPError(code, str(error)) from None

        self._server.add_request_handler(method, params_type, handler)

    async def _list(self, _: JsonObject, exchange: GatewayRequest) -> JsonObject:
        request, key = exchange.request, _LISTS[exchange.request.method]
        offers = await self._changes.offers()
        items = offers.lists[key]
        if items and items != self._listed.get(key):
            # A resource's name is data, where a tool's or a prompt's is only a description.
            owners = offers.servers_of(key) if key == "resources" else []
            await self._relay.record(request, request.method, items, owners)
            self._listed[key] = items
        # One malformed item would make the SDK refuse the whole list.
        valid = (item for item in items if is_valid(request, {key: [item]}))
        return {key: await asyncio.to_thread(list, valid), **UNCACHED}

    async def _call_tool(self, params: JsonObject, exchange: GatewayRequest) -> JsonObject:
        return await self._by_name("tools", Kind.TOOL, params, exchange)

    async def _get_prompt(self, params: JsonObject, exchange: GatewayRequest) -> JsonObject:
        return await self._by_name("prompts", Kind.PROMPT, params, exchange)

    async def _by_name(
        self, offered: str, kind: Kind, params: JsonObject, exchange: GatewayRequest
    ) -> JsonObject:
        server, name = (await self._changes.offers()).route(offered, params["name"])
        call = Call(server, name, params.get("arguments") or {}, kind, Actor.GATEWAY)
        return await self._relay.make(exchange, call)

    async def _read(self, params: JsonObject, exchange: GatewayRequest) -> JsonObject:
        call = await self._for_uri(params["uri"], Kind.RESOURCE)
        return await self._relay.make(exchange, call) | UNCACHED

    async def _subscribe(self, params: JsonObject, exchange: GatewayRequest) -> JsonObject:
        wanted = exchange.request.method == "resources/subscribe"
        call = await self._for_uri(params["uri"], Kind.SUBSCRIBE if wanted else Kind.UNSUBSCRIBE)
        self._changes.follow(call, params["uri"])
        return await self._relay.make(exchange, call)

    async def _listen(
        self, request: Request, params: types.SubscriptionsListenRequestParams
    ) -> types.SubscriptionsListenResult:
        for uri in params.notifications.resource_subscriptions or ():
            # This request cannot carry a question, so a subscription needs a grant or a seal.
            with suppress(UsageError):
                call = await self._for_uri(uri, Kind.SUBSCRIBE)
                self._changes.follow(call, uri)
                await self._calls.run(call, Caller(grants=self._grants, masker=self._relay.masker))
        return await self._changes.listen(request, params)

    async def _complete(self, params: JsonObject, exchange: GatewayRequest) -> JsonObject:
        ref = params["ref"]
        offered, key = ("prompts", "name") if "name" in ref else ("templates", "uri")
        server, name = (await self._changes.offers()).route(offered, ref[key])
        values = await self._relay.complete(exchange.request, server, ref | {key: name}, params)
        return {"completion": {"values": values}}

    async def _for_uri(self, address: str, kind: Kind) -> Call:
        await self._changes.offers()
        server, uri = self._relay.addresses.route(address)
        return Call(server, uri, {"uri": uri}, kind, Actor.GATEWAY)
