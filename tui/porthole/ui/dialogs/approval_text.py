"""Exactly what will go, to the last character, as text to read before approving it."""

import asyncio
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import ClassVar, NamedTuple

from rich.cells import cell_len
from textual import work
from textual.binding import BindingType
from textual.content import Content
from textual.geometry import Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from porthole.models.plain import leaves, spell
from porthole.models.verdicts import Assessment, Leaf
from porthole.schema.values import as_text
from porthole.text import visible
from porthole.ui import verdicts
from porthole.ui.keys import action
from porthole.ui.verdicts import COLOURS, FLAG_STYLE, MUTED, Spans, marked, stands_out
from porthole.ui.word_wrap import Row, rows_of_line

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


@lru_cache(maxsize=8192)
def _spelled_out(character: str) -> tuple[str, int]:
    # No character counts as less than a cell, so that no terminal can cut the line short.
    shown = visible(character)
    return shown, max(cell_len(shown), 1)


def wrap(text: str, width: int) -> Iterator[Row]:
    """The start and end of each row. Every character is on exactly one, line breaks included."""
    start = 0
    while True:
        stop = at if (at := text.find("\n", start)) >= 0 else len(text)
        # Two cells are kept for a hanging space and the sign of a line break.
        rows = rows_of_line(text, start, stop, width - 2, lambda each, _: _spelled_out(each))
        yield from ((first, min(end + (end == stop), len(text))) for first, end in rows)
        if (start := stop + 1) >= len(text):
            return


def _pieces(source: Source, width: int) -> Iterator[Piece]:
    for passage in source():
        for start, end in wrap(passage.whole, max(width - len(passage.margin), 12)):
            yield Piece(passage, start, end)


class ExactView(ScrollView):
    ALLOW_SELECT = False
    DEFAULT_CSS = "ExactView { height: auto; overflow: hidden auto; scrollbar-size: 0 1; }"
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
            self._lay_out()
        self.post_message(self.Moved())

    @work(exclusive=True)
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
        """Which lines are in view, unless all are."""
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
EMPTY_TEXT = ExactPassage("empty text", MUTED, "    ")


def _notes(leaf: Leaf, is_highlighted: bool) -> Iterator[ExactPassage]:
    for note in verdicts.flag_notes([leaf]):
        yield ExactPassage(note, FLAG_STYLE, "  ", is_flag=not is_highlighted)
    yield from (ExactPassage(note, "$text-warning", "  ") for note in verdicts.source_notes(leaf))
    if leaf.original is not None:
        yield ExactPassage(f"↻ rewritten from: {leaf.original}", MUTED, "  ")


def _name(path: str, leaf: Leaf | None, shared: str) -> ExactPassage:
    """An argument's name, with its verdict if that stands out."""
    if leaf and stands_out(leaf, shared):
        return ExactPassage(path, "bold", tail=(f"  {leaf.phrase}", COLOURS[leaf.verdict]))
    return ExactPassage(path, "bold")


def argument_passages(assessment: Assessment) -> Iterator[ExactPassage]:
    """Each value with its notes. They come from the arguments, so none can be missing."""
    shared = verdicts.shared_leaf(assessment.leaves) or Leaf("", "", assessment.verdict)
    mixed = any(leaf.phrase != shared.phrase for leaf in assessment.leaves)
    scope = "Unless marked" if mixed else "Every value" if assessment.arguments else "No arguments."
    if not (assessment.leaves and all(stands_out(it, shared.phrase) for it in assessment.leaves)):
        yield ExactPassage(f"{scope}  ", MUTED, tail=(shared.phrase, COLOURS[shared.verdict]))
    values = [(spell(parts), value) for parts, value in leaves(assessment.arguments)]
    paths = {path for path, _ in values}
    # Such as a whole table that a reference brought in. Its values follow.
    for whole in (leaf for leaf in assessment.leaves if leaf.path not in paths):
        yield _name(whole.path, whole, shared.phrase)
        yield from _notes(whole, False)
    judged = {leaf.path: leaf for leaf in assessment.leaves}
    for path, value in values:
        text, leaf = as_text(value), judged.get(path)
        spans = verdicts.flagged_spans(leaf) if leaf and leaf.text == text else ()
        yield _name(path, leaf, shared.phrase)
        yield ExactPassage(text, "", MARGIN, spans) if text else EMPTY_TEXT
        yield from _notes(leaf, bool(spans)) if leaf else ()
