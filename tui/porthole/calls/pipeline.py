"""`Calls`: the one path to a server, for the form, the command line, the agent and the gateway."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from porthole.calls.caller import Caller
from porthole.calls.checks import input_schema, output_problem, problems_for_reader
from porthole.calls.clearance import clear
from porthole.calls.core import Core
from porthole.calls.recorder import redact_remarks
from porthole.connections.errors import NotSent
from porthole.errors import PortholeError, ServerError, Stopped, StoreError, Unreachable, UsageError
from porthole.events import CallProgressed, CallSent
from porthole.gate.decisions import only_reads
from porthole.gate.gate import Filled, Gate
from porthole.gate.grants import Grants
from porthole.models.calls import Actor, Call, CallState, Kind
from porthole.models.plain import JsonObject
from porthole.models.questions import Choice, Question
from porthole.models.servers import Contact, Status
from porthole.models.verdicts import Assessment, Decision, Origin, Verdict
from porthole.schema.validation import problems
from porthole.secrets.known import PLACEHOLDER

Send = Callable[[JsonObject], Awaitable[JsonObject]]
_TO_A_READER = (Kind.RESULT, Kind.SAMPLING, Kind.MESSAGE)
_WITH_RESULTS = (Kind.TOOL, Kind.PROMPT, Kind.RESOURCE)
# So much of an error is searched for what confinement denied.
_EXPLAINED = 100_000
_SEARCHED_FOR_FILES = 4000


class Calls:
    def __init__(self, core: Core) -> None:
        self._core = core

    def again(self, call: Call) -> Call:
        """A new call by hand like a stored one, with the secrets that the store left out."""
        arguments = call.arguments
        # A reference means nothing outside its conversation.
        if call.assessment and any(leaf.reference for leaf in call.assessment.leaves):
            arguments = call.assessment.arguments
        again = Call(call.server, call.name, self._core.secrets.restore(arguments), call.kind)
        for unknown in sorted(set(re.findall(PLACEHOLDER, str(again.arguments)))):
            again.warnings.append(f"The store does not keep [secret:{unknown}]. Type it in again.")
        return again

    async def assess(self, call: Call, caller: Caller | None = None) -> Assessment:
        """The verdicts and the decision, with nothing started or sent."""
        await self._core.refresh()
        assess = self._core.releases.assess if call.kind in _TO_A_READER else self._assess
        return await asyncio.to_thread(assess, call, caller or Caller())

    async def assess_request(
        self, server: str, contact: Contact, calls: list[Call], caller: Caller | None = None
    ) -> Assessment:
        """The same for a request that a server makes during these calls. It marks the contact."""
        approved = [call.assessment for call in calls if call.assessment]
        return await self._core.peer.assess(server, contact, calls, approved, caller or Caller())

    async def run(
        self, call: Call, caller: Caller, *, validate: bool = True, shown: Assessment | None = None
    ) -> Call:
        """Gate, record and send a call. The outcome is in its state: only cancellation is raised.

        `shown` is what a form had on the screen when the user sent it, which confirms its flags.
        """
        clearance = partial(self._clear, call, caller, validate, shown)
        send = partial(self._send, call, caller)
        return await self.travel(call, clearance, send, validate=validate)

    async def answer(self, call: Call, caller: Caller) -> Call:
        """Gate and record an answer to a server's own request. Its result is what may be sent."""

        async def hand_over(arguments: JsonObject) -> JsonObject:
            return arguments

        clearance = partial(self._clear, call, caller, validate=False, shown=None, wait=False)
        return await self.travel(call, clearance, hand_over)

    async def complete(
        self,
        server: str,
        ref: JsonObject,
        argument: str,
        value: str,
        context: dict[str, str],
        actor: Actor = Actor.HAND,
        grants: Grants | None = None,
    ) -> list[str]:
        """Suggestions for a half-typed value. Nobody is asked about one: there are just none."""
        state = self._core.servers.state(server)
        if state.status is not Status.READY or "completions" not in state.catalog.capabilities:
            return []
        params: JsonObject = {"ref": ref, "argument": {"name": argument, "value": value}}
        if context:
            params["context"] = {"arguments": context}
        call = Call(server, ref.get("name") or ref.get("uri", ""), params, Kind.COMPLETION, actor)
        caller = Caller(grants=grants or Grants())
        try:
            assessment = await self.assess(call, caller)
        except PortholeError:
            return []
        # The user has not chosen to send anything yet, so a flagged value must not go.
        flagged = assessment.labels and assessment.verdict is not Verdict.STAYS
        if flagged or assessment.decision is not Decision.ALLOW:
            return []
        await self.run(call, caller)
        values = ((call.result or {}).get("completion") or {}).get("values") or []
        return [str(value) for value in values]

    async def travel(
        self,
        call: Call,
        clearance: Callable[[], Awaitable[Assessment]],
        send: Send,
        *,
        validate: bool = True,
    ) -> Call:
        """Clear the call, record it, send it, and record how it ended."""
        sent: float | None = None
        sent_at, arrived = 0.0, True
        try:
            assessment = await clearance()
            call.state = CallState.RUNNING
            await self._core.recorder.record(CallSent(call))
            sent, sent_at = time.perf_counter(), time.time()
            call.result = await send(assessment.arguments)
            call.state = CallState.ERROR if call.result.get("isError") else CallState.DONE
        except asyncio.CancelledError:
            call.state = CallState.CANCELLED if sent is None else CallState.INTERRUPTED
            raise
        except Exception as error:
            call.state, call.error = _outcome(call, error, was_sent=sent is not None)
            arrived = sent is None or not isinstance(error, NotSent)
        finally:
            call.seconds = None if sent is None else time.perf_counter() - sent
            # A stop key pressed now must not keep the call out of the history.
            await asyncio.shield(self._end(call, sent_at, arrived, validate))
        return call

    async def _end(self, call: Call, sent_at: float, arrived: bool, validate: bool) -> None:
        connection = self._core.servers.connections.get(call.server)
        if connection and call.state is CallState.ERROR and call.kind in _WITH_RESULTS:
            from porthole.results.content import as_text

            call.stderr = await connection.stderr_since(sent_at)
            said = call.error if call.result is None else as_text(call.result)
            denied = connection.explain(f"{said[:_EXPLAINED]}\n{call.stderr}", sent_at)
            call.warnings += [denied] if denied and denied not in call.error else []
        if connection and call.state is CallState.DONE:
            catalog = connection.state.catalog
            if "outputSchema" in (catalog.tool(call.name) or ()):
                problem, broken = await asyncio.to_thread(output_problem, catalog, call)
                if broken and validate:
                    call.state, call.error = CallState.ERROR, problem
                elif problem:
                    call.warnings.append(problem)
        if (
            connection
            and sent_at
            and call.kind is Kind.TOOL
            and connection.server.command
            and self._core.recorder.is_private(call)
        ):
            await asyncio.to_thread(self._note_files, call, sent_at)
        redact_remarks(call, self._core.secrets)
        await self._core.recorder.end(call, arrived=arrived)

    def _note_files(self, call: Call, sent_at: float) -> None:
        from porthole.results.content import texts

        said = "\n".join(text[:_SEARCHED_FOR_FILES] for text in texts(call.result)[:5])
        # The call is reported as not stored, or its server has left the configuration.
        with suppress(StoreError, UsageError):
            # A file's time is taken from a coarser clock.
            self._core.gate().note_files(call, said, sent_at - 0.02)

    async def _clear(
        self,
        call: Call,
        caller: Caller,
        validate: bool,
        shown: Assessment | None,
        wait: bool = True,
    ) -> Assessment:
        core = self._core
        schema: JsonObject = {}

        def inspect() -> Assessment:
            nonlocal schema
            server, catalog = (
                core.config.server(call.server),
                core.servers.state(call.server).catalog,
            )
            # Even without validation, a tool that `tools` leaves out stays out of reach.
            schema = input_schema(catalog, call) if validate or server.tools is not None else {}
            assessment = self._assess(call, caller, shown)
            call.problems = problems(schema, assessment.arguments) if validate and schema else []
            return assessment

        async def examine() -> Assessment:
            if wait:
                await core.servers.ready(call.server, afresh=True)
            await core.refresh()
            return await asyncio.to_thread(inspect)

        def pose(assessment: Assessment) -> Question:
            from porthole.calls.questions import about_call

            return about_call(call, assessment)

        async def grant(choice: Choice) -> None:
            state, server = core.servers.state(call.server), core.config.server(call.server)
            if choice is Choice.CONVERSATION:
                caller.grants.grant(call, state, server)
            elif choice is Choice.SERVER:
                caller.grants.grant_server(state, server)
            if server.allow and call.actor is not Actor.HAND:
                accept = core.gate().decisions.entries.accept
                await asyncio.to_thread(accept, "allow", state, server, call.name)

        written, vet = call.arguments, partial(core.releases.vet, caller)
        try:
            assessment = await clear(
                call, caller, examine, pose, grant, events=core.events, step=caller.step, vet=vet
            )
        except UsageError:
            if not (call.problems and call.assessment and caller.reader):
                raise
            held = not core.releases.shares(Call(call.server, call.name), caller)
            words = await asyncio.to_thread(problems_for_reader, call, schema, schema_is_held=held)
            raise UsageError(words) from None
        finally:
            # A placeholder means nothing outside its conversation, so the history gets the value.
            if caller.masker and call.assessment and call.assessment.verdict is Verdict.STAYS:
                call.arguments = caller.masker.restore(call.arguments)
        if call.taken and caller.references:
            reads = only_reads(call, core.servers.state(call.server))
            lent = await asyncio.to_thread(self._held_references, written, caller)
            caller.references.lend(call, lent, only_reads=reads)
        return assessment

    def _assess(self, call: Call, caller: Caller, shown: Assessment | None = None) -> Assessment:
        gate = self._core.gate(caller)
        assessment = None
        if caller.masker and gate.stays(call.server):
            assessment = self._assess_as(
                caller.masker.restore(call.arguments), call, caller, gate, shown
            )
        # The server may have restarted unsealed since it was looked at.
        if assessment is None or assessment.verdict is not Verdict.STAYS:
            assessment = self._assess_as(call.arguments, call, caller, gate, shown)
        # The reader wrote neither of these, and the server may say them back.
        unseen: list[object] = [*assessment.files.values()] if assessment.origins else []
        unseen += [assessment.arguments] if call.edited or call.kind is Kind.ELICITATION else []
        if unseen:
            held = self._core.releases.unreleased_in(unseen, caller)
            call.taken = list(dict.fromkeys([*call.taken, *held]))
        if caller.reader and call.kind in _WITH_RESULTS:
            fates = {
                it: gate.decisions.fate([it], caller.reader) for it in sorted(assessment.writers)
            }
            held = [origin for origin, fate in fates.items() if fate.decision is not Decision.ALLOW]
            call.taken = list(dict.fromkeys([*call.taken, *held]))
            assessment.fate = gate.decisions.fate([call.origin, *call.taken], caller.reader).words
        return assessment

    def _assess_as(
        self,
        arguments: JsonObject,
        call: Call,
        caller: Caller,
        gate: Gate,
        shown: Assessment | None,
    ) -> Assessment:
        """With the values of its references put in, noting which held results they are from."""
        filled = Filled(arguments)
        if caller.references and call.kind in _WITH_RESULTS:
            # What a person wrote or edited is taken as it is.
            if call.actor is not Actor.HAND and not call.edited:
                filled = caller.references.put_in(arguments)
            held = self._held_references(arguments, caller) if filled.brought else {}
            taken = [*call.taken, *caller.references.stored_by(call.server)]
            call.taken = list(dict.fromkeys(taken + [it for each in held.values() for it in each]))
        return gate.call(call, filled, shown)

    def _held_references(self, arguments: JsonObject, caller: Caller) -> dict[str, list[Origin]]:
        """Those in the arguments whose results the reader may not see, with their origins."""
        # A replay has references, and no reader to hold them back from.
        if not (caller.references and caller.reader):
            return {}
        fate = partial(self._core.gate(caller).decisions.fate, reader=caller.reader)
        held = {
            reference: [
                it for it in (call.origin, *call.taken) if fate([it]).decision is not Decision.ALLOW
            ]
            for reference, call in caller.references.named_in(arguments).items()
            if call.id not in caller.grants.released
        }
        return {reference: origins for reference, origins in held.items() if origins}

    async def _send(self, call: Call, caller: Caller, arguments: JsonObject) -> JsonObject:
        core = self._core

        def report(progress: float, total: float | None, message: str) -> None:
            core.events.emit(CallProgressed(call.id, progress, total, message))

        with core.peer.in_flight(call, caller):
            return await core.servers.connection(call.server).send(
                call.kind,
                call.target(arguments),
                arguments,
                on_progress=report,
                answer=partial(core.peer.answer_during, call, caller),
                timeout=call.timeout,
            )


def _outcome(call: Call, error: Exception, *, was_sent: bool) -> tuple[CallState, str]:
    """A call that was denied or is invalid has an error that its reader may be told."""
    if isinstance(error, Unreachable) or (isinstance(error, ServerError) and not was_sent):
        return CallState.UNREACHABLE, str(error)
    if was_sent:
        known = isinstance(error, PortholeError)
        return CallState.ERROR, str(error) if known else f"{type(error).__name__}: {error}"
    if isinstance(error, UsageError):
        return CallState.INVALID, str(error)
    if isinstance(error, StoreError):
        return CallState.DENIED, f"It was not sent, since it could not be recorded. {error}"
    if isinstance(error, Stopped):
        return CallState.DENIED, str(error)
    detail = f": {error}" if call.actor is Actor.HAND else "."
    return (
        CallState.DENIED,
        f"It was not sent, since the gate failed: {type(error).__name__}{detail}",
    )
