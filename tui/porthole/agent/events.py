"""What a conversation tells its front end. Texts are for display, with real values in.

A turn emits QuestionAsked, then for each step RequestSent, streamed pieces, ReplyFinished and a
CallProposed for each call, and last TurnEnded. Between CallProposed and ResultReturned come the
core's CallWaiting, CallSent and CallEnded, on the same Call object.
"""

import re
from dataclasses import astuple, dataclass, field, replace
from enum import StrEnum
from operator import add, sub

from porthole.errors import ExitCode
from porthole.events import Event
from porthole.models.calls import Call
from porthole.models.plain import JsonObject

_CELL = re.compile(r"(?<!\\)\| +(?! )(.*?) *(?<= )(?=\|)")


@dataclass(frozen=True)
class Usage:
    """Tokens, as the API counted them. `input` leaves out those read from or put in the cache."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*map(add, astuple(self), astuple(other)))

    def __sub__(self, other: "Usage") -> "Usage":
        return Usage(*map(sub, astuple(self), astuple(other)))

    @property
    def sent(self) -> int:
        return self.input + self.cache_read + self.cache_write

    @property
    def phrase(self) -> str:
        cached = f" ({self.cache_read:,} cached)" if self.cache_read else ""
        return f"{self.sent:,} tokens in{cached}, {self.output:,} out"


class Ending(StrEnum):
    """Why a turn ended. After any but DONE, `Conversation.proceed` goes on."""

    DONE = "done"
    STOPPED = "stopped"
    STEP_LIMIT = "step-limit"
    CUT_OFF = "cut-off"
    CONTEXT_FULL = "context-full"
    REFUSED = "refused"
    UNREACHABLE = "unreachable"
    FAILED = "failed"

    @property
    def exit_code(self) -> ExitCode:
        codes = {Ending.DONE: ExitCode.DONE, Ending.UNREACHABLE: ExitCode.UNREACHABLE}
        return codes.get(self, ExitCode.FAILED)


class MarkKind(StrEnum):
    # Filled in from a result that the model had been given, or had not.
    SUPPORTED = "supported"
    HELD = "held"
    # A typed number that is in no result, or a reference that stands for nothing.
    UNSUPPORTED = "unsupported"


class Form(StrEnum):
    """How a marked text is shown. All but the first stand between empty lines."""

    INLINE = "inline"
    PARAGRAPH = "paragraph"
    TABLE = "table"
    PICTURE = "picture"


@dataclass(frozen=True)
class Mark:
    """A stretch of an answer, and the call and field that it was filled in from."""

    start: int
    end: int
    kind: MarkKind
    call: str = ""
    # The reference's pointer.
    field: str = ""
    # A number with all its digits.
    value: str = ""
    form: Form = Form.INLINE

    def spans(self, text: str) -> list["Mark"]:
        """Itself, or for a table one mark for each cell. A bar in a cell follows a backslash."""
        if self.form is not Form.TABLE:
            return [self]
        found = _CELL.finditer(text, self.start, self.end)
        cells = [replace(self, start=cell.start(1), end=cell.end(1)) for cell in found]
        # The first heading carries the mark's sign for the whole table.
        return [replace(it, form=Form.INLINE) for it in cells[:1]] + cells[1:]

    @classmethod
    def from_json(cls, data: JsonObject) -> "Mark":
        return replace(cls(**data), kind=MarkKind(data["kind"]), form=Form(data["form"]))


def quoted(text: str, marks: list[Mark], kind: MarkKind) -> list[str]:
    """The distinct stretches that have this kind of mark."""
    return list(dict.fromkeys(text[mark.start : mark.end] for mark in marks if mark.kind is kind))


@dataclass
class AgentEvent(Event):
    conversation: str


@dataclass
class QuestionAsked(AgentEvent):
    text: str


@dataclass
class Attached(AgentEvent):
    """A resource or a server's prompt joined the conversation. `text` is what the model gets."""

    call: Call
    text: str
    # Whether the user changed it first.
    edited: bool = False
    fate: str = ""
    withheld: str = ""


@dataclass
class RequestSent(AgentEvent):
    """It is in the ledger under the id `request`, and goes out next. Retries count from 2."""

    request: str
    time: float
    model: str
    attempt: int
    size: int


@dataclass
class TextStreamed(AgentEvent):
    text: str


@dataclass
class ThinkingStreamed(AgentEvent):
    text: str


@dataclass
class ReplyFinished(AgentEvent):
    """The whole of what was streamed since RequestSent. Either text may be empty."""

    text: str
    thinking: str
    marks: list[Mark]
    usage: Usage
    stop_reason: str
    # The places of the unsupported marks.
    ungrounded: list[tuple[int, int]] = field(init=False)

    def __post_init__(self) -> None:
        self.ungrounded = [(m.start, m.end) for m in self.marks if m.kind is MarkKind.UNSUPPORTED]

    def quoted(self, kind: MarkKind) -> list[str]:
        return quoted(self.text, self.marks, kind)


@dataclass
class ReplyDiscarded(AgentEvent):
    """What was streamed since RequestSent broke off, and the model will not see it again."""

    text: str


@dataclass
class CallProposed(AgentEvent):
    """The model asks for a call. Read from the log, the call already has its last state."""

    call: Call


@dataclass
class ResultReturned(AgentEvent):
    """What the model is told of a call, with the next request."""

    call_id: str
    # Why the model does not get the result, if it does not.
    withheld: str = ""
    # Whether it gets only a part.
    cut: bool = False
    # Whether the user changed it first.
    edited: bool = False
    # What became of the result, in the gate's words.
    fate: str = ""
    # What the model can write in place of it, such as [result:1].
    reference: str = ""


@dataclass
class Remarked(AgentEvent):
    """A sentence from Porthole: a retry, a changed tool list, a tool that is not offered."""

    text: str


@dataclass
class TurnEnded(AgentEvent):
    ending: Ending
    # The cause, in plain words. Empty when done.
    message: str = ""
    # Of the whole turn.
    usage: Usage = field(default_factory=Usage)
