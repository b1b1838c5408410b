"""Markdown of any length. Only the blocks in view are rendered."""

import re
from collections.abc import Iterator

from textual.cache import LRUCache
from textual.content import Content

from porthole.results.result import ParsedResult
from porthole.ui.viewer import search
from porthole.ui.viewer.syntax import block_start
from porthole.ui.viewer.text_view import PageView
from porthole.ui.viewer.view import Fit, Place, ViewKind

BLOCK = 2_000
# A longer line is hard to read.
WIDEST = 120
# How far back the start of a fence or a table is looked for.
LOOK_BACK = 2_000_000
_TABLE_HEAD = re.compile(r"^.*\|.*\n[ |:]*-[-|: ]*\n", re.MULTILINE)


def _reopened(text: str, at: int) -> str:
    """What a block needs before it, if it starts inside a fence or a table."""
    first = max(at - LOOK_BACK, 0)
    if (text.count("\n```", first, at) + (at > 0 == first and text.startswith("```"))) % 2:
        return "```\n"
    paragraph = max(text.rfind("\n\n", first, at), first)
    head = _TABLE_HEAD.search(text, paragraph, min(paragraph + 1000, at))
    return head[0] if head and text.startswith("|", at) else ""


class MarkdownView(PageView[Place], can_focus=True):
    """Its places are a block's number and a row in that block."""

    HELP = """Links, images and HTML stay as they were written, so nothing is hidden or fetched.
    To pick a value, go to the Text view. A copy or a file is the source."""
    DEFAULT_CSS = "MarkdownView { height: 1fr; }"

    def __init__(self) -> None:
        super().__init__()
        self.suffix, self._text = ".txt", ""
        self.top = (0, 0)
        self._match: Place = (0, 0)
        self._blocks: LRUCache[tuple[int, int], list[Content]] = LRUCache(32)

    def present(self, form: str, result: ParsedResult) -> None:
        self.clear()
        self._text = form
        self.refresh()

    def clear(self) -> None:
        self._text, self.top, self._match = "", (0, 0), (0, 0)
        self._blocks.clear()
        self.forget_search()

    def as_text(self) -> str:
        return self._text

    def on_resize(self) -> None:
        self._matches = ("", [])

    @property
    def _last_block(self) -> int:
        number = len(self._text) // BLOCK
        return max(number - (block_start(self._text, number, BLOCK) == len(self._text)), 0)

    def _bounds(self, block: int) -> tuple[int, int]:
        return block_start(self._text, block, BLOCK), block_start(self._text, block + 1, BLOCK)

    def _lines(self, block: int) -> list[Content]:
        from porthole.ui.viewer.markdown import markdown

        width = min(max(self.size.width - 1, 2), WIDEST)
        if (lines := self._blocks.get((block, width))) is None:
            start, end = self._bounds(block)
            lines = markdown(_reopened(self._text, start) + self._text[start:end], width)
            is_apart = self._text.endswith("\n\n", 0, end) and end < len(self._text)
            lines = self._blocks[block, width] = lines + [Content()] * (is_apart or not lines)
        return lines

    def stepped(self, place: Place, count: int) -> Place:
        block, row = place[0], place[1] + count
        while row < 0 and block:
            block -= 1
            row += len(self._lines(block))
        while row >= len(self._lines(block)) and block < self._last_block:
            block, row = block + 1, row - len(self._lines(block))
        return block, max(min(row, len(self._lines(block)) - 1), 0)

    @property
    def last_top(self) -> Place:
        return self.stepped(
            (self._last_block, len(self._lines(self._last_block))), -self.page_height
        )

    @property
    def amount_in_view(self) -> int:
        return len(self._text) - self.amount_above(self.last_top)

    def amount_above(self, place: Place) -> int:
        start, end = self._bounds(place[0])
        return start + (end - start) * place[1] // len(self._lines(place[0]))

    def place_at(self, amount: int) -> Place:
        if amount >= self.amount_above(self.last_top):
            return self.last_top
        block = min(amount // BLOCK, self._last_block)
        return block, len(self._lines(block)) * (amount % BLOCK) // BLOCK

    def lines_in_view(self) -> list[Content]:
        block, row = self.stepped(self.top_in_view, 0)
        lines = self._lines(block)[row:]
        while len(lines) < self.page_height and (block := block + 1) <= self._last_block:
            lines += self._lines(block)
        return [search.marked(line, self.needle) for line in lines[: self.page_height]]

    @property
    def place(self) -> Place:
        top = self.top_in_view
        return self._match if top <= self._match <= self.stepped(top, self.page_height) else top

    def scan(self, needle: str) -> Iterator[Place | None]:
        for block in range(self._last_block + 1):
            if needle in search.folded(self._text[slice(*self._bounds(block))]):
                lines = enumerate(self._lines(block))
                yield from ((block, row) for row, x in lines if needle in search.folded(x.plain))
            yield None

    def reveal(self, place: Place) -> None:
        self._match = place
        self.go_to(self.stepped(place, -(self.page_height // 3)))


def _source(result: ParsedResult) -> str:
    """Also loads the renderer, and what the first rows need, which takes several frames."""
    from porthole.ui.viewer.markdown import markdown

    markdown(result.text[:BLOCK], WIDEST)
    return result.text


MARKDOWN = ViewKind(
    "Markdown",
    "8",
    "Its text, rendered",
    MarkdownView,
    fit=lambda result: Fit.GOOD if result.language == "markdown" else Fit.NONE,
    read=_source,
    is_quick=lambda _: False,
)
