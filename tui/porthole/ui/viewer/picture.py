"""Decode an image within limits, and draw it in block characters, with any words that it lists."""

import io
import json
import warnings
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import count, groupby, pairwise, starmap
from math import ceil
from typing import NamedTuple

from PIL import Image, ImageOps, UnidentifiedImageError
from rich.cells import cell_len, set_cell_size
from rich.color import Color
from rich.segment import Segment
from rich.style import Style
from textual.content import Content
from textual.strip import Strip

from porthole.errors import PortholeError
from porthole.text import one_line

MOST_PIXELS = 25_000_000
KEPT_SIDE = 2000
# Pillow knows more, but opens some of those by running other programs.
FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF")
# By the quarters that are inked: 1 is top left, 2 top right, 4 bottom left, 8 bottom right.
QUARTERS = " ▘▝▀▖▌▞▛▗▚▐▜▄▙▟█"

Pixel = tuple[int, ...]
# Left, top, right and bottom.
Box = tuple[float, float, float, float]


class Label(NamedTuple):
    text: str
    box: Box
    y: float
    # The share of its width that lies left of the point that it is fixed at.
    align: float


class Picture(NamedTuple):
    # Reduced, and on white.
    image: Image.Image
    size: tuple[int, int]
    # The words that a plot lists in a PNG text chunk.
    labels: list[Label]


def decode(data: bytes) -> Picture:
    too_large = f"It has over {MOST_PIXELS // 1_000_000} million pixels, so it is not drawn."
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image: Image.Image = Image.open(io.BytesIO(_mended(data)), formats=FORMATS)
        size, labels = image.size, str(image.info.get("Labels", ""))
        if image.width * image.height > MOST_PIXELS:
            raise PortholeError(too_large)
        if image.mode.startswith("I;16"):
            image = image.convert("I").point(lambda value: value / 257).convert("L")
        image.thumbnail((KEPT_SIDE, KEPT_SIDE))
        image = ImageOps.exif_transpose(image).convert("RGBA")
    except Image.DecompressionBombError:
        raise PortholeError(too_large) from None
    except UnidentifiedImageError:
        raise PortholeError("It is not an image that a terminal can draw.") from None
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise PortholeError(f"The image is damaged: {error}.") from None
    paper = Image.new("RGB", image.size, "white")
    paper.paste(image, mask=image)
    return Picture(paper, size, _labels(labels, *paper.size, scale=paper.width / size[0]))


def _mended(data: bytes) -> bytes:
    """A PNG without the optional chunks whose checksum is wrong. Browsers skip them too."""
    if not data.startswith(b"\x89PNG"):
        return data
    kept, at = [data[:8]], 8
    while at < len(data):
        end = at + 12 + int.from_bytes(data[at : at + 4])
        chunk, at = data[at:end], end
        if not chunk[4:5].islower() or zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:]):
            kept.append(chunk)
    return b"".join(kept)


def strips(image: Image.Image, box: Box, columns: int, rows: int) -> list[Strip]:
    """Part of an image as rows of block characters. Each shows four pixels in two colours."""
    width = 2 * columns
    data = image.resize((width, 2 * rows), Image.Resampling.BOX, box).tobytes()
    pixels = list(zip(data[::3], data[1::3], data[2::3], strict=True))
    drawn = []
    for top in range(0, len(pixels), 2 * width):
        corners = range(top, top + width, 2)
        fours = (pixels[at : at + 2] + pixels[at + width : at + width + 2] for at in corners)
        cells = starmap(_cell, fours)
        runs = [Segment(sign * len(list(run)), style) for (sign, style), run in groupby(cells)]
        drawn.append(Strip(runs, columns))
    return drawn


@lru_cache(maxsize=4096)
def _cell(*four: Pixel) -> tuple[str, Style]:
    """Split the pixels along the channel in which they differ most."""
    channel = max(zip(*four, strict=True), key=lambda values: max(values) - min(values))
    middle = (max(channel) + min(channel)) / 2
    ink = [at for at in range(4) if channel[at] < middle]
    paper = _mean([four[at] for at in range(4) if at not in ink])
    colour = _mean([four[at] for at in ink]) if ink else paper
    return QUARTERS[sum(1 << at for at in ink)], Style.from_color(colour, paper)


def _mean(pixels: list[Pixel]) -> Color:
    red, green, blue = (sum(values) / len(pixels) for values in zip(*pixels, strict=True))
    return Color.from_rgb(red, green, blue)


MOST_LABELS, MOST_ROWS = 5000, 300
# A character stands for at least this many pixels across, so a wide pane does not stretch a plot.
NARROWEST_CELL = 8
# Labels that are nearer than this, in pixels from top to bottom, are on one line.
SAME_LINE = 10
WHITE = b"\xff\xff\xff"
ALIGNMENTS = {"left": 0.0, "centre": 0.5, "right": 1.0}


def _labels(listed: str, width: int, height: int, scale: float) -> list[Label]:
    """None if any is malformed, since only some would mislead."""
    found = []
    try:
        for item in json.loads(listed)[: MOST_LABELS + 1]:
            left, top, right, bottom, y = (edge * scale for edge in (*item["box"], item["y"]))
            box = max(left, 0), max(top, 0), min(right, width), min(bottom, height)
            if not (box[0] < width and box[0] <= box[2] and box[1] <= box[3] and 0 <= y < height):
                return []
            found.append(Label(one_line(item["text"], 200), box, y, ALIGNMENTS[item["align"]]))
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError):
        return []
    covered = sum((right - left) * (bottom - top) for _, (left, top, right, bottom), *_ in found)
    return found if len(found) <= MOST_LABELS and covered <= width * height else []


def lettered(image: Image.Image, labels: list[Label], width: int, height: int) -> list[Strip]:
    """The whole plot. It takes more than `height` rows if its lines of words need them."""
    columns = max(min(width, image.width // NARROWEST_CELL), 1)
    across = image.width / columns
    down, above = _row_pitch(labels, image.height, height, 2 * across)
    rows = ceil((image.height + above) / down)
    paper = Image.new("RGB", (image.width, ceil(rows * down)), "white")
    paper.paste(_without_words(image, labels), (0, round(above)))
    box = (0, 0, paper.width, rows * down)
    drawn = strips(paper, box, columns, rows)
    shades = paper.resize((columns, rows), Image.Resampling.BOX, box).tobytes()
    lines = defaultdict(list)
    for label in sorted(labels, key=lambda label: label.box):
        lines[int((label.y + above) / down)].append(label)
    # A caption below everything else can take more rows, where any other label is cut.
    caption, *beside = lines[max(lines)]
    if not beside and cell_len(caption.text) > columns:
        if max(lines) == rows - 1:
            drawn.pop()
        del lines[max(lines)]
        for part in Content(caption.text).wrap(max(columns, 2)):
            drawn.append(Strip(_inked(set_cell_size(part.plain, columns), WHITE * columns)))
    for row, line in lines.items():
        for start, text in _placed(line, across, columns):
            at, end = 3 * (row * columns + start), start + cell_len(text)
            words = Strip(_inked(text, shades[at : at + 3 * (end - start)]))
            drawn[row] = Strip.join([drawn[row].crop(0, start), words, drawn[row].crop(end)])
    return drawn


def _row_pitch(labels: list[Label], tall: int, rows: int, natural: float) -> tuple[float, float]:
    """The pixels in a row, and a margin above that puts most lines in the middle of a row."""
    lines = sorted({label.y for label in labels})
    apart = [(upper, lower) for upper, lower in pairwise(lines) if lower - upper > SAME_LINE]
    gaps = Counter(round(lower - upper) for upper, lower in apart)
    gap = gaps.most_common(1)[0][0] if gaps else natural
    anchor = next((upper for upper, lower in apart if round(lower - upper) == gap), lines[0])
    for parts in count(1):
        down = max(gap / parts, tall / MOST_ROWS)
        above = (down / 2 - anchor) % down
        crowded = any((a + above) // down == (b + above) // down for a, b in apart)
        has_room = gap / (parts + 1) >= max(natural, tall / max(rows - 1, 1))
        if not (crowded or has_room) or down == tall / MOST_ROWS:
            break
    return down, above


def _without_words(image: Image.Image, labels: list[Label]) -> Image.Image:
    """Paint each word over with the pixels above it, so that a bar still ends where it did."""
    clean = image.copy()
    for left, top, right, bottom in (label.box for label in labels):
        left, top = max(int(left) - 1, 0), max(int(top) - 1, 0)
        above = clean.crop((left, top, min(ceil(right) + 1, image.width), top + 1))
        clean.paste(above.resize((above.width, ceil(bottom) + 1 - top)), (left, top))
    return clean


def _placed(line: list[Label], across: float, columns: int) -> Iterator[tuple[int, str]]:
    """Each label's column and text. It may grow halfway to its neighbours, and is then cut."""
    halfway = [round((a.box[2] + b.box[0]) / 2 / across) for a, b in pairwise(line)]
    for label, (first, last) in zip(line, pairwise([0, *halfway, columns + 1]), strict=True):
        first, text = max(first, 0), label.text
        room = min(last - 1, columns) - first
        if room > 0 and text:
            text = text if cell_len(text) <= room else set_cell_size(text, room - 1) + "…"
            left, _, right, _ = label.box
            start = (left + (right - left) * label.align) / across - cell_len(text) * label.align
            yield min(max(round(start), first), first + room - cell_len(text)), text


def _inked(text: str, shades: bytes) -> Iterator[Segment]:
    for at, character in enumerate(text):
        start = min(3 * cell_len(text[:at]), len(shades) - 3)
        red, green, blue = shades[start : start + 3] or WHITE
        ink = (0, 0, 0) if 0.3 * red + 0.6 * green + 0.1 * blue > 135 else (255, 255, 255)
        style = Style.from_color(Color.from_rgb(*ink), Color.from_rgb(red, green, blue))
        yield Segment(character, style)
