"""Turn options, the servers' entries and the user's answers into `Grant` records."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple, Protocol

from porthole.config.settings import Config, ServerConfig
from porthole.gate import globs
from porthole.gate.flows import EVERY_TOOL, GivenBy, Grant, Lasts, To, server_of
from porthole.models.calls import Kind
from porthole.models.plain import Json, JsonObject
from porthole.models.servers import ServerState
from porthole.models.verdicts import Origin

EntryKey = Literal["allow", "to_model_allow"]


class FactKeeper(Protocol):
    def get(self, kind: str, key: str) -> Json: ...

    def put(self, kind: str, key: str, value: Json) -> None: ...


class Answer(NamedTuple):
    """A grant that an answer made. For a call, `kind` tells a tool from a prompt of its name."""

    grant: Grant
    kind: Kind = Kind.TOOL


class Grants:
    """What one command, conversation or run of the gateway has been granted."""

    def __init__(
        self,
        allow: Sequence[str] = (),
        allow_from: Sequence[str] = (),
        to_model: Sequence[str] = (),
    ) -> None:
        # The globs of the three options.
        self.allow = list(allow)
        self.allow_from = list(allow_from)
        self.to_model = list(to_model)
        # Each answer, to the fingerprint of what was approved.
        self.answers: dict[Answer, str] = {}
        # The ids of the private results that have gone to the recipient.
        self.released: set[str] = set()
        # The ids of those with rows about people, also if an edit of them went.
        self.people: set[str] = set()
        # The tools whose held values the user has typed to the recipient. Any may be a person's.
        self.typed: set[Origin] = set()

    def is_by_reference(self, server: str) -> bool:
        """Whether the user has answered "by reference only" for this server."""
        whole = frozenset([Origin(server, EVERY_TOOL)])
        return Answer(Grant(whole, To.RECIPIENT, refuses=True)) in self.answers

    def to_json(self) -> JsonObject:
        """The answers given. Options last for one command only."""
        answers = {_stored_key(answer): mark for answer, mark in self.answers.items()}
        releases = {"released": sorted(self.released), "people": sorted(self.people)}
        typed = [[origin.server, origin.tool] for origin in sorted(self.typed)]
        return {"answers": answers, "releases": releases, "typed": typed}

    def restore(self, data: JsonObject) -> None:
        self.answers |= _answers_before_0_3(data)
        self.answers |= {_stored_answer(key): it for key, it in data.get("answers", {}).items()}
        self.released.update(data.get("releases", {}).get("released", ()))
        self.people.update(data.get("releases", {}).get("people", ()))
        self.typed |= _origins(data.get("typed", []))


class CurrentGrants:
    """A caller's grants and the entries', held against the servers as they are now.

    A grant expires when its tool's definition or its server's command or address changes. A grant
    of calls also expires with the server's reach or hosts.
    """

    def __init__(
        self, given: Grants, config: Config, state: Callable[[str], ServerState], facts: FactKeeper
    ) -> None:
        self._given, self._config, self._state, self._facts = given, config, state, facts

    def to_tool(self, tool: Origin, kind: Kind) -> Iterator[Grant]:
        """Those that allow calls of this tool, or values on the way to it."""
        wanted = ((tool, kind), (server_of(tool), Kind.TOOL))
        yield from self._answers(lambda it: (it.grant.destination, it.kind) in wanted)
        yield from self._options("--allow", self._given.allow, tool, Grant(frozenset(), tool))
        yield from self._entry("allow", tool, Grant(frozenset(), tool))

    def from_tools(self, tools: Iterable[Origin]) -> Iterator[Grant]:
        """Those that let these tools' results go to the recipient, or their values anywhere."""
        given, tools = self._given, list(tools)
        for tool in tools:
            release = Grant(frozenset([tool]), To.RECIPIENT)
            yield from self._options("--to-model", given.to_model, tool, release)
            for grant in (release, replace(release, destination=To.ANY_SERVER)):
                yield from self._options("--allow-from", given.allow_from, tool, grant)
        covered = {it for tool in tools for it in (tool, server_of(tool))}
        yield from self._answers(
            lambda it: isinstance(it.grant.destination, To) and it.grant.source <= covered
        )
        for tool in tools:
            yield from self._entry("to_model_allow", tool, Grant(frozenset([tool]), To.RECIPIENT))

    def of_result(self, id: str) -> Iterator[Grant]:
        if id in self._given.released:
            yield Grant(frozenset(), To.RECIPIENT, Lasts.ONE_RESULT, result=id)

    def add(self, grant: Grant, kind: Kind = Kind.TOOL) -> None:
        """Keep an answer's grant, for the tool as it is now."""
        is_call = isinstance(grant.destination, Origin) and grant.destination.tool != EVERY_TOOL
        answer = Answer(replace(grant, lasts=Lasts.CONVERSATION), kind if is_call else Kind.TOOL)
        if (fingerprint := self._fingerprint(answer)) is not None:
            self._given.answers[answer] = fingerprint

    def renew(self, grant: Grant) -> None:
        """Have an entry's grant mean the tool as it is now."""
        tool = grant.tool
        if (server := self._config.servers.get(tool.server)) and (now := self._definition(tool)):
            key = "allow" if isinstance(grant.destination, Origin) else "to_model_allow"
            self._facts.put(key, _fact_name(server, tool), _digest(now))

    def carry_over(self, before: ServerConfig) -> None:
        """Keep the answers alive across a host that the user has just added to this entry."""
        for answer, fingerprint in list(self._given.answers.items()):
            destination = answer.grant.destination
            is_to_it = isinstance(destination, Origin) and destination.server == before.name
            if is_to_it and fingerprint == self._fingerprint(answer, before):
                self.add(*answer)

    def note_catalog(self, server: ServerConfig) -> None:
        """Keep the definitions now, so that a change before a tool's first call is seen too."""
        keys: tuple[EntryKey, ...] = ("allow", "to_model_allow")
        for key in keys:
            for tool in self._state(server.name).catalog.tools if getattr(server, key) else ():
                if _setting(key, server, tool["name"]):
                    self._has_changed(key, server, Origin(server.name, tool["name"]))

    def _answers(self, is_wanted: Callable[[Answer], bool]) -> Iterator[Grant]:
        for answer, fingerprint in list(self._given.answers.items()):
            if is_wanted(answer):
                yield replace(answer.grant, expired=fingerprint != self._fingerprint(answer))

    def _options(self, name: str, given: list[str], tool: Origin, grant: Grant) -> Iterator[Grant]:
        for glob in given:
            if globs.names(glob, tool, self._config.servers):
                written = globs.option(name, glob)
                yield replace(grant, lasts=Lasts.COMMAND, given_by=GivenBy.OPTION, written=written)

    def _entry(self, key: EntryKey, tool: Origin, grant: Grant) -> Iterator[Grant]:
        server = self._config.servers.get(tool.server)
        if server and (written := _setting(key, server, tool.tool)):
            expired = self._has_changed(key, server, tool)
            yield replace(
                grant, lasts=Lasts.ALWAYS, given_by=GivenBy.ENTRY, written=written, expired=expired
            )

    def _has_changed(self, key: EntryKey, server: ServerConfig, tool: Origin) -> bool:
        """Whether the definition differs from the first one seen, which is kept in the store."""
        if (definition := self._definition(tool)) is None:
            return False
        name = _fact_name(server, tool)
        if (kept := self._facts.get(key, name)) is None:
            self._facts.put(key, name, _digest(definition))
        return kept not in (None, _digest(definition))

    def _definition(self, tool: Origin) -> JsonObject | None:
        catalog = self._state(tool.server).catalog
        return catalog.tool(tool.tool) or catalog.prompt(tool.tool)

    def _fingerprint(self, answer: Answer, server: ServerConfig | None = None) -> str | None:
        """Stands for all that an answer depends on. None if its server is gone."""
        grant = answer.grant
        if grant.refuses or grant.destination is To.COLUMNS:
            return ""
        tool = grant.tool
        if not (server := server or self._config.servers.get(tool.server)):
            return None
        if grant.destination is To.RECIPIENT:
            return _digest([self._definition(tool), server.identity])
        state = self._state(tool.server)
        find = {Kind.TOOL: state.catalog.tool, Kind.PROMPT: state.catalog.prompt}.get(answer.kind)
        called = state.catalog.tools if tool.tool == EVERY_TOOL else find and find(tool.tool)
        where = [server.identity, state.reach, server.hosts, server.sampling, server.rename]
        return _digest([called, where])


def _fact_name(server: ServerConfig, tool: Origin) -> str:
    return f"{server.identity} {_digest(tool.tool)}"


def _setting(key: EntryKey, server: ServerConfig, tool: str) -> str:
    """The setting that names this tool, or "" if none does."""
    for glob in getattr(server, key):
        is_whole_server = key == "to_model_allow" and glob == server.name
        own = glob.removeprefix(f"{server.name}.")
        if is_whole_server or fnmatchcase(tool, glob) or fnmatchcase(tool, own):
            return f"{key} = [{json.dumps(glob)}]"
    return ""


def _stored_key(answer: Answer) -> str:
    grant, to = answer.grant, answer.grant.destination
    source = [[it.server, it.tool] for it in sorted(grant.source)]
    destination = [to.server, to.tool] if isinstance(to, Origin) else to
    return json.dumps([source, destination, grant.refuses, answer.kind])


def _stored_answer(key: str) -> Answer:
    source, to, refuses, kind = json.loads(key)
    destination = Origin(*to) if isinstance(to, list) else To(to)
    return Answer(Grant(_origins(source), destination, refuses=refuses), Kind(kind))


def _answers_before_0_3(data: JsonObject) -> dict[Answer, str]:
    """The answers in a conversation that an earlier version stored."""
    answers = {}
    for key, (fingerprint, sources) in data.get("grants", {}).items():
        server, kind, name = [*json.loads(key), Kind.TOOL, EVERY_TOOL][:3]
        # Version 0.1.0 stored a server's name, which does not say which tool was shown.
        for source in ([], *(it for it in sources if isinstance(it, list))):
            answers[Answer(Grant(_origins(source), Origin(server, name)), Kind(kind))] = fingerprint
    releases = data.get("releases", {})
    for *pair, fingerprint in releases.get("results", ()):
        answers[Answer(Grant(_origins([pair]), To.RECIPIENT))] = fingerprint
    for server in releases.get("by_reference", ()):
        answers[Answer(Grant(_origins([[server, EVERY_TOOL]]), To.RECIPIENT, refuses=True))] = ""
    return answers


def _origins(pairs: list[list[str]]) -> frozenset[Origin]:
    return frozenset(Origin(*pair) for pair in pairs)


def _digest(value: Json) -> str:
    from hashlib import sha256

    return sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]
