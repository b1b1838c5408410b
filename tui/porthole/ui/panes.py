"""The main screen's three panes: which is active, which are in view, and how large they are."""

from textual.screen import Screen

from porthole.models.calls import Call
from porthole.ui.catalog import CatalogPane, Entry
from porthole.ui.detail.pane import DetailPane
from porthole.ui.dock import Dock
from porthole.ui.pane import Pane
from porthole.workspace.workspace import Workspace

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
        catalog.styles.width = side if detail.display or dock.display else width
        both = detail.display and dock.display
        beside = both and width >= THREE_COLUMNS and dock.tab in TABS_BESIDE_FORM
        form = min(max((width - side) * 2 // 5, 54), 80) if beside else width - side
        below = max(rows // 2, rows - 20) if dock.in_use else IDLE_DOCK_HEIGHT
        called = self.shown_call and Entry.of_call(self.shown_call)
        if dock.tab == "Result" and called and detail.entry and called.key == detail.entry.key:
            # The form has done its job, so in a low terminal its result gets the larger share.
            below = max(below, min(rows - 8, 16))
        below *= both and not beside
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
