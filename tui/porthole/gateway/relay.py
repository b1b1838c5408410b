"""Take one of the client's requests down the road, and bring back what the client may have.

Mask a server's words for the gateway's client.
"""

import asyncio
import json
import random
import re
from functools import partial
from string import ascii_lowercase

from porthole.calls.caller import Caller
from porthole.calls.pipeline import Calls
from porthole.calls.recorder import origin_flags, passed_entry
from porthole.errors import PortholeError, Stopped, UsageError
from porthole.events import CallProgressed, Event
from porthole.gate.grants import Grants
from porthole.gate.masks import Masker
from porthole.gateway import questions
from porthole.gateway.addresses import Addresses
from porthole.gateway.requests import GatewayRequest, Request, is_valid
from porthole.models.calls import Actor, Approval, Call, CallState, Kind
from porthole.models.plain import Json, JsonObject
from porthole.results.content import as_text

_LETTERS = 5
_OF_ANY_RUN = rf"\[masked:[\w-]+-[a-z]{{{_LETTERS}}}[:#]\d+]"


class ClientMasker(Masker):
    """The client's chats outlive the gateway, so each run's placeholders have their own letters."""

    def __init__(self, calls: Calls) -> None:
        series = "-" + "".join(random.choices(ascii_lowercase, k=_LETTERS))
        super().__init__(calls.config.rules, calls.secrets, series=series)

    def mask(self, value: Json) -> Json:
        """Half a surrogate pair becomes a question mark, since the SDK would stop at it."""
        masked = super().mask(value)
        text = json.dumps(masked, ensure_ascii=False)
        if text.isascii() or not re.search("[\ud800-\udfff]", text):
            return masked
        return json.loads(text.encode(errors="replace"))

    def refuse_stale(self, arguments: JsonObject) -> None:
        found = set(re.findall(_OF_ANY_RUN, json.dumps(arguments)))
        if found and (stale := found - self.table.keys()):
            raise UsageError(
                f"Not sent: {min(stale)} stands for nothing. Placeholders last until the gateway"
                " stops, so fetch the value again."
            )


# These describe the exchange with the server behind. The SDK writes its own for the client.
_ENVELOPE = ("_meta", "resultType", "ttlMs", "cacheScope")
_OWN_META = ("io.modelcontextprotocol/", "porthole/")


class Relay:
    def __init__(self, calls: Calls, grants: Grants) -> None:
        self.masker = ClientMasker(calls)
        self.addresses = Addresses()
        self._calls = calls
        self._grants = grants

    async def make(self, exchange: GatewayRequest, call: Call) -> JsonObject:
        """Raises PortholeError, with a masked message, if there is no result for the client."""
        await asyncio.to_thread(self.masker.refuse_stale, call.arguments)
        caller = self._caller(exchange)
        await self._run(exchange, call, caller)
        if call.state in (CallState.DENIED, CallState.INVALID):
            opening = (
                "Porthole stopped this call." if call.state is CallState.DENIED else "Not sent:"
            )
            hint = " (to porthole serve)" if "add --allow" in call.error else ""
            raise Stopped(self.masker.mask(f"{opening} {call.error}{hint}"))
        result = await self._calls.release(call, caller)
        result = self.addresses.in_result(call.server, _without_envelope(result))
        if call.kind is Kind.TOOL:
            result.setdefault("content", [])
        if call.result is not None and not await asyncio.to_thread(
            is_valid, exchange.request, result
        ):
            # The SDK's own error would not say that the call has run.
            raise PortholeError(
                f"The call ran, but its result is not valid MCP. See: porthole history {call.id}"
            )
        # A result that the user was asked about is in the ledger already.
        if self._shares(call.server):
            await self.record(exchange.request, call.title, result, [call.server], call.id)
        if call.result is None and call.kind is not Kind.TOOL:
            raise PortholeError(as_text(result))
        return result

    async def complete(
        self, request: Request, server: str, ref: JsonObject, params: JsonObject
    ) -> list[str]:
        if not self._shares(server):
            return []
        name, value = params["argument"]["name"], params["argument"]["value"]
        context = (params.get("context") or {}).get("arguments") or {}
        values = await self._calls.complete(
            server, ref, name, value, context, Actor.GATEWAY, self._grants
        )
        masked: list[str] = await asyncio.to_thread(self.masker.mask, values)
        if masked:
            await self.record(request, f"{server} › completions", masked, [server])
        return masked

    async def record(
        self, request: Request, what: str, masked: Json, servers: list[str], call: str | None = None
    ) -> None:
        """Enter what the client is about to get in the ledger."""
        flags = origin_flags(self._calls.config, servers)
        entry = await asyncio.to_thread(
            passed_entry, what, masked, _reader(request), "porthole serve", flags
        )
        entry.call = call
        await self._calls.record(entry)

    def _shares(self, server: str) -> bool:
        """Whether the server's words go to the client without a question to the user."""
        return self._calls.config.server(server).to_model == "allow"

    def _caller(self, exchange: GatewayRequest) -> Caller:
        caller = Caller(grants=self._grants, masker=self.masker, reader=_reader(exchange.request))
        caller.elicit = partial(self._forward, exchange)
        if exchange.can_ask():
            caller.approve = partial(self._approve, exchange)
        return caller

    async def _approve(self, exchange: GatewayRequest, call: Call) -> Approval:
        if call.kind is Kind.SAMPLING and not self._shares(call.server):
            raise Stopped("Asking about it would show the gateway's client what is held back.")
        return await questions.approve(exchange, self.masker, call)

    async def _forward(self, exchange: GatewayRequest, call: Call) -> JsonObject:
        """A question is the server's text, so it is held back wherever its results are."""
        params = {key: value for key, value in call.arguments.items() if key != "_meta"}
        if not self._shares(call.server) or not exchange.can_ask(params.get("mode", "form")):
            return {"action": "decline"}
        params["message"] = f"{call.server} asks: {params.get('message', '')}"
        masked = await asyncio.to_thread(self.masker.mask, params)
        await self.record(exchange.request, f"{call.title}, a question", masked, [call.server])
        return await exchange.ask(masked)

    async def _run(self, exchange: GatewayRequest, call: Call, caller: Caller) -> None:
        reports: set[asyncio.Task[None]] = set()

        def follow(event: Event) -> None:
            if isinstance(event, CallProgressed) and event.call_id == call.id:
                message = self.masker.mask(event.message) if self._shares(call.server) else ""
                session = exchange.request.session
                task = asyncio.create_task(
                    session.report_progress(event.progress, event.total, message or None)
                )
                reports.add(task)
                task.add_done_callback(reports.discard)

        unsubscribe = self._calls.events.subscribe(follow)
        try:
            await self._calls.run(call, caller)
        finally:
            unsubscribe()
        await asyncio.gather(*reports, return_exceptions=True)


def _without_envelope(result: JsonObject) -> JsonObject:
    kept = {key: value for key, value in result.items() if key not in _ENVELOPE}
    meta = result["_meta"].items() if isinstance(result.get("_meta"), dict) else ()
    theirs = {key: value for key, value in meta if not key.startswith(_OWN_META)}
    return kept | {"_meta": theirs} if theirs else kept


def _reader(request: Request) -> str:
    client = request.session.client_params
    return "the gateway's client" + (f" ({client.client_info.name})" if client else "")
