"""A table in which each estimate is drawn between its bounds."""

from collections.abc import Sequence
from math import log

from textual.content import Content

from porthole.models.plain import Json
from porthole.results.intervals import Intervals
from porthole.results.result import ParsedResult
from porthole.results.tables import is_drawable
from porthole.ui.verdicts import FAINT
from porthole.ui.viewer.chart_view import rounded
from porthole.ui.viewer.table_view import TableView, beside_tables, is_mostly_table
from porthole.ui.viewer.view import Fit, ViewKind

NARROWEST, WIDEST = 13, 49


def interval(row: Sequence[Json], found: Intervals, width: int) -> Content:
    """A row's bounds and estimate, over a line at no effect."""
    scale = log if found.is_ratio else float
    least, most = scale(found.least), scale(found.most)

    def column(value: float) -> int:
        return round((scale(value) - least) / (most - least or 1) * (width - 1))

    cells = [(" ", "")] * width
    if least <= 0 <= most:
        cells[column(found.is_ratio)] = ("│", FAINT)
    if all(is_drawable(row[at]) for at in found.columns):
        low, estimate, high = (column(row[at]) for at in found.columns)
        for at in range(low, high + 1):
            cells[at] = ("┼" if cells[at][0] == "│" else "─", "$text-primary")
        cells[estimate] = ("●", "$text-accent")
    return Content.assemble(*cells)


class IntervalView(TableView):
    HELP = """The dot is the estimate, and the line runs between its bounds. A ratio has a
    logarithmic axis, with an upright line at 1. Any other has that line at 0, if 0 is in range."""

    _found: Sequence[Intervals] = ()
    _row: Sequence[Json] = ()

    def present(self, form: Sequence[Intervals], result: ParsedResult) -> None:
        self._found = form
        self.show([found.table for found in form], beside_tables(result.data))

    def clear(self) -> None:
        self._found = self._row = ()
        super().clear()

    @property
    def _plot_width(self) -> int:
        columns = range(min(len(self.table.columns), 20))
        taken = sum(TableView.measure(self, column)[0] + self.GAP for column in columns)
        return max(min(self.size.width - 2 - taken, WIDEST), NARROWEST)

    def measure(self, column: int) -> tuple[int, bool]:
        width, numeric = super().measure(column)
        has_plot = column == self._found[self.number].columns[1]
        return width + (self._plot_width + 1) * has_plot, numeric

    def heading(self, column: int, width: int) -> Content:
        found, room = self._found[self.number], self._plot_width
        if column != found.columns[1]:
            return super().heading(column, width)
        least, most = rounded(found.least), rounded(found.most)
        spare = room - len(least + most)
        axis = least + ("log scale" * (found.is_ratio and spare > 10)).center(spare) + most
        name = super().heading(column, max(width - room - 1, 1))
        return Content.assemble((axis[:room], FAINT), " ", name).truncate(width)

    def draw(self, row: int, width: int) -> Content:
        self._row = self.table.rows[row]
        return super().draw(row, width)

    def draw_cell(self, value: Json, column: int, width: int) -> Content:
        found, room = self._found[self.number], self._plot_width
        if column != found.columns[1]:
            return super().draw_cell(value, column, width)
        number = super().draw_cell(value, column, max(width - room - 1, 1))
        return (interval(self._row, found, room) + " " + number).truncate(width, ellipsis=True)


def _fit(result: ParsedResult) -> Fit:
    if not (result.is_examined and result.intervals):
        return Fit.NONE
    is_first = result.intervals[0].table is result.tables[0]
    return Fit.BEST if is_first and is_mostly_table(result) else Fit.POSSIBLE


INTERVALS = ViewKind(
    "Intervals", "0", "Each estimate between its bounds", IntervalView, _fit, lambda r: r.intervals
)
