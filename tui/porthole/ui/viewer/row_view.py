"""A view made of one-line rows with a cursor: the base of the tree, the table and the charts."""

import asyncio
from typing import ClassVar, Generic, TypeVar

from textual.binding import BindingType
from textual.content import Content
from textual.widget import Widget

from porthole.ui.keys import action
from porthole.ui.rows import RowList
from porthole.ui.viewer.text_view import ReaderScreen
from porthole.ui.viewer.view import View, value_text

Row = TypeVar("Row")


class RowView(View, Generic[Row]):
    DEFAULT_CSS = "RowView RowList { height: 1fr; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        action("value.pick", "enter", "pick", "Use", "Put this value into a form"),
        action("value.read", "space", "read", "Read value", "Show all of this value"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.row_list: RowList[Row] = RowList(self.draw, key=lambda row: row)

    @property
    def body(self) -> Widget:
        return self.row_list

    @property
    def value_name(self) -> str:
        raise NotImplementedError

    def draw(self, row: Row, width: int) -> Content:
        raise NotImplementedError

    async def action_read(self) -> None:
        text = await asyncio.to_thread(value_text, self.values()[0])
        self.app.push_screen(ReaderScreen(self.value_name, text))

    def on_row_list_highlighted(self, message: RowList.Highlighted) -> None:
        message.stop()
        self.post_message(self.Changed())

    def on_row_list_chosen(self, message: RowList.Chosen) -> None:
        message.stop()
        if self.check_action("pick", ()):
            self.action_pick()
