"""Put a picture's own pixels on a terminal that speaks kitty's protocol or sixel."""

import base64
import io
import re

from PIL import Image
from textual.widget import Widget

from porthole.ui.terminal import Graphics, Terminal
from porthole.ui.viewer.picture import Box

SAVE_CURSOR, RESTORE_CURSOR = "\x1b7", "\x1b8"
KITTY_CHUNK = 4096
# The one picture that Porthole shows. `q=2` asks for no reply.
KITTY_IMAGE = "i=7,q=2"
SIXEL_ROWS, SIXEL_COLOURS = 6, 256
_RUN = re.compile(rb"(.)\1{3,}")


class Pixels:
    """A picture over a widget's blank cells, sent after each frame that draws those cells."""

    def __init__(self, widget: Widget, terminal: Terminal, graphics: Graphics) -> None:
        self.graphics = graphics
        # Whether Textual has drawn the widget's cells since the picture was last sent.
        self.overwritten = False
        self._widget = widget
        self._terminal = terminal
        self._picture, self._margin = "", 0
        self._is_up = False
        terminal.after_frame.append(self._after_frame)

    def encode(self, image: Image.Image, box: Box, columns: float, rows: float) -> str:
        """The escape sequence that draws part of an image at the cursor, over so many cells."""
        width, height = self.graphics.cell
        size = max(round(columns * width), 1), max(round(rows * height), 1)
        if self.graphics.protocol == "kitty":
            return _kitty(image.resize(size, Image.Resampling.LANCZOS, box))
        # A last band that is only partly filled could spill into the row below.
        size = size[0], max(size[1] - size[1] % SIXEL_ROWS, 1)
        return _sixel(image.resize(size, Image.Resampling.LANCZOS, box))

    def show(self, picture: str, margin: int = 0) -> None:
        """Put an encoded picture up with the next frame, or with "" take it down."""
        self._picture, self._margin = picture, margin
        self._widget.refresh()

    def close(self) -> None:
        self._terminal.after_frame.remove(self._after_frame)
        self._take_down()

    def _after_frame(self) -> None:
        region = self._widget.content_region
        if not (self._picture and region.area and self._widget.screen.is_active):
            self._take_down()
        elif self.overwritten or not self._is_up:
            self._take_down()
            self._is_up, self.overwritten = True, False
            place = f"\x1b[{region.y + 1};{region.x + self._margin + 1}H"
            self._terminal.send(f"{SAVE_CURSOR}{place}{self._picture}{RESTORE_CURSOR}")

    def _take_down(self) -> None:
        # A sixel picture goes when text is written over it.
        if self._is_up and self.graphics.protocol == "kitty":
            self._terminal.send(f"\x1b_Ga=d,d=I,{KITTY_IMAGE}\x1b\\")
        self._is_up = False


def _kitty(image: Image.Image) -> str:
    file = io.BytesIO()
    image.save(file, "PNG", compress_level=1)
    data = base64.b64encode(file.getvalue()).decode()
    # A PNG, shown at once, with the cursor left where it is.
    settings, chunks = f"a=T,f=100,C=1,{KITTY_IMAGE},", []
    for start in range(0, len(data), KITTY_CHUNK):
        more = int(start + KITTY_CHUNK < len(data))
        chunks.append(f"\x1b_G{settings}m={more};{data[start : start + KITTY_CHUNK]}\x1b\\")
        settings = ""
    return "".join(chunks)


def _sixel(image: Image.Image) -> str:
    """Encode bands of six rows, one colour after another. A character is a column of a band."""
    indexed = image.quantize(SIXEL_COLOURS, dither=Image.Dither.NONE)
    (width, height), pixels = indexed.size, indexed.tobytes()
    shares = [round(value * 100 / 255) for value in indexed.getpalette() or ()]
    palette = "".join(
        "#{};2;{};{};{}".format(colour, *shares[3 * colour : 3 * colour + 3])
        for colour in sorted(set(pixels))
    )
    step = width * SIXEL_ROWS
    bands = (_band(pixels[start : start + step], width) for start in range(0, len(pixels), step))
    return f'\x1bP0;1q"1;1;{width};{height}{palette}{b"-".join(bands).decode()}\x1b\\'


def _band(pixels: bytes, width: int) -> bytes:
    rows = [pixels[start : start + width] for start in range(0, len(pixels), width)]
    empty, layers = int.from_bytes(b"?" * width), []
    for colour in sorted(set(pixels)):
        # Each row becomes one long number with a byte for each column, so one sum does them all.
        is_it = bytes(colour) + b"\1" + bytes(255 - colour)
        inked = sum(int.from_bytes(row.translate(is_it)) << bit for bit, row in enumerate(rows))
        columns = (empty + inked).to_bytes(width).rstrip(b"?")
        runs = _RUN.sub(lambda run: b"!%d%s" % (len(run[0]), run[1]), columns)
        layers.append(b"#%d%s" % (colour, runs))
    return b"$".join(layers)
