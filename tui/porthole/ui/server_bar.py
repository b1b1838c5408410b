"""The top row: each server's standing, and what has left since the screen opened.

A server's status and enforced reach, as a sign, a word and a colour.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from textual.content import Content
from textual.widget import Widget

from porthole.config.settings import Config
from porthole.models.calls import Kind
from porthole.models.ledger import LedgerEntry
from porthole.models.servers import Reach, ServerState, Status
from porthole.text import counted, one_line
from porthole.ui.pane import clickable
from porthole.ui.rows import spread
from porthole.ui.verdicts import FAINT
from porthole.workspace.workspace import Workspace

REACH_COLOURS = {
    Reach.SEALED: "$text-success",
    Reach.WATCHED: "$text-warning",
    Reach.OPEN: "$text-warning",
    Reach.REMOTE: "$text-error",
}


class Standing(NamedTuple):
    sign: str
    word: str
    colour: str


def standing(state: ServerState, config: Config) -> Standing:
    """Only a running server has its reach named."""
    if state.status is not Status.READY and config.path in config.untrusted:
        return Standing("○", "untrusted", "$text-warning")
    if state.status is Status.READY and state.reach:
        return Standing("●", state.reach, REACH_COLOURS[state.reach])
    if state.status is Status.FAILED:
        return Standing("✕", state.status, "$text-error")
    return Standing("○" if state.status is Status.OFF else "◌", state.status, FAINT)


class Departures:
    """Counts calls, not ledger entries: one call can have an entry for each request it causes."""

    def __init__(self) -> None:
        self._calls: dict[str, set[str]] = {"left": set(), "may-leave": set(), "stopped": set()}
        self._model_requests = 0

    def count(self, entry: LedgerEntry) -> None:
        if entry.kind in ("model", Kind.SAMPLING) and entry.outcome != "stopped":
            self._model_requests += 1
        elif entry.kind != Kind.RESULT or entry.outcome == "stopped":
            self._calls[entry.outcome].add(entry.call or entry.id)

    def wordings(self) -> list[str]:
        """The same count, from the longest wording to the shortest."""
        left, model = len(self._calls["left"]), self._model_requests
        maybe = len(self._calls["may-leave"] - self._calls["left"])
        stopped = len(self._calls["stopped"])
        calls = counted(left, "call")
        full = f"left: {calls}, {counted(model, 'model request')}"
        full += f" · may have left: {maybe:,}" * bool(maybe)
        full += f" · stopped: {stopped:,}" * bool(stopped)
        parts = [(left, calls), (model, f"{model:,} to Claude"), (maybe, f"{maybe:,} maybe")]
        brief = ", ".join(text for number, text in parts if number) or "nothing"
        if not (left or model or maybe or stopped):
            return ["nothing has left", "left: nothing"]
        if maybe and not left and not model:
            return [full, f"may have left: {maybe:,}"]
        return [full, f"left: {brief}"]

    @property
    def colour(self) -> str:
        if self._calls["left"] or self._model_requests:
            return "$text-error"
        return "$text-warning" if self._calls["may-leave"] else FAINT


class ServerBar(Widget):
    ALLOW_SELECT = False
    DEFAULT_CSS = "ServerBar { split: top; height: 1; padding: 0 1; background: $surface; }"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.set_reactive(Widget.auto_links, False)
        self.departures = Departures()
        self._workspace = workspace

    def render(self) -> Content:
        width = self.size.width
        for servers in self._server_wordings(width):
            for count in self.departures.wordings():
                if servers.cell_length + len(count) + 2 <= width:
                    return self._line(servers, count)
        return self._line(servers, count)

    def _line(self, servers: Content, count: str) -> Content:
        ledger = clickable(Content.styled(count, self.departures.colour), "screen.tab('Ledger')")
        return spread(servers, ledger, self.size.width)

    def _server_wordings(self, width: int) -> Iterator[Content]:
        """Every server by name if they fit, or else how many there are of each standing."""
        brand, gap = Content.styled("Porthole", "bold $accent"), Content("  ")
        config = self._workspace.config
        states = {state.name: standing(state, config) for state in self._workspace.calls.states()}
        if len(states) < width / 8:
            chips = [_chip(name, shown) for name, shown in states.items()]
            yield gap.join([brand, *chips])
            yield gap.join(chips)
        totals = [
            Content.styled(f"{sign} {number} {word}", colour)
            for (sign, word, colour), number in Counter(states.values()).most_common()
        ]
        yield gap.join([brand, *totals])
        yield Content(" ").join(totals)


def _chip(name: str, shown: Standing) -> Content:
    sign, word, colour = shown
    chip = Content.assemble((sign, colour), f" {one_line(name, 24)} ", (word, colour))
    return clickable(chip, f"screen.show_server({name!r})")
