"""The Ledger tab: everything that left or was stopped."""

import asyncio
from collections.abc import Sequence
from itertools import islice
from typing import ClassVar

from textual.binding import BindingType
from textual.content import Content

from porthole.events import LedgerWritten
from porthole.models.ledger import SENT, LedgerEntry
from porthole.results.content import laid_out
from porthole.results.ledger import ledger_csv
from porthole.text import one_line, when
from porthole.ui import desktop
from porthole.ui.keys import action
from porthole.ui.messages import ShowCall
from porthole.ui.pane import button
from porthole.ui.panels.list_panel import ListColumn, StoredPanel, cell, clock
from porthole.ui.verdicts import FAINT, FLAG_STYLE
from porthole.ui.viewer import reports, syntax
from porthole.ui.viewer.text_view import ReaderScreen

OUTCOMES = {
    "left": ("↗", reports.BAD),
    "may-leave": ("?", reports.UNSURE),
    "local": ("■", reports.GOOD),
    "stopped": ("⊘", reports.GOOD),
    "unsent": ("✗", FAINT),
}
# A row keeps this much of its content. The whole is one key away.
SHOWN_CHARACTERS = 20_000


def outcome_badge(entry: LedgerEntry) -> Content:
    sign, colour = OUTCOMES[entry.outcome]
    return Content.styled(f"{sign} {entry.outcome}", colour)


class LedgerPanel(StoredPanel[LedgerEntry]):
    HELP = """Each entry was written before its bytes were sent. A call to a sealed server has none,
    since nothing leaves. The filter reads every field, and all that was sent."""
    BINDINGS: ClassVar[list[BindingType]] = [
        action("ledger.export", "s", "export", "Save CSV", "Write every matching entry", True),
        action(
            "ledger.call", "ctrl+g", "call", "Its call", "Show the call behind this entry", True
        ),
        action("ledger.request", "f3", "request", "Whole", "All that was sent, exactly", True),
        action("ledger.summary", "b", "summary", "By destination", "Sum the entries up", True),
    ]
    EVENTS = (LedgerWritten,)

    _caveat = ""

    @property
    def columns(self) -> Sequence[ListColumn]:
        return [
            ListColumn("time", 8),
            ListColumn("outcome", 11),
            ListColumn("destination", share=3),
            ListColumn("what", share=3),
            ListColumn("by", share=2, needs=70),
            ListColumn("flags", share=1, needs=100),
        ]

    def when_empty(self) -> str:
        return (
            "Nothing has left, and nothing was stopped. Call a server that is not sealed,"
            " or ask Claude, and it is listed here."
        )

    def tools(self, width: int) -> tuple[Content, Content]:
        buttons = [button("By destination", "owner('summary')")] * (width >= 70)
        buttons.append(button("Save CSV", "owner('export')"))
        count = self.count("entry", "entries")
        if self._caveat:
            count += Content.styled(", some not searched", reports.UNSURE)
        return count, Content(" ").join(buttons) if self.row_list.rows else Content()

    def fetch(self, text: str, limit: int, offset: int) -> Sequence[LedgerEntry]:
        records = self.workspace.records
        self._caveat = records.unsearched() if text else ""
        rows = []
        for entry in islice(records.entries(text), offset, offset + limit):
            if len(entry.content) > SHOWN_CHARACTERS:
                more = f"{len(entry.content):,} characters in all"
                entry.content = f"{entry.content[:SHOWN_CHARACTERS]}… ({more})"
            rows.append(entry)
        return rows

    def cells(self, row: LedgerEntry, width: int) -> Sequence[Content]:
        what = row.title if width >= 70 else row.title.rpartition(" › ")[2]
        what = "words apart: " * row.apart + what
        about = [cell(row.destination), cell(what), cell(row.by, FAINT)]
        return [clock(row.time), outcome_badge(row), *about, cell(" ".join(row.flags), FLAG_STYLE)]

    def describe(self, row: LedgerEntry) -> Content:
        stopped = row.outcome == "stopped"
        lines = reports.facts(
            outcome=outcome_badge(row) + f"  {when(row.time)}",
            to=row.destination,
            what=f"{row.title} ({row.kind})",
            stopped_by=row.by * stopped,
            allowed_by=row.by * (not stopped),
            flags=reports.said(", ".join(row.flags), FLAG_STYLE),
            found=row.passage + "  (the words are only in different rows)" * row.apart,
            note="" if row.whole or row.outcome not in SENT else "More went than this entry holds.",
        )
        content = [syntax.coloured(laid_out(row.content))] if row.content else []
        heading = "Sent" if row.outcome in SENT else "Held back" if stopped else "Not sent"
        return reports.page(lines + reports.section(heading, content))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        row = self.row_list.current
        if row and action == "call":
            return bool(row.call and (row.whole or row.content))
        if row and action == "request":
            return bool(row.content)
        if action == "summary":
            return bool(row or self._caveat)
        return super().check_action(action, parameters)

    async def action_export(self) -> None:
        entries = self.workspace.records.entries(self.filter_text)
        desktop.save(self.app, await asyncio.to_thread("".join, ledger_csv(entries)), "ledger.csv")

    async def action_summary(self) -> None:
        text, records = self.filter_text, self.workspace.records
        lines: list[Content] = []
        for place in await asyncio.to_thread(records.destinations, text):
            lines += reports.section(one_line(place.name), [reports.said(place.sentence)])
        if not lines:
            lines.append(reports.said("No entry holds these words in one row."))
        if text and (caveat := await asyncio.to_thread(records.unsearched)):
            lines += reports.section("Not searched", [reports.said(caveat, reports.UNSURE)])
        title = f'Where "{one_line(text, 40)}" went' if text else "Where things went"
        self.app.push_screen(ReaderScreen(title, reports.page(lines)))

    async def action_call(self) -> None:
        call = await asyncio.to_thread(self.workspace.records.call, self.row.call or "")
        self.post_message(ShowCall(call))

    async def action_request(self) -> None:
        row, records = self.row, self.workspace.records
        if row.is_model_request:
            text = await asyncio.to_thread(records.exact_request, row)
        else:
            text = (await asyncio.to_thread(records.entry, row.id)).content
        verb = "Sent to" if row.outcome in SENT else "Not sent to"
        self.app.push_screen(ReaderScreen(f"{verb} {one_line(row.destination)}", text))
