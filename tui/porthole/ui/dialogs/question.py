"""The frame of a dialog that opens by itself, while the user may be typing something else."""

import time
from typing import ClassVar, TypeVar

from textual import events
from textual.content import Content
from textual.widgets import Button

from porthole.ui.dialog import DialogFrame
from porthole.ui.keys import short_key

Answer = TypeVar("Answer")


class QuestionDialog(DialogFrame[Answer]):
    """A dialog that takes an answer only once it has been in view with the keyboard still."""

    QUIET_SECONDS: ClassVar[float] = 0.5
    DEFAULT_CSS = """
    QuestionDialog {
        #box { width: 120; border-subtitle-color: $text-warning; }
        #top { dock: top; height: auto; }
        #bottom { dock: bottom; height: auto; padding-top: 1; }
    }
    """

    def __init__(self, heading: str) -> None:
        super().__init__(heading)
        self.armed = False
        # Its call has ended, so it takes no answer.
        self._withdrawn = False
        self._last_key = 0.0

    def offer(self, binding: str, label: str, shown: bool = True) -> None:
        """Update the button whose id is the name of an action, and the end of its binding's id."""
        button = self.query_one(f"#{binding.partition('.')[2]}", Button)
        button.label = Content.assemble(
            label, (f" {short_key(self, binding)}", "not bold")
        ).rstrip()
        button.display, button.disabled = shown, not self.armed

    def update_buttons(self) -> None:
        raise NotImplementedError

    def withdraw(self) -> None:
        self._withdrawn, self.armed = True, False
        self.dismiss()

    def answer(self, answer: Answer) -> None:
        if self.armed and self.is_active:
            self.armed = False
            self.dismiss(answer)

    def _arm_soon(self) -> None:
        self._last_key = time.monotonic()
        self.set_timer(self.QUIET_SECONDS or 0.001, self._arm)

    def _arm(self) -> None:
        if (left := self._last_key + self.QUIET_SECONDS - time.monotonic()) > 0:
            self.set_timer(left, self._arm)
        elif not self._withdrawn:
            self.armed = True
            self.update_buttons()
            self.on_armed()

    def on_armed(self) -> None:
        """Keys are meant for the dialog from now on."""

    def on_screen_resume(self) -> None:
        if not self._withdrawn and not self.armed:
            self._last_key = time.monotonic()
            self.update_buttons()
            self.call_after_refresh(self._arm_soon)

    def on_key(self, event: events.Key) -> None:
        if not self.armed:
            self._last_key = time.monotonic()
            event.stop()

    async def on_button_pressed(self, event: Button.Pressed) -> None:
        event.stop()
        await self.run_action(event.button.id or "")
