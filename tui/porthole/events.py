"""The typed events that the core emits, and the bus that carries them."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from porthole.models.calls import Call
from porthole.models.ledger import LedgerEntry
from porthole.models.plain import JsonObject, plain
from porthole.models.servers import LogLine, ServerState, WireMessage


class Event:
    def to_json(self) -> JsonObject:
        name = re.sub("(?<=.)(?=[A-Z])", "_", type(self).__name__).lower()
        return {"event": name, **plain(self)}


@dataclass
class ServerChanged(Event):
    """Its status, reach or catalog is different."""

    state: ServerState


@dataclass
class ServerRemoved(Event):
    server: str


@dataclass
class CatalogChanged(Event):
    """A live catalog differs from the one before. Entries read `tool NAME`, `prompt NAME`..."""

    server: str
    added: list[str]
    removed: list[str]
    changed: list[str]


@dataclass
class ResourceUpdated(Event):
    server: str
    uri: str


@dataclass
class Logged(Event):
    server: str
    lines: list[LogLine]


@dataclass
class WireSeen(Event):
    message: WireMessage


@dataclass
class Noticed(Event):
    """Something that the user should hear of, though nothing failed."""

    text: str
    server: str = ""


class StillWorking(Noticed):
    """How far some long work of Porthole's own has got. It may name private files."""


@dataclass
class RestrictionsChanged(Event):
    """A saved rule, or a stricter setting, has been taken up."""


@dataclass
class CallEvent(Event):
    """A call has reached a new state."""

    call: Call


class CallWaiting(CallEvent):
    """It waits for approval."""


class CallSent(CallEvent):
    """It is recorded, and goes out next."""


class CallEnded(CallEvent):
    """It has its last state, and is stored."""


@dataclass
class CallProgressed(Event):
    call_id: str
    progress: float
    total: float | None
    message: str


@dataclass
class LedgerWritten(Event):
    """Something is about to leave, or was stopped."""

    entry: LedgerEntry


Listener = Callable[[Event], None]


class Events:
    """Listeners run at once, on the event loop, so they must be quick."""

    def __init__(self) -> None:
        self._listeners: list[Listener] = []

    def subscribe(self, listener: Listener) -> Callable[[], None]:
        """Returns the function that ends the subscription."""
        self._listeners.append(listener)
        return lambda: self._listeners.remove(listener)

    @contextmanager
    def listening(self, listener: Listener) -> Iterator[None]:
        unsubscribe = self.subscribe(listener)
        try:
            yield
        finally:
            unsubscribe()

    def emit(self, event: Event) -> None:
        for listener in tuple(self._listeners):
            listener(event)
