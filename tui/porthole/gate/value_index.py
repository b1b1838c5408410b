"""The values of a rule's tables, indexed in a file of the state folder that only its owner reads.

A table is read once, and again when it changes. A value that it no longer holds stays listed until
the table has been still for five minutes, since nothing tells a half-written file from a whole one.
"""

import json
import re
import threading
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from datetime import date, timedelta
from hashlib import sha256
from itertools import chain, islice
from pathlib import Path
from typing import Any

import apsw

from porthole.config.files import stamp, state_folder
from porthole.config.settings import Rule
from porthole.errors import UsageError
from porthole.gate import progress
from porthole.gate.id_columns import heading, id_columns, is_id_heading
from porthole.gate.table_files import SUFFIXES, read_tables, table_files
from porthole.models.delimited import HEADER_LINES, SEPARATORS
from porthole.models.normalise import (
    DATES,
    DISTINCT_DIGITS,
    folded,
    spelled_out,
    standard_forms,
    without_padding,
)

FOLDER = "values"
KEPT_SECONDS = 300
DECIMAL = r"(?:0|[1-9]\d*)\.\d+"
# A change to the schema or to `keys_of` needs another number, which starts a new index.
_VERSION = 2
_SCHEMA = """
    CREATE TABLE IF NOT EXISTS files (id INTEGER PRIMARY KEY, path UNIQUE, stamp, columns);
    CREATE TABLE IF NOT EXISTS rows (
        id INTEGER PRIMARY KEY, file, cells, until, UNIQUE (file, cells)
    );
    CREATE INDEX IF NOT EXISTS dropped ON rows (until) WHERE until IS NOT NULL;
    CREATE TABLE IF NOT EXISTS keys (key, row, PRIMARY KEY (key, row)) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS facts (name PRIMARY KEY, value)
"""
_BATCH = 50_000
_WAIT_SECONDS = 1800
# A path that nobody declared private may be anything, so only so much of it is looked at.
_MOST_FOLDERS, _MOST_FILES, _MOST_BYTES = 200, 200, 50_000_000
# A value that more rows hold, such as a common first name, identifies nobody.
_MOST_ROWS = 20
# How tables say that a cell is empty.
_MISSING = {"", "na", "n a", "nan", "null", "none", "unknown"}
# A cell that starts with three parts, as a date does. An id such as S-01-02-03 is none.
_LIKE_A_DATE = (
    r"(\d{1,4}[-./ ]+\w+|[A-Za-z]{3,9}\.? \d{1,2}\w{,2})[-./, ]+\d{1,4}|\d\d?[A-Za-z]{3}\d"
)
_DATE_HEADING = r"birth|born|\bdo[bd]\b|dat(e|um)|death|died|geb|naiss|nacim"
_LETTER = r"[^\W\d_]"


def keys_of(values: Collection[str]) -> list[str]:
    """The one spelling in which each value is looked up.

    Words are one space apart, and digits lose the separators round them: `PT-00 42` is `pt0042`.
    Any other gap is a comma, so that two cells of a table are never taken for one number.
    """
    text = folded("\0".join(values)).replace("_", "-")
    text = re.sub(
        rf"[-./ ()#](?:(?<=\d.)[-./ ()#]{{,2}}(?=\w)|(?<={_LETTER}.)[-./ ()#]{{,2}}(?=\d))",
        "",
        text,
    )
    text = re.sub(rf'[^\w\0"](?<={_LETTER}\W)[^\w\0"]{{,2}}(?={_LETTER})', "\1", text)
    text = re.sub(r"[^\w\0\1]+", ",", text).replace("\1", " ")
    return text.replace(",\0", "\0").replace("\0,", "\0").strip(",").split("\0") if values else []


def _spellings(cell: str, key: str) -> set[str]:
    """A value's key, and those of what R, pandas and spreadsheets make of it."""
    spellings = {key}
    if " " in key:
        words = key.split()
        if not "".join(words).isalpha():
            spellings.add("".join(words))
        elif len(words) == 2:
            spellings.add(f"{words[1]} {words[0]}")
    if key[0].isdigit():
        if is_decimal := "." in cell and re.fullmatch(DECIMAL, cell):
            spellings = {cell.removesuffix(".0")}
        elif key[0] == "0" and (number := without_padding(key)):
            spellings.add(number)
        elif re.fullmatch(r"\d+\D\d+", cell):
            spellings.add(re.sub(r"\D", ".", cell))
        if len(key) < DISTINCT_DIGITS and not is_decimal:
            spellings.add(f"x{key}")
    return spellings


def delete_indexes() -> None:
    """Each is made again from its tables when it is next needed."""
    for path in (state_folder() / FOLDER).glob("*"):
        path.unlink(missing_ok=True)


class ValueIndex:
    """Its methods raise UsageError if the tables or the index cannot be read."""

    def __init__(self, rule: Rule, folder: Path) -> None:
        self._rule = rule
        # A path that nobody declared private may be anything, so what cannot be read is skipped.
        self._is_lenient = rule.of_people and not rule.source and not rule.columns
        name = sha256(
            repr((_VERSION, rule.values, rule.columns, self._is_lenient, rule.of_people)).encode()
        )
        self._path = folder / FOLDER / f"{name.hexdigest()[:24]}.db"
        self._lock = threading.RLock()
        self._connection: apsw.Connection | None = None
        self._stamps: dict[str, str] | None = None
        self._next_drop = 0.0
        # The columns that were read, and whether any value is a date.
        self.columns: list[str] = []
        self.has_dates = False
        # A plain number of up to this many digits may as well be a count.
        self.count_digits = 0

    def refresh(self) -> None:
        """Take up whatever has changed in the tables."""
        with self._lock:
            stamps = {file: str(stamp(Path(file))) for file in self._files()}
            if stamps == self._stamps and time.time() < self._next_drop and self._path.exists():
                return
            self._stamps = None
            if self._connection and not self._path.exists():
                self._connection = None
            with self._database() as database:
                sql = "SELECT path, stamp FROM files WHERE stamp IS NOT NULL"
                if dict(self._rows(sql)) != stamps or self._earliest_drop() <= time.time():
                    self._update(database, stamps)
                self._next_drop = self._earliest_drop()
                self._take_facts()
            self._stamps = stamps

    def look_up(self, keys: Iterable[str]) -> tuple[set[str], set[str]]:
        """Which of the keys are listed, and which start a longer one that is."""
        rows = self._rows(
            "SELECT * FROM (SELECT value,"
            " EXISTS (SELECT 1 FROM keys WHERE key = value) AS is_listed,"
            " (SELECT key FROM keys WHERE key > replace(value, '.', '') LIMIT 1)"
            " < replace(value, '.', '') || char(0x10ffff) AS goes_on"
            " FROM (SELECT value FROM json_each(?))) WHERE is_listed OR goes_on",
            json.dumps(sorted(keys)),
        )
        return {row[0] for row in rows if row[1]}, {row[0] for row in rows if row[2]}

    def rows_with(self, keys: Iterable[str]) -> list[list[str]]:
        """The listed cells of each row that has one of these keys, the main id first."""
        rows = self._rows(
            "SELECT DISTINCT cells FROM (SELECT value FROM json_each(?))"
            " CROSS JOIN keys ON key = value CROSS JOIN rows ON id = row WHERE NOT EXISTS"
            f" (SELECT 1 FROM keys WHERE key = value LIMIT 1 OFFSET {_MOST_ROWS})",
            json.dumps(sorted(keys)),
        )
        return [cells.split("\t") for (cells,) in rows]

    def _rows(self, sql: str, *parameters: str | int) -> list[Any]:
        with self._lock, self._database() as database:
            return database.execute(sql, parameters).fetchall()

    def _earliest_drop(self) -> float:
        """When the next row that has left its table is to be dropped."""
        until = self._rows("SELECT min(until) FROM rows WHERE until IS NOT NULL")[0][0]
        return float(until or "inf")

    @contextmanager
    def _database(self) -> Iterator[apsw.Connection]:
        try:
            if self._connection is None:
                self._path.parent.mkdir(0o700, exist_ok=True)
                connection = apsw.Connection(str(self._path))
                self._path.chmod(0o600)
                connection.set_busy_handler(self._wait)
                connection.execute(f"PRAGMA secure_delete = ON; {_SCHEMA}").fetchall()
                self._connection = connection
            yield self._connection
        except (apsw.Error, OSError) as error:
            self._connection = self._stamps = None
            raise UsageError(
                f"Their index {self._path} cannot be used ({error}). It is safe to delete."
            ) from None

    def _wait(self, tries: int) -> bool:
        if tries == 20:
            progress.tell(f"Waiting for another process to read {self._rule.values}.")
        time.sleep(0.05)
        return tries < _WAIT_SECONDS * 20

    def _files(self) -> list[str]:
        rule, path = self._rule, Path(self._rule.values)
        try:
            files = table_files(path, _MOST_FOLDERS if self._is_lenient else None)
        except UsageError:
            if self._is_lenient:
                return []
            raise
        if rule.of_people and not rule.columns:
            files = [file for file in files if file.lower().endswith(SUFFIXES)]
        elif not rule.columns and path.is_dir():
            raise UsageError(f"{path} is a folder, so the rule needs columns.")
        return files[: _MOST_FILES if self._is_lenient else None]

    def _update(self, database: apsw.Connection, stamps: dict[str, str]) -> None:
        database.execute("PRAGMA cache_size = -100000; BEGIN IMMEDIATE")
        try:
            # Another process may have got there first.
            known = dict(self._rows("SELECT path, stamp FROM files"))
            last = self._rows("SELECT ifnull(max(id), 0) FROM rows")[0][0]
            changed = [file for file in {*known, *stamps} if known.get(file) != stamps.get(file)]
            meter = progress.Meter(f"Reading the values in {self._rule.values}, once")
            for file in sorted(changed):
                self._read_file(database, file, stamps.get(file), meter)
            self._add_keys(database, last, meter)
            if self._earliest_drop() <= time.time():
                database.execute(
                    "DELETE FROM keys WHERE row IN (SELECT id FROM rows WHERE until <= :now);"
                    "DELETE FROM rows WHERE until <= :now",
                    {"now": time.time()},
                )
            database.execute("COMMIT")
        finally:
            if database.in_transaction:
                database.execute("ROLLBACK")
            database.execute("PRAGMA cache_size = -8000; PRAGMA shrink_memory")

    def _read_file(
        self, database: apsw.Connection, file: str, stamp: str | None, meter: progress.Meter
    ) -> None:
        id = database.execute(
            "INSERT INTO files (path, stamp) VALUES (?1, ?2)"
            " ON CONFLICT DO UPDATE SET stamp = ?2 RETURNING id",
            (file, stamp),
        ).get
        state = Path(file).stat() if stamp else None
        until = (state.st_ctime if state else time.time()) + KEPT_SECONDS
        database.execute("UPDATE rows SET until = ? WHERE file = ?", (until, id))
        columns: list[str] = []
        is_read = state and not (self._is_lenient and state.st_size > _MOST_BYTES)
        rows = self._listed_cells(file, columns) if is_read else iter(())
        try:
            while batch := list(islice(rows, _BATCH)):
                database.execute(
                    "INSERT INTO rows (file, cells) SELECT ?, value FROM json_each(?) WHERE true"
                    " ON CONFLICT DO UPDATE SET until = NULL",
                    (id, json.dumps(batch)),
                )
                if rounded := re.search(
                    r"(?i)\t\d[.,]\d+e\+\d+(?=\t)", "\t".join(["", *batch, ""])
                ):
                    raise UsageError(
                        f"{file} holds {rounded[0].strip()}, a spreadsheet's rounding of a long id."
                        " Save that column as text."
                    )
                meter.add(len(batch), "rows read")
        except UsageError:
            if not self._is_lenient:
                raise
        meter.add(1, "tables read")
        database.execute("UPDATE files SET columns = ? WHERE id = ?", (json.dumps(columns), id))

    def _listed_cells(self, file: str, found: list[str]) -> Iterator[str]:
        """For each row, its listed cells with tabs between. Their headings are added to `found`."""
        rule = self._rule
        if not (rule.columns or rule.of_people):
            for line in chain.from_iterable(chain.from_iterable(read_tables(file, None))):
                # If a line holds several cells, each of them is a value too.
                values = {line, *re.split(f"[{SEPARATORS}]", line)}
                yield from (" ".join(value.split()) for value in values)
            return
        names = [_column_key(column) for column in rule.columns]
        for table in read_tables(
            file, (lambda cell: _column_key(cell) in names) if names else is_id_heading
        ):
            header, first = next(table, []), list(islice(table, 0 if names else HEADER_LINES))
            ranks = id_columns(header, first) if not names else {}
            wanted = names or [
                _column_key(column) for column in sorted(ranks, key=ranks.__getitem__)
            ]
            headings = list(map(_column_key, header))
            places = [at for name in wanted for at, each in enumerate(headings) if each == name]
            found += [heading(header[at]) for at in places]
            dated = [at for at in places if re.search(_DATE_HEADING, heading(header[at]))]
            for row in chain(first, table) if places else ():
                cells = [" ".join(row[at].split()) for at in places if at < len(row)]
                days = (_day(row[at]) for at in dated if at < len(row))
                yield "\t".join([*cells, *filter(None, days)] if dated else cells)

    def _add_keys(self, database: apsw.Connection, last: int, meter: progress.Meter) -> None:
        """Index the rows after that one."""
        sql = f"SELECT id, cells FROM rows WHERE id > ? ORDER BY id LIMIT {_BATCH}"
        while rows := self._rows(sql, last):
            last = rows[-1][0]
            owners = [id for id, cells in rows for _ in range(cells.count("\t") + 1)]
            cells = "\t".join([cells for _, cells in rows]).replace("\0", " ").split("\t")
            for id, cell in list(zip(owners, cells, strict=True)):
                if not cell.isascii() and (other := spelled_out(cell)) != cell:
                    owners.append(id)
                    cells.append(other)
            dated = filter(re.compile(_LIKE_A_DATE).match, set(cells))
            dates = {each: standard_forms(each, DATES) for each in dated}
            # The members of one JSON object. No spelling has a character to escape.
            keys = [
                f'"{spelling}":{id}'
                for id, cell, key in zip(owners, cells, keys_of(cells), strict=True)
                if key not in _MISSING
                for spelling in _spellings(cell, key).union(dates.get(cell, ()))
            ]
            database.execute(
                "INSERT OR IGNORE INTO keys SELECT key, value FROM json_each(?)",
                (f"{{{','.join(sorted(keys))}}}",),
            )
            if any(dates.values()):
                database.execute("REPLACE INTO facts VALUES ('dates', 1)")
            meter.add(len(rows), "rows indexed")
        # Ids that count up from 1 fill most numbers of their length, and the next length follows.
        digits = 3 if self._rule.columns else 4
        while self._rule.of_people and self._share_listed(digits) > 0.5:
            digits += 1
        database.execute("REPLACE INTO facts VALUES ('count digits', ?)", (digits,))

    def _share_listed(self, digits: int) -> float:
        numbers = range(10 ** (digits - 1), 10**digits, 10 ** (digits - 2) + 1)
        return len(self.look_up(map(str, numbers))[0]) / len(numbers)

    def _take_facts(self) -> None:
        rule, facts = self._rule, dict(self._rows("SELECT * FROM facts"))
        listed = self._rows("SELECT DISTINCT columns FROM files WHERE stamp IS NOT NULL")
        self.columns = sorted({name for (names,) in listed for name in json.loads(names)})
        self.has_dates = "dates" in facts
        self.count_digits = facts.get("count digits", 0) if rule.of_people else 0
        # The header's own cells are not quoted: it may be a patient's row.
        known = set(map(_column_key, self.columns))
        if names := " and ".join(
            f'"{each}"' for each in rule.columns if _column_key(each) not in known
        ):
            what = "table" if Path(rule.values).is_dir() else "header line"
            raise UsageError(f"{rule.values} has no {what} with {names}.")
        if not rule.of_people and not self._rows("SELECT 1 FROM keys LIMIT 1"):
            raise UsageError(f"{rule.values} holds no value.")


def _column_key(cell: str) -> str:
    """Equal for the spellings of one heading, such as `Patient ID` and `patientid`."""
    return heading(cell).replace(" ", "")


def _day(cell: str) -> str:
    """The date that a spreadsheet saved as this day number, or "". A lower number is a year."""
    number = re.fullmatch(r" *(\d{4,5})(?:[.,]\d+)? *", cell)
    is_day = number and 2100 < int(number[1]) < 73_000
    return str(date(1899, 12, 30) + timedelta(int(number[1]))) if number and is_day else ""
