"""Ask whether a held call may go, showing where to and exactly what."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar, Literal

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import HorizontalGroup, VerticalGroup, VerticalScroll
from textual.content import Content
from textual.widgets import Button, Input, Static

from porthole.errors import PortholeError
from porthole.models.calls import Actor, Approval, Call, Choice, Kind
from porthole.models.plain import JsonObject
from porthole.models.verdicts import Decision, Verdict
from porthole.schema.values import same
from porthole.text import one_line, visible
from porthole.ui.dialogs.approval_text import ExactView, json_passages, passages
from porthole.ui.dialogs.question import QuestionDialog
from porthole.ui.form.form import Assess, SchemaForm
from porthole.ui.keys import action, key_for
from porthole.ui.verdicts import FLAG_STYLE, MUTED, verdict_badge

WHO = {Actor.CLAUDE: "Claude", Actor.GATEWAY: "The gateway's client", Actor.REPLAY: "A replay"}
VERBS = {Kind.TOOL: "call", Kind.RESOURCE: "read", Kind.PROMPT: "get the prompt"}
TITLES = {
    Kind.RESULT: "Pass on the result of {call.title}?",
    Kind.SAMPLING: "{call.server} wants to ask the model",
    Kind.ELICITATION: "Send this answer to {call.server}?",
    Kind.ROOTS: "Tell {call.server} about these folders?",
}


def _title(call: Call) -> str:
    if call.kind in TITLES:
        return TITLES[call.kind].format(call=call)
    if call.actor in WHO and call.kind in VERBS:
        return f"{WHO[call.actor]} wants to {VERBS[call.kind]} {call.title}"
    return f"Send {call.title}?"


class ApprovalScreen(QuestionDialog[Approval]):
    """Without `assess`, the arguments cannot be edited. `stop` ends the turn that asks."""

    HELP = (
        "Nothing has been sent. The text beside each bar is exactly what will go, with flagged "
        "parts highlighted and hidden characters spelled out. After an edit you see it again "
        "before you approve."
    )
    AUTO_FOCUS = "ExactView"
    DEFAULT_CSS = """
    ApprovalScreen {
        #top { padding-bottom: 1; }
        ExactView, #editor { height: auto; max-height: 100%; }
        #editor { min-height: 8; scrollbar-size-vertical: 1; }
        #reason { background: $primary 25%; margin-bottom: 1; }
    }
    """
    # The keys that approve are not letters, so no text that is being typed can press them.
    BINDINGS: ClassVar[list[BindingType]] = [
        action("approval.once", "ctrl+y", "once", "Approve", "Let this one go"),
        action(
            "approval.conversation",
            "ctrl+k",
            "conversation",
            "For this conversation",
            "Keep allowing calls like it",
        ),
        action("approval.edit", "e", "edit", "Edit", "Change the arguments first"),
        action("approval.deny", "d", "deny", "Deny", "Refuse, and say why"),
        action("approval.stop", "s", "stop", "Stop", "Send nothing, and end Claude's turn"),
        action(
            "approval.review",
            "ctrl+j,f5",
            "review",
            "Review",
            "Finish the edit, and see what will go",
        ),
        action("approval.json", "f4", "json", "JSON", "Switch to JSON and back"),
        action(
            "approval.back", "escape", "back", "Back", "Leave the edit, or deny without a reason"
        ),
    ]

    def __init__(
        self,
        call: Call,
        assess: Assess | None,
        schema: JsonObject | None = None,
        stop: Callable[[], None] | None = None,
    ) -> None:
        super().__init__(_title(call))
        self._stop = stop
        assert call.assessment is not None
        self.call = call
        self._assess = assess
        self._schema = schema or {}
        self._assessment = call.assessment
        self._arguments = call.arguments
        self._mode: Literal["read", "edit", "deny"] = "read"
        self._as_json = False
        self._view = ExactView()
        self._form: SchemaForm | None = None

    def inside(self) -> ComposeResult:
        yield Static(id="top")
        yield self._view
        yield VerticalScroll(id="editor", can_focus=False)
        with VerticalGroup(id="bottom"):
            yield Input(placeholder="Why not? (optional)", id="reason", compact=True)
            with HorizontalGroup(id="buttons"):
                yield Button(id="once", variant="primary", compact=True)
                yield Button(id="review", variant="primary", compact=True)
                for name in ("conversation", "edit", "deny", "stop", "back"):
                    yield Button(id=name, classes="quiet", compact=True)

    def on_mount(self) -> None:
        self._show()
        self._enter("read")

    @property
    def _edited(self) -> bool:
        return self._arguments is not self.call.arguments

    def _summary(self) -> Content:
        assessment = self._assessment
        if self._mode == "edit":
            return Content.styled("You will see it again before you approve.", MUTED)
        line = verdict_badge(assessment.verdict)
        if assessment.verdict is Verdict.STAYS and self.call.actor is Actor.CLAUDE:
            line += Content.styled("; its result goes to Anthropic", "$text-warning")
        flags = f"  ⚑ {one_line(', '.join(assessment.labels))}" if assessment.labels else ""
        edited = "  edited" if self._edited else ""
        return Content.assemble(line.stylize("bold"), (flags, FLAG_STYLE), (edited, "italic"))

    def _show(self) -> None:
        self._view.show(partial(json_passages if self._as_json else passages, self._assessment))

    def _enter(self, mode: Literal["read", "edit", "deny"]) -> None:
        self._mode = mode
        destination = one_line(self._assessment.destination, 300)
        top = Content.assemble(("To  ", MUTED), (destination, "bold"), "\n    ", self._summary())
        self.query_one("#top", Static).update(top)
        self._view.display = mode != "edit"
        self.query_one("#editor").display = mode == "edit"
        self.query_one("#reason").display = mode == "deny"
        target = {"read": self._view, "edit": self._form, "deny": self.query_one("#reason")}[mode]
        (target or self._view).focus()
        self.update_buttons()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        reading = self._mode == "read"
        allowed = reading and self._assessment.decision is not Decision.DENY
        return {
            "once": allowed,
            "conversation": allowed and bool(self._assessment.options),
            "edit": reading and self._assess is not None,
            "deny": self._mode != "edit",
            "stop": reading and self._stop is not None,
            "review": self._mode == "edit",
        }.get(action, True)

    def update_buttons(self) -> None:
        for name, label in (
            ("once", "Approve"),
            ("conversation", "For this conversation"),
            ("edit", "Edit"),
            ("review", "Review"),
            ("deny", "Deny"),
            ("stop", "Stop"),
            ("back", "Back"),
        ):
            shown = self._mode != "read" if name == "back" else self.check_action(name, ())
            # In the reason's box, Enter denies and the letter is just a letter.
            binding = "" if (name, self._mode) == ("deny", "deny") else f"approval.{name}"
            usable = self._view.is_laid_out or name not in ("once", "conversation")
            self.offer(name, label, binding, shown=shown, usable=usable)
        self.on_exact_view_moved()

    def on_exact_view_moved(self) -> None:
        position = self._view.position if self._mode != "edit" else ""
        key = key_for(self._view, "approval.next-flag")
        flags = f" · {key} next flag" if position and self._assessment.labels else ""
        self.query_one("#box").border_subtitle = Content(position + flags)
        if self._view.is_laid_out and self.armed and self.query_one("#once").disabled:
            self.update_buttons()

    def _approve(self, choice: Choice) -> None:
        if self._view.is_laid_out:
            self.answer(Approval(choice, self._arguments if self._edited else None))

    def action_once(self) -> None:
        self._approve(Choice.ONCE)

    def action_conversation(self) -> None:
        self._approve(Choice.CONVERSATION)

    def action_deny(self) -> None:
        if self._mode == "deny":
            self.answer(Approval(Choice.DENY, reason=self.query_one("#reason", Input).value))
        else:
            self._enter("deny")

    def action_stop(self) -> None:
        """The call is cancelled with the turn, which withdraws this question."""
        if self.armed and self._stop:
            self._stop()

    def on_input_submitted(self) -> None:
        self.action_deny()

    def action_back(self) -> None:
        if self._mode == "read":
            self.answer(Approval(Choice.DENY))
        else:
            self._enter("read")

    async def action_edit(self) -> None:
        editor = self.query_one("#editor")
        await editor.remove_children()
        self._form = SchemaForm(self._schema, self._arguments, assess=self._assess)
        await editor.mount(self._form)
        self._enter("edit")

    def action_json(self) -> None:
        if self._form and self._mode == "edit":
            self._form.toggle_raw()
        else:
            self._as_json = not self._as_json
            self._show()

    async def action_review(self) -> None:
        arguments = self._form.submit() if self._form else None
        if arguments is None or self._assess is None:
            return
        try:
            assessment = await self._assess(arguments)
        except PortholeError as error:
            self.notify(visible(str(error)), severity="error", markup=False)
            return
        unchanged = same(arguments, self.call.arguments)
        self._assessment, self._arguments = (
            assessment,
            self.call.arguments if unchanged else arguments,
        )
        self._show()
        self._enter("read")

    async def on_schema_form_submitted(self) -> None:
        await self.action_review()
