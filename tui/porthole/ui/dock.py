"""The bottom tabs. Each panel is imported and mounted when it is first wanted."""

import asyncio
from collections.abc import Iterator
from importlib import import_module
from typing import TYPE_CHECKING, cast

from textual.content import Content
from textual.widget import Widget

from porthole.ui.keys import key_for
from porthole.ui.pane import Pane, clickable, tabs
from porthole.ui.verdicts import MUTED
from porthole.workspace.workspace import Workspace

if TYPE_CHECKING:
    from porthole.ui.agent.panel import AgentPanel
    from porthole.ui.viewer.result_panel import ResultPanel

PANELS = {
    "Result": ("porthole.ui.viewer.result_panel", "ResultPanel"),
    "Agent": ("porthole.ui.agent.panel", "AgentPanel"),
    "History": ("porthole.ui.panels.history", "HistoryPanel"),
    "Ledger": ("porthole.ui.panels.ledger", "LedgerPanel"),
    "Wire": ("porthole.ui.panels.wire", "WirePanel"),
    "Logs": ("porthole.ui.panels.logs", "LogsPanel"),
}


class Dock(Pane):
    DEFAULT_CSS = "Dock { height: 6; padding: 0 1; }"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.tab = "Result"
        self.panels: dict[str, Widget] = {}
        self._workspace = workspace
        self._mounting = asyncio.Lock()
        self.show_tabs(tabs(PANELS, self.tab, "screen.tab"))

    @property
    def in_use(self) -> bool:
        return any(panel.display for panel in self.panels.values())

    @property
    def result_in_view(self) -> "ResultPanel | None":
        panel = cast("ResultPanel | None", self.panels.get("Result"))
        return panel if panel and panel.display and self.display else None

    def render(self) -> Content:
        return Content() if self.in_use else Content("\n").join(self._things_to_try())

    def _things_to_try(self) -> Iterator[Content]:
        """What a newcomer can do, until a tab is opened. A click on a line does it."""
        steps = [("server.add", "Add a server of your own", "add_server")]
        if self._workspace.connections:
            call = key_for(self, "call.send")
            steps[:0] = [
                ("catalog.search", f"Find a tool, and call it with {call}", "search"),
                ("tab.agent", "Ask Claude, who calls the tools", "agent"),
                ("tab.ledger", "See what has left this machine", "tab('Ledger')"),
            ]
        for action_id, text, run in steps:
            line = Content.assemble(
                (f"{key_for(self, action_id):7}", "bold $accent"), (text, MUTED)
            )
            yield clickable(line.truncate(self.size.width, ellipsis=True), f"screen.{run}")

    async def panel(self, name: str) -> Widget:
        """The panel, mounted but not necessarily in view."""
        async with self._mounting:
            if name not in self.panels:
                module, class_name = PANELS[name]
                kind = getattr(await asyncio.to_thread(import_module, module), class_name)
                panel: Widget = kind(self._workspace)
                panel.display = False
                await self.mount(panel)
                self.panels[name] = panel
        return self.panels[name]

    async def results(self) -> "ResultPanel":
        return cast("ResultPanel", await self.panel("Result"))

    async def agent(self) -> "AgentPanel":
        return cast("AgentPanel", await self.panel("Agent"))

    async def show(self, name: str) -> None:
        await self.panel(name)
        self.tab = name
        self.show_tabs(tabs(PANELS, name, "screen.tab"))
        for other, panel in self.panels.items():
            panel.display = other == name
