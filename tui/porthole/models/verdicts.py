"""What the gate says about a call's arguments, and about its result."""

from dataclasses import dataclass, field
from enum import StrEnum

from porthole.models.plain import JsonObject


class Verdict(StrEnum):
    STAYS = "stays"
    MAY_LEAVE = "may-leave"
    LEAVES = "leaves"

    @property
    def sign(self) -> str:
        return {"stays": "■", "may-leave": "?", "leaves": "↗"}[self.value]


class Decision(StrEnum):
    ALLOW = "allow"
    ASK = "ask"
    DENY = "deny"


@dataclass(frozen=True, order=True)
class Origin:
    """The tool, prompt or resource whose result held a value.

    For a value from a private file, `server` is the path that was declared private.
    """

    server: str
    tool: str


@dataclass(frozen=True)
class Recipient:
    """Where results go: the model, or the gateway's client."""

    # The destination in words, such as: Anthropic
    name: str
    verdict: Verdict
    # For the ledger, if the destination has an address.
    host: str = ""
    # Who reads there.
    title: str = "Claude"


@dataclass(frozen=True)
class ResultPolicy:
    """What happens to a tool's results: they go to the recipient, are asked about, or are held."""

    decision: Decision
    # Such as: its result goes to Anthropic if you release it
    words: str


@dataclass
class Flag:
    """Something in a value that a person should know of before it leaves."""

    # `from:SERVER`, `secret` or `rule:NAME`.
    label: str
    # A sentence for people, such as: "AGR3" came from mofa › top_features_for_factor
    detail: str
    # Where it matches in the leaf's text. Empty if the match is anywhere else, such as in a key.
    spans: list[tuple[int, int]] = field(default_factory=list)
    origins: list[Origin] = field(default_factory=list)


@dataclass
class Leaf:
    """One scalar of the arguments, such as `genes[0]`, or all that one reference brought in."""

    path: str
    # A string as it is, any other value as JSON.
    text: str
    verdict: Verdict
    to: list[str] = field(default_factory=list)
    # Whether `to` rests on stored evidence from an inspected call or a rehearsal.
    seen: bool = False
    flags: list[Flag] = field(default_factory=list)
    # The text before a rewrite changed it.
    original: str | None = None
    # What the recipient wrote here, if that holds a reference such as [result:3/rows].
    reference: str = ""
    # If it names a local file: that it stands for the contents too, and how far they were checked.
    note: str = ""
    # Whether it names a folder or a file that the gate could not read whole.
    unchecked: bool = False

    @property
    def phrase(self) -> str:
        """The verdict in words, such as: ↗ leaves to mygene.info (seen)"""
        hosts = f" to {', '.join(self.to)}" if self.to else ""
        return f"{self.verdict.sign} {self.verdict}{hosts}{' (seen)' if self.seen else ''}"

    @property
    def labels(self) -> list[str]:
        return list(dict.fromkeys(flag.label for flag in self.flags))

    def to_json(self) -> JsonObject:
        data = {"path": self.path, "verdict": self.verdict, "to": self.to, "flags": self.labels}
        rewrite = {} if self.original is None else {"rewritten_to": self.text}
        return data | {"seen": self.seen} | rewrite | ({"file": self.note} if self.note else {})


@dataclass
class Assessment:
    """The gate's verdicts on one call, and its decision."""

    # Exactly what would be sent: the arguments after rewrites.
    arguments: JsonObject
    leaves: list[Leaf]
    # For the call as a whole, so that one without arguments has a verdict too.
    verdict: Verdict
    # Where it goes, in words, such as: pubmed (watched: eutils.ncbi.nlm.nih.gov)
    destination: str
    decision: Decision
    # Why it is asked about or denied, one sentence each.
    reasons: list[str] = field(default_factory=list)
    # The command-line options that would allow it. Empty if no grant can.
    options: list[str] = field(default_factory=list)
    # For an allowed call, who or what allowed it.
    allowed_by: str = ""
    # For a call with a recipient, what then happens to its result.
    result_policy: str = ""

    def __post_init__(self) -> None:
        # These are no fields, so they are never stored or printed.
        # The text of each file that an argument names, by path.
        self.files: dict[str, str] = {}
        # The private tools that wrote those files.
        self.writers: set[Origin] = set()

    @property
    def labels(self) -> list[str]:
        return sorted({flag.label for leaf in self.leaves for flag in leaf.flags})

    @property
    def worst_verdict(self) -> Verdict:
        return max((self.verdict, *(leaf.verdict for leaf in self.leaves)), key=list(Verdict).index)

    @property
    def origins(self) -> set[Origin]:
        return {origin for leaf in self.leaves for flag in leaf.flags for origin in flag.origins}

    def covers(self, later: "Assessment") -> bool:
        """Whether a person who saw this one has seen all that matters in a later one."""
        return (
            later.destination == self.destination
            and set(later.labels) <= set(self.labels)
            and later.origins <= self.origins
        )

    def to_json(self) -> JsonObject:
        return {
            "arguments": [leaf.to_json() for leaf in self.leaves],
            "decision": self.decision,
            "destination": self.destination,
            "reasons": self.reasons,
        } | ({"result": self.result_policy} if self.result_policy else {})
