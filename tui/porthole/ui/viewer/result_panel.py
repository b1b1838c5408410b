"""The Result tab: one call in any state, in whichever of its views the user chooses."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.content import Content
from textual.events import DescendantBlur, DescendantFocus, Resize
from textual.timer import Timer
from textual.widget import Widget

from porthole.events import CallProgressed
from porthole.models.calls import Call, Kind
from porthole.models.plain import Json, JsonObject
from porthole.results.content import pretty
from porthole.results.result import LIGHT, ParsedResult, weight
from porthole.text import one_line
from porthole.ui.keys import action, key_for
from porthole.ui.messages import RunAgain, ValuePicked
from porthole.ui.pane import clickable, tabs
from porthole.ui.rows import Lines, spread, wrapped
from porthole.ui.verdicts import FAINT
from porthole.ui.viewer import reports, status
from porthole.ui.viewer.chart_view import ChartView
from porthole.ui.viewer.media_view import MediaView
from porthole.ui.viewer.table_view import TableView
from porthole.ui.viewer.text_view import TextView
from porthole.ui.viewer.tree_view import TreeView, is_container, preview
from porthole.ui.viewer.view import View
from porthole.ui.workers import restart
from porthole.workspace.workspace import Workspace

TEXT, TREE, TABLE, CHART, IMAGE, FILE = "Text", "Tree", "Table", "Chart", "Image", "File"
RAW, CALL = "Raw", "Call"


def offered_views(parsed: ParsedResult) -> list[str]:
    """The views that fit. A heavy result is not parsed to find out, so one may be empty."""
    if parsed.is_light:
        data, tables, charts = parsed.data is not None, bool(parsed.tables), bool(parsed.charts)
    else:
        data, tables, charts = parsed.may_have_data, *[parsed.may_have_tables] * 2
    image = any(mime.startswith("image/") for mime in parsed.mimes)
    views = {TEXT: True, TREE: data, TABLE: tables, CHART: charts}
    views |= {IMAGE if image else FILE: bool(parsed.mimes), RAW: True, CALL: True}
    return [name for name, fits in views.items() if fits]


def first_view(parsed: ParsedResult, preferred: str | None) -> str:
    if parsed.result.get("isError"):
        return TEXT
    if preferred and parsed.is_light and preferred in offered_views(parsed):
        return preferred
    if any(mime.startswith("image/") and "svg" not in mime for mime in parsed.mimes):
        return IMAGE
    if not parsed.is_light:
        return TREE if parsed.may_have_data and not parsed.texts else TEXT
    # Prose was written for people, whatever data comes with it.
    if parsed.data is None or (parsed.texts and not parsed.text_is_json):
        return TEXT
    if parsed.tables and len((table := parsed.tables[0]).rows) > 1 and len(table.columns) > 1:
        cells = (
            sum(weight(row, LIGHT) for row in table.rows)
            + weight(table.columns, LIGHT) * len(table.rows) // 2
        )
        if cells > 0.6 * weight(parsed.data, LIGHT):
            return TABLE
    return TREE if is_container(parsed.data) and len(parsed.text) > 60 else TEXT


def beside_tables(data: Json) -> str:
    """The short values at the top of the data, which its tables leave out."""
    items = list(data.items())[:20] if isinstance(data, dict) else []
    return one_line(
        " · ".join(
            f"{key} {preview(value, 200)}"
            for key, value in items
            if value not in (None, [], {}) and (not is_container(value) or _is_words(value))
        ),
        400,
    )


def _is_words(value: Json) -> bool:
    return isinstance(value, list) and len(value) < 5 and all(isinstance(v, str) for v in value)


class ResultPanel(Widget):
    HELP = """A result has a view for each shape that it fits. Raw is the MCP result as received.
    Call has the arguments with their verdicts, each host that was reached, and every warning."""
    DEFAULT_CSS = "ResultPanel { height: 1fr; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        action("result.next-view", "v,right_square_bracket", "turn(1)", "View", "Next view", True),
        action("result.last-view", "V,left_square_bracket", "turn(-1)", "Previous view", "Go back"),
        action("result.read-link", "r", "link", "Read link", "Read the selected resource", True),
        action("result.as-text", "1", f"view('{TEXT}')", "Text", "The result as text"),
        action("result.as-tree", "2", f"view('{TREE}')", "Tree", "Its JSON, as a tree"),
        action("result.as-table", "3", f"view('{TABLE}')", "Table", "Its rows, to sort or save"),
        action("result.as-chart", "4", f"view('{CHART}')", "Chart", "A bar chart or heat map"),
        action("result.as-image", "5", f"view('{IMAGE}')", "Image", "Its pictures"),
        action("result.as-raw", "6", f"view('{RAW}')", "Raw", "The MCP result as received"),
        action("result.as-call", "7", f"view('{CALL}')", "Call details", "Arguments and hosts"),
    ]

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._carried = workspace.carried
        self.call: Call | None = None
        self.view_name = TEXT
        self.text_view = TextView()
        self.text_view.pickable = True
        self.tree_view, self.table_view = TreeView(), TableView()
        self.chart_view, self.media_view = ChartView(), MediaView()
        self.view: View = self.text_view
        self._header = Lines(self._header_lines)
        self._result: ParsedResult | None = None
        self.view_names: list[str] = []
        self._length: int | None = None
        self._notices: list[Content] = []
        # What a save of its server's source has changed.
        self._changes: list[Content] = []
        self._progress: CallProgressed | None = None
        self._is_rehearsal = False
        self._clock: Timer | None = None
        # The view that the user last chose for each tool.
        self._preferred: dict[str, str] = {}

    def compose(self) -> ComposeResult:
        yield from (self._header, self.text_view)
        for view in (self.tree_view, self.table_view, self.chart_view, self.media_view):
            view.display = False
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
        self._stop_clock()
        self._notices = reports.notices(call) + self._changes
        if not call.state.ended:
            self._clock = self.set_timer(status.next_tick(call), self._tick)
        if call.result is None:
            self.view_names = [TEXT, CALL] if call.state.ended else []
            self._open(TEXT)
        elif self._result is None:
            self._read(call, call.result)
        elif call.stderr and self.view_name == TEXT:
            self._open(TEXT)
        self._header.update()

    def mark_outdated(self, text: str) -> None:
        if self.call:
            self._changes = [reports.said(f"! {text}", reports.UNSURE)]
            self.show(self.call)

    def show_reload(self, text: str, failed: bool) -> None:
        """Show how a server's restart went, in place of a result."""
        self._begin(None)
        self._show_text(reports.page([*reports.raised(text) * failed, reports.said(text)]))

    def show_repeat(self, call: Call, differences: list[str]) -> None:
        """Show a call that was made again after a save, and how its result has changed."""
        self._begin(call)
        self._changes = reports.changes(differences)
        self.show(call)

    def _read(self, call: Call, result: JsonObject) -> None:
        parsed = self._result = ParsedResult(result)
        self.view_names = offered_views(parsed)
        self._open(first_view(parsed, self._preferred.get(call.title)))
        self._work_out(parsed.size, self._set_length, parsed.is_light, "size")

    def _tick(self) -> None:
        """Move the spinner, and show a result that has come but is still being stored."""
        # A tick may have been queued just before the clock was stopped.
        if self._clock and (call := self.call):
            self._stop_clock()
            self._clock = self.set_timer(status.next_tick(call), self._tick)
            if call.result is not None and self._result is None:
                self._read(call, call.result)
            self._header.refresh()

    def _stop_clock(self) -> None:
        if self._clock:
            self._clock.stop()
        self._clock = None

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
        self._work_out(partial(reports.rehearsal, call, self._carried), self._show_text, False)

    def _begin(self, call: Call | None) -> None:
        """Let go of the last result, which may be large."""
        self.workers.cancel_node(self)
        self._stop_clock()
        self._empty_views()
        self.call, self._progress, self._is_rehearsal = call, None, False
        self._result = self._length = None
        self.view_names, self._notices, self._changes = [], [], []

    def _empty_views(self) -> None:
        if self._result:
            self.text_view.show("")
            self.tree_view.show(None)
            self.table_view.show([])
            self.chart_view.show_charts([])
            self.media_view.show([])

    def _work_out(
        self, work: Callable[[], Any], use: Callable[[Any], None], quick: bool, group: str = "view"
    ) -> None:
        async def in_thread() -> None:
            use(await asyncio.to_thread(work))

        self.workers.cancel_group(self, group)
        if quick:
            use(work())
        else:
            restart(self, group, in_thread)

    def _open(self, name: str) -> None:
        call, parsed, self.view_name = self.call, self._result, name
        assert call
        if name == CALL:
            self._work_out(
                partial(reports.details, call, self._carried, self._changes), self._show_text, False
            )
            return
        if parsed is None:
            self._show_text(reports.page(reports.ending(call)))
            return
        forms: dict[str, tuple[Callable[[], Any], Callable[[Any], None]]] = {
            TEXT: (lambda: parsed.text, self._show_result_text),
            RAW: (lambda: pretty(parsed.result), self._show_text),
            TREE: (lambda: parsed.outline, self._show_tree),
            TABLE: (lambda: parsed.tables, self._show_tables),
            CHART: (lambda: parsed.charts, self._show_charts),
        }
        work, use = forms.get(name, (lambda: parsed.media, self._show_media))
        quick = parsed.is_light and (name not in (IMAGE, FILE, RAW) or not parsed.mimes)
        # One piece of text needs no work, however long it is.
        quick |= name == TEXT and len(parsed.texts) == 1
        if not quick:
            self._say("Reading…")
        self._work_out(work, use, quick)

    def _say(self, text: str) -> None:
        self._show_text(reports.said(text, FAINT))

    def _show_text(self, text: str | Content) -> None:
        self.text_view.show(text)
        self._switch(self.text_view)

    def _show_result_text(self, text: str) -> None:
        if self.call and (errors := reports.standard_error(self.call)):
            self._show_text(reports.page([reports.said(text), *errors]))
        else:
            self._show_text(text or reports.said("The result is empty.", FAINT))

    def _show_tree(self, data: Any) -> None:
        self.tree_view.show(data)
        self._switch_or_say(
            self.tree_view, data is not None, "It is not JSON, or nests too deeply."
        )

    def _show_tables(self, tables: Any) -> None:
        data = self._result.data if self._result and tables and tables[0].title else None
        self.table_view.show(tables, beside_tables(data))
        self._switch_or_say(self.table_view, tables, "No part of it has the shape of a table.")

    def _show_charts(self, charts: Any) -> None:
        self.chart_view.show_charts(charts)
        self._switch_or_say(self.chart_view, charts, "It has no column of numbers to draw.")

    def _show_media(self, media: Any) -> None:
        self.media_view.show(media)
        self._switch_or_say(self.media_view, media, "Its data is not valid base64.")

    def _switch_or_say(self, view: View, filled: object, otherwise: str) -> None:
        if filled:
            self._switch(view)
        else:
            self._say(otherwise)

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
        links = self._result.links if self._result else []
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

    def on_view_changed(self, message: View.Changed) -> None:
        message.stop()
        self._header.update()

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
        first = partial(status.headline, self.call, self._length, busy=self._clock is not None)
        return status.header(first, reports.sent_verdict(self.call), views, hint, notices, width)

    def _notice_lines(self, width: int) -> list[Content]:
        """As many notices as leave room for the result. The Call view has them all."""
        room = max(self.size.height // 4, 1)
        # Each notice gets a line before any gets a second.
        shown = [notice[: room * width] for notice in self._notices[:room]]
        lines: list[Content] = []
        for number, notice in enumerate(shown, 1):
            lines += wrapped(notice, width, room - len(lines) - (len(shown) - number))
        if (hidden := len(self._notices) - room) > 0:
            more = clickable(Content.styled(f"+{hidden} in Call", "$text-accent"), f"tab({CALL!r})")
            lines[-1] = spread(lines[-1], more, width)
        return lines
