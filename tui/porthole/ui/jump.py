"""Label every pane and tab with a key. That key goes there."""

from textual import events
from textual.app import ComposeResult
from textual.widgets import Static

from porthole.ui.catalog import SECTIONS
from porthole.ui.dialog import Overlay
from porthole.ui.dock import PANELS
from porthole.ui.pane import Pane
from porthole.ui.panes import PanesScreen

# Where a title's text starts, counted from its pane's left edge.
TITLE_OFFSET = 3


class JumpScreen(Overlay[None]):
    DEFAULT_CSS = """
    JumpScreen {
        background: $background 35%;
        Static { position: absolute; width: 1; background: $accent; color: $background; }
        #hint { dock: bottom; width: 100%; text-align: center; }
    }
    """

    def __init__(self, main: PanesScreen) -> None:
        super().__init__()
        self._main = main
        # By key: the pane, the place in its title, and the screen's action.
        self._targets: dict[str, tuple[Pane, int, str]] = {"f": (main.detail, 0, "detail")}
        for key, name in zip("trp123456", [*SECTIONS, *PANELS], strict=True):
            pane, action = (main.dock, "tab") if name in PANELS else (main.catalog, "section")
            self._targets[key] = pane, pane.tab_line.index(name), f"{action}({name!r})"
        self._labels = {key: Static(key) for key in self._targets}

    def compose(self) -> ComposeResult:
        yield from self._labels.values()
        yield Static("Press a marked key to go there, or any other to stay", id="hint")

    def on_mount(self) -> None:
        self._place()
        # A pane may still be about to move.
        self._main.screen_layout_refresh_signal.subscribe(self, lambda _: self._place())

    def _place(self) -> None:
        for key, (pane, column, _) in self._targets.items():
            label = self._labels[key]
            label.display = pane.display
            label.styles.offset = (pane.region.x + TITLE_OFFSET + column - 1, pane.region.y)

    def on_key(self, event: events.Key) -> None:
        event.stop()
        self.dismiss()
        if target := self._targets.get(event.key):
            self._main.call_later(self._main.run_action, target[2])

    def on_click(self) -> None:
        self.dismiss()
