"""The store as a reader of events. It reads first, so nothing shows as done until it is stored.

What the ledger says of a call, of a server's own request, and of a result that is passed on.

Take secrets out of what is said about a call, before any front end shows it.
"""

import asyncio
import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

from porthole.calls.memory import StoredMemory
from porthole.config.settings import Config
from porthole.errors import StoreError
from porthole.events import CallEnded, CallEvent, Event, Events, LedgerWritten, Noticed
from porthole.models.calls import Call, CallState, Kind
from porthole.models.ledger import LedgerEntry
from porthole.models.plain import Json
from porthole.models.servers import Contact, Outcome
from porthole.models.verdicts import Verdict
from porthole.secrets import Secrets
from porthole.secrets.known import PLACEHOLDER
from porthole.store.removal import keep_under
from porthole.store.store import Store

# The history has the whole of a result, so the ledger keeps only its start.
EXCERPT_CHARACTERS = 2000


def call_entry(call: Call) -> LedgerEntry | None:
    """A call is in the ledger if it is about to go and may leave, or if it was stopped."""
    assessment = call.assessment
    if call.state is CallState.DENIED:
        outcome, by = "stopped", call.error
    elif call.kind is Kind.SAMPLING:
        # Each attempt at the model gets its own entry, with the exact bytes.
        return None
    elif call.state is CallState.RUNNING and assessment and assessment.verdict is not Verdict.STAYS:
        outcome = "left" if assessment.verdict is Verdict.LEAVES else "may-leave"
        by = call.allowed_by
    else:
        return None
    return LedgerEntry(
        kind=call.kind,
        destination=assessment.destination if assessment else call.server,
        what=call.title,
        content=json.dumps(assessment.arguments, ensure_ascii=False) if assessment else "",
        outcome=outcome,
        by=by,
        flags=assessment.labels if assessment else [],
        call=call.id,
        conversation=call.conversation,
    )


def contact_entry(server: str, contact: Contact, call: Call | None) -> LedgerEntry:
    refused = contact.outcome is Outcome.REFUSED
    allowed_by = call.allowed_by if call else f"the configuration of {server}"
    request = f"{contact.method} {contact.url}\n\n{contact.body}".strip()
    return LedgerEntry(
        kind="request",
        destination=contact.host,
        what=call.title if call else f"{server}, outside any call",
        content=request or "Host seen, contents unread.",
        outcome="stopped" if refused else "left",
        by=contact.note if refused else allowed_by,
        call=call.id if call else None,
        conversation=call.conversation if call else None,
    )


def passed_entry(what: str, masked: Json, reader: str, by: str, flags: list[str]) -> LedgerEntry:
    """For a server's own words, on their way to the model or the gateway's client."""
    content = json.dumps(masked, ensure_ascii=False)
    if len(content) > EXCERPT_CHARACTERS:
        content = f"{content[:EXCERPT_CHARACTERS]}… ({len(content):,} characters in all)"
    return LedgerEntry(Kind.RESULT, reader, what, content, "may-leave", by, flags)


def origin_flags(config: Config, servers: Iterable[str]) -> list[str]:
    return [f"from:{name}" for name in sorted(set(servers)) if is_private(config, name)]


def is_private(config: Config, server: str) -> bool:
    """A server that has left the configuration may have been."""
    return server not in config.servers or config.servers[server].private


# How long private results may wait to be indexed, if no assessment needs them sooner.
_INDEX_AFTER_SECONDS = 0.5


class Recorder:
    def __init__(
        self, store: Store, memory: StoredMemory, events: Events, config: Callable[[], Config]
    ) -> None:
        self._store = store
        self._memory = memory
        self._events = events
        self._config = config
        self._indexing: asyncio.Task[None] | None = None
        self._urgent = 0

    async def record(self, event: CallEvent | LedgerWritten) -> None:
        """Store the event, then emit it and what follows from it. Raises StoreError."""
        for stored in await asyncio.to_thread(self._write, event):
            self._events.emit(stored)

    async def end(self, call: Call) -> None:
        """A call that has ended keeps its result, even if the store cannot."""
        try:
            await self.record(CallEnded(call))
        except StoreError as error:
            call.warnings.append(f"This call is not in the history. {error}")
            if self._is_private(call):
                await asyncio.to_thread(self._memory.keep_unstored, call)
            self._events.emit(CallEnded(call))
        if self._is_private(call) and (self._indexing is None or self._indexing.done()):
            self._indexing = asyncio.create_task(self._index())

    def keep_evidence(self, call: Call, identity: str) -> None:
        if (
            call.assessment
            and call.contacts
            and call.kind in (Kind.TOOL, Kind.PROMPT, Kind.RESOURCE)
        ):
            from porthole.gate.evidence import carried

            # Contacts hold no secrets any more, so compare like with like.
            arguments = self._store.database.clean(call.assessment.arguments)
            self._store.servers.add_evidence(identity, call.name, carried(arguments, call.contacts))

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
        await asyncio.sleep(_INDEX_AFTER_SECONDS)
        while self._urgent:
            await asyncio.sleep(_INDEX_AFTER_SECONDS)
        # The next assessment meets the same error, and reports it.
        with suppress(StoreError):
            while await asyncio.to_thread(self._memory.read_next):
                pass

    def _is_private(self, call: Call) -> bool:
        return is_private(self._config(), call.server)

    def _write(self, event: CallEvent | LedgerWritten) -> list[Event]:
        if isinstance(event, LedgerWritten):
            self._store.ledger.add(event.entry)
            return [event]
        call, config = event.call, self._config()
        events: list[Event] = [event]
        with self._store.database.writing():
            self._store.history.save(call, private=self._is_private(call))
            if entry := call_entry(call):
                self._store.ledger.add(entry)
                events.append(LedgerWritten(entry))
            if isinstance(event, CallEnded) and (server := config.servers.get(call.server)):
                self.keep_evidence(call, server.identity)
                limit = config.store.max_megabytes
                if dropped := keep_under(self._store.database, limit, call.id):
                    events.append(Noticed(dropped))
        return events


_CREDENTIAL_HEADER = r"(?i)authorization|cookie|(?:.*-)?(?:api-?key|token)"


def redact_contact(contact: Contact, secrets: Secrets) -> None:
    contact.url, contact.body = secrets.redact(contact.url), secrets.redact(contact.body)
    contact.headers = [(name, _header(name, value, secrets)) for name, value in contact.headers]


def redact_remarks(call: Call, secrets: Secrets) -> None:
    """Once the call has ended, since the proxy adds to a contact's note until then."""
    call.error = secrets.redact(call.error)
    call.warnings = [secrets.redact(warning) for warning in call.warnings]
    for contact in call.contacts:
        contact.note = secrets.redact(contact.note)


def _header(name: str, value: str, secrets: Secrets) -> str:
    """A server may hold a credential of its own, which only the header's name gives away."""
    redacted = secrets.redact(value)
    is_named = re.fullmatch(rf"(?:\w+ )?{PLACEHOLDER}", redacted)
    if value and re.fullmatch(_CREDENTIAL_HEADER, name) and not is_named:
        return f"[secret:{name.lower()}-header]"
    return redacted
