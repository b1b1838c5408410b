"""A call is one object with a state, whoever makes it."""

import os
import time
from collections.abc import Awaitable, Callable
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
    SAMPLING = "sampling"
    # The last three are no calls. They are in questions and in the ledger.
    RESULT = "result"
    MESSAGE = "message"
    REQUEST = "request"


# The kinds of call that have a result to show, and those that answer a server's own request.
WITH_RESULTS = (Kind.TOOL, Kind.PROMPT, Kind.RESOURCE)
ANSWERS = (Kind.ELICITATION, Kind.ROOTS, Kind.SAMPLING)


class CallState(StrEnum):
    NEW = "new"
    # For a person's approval.
    WAITING = "held"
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
        return self not in (CallState.NEW, CallState.WAITING, CallState.RUNNING)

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
    # The keyword of JSON Schema that it breaks, if that is known.
    keyword: str = field(default="", compare=False)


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
    # The user's answers to the server's questions, as MCP ElicitResults.
    answers: list[JsonObject] = field(default_factory=list)
    # What the server wrote to standard error during a call that failed.
    stderr: str = ""
    # Seconds of silence that fail it, in place of the server's own setting.
    timeout: float | None = None
    # The held results whose values reached it. With any, its own result is held too, and its
    # assessment may hold values that its recipient must not see.
    private_sources: list[Origin] = field(default_factory=list)
    # Whether its result holds rows about people, or may. None if nobody has looked.
    about_people: bool | None = None
    # False if, by construction, the result holds nothing of its server's own data.
    has_own_data: bool = True

    @property
    def origin(self) -> Origin:
        return Origin(self.server, self.name)

    @property
    def sources(self) -> list[Origin]:
        """Every tool and private path whose values may be in its result."""
        return list(dict.fromkeys([*[self.origin] * self.has_own_data, *self.private_sources]))

    @property
    def title(self) -> str:
        return f"{self.server} › {self.name}"

    @property
    def result_or_error(self) -> JsonObject:
        if self.result is None:
            return {"content": [{"type": "text", "text": self.error}], "isError": True}
        return self.result

    def target(self, arguments: JsonObject) -> str:
        """The name to send. A resource goes by the URI that passed the gate."""
        by_uri = self.kind in (Kind.RESOURCE, Kind.SUBSCRIBE, Kind.UNSUBSCRIBE)
        return str(arguments["uri"]) if by_uri else self.name


@dataclass
class ApprovalRequest:
    """A question about something that is about to go, with exactly what would go."""

    question: Question
    assessment: Assessment
    kind: Kind
    title: str
    # The call that waits for the answer, unless this is a result, a message or a request.
    call: Call | None = None
    # Assesses an edit before the person sends it.
    reassess: Callable[[JsonObject], Awaitable[Assessment]] | None = None


@dataclass
class Approval:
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
    id: str
    title: str
    model: str
    started: float
    updated: float
    calls: int
