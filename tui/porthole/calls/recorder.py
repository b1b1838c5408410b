"""Write calls and ledger entries to the store, so that nothing shows as done until it is stored."""

import asyncio
import json
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

from porthole.calls.bundled import has_only_columns
from porthole.calls.live_config import LiveConfig
from porthole.calls.memory import StoredMemory
from porthole.errors import StoreError
from porthole.events import CallEnded, CallEvent, Event, Events, LedgerWritten, Noticed
from porthole.gate.destinations import CREDENTIAL_HEADER
from porthole.models.calls import WITH_RESULTS, Call, CallState, Kind
from porthole.models.ledger import LedgerEntry
from porthole.models.servers import Contact, Outcome, Reach
from porthole.models.verdicts import Verdict
from porthole.secrets import Secrets
from porthole.secrets.known import PLACEHOLDER
from porthole.store.store import Store

# How long private results may wait to be indexed, if no assessment needs them sooner.
_INDEX_AFTER_SECONDS = 0.5


class Recorder:
    def __init__(
        self,
        config: LiveConfig,
        store: Store,
        memory: StoredMemory,
        events: Events,
    ) -> None:
        self._config, self._events = config, events
        self._store, self._memory = store, memory
        self._indexing: asyncio.Task[None] | None = None
        self._urgent, self._last_end = 0, 0.0
        # For each call that is on its way, the id of its entry.
        self._entries: dict[str, str] = {}

    async def add(self, entry: LedgerEntry | Callable[[], LedgerEntry]) -> None:
        """Enter something in the ledger, before it goes. Raises StoreError.

        An entry that is slow to make can be given as a function.
        """

        def write() -> LedgerEntry:
            self._store.ledger.add(made := entry() if callable(entry) else entry)
            return made

        self._events.emit(LedgerWritten(await asyncio.to_thread(write)))

    async def starting(self, server: str, reach: Reach) -> None:
        """An open server can send what it likes from the moment that it starts."""
        if reach is Reach.OPEN:
            said = "Nothing confines it, so what it reads or sends is not seen."
            place, what, by = f"{server} (open)", f"{server} started", self.started_by(server)
            entry = LedgerEntry("start", place, what, said, "may-leave", by, whole=False)
            # Without a store, servers can still be explored. No call is sent then.
            with suppress(StoreError):
                await self.add(entry)

    def started_by(self, server: str) -> str:
        is_named = self._config.current.one_server
        return "you, by naming it" if is_named else f"the entry of {server} in the configuration"

    async def unsent(self, entry: LedgerEntry) -> None:
        """Correct the entry of something that never reached its destination."""
        await self._mark_unsent(entry.id)

    async def record(self, event: CallEvent) -> None:
        """Store the call, then emit the event and what follows from it. Raises StoreError."""
        for stored in await asyncio.to_thread(self._write, event):
            self._events.emit(stored)

    async def end(self, call: Call, *, arrived: bool = True) -> None:
        """Store a call that has ended. It keeps its result even if the store cannot."""
        private = self.is_private(call)
        entry = self._entries.pop(call.id, None)
        if entry and not arrived:
            await self._mark_unsent(entry)
        try:
            await self.record(CallEnded(call))
        except StoreError as error:
            call.warnings.append(f"This call is not in the history. {error}")
            if private:
                await asyncio.to_thread(self._memory.keep_unstored, call)
            self._events.emit(CallEnded(call))
        self._last_end = time.monotonic()
        if self._indexing is None or self._indexing.done():
            self._indexing = asyncio.create_task(self._index())

    def keep_evidence(self, call: Call, identity: str) -> None:
        """Store which of the call's arguments were seen in its requests."""
        if call.assessment and call.contacts and call.kind in WITH_RESULTS:
            from porthole.gate.evidence import carried

            store = self._store
            # Contacts hold no secrets any more, so compare like with like.
            arguments = store.database.clean(call.assessment.arguments)
            store.servers.add_evidence(identity, call.name, carried(arguments, call.contacts))

    def origin_flags(self, servers: Iterable[str]) -> list[str]:
        """The ledger's flags for what holds these servers' results."""
        return [f"from:{name}" for name in sorted(set(servers)) if self._is_private_server(name)]

    @contextmanager
    def urgent(self) -> Iterator[None]:
        """Indexing does not start meanwhile, as it would take half the interpreter's time."""
        self._urgent += 1
        try:
            yield
        finally:
            self._urgent -= 1

    def close(self) -> None:
        if self._indexing:
            self._indexing.cancel()

    async def _index(self) -> None:
        """Index in the pauses between calls."""
        # The next assessment meets the same error, and reports it.
        with suppress(StoreError):
            while True:
                if self._urgent or time.monotonic() < self._last_end + _INDEX_AFTER_SECONDS:
                    await asyncio.sleep(_INDEX_AFTER_SECONDS)
                elif not await asyncio.to_thread(self._memory.read_next):
                    return

    async def _mark_unsent(self, id: str) -> None:
        # An entry that cannot be corrected errs on the safe side.
        with suppress(StoreError):
            for entry in await asyncio.to_thread(self._store.ledger.correct, id):
                self._events.emit(LedgerWritten(entry))

    def is_private(self, call: Call) -> bool:
        """Whether its result is private, by its server or by the held values that it took."""
        is_own = call.has_own_data and not has_only_columns(call, self._config.current)
        return bool(call.private_sources) or (is_own and self._is_private_server(call.server))

    def _is_private_server(self, name: str) -> bool:
        """Whether it is private or its results are held. One that is gone may have been."""
        server = self._config.current.servers.get(name)
        return server is None or server.is_private_or_held

    def _write(self, event: CallEvent) -> list[Event]:
        call, config, store = event.call, self._config.current, self._store
        events: list[Event] = [event]
        ended = isinstance(event, CallEnded)
        with store.database.writing():
            store.history.save(call, private=self.is_private(call))
            if entry := _call_entry(call):
                store.ledger.add(entry)
                events.append(LedgerWritten(entry))
                if not ended:
                    self._entries[call.id] = entry.id
            if ended and (server := config.servers.get(call.server)):
                self.keep_evidence(call, server.identity)
        # The call is stored by now, whatever becomes of this.
        with suppress(StoreError):
            if ended and (notice := self._memory.upkeep(config.store.max_megabytes, call.id)):
                events.append(Noticed(notice))
        return events


def _call_entry(call: Call) -> LedgerEntry | None:
    """A call is in the ledger if it is about to go and may leave, or if it was stopped."""
    assessment = call.assessment
    if call.state is CallState.DENIED:
        # As it was written: what its references and files hold went nowhere.
        content = json.dumps(call.arguments, ensure_ascii=False) if assessment else ""
        outcome, by = "stopped", call.error
    elif call.kind is Kind.SAMPLING:
        # Each attempt at the model gets its own entry, with the exact bytes.
        return None
    elif call.state is CallState.RUNNING and assessment and assessment.verdict is not Verdict.STAYS:
        files = [f"\n\nThe contents of {path}:\n{text}" for path, text in assessment.files.items()]
        content = "".join([json.dumps(assessment.arguments, ensure_ascii=False), *files])
        outcome = "left" if assessment.verdict is Verdict.LEAVES else "may-leave"
        by = call.allowed_by
    else:
        return None
    return LedgerEntry(
        kind=call.kind,
        destination=assessment.destination if assessment else call.server,
        what=call.title,
        content=content,
        outcome=outcome,
        by=by,
        flags=assessment.labels if assessment else [],
        call=call.id,
        conversation=call.conversation,
        whole=not (assessment and any(leaf.unchecked for leaf in assessment.leaves)),
    )


def contact_entry(server: str, contact: Contact, call: Call | None, allowed_by: str) -> LedgerEntry:
    """What the ledger says of a watched server's own request."""
    refused = contact.outcome is Outcome.REFUSED
    headers = "".join(f"\n{name}: {value}" for name, value in contact.headers)
    request = f"{contact.method} {contact.url}{headers}\n\n{contact.body}".strip()
    unread = f"\n\n({contact.note})" if contact.note and not refused else ""
    return LedgerEntry(
        kind=Kind.REQUEST,
        destination=contact.host,
        what=call.title if call else f"{server}, outside any call",
        content=f"{request}{unread}" if request else "Host seen, contents unread.",
        # A loopback address may be a tunnel.
        outcome="stopped" if refused else "may-leave" if contact.local else "left",
        by=contact.note if refused else allowed_by,
        flags=list(contact.flags),
        call=call.id if call else None,
        conversation=call.conversation if call else None,
        whole=bool(request) and not unread,
    )


def redact_contact(contact: Contact, secrets: Secrets) -> None:
    """Take the secrets out of a request, before any front end shows it."""
    contact.url, contact.body = secrets.redact(contact.url), secrets.redact(contact.body)
    contact.headers = [(name, _header(name, value, secrets)) for name, value in contact.headers]


def redact_remarks(call: Call, secrets: Secrets) -> None:
    """Take the secrets out of what is said about a call, once it has ended."""
    call.error = secrets.redact(call.error)
    call.warnings = [secrets.redact(warning) for warning in call.warnings]
    for contact in call.contacts:
        contact.note = secrets.redact(contact.note)


def _header(name: str, value: str, secrets: Secrets) -> str:
    """A server may hold a credential of its own, which only the header's name gives away."""
    redacted = secrets.redact(value)
    is_named = re.fullmatch(rf"(?:\w+ )?{PLACEHOLDER}", redacted)
    if value and re.fullmatch(CREDENTIAL_HEADER, name) and not is_named:
        return f"[secret:{name.lower()}-header]"
    return redacted
