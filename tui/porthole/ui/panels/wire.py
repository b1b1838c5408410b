"""The Wire tab: every JSON-RPC message, each request on a row with its reply.

Pair each JSON-RPC request with its reply.

A list of what the connections keep in memory, for one server or all, newest last.
"""

import asyncio
import json
import re
import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import ClassVar

from textual.binding import BindingType
from textual.content import Content

from porthole.connections.connection import Connection
from porthole.events import Event, ServerChanged, ServerRemoved, WireSeen
from porthole.models.plain import plain
from porthole.models.servers import WireMessage
from porthole.results.amounts import duration, size
from porthole.results.content import laid_out
from porthole.text import counted, when
from porthole.ui import desktop
from porthole.ui.keys import action
from porthole.ui.pane import clickable
from porthole.ui.panels.list_panel import Column, ListPanel, Row, cell, clock
from porthole.ui.rows import RowList
from porthole.ui.verdicts import FAINT
from porthole.ui.viewer import syntax
from porthole.ui.viewer.reports import BAD, GOOD, UNSURE, page, said
from porthole.ui.viewer.search import folded

_SUBJECT = re.compile(r'"params": \{(?:"_meta": \{.*?\}, )?"(?:name|uri)": "((?:[^"\\]|\\.)*)"')


@dataclass
class WireRow:
    # A request, a notification, or a reply whose request is not in the log.
    first: WireMessage
    reply: WireMessage | None = None

    @property
    def messages(self) -> list[WireMessage]:
        return [self.first, self.reply] if self.reply else [self.first]

    @property
    def subject(self) -> str:
        """The tool, prompt or resource that it is about."""
        found = _SUBJECT.search(self.first.text, 0, 2000)
        return found[1] if found else ""

    @property
    def status(self) -> str:
        last = self.messages[-1]
        if last.kind == "result":
            return "tool error" if '"isError": true' in last.text else "ok"
        return {"request": "no reply", "error": "error", "notification": ""}[last.kind]


def paired(messages: Iterable[WireMessage]) -> list[WireRow]:
    """Ids start again when a server does, so a reply belongs to the latest request with its id."""
    exchanges = []
    unanswered: dict[tuple[str, bool, str], WireRow] = {}
    for message in messages:
        is_reply = message.kind in ("result", "error")
        key = (message.server, message.outgoing != is_reply, str(message.id))
        if is_reply and key in unanswered:
            unanswered.pop(key).reply = message
        else:
            exchanges.append(WireRow(message))
            if message.kind == "request":
                unanswered[key] = exchanges[-1]
    return exchanges


MOST_ROWS = 10_000


class JournalPanel(ListPanel[Row]):
    BINDINGS: ClassVar[list[BindingType]] = [
        action("journal.next-server", "right,t", "turn(1)", "Server", "The next server", True),
        action("journal.last-server", "left", "turn(-1)", "Previous server", "The one before"),
        action("journal.copy", "y", "copy", "Copy", "Copy this row"),
        action("journal.save", "s", "save", "Save", "Write every matching row to a file", True),
    ]
    FOLLOWS = True
    FILE_NAME: ClassVar[str]

    # None stands for all of them.
    server: str | None = None
    _is_fresh = True
    _is_behind = False
    _newest: object = None

    def snapshot(self) -> Callable[[], list[Row]]:
        """Copy what the connections hold now, for a thread to turn into rows."""
        raise NotImplementedError

    def searched(self, row: Row) -> str:
        raise NotImplementedError

    def written(self, row: Row) -> str:
        """The row in a file, with its last line break."""
        raise NotImplementedError

    @property
    def connections(self) -> list[Connection]:
        known = self.workspace.connections
        return [known[self.server]] if self.server in known else list(known.values())

    @property
    def server_column(self) -> Column:
        """It is left out where it would always say the same."""
        names = [len(connection.server.name) for connection in self.connections]
        most = self.size.width // 6
        return Column("server", min(max([6, *names]), most), needs=0 if names[1:] else sys.maxsize)

    def server_tabs(self, width: int) -> Content:
        """As many as fit, ending with the chosen one if need be."""
        names = [None, *self.workspace.connections]
        chosen = names.index(self.server) if self.server in names else 0
        labels = [
            clickable(
                cell(name or "All", "bold underline $accent" if at == chosen else FAINT),
                f"owner('view', {at})",
            )
            for at, name in enumerate(names)
        ]
        first = 0
        while first < chosen and sum(t.cell_length + 2 for t in labels[first : chosen + 1]) > width:
            first += 1
        return Content("  ").join(labels[first:])

    def start_again(self) -> None:
        self._is_fresh = True
        super().start_again()

    async def read(self) -> None:
        fresh, self._is_fresh = self._is_fresh, False
        collect, words, listed = self.snapshot(), self.words, self.row_list

        def kept() -> list[Row]:
            rows = collect()
            for word in words:
                rows = [row for row in rows if word in folded(self.searched(row))]
            return rows[-MOST_ROWS:]

        rows = await asyncio.to_thread(kept)
        keys, before = [self.key(row) for row in rows], listed.current
        stays = not fresh and (not listed.following or self.detail.has_focus_within)
        came = len(keys) - 1 - keys.index(self._newest) if self._newest in keys else len(keys)
        self._newest = keys[-1] if keys else None
        # A flood must not take away what the user is reading. The list catches up at its end.
        self._is_behind = stays and before is not None and self.key(before) not in keys
        if not self._is_behind:
            place = keys.index(self.key(before)) if stays and before is not None else None
            held = place if listed.following else None
            listed.set_rows(rows, cursor=held if stays else len(rows) - 1)
        if stays and before is not None:
            listed.waiting += came
            listed.refresh()
        if before is not None and listed.current != before and not self.detail.has_focus_within:
            self.update_details()

    def on_row_list_highlighted(self, message: RowList.Highlighted) -> None:
        if self._is_behind and self.row_list.following:
            self.start_again()

    def action_view(self, number: int) -> None:
        names = [None, *self.workspace.connections]
        self.server = names[number % len(names)]
        self.toolbar.update()
        self.start_again()

    def action_turn(self, step: int) -> None:
        names = [None, *self.workspace.connections]
        self.action_view((names.index(self.server) if self.server in names else 0) + step)

    def action_copy(self) -> None:
        desktop.copy(self.app, self.written(self.row_list.rows[self.row_list.cursor]))

    async def action_save(self) -> None:
        rows: Sequence[Row] = list(self.row_list.rows)
        text = await asyncio.to_thread(lambda: "".join([self.written(row) for row in rows]))
        desktop.save(self.app, text, self.FILE_NAME)


NARROW = 70
SIGNS = {"ok": ("✓", GOOD), "no reply": ("…", UNSURE), "": ("", "")}


def arrow(message: WireMessage) -> Content:
    return cell("→", "$text-primary") if message.outgoing else cell("←", "$text-accent")


class WirePanel(JournalPanel[WireRow]):
    HELP = """→ is from Porthole to a server, and ← from a server. Secrets are replaced.
    The filter reads whole messages. The log outlives a crash or a restart of its server."""
    FILE_NAME = "wire.jsonl"

    @property
    def columns(self) -> Sequence[Column]:
        return [
            Column("time", 8, needs=60),
            self.server_column,
            Column("", 1),
            Column("method", share=1),
            Column("status", 10 if self.size.width > NARROW else 1),
            Column("took", 7, right=True),
            Column("size", 8, needs=NARROW, right=True),
        ]

    def key(self, row: WireRow) -> Hashable:
        return id(row.first)

    def concerns(self, event: Event) -> bool:
        return isinstance(event, WireSeen | ServerChanged | ServerRemoved)

    def when_empty(self) -> str:
        return "No messages yet. Start a server from the catalog, and its traffic shows here."

    def tools(self, width: int) -> tuple[Content, Content]:
        count = cell(counted(len(self.row_list.rows), "row"), FAINT)
        return self.server_tabs(width - count.cell_length), count

    def snapshot(self) -> Callable[[], list[WireRow]]:
        messages = [message for connection in self.connections for message in connection.wire]
        return lambda: paired(sorted(messages, key=attrgetter("time")))

    def searched(self, row: WireRow) -> str:
        return " ".join([row.first.server, row.status, *(each.text for each in row.messages)])

    def written(self, row: WireRow) -> str:
        return "".join(json.dumps(plain(message)) + "\n" for message in row.messages)

    def cells(self, row: WireRow, width: int) -> Sequence[Content]:
        last, status = row.messages[-1], row.status
        sign, colour = SIGNS.get(status, ("✗", BAD))
        method = row.first.method.removeprefix("notifications/" if width < NARROW else "")
        return [
            clock(row.first.time),
            cell(row.first.server, FAINT),
            arrow(row.first),
            Content.assemble(cell(method), " ", cell(row.subject, "$text-primary")),
            cell(sign if width < NARROW else status, colour),
            cell(duration(last.seconds), FAINT),
            cell(size(last.size), FAINT),
        ]

    def describe(self, row: WireRow) -> Content:
        lines = []
        for message in row.messages:
            way = f" {message.kind} {'to' if message.outgoing else 'from'} {message.server}  "
            took = f"after {duration(message.seconds)}" if message.seconds else when(message.time)
            cut = ", cut here" * message.text.endswith("…")
            figures = said(f"{took}, {size(message.size)}{cut}", FAINT)
            heading = arrow(message) + said(way, "bold") + figures
            lines += [Content(), heading, syntax.coloured(laid_out(message.text))]
        return page(lines[1:])
