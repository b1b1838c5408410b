"""The History tab: every call, and those that were saved under a name.

A page on how two stored calls differ.

Ask for the name to save a call under. One that is taken is replaced only after a second yes.
"""

import asyncio
import json
from collections.abc import Hashable, Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.content import Content
from textual.widgets import Input

from porthole.events import CallEvent, Event
from porthole.models.calls import Actor, Call, CallState, CallSummary
from porthole.models.plain import JsonObject
from porthole.results.amounts import duration
from porthole.results.content import blocks, data_of, texts
from porthole.results.differences import differences
from porthole.store.history import History
from porthole.text import counted, one_line, when
from porthole.ui import desktop
from porthole.ui.catalog import Entry
from porthole.ui.dialogs.dialog import ConfirmScreen, Dialog, paragraph
from porthole.ui.keys import action, key_for
from porthole.ui.messages import CallForgotten, OpenInForm, RunAgain, ShowCall
from porthole.ui.pane import button, tabs
from porthole.ui.panels.list_panel import Column, cell, clock
from porthole.ui.panels.stored import StoredPanel
from porthole.ui.verdicts import FAINT, verdict_badge
from porthole.ui.viewer import reports
from porthole.ui.viewer.reader import ReaderScreen
from porthole.ui.viewer.reports import BAD, GOOD, facts, page, said, section
from porthole.ui.viewer.search import folded


def comparison(history: History, *ids: str) -> Content:
    old, new = sorted(map(history.get, ids), key=lambda call: call.started)
    lines = facts(older=_naming(old), newer=_naming(new))
    given = differences({"arguments": old.arguments}, {"arguments": new.arguments})
    lines += section("Arguments", [_coloured(line.removeprefix("arguments.")) for line in given])
    answers = [_answer(old), _answer(new)]
    if all(map(_says_it_twice, answers)):
        answers = [answer | {"content": None} for answer in answers]
    answered = [_coloured(line) for line in differences(*answers)]
    return page(lines + section("Results", answered or [said("They are the same.", GOOD)]))


def _naming(call: Call) -> str:
    return f"{when(call.started)}  {call.title}, {call.state}"


def _answer(call: Call) -> JsonObject:
    return call.result or {"state": call.state, "error": call.error}


def _says_it_twice(result: JsonObject) -> bool:
    """Whether its content is only its structured data again, as text."""
    only_text = len(texts(result)) == len(list(blocks(result)))
    data = data_of({"content": result.get("content")})
    return (
        only_text
        and data is not None
        and result.get("structuredContent") in (data, {"result": data})
    )


def _coloured(line: str) -> Content:
    before, arrow, after = line.partition(" → ")
    where, colon, old = before.partition(": ")
    return Content.assemble((where, "$text-primary"), colon, (old, BAD), arrow, (after, GOOD))


class NameScreen(Dialog[None]):
    def __init__(self, history: History, call: Call) -> None:
        super().__init__(f"Save {call.title}", "Save")
        self._history = history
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
        elif name != self._warned_of and name in await asyncio.to_thread(self._history.named):
            self._warned_of = name
            self.complain(f'"{name}" is taken. Save again to replace it, or type another name.')
        else:
            await asyncio.to_thread(self._history.name_call, name, self._call)
            self.app.notify(f'Saved as "{name}".', markup=False)
            self.dismiss()


CALLS, SAVED = "Calls", "Saved"
BUTTONS = {"run": "Run", "edit": "Edit", "compare": "Compare", "name": "Save", "forget": "Forget"}
CALL_COLUMNS = [
    Column("time", 8),
    Column("", 1),
    Column("call", share=4),
    Column("arguments", share=3, needs=60),
    Column("by", 7, needs=90),
    Column("verdict", 11),
    Column("took", 7, needs=70, right=True),
]
SAVED_COLUMNS = [Column("name", share=2), Column("call", share=3), Column("arguments", 0, 3, 60)]


class HistoryPanel(StoredPanel[CallSummary]):
    HELP = """Every call, by hand or by Claude, from any Porthole process. The filter reads names,
    and the start of the arguments and the result. To compare, mark one call and then another."""
    BINDINGS: ClassVar[list[BindingType]] = [
        action("history.show", "enter", "show", "Show", "Open the result of this call"),
        action("history.run", "r", "run", "Run", "Make this call again, by hand", True),
        action("history.edit", "e", "edit", "Edit", "Open it in its form", True),
        action("history.compare", "d", "compare", "Compare", "Mark it, or compare with the mark"),
        action("history.copy", "y", "copy", "Copy as command", "For a shell or a script"),
        action("history.name", "s", "name", "Save as", "Keep this call under a name"),
        action("history.turn", "t,left,right", "turn", "Calls or saved", "Go to the other list"),
        action("history.forget", "x,delete", "forget", "Forget", "Erase it from the store"),
    ]

    list_name = CALLS
    _mark: CallSummary | None = None
    _saved: dict[str, Call]

    @property
    def columns(self) -> Sequence[Column]:
        return CALL_COLUMNS if self.list_name == CALLS else SAVED_COLUMNS

    def key(self, row: CallSummary) -> Hashable:
        return row.id

    def concerns(self, event: Event) -> bool:
        return isinstance(event, CallEvent)

    def when_empty(self) -> str:
        if self.list_name == SAVED:
            return (
                f"No saved calls. Choose one in Calls, and press {key_for(self, 'history.name')}."
            )
        return f"No calls yet. Choose a tool, and call it with {key_for(self, 'call.send')}."

    def tools(self, width: int) -> tuple[Content, Content]:
        asking = f"{key_for(self, 'history.compare')} on the other one"
        right = Content.styled(asking, "$text-accent") if self._mark else self.count("call")
        names = [name for name in BUTTONS if width >= 76 and self.check_action(name, ())]
        buttons = Content(" ").join(button(BUTTONS[name], f"owner({name!r})") for name in names)
        lists = tabs((CALLS, SAVED), self.list_name, "tab")
        return (lists + "   " + right, buttons) if buttons else (lists, right)

    def fetch(self, text: str, limit: int, offset: int) -> Sequence[CallSummary]:
        history = self.workspace.store.history
        if self.list_name == CALLS:
            return history.search(text, limit, offset)
        self._saved = history.named()
        rows = [_saved_row(name, call) for name, call in self._saved.items()]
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
        if self.list_name == SAVED:
            return self._saved[row.id]
        return self.workspace.store.history.get(row.id, with_result)

    def describe(self, row: CallSummary) -> Content:
        call = self._call_of(row)
        if self.list_name == CALLS:
            return reports.details(call)
        return reports.page(reports.facts(name=row.id, call=call.title) + reports.arguments(call))

    @property
    def _row(self) -> CallSummary:
        return self.row_list.rows[self.row_list.cursor]

    async def _call(self, with_result: bool = False) -> Call:
        return await asyncio.to_thread(self._call_of, self._row, with_result)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        row = self.row_list.current
        if row and action in ("run", "edit", "copy", "name"):
            has_form = Entry.of_call(Call(row.server, row.name, kind=row.kind)) is not None
            return has_form and (action != "name" or self.list_name == CALLS)
        if row and action == "compare":
            return self.list_name == CALLS
        return super().check_action(action, parameters)

    def action_view(self, name: str) -> None:
        self.list_name, self._mark = name, None
        self.row_list.set_rows([])
        self.start_again()

    def action_turn(self) -> None:
        self.action_view(SAVED if self.list_name == CALLS else CALLS)

    async def choose(self, row: CallSummary) -> None:
        await self.action_show()

    async def action_show(self) -> None:
        if self.list_name == CALLS and not self._row.state.ended:
            await self.action_details()
            return
        message = ShowCall if self.list_name == CALLS else OpenInForm
        self.post_message(message(await self._call(with_result=True)))

    async def action_run(self) -> None:
        self.post_message(RunAgain(await self._call()))

    async def action_edit(self) -> None:
        self.post_message(OpenInForm(await self._call()))

    async def action_copy(self) -> None:
        from porthole.calls.shell_command import as_command
        from porthole.ui.detail.entry_form import schema_of

        call = await self._call()
        connection, entry = self.workspace.connections.get(call.server), Entry.of_call(call)
        found = entry.found_in(connection.state.catalog) if entry and connection else None
        desktop.copy(self.app, as_command(call, schema_of(found) if found else None))

    async def action_name(self) -> None:
        self.app.push_screen(NameScreen(self.workspace.store.history, await self._call()))

    async def action_compare(self) -> None:
        row, mark = self._row, self._mark
        self._mark = None if mark else row
        self.toolbar.update()
        self.row_list.refresh()
        if mark and mark.id != row.id:
            history = self.workspace.store.history
            text = await asyncio.to_thread(comparison, history, mark.id, row.id)
            self.app.push_screen(ReaderScreen("Two results", text))

    def action_forget(self) -> None:
        row, store, is_saved = self._row, self.workspace.store, self.list_name == SAVED
        if is_saved:
            text = f'Remove the saved call "{row.id}"? The history keeps its calls.'
        else:
            text = f"Erase {row.server} › {row.name}, its arguments and its result? "
            text += "Its whole conversation goes too, with every call. " * bool(row.conversation)
            text += "Values from it are no longer flagged. The ledger keeps when and where to. "
            text += "The Wire and Logs tabs are emptied, since they may hold it too."

        async def forget(yes: bool | None) -> None:
            if yes and is_saved:
                await asyncio.to_thread(store.history.unname, row.id)
            elif yes:
                count, _ = await asyncio.to_thread(store.forget, row.id)
                self.notify(f"Forgot {counted(count, 'call')}.")
                self._mark = None
                self.post_message(CallForgotten(row))
            self.start_again()

        verb = "Remove" if is_saved else "Forget"
        self.app.push_screen(ConfirmScreen(f"{verb} {one_line(row.name)}", text, verb), forget)


def _saved_row(name: str, call: Call) -> CallSummary:
    """Its id is its name."""
    preview = json.dumps(call.arguments, ensure_ascii=False)
    about = (call.server, call.name, call.kind, Actor.HAND, CallState.NEW)
    return CallSummary(name, 0, *about, None, None, None, preview)
