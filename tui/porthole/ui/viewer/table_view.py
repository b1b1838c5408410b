"""A table of any length, with a cell cursor and sorting. Numbers keep every digit."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from itertools import starmap
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.content import Content

from porthole.models.plain import Json
from porthole.results.content import cell_text
from porthole.results.tables import Table, is_number, order_by, to_csv
from porthole.text import counted, one_line
from porthole.ui.keys import action, key_for
from porthole.ui.messages import ValuePicked
from porthole.ui.pane import clickable
from porthole.ui.rows import Lines, shared_out, spread
from porthole.ui.verdicts import FAINT, MUTED, spelled
from porthole.ui.viewer import search
from porthole.ui.viewer.row_view import RowView
from porthole.ui.viewer.text_view import ReaderScreen
from porthole.ui.viewer.tree_view import preview
from porthole.ui.viewer.view import Place

SAMPLE = 60
LONGEST_CELL = 200
NARROWEST = 18  # that a column of text is made
NOTE_LINES = 8  # that notes may take from the rows
HEADING_STYLE = "on $foreground 8%"
CURSOR_STYLE = "on $primary 55%"


def cell(value: Json, room: int = LONGEST_CELL) -> Content:
    if value is None:
        return Content.styled("–", FAINT)
    if isinstance(value, dict | list):
        return Content.styled(preview(value, room), FAINT)
    return spelled(value[: room + 1] if isinstance(value, str) else cell_text(value))


def fitted_widths(wanted: list[tuple[int, bool]], room: int, gap: int) -> list[int]:
    """Narrow the longest columns of text. Each column is its width and whether it has numbers."""

    def widths(longest: int) -> list[int]:
        return [size if numeric else min(size, longest) for size, numeric in wanted]

    caps = range(room, NARROWEST, -2)
    fitting = (each for each in map(widths, caps) if sum(each) + gap * len(wanted) <= room)
    return next(fitting, widths(NARROWEST))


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

    OTHERWISE = "No part of it has the shape of a table."
    GAP = 2

    suffix = ".csv"
    table = Table([], [])
    tables: Sequence[Table] = ()
    number = column = _first_column = 0

    def __init__(self) -> None:
        super().__init__()
        # The column that the rows are ordered by, and whether the largest comes first.
        self._order: tuple[int, bool] | None = None
        self._measures: dict[int, tuple[int, bool]] = {}
        self._placed: dict[int, int] = {}
        self._heading = Lines(self._heading_lines)

    def compose(self) -> ComposeResult:
        yield from (self._heading, self.row_list)

    def show(self, tables: Sequence[Table] = (), number: int = 0) -> None:
        self.tables, self.number = tables, number
        self.table = tables[number] if tables else Table([], [])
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
    def _facts(self) -> str:
        facts = (f"{key} {preview(value, 200)}" for key, value in self.table.facts.items())
        return one_line(" · ".join(facts), 400)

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

    def widths(self) -> dict[int, int]:
        """Of the columns in view. Long text gives way first, and the last column may be cut."""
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
        placed = {}
        for column, width in zip(wanted, widths, strict=True):
            if room > 0:
                placed[column] = min(width, room)
            room -= width + self.GAP
        return placed

    def _across(self, draw: Callable[[int, int], Content]) -> Content:
        return Content(" " * self.GAP).join(starmap(draw, self._placed.items()))

    def aligned(self, text: Content, column: int, width: int) -> Content:
        text = text.truncate(width, ellipsis=True)
        spare = width - text.cell_length
        return text.pad_left(spare) if self.measure(column)[1] else text.pad_right(spare)

    def draw_cell(self, row: list[Json], column: int, width: int) -> Content:
        text = cell(row[column], width)
        wanted, numeric = TableView.measure(self, column)
        if is_number(row[column]) and (text.cell_length > wanted or not numeric):
            # The sample had no number like it.
            self._measures[column] = max(text.cell_length, wanted), True
            self.call_later(self.action_column, 0)
        return self.aligned(text, column, width)

    def draw(self, row: int, width: int) -> Content:
        def draw_one(column: int, width: int) -> Content:
            text = self.draw_cell(self.table.rows[row], column, width)
            here = self.row_list.has_focus and (row, column) == (self.row_list.current, self.column)
            return search.marked(text.stylize(CURSOR_STYLE) if here else text, self.needle)

        return self._across(draw_one)

    def caption(self) -> Content:
        """The table's name, if there are several, and the facts beside it."""
        title = one_line(self.table.title) * (len(self.tables) > 1)
        parts = [Content.styled(title, "$text-primary"), Content.styled(self._facts, FAINT)]
        return Content("  ").join(filter(None, parts))

    def heading(self, column: int, width: int) -> Content:
        arrow = "↑↓"[self._order[1]] if self._order and self._order[0] == column else ""
        name = cell(self.table.columns[column]).truncate(width - len(arrow), ellipsis=True)
        style = "bold $text-accent" if column == self.column else "bold"
        text = self.aligned(name + arrow, column, width).stylize(style)
        return clickable(text, f"owner('sort', {column})")

    def _heading_lines(self, width: int) -> list[Content]:
        self._placed = self.widths()
        headings = self._across(self.heading).truncate(width - 1, pad=True)
        more = bool(self._placed) and max(self._placed) < len(self.table.columns) - 1
        arrow = "›" if more else "‹" if self._first_column > 1 else " "
        headings += Content.styled(arrow, "$accent")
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
        text = "\n\n".join([self._facts, *self.table.notes])
        self.app.push_screen(ReaderScreen("Notes", text.strip()))

    def action_next_table(self) -> None:
        self.show(self.tables, (self.number + 1) % len(self.tables))

    def action_column(self, step: int) -> None:
        self.column = max(min(self.column + step, len(self.table.columns) - 1), 0)
        nearest = min(self._first_column, self.column)
        self._first_column = max(nearest, self.column - self.size.width)
        wanted, numeric = self.measure(self.column) if self.table.columns else (0, False)
        least = wanted if numeric else min(wanted, NARROWEST)
        while self._first_column < self.column and self.widths().get(self.column, 0) < least:
            self._first_column += 1
        self._heading.update()
        self.row_list.refresh()

    async def action_sort(self, column: int | None = None) -> None:
        table = self.table
        self.column = column = self.column if column is None else column
        up, down = (column, False), (column, True)
        order = down if self._order == up else None if self._order == down else up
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
            for column, width in self._placed.items():
                if 0 <= x < width + self.GAP:
                    self.action_column(column - self.column)
                x -= width + self.GAP


class LinkView(TableView):
    HELP = "Enter or a double click reads the resource. That is a call, so it passes the gate."

    @property
    def hint(self) -> str:
        return f"{key_for(self.row_list, 'row.open')} reads it"

    def values(self) -> list[Json]:
        row = self.row_list.current
        return [] if row is None else [self.table.rows[row][1]]

    def action_pick(self) -> None:
        assert self.parent
        self.call_later(self.app.run_action, "link", self.parent)
