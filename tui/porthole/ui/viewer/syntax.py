"""Colours for JSON, code and diffs. Only the part of a text that is in view is read."""

import re
from bisect import bisect_left, bisect_right
from functools import lru_cache
from operator import attrgetter
from typing import TYPE_CHECKING

from textual.content import Content, Span

from porthole.results.content import looks_like_json
from porthole.text import visible
from porthole.ui.verdicts import FAINT
from porthole.ui.word_wrap import Blocks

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
ADDED, REMOVED = "$text-success on $success 14%", "$text-error on $error 14%"
# A row that starts in one of these styles has it across the whole view.
WHOLE_ROWS = (ADDED, REMOVED)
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


def coloured(text: str) -> Content:
    """Safe text for a page, whose start is coloured if it is JSON."""
    text = visible(text)
    return Content(text, _json(text[:MOST_COLOURED], 0) if looks_like_json(text) else [])


def json_spans(text: str, start: int, end: int) -> list[Span]:
    """The colours of the line that holds `text[start:end]`."""
    first = text.rfind("\n", max(start - LONGEST_LINE, 0), start) + 1
    if start - first > LONGEST_LINE:
        return []
    line = text[first : end + LONGEST_LINE].partition("\n")[0]
    return _json(line, first) if len(line) <= LONGEST_LINE else []


def _json(text: str, offset: int) -> list[Span]:
    return [
        Span(offset + match.start(), offset + match.end(), _STYLES[match.lastgroup or ""])
        for match in _JSON.finditer(text)
    ]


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


class Code(Blocks[Span]):
    """The colours of a text of any length."""

    def __init__(self, text: str, language: str) -> None:
        super().__init__(text, BLOCK)
        self._language = language
        # This loads the lexer.
        self.block(0)

    def read(self, start: int, end: int) -> list[Span]:
        return code(self.text[start:end], self._language, start)

    def spans(self, start: int, end: int) -> list[Span]:
        found = self.block(self.number_at(start))
        low = bisect_right(found, start, key=attrgetter("end"))
        return found[low : bisect_left(found, end, key=attrgetter("start"))]
