"""A bordered pane whose tabs and buttons sit in its border, where they cost no row or widget."""

from collections.abc import Callable, Iterable
from functools import cache

from textual.content import Content
from textual.geometry import Region
from textual.reactive import Reactive
from textual.strip import Strip
from textual.style import Style
from textual.widget import Widget

from porthole.ui.verdicts import FAINT

CHOSEN_TAB = "bold underline $accent"


def clickable(label: Content, action: str) -> Content:
    return label.stylize(Style.from_meta({"@click": action}))


def tabs(names: Iterable[str], chosen: str, action: str, gap: int = 2) -> Content:
    """A row of tabs. A click runs the action with the tab's name."""
    labels = (Content.styled(name, CHOSEN_TAB if name == chosen else FAINT) for name in names)
    return Content(" " * gap).join(clickable(it, f"{action}({it.plain!r})") for it in labels)


def button(label: str, action: str, main: bool = False) -> Content:
    style = "bold $background on $primary" if main else "$foreground on $panel"
    return clickable(Content.styled(f" {label} ", style), action)


def hollow_lines(draw: Callable[[Region], list[Strip]], crop: Region, height: int) -> list[Strip]:
    """The lines of a widget that its children fill. All but the first and last are the same."""
    drawn = cache(lambda y: draw(Region(crop.x, y, crop.width, 1))[0])
    return [drawn(y if y in (0, height - 1) else 1) for y in crop.line_range]


class Clickable(Widget):
    """A widget whose text has `clickable` parts, which keep their look."""

    ALLOW_SELECT = False
    auto_links: Reactive[bool] = Reactive(False)

    async def action_owner(self, action: str, *arguments: object) -> None:
        """Run an action of the widget that this one is in."""
        assert isinstance(self.parent, Widget)
        listed = ", ".join(map(repr, arguments))
        await self.parent.run_action(f"{action}({listed})")


class Pane(Clickable):
    ALLOW_SELECT = True
    DEFAULT_CSS = """
    Pane { border: round $border-blurred; border-title-color: $foreground; }
    Pane.-active { border: round $primary; }
    """
    # The plain text of the tabs in its top border.
    tab_line = ""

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
