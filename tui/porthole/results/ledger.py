"""The ledger's entries as CSV."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from porthole.models.ledger import LedgerEntry
from porthole.models.plain import Json
from porthole.results.tables import to_csv

_FIELDS = ["outcome", "kind", "destination", "what", "by", "content", "id", "call", "conversation"]
_PIECE_CHARACTERS = 1 << 20


def ledger_csv(entries: Iterable[LedgerEntry]) -> Iterator[str]:
    """The text of a CSV file, in pieces, so that a year's ledger is never all in memory."""
    rows: list[list[Json]] = [["time", *_FIELDS, "flags", "pictures", "whole", "words_apart"]]
    size = 0
    for entry in entries:
        if size > _PIECE_CHARACTERS:
            yield to_csv(rows[0], rows[1:])
            rows, size = [], 0
        time = datetime.fromtimestamp(entry.time).astimezone().isoformat(timespec="seconds")
        answers = ("yes" if each else "no" for each in (entry.whole, entry.apart))
        fields = (getattr(entry, field) for field in _FIELDS)
        rows.append([time, *fields, ", ".join(entry.flags), entry.pictures, *answers])
        size += len(entry.content) + 200
    yield to_csv(rows[0], rows[1:])
