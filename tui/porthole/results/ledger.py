"""Find the tables in a result, and write one as CSV."""

from collections.abc import Iterable
from datetime import datetime

from porthole.models.ledger import LedgerEntry
from porthole.results.tables import to_csv


def ledger_csv(entries: Iterable[LedgerEntry]) -> str:
    fields = [
        "outcome",
        "kind",
        "destination",
        "what",
        "by",
        "content",
        "id",
        "call",
        "conversation",
    ]
    rows = (
        [
            datetime.fromtimestamp(entry.time).astimezone().isoformat(timespec="seconds"),
            *(getattr(entry, field) for field in fields),
            ", ".join(entry.flags),
        ]
        for entry in entries
    )
    return to_csv(["time", *fields, "flags"], rows)
