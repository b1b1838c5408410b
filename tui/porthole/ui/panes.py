"""The three panes between the bars: which is active, which are in view, and how large they are."""

from typing import TYPE_CHECKING

from textual.app import ComposeResult
from textual.geometry import Offset, Region
from textual.strip import Strip
from textual.widget import Widget

from porthole.models.calls import Call
from porthole.ui.catalog import CatalogPane, Entry
from porthole.ui.detail.pane import DetailPane
from porthole.ui.dock import Dock
from porthole.ui.key_bar import KeyBar
from porthole.ui.pane import Pane, hollow_lines
from porthole.ui.server_bar import ServerBar
from porthole.ui.textual_internals import LateToastsScreen
from porthole.workspace.workspace import Workspace

if TYPE_CHECKING:
    from porthole.ui.viewer.result_panel import ResultPanel

# The catalog's tabs need the first. It takes more only for long names.
NARROWEST_CATALOG, WIDEST_CATALOG = 29, 44
# Below this width, the catalog and the other two panes take turns.
TWO_COLUMNS = 60
# Below this one, the catalog makes room for a result while the focus is elsewhere.
ROOMY = 100
# From this one, these tabs stand beside the form. The others have columns that need the width.
THREE_COLUMNS, TABS_BESIDE_FORM = 160, ("Result", "Logs")
IDLE_DOCK_HEIGHT = 6
# The actions that come first in the bottom row and the palette, by the active pane.
LEADING_KEYS: dict[type[Pane], tuple[str, ...]] = {
    CatalogPane: ("call.cancel", "failure.edit", "row.open"),
    DetailPane: ("call.cancel", "call.send", "failure.edit", "call.rehearse"),
    Dock: ("call.cancel", "failure.edit"),
}


class PanesScreen(LateToastsScreen[None]):
    AUTO_FOCUS = "RowList"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace = workspace
        self.server_bar, self.key_bar = ServerBar(workspace), KeyBar()
        self.catalog = CatalogPane(workspace)
        self.detail = DetailPane(workspace)
        self.dock = Dock(workspace)
        self.active: Pane = self.catalog
        # Whether the active pane has the whole screen.
        self.filling = False
        # The call in the Result tab.
        self.shown_call: Call | None = None

    def compose(self) -> ComposeResult:
        self.arrange_panes()
        yield from (self.server_bar, self.key_bar, self.catalog, self.detail, self.dock)

    def render_lines(self, crop: Region) -> list[Strip]:
        return hollow_lines(super().render_lines, crop, self.outer_size.height)

    def get_widget_and_offset_at(self, x: int, y: int) -> tuple[Widget | None, Offset | None]:
        # A removed form stays in the layout until the next frame, and a click on it would raise.
        widget, offset = super().get_widget_and_offset_at(x, y)
        return (widget, offset) if widget and widget.is_attached else (None, None)

    def on_mount(self) -> None:
        self.catalog.mark(True)
        self.detail.show(self.catalog.rows.current)

    def on_resize(self) -> None:
        self.arrange_panes()

    def refresh_bindings(self) -> None:
        self.key_bar.verb = self.detail.verb
        super().refresh_bindings()

    @property
    def is_conversing(self) -> bool:
        return self.active is self.dock and self.dock.tab == "Agent"

    def has_open(self, call: Call | None) -> bool:
        """Whether the detail pane shows what the call was made to."""
        called, entry = call and Entry.of_call(call), self.detail.entry
        return bool(called and entry and called.key == entry.key)

    def on_descendant_focus(self) -> None:
        around = self.focused.ancestors_with_self if self.focused else []
        self.activate(next((node for node in around if isinstance(node, Pane)), self.active))

    def activate(self, pane: Pane) -> None:
        if pane is not self.active:
            self.active.mark(False)
            pane.mark(True)
            self.active, self.filling = pane, False
        self.arrange_panes()

    def go_to(self, pane: Pane) -> None:
        self.activate(pane)
        pane.enter()

    async def action_tab(self, name: str) -> None:
        await self.dock.show(name)
        self.go_to(self.dock)

    async def action_agent(self) -> None:
        await self.action_tab("Agent")

    def action_section(self, name: str) -> None:
        self.catalog.show_section(name)
        self.go_to(self.catalog)

    def action_show_server(self, name: str) -> None:
        self.catalog.reveal(Entry.of_server(name))
        self.go_to(self.catalog)

    async def action_search(self) -> None:
        self.activate(self.catalog)
        await self.catalog.open_search()

    async def action_detail(self) -> None:
        await self.detail.form()
        self.go_to(self.detail)
        # Typing replaces the remembered value, and does not add to it.
        if select_all := getattr(self.focused, "select_all", None):
            select_all()

    def action_maximise(self) -> None:
        self.filling = not self.filling
        self.arrange_panes()

    async def show_results(self) -> "ResultPanel":
        """Bring Result into view, and leave the focus where it is unless that is in another tab."""
        leaving = self.active is self.dock and self.dock.tab != "Result"
        await self.dock.show("Result")
        self.filling = self.filling and self.active is self.dock
        self.detail.shrink_to_fit()
        self.arrange_panes()
        if leaving:
            self.dock.enter()
        return await self.dock.results()

    def arrange_panes(self) -> None:
        """Set each size by hand: a class on the screen would restyle every widget in it."""
        catalog, detail, dock = self.catalog, self.detail, self.dock
        width, rows = self.app.size.width, self.app.size.height - 2
        self.key_bar.leading = LEADING_KEYS[type(self.active)]
        for pane in (catalog, detail, dock):
            pane.display = pane is self.active or self._fits_beside_active(pane, width)
        most = min(width * 35 // 100, WIDEST_CATALOG)
        side = max(min(catalog.wanted_width, most), NARROWEST_CATALOG) if catalog.display else 0
        catalog.styles.width = side if detail.display or dock.display else width
        both = detail.display and dock.display
        beside = both and width >= THREE_COLUMNS and dock.tab in TABS_BESIDE_FORM
        form = min(max((width - side) * 2 // 5, 54), 80) if beside else width - side
        below = max(rows // 2, rows - 20) if dock.in_use else IDLE_DOCK_HEIGHT
        if dock.tab == "Result" and self.has_open(self.shown_call):
            # The form has done its job, so in a low terminal its result gets the larger share.
            below = max(below, min(rows - 8, 16))
        if beside or not both:
            below = 0
        detail.styles.split, detail.styles.width = ("left", form) if beside else ("none", "1fr")
        dock.styles.height = "1fr" if dock.in_use or beside else IDLE_DOCK_HEIGHT
        # A short form leaves the rest of its share to the tabs.
        detail.styles.height = "auto" if dock.in_use and below else "1fr"
        detail.styles.max_height = max(rows - below, 3) if below else None
        room = (form - 5, max(rows - 2 - below, 1))
        if (room, not catalog.display) != (detail.room, detail.is_alone) and detail.display:
            detail.room, detail.is_alone = room, not catalog.display
            detail.shrink_to_fit()
            if detail.is_mounted:
                detail.redraw()

    def _fits_beside_active(self, pane: Pane, width: int) -> bool:
        if self.filling or (self.is_conversing and pane is self.detail):
            return False
        has_result = self.shown_call and self.dock.tab == "Result"
        if pane is self.catalog and has_result and width < ROOMY:
            return False
        return width >= TWO_COLUMNS or self.catalog not in (pane, self.active)
