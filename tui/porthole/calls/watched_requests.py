"""Check and record what a server sends by itself, and ask about hosts that it wants."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace
from functools import partial
from weakref import ref

from porthole.calls.caller import Caller
from porthole.calls.consent import Consent
from porthole.calls.gates import Gates
from porthole.calls.hosts import Hosts
from porthole.calls.recorder import Recorder, contact_entry, redact_contact
from porthole.errors import PortholeError, Stopped
from porthole.events import Events
from porthole.gate.gate import Checked
from porthole.models.calls import Call, Kind
from porthole.models.ledger import LedgerEntry
from porthole.models.questions import Choice, Question
from porthole.models.servers import Contact, HostRequest, Outcome, Reach
from porthole.models.verdicts import Assessment

# A server may repeat what so many of its last calls were allowed to carry, as a browser does.
_REMEMBERED_CALLS = 8
_REMEMBERED_ENTRIES = 256


class WatchedRequests:
    def __init__(self, gates: Gates, recorder: Recorder, events: Events) -> None:
        self._gates, self._recorder, self._events = gates, recorder, events
        self._config, self._servers = gates.config, gates.servers
        self._in_flight: dict[Call, Caller] = {}
        self._approved: dict[str, deque[Assessment]] = defaultdict(
            partial(deque, maxlen=_REMEMBERED_CALLS)
        )
        # The last requests that were let through, with their entries, in case one does not get out.
        self._entered: deque[tuple[ref[Contact], LedgerEntry]] = deque(maxlen=_REMEMBERED_ENTRIES)
        self._hosts = Hosts(self.choose, events)
        # For each server, the id of its last call.
        self._latest: dict[str, str] = {}
        # Is asked about requests that belong to no call.
        self.default_caller = Caller()

    @contextmanager
    def in_flight(self, call: Call, caller: Caller) -> Iterator[None]:
        self._in_flight[call], self._latest[call.server] = caller, call.id
        if call.assessment and self._servers.state(call.server).reach is Reach.WATCHED:
            self._approved[call.server].append(call.assessment)
        try:
            yield
        finally:
            del self._in_flight[call]

    async def choose(self, server: str, question: Question) -> Choice | None:
        """Ask whoever is calling this server, or else the default caller, if they can be."""
        running = self._running(server)
        caller = self._in_flight[running[-1]] if running else self.default_caller
        return await caller.choose(question) if caller.choose else None

    async def host(self, server: str, request: HostRequest) -> bool:
        """Whether a watched server may reach a host that its entry does not list."""
        occasion = self._servers.connection(server).started, self._latest.get(server)
        entry = self._config.current.server(server)
        before = deepcopy(entry)
        allowed = await self._hosts.allow(self._config.current, server, request, occasion)
        for call in self._running(server) if entry.hosts != before.hosts else ():
            self._gates.of(self._in_flight[call]).grants.carry_over(before)
        return allowed

    async def contact(self, server: str, contact: Contact) -> None:
        """Gate and record a request before it is forwarded. Raises Stopped to refuse it."""
        # A request cannot be tied to one of several parallel calls, so each of them shows it.
        running = self._running(server)
        call = running[-1] if running else None
        by = call.allowed_by if call else self._recorder.started_by(server)
        refusal = None
        if contact.method and contact.outcome is not Outcome.REFUSED:
            try:
                by = await self._get_consent(server, contact, running, by)
            except PortholeError as error:
                contact.outcome, contact.note, refusal = Outcome.REFUSED, str(error), error
        redact_contact(contact, self._gates.secrets)
        for each in running:
            each.contacts.append(contact)
        entry = contact_entry(server, contact, call, by)
        await self._recorder.add(entry)
        if refusal:
            raise Stopped(str(refusal))
        self._entered.append((ref(contact), replace(entry, content="")))

    async def unsent(self, contact: Contact) -> None:
        """Correct the ledger for a request that was let through, but whose host was not reached."""
        for known, entry in tuple(self._entered):
            if known() is contact:
                await self._recorder.unsent(entry)

    async def check(
        self,
        server: str,
        contact: Contact,
        calls: list[Call],
        caller: Caller,
        earlier: tuple[Assessment, ...] = (),
    ) -> Checked:
        """The gate's answer for a request made during these calls. It is noted on the contact."""
        await self._config.refresh()
        approved = [*earlier, *(call.assessment for call in calls if call.assessment)]
        approved = list({id(each): each for each in approved}.values())
        gate = self._gates.of(caller)
        checked = await asyncio.to_thread(gate.request, server, contact, calls, approved)
        contact.flags, contact.decision = checked.assessment.labels, checked.ruling.decision
        return checked

    def _running(self, server: str) -> list[Call]:
        return [call for call in self._in_flight if call.server == server]

    async def _get_consent(
        self, server: str, contact: Contact, running: list[Call], by: str
    ) -> str:
        """Returns who allowed the request. `by` is who allowed its call."""
        caller = self._in_flight[running[-1]] if running else self.default_caller
        title = running[-1].title if running else f"{server} › outside any call"
        async with Consent(caller, self._gates, self._events) as consent:
            while True:
                earlier = tuple(self._approved[server])
                checked = await self.check(server, contact, running, caller, earlier)
                if await consent.is_given(checked):
                    break
                from porthole.calls.questions import about_request

                await consent.ask(checked, about_request(server, checked), Kind.REQUEST, title)
            if consent.was_asked:
                self._approved[server].append(checked.assessment)
                return consent.allowed_by
        return " with ".join(filter(None, (by, consent.allowed_by)))
