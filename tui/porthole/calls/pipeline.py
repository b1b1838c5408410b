"""`Calls.run`: the one path to a server, for the form, commands, the agent and the gateway."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from porthole.calls import bundled, sources
from porthole.calls.caller import Caller
from porthole.calls.checks import in_words, input_schema, output_problem, problems_for_recipient
from porthole.calls.consent import Consent
from porthole.calls.gates import Gates
from porthole.calls.live_config import LiveConfig
from porthole.calls.recorder import Recorder, redact_remarks
from porthole.calls.server_questions import ServerQuestions
from porthole.calls.servers import Servers
from porthole.calls.watched_requests import WatchedRequests
from porthole.connections.errors import NotSent
from porthole.errors import PortholeError, ServerError, Stopped, StoreError, Unreachable, UsageError
from porthole.events import CallProgressed, CallSent, Events
from porthole.gate.flows import EVERY_TOOL
from porthole.gate.gate import Checked, FilledArguments, Gate, only_reads
from porthole.gate.grants import Grants
from porthole.gate.wording import result_policy
from porthole.models.calls import ANSWERS, WITH_RESULTS, Actor, Call, CallState, Kind
from porthole.models.plain import JsonObject
from porthole.models.servers import ServerState, Status
from porthole.models.verdicts import Assessment, Decision, Origin, Verdict
from porthole.schema.validation import problems
from porthole.secrets import Secrets
from porthole.secrets.known import PLACEHOLDER

# So much of an error is searched for what confinement denied.
_EXPLAINED = 100_000
_SEARCHED_FOR_FILES = 4000


@dataclass
class Calls:
    config: LiveConfig
    servers: Servers
    gates: Gates
    recorder: Recorder
    requests: WatchedRequests
    secrets: Secrets
    events: Events
    # Has the model answer a server's sampling request, which has passed the gate.
    sample: Callable[[Call], Awaitable[JsonObject]]

    def __post_init__(self) -> None:
        self.questions = ServerQuestions(self.config, self.run)

    async def run(
        self, call: Call, caller: Caller, *, validate: bool = True, shown: Assessment | None = None
    ) -> Call:
        """Check, record and send a call. The outcome is in its state: only cancellation is raised.

        `shown` is what a form had on the screen when the user sent it, which confirms its flags.
        """
        written, answers = call.arguments, list[Call]()
        sent_at, clock, arrived = 0.0, 0.0, True
        try:
            async with Consent(caller, self.gates, self.events, step=caller.step) as consent:
                while True:
                    if call.kind not in ANSWERS:
                        await self.servers.ready(call.server, afresh=True)
                    await self.config.refresh()
                    # Fill in, rewrite, decide and validate.
                    checked, call.private_sources = await asyncio.to_thread(
                        self._check, call, caller, validate, shown
                    )
                    if await consent.is_given(checked, is_valid=not call.problems):
                        break
                    # Ask. An edit goes through all of that again.
                    if (edit := await self._ask(consent, call, caller, checked)) is not None:
                        call.arguments, call.edited = edit, True
            if call.private_sources and caller.references:
                await asyncio.to_thread(self._record_use, call, written, caller)
            # Record. If that fails, nothing is sent.
            _restore_placeholders(call, caller)
            call.allowed_by, call.state = consent.allowed_by, CallState.RUNNING
            await self.recorder.record(CallSent(call))
            # Send.
            sent_at, clock = time.time(), time.perf_counter()
            call.result = await self._send(call, caller, checked.assessment.arguments, answers)
            call.state = CallState.ERROR if call.result.get("isError") else CallState.DONE
        except asyncio.CancelledError:
            call.state = CallState.INTERRUPTED if sent_at else CallState.CANCELLED
            raise
        except Exception as error:
            call.state, call.error = _outcome(call, error, was_sent=bool(sent_at))
            arrived = not (sent_at and isinstance(error, NotSent))
        finally:
            call.seconds = time.perf_counter() - clock if sent_at else None
            # Record how it ended. A stop key pressed now must not keep it out of the history.
            await asyncio.shield(self._end(call, caller, answers, sent_at, arrived, validate))
        return call

    async def assess(self, call: Call, caller: Caller | None = None) -> Assessment:
        """The verdicts and the decision, with nothing started or sent."""
        await self.config.refresh()
        return (await asyncio.to_thread(self._decide, call, caller or Caller()))[0].assessment

    def again(self, call: Call) -> Call:
        """A new call by hand like a stored one, with the secrets that the store left out."""
        arguments = call.arguments
        # A reference means nothing outside its conversation.
        if call.assessment and any(leaf.reference for leaf in call.assessment.leaves):
            arguments = call.assessment.arguments
        again = Call(call.server, call.name, self.secrets.restore(arguments), call.kind)
        for unknown in sorted(set(re.findall(PLACEHOLDER, str(again.arguments)))):
            again.warnings.append(f"The store does not keep [secret:{unknown}]. Type it in again.")
        return again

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
        state = self.servers.state(server)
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

    def _decide(
        self, call: Call, caller: Caller, shown: Assessment | None = None
    ) -> tuple[Checked, list[Origin]]:
        """The gate's answer for the call as it is now, and its private sources."""
        gate = self.gates.of(caller)
        if call.kind is Kind.SAMPLING:
            return gate.sampling(call, caller.masker), call.private_sources
        route = gate.route(call.server)
        filled = _fill_in(call, caller, route.verdict, self.servers.state(call.server))
        people = sources.of_people(call.arguments, caller) if filled.referenced else ()
        checked = gate.call(call, filled, shown, route, people)
        found = sources.of_arguments(call, checked.assessment, caller, gate)
        if (recipient := caller.recipient) and call.kind in WITH_RESULTS:
            ruling = gate.releases([call.origin, *found], recipient, about_people=bool(found))
            checked.assessment.result_policy = result_policy(ruling, recipient)
        return checked, found

    def _check(
        self, call: Call, caller: Caller, validate: bool, shown: Assessment | None
    ) -> tuple[Checked, list[Origin]]:
        """Decide, and validate what would be sent. Raises UsageError for wrong arguments."""
        server, schema = self.config.current.server(call.server), {}
        # Even without validation, a tool that `tools` leaves out stays out of reach.
        if validate or server.tools is not None:
            schema = input_schema(self.servers.state(call.server).catalog, call)
        checked, found = self._decide(call, caller, shown)
        assessment = call.assessment = checked.assessment
        call.problems = problems(schema, assessment.arguments) if validate and schema else []
        if call.problems and call.edited:
            assessment.reasons.insert(0, f"The edit is not valid: {in_words(call.problems)}.")
        elif call.problems and caller.recipient:
            is_held = not self.gates.of(caller).releases([call.origin], caller.recipient).is_allowed
            raise UsageError(problems_for_recipient(call, schema, schema_is_held=is_held))
        elif call.problems:
            raise UsageError(f"{in_words(call.problems)}.")
        return checked, found

    async def _ask(
        self, consent: Consent, call: Call, caller: Caller, checked: Checked
    ) -> JsonObject | None:
        from porthole.calls.questions import about_call

        async def reassess(arguments: JsonObject) -> Assessment:
            return await self.assess(replace(call, arguments=arguments, edited=True), caller)

        question = await asyncio.to_thread(about_call, call, checked)
        return await consent.ask(checked, question, call.kind, call.title, call, reassess)

    def _record_use(self, call: Call, written: JsonObject, caller: Caller) -> None:
        """Note which held values this server gets, so that they cannot come back unseen."""
        assert caller.references
        held = sources.held_references(written, caller, self.gates.of(caller))
        reads = only_reads(call, self.servers.state(call.server))
        caller.references.record_use(call, held, only_reads=reads)

    async def _send(
        self, call: Call, caller: Caller, arguments: JsonObject, answers: list[Call]
    ) -> JsonObject:
        """The result. The answers to the server's questions are added to `answers`."""
        if call.kind is Kind.SAMPLING:
            return await self.sample(call)
        if call.kind in ANSWERS:
            # Whoever made this call hands its result to the server.
            return arguments

        def report(progress: float, total: float | None, message: str) -> None:
            self.events.emit(CallProgressed(call.id, progress, total, message))

        with self.requests.in_flight(call, caller):
            return await self.servers.connection(call.server).send(
                call.kind,
                call.target(arguments),
                arguments,
                on_progress=report,
                answer=partial(self.questions.answer, call, caller, answers),
                timeout=call.timeout,
            )

    async def _end(
        self,
        call: Call,
        caller: Caller,
        answers: list[Call],
        sent_at: float,
        arrived: bool,
        validate: bool,
    ) -> None:
        if not sent_at:
            _restore_placeholders(call, caller)
        connection = self.servers.connections.get(call.server)
        if (
            connection
            and sent_at
            and call.state is not CallState.DONE
            and call.kind in WITH_RESULTS
        ):
            from porthole.results.content import as_text

            call.stderr = await connection.stderr_since(sent_at)
            said = call.error if call.result is None else as_text(call.result)
            denied = connection.explain(f"{said[:_EXPLAINED]}\n{call.stderr}", sent_at)
            call.warnings += [denied] if denied and denied not in call.error else []

        def inspect() -> None:
            gate = self.gates.of(caller)
            if connection and call.state is CallState.DONE:
                problem, is_broken = output_problem(connection.state.catalog, call)
                if is_broken and validate:
                    call.state, call.error = CallState.ERROR, problem
                elif problem:
                    call.warnings.append(problem)
            if sent_at:
                _note_sources(call, answers, caller, gate)
            is_local = connection and connection.server.command and call.kind is Kind.TOOL
            if sent_at and is_local and self.recorder.is_private(call):
                _note_written_files(call, gate, sent_at)
            redact_remarks(call, self.secrets)

        await asyncio.to_thread(inspect)
        await self.recorder.end(call, arrived=arrived)


def _fill_in(call: Call, caller: Caller, verdict: Verdict, state: ServerState) -> FilledArguments:
    """The arguments with the values of their references, and of placeholders if they stay."""
    arguments = call.arguments
    if caller.masker and verdict is Verdict.STAYS:
        arguments = caller.masker.restore(arguments)
    # What a person wrote or edited is taken as it is.
    is_by_hand = call.actor is Actor.HAND or call.edited
    if caller.references and call.kind in WITH_RESULTS and not is_by_hand:
        tool = state.catalog.tool(call.name) or {}
        return caller.references.put_in(arguments, tool.get("inputSchema"))
    return FilledArguments(arguments)


def _restore_placeholders(call: Call, caller: Caller) -> None:
    """A placeholder means nothing outside its conversation, so the history gets the value."""
    if caller.masker and call.assessment and call.assessment.verdict is Verdict.STAYS:
        call.arguments = caller.masker.restore(call.arguments)


def _note_sources(call: Call, answers: list[Call], caller: Caller, gate: Gate) -> None:
    """Write down whose data may be in the result."""
    try:
        call.private_sources = sources.of_result(call, answers, caller, gate)
        call.has_own_data = bundled.files_read(call, gate.config) != []
        is_held = any(gate.policy.is_held(it.server) for it in call.sources)
        if caller.recipient:
            call.about_people = is_held and sources.is_about_people(call, gate)
    except PortholeError:
        # What could not be looked at may be anyone's.
        paths = [Origin(data.path, EVERY_TOOL) for data in gate.config.private]
        call.private_sources = [*call.private_sources, *paths]


def _note_written_files(call: Call, gate: Gate, sent_at: float) -> None:
    from porthole.results.content import texts

    said = "\n".join(text[:_SEARCHED_FOR_FILES] for text in texts(call.result)[:5])
    # The call is reported as not stored, or its server has left the configuration.
    with suppress(StoreError, UsageError):
        # A file's time is taken from a coarser clock.
        gate.note_files(call, said, sent_at - 0.02)


def _outcome(call: Call, error: Exception, *, was_sent: bool) -> tuple[CallState, str]:
    """A call that was denied or is invalid has an error that its recipient may be told."""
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
