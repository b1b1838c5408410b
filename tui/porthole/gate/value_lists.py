"""Find the values of a rule with `values` in text.

A text is cut into pieces: runs of letters, and runs of digits. Each piece is looked up, and then
each run of pieces for as long as some listed value starts with it.
"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import accumulate, compress
from pathlib import Path

from porthole.config.files import state_folder
from porthole.config.settings import Rule
from porthole.errors import UsageError
from porthole.gate.id_columns import heading
from porthole.gate.tokens import is_common, words
from porthole.gate.value_index import DECIMAL, ValueIndex, keys_of
from porthole.models.delimited import SEPARATORS
from porthole.models.normalise import DATES, DISTINCT_DIGITS, folded, respelled
from porthole.models.readable import Span, decodings

# In a script without capitals, words may be written without spaces, so each letter is a piece.
_CASED = r"[^\W\d_\u0590-\u1dff\u2000-\U0010ffff]"
_PIECE = rf"(\d+|{_CASED}+(?:[\u0300-\u036f]+{_CASED}*)*|[^\W_])"
_WINDOW, _OVERLAP = 1 << 18, 1 << 10
_PERSON = "patient|subject|participant|person|donor|mrn"


class ValueList:
    """Finds whole values, in any letter case and with the usual separators between their parts."""

    def __init__(self, rule: Rule, folder: Path) -> None:
        self.index = ValueIndex(rule, folder)
        self._of_people = rule.of_people

    def spans(self, text: str) -> Iterator[Span]:
        return (span for span, key in self._found(text) if self._is_meant(text, *span, key))

    def rows_with(self, values: Iterable[str]) -> list[list[str]]:
        """The listed cells of the rows that hold these values, and of others with their main id."""
        texts = [each.text for each in decodings("\n\n".join(values))]
        rows = self.index.rows_with({key for text in texts for _, key in self._found(text)})
        more = self.index.rows_with(keys_of({row[0] for row in rows}))
        return list(map(list, dict.fromkeys(map(tuple, [*rows, *more]))))

    def _found(self, text: str) -> Iterator[tuple[Span, str]]:
        text, start = text.replace("\0", "\2").replace("\1", "\2"), 0
        while start < len(text):
            end = _edge(text, start + _WINDOW)
            window = text[start : _edge(text, end + _OVERLAP)]
            for (first, last), key in self._in_window(window):
                if start + first < end:
                    yield (start + first, start + last), key
            start = end

    def _in_window(self, text: str) -> Iterator[tuple[Span, str]]:
        if self.index.has_dates and (dates := list(respelled(text, DATES))):
            listed = self.index.look_up({form for _, forms in dates for form in forms})[0]
            yield from ((span, form) for span, forms in dates for form in forms if form in listed)
        parts = re.split(_PIECE, text)
        offsets = list(accumulate(map(len, parts)))
        starts, ends = offsets[:-1:2], offsets[1::2]
        runs, firsts, more = parts[1::2], list(range(len(ends))), 0
        while runs:
            written = list(set(runs))
            keys = dict(zip(written, keys_of(written), strict=True))
            if more == 1:
                keys |= {each: each for each in filter(re.compile(DECIMAL).fullmatch, written)}
            listed, going_on = self.index.look_up(set(keys.values()))
            hits = {each for each, key in keys.items() if key in listed}
            for first in compress(firsts, map(hits.__contains__, runs)) if hits else ():
                start, end = starts[first], ends[first + more]
                yield (start, end), keys[text[start:end]]
            alive = {each for each, key in keys.items() if key in going_on}
            more += 1
            firsts = [
                at
                for at in compress(firsts, map(alive.__contains__, runs))
                if at + more < len(ends)
            ]
            runs = [text[starts[at] : ends[at + more]] for at in firsts]

    def _is_meant(self, text: str, start: int, end: int, key: str) -> bool:
        """Whether these characters stand for the value, and are not part of something else."""
        written = text[start:end]
        if len(key) < DISTINCT_DIGITS and key.isascii():
            around = text[max(start - 1, 0) : start] + text[end : end + 1]
            if re.search(rf"\d|{_CASED}", around):
                return False
        if written.isdigit() and _in_decimal(text, start, end):
            return False
        if not self._of_people:
            return True
        number = key.removeprefix("x").replace(".", "")
        if re.fullmatch(rf"[1-9]\d{{,{self.index.count_digits - 1}}}|(?:19|20)\d\d", number):
            return written.isdigit() and self._is_labelled(text, start)
        return not (written.isalpha() and is_common(key)) or _is_name(text, start, end)

    def _is_labelled(self, text: str, start: int) -> bool:
        """Whether a number follows an id's name or a word for a person, or is in an id column."""
        label = re.search(
            r"""([^\W\d][\w ]*)["']?[ :=#]{1,3}["']?$""", text[max(start - 60, 0) : start]
        )
        columns = self.index.columns
        if label:
            name = heading(label[1])
            return name in columns or bool(
                re.search(rf"\b({'|'.join([_PERSON, *columns])})( ids?| no)?$", name)
            )
        line = text[max(start - 2000, 0) : start].rpartition("\n")[2]
        return any(
            line.count(separator) == place and not line.rpartition(separator)[2].strip(' "')
            for separator, place in _id_places(text, tuple(columns))
        )


@lru_cache(maxsize=1)
def _id_places(text: str, columns: tuple[str, ...]) -> set[tuple[str, int]]:
    """Where the tables in a text have those columns: each separator, and how many come before."""
    headers = re.findall(r"(?m)^[^\n\d][^\n]*[,\t;|][^\n]*$(?<![\d.])", text[:_WINDOW])[:200]
    return {
        (separator, place)
        for header in headers
        for separator in SEPARATORS
        for place, cell in enumerate(header.split(separator))
        if separator in header and heading(cell) in columns
    }


def value_list(rule: Rule) -> ValueList:
    """The rule's values as its tables hold them now. Raises UsageError if they cannot be read."""
    listed = _opened(rule, bool(rule.source), state_folder())
    try:
        listed.index.refresh()
    except UsageError as error:
        what = (
            "The ids of private data" if rule.of_people else f'The values of the rule "{rule.name}"'
        )
        raise UsageError(f"{what} cannot be used: {error}") from None
    return listed


@lru_cache(maxsize=32)
def _opened(rule: Rule, has_source: bool, folder: Path) -> ValueList:
    """`has_source` only keys the cache: rules that differ in nothing but their source are equal."""
    return ValueList(rule, folder)


def _edge(text: str, position: int) -> int:
    """The next place where no piece is cut in two."""
    gap = re.compile(r"\W").search(text, position)
    return gap.start() if gap else len(text)


def _is_name(text: str, start: int, end: int) -> bool:
    """Whether an everyday word is written as a name. "List the files" only opens a sentence."""
    opens = re.search(r'(?:^|[.?!] |[\n"])$', text[max(start - 3, 0) : start])
    is_sentence = opens and re.match(r" [a-z]", text[end : end + 2])
    return text[start].isupper() and (not is_sentence or folded(text[start:end]) in words("names"))


def _in_decimal(text: str, start: int, end: int) -> bool:
    """Whether these digits are part of a measurement. pandas writes the id 7 as 7.0."""
    return bool(
        re.search(r"\d\.$", text[max(start - 2, 0) : start])
        or re.match(r"\.(?!0(?!\d))\d", text[end : end + 3])
    )
