"""Bar charts and heat maps. They are tables underneath, so they sort, search and save alike."""

from collections.abc import Sequence

from textual.color import Color
from textual.content import Content
from textual.style import Style

from porthole.models.plain import Json
from porthole.results.result import ParsedResult
from porthole.results.tables import Chart, is_drawable
from porthole.text import one_line
from porthole.ui.verdicts import FAINT
from porthole.ui.viewer.table_view import TableView, cell
from porthole.ui.viewer.view import Fit, ViewKind

EIGHTHS = " ▏▎▍▌▋▊▉█"
NUMBER_WIDTH = 9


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

    GAP = 1
    _charts: Sequence[Chart] = ()

    def present(self, form: Sequence[Chart], result: ParsedResult) -> None:
        self._charts = form
        self.show([chart.table for chart in form])

    def clear(self) -> None:
        self._charts = ()
        super().clear()

    @property
    def _chart(self) -> Chart:
        return self._charts[self.number]

    def caption(self) -> Content:
        if not (self._charts and self._chart.is_heat_map):
            return super().caption()
        low, high = self._chart.low, self._chart.high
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
        if not self._chart.is_heat_map:
            return max(share, NUMBER_WIDTH + 3), True
        sample = (len(rounded(row[column])) for row in self.table.rows[:100])
        return max(min(share, 18), *sample, 5), True

    def aligned(self, text: Content, column: int, width: int) -> Content:
        if column and self._chart.is_heat_map:
            text = text.pad_left(max(width - text.cell_length, 0) // 2)
        return text.truncate(width, ellipsis=True, pad=True)

    def draw_cell(self, value: Json, column: int, width: int) -> Content:
        if column == 0:
            return self.aligned(cell(value, width), column, width)
        chart, number = self._chart, Content(rounded(value))
        if not is_drawable(value):
            return self.aligned(number.stylize(FAINT), column, width)
        if chart.is_heat_map:
            return self.aligned(number, column, width).stylize(self._shade(value))
        number = number.truncate(NUMBER_WIDTH, ellipsis=True).right(NUMBER_WIDTH)
        return number + " " + bar(value, chart.low, chart.high, max(width - NUMBER_WIDTH - 1, 2))

    def _shade(self, value: float) -> Style:
        extreme = max(-self._chart.low, self._chart.high) or 1
        full = Color.parse(self.app.theme_variables["primary" if value >= 0 else "warning"])
        colour = self.background_colors[1].blend(full, 0.06 + 0.94 * abs(value) / extreme)
        return Style(background=colour, foreground=colour.get_contrast_text(0.95))


CHART = ViewKind(
    "Chart",
    "4",
    "A bar chart or heat map",
    ChartView,
    fit=lambda result: Fit(bool(result.charts) if result.is_examined else result.may_have_data),
    read=lambda result: result.charts,
    otherwise="It has no column of numbers to draw.",
)
