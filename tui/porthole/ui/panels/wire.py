"""The Wire tab: every JSON-RPC message and HTTP request, each on a row with its reply."""

import asyncio
import json
import math
import re
import sys
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import ClassVar

from textual.binding import BindingType
from textual.content import Content

from porthole.events import ServerChanged, ServerRemoved, WireSeen
from porthole.models.plain import Json, JsonObject, plain
from porthole.models.servers import Status, WireMessage
from porthole.results.amounts import duration, size
from porthole.results.content import laid_out, pretty
from porthole.text import counted, when
from porthole.ui import desktop
from porthole.ui.keys import action
from porthole.ui.panels.list_panel import ListColumn, ListPanel, cell, clock
from porthole.ui.panels.live import ServerPanel
from porthole.ui.rows import RowList
from porthole.ui.verdicts import FAINT
from porthole.ui.viewer import syntax
from porthole.ui.viewer.reports import BAD, GOOD, UNSURE, page, said
from porthole.ui.viewer.search import folded

MOST_ROWS = 10_000
NARROW = 70
HTTP_KINDS = ("http", "sign-in")
# What the protocol itself adds to the `_meta` of every message.
ROUTINE_META = re.compile(
    r"progressToken|io\.modelcontextprotocol/"
    r"(protocolVersion|clientInfo|clientCapabilities|serverInfo|logLevel)"
)
_BASE64 = re.compile(r'(?<=")([A-Za-z0-9+/]{24})[A-Za-z0-9+/=]{1000,}')
_SUBJECT = re.compile(r'"params": \{(?:"_meta": \{.*?\}, )?"(?:name|uri)": "((?:[^"\\]|\\.)*)"')


@dataclass
class WireRow:
    # A request, a notification, or a reply whose request is not in the log.
    first: WireMessage
    reply: WireMessage | None = None
    # Whether the server has stopped since, so that no reply can come.
    is_over: bool = False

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
        last, unanswered = self.messages[-1], "ended" if self.is_over else "no reply"
        if last.kind in HTTP_KINDS:
            return unanswered if last.outgoing else last.method.partition(" · ")[0]
        if last.kind == "result":
            return "tool error" if '"isError": true' in last.text else "ok"
        return {"request": unanswered, "error": "error", "notification": ""}[last.kind]

    @property
    def sign(self) -> tuple[str, str]:
        """The status as one character, and its colour."""
        status = self.status
        if status == "ok" or status.startswith(("2", "3")):
            return "✓", GOOD
        return {"no reply": ("…", UNSURE), "": ("", "")}.get(status, ("✗", BAD))


def paired(messages: Iterable[WireMessage]) -> list[WireRow]:
    """Put each reply with the latest request of its id, since ids start again with a server."""
    rows = []
    unanswered: dict[tuple[str, bool, bool, str], WireRow] = {}
    for message in messages:
        is_http = message.kind in HTTP_KINDS
        is_reply = not message.outgoing if is_http else message.kind in ("result", "error")
        key = (message.server, is_http, message.outgoing != is_reply, str(message.id))
        if is_reply and key in unanswered:
            unanswered.pop(key).reply = message
        else:
            rows.append(WireRow(message))
            if not is_reply and message.kind != "notification":
                unanswered[key] = rows[-1]
    return rows


def arrow(message: WireMessage) -> Content:
    return cell("→", "$text-primary") if message.outgoing else cell("←", "$text-accent")


def _essentials(message: WireMessage) -> Content:
    """A message without its envelope or long base64. One that was cut keeps its envelope."""
    text = _BASE64.sub(lambda run: f"{run[1]}… ({size(len(run[0]))} folded)", message.text)
    try:
        whole = json.loads(text)
    except (ValueError, RecursionError):
        whole = None
    if isinstance(whole, dict) and message.kind in HTTP_KINDS:
        return _http_head(whole)
    if isinstance(whole, dict):
        inside = {k: v for k, v in whole.items() if k not in ("jsonrpc", "id", "method")}
        if len(inside) <= 1:
            return syntax.coloured(pretty(_without_routine_meta(next(iter(inside.values()), {}))))
    return syntax.coloured(laid_out(text))


def _without_routine_meta(value: Json) -> Json:
    if isinstance(value, dict) and isinstance(meta := value.get("_meta"), dict):
        value["_meta"] = {key: it for key, it in meta.items() if not ROUTINE_META.fullmatch(key)}
        if not value["_meta"]:
            del value["_meta"]
    return value


def _http_head(head: JsonObject) -> Content:
    lines = [said(str(head.get("line", "")), "bold")]
    lines += [
        said(f"{name}: ", "$text-primary") + said(str(value))
        for name, value in head.get("headers", {}).items()
    ]
    return page([*lines, syntax.coloured(pretty(head["body"]))] if "body" in head else lines)


class WirePanel(ListPanel[WireRow], ServerPanel):
    HELP = """→ is from Porthole to a server, and ← from a server. Secrets are replaced.
    The details give the reply first, without the fields that every message has.
    The filter reads whole messages. The log outlives a crash or a restart of its server."""
    BINDINGS: ClassVar[list[BindingType]] = [
        action("journal.next-server", "t,right", "turn(1)", "Server", "The next server", True),
        action("journal.last-server", "left", "turn(-1)", "Previous server", "The one before"),
        action("journal.copy", "y", "copy", "Copy", "Copy this row"),
        action("journal.save", "s", "save", "Save", "Write every matching row to a file", True),
        action("wire.json", "f4", "whole", "Whole JSON", "Show every field, or fold them", True),
    ]
    EVENTS = (WireSeen, ServerChanged, ServerRemoved)

    _shows_whole = _is_behind = False
    # The key of the last row that was read.
    _newest: object = None

    @property
    def columns(self) -> Sequence[ListColumn]:
        names = [len(connection.server.name) for connection in self.connections]
        longest = min(max([6, *names]), self.size.width // 6)
        return [
            ListColumn("time", 8, needs=60),
            # It is left out where it would always say the same.
            ListColumn("server", longest, needs=0 if names[1:] else sys.maxsize),
            ListColumn("", 1),
            ListColumn("method", share=1),
            ListColumn("status", 10 if self.size.width > NARROW else 3),
            ListColumn("took", 7, right=True),
            ListColumn("size", 8, needs=NARROW, right=True),
        ]

    def key(self, row: WireRow) -> Hashable:
        return id(row.first)

    def when_empty(self) -> str:
        return "No messages yet. Start a server from the catalog, and its traffic shows here."

    def tools(self, width: int) -> tuple[Content, Content]:
        count = cell(counted(len(self.row_list.rows), "row"), FAINT)
        return self.server_tabs(width - count.cell_length), count

    def cells(self, row: WireRow, width: int) -> Sequence[Content]:
        first, last, status, (sign, colour) = row.first, row.messages[-1], row.status, row.sign
        method = first.method.removeprefix("notifications/" if width < NARROW else "")
        if first.kind == "sign-in":
            method = f"sign-in {method}"
        brief = status[:3] if status[:3].isdigit() else sign
        style = FAINT if first.kind == "http" and colour == GOOD else ""
        return [
            clock(first.time),
            cell(first.server, FAINT),
            arrow(first),
            Content.assemble(cell(method, style), " ", cell(row.subject, "$text-primary")),
            cell(brief if width < NARROW else status, colour),
            cell(duration(last.seconds), FAINT),
            cell(size(last.size), FAINT),
        ]

    def describe(self, row: WireRow) -> Content:
        lines = []
        for message in reversed(row.messages):
            what = message.method if message.kind in ("request", "notification") else message.kind
            way = f" {what} {'to' if message.outgoing else 'from'} {message.server}  "
            took = f"after {duration(message.seconds)}" if message.seconds else when(message.time)
            cut = ", cut here" * message.text.endswith("…")
            figures = said(f"{took}, {size(message.size)}{cut}", FAINT)
            whole = self._shows_whole
            text = syntax.coloured(laid_out(message.text)) if whole else _essentials(message)
            lines += [arrow(message) + said(way, "bold") + figures, text, Content()]
        return page(lines[:-1])

    async def read_rows(self, fresh: bool) -> None:
        messages = [message for each in self.connections for message in each.wire]
        running = {
            each.server.name: each.started
            for each in self.connections
            if each.state.status in (Status.STARTING, Status.READY)
        }
        rows = await asyncio.to_thread(_matching, messages, running, self.words)
        listed = self.row_list
        keys, before = [self.key(row) for row in rows], listed.current
        stays = not fresh and (not listed.is_at_end or self.detail.has_focus_within)
        came = len(keys) - 1 - keys.index(self._newest) if self._newest in keys else len(keys)
        self._newest = keys[-1] if keys else None
        # A flood must not take away what the user is reading. The list catches up at its end.
        self._is_behind = stays and before is not None and self.key(before) not in keys
        if not self._is_behind:
            listed.set_rows(rows, cursor=None if stays else len(rows) - 1)
        if stays and before is not None:
            listed.waiting += came
            listed.refresh()
        if before is not None and listed.current != before and not self.detail.has_focus_within:
            self.update_details()

    def on_row_list_highlighted(self, message: RowList.Highlighted) -> None:
        if self._is_behind and self.row_list.is_at_end:
            self.start_again()

    async def action_whole(self) -> None:
        self._shows_whole = not self._shows_whole
        if self.detail.display:
            self.update_details()
        else:
            await self.action_details()

    def action_copy(self) -> None:
        desktop.copy(self.app, _json_lines([self.row]))

    async def action_save(self) -> None:
        text = await asyncio.to_thread(_json_lines, list(self.row_list.rows))
        desktop.save(self.app, text, "wire.jsonl")


def _matching(
    messages: list[WireMessage], running: dict[str, float], words: list[str]
) -> list[WireRow]:
    """The rows that hold every word. `running` has the time at which each live server started."""

    def searched(row: WireRow) -> str:
        texts = (f"{each.kind} {each.method} {each.text}" for each in row.messages)
        return folded(" ".join([row.first.server, row.status, *texts]))

    rows = paired(sorted(messages, key=attrgetter("time")))
    for row in rows:
        row.is_over = row.first.time < running.get(row.first.server, math.inf)
    for word in words:
        rows = [row for row in rows if word in searched(row)]
    return rows[-MOST_ROWS:]


def _json_lines(rows: list[WireRow]) -> str:
    return "".join(json.dumps(plain(message)) + "\n" for row in rows for message in row.messages)
