"""A picture for a terminal that the screen does not run in."""

from porthole.errors import PortholeError
from porthole.ui.viewer.inline import picture_lines


def picture_as_ansi(data: bytes, width: int) -> str:
    """Block characters with colour codes, or else why it cannot be drawn."""
    try:
        lines = [line.render_segments() for line in picture_lines(data, width)]
    except PortholeError as error:
        return f"{error}\n"
    return "".join(
        "".join(style.render(text) if style else text for text, style, _ in line) + "\n"
        for line in lines
    )
