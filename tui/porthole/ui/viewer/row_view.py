"""A view made of one-line rows with a cursor: the base of the tree, the table and the charts."""

import asyncio
from collections.abc import Iterator
from typing import ClassVar, Generic, TypeVar

from textual.binding import BindingType
from textual.content import Content
from textual.widget import Widget

from porthole.ui.keys import action
from porthole.ui.rows import RowList
from porthole.ui.viewer import search
from porthole.ui.viewer.view import View, value_text

Row = TypeVar("Row")
# Where a value is. Places sort in the order in which they are shown.
Place = tuple[int, ...]


class RowView(View, Generic[Row]):
    DEFAULT_CSS = "RowView { height: 1fr; RowList { height: 1fr; } }"
    BINDINGS: ClassVar[list[BindingType]] = [
        action("value.pick", "enter", "pick", "Use", "Put this value into a form"),
        action("value.read", "space", "read", "Read value", "Show all of this value"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.row_list: RowList[Row] = RowList(self.draw, key=lambda row: row)
        self._matches: tuple[str, list[Place]] = ("", [])

    @property
    def body(self) -> Widget:
        return self.row_list

    @property
    def place(self) -> Place:
        """Where the cursor is."""
        raise NotImplementedError

    @property
    def value_name(self) -> str:
        raise NotImplementedError

    def draw(self, row: Row, width: int) -> Content:
        raise NotImplementedError

    def scan(self, needle: str) -> Iterator[Place | None]:
        """Each matching place in order, and None now and then between them."""
        raise NotImplementedError

    def reveal(self, place: Place) -> None:
        raise NotImplementedError

    def forget_search(self) -> None:
        self._matches = ("", [])
        self.action_end_search()

    async def seek(self, step: int) -> None:
        needle = self.needle
        if self._matches[0] != needle:
            self.report("…")
            self._matches = needle, await search.gather(self.scan(needle))
        matches, here, index = self._matches[1], self.place, 0
        if matches:
            before = sum(place < here for place in matches)
            index = (before + (here in matches if step > 0 else step)) % len(matches)
            self.reveal(matches[index])
        self.report(search.tally(index, len(matches), len(matches) == search.MOST_MATCHES))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return super().check_action("pick" if action == "read" else action, parameters)

    async def action_read(self) -> None:
        from porthole.ui.viewer.reader import ReaderScreen

        text = await asyncio.to_thread(value_text, self.values()[0])
        self.app.push_screen(ReaderScreen(self.value_name, text))

    def on_row_list_highlighted(self, message: RowList.Highlighted) -> None:
        message.stop()
        self.post_message(self.Changed())

    def on_row_list_chosen(self, message: RowList.Chosen) -> None:
        message.stop()
        if self.has_value:
            self.action_pick()
