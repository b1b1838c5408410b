"""Make one of the client's calls, and bring back what the client may have.

The client is a recipient like the model. Whatever it gets of a server's comes through here, and so
through the workspace's `Releases`, which holds it back or masks it and writes the ledger.
"""

import asyncio
import json
import random
import re
from collections import deque
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from string import ascii_lowercase

from porthole.calls.caller import Caller
from porthole.errors import PortholeError, Stopped, UsageError
from porthole.events import CallProgressed, Event
from porthole.gateway import questions
from porthole.gateway.addresses import Addresses
from porthole.gateway.requests import GatewayRequest, Request, is_valid
from porthole.models.calls import Actor, Approval, ApprovalRequest, Call, CallState, Kind
from porthole.models.plain import Json, JsonObject
from porthole.models.questions import Choice, Question
from porthole.models.servers import member
from porthole.models.verdicts import Recipient, Verdict
from porthole.results.content import as_text
from porthole.workspace.workspace import Workspace

_CLIENT = Recipient("the gateway's client", Verdict.MAY_LEAVE, title="this client")
_LETTERS = 5
_PLACEHOLDER = rf"\[masked:[\w-]+-[a-z]{{{_LETTERS}}}[:#]\d+]"
# These describe the exchange with the server behind. The SDK writes its own for the client.
_ENVELOPE = ("_meta", "resultType", "ttlMs", "cacheScope")
_OWN_META = "io.modelcontextprotocol/"
# In a flood of progress reports, so many of the latest wait for their turn.
_WAITING_REPORTS = 8


class Relay:
    def __init__(self, workspace: Workspace, caller: Caller) -> None:
        """`caller` holds the grants of the command line."""
        self.caller, self.addresses = caller, Addresses()
        caller.command = "porthole serve"
        self._workspace, self._releases = workspace, workspace.releases
        # The client's conversations outlive the gateway, so each run has placeholders and
        # references of its own.
        series = "-" + "".join(random.choices(ascii_lowercase, k=_LETTERS))
        first = random.randrange(10**5, 10**6) * 1000
        self._releases.set_recipient(caller, _CLIENT, series=series, first_reference=first)
        assert caller.masker
        self._masker = caller.masker

    def mask(self, value: Json) -> Json:
        return _sendable(self._masker.mask(value))

    def shares(self, server: str, name: str) -> bool:
        """Whether what the server says about this item goes to the client unasked."""
        return self._releases.shares(Call(server, name), self.caller)

    async def pass_on(
        self, request: Request, what: str, value: Json, servers: Iterable[str] = ()
    ) -> Json:
        """Words that are not held back, as the client gets them. They are in the ledger now."""
        return _sendable(await self._releases.pass_on(what, value, servers, self._named(request)))

    async def make(self, pending: GatewayRequest, call: Call) -> JsonObject:
        """The call's result. Raises PortholeError if there is none for the client."""
        self._refuse_stale(call.arguments)
        caller = self._caller_for(pending, call)
        async with self._reporting(pending, call, caller):
            await self._workspace.calls.run(call, caller)
        if call.state is CallState.INVALID:
            raise Stopped(f"Not sent: {call.error}")
        if call.state is CallState.DENIED:
            raise Stopped(f"Porthole stopped this call. {call.error}")
        if call.kind in (Kind.SUBSCRIBE, Kind.UNSUBSCRIBE) and call.result is not None:
            return {}
        is_sendable = True

        def shape(masked: JsonObject) -> JsonObject:
            nonlocal is_sendable
            is_sendable = is_valid(pending.request, shaped := self._shaped(call, masked))
            return shaped

        release = await self._releases.result(call, caller, shape)
        if release.content is None:
            # It is a tool error, since a client may check a success against the output schema.
            ran = "The call ran, so do not repeat it. " * (call.state is CallState.DONE)
            raise Stopped(ran + release.note)
        result: JsonObject = release.content
        if call.result is None and call.kind is not Kind.TOOL:
            raise PortholeError(as_text(result))
        if not is_sendable:
            # The SDK's own error would not say that the call has run.
            raise PortholeError(
                f"The call ran, but its result is not valid MCP. See: porthole history {call.id}"
            )
        return result

    async def complete(
        self, request: Request, server: str, ref: JsonObject, params: JsonObject
    ) -> list[str]:
        await self._releases.refresh(self.caller)
        if not self.shares(server, ref.get("name") or ref["uri"]):
            return []
        name, value = params["argument"]["name"], params["argument"]["value"]
        context = member(params, "context", "arguments") or {}
        values = await self._workspace.calls.complete(
            server, ref, name, value, context, Actor.GATEWAY, self.caller.grants
        )
        if values:
            values = await self.pass_on(request, f"{server} › completions", values, [server])
        return values

    def _named(self, request: Request) -> Caller:
        """The caller, under the name that the client gives itself."""
        client = request.session.client_params
        name = client.client_info.name if client else member(request.params, "clientInfo", "name")
        recipient = replace(_CLIENT, name=f"{_CLIENT.name} ({name:.80})") if name else _CLIENT
        return replace(self.caller, recipient=recipient)

    def _caller_for(self, pending: GatewayRequest, call: Call) -> Caller:
        """The caller, with this request as its way to the user."""
        caller = self._named(pending.request)
        caller.elicit = partial(self._forward, pending, caller, call)
        if pending.can_ask():
            caller.approve = partial(self._approve, pending, caller, call)
            caller.choose = partial(self._choose, pending, caller, call)
        return caller

    def _refuse_stale(self, arguments: JsonObject) -> None:
        found = set(re.findall(_PLACEHOLDER, json.dumps(arguments)))
        if found and (stale := found - self._masker.table.keys()):
            raise UsageError(
                f"Not sent: {min(stale)} stands for nothing. Placeholders last until the gateway"
                " stops, so fetch the value again."
            )

    def _shaped(self, call: Call, masked: JsonObject) -> JsonObject:
        """A result in the form in which it goes to the client."""
        result = {key: value for key, value in masked.items() if key not in _ENVELOPE}
        meta = masked["_meta"].items() if isinstance(masked.get("_meta"), dict) else ()
        if theirs := {key: value for key, value in meta if not key.startswith(_OWN_META)}:
            result["_meta"] = theirs
        if call.kind is Kind.TOOL:
            result.setdefault("content", [])
        return self.addresses.in_result(call.server, _sendable(result))

    async def _is_shared(self, call: Call, caller: Caller, words: Json) -> bool:
        """Whether the server's words go unasked. They may repeat a referenced value."""
        return await asyncio.to_thread(self._releases.shares, call, caller, words)

    async def _shared_words(self, call: Call, caller: Caller, what: str, words: Json) -> Json:
        """What a server says during a call, as the client may have it. None if it is held back."""
        await self._releases.refresh(caller)
        if not await self._is_shared(call, caller, words):
            return None
        title = f"{call.title}, {what}"
        return _sendable(await self._releases.pass_on(title, words, [call.server], caller, call))

    async def _approve(
        self, pending: GatewayRequest, caller: Caller, call: Call, request: ApprovalRequest
    ) -> Approval:
        form = questions.form(request.question, request.question.for_recipient)
        if request.kind is Kind.SAMPLING:
            form = await self._shared_words(call, caller, "a question", form)
        else:
            form = await asyncio.to_thread(self.mask, form)
        if form is None:
            raise Stopped("Asking about it would show the gateway's client what is held back.")
        if (choice := await questions.ask(pending, request.question, form)) is None:
            raise Stopped("It needs approval, and the question got no answer.")
        return Approval(choice)

    async def _choose(
        self, pending: GatewayRequest, caller: Caller, call: Call, question: Question
    ) -> Choice:
        """Such a question names a host, which is the server's word like any other."""
        text = "\n".join([f"Porthole: {question.title}", *question.summary])
        form = await self._shared_words(call, caller, "a question", questions.form(question, text))
        return (form and await questions.ask(pending, question, form)) or Choice.DENY

    async def _forward(
        self, pending: GatewayRequest, caller: Caller, call: Call, asked: Call
    ) -> JsonObject:
        """Put a server's own question to the client."""
        params = {key: value for key, value in asked.arguments.items() if key != "_meta"}
        params["message"] = f"{call.server} asks: {params.get('message', '')}"
        can_ask = pending.can_ask(params.get("mode", "form"))
        form = await self._shared_words(call, caller, "a question", params) if can_ask else None
        return await pending.ask(form) if form else {"action": "decline"}

    @asynccontextmanager
    async def _reporting(
        self, pending: GatewayRequest, call: Call, caller: Caller
    ) -> AsyncIterator[None]:
        """Pass the call's progress on during the block, in order, if the client asked for it."""
        waiting: deque[CallProgressed] = deque(maxlen=_WAITING_REPORTS)
        sending: asyncio.Task[None] | None = None
        done = 0.0

        async def send() -> None:
            nonlocal done
            while waiting:
                report = waiting.popleft()
                with suppress(PortholeError):
                    words = report.message and await self._shared_words(
                        call, caller, "progress", report.message
                    )
                    # Even its numbers are the server's data. A count keeps the client waiting.
                    if not await self._is_shared(call, caller, [report.progress, report.total]):
                        report = CallProgressed(call.id, done + 1, None, "")
                    # The protocol wants each report's number to be greater than the last.
                    done = report.progress if report.progress > done or not done else done + 1e-6
                    await pending.request.session.report_progress(done, report.total, words or None)

        def follow(event: Event) -> None:
            nonlocal sending
            if isinstance(event, CallProgressed) and event.call_id == call.id:
                waiting.append(event)
                if sending is None or sending.done():
                    sending = asyncio.create_task(send())

        is_wanted = member(pending.request.params, "_meta", "progressToken") is not None
        unsubscribe = self._workspace.events.subscribe(follow) if is_wanted else lambda: None
        try:
            yield
            if sending:
                await sending
        finally:
            unsubscribe()
            if sending:
                sending.cancel()


def _sendable(value: Json) -> Json:
    """Half a surrogate pair becomes a question mark, since the SDK would stop at it."""
    text = json.dumps(value, ensure_ascii=False)
    if text.isascii() or not re.search("[\ud800-\udfff]", text):
        return value
    return json.loads(text.encode(errors="replace"))
