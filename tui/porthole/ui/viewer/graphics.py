"""Put a picture's own pixels on a terminal that speaks kitty's protocol or sixel."""

import base64
import io
import re

from PIL import Image

from porthole.ui.terminal import Graphics

KITTY_CHUNK = 4096
# The one picture that Porthole shows. `q=2` asks for no reply.
KITTY_IMAGE = "i=7,q=2"
SIXEL_ROWS, SIXEL_COLOURS = 6, 256
_RUN = re.compile(rb"(.)\1{3,}")


def drawn(image: Image.Image, graphics: Graphics) -> str:
    """The escape sequence that draws an image at the cursor, pixel for pixel."""
    return _kitty(image) if graphics.protocol == "kitty" else _sixel(image)


def erased(graphics: Graphics) -> str:
    """What takes the picture away. Sixel needs nothing: text that is written over it does that."""
    return f"\x1b_Ga=d,d=I,{KITTY_IMAGE}\x1b\\" if graphics.protocol == "kitty" else ""


def _kitty(image: Image.Image) -> str:
    file = io.BytesIO()
    image.save(file, "PNG", compress_level=1)
    data = base64.b64encode(file.getvalue()).decode()
    # A PNG, shown at once, below any text, with the cursor left where it is.
    settings, chunks = f"a=T,f=100,z=-1,C=1,{KITTY_IMAGE},", []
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
