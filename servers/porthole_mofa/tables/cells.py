"""What a cell's text means: a missing value, a number, or a word."""

import math
import re
import unicodedata
from collections.abc import Iterable

from porthole_mofa.errors import MofaError

# "None" is left out: it is a real level of columns such as treatment.
# -2147483648 is how R's missing integer arrives in a model file.
DASHES = frozenset("-–—−")
MISSING = DASHES | (
    {"", "na", "n/a", "#n/a", "<na>", "nan", "null", ".", "?", "-2147483648"}
    | {"[not available]", "[not applicable]", "[not evaluated]", "[unknown]"}
)
_EITHER_MARK = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_NUMBER = {
    mark: re.compile(
        rf"[+-]?(?:[1-9]\d{{0,2}}(?:[{grouping} '’]\d{{3}})+|\d+|(?=[{mark}]\d))"
        rf"(?:[{mark}]\d*)?(?:[eE][+-]?\d+)?"
    )
    for mark, grouping in ((".", ","), (",", "."))
}


def is_missing(cell: str) -> bool:
    """Whether it stands for no value among numbers. Among words, some of these are groups."""
    return cell.strip().casefold() in MISSING


def plain(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).strip().replace("−", "-")


def number(cell: str, decimal: str) -> float | None:
    """The cell's value: NaN if it is missing, None if it is not a finite number."""
    if is_missing(cell):
        return math.nan
    if not _NUMBER[decimal].fullmatch(text := plain(cell)):
        return None
    value = float(re.sub(rf"[^\deE+\-{decimal}]", "", text).replace(",", "."))
    return value if math.isfinite(value) else None


def is_text(cell: str) -> bool:
    return all(number(cell, mark) is None for mark in _NUMBER)


def decimal_mark(cells: Iterable[tuple[str, str]], separator: str) -> str:
    """The mark shown by the first of these (place, cell) pairs that can be read only one way."""
    doubtful = None
    for place, cell in cells:
        if _EITHER_MARK.fullmatch(text := plain(cell)):
            # A point is in doubt only where the separator hints at a decimal-comma locale.
            if "," in text or separator == ";":
                doubtful = doubtful or (place, text)
        elif len(marks := [mark for mark in _NUMBER if _NUMBER[mark].fullmatch(text)]) == 1:
            return marks[0]
    if doubtful:
        raise MofaError(
            f"{doubtful[0]} could hold a decimal or a number of thousands. "
            "Say which mark is the decimal one, with `--decimal .` or `--decimal ,`.",
            f"The cell is {doubtful[1]!r}.",
        )
    return "."
