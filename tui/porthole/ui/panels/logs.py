"""The Logs tab: a wrapped tail of what each server wrote or logged, and what Porthole noted."""

import asyncio
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.content import Content, Span

from porthole.config.entries import LOG_LEVELS
from porthole.events import Event, Logged, ServerChanged, ServerRemoved
from porthole.models.servers import LogLine
from porthole.text import when
from porthole.ui.keys import action, key_for
from porthole.ui.pane import clickable
from porthole.ui.panels.live import ServerPanel
from porthole.ui.rows import spread
from porthole.ui.verdicts import FAINT
from porthole.ui.viewer.reports import LEVELS
from porthole.ui.viewer.text_view import TextView
from porthole.workspace.workspace import Workspace

MOST_LINES = 10_000
# After a silence of this many seconds, a new heading gives the time.
PAUSE = 1.0
EMPTY = "Nothing logged yet. Call a tool, or set the level to debug to hear more."

# A server's name, and one of its lines.
ServerLine = tuple[str, LogLine]


def _pieces(lines: list[ServerLine]) -> Iterator[tuple[str, str]]:
    """The tail's text and styles. A heading stands wherever the source changes, or time passes."""
    heading, last = ("", ""), 0.0
    for server, line in lines:
        if (server, line.source) != heading or line.time - last > PAUSE:
            heading = server, line.source
            yield f"── {when(line.time)[-8:]} {server} {line.source}\n", FAINT
        last = line.time
        if line.level in LEVELS:
            yield f"{line.level}: ", LEVELS[line.level]
        yield f"{line.text.rstrip()}\n", ""


def _tail(logs: dict[str, list[LogLine]]) -> tuple[list[ServerLine], Content]:
    lines = [(server, line) for server, log in logs.items() for line in log]
    lines = sorted(lines, key=lambda each: each[1].time)[-MOST_LINES:]
    # The view spells control codes out.
    return lines, Content.assemble(*_pieces(lines), strip_control_codes=False)


class Tail(TextView):
    FOLLOWS = True
    following = True

    def __init__(self) -> None:
        super().__init__()
        self.stem, self.suffix = "servers", ".log"
        self._lines: list[ServerLine] = []
        self._colours: Sequence[Span] = []

    def show_lines(self, lines: list[ServerLine], text: Content) -> None:
        self._lines, self.text, self._colours = lines, text.plain, text.spans
        self.selected = (0, 0)
        self.follow()
        self.refresh_bindings()

    def colours(self, start: int, end: int) -> Iterable[Span]:
        first = bisect_right(self._colours, start, key=attrgetter("end"))
        return self._colours[first : first + 1]

    def as_text(self) -> str:
        """Each line with its time, server and source, so that a file can be searched by line."""
        return "".join(
            f"{when(line.time)} {server} {line.level or line.source}: {line.text}\n"
            for server, line in self._lines
        )


class LogsPanel(ServerPanel):
    HELP = """Standard error, stray standard output and MCP log messages, without secrets.
    The level is the least that the server is asked to send. It does not govern standard error."""
    BINDINGS: ClassVar[list[BindingType]] = [
        action("journal.next-server", "t", "turn(1)", "Server", "The next server", True),
        action(
            "logs.lower-level", "plus,equals_sign", "level(-1)", "More", "Lower the level", True
        ),
        action("logs.level", "minus", "level(1)", "Fewer", "Raise the level of log messages"),
    ]
    EVENTS = (Logged, ServerChanged, ServerRemoved)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.tail = Tail()
        # How many lines have come while the user was reading further up.
        self._waiting = 0

    def compose(self) -> ComposeResult:
        yield from (self.toolbar, self.tail)

    def hear(self, event: Event) -> None:
        shown = (connection.server.name for connection in self.connections)
        if self.display and isinstance(event, Logged) and event.server in shown:
            self._waiting += len(event.lines)
        super().hear(event)

    def on_scroller_moved(self) -> None:
        self.stale.set()

    async def read(self, fresh: bool) -> None:
        """The logs are left as they are while the user is away from their end."""
        self.tail.following |= fresh
        if self.tail.following:
            logs = {each.server.name: list(each.log) for each in self.connections}
            lines, text = await asyncio.to_thread(_tail, logs)
            if self.tail.following:
                self._waiting = 0
                if text.plain != self.tail.text:
                    self.tail.show_lines(lines, text)
        self.toolbar.update()

    @property
    def _level(self) -> str:
        """The lowest among the servers shown."""
        levels = (connection.log_level for connection in self.connections)
        return min(levels, key=LOG_LEVELS.index, default="info")

    def toolbar_lines(self, width: int) -> list[Content]:
        level = Content.assemble(("level ", FAINT), (self._level, "$text-accent"))
        right = clickable(level, "owner('level', 1)")
        if self._waiting and not self.tail.following:
            key = key_for(self.tail, "row.last")
            right = Content.styled(f" ↓ {self._waiting:,} new: {key} ", "reverse")
        line = spread(self.server_tabs(width - right.cell_length), right, width)
        return [line] if self.tail.text else [line, *Content.styled(EMPTY, FAINT).wrap(width or 80)]

    def action_level(self, step: int) -> None:
        level = LOG_LEVELS[(LOG_LEVELS.index(self._level) + step) % len(LOG_LEVELS)]
        for connection in self.connections:
            connection.log_level = level
            self.run_worker(connection.set_log_level(level))
        self.toolbar.update()
