"""Assess what is about to go: give each leaf a verdict and flags, and look up the decision."""

import json
import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Protocol

from porthole.config.settings import ServerConfig
from porthole.config.variables import expand
from porthole.errors import Stopped, UsageError
from porthole.gate.decisions import Concerns, Decisions
from porthole.gate.destinations import CREDENTIAL_HEADER, ROUTINE_HEADER, route, still_reachable
from porthole.gate.flags import Approved, Subject, flag_leaves
from porthole.gate.named_files import CREDENTIALS, WrittenFiles, folders_of, named_files
from porthole.gate.rules import check_rules, rewritten
from porthole.models.calls import Call, Kind
from porthole.models.plain import Json, JsonObject, Parts, leaves, spell
from porthole.models.servers import Contact, Reach, ServerState
from porthole.models.verdicts import Assessment, Decision, Fate, Leaf, Origin, Reader, Verdict
from porthole.secrets import Secrets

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


@dataclass
class Brought:
    """What references put into one argument."""

    # As the reader wrote the argument.
    written: str
    origins: list[Origin]
    # Whether one reference is the whole argument.
    whole: bool


@dataclass
class Filled:
    """A call's arguments, with the values of its references put in."""

    arguments: JsonObject
    brought: dict[Parts, Brought] = field(default_factory=dict)


class Gate:
    """The checkpoints, for one caller. Each raises UsageError for a rule that cannot be used."""

    def __init__(
        self,
        decisions: Decisions,
        secrets: Secrets,
        memory: Memory,
        written: WrittenFiles,
        model: Callable[[], Reader],
    ) -> None:
        self.decisions = decisions
        self._config = decisions.config
        self._rules = decisions.restrictions.rules
        self._secrets = secrets
        self._memory = memory
        self._written = written
        self._model = model

    def stays(self, server: str) -> bool:
        """Whether all that this server is sent stays on the machine."""
        state, entry = self.decisions.state(server), self._config.server(server)
        return route(state, entry, self._config, self._model).verdict is Verdict.STAYS

    def call(
        self, call: Call, filled: Filled | None = None, shown: Assessment | None = None
    ) -> Assessment:
        """For a call, or an answer, on its way to a server."""
        config = self._config
        state, server = self.decisions.state(call.server), config.server(call.server)
        check_rules(config)
        filled = filled or Filled(call.arguments)
        asked = sent = filled.arguments
        # What references bring in has a limit of its own, and is not taken apart.
        size = _checked_size(call.arguments if filled.brought else asked)
        if call.kind in (Kind.TOOL, Kind.PROMPT):
            size += MAX_CHARACTERS if filled.brought else 0
            sent = rewritten(asked, config.rewrites, call.server, call.name, size)
        if sent is not asked and not filled.brought:
            _checked_size(sent)
        verdict, to, destination = route(state, server, config, self._model)
        stays = verdict is Verdict.STAYS
        subjects = _subjects(sent, verdict, to, filled.brought, inside=not stays)
        if sent is not asked:
            for subject, (_, before) in zip(subjects, leaves(asked, filled.brought), strict=True):
                if isinstance(before, str | list | dict) and _text(before) != subject.leaf.text:
                    subject.leaf.original = _text(before)
                    subject.places.append((_text(before), " before a rewrite"))
        assessment = Assessment(
            sent, [it.leaf for it in subjects], verdict, destination, Decision.ASK
        )
        is_local = server.command or state.reach is Reach.OPEN
        if is_local and not stays and call.kind is not Kind.ROOTS:
            assessment.files = self._add_files(subjects, server)
            assessment.writers = {origin for each in subjects for origin in each.writers}
        look_up = None if stays else self._memory.origins
        concerns = flag_leaves(subjects, self._rules, self._secrets, look_up, call.server)
        # A confined server cannot open those.
        if state.reach is not Reach.WATCHED and any(CREDENTIALS in it.leaf.note for it in subjects):
            concerns.questions["credentials"] = "An argument names a store of credentials."
        if state.reach not in (Reach.SEALED, Reach.REMOTE) and subjects:
            self._apply_evidence(subjects, call, state, server)
            if any(leaf.seen for leaf in assessment.leaves):
                assessment.verdict = Verdict.LEAVES
        self.decisions.call(assessment, concerns, call, shown)
        return assessment

    def note_files(self, call: Call, said: str, since: float) -> None:
        """Keep which files a private call wrote, of those that its arguments or `said` name."""
        assert call.assessment
        texts = [leaf.text for leaf in call.assessment.leaves[:_MOST_NAMES]]
        texts += re.findall(_FILE_NAME, said)[:_MOST_NAMES]
        folders = folders_of(self._expanded(self._config.server(call.server)))
        self._written.note(call.origin, texts, folders, since)

    def request(
        self, server: str, contact: Contact, calls: list[Call], approved: list[Assessment]
    ) -> Assessment:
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
            subject.traced = not re.fullmatch(f"{ROUTINE_HEADER}|{CREDENTIAL_HEADER[4:]}", name)
            # Only a header's name is the server's choice, and so may hold something.
            subject.parts = subject.parts[1:] if subject.traced else ()
            own += [subject.leaf.text] if re.fullmatch(CREDENTIAL_HEADER, name) else []

        def flag(known: Approved | None) -> Concerns:
            look_up = self._memory.origins
            return flag_leaves(subjects, self._rules, self._secrets, look_up, server, known)

        assessment = Assessment(
            request, [it.leaf for it in subjects], verdict, contact.host, Decision.ASK
        )
        concerns = flag(None)
        if assessment.labels:
            # Most requests have no flag, and need none of this.
            entry = self._expanded(self._config.server(server))
            own += [*entry.command, *entry.env.values(), *entry.headers.values()]
            texts = [leaf.text for each in approved for leaf in each.leaves]
            texts += [text for each in approved for text in each.files.values()]
            everything = {id(leaf): leaf.flags for leaf in assessment.leaves}
            concerns = flag(Approved(texts, "\n".join(own), self._secrets))
            for leaf in assessment.leaves:
                # The ledger should still say where an approved value came from.
                traced = [
                    it for it in everything[id(leaf)] if it.origins and it.label not in leaf.labels
                ]
                leaf.flags = leaf.flags + traced
        if contact.unread and self.decisions.is_restricted:
            concerns.questions["unread"] = f"It cannot be checked whole. {contact.note}"
        self.decisions.request(assessment, concerns, calls)
        return assessment

    def result(self, masked: JsonObject, reader: Reader, fate: Fate) -> Assessment:
        """For a result that is not shared by default."""
        assessment, concerns = self._to_reader(masked, reader, traced=False)
        self.decisions.result(assessment, concerns, fate)
        return assessment

    def sampling(self, call: Call) -> Assessment:
        """For a server's own request to the model."""
        _checked_size(call.arguments)
        assessment, concerns = self._to_reader(call.arguments, self._model(), traced=True)
        self.decisions.sampling(assessment, concerns, call.server)
        return assessment

    def message(self, call: Call, reader: Reader, has: Callable[[str], bool]) -> Assessment:
        """For what the user typed, once it is masked."""
        assessment, concerns = self._to_reader(call.arguments, reader, traced=True)
        self.decisions.message(assessment, concerns, reader, has)
        return assessment

    def _to_reader(
        self, value: JsonObject, reader: Reader, *, traced: bool
    ) -> tuple[Assessment, Concerns]:
        try:
            _checked_size(value, most_leaves=2000)
            whole: dict[Parts, Brought] = {}
        except Stopped:
            # The user did not choose its size, so a large value is shown in fewer pieces.
            whole = {(key,): Brought("", [], False) for key in value}
        subjects = _subjects(value, reader.verdict, [reader.name], whole)
        # Masking has replaced the matches of every other rule.
        rules = [rule for rule in self._rules if rule.action == "ask"]
        concerns = Concerns()
        if rules or traced:
            look_up = self._memory.origins if traced else None
            concerns = flag_leaves(subjects, rules, Secrets(), look_up)
        shown = [subject.leaf for subject in subjects]
        return Assessment(value, shown, reader.verdict, reader.name, Decision.ASK), concerns

    def _add_files(self, subjects: list[Subject], server: ServerConfig) -> dict[str, str]:
        texts = {text: None for subject in subjects for text, _ in subject.places}
        found = (
            named_files(texts, folders_of(self._expanded(server)), self._config) if texts else {}
        )
        for subject in subjects if found else ():
            files = [file for text, _ in subject.places for file in found.get(text, ())]
            subject.leaf.note = "; ".join(dict.fromkeys(file.note for file in files))
            subject.places += [(it.text, " in the file that it names") for it in files if it.text]
            subject.traced |= bool(files)
            writers = (self._written.writers(file.path, self._config) for file in files)
            subject.writers = sorted({origin for each in writers for origin in each})
        return {file.path: file.text for files in found.values() for file in files if file.text}

    def _expanded(self, server: ServerConfig) -> ServerConfig:
        # Starting the server reports a variable that is missing.
        with suppress(UsageError):
            return expand(server, self._config)
        return server

    def _apply_evidence(
        self, subjects: list[Subject], call: Call, state: ServerState, server: ServerConfig
    ) -> None:
        if evidence := self._memory.evidence(server.identity, call.name):
            from porthole.gate.evidence import general_path

            hosts = {
                path: still_reachable(to, state.reach, server) for path, to in evidence.items()
            }
            for subject in subjects:
                if seen := hosts.get(general_path(subject.parts)):
                    leaf = subject.leaf
                    leaf.verdict, leaf.to, leaf.seen = Verdict.LEAVES, seen, True


def _subjects(
    value: JsonObject,
    verdict: Verdict,
    to: list[str],
    brought: Mapping[Parts, Brought] | None = None,
    *,
    inside: bool = True,
) -> list[Subject]:
    """One for each leaf. What was brought in is one leaf, and is searched only with `inside`."""
    brought = brought or {}
    subjects = []
    for parts, item in leaves(value, brought):
        leaf = Leaf(spell(parts), _text(item), verdict, to)
        subject = Subject(parts, leaf, [(leaf.text, "")])
        if source := brought.get(parts):
            leaf.reference = source.written
            subject.brought, subject.traced = source.origins, not source.whole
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
