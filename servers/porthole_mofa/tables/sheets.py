"""Finds the table in a CSV, TSV, gzip or Excel file, and streams its rows as text."""

import csv
import gzip
import re
import statistics
import warnings
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple, TypeVar
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

from porthole_mofa.errors import MofaError, listing
from porthole_mofa.sources import split_part
from porthole_mofa.tables.cells import is_text

SEPARATORS = "\t;,| "
LOOKAHEAD = 40  # rows that decide the separator and the header
_TYPES = "#q2:types"  # starts the line of column types that QIIME 2 puts under a header
_GEO_LINE = re.compile(r'"?!(?:Series|Sample)_\w+"?([\t;,])')
csv.field_size_limit(2**22)  # One cell of MaxQuant's can list many thousands of ids.

T = TypeVar("T")
Grid = list[list[str]]


class Row(NamedTuple):
    line: int
    cells: list[str]


class Worksheet:
    """A header and the rows under it. A path such as `book.xlsx#RNA` picks a worksheet.

    A GEO series matrix holds two tables: its values, and the lines `about_samples` above them.
    """

    def __init__(self, path: Path, *, about_samples: bool = False) -> None:
        self.path, self._about_samples = path, about_samples
        self.file, self.part = split_part(path)
        self.separator, self.is_geo = "", False
        head = _head(self._filled_rows(), lambda row: row.cells[0])
        if len(head) < 2:
            raise MofaError(f"{path} holds no table: it needs a header and rows under it.")
        plain = [row for row in head if not row.cells[0].startswith("#")]
        width = _usual(len(row.cells) for row in (plain if len(plain) > 1 else head))
        # Marked lines above this one are comments. From here on, a name may start with #.
        self._first_line = plain[1].line if len(plain) > 1 else 0
        full = [row.cells for row in head if len(row.cells) == width]
        used = [at for at in range(width) if any(cells[at].strip() for cells in full)]
        if len(used) < 2:
            raise MofaError(
                f"{path} has one column. Separate its columns by commas, semicolons or tabs."
            )
        self._start, self._end = used[0], used[-1] + 1
        self.header_line, self.header = self._find_header(head, used)

    def place(self, line: int, column: int | None = None) -> str:
        where = f"{self.path}, {'line' if self.separator else 'row'} {line}"
        return where if column is None else f"{where}, column {self._start + column + 1}"

    def rows(self) -> Iterator[Row]:
        """The rows under the header, without empty rows, comments and repeats of the header."""
        for line, cells in self._filled_rows():
            if line <= self.header_line or cells[0] == _TYPES:
                continue
            if line < self._first_line and re.match(r"#(?!\d+$)", cells[0]):
                continue
            if any(map(str.strip, cells[self._end :])):
                raise MofaError(
                    f"{self.place(line)} has {len(cells)} cells, but the header on line "
                    f"{self.header_line} has {self._end}. Quote any value that holds the separator."
                )
            kept = cells[self._start : self._end]
            has_values = any(map(str.strip, kept[1:]))
            if not kept or kept == self.header or (kept[0].startswith("#") and not has_values):
                continue
            if has_values and len(kept) < len(self.header):
                raise MofaError(
                    f"{self.place(line)} has {len(cells)} cells, but the header has "
                    f"{self._end}. The file may be cut short."
                )
            yield Row(line, kept + [""] * (len(self.header) - len(kept)))

    def _find_header(self, head: list[Row], used: list[int]) -> tuple[int, list[str]]:
        def is_full(cells: list[str]) -> bool:
            return len(cells) >= self._end and all(cells[at].strip() for at in used[1:])

        # One marked line can be a header, as in "#OTU ID". cBioPortal has several above its own.
        rows = [row for row in head if row.cells[0] != _TYPES]
        marked = [row for row in rows if row.cells[0].startswith("#") and is_full(row.cells)]
        for at, ((line, cells), below) in enumerate(pairwise(rows)):
            if cells[0].startswith("#") and (len(marked) > 1 or below.cells[0].startswith("#")):
                continue
            # R's write.table leaves out the cell above the row names. A lone cell may be a title.
            is_short = len(cells) == self._end - 1 and not cells[0].startswith("#")
            if is_short and (len(cells) > 1 or _holds_values(rows[at + 1 :])):
                cells = ["", *cells]
            named = sum(at < len(cells) and bool(cells[at].strip()) for at in used)
            if is_full(cells) or named > max(2, len(used) / 2):
                names = [cell.strip() for cell in cells[self._start : self._end]]
                return line, names + [""] * (self._end - self._start - len(names))
        raise MofaError(f"{self.path} has no header that names its {len(used)} columns.")

    def _filled_rows(self) -> Iterator[Row]:
        kind = self.file.suffix.lower()
        if kind in (".xls", ".ods", ".numbers", ".zip", ".parquet", ".rds", ".loom"):
            raise MofaError(f"{self.path}: {kind} files are not read. Save it as .xlsx or CSV.")
        try:
            rows = self._excel_rows if kind in (".xlsx", ".xlsm") else self._text_rows()
            yield from (row for row in rows if any(map(str.strip, row.cells)))
        except UnicodeError as error:
            raise MofaError(
                f'{self.path} is not UTF-8 text. Save it as "CSV UTF-8" or .xlsx; '
                "a gzip file's name must end in .gz."
            ) from error
        except (OSError, EOFError, zlib.error, BadZipFile, ParseError, KeyError) as error:
            reason = getattr(error, "strerror", None) or error
            raise MofaError(f"{self.path} cannot be read: {reason}") from error

    def _text_rows(self) -> Iterator[Row]:
        opener = gzip.open if self.file.suffix.lower() == ".gz" else open
        with opener(self.file, "rt", encoding="utf-8-sig", newline="") as text:
            if not self.separator:
                lines = _head(filter(str.strip, text), lambda line: line.lstrip('"'))
                geo = next(filter(None, map(_GEO_LINE.match, lines)), None)
                unmarked = [line for line in lines if not line.lstrip('"').startswith("#")]
                self.is_geo = bool(geo)
                self.separator = geo[1] if geo else _separator(unmarked or lines)
                text.seek(0)
            reader = csv.reader(text, delimiter=self.separator, skipinitialspace=True)
            try:
                yield from (Row(reader.line_num, cells) for cells in reader if self._wants(cells))
            except csv.Error as error:
                raise MofaError(
                    f"{self.place(reader.line_num)}: {error}. A quote may be left open above it."
                ) from error

    def _wants(self, cells: list[str]) -> bool:
        if not self.is_geo or not cells:
            return True
        return cells[0].startswith("!Sample_") if self._about_samples else cells[0][:1] != "!"

    @cached_property
    def _excel_rows(self) -> list[Row]:
        """Kept, as a worksheet is slow to parse and the table is walked several times."""
        import openpyxl

        # Its warnings are about styles and extensions, which hold no values.
        warnings.filterwarnings("ignore", module="openpyxl")
        book = openpyxl.load_workbook(self.file, read_only=True, data_only=True)
        try:
            for tab in book.worksheets:
                # Some programs record too small a size, which would cut the table short.
                tab.reset_dimensions()
            tabs = [tab for tab in book.worksheets if any(map(any, tab.values))]
            chosen = [tab for tab in tabs if self.part in ("", tab.title)]
            if len(chosen) > 1:  # A cover or a sheet of notes is not a table.
                chosen = [tab for tab in chosen if _is_table(tab.values)]
            if len(chosen) != 1:
                raise MofaError(
                    f"{self.path}: name one worksheet, as in '{self.file.name}#NAME'. "
                    f"Those with data: {listing(tab.title for tab in tabs)}."
                )
            grid = [["" if cell is None else str(cell) for cell in row] for row in chosen[0].values]
        finally:
            book.close()
        width = max(map(len, grid))
        return [Row(line, row + [""] * (width - len(row))) for line, row in enumerate(grid, 1)]


def _head(items: Iterable[T], start: Callable[[T], str]) -> list[T]:
    """The first LOOKAHEAD, not counting the comments among them."""
    found, count = [], 0
    for item in islice(items, 100 * LOOKAHEAD):
        found.append(item)
        if (count := count + (not start(item).startswith("#"))) == LOOKAHEAD:
            break
    return found


def _holds_values(rows: list[Row]) -> bool:
    """Whether the first of these rows of two cells is like the others, and so is no header."""
    first, *rest = (row.cells[-1].strip() for row in rows)
    return len(rows[0].cells) == 2 and bool(first) and (first in rest or not is_text(first))


def _is_table(rows: Iterable[tuple[object, ...]]) -> bool:
    wide = (row for row in rows if sum(cell is not None for cell in row) > 1)
    return len(list(islice(wide, 3))) == 3


def _usual(widths: Iterable[int]) -> int:
    return max(statistics.multimode(widths), default=0)


def _separator(lines: list[str]) -> str:
    """The one that cuts the most lines into the same number of cells.

    csv.Sniffer is misled by titles and decimal commas, and takes seconds on a wide table.
    """

    def agreeing(separator: str) -> list[str]:
        readers = (csv.reader([line], delimiter=separator, skipinitialspace=True) for line in lines)
        try:
            widths = [len(next(reader)) for reader in readers]
        except csv.Error:  # A wide line is one oversized cell under the wrong separator.
            return []
        usual = _usual(widths)
        return [line for line, width in zip(lines, widths, strict=True) if width == usual > 1]

    found = {separator: agreeing(separator) for separator in SEPARATORS}
    best = max(found.values(), key=len)
    # Commas and spaces also occur inside cells, so they must win by more than a short header.
    close = [mark for mark, own in found.items() if len(own) >= 0.7 * len(best)]
    # But a mark that the header lacks is itself inside cells, as in featureCounts' 1;1.
    return next((mark for mark in close if mark in "".join(best[:1])), close[0])
