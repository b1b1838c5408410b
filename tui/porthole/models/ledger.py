"""A call is one object with a state, whoever makes it."""

import time
from dataclasses import dataclass, field

from porthole.models.calls import new_id


@dataclass
class LedgerEntry:
    """Something that left or was stopped. It is stored before the bytes are sent."""

    # A call's kind, `request` for a watched server's own request, or `model`.
    kind: str
    destination: str
    # A title, such as: pubmed › search_pubmed
    what: str
    # What went: the arguments as JSON, a request's method, URL and body, or a summary.
    content: str
    # `left`, `may-leave` or `stopped`.
    outcome: str
    # Who allowed it, or what stopped it.
    by: str
    flags: list[str] = field(default_factory=list)
    call: str | None = None
    conversation: str | None = None
    id: str = field(default_factory=new_id)
    time: float = field(default_factory=time.time)
