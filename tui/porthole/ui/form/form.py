"""A form for a JSON Schema, with verdicts and suggestions while the user types."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Self

from textual import work
from textual.app import ComposeResult
from textual.message import Message
from textual.widget import Widget

from porthole.errors import PortholeError
from porthole.models.calls import Problem
from porthole.models.plain import Json, JsonObject
from porthole.models.verdicts import Assessment, Decision, Verdict
from porthole.schema.shapes import Shape
from porthole.schema.validation import problems
from porthole.schema.values import editable_json, read_json
from porthole.text import one_line, visible
from porthole.ui.form.draft import Draft, places, put
from porthole.ui.form.field_row import Marks
from porthole.ui.form.fields import Field
from porthole.ui.form.input_modes import InputKind
from porthole.ui.form.popup import MenuItem, Popup
from porthole.ui.form.sheet import Sheet
from porthole.ui.form.text_editor import TextBox
from porthole.ui.verdicts import shared_leaf, verdict_badge, verdict_phrase

# Takes the argument's name, its text so far, the other arguments, and its schema.
Complete = Callable[[str, str, JsonObject, JsonObject], Awaitable[list[str]]]
Assess = Callable[[JsonObject], Awaitable[Assessment]]

# The typing pauses this long before suggestions are asked for.
PAUSE_SECONDS = 0.15
# A verdict that comes this soon after a key replaces the last one without a flicker.
GRACE_SECONDS = 0.05


def _path(field: Field) -> str:
    return one_line(".".join(above.key or "[]" for above in [*field.lineage()][-2::-1]))


class SchemaForm(Widget):
    HELP = (
        "A * marks a required field. A field that you leave blank is left out, so the server's "
        "default applies. The verdict says whether the values can leave this machine. "
        "A field has its own only if it differs. "
        "The field menu has the other types of a union, null, and the empty value. "
        "Lines pasted into a list become its items. Shift+enter starts a new line, if your "
        "terminal tells it from Enter."
    )
    DEFAULT_CSS = "SchemaForm { height: auto; }"

    @dataclass
    class Submitted(Message):
        """Enter in a text field, with valid arguments."""

        form: "SchemaForm"
        arguments: JsonObject

    def __init__(
        self,
        schema: JsonObject,
        values: JsonObject | None = None,
        *,
        assess: Assess | None = None,
        complete: Complete | None = None,
    ) -> None:
        super().__init__()
        self.schema = schema
        self._assess = assess
        self._complete = complete
        self._root = Field(Shape(schema), required=True)
        self._root.fill(values or {})
        self.sheet = Sheet(self._root, self, verdicts=assess is not None)
        self._page = self.sheet.page
        self._raw: TextBox | None = None
        # Until a submit has failed, blank and half-typed fields get no complaint.
        self._strict = False
        # From a submit until the next edit, a suggestion in a field would pass for what was sent.
        self._was_submitted = False
        self._check_seconds = 0.0
        # The gate's answer for the values as they are now.
        self._assessment: Assessment | None = None

    def compose(self) -> ComposeResult:
        yield self.sheet

    def on_mount(self) -> None:
        self.reassess()

    def focus(self, scroll_visible: bool = True) -> Self:
        (self._raw or self.sheet.cell).focus(scroll_visible)
        return self

    @property
    def shown_assessment(self) -> Assessment | None:
        """The verdicts on the present values, if the user can see every flag among them."""
        return self._assessment if self._assessment and self.sheet.shows_every_flag() else None

    def values(self) -> JsonObject:
        """What the user has entered, as far as it can be read."""
        if self._raw and (values := self._read_raw(self._raw)) is not None:
            return values
        return dict(Draft(self._root, typed_only=True, entered_only=True).value)

    def submit(self) -> JsonObject | None:
        """The arguments, or None with the errors at their fields."""
        draft = Draft(self._root)
        if (arguments := self._arguments(draft)) is None:
            return None
        found = problems(self.schema, arguments)
        if found or (draft.unreadable and not self._raw):
            self.show_problems(found)
            return None
        self._strict = False
        self._was_submitted = True
        self.sheet.cell.suggestion = ""
        self._mark_problems([])
        self.sheet.redraw()
        return arguments

    def show_problems(self, problems: list[Problem]) -> None:
        self._strict = True
        while problems and not self._raw and Draft(self._root).open_towards(problems[0].path):
            self.reassess()
        self._mark_problems(problems)
        faulty = self._page.marks.problems
        first = next((field for field in [*self._root.walk(), *faulty] if field in faulty), None)
        if first and first.parent:
            self.sheet.go_to(first)
            self.focus(scroll_visible=False)
        # These may have come from elsewhere, so our own check must not wipe them.
        self.workers.cancel_group(self, "validate")

    async def put(self, value: Json) -> None:
        """Put a value into the field that takes it. Of several, the user chooses."""

        def into(field: Field) -> None:
            self.sheet.changed(put(field, found[field]))

        found = places(self._root, self.sheet.row.field, value)
        if self._raw:
            self._raw.insert(json.dumps(value))
        elif len(found) > 1:
            options = [MenuItem(_path(field), partial(into, field)) for field in found]
            self.app.push_screen(Popup(options, self.sheet.cell.region), lambda do: do and do())
        elif found:
            into(*found)
        else:
            self.notify("No field takes a value of that type.", severity="warning")

    def reassess(self) -> None:
        """Forget the verdicts and ask again, as when the server's reach or evidence has changed."""
        self._page.marks.overall, self._page.marks.leaves = None, {}
        self._outdate(self._root)

    def toggle_raw(self) -> None:
        had_focus = self.has_focus_within
        if self._raw:
            if (values := self._read_raw(self._raw)) is None:
                return
            self._root.fill(values)
            self._raw.remove()
            self._raw = None
        elif (draft := Draft(self._root)).unreadable:
            # The JSON view has no place for that text.
            self.show_problems([])
            return
        else:
            self._raw = TextBox(editable_json(draft.value), is_json=True)
            self.mount(self._raw, before=0)
        self._page.shows_rows, self._page.marks, self.sheet.before = not self._raw, Marks(), None
        self.sheet.rebuild()
        self.reassess()
        if had_focus:
            self.focus()

    def _arguments(self, draft: Draft) -> JsonObject | None:
        return self._read_raw(self._raw) if self._raw else dict(draft.value)

    def _read_raw(self, box: TextBox) -> JsonObject | None:
        """Or None, after showing why."""
        try:
            if isinstance(value := read_json(box.whole.strip() or "{}"), dict):
                return value
            reason = "the arguments must be an object, in { }"
        except ValueError as error:
            reason = str(error)
        self._page.marks = Marks(problems={self._root: f"Not valid JSON: {reason}"})
        self.sheet.redraw()
        return None

    def _mark_problems(self, found: list[Problem]) -> None:
        if self._raw:
            lines = [f"{problem.path} {problem.message}".lstrip() for problem in found[:5]]
            placed = {self._root: "\n".join(lines)} if lines else {}
        else:
            placed = Draft(self._root).place_problems(found)
            if not self._strict:
                typing = self.sheet.row.field
                placed = {f: text for f, text in placed.items() if f is not typing and f.text}
        if placed != self._page.marks.problems:
            self._page.marks.problems = placed
            self.sheet.redraw()

    def edited(self, field: Field) -> None:
        self._was_submitted = False
        if self.sheet.before is not None:
            self.sheet.before = None
            self.refresh_bindings()
        self._page.marks.problems.pop(field, None)
        self._outdate(field)
        self.moved()

    def _outdate(self, field: Field) -> None:
        marks = self._page.marks
        marks.notice, self._assessment = "", None
        for changed in [*field.lineage(), *field.walk()] if self._assess else ():
            marks.leaves.pop(changed, None)
            marks.pending.add(changed)
        self._check()

    def moved(self) -> None:
        self._validate()
        if self._complete and not self._raw:
            self._suggest(self._complete)

    def entered(self) -> None:
        if (arguments := self.submit()) is not None:
            self.post_message(self.Submitted(self, arguments))

    @work(group="suggest", exclusive=True)
    async def _suggest(self, complete: Complete) -> None:
        sheet, found = self.sheet, []
        sheet.is_asking, sheet.wants_suggestions = True, False
        await asyncio.sleep(PAUSE_SECONDS)
        field = sheet.row.field
        named = next((above for above in field.lineage() if above.key), None)
        # Asking sends the text, so it happens only while the user is in the field.
        if named and named.key and field.mode.kind is InputKind.TEXT and sheet.cell.has_focus:
            schema = named.shape.schema | field.mode.branch.schema
            values = Draft(self._root).value.items()
            others = {key: it for key, it in values if key != named.key and it and type(it) is str}
            with suppress(PortholeError):
                found = await complete(named.key, field.text, others, schema)
        sheet.suggestions = [text for text in found if text != field.text]
        sheet.is_asking = False
        longer = (it for it in sheet.suggestions if it.startswith(field.text) and it.isprintable())
        if sheet.row.typed and sheet.cell.cursor_at_end_of_text and not self._was_submitted:
            sheet.cell.suggestion = next(longer, "").removeprefix(field.text)
        sheet.redraw()
        if sheet.wants_suggestions and sheet.suggestions:
            sheet.action_complete()

    @work(group="assess", exclusive=True)
    async def _check(self) -> None:
        sheet, page = self.sheet, self._page
        if self._assess is None:
            sheet.redraw()
            return
        # The timer outlives this worker, so steady typing cannot keep an old verdict up.
        late = self.set_timer(GRACE_SECONDS, sheet.redraw)
        # Large arguments are assessed once the typing pauses.
        await asyncio.sleep(min(self._check_seconds, 0.4))
        started = time.monotonic()
        draft = Draft(self._root, typed_only=True)
        if (arguments := self._arguments(draft)) is None:
            return
        try:
            assessment = await self._assess(arguments)
        except PortholeError as error:
            page.marks = Marks(problems=page.marks.problems, notice=visible(str(error)))
        else:
            leaves = assessment.leaves
            placed = {self._root: leaves} if self._raw else draft.place_leaves(leaves)
            denied = assessment.decision is Decision.DENY
            notice = f"This would be denied. {' '.join(assessment.reasons)}" if denied else ""
            overall = Verdict.MAY_LEAVE if any(leaf.seen for leaf in leaves) else assessment.verdict
            marks = page.marks = Marks(overall, placed, set(), page.marks.problems, notice)
            shared = shared_leaf(leaves)
            marks.shared = verdict_phrase(shared) if shared else verdict_badge(overall)
            marks.shared_by = "Every argument" if shared or not leaves else "Unless marked"
            self._assessment = assessment
        self._check_seconds = time.monotonic() - started
        late.stop()
        sheet.redraw()
        if sheet.cell.has_focus:
            sheet.call_after_refresh(sheet.reveal)

    @work(group="validate", exclusive=True)
    async def _validate(self) -> None:
        await asyncio.sleep(GRACE_SECONDS + min(self._check_seconds, 0.4))
        if (arguments := self._arguments(Draft(self._root))) is not None:
            self._mark_problems(await asyncio.to_thread(problems, self.schema, arguments))

    def on_descendant_focus(self) -> None:
        if self._complete and not self._raw:
            self.moved()

    def on_text_area_changed(self, event: Message) -> None:
        event.stop()
        self.edited(self._root)
