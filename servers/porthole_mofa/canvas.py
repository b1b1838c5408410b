"""A heat map, a bar chart and a violin plot, as PNG.

They are drawn with Pillow: matplotlib needs a writable font cache, which a sealed server may
lack, and takes several times as long. A terminal may show a picture at 100 x 50 pixels, so it is
twice as wide as high, and its words are as large as their room allows.
"""

import io
import json
import math
from collections.abc import Callable, Iterable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont, PngImagePlugin

from porthole_mofa.model import Matrix
from porthole_mofa.tables.cells import round_step

WIDTH, HEIGHT, MARGIN, TOP, FOOT = 1000, 500, 10, 70, 26
LARGEST, SMALLEST = 60, 18  # font sizes
INK, FAINT, GRID = "#10151c", "#5b6675", "#dde2e8"
BLUE, PALE_BLUE, PALE_ORANGE = (24, 92, 168), (160, 198, 238), (248, 190, 132)


class Violin(NamedTuple):
    name: str
    mean: float
    sd: float
    density: list[float]  # from 0 to 1, over two SDs each side of the mean; may be empty


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    """DejaVu Sans, from matplotlib's files: Pillow's own font lacks Greek and accents."""
    spec = find_spec("matplotlib")
    assert spec and spec.origin
    path = Path(spec.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf"
    return ImageFont.truetype(path, size, layout_engine=ImageFont.Layout.BASIC)


def _length(texts: Iterable[str], size: int) -> float:
    return max((_font(size).getlength(text[:200]) for text in texts), default=0)


def _size(texts: Iterable[str], width: float, height: float = LARGEST) -> int:
    """The largest font size at which all these texts fit a box."""
    fitting = LARGEST * width / max(_length(texts, LARGEST), 1)
    return int(max(SMALLEST, min(LARGEST, height, fitting)))


class Canvas:
    """Rows under a title and over a footnote, with `spare` pixels for headings or a scale."""

    def __init__(self, title: str, note: str, rows: int, spare: int = 0, width: int = WIDTH):
        self.step = max(24, (HEIGHT - TOP - FOOT - spare) // rows)
        height, room = TOP + spare + self.step * rows + FOOT, width - 2 * MARGIN
        self.image = Image.new("RGB", (width, height), "white")
        self.draw = ImageDraw.Draw(self.image)
        self.labels: list[dict[str, object]] = []
        self.text(MARGIN, TOP / 2, title, "lm", _size([title], room), room)
        self.text(MARGIN, height - FOOT / 2, note, "lm", 16, room, FAINT)

    def text(
        self, x: float, y: float, text: str, anchor: str, size: int, room: float, colour: str = INK
    ) -> None:
        shown = text = " ".join(text[:200].split())
        keep = len(text) // 2
        # The middle goes, since long names tend to differ at their ends.
        while keep > 1 and _font(size).getlength(shown) > room + size / 2:
            keep -= 1
            shown = f"{text[:keep]}…{text[-keep:]}"
        self.draw.text((x, y), shown, colour, _font(size), anchor)
        box = [round(edge) for edge in self.draw.textbbox((x, y), shown, _font(size), anchor)]
        align = {"l": "left", "m": "centre", "r": "right"}[anchor[0]]
        self.labels.append({"text": text, "box": box, "y": round(y), "align": align})

    def row_names(self, names: list[str], top: float, room: float) -> float:
        """Write the names down the left side, and return where the rest may begin."""
        size = _size(names, room, self.step)
        right = MARGIN + min(room, _length(names, size))
        for row, name in enumerate(names):
            self.text(right, top + (row + 0.5) * self.step, name, "rm", size, room)
        return right + 2 * MARGIN

    def axis(self, low: float, high: float, left: float, bottom: float) -> Callable[[float], float]:
        """Draw a horizontal scale with grid lines, and return its map from values to pixels."""
        span = high - low or 1.0
        step = round_step(span / 7)

        def x(value: float) -> float:
            return left + (value - low) / span * (WIDTH - 5 * MARGIN - left)

        for tick in range(math.ceil(low / step), math.floor(high / step) + 1):
            at = x(tick * step)
            self.draw.line((at, TOP, at, bottom), GRID if tick else FAINT, 3)
            self.text(at, bottom + 26, f"{tick * step:g}", "mm", 46, 140)
        return x

    def png(self) -> bytes:
        """The words are also kept as text, which a terminal client can draw as characters."""
        data, info = io.BytesIO(), PngImagePlugin.PngInfo()
        info.add_itxt("Labels", json.dumps(self.labels), zip=True)
        self.image.save(data, "PNG", compress_level=1, pnginfo=info)
        return data.getvalue()


def heat_map(
    title: str,
    note: str,
    rows: list[str],
    columns: list[str],
    shades: Matrix,
    texts: list[list[str]],
) -> bytes:
    """`shades` run from 0 to 1; NaN is drawn grey."""
    room, top = 260, TOP + LARGEST
    canvas = Canvas(title, note, len(rows), LARGEST, max(WIDTH, room + 48 * len(columns)))
    left, step = canvas.row_names(rows, top, room), canvas.step
    wide = (canvas.image.width - left) / len(columns)
    heading = _size(columns, wide - 6)
    size = _size({text for row in texts for text in row}, wide - 8, step)
    for at, name in enumerate(columns):
        canvas.text(left + (at + 0.5) * wide, top - LARGEST / 2, name, "mm", heading, wide - 12)
    for (row, at), shade in np.ndenumerate(np.clip(shades, 0, 1)):
        fill = GRID if np.isnan(shade) else tuple(int(247 + (c - 247) * shade) for c in BLUE)
        x, y, colour = left + at * wide, top + row * step, "white" if shade > 0.6 else INK
        canvas.draw.rectangle((x, y, x + wide - 3, y + step - 3), fill)
        canvas.text(x + wide / 2, y + step / 2, texts[row][at], "mm", size, wide, colour)
    return canvas.png()


def bar_chart(
    title: str, note: str, negative: list[tuple[str, float]], positive: list[tuple[str, float]]
) -> bytes:
    """Bars run left and right from the middle, with their names on them."""
    canvas = Canvas(title, note, max(len(negative), len(positive)))
    bars, middle, step = negative + positive, WIDTH / 2, canvas.step
    reach, room = middle - MARGIN, middle - 110
    size = _size([name for name, _ in bars], room, step)
    longest = max(abs(value) for _, value in bars) or 1.0
    for side, sign, fill, (inner, outer) in (
        (negative, -1, PALE_ORANGE, ("rm", "lm")),
        (positive, 1, PALE_BLUE, ("lm", "rm")),
    ):
        for row, (name, value) in enumerate(side):
            y = TOP + (row + 0.5) * step
            start, end = sorted((middle, middle + reach * value / longest))
            canvas.draw.rectangle((start, y - step * 0.45, end, y + step * 0.45), fill)
            canvas.text(middle + sign * 16, y, name, inner, size, room)
            canvas.text(middle + sign * (reach - 6), y, f"{value:.2f}", outer, min(size, 24), 90)
    return canvas.png()


def violins(title: str, note: str, groups: list[Violin]) -> bytes:
    canvas = Canvas(title, note, len(groups), 50)
    left, step = canvas.row_names([group.name for group in groups], TOP, 320), canvas.step
    ends = [group.mean + side * group.sd for group in groups for side in (-2, 2)]
    x = canvas.axis(min(ends), max(ends), left + 2 * MARGIN, TOP + step * len(groups))
    for row, (_, mean, sd, density) in enumerate(groups):
        y, tall = TOP + (row + 0.5) * step, min(step, 80)
        along = np.linspace(x(mean - 2 * sd), x(mean + 2 * sd), len(density))
        if edge := [(at, half * step * 0.47) for at, half in zip(along, density, strict=True)]:
            outline = [(a, y - h) for a, h in edge] + [(a, y + h) for a, h in edge[::-1]]
            canvas.draw.polygon(outline, PALE_BLUE)
        canvas.draw.rectangle((x(mean - sd), y - tall / 7, x(mean + sd), y + tall / 7), BLUE)
        canvas.draw.rectangle((x(mean) - 6, y - tall / 2.6, x(mean) + 6, y + tall / 2.6), INK)
    return canvas.png()
