"""A server's own question: a form to fill in, or an address to visit."""

from collections.abc import Iterator
from typing import ClassVar
from urllib.parse import urlsplit

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import HorizontalGroup, Vertical, VerticalScroll
from textual.content import Content
from textual.widgets import Button

from porthole.models.calls import Call
from porthole.models.plain import JsonObject
from porthole.schema.validation import answer_problems, defaults
from porthole.text import has_hidden
from porthole.ui.desktop import open_in_browser
from porthole.ui.dialogs.approval_text import MARGIN, ExactPassage, ExactView
from porthole.ui.dialogs.question import QuestionDialog
from porthole.ui.form.form import Assess, SchemaForm
from porthole.ui.keys import action
from porthole.ui.verdicts import MUTED


def _host(url: str) -> str:
    """The host of a web address. Empty for anything else, which is never opened."""
    try:
        parts = urlsplit(url)
        # Browsers read a backslash as a slash, and so may see another host.
        plain = not has_hidden(url) and not any(char in url for char in "\\\n\t")
        host = parts.hostname if plain and parts.scheme in ("http", "https") else ""
        return (host or "").encode("idna").decode()
    except ValueError:
        return ""


def _about_url(url: str) -> Iterator[ExactPassage]:
    yield from (ExactPassage(""), ExactPassage(url, "", MARGIN), ExactPassage(""))
    if host := _host(url):
        yield ExactPassage("It leads to ", tail=(host, "bold $text-warning"))
        if "xn--" in host:
            yield ExactPassage("That name has letters that may imitate others.", "$text-error")
        yield ExactPassage("Porthole cannot see or check what you enter there.", MUTED)
    else:
        yield ExactPassage("This is not a web address, so it cannot be opened.", "$text-error")


class ElicitationScreen(QuestionDialog[JsonObject]):
    HELP = """A server asks this, not Porthole. Decline tells it no. Cancel closes the question
    without an answer. An address opens only if you choose Open."""
    AUTO_FOCUS = "ExactView"
    DEFAULT_CSS = """
    ElicitationScreen {
        #box { width: 100; }
        ExactView { max-height: 100%; }
        ExactView#top { max-height: 30vh; }
        #editor { height: auto; max-height: 100%; padding-top: 1; scrollbar-size-vertical: 1; }
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        action("question.accept", "ctrl+y,ctrl+j,f5", "accept", "Accept", "Send this answer"),
        action("question.open", "alt+o", "open", "Open", "Open the address in your browser"),
        action("question.decline", "alt+d", "decline", "Decline", "Tell the server no"),
        action("question.json", "f4", "json", "JSON", "Switch to JSON and back"),
        action(
            "question.cancel", "escape", "cancel", "Cancel", "Close the question without an answer"
        ),
    ]

    def __init__(self, call: Call, assess: Assess | None = None) -> None:
        super().__init__(f"{call.server} asks")
        self.call = call
        params = call.arguments
        self._url = str(params.get("url", ""))
        self._form: SchemaForm | None = None
        if params.get("mode") != "url":
            schema = params.get("requestedSchema") or {"properties": {}}
            self._form = SchemaForm(schema, defaults(schema), assess=assess)
            # Until the keyboard is still, a key may be meant for something else.
            self._form.sheet.cell.can_focus = False

    def inside(self) -> ComposeResult:
        yield ExactView(id="top" if self._form else None)
        if self._form:
            yield VerticalScroll(self._form, id="editor", can_focus=False)
        with Vertical(id="bottom"), HorizontalGroup(id="buttons"):
            yield Button(id="open", variant="primary", compact=True)
            yield Button(id="accept", variant="primary", compact=True)
            yield Button(id="decline", classes="quiet", compact=True)
            yield Button(id="cancel", classes="quiet", compact=True)

    def on_mount(self) -> None:
        message = ExactPassage(str(self.call.arguments.get("message", "")))
        text = [message, *([] if self._form else _about_url(self._url))]
        self.query_one(ExactView).show(lambda: text)
        self.update_buttons()

    def on_armed(self) -> None:
        if self._form and self._form.sheet.rows:
            self._form.sheet.cell.can_focus = True
            self._form.focus()

    def on_exact_view_moved(self) -> None:
        self.box.border_subtitle = Content(self.query_one(ExactView).position)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "open":
            return not self._form and bool(_host(self._url))
        return action != "json" or self._form is not None

    def update_buttons(self) -> None:
        for name in ("open", "accept", "decline", "cancel"):
            self.offer(f"question.{name}", name.title(), self.check_action(name, ()))

    def action_json(self) -> None:
        if self._form:
            self._form.toggle_raw()

    async def action_open(self) -> None:
        if not await open_in_browser(self._url):
            self.notify("No browser opened. Visit the address yourself.", severity="warning")

    def action_accept(self) -> None:
        if self._form is None:
            self.answer({"action": "accept"})
        elif (content := self._form.submit()) is not None:
            if found := answer_problems(self._form.schema, content):
                self._form.show_problems(found)
            else:
                self.answer({"action": "accept", "content": content})

    def on_schema_form_submitted(self) -> None:
        self.action_accept()

    def action_decline(self) -> None:
        self.answer({"action": "decline"})

    def action_cancel(self) -> None:
        self.answer({"action": "cancel"})
