"""Scroll by wheel, key and bar through content that is laid out only where it is in view."""

from typing import Any, ClassVar, Generic, Protocol, TypeVar

from textual import events
from textual.message import Message
from textual.style import Style
from textual.widget import Widget

WHEEL_ROWS = 2


class _Ordered(Protocol):
    def __lt__(self, other: Any, /) -> bool: ...


Place = TypeVar("Place", bound=_Ordered)


class Scroller(Widget, Generic[Place]):
    """A widget that scrolls from place to place in its content, with a bar in its last column.

    It draws the bar itself, since it does not know the content's height. With `FOLLOWS`, the
    view keeps to the end until the user scrolls away, and again once they come back.
    """

    FOLLOWS: ClassVar[bool] = False

    # A place in the first row in view.
    top: Place
    following = False
    _dragging_bar = False

    class Moved(Message):
        """It has begun or ceased to follow the end."""

    @property
    def last_top(self) -> Place:
        """The top of the view when the end is at its bottom."""
        raise NotImplementedError

    def stepped(self, place: Place, count: int) -> Place:
        """The start of the row that lies so many rows below a place, or above it."""
        raise NotImplementedError

    def amount_above(self, place: Place) -> int:
        """How much content is before a place: rows, unless `amount_in_view` is in another unit."""
        raise NotImplementedError

    def place_at(self, amount: int) -> Place:
        raise NotImplementedError

    def redraw(self) -> None:
        self.refresh()

    @property
    def page_height(self) -> int:
        return max(self.size.height, 1)

    @property
    def amount_in_view(self) -> int:
        return self.page_height

    @property
    def top_in_view(self) -> Place:
        return self.last_top if self.following else min(self.top, self.last_top)

    def go_to(self, place: Place) -> bool:
        """Put a place at the top, as far as the end allows. Returns whether the view moved."""
        before, last = self.top_in_view, self.last_top
        self.top = min(place, last)
        following = self.FOLLOWS and self.top == last
        if following != self.following:
            self.following = following
            self.post_message(self.Moved().set_sender(self))
        self.redraw()
        return self.top != before

    def scroll_rows(self, count: int) -> bool:
        return self.go_to(self.stepped(self.top_in_view, count))

    def page(self, count: int) -> None:
        self.scroll_rows(count * max(self.page_height - 1, 1))

    def follow(self) -> None:
        self.go_to(self.last_top)

    def thumb_rows(self) -> range:
        """The rows of the bar's thumb. There are none if everything is in view."""
        height, shown = self.page_height, self.amount_in_view
        if not (hidden := self.amount_above(self.last_top)):
            return range(0)
        length = max(height * shown // (hidden + shown), 1)
        first = round((height - length) * self.amount_above(self.top_in_view) / hidden)
        return range(first, first + length)

    def bar_style(self, is_thumb: bool) -> Style:
        styles = self.styles
        return Style(background=styles.scrollbar_color if is_thumb else styles.scrollbar_background)

    def is_on_bar(self, event: events.MouseEvent) -> bool:
        place = event.get_content_offset(self)
        return place is not None and place.x == self.size.width - 1 and place.y < self.page_height

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        event.stop(self.scroll_rows(WHEEL_ROWS))

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        event.stop(self.scroll_rows(-WHEEL_ROWS))

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if event.button == 1 and self.is_on_bar(event):
            self._dragging_bar = True
            self.capture_mouse()
            self._drag_bar(event)

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self._dragging_bar:
            self._drag_bar(event)

    def on_mouse_up(self) -> None:
        if self._dragging_bar:
            self._dragging_bar = False
            self.release_mouse()

    def _drag_bar(self, event: events.MouseEvent) -> None:
        rows = max(self.page_height - 1, 1)
        y = min(max(event.get_content_offset_capture(self).y, 0), rows)
        self.go_to(self.place_at(self.amount_above(self.last_top) * y // rows))
