"""The main screen's three panes: which is active, which are in view, and how large they are."""

from textual.screen import Screen

from porthole.models.calls import Call
from porthole.ui.catalog import CatalogPane
from porthole.ui.detail.pane import DetailPane
from porthole.ui.dock import Dock
from porthole.ui.pane import Pane
from porthole.workspace.workspace import Workspace

# The catalog's tabs need the first. It takes more only for long names.
NARROWEST_CATALOG, WIDEST_CATALOG = 29, 44
# Below this width, the catalog and the other two panes take turns.
TWO_COLUMNS = 60
IDLE_DOCK_HEIGHT = 6
# The actions that come first in the bottom row and the palette, by the active pane.
LEADING_KEYS: dict[type[Pane], tuple[str, ...]] = {
    CatalogPane: ("call.cancel", "row.open"),
    DetailPane: ("call.cancel", "call.send", "call.rehearse"),
    Dock: ("call.cancel",),
}


class Panes:
    def __init__(self, screen: Screen[None], workspace: Workspace) -> None:
        self.screen, self.workspace = screen, workspace
        self.catalog = CatalogPane(workspace)
        self.detail = DetailPane(workspace)
        self.dock = Dock(workspace)
        self.active: Pane = self.catalog
        # Whether the active pane has the whole screen.
        self.filling = False
        # The call in the Result tab.
        self.shown_call: Call | None = None

    @property
    def leading_keys(self) -> tuple[str, ...]:
        return LEADING_KEYS[type(self.active)]

    @property
    def is_conversing(self) -> bool:
        return self.active is self.dock and self.dock.tab == "Agent"

    def activate(self, pane: Pane) -> None:
        if pane is not self.active:
            self.active.mark(False)
            pane.mark(True)
            self.active, self.filling = pane, False

    async def show_tab(self, name: str) -> None:
        """Bring a tab into view, and leave the focus where it is unless that is in another tab."""
        leaving = self.active is self.dock and name != self.dock.tab
        await self.dock.show(name)
        self.filling = self.filling and self.active is self.dock
        self.detail.shrink_to_fit()
        self.arrange()
        if leaving:
            self.dock.enter()

    def arrange(self) -> None:
        """Set each size by hand: a class on the screen would restyle every widget in it."""
        catalog, detail, dock = self.catalog, self.detail, self.dock
        width, rows = self.screen.app.size.width, self.screen.app.size.height - 2
        for pane in (catalog, detail, dock):
            pane.display = pane is self.active or self._fits_beside_active(pane, width)
        most = min(width * 35 // 100, WIDEST_CATALOG)
        side = max(min(catalog.wanted_width, most), NARROWEST_CATALOG) if catalog.display else 0
        below = max(rows // 2, rows - 20) if dock.in_use else IDLE_DOCK_HEIGHT
        catalog.styles.width = side if detail.display or dock.display else width
        dock.styles.height = "1fr" if dock.in_use else IDLE_DOCK_HEIGHT
        # A short form leaves the rest of its share to the tabs.
        detail.styles.height = "auto" if dock.in_use and dock.display else "1fr"
        detail.styles.max_height = max(rows - below, 3) if dock.display else None
        room = (width - side - 5, max(rows - 2 - (below if dock.display else 0), 1))
        if room != detail.room and detail.display:
            detail.room = room
            detail.shrink_to_fit()
            if detail.is_mounted:
                detail.redraw()

    def _fits_beside_active(self, pane: Pane, width: int) -> bool:
        if self.filling or (self.is_conversing and pane is self.detail):
            return False
        return width >= TWO_COLUMNS or self.catalog not in (pane, self.active)
