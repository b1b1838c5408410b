"""Read tables of delimited text: CSV, TSV, and those with semicolons or bars."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice

SEPARATORS = ",\t;|"
# A header is looked for in this many lines, or in fewer if they are long.
HEADER_LINES = 200
_HEADER_CHARACTERS = 1 << 18
# Split at the wrong separator, a line of an omics matrix is one cell.
csv.field_size_limit(1 << 28)

Row = list[str]


def parse_table(text: str, separator: str) -> list[Row] | None:
    """The rows of a text that is nothing but a table, the header first. Otherwise None.

    With bars, a Markdown table is read too. Empty lines are left out, and every cell stays text.
    """
    lines = io.StringIO(text.removeprefix("\ufeff"), newline="")
    rows = _barred(lines) if separator == "|" else csv.reader(lines, delimiter=separator)
    table: list[Row] = []
    try:
        for row in filter(None, rows):
            if table and len(row) != len(table[0]):
                return None
            table.append(row)
    except csv.Error:
        return None
    return table or None


def _barred(lines: Iterable[str]) -> Iterator[Row]:
    """Rows with bars between their cells, without Markdown's rule and outer bars."""
    for line in map(str.strip, lines):
        if line and not re.fullmatch(r"[-+|: ]*--[-+|: ]*|(?:\| ?:?-:? ?)+\|", line):
            cells = re.split(r"(?<!\\)\|", line[1:-1] if line[0] == line[-1] == "|" else line)
            yield [cell.strip().replace("\\|", "|") for cell in cells]


def header_of(rows: Sequence[Row], is_heading: Callable[[str], object]) -> int:
    """Which row is the header: the first with the most expected headings, or else a full one."""
    expected = [sum(map(bool, map(is_heading, row))) for row in rows]
    if any(expected):
        return expected.index(max(expected))
    # A title is narrower than the table, and a header may lack a heading for the row names.
    widths = [sum(map(bool, row)) for row in rows]
    least = max(max(widths) - 1, min(max(widths), 2))
    return next(at for at, width in enumerate(widths) if width >= least)


def read_table(lines: Iterable[str], is_heading: Callable[[str], object]) -> Iterator[Row]:
    """The header of a table as people save it, and then its rows, read as they are needed.

    Titles above the header and empty rows are left out. Raises csv.Error, naming the line.
    """
    lines = iter(lines)
    first: list[str] = []
    for line in islice(lines, HEADER_LINES):
        first.append(line)
        if len(first) > 2 and sum(map(len, first)) > _HEADER_CHARACTERS:
            break
    if not first:
        return
    split = [
        {each: next(csv.reader([line], delimiter=each)) for each in SEPARATORS} for line in first
    ]
    separators = [max(ways, key=lambda each: len(ways[each])) for ways in split]
    at = header_of([ways[each] for ways, each in zip(split, separators, strict=True)], is_heading)
    header = split[at][separators[at]]
    below = [row for ways in split[at + 1 :] if any(row := ways[separators[at]])]
    if len(header) > 1 and below and all(len(row) == len(header) + 1 and row[-1] for row in below):
        # R gives the column of row names no heading.
        header = ["", *header]
    yield header
    reader = csv.reader(chain(first[at + 1 :], lines), delimiter=separators[at], strict=True)
    for row in filter(any, reader):
        if len(header) == 1:
            yield [", ".join(row)]
        elif len(row) > len(header) and any(row[len(header) :]):
            raise csv.Error(
                f"line {at + 1 + reader.line_num} has more cells than the header. Put quotes round"
                " a value that holds the separator"
            )
        else:
            yield row
