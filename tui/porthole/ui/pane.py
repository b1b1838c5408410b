"""A bordered pane whose tabs and buttons sit in its border, where they cost no row or widget."""

from collections.abc import Callable, Iterable
from functools import cache

from textual.content import Content
from textual.geometry import Region
from textual.strip import Strip
from textual.style import Style
from textual.widget import Widget

from porthole.ui.verdicts import FAINT


def clickable(label: Content, action: str) -> Content:
    return label.stylize(Style.from_meta({"@click": action}))


def tabs(names: Iterable[str], chosen: str, action: str, gap: int = 2) -> Content:
    """A row of tabs. A click runs the action with the tab's name."""
    return Content(" " * gap).join(
        clickable(
            Content.styled(name, "bold underline $accent" if name == chosen else FAINT),
            f"{action}({name!r})",
        )
        for name in names
    )


def button(label: str, action: str, main: bool = False) -> Content:
    style = "bold $background on $primary" if main else "$foreground on $panel"
    return clickable(Content.styled(f" {label} ", style), action)


def hollow_lines(draw: Callable[[Region], list[Strip]], crop: Region, height: int) -> list[Strip]:
    """The lines of a widget that its children fill. All but the first and last are the same."""
    drawn = cache(lambda y: draw(Region(crop.x, y, crop.width, 1))[0])
    return [drawn(y if y in (0, height - 1) else 1) for y in crop.line_range]


class Pane(Widget):
    DEFAULT_CSS = """
    Pane { border: round $border-blurred; border-title-color: $foreground; }
    Pane.-active { border: round $primary; }
    """

    def __init__(self) -> None:
        super().__init__()
        self.set_reactive(Widget.auto_links, False)
        # The plain text of the tabs in its top border.
        self.tab_line = ""

    def show_tabs(self, line: Content) -> None:
        self.border_title, self.tab_line = line, line.plain

    def render_lines(self, crop: Region) -> list[Strip]:
        if not self.displayed_children:
            return super().render_lines(crop)
        return hollow_lines(super().render_lines, crop, self.outer_size.height)

    def mark(self, active: bool) -> None:
        """Colour the border. `:focus-within` would restyle a whole form at each Tab."""
        if active != self.has_class("-active"):
            self.set_class(active, "-active", update=False)
            self.app.stylesheet.apply(self)

    def enter(self) -> None:
        """Move the focus to the first thing inside that takes it."""
        inside = (w for w in self.screen.focus_chain if self in w.ancestors)
        self.screen.set_focus(next(inside, self))
