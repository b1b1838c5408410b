"""The menu beside a form's row, and what it offers for a field. Typing narrows it."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar, NamedTuple

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.geometry import Region

from porthole.text import one_line
from porthole.ui.dialog import Overlay
from porthole.ui.form.draft import Draft
from porthole.ui.form.field_row import choice_label
from porthole.ui.form.fields import UNSET, Field
from porthole.ui.form.input_modes import InputMode
from porthole.ui.rows import RowList
from porthole.ui.verdicts import MUTED

MAX_HEIGHT = 12


class MenuItem(NamedTuple):
    label: str
    action: Callable[[], object]
    current: bool = False
    # A value to choose, and not a command.
    is_value: bool = True


def _draw(option: MenuItem, width: int) -> Content:
    sign = "●" if option.current else "○" if option.is_value else "›"
    return Content.styled(f" {sign} {option.label}", "" if option.is_value else MUTED)


class _MenuItems(RowList[MenuItem]):
    def check_consume_key(self, key: str, character: str | None) -> bool:
        return character is not None and character.isprintable()


class Popup(Overlay[Callable[[], object] | None]):
    HELP = "Type to narrow the list. Enter or a click chooses."
    AUTO_FOCUS = "RowList"
    DEFAULT_CSS = """
    Popup {
        background: transparent;
        RowList { background: $surface; border: round $primary; constrain: inside inside; }
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss", "Close", id="menu.close", tooltip="Close the menu")
    ]

    def __init__(self, options: list[MenuItem], beside: Region) -> None:
        super().__init__()
        self._options = options
        self._filter = ""
        self._list = _MenuItems(_draw, empty=" No match")
        self._list.styles.offset = (max(beside.x - 1, 0), beside.y + 1)
        self._list.styles.width = min(max(len(option.label) for option in options) + 8, 60)
        self._list.styles.height = min(len(options), MAX_HEIGHT) + 2

    def compose(self) -> ComposeResult:
        yield self._list

    def on_mount(self) -> None:
        current = (at for at, option in enumerate(self._options) if option.current)
        self._list.set_rows(self._options, next(current, 0))

    def on_key(self, event: events.Key) -> None:
        if event.is_printable and event.character:
            self._filter += event.character.lower()
        elif event.key == "backspace":
            self._filter = self._filter[:-1]
        else:
            return
        event.stop()
        found = [option for option in self._options if self._filter in option.label.lower()]
        found.sort(key=lambda option: not option.label.lower().startswith(self._filter))
        self._list.border_title = Content(self._filter)
        self._list.set_rows(found, 0)

    def on_row_list_chosen(self, event: RowList.Chosen) -> None:
        self.dismiss(event.row.action)

    def on_click(self, event: events.Click) -> None:
        if self._list.content_region.contains_point(event.screen_offset):
            self._list.action_choose()
        else:
            self.dismiss(None)


def _switch(field: Field, mode: InputMode) -> None:
    field.switch(mode, UNSET if field.blank else Draft(field).value)
    field.unfold()


def _empty(field: Field) -> None:
    field.switch(field.mode)
    field.kept = True


def field_menu(field: Field, expand: Callable[[], None]) -> list[MenuItem]:
    """A field's menu: its choices, its other types, and what can be done with it."""
    mode, position = field.mode, field.position
    options = [
        MenuItem(choice_label(field, choice), partial(field.choose, choice), at == position)
        for at, choice in enumerate(mode.choices)
    ]
    for other in field.modes:
        if other is not mode:
            is_null = other.choices == [None]
            label = "null" if is_null else f"as {one_line(other.label, 60)}"
            options.append(MenuItem(label, partial(_switch, field, other), is_value=is_null))
    commands: dict[str, Callable[[], object]] = {}
    if mode.is_typed:
        commands["edit in a larger box"] = expand
    if field.parent and (mode.is_group or mode.takes_text):
        commands["send it empty"] = partial(_empty, field)
    if field.removable and field.key is not None:
        commands["rename"] = partial(setattr, field, "naming", True)
    if field.parent:
        word = "remove" if field.removable else "clear" if field.required else "leave it out"
        commands[word] = field.remove
    return options + [MenuItem(label, run, is_value=False) for label, run in commands.items()]
