"""Gather the facts about what is to go, have `decide` rule on them, and put that into words."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Protocol

from porthole.config.restrictions import BARCODE_RULE, Restrictions
from porthole.config.settings import Config, ServerConfig
from porthole.config.variables import expand
from porthole.errors import Stopped, UsageError
from porthole.gate import wording
from porthole.gate.decide import decide, wider_answers
from porthole.gate.destinations import (
    CREDENTIAL_HEADER,
    ROUTINE_HEADER,
    Route,
    route_to,
    still_reachable,
)
from porthole.gate.flags import Approved, Contents, FlaggedLeaf, flag_leaves, holds_whole
from porthole.gate.flows import (
    CallFlow,
    Finding,
    Flow,
    Found,
    Grant,
    MessageFlow,
    Policy,
    PrivateValue,
    RequestFlow,
    ResultFlow,
    Ruling,
    SamplingFlow,
    Why,
)
from porthole.gate.grants import CurrentGrants, FactKeeper, Grants
from porthole.gate.named_files import NamedFile, WrittenFiles, folders_of, named_files
from porthole.gate.rules import check_rules, rewritten
from porthole.models.calls import Call, Kind
from porthole.models.plain import Json, JsonObject, Parts, leaves, spell
from porthole.models.questions import Choice
from porthole.models.servers import Contact, Reach, ServerState, is_read_only
from porthole.models.verdicts import Assessment, Decision, Leaf, Origin, Recipient, Verdict
from porthole.secrets import Secrets

if TYPE_CHECKING:
    from porthole.gate.masks import Masker

_READS = (Kind.RESOURCE, Kind.SUBSCRIBE, Kind.UNSUBSCRIBE, Kind.PROMPT, Kind.COMPLETION)
MAX_CHARACTERS = 16_000_000
MAX_LEAVES = 200_000
MAX_DEPTH = 64
_FILE_NAME = r"[\w~./-]{1,500}\.[A-Za-z]\w{0,7}\b"
_MOST_NAMES = 100


class Memory(Protocol):
    def origins(self, tokens: Collection[str]) -> dict[str, list[Origin]]:
        """For each token that a stored private result holds, where it came from."""

    def evidence(self, identity: str, tool: str) -> dict[str, list[str]]:
        """For each general path, the hosts that its value was seen going to."""

    def text_of(self, calls: Collection[str]) -> str:
        """All that these calls' results hold, in lower case."""


@dataclass
class Reference:
    """What references put into one argument."""

    # As the recipient wrote the argument.
    written: str
    origins: list[Origin]
    # Whether one reference is the whole argument.
    whole: bool


@dataclass
class FilledArguments:
    """A call's arguments, with the values of its references put in."""

    arguments: JsonObject
    referenced: dict[Parts, Reference] = field(default_factory=dict)


@dataclass
class Checked:
    """A flow, the ruling on it, and both as people are shown them."""

    assessment: Assessment
    flow: Flow
    ruling: Ruling

    @property
    def answers(self) -> dict[Choice, list[Grant]]:
        """What a question about it may offer beside "once" and "no"."""
        return wider_answers(self.flow, self.ruling)

    @property
    def is_to_server(self) -> bool:
        return isinstance(self.flow, CallFlow | RequestFlow)


class Gate:
    """The checks for one caller, at one moment. Each raises UsageError for an unusable rule."""

    def __init__(
        self,
        config: Config,
        restrictions: Restrictions,
        grants: Grants,
        state: Callable[[str], ServerState],
        secrets: Secrets,
        memory: Memory,
        facts: FactKeeper,
        model: Callable[[], Recipient],
    ) -> None:
        self.rules = restrictions.rules
        self.policy = Policy(
            servers=frozenset(config.servers),
            private=restrictions.private,
            to_model=restrictions.to_model,
            share_columns=frozenset(name for name, it in config.servers.items() if it.share_columns)
            | {it.path for it in config.private if it.share_columns},
            sampling=frozenset(name for name, server in config.servers.items() if server.sampling),
            restricts=bool(
                restrictions.private or config.private or set(self.rules) - {BARCODE_RULE}
            ),
        )
        self.grants = CurrentGrants(grants, config, state, facts)
        self.config, self._state, self._given = config, state, grants
        self._secrets, self._memory, self._model = secrets, memory, model
        self.facts, self._written = facts, WrittenFiles(facts)

    def route(self, server: str) -> Route:
        """Where this server's arguments can go."""
        return route_to(self._state(server), self.config.server(server), self.config, self._model)

    def call(
        self,
        call: Call,
        filled: FilledArguments | None = None,
        shown: Assessment | None = None,
        route: Route | None = None,
        people: Collection[Origin] = (),
    ) -> Checked:
        """For a call, or an answer, on its way to a server.

        `shown` is what its form showed. `people` are the sources of the rows about people that its
        references point into.
        """
        config, server = self.config, self.config.server(call.server)
        check_config(config)
        filled, route = filled or FilledArguments(call.arguments), route or self.route(call.server)
        asked = sent = filled.arguments
        # What references bring in has a limit of its own, and is not taken apart.
        size = _checked_size(call.arguments if filled.referenced else asked)
        if call.kind in (Kind.TOOL, Kind.PROMPT):
            size += MAX_CHARACTERS if filled.referenced else 0
            sent = rewritten(asked, config.rewrites, call.server, call.name, size)
        if sent is not asked and not filled.referenced:
            _checked_size(sent)
        stays = route.verdict is Verdict.STAYS
        subjects = _subjects(sent, route.verdict, route.to, filled.referenced, inside=not stays)
        for subject in subjects:
            # A result that is public, or the server's own, may repeat another's private value.
            private = [it for it in subject.referenced if self.policy.is_private(it.server)]
            subject.traced |= private != subject.referenced or any(
                it.server == call.server for it in private
            )
            subject.referenced = private
        if sent is not asked:
            originals = leaves(asked, filled.referenced)
            for subject, (_, before) in zip(subjects, originals, strict=True):
                if isinstance(before, str | list | dict) and _text(before) != subject.leaf.text:
                    subject.leaf.original = _text(before)
                    subject.places.append((_text(before), " before a rewrite"))
        assessment = Assessment(
            sent, [it.leaf for it in subjects], route.verdict, route.destination, Decision.ASK
        )
        files = []
        is_local = server.command or route.reach is Reach.OPEN
        if is_local and not stays and call.kind is not Kind.ROOTS:
            files = self._add_files(subjects, server)
            assessment.files = {file.path: file.text for file in files if file.text}
            assessment.writers = {origin for each in subjects for origin in each.writers}
        look_up = None if stays else self._memory.origins
        contents = flag_leaves(subjects, self.rules, self._secrets, look_up)
        findings = [*contents.findings.values()]
        if any(file.holds_credentials for file in files):
            findings.append(Finding(Found.CREDENTIAL_FILE))
        if route.reach not in (Reach.SEALED, Reach.REMOTE) and subjects:
            self._apply_evidence(subjects, call, route.reach, server)
            if any(leaf.seen for leaf in assessment.leaves):
                assessment.verdict = Verdict.LEAVES
        flow = CallFlow(
            verdict=assessment.verdict,
            findings=tuple(findings),
            values=self._with_people(contents, {*people, *assessment.writers}),
            tool=call.origin,
            kind=call.kind,
            actor=call.actor,
            reach=route.reach,
            only_reads=only_reads(call, self._state(call.server)),
            was_shown=shown is not None and shown.covers(assessment),
        )
        return self._rule_on(assessment, flow, self.grants.to_tool(call.origin, call.kind))

    def note_files(self, call: Call, said: str, since: float) -> None:
        """Keep which files a private call wrote, of those that its arguments or `said` name."""
        assert call.assessment
        texts = [leaf.text for leaf in call.assessment.leaves[:_MOST_NAMES]]
        texts += re.findall(_FILE_NAME, said)[:_MOST_NAMES]
        folders = folders_of(self._expanded(self.config.server(call.server)))
        self._written.note(call.origin, texts, folders, since)

    def request(
        self, server: str, contact: Contact, calls: list[Call], approved: list[Assessment]
    ) -> Checked:
        """For an inspected request that a server makes during these calls."""
        headers: dict[str, str] = {}
        for name, value in contact.headers:
            headers[name] = f"{headers[name]}, {value}" if name in headers else value
        request: JsonObject = {"url": contact.url, "headers": headers, "body": contact.body}
        request = {key: value for key, value in request.items() if value}
        _checked_size(request)
        verdict = Verdict.MAY_LEAVE if contact.local else Verdict.LEAVES
        subjects = _subjects(request, verdict, [contact.host])
        own = []
        for subject in subjects:
            name = str(subject.parts[-1])
            subject.traced = not any(
                re.fullmatch(it, name) for it in (ROUTINE_HEADER, CREDENTIAL_HEADER)
            )
            # Only a header's name is the server's choice, and so may hold something.
            subject.parts = subject.parts[1:] if subject.traced else ()
            own += [subject.leaf.text] if re.fullmatch(CREDENTIAL_HEADER, name) else []

        def flag(known: Approved | None) -> Contents:
            return flag_leaves(subjects, self.rules, self._secrets, self._memory.origins, known)

        assessment = Assessment(
            request, [it.leaf for it in subjects], verdict, contact.host, Decision.ASK
        )
        contents = flag(None)
        if assessment.labels:
            # Most requests have no flag, and need none of this.
            entry = self._expanded(self.config.server(server))
            own += [*entry.command, *entry.env.values(), *entry.headers.values()]
            texts = [leaf.text for each in approved for leaf in each.leaves]
            texts += [text for each in approved for text in each.files.values()]
            everything = {id(leaf): leaf.flags for leaf in assessment.leaves}
            contents = flag(Approved(texts, "\n".join(own), self._secrets))
            for leaf in assessment.leaves:
                # The ledger should still say where an approved value came from.
                traced = [
                    it for it in everything[id(leaf)] if it.origins and it.label not in leaf.labels
                ]
                leaf.flags = leaf.flags + traced
        unread = [Finding(Found.UNREAD, detail=contact.note)] * contact.unread
        flow = RequestFlow(
            verdict=verdict,
            findings=(*contents.findings.values(), *unread),
            values=self._with_people(contents, ()),
            server=server,
            during=tuple(call.origin for call in calls),
        )
        grants = (it for call in calls for it in self.grants.to_tool(call.origin, call.kind))
        return self._rule_on(assessment, flow, grants)

    def releases(
        self, sources: Iterable[Origin], to: Recipient, id: str = "", *, about_people: bool = False
    ) -> Ruling:
        """The ruling on a result with these sources, before anything in it has been looked at."""
        flow = ResultFlow(
            verdict=to.verdict, sources=tuple(sources), id=id, about_people=about_people
        )
        return decide(flow, self.policy, self._result_grants(flow))

    def shares_columns(self, call: Call, to: Recipient) -> bool:
        """Whether the recipient may learn the names and types in a result that is held back."""
        flow = ResultFlow(verdict=to.verdict, sources=tuple(call.sources), only_columns=True)
        return decide(flow, self.policy, self._result_grants(flow)).is_allowed

    def result(self, flow: ResultFlow, masked: JsonObject | None, to: Recipient) -> Checked:
        """For a result. Without `masked`, its contents are not looked at."""
        grants = self._result_grants(flow)
        is_routine = decide(flow, self.policy, grants).is_only(Why.TO_MODEL_ALLOW)
        if masked is None or is_routine or to.verdict is Verdict.STAYS:
            assessment = Assessment(masked or {}, [], to.verdict, to.name, Decision.ASK)
        else:
            assessment, contents = self._to_recipient(masked, to, traced=False)
            flow = replace(flow, findings=tuple(contents.findings.values()))
        return self._rule_on(assessment, flow, grants, to.title)

    def sampling(self, call: Call, masker: "Masker | None" = None) -> Checked:
        """For a server's own request to the model. The call's arguments are masked in place."""
        from porthole.gate.masks import Masker
        from porthole.gate.media import without_metadata

        # A local recipient's masker has no rules, and the configured model is not known to stay.
        if masker is None or tuple(masker.rules) != self.rules:
            masker = Masker(self.rules, self._secrets)
        _checked_size(call.arguments)
        call.arguments = masker.mask(without_metadata(call.arguments, always=True))
        assessment, contents = self._to_recipient(call.arguments, self._model(), traced=True)
        findings = tuple(contents.findings.values())
        flow = SamplingFlow(verdict=assessment.verdict, findings=findings, server=call.server)
        return self._rule_on(assessment, flow, (), assessment.destination)

    def message(self, masked: JsonObject, to: Recipient) -> Checked:
        """For what the user typed."""
        assessment, contents = self._to_recipient(masked, to, traced=True)
        released = self._memory.text_of(self._given.released) if contents.values else ""
        values = []
        for source, value in contents.values.items():
            was_released = all(holds_whole(released, it) for it in contents.spellings[source])
            values.append(replace(value, was_released=was_released))
        flow = MessageFlow(verdict=to.verdict, values=tuple(values))
        return self._rule_on(assessment, flow, (), to.title)

    def _with_people(
        self, contents: Contents, people: Collection[Origin]
    ) -> tuple[PrivateValue, ...]:
        """The private values, marked if they are from those sources or from released rows."""
        rows = self._memory.text_of(self._given.people) if contents.values else ""
        return tuple(
            replace(
                value,
                about_people=not source.isdisjoint([*people, *self._given.typed])
                or any(it.casefold() in rows for it in contents.spellings[source]),
            )
            for source, value in contents.values.items()
        )

    def _rule_on(
        self, assessment: Assessment, flow: Flow, grants: Iterable[Grant], recipient: str = ""
    ) -> Checked:
        origins = sorted({origin for value in flow.values for origin in value.origins})
        ruling = decide(flow, self.policy, [*grants, *self.grants.from_tools(origins)])
        assessment.decision = ruling.decision
        assessment.reasons = wording.sentences(flow, ruling, recipient)
        assessment.options = wording.options(ruling, self.policy.servers)
        assessment.allowed_by = wording.allowed_by(
            ruling, self.policy, " with " if isinstance(flow, CallFlow) else " and "
        )
        return Checked(assessment, flow, ruling)

    def _result_grants(self, flow: ResultFlow) -> list[Grant]:
        return [*self.grants.from_tools(flow.sources), *self.grants.of_result(flow.id)]

    def _to_recipient(
        self, value: JsonObject, to: Recipient, *, traced: bool
    ) -> tuple[Assessment, Contents]:
        try:
            _checked_size(value, most_leaves=2000)
            whole: dict[Parts, Reference] = {}
        except Stopped:
            # The user did not choose its size, so a large value is shown in fewer pieces.
            whole = {(key,): Reference("", [], False) for key in value}
        subjects = _subjects(value, to.verdict, [to.name], whole)
        # Masking has replaced the matches of every other rule.
        rules = [rule for rule in self.rules if rule.action == "ask"]
        contents = Contents()
        if rules or traced:
            look_up = self._memory.origins if traced else None
            contents = flag_leaves(subjects, rules, Secrets(), look_up)
        shown = [subject.leaf for subject in subjects]
        return Assessment(value, shown, to.verdict, to.name, Decision.ASK), contents

    def _add_files(self, subjects: list[FlaggedLeaf], server: ServerConfig) -> list[NamedFile]:
        texts = {text: None for subject in subjects for text, _ in subject.places}
        hidden = access.private if (access := self._state(server.name).files) else ()
        found = (
            named_files(texts, folders_of(self._expanded(server)), self.config, hidden)
            if texts
            else {}
        )
        for subject in subjects if found else ():
            files = [file for text, _ in subject.places for file in found.get(text, ())]
            subject.leaf.note = "; ".join(dict.fromkeys(file.note for file in files))
            subject.leaf.unchecked = not all(file.is_checked for file in files)
            subject.places += [(it.text, " in the file that it names") for it in files if it.text]
            subject.traced |= bool(files)
            writers = (self._written.writers(file.path, self.config) for file in files)
            subject.writers = sorted({origin for each in writers for origin in each})
        return [file for files in found.values() for file in files]

    def _expanded(self, server: ServerConfig) -> ServerConfig:
        # Starting the server reports a variable that is missing.
        with suppress(UsageError):
            return expand(server, self.config)
        return server

    def _apply_evidence(
        self, subjects: list[FlaggedLeaf], call: Call, reach: Reach | None, server: ServerConfig
    ) -> None:
        if evidence := self._memory.evidence(server.identity, call.name):
            from porthole.gate.evidence import general_path

            hosts = {path: still_reachable(to, reach, server) for path, to in evidence.items()}
            for subject in subjects:
                if seen := hosts.get(general_path(subject.parts)):
                    leaf = subject.leaf
                    leaf.verdict, leaf.to, leaf.seen = Verdict.LEAVES, seen, True


def check_config(config: Config) -> None:
    """Raises UsageError for a restriction that matches nothing, or a rule that cannot be used."""
    if config.problems:
        raise UsageError("\n".join(config.problems))
    check_rules(config)


def only_reads(call: Call, state: ServerState) -> bool:
    if call.kind is Kind.TOOL:
        return is_read_only(state.catalog.tool(call.name) or {})
    return call.kind in _READS


def _subjects(
    value: JsonObject,
    verdict: Verdict,
    to: list[str],
    referenced: Mapping[Parts, Reference] | None = None,
    *,
    inside: bool = True,
) -> list[FlaggedLeaf]:
    """One for each leaf. What a reference put in is one leaf, searched only with `inside`."""
    referenced = referenced or {}
    subjects = []
    for parts, item in leaves(value, referenced):
        leaf = Leaf(spell(parts), _text(item), verdict, to)
        subject = FlaggedLeaf(parts, leaf, [(leaf.text, "")])
        if source := referenced.get(parts):
            leaf.reference = source.written
            subject.referenced, subject.traced = source.origins, not source.whole
            if not inside:
                subject.places = []
            elif isinstance(item, dict | list):
                subject.places = [(text, " inside it") for text in _texts(item)]
        subjects.append(subject)
    return subjects


def _texts(value: Json) -> Collection[str]:
    """Each distinct key and scalar, as text."""
    found: dict[str, None] = {}
    stack = [value]
    while stack:
        item = stack.pop()
        if isinstance(item, dict):
            stack += item
            stack += item.values()
        elif isinstance(item, list):
            stack += item
        else:
            found[item if isinstance(item, str) else repr(item)] = None
    return found


def _text(value: Json) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _checked_size(arguments: JsonObject, most_leaves: int = MAX_LEAVES) -> int:
    """The characters in every leaf and its path. Raises Stopped past a limit."""
    size = count = 0
    stack: list[tuple[Json, int, int]] = [(arguments, 0, 0)]
    while stack:
        value, depth, path = stack.pop()
        if value and isinstance(value, dict | list):
            count += len(value) - 1
            if count >= most_leaves:
                raise too_much(f"hold more than {most_leaves:,} values")
            if depth == MAX_DEPTH:
                raise too_much(f"are nested more than {MAX_DEPTH} levels deep")
            if isinstance(value, dict):
                stack += [(item, depth + 1, path + len(key)) for key, item in value.items()]
            else:
                stack += [(item, depth + 1, path + 3) for item in value]
        else:
            size += path + (len(value) if isinstance(value, str) else 8)
            if size > MAX_CHARACTERS:
                raise too_much(f"hold more than {MAX_CHARACTERS:,} characters")
    return size


def too_much(problem: str) -> Stopped:
    return Stopped(f"The arguments {problem}, which is too much to check. Nothing was sent.")
