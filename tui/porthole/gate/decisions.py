"""The table of decisions for every destination: allow, ask or deny, and why."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from porthole.config.restrictions import BARCODE_RULE, Restrictions
from porthole.config.settings import Config
from porthole.gate.grants import (
    FOR_THE_CONVERSATION,
    EntryGrants,
    Grants,
    Source,
    allow_option,
    origin_names,
    origin_option,
)
from porthole.models.calls import Actor, Call, Kind
from porthole.models.servers import Reach, ServerState, is_read_only
from porthole.models.verdicts import Assessment, Decision, Fate, Origin, Reader, Verdict

_READS = (Kind.RESOURCE, Kind.SUBSCRIBE, Kind.UNSUBSCRIBE, Kind.PROMPT, Kind.COMPLETION)
_ACTORS = {
    Actor.CLAUDE: "the model",
    Actor.GATEWAY: "the gateway's client",
    Actor.REPLAY: "a replay",
}
_CHANGED = "Its definition or destination has changed since you allowed it."


@dataclass
class Concerns:
    """What the flags mean for the decision. Each sentence names a place and never a value."""

    denials: dict[str, str] = field(default_factory=dict)
    questions: dict[str, str] = field(default_factory=dict)
    # Each private value's source, to the leaf that holds it and where in that, and its spellings.
    sources: dict[Source, tuple[str, str]] = field(default_factory=dict)
    values: dict[Source, set[str]] = field(default_factory=dict)


@dataclass
class Decisions:
    """The table as it stands for one caller, at this moment."""

    config: Config
    # The configuration's, and all that the caller has had before.
    restrictions: Restrictions
    grants: Grants
    entries: EntryGrants
    state: Callable[[str], ServerState]

    @property
    def is_restricted(self) -> bool:
        """Whether the user has said that anything is private."""
        return bool(self.restrictions.private or set(self.restrictions.rules) - {BARCODE_RULE})

    def call(
        self, assessment: Assessment, concerns: Concerns, call: Call, shown: Assessment | None
    ) -> None:
        """To a server. `shown` is what a form had on the screen when the user sent it."""
        state, server = self.state(call.server), self.config.server(call.server)
        granted = self.grants.granted(call, state, server)
        by = self._by_default(call, state) or (FOR_THE_CONVERSATION if granted is not None else "")
        by = by or self.grants.allowing_call(call, self.config.servers)
        changed = self.grants.was_granted(call)
        if not by and (setting := self.entries.allowing("allow", server, call.name)):
            changed = self.entries.has_changed("allow", state, server, call.name)
            by = "" if changed else setting
        if not by:
            assessment.reasons.append(_CHANGED if changed else _not_granted(call, assessment))
            assessment.options.append(allow_option(call, self.config.servers))
        confirmed = shown is not None and call.actor is Actor.HAND and shown.covers(assessment)
        if call.kind is not Kind.ROOTS and not confirmed:
            by += self._values(assessment, concerns, granted or ())
        _conclude(assessment, concerns, by)

    def request(self, assessment: Assessment, concerns: Concerns, calls: list[Call]) -> None:
        """From a watched server to a host, during these calls."""
        granted: set[Source] = set()
        for call in calls:
            server = self.config.server(call.server)
            granted |= self.grants.granted(call, self.state(call.server), server) or set()
        _conclude(assessment, concerns, self._values(assessment, concerns, granted))

    def fate(self, origins: Iterable[Origin], reader: Reader) -> Fate:
        """For a result, to its reader. The origins are its tool and those it took values from."""
        if reader.verdict is Verdict.STAYS:
            words = f"its result goes to {reader.name}, and stays on this machine"
            return Fate(Decision.ALLOW, words, "default: the model has no way out")
        rows = [self._row(origin) for origin in dict.fromkeys(origins)]
        found = {decision for decision, _, _ in rows}
        decision = next((it for it in reversed(Decision) if it in found), Decision.ALLOW)
        rows = [row for row in rows if row[0] is decision]
        words = {
            Decision.ALLOW: f"its result goes to {reader.name}",
            Decision.ASK: f"its result goes to {reader.name} if you release it",
            Decision.DENY: f"its result is held back from {reader.title}",
        }[decision]
        joint = " and " if decision is Decision.ALLOW else " "
        by = joint.join(dict.fromkeys(by for _, by, _ in rows))
        return Fate(decision, words, by, " ".join(dict.fromkeys(it for _, _, it in rows if it)))

    def result(self, assessment: Assessment, concerns: Concerns, fate: Fate) -> None:
        """For a result that is not shared by default, once it is masked."""
        if fate.decision is Decision.DENY:
            concerns.denials["fate"] = fate.by
        elif fate.decision is Decision.ASK:
            assessment.reasons, assessment.options = [fate.by], [fate.option]
        _conclude(assessment, concerns, fate.by)

    def sampling(self, assessment: Assessment, concerns: Concerns, server: str) -> None:
        """From a server to the model. No grant covers it."""
        if not self.config.server(server).sampling or self.to_model(server) == "never":
            concerns.denials["off"] = f"Sampling is off for {server}."
        assessment.reasons = [f"{server} asks to send this to {assessment.destination}."]
        _conclude(assessment, concerns, "")

    def message(
        self, assessment: Assessment, concerns: Concerns, reader: Reader, has: Callable[[str], bool]
    ) -> None:
        """What the user typed, to the model. `has` says if a value was released to it before."""
        grantable = True
        for source in concerns.sources:
            if any(self._is_released(origin, reader) for origin in source):
                continue
            if all(map(has, concerns.values[source])):
                continue
            named = self._current(source)
            assessment.sources.add(named)
            _add(
                assessment.reasons,
                f"Your message holds a value from {_listed(named)}, which is not"
                f" released to {reader.title}.",
            )
            open_to_it = [it for it in sorted(named) if self.to_model(it.server) != "never"]
            grantable = grantable and bool(open_to_it)
            for origin in open_to_it[:1]:
                _add(assessment.options, origin_option("--to-model", origin, self.config.servers))
        assessment.options = assessment.options if grantable else []
        _conclude(assessment, Concerns(), "you")

    def to_model(self, server: str) -> str:
        """A server's setting. It is "ask" for one that is gone, which may have been private."""
        return self.restrictions.to_model.get(
            server, "allow" if server in self.config.servers else "ask"
        )

    def _is_released(self, origin: Origin, reader: Reader) -> bool:
        """Whether the reader may have what the gate remembers of this tool's results."""
        name = origin.server
        if self.to_model(name) == "allow" and name not in self.restrictions.private:
            # Such a server's result is remembered only if it took a held value.
            granted = self.grants.allowing_result(origin, self.config.servers)
            return reader.verdict is Verdict.STAYS or bool(granted)
        return self.fate([origin], reader).decision is Decision.ALLOW

    def _row(self, origin: Origin) -> tuple[Decision, str, str]:
        """The decision on one tool's results, who made it or why, and the option that lifts it."""
        name, setting = origin.server, self.to_model(origin.server)
        if setting == "never":
            return Decision.DENY, f'{name} has to_model = "never".', ""
        if setting == "allow":
            return Decision.ALLOW, f'to_model = "allow" for {name}', ""
        if by := self.grants.allowing_result(origin, self.config.servers):
            return Decision.ALLOW, by, ""
        why = f"The results of {name} are held until you release them."
        if server := self.config.servers.get(name):
            state = self.state(name)
            if self.grants.is_released(origin, state, server):
                return Decision.ALLOW, FOR_THE_CONVERSATION, ""
            if by := self.entries.allowing("to_model_allow", server, origin.tool):
                if not self.entries.has_changed("to_model_allow", state, server, origin.tool):
                    return Decision.ALLOW, by, ""
                why = f"{origin_names([origin])[0]} has changed since you allowed its results."
        if name in self.grants.by_reference:
            return Decision.DENY, f"The results of {name} go by reference only.", ""
        return Decision.ASK, why, origin_option("--to-model", origin, self.config.servers)

    def _values(self, assessment: Assessment, concerns: Concerns, granted: Iterable[Source]) -> str:
        """Note each private value that no grant covers. Returns the options that cover the rest."""
        used: list[str] = []
        for source, (place, where) in concerns.sources.items():
            if any(each <= source for each in granted):
                continue
            options = (
                self.grants.allowing_values(it, self.config.servers) for it in sorted(source)
            )
            if option := next(filter(None, options), ""):
                _add(used, f" with {option}")
                continue
            named = self._current(source)
            # A gene may be in a table of patients too, which approving the gene must not open.
            shared = all(self.to_model(origin.server) == "allow" for origin in named)
            assessment.sources.update([frozenset([it]) for it in named] if shared else [named])
            _add(
                assessment.reasons,
                f"{place} holds a value from {_listed(named)}{where}.",
            )
            _add(assessment.options, origin_option("--allow-from", min(named), self.config.servers))
        return "".join(used)

    def _current(self, source: Source) -> Source:
        """The origins whose servers are still configured, or all of them if none is."""
        return frozenset(it for it in source if it.server in self.config.servers) or source

    @staticmethod
    def _by_default(call: Call, state: ServerState) -> str:
        if call.kind is Kind.ROOTS:
            return "roots in the configuration"
        if call.actor is Actor.HAND:
            return "you, by hand"
        if state.reach is Reach.SEALED and only_reads(call, state):
            return "default: read-only on a sealed server"
        return ""


def only_reads(call: Call, state: ServerState) -> bool:
    if call.kind is Kind.TOOL:
        return is_read_only(state.catalog.tool(call.name) or {})
    return call.kind in _READS


def _conclude(assessment: Assessment, concerns: Concerns, by: str) -> None:
    """Rules and secrets come before any grant, wherever something may leave."""
    may_leave = assessment.verdict is not Verdict.STAYS
    if may_leave and concerns.denials:
        assessment.decision, assessment.options = Decision.DENY, []
        assessment.reasons = list(concerns.denials.values())
        return
    if may_leave and concerns.questions:
        assessment.reasons[:0], assessment.options = concerns.questions.values(), []
    assessment.decision = Decision.ASK if assessment.reasons else Decision.ALLOW
    assessment.allowed_by = "" if assessment.reasons else by


def _listed(source: Source) -> str:
    return " and ".join(origin_names(source))


def _add(items: list[str], item: str) -> None:
    if item not in items:
        items.append(item)


def _not_granted(call: Call, assessment: Assessment) -> str:
    if assessment.verdict is Verdict.STAYS:
        return f"It comes from {_ACTORS[call.actor]} and is not marked read-only."
    leaves = "leave" if assessment.verdict is Verdict.LEAVES else "may leave"
    return f"It comes from {_ACTORS[call.actor]}, and its arguments {leaves} this machine."
