"""The ledger's entries as CSV, and the part of one that a search found."""

from collections.abc import Iterable, Iterator
from datetime import datetime

from porthole.models.ledger import LedgerEntry
from porthole.models.plain import Json
from porthole.models.readable import folded, readable
from porthole.results.tables import to_csv

_FIELDS = ["outcome", "kind", "destination", "what", "by", "content", "id", "call", "conversation"]
_PIECE_CHARACTERS = 1 << 20


def ledger_csv(entries: Iterable[LedgerEntry]) -> Iterator[str]:
    """The text of a CSV file, in pieces, so that a year's ledger is never all in memory."""
    rows: list[list[Json]] = [["time", *_FIELDS, "flags", "pictures", "whole"]]
    size = 0
    for entry in entries:
        if size > _PIECE_CHARACTERS:
            yield to_csv(rows[0], rows[1:])
            rows, size = [], 0
        time = datetime.fromtimestamp(entry.time).astimezone().isoformat(timespec="seconds")
        more = [", ".join(entry.flags), entry.pictures, "yes" if entry.whole else "no"]
        rows.append([time, *(getattr(entry, field) for field in _FIELDS), *more])
        size += len(entry.content) + 200
    yield to_csv(rows[0], rows[1:])


def excerpt(content: str, search: str, length: int = 401) -> str:
    """The start of a text, or the part around the first of the search's words that it holds."""
    if words := folded(search).split():
        content = readable(content)
        plain = folded(content)
        at = next((plain.index(word) for word in words if word in plain), 0)
        # Folding can change a text's length, and then only the folded text has the right place.
        text = content if len(plain) == len(content) else plain
        if at > 20:
            return f"…{text[at - 20 : at + length]}"
    return content[:length]
