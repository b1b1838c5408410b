"""The top row: each server's status and reach, and what has left, once something has."""

from collections import Counter
from collections.abc import Iterator
from itertools import product

from textual.content import Content

from porthole.config.settings import Config
from porthole.models.calls import Kind
from porthole.models.ledger import LedgerEntry
from porthole.models.servers import Reach, ServerState, Status
from porthole.text import counted, one_line
from porthole.ui.pane import Clickable, clickable
from porthole.ui.rows import spread
from porthole.ui.verdicts import FAINT
from porthole.workspace.workspace import Workspace

# A result or a message is either held, or counted with the model request that carries it.
# A server's start carries no argument, and its reach is in this row already.
UNCOUNTED = (Kind.RESULT, Kind.MESSAGE, "start")
NOUNS = ("call", "request", "model request")
REACH_COLOURS = {
    Reach.SEALED: "$text-success",
    Reach.WATCHED: "$text-warning",
    Reach.OPEN: "$text-warning",
    Reach.REMOTE: "$text-error",
}


def standing(state: ServerState, config: Config) -> tuple[str, str, str]:
    """A server's status as a sign, a word and a colour. For a running one, that is its reach."""
    if state.status is not Status.READY and config.path in config.untrusted:
        return "○", "untrusted", "$text-warning"
    if state.status is Status.READY and state.reach:
        return "●", state.reach, REACH_COLOURS[state.reach]
    if state.status is Status.FAILED:
        return "✕", state.status, "$text-error"
    if state.status is Status.OFF and (own := config.servers.get(state.name)) and own.on_demand:
        return "○", "on call", FAINT
    return "○" if state.status is Status.OFF else "◌", state.status, FAINT


class Departures:
    """What has left since the screen opened.

    It counts calls, not ledger entries: a call can have an entry for each request that it causes.
    """

    def __init__(self) -> None:
        # By entry: what it is counted as, its outcome, and the call or request that it is part of.
        self._entries: dict[str, tuple[str, str, str]] = {}

    def count(self, entry: LedgerEntry) -> None:
        """Count a new entry, or a corrected one in place of what it was."""
        to_model = entry.kind in ("model", Kind.SAMPLING) and entry.outcome != "stopped"
        if entry.kind in UNCOUNTED:
            return
        noun = "model request" if to_model else "call" if entry.call else "request"
        subject = entry.id if to_model else entry.call or entry.id
        self._entries[entry.id] = noun, entry.outcome, subject

    def _numbers(self) -> Counter[tuple[str, str]]:
        """Counts by noun and outcome. One that left is not also counted as "may have left"."""
        found = set(self._entries.values())
        found -= {(noun, "may-leave", it) for noun, outcome, it in found if outcome == "left"}
        return Counter((noun, outcome) for noun, outcome, _ in found)

    def wordings(self) -> list[Content]:
        """The same count in full and in brief. Both are empty while there is nothing to count."""
        full, brief, found = [], [], self._numbers()
        for outcome, words, word, colour in (
            ("left", "left the machine", "left", "$text-error"),
            ("may-leave", "may have left", "may have left", "$text-warning"),
            ("stopped", "stopped", "stopped", FAINT),
        ):
            if numbers := {noun: found[noun, outcome] for noun in NOUNS if found[noun, outcome]}:
                listed = ", ".join(counted(number, noun) for noun, number in numbers.items())
                full.append(Content.styled(f"{listed} {words}", colour))
                brief.append(Content.styled(f"{sum(numbers.values()):,} {word}", colour))
        return [Content.styled(" · ", FAINT).join(parts) for parts in (full, brief)]


class ServerBar(Clickable):
    DEFAULT_CSS = "ServerBar { split: top; height: 1; padding: 0 1; background: $surface; }"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.departures = Departures()
        # Why the saved restrictions cannot be taken up. Nothing is sent meanwhile.
        self.problem = ""
        self._workspace = workspace

    def render(self) -> Content:
        width = self.size.width
        counts = [clickable(each, "screen.tab('Ledger')") for each in self.departures.wordings()]
        if self.problem:
            counts = [Content.styled("configuration broken", "bold $text-error")]
        pairs = self._server_wordings(width)
        for count, servers in (fit for pair in pairs for fit in product(counts, pair)):
            if servers.cell_length + count.cell_length + 2 <= width:
                break
        return spread(servers, count, width)

    def _server_wordings(self, width: int) -> Iterator[tuple[Content, Content]]:
        """The servers by name, then counted by standing. Each with the brand, and without."""
        brand, gap = Content.styled("Porthole", "bold $accent"), Content("  ")
        config = self._workspace.config
        states = {state.name: standing(state, config) for state in self._workspace.servers.states()}
        if len(states) < width / 8:
            chips = [_chip(name, *shown) for name, shown in states.items()]
            yield gap.join([brand, *chips]), gap.join(chips)
        totals = [
            Content.styled(f"{sign} {number} {word}", colour)
            for (sign, word, colour), number in Counter(states.values()).most_common()
        ]
        yield gap.join([brand, *totals]), Content(" ").join(totals)


def _chip(name: str, sign: str, word: str, colour: str) -> Content:
    chip = Content.assemble((sign, colour), f" {one_line(name, 24)} ", (word, colour))
    return clickable(chip, f"screen.show_server({name!r})")
