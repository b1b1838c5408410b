"""The detail pane: a server's page, or an entry's summary and form."""

import asyncio
import inspect
import json
import re
from collections import defaultdict
from contextlib import suppress
from typing import TYPE_CHECKING, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.timer import Timer
from textual.widgets import Static

from porthole.connections.connection import Connection
from porthole.connections.errors import NeedsLogin
from porthole.errors import PortholeError
from porthole.models.plain import JsonObject
from porthole.models.servers import Catalog, Flaw, ServerState, Status, app_uri, member, needs_task
from porthole.models.verdicts import Assessment
from porthole.text import one_line
from porthole.ui.catalog import Entry
from porthole.ui.detail.server_page import Notes, server_page
from porthole.ui.keys import SERVER_KEYS, key_for
from porthole.ui.pane import Pane, button, clickable
from porthole.ui.rows import wrapped
from porthole.ui.verdicts import FAINT, leaf_line
from porthole.workspace.workspace import Workspace

if TYPE_CHECKING:
    from porthole.connections.tracebacks import Cause
    from porthole.ui.form.form import SchemaForm


# A form is built once the cursor has rested this long, so that it can run down a list freely.
REST = 0.08
# With no more rows than this, no blank line sets the form apart.
CRAMPED = 10
# A larger catalog is linted only when its page gets the focus.
LINTED_UNASKED = 300
_RESOURCE = {
    "start": "Start server",
    "send": "Read",
    "subscribe": "Subscribe",
    "unsubscribe": "Unsubscribe",
    "to_claude": "Attach",
}
# Each kind's buttons, by the screen's action. Only those that can run now are drawn.
BUTTONS = {
    "server": {
        "trust": "Trust…",
        "start": "Start",
        "restart": "Restart",
        "stop": "Stop",
        "sign_in": "Sign in",
        "remove": "Remove",
    },
    "tool": {"start": "Start server", "send": "Call", "rehearse": "Rehearse", "app_source": "App"},
    "resource": _RESOURCE,
    "template": _RESOURCE,
    "prompt": {"start": "Start server", "send": "Get", "to_claude": "Run with Claude"},
    "": {"add_server": "Add a server"},
}
FORMLESS = ("server", "resource")
MAIN_BUTTONS = ("send", "start", "trust", "add_server")


class DetailPane(Pane, can_focus=True):
    HELP = (
        "This pane shows the row chosen in the catalog. A form keeps its values while you look "
        "elsewhere, and starts from its last call. Rehearse shows what a call would send, and "
        "sends nothing."
    )
    DEFAULT_CSS = """
    DetailPane { height: 1fr; padding: 0 1; overflow-y: auto; scrollbar-size-vertical: 1; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        *SERVER_KEYS,
        Binding("down", "scroll_down", show=False),
        Binding("up", "scroll_up", show=False),
        Binding("pagedown", "page_down", show=False),
        Binding("pageup", "page_up", show=False),
    ]

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.entry: Entry | None = None
        self.notes: defaultdict[str, Notes] = defaultdict(Notes)
        # The width and height inside the border, which the screen knows before the first layout.
        self.room = (48, 9)
        # Whether the catalog is out of view, so that the title has to lead back to it.
        self.is_alone = False
        # Why the entry's server has failed, if its output tells.
        self.cause: Cause | None = None
        self._workspace = workspace
        self._about = Static()
        self._written = self._buttons = Content()
        # The gate's answer on a resource's URI, which has no form.
        self._judged: Assessment | None = None
        self._form: SchemaForm | None = None
        self._drafts: dict[tuple[str, str, str], JsonObject] = {}
        self._building = asyncio.Lock()
        self._resting: Timer | None = None

    def compose(self) -> ComposeResult:
        yield self._about

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self._draw_buttons())

    def show(self, entry: Entry | None, values: JsonObject | None = None) -> None:
        """Show an entry. If it is there already, its form stays, unless `values` are given."""
        if entry != self.entry or values is not None:
            if self.styles.is_auto_height:
                # It keeps the height that it has reached, while the cursor runs down the catalog.
                self.styles.min_height = min(self.outer_size.height, self.room[1] + 2)
            self._put_form_away()
            self.entry, self._judged = entry, None
            self.scroll_home(animate=False, immediate=True)
        if entry and values is not None:
            self._drafts[entry.key] = values
        self.redraw()

    def redraw(self) -> None:
        title = self.entry.title if self.entry else "Welcome"
        back = clickable(Content.styled("‹ Catalog", "$accent"), "screen.back") + "  "
        name = Content.styled(one_line(title), "bold")
        self.border_title = back + name if self.is_alone else name
        self._about.styles.margin = (0, 0, int(self.room[1] > CRAMPED), 0)
        self._write()
        self._draw_buttons()
        if self._resting:
            self._resting.stop()
        self._resting = self.set_timer(REST, self._rested)

    def server_changed(self) -> None:
        """Take up the entry's new definition and verdicts, and keep what was typed."""
        if (entry := self.entry) and (state := self._state):
            self.show(entry.found_in(state.catalog) or entry)
            if self._form:
                self._form.reassess()

    def on_resize(self) -> None:
        if self._form and self._form.has_focus_within:
            self._form.sheet.reveal()

    def shrink_to_fit(self) -> None:
        """Give up spare rows, unless this is a server's page, which grows as findings come."""
        is_page = self.entry is None or self.entry.kind == "server"
        self.styles.min_height = self.room[1] + 2 if is_page else None

    @property
    def shown_assessment(self) -> Assessment | None:
        """The verdicts that the user has before their eyes, with every flag."""
        if not self.display:
            return None
        return self._form.shown_assessment if self._form else self._judged

    @property
    def verb(self) -> str:
        return BUTTONS[self.entry.kind if self.entry else ""].get("send", "")

    @property
    def connection(self) -> Connection | None:
        return self._workspace.connections.get(self.entry.server) if self.entry else None

    @property
    def _state(self) -> ServerState | None:
        return self.connection.state if self.connection else None

    def _write(self) -> None:
        """Update the text if it has changed. An update lays the whole screen out again."""
        if not (text := self._text()).is_same(self._written):
            self._written = text
            self._about.update(text)

    def _text(self) -> Content:
        entry, state, (width, height) = self.entry, self._state, self.room
        self.cause = None
        if entry is None or state is None:
            add = key_for(self, "server.add")
            return Content(
                f"There are no servers yet. Press {add} to add one by its command or URL, or run "
                "'porthole import' to take them from your other clients."
            )
        if entry.kind == "server":
            if state.error:
                from porthole.connections.tracebacks import cause_of

                self.cause = cause_of(state.error)
            connection, notes = self._workspace.connections[entry.server], self.notes[entry.server]
            return server_page(self._workspace, connection, notes, self.cause, self, width)

        problem = state.catalog.problems.get(entry.name, "") if entry.kind == "tool" else ""
        more = key_for(self, "entry.define")
        text = summary(entry, problem, more, width, max(height // 5, 1))
        if self._judged:
            return Content.assemble(text, "\nThe URI: ", *map(leaf_line, self._judged.leaves))
        return text

    def _draw_buttons(self) -> None:
        offered = {**BUTTONS[self.entry.kind if self.entry else ""], "cancel": "Cancel"}
        names = [name for name in offered if self.screen.check_action(name, ())]
        needs_login = self.connection and isinstance(self.connection.failure, NeedsLogin)
        wanted = ("sign_in",) if needs_login else MAIN_BUTTONS
        main = next((name for name in names if name in wanted), None)
        buttons = [button(offered[name], f"screen.{name}", name == main) for name in names]
        row = Content(" ").join(buttons)
        if not row.is_same(self._buttons):
            self.border_subtitle = self._buttons = row

    def _rested(self) -> None:
        if (entry := self.entry) and (state := self._state):
            if entry.kind == "resource":
                self.run_worker(self._judge(entry), group="judge", exclusive=True)
            elif entry.kind != "server":
                self.run_worker(self.form())
            elif state.status is not Status.STARTING:
                self.run_worker(self._look_up_policy(state.name), group="policy", exclusive=True)
                if state.live and (self.has_focus or len(state.catalog.tools) <= LINTED_UNASKED):
                    self.run_worker(self._lint(state))

    def on_focus(self) -> None:
        self._rested()

    async def _judge(self, entry: Entry) -> None:
        from porthole.ui.detail.entry_form import call_of

        assessment = await self._workspace.calls.assess(call_of(entry, {}))
        if entry == self.entry:
            self._judged = assessment
            self._write()

    async def _look_up_policy(self, server: str) -> None:
        """Add what happens to the server's results. The first frame does not wait for that."""
        with suppress(PortholeError):
            policy = await asyncio.to_thread(self._workspace.releases.policy, server)
            self.notes[server].result_policy = policy.words
            self._write()

    async def _lint(self, state: ServerState) -> None:
        notes, catalog = self.notes[state.name], state.catalog
        if notes.linted is not catalog:
            notes.linted, notes.findings = catalog, None
            findings = await asyncio.to_thread(_lint, catalog)
            if notes.linted is catalog:
                notes.findings = findings
                self._write()

    def _put_form_away(self) -> None:
        if self._form and self.entry:
            self._drafts[self.entry.key] = self._form.values()
            if self._form.has_focus_within:
                self.screen.set_focus(self)
            self._form.display = False
            self._form.remove()
            self._form = None

    async def form(self) -> "SchemaForm | None":
        """The entry's form, built now if it is not there yet. None if the entry takes none."""
        from porthole.ui.detail.entry_form import form_for, last_values

        async with self._building:
            while not self._form and (entry := self.entry) and entry.kind not in FORMLESS:
                if entry.key not in self._drafts:
                    self._drafts.setdefault(entry.key, await last_values(self._workspace, entry))
                if entry is self.entry:
                    form = form_for(self._workspace, entry, self._drafts[entry.key])
                    await self.mount(form)
                    if entry is not self.entry:
                        await form.remove()
                        continue
                    self._form = form
                    if self.has_focus:
                        self.enter()
        return self._form


def _lint(catalog: Catalog) -> list[Flaw]:
    from porthole.connections.lint import lint

    return lint(catalog)


_SENTENCE_END = re.compile(r"(?<!\b\w\.\w)[.!?](?= [A-Z`])|。")
HINTS = {
    ("readOnlyHint", True): "read-only",
    ("readOnlyHint", False): "writes",
    ("destructiveHint", True): "destructive",
    ("idempotentHint", True): "idempotent",
    ("openWorldHint", True): "open world",
}


def summary(entry: Entry, problem: str, more_key: str, width: int, most_lines: int) -> Content:
    """The lines above a form: the start of the description, the server's claims, any fault."""
    description = inspect.cleandoc(entry.description[:4000])
    first, _, rest = description.partition("\n\n")
    first, width = one_line(first, 2000), max(width, 10)
    fits = sum(len(line.plain) + 1 for line in Content(first).wrap(width)[:most_lines])
    # It ends with the last whole sentence that fits, or else in an ellipsis.
    ends = [found.end() for found in _SENTENCE_END.finditer(first) if found.end() <= fits]
    shown = first[: ends[-1]] if ends and fits < len(first) else first
    lines = wrapped(Content(shown), width, most_lines) if shown else []
    notes = [Content.styled(note, FAINT) for note in _notes(entry)]
    if notes and entry.is_destructive:
        notes[0] = notes[0].highlight_regex("destructive", style="$text-warning")
    if rest or fits < len(first):
        notes.append(clickable(Content.styled(f"{more_key} more…", "$accent"), "screen.define"))
    if notes:
        lines.append(Content.styled(" · ", FAINT).join(notes))
    if problem:
        lines.append(Content.styled(f"! {one_line(problem, 400)}", "$text-error"))
    return Content("\n").join(lines or [Content.styled("No description.", FAINT)])


def definition(entry: Entry) -> str:
    """The whole description, then the rest as the server sent it."""
    rest = {key: value for key, value in entry.definition.items() if key != "description"}
    text = json.dumps(rest, indent=2, ensure_ascii=False)
    return f"{inspect.cleandoc(entry.description)}\n\n{text}".lstrip()


def _notes(entry: Entry) -> list[str]:
    fields = entry.definition
    given = fields.get("annotations")
    # These are the server's own claims. They never decide a verdict.
    claims = [word for (key, value), word in HINTS.items() if member(given, key) is value]
    notes = [f"says: {', '.join(claims)}"] if claims else []
    notes += ["runs as a task"] * needs_task(fields) + ["has an app"] * bool(app_uri(fields))
    if "mimeType" in fields:
        notes.append(one_line(str(fields["mimeType"]), 60))
    return notes
