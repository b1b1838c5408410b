"""`Calls`: the road that the form, the command line, the agent and the gateway all take."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING

from porthole.calls import releases
from porthole.calls.caller import Caller
from porthole.calls.checks import input_schema, output_warnings
from porthole.calls.clearance import clear
from porthole.calls.memory import StoredMemory
from porthole.calls.recorder import Recorder, redact_remarks
from porthole.calls.server_requests import ServerRequests
from porthole.config.settings import Config
from porthole.connections.connection import Connection
from porthole.errors import PortholeError, Stopped, StoreError, Unreachable, UsageError
from porthole.events import CallProgressed, CallSent, Events, LedgerWritten
from porthole.gate.gate import Gate
from porthole.gate.grants import Grants
from porthole.models.calls import Actor, Call, CallState, Kind
from porthole.models.ledger import LedgerEntry
from porthole.models.plain import JsonObject
from porthole.models.servers import ServerState, Status
from porthole.models.verdicts import Assessment, Decision, Verdict
from porthole.schema.validation import problems
from porthole.secrets import Secrets
from porthole.secrets.known import PLACEHOLDER
from porthole.store.store import Store

if TYPE_CHECKING:
    from porthole.gate.masks import Masker

Send = Callable[[JsonObject], Awaitable[JsonObject]]


class Calls:
    def __init__(self, config: Config, secrets: Secrets, store: Store, events: Events) -> None:
        self.secrets = secrets
        self.store = store
        self.events = events
        self.connections: dict[str, Connection] = {}
        self.sampler: Callable[[Call], Awaitable[JsonObject]] | None = None
        self._memory = StoredMemory(store)
        self.recorder = Recorder(store, self._memory, events, lambda: self.config)
        self.peer = ServerRequests(self)
        self.configure(config)

    def configure(self, config: Config) -> None:
        self.gate = Gate(config, self.secrets, self._memory)
        self.config = config

    def connection(self, server: str) -> Connection:
        return self.connections[self.config.server(server).name]

    def state(self, server: str) -> ServerState:
        return self.connection(server).state

    def states(self) -> list[ServerState]:
        return [connection.state for connection in self.connections.values()]

    async def ready(self, server: str) -> ServerState:
        """Starts an enabled server if it is not running. One that is off stays off."""
        connection = self.connection(server)
        if connection.state.status is Status.OFF:
            if not connection.server.enabled:
                raise Unreachable(
                    f"{server} is off. Set enabled = true in its entry, start it on the screen, or"
                    f" run: porthole up {server}"
                )
            connection.start()
        await connection.ready()
        return connection.state

    async def settled(self, servers: Iterable[str] | None = None) -> None:
        """Returns when each enabled server is ready or has failed."""
        names = self.connections if servers is None else servers
        await asyncio.gather(*map(self.ready, names), return_exceptions=True)

    def masker(self, table: dict[str, str] | None = None) -> "Masker":
        from porthole.gate.masks import Masker

        return Masker(self.config.rules, self.secrets, table)

    def again(self, call: Call) -> Call:
        """A new call by hand like a stored one, with the secrets that the store left out."""
        again = Call(call.server, call.name, self.secrets.restore(call.arguments), call.kind)
        for unknown in sorted(set(re.findall(PLACEHOLDER, str(again.arguments)))):
            again.warnings.append(f"The store does not keep [secret:{unknown}]. Type it in again.")
        return again

    async def assess(self, call: Call, caller: Caller | None = None) -> Assessment:
        """The verdicts and the decision, with nothing started, sent or stored."""
        return await asyncio.to_thread(self._assess, call, caller or Caller())

    async def run(self, call: Call, caller: Caller, *, validate: bool = True) -> Call:
        """Never raises, but for cancellation: the outcome is in the call's state."""
        send = partial(self._send, call, caller)
        return await self.travel(call, partial(self._clear, call, caller, validate), send)

    async def answer(self, call: Call, caller: Caller) -> Call:
        """Gate and record an answer to a server's own request. Its result is what may be sent."""

        async def hand_over(arguments: JsonObject) -> JsonObject:
            return arguments

        clearance = partial(self._clear, call, caller, validate=False, wait=False)
        return await self.travel(call, clearance, hand_over)

    async def release(self, call: Call, caller: Caller) -> JsonObject:
        """An ended call's result, as the model or the gateway's client may have it."""
        return await releases.release(self, call, caller)

    async def rehearse(
        self, call: Call, allow_writes: bool = False, pairs: list[str] | None = None
    ) -> Call:
        from porthole.calls.rehearsal import rehearse

        return await rehearse(self, call, allow_writes, pairs or [])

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
        state = self.state(server)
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

    async def record(self, entry: LedgerEntry) -> None:
        await self.recorder.record(LedgerWritten(entry))

    async def travel(
        self, call: Call, clearance: Callable[[], Awaitable[Assessment]], send: Send
    ) -> Call:
        sent: float | None = None
        try:
            assessment = await clearance()
            call.state = CallState.RUNNING
            await self.recorder.record(CallSent(call))
            sent = time.perf_counter()
            call.result = await send(assessment.arguments)
            call.state = CallState.ERROR if call.result.get("isError") else CallState.DONE
        except asyncio.CancelledError:
            call.state = CallState.CANCELLED if sent is None else CallState.INTERRUPTED
            raise
        except Exception as error:
            call.state, call.error = _outcome(error, was_sent=sent is not None)
        finally:
            call.seconds = None if sent is None else time.perf_counter() - sent
            # A stop key pressed now must not keep the call out of the history.
            await asyncio.shield(self._end(call))
        return call

    async def _end(self, call: Call) -> None:
        if call.state is CallState.DONE and (connection := self.connections.get(call.server)):
            catalog = connection.state.catalog
            if "outputSchema" in (catalog.tool(call.name) or ()):
                call.warnings += await asyncio.to_thread(output_warnings, catalog, call)
        redact_remarks(call, self.secrets)
        await self.recorder.end(call)

    async def _clear(
        self, call: Call, caller: Caller, validate: bool, wait: bool = True
    ) -> Assessment:
        def inspect() -> Assessment:
            server, catalog = self.config.server(call.server), self.state(call.server).catalog
            # Even without validation, a tool that `tools` leaves out stays out of reach.
            schema = input_schema(catalog, call) if validate or server.tools is not None else {}
            assessment = self._assess(call, caller)
            call.problems = problems(schema, assessment.arguments) if validate and schema else []
            return assessment

        async def examine() -> Assessment:
            if wait:
                await self.ready(call.server)
            return await asyncio.to_thread(inspect)

        def grant() -> None:
            caller.grants.grant(call, self.state(call.server), self.config.server(call.server))

        try:
            return await clear(call, caller, self.events, examine, grant)
        finally:
            # A placeholder means nothing outside its conversation, so the history gets the value.
            if caller.masker and call.assessment and call.assessment.verdict is Verdict.STAYS:
                call.arguments = caller.masker.restore(call.arguments)

    def _assess(self, call: Call, caller: Caller) -> Assessment:
        state, server = self.state(call.server), self.config.server(call.server)
        assess = partial(self.gate.assess, call, state, server, caller.grants)
        assessment = assess()
        if caller.masker and assessment.verdict is Verdict.STAYS:
            restored = caller.masker.restore(call.arguments)
            # The server may have restarted unsealed between the two assessments.
            if (
                restored != call.arguments
                and (whole := assess(arguments=restored)).verdict is Verdict.STAYS
            ):
                return whole
        return assessment

    async def _send(self, call: Call, caller: Caller, arguments: JsonObject) -> JsonObject:
        def report(progress: float, total: float | None, message: str) -> None:
            self.events.emit(CallProgressed(call.id, progress, total, message))

        connection = self.connection(call.server)
        with self.peer.in_flight(call):
            answer = partial(self.peer.answer_during, call, caller)
            return await connection.send(
                call.kind, call.target(arguments), arguments, on_progress=report, answer=answer
            )


def _outcome(error: Exception, *, was_sent: bool) -> tuple[CallState, str]:
    if isinstance(error, Unreachable):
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
    return (
        CallState.DENIED,
        f"It was not sent, since the gate failed: {type(error).__name__}: {error}",
    )
