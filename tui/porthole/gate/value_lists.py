"""Read the file of a rule with `values`, and find those values in text."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Iterator
from functools import lru_cache
from pathlib import Path

import ahocorasick

from porthole.config.files import read_text, stamp
from porthole.config.settings import Rule
from porthole.errors import UsageError
from porthole.models.delimited import SEPARATORS, read_table
from porthole.models.normalise import DATES, folded, respelled, standard_forms, without_padding

# How tables say that a cell is empty.
_MISSING = {"", "na", "n a", "nan", "null", "none"}
# A value this long also counts where letters run into its digits, as in MRN4471902.
_DISTINCT = 6
# A cell that starts with three parts, as a date does. An id such as S-01-02-03 is none.
_LIKE_A_DATE = r"\s*(\d{1,4}[-./ ]+\w+|[A-Za-z]{3,9}\.? \d{1,2}\w{,2})[-./, ]+\d{1,4}"


class _Folding(dict[int, str]):
    """For `str.translate`: lower case without accents, and a space for anything between words."""

    def __missing__(self, code: int) -> str:
        base = folded(chr(code))[:1] or " "
        # Other scripts' syllables decompose too, and would become alike.
        letter = base if base.isascii() else chr(code).lower()[0]
        self[code] = letter if letter.isalnum() else " "
        return self[code]


_FOLDING = _Folding()


class ValueList:
    """Finds whole values, in any letter case and with any separators between their parts."""

    def __init__(self, values: set[str], dates: Collection[str] = ()) -> None:
        self._dates = dates
        self._automaton = ahocorasick.Automaton(ahocorasick.STORE_INTS)
        for value in (*values, *dates):
            for spelling in _spellings(value):
                # Spaces round a short value keep it from being tried inside every longer word.
                padded = len(spelling) < _DISTINCT and spelling.isascii()
                word = f" {spelling} " if padded else spelling
                self._automaton.add_word(word, len(spelling) * 2 + padded)
        self._automaton.make_automaton()

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        if self._dates:
            for span, forms in respelled(text, DATES):
                if any(form in self._dates for form in forms):
                    yield span
        plain = f" {text.translate(_FOLDING)} "
        for last, code in self._automaton.iter(plain):
            length, padded = divmod(code, 2)
            end = last - padded
            start = end - length
            if _runs_on(plain[start], plain[start + 1]) or _runs_on(*plain[end : end + 2]):
                continue
            if not (text[start:end].isdigit() and _in_decimal(text, start, end)):
                yield start, end


def value_list(rule: Rule) -> ValueList:
    """The rule's values as its file holds them now. Raises UsageError if they cannot be read."""
    path = Path(rule.values)
    try:
        return _read(path, rule.columns, stamp(path))
    except UsageError as error:
        raise UsageError(f'The values of the rule "{rule.name}" cannot be used: {error}') from None


@lru_cache(maxsize=16)
def _read(path: Path, columns: tuple[str, ...], version: object) -> ValueList:
    if version and not path.is_file():
        raise UsageError(f"{path} is not a regular file.")
    # Texts are searched in this form too.
    text = unicodedata.normalize("NFKC", read_text(path))
    if "\0" in text:
        raise UsageError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.")
    try:
        cells = list(_of_columns(text, columns, path)) if columns else _of_lines(text)
    except csv.Error as error:
        raise UsageError(f"{path} cannot be read as a table: {error}.") from None
    if rounded := re.search(r"(?im)^ *\d[.,]\d+e\+\d+ *$", "\n".join(cells)):
        raise UsageError(
            f"{path} holds {rounded[0].strip()}, a spreadsheet's rounding of a long id. Save that"
            " column as text."
        )
    values = {cell.translate(_FOLDING).strip() for cell in cells} - _MISSING
    if not values:
        raise UsageError(f"{path} holds no value.")
    dated = [cell for cell in cells if re.match(_LIKE_A_DATE, cell)]
    return ValueList(values, standard_forms("\n|\n".join(dated), DATES))


def _of_lines(text: str) -> list[str]:
    """Each line. If a line holds several cells, each of them too."""
    return [*text.splitlines(), *re.split(f"[\r\n{SEPARATORS}]", text)]


def _of_columns(text: str, columns: tuple[str, ...], path: Path) -> Iterator[str]:
    """The cells below the first line that names every column."""
    wanted = [_heading(column) for column in columns]
    rows = read_table(io.StringIO(text, newline=None), lambda cell: _heading(cell) in wanted)
    header = [_heading(cell) for cell in next(rows, [])]
    # The line's own cells are not quoted: it may be a patient's row.
    if names := " and ".join(f'"{each}"' for each in columns if _heading(each) not in header):
        raise UsageError(f"{path} has no header line with {names}.")
    places = [place for place, heading in enumerate(header) if heading in wanted]
    return (row[place] for row in rows for place in places if place < len(row))


def _heading(cell: str) -> str:
    return " ".join(cell.translate(_FOLDING).split())


def _spellings(value: str) -> set[str]:
    """A folded value, and what R, pandas and spreadsheets make of it."""
    if value.isalnum() and not value[0].isdigit():
        return {value}
    parts = value.split()
    spellings = {value, " ".join(parts)}
    if not value.replace(" ", "").isalpha():
        spellings.add("".join(parts))
    elif len(parts) == 2:
        # A name, in either order, with or without a comma.
        spellings |= {gap.join(order) for gap in (" ", "  ") for order in (parts, parts[::-1])}
    if value[0].isdigit():
        spellings.add(f"x{value}")
        if number := without_padding(value.removesuffix(" 0")):
            spellings.add(number)
    return spellings


def _runs_on(first: str, second: str) -> bool:
    """Whether two neighbouring characters belong to one number, or to one word."""
    return (first.isdigit() and second.isdigit()) or (first.islower() and second.islower())


def _in_decimal(text: str, start: int, end: int) -> bool:
    """Whether these digits are part of a measurement. pandas writes the id 7 as 7.0."""
    return bool(
        re.search(r"\d\.$", text[max(start - 2, 0) : start])
        or re.match(r"\.(?!0(?!\d))\d", text[end : end + 3])
    )
