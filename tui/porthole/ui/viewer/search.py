"""Search in any letter case, in slices so that keys keep working, and the row to type it in."""

import asyncio
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from textual.app import ComposeResult
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Input, Static


class FindBar(Widget):
    DEFAULT_CSS = """
    FindBar {
        dock: bottom; height: 1; layout: horizontal; background: $foreground 10%;
        Input, Input:focus { width: 1fr; background: transparent; background-tint: transparent; }
        Static { width: auto; padding: 0 1; color: $text-muted; }
    }
    """

    def __init__(self, placeholder: str) -> None:
        super().__init__()
        self.field = Input(placeholder=placeholder, compact=True)
        self._tally = Static()

    def compose(self) -> ComposeResult:
        yield from (Static(Content.styled("/", "bold $accent")), self.field, self._tally)

    def report(self, text: str) -> None:
        self._tally.update(Content(text))


MATCH_STYLE = "on $warning 35%"
MOST_MATCHES = 10_000
SLICE = 200_000

Found = TypeVar("Found")


def folded(text: str) -> str:
    """Lower case, with each character left at its offset."""
    return text.lower() if text.isascii() else text.replace("İ", "i").lower().replace("ς", "σ")


def places(text: str, needle: str) -> Iterator[int]:
    """Where a folded needle starts in a short text."""
    text = folded(text)
    at = text.find(needle) if needle else -1
    while at >= 0:
        yield at
        at = text.find(needle, at + len(needle))


def marked(line: Content, needle: str) -> Content:
    for at in places(line.plain, needle):
        line = line.stylize(MATCH_STYLE, at, at + len(needle))
    return line


def _slice(text: str, needle: str, start: int, stop: int) -> str:
    """Enough of the text to hold each match that starts in one slice."""
    return folded(text[start : min(start + SLICE, stop) + len(needle) - 1])


async def find(text: str, needle: str, start: int, stop: int, backwards: bool) -> int | None:
    """The first match that starts between the two offsets, or the last."""
    starts = range(start, stop, SLICE)
    for offset in reversed(starts) if backwards else starts:
        piece = _slice(text, needle, offset, stop)
        if (at := piece.rfind(needle) if backwards else piece.find(needle)) >= 0:
            return offset + at
        await asyncio.sleep(0)
    return None


async def count(text: str, needle: str, start: int, stop: int) -> int:
    total = 0
    for offset in range(start, stop, SLICE):
        total += _slice(text, needle, offset, stop).count(needle)
        await asyncio.sleep(0)
    return total


async def gather(candidates: Iterable[Found | None]) -> list[Found]:
    """The first matches. A candidate that did not match is None, and is a chance to pause."""
    found: list[Found] = []
    pause_at = time.monotonic() + 0.005
    for candidate in candidates:
        if candidate is not None:
            found.append(candidate)
            if len(found) == MOST_MATCHES:
                break
        if time.monotonic() > pause_at:
            await asyncio.sleep(0)
            pause_at = time.monotonic() + 0.005
    return found


def tally(index: int, total: int, capped: bool = False) -> str:
    return f"{index + 1:,} of {total:,}{'+' * capped}" if total else "no match"
