"""Save, and see: show what follows when a server's source is saved."""

from typing import TYPE_CHECKING, cast

from porthole.events import CallSent, Event
from porthole.models.calls import Actor, Call
from porthole.ui.keys import key_for
from porthole.ui.textual_internals import GuardedApp
from porthole.workspace.watch import CallRepeated, ServerReloaded, SourceChanged, Watcher

if TYPE_CHECKING:
    from porthole.ui.main_screen import MainScreen

# How long a toast stays that says that nothing has changed, and one with something to read.
BRIEF, LONG = 2, 12
TITLE = "Saved"


class Reloads:
    def __init__(self, main: "MainScreen") -> None:
        self._main = main
        # The last call by hand, if it waits for a key before it runs on the new code.
        self.waiting: Call | None = None
        workspace = main.workspace
        workspace.closers.push_async_callback(Watcher(workspace, main.caller).close)
        workspace.events.subscribe(self._hear)

    def _hear(self, event: Event) -> None:
        main = self._main
        match event:
            case SourceChanged(restarting=False):
                restart = f"{key_for(main.catalog, 'server.restart')} in the catalog restarts it."
                main.call_later(self._mark_result, event.server, f"{event.text} {restart}")
            case ServerReloaded():
                self.waiting = event.waiting
                main.call_later(self._show_reload, event)
            case CallRepeated():
                main.call_later(self._show_repeat, event)
            case CallSent(call) if call.actor is Actor.HAND and self.waiting:
                if call.title == self.waiting.title:
                    self.waiting = None

    @property
    def _result_is_in_view(self) -> bool:
        """Whether Result is the chosen tab. A save never takes the user out of another."""
        return self._main.dock.tab == "Result" and self._main.dock.display

    async def _mark_result(self, server: str, text: str) -> None:
        """Say beside the server's result that it is out of date, or else in a toast."""
        main = self._main
        if self._result_is_in_view and main.shown_call and main.shown_call.server == server:
            (await main.dock.results()).mark_outdated(text)
        else:
            main.notify(text, title=TITLE, severity="warning", timeout=LONG)

    async def _show_reload(self, event: ServerReloaded) -> None:
        main, panel = self._main, await self._main.dock.results()
        # What the last save brought is no longer true.
        cast(GuardedApp, main.app).withdraw_toasts(lambda toast: toast.title == TITLE)
        waits = ""
        if event.waiting:
            waits = f"{key_for(main, 'call.repeat')} calls {event.waiting.name} on the new code."
        main.refresh_bindings()
        if self._result_is_in_view and (event.error or not main.shown_call):
            main.shown_call = None
            await main.show_tab("Result")
            panel.show_reload(f"{event.text}\n{waits}", failed=bool(event.error))
            return
        breaks = any(change.breaking for change in event.changes)
        main.notify(
            event.text,
            title=TITLE,
            severity="error" if event.error else "warning" if breaks else "information",
            timeout=LONG if event.error or event.changes else BRIEF,
        )
        if waits:
            await self._mark_result(event.server, waits)
        elif not main.shown_call:
            panel.clear()
        elif main.shown_call.server == event.server:
            panel.mark_outdated("This is from before the save.")

    async def _show_repeat(self, event: CallRepeated) -> None:
        main = self._main
        main.shown_call = event.call
        if self._result_is_in_view:
            await main.show_tab("Result")
        else:
            main.notify(event.text, title=TITLE, timeout=LONG)
        (await main.dock.results()).show_repeat(event.call, event.differences)
