"""What a server starts by itself: questions, sampling, roots, and requests to other hosts."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from weakref import ref

from porthole.calls.caller import Caller
from porthole.calls.clearance import clear
from porthole.calls.core import Core
from porthole.calls.hosts import Hosts
from porthole.calls.recorder import contact_entry, redact_contact
from porthole.config.variables import expand
from porthole.errors import PortholeError, Stopped, StoreError
from porthole.models.calls import Actor, Call, CallState, Kind
from porthole.models.ledger import LedgerEntry
from porthole.models.plain import JsonObject
from porthole.models.questions import Choice, Question
from porthole.models.servers import Contact, HostRequest, Outcome, Reach
from porthole.models.verdicts import Assessment

# A server may repeat what so many of its last calls were allowed to carry, as a browser does.
_REMEMBERED_CALLS = 8
_REMEMBERED_ENTRIES = 256


class ServerRequests:
    """The peer of every connection."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._in_flight: dict[Call, Caller] = {}
        self._approved: dict[str, deque[Assessment]] = defaultdict(
            partial(deque, maxlen=_REMEMBERED_CALLS)
        )
        # The last requests that were let through, with their entries, in case one does not get out.
        self._entered: deque[tuple[ref[Contact], LedgerEntry]] = deque(maxlen=_REMEMBERED_ENTRIES)
        self._hosts = Hosts(self.choose, core.events)
        # For each server, the id of its last call.
        self._latest: dict[str, str] = {}
        # Is asked about requests that belong to no call.
        self.attendant = Caller()

    @contextmanager
    def in_flight(self, call: Call, caller: Caller) -> Iterator[None]:
        self._in_flight[call], self._latest[call.server] = caller, call.id
        if call.assessment and self._core.servers.state(call.server).reach is Reach.WATCHED:
            self._approved[call.server].append(call.assessment)
        try:
            yield
        finally:
            del self._in_flight[call]

    async def starting(self, server: str, reach: Reach) -> None:
        """An open server can send what it likes from the moment that it starts."""
        if reach is Reach.OPEN:
            said = "Nothing confines it, so what it reads or sends is not seen."
            by = f"the configuration of {server}"
            place, what = f"{server} (open)", f"{server} started"
            entry = LedgerEntry("start", place, what, said, "may-leave", by, whole=False)
            # Without a store, servers can still be explored. No call is sent then.
            with suppress(StoreError):
                await self._core.recorder.add(entry)

    async def choose(self, server: str, question: Question) -> Choice | None:
        """Ask whoever is calling this server, or else the attendant. None if nobody is there."""
        running = self._running(server)
        caller = self._in_flight[running[-1]] if running else self.attendant
        return await caller.choose(question) if caller.choose else None

    async def host(self, server: str, request: HostRequest) -> bool:
        """Whether a watched server may reach a host that its entry does not list."""
        occasion = self._core.servers.connection(server).started, self._latest.get(server)
        entry = self._core.config.server(server)
        before = list(entry.hosts or ())
        allowed = await self._hosts.allow(self._core.config, server, request, occasion)
        if added := [host for host in entry.hosts or () if host not in before]:
            for call in self._running(server):
                self._in_flight[call].grants.added_hosts.setdefault(server, []).extend(added)
        return allowed

    async def contact(self, server: str, contact: Contact) -> None:
        """Gate and record a request before it is forwarded. Raises Stopped to refuse it."""
        # A request cannot be tied to one of several parallel calls, so each of them shows it.
        running = self._running(server)
        call = running[-1] if running else None
        by = call.allowed_by if call else f"the configuration of {server}"
        refusal = None
        if contact.method and contact.outcome is not Outcome.REFUSED:
            try:
                by = await self._clear(server, contact, running) or by
            except PortholeError as error:
                contact.outcome, contact.note, refusal = Outcome.REFUSED, str(error), error
        redact_contact(contact, self._core.secrets)
        for each in running:
            each.contacts.append(contact)
        entry = contact_entry(server, contact, call, by)
        await self._core.recorder.add(entry)
        if refusal:
            raise Stopped(str(refusal))
        self._entered.append((ref(contact), replace(entry, content="")))

    async def unsent(self, contact: Contact) -> None:
        """Correct the ledger for a request that was let through, but whose host was not reached."""
        for known, entry in tuple(self._entered):
            if known() is contact:
                await self._core.recorder.unsent(entry)

    async def assess(
        self,
        server: str,
        contact: Contact,
        calls: list[Call],
        approved: list[Assessment],
        caller: Caller,
    ) -> Assessment:
        """The flags and the decision for a request, which are noted on the contact too."""
        await self._core.refresh()
        gate = self._core.gate(caller)
        assessment = await asyncio.to_thread(gate.request, server, contact, calls, approved)
        contact.flags, contact.decision = assessment.labels, assessment.decision
        return assessment

    async def answer(self, server: str, kind: Kind, params: JsonObject) -> JsonObject:
        return await self.answer_during(Call(server, kind), self.attendant, kind, params)

    async def answer_during(
        self, parent: Call, caller: Caller, kind: Kind, params: JsonObject
    ) -> JsonObject:
        request = Call(parent.server, parent.name, params, kind, conversation=parent.conversation)
        request.taken = parent.taken
        # Step mode is for the model's calls. A person has just typed or configured these answers.
        caller = replace(caller, step=False)
        if kind is Kind.ELICITATION:
            return await self._elicit(request, caller, parent)
        if kind is Kind.SAMPLING:
            await self._core.releases.sample(request, caller)
        else:
            request.arguments = {"roots": self._roots(parent.server)}
            await self._core.calls.answer(request, caller)
        if request.result is None:
            parent.warnings.append(f"The server's {kind} request was refused. {request.error}")
            raise Stopped(f"Porthole refused the {kind} request.")
        return request.result

    def _running(self, server: str) -> list[Call]:
        return [call for call in self._in_flight if call.server == server]

    async def _clear(self, server: str, contact: Contact, running: list[Call]) -> str:
        """Returns who allowed the request, if it needed more than its call's own permission."""
        parent = running[-1] if running else Call(server, "outside any call", actor=Actor.HAND)
        caller = self._in_flight[parent] if running else self.attendant
        request = Call(server, parent.name, {}, Kind.REQUEST, parent.actor, parent.conversation)

        async def examine() -> Assessment:
            approved = [
                *self._approved[server],
                *(it.assessment for it in running if it.assessment),
            ]
            assessment = await self.assess(
                server, contact, running, list({id(it): it for it in approved}.values()), caller
            )
            request.arguments = assessment.arguments
            return assessment

        def pose(assessment: Assessment) -> Question:
            from porthole.calls.questions import about_request

            return about_request(request, assessment)

        async def grant(_: Choice) -> None:
            assert request.assessment
            self._approved[server].append(request.assessment)

        await clear(request, caller, examine, pose, grant)
        by = request.allowed_by
        return parent.allowed_by + by if by.startswith(" with") else by

    async def _elicit(self, request: Call, caller: Caller, parent: Call) -> JsonObject:
        if caller.elicit is None:
            question = request.arguments.get("message", "")
            parent.warnings.append(
                f"The server asked a question that nobody could answer: {question}"
            )
            return {"action": "decline"}
        reply = await caller.elicit(request)
        if reply.get("action") != "accept" or not reply.get("content"):
            # Nothing but the choice goes back, since the gate has seen nothing else.
            action = reply["action"] if reply.get("action") in ("accept", "decline") else "cancel"
            empty_form = action == "accept" and "content" in reply
            return {"action": action, "content": {}} if empty_form else {"action": action}
        request.arguments = reply["content"]
        await self._core.calls.answer(request, caller)
        if request.state is not CallState.DONE:
            parent.warnings.append(f"The answer to the server was not sent. {request.error}")
            return {"action": "decline"}
        parent.taken = request.taken
        return {"action": "accept", "content": request.result}

    def _roots(self, server: str) -> list[JsonObject]:
        config = self._core.config
        return [
            {
                "uri": root if root.startswith("file:") else Path(root).resolve().as_uri(),
                "name": Path(root).name,
            }
            for root in expand(config.server(server), config).roots
        ]
