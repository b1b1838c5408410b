"""The Result tab: one call in any state, in whichever of its views the user chooses."""

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from itertools import dropwhile, islice, takewhile
from operator import not_
from pathlib import Path
from typing import Any, ClassVar, cast

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.events import DescendantBlur, DescendantFocus, Resize
from textual.timer import Timer
from textual.widget import Widget

from porthole.connections.tracebacks import Cause, cause_of
from porthole.events import CallProgressed
from porthole.models.calls import Call, CallState, Kind
from porthole.models.plain import JsonObject
from porthole.models.servers import LogLine
from porthole.results.content import texts
from porthole.results.result import ParsedResult
from porthole.schema.compatibility import Change
from porthole.ui.keys import action, key_for
from porthole.ui.messages import RunAgain, ValuePicked
from porthole.ui.pane import clickable, tabs
from porthole.ui.rows import Lines, shared_out
from porthole.ui.verdicts import FAINT
from porthole.ui.viewer import reports, status
from porthole.ui.viewer.kinds import KINDS, Fit, fits_of, is_quick
from porthole.ui.viewer.text_view import TextView
from porthole.ui.viewer.view import View
from porthole.workspace.workspace import Workspace

TEXT, CALL = "Text", "Call"
MOST_LOGGED = 200


def _key(name: str, key: str, tooltip: str) -> Binding:
    return action(f"result.as-{name.lower()}", key, f"view('{name}')", name, tooltip)


class ResultPanel(Widget):
    HELP = """A result has a view for each shape that it fits. Raw is the MCP result as received.
    Call has the arguments with their verdicts, each host that was reached, and every warning."""
    DEFAULT_CSS = "ResultPanel { height: 1fr; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        action("result.next-view", "v,right_square_bracket", "turn(1)", "View", "Next view", True),
        action("result.last-view", "V,left_square_bracket", "turn(-1)", "Previous view", "Go back"),
        action("result.read-link", "r", "link", "Read link", "Read the selected resource", True),
        *(_key(name, kind.key, kind.help) for name, kind in KINDS.items() if kind.key),
        _key(CALL, "7", "Its arguments, hosts and log"),
    ]

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.call: Call | None = None
        # The server that what is shown is from, and why it failed, if it did and its output tells.
        self.server = ""
        self.cause: Cause | None = None
        self.view_name = TEXT
        self.text_view = TextView()
        self.text_view.pickable = True
        others = (kind.widget for kind in KINDS.values() if kind.widget is not TextView)
        self._views: dict[type[View], View] = {TextView: self.text_view}
        self._views |= {widget: widget() for widget in dict.fromkeys(others)}
        self.view: View = self.text_view
        self._header = Lines(self._header_lines)
        self._result: ParsedResult | None = None
        self.view_names: list[str] = []
        self._length: int | None = None
        self._notices: list[Content] = []
        # What a save of its server's source has changed, in its catalog and in this result.
        self._catalog_changes: list[Content] = []
        self._changes: list[Content] = []
        self._progress: CallProgressed | None = None
        self._logged: list[LogLine] = []
        self._is_rehearsal = False
        self._clock: Timer | None = None
        # The view that the user last chose for each tool.
        self._preferred: dict[str, str] = {}

    def compose(self) -> ComposeResult:
        yield self._header
        for view in self._views.values():
            view.display = view is self.view
            yield view

    def on_mount(self) -> None:
        if self.call is None:
            self.clear()

    def clear(self) -> None:
        self._begin(None)
        self._say(f"Choose a tool, and call it with {key_for(self, 'call.send')}.")

    def show(self, call: Call) -> None:
        """Show a call. This is called again whenever it changes, and last when it is stored."""
        if call is not self.call or self._is_rehearsal:
            self._begin(call)
        if self._clock or not call.state.ended:
            self._read_log(call)
        self._set_clock(None if call.state.ended else call)
        self._notices = reports.notices(call) + self._changes + self._catalog_changes
        if call.state.ended and call.state is not CallState.DONE:
            said = "\n".join(text[-20_000:] for text in texts(call.result)[:5])
            cause = cause_of(f"{said}\n{call.error}\n{call.stderr}")
            # Without a line to go to, it may add nothing to the server's own words.
            if cause and (cause.path or cause.message.split(": ", 1)[-1] not in said):
                self.cause = cause
        if call.result is None:
            self.view_names = [TEXT, CALL] if call.state.ended else []
            self._open(TEXT)
        elif self._result is None:
            self._read(call, call.result)
        elif (call.stderr or self.cause) and self.view_name == TEXT:
            self._open(TEXT)
        self._header.update()

    @property
    def named_picture(self) -> Path | None:
        """A picture file that the result names, while it is not in view."""
        is_offered = "Image" in self.view_names and self.view_name != "Image"
        return next(iter(self._result.picture_files), None) if self._result and is_offered else None

    def mark_outdated(self, text: str) -> None:
        if self.call:
            self._changes = [reports.said(f"! {text}", reports.UNSURE)]
            self.show(self.call)

    def show_reload(self, server: str, text: str, failed: bool) -> None:
        """Show how a server's restart went, in place of a result."""
        self._begin(None)
        self.server, self.cause = server, cause_of(text) if failed else None
        self._show_page([reports.said(self.cause.taken_from(text) if self.cause else text)])

    def note_catalog_changes(self, changes: Sequence[Change]) -> None:
        """List them above this result, and above the one that repeats it."""
        self._catalog_changes = [
            reports.said(f"± {change}", reports.UNSURE if change.breaking else "$text-accent")
            for change in changes
        ]

    def show_repeat(self, call: Call, differences: list[str]) -> None:
        """Show a call that was made again after a save, and how its result has changed."""
        kept = self._catalog_changes
        self._begin(call)
        self._changes, self._catalog_changes = reports.changes(differences), kept
        self.show(call)

    def _read(self, call: Call, result: JsonObject) -> None:
        server = self._workspace.config.servers.get(call.server)
        folder = Path(server.cwd).absolute() if server and server.command else None
        parsed = self._result = ParsedResult(result, call.arguments, folder)
        if is_slow := parsed.is_examined and not parsed.is_light:
            self._say("Reading…")
        self._work_out(partial(fits_of, parsed), self._offer, not is_slow, "fit")
        self._work_out(parsed.size, self._set_length, parsed.is_light, "size")

    def _offer(self, fits: dict[str, Fit]) -> None:
        assert self.call and self._result
        self.view_names = [*fits, CALL]
        first = max(fits, key=fits.__getitem__)
        if self._result.is_examined and self._preferred.get(self.call.title) in fits:
            first = self._preferred[self.call.title]
        self._open(TEXT if self._result.result.get("isError") else first)

    def _read_log(self, call: Call) -> bool:
        """Take up what its server has logged since the call began. Returns whether that is new."""
        connection = self._workspace.connections.get(call.server)
        log = reversed(connection.log if connection else ())
        recent = islice(takewhile(lambda line: line.time >= call.started, log), MOST_LOGGED)
        before, self._logged = self._logged, [x for x in recent if x.source != "porthole"][::-1]
        return before != self._logged

    def _tick(self) -> None:
        """Move the spinner, and show what is logged, or a result that is still being stored."""
        # A tick may have been queued just before the clock was stopped.
        if self._clock and (call := self.call):
            self._set_clock(call)
            view = self.text_view
            # A reader who has scrolled up is left in peace.
            follows = view.top >= view.last_top or not view.has_focus_within
            if call.result is not None and self._result is None:
                self._read(call, call.result)
            elif call.result is None and follows and self._read_log(call):
                self._open(TEXT)
            self._header.refresh()

    def _set_clock(self, call: Call | None) -> None:
        if self._clock:
            self._clock.stop()
        self._clock = self.set_timer(status.next_tick(call), self._tick) if call else None

    def on_value_picked(self, message: ValuePicked) -> None:
        if self._clock:
            # Only what is in the history gets its `from:` flag.
            message.stop()
            self.notify("The result is still being stored. Try again in a moment.")

    def progress(self, event: CallProgressed) -> None:
        if self.call and self.call.id == event.call_id and not self.call.state.ended:
            self._progress = event
            self._header.update()

    def show_rehearsal(self, call: Call) -> None:
        self._begin(call)
        self._is_rehearsal = True
        self._show_text("")
        page = partial(reports.rehearsal, call, self._workspace.carried)
        self._work_out(page, self._show_text, False)

    def _begin(self, call: Call | None) -> None:
        """Let go of the last result, which may be large."""
        self.workers.cancel_node(self)
        self._set_clock(None)
        for view in self._views.values() if self._result else ():
            view.show()
        self.call, self._progress, self._is_rehearsal = call, None, False
        self.server = call.server if call else ""
        self._result = self._length = self.cause = None
        self.view_names, self._notices, self._logged = [], [], []
        self._changes, self._catalog_changes = [], []

    def _work_out(
        self, work: Callable[[], Any], use: Callable[[Any], None], quick: bool, group: str = "view"
    ) -> None:
        async def in_thread() -> None:
            use(await asyncio.to_thread(work))

        self.workers.cancel_group(self, group)
        if quick:
            use(work())
        else:
            self.run_worker(cast(Any, in_thread), group=group)

    def _open(self, name: str) -> None:
        call, parsed, self.view_name = self.call, self._result, name
        assert call
        if name == CALL:
            changes = self._changes + self._catalog_changes
            details = partial(reports.details, call, self._workspace.carried, changes, self._logged)
            self._work_out(details, self._show_text, False)
        elif parsed is None:
            log = [x for x in self._logged if x.source != "stderr" or not call.stderr]
            self._show_page(reports.ending(call, self.cause) + reports.logged(log))
            if not call.state.ended:
                self.text_view.follow()
        else:
            if not (quick := is_quick(name, parsed)):
                self._say("Reading…")
            self._work_out(partial(KINDS[name].read, parsed), self._present, quick)

    def _present(self, form: Any) -> None:
        assert self.call and self._result
        name, errors = self.view_name, reports.standard_error(self.call)
        view = self._views[KINDS[name].widget]
        if name == TEXT and (errors or self.cause) and self._result.is_light:
            self._show_page([reports.said(form), *errors])
        elif form is None or (not form and name != "Tree"):
            self._say(view.OTHERWISE)
        elif view is self.text_view:
            self._show_text(form, self._result.language)
        else:
            view.show(form)
            self._switch(view)

    def _say(self, text: str) -> None:
        self._show_text(reports.said(text, FAINT))

    def _show_page(self, lines: list[Content]) -> None:
        lines = reports.headline(self.cause, key_for(self, "failure.edit")) + lines
        self._show_text(reports.page(list(dropwhile(not_, lines))))

    def _show_text(self, text: str | Content, language: str = "") -> None:
        self.text_view.show(text, language)
        self._switch(self.text_view)

    def _switch(self, view: View) -> None:
        old, self.view = self.view, view
        view.stem = self.call.name.rstrip("/").rpartition("/")[2] if self.call else "result"
        if view is not old:
            view.display = True
            if old.has_focus_within:
                self.screen.set_focus(view.body)
            old.display = False
        self._header.update()
        if self.is_mounted:
            self.refresh_bindings()

    def _set_length(self, length: int | None) -> None:
        self._length = length
        self._header.update()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "link":
            return bool(self._result and self._result.links)
        return parameters[0] in self.view_names if action == "view" else bool(self.view_names)

    def action_view(self, name: str) -> None:
        if self.call and name != self.view_name:
            if self._result and name != CALL:
                self._preferred[self.call.title] = name
            self._open(name)

    def action_link(self) -> None:
        links = [str(link.get("uri")) for link in self._result.links] if self._result else []
        chosen = self.view.values() or links[:1] * (len(links) == 1)
        found = [uri for uri in links if chosen and uri.rstrip("/") == str(chosen[0]).rstrip("/")]
        if self.call and found:
            uri = found[0]
            self.post_message(RunAgain(Call(self.call.server, uri, {"uri": uri}, Kind.RESOURCE)))
        else:
            self.notify("Select a link's URI first, with Right or a click.")

    def action_turn(self, step: int) -> None:
        names = self.view_names
        self.action_view(names[(names.index(self.view_name) + step) % len(names)])

    @on(View.Changed)
    @on(DescendantBlur)
    @on(DescendantFocus)
    @on(Resize)
    def _redraw_header(self) -> None:
        self._header.update()

    def _header_lines(self, width: int) -> list[Content]:
        if self.call is None:
            return []
        if self._is_rehearsal:
            return status.rehearsal_headline(self.call, width)
        notices = self._notice_lines(width)
        if self._progress and not self.call.state.ended:
            notices += status.progress_lines(self._progress, width)
        views = tabs(self.view_names, self.view_name, "tab", 1 if width < 52 else 2)
        # Where there is no room for both, the verdict gives way only while the view is in use.
        hint = self.view.hint if self.has_focus_within or width >= status.ROOMY else ""
        first, rest = status.header(self.call, self._length, bool(self._clock), views, hint, width)
        return [first, *notices, *rest]

    def _notice_lines(self, width: int) -> list[Content]:
        """As many notices as leave room for the result. The Call view has them all."""
        notices, room = self._notices, max(self.size.height // 3, 1)
        if picture := self.named_picture:
            text = f"▣ {key_for(self, 'result.picture')} shows {picture.name}"
            notices = [*notices, clickable(reports.said(text, "$text-accent"), "screen.picture")]
        label = f"+{len(notices) - room} in Call" if len(notices) > room else "all in Call"
        more = clickable(Content.styled(label, "$text-accent"), f"tab({CALL!r})")
        return shared_out(notices, width, room, more)
