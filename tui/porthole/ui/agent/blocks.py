"""What a conversation is drawn from. Each block keeps its lines until it or the width changes."""

from collections.abc import Callable
from functools import lru_cache

from textual.content import Content

from porthole.agent.conversation import Conversation
from porthole.agent.endpoint import describe_model
from porthole.agent.events import Ending, TurnEnded, Usage
from porthole.errors import PortholeError
from porthole.models.verdicts import Recipient
from porthole.text import one_line
from porthole.ui.pane import clickable
from porthole.ui.verdicts import COLOURS, FAINT, MUTED
from porthole.ui.viewer.inline import picture_lines
from porthole.ui.viewer.layout import BLANK, flowed, hanging, packed, signed, tinted
from porthole.ui.viewer.reports import BAD, UNSURE, said

# Of a longer text, the rest is read in a dialog.
MOST_CHARACTERS = 10_000
QUESTION_LINES = 12
THINKING_LINES = 3


class Block:
    # What is copied, or opened to be read.
    text = ""
    # Whether an empty line comes before it.
    spaced = True
    # Its number of lines when it was last drawn, or a guess. Only the scroll bar relies on it.
    height = 2
    # How many model requests had been sent when it came.
    requests_before = 0
    _lines: list[Content]
    _width = -1

    def draw(self, width: int) -> list[Content]:
        raise NotImplementedError

    def lines(self, width: int) -> list[Content]:
        if width != self._width:
            self._lines = [BLANK] * self.spaced + self.draw(width) or [BLANK]
            self._width, self.height = width, len(self._lines)
        return self._lines

    def changed(self) -> None:
        self._width = -1


class Folding(Block):
    # The user's choice, which outlasts any change of state.
    _opened: bool | None = None

    @property
    def opens_itself(self) -> bool:
        return False

    @property
    def is_open(self) -> bool:
        return self.opens_itself if self._opened is None else self._opened

    @property
    def arrow(self) -> Content:
        return Content.styled("▾ " if self.is_open else "▸ ", FAINT)

    def toggle(self) -> None:
        self._opened = not self.is_open
        self.changed()


def link(label: str, action: str) -> Content:
    return clickable(Content.styled(label, "$text-primary"), action)


def excerpt(text: str, width: int, most: int, style: str = "") -> list[Content]:
    """At most so many lines, and a way to the rest."""
    room = min(most * width * 2, MOST_CHARACTERS)
    lines = flowed(said(text[:room].rstrip(), style), width)
    if len(lines) <= most and len(text) <= room:
        return lines
    return [*lines[:most], link(f"… read all {len(text):,} characters", "read")]


@lru_cache(maxsize=8)
def drawn_picture(data: bytes, width: int) -> list[Content]:
    try:
        return picture_lines(data, min(width, 100))
    except PortholeError as error:
        return flowed(said(str(error), UNSURE), width)


class Welcome(Block):
    """Where the conversation goes, and how to begin."""

    spaced = False

    def __init__(self, conversation: Conversation, key_for: Callable[[str], str]) -> None:
        self._conversation = conversation
        self._key_for = key_for
        self.hints = True
        # The destination that it last named.
        self.recipient: Recipient | None = None

    def draw(self, width: int) -> list[Content]:
        width, recipient = min(width, 100), self._conversation.recipient
        self.recipient = recipient
        self.text = self._conversation.disclosure
        verdict, heading = recipient.verdict, f"{recipient.verdict}: {recipient.name}"
        lines = _notice(f"{verdict.sign} ", heading, self.text, width, COLOURS[verdict])
        usable, problem = describe_model(self._conversation.services.config)
        if not usable:
            return [*lines, BLANK, *_notice("! ", "There is no model yet", problem, width, UNSURE)]
        if self.hints:
            lines.append(BLANK)
            for action, hint in _HINTS.items():
                key = Content.styled(f"  {self._key_for(f'agent.{action}'):8}", "bold $accent")
                lines.append(clickable(key + said(hint, MUTED), f"owner({action!r})"))
        return lines


_HINTS = {
    "bring": "Run a prompt, or attach a resource",
    "tools": "Choose which tools are offered",
    "step": "Pause before every call",
    "past": "Resume a past conversation",
}


def _notice(sign: str, heading: str, text: str, width: int, colour: str) -> list[Content]:
    return signed(sign, said(heading, f"bold {colour}") + "\n" + said(text), width, colour)


class QuestionBlock(Block):
    def __init__(self, text: str) -> None:
        self.text = text

    def draw(self, width: int) -> list[Content]:
        lines = excerpt(self.text, width - 3, QUESTION_LINES, "bold")
        return tinted(hanging(said("❯ ", "bold $text-primary"), lines), width, "on $primary 18%")


class Thinking(Folding):
    """Its last lines show while it streams, and then it folds."""

    streaming = True

    def draw(self, width: int) -> list[Content]:
        style = f"italic {FAINT}"
        heading = self.arrow + said("Thinking", f"italic {MUTED}")
        if self.streaming and self._opened is not False:
            # A start that seldom moves, so that the lines do not break anew at each piece.
            start = max(len(self.text) // 2000 - 1, 0) * 2000
            lines = flowed(said(self.text[start:].rstrip(), style), width - 2)
            lines = lines if self.is_open else lines[-THINKING_LINES:]
        elif self.is_open:
            lines = excerpt(self.text, width - 2, MOST_CHARACTERS, style)
        else:
            heading, lines = heading + said(f"  {one_line(self.text, width)}", style), []
        heading = clickable(heading.truncate(width, ellipsis=True), "fold")
        return [heading, *("  " + line for line in lines)]


class Remark(Block):
    """A sentence from Porthole itself."""

    def __init__(self, text: str, sign: str = "·", style: str = FAINT) -> None:
        self.text = text
        self._sign = sign
        self._style = style

    def draw(self, width: int) -> list[Content]:
        text = said(self.text[:MOST_CHARACTERS], self._style)
        return signed(f"{self._sign} ", text, width, self._style)


class TurnEnd(Remark):
    """Why a turn ended early, and what it used."""

    def __init__(self, event: TurnEnded, answered: bool, marked: bool) -> None:
        paused = event.ending in (Ending.STOPPED, Ending.STEP_LIMIT)
        super().__init__(event.message, *(("‖", UNSURE) if paused else ("✗", BAD)))
        self._usage = event.usage
        self._answered, self._marked = answered, marked

    def draw(self, width: int) -> list[Content]:
        usage = said(self._usage.phrase, FAINT) if self._usage != Usage() else BLANK
        links = [link("Copy", "owner('copy_answer')")] * self._answered
        links += [link("Sources", "owner('sources')")] * self._marked
        links += [link("Request", "owner('request')")] * bool(self.requests_before)
        cause = super().draw(width) if self.text else []
        return cause + packed([usage, Content("  ").join(links)], width)
