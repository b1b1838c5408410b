"""A result's images, with zoom, and its other media to save."""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

from textual import events, on, work
from textual.binding import BindingType
from textual.content import Content
from textual.geometry import Region
from textual.strip import Strip
from textual.visual import Visual

from porthole.errors import PortholeError
from porthole.results.amounts import size
from porthole.results.content import Media
from porthole.text import one_line, visible
from porthole.ui.keys import action, key_for
from porthole.ui.textual_internals import GuardedApp
from porthole.ui.viewer.view import View

if TYPE_CHECKING:
    from porthole.ui.viewer.graphics import Pixels
    from porthole.ui.viewer.picture import Box, Picture

MOST_ZOOM = 32
# In pixels, a plot's own words can be read down to this share of its size.
LEGIBLE = 0.6


def _decode(data: bytes) -> "Picture":
    """For a thread, since the import takes several frames."""
    from porthole.ui.viewer.picture import decode

    return decode(data)


class MediaView(View, can_focus=True):
    HELP = """An image is drawn in pixels where the terminal can, and otherwise in block characters.
    Maximise the pane, or zoom, to read its text. A drag moves it. A plot that lists its words is
    drawn with them where its own would be too small. Save writes the server's own bytes."""
    BINDINGS: ClassVar[list[BindingType]] = [
        action("image.zoom-in", "plus,equals_sign", "zoom(1.5)", "Zoom", "Look closer", True),
        action("image.zoom-out", "minus", "zoom(0.66)", "Zoom out", "See more of the image"),
        action("image.next", "t", "next_media", "Next", "The next image or file", True),
        action("image.left", "left,h", "pan(-8, 0)", "Look left", "Move a zoomed image"),
        action("image.right", "right,l", "pan(8, 0)", "Look right", "Move a zoomed image"),
        action("image.up", "up,k", "pan(0, -3)", "Look up", "Scroll, or move a zoomed image"),
        action("image.down", "down,j", "pan(0, 3)", "Look down", "Scroll, or move a zoomed image"),
    ]

    OTHERWISE = "Its data cannot be read."

    _media: Sequence[Media] = ()
    _number = 0
    _picture: "Picture | None" = None
    _trouble = ""
    _zoom = 1.0
    # The pixel in the middle of the view.
    _centre = (0.0, 0.0)
    _strips: Sequence[Strip] = ()
    # The first row in view of a plot that is drawn with its words.
    _top = 0
    _pixels: "Pixels | None" = None

    def on_unmount(self) -> None:
        if self._pixels:
            self._pixels.close()

    def show(self, media: Sequence[Media] = (), number: int = 0) -> None:
        self._media, self._number, self._zoom = media, number, 1.0
        self._picture, self._strips, self._trouble, self._top = None, [], "", 0
        if self._pixels:
            self._pixels.show("")
        self.workers.cancel_node(self)
        self.refresh()
        if media:
            self.suffix = media[number].suffix
            self._load()

    @work
    async def _load(self) -> None:
        item = self._media[self._number]
        try:
            picture = self._picture = await asyncio.to_thread(_decode, item.data)
        except PortholeError as error:
            why = f" {error}" if item.mime.startswith("image/") else ""
            what = f"{one_line(item.mime)}, {size(len(item.data))}.{why}"
            self._trouble = one_line(f"{what} Press {key_for(self, 'view.save')} to save it.", 400)
            if item.mime.startswith("text/"):
                self._trouble += f"\n\n{visible(item.data[:4000].decode(errors='replace'))}"
        else:
            self._centre = (picture.image.width / 2, picture.image.height / 2)
            terminal = self.app.terminal if isinstance(self.app, GuardedApp) else None
            if terminal and not self._pixels and (graphics := await terminal.graphics()):
                from porthole.ui.viewer.graphics import Pixels

                self._pixels = Pixels(self, terminal, graphics)
        self.refresh_bindings()
        self._redraw()

    @property
    def hint(self) -> str:
        which = f"{self._number + 1}/{len(self._media)}" * (len(self._media) > 1)
        zoom = f"{self._zoom:.1f}×" * (self._zoom > 1)
        more = "↓ more" * (self._top < len(self._strips) - self.size.height)
        pixels = "{}×{}".format(*self._picture.size) if self._picture else ""
        return " ".join(filter(None, [which, more or pixels, zoom]))

    @property
    def _is_lettered(self) -> bool:
        if not (self._picture and self._picture.labels and self._zoom == 1):
            return False
        return not self._pixels or self._cell[0] / self._scale(self._picture)[0] < LEGIBLE

    @property
    def _cell(self) -> tuple[int, int]:
        """The width and height of a character cell. Without a figure, it is twice as high."""
        return self._pixels.graphics.cell if self._pixels else (1, 2)

    def as_file(self) -> bytes:
        return self._media[self._number].data

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        match action:
            case "next_media":
                return len(self._media) > 1
            case "save" | "open_outside":
                return bool(self._media)
        return action in ("zoom", "pan") and self._picture is not None

    def action_next_media(self) -> None:
        self.show(self._media, (self._number + 1) % len(self._media))

    def action_zoom(self, factor: float) -> None:
        self._zoom = min(max(self._zoom * factor, 1), MOST_ZOOM)
        self._redraw()

    def action_pan(self, columns: int, rows: int) -> None:
        if self._is_lettered:
            self._show_from(self._top + rows)
        elif self._picture:
            (x, y), (across, down) = self._centre, self._scale(self._picture)
            self._centre = (x + columns * across, y + rows * down)
            self._redraw()

    def _show_from(self, top: int) -> None:
        self._top = max(min(top, len(self._strips) - self.size.height), 0)
        self.post_message(self.Changed())
        self.refresh()

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if event.button == 1:
            self.action_pan(-event.delta_x, -event.delta_y)

    @on(events.MouseScrollUp)
    @on(events.MouseScrollDown)
    def _wheel(self, event: events.MouseEvent) -> None:
        step = 1 if isinstance(event, events.MouseScrollDown) else -1
        if self._is_lettered:
            self.action_pan(0, 2 * step)
        else:
            self.action_zoom(0.8**step)

    def on_resize(self) -> None:
        if self._pixels:
            # It was made for the old size, and could cover other panes.
            self._pixels.show("")
        self._redraw()

    def _scale(self, picture: "Picture") -> tuple[float, float]:
        """How many of the image's pixels lie across one cell, and down it."""
        (width, height), aspect = picture.image.size, self._cell[1] / self._cell[0]
        fitted = max(width / max(self.size.width, 1), height / max(self.size.height, 1) / aspect)
        # Real pixels are enlarged only by zooming.
        across = (max(fitted, self._cell[0]) if self._pixels else fitted) / self._zoom
        return across, across * aspect

    def _redraw(self) -> None:
        self.post_message(self.Changed())
        self.refresh()
        if self._picture and self.size:
            self._draw(self._picture)

    @work(group="draw", exclusive=True, description="draw")
    async def _draw(self, picture: "Picture") -> None:
        from porthole.ui.viewer.picture import lettered, strips

        box, (columns, rows) = self._part_in_view(picture)
        image, drawn, margin = picture.image, "", 0
        if self._is_lettered:
            self._strips = await asyncio.to_thread(lettered, image, picture.labels, *self.size)
        elif self._pixels:
            drawn = await asyncio.to_thread(self._pixels.encode, image, box, columns, rows)
            self._strips, margin = [], int(self.size.width - columns) // 2
        else:
            cells = max(round(columns), 1), max(round(rows), 1)
            self._strips = await asyncio.to_thread(strips, image, box, *cells)
        if self._pixels:
            self._pixels.show(drawn, margin)
        self._show_from(self._top)

    def _part_in_view(self, picture: "Picture") -> tuple["Box", tuple[float, float]]:
        """The part of the image that the view holds, and the columns and rows that it fills."""
        image, (across, down) = picture.image, self._scale(picture)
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
