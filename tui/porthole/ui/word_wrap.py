"""Break raw text of any length into rows, on demand. Short styled text uses `Content.wrap`.

A place is an offset, so the text is never read as a whole.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import lru_cache

from rich.cells import cell_len
from textual.cache import LRUCache

from porthole.text import visible

TAB = 8
# Wrapping starts afresh at a line break about this many rows apart, or inside a longer line.
ROWS_IN_BLOCK = 100
# Turns the symbol before it into an emoji. Terminals disagree on its width, so it is left out.
EMOJI_STYLE = "\ufe0f"

Row = tuple[int, int]
# From a character and its column to what is drawn for it, and how many cells that takes.
Glyph = Callable[[str, int], tuple[str, int]]


@lru_cache(maxsize=8192)
def _glyph(character: str) -> tuple[str, int]:
    shown = "" if character == EMOJI_STYLE else visible(character)
    return shown, cell_len(shown)


def glyph(character: str, column: int) -> tuple[str, int]:
    if character == "\t":
        return " " * (TAB - column % TAB), TAB - column % TAB
    return _glyph(character)


def glyphs(text: str) -> Iterator[tuple[str, int]]:
    column = 0
    for character in text:
        shown, cells = glyph(character, column)
        column += cells
        yield shown, cells


def is_plain(text: str) -> bool:
    return text.isascii() and text.isprintable()


def rows_of_line(
    text: str, start: int, stop: int, width: int, draw: Glyph = glyph
) -> Iterator[Row]:
    """Break a line between words. A space that would not fit is left hanging over the edge."""
    while (end := _fitting(text, start, stop, width, draw)) < stop:
        end = text.rfind(" ", (start + end) // 2, end + 1) + 1 or end
        if end == stop:
            break
        yield start, end
        start = end
    yield start, stop


def _fitting(text: str, start: int, stop: int, width: int, draw: Glyph) -> int:
    """Where a row that starts here has to end."""
    if is_plain(text[start : min(stop, start + width + 1)]):
        return min(stop, start + width)
    column = 0
    # Combining marks take no room, so a row also ends after a number of characters.
    last = min(stop, start + 4 * width)
    for offset in range(start, last):
        column += draw(text[offset], column)[1]
        if column > width:
            return max(offset, start + 1)
    return last


class Wrapped:
    """A text at one width. Its rows are worked out a block at a time."""

    def __init__(self, text: str, width: int) -> None:
        self.text = text
        self.width = max(width, 1)
        self._block_length = self.width * ROWS_IN_BLOCK
        self._blocks: LRUCache[int, list[Row]] = LRUCache(16)

    def rows(self, offset: int, count: int) -> list[Row]:
        """The row that holds the offset, and those after it."""
        block, index = self._locate(offset)
        found = self._block(block)[index : index + count]
        while len(found) < count and self._boundary(block + 1) < len(self.text):
            block += 1
            found += self._block(block)[: count - len(found)]
        return found

    def step(self, offset: int, count: int) -> int:
        """The start of the row that lies so many rows below the offset, or above it."""
        if not self.text:
            return 0
        if count >= 0:
            return self.rows(offset, count + 1)[-1][0]
        block, index = self._locate(offset)
        index += count
        while index < 0 and block:
            block -= 1
            index += len(self._block(block))
        return self._block(block)[max(index, 0)][0]

    def _locate(self, offset: int) -> tuple[int, int]:
        offset = max(min(offset, len(self.text) - 1), 0)
        block = offset // self._block_length
        block -= offset < self._boundary(block)
        return block, max(bisect_right(self._block(block), (offset, len(self.text))) - 1, 0)

    def _boundary(self, block: int) -> int:
        at = block * self._block_length
        if not 0 < at < len(self.text):
            return min(at, len(self.text))
        line = self.text.find("\n", at - 1, at - 1 + self._block_length) + 1
        return line or self.text.find(" ", at - 1, at - 1 + self.width) + 1 or at

    def _block(self, block: int) -> list[Row]:
        if (rows := self._blocks.get(block)) is None:
            start, end = self._boundary(block), self._boundary(block + 1)
            rows = self._blocks[block] = []
            while start < end:
                stop = self.text.find("\n", start, end)
                stop = end if stop < 0 else stop
                crlf = stop > start and self.text.startswith("\r\n", stop - 1)
                rows += rows_of_line(self.text, start, stop - crlf, self.width)
                start = stop + 1
        return rows
