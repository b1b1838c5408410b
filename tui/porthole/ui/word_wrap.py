"""Break raw text of any length into rows, on demand. Short styled text uses `Content.wrap`.

A place is an offset, so the text is never read as a whole.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import lru_cache
from operator import itemgetter
from typing import Any, Generic, TypeVar

from rich.cells import cell_len
from textual.cache import LRUCache

from porthole.text import visible

TAB = 8
# Wrapping starts afresh at a line break about this many rows apart, or inside a longer line.
ROWS_IN_BLOCK = 100
# Turns the symbol before it into an emoji. Terminals disagree on its width, so it is left out.
EMOJI_STYLE = "\ufe0f"

Row = tuple[int, int]
Part = TypeVar("Part", bound=tuple[Any, ...])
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


class Blocks(Generic[Part]):
    """A text that is read a block at a time, into rows or other parts that start with an offset."""

    def __init__(self, text: str, block_length: int) -> None:
        self.text, self.block_length = text, block_length
        self._blocks: LRUCache[int, list[Part]] = LRUCache(16)

    def read(self, start: int, end: int) -> list[Part]:
        raise NotImplementedError

    def cut(self, at: int) -> int:
        """Where to cut near here, so that blocks stand alone: between paragraphs, or else lines."""
        near = self.text[at : at + self.block_length // 2]
        found = re.search(r"\n\r?\n(?=\S)", near) or re.search("\n", near)
        return at + (found.end() if found else 0)

    def start_of(self, number: int) -> int:
        at = number * self.block_length
        return self.cut(at) if 0 < at < len(self.text) else min(at, len(self.text))

    def number_at(self, offset: float) -> int:
        offset = max(min(int(offset), len(self.text) - 1), 0)
        number = offset // self.block_length
        return number - (offset < self.start_of(number))

    def block(self, number: int) -> list[Part]:
        if (parts := self._blocks.get(number)) is None:
            parts = self._blocks[number] = self.read(*map(self.start_of, (number, number + 1)))
        return parts

    def rows(self, offset: float, count: int) -> list[Part]:
        """The row that holds the offset, and those after it."""
        number, index = self._locate(offset)
        found = self.block(number)[index : index + count]
        while len(found) < count and self.start_of(number := number + 1) < len(self.text):
            found += self.block(number)[: count - len(found)]
        return found

    def step(self, offset: float, count: int) -> Any:
        """The start of the row that lies so many rows below the offset, or above it."""
        if not self.text:
            return 0
        if count >= 0:
            return self.rows(offset, count + 1)[-1][0]
        number, index = self._locate(offset)
        index += count
        while index < 0 and number:
            number -= 1
            index += len(self.block(number))
        return self.block(number)[max(index, 0)][0]

    def _locate(self, offset: float) -> tuple[int, int]:
        number = self.number_at(offset)
        return number, max(bisect_right(self.block(number), offset, key=itemgetter(0)) - 1, 0)


class Wrapped(Blocks[Row]):
    """A text at one width."""

    def __init__(self, text: str, width: int) -> None:
        self.width = max(width, 1)
        super().__init__(text, self.width * ROWS_IN_BLOCK)

    def cut(self, at: int) -> int:
        line = self.text.find("\n", at - 1, at - 1 + self.block_length) + 1
        return line or self.text.find(" ", at - 1, at - 1 + self.width) + 1 or at

    def read(self, start: int, end: int) -> list[Row]:
        rows: list[Row] = []
        while start < end:
            stop = self.text.find("\n", start, end)
            stop = end if stop < 0 else stop
            crlf = stop > start and self.text.startswith("\r\n", stop - 1)
            rows += rows_of_line(self.text, start, stop - crlf, self.width)
            start = stop + 1
        return rows
