"""A table of any length, with a cell cursor and sorting. Numbers keep every digit."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.content import Content

from porthole.models.plain import Json
from porthole.results.content import cell_text
from porthole.results.data import NOTES, notes_of
from porthole.results.result import LIGHT, ParsedResult, weight
from porthole.results.tables import Table, is_number, order_by, to_csv
from porthole.text import counted, one_line
from porthole.ui.keys import action, key_for
from porthole.ui.messages import ValuePicked
from porthole.ui.pane import clickable
from porthole.ui.rows import Lines, shared_out, spread
from porthole.ui.verdicts import FAINT, MUTED, spelled
from porthole.ui.viewer import search
from porthole.ui.viewer.row_view import RowView
from porthole.ui.viewer.tree_view import is_container, preview
from porthole.ui.viewer.view import Fit, Place, ViewKind

SAMPLE = 60
LONGEST_CELL = 200
NOTE_LINES = 8  # that notes may take from the rows
HEADING_STYLE = "on $foreground 8%"
CURSOR_STYLE = "on $primary 55%"


def cell(value: Json, room: int = LONGEST_CELL) -> Content:
    if value is None:
        return Content.styled("–", FAINT)
    if isinstance(value, dict | list):
        return Content.styled(preview(value, room), FAINT)
    return spelled(value[: room + 1] if isinstance(value, str) else cell_text(value))


def beside_tables(data: Json) -> str:
    """The short values at the top of the data, which its tables and their notes leave out."""
    items = list(islice(data.items(), 20)) if isinstance(data, dict) else []
    headings = ("columns", "columnTypes") if isinstance(data, dict) and "rows" in data else ()
    return one_line(
        " · ".join(
            f"{key} {preview(value, 200)}"
            for key, value in items
            if value not in (None, [], {}) and key not in headings
            if not (key in NOTES and notes_of({key: value}))
            if not is_container(value) or _is_words(value)
        ),
        400,
    )


def _is_words(value: Json) -> bool:
    return isinstance(value, list) and len(value) < 5 and all(isinstance(v, str) for v in value)


def fitted_widths(wanted: list[tuple[int, bool]], room: int, gap: int) -> list[int]:
    """Narrow the longest columns of text. Each column is its width and whether it has numbers."""

    def widths(longest: int) -> list[int]:
        return [size if numeric else min(size, longest) for size, numeric in wanted]

    caps = (cap for cap in range(room, 18, -2) if sum(widths(cap)) + gap * len(wanted) <= room)
    return widths(next(caps, 18))


class TableView(RowView[int]):
    HELP = """Left and Right choose a column, and a click on a heading sorts by it.
    Enter or a double click puts the cell into a form. A copy or a file is CSV, as sorted."""
    BINDINGS: ClassVar[list[BindingType]] = [
        action(
            "table.sort", "o", "sort", "Sort", "Order by this column: up, down, as it came", True
        ),
        action("table.next", "t", "next_table", "Next", "The next table or chart"),
        action("table.notes", "f3", "notes", "Notes", "Read the table's notes in full"),
        action("table.next-column", "right,l", "column(1)", "Next column", "Go right"),
        action("table.previous-column", "left,h", "column(-1)", "Previous column", "Go left"),
        action(
            "table.pick-column", "a", "pick_column", "Use column", "Put it into a form, as a list"
        ),
    ]

    GAP = 2

    def __init__(self) -> None:
        super().__init__()
        self.suffix = ".csv"
        self.table = Table([], [])
        self.tables: Sequence[Table] = []
        self.number = 0
        self.column = 0
        self._facts = ""
        self._first_column = 0
        # The column that the rows are ordered by, and whether the largest comes first.
        self._order: tuple[int, bool] | None = None
        self._measures: dict[int, tuple[int, bool]] = {}
        self._placed: list[tuple[int, int]] = []
        self._heading = Lines(self._heading_lines)

    def compose(self) -> ComposeResult:
        yield from (self._heading, self.row_list)

    def present(self, form: Any, result: ParsedResult) -> None:
        self.show(form, beside_tables(result.data) if form[0].title else "")

    def clear(self) -> None:
        self.show([])

    def show(self, tables: Sequence[Table], facts: str = "") -> None:
        """`facts` is what the data holds beside its tables and their notes."""
        self.tables, self._facts = tables, facts
        self._choose(0)

    def _choose(self, number: int) -> None:
        self.number = number
        self.table = self.tables[number] if self.tables else Table([], [])
        self.column, self._first_column, self._order, self._measures = 0, 0, None, {}
        self._set_order(range(len(self.table.rows)))
        self.refresh_bindings()

    def _set_order(self, order: Sequence[int]) -> None:
        self.forget_search()
        self.row_list.set_rows(order, cursor=0)
        self._heading.update()
        self.post_message(self.Changed())

    @property
    def place(self) -> Place:
        return self.row_list.cursor, self.column

    @property
    def value_name(self) -> str:
        return self.table.columns[self.column]

    @property
    def hint(self) -> str:
        rows, cursor = len(self.table.rows), self.row_list.cursor
        return f"{cursor + 1:,}/{rows:,}" if cursor else counted(rows, "row")

    def as_text(self) -> str:
        return to_csv(self.table.columns, map(self.table.rows.__getitem__, self.row_list.rows))

    def values(self) -> list[Json]:
        row = self.row_list.current
        return [] if row is None else [self.table.rows[row][self.column]]

    def scan(self, needle: str) -> Iterator[Place | None]:
        for position, row in enumerate(self.row_list.rows):
            for column, value in enumerate(self.table.rows[row]):
                if value is not None and needle in search.folded(cell_text(value)):
                    yield position, column
            yield None

    def reveal(self, place: Place) -> None:
        self.row_list.move_to(place[0])
        self.action_column(place[1] - self.column)

    def measure(self, column: int) -> tuple[int, bool]:
        """The width that a column would like, and whether it holds numbers."""
        if column not in self._measures:
            rows = self.table.rows
            values = [row[column] for row in (*rows[:SAMPLE], *rows[:: len(rows) // SAMPLE + 1])]
            heading = min(cell(self.table.columns[column]).cell_length + 1, 24)
            width = max([heading, *(cell(value).cell_length for value in values)])
            self._measures[column] = width, any(map(is_number, values))
        return self._measures[column]

    def columns_in_view(self) -> list[tuple[int, int]]:
        """Each column and its width. Long text gives way first, and the last column may be cut."""
        room = max(self.size.width - 1, 1)
        wanted: dict[int, tuple[int, bool]] = {}
        if self._first_column and self.table.columns:
            # The first column names the rows, so it stays.
            wanted[0] = min(self.measure(0)[0], room // 4), True
        for column in range(self._first_column, len(self.table.columns)):
            if sum(min(width, 12) + self.GAP for width, _ in wanted.values()) >= room:
                break
            wanted[column] = self.measure(column)

        widths = fitted_widths(list(wanted.values()), room, self.GAP)
        placed = []
        for column, width in zip(wanted, widths, strict=True):
            if room > 0:
                placed.append((column, min(width, room)))
            room -= width + self.GAP
        return placed

    def _across(self, draw: Callable[[int, int], Content]) -> Content:
        return Content(" " * self.GAP).join(draw(column, width) for column, width in self._placed)

    def aligned(self, text: Content, column: int, width: int) -> Content:
        text = text.truncate(width, ellipsis=True)
        spare = width - text.cell_length
        return text.pad_left(spare) if self.measure(column)[1] else text.pad_right(spare)

    def draw_cell(self, value: Json, column: int, width: int) -> Content:
        text = cell(value, width)
        wanted, numeric = TableView.measure(self, column)
        if is_number(value) and (text.cell_length > wanted or not numeric):
            # The sample had no number like it.
            self._measures[column] = max(text.cell_length, wanted), True
            self.call_later(self.action_column, 0)
        return self.aligned(text, column, width)

    def draw(self, row: int, width: int) -> Content:
        def draw_one(column: int, width: int) -> Content:
            text = self.draw_cell(self.table.rows[row][column], column, width)
            here = self.row_list.has_focus and (row, column) == (self.row_list.current, self.column)
            return search.marked(text.stylize(CURSOR_STYLE) if here else text, self.needle)

        return self._across(draw_one)

    def caption(self) -> Content:
        """The table's name, if there are several, and the facts beside it."""
        title = one_line(self.table.title) * (len(self.tables) > 1)
        parts = [Content.styled(title, "$text-primary"), Content.styled(self._facts, FAINT)]
        return Content("  ").join(filter(None, parts))

    def heading(self, column: int, width: int) -> Content:
        arrow = {(column, False): "↑", (column, True): "↓"}.get(self._order or (-1, False), "")
        name = cell(self.table.columns[column]).truncate(width - len(arrow), ellipsis=True)
        style = "bold $text-accent" if column == self.column else "bold"
        text = self.aligned(name + arrow, column, width).stylize(style)
        return clickable(text, f"owner('sort', {column})")

    def _heading_lines(self, width: int) -> list[Content]:
        self._placed = self.columns_in_view()
        headings = self._across(self.heading).truncate(width - 1, pad=True)
        more = bool(self._placed) and self._placed[-1][0] < len(self.table.columns) - 1
        headings += Content.styled(
            "›" if more else "‹" if self._first_column > 1 else " ", "$accent"
        )
        caption, others = self.caption(), Content()
        if len(self.tables) > 1:
            label = f"{key_for(self, 'table.next')} {self.number + 1}/{len(self.tables)} ›"
            others = clickable(Content.styled(label, "$text-accent"), "owner('next_table')")
        lines = [spread(caption, others, width)] if caption or others else []
        notes = [
            Content.styled(f"• {one_line(note, 1000)}", MUTED) for note in self.table.notes[:50]
        ]
        room = max(self.size.height // 3, min(len(notes), self.size.height // 2), 1)
        room = min(room, max(NOTE_LINES, self.size.height - len(self.table.rows) - 3))
        rest = counted(len(notes) - room, "more note") if len(notes) > room else "more"
        link = Content.styled(f"{key_for(self, 'table.notes')} {rest}", "$text-accent")
        lines += shared_out(notes, width, room, clickable(link, "owner('notes')"))
        return [*lines, headings.stylize_before(HEADING_STYLE)]

    def _redraw(self) -> None:
        self._heading.update()
        self.row_list.refresh()

    def on_resize(self) -> None:
        self._first_column = 0
        self.action_column(0)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "next_table":
            return len(self.tables) > 1
        if action == "notes":
            return bool(self.table.notes or self._facts)
        return bool(self.table.rows) and super().check_action(action, parameters)

    def action_notes(self) -> None:
        from porthole.ui.viewer.reader import ReaderScreen

        self.app.push_screen(
            ReaderScreen("Notes", "\n\n".join([self._facts, *self.table.notes]).strip())
        )

    def action_next_table(self) -> None:
        self._choose((self.number + 1) % len(self.tables))

    def action_column(self, step: int) -> None:
        self.column = max(min(self.column + step, len(self.table.columns) - 1), 0)
        self._first_column = max(
            min(self._first_column, self.column), self.column - self.size.width
        )
        while self._first_column < self.column and not self._is_whole(self.column):
            self._first_column += 1
        self._redraw()

    def _is_whole(self, column: int) -> bool:
        wanted, numeric = self.measure(column)
        return dict(self.columns_in_view()).get(column, 0) >= (
            wanted if numeric else min(wanted, 18)
        )

    async def action_sort(self, column: int | None = None) -> None:
        table = self.table
        self.column = column = self.column if column is None else column
        order = {(column, False): (column, True), (column, True): None}.get(
            self._order or (-1, False), (column, False)
        )
        rows = await asyncio.to_thread(order_by, table, *order) if order else range(len(table.rows))
        if table is self.table:
            self._order = order
            self._set_order(rows)

    def action_pick_column(self) -> None:
        values = (self.table.rows[row][self.column] for row in self.row_list.rows)
        self.post_message(ValuePicked([value for value in values if value is not None]))

    def on_mouse_down(self, event: events.MouseDown) -> None:
        x = event.screen_x - self.row_list.content_region.x
        if self.row_list.scrollable_content_region.contains_point(event.screen_offset):
            for column, width in self._placed:
                if 0 <= x < width + self.GAP:
                    self.action_column(column - self.column)
                x -= width + self.GAP


def is_mostly_table(result: ParsedResult) -> bool:
    """Whether its first table is most of what it says, and has few branches in its cells."""
    if not result.is_examined or not result.tables or (result.texts and not result.text_is_data):
        return False
    table = result.tables[0]
    rows = table.rows[:SAMPLE]
    is_document = result.language == "markdown" and len(table.notes) > 1
    if is_document or (len(rows) == 1 and len(table.columns) > 8):
        return False
    own = weight(rows, LIGHT) + weight(table.columns, LIGHT) * len(rows)
    branches = sum(weight(value, LIGHT) for row in rows for value in row if _is_branch(value))
    is_most = len(table.rows) > 10 or own + weight(table.notes, LIGHT) > 0.6 * weight(
        result.data, LIGHT
    )
    return is_most and branches <= own / 2


def _is_branch(value: Json) -> bool:
    return is_container(value) and not _is_words(value)


def _fit(result: ParsedResult) -> Fit:
    if is_mostly_table(result):
        return Fit.BETTER
    return Fit(bool(result.tables) if result.is_examined else result.may_have_data)


TABLE = ViewKind(
    "Table",
    "3",
    "Its rows, to sort or save",
    TableView,
    fit=_fit,
    read=lambda result: result.tables,
    otherwise="No part of it has the shape of a table.",
)
