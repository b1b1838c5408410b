"""Any amount of text, with search and a selection. Only the rows in view are laid out."""

import asyncio
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate
from math import ceil
from typing import Any, ClassVar, Generic

from textual import events, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content, Span
from textual.geometry import Region, Size
from textual.strip import Strip

from porthole.models.plain import Json
from porthole.results.content import looks_like_json
from porthole.ui.dialog import Dialog
from porthole.ui.keys import action
from porthole.ui.scroller import Scroller
from porthole.ui.verdicts import HIDDEN_STYLE
from porthole.ui.viewer import search, syntax
from porthole.ui.viewer.view import Place, View
from porthole.ui.word_wrap import Blocks, Part, Row, Wrapped, glyphs, is_plain

MOST_AUTO_ROWS = 200
SELECTED_STYLE = "bold on $primary 50%"
# A URI, a path, an identifier or a number is one word. A path may have spaces if it ends in a
# file's name and fills its line or its quotes.
WORD = re.compile(
    r"\b[a-z][a-z+.-]{1,20}://[^\s\"<>]*[^\s\"<>,.;)\]]"
    r"|(?<![^\n\"'`])~?/(?:(?! [/-]|\.\w+[ :])[\w /.()+@-]){1,300}\.\w+(?![^\n\"'`])"
    r"|(?:(?<![\w.<])(?:(?:~|\.\.?)?/(?:\.\./)*\.?|\.(?=[^\W\d])|-(?=\d)))?"
    r"\w(?:[\w.:/@+%?&=#~-]*[\w/])?"
)
# How far from the cursor a word is looked for.
NEARBY = 5000


class PageView(View, Scroller[Place], Generic[Part], can_focus=True):
    """A text whose rows are made only as they come into view. Its places are offsets in it."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down,j", "rows(1)", "Next row", show=False, id="row.next"),
        Binding("up,k", "rows(-1)", "Previous row", show=False, id="row.previous"),
        Binding("pagedown,space", "pages(1)", "Next page", show=False, id="row.next-page"),
        Binding("pageup", "pages(-1)", "Previous page", show=False, id="row.previous-page"),
        Binding("home,g", "first", "First row", show=False, id="row.first"),
        Binding("end,G", "last", "Last row", show=False, id="row.last"),
    ]

    # How a text becomes rows of a width.
    LAYOUT: Callable[[str, int], Blocks[Any]] = Wrapped

    text = ""
    top = 0
    _blocks: Blocks[Any] = Wrapped("", 0)
    _width = 0
    _drawn: list[Content]
    _thumb: range

    def lines_in_view(self) -> list[Content]:
        raise NotImplementedError

    def as_text(self) -> str:
        return self.text

    @property
    def blocks(self) -> Blocks[Part]:
        # The last column is the scroll bar's.
        width = max(self.size.width - 1, 1) if self.size else 80
        if self._blocks.text is not self.text or self._width != width:
            self._blocks, self._width = self.LAYOUT(self.text, width), width
        return self._blocks

    @property
    def page_height(self) -> int:
        return max(self.size.height - self.searching, 1)

    @property
    def last_top(self) -> Place:
        return self.stepped(len(self.text), 1 - self.page_height)

    @property
    def amount_in_view(self) -> int:
        return len(self.text) - self.amount_above(self.last_top)

    def stepped(self, place: Place, count: int) -> Place:
        return self.blocks.step(place, count)

    def amount_above(self, place: Place) -> int:
        return ceil(float(place))

    def place_at(self, amount: int) -> Place:
        return amount

    def rows_in_view(self) -> list[Part]:
        return self.blocks.rows(self.top_in_view, self.page_height)

    def action_rows(self, count: int) -> None:
        self.scroll_rows(count)

    def action_pages(self, count: int) -> None:
        self.page(count)

    def action_first(self) -> None:
        self.go_to(0)

    def action_last(self) -> None:
        self.follow()

    def render_lines(self, crop: Region) -> list[Strip]:
        self._drawn, self._thumb = self.lines_in_view(), self.thumb_rows()
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        style, width = self.visual_style, self.size.width - 1
        line = self._drawn[y] if y < len(self._drawn) else Content()
        if line.spans and line.spans[0].style in syntax.WHOLE_ROWS:
            line = line.extend_right(max(width - line.cell_length, 0))
        strip = Strip(line.render_segments(style)).adjust_cell_length(width, style.rich_style)
        if self._thumb:
            style += self.bar_style(y in self._thumb)
        return Strip.join([strip, Strip.blank(1, style.rich_style)])


class TextView(PageView[Row]):
    HELP = """Left and Right go from word to word. The mouse selects a word, or any stretch of text.
    Hidden characters are spelled out on screen, and kept as they are in a copy or a file."""
    BINDINGS: ClassVar[list[BindingType]] = [
        action("text.next-word", "right,l", "word(1)", "Next word", "Select the next word"),
        action(
            "text.previous-word", "left,h", "word(-1)", "Previous word", "Select the one before"
        ),
        action("text.pick", "enter", "pick", "Use", "Put the selected text into a form", True),
        action("text.copy-selection", "ctrl+c", "copy_value", "", ""),
    ]

    OTHERWISE = "The result is empty."

    # Whether there is a form for a selection to go to.
    pickable = False
    selected = (0, 0)
    _styles: Sequence[Span] | None = None
    _code: syntax.Code | None = None
    # The top of the view when the selection was last brought into it.
    _revealed_at = -1
    # The offset at which a drag began.
    _grip: int | None = None

    def show(self, text: str | Content = "", language: str = "") -> None:
        """Show a text from its start. Plain text is coloured if it is JSON, or in a language."""
        self.text = text if isinstance(text, str) else text.plain
        self._styles = None if isinstance(text, str) else text.spans
        self.suffix = ".json" if looks_like_json(self.text) else ".txt"
        self.top, self.selected, self._code = 0, (0, 0), None
        self.workers.cancel_group(self, "colour")
        self.action_end_search()
        self.refresh(layout=bool(self.styles.height and self.styles.height.is_auto))
        if language not in ("", "markdown") and self.suffix != ".json":
            self._colour(language)

    @work(group="colour")
    async def _colour(self, language: str) -> None:
        """The text is on screen already, since loading a lexer takes longer than a frame."""
        self._code = await asyncio.to_thread(syntax.Code, self.text, language)
        self.refresh()

    @property
    def _has_selection(self) -> bool:
        return self.selected[0] < self.selected[1]

    def values(self) -> list[Json]:
        return [self.text[slice(*self.selected)]] if self._has_selection else []

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        match action:
            case "pick" | "copy_value":
                return self._has_selection and (self.pickable or action != "pick")
            case "copy" | "save" | "pager" | "open_outside" | "find" | "word":
                return bool(self.text)
        return super().check_action(action, parameters)

    def offset_at(self, x: int, y: int) -> int:
        """The character that is drawn at a place in the view."""
        if not (rows := self.rows_in_view()):
            return 0
        start, end = rows[max(min(y, len(rows) - 1), 0)]
        edges = accumulate(cells for _, cells in glyphs(self.text[start:end]))
        return start + sum(edge <= x for edge in edges)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(Wrapped(self.text, width - 1).rows(0, MOST_AUTO_ROWS)) + self.searching

    def lines_in_view(self) -> list[Content]:
        return [self._line(*row) for row in self.rows_in_view()]

    def _line(self, start: int, end: int) -> Content:
        source = self.text[start:end]
        spans = [
            Span(max(low - start, 0), min(high, end) - start, style)
            for low, high, style in self.spans(start, end)
            if low < end and high > start
        ]
        if is_plain(source):
            return Content(source, spans)
        shown = [text for text, _ in glyphs(source)]
        hidden = (at for at, each in enumerate(shown) if len(each.strip()) > 1)
        spans += [Span(at, at + 1, HIDDEN_STYLE) for at in hidden]
        edges = [0, *accumulate(map(len, shown))]
        return Content("".join(shown), [Span(edges[a], edges[b], style) for a, b, style in spans])

    def colours(self, start: int, end: int) -> Iterable[Span]:
        """The text's own styles that may touch a row, by their offsets in the text."""
        if self._code:
            return self._code.spans(start, end)
        if self._styles is None and self.suffix == ".json":
            return syntax.json_spans(self.text, start, end)
        return self._styles or ()

    def spans(self, start: int, end: int) -> Iterator[Span]:
        yield from self.colours(start, end)
        # A match may start in the row before, or end in the next.
        length = len(self.needle)
        first = max(start - length, 0)
        for at in search.places(self.text[first : end + length], self.needle):
            yield Span(first + at, first + at + length, search.MATCH_STYLE)
        if self._has_selection:
            yield Span(*self.selected, SELECTED_STYLE)

    def select(self, start: int, end: int) -> None:
        self.selected = (start, end)
        self.refresh()
        self.refresh_bindings()

    def _in_view(self, offset: int) -> bool:
        rows = self.rows_in_view()
        return bool(rows) and rows[0][0] <= offset <= rows[-1][1]

    def _cursor(self) -> tuple[int, int]:
        """The selection, or the start of the view if the selection was scrolled away."""
        if self._has_selection and self._in_view(self.selected[0]):
            return self.selected
        top = self.stepped(self.top_in_view, 0)
        return top, top

    def _reveal(self, start: int, end: int) -> None:
        self.select(start, end)
        if not (self._in_view(start) and self._in_view(end)):
            self.go_to(self.stepped(start, -(self.page_height // 3)))
        self._revealed_at = self.top

    def on_resize(self) -> None:
        if self.top == self._revealed_at and self._has_selection:
            self._reveal(*self.selected)

    def _words_near(self, offset: int) -> list[tuple[int, int]]:
        found = WORD.finditer(self.text, max(offset - NEARBY, 0), offset + NEARBY)
        return [word.span() for word in found]

    def action_word(self, step: int) -> None:
        start, end = self._cursor()
        words = self._words_near(start)
        ahead = [word for word in words if word[0] >= end]
        behind = [word for word in reversed(words) if word[1] <= start]
        if found := ahead if step > 0 else behind:
            self._reveal(*found[0])

    async def seek(self, step: int) -> None:
        text, needle = self.text, self.needle
        start, end = self._cursor()
        here = end if step > 0 else start
        stretches = [(here, len(text)), (0, here)]
        for stretch in reversed(stretches) if step < 0 else stretches:
            if (at := await search.find(text, needle, *stretch, step < 0)) is not None:
                self._reveal(at, at + len(needle))
                before = await search.count(text, needle, 0, at)
                after = await search.count(text, needle, at, len(text))
                self.report(search.tally(before, before + after))
                return
        self.select(0, 0)
        self.report(search.tally(0, 0))

    def on_mouse_down(self, event: events.MouseDown) -> None:
        place = event.get_content_offset(self)
        on_text = place is not None and place.y < self.page_height and not self.is_on_bar(event)
        if event.button == 1 and place is not None and on_text:
            self.capture_mouse()
            self._grip = at = self.offset_at(*place)
            self.select(*next((w for w in self._words_near(at) if w[0] <= at < w[1]), (0, 0)))

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self._grip is not None:
            x, y = event.get_content_offset_capture(self)
            self.scroll_rows((y >= self.page_height) - (y < 0))
            if (at := self.offset_at(x, y)) != self._grip:
                self.select(min(at, self._grip), max(at, self._grip) + 1)

    def on_mouse_up(self) -> None:
        if self._grip is not None:
            self._grip = None
            self.release_mouse()

    def on_click(self, event: events.Click) -> None:
        if event.chain == 2 and self.has_focus and self.check_action("pick", ()):
            self.action_pick()


class ReaderScreen(Dialog[None]):
    """A dialog in which to read a text that did not fit its row."""

    AUTO_FOCUS = "TextView"
    DEFAULT_CSS = (
        "ReaderScreen { #box { width: 110; } TextView { height: auto; max-height: 65vh; } }"
    )

    def __init__(self, title: str, text: str | Content) -> None:
        super().__init__(title, cancel="Close")
        self.view = TextView()
        self._text = text

    def body(self) -> ComposeResult:
        self.view.show(self._text)
        yield self.view
