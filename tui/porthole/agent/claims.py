"""Find the numbers in an answer that appear in no tool result."""

import re
from bisect import bisect_left
from collections.abc import Collection, Iterator

_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻−⁺", "0123456789--+")
_NUMBER = r"""
    (?P<sign>(?<![\w%)])[-−])?
    (?P<digits>(?:[1-9]\d{0,2}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<![\w.])\.\d+)
    (?:(?:[eE]|\ ?[×x*]\ ?10(?:\^|(?=[⁰¹²³⁴-⁹⁻])))
       (?P<power>[-−+]?\d{1,3}|⁻?[⁰¹²³⁴-⁹]{1,3}))?
    (?P<percent>\ ?(?:%|per\ ?cent))?
"""
# Passed over: list markers, addresses, and names such as BRCA1, IL-6 or ENSG00000141510.17.
_IN_ANSWER = re.compile(
    r"^[\ \t#>*]*\d{1,2}[.)](?=[\ *]) | https?://\S+ | [^\W\d](?:[\w-]|(?<=\d)\.\d)* |" + _NUMBER,
    re.VERBOSE | re.MULTILINE,
)
_IN_RESULT = re.compile(_NUMBER, re.VERBOSE)


class Grounds:
    """The numbers that Claude has been given."""

    def __init__(self) -> None:
        self._unread: list[str] = []
        self._values: list[float] = []

    def add(self, text: str) -> None:
        self._unread.append(text)

    def missing(self, answer: str) -> list[str]:
        """The answer's numbers, as written, that no given number rounds to."""
        numbers = list(_numbers(answer))
        if numbers and self._unread:
            self._values += {value for text in self._unread for value in _values(text)}
            self._values.sort()
            self._unread.clear()
        return list(dict.fromkeys(match[0] for match in numbers if not self._supports(match)))

    def _supports(self, match: re.Match[str]) -> bool:
        value = _value(match)
        decimals = len(match["digits"].partition(".")[2])
        slack = float(f"0.5e{_power(match) - decimals}")
        if value < 10 and match[0].isdigit():
            # A small whole number is a count far more often than a rounding.
            slack = 0
        scales = [1.0]
        if match["percent"]:
            scales.append(0.01)
        elif abs(value) < 1 and decimals >= 3:
            scales.append(100)
        # Without a sign, it may be the size of a negative number.
        signs = (1,) if match["sign"] else (1, -1)
        return any(
            self._has(sign * value * scale, slack * scale) for scale in scales for sign in signs
        )

    def _has(self, value: float, slack: float) -> bool:
        slack += abs(value) * 1e-14
        index = bisect_left(self._values, value - slack)
        return index < len(self._values) and self._values[index] <= value + slack


def spans(answer: str, numbers: Collection[str]) -> list[tuple[int, int]]:
    """Where these numbers stand in the answer."""
    return [match.span() for match in _numbers(answer) if match[0] in numbers] if numbers else []


def _numbers(answer: str) -> Iterator[re.Match[str]]:
    return (match for match in _IN_ANSWER.finditer(answer) if match["digits"])


def _values(result: str) -> Iterator[float]:
    for match in _IN_RESULT.finditer(result):
        yield _value(match)
        if "," in match["digits"]:
            # It may as well be a row of a CSV file.
            yield from map(float, match["digits"].split(","))


def _power(match: re.Match[str]) -> int:
    return int(match["power"].translate(_SUPERSCRIPTS)) if match["power"] else 0


def _value(match: re.Match[str]) -> float:
    size = float(f"{match['digits'].replace(',', '')}e{_power(match)}")
    return -size if match["sign"] else size
