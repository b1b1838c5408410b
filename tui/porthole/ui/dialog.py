"""The frame that dialogs share, and the dialog that asks yes or no."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar, TypeVar

from textual.app import ComposeResult
from textual.await_complete import AwaitComplete
from textual.binding import BindingType
from textual.containers import HorizontalGroup, Vertical, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Button, Input, Label, RadioButton, RadioSet, Static

from porthole.errors import PortholeError
from porthole.text import one_line, visible
from porthole.ui.key_bar import KeyBar
from porthole.ui.keys import action

Outcome = TypeVar("Outcome")


def paragraph(text: str, style: str = "") -> Static:
    """Any text, shown as it is."""
    return Static(Content.styled(visible(text), style), classes="paragraph")


def choices(*answers: str) -> RadioSet:
    buttons = (RadioButton(answer, answer == answers[0], compact=True) for answer in answers)
    return RadioSet(*buttons, compact=True)


def labelled(label: str, field: Widget) -> HorizontalGroup:
    return HorizontalGroup(Label(label), field, classes="labelled")


class Overlay(ModalScreen[Outcome]):
    """A screen over the main one. If it is dismissed while covered, it closes when uncovered.

    Textual's own `dismiss` closes whichever screen is on top, such as a question that just opened.
    """

    _close_later: Callable[[], object] | None = None

    def dismiss(self, result: Outcome | None = None) -> AwaitComplete:
        if self.is_active:
            return super().dismiss(result)
        self._close_later = self._close_later or partial(self.dismiss, result)
        return AwaitComplete()

    def on_screen_resume(self) -> None:
        if self._close_later:
            self._close_later()


class DialogFrame(Overlay[Outcome]):
    """A titled box over the dimmed screen, with its own keys in the bottom row."""

    DEFAULT_CSS = """
    DialogFrame {
        align: center middle;
        background: $background 60%;
        #box {
            max-width: 96%; height: auto; max-height: 100%; padding: 0 1;
            background: $surface; border: round $primary;
            border-title-style: bold; border-title-color: $foreground;
        }
        #buttons { height: 1; align-horizontal: right; }
        #buttons Button { margin-left: 1; min-width: 8; }
        #buttons Button.quiet { background: $foreground 15%; }
        #buttons:focus-within Button { background: $foreground 15%; color: $foreground; }
        #box #buttons Button:focus {
            background: $accent; color: $background; text-style: bold underline;
        }
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        action("help.show", "f1", "app.help", "Help", "Explain what has the focus")
    ]

    def __init__(self, heading: str) -> None:
        super().__init__()
        self.box = Vertical(id="box")
        self.box.border_title = Content(one_line(heading))

    def inside(self) -> ComposeResult:
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        with self.box:
            yield from self.inside()
        yield KeyBar()


class Dialog(DialogFrame[Outcome | None]):
    """A body, a line for a complaint, and buttons. Escape answers None."""

    AUTO_FOCUS: ClassVar[str | None] = "Input, #cancel"
    DEFAULT_CSS = """
    Dialog {
        #box { width: 76; padding-top: 1; }
        #body { height: auto; max-height: 100%; scrollbar-size-vertical: 1; }
        .paragraph, #body > TextView { margin-bottom: 1; }
        Input { background: $foreground 10%; margin-bottom: 1; padding: 0 1; }
        Input:focus { background: $primary 25%; }
        FindBar Input { margin: 0; }
        .labelled Input { width: 1fr; }
        RadioSet { layout: horizontal; width: 1fr; background: transparent; }
        RadioSet > RadioButton { width: auto; margin-right: 2; }
        #buttons #accept { min-width: 9; }
        #foot { dock: bottom; height: auto; }
        #complaint { color: $text-error; max-height: 4; display: none; }
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        action("dialog.close", "escape", "dismiss", "Close", "Close this dialog", True)
    ]

    def __init__(self, title: str, accept: str = "", cancel: str = "Cancel") -> None:
        super().__init__(title)
        self.accept_button = Button(accept, "primary", id="accept", compact=True)
        self._cancel = cancel

    def body(self) -> ComposeResult:
        raise NotImplementedError

    async def accept(self) -> None:
        """The main button, or Enter in a field. A `PortholeError` becomes the complaint."""
        raise NotImplementedError

    def inside(self) -> ComposeResult:
        with VerticalScroll(id="body", can_focus=self.AUTO_FOCUS == "#body"):
            yield from self.body()
        with Vertical(id="foot"):
            yield Static(id="complaint")
            with HorizontalGroup(id="buttons"):
                if self.accept_button.label:
                    yield self.accept_button
                yield Button(self._cancel, id="cancel", classes="quiet", compact=True)

    def complain(self, text: str) -> None:
        line = self.query_one("#complaint", Static)
        line.update(Content(visible(text)))
        line.display = bool(text)

    async def on_button_pressed(self, event: Button.Pressed) -> None:
        event.stop()
        await self.run_action("accept" if event.button is self.accept_button else "dismiss")

    async def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        await self.action_accept()

    async def action_accept(self) -> None:
        try:
            await self.accept()
        except PortholeError as error:
            self.complain(str(error))


class ConfirmScreen(Dialog[bool]):
    def __init__(self, title: str, text: str, accept: str) -> None:
        super().__init__(title, accept)
        self._text = text

    def body(self) -> ComposeResult:
        yield paragraph(self._text)

    async def accept(self) -> None:
        self.dismiss(True)
