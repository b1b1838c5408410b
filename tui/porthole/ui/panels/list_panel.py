"""What the list tabs share: live rows in columns, a filter, and the details of one row."""

import asyncio
import time
from collections.abc import Hashable, Sequence
from typing import ClassVar, Generic, NamedTuple, TypeVar

from textual import work
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.content import Content
from textual.widgets import Input

from porthole.errors import PortholeError
from porthole.models.calls import CallSummary
from porthole.models.ledger import LedgerEntry
from porthole.text import one_line
from porthole.ui.keys import action, key_for
from porthole.ui.panels.live import LivePanel
from porthole.ui.rows import RowList, spread
from porthole.ui.verdicts import FAINT
from porthole.ui.viewer import search
from porthole.ui.viewer.reports import BAD, said
from porthole.ui.viewer.search import FindBar
from porthole.ui.viewer.text_view import TextView
from porthole.workspace.workspace import Workspace


class ListColumn(NamedTuple):
    title: str
    # A width in cells, or else a share of the room that is left.
    cells: int = 0
    share: int = 0
    # The narrowest panel that shows it.
    needs: int = 0
    right: bool = False


def cell(text: str, style: str = "") -> Content:
    return Content.styled(one_line(text), style)


def clock(moment: float) -> Content:
    """The time if it is today, and otherwise the date."""
    then = time.localtime(moment)
    today = then[:3] == time.localtime()[:3]
    return Content.styled(time.strftime("%H:%M:%S" if today else "%y-%m-%d", then), FAINT)


def laid_out(columns: Sequence[ListColumn], cells: Sequence[Content], width: int) -> Content:
    shown = [pair for pair in zip(columns, cells, strict=True) if pair[0].needs <= width]
    spare = width - sum(column.cells + 1 for column, _ in shown) + 1
    shares = sum(column.share for column, _ in shown)
    parts = []
    for column, text in shown:
        room = column.cells
        if column.share:
            room = max(spare * column.share // shares, 1)
            spare, shares = spare - room, shares - column.share
        text = text.truncate(room, ellipsis=True)
        padding = room - text.cell_length
        parts.append(text.pad_left(padding) if column.right else text.pad_right(padding))
    return Content(" ").join(parts)


Row = TypeVar("Row")
Stored = TypeVar("Stored", bound=CallSummary | LedgerEntry)

# From this height, a panel has room for column headings and for details below its list.
TALL = 16
PAGE = 200
SLOW_SECONDS = 0.5


class ListPanel(LivePanel, Generic[Row]):
    DEFAULT_CSS = """
    ListPanel {
        & > RowList { height: 1fr; }
        & > TextView { border-title-color: $foreground; border-top: solid $border-blurred; }
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        action("panel.filter", "slash", "filter", "Filter", "Keep rows with every word", True),
        action("panel.details", "space", "details", "Details", "Read all of this row"),
        action("panel.back", "escape", "back", "Back", "Close the details, or the filter", True),
        action("row.next-while-typing", "down", "move(1)", "", ""),
        action("row.previous-while-typing", "up", "move(-1)", "", ""),
    ]

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.row_list: RowList[Row] = RowList(self._draw, key=self.key)
        self.detail = TextView()
        self._bar = FindBar("Filter")
        self._reading_details = self._is_searching = False

    @property
    def columns(self) -> Sequence[ListColumn]:
        raise NotImplementedError

    def key(self, row: Row) -> Hashable:
        raise NotImplementedError

    def cells(self, row: Row, width: int) -> Sequence[Content]:
        raise NotImplementedError

    def tools(self, width: int) -> tuple[Content, Content]:
        """The left and right ends of the line above the list."""
        raise NotImplementedError

    def when_empty(self) -> str:
        raise NotImplementedError

    async def read_rows(self, fresh: bool) -> None:
        raise NotImplementedError

    def describe(self, row: Row) -> str | Content:
        """The row's details. This is called in a thread."""
        raise NotImplementedError

    @property
    def words(self) -> list[str]:
        return search.folded(self.filter_text).split()

    @property
    def filter_text(self) -> str:
        return self._bar.field.value

    @property
    def row(self) -> Row:
        """The row under the cursor, for an action that needs one."""
        return self.row_list.rows[self.row_list.cursor]

    def compose(self) -> ComposeResult:
        self.detail.display = self._bar.display = False
        yield from (self.toolbar, self.row_list, self.detail, self._bar)

    async def read(self, fresh: bool) -> None:
        slow = asyncio.get_running_loop().call_later(SLOW_SECONDS, self._say_searching)
        try:
            await self.read_rows(fresh)
        except PortholeError as error:
            self.row_list.set_rows([])
            self.row_list.empty = one_line(str(error), 500)
        else:
            unfiltered = f"Nothing matches. {key_for(self, 'panel.back')} clears the filter."
            self.row_list.empty = unfiltered if self.words else self.when_empty()
        finally:
            slow.cancel()
        self._is_searching = False
        self._arrange()

    def _say_searching(self) -> None:
        self._is_searching = True
        self.toolbar.update()

    def _draw(self, row: Row, width: int) -> Content:
        # The scroll bar's column is kept free, so that the headings stay above their cells.
        width = self.size.width - 1
        line = laid_out(self.columns, self.cells(row, width), width)
        for word in self.words:
            line = search.marked(line, word)
        return line

    def toolbar_lines(self, width: int) -> list[Content]:
        if self._reading_details:
            return []
        tools = (Content("Searching…"), Content()) if self._is_searching else self.tools(width)
        lines = [spread(*tools, width)]
        if self.size.height >= TALL and self.row_list.rows:
            titles = [Content(column.title) for column in self.columns]
            headings = laid_out(self.columns, titles, width - 1).pad_right(1)
            lines.append(headings.stylize("bold on $foreground 8%"))
        return lines

    def on_resize(self) -> None:
        self._arrange()

    def _arrange(self) -> None:
        was_shown = self.detail.display
        roomy = self.size.height >= TALL and bool(self.row_list.rows)
        self.detail.display = self._reading_details or roomy
        self.row_list.display = not self._reading_details
        self.toolbar.update()
        self.refresh_bindings()
        if self.detail.display and not was_shown:
            self.update_details()

    @work(group="details", exclusive=True)
    async def update_details(self) -> None:
        if self.detail.display:
            await self._show_details()

    async def _show_details(self) -> None:
        if (row := self.row_list.current) is not None:
            try:
                self.detail.show(await asyncio.to_thread(self.describe, row))
            except PortholeError as error:
                self.detail.show(said(str(error), BAD))

    def on_row_list_highlighted(self, message: RowList.Highlighted) -> None:
        message.stop()
        self.toolbar.update()
        self.refresh_bindings()
        if not self.detail.has_focus_within:
            self.update_details()

    async def on_row_list_chosen(self, message: RowList.Chosen) -> None:
        message.stop()
        await self.action_show()

    async def action_show(self) -> None:
        await self.action_details()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Whether an action applies. Those that are not named here need a row under the cursor."""
        if action == "back":
            return self._reading_details or self._bar.display
        return action in ("filter", "turn", "view") or bool(self.row_list.rows)

    def action_move(self, step: int) -> None:
        self.row_list.action_move(step)

    async def action_details(self) -> None:
        self.workers.cancel_group(self, "details")
        await self._show_details()
        self._reading_details = True
        self.detail.border_title = Content.styled(f"{key_for(self, 'panel.back')} goes back", FAINT)
        self.detail.display = True
        self.screen.set_focus(self.detail)
        self._arrange()

    def action_filter(self) -> None:
        if self._reading_details:
            self.action_back()
        self._bar.display = True
        self.screen.set_focus(self._bar.field)

    def action_back(self) -> None:
        if not self._reading_details:
            self._bar.field.value = ""
        was_reading, self._reading_details = self._reading_details, False
        self.detail.border_title = None
        self.row_list.display = True
        self.screen.set_focus(self.row_list)
        self._bar.display &= was_reading
        self._arrange()

    def on_input_changed(self, event: Input.Changed) -> None:
        event.stop()
        self.start_again()

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        self.screen.set_focus(self.row_list)


class StoredPanel(ListPanel[Stored]):
    """A list that is read from the store a page at a time, newest first."""

    _has_more = _wants_more = False

    def key(self, row: Stored) -> str:
        return row.id

    def fetch(self, text: str, limit: int, offset: int) -> Sequence[Stored]:
        """This is called in a thread."""
        raise NotImplementedError

    def on_mount(self) -> None:
        self.watch(self.row_list, "scroll_y", self._scrolled, init=False)

    def _scrolled(self, y: float) -> None:
        if self._has_more and y > self.row_list.max_scroll_y - PAGE // 4:
            self._wants_more = True
            self.stale.set()

    def count(self, one: str, many: str) -> Content:
        rows = len(self.row_list.rows)
        return Content.styled(f"{rows:,}{'+' * self._has_more} {one if rows == 1 else many}", FAINT)

    async def read_rows(self, fresh: bool) -> None:
        more, text, self._wants_more = self._wants_more, self.filter_text, False
        newest = await asyncio.to_thread(self.fetch, text, PAGE, 0)
        rows = {row.id: row for row in newest}
        known = {} if fresh else {row.id: row for row in self.row_list.rows}
        if len(newest) == PAGE and newest[-1].id in known:
            rows |= {key: row for key, row in known.items() if key not in rows}
        else:
            self._has_more = len(newest) == PAGE
        if more and self._has_more:
            older = await asyncio.to_thread(self.fetch, text, PAGE, len(rows))
            rows |= {row.id: row for row in older}
            self._has_more = len(older) == PAGE
        if self._is_fresh:
            # Another filter or list is wanted by now, and is read next.
            return
        before = self.row_list.current
        # At the top, the cursor keeps to the newest row, unless that would move it under a key.
        at_top = self.row_list.cursor == 0 and (fresh or not self.has_focus_within)
        gone = fresh and before is not None and before.id not in rows and bool(text)
        self.row_list.set_rows(rows.values(), cursor=0 if at_top or gone else None)
        # A row's details say what the search found in it, which its fields do not hold.
        if fresh or self.row_list.current != before:
            self.update_details()
