"""The conversation's blocks on screen, with a cursor and what can be done with its block.

A place is a block and a line in it, so only the blocks in view are laid out.
"""

import asyncio
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate, islice, zip_longest
from operator import attrgetter
from typing import ClassVar, NamedTuple

from textual import events
from textual.binding import BindingType
from textual.cache import LRUCache
from textual.content import Content
from textual.geometry import Region, Size
from textual.message import Message
from textual.strip import Strip

from porthole.results.content import as_text, cell_text
from porthole.ui import desktop
from porthole.ui.agent.answers import Passage
from porthole.ui.agent.blocks import Block, Folding
from porthole.ui.agent.cards import Card
from porthole.ui.keys import action
from porthole.ui.messages import OpenInForm, ShowCall
from porthole.ui.pane import Clickable
from porthole.ui.scroller import Scroller
from porthole.ui.viewer.layout import BLANK
from porthole.ui.viewer.text_view import ReaderScreen

STEP_ROWS = 2
_height = attrgetter("height")


class Place(NamedTuple):
    block: int
    line: int


class ViewRow(NamedTuple):
    block: int
    text: Content
    chosen: bool
    # Whether the scroll bar's thumb is here. None if there is no bar.
    thumb: bool | None

    @property
    def look(self) -> tuple[int, bool, bool | None]:
        """Content compares by its characters alone, so a line goes by its identity."""
        return id(self.text), self.chosen, self.thumb


class ConversationView(Scroller[Place], Clickable, can_focus=True):
    HELP = "Up and Down move the bar from block to block. A click on a card's first line folds it."
    FOLLOWS = True
    DEFAULT_CSS = "ConversationView { height: 1fr; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        action("card.fold", "enter,space", "fold", "Fold", "Open this card, or close it", True),
        action("card.form", "e", "form", "Form", "Edit this call and run it by hand", True),
        action(
            "card.result", "ctrl+g", "result", "Result", "Show this call in the Result tab", True
        ),
        action("card.release", "r", "release", "Release", "Ask about this held result again", True),
        action("transcript.copy", "y", "copy", "Copy", "Copy this answer, result or text", True),
        action("transcript.read", "p", "read", "Read", "Its source, to search or select from"),
        action("transcript.find", "slash", "find", "Find", "Search the whole conversation", True),
        action("row.next", "down,j", "move(1)", "Next row", "Go to the next block"),
        action("row.previous", "up,k", "move(-1)", "Previous row", "Go to the block before"),
        action("row.first", "home,g", "first", "First row", "Go to the start"),
        action("row.last", "end,G", "last", "Last row", "Go to the end, and follow it"),
    ]

    class Left(Message):
        """The cursor went down past the last block."""

    def __init__(self, blocks: list[Block]) -> None:
        super().__init__()
        self.blocks = blocks
        self.cursor = 0
        self.following = True
        self.top = Place(0, 0)
        self.rows: list[ViewRow] = []
        self._strips: LRUCache[object, tuple[Content, Strip]] = LRUCache(400)
        self._size_when_pressed = Size()

    @property
    def text_width(self) -> int:
        """The first column is the cursor's, and the last the scroll bar's."""
        return max(self.size.width - 2, 12)

    @property
    def last_top(self) -> Place:
        return self._ending_with(len(self.blocks) - 1)

    def lines_of(self, block: int) -> list[Content]:
        return self.blocks[block].lines(self.text_width)

    def stepped(self, place: Place, count: int) -> Place:
        block, line = place.block, place.line + count
        while line < 0 and block:
            block -= 1
            line += len(self.lines_of(block))
        while line >= len(self.lines_of(block)) and block + 1 < len(self.blocks):
            line -= len(self.lines_of(block))
            block += 1
        return Place(block, max(line, 0))

    def redraw(self) -> None:
        """Repaint the rows that differ."""
        width, height = self.size
        if not height:
            return
        self.top = self.stepped(self.top_in_view, 0)
        shown = list(islice(self._from_top(), height))
        solid = [block for block, text in shown if text is not BLANK] or [self.top.block]
        self.cursor = min(max(self.cursor, solid[0]), solid[-1])
        bar = self.thumb_rows()
        shown += [(-1, BLANK)] * (height - len(shown))
        rows = [
            ViewRow(block, text, self._is_chosen(block, text), y in bar if bar else None)
            for y, (block, text) in enumerate(shown)
        ]
        pairs = enumerate(zip_longest(self.rows, rows))
        changed = [y for y, (old, new) in pairs if new and (not old or old.look != new.look)]
        self.rows = rows
        if changed:
            self.refresh(*(Region(0, y, width, 1) for y in changed))

    def _is_chosen(self, block: int, text: Content) -> bool:
        return block == self.cursor and self.has_focus and text is not BLANK

    def _from_top(self) -> Iterator[tuple[int, Content]]:
        for block in range(self.top.block, len(self.blocks)):
            first = self.top.line if block == self.top.block else 0
            for text in self.lines_of(block)[first : first + self.size.height]:
                yield block, text

    def amount_above(self, place: Place) -> int:
        return place.line + int(sum(map(_height, self.blocks[: place.block])))

    def place_at(self, amount: int) -> Place:
        starts = [0, *accumulate(map(_height, self.blocks[:-1]))]
        block = bisect_right(starts, amount) - 1
        return self.stepped(Place(block, 0), amount - starts[block])

    def render_line(self, y: int) -> Strip:
        row = self.rows[y] if y < len(self.rows) else ViewRow(-1, BLANK, False, None)
        key = (row.look, self.size.width)
        if (known := self._strips.get(key)) is None:
            # The text is kept beside its strip, so that its identity is not given to another.
            known = self._strips[key] = (row.text, self._strip(row))
        return known[1]

    def _strip(self, row: ViewRow) -> Strip:
        bar = " " if row.thumb is None else Content(" ").stylize(self.bar_style(row.thumb))
        cursor = Content.styled("▌", "$accent") if row.chosen else " "
        line = Content.assemble(cursor, row.text.truncate(self.text_width, pad=True), bar)
        return Strip(line.render_segments(self.visual_style))

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._strips.clear()

    def on_resize(self) -> None:
        self.redraw()

    def watch_has_focus(self, _has_focus: bool) -> None:
        """No style depends on the focus, so only the cursor's rows are drawn again."""
        self.redraw()

    def on_mouse_down(self, event: events.MouseDown) -> None:
        self._size_when_pressed = self.size
        if not self.is_on_bar(event) and event.y < len(self.rows) and self.rows[event.y].block >= 0:
            self.cursor = self.rows[event.y].block
            self.redraw()

    def on_click(self, event: events.Click) -> None:
        """Drop a click whose press enlarged the tab, since other text is under it now."""
        if self.size != self._size_when_pressed:
            event.prevent_default()

    @property
    def current(self) -> Block:
        return self.blocks[min(self.cursor, len(self.blocks) - 1)]

    def show(self, blocks: list[Block]) -> None:
        self.blocks, self.top = blocks, Place(0, 0)
        self.action_last()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        block = self.current
        match action:
            case "form":
                return isinstance(block, Card) and bool(block.call.server)
            case "release":
                return isinstance(block, Card) and block.can_release
            case "fold":
                return isinstance(block, Folding)
            case "result":
                return isinstance(block, Card)
            case "copy" | "read":
                return isinstance(block, Card | Passage) or bool(block.text)
        return True

    def on_mouse_up(self) -> None:
        self.refresh_bindings()

    def choose(self, cursor: int) -> None:
        before, self.cursor = type(self.current), cursor
        self.redraw()
        if type(self.current) is not before:
            self.refresh_bindings()

    def action_move(self, step: int) -> None:
        """Go to the next block, after scrolling through what is left of a long one."""
        before = self.top
        if not self._edge_in_view(self.cursor, step):
            self.scroll_rows(step * STEP_ROWS)
        elif 0 <= (target := self.cursor + step) < len(self.blocks):
            if not self._edge_in_view(target, step):
                self._reveal(target, step)
            self.choose(target)
        elif step > 0 and self.top == before:
            self.post_message(self.Left())

    def _edge_in_view(self, block: int, step: int) -> bool:
        return self.top <= Place(block, 0) if step < 0 else self.top >= self._ending_with(block)

    def _ending_with(self, block: int) -> Place:
        return self.stepped(Place(block, len(self.lines_of(block))), -self.size.height)

    def _reveal(self, block: int, step: int) -> None:
        """All of the block, or else the end of it that is nearer."""
        nearer = min if step > 0 else max
        self.go_to(nearer(Place(block, 0), self._ending_with(block)))

    def page(self, count: int) -> None:
        super().page(count)
        self.refresh_bindings()

    def action_first(self) -> None:
        self.go_to(Place(0, 0))
        self.choose(0)

    def action_last(self) -> None:
        self.follow()
        self.choose(len(self.blocks) - 1)

    def action_fold(self) -> None:
        if isinstance(block := self.current, Folding):
            block.toggle()
            start = Place(self.cursor, 0)
            self.go_to(min(start, max(self.top, self._ending_with(self.cursor))))

    def action_form(self) -> None:
        if isinstance(block := self.current, Card):
            self.post_message(OpenInForm(block.call))

    async def action_release(self) -> None:
        await self.action_owner("release")

    def action_result(self) -> None:
        if isinstance(block := self.current, Card):
            self.post_message(ShowCall(block.call))

    async def action_copy(self) -> None:
        desktop.copy(self.app, await asyncio.to_thread(_text_of, self.current))

    async def action_read(self) -> None:
        block = self.current
        title = block.call.title if isinstance(block, Card) else "As it was written"
        self.app.push_screen(ReaderScreen(title, await asyncio.to_thread(_text_of, block)))

    async def action_find(self) -> None:
        text = await asyncio.to_thread(_whole_text, list(self.blocks))
        reader = ReaderScreen("The conversation", text)
        await self.app.push_screen(reader)
        await reader.view.action_find()


def _whole_text(blocks: list[Block]) -> str:
    parts = []
    for block in blocks:
        if isinstance(block, Card):
            parts.append(f"── {block.call.title} {cell_text(block.call.arguments)}")
        parts.append(_text_of(block))
    return "\n\n".join(filter(None, parts))


def _text_of(block: Block) -> str:
    if isinstance(block, Card):
        return block.text or as_text(block.call.result) or block.call.error
    return block.answer.text if isinstance(block, Passage) else block.text
