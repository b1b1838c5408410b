"""The History tab: every call, and those that were saved under a name."""

import asyncio
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.content import Content
from textual.widgets import Input

from porthole.events import CallEvent
from porthole.models.calls import Actor, Call, CallState, CallSummary, Kind
from porthole.models.normalise import folded
from porthole.results.amounts import duration
from porthole.text import counted, one_line, when
from porthole.ui import desktop
from porthole.ui.catalog import CALLED
from porthole.ui.dialog import ConfirmScreen, Dialog, paragraph
from porthole.ui.keys import action, key_for
from porthole.ui.messages import CallForgotten, OpenInForm, RunAgain, ShowCall, WriteTest
from porthole.ui.pane import button, tabs
from porthole.ui.panels.list_panel import ListColumn, StoredPanel, cell, clock
from porthole.ui.verdicts import FAINT, verdict_badge
from porthole.ui.viewer import reports
from porthole.ui.viewer.reports import BAD, GOOD, facts, page, said, section
from porthole.ui.viewer.text_view import ReaderScreen
from porthole.workspace.records import Records


def comparison(records: Records, *ids: str) -> Content:
    """A page on how two stored calls differ."""
    old, new = sorted(map(records.call, ids), key=lambda call: call.started)
    found = records.compare(old, new)
    lines = facts(older=_naming(old), newer=_naming(new))
    lines += section("Arguments", [_coloured(line) for line in found.arguments])
    results = [_coloured(line) for line in found.results]
    return page(lines + section("Results", results or [said("They are the same.", GOOD)]))


def _naming(call: Call) -> str:
    return f"{when(call.started)}  {call.title}, {call.state}"


def _coloured(line: str) -> Content:
    before, arrow, after = line.partition(" → ")
    where, colon, old = before.partition(": ")
    return Content.assemble((where, "$text-primary"), colon, (old, BAD), arrow, (after, GOOD))


class NameScreen(Dialog[None]):
    """Asks for the name to save a call under. One that is taken needs a second yes."""

    def __init__(self, records: Records, call: Call) -> None:
        super().__init__(f"Save {call.title}", "Save")
        self._records = records
        self._call = call
        self._field = Input(placeholder="A name", compact=True)
        self._warned_of = ""

    def body(self) -> ComposeResult:
        yield self._field
        yield paragraph("Run it from the Saved list, or with: porthole run NAME", FAINT)

    async def accept(self) -> None:
        name = self._field.value.strip()
        if not name:
            self.complain("Type a name.")
        elif name != self._warned_of and name in await asyncio.to_thread(self._records.saved):
            self._warned_of = name
            self.complain(f'"{name}" is taken. Save again to replace it, or type another name.')
        else:
            await asyncio.to_thread(self._records.save, name, self._call)
            self.app.notify(f'Saved as "{name}".')
            self.dismiss()


CALLS, SAVED = "Calls", "Saved"
BUTTONS = {"run": "Run", "edit": "Edit", "compare": "Compare", "name": "Save", "forget": "Forget"}
CALL_COLUMNS = [
    ListColumn("time", 8),
    ListColumn("", 1),
    ListColumn("call", share=4),
    ListColumn("arguments", share=3, needs=60),
    ListColumn("by", 7, needs=90),
    ListColumn("verdict", 11),
    ListColumn("took", 7, needs=70, right=True),
]
SAVED_COLUMNS = [
    ListColumn("name", share=2),
    ListColumn("call", share=3),
    ListColumn("arguments", 0, 3, 60),
]


class HistoryPanel(StoredPanel[CallSummary]):
    HELP = """Every call, by hand or by Claude, from any Porthole process. The filter reads names,
    arguments and results, whole. To compare, mark one call and then another."""
    BINDINGS: ClassVar[list[BindingType]] = [
        action("history.show", "enter", "show", "Show", "Open the result of this call"),
        action("history.run", "r", "run", "Run", "Make this call again, by hand", True),
        action("history.edit", "e", "edit", "Edit", "Open it in its form", True),
        action("history.compare", "m", "compare", "Compare", "Mark it, or compare with the mark"),
        action("history.copy", "y", "copy", "Copy as command", "For a shell or a script"),
        action("history.name", "s", "name", "Save as", "Keep this call under a name"),
        action("history.test", "w", "test", "Write as test", "Add it to the project's tests"),
        action("history.turn", "t,left,right", "turn", "Calls or saved", "Go to the other list"),
        action("history.forget", "x,delete", "forget", "Forget", "Erase it from the store"),
    ]
    EVENTS = (CallEvent,)

    list_name = CALLS
    _mark: CallSummary | None = None

    @property
    def columns(self) -> Sequence[ListColumn]:
        return CALL_COLUMNS if self.list_name == CALLS else SAVED_COLUMNS

    def when_empty(self) -> str:
        if self.list_name == SAVED:
            save = key_for(self, "history.name")
            return f"No saved calls. Choose one in Calls, and press {save}."
        return f"No calls yet. Choose a tool, and call it with {key_for(self, 'call.send')}."

    def tools(self, width: int) -> tuple[Content, Content]:
        right = self.count("call", "calls")
        if self._mark:
            right = said(f"{key_for(self, 'history.compare')} on the other one", "$text-accent")
        names = [name for name in BUTTONS if width >= 76 and self.check_action(name, ())]
        buttons = Content(" ").join(button(BUTTONS[name], f"owner({name!r})") for name in names)
        lists = tabs((CALLS, SAVED), self.list_name, "tab")
        return (lists + "   " + right, buttons) if buttons else (lists, right)

    def fetch(self, text: str, limit: int, offset: int) -> Sequence[CallSummary]:
        if self.list_name == CALLS:
            return self.workspace.records.calls(text, limit, offset)
        rows = [_saved_row(name, call) for name, call in self.workspace.records.saved().items()]
        texts = (folded(f"{row.id} {row.server} {row.name} {row.preview}") for row in rows)
        kept = [all(word in found for word in folded(text).split()) for found in texts]
        return [row for row, keep in zip(rows, kept, strict=True) if keep][offset:][:limit]

    def cells(self, row: CallSummary, width: int) -> Sequence[Content]:
        # In a narrow panel, the name matters more than its server.
        server = f"{one_line(row.server, width // 5)} › " * (width >= 60)
        title = Content.assemble((server, FAINT), cell(row.name))
        if self.list_name == SAVED:
            return [cell(row.id, "$text-accent"), title, cell(row.preview, FAINT)]
        if self._mark and self._mark.id == row.id:
            title = Content.styled("◆ ", "$text-accent") + title
        sign, colour, _ = reports.STATES[row.state]
        sent = row.state not in reports.UNSENT
        return [
            clock(row.time),
            cell(sign, colour),
            title,
            cell(row.preview, FAINT),
            cell(row.actor),
            verdict_badge(row.verdict) if row.verdict and sent else cell(row.state, colour),
            cell(duration(row.seconds), FAINT),
        ]

    def _call_of(self, row: CallSummary, with_result: bool = False) -> Call:
        if isinstance(row, SavedRow):
            return row.call
        return self.workspace.records.call(row.id, with_result)

    def describe(self, row: CallSummary) -> Content:
        call = self._call_of(row)
        if not isinstance(row, SavedRow):
            return reports.details(call, self.workspace.carried)
        return reports.page(reports.facts(name=row.id, call=call.title) + reports.arguments(call))

    async def _call(self, with_result: bool = False) -> Call:
        return await asyncio.to_thread(self._call_of, self.row, with_result)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        row = self.row_list.current
        if row and action in ("run", "edit", "copy", "name"):
            return row.kind in CALLED and (action != "name" or self.list_name == CALLS)
        if row and action == "test":
            return self.list_name == CALLS and row.kind is Kind.TOOL and row.state.ended
        if row and action == "compare":
            return self.list_name == CALLS
        return super().check_action(action, parameters)

    def action_view(self, name: str) -> None:
        self.list_name, self._mark = name, None
        self.row_list.set_rows([])
        self.start_again()

    def action_turn(self) -> None:
        self.action_view(SAVED if self.list_name == CALLS else CALLS)

    async def action_show(self) -> None:
        if self.list_name == CALLS and not self.row.state.ended:
            await self.action_details()
            return
        message = ShowCall if self.list_name == CALLS else OpenInForm
        self.post_message(message(await self._call(with_result=True)))

    async def action_run(self) -> None:
        self.post_message(RunAgain(await self._call()))

    async def action_edit(self) -> None:
        self.post_message(OpenInForm(await self._call()))

    async def action_copy(self) -> None:
        desktop.copy(self.app, self.workspace.shell_command(await self._call()))

    async def action_name(self) -> None:
        self.app.push_screen(NameScreen(self.workspace.records, await self._call()))

    async def action_compare(self) -> None:
        row, mark = self.row, self._mark
        self._mark = None if mark else row
        self.toolbar.update()
        self.row_list.refresh()
        if mark and mark.id != row.id:
            text = await asyncio.to_thread(comparison, self.workspace.records, mark.id, row.id)
            self.app.push_screen(ReaderScreen("Two results", text))

    async def action_test(self) -> None:
        self.post_message(WriteTest(await self._call(with_result=True)))

    async def action_forget(self) -> None:
        row, records, erasure = self.row, self.workspace.records, None
        if self.list_name == SAVED:
            verb, text = "Remove", f'Remove the saved call "{row.id}"? The history keeps its calls.'
        else:
            erasure = await asyncio.to_thread(records.plan_forget, row.id)
            verb = "Forget"
            text = f"{erasure.warning}\nThe Wire and Logs tabs are emptied, since they may hold it."

        async def forget(yes: bool | None) -> None:
            if yes and erasure:
                await asyncio.to_thread(records.forget, erasure)
                self.notify(f"Forgot {counted(erasure.calls, 'call')}.")
                self._mark = None
                self.post_message(CallForgotten(row))
            elif yes:
                await asyncio.to_thread(records.unsave, row.id)
            self.start_again()

        self.app.push_screen(ConfirmScreen(f"{verb} {one_line(row.name)}", text, verb), forget)


@dataclass
class SavedRow(CallSummary):
    """Its id is its name."""

    call: Call


def _saved_row(name: str, call: Call) -> SavedRow:
    preview = json.dumps(call.arguments, ensure_ascii=False)
    about = (call.server, call.name, call.kind, Actor.HAND, CallState.NEW)
    return SavedRow(name, 0, *about, None, None, None, preview, call)
