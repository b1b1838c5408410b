"""Save, and see: show what follows when a server's source is saved."""

from typing import cast

from porthole.calls.caller import Caller
from porthole.events import CallSent, Event
from porthole.models.calls import Actor, Call
from porthole.ui.keys import key_for
from porthole.ui.panes import PanesScreen
from porthole.ui.textual_internals import GuardedApp
from porthole.workspace.watch import CallRepeated, ServerReloaded, SourceChanged, Watcher

# How long a toast stays that says that nothing has changed, and one with something to read.
BRIEF, LONG = 2, 12
TITLE = "Saved"


class Reloads:
    def __init__(self, main: PanesScreen, caller: Caller) -> None:
        self._main = main
        # The last call by hand, if it waits for a key before it runs on the new code.
        self.waiting: Call | None = None
        main.workspace.closers.push_async_callback(Watcher(main.workspace, caller).close)
        main.workspace.events.subscribe(self._hear)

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
        shown = self._main.shown_call
        if self._result_is_in_view and shown and shown.server == server:
            (await self._main.dock.results()).mark_outdated(text)
        else:
            self._main.notify(text, title=TITLE, severity="warning", timeout=LONG)

    async def _show_reload(self, event: ServerReloaded) -> None:
        """Changes and errors go into the Result tab. A toast only says that they are there."""
        main, panel = self._main, await self._main.dock.results()
        # What the last save brought is no longer true.
        cast(GuardedApp, main.app).withdraw_toasts(lambda toast: toast.title == TITLE)
        waits = ""
        if event.waiting:
            waits = f"{key_for(main, 'call.repeat')} calls {event.waiting.name} on the new code."
        has_news, shown = bool(event.error or event.changes), main.shown_call
        if shown and shown.server == event.server and not event.error:
            panel.note_catalog_changes(event.changes)
            panel.mark_outdated(waits or "This is from before the save.")
        elif has_news or not shown:
            main.shown_call = None
            panel.show_reload(event.server, f"{event.text}\n{waits}", failed=bool(event.error))
        if self._result_is_in_view:
            await main.show_results()
        if not (self._result_is_in_view and (has_news or not shown)):
            how = "did not start" if event.error else "has restarted"
            more = f" {key_for(main, 'tab.result')} shows more." * has_news
            main.notify(
                f"{event.server} {how}.{more}",
                title=TITLE,
                severity="error" if event.error else "information",
                timeout=LONG if has_news else BRIEF,
            )
        main.refresh_bindings()

    async def _show_repeat(self, event: CallRepeated) -> None:
        main = self._main
        main.shown_call = event.call
        if self._result_is_in_view:
            await main.show_results()
        else:
            main.notify(event.text, title=TITLE, timeout=LONG)
        (await main.dock.results()).show_repeat(event.call, event.differences)
