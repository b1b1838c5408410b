"""Everything that the screen takes from the private side of Textual and Rich.

No other module names any of it. A test fails when an upgrade moves one of these names.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from rich.color import ColorSystem
from textual._xterm_parser import XTermParser
from textual.app import App
from textual.binding import Binding
from textual.dom import DOMNode
from textual.driver import Driver
from textual.events import Key
from textual.geometry import Region
from textual.message import Message
from textual.message_pump import MessagePump
from textual.notifications import Notification
from textual.screen import Screen
from textual.strip import Strip
from textual.widget import Widget

from porthole.ui.terminal import Terminal

Result = TypeVar("Result")
# In kitty's keyboard mode, Textual asks for every key as an escape sequence, and cannot read the
# long one of an input method's phrase. So text stays text, and a shortcut names its Latin key too
# (flag 0b100).
_KITTY_FLAGS = {
    "KITTY_DISAMBIGUATE_ESCAPE_CODES": 0b101,
    "KITTY_REPORT_ALL_KEYS": 0,
    "KITTY_REPORT_ASSOCIATED_TEXT": 0,
}
_ALTERNATE_KEYS = re.compile(r"(?<=\[)(\d+):\d*(?::(\d+))?")


class _Parser(XTermParser):
    def _sequence_to_key_events(self, sequence: str, alt: bool = False) -> Iterable[Key]:
        read = super()._sequence_to_key_events
        # A shortcut on a letter that is not Latin, as in a Russian layout, goes by its place.
        plain = _ALTERNATE_KEYS.sub(lambda key: (int(key[1]) > 127 and key[2]) or key[1], sequence)
        if keys := list(read(plain, alt)):
            return keys
        # Textual would wait for more after these, and then drop the Escape or type it as ^.
        if sequence == "\x1b/":
            return [*read("\x1b"), *read("/")]
        return read(sequence[1], True) if re.fullmatch("\x1b[a-z]", sequence) else []


class GuardedApp(App[None]):
    """An app that outlives an error in a handler, a worker or a widget's drawing.

    Textual would remove the widget, or end with a traceback. Here `report` gets the error.
    """

    # None where there is no real one, as in tests.
    terminal: Terminal | None = None

    def __init__(self) -> None:
        super().__init__()
        # No widget has a tooltip, and each screen would mount a widget for them.
        self._disable_tooltips = True
        self._guard_handlers(self)

    def report(self, error: BaseException) -> None:
        raise NotImplementedError

    @property
    def has_started(self) -> bool:
        return self._is_mounted

    @property
    def is_holding_frames(self) -> bool:
        return bool(self._batch_count)

    def withdraw_toasts(self, matches: Callable[[Notification], bool]) -> None:
        for toast in list(filter(matches, self._notifications)):
            self._unnotify(toast)

    def use_256_colours(self) -> None:
        self.console._color_system = ColorSystem.EIGHT_BIT

    def panic(self, *messages: object) -> None:
        """End with status 1. Textual's reader calls this with a traceback, which is left out."""
        self._return_code = self._return_code or 1
        lost = "Porthole stopped: it could not read from the terminal."
        super().panic(*(message if isinstance(message, str) else lost for message in messages))

    def _handle_exception(self, error: Exception) -> None:
        self.report(error)

    def _build_driver(self, *args: Any, **options: Any) -> Driver:
        """Put our `Terminal` between Textual and the real one, in both directions."""
        driver = super()._build_driver(*args, **options)
        if file := getattr(driver, "_file", None):
            from textual.drivers import linux_driver

            vars(linux_driver).update(_KITTY_FLAGS, XTermParser=_Parser)
            terminal = self.terminal = Terminal(file, driver.write)
            vars(driver)["_file"] = terminal
            vars(linux_driver)["getincrementaldecoder"] = lambda _: lambda: terminal
        return driver

    def _register_child(
        self, parent: DOMNode, child: Widget, before: int | None, after: int | None
    ) -> None:
        if child not in self._registry:
            self._guard_handlers(child)
            self._guard_drawing(child)
        super()._register_child(parent, child, before, after)

    def _guard_handlers(self, node: MessagePump) -> None:
        dispatch = node._dispatch_message

        async def guarded(message: Message) -> None:
            try:
                await dispatch(message)
            except Exception as error:
                self.report(error)

        node._dispatch_message = guarded  # type: ignore[method-assign]

    def _guard_drawing(self, widget: Widget) -> None:
        draw = widget.render_lines

        def guarded(crop: Region) -> list[Strip]:
            try:
                return draw(crop)
            except Exception as error:
                self.report(error)
                return [Strip.blank(crop.width, widget.rich_style)] * crop.height

        widget.render_lines = guarded  # type: ignore[method-assign]


class LateToastsScreen(Screen[Result]):
    """A screen that gets its rack of toasts when asked, so that the first frame need not wait."""

    _has_toast_rack = False

    def _extend_compose(self, widgets: list[Widget]) -> None:
        pass

    def add_toast_rack(self) -> None:
        if self.is_mounted and not self._has_toast_rack:
            self._has_toast_rack = True
            added: list[Widget] = []
            super()._extend_compose(added)
            self.mount_all(added, before=0)


class FirstInFocusOrder:
    """Mixed into a widget, it takes the focus before its siblings, wherever it is drawn."""

    @property
    def _focus_sort_key(self) -> tuple[int, int]:
        return -1, -1


def bindings_of(node: DOMNode) -> Iterator[Binding]:
    """All of a node's bindings, with the user's own keys. Textual lists only the active ones."""
    bindings = node._bindings.copy()
    bindings.apply_keymap(node.app._keymap)
    return (binding for _, binding in bindings)


def has_styles(widget: Widget) -> bool:
    """Whether its component styles are there. They go as soon as it is removed."""
    return bool(widget._component_styles)
