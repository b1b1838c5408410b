"""A result's images, with zoom, and its other media to save."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar

from textual import events
from textual.binding import BindingType
from textual.content import Content
from textual.geometry import Region
from textual.strip import Strip
from textual.visual import Visual

from porthole.errors import PortholeError
from porthole.results.amounts import size
from porthole.results.content import Media
from porthole.results.result import ParsedResult
from porthole.text import one_line, visible
from porthole.ui.keys import action, key_for
from porthole.ui.textual_internals import GuardedApp
from porthole.ui.viewer.view import Fit, View, ViewKind
from porthole.ui.workers import restart

if TYPE_CHECKING:
    from PIL.Image import Image

    from porthole.ui.viewer.graphics import Pixels
    from porthole.ui.viewer.picture import Box, Label

MOST_ZOOM = 32
# In pixels, a plot's own words can be read down to this share of its size.
LEGIBLE = 0.6


def _decode(data: bytes) -> "tuple[Image, tuple[int, int], list[Label]]":
    from porthole.ui.viewer.picture import decode, labels_of

    picture = decode(data)
    return picture.image, picture.size, labels_of(picture)


class MediaView(View, can_focus=True):
    HELP = """An image is drawn in pixels where the terminal can, and otherwise in block characters.
    Maximise the pane, or zoom, to read its text. A drag moves it. A plot that lists its words is
    drawn with them where its own would be too small. Save writes the server's own bytes."""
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
        self._pixels: Pixels | None = None

    def on_unmount(self) -> None:
        if self._pixels:
            self._pixels.close()

    def present(self, form: Sequence[Media], result: ParsedResult) -> None:
        self.show(form)

    def clear(self) -> None:
        self.show([])

    def show(self, media: Sequence[Media], number: int = 0) -> None:
        self._media, self._number, self._zoom = media, number, 1.0
        self._image, self._strips, self._facts, self._trouble = None, [], "", ""
        self._labels, self._top = [], 0
        if self._pixels:
            self._pixels.show("")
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
            if item.mime.startswith("text/"):
                self._trouble += f"\n\n{visible(item.data[:4000].decode(errors='replace'))}"
        else:
            await self._find_graphics()
            self._facts = "{}×{}".format(*size_in_pixels)
            self._centre = (self._image.width / 2, self._image.height / 2)
        self.refresh_bindings()
        self._redraw()

    async def _find_graphics(self) -> None:
        terminal = self.app.terminal if isinstance(self.app, GuardedApp) else None
        if terminal and not self._pixels and (graphics := await terminal.graphics()):
            from porthole.ui.viewer.graphics import Pixels

            self._pixels = Pixels(self, terminal, graphics)

    @property
    def hint(self) -> str:
        which = f"{self._number + 1}/{len(self._media)}" * (len(self._media) > 1)
        zoom = f"{self._zoom:.1f}×" * (self._zoom > 1)
        more = "↓ more" * (self._top < len(self._strips) - self.size.height)
        return " ".join(filter(None, [which, more or self._facts, zoom]))

    @property
    def _is_lettered(self) -> bool:
        if not (self._image and self._labels and self._zoom == 1):
            return False
        return not self._pixels or self._cell[0] / self._pixels_per_column(self._image) < LEGIBLE

    @property
    def _cell(self) -> tuple[int, int]:
        """The width and height of a character cell. Without a figure, it is twice as high."""
        return self._pixels.graphics.cell if self._pixels else (1, 2)

    @property
    def _aspect(self) -> float:
        return self._cell[1] / self._cell[0]

    def as_file(self) -> bytes:
        return self._media[self._number].data

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        match action:
            case "next_media":
                return len(self._media) > 1
            case "save" | "open_outside":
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
            x, y = self._centre
            self._centre = (x + columns * step, y + rows * step * self._aspect)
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
        if self._pixels:
            # It was made for the old size, and could cover other panes.
            self._pixels.show("")
        self._redraw()

    def _pixels_per_column(self, image: "Image") -> float:
        """How many of the image's pixels lie across one cell."""
        columns, rows = max(self.size.width, 1), max(self.size.height, 1)
        fitted = max(image.width / columns, image.height / rows / self._aspect)
        # Real pixels are enlarged only by zooming.
        return (max(fitted, self._cell[0]) if self._pixels else fitted) / self._zoom

    def _redraw(self) -> None:
        self.post_message(self.Changed())
        self.refresh()
        if self._image and self.size:
            restart(self, "draw", self._draw)

    async def _draw(self) -> None:
        from porthole.ui.viewer.picture import lettered, strips

        if not (image := self._image):
            return
        box, (columns, rows) = self._part_in_view(image)
        drawn, margin = "", 0
        if self._is_lettered:
            self._strips = await asyncio.to_thread(lettered, image, self._labels, *self.size)
        elif self._pixels:
            drawn = await asyncio.to_thread(self._pixels.encode, image, box, columns, rows)
            self._strips, margin = [], int(self.size.width - columns) // 2
        else:
            cells = max(round(columns), 1), max(round(rows), 1)
            self._strips = await asyncio.to_thread(strips, image, box, *cells)
        if self._pixels:
            self._pixels.show(drawn, margin)
        self._show_from(self._top)

    def _part_in_view(self, image: "Image") -> tuple["Box", tuple[float, float]]:
        """The part of the image that the view holds, and the columns and rows that it fills."""
        across = self._pixels_per_column(image)
        down = across * self._aspect
        width = min(self.size.width * across, image.width)
        height = min(self.size.height * down, image.height)
        left = min(max(self._centre[0] - width / 2, 0), image.width - width)
        top = min(max(self._centre[1] - height / 2, 0), image.height - height)
        self._centre = (left + width / 2, top + height / 2)
        box = (left, top, min(left + width, image.width), min(top + height, image.height))
        return box, (width / across, height / down)

    def render_lines(self, crop: Region) -> list[Strip]:
        if self._pixels:
            self._pixels.overwritten = True
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        width, style, lines = self.size.width, self.visual_style, self._strips[self._top :]
        if self._trouble:
            lines = Visual.to_strips(self, Content(self._trouble), width, None, style)
        if y >= len(lines):
            return Strip.blank(width, style.rich_style)
        margin = 0 if self._trouble else max(width - lines[y].cell_length, 0) // 2
        line = Strip.join([Strip.blank(margin, style.rich_style), lines[y]])
        return line.adjust_cell_length(width, style.rich_style)


def _has_pictures(result: ParsedResult) -> bool:
    return any(mime.startswith("image/") for mime in result.mimes) or bool(result.picture_files)


def _fit(result: ParsedResult) -> Fit:
    drawn = any(mime.startswith("image/") and "svg" not in mime for mime in result.mimes)
    return Fit.BEST if drawn else Fit(_has_pictures(result))


def _fit_of_files(result: ParsedResult) -> Fit:
    if not result.mimes or _has_pictures(result):
        return Fit.NONE
    return Fit.POSSIBLE if result.texts else Fit.GOOD


IMAGE = ViewKind(
    "Image",
    "5",
    "Its pictures, and those that it names on this machine",
    MediaView,
    fit=_fit,
    read=lambda result: result.media,
    otherwise="Its data cannot be read.",
    is_quick=lambda _: False,
)
FILE = replace(IMAGE, name="File", help="Its sound or binary data, to save", fit=_fit_of_files)
