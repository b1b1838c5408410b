"""Which server the Wire or Logs tab shows: one, or all of them."""

from textual.content import Content

from porthole.connections.connection import Connection
from porthole.ui.pane import clickable
from porthole.ui.panels.list_panel import cell
from porthole.ui.verdicts import FAINT
from porthole.workspace.workspace import Workspace


class ServerTabs:
    """The chosen server and its row of tabs. A click runs the panel's `view` action."""

    def __init__(self, workspace: Workspace) -> None:
        self._known = workspace.connections
        # None stands for all of them.
        self._chosen: str | None = None

    @property
    def connections(self) -> list[Connection]:
        known = self._known
        return [known[self._chosen]] if self._chosen in known else list(known.values())

    @property
    def number(self) -> int:
        return [None, *self._known].index(self._chosen) if self._chosen in self._known else 0

    def choose(self, number: int) -> None:
        names = [None, *self._known]
        self._chosen = names[number % len(names)]

    def line(self, width: int) -> Content:
        """As many tabs as fit, ending with the chosen one if need be."""
        chosen = self.number
        labels = [
            clickable(
                cell(name, "bold underline $accent" if at == chosen else FAINT),
                f"owner('view', {at})",
            )
            for at, name in enumerate(["All", *self._known])
        ]
        first = 0
        while first < chosen and sum(t.cell_length + 2 for t in labels[first : chosen + 1]) > width:
            first += 1
        return Content("  ").join(labels[first:])
