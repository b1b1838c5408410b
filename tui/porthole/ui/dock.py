"""The bottom tabs. Each panel is imported and mounted when it is first wanted."""

import asyncio
from importlib import import_module
from typing import TYPE_CHECKING, cast

from textual.content import Content
from textual.widget import Widget

from porthole.ui.keys import key_for
from porthole.ui.pane import Pane, tabs
from porthole.ui.verdicts import FAINT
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
    DEFAULT_CSS = "Dock { height: 4; padding: 0 1; }"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.tab = "Result"
        self.panels: dict[str, Widget] = {}
        self._workspace = workspace
        self._mounting = asyncio.Lock()
        self.border_title = tabs(PANELS, self.tab, "screen.tab")

    @property
    def in_use(self) -> bool:
        return any(panel.display for panel in self.panels.values())

    def render(self) -> Content:
        call, agent = key_for(self, "call.send"), key_for(self, "tab.agent")
        hint = f"Choose a tool, and call it with {call}. Or press {agent} to let Claude drive."
        return Content.styled("" if self.in_use else hint, FAINT)

    async def panel(self, name: str) -> Widget:
        """The panel, mounted but not necessarily in view."""
        async with self._mounting:
            if name not in self.panels:
                module, class_name = PANELS[name]
                kind = getattr(await asyncio.to_thread(import_module, module), class_name)
                panel: Widget = kind() if name == "Result" else kind(self._workspace)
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
        self.border_title = tabs(PANELS, name, "screen.tab")
        for other, panel in self.panels.items():
            panel.display = other == name
