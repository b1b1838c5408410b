"""Turn an error into a short message and carry on, where Textual would end with a traceback.

Keep keys in order when they come faster than the screen acts on them.

Textual hands each key to whatever has the focus on arrival. A letter typed just after Tab or Enter
would reach the widget that the user has left, so here it waits until that key has had its effect.

The Textual app: the main screen, and what works over every dialog.
"""

import asyncio
import gc
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, ClassVar

from textual import events
from textual.app import App
from textual.binding import BindingType
from textual.content import Content
from textual.dom import DOMNode
from textual.driver import Driver
from textual.geometry import Region
from textual.message import Message
from textual.message_pump import MessagePump
from textual.notifications import SeverityLevel
from textual.screen import Screen
from textual.strip import Strip
from textual.widget import Widget
from textual.worker import WorkerFailed

from porthole.config.settings import Config
from porthole.errors import PortholeError
from porthole.faults import report
from porthole.text import visible
from porthole.ui.keys import action, urgent
from porthole.ui.main_screen import MainScreen
from porthole.ui.themes import ThemedApp
from porthole.workspace.workspace import Workspace

TOAST_SECONDS = 10
# This many unexpected errors within a few seconds mean that the screen cannot go on.
STORM, STORM_SECONDS = 200, 10


class MortalTerminal:
    """A write to a closed terminal would end Textual's writer, and the next frame wait for ever."""

    def __init__(self, file: IO[str]) -> None:
        self._file = file

    def write(self, text: str) -> None:
        with suppress(OSError):
            self._file.write(text)

    def flush(self) -> None:
        with suppress(OSError):
            self._file.flush()


class ForgivingApp(App[None]):
    def __init__(self, redact: Callable[[str], str]) -> None:
        super().__init__()
        # The traceback of each unexpected error, and until when its toast is on screen.
        self.faults: dict[str, float] = {}
        self._redact = redact
        self._fault_times: deque[float] = deque(maxlen=STORM)
        self._guard_handlers(self)

    def _build_driver(self, *args: Any, **options: Any) -> Driver:
        driver = super()._build_driver(*args, **options)
        if file := getattr(driver, "_file", None):
            driver._file = MortalTerminal(file)  # type: ignore[attr-defined]
        return driver

    def panic(self, *messages: object) -> None:
        """Textual's reader calls this with a traceback, on a closed terminal or a stray byte."""
        self._return_code = self._return_code or 1
        lost = "Porthole stopped: it could not read the terminal's input as UTF-8."
        super().panic(*(message if isinstance(message, str) else lost for message in messages))

    def _register_child(
        self, parent: DOMNode, child: Widget, before: int | None, after: int | None
    ) -> None:
        if child not in self._registry:
            self._guard_handlers(child)
            self._guard_drawing(child)
        super()._register_child(parent, child, before, after)

    def _guard_handlers(self, node: MessagePump) -> None:
        """Textual removes a widget whose handler raises, so the error must not get that far."""
        dispatch = node._dispatch_message

        async def guarded(message: Message) -> None:
            try:
                await dispatch(message)
            except Exception as error:
                self._handle_exception(error)

        node._dispatch_message = guarded  # type: ignore[method-assign]

    def _guard_drawing(self, widget: Widget) -> None:
        """One widget that cannot be drawn must not freeze all the others."""
        draw = widget.render_lines

        def guarded(crop: Region) -> list[Strip]:
            try:
                return draw(crop)
            except Exception as error:
                self._handle_exception(error)
                return [Strip.blank(crop.width, widget.rich_style)] * crop.height

        widget.render_lines = guarded  # type: ignore[method-assign]

    def report_from_loop(self, _: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        if isinstance(error := context.get("exception"), Exception):
            self._report(error)

    def _handle_exception(self, error: Exception) -> None:
        self._report(error.error if isinstance(error, WorkerFailed) else error)

    def _complain(self, text: str) -> None:
        self.notify(text, severity="error", timeout=TOAST_SECONDS, markup=False)

    def _report(self, error: BaseException) -> None:
        if isinstance(error, PortholeError):
            self._complain(self._redact(str(error)))
            return
        import traceback

        self._fault_times.append(now := time.monotonic())
        storm = len(self._fault_times) == STORM and now - self._fault_times[0] < STORM_SECONDS
        # A widget that cannot be drawn fails again at each frame, the toast's included.
        details = "".join(traceback.format_exception(error))
        if storm or not self._is_mounted:
            self.panic(report(error))
        elif self.faults.get(details, 0) < now:
            self._complain(report(error))
            self.faults[details] = now + TOAST_SECONDS


# A handler that is stuck must not take the keyboard with it.
PATIENCE = 5.0


class OrderedKeysApp(App[None]):
    def __init__(self) -> None:
        super().__init__()
        self._typed: deque[events.Key | events.Paste] = deque()
        self._settling: asyncio.Task[None] | None = None

    @property
    def keys_pending(self) -> bool:
        return self._settling is not None

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key | events.Paste) and not event.is_forwarded:
            self._typed.append(event)
            if self._settling is None:
                await self._hand_on()
        else:
            await super().on_event(event)

    async def _hand_on(self) -> None:
        self._settling = None
        while self._typed and self._settling is None:
            event, target = self._typed.popleft(), self.focused or self.screen
            is_text = isinstance(event, events.Paste) or (
                event.is_printable and target.check_consume_key(event.key, event.character)
            )
            path = target.ancestors_with_self
            await super().on_event(event)
            if not is_text:
                self._settling = asyncio.create_task(self._settle(path))

    async def _settle(self, path: list[DOMNode]) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE):
                # Up behind the key, behind what its action posted, and behind what that did.
                for node in path * 3:
                    await _caught_up(node)
                for node in (*self.screen_stack[-1:], self):
                    await _caught_up(node)
        self.call_later(self._hand_on)


async def _caught_up(node: DOMNode) -> None:
    reached = asyncio.Event()
    if node.call_later(reached.set):
        while node.is_running and not reached.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(reached.wait(), 0.05)


class PortholeApp(ForgivingApp, OrderedKeysApp, ThemedApp, inherit_bindings=False):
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

    def __init__(self, workspace: Workspace, load: Callable[[], Config]) -> None:
        super().__init__(workspace.secrets.redact)
        self.workspace = workspace
        self.main = MainScreen(workspace, load)
        self.lent_terminal = False
        self._painted = False
        self.animation_level = "none"
        # No widget has a tooltip, and each screen would mount a widget for them.
        self._disable_tooltips = True

    def get_default_screen(self) -> Screen[None]:
        return self.main

    def on_load(self) -> None:
        # From Python 3.12, Textual makes each task start inside `create_task`. The core counts on
        # a task starting only once its creator has stored it and yields.
        asyncio.get_running_loop().set_task_factory(None)

    def on_mount(self) -> None:
        if keys := self.workspace.config.keys:
            self.set_keymap(keys)

    def post_display_hook(self) -> None:
        if not self._painted and not self._batch_count:
            self._painted = True
            # Another thread writes the frame, and would otherwise wait its turn behind this one.
            time.sleep(0.001)
            self.main.call_later(self._after_first_frame)

    def _after_first_frame(self) -> None:
        self.main.begin()
        if not gc.isenabled():
            gc.freeze()
            gc.enable()

    @contextmanager
    def suspend(self) -> Iterator[None]:
        self.lent_terminal = True
        try:
            with super().suspend():
                yield
        finally:
            self.lent_terminal = False

    def notify(
        self,
        message: str,
        *,
        title: str = "",
        severity: SeverityLevel = "information",
        timeout: float | None = None,
        markup: bool = False,
    ) -> None:
        """A toast is always plain text, since most of them quote a server. It shows once."""
        text = Content(visible(message[:600])).truncate(500, ellipsis=True).plain
        for shown in [each for each in self._notifications if each.message == text]:
            self._unnotify(shown, refresh=False)
        super().notify(text, title=visible(title), severity=severity, timeout=timeout, markup=False)

    def copy_to_clipboard(self, text: str) -> None:
        from porthole.ui import desktop

        desktop.copy(self, text)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "save_copied" or bool(self.clipboard)

    def key_ctrl_c(self) -> None:
        """Reached only when there is no selection to copy."""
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
