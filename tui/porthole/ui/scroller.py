"""The scroll bar of a view that does not know its own height in rows, and so draws its own."""

from textual.style import Style
from textual.widget import Widget

WHEEL_ROWS = 2


def thumb(height: int, above: int, hidden: int, shown: int) -> range:
    """Its rows. The amounts above the view, out of view and in view may be in any one unit."""
    if not hidden:
        return range(0)
    length = max(height * shown // (hidden + shown), 1)
    first = round((height - length) * above / hidden)
    return range(first, first + length)


def shade(widget: Widget, is_thumb: bool) -> Style:
    styles = widget.styles
    return Style(background=styles.scrollbar_color if is_thumb else styles.scrollbar_background)
