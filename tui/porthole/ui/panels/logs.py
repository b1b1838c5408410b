"""The Logs tab: what each server wrote or logged, and what Porthole noted about it."""

from collections.abc import Callable, Hashable, Sequence
from typing import ClassVar

from textual.binding import BindingType
from textual.content import Content

from porthole.config.entries import LOG_LEVELS
from porthole.events import Event, Logged, ServerChanged, ServerRemoved
from porthole.models.servers import LogLine
from porthole.results.content import laid_out
from porthole.text import when
from porthole.ui.keys import action
from porthole.ui.pane import clickable
from porthole.ui.panels.list_panel import Column, cell, clock
from porthole.ui.panels.wire import JournalPanel
from porthole.ui.verdicts import FAINT, spelled
from porthole.ui.viewer import syntax
from porthole.ui.viewer.reports import BAD, UNSURE, page, said

# A server's name, and one of its lines.
Line = tuple[str, LogLine]
COLOURS = {"debug": FAINT, "warning": UNSURE} | dict.fromkeys(LOG_LEVELS[4:], BAD)


class LogsPanel(JournalPanel[Line]):
    HELP = """Standard error, stray standard output and MCP log messages, without secrets.
    The level is the least that the server is asked to send. It does not govern standard error."""
    FILE_NAME = "servers.log"
    BINDINGS: ClassVar[list[BindingType]] = [
        action("logs.level", "v", "level(1)", "Level", "Ask for fewer log messages", True),
        action("logs.lower-level", "V", "level(-1)", "Lower level", "Ask for more log messages"),
    ]

    @property
    def columns(self) -> Sequence[Column]:
        time, source = Column("time", 8, needs=60), Column("from", 8, needs=70)
        return [time, self.server_column, source, Column("text", share=1)]

    def key(self, row: Line) -> Hashable:
        return id(row[1])

    def concerns(self, event: Event) -> bool:
        if isinstance(event, Logged):
            return self.server in (None, event.server)
        return isinstance(event, ServerChanged | ServerRemoved)

    def when_empty(self) -> str:
        return "Nothing logged yet. Call a tool, or lower the level to debug to hear more."

    @property
    def _level(self) -> str:
        """The lowest among the servers shown."""
        levels = (connection.log_level for connection in self.connections)
        return min(levels, key=LOG_LEVELS.index, default="info")

    def tools(self, width: int) -> tuple[Content, Content]:
        level = Content.assemble(("level ", FAINT), (self._level, "$text-accent"))
        return self.server_tabs(width - level.cell_length), clickable(level, "owner('level', 1)")

    def snapshot(self) -> Callable[[], list[Line]]:
        logs = [(connection.server.name, list(connection.log)) for connection in self.connections]

        def merged() -> list[Line]:
            lines = [(server, line) for server, log in logs for line in log]
            return sorted(lines, key=lambda row: row[1].time) if len(logs) > 1 else lines

        return merged

    def searched(self, row: Line) -> str:
        server, line = row
        return f"{server} {line.source} {line.level} {line.text}"

    def written(self, row: Line) -> str:
        server, line = row
        return f"{when(line.time)} {server} {line.level or line.source}: {line.text}\n"

    def cells(self, row: Line, width: int) -> Sequence[Content]:
        server, line = row
        text = spelled(line.text[:width].expandtabs(4))
        if line.level in COLOURS:
            text = Content.assemble((f"{line.level}: ", COLOURS[line.level]), text)
        return [clock(line.time), cell(server, "$text-primary"), cell(line.source, FAINT), text]

    def describe(self, row: Line) -> Content:
        server, line = row
        about = ", ".join(filter(None, [server, line.source, line.level, when(line.time)]))
        return page([said(about, FAINT), syntax.coloured(laid_out(line.text))])

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action == "level" or super().check_action(action, parameters)

    def action_level(self, step: int) -> None:
        level = LOG_LEVELS[(LOG_LEVELS.index(self._level) + step) % len(LOG_LEVELS)]
        for connection in self.connections:
            connection.log_level = level
            self.run_worker(connection.set_log_level(level))
        self.toolbar.update()
