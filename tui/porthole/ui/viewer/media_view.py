"""A result's images, with zoom, and its other media to save."""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

from textual import events
from textual.binding import BindingType
from textual.content import Content
from textual.strip import Strip
from textual.visual import Visual

from porthole.errors import PortholeError
from porthole.results.amounts import size
from porthole.results.content import Media
from porthole.text import one_line
from porthole.ui.keys import action, key_for
from porthole.ui.viewer.view import View
from porthole.ui.workers import restart

if TYPE_CHECKING:
    from PIL.Image import Image

    from porthole.ui.viewer.picture import Label

MOST_ZOOM = 32


def _decode(data: bytes) -> "tuple[Image, tuple[int, int], list[Label]]":
    from porthole.ui.viewer.picture import decode, labels_of

    picture = decode(data)
    return picture.image, picture.size, labels_of(picture)


class MediaView(View, can_focus=True):
    HELP = """An image is drawn with block characters: maximise the pane, or zoom, to read its text.
    A drag moves it. A plot that lists its words is drawn with them, and scrolls.
    Save writes the server's own bytes."""
    DEFAULT_CSS = "MediaView { height: 1fr; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        action("image.zoom-in", "plus,equals_sign", "zoom(1.5)", "Zoom", "Look closer", True),
        action("image.zoom-out", "minus", "zoom(0.66)", "Zoom out", "See more of the image"),
        action("image.next", "t", "next_media", "Next", "The next image or file", True),
        action("image.left", "left,h", "pan(-8, 0)", "Look left", "Move a zoomed image"),
        action("image.right", "right,l", "pan(8, 0)", "Look right", "Move a zoomed image"),
        action("image.up", "up,k", "pan(0, -3)", "Look up", "Scroll, or move a zoomed image"),
        action("image.down", "down,j", "pan(0, 3)", "Look down", "Scroll, or move a zoomed image"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._media: Sequence[Media] = ()
        self._number = 0
        self._image: Image | None = None
        self._facts = self._trouble = ""
        self._zoom = 1.0
        # The pixel in the middle of the view.
        self._centre = (0.0, 0.0)
        self._strips: list[Strip] = []
        self._labels: list[Label] = []
        # The first row in view of a plot that is drawn with its words.
        self._top = 0

    def show(self, media: Sequence[Media], number: int = 0) -> None:
        self._media, self._number, self._zoom = media, number, 1.0
        self._image, self._strips, self._facts, self._trouble = None, [], "", ""
        self._labels, self._top = [], 0
        self.workers.cancel_node(self)
        self.refresh()
        if media:
            self.suffix = media[number].suffix
            restart(self, "load", self._load)

    async def _load(self) -> None:
        item = self._media[self._number]
        try:
            self._image, size_in_pixels, self._labels = await asyncio.to_thread(_decode, item.data)
        except PortholeError as error:
            why = f" {error}" if item.mime.startswith("image/") else ""
            what = f"{one_line(item.mime)}, {size(len(item.data))}."
            self._trouble = one_line(
                f"{what}{why} Press {key_for(self, 'view.save')} to save it.", 400
            )
        else:
            self._facts = "{}×{}".format(*size_in_pixels)
            self._centre = (self._image.width / 2, self._image.height / 2)
        self.refresh_bindings()
        self._redraw()

    @property
    def hint(self) -> str:
        which = f"{self._number + 1}/{len(self._media)}" * (len(self._media) > 1)
        zoom = f"{self._zoom:.1f}×" * (self._zoom > 1)
        more = "↓ more" * (self._top < len(self._strips) - self.size.height)
        return " ".join(filter(None, [which, more or self._facts, zoom]))

    @property
    def _is_lettered(self) -> bool:
        return bool(self._labels) and self._zoom == 1

    def as_file(self) -> bytes:
        return self._media[self._number].data

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        match action:
            case "next_media":
                return len(self._media) > 1
            case "save":
                return bool(self._media)
        return action in ("zoom", "pan") and self._image is not None

    def action_next_media(self) -> None:
        self.show(self._media, (self._number + 1) % len(self._media))

    def action_zoom(self, factor: float) -> None:
        self._zoom = min(max(self._zoom * factor, 1), MOST_ZOOM)
        self._redraw()

    def action_pan(self, columns: int, rows: int) -> None:
        if self._is_lettered:
            self._show_from(self._top + rows)
        elif self._image:
            step = self._pixels_per_column(self._image)
            self._centre = (self._centre[0] + columns * step, self._centre[1] + 2 * rows * step)
            self._redraw()

    def _show_from(self, top: int) -> None:
        self._top = max(min(top, len(self._strips) - self.size.height), 0)
        self.post_message(self.Changed())
        self.refresh()

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if event.button == 1:
            self.action_pan(-event.delta_x, -event.delta_y)

    def on_mouse_scroll_up(self) -> None:
        self._wheel(-1)

    def on_mouse_scroll_down(self) -> None:
        self._wheel(1)

    def _wheel(self, step: int) -> None:
        if self._is_lettered:
            self.action_pan(0, 2 * step)
        else:
            self.action_zoom(0.8**step)

    def on_resize(self) -> None:
        self._redraw()

    def _pixels_per_column(self, image: "Image") -> float:
        """A cell is about twice as high as it is wide."""
        columns, rows = max(self.size.width, 1), max(self.size.height, 1)
        return max(image.width / columns, image.height / rows / 2) / self._zoom

    def _redraw(self) -> None:
        self.post_message(self.Changed())
        self.refresh()
        if self._image and self.size:
            restart(self, "draw", self._draw)

    async def _draw(self) -> None:
        from porthole.ui.viewer.picture import lettered

        if not (image := self._image):
            return
        if self._is_lettered:
            self._strips = await asyncio.to_thread(lettered, image, self._labels, *self.size)
        else:
            self._strips = await self._part_in_view(image)
        self._show_from(self._top)

    async def _part_in_view(self, image: "Image") -> list[Strip]:
        from porthole.ui.viewer.picture import strips

        step = self._pixels_per_column(image)
        width = min(self.size.width * step, image.width)
        height = min(self.size.height * step * 2, image.height)
        left = min(max(self._centre[0] - width / 2, 0), image.width - width)
        top = min(max(self._centre[1] - height / 2, 0), image.height - height)
        self._centre = (left + width / 2, top + height / 2)
        box = (left, top, min(left + width, image.width), min(top + height, image.height))
        cells = max(round(width / step), 1), max(round(height / step / 2), 1)
        return await asyncio.to_thread(strips, image, box, *cells)

    def render_line(self, y: int) -> Strip:
        width, style, lines = self.size.width, self.visual_style, self._strips[self._top :]
        if self._trouble:
            lines = Visual.to_strips(self, Content(self._trouble), width, None, style)
        if y >= len(lines):
            return Strip.blank(width, style.rich_style)
        margin = 0 if self._trouble else max(width - lines[y].cell_length, 0) // 2
        line = Strip.join([Strip.blank(margin, style.rich_style), lines[y]])
        return line.adjust_cell_length(width, style.rich_style)
