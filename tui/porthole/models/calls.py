"""A call is one object with a state, whoever makes it."""

import os
import time
from dataclasses import dataclass, field
from enum import StrEnum

from porthole.errors import ExitCode
from porthole.models.plain import JsonObject
from porthole.models.questions import Choice, Question
from porthole.models.servers import Contact
from porthole.models.verdicts import Assessment, Origin, Verdict


def new_id() -> str:
    return os.urandom(5).hex()


class Actor(StrEnum):
    HAND = "hand"
    CLAUDE = "claude"
    GATEWAY = "gateway"
    REPLAY = "replay"


class Kind(StrEnum):
    TOOL = "tool"
    # A resource's `name` is its URI, and its arguments are {"uri": URI}. Likewise the next two.
    RESOURCE = "resource"
    SUBSCRIBE = "subscribe"
    UNSUBSCRIBE = "unsubscribe"
    PROMPT = "prompt"
    # The arguments are the params of completion/complete.
    COMPLETION = "completion"
    # Answers to a server's own requests.
    ELICITATION = "elicitation"
    ROOTS = "roots"
    # A server's request to the model, and a result on its way to the model or the gateway's client.
    SAMPLING = "sampling"
    RESULT = "result"
    # What the user typed, on its way to the model. The arguments are {"text": TEXT}.
    MESSAGE = "message"
    # A watched server's inspected request. The arguments are its url, headers and body.
    REQUEST = "request"


class CallState(StrEnum):
    NEW = "new"
    HELD = "held"
    RUNNING = "running"
    DONE = "done"
    # The server answered with an error.
    ERROR = "error"
    # The next three were never sent.
    INVALID = "invalid"
    DENIED = "denied"
    CANCELLED = "cancelled"
    UNREACHABLE = "unreachable"
    # Sent, then stopped before an answer came: it may have run.
    INTERRUPTED = "interrupted"

    @property
    def ended(self) -> bool:
        return self not in (CallState.NEW, CallState.HELD, CallState.RUNNING)

    @property
    def has_own_error(self) -> bool:
        """Whether the error is in Porthole's words or the user's, and not in the server's."""
        return self in (CallState.DENIED, CallState.INVALID)

    @property
    def exit_code(self) -> ExitCode:
        return {
            CallState.DONE: ExitCode.DONE,
            CallState.INVALID: ExitCode.USAGE,
            CallState.UNREACHABLE: ExitCode.UNREACHABLE,
            CallState.DENIED: ExitCode.STOPPED,
        }.get(self, ExitCode.FAILED)


@dataclass
class Problem:
    """Something wrong with one argument. The path is spelled as a leaf's; "" is the whole call."""

    path: str
    message: str


@dataclass(eq=False)
class Call:
    """A request to a server, or an answer to one, from its making to its record."""

    server: str
    name: str
    # As asked for, or as edited at approval. What was sent is in the assessment.
    arguments: JsonObject = field(default_factory=dict)
    kind: Kind = Kind.TOOL
    actor: Actor = Actor.HAND
    conversation: str | None = None
    id: str = field(default_factory=new_id)
    state: CallState = CallState.NEW
    started: float = field(default_factory=time.time)
    # From sending to the answer.
    seconds: float | None = None
    assessment: Assessment | None = None
    allowed_by: str = ""
    edited: bool = False
    # The MCP result as received.
    result: JsonObject | None = None
    error: str = ""
    problems: list[Problem] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    contacts: list[Contact] = field(default_factory=list)
    # What the server wrote to standard error during a call that failed.
    stderr: str = ""
    # Seconds of silence that fail it, in place of the server's own setting.
    timeout: float | None = None
    # The held results whose values reached it. With any, its own result is held too, and its
    # assessment may hold values that its reader must not see.
    taken: list[Origin] = field(default_factory=list)

    def __post_init__(self) -> None:
        # What a person is being asked about it. This is no field, so it is never stored.
        self.question: Question | None = None

    @property
    def origin(self) -> Origin:
        return Origin(self.server, self.name)

    @property
    def title(self) -> str:
        return f"{self.server} › {self.name}"

    def target(self, arguments: JsonObject) -> str:
        """The name to send. A resource goes by the URI that passed the gate."""
        by_uri = self.kind in (Kind.RESOURCE, Kind.SUBSCRIBE, Kind.UNSUBSCRIBE)
        return str(arguments["uri"]) if by_uri else self.name


@dataclass
class Approval:
    """What a person decided about a held call."""

    choice: Choice
    # Edited arguments, which are validated and gated again.
    arguments: JsonObject | None = None
    # With a denial: what the caller is told.
    reason: str = ""


@dataclass
class CallSummary:
    """A row of the history."""

    id: str
    time: float
    server: str
    name: str
    kind: Kind
    actor: Actor
    state: CallState
    verdict: Verdict | None
    seconds: float | None
    conversation: str | None
    # The start of the arguments, as JSON.
    preview: str

    @property
    def title(self) -> str:
        return f"{self.server} › {self.name}"


@dataclass
class ConversationSummary:
    """A row of the list of conversations."""

    id: str
    title: str
    model: str
    started: float
    updated: float
    calls: int
