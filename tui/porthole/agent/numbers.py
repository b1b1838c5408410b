"""Find the numbers that the model typed and that are in nothing it was given.

Porthole makes no claim about the others: a number may be in a result and still be the wrong one.
"""

import re
from bisect import bisect_left
from collections.abc import Collection, Iterator
from math import inf, ulp

from porthole.agent.events import Mark, MarkKind

_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻−⁺", "0123456789--+")
_NUMBER = r"""
    (?P<sign>(?<![\w%)])[-−])?
    (?P<digits>(?:[1-9]\d{0,2}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<![\w.])\.\d+)
    (?:(?:[eE]|\ ?[×x*]\ ?10(?:\^|(?=[⁰¹²³⁴-⁹⁻])))
       (?P<power>[-−+]?\d{1,3}|⁻?[⁰¹²³⁴-⁹]{1,3}))?
    (?P<percent>\ ?%)?
"""
_IN_ANSWER = re.compile(
    rf"""^[\ \t\#>*]*\d{{1,2}}[.)](?=[\ *]) | ^\|\ *\d{{1,2}}\ *(?=\|)  # an item's or row's number
    | \[(?:masked|secret|withheld|result):[^\]\n]{{1,500}}\]
    | [^\W\d](?:[\w-]|(?<=\d)\.\d)*  # a name, such as IL-6
    | 95\ ?%(?=\ (?:CI|confidence)) | {_NUMBER}""",
    re.VERBOSE | re.MULTILINE,
)
_IN_RESULT = re.compile(_NUMBER, re.VERBOSE)


class KnownNumbers:
    """Those in the texts that the model was given. A text is read when an answer first needs it."""

    def __init__(self) -> None:
        self._unread: list[str] = []
        self._sorted: list[float] = []

    def add(self, *texts: str) -> None:
        self._unread += texts

    def unsupported(self, answer: str) -> list[Mark]:
        """A mark for each number that no known one rounds to, in order."""
        numbers = [match for match in _IN_ANSWER.finditer(answer) if match["digits"]]
        if numbers and self._unread:
            found = {value for text in self._unread for value in _values_in(text)}
            self._sorted += [value for value in found if not self._has(value, value)]
            self._sorted.sort()
            self._unread.clear()
        return [
            Mark(*match.span(), MarkKind.UNSUPPORTED)
            for match in numbers
            if not any(self._has(low, high) for low, high in _ranges(match))
        ]

    def _has(self, low: float, high: float) -> bool:
        at = bisect_left(self._sorted, low)
        return at < len(self._sorted) and self._sorted[at] <= high


def number_spans(answer: str, numbers: Collection[str]) -> list[tuple[int, int]]:
    """Where these numbers stand in the answer."""
    return [m.span() for m in _IN_ANSWER.finditer(answer) if m["digits"] and m[0] in numbers]


def _values_in(text: str) -> Iterator[float]:
    for match in _IN_RESULT.finditer(text):
        yield _value(match)
        # In JSON or CSV, 12,345 is two numbers.
        if "," in match["digits"]:
            yield from _values_in(match[0].replace(",", " "))


def _ranges(match: re.Match[str]) -> Iterator[tuple[float, float]]:
    """The values that a number can stand for, as it is written."""
    value, (start, end) = _value(match), match.span()
    decimals = len(match["digits"].partition(".")[2])
    slack = float(f"0.5e{_power(match) - decimals}") + abs(value) * 1e-14
    # The first number of a range takes its percent sign from the second.
    is_percent = match["percent"] or re.match(r"[-–][\d.]+ ?%", match.string[end : end + 20])
    for scale in (1, 0.01) if is_percent else (1,):
        # Without a sign, it may be the size of a negative number.
        for signed in (value,) if match["sign"] else (value, -value):
            yield (signed - slack) * scale, (signed + slack) * scale
    if bound := re.search(r"\S ?([<≤>≥])=? ?\Z", match.string[max(start - 5, 0) : start]):
        yield (ulp(0), value) if bound[1] in "<≤" else (value, inf)


def _power(match: re.Match[str]) -> int:
    return int(match["power"].translate(_SUPERSCRIPTS)) if match["power"] else 0


def _value(match: re.Match[str]) -> float:
    size = float(f"{match['digits'].replace(',', '')}e{_power(match)}")
    return -size if match["sign"] else size
