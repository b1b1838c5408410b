"""Exactly what will go, to the last character. Only the lines in view are drawn.

An assessed call as text to read before approving it.
"""

import asyncio
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, islice
from typing import ClassVar, NamedTuple

from rich.cells import cell_len
from textual.binding import BindingType
from textual.content import Content
from textual.geometry import Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from porthole.models.plain import Json, leaves, spell
from porthole.models.verdicts import Assessment, Leaf
from porthole.schema.values import as_text, editable_json
from porthole.text import visible
from porthole.ui.keys import action
from porthole.ui.verdicts import (
    COLOURS,
    FLAG_STYLE,
    MUTED,
    Spans,
    flag_notes,
    flagged_spans,
    marked,
)

# More lines than this are laid out in a thread.
AT_ONCE = 500


class ExactPassage(NamedTuple):
    text: str
    style: str = ""
    # Drawn before each of its lines.
    margin: str = ""
    spans: Spans = ()
    # Whether the key for the next flag stops at it.
    is_flag: bool = False
    # More text, and its style.
    tail: tuple[str, str] = ("", "")

    @property
    def whole(self) -> str:
        return self.text + self.tail[0]


Source = Callable[[], Iterable[ExactPassage]]


class Piece(NamedTuple):
    passage: ExactPassage
    start: int
    end: int


def _fitting(chunk: str, width: int) -> int:
    """How many of its characters fit on a line, once the hidden ones are spelled out."""
    if chunk.isascii() and chunk.isprintable():
        return len(chunk)
    if cell_len(visible(chunk.replace("\r", "\0").replace("\t", " ").replace("\n", " "))) <= width:
        return len(chunk)
    # No character counts as less than a cell, so that no terminal can cut the line short.
    widths = accumulate(max(cell_len(visible(char)), 1) for char in chunk)
    return max(sum(total <= width for total in widths), 1)


def wrap(text: str, width: int) -> Iterator[tuple[int, int]]:
    """The start and end of each line. Every character is on exactly one, spaces included."""
    start = 0
    while True:
        chunk = text[start : start + width]
        length = chunk.find("\n") + 1
        size = _fitting(chunk[: length - 1] if length else chunk, width - bool(length))
        if not length or size < length - 1:
            more = start + size < len(text)
            length = (chunk.rfind(" ", size // 2, size) + 1 if more else 0) or size
        yield start, start + length
        start += length
        if start >= len(text):
            return


def _pieces(source: Source, width: int) -> Iterator[Piece]:
    for passage in source():
        for start, end in wrap(passage.whole, max(width - len(passage.margin), 12)):
            yield Piece(passage, start, end)


class ExactView(ScrollView):
    ALLOW_SELECT = False
    DEFAULT_CSS = """
    ExactView { height: auto; overflow: hidden auto; scrollbar-size: 0 1; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        action("approval.next-flag", "n", "next_flag", "Next flag", "Scroll to the next flag")
    ]

    class Moved(Message):
        """The part in view has changed."""

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self.pieces: list[Piece] = []
        self.is_laid_out = False
        self._source: Source = list
        self._width = 0
        self._flag_line = -1

    def show(self, source: Source) -> None:
        self._source, self._width, self.is_laid_out = source, 0, False
        self.pieces = []
        self.scroll_to(y=0, animate=False, immediate=True)
        self.on_resize()

    def on_resize(self) -> None:
        if (width := self.size.width - 1) > 0 and width != self._width:
            self._width = width
            self.run_worker(self._lay_out, exclusive=True)  # type: ignore[arg-type]
        self.post_message(self.Moved())

    async def _lay_out(self) -> None:
        rest = _pieces(self._source, self._width)
        pieces = list(islice(rest, AT_ONCE))
        if len(pieces) == AT_ONCE:
            pieces += await asyncio.to_thread(list, rest)
        self.pieces = pieces
        self.is_laid_out, self._flag_line = True, -1
        self.virtual_size = Size(0, len(self.pieces))
        self.refresh(layout=True)
        self.post_message(self.Moved())

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return max(len(self.pieces), 1)

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        self.post_message(self.Moved())

    @property
    def position(self) -> str:
        """Says that there is more, while there is."""
        last = min(self.scroll_offset.y + self.size.height, len(self.pieces))
        if len(self.pieces) <= self.size.height:
            return ""
        more = " ↓ more" if last < len(self.pieces) else ""
        return f"lines {self.scroll_offset.y + 1:,}-{last:,} of {len(self.pieces):,}{more}"

    def action_next_flag(self) -> None:
        count = len(self.pieces)
        for step in range(1, count + 1):
            piece = self.pieces[line := (self._flag_line + step) % count]
            spans = piece.passage.spans
            starts = bisect_left(spans, (piece.end, 0)) > bisect_left(spans, (piece.start, 0))
            if starts or (piece.passage.is_flag and not piece.start):
                self._flag_line = line
                self.scroll_to(y=line - self.size.height // 2, animate=False, immediate=True)
                return

    def render_line(self, y: int) -> Strip:
        width, index = self.scrollable_content_region.width, y + self.scroll_offset.y
        line = Content()
        if index < len(self.pieces):
            passage, start, end = self.pieces[index]
            turn = min(max(len(passage.text), start), end)
            line = Content.assemble(
                (passage.margin, "$foreground 35%"),
                marked(passage.text, passage.spans, start, turn).stylize_before(passage.style),
                marked(passage.whole, (), turn, end).stylize_before(passage.tail[1]),
            )
        return Strip(line.truncate(width, pad=True).render_segments(self.visual_style), width)


MARGIN = "  │ "


def _argument(
    path: str, value: Json, leaf: Leaf | None, overall: Assessment
) -> Iterator[ExactPassage]:
    text = as_text(value)
    verdict = leaf.verdict if leaf else overall.verdict
    phrase = leaf.phrase if leaf else f"{verdict.sign} {verdict}"
    yield ExactPassage(path, "bold", tail=(f"  {phrase}", COLOURS[verdict]))
    spans = flagged_spans(leaf) if leaf and leaf.text == text else ()
    yield (
        ExactPassage(text, "", MARGIN, spans) if text else ExactPassage("empty text", MUTED, "    ")
    )
    for note in flag_notes([leaf] if leaf else []):
        yield ExactPassage(note, FLAG_STYLE, "  ", is_flag=not spans)
    if leaf and leaf.original is not None:
        yield ExactPassage(f"↻ rewritten from: {leaf.original}", MUTED, "  ")


def passages(assessment: Assessment) -> Iterator[ExactPassage]:
    """The values come from the arguments themselves, so none can be missing."""
    yield from (ExactPassage(f"• {reason}") for reason in assessment.reasons)
    if assessment.reasons:
        yield ExactPassage("")
    judged = {leaf.path: leaf for leaf in assessment.leaves}
    for parts, value in leaves(assessment.arguments):
        path = spell(parts)
        yield from _argument(path, value, judged.pop(path, None), assessment)
    yield from (
        ExactPassage(note, FLAG_STYLE, is_flag=True) for note in flag_notes(judged.values())
    )
    if not assessment.arguments:
        yield ExactPassage("No arguments.", MUTED)


def json_passages(assessment: Assessment) -> Iterator[ExactPassage]:
    yield from map(ExactPassage, editable_json(assessment.arguments).split("\n"))
