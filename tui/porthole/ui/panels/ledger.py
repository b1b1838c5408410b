"""The Ledger tab: everything that left or was stopped."""

import asyncio
from collections.abc import Hashable, Sequence
from typing import ClassVar

from textual.binding import BindingType
from textual.content import Content

from porthole.events import Event, LedgerWritten
from porthole.models.ledger import LedgerEntry
from porthole.results.content import laid_out
from porthole.results.ledger import ledger_csv
from porthole.text import when
from porthole.ui import desktop
from porthole.ui.keys import action
from porthole.ui.messages import ShowCall
from porthole.ui.pane import button
from porthole.ui.panels.list_panel import Column, cell, clock
from porthole.ui.panels.stored import StoredPanel
from porthole.ui.verdicts import FAINT, FLAG_STYLE
from porthole.ui.viewer import reports, syntax
from porthole.ui.viewer.reader import ReaderScreen

OUTCOMES = {
    "left": ("↗", reports.BAD),
    "may-leave": ("?", reports.UNSURE),
    "stopped": ("⊘", reports.GOOD),
}


def outcome_badge(entry: LedgerEntry) -> Content:
    sign, colour = OUTCOMES[entry.outcome]
    return Content.styled(f"{sign} {entry.outcome}", colour)


class LedgerPanel(StoredPanel[LedgerEntry]):
    HELP = """Each entry was written before its bytes were sent. A call to a sealed server has none,
    since nothing leaves. The filter reads every field, and what was sent."""
    BINDINGS: ClassVar[list[BindingType]] = [
        action("ledger.export", "s", "export", "Save CSV", "Write every matching entry", True),
        action("ledger.call", "c", "call", "Its call", "Show the call behind this entry", True),
        action("ledger.request", "b", "request", "Bytes", "The exact request to the model", True),
    ]

    @property
    def columns(self) -> Sequence[Column]:
        return [
            Column("time", 8),
            Column("outcome", 11),
            Column("destination", share=3),
            Column("what", share=3),
            Column("by", share=2, needs=70),
            Column("flags", share=1, needs=100),
        ]

    def key(self, row: LedgerEntry) -> Hashable:
        return row.id

    def concerns(self, event: Event) -> bool:
        return isinstance(event, LedgerWritten)

    def when_empty(self) -> str:
        return (
            "Nothing has left, and nothing was stopped. Call a server that is not sealed,"
            " or ask Claude, and it is listed here."
        )

    def tools(self, width: int) -> tuple[Content, Content]:
        export = button("Save CSV", "owner('export')") if self.row_list.rows else Content()
        return self.count("record"), export

    def fetch(self, text: str, limit: int, offset: int) -> Sequence[LedgerEntry]:
        return self.workspace.store.ledger.entries(text, limit, offset)

    def cells(self, row: LedgerEntry, width: int) -> Sequence[Content]:
        what = row.what if width >= 70 else row.what.rpartition(" › ")[2]
        about = [cell(row.destination), cell(what), cell(row.by, FAINT)]
        return [clock(row.time), outcome_badge(row), *about, cell(" ".join(row.flags), FLAG_STYLE)]

    def describe(self, row: LedgerEntry) -> Content:
        stopped = row.outcome == "stopped"
        lines = reports.facts(
            outcome=outcome_badge(row) + f"  {when(row.time)}",
            to=row.destination,
            what=f"{row.what} ({row.kind})",
            stopped_by=row.by * stopped,
            allowed_by=row.by * (not stopped),
            flags=reports.said(", ".join(row.flags), FLAG_STYLE),
        )
        content = [syntax.coloured(laid_out(row.content))] if row.content else []
        return reports.page(lines + reports.section("Held back" if stopped else "Sent", content))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        row = self.row_list.current
        if row and action == "call":
            return bool(row.call)
        if row and action == "request":
            return row.kind == "model" and bool(row.conversation and not row.call)
        return super().check_action(action, parameters)

    async def action_export(self) -> None:
        text = self.filter_text
        data = await asyncio.to_thread(lambda: ledger_csv(self.fetch(text, -1, 0)))
        desktop.save(self.app, data, "ledger.csv")

    async def action_call(self) -> None:
        if (row := self.row_list.current) and row.call:
            history = self.workspace.store.history
            self.post_message(ShowCall(await asyncio.to_thread(history.get, row.call)))

    async def action_request(self) -> None:
        from porthole.agent.conversation import Conversation
        from porthole.calls.caller import Caller

        if (row := self.row_list.current) and row.conversation:
            past = await Conversation.resume(self.workspace.calls, Caller(), row.conversation)
            body = await past.request_body(row.id)
            self.app.push_screen(ReaderScreen(f"Sent to {row.destination}", body.decode()))
