"""Put one of the gate's questions to the user, with exactly what would go and each answer."""

from collections.abc import Callable, Iterator
from typing import ClassVar, Literal, NamedTuple

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import HorizontalGroup, VerticalGroup, VerticalScroll
from textual.content import Content
from textual.widgets import Input, Static

from porthole.errors import PortholeError
from porthole.models.calls import Approval
from porthole.models.plain import JsonObject
from porthole.models.questions import Choice, Option, Question
from porthole.models.verdicts import Assessment, Decision
from porthole.schema.values import editable_json, same
from porthole.text import one_line, visible
from porthole.ui.dialogs.approval_text import MARGIN, ExactPassage, ExactView, argument_passages
from porthole.ui.dialogs.question import QuestionDialog
from porthole.ui.form.form import Assess, SchemaForm
from porthole.ui.keys import action, key_for, short_key
from porthole.ui.verdicts import MUTED

Mode = Literal["read", "edit", "deny"]


class Editor(NamedTuple):
    """What it takes to change the arguments before they go."""

    arguments: JsonObject
    schema: JsonObject
    assess: Assess


def _answer_key(choice: Choice, keys: str, name: str) -> Binding:
    return action(f"approval.{choice}", keys, f"choose('{choice}')", name, "Give this answer")


class OptionRow(HorizontalGroup, can_focus=True):
    """One answer: its key, its label, and what it will cover."""

    DEFAULT_CSS = """
    OptionRow {
        Static { width: 1fr; }
        .key { width: 7; color: $accent; text-style: bold; }
        &:focus { background: $primary 40%; }
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "choose", show=False),
        Binding("down", "app.focus_next", show=False),
        Binding("up", "app.focus_previous", show=False),
    ]

    def __init__(self, option: Option) -> None:
        super().__init__(id=option.choice)
        self.option = option
        self.key = Static(classes="key")

    def compose(self) -> ComposeResult:
        label, covers = one_line(self.option.label), one_line(self.option.covers, 400)
        yield self.key
        name = label[:1].upper() + label[1:]
        yield Static(Content.assemble((name, "bold"), "  ", (covers, MUTED)))

    async def action_choose(self) -> None:
        await self.run_action(f"screen.choose('{self.option.choice}')")

    async def on_click(self) -> None:
        await self.action_choose()


class ApprovalScreen(QuestionDialog[Approval]):
    """Shows a question, and returns the user's answer.

    `assessment` is what would go, if the question is about that. `stop` ends the asking turn.
    """

    HELP = """Nothing has been sent. The text beside each bar is exactly what will go, with flagged
    parts highlighted and hidden characters spelled out. Tab goes to the answers. After an edit you
    see it again, and can allow it only once."""
    AUTO_FOCUS = "ExactView"
    DEFAULT_CSS = """
    ApprovalScreen {
        #box { max-width: 100%; }
        #top { max-height: 4; text-style: bold; }
        ExactView, #editor { height: auto; max-height: 100%; }
        #editor { min-height: 8; scrollbar-size-vertical: 1; }
        #reason { background: $primary 25%; }
        &.-flagged { background: $error 15%; }
        &.-flagged #box { border: heavy $error; border-title-color: $text-error; }
    }
    """
    # The keys that allow something are not letters, so no text that is being typed presses them.
    # Nor do they have alt: Escape and then a quick letter arrive as alt with that letter.
    BINDINGS: ClassVar[list[BindingType]] = [
        _answer_key(Choice.ONCE, "ctrl+y", "Allow once"),
        _answer_key(Choice.CONVERSATION, "ctrl+k", "Allow this tool"),
        _answer_key(Choice.SERVER, "ctrl+w", "Allow this server"),
        _answer_key(Choice.ALWAYS, "ctrl+a", "Allow always"),
        _answer_key(Choice.REFERENCE, "alt+n", "By reference only"),
        _answer_key(Choice.COLUMNS, "ctrl+l", "Columns only"),
        _answer_key(Choice.DENY, "d", "No"),
        Binding("enter", "default", show=False),
        action("approval.whole", "f3", "whole", "Whole text", "Read all of it, or go back", True),
        action("approval.edit", "e", "edit", "Edit", "Change it first", True),
        action("approval.review", "ctrl+j,f5", "review", "Review", "Finish the edit", True),
        action("approval.json", "f4", "json", "JSON", "Switch to JSON and back", True),
        action("approval.stop", "S", "stop", "Stop", "Send nothing, and end Claude's turn", True),
        action("approval.back", "escape", "back", "No, or back", "Say no, or leave the edit", True),
    ]

    def __init__(
        self,
        question: Question,
        assessment: Assessment | None = None,
        editor: Editor | None = None,
        stop: Callable[[], None] | None = None,
    ) -> None:
        super().__init__("")
        self.question = question
        self._asked_about = self._assessment = assessment
        self._editor = editor if question.editable else None
        self._stop = stop
        # The arguments after an edit that changed them.
        self._edited: JsonObject | None = None
        self._mode: Mode = "read"
        self._shows: Literal["summary", "whole", "json"] = "summary"
        self._view = ExactView()
        self._options = [OptionRow(option) for option in question.options]
        self._form: SchemaForm | None = None

    def inside(self) -> ComposeResult:
        yield Static(Content(one_line(self.question.title, 400)), id="top")
        yield self._view
        yield VerticalScroll(id="editor", can_focus=False)
        with VerticalGroup(id="bottom"):
            yield from self._options
            yield Input(placeholder="Why not? (optional) Enter says no.", id="reason", compact=True)

    def on_mount(self) -> None:
        self._show()
        self._enter("read")

    @property
    def _is_flagged(self) -> bool:
        if self._edited is not None and self._assessment:
            return bool(self._assessment.labels)
        return self.question.flagged

    def _passages(self) -> Iterator[ExactPassage]:
        question, assessment = self.question, self._assessment
        if assessment and self._shows == "json":
            yield from map(ExactPassage, editable_json(assessment.arguments).split("\n"))
        elif assessment and self._edited is not None:
            # The question's own summary and text are of what it was before.
            yield from map(ExactPassage, ["You have edited it.", *assessment.reasons, ""])
            yield from argument_passages(assessment)
        elif self._shows == "whole":
            yield ExactPassage(question.text, "", MARGIN)
        else:
            yield from map(ExactPassage, question.summary)
            if assessment and not question.text:
                yield ExactPassage("")
                yield from argument_passages(assessment)

    def _show(self) -> None:
        self._view.show(self._passages)
        labels = ", ".join(self._assessment.labels if self._assessment else ())
        heading = f"⚑ Flagged {labels}".strip() if self._is_flagged else "Approval"
        self.box.border_title = Content(one_line(heading))
        self.set_class(self._is_flagged, "-flagged")

    def _enter(self, mode: Mode) -> None:
        self._mode = mode
        self._view.display = mode != "edit"
        self.query_one("#editor").display = mode == "edit"
        self.query_one("#reason").display = mode == "deny"
        target = {"read": self._view, "edit": self._form, "deny": self.query_one("#reason")}[mode]
        (target or self._view).focus()
        self.update_buttons()

    def _offers(self, choice: Choice) -> bool:
        if self._mode != "read" or not self.question.option(choice):
            return False
        if self._edited is None or not choice.is_yes:
            return True
        # What a wider answer covers was worded for the arguments as they were.
        denied = self._assessment and self._assessment.decision is Decision.DENY
        return choice is Choice.ONCE and not denied

    @property
    def _defaults_to_no(self) -> bool:
        """Enter never allows anything: it may have been meant for the question box."""
        return self._is_flagged or self.question.default is Choice.DENY

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "choose":
            return self._offers(Choice(str(parameters[0])))
        reading = self._mode == "read"
        return {
            "default": reading and self._defaults_to_no,
            "whole": reading and bool(self.question.text) and self._edited is None,
            "edit": reading and self._editor is not None,
            "json": self._mode != "deny" and self._assessment is not None,
            "stop": reading and self._stop is not None,
            "review": self._mode == "edit",
        }.get(action, True)

    def update_buttons(self) -> None:
        for row in self._options:
            choice = row.option.choice
            is_default = choice is Choice.DENY and self._defaults_to_no
            row.key.update(Content(short_key(self, f"approval.{choice}") + " ⏎" * is_default))
            row.display, row.disabled = self._offers(choice), not self.armed
        self.refresh_bindings()
        self.on_exact_view_moved()

    def on_exact_view_moved(self) -> None:
        position = self._view.position if self._mode != "edit" else ""
        key = key_for(self._view, "approval.next-flag")
        flagged = position and self._assessment and self._assessment.labels
        self.box.border_subtitle = Content(position + f" · {key} next flag" * bool(flagged))

    def action_choose(self, name: str) -> None:
        choice = Choice(name)
        if choice is Choice.DENY and self.question.takes_reason:
            self._enter("deny")
        elif not choice.is_yes:
            self.answer(Approval(choice))
        elif self._view.is_laid_out:
            self.answer(Approval(choice, self._edited))

    def action_default(self) -> None:
        self.answer(Approval(Choice.DENY))

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.answer(Approval(Choice.DENY, reason=event.value))

    def action_stop(self) -> None:
        """End the turn. That cancels the call, which withdraws this question."""
        if self.armed and self._stop:
            self._stop()

    def action_back(self) -> None:
        if self._mode == "read":
            self.answer(Approval(Choice.DENY))
        else:
            self._enter("read")

    def action_whole(self) -> None:
        self._shows = "summary" if self._shows == "whole" else "whole"
        self._show()

    def action_json(self) -> None:
        if self._form and self._mode == "edit":
            self._form.toggle_raw()
        else:
            self._shows = "summary" if self._shows == "json" else "json"
            self._show()

    async def action_edit(self) -> None:
        assert self._editor
        arguments = self._editor.arguments if self._edited is None else self._edited
        self._form = SchemaForm(self._editor.schema, arguments, assess=self._editor.assess)
        holder = self.query_one("#editor")
        await holder.remove_children()
        await holder.mount(self._form)
        self._enter("edit")

    async def action_review(self) -> None:
        arguments = self._form.submit() if self._form else None
        if arguments is None or self._editor is None:
            return
        if same(arguments, self._editor.arguments):
            self._assessment, self._edited = self._asked_about, None
        else:
            try:
                self._assessment = await self._editor.assess(arguments)
            except PortholeError as error:
                self.notify(visible(str(error)), severity="error", markup=False)
                return
            self._edited = arguments
        self._shows = "summary"
        self._show()
        self._enter("read")

    async def on_schema_form_submitted(self) -> None:
        await self.action_review()
