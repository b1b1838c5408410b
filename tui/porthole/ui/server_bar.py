"""The top row: each server's status and reach, the rules that apply, and what has left."""

from collections import Counter, defaultdict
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

# These reach the model inside a request, which has an entry of its own.
CARRIED_BY_A_REQUEST = (Kind.RESULT, Kind.MESSAGE)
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
    """A server's status as a sign, a word and a colour. For a running one, that is its reach."""
    if state.status is not Status.READY and config.path in config.untrusted:
        return Standing("○", "untrusted", "$text-warning")
    if state.status is Status.READY and state.reach:
        return Standing("●", state.reach, REACH_COLOURS[state.reach])
    if state.status is Status.FAILED:
        return Standing("✕", state.status, "$text-error")
    return Standing("○" if state.status is Status.OFF else "◌", state.status, FAINT)


class Departures:
    """What has left since the screen opened.

    It counts calls, not ledger entries: a call can have an entry for each request that it causes.
    """

    def __init__(self) -> None:
        # By entry: whether it is a request to the model, its outcome, and what it counts towards.
        self._entries: dict[str, tuple[bool, str, str]] = {}
        # By the first two of those: how many entries each call or request has.
        self._subjects: defaultdict[tuple[bool, str], Counter[str]] = defaultdict(Counter)

    def count(self, entry: LedgerEntry) -> None:
        """Count a new entry, or a corrected one in place of what it was."""
        to_model = entry.kind in ("model", Kind.SAMPLING) and entry.outcome != "stopped"
        if entry.kind in CARRIED_BY_A_REQUEST and entry.outcome != "stopped":
            return
        subject = entry.id if to_model else entry.call or entry.id
        if before := self._entries.get(entry.id):
            self._subjects[before[:2]] -= Counter(before[2:])
        self._entries[entry.id] = to_model, entry.outcome, subject
        self._subjects[to_model, entry.outcome][subject] += 1

    def _numbers(self) -> tuple[int, int, int, int]:
        """Calls that left, model requests that left, what may have, and what was stopped."""
        subjects = self._subjects
        left = subjects[False, "left"]
        maybe = len(subjects[False, "may-leave"].keys() - left) + len(subjects[True, "may-leave"])
        return len(left), len(subjects[True, "left"]), maybe, len(subjects[False, "stopped"])

    def wordings(self) -> list[Content]:
        """The same count, from the longest wording to the shortest."""
        left, model, maybe, stopped = self._numbers()
        calls, requests = counted(left, "call"), counted(model, "model request")
        full = [f"left: {calls}, {requests}"] * bool(left or model)
        full += [f"may have left: {maybe:,}"] * bool(maybe)
        texts = full or ["nothing has left"]
        parts = [(left, calls), (model, f"{model:,} to model"), (maybe, f"{maybe:,} maybe")]
        brief = ", ".join(text for number, text in parts if number) or "nothing"
        shortest = f"left: {brief}" if left or model or not maybe else texts[0]
        longest = " · ".join(texts + [f"stopped: {stopped:,}"] * bool(stopped))
        colour = "$text-error" if left or model else "$text-warning" if maybe else FAINT
        return [
            Content.styled(text, colour) for text in (f"this run: {longest}", longest, shortest)
        ]


class ServerBar(Widget):
    ALLOW_SELECT = False
    DEFAULT_CSS = "ServerBar { split: top; height: 1; padding: 0 1; background: $surface; }"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.set_reactive(Widget.auto_links, False)
        self.departures = Departures()
        # Why the saved restrictions cannot be taken up. Nothing is sent meanwhile.
        self.problem = ""
        self._workspace = workspace

    def render(self) -> Content:
        width, rules = self.size.width, self._rules()
        counts = [clickable(each, "screen.tab('Ledger')") for each in self.departures.wordings()]
        for servers in self._server_wordings(width):
            for count in counts:
                right = Content.assemble(rules, (" · ", FAINT), count)
                if servers.cell_length + right.cell_length + 2 <= width:
                    return spread(servers, right, width)
        return spread(servers, right if width >= 2 * right.cell_length else count, width)

    def _rules(self) -> Content:
        if self.problem:
            return Content.styled("configuration broken", "bold $text-error")
        return Content.styled(counted(len(self._workspace.config.rules), "rule"), FAINT)

    def _server_wordings(self, width: int) -> Iterator[Content]:
        """Every server by name if they fit, or else how many there are of each standing."""
        brand, gap = Content.styled("Porthole", "bold $accent"), Content("  ")
        config = self._workspace.config
        states = {state.name: standing(state, config) for state in self._workspace.servers.states()}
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
