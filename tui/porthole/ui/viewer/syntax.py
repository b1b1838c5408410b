"""Colours for JSON, code and diffs. Only the part of a text that is in view is read."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import lru_cache
from operator import attrgetter
from typing import TYPE_CHECKING

from textual.cache import LRUCache
from textual.content import Content, Span

from porthole.models.plain import Json
from porthole.results.content import looks_like_json
from porthole.text import visible
from porthole.ui.verdicts import FAINT

if TYPE_CHECKING:
    from pygments.lexer import Lexer

KEY, STRING, NUMBER, CONSTANT = "$text-primary", "$text-success", "$text-accent", "$text-warning"
_STYLES = {"key": KEY, "string": STRING, "number": NUMBER, "constant": CONSTANT}
_JSON = re.compile(
    r'(?P<key>"(?:[^"\\]|\\.)*+"(?=\s*:))|(?P<string>"(?:[^"\\]|\\.)*+"?)'
    r"|(?P<number>-?\d[\d.eE+-]*)|(?P<constant>true|false|null)"
)
# A longer line is left plain, since each of its rows would mean reading it from its start.
LONGEST_LINE = 2000
MOST_COLOURED = 20_000
ADDED, REMOVED = WHOLE_ROWS = "$text-success on $success 14%", "$text-error on $error 14%"
# By Pygments' kind of token. One that is not here takes the style of the kind above it.
_TOKENS = {
    "Keyword": KEY,
    "Keyword.Constant": CONSTANT,
    "Operator.Word": KEY,
    "Name.Tag": KEY,
    "Name.Builtin": NUMBER,
    "Name.Attribute": NUMBER,
    "Name.Function": CONSTANT,
    "Name.Class": CONSTANT,
    "Name.Decorator": CONSTANT,
    "Literal.String": STRING,
    "Literal.Number": NUMBER,
    "Comment": f"italic {FAINT}",
    "Generic.Inserted": ADDED,
    "Generic.Deleted": REMOVED,
    "Generic.Heading": "bold",
    "Generic.Subheading": NUMBER,
}
# Code is read about this many characters at a time.
BLOCK = 8_000


def value_style(value: Json) -> str:
    if value is None or isinstance(value, bool):
        return CONSTANT
    return STRING if isinstance(value, str) else NUMBER


def coloured(text: str) -> Content:
    """Safe text for a page, whose start is coloured if it is JSON."""
    text = visible(text)
    found = _JSON.finditer(text, 0, MOST_COLOURED) if looks_like_json(text) else ()
    return Content(text, [Span(*match.span(), _STYLES[match.lastgroup or ""]) for match in found])


def json_spans(text: str, start: int, end: int) -> Iterator[Span]:
    """The colours of the line that holds `text[start:end]`."""
    first = text.rfind("\n", max(start - LONGEST_LINE, 0), start) + 1
    if start - first <= LONGEST_LINE:
        line = text[first : end + LONGEST_LINE].partition("\n")[0]
        if len(line) <= LONGEST_LINE:
            for match in _JSON.finditer(line):
                yield Span(
                    first + match.start(), first + match.end(), _STYLES[match.lastgroup or ""]
                )


@lru_cache(maxsize=64)
def _lexer(language: str) -> "Lexer | None":
    from pygments import lexers, util

    # By file name, Pygments takes SQL for Microsoft's dialect.
    name = "sql" if language.endswith(".sql") else language
    try:
        return (lexers.get_lexer_for_filename if "." in name else lexers.get_lexer_by_name)(name)
    except util.ClassNotFound:
        return None


@lru_cache(maxsize=256)
def _token_style(kind: tuple[str, ...]) -> str:
    return _TOKENS.get(".".join(kind)) or (_token_style(kind[:-1]) if kind else "")


def code(text: str, language: str, offset: int = 0) -> list[Span]:
    """The colours of a short text. `language` is a language's name or a file's."""
    lexer, text = _lexer(language.strip()), text[:MOST_COLOURED]
    if lexer is None or max(map(len, text.split("\n"))) > LONGEST_LINE:
        return []
    return [
        Span(offset + at, offset + min(at + len(piece), len(text)), style)
        for at, kind, piece in lexer.get_tokens_unprocessed(f"{text}\n")
        if at < len(text) and (style := _token_style(kind))
    ]


def block_start(text: str, number: int, size: int) -> int:
    """Where to cut a text so that its blocks stand alone: between paragraphs, or else lines."""
    at = number * size
    if not 0 < at < len(text):
        return min(at, len(text))
    near = text[at : at + size // 2]
    found = re.search(r"\n\r?\n(?=\S)", near) or re.search("\n", near)
    return at + (found.end() if found else 0)


class Code:
    """The colours of a text of any length, worked out a block at a time."""

    def __init__(self, text: str, language: str) -> None:
        self._text, self._language = text, language
        self._blocks: LRUCache[int, list[Span]] = LRUCache(8)
        self.spans(0, 0)

    def spans(self, start: int, end: int) -> list[Span]:
        text, number = self._text, start // BLOCK
        number -= start < block_start(text, number, BLOCK)
        if (found := self._blocks.get(number)) is None:
            first, last = (block_start(text, each, BLOCK) for each in (number, number + 1))
            found = self._blocks[number] = code(text[first:last], self._language, first)
        low = bisect_right(found, start, key=attrgetter("end"))
        return found[low : bisect_left(found, end, key=attrgetter("start"))]
