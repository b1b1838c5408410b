"""The ledger's entries, and their summary by destination."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from porthole.models.calls import new_id
from porthole.text import counted, when

# Each outcome, and its words in a summary.
OUTCOMES = {
    "left": "left",
    "may-leave": "may have left",
    "local": "stayed on this machine",
    "stopped": "stopped",
    "unsent": "could not be sent",
}
# The outcomes of what went to its destination.
SENT = ("left", "may-leave", "local")


@dataclass
class LedgerEntry:
    """Something that left or was stopped. It is stored before the bytes are sent."""

    # A call's kind, `request` for a watched server's own request, `start` or `model`.
    kind: str
    destination: str
    # A title, such as: pubmed › search_pubmed
    what: str
    # All the text that went: the arguments as JSON, a request, or what was new to the model.
    content: str
    # One of OUTCOMES.
    outcome: str
    # Who allowed it, or what stopped it.
    by: str
    flags: list[str] = field(default_factory=list)
    call: str | None = None
    conversation: str | None = None
    id: str = field(default_factory=new_id)
    time: float = field(default_factory=time.time)
    pictures: int = 0
    # False if more went than `content` holds: it was not read, or has been erased.
    whole: bool = True

    def __post_init__(self) -> None:
        # These are no fields, so that no export or listing shows them.
        # Set this to the `people_in` of the masker that made the content, so that a search for
        # a person finds the entry although their id was masked.
        self.people_in: Callable[[str], list[list[str]]] | None = None
        # A search sets the other two.
        self.passage = ""
        # Whether its words were found only in different rows, which may be different people's.
        self.apart = False

    @property
    def is_model_request(self) -> bool:
        """Whether it is a step of a conversation, and not a server's own sampling request."""
        return self.kind == "model" and bool(self.conversation) and not self.call

    @property
    def title(self) -> str:
        return self.what + f", with {counted(self.pictures, 'picture')}" * bool(self.pictures)


class Period(NamedTuple):
    since: float = 0
    before: float = float("inf")


ALL_TIME = Period()


class Gap(StrEnum):
    """Why an entry does not tell all that went, in the words that a report uses."""

    START = "the start of an open server, whose traffic is not seen"
    UNREAD = "traffic or a file that was not read"
    PICTURE = "a picture"
    ERASED = "what has been erased"
    MASKED = "masked ids whose values were not recorded"


@dataclass
class Total:
    """The entries of a period that are alike in all but their content and time."""

    destination: str
    kind: str
    outcome: str
    # Empty unless they were sent: what stopped an entry may quote a value.
    by: str
    flags: list[str]
    gap: Gap | None
    entries: int
    with_masked_ids: int
    bytes: int
    first: float
    last: float


@dataclass
class Destination:
    """All that the ledger says of one destination."""

    name: str
    first: float
    last: float
    # The number of entries with each outcome.
    outcomes: dict[str, int] = field(default_factory=dict)
    # These three cover only what was sent.
    pictures: int = 0
    by: list[str] = field(default_factory=list)
    flags: list[str] = field(default_factory=list)

    @property
    def sentence(self) -> str:
        """Such as: 3 left, 1 stopped, at 2027-01-02 10:00:00. Allowed by: you. Held: from:lab."""
        counts = [f"{self.outcomes[it]:,} {OUTCOMES[it]}" for it in OUTCOMES if it in self.outcomes]
        first, last = when(self.first), when(self.last)
        period = f"at {first}" if first == last else f"from {first} to {last}"
        parts = [", ".join([*counts, period])]
        parts += [f"With {counted(self.pictures, 'picture')}"] * bool(self.pictures)
        parts += [f"Flagged: {', '.join(self.flags)}"] * bool(self.flags)
        parts += [f"Allowed by: {'; '.join(self.by)}"] * bool(self.by)
        return " ".join(f"{part.rstrip('.')}." for part in parts)


def by_destination(entries: Iterable[LedgerEntry]) -> list[Destination]:
    """Sum entries up. The destinations that something left to come first."""
    found: dict[str, Destination] = {}
    for entry in entries:
        name = entry.destination
        place = found[name] = found.get(name) or Destination(name, entry.time, entry.time)
        place.first, place.last = min(place.first, entry.time), max(place.last, entry.time)
        place.outcomes[entry.outcome] = place.outcomes.get(entry.outcome, 0) + 1
        if entry.outcome in SENT:
            place.pictures += entry.pictures
            if entry.by and entry.by not in place.by:
                place.by.append(entry.by)
            if entry.flags:
                place.flags = sorted({*place.flags, *entry.flags})
    order = list(OUTCOMES)
    return sorted(found.values(), key=lambda it: (min(map(order.index, it.outcomes)), it.name))
