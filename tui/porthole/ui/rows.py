"""Widgets that draw only the lines in view: a list with a cursor, and a few lines of any kind."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, ClassVar, Generic, TypeVar

from textual import events
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.geometry import Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.style import Style
from textual.visual import Visual

from porthole.ui.pane import Clickable
from porthole.ui.verdicts import FAINT

Row = TypeVar("Row")


def spread(left: Content, right: Content, width: int) -> Content:
    """One line with a part at each end. The left part is cut to make room."""
    room = max(width - right.cell_length - bool(right), 0)
    return Content.assemble(left.truncate(room, ellipsis=True, pad=True), " " * bool(right), right)


def wrapped(text: Content, width: int, most: int) -> list[Content]:
    """The text's lines. If there are too many, the last one that is kept ends in an ellipsis."""
    if text.cell_length <= width and "\n" not in text.plain:
        return [text]
    lines = text.wrap(width := max(width, 2))
    if len(lines) > most:
        lines[most - 1 :] = [Content(" ").join(lines[most - 1 :]).truncate(width, ellipsis=True)]
    return lines


def shared_out(texts: list[Content], width: int, room: int, more: Content) -> list[Content]:
    """Texts in so many lines. Each gets one before any gets a second. `more` marks any cut."""
    shown = [text[: room * width] for text in texts[:room]]
    lines: list[Content] = []
    for number, text in enumerate(shown, 1):
        lines += wrapped(text, width, room - len(lines) - (len(shown) - number))
    if len(texts) > room or any(line.plain.rstrip().endswith("…") for line in lines):
        lines[-1] = spread(lines[-1].rstrip(), more, width)
    return lines


class RowList(ScrollView, Generic[Row], inherit_bindings=False):
    """Rows of any type, with a cursor.

    `draw(row, width)` gives a row's line, whose text must be safe already (`text.one_line`).
    `key(row)` recognises a row after `set_rows`, so that the cursor stays on it. `empty` is
    shown while there are no rows.
    """

    ALLOW_SELECT = False
    DEFAULT_CSS = "RowList { overflow-x: hidden; scrollbar-size-vertical: 1; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down,j", "move(1)", "Next row", show=False, id="row.next"),
        Binding("up,k", "move(-1)", "Previous row", show=False, id="row.previous"),
        Binding("pagedown", "page(1)", "Next page", show=False, id="row.next-page"),
        Binding("pageup", "page(-1)", "Previous page", show=False, id="row.previous-page"),
        Binding("home,g", "first", "First row", show=False, id="row.first"),
        Binding("end,G", "last", "Last row", show=False, id="row.last"),
        Binding("enter", "choose", "Open", show=False, id="row.open", tooltip="Open this row"),
    ]

    class RowMessage(Message):
        def __init__(self, row_list: "RowList[Any]", row: Any) -> None:
            super().__init__()
            self.row_list = row_list
            self.row = row
            # Textual stops a message at its sender, by default whoever moved the cursor.
            self.set_sender(row_list)

    class Highlighted(RowMessage):
        """The cursor is on another row. `row` is None once the list is empty."""

        def can_replace(self, message: Message) -> bool:
            return isinstance(message, RowList.Highlighted) and message.row_list is self.row_list

    class Chosen(RowMessage):
        """Enter, or a double click."""

    def __init__(
        self,
        draw: Callable[[Row, int], Content],
        key: Callable[[Row], Hashable] = id,
        empty: str = "",
    ) -> None:
        super().__init__()
        self.rows: list[Row] = []
        self.cursor = 0
        self.empty = empty
        # How many rows have come since the cursor left the end. Whoever adds them counts them.
        self.waiting = 0
        self._draw = draw
        self._key = key
        self._announced: Hashable = None

    @property
    def current(self) -> Row | None:
        return self.rows[self.cursor] if self.rows else None

    @property
    def is_at_end(self) -> bool:
        on_last = self.cursor >= len(self.rows) - 1
        return on_last and (not self.size or self.scroll_y >= self.max_scroll_y)

    def set_rows(self, rows: Iterable[Row], cursor: int | None = None) -> None:
        """Replace every row. The cursor stays on its row if it can, unless one is given."""
        old, self.rows = self.current, list(rows)
        self.virtual_size = Size(0, len(self.rows))
        if cursor is not None:
            self.move_to(cursor)
        else:
            kept = None if old is None else self.index_of(self._key(old))
            self._keep_place(self.cursor if kept is None else kept)

    def index_of(self, key: Hashable) -> int | None:
        return next((at for at, row in enumerate(self.rows) if self._key(row) == key), None)

    def move_to(self, index: int) -> None:
        self._set_cursor(index)
        self._reveal()

    def _keep_place(self, index: int) -> None:
        """The cursor's row has a new index: leave it at the same height on screen."""
        shift = index - self.cursor
        self._set_cursor(index)
        if shift and self.scroll_y:
            self.scroll_y = self.scroll_target_y = self.scroll_y + shift
        elif shift:
            self._reveal()

    def _set_cursor(self, index: int) -> None:
        self.cursor = max(min(index, len(self.rows) - 1), 0)
        if self.cursor >= len(self.rows) - 1:
            self.waiting = 0
        row = self.current
        key = None if row is None else (self._key(row),)
        if key != self._announced:
            self._announced = key
            self.post_message(self.Highlighted(self, row))
        self.refresh()

    def _reveal(self) -> None:
        if height := self.size.height:
            top = min(max(round(self.scroll_y), self.cursor - height + 1), self.cursor)
            self.scroll_y = self.scroll_target_y = top

    def on_resize(self) -> None:
        self._reveal()
        # ScrollView moves only a bar that is showing already.
        if self.show_vertical_scrollbar:
            self.vertical_scrollbar.position = self.scroll_y

    def render_line(self, y: int) -> Strip:
        width, style = self.scrollable_content_region.width, self.visual_style
        index = y + self.scroll_offset.y
        if not self.rows:
            notice = Content.styled(self.empty, FAINT)
            lines = Visual.to_strips(self, notice, width, None, style, pad=True)
            return lines[y] if y < len(lines) else Strip.blank(width, style.rich_style)
        if index >= len(self.rows):
            return Strip.blank(width, style.rich_style)
        line = self._draw(self.rows[index], width)
        if self.waiting and y == self.size.height - 1:
            line = spread(line, Content.styled(f" ↓ {self.waiting:,} new ", "reverse"), width)
        if index == self.cursor:
            # A tint, not a solid colour, so that the row's own colours stay readable.
            style += Style.parse("bold on $primary 40%" if self.has_focus else "on $primary 15%")
        line = line.truncate(width, ellipsis=True, pad=True)
        return Strip(line.render_segments(style), width)

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is not None and (index := offset.y + self.scroll_offset.y) < len(self.rows):
            self.move_to(index)
            if event.chain == 2:
                self.action_choose()

    def action_move(self, step: int) -> None:
        self.move_to(self.cursor + step)

    def action_page(self, direction: int) -> None:
        self.move_to(self.cursor + direction * max(self.size.height - 1, 1))

    def action_first(self) -> None:
        self.move_to(0)

    def action_last(self) -> None:
        self.move_to(len(self.rows) - 1)

    def action_choose(self) -> None:
        if self.rows:
            self.post_message(self.Chosen(self, self.current))


class Lines(Clickable):
    DEFAULT_CSS = "Lines { height: auto; text-wrap: nowrap; text-overflow: ellipsis; }"

    def __init__(self, draw: Callable[[int], list[Content]]) -> None:
        super().__init__()
        self._draw = draw

    def update(self) -> None:
        """The screen is laid out again only if the number of lines has changed."""
        self.refresh(layout=len(self._draw(self.size.width or 80)) != self.size.height)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._draw(width))

    def render(self) -> Content:
        return Content("\n").join(self._draw(self.size.width))

    async def action_tab(self, name: str) -> None:
        await self.action_owner("view", name)
