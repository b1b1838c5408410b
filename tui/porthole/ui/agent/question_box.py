"""Where a question is typed. It grows with its text."""

from typing import ClassVar

from textual import events
from textual.actions import SkipAction
from textual.binding import BindingType
from textual.message import Message
from textual.widgets import TextArea

from porthole.text import visible
from porthole.ui.keys import action
from porthole.ui.textual_internals import FirstInFocusOrder

# Their keys belong to the panel and the screen.
_GIVEN_UP = (
    "select_word",
    "select_line",
    "select_all",
    "redo",
    "cursor_page_up",
    "cursor_page_down",
)


class QuestionBox(FirstInFocusOrder, TextArea):
    DEFAULT_CSS = """
    QuestionBox, QuestionBox.-textual-compact {
        height: auto; max-height: 6; padding: 0 1; scrollbar-size-vertical: 1;
        background: $foreground 10%;
        &:focus { background: $primary 25%; }
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        action("agent.send", "enter,ctrl+j", "send", "Send", "Put the question", True),
        action(
            "agent.new-line", "shift+enter,alt+enter,f12", "new_line", "New line", "In the question"
        ),
    ]

    class Sent(Message):
        """Its text is to be asked."""

    class Left(Message):
        """The cursor went up from the first line."""

    def __init__(self) -> None:
        super().__init__(compact=True, highlight_cursor_line=False)
        self.cursor_blink = False

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action not in _GIVEN_UP

    def on_key(self, event: events.Key) -> None:
        if event.key == "enter":
            # TextArea would take it for a line break before any binding saw it.
            event.prevent_default()

    def on_paste(self, event: events.Paste) -> None:
        event.text = visible(event.text.replace("\r\n", "\n").replace("\r", "\n"))

    def action_send(self) -> None:
        if not self.text.strip():
            # With nothing to send, the tab takes the key to go on.
            raise SkipAction
        self.post_message(self.Sent())

    def action_new_line(self) -> None:
        self.replace("\n", *self.selection, maintain_selection_offset=False)

    def action_cursor_up(self, select: bool = False) -> None:
        if not select and self.navigator.is_first_wrapped_line(self.cursor_location):
            self.post_message(self.Left())
        else:
            super().action_cursor_up(select)
