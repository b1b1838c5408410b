"""An answer as a series of short passages, so that only the last is drawn anew as it streams."""

import re
from bisect import bisect_left, bisect_right
from operator import attrgetter

from textual.content import Content

from porthole.agent.events import Form, Mark
from porthole.ui.agent.blocks import Block, drawn_picture
from porthole.ui.pane import clickable
from porthole.ui.verdicts import FAINT
from porthole.ui.viewer.markdown import markdown

LONGEST_PASSAGE = 3000
WIDEST_PROSE = 120
_FENCE = re.compile(r" *(`{3,200}(?=[^`]*$)|~{3,200})")
_TABLE_HEAD = re.compile(r"[^\n]{0,500}\|[^\n]{0,500}\n[ |:-]{0,500}-[ |:]{0,9}\n")


class Answer:
    def __init__(self) -> None:
        self.text = ""
        self.passages: list[Passage] = []
        self.marks: list[Mark] = []
        self.discarded = False
        # By call, the pictures that its marks stand for.
        self.pictures: dict[str, list[bytes]] = {}
        # The marks, with one for each cell of a table.
        self.spans: list[Mark] = []

    def extend(self, piece: str) -> list["Passage"]:
        """Returns the passages that are new."""
        self.text += piece
        known = len(self.passages)
        if not known and self.text.strip():
            self.passages.append(Passage(self, 0, "", spaced=True))
        while self.passages and (following := self.passages[-1].grow()):
            self.passages.append(following)
        return self.passages[known:]

    def finish(self, marks: list[Mark], *, discarded: bool = False) -> None:
        self.marks, self.discarded = marks, discarded
        self.spans = [span for mark in marks for span in mark.spans(self.text)]
        for passage in self.passages:
            if discarded or passage.marks():
                passage.changed()


class Passage(Block):
    """`lead` reopens the code block or the table that an overlong passage was cut in."""

    def __init__(self, answer: Answer, start: int, lead: str, *, spaced: bool) -> None:
        self.answer = answer
        self.spaced = spaced
        self._start = self._end = start
        self._lead = lead

    def grow(self) -> "Passage | None":
        """Take in the new text. Returns the next passage if this one is complete."""
        window = self.answer.text[self._start : self._start + LONGEST_PASSAGE]
        length, fence = _first_break(window, "" if "|" in self._lead else self._lead.strip())
        following = None
        if length < len(window):
            following = Passage(self.answer, self._start + length, "", spaced=True)
        elif self._start + length < len(self.answer.text):
            length = window.rfind("\n") + 1 or window.rfind(" ") + 1 or length
            head = _TABLE_HEAD.match(self._lead + window)
            lead = f"{fence}\n" if fence else head[0] if head else ""
            following = Passage(self.answer, self._start + length, lead, spaced=False)
        self._end, self.height = self._start + length, length // 60 + 2
        self.changed()
        return following

    def marks(self) -> list[tuple[int, int, Mark]]:
        """Its own part of the answer's marks, by their places in its source."""
        marks, shift = self.answer.spans, len(self._lead) - self._start
        first = bisect_right(marks, self._start, key=attrgetter("end"))
        last = bisect_left(marks, self._end, key=attrgetter("start"))
        return [
            (max(mark.start, self._start) + shift, min(mark.end, self._end) + shift, mark)
            for mark in marks[first:last]
        ]

    def draw(self, width: int) -> list[Content]:
        source = self._lead + self.answer.text[self._start : self._end]
        marks, width = self.marks(), min(width, WIDEST_PROSE)
        lines = markdown(source, width, marks)
        for start, end, mark in marks:
            if mark.form is Form.PICTURE and (pictures := self.answer.pictures.get(mark.call)):
                # In a code block, the line that stands in for the picture has text around it.
                if source[start:end] == source.strip():
                    lines = []
                drawn = (line for data in pictures for line in drawn_picture(data, width))
                lines += [clickable(line, f"owner('sources', {mark.start})") for line in drawn]
        return [line.stylize(FAINT) for line in lines] if self.answer.discarded else lines


def _first_break(text: str, fence: str) -> tuple[int, str]:
    """Where a new block starts after an empty line, and else the fence that is open at the end."""
    offset, after_blank, begun = 0, False, bool(fence)
    *lines, unfinished = text.split("\n")
    for at, line in enumerate([*lines, unfinished]):
        if begun and after_blank and not fence and line[:1].strip():
            return offset, ""
        if at < len(lines) and (match := _FENCE.match(line)):
            closes = match[1].startswith(fence) and line.strip() == match[1]
            fence = match[1] if not fence else "" if closes else fence
        after_blank = not line.strip()
        begun |= not after_blank
        offset += len(line) + 1
    return len(text), fence
