"""Bars, heat maps and intervals. They are tables underneath, so they sort and save alike."""

from math import log

from textual.color import Color
from textual.content import Content
from textual.style import Style

from porthole.models.plain import Json
from porthole.results.plots import Chart, Intervals, is_drawable
from porthole.text import one_line
from porthole.ui.verdicts import FAINT
from porthole.ui.viewer.table_view import TableView, cell

EIGHTHS = " ▏▎▍▌▋▊▉█"
NUMBER_WIDTH = 9
NARROWEST_INTERVAL, WIDEST_INTERVAL = 13, 49


def rounded(value: Json) -> str:
    if not is_drawable(value):
        return cell(value).plain
    return f"{value:,.0f}" if 100 <= abs(value) < 1e7 else f"{value:.3g}"


def bar(value: float, low: float, high: float, width: int) -> Content:
    """From zero, which lies where the scale puts it. Any value but zero leaves a mark."""
    if not value:
        return Content(" " * width)
    zero = min(max(round(width * -low / (high - low)), low < 0), width - (high > 0))
    sides = [cells / abs(end) for cells, end in ((zero, low), (width - zero, high)) if end]
    length = min(abs(value) * min(sides), width)
    if value > 0:
        whole, part = divmod(max(round(length * 8), 1), 8)
        text = " " * zero + "█" * whole + EIGHTHS[part].strip()
    else:
        whole, half = divmod(round(length * 2), 2)
        text = ("▐" * half + "█" * whole or "▕").rjust(zero)
    return Content.styled(text.ljust(width), "$primary" if value > 0 else "$secondary")


class ChartView(TableView):
    HELP = """Bars start at zero, and a heat map has one scale for all of its cells.
    The numbers here are rounded. The Table view, a copy and a file keep every digit."""

    OTHERWISE = "It has no column of numbers to draw."
    GAP = 1

    table: Chart

    def caption(self) -> Content:
        if not (self.tables and self.table.is_heat_map):
            return super().caption()
        low, high = self.table.low, self.table.high
        shades = [self._shade(low + (high - low) * step / 7) for step in range(8)]
        scale = [Content(" ").stylize(shade) for shade in shades]
        title = (one_line(self.table.title, 30), "$text-primary")
        return Content.assemble(f"{rounded(low)} ", *scale, f" {rounded(high)}  ", title)

    def measure(self, column: int) -> tuple[int, bool]:
        room = self.size.width - 1
        labels = min(super().measure(0)[0], max(room // 3, 4))
        if column == 0:
            return labels, True
        count = len(self.table.columns) - 1
        share = (room - labels) // count - self.GAP
        if not self.table.is_heat_map:
            return max(share, NUMBER_WIDTH + 3), True
        sample = (len(rounded(row[column])) for row in self.table.rows[:100])
        return max(min(share, 18), *sample, 5), True

    def aligned(self, text: Content, column: int, width: int) -> Content:
        if column and self.table.is_heat_map:
            text = text.pad_left(max(width - text.cell_length, 0) // 2)
        return text.truncate(width, ellipsis=True, pad=True)

    def draw_cell(self, row: list[Json], column: int, width: int) -> Content:
        value = row[column]
        if column == 0:
            return self.aligned(cell(value, width), column, width)
        chart, number = self.table, Content(rounded(value))
        if not is_drawable(value):
            return self.aligned(number.stylize(FAINT), column, width)
        if chart.is_heat_map:
            return self.aligned(number, column, width).stylize(self._shade(value))
        number = number.truncate(NUMBER_WIDTH, ellipsis=True).right(NUMBER_WIDTH)
        return number + " " + bar(value, chart.low, chart.high, max(width - NUMBER_WIDTH - 1, 2))

    def _shade(self, value: float) -> Style:
        extreme = max(-self.table.low, self.table.high) or 1
        full = Color.parse(self.app.theme_variables["primary" if value >= 0 else "warning"])
        colour = self.background_colors[1].blend(full, 0.06 + 0.94 * abs(value) / extreme)
        return Style(background=colour, foreground=colour.get_contrast_text(0.95))


def interval(row: list[Json], table: Intervals, width: int) -> Content:
    """A row's bounds and estimate, over a line at no effect."""
    scale = log if table.is_ratio else float
    least, most = scale(table.low), scale(table.high)

    def column(value: float) -> int:
        return round((scale(value) - least) / (most - least or 1) * (width - 1))

    cells = [(" ", "")] * width
    if least <= 0 <= most:
        no_effect = 1 if table.is_ratio else 0
        cells[column(no_effect)] = ("│", FAINT)
    if all(is_drawable(row[at]) for at in table.bounds):
        low, estimate, high = (column(row[at]) for at in table.bounds)
        for at in range(low, high + 1):
            cells[at] = ("┼" if cells[at][0] == "│" else "─", "$text-primary")
        cells[estimate] = ("●", "$text-accent")
    return Content.assemble(*cells)


class IntervalView(TableView):
    HELP = """The dot is the estimate, and the line runs between its bounds. A ratio has a
    logarithmic axis, with an upright line at 1. Any other has that line at 0, if 0 is in range."""

    table: Intervals

    def _room(self, column: int) -> int:
        """The width of the plot in a column. Only the estimate's has one."""
        if column != self.table.bounds[1]:
            return 0
        columns = range(min(len(self.table.columns), 20))
        taken = sum(TableView.measure(self, each)[0] + self.GAP for each in columns)
        return max(min(self.size.width - 2 - taken, WIDEST_INTERVAL), NARROWEST_INTERVAL)

    def measure(self, column: int) -> tuple[int, bool]:
        (width, numeric), room = super().measure(column), self._room(column)
        return width + room + bool(room), numeric

    def heading(self, column: int, width: int) -> Content:
        if not (room := self._room(column)):
            return super().heading(column, width)
        least, most = rounded(self.table.low), rounded(self.table.high)
        spare = room - len(least + most)
        axis = least + ("log scale" * (self.table.is_ratio and spare > 10)).center(spare) + most
        name = super().heading(column, max(width - room - 1, 1))
        return Content.assemble((axis[:room], FAINT), " ", name).truncate(width)

    def draw_cell(self, row: list[Json], column: int, width: int) -> Content:
        if not (room := self._room(column)):
            return super().draw_cell(row, column, width)
        number = super().draw_cell(row, column, max(width - room - 1, 1))
        return (interval(row, self.table, room) + " " + number).truncate(width, ellipsis=True)
