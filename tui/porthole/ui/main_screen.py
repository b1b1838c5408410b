"""The main screen: its actions, and the routes between the core's events and its panes."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, cast

from textual import work
from textual.binding import BindingType
from textual.worker import Worker

from porthole import events, garbage
from porthole.config.settings import Config
from porthole.errors import MissingInput, PortholeError
from porthole.events import CallEvent, CallProgressed
from porthole.models.calls import Call, CallState, Kind
from porthole.models.plain import Json
from porthole.models.servers import Status, app_uri, member
from porthole.models.verdicts import Assessment
from porthole.text import one_line
from porthole.ui.catalog import Entry
from porthole.ui.keys import action, key_for, unknown_actions
from porthole.ui.panes import PanesScreen
from porthole.ui.rows import RowList
from porthole.ui.textual_internals import GuardedApp
from porthole.workspace.workspace import Workspace

if TYPE_CHECKING:
    from porthole.calls.caller import Caller
    from porthole.ui import messages
    from porthole.ui.form.form import SchemaForm
    from porthole.ui.reloads import Reloads


SLOW_START_SECONDS = 0.2
RESTRICTIONS_SECONDS = 1.0
TEST_NOTICE_SECONDS = 10
WORKING_SECONDS = 3
SERVER_ACTIONS = ("start", "stop", "restart", "sign_in", "remove")


class MainScreen(PanesScreen):
    BINDINGS: ClassVar[list[BindingType]] = [
        action("call.send", "ctrl+j,f5", "send", "Call", "Call the tool, or read or get", True),
        action("call.rehearse", "ctrl+r", "rehearse", "Rehearse", "See what it would send", True),
        action("call.cancel", "escape", "cancel", "Cancel", "Stop the running call", True),
        action("call.copy", "y,alt+y", "copy_command", "Copy as command", "For a shell or script"),
        # These two have no plain letter: a stray one must not make a call or write a file.
        action("call.repeat", "alt+r", "repeat", "Repeat", "The last call, on saved code", True),
        action("call.test", "alt+w", "write_test", "Write a test", "From the call in Result"),
        action("failure.edit", "alt+e", "edit_source", "Edit line", "Where it failed", True),
        action("result.picture", "alt+v", "picture", "Picture", "The file that it names", True),
        action("call.to-claude", "ctrl+t", "to_claude", "To Claude", "Run a prompt, or attach"),
        action("form.raw-view", "f4", "raw", "Raw JSON", "Edit the arguments as JSON, or go back"),
        action(
            "entry.app", "u,alt+u", "app_source", "App", "Read the source of the tool's MCP App"
        ),
        action("entry.define", "f3", "define", "Definition", "The whole description and schema"),
        action(
            "resource.subscribe",
            "f10,ctrl+b",
            "toggle_subscription",
            "Subscribe",
            "Hear of changes, or stop",
        ),
        action("catalog.search", "slash", "search", "Search", "Search the catalog", True),
        action("tab.agent", "f2", "agent", "Agent", "Let Claude drive the tools", True),
        action("pane.jump", "ctrl+o", "jump", "Jump", "Label every pane and tab with a key", True),
        action("pane.maximise", "f6", "maximise", "Maximise", "Fill the screen, or go back", True),
        action("tab.result", "ctrl+g", "tab('Result')", "Result", "Go to the last result"),
        action("tab.history", "f7", "tab('History')", "History", "Past calls"),
        action("tab.ledger", "f8", "tab('Ledger')", "Ledger", "What left, and what was stopped"),
        action("tab.wire", "f9", "tab('Wire')", "Wire", "Every JSON-RPC message"),
        action("tab.logs", "ctrl+l", "tab('Logs')", "Logs", "What each server logged"),
        action("server.add", "ctrl+n", "add_server", "Add a server…", "By its command or URL"),
        action("palette.open", "ctrl+p", "palette", "Commands", "Find any action or tool by name"),
    ]

    def __init__(self, workspace: Workspace, load: Callable[[], Config]) -> None:
        super().__init__(workspace)
        # Oldest first.
        self.under_way: dict[Call, Worker[None]] = {}
        # None until the servers have started.
        self.reloads: Reloads | None = None
        self._load = load
        # The failures that the user has been asked about, so that each is asked only once.
        self._asked_about: set[MissingInput] = set()
        # A value from a result, on its way to the next form that is opened.
        self._picked: list[Json] = []
        self._changed: set[str] = set()
        self._statuses: dict[str, Status] = {}

    @cached_property
    def caller(self) -> "Caller":
        from porthole.ui.approvals import screen_caller

        return screen_caller(self.app, self.workspace)

    def begin(self) -> None:
        """Start the servers, and do all else that can wait for the first frame."""
        self.workspace.events.subscribe(self._hear)
        self.workspace.default_caller = self.caller
        self.workspace.start()
        self.run_worker(self._get_ready())
        self.run_worker(self._follow_restrictions())
        if self.workspace.config.path in self.workspace.config.untrusted:
            self.action_trust()
        garbage.settle()

    async def _get_ready(self) -> None:
        await asyncio.wait([asyncio.ensure_future(self.workspace.servers.settled())], timeout=2)
        # What the first call needs, now that the servers have had the processor.
        await asyncio.to_thread(import_module, "porthole.ui.detail.entry_form")
        await self.dock.results()
        reloads = await asyncio.to_thread(import_module, "porthole.ui.reloads")
        self.reloads = reloads.Reloads(self, self.caller)
        # The SDK's types and the catalogs stay for good. Scanning them would stall a key.
        garbage.settle()
        keys = self.workspace.config.keys
        if keys and (unknown := await asyncio.to_thread(unknown_actions, keys)):
            self.notify(f"[keys] names no action: {', '.join(unknown)}", severity="warning")

    async def _follow_restrictions(self) -> None:
        """Keep the top row true to the saved files. Each send looks at them again by itself."""
        while True:
            await asyncio.sleep(RESTRICTIONS_SECONDS)
            try:
                await self.workspace.refresh()
                problem = ""
            except PortholeError as error:
                problem = str(error)
            if problem != self.server_bar.problem:
                self.server_bar.problem = problem
                self.server_bar.refresh()
                if problem:
                    self.notify(problem, severity="error")

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action in SERVER_ACTIONS:
            return self._can_manage(action)
        entry = self.detail.entry if self.detail.display else None
        connection = self.detail.connection
        kind = entry.kind if entry and connection else "server"
        match action:
            case "agent":
                return not self.is_conversing
            case "repeat":
                return bool(self.reloads and self.reloads.waiting)
            case "write_test":
                return self.shown_call is not None and self.shown_call.state.ended
            case "edit_source":
                return self._failed_line() is not None
            case "picture":
                return bool(self.dock.result_in_view and self.dock.result_in_view.named_picture)
            case "trust":
                return bool(self.workspace.config.untrusted)
            case "cancel":
                return bool(self._unanswered()) and self.detail.display
            case "send" | "copy_command" | "define":
                return kind != "server"
            case "raw":
                return kind not in ("server", "resource")
            case "rehearse":
                return kind == "tool" and connection is not None and bool(connection.server.command)
            case "app_source":
                return entry is not None and bool(app_uri(entry.definition))
            case "to_claude":
                return kind not in ("server", "tool")
            case "toggle_subscription":
                return self.check_action("subscribe", ()) or self.check_action("unsubscribe", ())
            case "unsubscribe":
                return entry is not None and entry.key in self.catalog.subscribed
            case "subscribe" if entry and connection and entry.section == "Resources":
                offered = member(connection.state.catalog.capabilities, "resources", "subscribe")
                return bool(offered) and entry.key not in self.catalog.subscribed
        return action != "subscribe"

    def _can_manage(self, action: str) -> bool:
        config = self.workspace.config
        entry, connection = self.detail.entry, self.detail.connection
        if not entry or not connection:
            return False
        # In a form, a stray letter must not stop the server.
        if self.active is self.detail and entry.kind != "server" and action != "start":
            return False
        running = connection.state.status in (Status.STARTING, Status.READY)
        if connection.server.on_demand and entry.kind != "server":
            return running and action in ("stop", "restart")
        return {
            "start": not running and not connection.server.problem,
            "stop": running,
            "restart": running,
            "sign_in": bool(connection.server.url) and not connection.server.problem,
            "remove": entry.kind == "server"
            and not (config.one_server or connection.server.on_demand),
        }[action]

    # The core's events.

    def _hear(self, event: events.Event) -> None:
        match event:
            case events.ServerChanged(state):
                if state.status is not Status.READY:
                    self.catalog.end_subscriptions(state.name)
                was_ready = self._statuses.get(state.name) is Status.READY
                crashed = was_ready and state.status is Status.FAILED
                # A call that it ends will tell more, in the place that a toast would cover.
                if crashed and all(call.server != state.name for call in self._unanswered()):
                    self.call_later(self.notify, one_line(state.error, 120), severity="error")
                self._statuses[state.name] = state.status
                self._note_change(state.name, can_wait=state.status is Status.STARTING)
            case events.ServerRemoved(server):
                self._note_change(server)
            case events.CatalogChanged():
                self.detail.notes[event.server].change = event
                self._note_change(event.server)
            case events.RestrictionsChanged():
                for server in self.workspace.connections:
                    self._note_change(server)
                self.call_later(self.notify, "The saved restrictions now apply.")
            case events.LedgerWritten(entry):
                self.server_bar.departures.count(entry)
                self.call_later(self.server_bar.refresh)
            case CallEvent(call) if call is self.shown_call:
                self.call_later(self.follow, event)
            case CallProgressed(call_id) if self.shown_call and call_id == self.shown_call.id:
                self.call_later(self.follow, event)
            case events.ResourceUpdated():
                if self.catalog.mark_resource(event.server, event.uri, "changed"):
                    text = f"{event.server} › {event.uri} has changed. Read it again to see how."
                    self.call_later(self.notify, text)
            case events.StillWorking(text):
                cast(GuardedApp, self.app).withdraw_toasts(lambda toast: toast.title == "Working")
                self.notify(text, title="Working", timeout=WORKING_SECONDS)
            case events.Noticed(text, server):
                self.notify(text, title=one_line(server))

    def _note_change(self, server: str, can_wait: bool = False) -> None:
        """Redraw soon, once for many changes in a row.

        A start is drawn only if it takes a while, since drawing it would slow a quick one.
        """
        self._changed.add(server)
        if can_wait:
            self.call_later(self.set_timer, SLOW_START_SECONDS, self._redraw_servers)
        else:
            self.call_later(self._redraw_servers)

    def _redraw_servers(self) -> None:
        changed, self._changed = self._changed, set()
        if not changed:
            return
        self.server_bar.refresh()
        self.catalog.update()
        self.arrange_panes()
        if self.detail.entry and self.detail.entry.server in changed:
            self.detail.server_changed()
        self.refresh_bindings()
        self.ask_for_inputs()

    async def follow(self, event: CallEvent | CallProgressed) -> None:
        """Keep the Result tab in step with the call that it shows."""
        if isinstance(event, CallProgressed):
            (await self.dock.results()).progress(event)
        elif event.call is self.shown_call:
            (await self.dock.results()).show(event.call)

    # Moving about.

    def action_jump(self) -> None:
        from porthole.ui.jump import JumpScreen

        self.app.push_screen(JumpScreen(self))

    def action_back(self) -> None:
        """Take a step back towards the catalog. Escape does this if it has nothing to close."""
        self._picked.clear()
        if self.filling:
            self.action_maximise()
        else:
            self.go_to(self.catalog)

    async def action_palette(self) -> None:
        from porthole.ui.palette import PaletteScreen

        await self.app.push_screen(PaletteScreen(self))

    def on_row_list_highlighted(self, message: RowList.Highlighted) -> None:
        """Show the cursor's row. A search that finds nothing leaves the form as it is."""
        entry = self.catalog.rows.current
        if message.row_list is self.catalog.rows and (entry or not self.workspace.connections):
            self.detail.show(entry)
            self.refresh_bindings()

    async def on_row_list_chosen(self, message: RowList.Chosen) -> None:
        if message.row_list is self.catalog.rows:
            await self.open_entry(message.row)

    async def open_entry(self, entry: Entry, values: Json = None) -> None:
        if entry != self.catalog.rows.current:
            self.catalog.reveal(entry)
        self.detail.show(entry, values)
        await self.action_detail()
        if self._picked and (form := await self.detail.form()):
            await form.put(self._picked.pop())

    # Calls by hand.

    async def _filled_call(self) -> Call | None:
        """The call that the detail pane describes, or None if its form has errors."""
        from porthole.ui.detail.entry_form import call_of

        form = await self.detail.form()
        values = form.submit() if form else {}
        entry = self.detail.entry
        return None if values is None or entry is None else call_of(entry, values)

    async def action_send(self) -> None:
        if call := await self._filled_call():
            self.start(call, partial(self.send, shown=self.detail.shown_assessment))

    async def on_schema_form_submitted(self, message: "SchemaForm.Submitted") -> None:
        if message.form.parent is self.detail:
            await self.action_send()

    async def action_rehearse(self) -> None:
        if call := await self._filled_call():
            self.start(call, self._rehearse)

    def start(self, call: Call, work: Callable[[Call], Awaitable[None]]) -> None:
        same = (call.title, call.arguments)
        if any((other.title, other.arguments) == same for other in self.under_way):
            self.notify(f"{call.title} is still running. {key_for(self, 'call.cancel')} stops it.")
            return

        async def run() -> None:
            try:
                await work(call)
            finally:
                del self.under_way[call]
                self.refresh_bindings()

        self.under_way[call] = self.run_worker(run())
        self.refresh_bindings()

    def action_cancel(self) -> None:
        self.under_way[self._unanswered()[-1]].cancel()

    def _unanswered(self) -> list[Call]:
        """The calls that can still be stopped. Others are only being stored and drawn."""
        return [call for call in self.under_way if not call.state.ended]

    async def show_call(self, call: Call) -> None:
        self.shown_call = call
        (await self.show_results()).show(call)

    async def send(self, call: Call, shown: Assessment | None = None) -> None:
        """Make a call by hand. The flags in `shown` count as confirmed."""
        self.run_worker(self.show_call(call))
        await self.workspace.calls.run(call, self.caller, shown=shown)
        if call is not self.shown_call:
            self.notify(f"{call.title}: {call.state}. It is in the history.")
        if call.problems and self.has_open(call) and (form := await self.detail.form()):
            form.show_problems(call.problems)
        if call.kind is Kind.RESOURCE:
            self.catalog.mark_resource(call.server, call.name, "subscribed")
        # An inspected call may have brought new evidence.
        self.detail.server_changed()

    async def _rehearse(self, call: Call) -> None:
        from porthole.confine.launch import WritesNotConfined

        self.notify(f"Rehearsing on a fresh copy of {call.server}…", timeout=3)
        try:
            rehearsal = await self.workspace.rehearse(call, self.caller.choose)
        except WritesNotConfined:
            # The user has been asked, and said no.
            return
        self.shown_call = None
        (await self.show_results()).show_rehearsal(rehearsal)
        self.detail.server_changed()

    async def action_toggle_subscription(self) -> None:
        await self.run_action("subscribe" if self.check_action("subscribe", ()) else "unsubscribe")

    async def action_subscribe(self) -> None:
        if (call := await self._filled_call()) and (entry := self.detail.entry):
            call.kind = Kind.SUBSCRIBE
            self.start(call, partial(self._change_subscription, entry))

    def action_unsubscribe(self) -> None:
        if (entry := self.detail.entry) and (uri := self.catalog.subscribed.get(entry.key)):
            call = Call(entry.server, uri, {"uri": uri}, Kind.UNSUBSCRIBE)
            self.start(call, partial(self._change_subscription, entry))

    async def _change_subscription(self, entry: Entry, call: Call) -> None:
        await self.workspace.calls.run(call, self.caller)
        if call.state is not CallState.DONE:
            await self.show_call(call)
        elif call.kind is Kind.SUBSCRIBE:
            self.catalog.subscribed[entry.key] = call.name
            self.catalog.mark_resource(call.server, call.name, "subscribed")
        else:
            self.catalog.subscribed.pop(entry.key, None)
            self.catalog.rows.refresh()

    async def action_to_claude(self) -> None:
        if call := await self._filled_call():
            await self.action_agent()
            agent = await self.dock.agent()
            if call.kind is Kind.PROMPT:
                agent.run_prompt(call.server, call.name, call.arguments)
            else:
                agent.attach(call.server, call.name)

    async def action_copy_command(self) -> None:
        if call := await self._filled_call():
            self.app.copy_to_clipboard(self.workspace.shell_command(call))

    def action_repeat(self) -> None:
        if self.reloads and (call := self.reloads.waiting):
            self.start(self.workspace.calls.again(call), self.send)

    def _failed_line(self) -> tuple[Path, int] | None:
        """The author's own line in a failure that is in view. The active pane's comes first."""
        found = [(self.detail.cause, self.detail.connection)] if self.detail.display else []
        if panel := self.dock.result_in_view:
            place = 0 if self.active is self.dock else 1
            found.insert(place, (panel.cause, self.workspace.connections.get(panel.server)))
        for cause, connection in found:
            if cause and cause.path and connection:
                return Path(connection.server.cwd or "", cause.path).absolute(), cause.line
        return None

    def action_edit_source(self) -> None:
        from porthole.ui import desktop

        if place := self._failed_line():
            desktop.edit(self.app, *place)

    async def action_picture(self) -> None:
        (await self.dock.results()).action_view("Image")

    def action_write_test(self) -> None:
        if self.shown_call:
            self._write_test(self.shown_call)

    @work(description="write a test")
    async def _write_test(self, call: Call) -> None:
        from porthole.workspace.tool_tests import add_test

        self.notify(await add_test(self.workspace, call), timeout=TEST_NOTICE_SECONDS)

    def action_app_source(self) -> None:
        if entry := self.detail.entry:
            uri = app_uri(entry.definition)
            call = Call(entry.server, uri, {"uri": uri}, Kind.RESOURCE)
            self.start(call, partial(self._read_app, entry))

    async def _read_app(self, entry: Entry, call: Call) -> None:
        """Show the source of a tool's MCP App, under what is wrong with it."""
        from porthole.connections.lint import app_flaws

        await self.send(call)
        if call is self.shown_call and call.result is not None:
            call.warnings += [flaw.message for flaw in app_flaws(entry.definition, call.result, "")]
            await self.show_call(call)

    async def action_raw(self) -> None:
        if form := await self.detail.form():
            form.toggle_raw()

    async def action_define(self) -> None:
        from porthole.ui.detail.pane import definition
        from porthole.ui.viewer.text_view import ReaderScreen

        if entry := self.detail.entry:
            self.app.push_screen(ReaderScreen(entry.title, definition(entry)))

    # What the tabs ask for.

    async def on_open_in_form(self, message: "messages.AboutCall") -> None:
        from porthole.ui.detail.entry_form import origin_of, without_placeholders

        call = self.workspace.calls.again(message.call)
        found = origin_of(call, self.workspace.servers.state(call.server).catalog)
        if found is None:
            text = f"{call.title} is not in the catalog, so it has no form."
            self.notify(text, severity="warning")
            return
        entry, given = found
        values = without_placeholders(given)
        if missing := [key for key in given if key not in values]:
            self.notify(f"The history keeps no secret. Fill in again: {', '.join(missing)}")
        await self.open_entry(entry, values)

    async def on_run_again(self, message: "messages.RunAgain") -> None:
        from porthole.ui.detail.entry_form import without_placeholders

        call = self.workspace.calls.again(message.call)
        if without_placeholders(call.arguments) != call.arguments:
            await self.on_open_in_form(message)
        else:
            self.start(call, self.send)

    def on_write_test(self, message: "messages.WriteTest") -> None:
        self._write_test(message.call)

    async def on_show_call(self, message: "messages.ShowCall") -> None:
        await self.show_call(message.call)

    async def on_call_forgotten(self, message: "messages.CallForgotten") -> None:
        """Drop every copy of the call that the screen holds."""
        gone, shown = message.call, self.shown_call
        for connection in self.workspace.connections.values():
            connection.forget_traffic()
        if shown and (shown.id == gone.id or (gone.conversation or "") == shown.conversation):
            self.shown_call = None
            (await self.dock.results()).clear()
        if gone.conversation and "Agent" in self.dock.panels:
            (await self.dock.agent()).forget(gone.conversation)

    async def on_value_picked(self, message: "messages.ValuePicked") -> None:
        """Put the value into the open form, unless it came from that form's own result."""
        self._picked = [message.value]
        entry = self.detail.entry
        if entry and not self.has_open(self.shown_call) and await self.detail.form():
            await self.open_entry(entry)
        else:
            self.go_to(self.catalog)
            self.notify("Choose a tool and press Enter. The value goes into its form.")

    # Servers and the configuration.

    def action_start(self) -> None:
        if connection := self.detail.connection:
            connection.start()

    def action_stop(self) -> None:
        if connection := self.detail.connection:
            self.run_worker(connection.stop())

    def action_restart(self) -> None:
        if connection := self.detail.connection:
            self.run_worker(connection.restart())

    def action_sign_in(self) -> None:
        from porthole.ui.dialogs.credentials import SignInScreen

        if connection := self.detail.connection:
            self.app.push_screen(SignInScreen(connection))

    @work
    async def action_reload(self) -> None:
        await self._reload()
        self.notify("The configuration was read again.")

    async def _reload(self) -> None:
        await self.workspace.reload(await asyncio.to_thread(self._load))
        self.app.set_keymap(self.workspace.config.keys)
        self.catalog.update()
        self.server_bar.refresh()
        self.detail.server_changed()

    @work
    async def action_add_server(self) -> None:
        from porthole.ui.dialogs.add_server import AddServerScreen

        if self.workspace.config.one_server:
            self.notify("This screen is for one server. To add others, start porthole by itself.")
        elif name := await self.app.push_screen_wait(AddServerScreen(self.workspace.config)):
            await self._reload()
            self.action_show_server(name)

    @work
    async def action_remove(self) -> None:
        from porthole.config.edits import remove_server
        from porthole.ui.dialog import ConfirmScreen

        if connection := self.detail.connection:
            name, config = connection.server.name, self.workspace.config
            place = config.path or "your own copy of the default configuration"
            text = f"This stops {name} and takes it out of {place}. Its history stays."
            if await self.app.push_screen_wait(ConfirmScreen(f"Remove {name}?", text, "Remove")):
                await asyncio.to_thread(remove_server, config, name)
                await self._reload()

    @work
    async def action_private(self) -> None:
        from porthole.ui.dialogs.private_data import PrivateDataScreen

        if await self.app.push_screen_wait(PrivateDataScreen(self.workspace)):
            await self._reload()

    @work
    async def action_trust(self) -> None:
        from porthole.ui.dialogs.trust import TrustScreen

        if await self.app.push_screen_wait(TrustScreen(self.workspace)):
            await self._reload()

    def ask_for_inputs(self) -> None:
        """Ask for a missing `${input:KEY}`: one at a time, and never over another dialog."""
        if self.is_active:
            for connection in self.workspace.connections.values():
                failure = connection.failure
                if isinstance(failure, MissingInput) and failure not in self._asked_about:
                    from porthole.ui.dialogs.credentials import InputScreen

                    self._asked_about.add(failure)
                    self.app.push_screen(InputScreen(self.workspace, connection, failure.key))
                    return

    def on_screen_resume(self) -> None:
        if self._asked_about or len(self.app.screen_stack) > 1:
            self.ask_for_inputs()
