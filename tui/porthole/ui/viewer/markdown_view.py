"""Markdown of any length. Only the blocks in view are rendered."""

import re
from collections.abc import Iterator

from textual.content import Content

from porthole.ui.viewer import search
from porthole.ui.viewer.text_view import PageView
from porthole.ui.viewer.view import Place
from porthole.ui.word_wrap import Blocks

BLOCK, LONG = 2_000, 1_000_000
# A longer line is hard to read.
WIDEST = 120
# How far back the start of a fence or a table is looked for.
LOOK_BACK = 2_000_000
_TABLE_HEAD = re.compile(r"^.*\|.*\n[ |:]*-[-|: ]*\n", re.MULTILINE)

Line = tuple[float, Content]


def _reopened(text: str, at: int) -> str:
    """What a block needs before it, if it starts inside a fence or a table."""
    first = max(at - LOOK_BACK, 0)
    fences = text.count("\n```", first, at)
    if first == 0 and at > 0 and text.startswith("```"):
        fences += 1
    if fences % 2:
        return "```\n"
    paragraph = max(text.rfind("\n\n", first, at), first)
    head = _TABLE_HEAD.search(text, paragraph, min(paragraph + 1000, at))
    return head[0] if head and text.startswith("|", at) else ""


def _rendered(source: str, width: int) -> list[Content]:
    from porthole.ui.viewer.markdown import markdown

    return markdown(source, width)


def warmed_up(text: str) -> str:
    """Load the renderer, and what the text's first rows need, which takes several frames."""
    _rendered(text[:BLOCK], WIDEST)
    return text


class Rendered(Blocks[Line]):
    """A block's rows have no offsets of their own, so they share out those of the block."""

    def __init__(self, text: str, width: int) -> None:
        super().__init__(text, BLOCK)
        self._width = min(max(width, 2), WIDEST)

    def read(self, start: int, end: int) -> list[Line]:
        lines = _rendered(_reopened(self.text, start) + self.text[start:end], self._width)
        is_apart = self.text.endswith("\n\n", 0, end) and end < len(self.text)
        lines += [Content()] * (is_apart or not lines)
        return [(start + (end - start) * at / len(lines), line) for at, line in enumerate(lines)]


class MarkdownView(PageView[Line]):
    HELP = """Links, images and HTML stay as they were written, so nothing is hidden or fetched.
    To pick a value, go to the Text view. A copy or a file is the source."""
    LAYOUT = Rendered

    _match = 0.0

    def show(self, text: str = "") -> None:
        self.text, self.top, self._match = text, 0, 0
        # A hidden view is not drawn, so it would keep the last text in memory.
        self._blocks = Rendered(text, self._width)
        self.forget_search()
        self.refresh()

    def on_resize(self) -> None:
        self._matches = ("", [])

    @property
    def last_top(self) -> Place:
        """The end of a long text is rendered once the view moves, which halves its first frame."""
        return super().last_top if self.top or len(self.text) < LONG else len(self.text)

    def lines_in_view(self) -> list[Content]:
        return [search.marked(line, self.needle) for _, line in self.rows_in_view()]

    @property
    def place(self) -> Place:
        top = self.stepped(self.top_in_view, 0)
        return self._match if top <= self._match <= self.stepped(top, self.page_height) else top

    def scan(self, needle: str) -> Iterator[Place | None]:
        blocks = self.blocks
        for number in range(blocks.number_at(len(self.text)) + 1):
            source = blocks.text[blocks.start_of(number) : blocks.start_of(number + 1)]
            if needle in search.folded(source):
                rows = blocks.block(number)
                yield from (place for place, line in rows if needle in search.folded(line.plain))
            yield None

    def reveal(self, place: Place) -> None:
        self._match = place
        self.go_to(self.stepped(place, -(self.page_height // 3)))
