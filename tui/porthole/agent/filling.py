"""Fill in an answer's references: a number rounded, rows as a table, a picture as a picture.

The outcome is text, with a mark on each value. A table is Markdown, and a picture is a line that
stands in for it. The mark's `form` tells a front end that it can draw them better.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from decimal import ROUND_HALF_UP, Decimal
from math import isfinite
from typing import NamedTuple

from porthole.agent.events import Form, Mark, MarkKind
from porthole.calls.references import MOST_ROWS, REFERENCE, References
from porthole.errors import UsageError
from porthole.gate.media import is_for_user
from porthole.models.plain import Json, JsonObject
from porthole.results.content import cell_text, media, texts
from porthole.results.data import notes_of
from porthole.results.tables import Table, is_number, tables_of
from porthole.text import counted, one_line

MASKED = re.compile(r"\[masked:[\w-]+[:#]\d+\]")
_UNFINISHED = re.compile(r"\[(?:result:[^\[\]\n]{0,500}|[^\[\]\s]{0,300})\Z")
_LONGEST_TEXT, _LONGEST_CELL, _WIDEST_PADDING = 20_000, 300, 40
_MOST_COLUMNS, _MOST_PARTS = 20, 40
# At this depth, an object that is no table is shown as JSON.
_DEEPEST = 4


class _Part(NamedTuple):
    text: str
    form: Form = Form.INLINE
    # A rounded number with all its digits.
    value: str = ""
    is_for_user: bool = False


class Filler:
    """Fills in one answer, as it streams or with its marks. `table` has the placeholders."""

    def __init__(self, table: Mapping[str, str], references: References | None) -> None:
        self._table, self._references = table, references
        self._waiting = ""
        self._text: list[str] = []
        self._length, self._tail, self._after_block = 0, "\n\n", False
        self._marks: list[Mark] = []

    def feed(self, piece: str, *, is_last: bool = False) -> str:
        """The text that can be shown now. An ending that may start a reference waits."""
        text = self._waiting + piece
        unfinished = None if is_last else _UNFINISHED.search(text)
        cut = unfinished.start() if unfinished else len(text)
        self._waiting = text[cut:]
        found = REFERENCE.finditer(text, 0, cut)
        return self.fill(text[:cut], (Mark(*it.span(), MarkKind.HELD) for it in found))[0]

    def fill(self, text: str, marks: Iterable[Mark]) -> tuple[str, list[Mark]]:
        """The text with its values in, and its marks in their new places."""
        self._text, self._marks = [], []
        for piece, mark in pieces(text, marks):
            is_known = mark and self._references and self._references.call_of(piece)
            if mark and is_known and mark.kind is not MarkKind.UNSUPPORTED:
                self._put_value(piece, mark)
            else:
                self._put(_Part(restored(piece, self._table)), mark)
        return "".join(self._text), self._marks

    def _put_value(self, reference: str, mark: Mark) -> None:
        assert self._references
        try:
            call, value = self._references.resolve(reference, for_user=True)
        except UsageError:
            self._put(_Part(reference), Mark(0, 0, MarkKind.UNSUPPORTED))
            return
        name, has_pointer, _ = reference[1:-1].partition("/")
        _, whole = self._references.resolve(f"[{name}]")
        parts = _parts(value, notes=[one_line(note, 1000) for note in notes_of(whole)[:10]])
        if not has_pointer:
            parts = _with_pictures(parts, call.result_or_error, name)
        for part in parts[:_MOST_PARTS]:
            kind = MarkKind.HELD if part.is_for_user else mark.kind
            self._put(part, replace(mark, kind=kind, value=part.value, form=part.form))
        if len(parts) > _MOST_PARTS:
            self._put(_Part(f"… {counted(len(parts) - _MOST_PARTS, 'more field')}"), None)

    def _put(self, part: _Part, mark: Mark | None) -> None:
        """A block is a paragraph of its own, wherever the model put its reference."""
        text, is_block, gap = part.text, part.form is not Form.INLINE, ""
        if self._after_block and not mark:
            text = re.sub(r"\A(\.(?!\S))?\s*", "", text)
        if not text:
            return
        if is_block or self._after_block:
            gap = "\n" * (2 - len(self._tail) + len(self._tail.rstrip("\n")))
        start = self._length + len(gap)
        self._length, self._after_block = start + len(text), is_block
        self._tail = (self._tail + gap + text[-2:])[-2:]
        self._text += [gap, text]
        if mark:
            self._marks.append(replace(mark, start=start, end=self._length))


def restored(text: str, table: Mapping[str, str]) -> str:
    """With the placeholders' values in. Secrets and withheld matches stay as they are."""
    return MASKED.sub(lambda match: table.get(match[0], match[0]), text) if table else text


def pieces(text: str, marks: Iterable[Mark]) -> Iterator[tuple[str, Mark | None]]:
    """The whole text, parted where its marks begin and end."""
    done = 0
    for mark in marks:
        yield text[done : mark.start], None
        yield text[mark.start : mark.end], mark
        done = mark.end
    yield text[done:], None


def rounded(number: float) -> str:
    """To three significant figures, and at least one decimal. A whole number keeps its digits."""
    if isinstance(number, int) or not isfinite(number):
        return str(number)
    if not 1e-4 <= abs(number) < 1e15:
        return f"{number:.3g}"
    # As a reader rounds the digits: in binary, 0.6655 is a little less than that.
    exact = Decimal(repr(number))
    short = exact.quantize(Decimal(10) ** min(exact.adjusted() - 2, -1), ROUND_HALF_UP)
    return repr(number).removesuffix(".0") if short == exact else str(short)


def _parts(value: Json, notes: list[str], name: str = "", depth: int = 0) -> list[_Part]:
    """`notes` go under the first table, since the model may not have seen them."""
    if _is_inline(value):
        text = _inline(value) or "(none)"
        if (more := len(text) - _LONGEST_TEXT) > 0:
            text = f"{text[:_LONGEST_TEXT]}… ({more:,} more characters)"
        if name:
            return [_Part(f"{name}: {text}", Form.PARAGRAPH)]
        # They may say why there is no row.
        under = [_Part("\n".join(notes), Form.PARAGRAPH)] * bool(notes and value == [])
        return [_Part(text, value=cell_text(value) if is_number(value) else ""), *under]
    if isinstance(value, dict) and len(value) == 1:
        [(key, only)] = value.items()
        if isinstance(only, list) and not name:
            return _parts(only, notes, depth=depth + 1)
    tables = {table.title: table for table in tables_of(None, value)}
    if "" in tables:
        return _table_parts(tables[""], notes, name)
    if isinstance(value, list) or depth >= _DEEPEST:
        return _parts(cell_text(value), notes, name)
    parts = []
    for key, each in value.items():
        label = f"{name} › {key}" if name else key
        if key in tables and not _is_inline(each):
            parts += _table_parts(tables[key], [], label)
        else:
            parts += _parts(each, [], label, depth + 1)
    return parts


def _table_parts(table: Table, notes: list[str], name: str) -> list[_Part]:
    columns, rows = table.columns[:_MOST_COLUMNS], table.rows[:MOST_ROWS]
    if len(table.rows) == len(columns) == 1 and not notes:
        return _parts(rows[0][0], [], name, depth=_DEEPEST)
    cells = [
        [one_line(_inline(value), _LONGEST_CELL).replace("|", "\\|") for value in row]
        for row in [columns, *(row[:_MOST_COLUMNS] for row in rows)]
    ]
    widths = [min(max(map(len, column)), _WIDEST_PADDING) for column in zip(*cells, strict=True)]
    right = [any(is_number(row[at]) for row in rows) for at in range(len(columns))]
    layout = list(zip(widths, right, strict=True))
    rule = "|".join("-" * (width + 1) + "-:"[is_right] for width, is_right in layout)
    head, *lines = (
        " | ".join(
            cell.rjust(width) if is_right else cell.ljust(width)
            for cell, (width, is_right) in zip(row, layout, strict=True)
        )
        for row in cells
    )
    text = "\n".join([f"| {head} |", f"|{rule}|", *(f"| {line} |" for line in lines)])
    hidden = {"row": len(table.rows) - len(rows), "column": len(table.columns) - len(columns)}
    if more := [counted(number, f"more {noun}") for noun, number in hidden.items() if number]:
        notes = [f"… {' and '.join(more)}, in the call's result.", *notes]
    title = [_Part(f"{name}:", Form.PARAGRAPH)] * bool(name)
    under = [_Part("\n".join(notes), Form.PARAGRAPH)] * bool(notes)
    return [*title, _Part(text, Form.TABLE), *under]


def _with_pictures(parts: list[_Part], result: JsonObject, name: str) -> list[_Part]:
    """A whole result shows its pictures in place of its data, and its texts for the user."""
    blocks = result.get("content")
    own = {"content": list(filter(is_for_user, blocks)) if isinstance(blocks, list) else []}
    if pictures(result):
        parts = [_Part(f"[The picture of {name}]", Form.PICTURE, is_for_user=bool(pictures(own)))]
    elif texts(own):
        parts = parts * any(part.text != "(none)" for part in parts)
    return parts + [_Part(it[:_LONGEST_TEXT], Form.PARAGRAPH, "", True) for it in texts(own)]


def pictures(result: JsonObject | None) -> list[bytes]:
    return [item.data for item in media(result) if item.mime.startswith("image/")]


def _is_inline(value: Json) -> bool:
    items = value if isinstance(value, list) else [value]
    return value == {} or not any(isinstance(item, dict | list) for item in items)


def _inline(value: Json) -> str:
    if isinstance(value, list) and _is_inline(value):
        return ", ".join(map(_inline, value))
    if value is None or value == {}:
        return ""
    return rounded(value) if is_number(value) else cell_text(value)
