"""The kinds of chart, drawn with matplotlib, for a terminal or for paper.

A terminal may show a picture at 100 x 50 pixels. So there a chart is twice as wide as high, its
rows are evenly spaced, and its words are level and as large as their room allows.
"""

import io
import json
import math
import warnings
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text
from PIL import Image, PngImagePlugin

from porthole_mofa.answers import round_step
from porthole_mofa.model import Matrix
from porthole_mofa.survival import Curve

WIDTH, MARGIN, DPI = 1000, 10, 144  # Lengths are in pixels, and two of them make a point.
INK, FAINT, GRID = "#10151c", "#5b6675", "#dde2e8"
BLUE, ORANGE, PALE_BLUE, PALE_ORANGE = "#185ca8", "#d9730d", "#a0c6ee", "#f8be84"
GREY = "#c4cad2"
PALETTE = BLUE, ORANGE, "#2b9a66", "#c2338f", "#6b4fbb", "#8a6d1d", "#25b5c9"
SHADES = "#e8c21a", "#4fb56b", "#2a78a0", "#44135e"  # from low to high
MIN_SPAN = 1e-9

mpl.rcdefaults()
mpl.rcParams.update(
    {
        "text.parse_math": False,  # A name with dollar signs is still a name.
        "text.color": INK,
        "font.size": 8,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.unicode_minus": False,
        "svg.fonttype": "none",  # Words stay words, for editors and journals.
        "svg.hashsalt": "porthole",
        "pdf.fonttype": 42,
    }
)
warnings.filterwarnings("ignore", "Glyph .* missing from")


class Medium(NamedTuple):
    largest: int  # font size
    smallest: int
    height: int  # that the rows share, if they can
    row: int  # the least height of a row
    foot: int  # for the note; on paper, the caption has it
    scale: int  # the height of one


TERMINAL = Medium(largest=60, smallest=18, height=500, row=24, foot=26, scale=50)
PAPER = Medium(largest=18, smallest=12, height=0, row=30, foot=0, scale=64)
Lengths = dict[str, float]  # of bars, by name


class Frame(NamedTuple):
    medium: Medium
    title: str
    note: str


class Spread(NamedTuple):
    """One group's values on a line."""

    name: str
    mean: float
    sd: float
    along: Matrix = np.empty(0)  # where the outline is drawn
    density: Matrix = np.empty(0)  # there, from 0 to 1
    beyond: tuple[int, int] = (0, 0)  # patients past each end of the outline
    points: Matrix = np.empty(0)


class Axis(NamedTuple):
    name: str
    values: Matrix
    levels: list[str]  # if there are any, the values are positions among them, from 1


@lru_cache(maxsize=4096)
def _em(text: str) -> float:
    """The width of a text, in units of its font size."""
    font = font_manager.get_font(font_manager.findfont("DejaVu Sans"))
    font.set_size(100, 72)
    font.set_text(text[:200])
    return font.get_width_height()[0] / 6400 + 0.1


class FigureRows:
    """Rows under a title and over a note, with `spare` pixels for headings or a scale."""

    def __init__(
        self, frame: Frame, rows: int, spare: float = 0, width: int = WIDTH, row: int = 0
    ) -> None:
        self.medium, self.title, self.note = medium, title, note = frame
        self.width, self.top = width, medium.largest + 10 + (16 if medium is PAPER else 0)
        share = int(medium.height - self.top - medium.foot - spare) // rows
        self.step = max(row, medium.row, share)
        self.height = int(self.top + spare + self.step * rows + medium.foot)
        self.figure = Figure((width / DPI, self.height / DPI), DPI)
        self.words: list[tuple[str, Text]] = []
        self.cautions: list[str] = []
        self.tick_labels: set[str] = set()
        room = width - 2 * MARGIN
        self.text(MARGIN, self.top / 2, title, "left", self.size([title], room), room)
        if medium.foot:
            self.text(MARGIN, self.height - medium.foot / 2, note, "left", 16, room, FAINT)

    def size(self, texts: Iterable[str], width: float, height: float = math.inf) -> int:
        """The largest font size at which all these texts fit a box."""
        fitting = min(width / max(map(_em, texts), default=1), 0.85 * height)
        return int(max(self.medium.smallest, min(self.medium.largest, fitting)))

    def text(
        self, x: float, y: float, text: str, align: str, size: int, room: float, colour: str = INK
    ) -> None:
        shown = text = " ".join(text[:400].split())
        keep = min(len(text), 200) // 2
        # The middle goes, since long names tend to differ at their ends.
        while keep > 1 and _em(shown) * size > room + size / 2:
            keep -= 1
            shown = f"{text[:keep]}…{text[-keep:]}"
        at = x / self.width, 1 - y / self.height
        look: dict[str, Any] = {"ha": align, "va": "center_baseline", "size": size / 2, "c": colour}
        self.words.append((text, self.figure.text(*at, shown, **look)))

    def row_names(self, names: Sequence[str], top: float, room: float) -> float:
        """Write the names down the left side, and return where the rest may begin."""
        size = self.size(names, room, self.step)
        right = MARGIN + min(room, size * max(map(_em, names)))
        for row, name in enumerate(names):
            self.text(right, top + (row + 0.5) * self.step, name, "right", size, room)
        return right + 2 * MARGIN

    def axes(self, left: float, right: float, top: float, rows: int) -> Axes:
        """Bare axes, in which row 0 is at the top and each row is one unit high."""
        tall = self.step * rows / self.height
        place = left / self.width, 1 - top / self.height - tall, (right - left) / self.width, tall
        axes = self.figure.add_axes(place, ylim=(rows - 0.5, -0.5))
        axes.set_axis_off()
        return axes

    def scale(self, axes: Axes, low: float, high: float, name: str = "") -> Matrix:
        """Give the axes a horizontal scale with grid lines, and return its round numbers."""
        step = round_step(max(high - low, MIN_SPAN) / 7)
        ticks = step * np.arange(math.ceil(low / step), math.floor(high / step) + 1)
        self.ticks(axes, low, max(high, low + MIN_SPAN), {at: f"{at:zg}" for at in ticks}, name)
        self.tick_labels |= {f"{at:zg}" for at in ticks}
        return np.asarray(ticks, dtype=float)

    def ticks(
        self, axes: Axes, low: float, high: float, ticks: dict[float, str], name: str = ""
    ) -> None:
        axes.set_xlim(low, high)
        colours = [GRID if at else FAINT for at in ticks]
        edges = axes.get_xaxis_transform()
        thick = self.medium.largest / 40
        axes.vlines(list(ticks), 0, 1, colours, lw=thick, transform=edges, zorder=0)
        left, bottom, wide, _ = axes.bbox.bounds
        room = 0.8 * wide / max(len(ticks), 1)
        size = min(self.size(ticks.values(), room), 46)
        y = self.height - bottom + 0.45 * self.medium.largest + (8 if self.medium is PAPER else 0)
        for at, text in ticks.items():
            self.text(left + wide * (at - low) / (high - low), y, text, "center", size, 1.2 * room)
        if name and self.medium is PAPER:
            self.text(left + wide / 2, y + 28, name, "center", size, wide)

    def legend(self, key: dict[str, str], left: float) -> None:
        """The first row, as a square of colour before each name."""
        y, mark = self.top + self.step / 2, 1.2 * self.medium.largest**0.85
        room = WIDTH - MARGIN - left - 2 * mark * len(key)
        size, whole = self.size(["  ".join(key)], room, 0.9 * self.step), sum(map(_em, key))
        for name, colour in key.items():
            at = [(left + mark / 2) / WIDTH], [1 - y / self.height]
            self.figure.add_artist(Line2D(*at, marker="s", ms=mark / 2.5, color=colour))
            wide = min(room * _em(name) / whole, size * (_em(name) + 2))
            self.text(left + 1.5 * mark, y, name, "left", size, wide)
            left += wide + 2 * mark

    def png(self) -> bytes:
        """The words are also kept as text, which a terminal client can draw as characters."""
        canvas: Any = FigureCanvasAgg(self.figure)
        canvas.draw()
        labels = []
        for text, drawn in self.words:
            # Hinted glyphs reach a little past their box, and a terminal would show what is left.
            size = float(drawn.get_fontsize())
            padded = drawn.get_window_extent(canvas.get_renderer()).padded(0.2 * size, 0.1 * size)
            left, bottom, right, top = padded.extents
            box = [round(edge) for edge in (left, self.height - top, right, self.height - bottom)]
            y = round(self.height * (1 - drawn.get_position()[1]))
            align = drawn.get_horizontalalignment().replace("center", "centre")
            labels.append({"text": text, "box": box, "y": y, "align": align})
        data, info = io.BytesIO(), PngImagePlugin.PngInfo()
        info.add_itxt("Labels", json.dumps(labels), zip=True)
        image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        image.save(data, "PNG", compress_level=1, pnginfo=info)
        return data.getvalue()


def heat_map(
    frame: Frame, rows: list[str], columns: list[str], shades: Matrix, texts: list[list[str]]
) -> FigureRows:
    """`shades` run from 0 to 1; NaN is grey."""
    room, spare = 260, frame.medium.largest * (1.5 if frame.medium is PAPER else 1)
    chart = FigureRows(frame, len(rows), spare, max(WIDTH, room + 48 * len(columns)))
    top = chart.top + spare
    left = chart.row_names(rows, top, room)
    wide = min((chart.width - left) / len(columns), 7 * frame.medium.largest)
    blues = mpl.colors.LinearSegmentedColormap.from_list("", ["#f7f7f7", BLUE], 64)
    axes = chart.axes(left, left + wide * len(columns), top, len(rows))
    edges = np.arange(len(columns) + 1), np.arange(len(rows) + 1) - 0.5
    axes.pcolormesh(*edges, shades, cmap=blues.with_extremes(bad=GRID), clim=(0, 1), ec="w", lw=1)
    heading = chart.size(columns, wide - 6)
    size = chart.size({text for row in texts for text in row}, wide - 8, chart.step)
    for at, name in enumerate(columns):
        chart.text(left + (at + 0.5) * wide, top - spare / 2, name, "center", heading, wide - 12)
    for (row, at), shade in np.ndenumerate(shades):
        x, y = left + (at + 0.5) * wide, top + (row + 0.5) * chart.step
        chart.text(x, y, texts[row][at], "center", size, wide, "white" if shade > 0.6 else INK)
    return chart


def cell_texts(values: Matrix, digits: int) -> list[list[str]]:
    return [["–" if np.isnan(value) else f"{value:z.{digits}f}" for value in row] for row in values]


def two_sided_bars(frame: Frame, negative: Lengths, positive: Lengths) -> FigureRows:
    """Bars run left and right from the middle, with their names on them."""
    rows = max(len(negative), len(positive))
    chart = FigureRows(frame, rows, row=30)
    middle, reach, room = WIDTH / 2, WIDTH / 2 - MARGIN, WIDTH / 2 - 110
    size = chart.size([*negative, *positive], room, 0.78 * chart.step)
    longest = max(map(abs, [*negative.values(), *positive.values()])) or 1.0
    axes = chart.axes(MARGIN, WIDTH - MARGIN, chart.top, rows)
    axes.set_xlim(-longest, longest)
    for side, sign, fill, (inner, outer) in (
        (negative, -1, PALE_ORANGE, ("right", "left")),
        (positive, 1, PALE_BLUE, ("left", "right")),
    ):
        axes.barh(range(len(side)), list(side.values()), 0.92, color=fill)
        for row, (name, value) in enumerate(side.items()):
            y = chart.top + (row + 0.5) * chart.step
            chart.text(middle + sign * 16, y, name, inner, size, room)
            chart.text(middle + sign * (reach - 6), y, f"{value:z.2f}", outer, min(size, 24), 90)
    return chart


def bars(frame: Frame, values: Lengths, unit: str, strong: float = 0) -> FigureRows:
    """Bars from zero. Those under `strong` are pale."""
    chart = FigureRows(frame, len(values), frame.medium.scale)
    left = chart.row_names(list(values), chart.top, 560)
    axes = chart.axes(left, WIDTH - 3 * MARGIN, chart.top, len(values))
    colours = [BLUE if value >= strong else PALE_BLUE for value in values.values()]
    axes.barh(range(len(values)), list(values.values()), 0.7, color=colours)
    chart.scale(axes, 0, 1.05 * max(*values.values(), strong), unit)
    return chart


def forest(frame: Frame, names: list[str], ratios: Matrix, texts: list[str]) -> FigureRows:
    """Each row's ratio, and the low and high end of its interval, on a scale of logs."""
    chart = FigureRows(frame, len(names), frame.medium.scale)
    left, right = chart.row_names(names, chart.top, 260), WIDTH - 380
    axes, (middle, low, high) = chart.axes(left, right, chart.top, len(names)), np.log2(ratios.T)
    axes.hlines(range(len(names)), low, high, INK, lw=1)
    axes.plot(middle, range(len(names)), "s", color=BLUE, ms=4)
    ends = math.floor(min(*low, 0)), math.ceil(max(*high, 0))
    powers = range(ends[0], ends[1] + 1)
    ticks = {float(at): f"{2.0**at:.3g}" for at in powers if at % (1 + len(powers) // 7) == 0}
    chart.ticks(axes, *ends, ticks, "Hazard ratio")
    size = chart.size(texts, 340)
    for row, text in enumerate(texts):
        y = chart.top + (row + 0.5) * chart.step
        chart.text(right + 3 * MARGIN, y, text, "left", size, 340)
    return chart


def violins(frame: Frame, groups: list[Spread]) -> FigureRows:
    """A bar for the mean and SD, an outline, and an arrow where patients lie beyond the outline."""
    medium = frame.medium
    chart = FigureRows(frame, len(groups), medium.scale, row=60 * (medium is PAPER))
    left = chart.row_names([group.name for group in groups], chart.top, 320)
    axes = chart.axes(left + MARGIN, WIDTH - 4 * MARGIN, chart.top, len(groups))
    ends = np.concatenate([[g.mean - g.sd, g.mean + g.sd, *g.along, *g.points] for g in groups])
    arrow = 0.05 * (max(ends) - min(ends))
    chart.scale(axes, min(ends) - 1.2 * arrow, max(ends) + 1.2 * arrow, "Factor value")
    thick = min(1, 80 / chart.step) / (2 if medium is PAPER else 1)
    for row, (_, mean, sd, along, density, beyond, points) in enumerate(groups):
        axes.fill_between(along, row - 0.47 * density, row + 0.47 * density, fc=PALE_BLUE, lw=0)
        for at, side, count in zip((0, -1), (-1, 1), beyond, strict=True):
            if count:
                tip = along[at] + side * arrow * np.array([0.15, 1, 0.15])
                axes.fill(tip, row + 0.25 * thick * np.array([-1, 0, 1]), ORANGE)
        if len(points):
            up = row + np.random.default_rng(row).uniform(-0.3, 0.3, len(points))
            many = len(points) > 2000
            axes.plot(points, up, ".", ms=3, mec="none", c=FAINT, rasterized=many, zorder=1)
        axes.barh(row, 2 * sd, thick / 3.5, mean - sd, color=BLUE)
        axes.vlines(mean, row - thick / 2.6, row + thick / 2.6, INK, lw=medium.largest / 10)
    return chart


def scatter(frame: Frame, x: Axis, y: Axis, colours: Any, key: dict[str, str]) -> FigureRows:
    """Points. Those of one group are spread a little along its axis."""
    medium, known, random = frame.medium, np.isfinite(x.values + y.values), np.random.default_rng(0)
    across, up = (
        axis.values[known] + random.uniform(-0.3, 0.3, known.sum()) * bool(axis.levels)
        for axis in (x, y)
    )
    names, top, step = y.levels, 1.0, -1.0
    if not names:
        step = round_step(max(np.ptp(up), 1e-3 * np.abs(up).max(), MIN_SPAN) / 6)
        first, last = round(up.max() / step), round(up.min() / step)
        names, top = [f"{at * step:zg}" for at in range(first, last - 1, -1)], first * step
    row = max(240 // len(names), 30) * (medium is PAPER)
    chart = FigureRows(frame, len(names) + bool(key), medium.scale, row=row)
    chart.tick_labels |= set(names) - set(y.levels)
    start = chart.top + chart.step * bool(key)
    left = chart.row_names(names, start, 260)
    if key:
        chart.legend(key, MARGIN)
    axes = chart.axes(left, WIDTH - 5 * MARGIN, start, len(names))
    if x.levels:
        chart.ticks(axes, 0.5, len(x.levels) + 0.5, dict(enumerate(x.levels, 1)), x.name)
    else:
        pad = 0.03 * max(np.ptp(across), MIN_SPAN)
        chart.scale(axes, across.min() - pad, across.max() + pad, x.name)
    axes.hlines(range(len(names)), *axes.get_xlim(), GRID, lw=medium.largest / 40, zorder=0)
    area = min(1, (300 / len(up)) ** 0.5) * (14 if medium is PAPER else 60)
    order = np.argsort(colours[known] != GREY, kind="stable")
    at = across[order], (top - up[order]) / step
    axes.scatter(*at, area, colours[known][order], lw=0, alpha=0.85, rasterized=len(up) > 2000)
    return chart


def curves(frame: Frame, sides: list[Curve], end: float, unit: str, is_exact: bool) -> FigureRows:
    """Shares over time: as steps with a tick for each censored time, or else as joined points.

    On paper, those at risk are counted below.
    """
    lowest, is_paper = min(curve.surviving.min() for curve in sides), frame.medium is PAPER
    step = next(step for step in (0.02, 0.05, 0.1, 0.2) if 1 - 5 * step <= lowest + 1e-9)
    rows = 7  # a legend, and six levels
    spare = frame.medium.scale + 26 * len(sides) * is_paper
    chart = FigureRows(frame, rows, spare, row=40 if is_paper else 50)
    levels = [f"{1 - at * step:.0%}" for at in range(rows - 1)]
    left = chart.row_names(levels, chart.top + chart.step, 140) + 65 * is_paper
    axes = chart.axes(left, WIDTH - 6 * MARGIN, chart.top + chart.step, rows - 1)
    axes.set_ylim(1 - (rows - 1.5) * step, 1 + step / 2)
    ticks, key = chart.scale(axes, 0, 1.02 * end, unit), {}
    for row, (curve, colour) in enumerate(zip(sides, (ORANGE, BLUE), strict=True)):
        events = f", {curve.happened.sum():.0f} events" * is_exact
        key[f"{curve.name} ({len(curve.followed)}{events})"] = colour
        if not is_exact:
            axes.plot(curve.times, curve.surviving, "o-", color=colour, lw=5, ms=7)
            continue
        times, thick = np.append(curve.times, curve.followed.max()), frame.medium.largest / 15
        axes.step(times, curve.at(times), where="post", color=colour, lw=thick)
        censored = np.unique(curve.followed[curve.happened == 0])
        axes.plot(censored, curve.at(censored), "|", ms=3 * thick, mew=0.5, color=colour)
        if is_paper:
            y = chart.height - 26 * (len(sides) - row - 0.5)
            chart.text(MARGIN, y, f"At risk, {curve.name}", "left", 16, 110, colour)
            for tick in ticks:
                x = axes.transData.transform((tick, 0))[0]
                chart.text(x, y, str(np.sum(curve.followed >= tick)), "center", 16, 100, colour)
    chart.legend(key, left)
    return chart
