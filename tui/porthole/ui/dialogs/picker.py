"""A dialog with a list that narrows as the user types."""

from collections.abc import Callable, Hashable, Iterable
from typing import ClassVar, TypeVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Input, Static

from porthole.ui.dialog import Dialog
from porthole.ui.rows import RowList

Item = TypeVar("Item")


class Picker(Dialog[Item]):
    """Enter or a double click answers with the row under the cursor."""

    HELP = """Type to narrow the list. Up and Down choose a row, and Enter or a double click takes
    it."""
    AUTO_FOCUS = "Input"
    DEFAULT_CSS = """
    Picker {
        #body { overflow: hidden; }
        RowList { height: 42vh; }
        #note { color: $text-muted; margin: 1 0; }
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down", "rows('move(1)')", show=False),
        Binding("up", "rows('move(-1)')", show=False),
        Binding("pagedown", "rows('page(1)')", show=False),
        Binding("pageup", "rows('page(-1)')", show=False),
    ]

    def __init__(
        self,
        title: str,
        accept: str,
        items: Iterable[Item],
        note: str,
        cancel: str = "Cancel",
        key: Callable[[Item], Hashable] = id,
    ) -> None:
        super().__init__(title, accept, cancel)
        self.items = list(items)
        self.field = Input(placeholder="Filter", compact=True)
        self.rows: RowList[Item] = RowList(self.draw, key=key, empty="Nothing matches.")
        self.rows.can_focus = False
        self.rows.set_reactive(Widget.auto_links, False)
        self.note = Static(Content(note), id="note")
        self.note.set_reactive(Widget.auto_links, False)

    def draw(self, item: Item, width: int) -> Content:
        raise NotImplementedError

    def words_of(self, item: Item) -> str:
        return str(item)

    def matching(self, typed: str) -> list[Item]:
        found = self.items
        for word in typed.casefold().split():
            found = [item for item in found if word in self.words_of(item).casefold()]
        return found

    def body(self) -> ComposeResult:
        yield from (self.field, self.rows, self.note)

    def on_mount(self) -> None:
        self.fill()

    def fill(self) -> None:
        """The list is no taller than all its rows need, and keeps that height as it narrows."""
        self.rows.styles.max_height = max(len(self.matching("")), 3)
        self.narrow()

    def on_input_changed(self) -> None:
        self.narrow()

    def narrow(self) -> None:
        self.rows.set_rows(self.matching(self.field.value), 0)

    async def on_row_list_chosen(self) -> None:
        await self.accept()

    async def action_rows(self, action: str) -> None:
        await self.rows.run_action(action)

    async def accept(self) -> None:
        if self.rows.current is not None:
            self.dismiss(self.rows.current)
