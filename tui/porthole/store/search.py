"""Whole-text search of the history and of the ledger.

An index of three-letter pieces narrows a search down, and each row that is left is then read. Rows
that the index lacks are all read, so an answer never depends on the index being up to date.
A row is indexed some time after it is written: when a process is idle, or at the next search.
"""

import re
import time
from collections.abc import Iterator
from contextlib import suppress

import apsw

from porthole.errors import StoreError
from porthole.models.normalise import DATES, respelled, squeezed, standard_forms, ways_to_write
from porthole.models.readable import decodings, readable, unescaped, without_json_escapes
from porthole.store.database import QUIET_SECONDS, Database

# A longer text has nearly every piece in it, so the index would not help.
INDEXED_BYTES = 1 << 18
_PAGE = 500
_STEP_SECONDS = 0.25
_MOST_TRIGRAMS = 24
_NO_ROW = 1 << 62
# What ends a row of a table, in CSV, JSON or Python. An indented line goes on with the same one.
_ROW_END = r"\}|\], ?\[|\), ?\(|(?:\n|\\n)(?! )"
_PASSAGE = 160
# Every result has these.
_BOILERPLATE = ('"isError":false', '"resultType":"complete"', '"type":"text"', '"text":')


def searchable(text: str) -> str:
    """The one spelling in which a text is searched.

    Rows leave the index by this text, so a change here needs a migration that empties the index.
    """
    text = readable(text)
    for each in _BOILERPLATE:
        text = text.replace(each, "")
    # The \n of C:\nathan is no line break.
    after_backslash = re.findall(r"\\([nrt][a-z]\w*)", text)
    readings = [each.text for each in decodings(without_json_escapes(text), digraphs=False)]
    text = "\n".join(dict.fromkeys("\n".join([*readings, *after_backslash]).split("\n")))
    # Two spaces make every pair of letters the start of a piece.
    return "\n".join([squeezed(text), *sorted(standard_forms(text))]) + "  "


def _wanted(search: str) -> list[list[str]]:
    """For each word, the spellings that count as finding it. A date counts as one word."""
    search = " ".join(unescaped(search).split() or search.split())
    wanted = []
    words = [word.span() for word in re.finditer(r"\S+", search)]
    dates = [span for span, _ in respelled(search, DATES)]
    for start, end in dates:
        if inside := [word for word in words if word[0] < end and start < word[1]]:
            at = words.index(inside[0])
            words[at : at + len(inside)] = [(inside[0][0], inside[-1][1])]
    others = list(respelled(search))
    for start, end in words:
        word = search[start:end]
        # A value of several words, such as a telephone number, stands for each of them.
        forms = [
            form for span, each in others if span[0] < end and start < span[1] for form in each
        ]
        wanted.append(list(dict.fromkeys([*ways_to_write(word.strip(',;:"') or word), *forms])))
    return wanted


def _holds(text: str, wanted: list[list[str]]) -> bool:
    return all(any(each in text for each in spellings) for spellings in wanted)


def passage(content: str, search: str, heading: str) -> tuple[str, bool]:
    """The part of a text that a search found, and whether its words are all in one row there.

    A table may hold one person's given name and another's family name. A word that is in the
    heading need not be in that row.
    """
    heading = searchable(heading)
    wanted = [each for each in _wanted(search) if not _holds(heading, [each])]
    rows = re.split(_ROW_END, readable(content))
    for enough in (wanted, wanted[:1]) if wanted else ():
        for start in range(0, len(rows), _PAGE):
            if _holds(searchable("\n".join(page := rows[start : start + _PAGE])), enough):
                for row in page:
                    if _holds(searchable(row), enough):
                        return _around(row, enough[0]), len(enough) == len(wanted)
    return _around(content, []), len(wanted) < 2


def _around(row: str, spellings: list[str]) -> str:
    """A row without its escapes, from shortly before the first piece of it that has a spelling."""
    if len(row) > _PASSAGE:
        pieces = range(0, len(row), _PASSAGE // 2) if spellings else ()
        found = (at for at in pieces if _holds(searchable(row[at : at + _PASSAGE]), [spellings]))
        start = next(found, 0)
        row = "…" * bool(start) + row[start : start + _PASSAGE] + "…"
    return re.sub(r"\\+[nt]", " ", row).replace("\\", "").strip(" ,")


class Search:
    """The search of one table. `columns` hold a row's text, once it is `settled`."""

    def __init__(
        self, database: Database, table: str, columns: list[str], join: str = "", settled: str = "1"
    ) -> None:
        self._database = database
        self._table = table
        self._text = (
            f"SELECT concat_ws(' ', {', '.join(columns)}) FROM {table} {join} WHERE seq = ?"
        )
        size = " + ".join(f"ifnull(octet_length({each}), 0)" for each in columns)
        self._waiting = (
            f"SELECT seq FROM {table}_unindexed CROSS JOIN {table} USING (seq) {join}"
            f" WHERE {settled} AND {size} <= {INDEXED_BYTES}"
        )

    def remove(self, connection: apsw.Connection, seq: int) -> None:
        """Take a row out of the index. This must come before any change to its text."""
        table = self._table
        sql = f"INSERT OR IGNORE INTO {table}_unindexed SELECT seq FROM {table} WHERE seq = ?"
        connection.execute(sql, (seq,))
        if connection.changes():
            sql = f"INSERT INTO {table}_index ({table}_index, rowid, text) VALUES ('delete', ?, ?)"
            connection.execute(sql, (seq, self._read(connection, seq)))

    def remove_all(self, connection: apsw.Connection) -> None:
        table = self._table
        connection.execute(
            f"INSERT INTO {table}_index ({table}_index) VALUES ('delete-all');"
            f"INSERT OR IGNORE INTO {table}_unindexed SELECT seq FROM {table}"
        )

    def index_some(self, seconds: float) -> bool:
        """Index rows that are not indexed yet, for so long. False if there are none."""
        if not self._database.rows(f"{self._waiting} LIMIT 1"):
            return False
        table, deadline = self._table, time.monotonic() + seconds
        with self._database.writing() as connection:
            for (seq,) in self._database.rows(f"{self._waiting} ORDER BY seq LIMIT {_PAGE}"):
                sql = f"INSERT INTO {table}_index (rowid, text) VALUES (?, ?)"
                connection.execute(sql, (seq, self._read(connection, seq)))
                connection.execute(f"DELETE FROM {table}_unindexed WHERE seq = ?", (seq,))
                if time.monotonic() > deadline:
                    break
        return True

    def catch_up(self) -> None:
        """Index every row that can be, if the store can be written."""
        tell, quiet_until = self._database.on_wait, time.monotonic() + QUIET_SECONDS
        with suppress(StoreError):
            while self.index_some(_STEP_SECONDS):
                if tell and time.monotonic() > quiet_until:
                    tell("Indexing the store for search. This is done only once.")
                    tell = None

    def matches(self, text: str) -> Iterator[int]:
        """The rows that hold every word of the text, newest first."""
        wanted = _wanted(self._database.text(text))
        times_closed = self._database.times_closed
        self.catch_up()
        for seq in self._candidates(wanted):
            # Large results take seconds each, and whoever quits should not wait for them.
            if self._database.times_closed != times_closed:
                raise StoreError("The search was stopped.")
            if _holds(searchable(self._database.value(self._text, (seq,)) or ""), wanted):
                yield seq

    def _read(self, connection: apsw.Connection, seq: int) -> str:
        return searchable(connection.execute(self._text, (seq,)).get or "")

    def _candidates(self, wanted: list[list[str]]) -> Iterator[int]:
        table, page = self._table, f"rowid < :before ORDER BY 1 DESC LIMIT {_PAGE}"
        sql = f"SELECT rowid FROM {table} WHERE {page}"
        if query := self._query(wanted):
            sql = (
                f"SELECT * FROM (SELECT rowid FROM {table}_index(:query) WHERE {page}) UNION"
                f" SELECT * FROM (SELECT rowid FROM {table}_unindexed WHERE {page})"
                f" ORDER BY 1 DESC LIMIT {_PAGE}"
            )
        before = _NO_ROW
        while rows := self._database.rows(sql, {"query": query, "before": before}):
            for (before,) in rows:
                yield before

    def _query(self, wanted: list[list[str]]) -> str:
        """What the index must hold for a row to match. Single letters narrow nothing."""
        if long := [each for each in wanted if min(map(len, each)) > 2][:_MOST_TRIGRAMS]:
            return " AND ".join(f"({' OR '.join(map(_all_pieces, each))})" for each in long)
        pair = next((each[0] for each in wanted if list(map(len, each)) == [2]), None)
        return " OR ".join(map(_quoted, [f"{pair} ", *self._pieces_from(pair)])) if pair else ""

    def _pieces_from(self, pair: str) -> Iterator[str]:
        sql = f"SELECT term FROM {self._table}_trigrams WHERE term >= ? LIMIT 1"
        piece = pair
        while (piece := self._database.value(sql, (f"{piece}\1",))) and piece.startswith(pair):
            yield piece


def _all_pieces(word: str) -> str:
    pieces = list({word[at : at + 3]: 0 for at in range(len(word) - 2)})
    return f"({' AND '.join(map(_quoted, pieces[:: 1 + len(pieces) // _MOST_TRIGRAMS]))})"


def _quoted(piece: str) -> str:
    return '"' + piece.replace('"', '""') + '"'
