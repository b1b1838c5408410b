"""A dialog in which to read a text that did not fit its row."""

from textual.app import ComposeResult
from textual.content import Content

from porthole.ui.dialog import Dialog
from porthole.ui.viewer.text_view import TextView


class ReaderScreen(Dialog[None]):
    AUTO_FOCUS = "TextView"
    DEFAULT_CSS = (
        "ReaderScreen { #box { width: 110; } TextView { height: auto; max-height: 65vh; } }"
    )

    def __init__(self, title: str, text: str | Content) -> None:
        super().__init__(title, cancel="Close")
        self.view = TextView()
        self._text = text

    def body(self) -> ComposeResult:
        self.view.show(self._text)
        yield self.view
