"""The record of everything that left or was stopped."""

import json
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import apsw

from porthole.errors import UsageError
from porthole.models.ledger import ALL_TIME, Gap, LedgerEntry, Period, Total
from porthole.models.plain import plain
from porthole.store.database import Database
from porthole.store.history import is_forgotten
from porthole.store.search import Search, passage

FORGOTTEN = "(forgotten)"
_COLUMNS = list(LedgerEntry.__dataclass_fields__)
_HEADING = ["kind", "destination", "what", "outcome", "by", "flags"]
_PAGE = 200
_IN_PERIOD = "time >= :since AND time < :before"
# The name of an entry's `Gap`.
_GAP = """CASE
    WHEN outcome NOT IN ('left', 'may-leave') THEN NULL
    WHEN kind = 'start' THEN 'START'
    WHEN NOT whole THEN iif(octet_length(content), 'UNREAD', 'ERASED')
    WHEN pictures THEN 'PICTURE'
    WHEN masked = '?' THEN 'MASKED'
END"""


class Ledger:
    def __init__(self, database: Database) -> None:
        self._database = database
        searched = [*_HEADING, "content", "masked", "iif(pictures, 'pictures', NULL)"]
        self.index = Search(database, "ledger", searched)

    def add(self, entry: LedgerEntry) -> None:
        """Store an entry. It loses its secrets in place, since the screen shows it next."""
        text = self._database.text
        for name in ("destination", "what", "content", "by"):
            setattr(entry, name, text(getattr(entry, name)))
        people = entry.people_in(entry.content) if entry.people_in else []
        masked = "".join(
            f"\nWent masked, not as written: {', '.join(filter(None, ids))}" for ids in people
        )
        if not entry.people_in and "[masked:" in entry.content:
            masked = "?"
        with self._database.writing() as connection:
            if is_forgotten(connection, entry.call, entry.conversation):
                entry.what, entry.content, entry.by, entry.whole = FORGOTTEN, "", "", False
                masked = ""
            row = plain(entry) | {"flags": json.dumps(entry.flags), "masked": text(masked)}
            sql = f"INSERT INTO ledger ({', '.join(row)}) VALUES (:{', :'.join(row)})"
            connection.execute(sql, row)

    def correct(self, id: str) -> list[LedgerEntry]:
        """Note that an entry never reached its destination. Returns it as it is now."""
        with self._database.writing() as connection:
            for (seq,) in self._database.rows("SELECT seq FROM ledger WHERE id = ?", (id,)):
                self.index.remove(connection, seq)
                connection.execute("UPDATE ledger SET outcome = 'unsent' WHERE seq = ?", (seq,))
            return self._where("id = ?", id)

    def empty(self, connection: apsw.Connection, seq: int, *, forget: bool) -> None:
        """Erase an entry's content. `what` and `by` can name a URI or hold the user's reason."""
        more = f", what = '{FORGOTTEN}', by = ''" if forget else ""
        self.index.remove(connection, seq)
        sql = f"UPDATE ledger SET content = '', masked = '', whole = 0{more} WHERE seq = ?"
        connection.execute(sql, (seq,))

    def entries(
        self, text: str = "", limit: int = 200, offset: int = 0, conversation: str | None = None
    ) -> list[LedgerEntry]:
        """A page of `stream`, or of one conversation's entries. A negative limit means all."""
        entries = self.stream(text)
        if conversation:
            entries = iter(self._where("conversation = ? ORDER BY seq DESC", conversation))
        return list(islice(entries, offset, None if limit < 0 else offset + limit))

    def stream(self, text: str = "", *, contents: bool = True) -> Iterator[LedgerEntry]:
        """The entries that hold every word of the text, newest first, read as they are needed."""
        if text.strip():
            for seq in self.index.matches(text):
                for entry in self._where("seq = ?", seq):
                    heading = " ".join(str(getattr(entry, name)) for name in _HEADING)
                    sql = "SELECT iif(masked = '?', '', masked) FROM ledger WHERE seq = ?"
                    masked = self._database.value(sql, (seq,))
                    entry.passage, together = passage(entry.content + masked, text, heading)
                    entry.apart = not together
                    yield entry
            return
        last = self._database.value("SELECT max(seq) FROM ledger") or 0
        for top in range(last, 0, -_PAGE):
            page = f"seq <= ?1 AND seq > ?1 - {_PAGE} ORDER BY seq DESC"
            yield from self._where(page, top, contents)

    def get(self, id: str) -> LedgerEntry:
        for entry in self._where("id = ?", self._database.text(id)):
            return entry
        raise UsageError(f'The ledger has no entry "{id}".')

    def gaps(self, period: Period = ALL_TIME) -> dict[Gap, int]:
        """How many entries may have left with more than their content, for each reason."""
        rows = self._database.rows(
            f"SELECT {_GAP}, count(*) FROM ledger WHERE (NOT whole OR pictures OR masked = '?')"
            f" AND outcome IN ('left', 'may-leave') AND {_IN_PERIOD} GROUP BY 1",
            period._asdict(),
        )
        return {Gap[name]: count for name, count in rows}

    def totals(self, period: Period = ALL_TIME) -> list[Total]:
        rows = self._database.rows(
            "SELECT destination, kind, outcome, iif(outcome IN ('stopped', 'unsent'), '', by),"
            f" flags, {_GAP}, count(*), sum(octet_length(masked) > 0), sum(octet_length(content)),"
            f" min(time), max(time) FROM ledger WHERE {_IN_PERIOD} GROUP BY 1, 2, 3, 4, 5, 6",
            period._asdict(),
        )
        totals = [Total(*row) for row in rows]
        for total, row in zip(totals, rows, strict=True):
            total.flags, total.gap = json.loads(row[4]), row[5] and Gap[row[5]]
        return totals

    def _where(self, condition: str, value: str | int, contents: bool = True) -> list[LedgerEntry]:
        columns = ", ".join(_COLUMNS)
        columns = columns if contents else columns.replace("content", "''")
        rows = self._database.rows(f"SELECT {columns} FROM ledger WHERE {condition}", (value,))
        return [_entry(row) for row in rows]


def _entry(row: Sequence[Any]) -> LedgerEntry:
    entry = LedgerEntry(*row)
    flags = row[_COLUMNS.index("flags")]
    entry.flags, entry.whole = [] if flags == "[]" else json.loads(flags), bool(entry.whole)
    return entry
