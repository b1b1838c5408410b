"""The Textual app: the main screen, its theme, and what works over every dialog."""

import asyncio
import os
import signal
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

from textual.binding import BindingType
from textual.content import Content
from textual.filter import LineFilter
from textual.notifications import SeverityLevel
from textual.reactive import Initialize, Reactive
from textual.screen import Screen
from textual.theme import Theme
from textual.worker import WorkerFailed

from porthole.config.settings import Config
from porthole.errors import PortholeError
from porthole.faults import report
from porthole.text import visible
from porthole.ui import themes
from porthole.ui.key_order import OrderedKeysApp
from porthole.ui.keys import action, urgent
from porthole.ui.main_screen import MainScreen
from porthole.ui.textual_internals import GuardedApp
from porthole.workspace.workspace import Workspace

TOAST_SECONDS = 10
# This many unexpected errors within a few seconds mean that the screen cannot go on.
STORM, STORM_SECONDS = 200, 10


class PortholeApp(GuardedApp, OrderedKeysApp, inherit_bindings=False):
    TITLE = "Porthole"
    ENABLE_COMMAND_PALETTE = False
    # Over the foot of the catalog, where a toast hides neither the form nor the result.
    CSS = """
    ToastRack { width: 30%; min-width: 30; max-width: 45; max-height: 80%; align: left bottom; }
    ToastRack { overflow-y: hidden; margin-bottom: 2; }
    Toast { width: 100%; max-width: 100%; margin: 1 2 0 1; padding: 0 1; background: $panel; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        action("pane.back", "escape", "screen.back", "Back", "Go back to the catalog"),
        action("clipboard.save", "ctrl+s", "save_copied", "Save the last copy", "To a file"),
        urgent(action("help.show", "f1", "help", "Help", "Explain what has the focus")),
        urgent(action("app.quit", "ctrl+q", "quit", "Quit", "Stop every server and leave")),
    ]

    # It has its theme from the start: setting one later would work out every colour twice.
    theme: Reactive[str] = Reactive(Initialize(themes.remembered), init=False)

    def __init__(self, workspace: Workspace, load: Callable[[], Config]) -> None:
        super().__init__()
        self.workspace = workspace
        self.main = MainScreen(workspace, load)
        self._lent_terminal = False
        self.animation_level = "none"
        # The traceback of each unexpected error, and until when its toast is on screen.
        self.faults: dict[str, float] = {}
        self._fault_times: deque[float] = deque(maxlen=STORM)
        self._colour_filters: list[LineFilter] = []
        self._painted = False

    def get_default_screen(self) -> Screen[None]:
        return self.main

    @property
    def available_themes(self) -> dict[str, Theme]:
        return {**themes.OURS, **super().available_themes}

    def get_theme(self, theme_name: str) -> Theme | None:
        # Textual asks for each line that it draws, and would copy the whole table each time.
        return themes.OURS.get(theme_name) or super().get_theme(theme_name)

    async def serve(self) -> int:
        """Run in the real terminal, and leave no server behind."""
        loop = asyncio.get_running_loop()

        def interrupted(number: int, _: object) -> None:
            # Decided at once: Ctrl+C in a pager or an editor is meant for that program.
            if not self._lent_terminal:
                loop.call_soon_threadsafe(self._leave, number)

        signal.signal(signal.SIGINT, interrupted)
        for number in (signal.SIGTERM, signal.SIGHUP):
            loop.add_signal_handler(number, self._leave, number)
        loop.set_exception_handler(self.report_from_loop)
        # A cursor's tint needs more than 16 colours.
        if self.console.color_system in ("256", "standard"):
            self.use_256_colours()
            self._colour_filters.append(themes.FewColours())
        async with self.workspace:
            await self.run_async()
        return self.return_code or 0

    def _leave(self, number: int) -> None:
        if number == signal.SIGHUP:
            # The terminal is gone, so any last words must go elsewhere.
            nowhere = os.open(os.devnull, os.O_WRONLY)
            os.dup2(nowhere, 1)
            os.dup2(nowhere, 2)
        self.exit(return_code=128 + number)

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *self._colour_filters]

    def on_load(self) -> None:
        # From Python 3.12, Textual makes each task start inside `create_task`. The core counts on
        # a task starting only once its creator has stored it and yields.
        asyncio.get_running_loop().set_task_factory(None)

    def on_mount(self) -> None:
        if keys := self.workspace.config.keys:
            self.set_keymap(keys)

    def post_display_hook(self) -> None:
        if self.is_holding_frames:
            return
        for draw in self.terminal.after_frame if self.terminal else ():
            draw()
        if not self._painted:
            self._painted = True
            # Another thread writes the frame, and would otherwise wait its turn behind this one.
            time.sleep(0.001)
            asyncio.get_running_loop().call_soon(self.main.begin)

    @contextmanager
    def suspend(self) -> Iterator[None]:
        self._lent_terminal = True
        try:
            with super().suspend():
                yield
        finally:
            self._lent_terminal = False

    def report_from_loop(self, _: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        if isinstance(error := context.get("exception"), Exception):
            self.report(error)

    def report(self, error: BaseException) -> None:
        """Show an error as a toast. An unexpected one also goes to the log of faults."""
        error = error.error if isinstance(error, WorkerFailed) else error
        if isinstance(error, PortholeError):
            self._complain(self.workspace.secrets.redact(str(error)))
            return
        import traceback

        self._fault_times.append(now := time.monotonic())
        storm = len(self._fault_times) == STORM and now - self._fault_times[0] < STORM_SECONDS
        # A widget that cannot be drawn fails again at each frame, the toast's included.
        details = "".join(traceback.format_exception(error))
        if storm or not self.has_started:
            self.panic(report(error))
        elif self.faults.get(details, 0) < now:
            self._complain(report(error))
            self.faults[details] = now + TOAST_SECONDS

    def _complain(self, text: str) -> None:
        self.notify(text, severity="error", timeout=TOAST_SECONDS)

    def notify(
        self,
        message: str,
        *,
        title: str = "",
        severity: SeverityLevel = "information",
        timeout: float | None = None,
        markup: bool = False,
    ) -> None:
        """Show a toast, once. It is always plain text, since most of them quote a server."""
        text = Content(visible(message[:600])).truncate(500, ellipsis=True).plain
        self.withdraw_toasts(lambda toast: toast.message == text)
        self.main.add_toast_rack()
        super().notify(text, title=visible(title), severity=severity, timeout=timeout, markup=False)

    def copy_to_clipboard(self, text: str) -> None:
        from porthole.ui import desktop

        desktop.copy(self, text)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "save_copied" or bool(self.clipboard)

    def key_ctrl_c(self) -> None:
        """Quit. The key comes here only when there is no selection to copy."""
        self.exit()

    def action_save_copied(self) -> None:
        from porthole.ui import desktop

        desktop.save(self, self.clipboard, "copied.txt")

    def action_help(self) -> None:
        from porthole.ui.dialogs.help import HelpScreen

        if isinstance(self.screen, HelpScreen):
            self.screen.dismiss()
        else:
            self.push_screen(HelpScreen(self.focused or self.screen))
