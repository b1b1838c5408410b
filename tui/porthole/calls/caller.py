"""Who is calling: what they were granted, what they must keep to, and how to ask them."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from porthole.config.restrictions import Restrictions
from porthole.gate.grants import Grants
from porthole.models.calls import Approval, Call
from porthole.models.plain import JsonObject
from porthole.models.questions import Choice, Question
from porthole.models.verdicts import Reader

if TYPE_CHECKING:
    from porthole.calls.references import References
    from porthole.gate.masks import Masker

Choose = Callable[[Question], Awaitable[Choice]]


@dataclass(eq=False)
class Caller:
    # Gets a held call, with its question. Without it, `ask` is a denial that names an option.
    approve: Callable[[Call], Awaitable[Approval]] | None = None
    # Gets a server's question as a call's arguments, and returns the MCP ElicitResult.
    elicit: Callable[[Call], Awaitable[JsonObject]] | None = None
    # Gets a question that is about no call, such as whether a host may be reached.
    choose: Choose | None = None
    grants: Grants = field(default_factory=Grants)
    # Hold every call, also those that the gate allows.
    step: bool = False
    # One question at a time, so that a grant given for one call covers those behind it.
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    # `Releases.attend` sets these three: where results go, and what stands in for private values.
    reader: Reader | None = None
    masker: "Masker | None" = None
    references: "References | None" = None
    # Every restriction that has held for this reader. They hold wherever it is resumed.
    kept: Restrictions = field(default_factory=Restrictions)
    # The private servers whose schemas it has been given with their values, for the ledger.
    open_schemas: set[str] = field(default_factory=set)

    @classmethod
    def granted(
        cls, allow: Sequence[str] = (), allow_from: Sequence[str] = (), to_model: Sequence[str] = ()
    ) -> "Caller":
        """With the globs of `--allow`, `--allow-from` and `--to-model`."""
        return cls(grants=Grants(allow, allow_from, to_model))

    def to_json(self) -> JsonObject:
        """What a conversation stores, to go on as it was."""
        references = self.references.to_json() if self.references else {}
        return self.grants.to_json() | {"kept": self.kept.to_json(), "references": references}

    def restore(self, data: JsonObject) -> None:
        """Add what was stored to what the caller has. It must have been attended first."""
        self.grants.restore(data)
        self.kept |= Restrictions.from_json(data.get("kept", {}))
        if data.get("references"):
            assert self.references, "references need a reader"
            self.references.restore(data["references"])
