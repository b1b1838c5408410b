"""The tables, in a database that can open no file.

A second DuckDB reads the files and streams their rows to this one. It never runs a caller's SQL.
"""

import math
import os
import re
import time
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from threading import Timer
from typing import Any

import duckdb

from porthole_tables.columns import Columns
from porthole_tables.errors import Refusal
from porthole_tables.files import file_literal, quoted, read_sheet, read_text, sheet_names
from porthole_tables.sources import SUFFIX, Source, folded

PRELOADED_BYTES = 200_000_000
_TOTALS = {"total", "totals", "total:", "grand total", "sum"}
_YEAR = r"(?<!\d)(?:19|20)\d\d(?!\d)"
# A part of a name that has letters and digits, or is a number longer than a year.
_CODE = re.compile(r"(?<![^_])(?:\d{5,}|(?=[^_]*\d)[^_]*[^\W\d_][^_]*)(?![^_])")
NUMERIC = re.compile(r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|FLOAT|DOUBLE|DECIMAL\(.*\)")


@dataclass
class Table:
    name: str
    path: Path
    sheet: str
    # Changes when the file does.
    stamp: tuple[int, ...]
    declared_ids: list[str]
    min_group: int
    # The rest is known once it is loaded.
    types: dict[str, str] = field(default_factory=dict, compare=False)
    ids: list[str] = field(default_factory=list, compare=False)
    doubts: dict[str, str] = field(default_factory=dict, compare=False)
    problem: str = field(default="", compare=False)
    rows: int = field(default=0, compare=False)
    one_row_each: bool = field(default=True, compare=False)


class Database:
    def __init__(self, sources: list[Source], seconds: float, gigabytes: float) -> None:
        self._sources = sorted(sources, key=lambda source: -len(source.path.parts))
        self._seconds, self.deadline = seconds, math.inf
        self.too_long = f"Stopped: a query took more than {seconds:g} seconds (--max-seconds)."
        self._too_much = f"more than {gigabytes:g} GB of memory (--max-gb)"
        self._reader, self.connection = _connect(gigabytes), _connect(gigabytes)
        self.connection.execute("SET enable_external_access = false; SET lock_configuration = true")
        self.tables: dict[str, Table] = {}
        self._matches: dict[frozenset[str], set[str]] = {}
        self.has_been_called = False
        # About the current call.
        self.files_read: set[Path] = set()
        self.ids_in_columns = False

    def rows(self, sql: str, *parameters: object) -> list[Any]:
        return self.connection.execute(sql, parameters).fetchall()

    def preload(self) -> None:
        """Load the smaller files, until the first call comes."""
        self.refresh()
        size = 0
        for table in sorted(self.tables.values(), key=lambda table: table.stamp):
            if self.has_been_called or (size := size + table.stamp[0]) > PRELOADED_BYTES:
                break
            with suppress(Refusal):
                self.load(table)

    def refresh(self) -> None:
        """Look for new, changed and removed files."""
        found: list[Table] = []
        for path in sorted({path for source in self._sources for path in source.files()}):
            over = [source for source in self._sources if path.is_relative_to(source.path)]
            ids = [name for source in over for name in source.ids]
            least = max(source.min_group for source in over)
            with suppress(FileNotFoundError):
                stat = path.stat()
                stamp = stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino
                for sheet in (sheets := _sheets(path, stamp)):
                    name = _name(SUFFIX.sub("", path.name), sheet if len(sheets) > 1 else "")
                    found.append(Table(name, path, sheet, stamp, ids, least))
        # Files of one name are told apart by their folders, or else by numbers.
        homes = Counter(name for name, _ in {(table.name, table.path.parent) for table in found})
        for table in (table for table in found if homes[table.name] > 1):
            table.name = _name(table.path.parent.name, table.name)
        old, self.tables, count = self.tables, {}, len(self.tables)
        for table, name in zip(found, distinct([table.name for table in found]), strict=True):
            table.name = name
            self.tables[name] = old.pop(name) if old.get(name) == table else table
        if old or len(self.tables) != count:
            self._matches.clear()
        for table in old.values():
            self._unload(table)

    def load(self, table: Table, keep: Collection[Table] = ()) -> None:
        """If memory runs out, the other tables make room, except those to `keep`."""
        try:
            if not table.types and not table.problem:
                self._read(table)
        except (duckdb.OutOfMemoryException, MemoryError):
            loaded = [other for other in self.tables.values() if other.types]
            if others := [other for other in loaded if other not in keep]:
                for other in others:
                    self._unload(other)
                self.load(table, keep)
                return
            if loaded:
                raise Refusal(f"Together these tables need {self._too_much}.") from None
            table.problem = f"it needs {self._too_much}"
        except duckdb.InterruptException:
            raise
        except Exception as error:
            table.problem = _reason(error)
        if table.problem:
            raise Refusal(f"The file of {table.name} cannot be read: {table.problem}.")

    def _unload(self, table: Table) -> None:
        self.connection.execute(f"DROP TABLE IF EXISTS {quoted(table.name)}")
        table.types = {}

    def _read(self, table: Table) -> None:
        path, reader, name = table.path, self._reader, quoted(table.name)

        def copy(sql: str) -> None:
            self._unload(table)
            self.connection.from_arrow(reader.sql(sql).__arrow_c_stream__()).create(name)

        if (suffix := path.suffix.lower()) == ".parquet":
            copy(sql := f"FROM read_parquet({file_literal(path)}, hive_partitioning = false)")
            header = names = reader.sql(sql).columns
        else:
            ids = table.declared_ids
            if suffix == ".xlsx":
                cells = read_sheet(path, table.sheet, ids, reader)
            else:
                cells = read_text(path, ids)
            header, columns = cells.header, Columns(cells, ids, reader)
            names = distinct([" ".join(heading.split()) for heading in header])
            try:
                copy(columns.select(names))
            except duckdb.InvalidInputException:
                columns.narrow()
                copy(columns.select(names))
            table.doubts = {names[at]: doubt for at, doubt in columns.doubts.items()}
        named = list(zip(names, map(folded, header), strict=True))
        table.ids = [column for id in table.declared_ids for column, key in named if key == id]
        people = f"count(DISTINCT {quoted(table.ids[0])})" if table.ids else "count(*)"
        ((table.rows, count),) = self.rows(f"SELECT count(*), {people} FROM {name}")
        table.one_row_each = count == table.rows
        last = self.rows(f"SELECT lower(#1::VARCHAR) FROM {name} OFFSET {max(table.rows - 30, 0)}")
        if len(last) > 1 and last[-1][0] in _TOTALS and last.count(last[-1]) == 1:
            self._unload(table)
            raise Refusal("its last row is a total, which would be counted twice. Delete that row")
        table.types = {row[0]: row[1] for row in self.rows(f"DESCRIBE {name}")}

    def among_ids(self, names: frozenset[str]) -> set[str]:
        """The names that are, or that hold between underscores, a value of some id column."""
        if names in self._matches:
            return self._matches[names]
        keys = {name: set(map(folded, [name, *_CODE.findall(name)])) for name in names}
        sought, found = list(set().union(*keys.values()) - {""}), set[str]()
        for table in (table for table in self.tables.values() if table.declared_ids):
            with suppress(Refusal):
                self.load(table)
                for column in table.ids:
                    key = rf"regexp_replace(lower({quoted(column)}::VARCHAR), '[^\pL\pN]', '', 'g')"
                    sql = f"SELECT DISTINCT {key} AS k FROM {quoted(table.name)} WHERE {key} IN "
                    found.update(row[0] for row in self.rows(f"{sql} (SELECT unnest(?))", sought))
        matches = {name for name in names if found & keys[name]}
        # A word such as "ward" is a surname by chance.
        self._matches[names] = {name for name in matches if len(matches) > 2 or not name.isalpha()}
        return self._matches[names]

    def names_that_are_ids(self, table: Table) -> set[str]:
        """Load the table, and find its columns that each stand for a person, as in a matrix."""
        self.load(table)
        numeric = {name for name, kind in table.types.items() if NUMERIC.fullmatch(kind)}
        # A matrix may have the id's name in its corner, above a column of genes.
        if table.ids and not 2 < len(numeric) == len(table.types) - 1:
            return set()
        numbered = 0 if table.ids else sum(sum(map(str.isdigit, name)) > 1 for name in numeric)
        names = self.among_ids(frozenset(table.types))
        # Samples need not be listed in any id column. A year is no sample's number.
        coded = {name for name in numeric if re.search(r"\d{3}", re.sub(_YEAR, "", name))}
        names = names | (coded if len(coded) > 1 and not table.ids else set())
        self.load(table)  # `among_ids` may have unloaded it to make room.
        is_matrix = names & numeric or numbered >= max(10, len(numeric) / 2)
        return names | numeric if is_matrix else names

    @contextmanager
    def undone(self) -> Iterator[None]:
        """Tables that are made or dropped in here are as before afterwards."""
        self.connection.begin()
        try:
            yield
        finally:
            self.connection.rollback()

    @contextmanager
    def limits(self) -> Iterator[None]:
        timer = Timer(self._seconds, self.connection.interrupt)
        timer.start()
        self.deadline = time.monotonic() + self._seconds
        try:
            yield
        except duckdb.InterruptException:
            raise Refusal(self.too_long) from None
        except (duckdb.OutOfMemoryException, MemoryError):
            raise Refusal(f"Stopped: the query needs {self._too_much}.") from None
        finally:
            timer.cancel()
            self.deadline = math.inf


def _connect(gigabytes: float) -> duckdb.DuckDBPyConnection:
    config: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
        "temp_directory": "",  # Nothing spills to disk.
        "memory_limit": f"{gigabytes}GB",
        "threads": min(os.cpu_count() or 1, 8),
    }
    connection = duckdb.connect(config=config)
    connection.execute("SET enable_progress_bar = false")
    return connection


@cache
def _sheets(path: Path, _stamp: tuple[int, ...]) -> list[str]:
    # A workbook that cannot be read is listed, so that loading it gives the reason.
    with suppress(Exception):
        return (path.suffix.lower() == ".xlsx" and sheet_names(path)) or [""]
    return [""]


def _name(*parts: str) -> str:
    return re.sub(r"\W+", "_", " ".join(parts).lower()).strip("_") or "table"


def distinct(names: list[str]) -> list[str]:
    """The names, with a number for each that is empty or repeats another in any letter case."""
    found: dict[str, str] = {}
    for at, name in enumerate(names, 1):
        new, number = name or f"column{at}", 1
        while new.lower() in found:
            new = f"{name or 'column'}_{(number := number + 1)}"
        found[new.lower()] = new
    return list(found.values())


def _reason(error: Exception) -> str:
    """DuckDB's own message quotes the line, so only its number is passed on."""
    if isinstance(error, Refusal):
        return str(error)
    if isinstance(error, UnicodeError) or "Invalid unicode" in str(error):
        return 'it is not UTF-8 text. Save it as "CSV UTF-8"'
    if line := re.search(r"CSV Error on Line: (\d+)", str(error)):
        return f"line {line[1]} has more or fewer cells than the header, or an open quote"
    if "CSV Parser state machine" in str(error):
        return "its lines end in different ways, or a quote is out of place. Save it again"
    return getattr(error, "strerror", None) or "it is damaged, or not in the format of its name"
