"""Whole-text search of the history and of the ledger.

An index of three-letter pieces narrows a search down, and each row that is left is then read. Rows
that the index lacks are all read, so an answer never depends on the index being up to date.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import unquote

import apsw

from porthole.errors import StoreError
from porthole.models.readable import folded, readable
from porthole.store.database import Database

# A longer text has nearly every piece in it, so the index would not help.
INDEXED_BYTES = 1 << 18
_PAGE = 500
_MOST_TRIGRAMS = 24
_NO_ROW = 1 << 62
_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july", "august", "september"),
    *("october", "november", "december"),
)
_WORDED_DATE = (
    r"(?i)\b(?:(?P<day>\d\d?)(?:st|nd|rd|th)?[-/ ]*(?:of )?(?P<month>[a-z]{3,9})"
    r"|(?P<first>[a-z]{3,9})\.? +(?P<second>\d\d?)(?:st|nd|rd|th)?\b)[-/,. ]*(?P<year>\d{4})\b"
)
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
    if "%" in text:
        text += " " + " ".join(unquote(run) for run in re.findall(r"(?<!\S)[^\s%]*+%\S+", text))
    if "&" in text:
        import html

        text = re.sub(r"&#?\w{2,8};", lambda match: html.unescape(match[0]), text)
    # Two spaces make every pair of letters the start of a piece.
    return re.sub(r" (?<=\d )(?=\d)", "", _without_joiners(text)) + "  "


def _without_joiners(text: str) -> str:
    """Folded, and without what may or may not stand inside an id or a name."""
    text = folded(text)
    if not text.isascii():
        text = re.sub("[‐-―‘’ʼ\xad\u200b-\u200f\u2060\ufeff]", "", text)
    return text.encode(errors="replace").translate(None, b"-_./'()\\\0").decode()


def _spellings(word: str) -> list[str]:
    """What counts as finding a word. A date counts in each usual order."""
    dates = []
    if first := re.fullmatch(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)", word):
        dates = [first.groups()]
    elif last := re.fullmatch(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4})", word):
        dates = [(last[3], last[2], last[1]), (last[3], last[1], last[2])]
    spellings = [_without_joiners(word)]
    for year, month, day in ((y, int(m), int(d)) for y, m, d in dates if 1 <= int(m) <= 12):
        for m, d in ((f"{month:02}", f"{day:02}"), (f"{month}", f"{day}")):
            spellings += [year + m + d, d + m + year, m + d + year]
        for name in (_MONTHS[month - 1], _MONTHS[month - 1][:3]):
            spellings += [f"{day} {name} {year}", f"{day}{name}{year}", f"{name} {day}, {year}"]
    return spellings


def _wanted(search: str) -> list[list[str]]:
    """Each word's spellings. A date with its month in letters counts as one word."""
    dates = []

    def take(date: re.Match[str]) -> str:
        name, day = (date["month"] or date["first"]).lower(), date["day"] or date["second"]
        month = next((n for n, each in enumerate(_MONTHS, 1) if each.startswith(name)), None)
        if month is None:
            return date[0]
        dates.append([*_spellings(f"{date['year']}-{month}-{day}"), searchable(date[0]).rstrip()])
        return " "

    words = re.sub(_WORDED_DATE, take, search).split()
    return dates + [_spellings(word.strip(',;:"') or word) for word in words]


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

    def add(self, connection: apsw.Connection, seq: int) -> None:
        """Index a row, if it is small enough and will not change."""
        if connection.execute(f"{self._waiting} AND seq = ?", (seq,)).fetchall():
            sql = f"INSERT INTO {self._table}_index (rowid, text) VALUES (?, ?)"
            connection.execute(sql, (seq, self._read(connection, seq)))
            connection.execute(f"DELETE FROM {self._table}_unindexed WHERE seq = ?", (seq,))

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

    def catch_up(self) -> None:
        """Index the rows that a migration or a removal left out, if the store can be written."""
        with suppress(StoreError):
            for page in self._database.slowly(self._left_out(), "Indexing the store for search."):
                with self._database.writing() as connection:
                    for (seq,) in page:
                        self.add(connection, seq)

    def _left_out(self) -> Iterator[list[tuple[int]]]:
        after, sql = 0, f"{self._waiting} AND seq > ? ORDER BY seq LIMIT {_PAGE}"
        while page := self._database.rows(sql, (after,)):
            yield page
            (after,) = page[-1]

    def matches(self, text: str) -> Iterator[int]:
        """The rows that hold every word of the text, newest first."""
        wanted = _wanted(self._database.text(text))
        # All the spellings of a date share its year.
        shared = [each[0] for each in wanted if len(each) == 1]
        shared += [each[1][:4] for each in wanted if len(each) > 1]
        self.catch_up()
        for seq in self._candidates(shared):
            with self._database.connection("read") as connection:
                whole = self._read(connection, seq)
            if _holds(whole, wanted):
                yield seq

    def _read(self, connection: apsw.Connection, seq: int) -> str:
        rows = connection.execute(self._text, (seq,)).fetchall()
        return searchable(str(rows[0][0])) if rows else ""

    def _candidates(self, words: list[str]) -> Iterator[int]:
        table, page = self._table, f"rowid < :before ORDER BY 1 DESC LIMIT {_PAGE}"
        sql = f"SELECT rowid FROM {table} WHERE {page}"
        if query := self._query(words):
            sql = (
                f"SELECT * FROM (SELECT rowid FROM {table}_index(:query) WHERE {page}) UNION"
                f" SELECT * FROM (SELECT rowid FROM {table}_unindexed WHERE {page})"
                f" ORDER BY 1 DESC LIMIT {_PAGE}"
            )
        before = _NO_ROW
        while rows := self._database.rows(sql, {"query": query, "before": before}):
            for (before,) in rows:
                yield before

    def _query(self, words: list[str]) -> str:
        """What the index must hold for a row to match. Single letters narrow nothing."""
        pieces = list({word[at : at + 3]: 0 for word in words for at in range(len(word) - 2)})
        if pieces:
            return " AND ".join(map(_quoted, pieces[:: 1 + len(pieces) // _MOST_TRIGRAMS]))
        pair = next((word for word in words if len(word) == 2), None)
        return " OR ".join(map(_quoted, [f"{pair} ", *self._pieces_from(pair)])) if pair else ""

    def _pieces_from(self, pair: str) -> Iterator[str]:
        sql = f"SELECT term FROM {self._table}_trigrams WHERE term >= ? LIMIT 1"
        piece = pair
        while (piece := self._database.value(sql, (f"{piece}\1",))) and piece.startswith(pair):
            yield piece


def _quoted(piece: str) -> str:
    return '"' + piece.replace('"', '""') + '"'
