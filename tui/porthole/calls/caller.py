"""Who is calling: what they were granted, what they must keep to, and how to ask them."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from porthole.config.restrictions import Restrictions
from porthole.gate.grants import Grants
from porthole.models.calls import Approval, ApprovalRequest, Call
from porthole.models.plain import JsonObject
from porthole.models.questions import Choice, Question
from porthole.models.servers import Catalog
from porthole.models.verdicts import Recipient

if TYPE_CHECKING:
    from porthole.calls.references import References
    from porthole.gate.masks import Masker

Choose = Callable[[Question], Awaitable[Choice]]


@dataclass(eq=False)
class Caller:
    # Without it, `ask` is a denial that names an option.
    approve: Callable[[ApprovalRequest], Awaitable[Approval]] | None = None
    # Gets a server's question as a call's arguments, and returns the MCP ElicitResult.
    elicit: Callable[[Call], Awaitable[JsonObject]] | None = None
    # Gets a question that is about no flow, such as whether a host may be reached.
    choose: Choose | None = None
    grants: Grants = field(default_factory=Grants)
    # Ask about every call, also those that the gate allows.
    step: bool = False
    # One question at a time, so that a grant given for one call covers those behind it.
    question_lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    # The command that takes the options, if that is not the one where a refusal is read.
    command: str = ""
    # `Releases.set_recipient` sets these three: where results go, and what stands in for values.
    recipient: Recipient | None = None
    masker: "Masker | None" = None
    references: "References | None" = None
    # Every restriction that has held for this recipient. They hold wherever it is resumed.
    restrictions: Restrictions = field(default_factory=Restrictions)
    # The private servers whose schemas it has been given with their values, for the ledger.
    released_schemas: set[str] = field(default_factory=set)
    # For each server: its last catalog without private text, and all that this depended on.
    checked_catalogs: dict[str, tuple[object, Catalog]] = field(default_factory=dict)

    @classmethod
    def granted(
        cls, allow: Sequence[str] = (), allow_from: Sequence[str] = (), to_model: Sequence[str] = ()
    ) -> "Caller":
        """With the globs of `--allow`, `--allow-from` and `--to-model`."""
        return cls(grants=Grants(allow, allow_from, to_model))

    def how_to_allow(self, options: Sequence[str]) -> str:
        """The last sentence of a refusal."""
        if not options:
            return "No option allows it: a person has to say yes."
        where = f" (to {self.command})" if self.command else ""
        return f"To allow it, add {' '.join(options)}{where}"

    def to_json(self) -> JsonObject:
        """What a conversation stores, to go on as it was."""
        references = self.references.to_json() if self.references else {}
        return self.grants.to_json() | {
            "kept": self.restrictions.to_json(),
            "references": references,
        }

    def restore(self, data: JsonObject) -> None:
        """Add what was stored to what the caller has. Call `set_recipient` first."""
        self.grants.restore(data)
        self.restrictions |= Restrictions.from_json(data.get("kept", {}))
        if data.get("references"):
            assert self.references, "references need a recipient"
            self.references.restore(data["references"])
