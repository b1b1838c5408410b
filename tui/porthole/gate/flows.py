"""The plain facts that `decide` takes, and the answer that it gives."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto

from porthole.config.settings import ToModel
from porthole.models.calls import Actor, Kind
from porthole.models.servers import Reach
from porthole.models.verdicts import Decision, Origin, Verdict

# In place of a tool's name: all of a server.
EVERY_TOOL = ""


def server_of(tool: Origin) -> Origin:
    return Origin(tool.server, EVERY_TOOL)


class Found(Enum):
    SECRET = auto()
    # A match of an `ask` or a `mask` rule.
    ASK_RULE = auto()
    DENY_RULE = auto()
    # A path to a file such as an SSH key.
    CREDENTIAL_FILE = auto()
    # A part of a request that could not be read.
    UNREAD = auto()


@dataclass(frozen=True)
class Finding:
    """Something in a flow that no grant can cover."""

    kind: Found
    # For people. They name a place, and never a value.
    argument: str = ""
    detail: str = ""


@dataclass(frozen=True)
class PrivateValue:
    """A value in a flow that came from a private result."""

    # Every tool whose results have held it.
    origins: frozenset[Origin]
    # For people, as in a finding.
    argument: str = ""
    detail: str = ""
    # Whether it is in a result that the flow's recipient has been given.
    was_released: bool = False
    # Whether it is from rows about people.
    about_people: bool = False


@dataclass(frozen=True, kw_only=True)
class Flow:
    """Something that is about to go somewhere."""

    verdict: Verdict
    findings: tuple[Finding, ...] = ()
    values: tuple[PrivateValue, ...] = ()


@dataclass(frozen=True, kw_only=True)
class CallFlow(Flow):
    """A call's arguments, or an answer to a server, on the way to that server."""

    tool: Origin
    kind: Kind
    actor: Actor
    reach: Reach | None
    only_reads: bool = False
    # Whether the form that sent it showed all of its flags.
    was_shown: bool = False


@dataclass(frozen=True, kw_only=True)
class RequestFlow(Flow):
    """A watched server's request to a host, apart from what its calls were allowed to carry."""

    server: str
    # The server's calls that are running.
    during: tuple[Origin, ...] = ()


@dataclass(frozen=True, kw_only=True)
class ResultFlow(Flow):
    """A result on the way to the recipient: the model, or the gateway's client."""

    # Every tool and private path whose values may be in it.
    sources: tuple[Origin, ...]
    # For one particular result: the tool that gave it, and the call's id.
    tool: Origin | None = None
    id: str = ""
    about_people: bool = False
    # Whether someone has asked to release this very result, after it was held.
    is_requested: bool = False
    # Whether all that would go is the names and types of its columns.
    only_columns: bool = False


@dataclass(frozen=True, kw_only=True)
class MessageFlow(Flow):
    """What the user typed, on the way to the model."""


@dataclass(frozen=True, kw_only=True)
class SamplingFlow(Flow):
    """A server's own request to the model."""

    server: str


@dataclass(frozen=True)
class Policy:
    """What the configuration restricts, with all that has ever held for this conversation."""

    servers: frozenset[str] = frozenset()
    private: frozenset[str] = frozenset()
    # The settings other than "allow", by server and by private path.
    to_model: Mapping[str, ToModel] = field(default_factory=dict)
    # The servers and private paths with `share_columns = true`.
    share_columns: frozenset[str] = frozenset()
    # The servers with `sampling = true`.
    sampling: frozenset[str] = frozenset()
    # Whether the user has a rule, or anything private.
    restricts: bool = False

    def to_model_of(self, server: str) -> ToModel:
        """A server that has left the configuration may have been private, so it gets "ask"."""
        return self.to_model.get(server, "allow" if server in self.servers else "ask")

    def is_held(self, server: str) -> bool:
        return self.to_model_of(server) != "allow"

    def is_private(self, server: str) -> bool:
        return server in self.private or self.is_held(server)


class To(StrEnum):
    """The destinations of a grant that are not a tool."""

    RECIPIENT = "recipient"
    # The recipient, but only for the names and types of columns.
    COLUMNS = "columns"
    ANY_SERVER = "any server"


class Lasts(StrEnum):
    ONE_RESULT = "one result"
    CONVERSATION = "conversation"
    COMMAND = "command"
    ALWAYS = "always"


class GivenBy(StrEnum):
    ANSWER = "answer"
    OPTION = "option"
    ENTRY = "entry"


@dataclass(frozen=True)
class Grant:
    """Lets the results or values of `source` go to `destination`.

    With no source and a tool for its destination, it allows calls of that tool.
    """

    source: frozenset[Origin]
    destination: Origin | To
    lasts: Lasts = Lasts.CONVERSATION
    given_by: GivenBy = GivenBy.ANSWER
    # The option or the setting, as the user wrote it.
    written: str = ""
    # With ONE_RESULT, the call's id.
    result: str = ""
    # "By reference only": the opposite of a grant.
    refuses: bool = False
    # The tool's definition or its server has changed since the grant was given.
    expired: bool = False

    @property
    def tool(self) -> Origin:
        """The tool that it lets be called, or else the first one of its source."""
        return self.destination if isinstance(self.destination, Origin) else min(self.source)


class Why(Enum):
    # Reasons to allow.
    BY_HAND = auto()
    CONFIGURED_ROOTS = auto()
    SEALED_AND_READ_ONLY = auto()
    RECIPIENT_STAYS = auto()
    TO_MODEL_ALLOW = auto()
    SHARED_COLUMNS = auto()
    TYPED = auto()
    GRANTED = auto()
    # Reasons to ask. A finding may also deny.
    FINDING = auto()
    NOT_GRANTED = auto()
    GRANT_EXPIRED = auto()
    PRIVATE_VALUE = auto()
    UNRELEASED_VALUE = auto()
    HELD = auto()
    ABOUT_PEOPLE = auto()
    SAMPLING = auto()
    # Reasons to deny.
    TO_MODEL_NEVER = auto()
    BY_REFERENCE_ONLY = auto()
    SAMPLING_OFF = auto()


@dataclass(frozen=True)
class Reason:
    decision: Decision
    why: Why
    # What it is about.
    origins: frozenset[Origin] = frozenset()
    found: Finding | PrivateValue | None = None
    grant: Grant | None = None
    # For a question, the grants that would make it needless. Empty if none can.
    needs: tuple[Grant, ...] = ()


@dataclass(frozen=True)
class Ruling:
    """The strictest decision, and every reason for it."""

    decision: Decision
    reasons: tuple[Reason, ...] = ()

    @property
    def is_allowed(self) -> bool:
        return self.decision is Decision.ALLOW

    @property
    def is_grantable(self) -> bool:
        """Whether it asks, and grants could settle all that it asks about."""
        return self.decision is Decision.ASK and all(reason.needs for reason in self.reasons)

    @property
    def origins(self) -> list[Origin]:
        return sorted({origin for reason in self.reasons for origin in reason.origins})

    def is_only(self, why: Why) -> bool:
        return all(reason.why is why for reason in self.reasons)
