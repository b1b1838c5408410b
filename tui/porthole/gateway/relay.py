"""Make one of the client's calls, and bring back what the client may have.

The client is a recipient like the model. Whatever it gets of a server's comes through here, and so
through the workspace's `Releases`, which holds it back or masks it and writes the ledger.
"""

import asyncio
import json
import random
import re
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from string import ascii_lowercase

from porthole.calls.caller import Caller
from porthole.errors import PortholeError, Stopped, UsageError
from porthole.events import CallProgressed, CallSent, Event
from porthole.gateway.addresses import Addresses
from porthole.gateway.requests import GatewayRequest, Request, form_of, is_valid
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
        self.workspace, self._releases = workspace, workspace.releases
        # The client's conversations outlive the gateway, so each run has placeholders and
        # references of its own.
        series = "-" + "".join(random.choices(ascii_lowercase, k=_LETTERS))
        first = random.randrange(10**5, 10**6) * 1000
        self._releases.set_recipient(caller, _CLIENT, series=series, first_reference=first)
        assert caller.masker
        self.masker = caller.masker

    def mask(self, value: Json) -> Json:
        return _sendable(self.masker.mask(value))

    def shares(self, server: str, name: str) -> bool:
        """Whether what the server says about this item goes to the client unasked."""
        return self._releases.shares(Call(server, name), self.caller)

    async def pass_on(
        self, request: Request, what: str, value: Json, servers: Iterable[str] = ()
    ) -> Json:
        """Words that are not held back, as the client gets them. They are in the ledger now."""
        return _sendable(await self._releases.pass_on(what, value, servers, self.named(request)))

    async def complete(
        self, request: Request, server: str, ref: JsonObject, params: JsonObject
    ) -> list[str]:
        await self._releases.refresh(self.caller)
        if not self.shares(server, ref.get("name") or ref["uri"]):
            return []
        name, value = params["argument"]["name"], params["argument"]["value"]
        context = member(params, "context", "arguments") or {}
        values = await self.workspace.calls.complete(
            server, ref, name, value, context, Actor.GATEWAY, self.caller.grants
        )
        if values:
            values = await self.pass_on(request, f"{server} › completions", values, [server])
        return values

    def named(self, request: Request) -> Caller:
        """The caller, under the name that the client gives itself."""
        client = request.session.client_params
        name = client.client_info.name if client else member(request.params, "clientInfo", "name")
        recipient = replace(_CLIENT, name=f"{_CLIENT.name} ({name:.80})") if name else _CLIENT
        return replace(self.caller, recipient=recipient)


class RelayedCall:
    """One call, with the client's request as its way to the user."""

    def __init__(self, relay: Relay, pending: GatewayRequest, call: Call) -> None:
        self._relay, self._pending, self._call = relay, pending, call
        self._releases = relay.workspace.releases
        self._caller = replace(relay.named(pending.request), elicit=self._forward)
        if pending.can_ask():
            self._caller.approve, self._caller.choose = self._approve, self._choose
        self._is_valid, self._is_sent = True, False
        self._reports: deque[CallProgressed | None] = deque(maxlen=_WAITING_REPORTS)
        self._reporting: asyncio.Task[None] | None = None
        self._reported: float | None = None

    async def make(self) -> JsonObject:
        """The call's result. Raises PortholeError if there is none for the client.

        Meanwhile its progress is passed on, in order, if the client asked for that.
        """
        if member(self._pending.request.params, "_meta", "progressToken") is None:
            return await self._make()
        ticking = asyncio.create_task(self._tick())
        try:
            with self._relay.workspace.events.listening(self._follow):
                return await self._make()
        finally:
            ticking.cancel()
            if self._reporting:
                self._reporting.cancel()

    async def _make(self) -> JsonObject:
        call = self._call
        found = set(re.findall(_PLACEHOLDER, json.dumps(call.arguments)))
        if found and (stale := found - self._relay.masker.table.keys()):
            raise UsageError(
                f"Not sent: {min(stale)} stands for nothing. Placeholders last until the gateway"
                " stops, so fetch the value again."
            )
        await self._relay.workspace.calls.run(call, self._caller)
        if self._reporting:
            await self._reporting
        if call.state is CallState.INVALID:
            raise Stopped(f"Not sent: {call.error}")
        if call.state is CallState.DENIED:
            raise Stopped(f"Porthole stopped this call. {call.error}")
        if call.kind in (Kind.SUBSCRIBE, Kind.UNSUBSCRIBE) and call.result is not None:
            return {}
        release = await self._releases.result(call, self._caller, self._shaped)
        if release.content is None:
            # It is a tool error, since a client may check a success against the output schema.
            ran = "The call ran, so do not repeat it. " * (call.state is CallState.DONE)
            raise Stopped(ran + release.note)
        if call.result is None and call.kind is not Kind.TOOL:
            raise PortholeError(as_text(release.content))
        if not self._is_valid:
            # The SDK's own error would not say that the call has run.
            text = f"The call ran, but its result is not valid MCP. See: porthole history {call.id}"
            raise PortholeError(text)
        return dict(release.content)

    def _follow(self, event: Event) -> None:
        if isinstance(event, CallProgressed) and event.call_id == self._call.id:
            self._queue(event)
        elif isinstance(event, CallSent) and event.call is self._call:
            self._is_sent = True

    async def _tick(self) -> None:
        """Report each second that is spent on the call, and not by the server or the user."""
        while True:
            await asyncio.sleep(1)
            is_with_server = self._is_sent and not self._call.state.ended
            if not (is_with_server or self._pending.asking.locked()):
                self._queue(None)

    def _queue(self, report: CallProgressed | None) -> None:
        self._reports.append(report)
        if self._reporting is None or self._reporting.done():
            self._reporting = asyncio.create_task(self._report())

    async def _report(self) -> None:
        while self._reports:
            report, last = self._reports.popleft(), self._reported
            with suppress(PortholeError):
                done, total, words = 0.0, None, "Porthole is working on it."
                if report:
                    words = report.message and await self._shared_words("progress", report.message)
                    done, total = report.progress, report.total
                    # Even its numbers are the server's data. A count keeps the client waiting.
                    if not await self._is_shared([done, total]):
                        done, total = int(last or 0) + 1, None
                # The protocol wants each report's number to be greater than the last.
                done = self._reported = done if last is None or done > last else last + 1e-6
                await self._pending.request.session.report_progress(done, total, words or None)

    def _shaped(self, masked: JsonObject) -> JsonObject:
        """A result in the form in which it goes to the client. Notes whether that is valid MCP."""
        result = {key: value for key, value in masked.items() if key not in _ENVELOPE}
        meta = masked["_meta"].items() if isinstance(masked.get("_meta"), dict) else ()
        if theirs := {key: value for key, value in meta if not key.startswith(_OWN_META)}:
            result["_meta"] = theirs
        if self._call.kind is Kind.TOOL:
            result.setdefault("content", [])
        result = self._relay.addresses.in_result(self._call.server, _sendable(result))
        self._is_valid = is_valid(self._pending.request, result)
        return result

    async def _is_shared(self, words: Json) -> bool:
        """Whether the server's words go unasked. They may repeat a referenced value."""
        return await asyncio.to_thread(self._releases.shares, self._call, self._caller, words)

    async def _shared_words(self, what: str, words: Json) -> Json:
        """What a server says during a call, as the client may have it. None if it is held back."""
        call, caller = self._call, self._caller
        await self._releases.refresh(caller)
        if not await self._is_shared(words):
            return None
        title = f"{call.title}, {what}"
        return _sendable(await self._releases.pass_on(title, words, [call.server], caller, call))

    async def _approve(self, request: ApprovalRequest) -> Approval:
        form = form_of(request.question, request.question.for_recipient)
        if request.kind is Kind.SAMPLING:
            form = await self._shared_words("a question", form)
        else:
            form = await asyncio.to_thread(self._relay.mask, form)
        if form is None:
            raise Stopped("Asking about it would show the gateway's client what is held back.")
        if (choice := await self._pending.choose(request.question, form)) is None:
            raise Stopped("It needs approval, and the question got no answer.")
        return Approval(choice)

    async def _choose(self, question: Question) -> Choice:
        """Such a question names a host, which is the server's word like any other."""
        text = "\n".join([f"Porthole: {question.title}", *question.summary])
        form = await self._shared_words("a question", form_of(question, text))
        return (form and await self._pending.choose(question, form)) or Choice.DENY

    async def _forward(self, asked: Call) -> JsonObject:
        """Put a server's own question to the client."""
        params = {key: value for key, value in asked.arguments.items() if key != "_meta"}
        params["message"] = f"{self._call.server} asks: {params.get('message', '')}"
        can_ask = self._pending.can_ask(params.get("mode", "form"))
        form = await self._shared_words("a question", params) if can_ask else None
        return await self._pending.ask(form) if form else {"action": "decline"}


def _sendable(value: Json) -> Json:
    """Half a surrogate pair becomes a question mark, since the SDK would stop at it."""
    text = json.dumps(value, ensure_ascii=False)
    if text.isascii() or not re.search("[\ud800-\udfff]", text):
        return value
    return json.loads(text.encode(errors="replace"))
