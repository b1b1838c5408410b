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
        # About the current call.
        self.files_read: set[Path] = set()
        self.ids_in_columns = False
        self.is_wanted = False

    def rows(self, sql: str, *parameters: object) -> list[Any]:
        return self.connection.execute(sql, parameters).fetchall()

    def preload(self) -> None:
        """Load the smaller files, until the first call comes."""
        self.refresh()
        size = 0
        for table in sorted(self.tables.values(), key=lambda table: table.stamp):
            if self.is_wanted or (size := size + table.stamp[0]) > PRELOADED_BYTES:
                break
            with suppress(Refusal):
                self.load(table)

    def refresh(self) -> None:
        """Look for new, changed and removed files."""
        found: list[Table] = []
        for path in sorted({path for source in self._sources for path in source.files()}):
            over = [source for source in self._sources if path.is_relative_to(source.path)]
            ids = [name for source in over for name in source.ids]
            with suppress(FileNotFoundError):
                stat = path.stat()
                stamp = stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino
                for sheet in (sheets := _sheets(path, stamp)):
                    name = _name(SUFFIX.sub("", path.name), sheet if len(sheets) > 1 else "")
                    found.append(
                        Table(name, path, sheet, stamp, ids, max(s.min_group for s in over))
                    )
        # Files of one name are told apart by their folders, or else by their formats.
        homes = Counter((table.name, table.path.parent) for table in found)
        counts = Counter(table.name for table in found)
        for table in (table for table in found if counts[table.name] > 1):
            here = homes[table.name, table.path.parent] > 1
            parts = (
                (table.name, table.path.suffix) if here else (table.path.parent.name, table.name)
            )
            table.name = _name(*parts)
        old, self.tables = self.tables, {}
        for table, name in zip(found, distinct([table.name for table in found]), strict=True):
            table.name = name
            self.tables[name] = old.pop(name) if old.get(name) == table else table
        for table in old.values():
            self._unload(table)

    def load(self, table: Table, keep: Collection[Table] = ()) -> None:
        """If memory runs out, the other tables make room, except those to `keep`."""
        try:
            if not table.types:
                self._read(table)
        except (duckdb.OutOfMemoryException, MemoryError):
            if not (others := [it for it in self.tables.values() if it.types and it not in keep]):
                raise Refusal(f"{table.name} needs {self._too_much}.") from None
            for other in others:
                self._unload(other)
            self.load(table, keep)
        except Exception as error:
            raise Refusal(f"The file of {table.name} cannot be read: {_reason(error)}.") from None

    def _unload(self, table: Table) -> None:
        self.connection.execute(f"DROP TABLE IF EXISTS {quoted(table.name)}")
        table.types = {}

    def _read(self, table: Table) -> None:
        def copy(sql: str) -> None:
            self._unload(table)
            stream = self._reader.sql(sql).__arrow_c_stream__()
            self.connection.from_arrow(stream).create(quoted(table.name))

        if (suffix := table.path.suffix.lower()) == ".parquet":
            sql = f"FROM read_parquet({file_literal(table.path)}, hive_partitioning = false)"
            header = names = self._reader.sql(sql).columns
            copy(sql)
        else:
            is_book = suffix == ".xlsx"
            cells = (
                read_sheet(table.path, table.sheet, self._reader)
                if is_book
                else read_text(table.path)
            )
            header, columns = cells.header, Columns(cells, table.declared_ids, self._reader)
            names = distinct(
                [" ".join(it.split()) or f"column{at}" for at, it in enumerate(header, 1)]
            )
            try:
                copy(columns.select(names))
            except duckdb.InvalidInputException:
                columns.narrow()
                copy(columns.select(names))
            table.doubts = {names[at]: doubt for at, doubt in columns.doubts.items()}
        named = list(zip(names, map(folded, header), strict=True))
        table.ids = [name for id in table.declared_ids for name, key in named if key == id]
        people = f"count(DISTINCT {quoted(table.ids[0])})" if table.ids else "count(*)"
        ((table.rows, count),) = self.rows(f"SELECT count(*), {people} FROM {quoted(table.name)}")
        table.one_row_each = count == table.rows
        types = {row[0]: row[1] for row in self.rows(f"DESCRIBE {quoted(table.name)}")}
        first = (
            f"SELECT lower(#1::VARCHAR) FROM {quoted(table.name)} OFFSET {max(table.rows - 30, 0)}"
        )
        if (last := [cell for (cell,) in self.rows(first)])[1:] and last[-1] in _TOTALS - {
            *last[:-1]
        }:
            self._unload(table)
            raise Refusal("its last row is a total, which would be counted twice. Delete that row")
        table.types = types

    def among_ids(self, names: Collection[str]) -> set[str]:
        """The names that hold a value of some table's id columns, whole or between underscores."""
        parts = {name: {name, *name.split("_")} for name in names}
        sought = list({folded(part) for own in parts.values() for part in own} - {""})
        found: set[str] = set()
        for table in (table for table in self.tables.values() if table.declared_ids):
            with suppress(Refusal):
                self.load(table)
                for column in table.ids:
                    key = rf"regexp_replace(lower({quoted(column)}::VARCHAR), '[^\pL\pN]', '', 'g')"
                    sql = f"SELECT DISTINCT {key} AS k FROM {quoted(table.name)} WHERE {key} IN "
                    found.update(row[0] for row in self.rows(f"{sql} (SELECT unnest(?))", sought))
        return {name for name, own in parts.items() if found & set(map(folded, own))}

    def names_that_are_ids(self, table: Table) -> set[str]:
        """Load the table, and find its columns that each stand for a person, as in a matrix."""
        self.load(table)
        if table.ids:
            return set()
        numeric = [name for name, kind in table.types.items() if NUMERIC.fullmatch(kind)]
        numbered = sum(sum(map(str.isdigit, name)) > 1 for name in numeric)
        names = self.among_ids(list(table.types))
        self.load(table)
        is_matrix = names & set(numeric) or numbered >= max(10, len(numeric) / 2)
        return names | set(numeric) if is_matrix else names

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
    off = (
        "autoinstall_known_extensions",
        "autoload_known_extensions",
        "python_enable_replacements",
    )
    # Without a temporary folder, nothing spills to disk.
    limits = {"temp_directory": "", "memory_limit": f"{gigabytes}GB"}
    threads = min(os.cpu_count() or 1, 8)
    connection = duckdb.connect(config={**dict.fromkeys(off, False), **limits, "threads": threads})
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
    """The names, with a number after each that repeats an earlier one in any letter case."""
    found: dict[str, str] = {}
    for name in names:
        new, number = name, 1
        while new.lower() in found:
            new = f"{name}_{(number := number + 1)}"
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
