"""A tab that reads its content again as events come, and one that does so server by server."""

import asyncio
from typing import ClassVar

from textual import work
from textual.content import Content
from textual.widget import Widget

from porthole.connections.connection import Connection
from porthole.events import Event
from porthole.text import one_line
from porthole.ui.pane import CHOSEN_TAB, clickable
from porthole.ui.rows import Lines
from porthole.ui.verdicts import FAINT
from porthole.workspace.workspace import Workspace

# The least time between two readings, however fast events come.
PACE = 0.1


class LivePanel(Widget):
    DEFAULT_CSS = "LivePanel { height: 1fr; }"
    # What changes its content.
    EVENTS: ClassVar[tuple[type[Event], ...]]

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace = workspace
        self.toolbar = Lines(self.toolbar_lines)
        self.stale = asyncio.Event()
        self._is_fresh = True

    def toolbar_lines(self, width: int) -> list[Content]:
        raise NotImplementedError

    async def read(self, fresh: bool) -> None:
        """Bring the content up to date. `fresh` is true once after `start_again`."""
        raise NotImplementedError

    def on_mount(self) -> None:
        self._unsubscribe = self.workspace.events.subscribe(self.hear)
        self._keep_up()

    def on_unmount(self) -> None:
        self._unsubscribe()

    def hear(self, event: Event) -> None:
        if self.display and isinstance(event, self.EVENTS):
            self.stale.set()

    def on_show(self) -> None:
        self.start_again()

    def start_again(self) -> None:
        """Read as if for the first time: what is wanted has changed."""
        self._is_fresh = True
        self.stale.set()

    @work
    async def _keep_up(self) -> None:
        while await self.stale.wait():
            self.stale.clear()
            fresh, self._is_fresh = self._is_fresh, False
            await self.read(fresh)
            await asyncio.sleep(PACE)


class ServerPanel(LivePanel):
    """It shows one server, or all of them."""

    _server: str | None = None

    @property
    def connections(self) -> list[Connection]:
        known = self.workspace.connections
        return [known[self._server]] if self._server in known else list(known.values())

    @property
    def _tab(self) -> int:
        names = [None, *self.workspace.connections]
        return names.index(self._server) if self._server in names else 0

    def server_tabs(self, width: int) -> Content:
        """As many tabs as fit, ending with the chosen one if need be."""
        chosen, labels = self._tab, []
        for at, name in enumerate(["All", *self.workspace.connections]):
            label = Content.styled(one_line(name), CHOSEN_TAB if at == chosen else FAINT)
            labels.append(clickable(label, f"owner('view', {at})"))
        first = 0
        while first < chosen and sum(t.cell_length + 2 for t in labels[first : chosen + 1]) > width:
            first += 1
        return Content("  ").join(labels[first:])

    def action_view(self, number: int) -> None:
        names = [None, *self.workspace.connections]
        self._server = names[number % len(names)]
        self.toolbar.update()
        self.start_again()

    def action_turn(self, step: int) -> None:
        self.action_view(self._tab + step)
