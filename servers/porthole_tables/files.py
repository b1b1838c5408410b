"""Finds the table in a CSV, TSV or Excel file, and gives its cells as text."""

import csv
import gzip
import io
import json
import re
import statistics
import warnings
from collections.abc import Container
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from duckdb import DuckDBPyConnection

from porthole_tables.errors import Refusal
from porthole_tables.sources import folded

LOOKAHEAD = 60  # lines that decide the separator and the header
# It takes a JSON list of rows, and gives each as a list of text.
JSON_ROWS = """SELECT unnest(from_json(?, '[["VARCHAR"]]')) AS cells"""


class Cells(NamedTuple):
    header: list[str]
    # The first rows under the header.
    head: list[list[str]]
    # SQL for a table with the text columns c0, c1 and so on.
    sql: str
    separator: str = ""


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def file_literal(path: Path) -> str:
    """DuckDB takes a path for a pattern."""
    return literal(re.sub(r"[*?\[]", r"[\g<0>]", str(path)))


def read_text(path: Path, ids: Container[str]) -> Cells:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig", newline="") as text:
        lines = list(islice(text, LOOKAHEAD))

    def agreeing(separator: str) -> int:
        widths = [len(row) for row in csv.reader(lines, delimiter=separator) if len(row) > 1]
        return widths.count(_usual(widths))

    csv.field_size_limit(2**30)
    counts = {separator: agreeing(separator) for separator in "\t;|,"}
    # Decimal commas and titles fit the comma too, so it comes last.
    best = max(counts.values())
    separator = next(mark for mark, count in counts.items() if count >= 0.9 * best) if best else ","
    reader = csv.reader(lines, delimiter=separator)
    line, header, head = _find_header([(reader.line_num, row) for row in reader], ids)
    columns = ", ".join(f"c{at}: 'VARCHAR'" for at in range(len(header)))
    sql = (
        f"read_csv({file_literal(path)}, auto_detect = false, header = false, skip = {line}, "
        f"delim = '{separator}', quote = '\"', escape = '\"', columns = {{{columns}}}, "
        f"hive_partitioning = false, compression = '{'none' if opener is open else 'gzip'}')"
    )
    return Cells(header, head, sql, separator)


def sheet_names(path: Path) -> list[str]:
    """The visible sheets that have two columns and two rows. The others are covers and notes."""

    def is_table(sheet: Any) -> bool:
        rows = islice(sheet.values, LOOKAHEAD)
        return sum(len(row) - row.count(None) > 1 for row in rows) > 1

    return [sheet.title for sheet in _sheets(path) if is_table(sheet)]


def read_sheet(path: Path, name: str, ids: Container[str], reader: DuckDBPyConnection) -> Cells:
    sheet = next(sheet for sheet in _sheets(path) if name in ("", sheet.title))
    rows = [list(map(_cell_text, row)) for row in sheet.rows]
    width = max(map(len, rows), default=0)
    padded = [row + [""] * (width - len(row)) for row in rows[:LOOKAHEAD]]
    line, header, head = _find_header(list(enumerate(padded, 1)), ids)
    reader.execute(f"CREATE OR REPLACE TABLE sheet AS {JSON_ROWS}", [json.dumps(rows[line:])])
    columns = ", ".join(f"cells[{at + 1}] AS c{at}" for at in range(width))
    return Cells(header, head, f"(SELECT {columns} FROM sheet)")


def _sheets(path: Path) -> list[Any]:
    import openpyxl

    # Its warnings are about styles and extensions, which hold no values.
    warnings.filterwarnings("ignore", module="openpyxl")
    book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    for sheet in book.worksheets:
        # Some programs record too small a size, which would cut the table short.
        sheet.reset_dimensions()
    return [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]


def _cell_text(cell: Any) -> str:
    value = cell.value
    if type(value) is int and re.fullmatch("0+", cell.number_format):
        return str(value).zfill(len(cell.number_format))
    text = "" if value is None else str(value)
    return text.removesuffix(" 00:00:00") if isinstance(value, datetime) else text


def _usual(widths: list[int]) -> int:
    return max(statistics.multimode(widths), default=0)


def _find_header(
    rows: list[tuple[int, list[str]]], ids: Container[str]
) -> tuple[int, list[str], list[list[str]]]:
    """The line, the cells and the rows below of the first row that names most columns.

    A `#` may start a comment, the header or a person's id. The name of an id column tells which.
    """
    rows = [(line, [cell.strip() for cell in row]) for line, row in rows if "".join(row).strip()]
    width = _usual([len(row) for _, row in rows])
    used = sum(map(any, zip(*(row for _, row in rows if len(row) == width), strict=True)))
    found = []
    for at, (line, row) in enumerate(rows):
        # R's write.table leaves out the cell above the row names.
        header = ["", *row] if len(row) == width - 1 > 1 and not at and all(row) else row
        if len(header) == width and sum(map(bool, header)) > used / 2:
            found.append((line, header, [row for _, row in rows[at + 1 :]]))
            if not row[0].startswith("#"):
                break
    if not found:
        raise Refusal("it has no header that names its columns")
    with_id = [each for each in found if _names_an_id(*each[1:], ids)]
    if len(with_id) == 1:
        return with_id[0]
    if with_id or sum(header[0].startswith("#") for _, header, _ in found) > 1:
        raise Refusal("its first lines start with #, so it is unclear which one is the header")
    return found[0]


def _names_an_id(header: list[str], below: list[list[str]], ids: Container[str]) -> bool:
    """A word that recurs in the rows below, as `patient` may, is a value and no name."""
    values = {cell for row in below if row != header for cell in row}
    return any(folded(cell) in ids and cell not in values for cell in header)
