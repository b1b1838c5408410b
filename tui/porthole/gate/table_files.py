"""Find the CSV, TSV, Parquet and xlsx files at or under a path, and read their rows as text."""

import csv
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import TypeVar

from porthole.errors import UsageError
from porthole.models.delimited import HEADER_LINES, Row, header_of, read_table

SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", ".xlsx")
# A folder's time of change may be this coarse, so a younger listing is not reused.
_CLOCK_SECONDS = 2
# For each folder: when it had last changed, its tables, and the folders in it.
_listings: dict[str, tuple[int, list[str], list[str]]] = {}

# Whether a cell is a heading that is looked for. It tells the header from a title above it.
IsHeading = Callable[[str], object]
Item = TypeVar("Item")


def table_files(path: Path, most_folders: int | None = None) -> list[str]:
    """The file itself, or the tables under a folder. Hidden ones are passed over."""
    found: list[str] = []
    try:
        path.stat()
        if not path.is_dir():
            if not path.is_file():
                raise UsageError(f"{path} is not a regular file.")
            return [str(path)]
        folders, seen = [str(path)], set()
        # The list grows as folders are found inside it.
        for folder in islice(folders, most_folders):
            state = os.stat(folder)  # noqa: PTH116
            # A link may lead back to a folder above it.
            if (state.st_dev, state.st_ino) not in seen:
                seen.add((state.st_dev, state.st_ino))
                version, tables, inner = _listings.get(folder, (0, [], []))
                if version != state.st_ctime_ns:
                    is_settled = time.time() - state.st_ctime > _CLOCK_SECONDS
                    tables, inner = _listing(folder)
                    _listings[folder] = (state.st_ctime_ns if is_settled else 0), tables, inner
                found += tables
                folders += inner
    except OSError as error:
        raise UsageError(f"Cannot read {error.filename}: {error.strerror}.") from None
    return sorted(found)


def _listing(folder: str) -> tuple[list[str], list[str]]:
    tables, folders = [], []
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.startswith((".", "~$", "lost+found")):
                continue
            if entry.is_dir():
                folders.append(entry.path)
            elif entry.name.lower().endswith(SUFFIXES) and entry.is_file():
                tables.append(entry.path)
    return tables, folders


def read_tables(file: str, is_heading: IsHeading | None) -> Iterator[Iterator[Row]]:
    """Each table in a file: its header, and then its rows. They raise UsageError as they are read.

    Without `is_heading`, a text file has no header, and each of its lines is a row of one cell.
    """
    name = file.lower()
    if name.endswith(".xlsx"):
        for rows in _explained(file, _sheets(file)):
            yield _explained(file, _below_titles(rows, is_heading) if is_heading else rows)
    else:
        yield _explained(
            file, _parquet(file) if name.endswith(".parquet") else _text(file, is_heading)
        )


def _explained(file: str, items: Iterator[Item]) -> Iterator[Item]:
    try:
        yield from items
    except UnicodeError:
        raise UsageError(f"{file} is not UTF-8 text. Save it as CSV in UTF-8.") from None
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror or 'it is damaged'}.") from None
    except csv.Error as error:
        raise UsageError(f"{file} cannot be read as a table: {error}.") from None
    except Exception as error:
        # The libraries raise many kinds. Their words may quote a cell, so they are left out.
        raise UsageError(f"{file} cannot be read as a table ({type(error).__name__}).") from None


def _text(file: str, is_heading: IsHeading | None) -> Iterator[Row]:
    import gzip

    opener = gzip.open if file.lower().endswith(".gz") else open
    with opener(file, "rt", encoding="utf-8-sig") as text:
        first = text.readline()
        if "\0" in first:
            raise UnicodeError
        lines = chain([first], text)
        yield from read_table(lines, is_heading) if is_heading else ([line] for line in lines)


def _parquet(file: str) -> Iterator[Row]:
    import glob

    import duckdb

    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        cells = database.execute(
            "SELECT coalesce(columns(*)::VARCHAR, '') FROM read_parquet(?, hive_partitioning = 0)",
            [glob.escape(file)],
        )
        yield [column[0] for column in cells.description]
        while rows := cells.fetchmany(2048):
            yield from map(list, rows)


def _sheets(file: str) -> Iterator[Iterator[Row]]:
    from openpyxl import load_workbook

    with closing(load_workbook(file, read_only=True, data_only=True)) as book:
        for sheet in book.worksheets:
            # Some programs write a wrong size, which would cut the sheet short.
            sheet.reset_dimensions()
            rows = sheet.iter_rows(values_only=True)
            yield (["" if cell is None else str(cell) for cell in row] for row in rows)


def _below_titles(rows: Iterable[Row], is_heading: IsHeading) -> Iterator[Row]:
    rows = filter(any, rows)
    if first := list(islice(rows, HEADER_LINES)):
        yield from chain(first[header_of(first, is_heading) :], rows)
