"""What the user has allowed: by an option, in a server's entry, or by answering a question."""

import json
import re
import shlex
from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Literal, Protocol

from porthole.config.settings import ServerConfig
from porthole.models.calls import Call, Kind
from porthole.models.plain import Json, JsonObject
from porthole.models.servers import ServerState
from porthole.models.verdicts import Origin

# The results that all hold one value. A grant of several covers only values that are in each.
Source = frozenset[Origin]
EntryKey = Literal["allow", "to_model_allow"]
FOR_THE_CONVERSATION = "you, for this conversation"
# In place of a tool's name, all of a server.
EVERY_TOOL = ""


class Grants:
    """The grants of one command, conversation or run of the gateway."""

    def __init__(
        self,
        allow: Sequence[str] = (),
        allow_from: Sequence[str] = (),
        to_model: Sequence[str] = (),
    ) -> None:
        self.allow = list(allow)
        self.allow_from = list(allow_from)
        self.to_model = list(to_model)
        # A tool's key to the fingerprint that was approved, and the sources that were shown.
        self._calls: dict[str, tuple[str, set[Source]]] = {}
        # Whose results go to the reader, to the fingerprint that was approved.
        self._results: dict[Origin, str] = {}
        # The servers whose results go by reference only.
        self.by_reference: set[str] = set()
        # The ids of the calls whose results the user has released, one by one.
        self.released: set[str] = set()
        # For each server, the hosts that the user added when asked. They end no grant.
        self.added_hosts: dict[str, list[str]] = {}

    def grant(self, call: Call, state: ServerState, server: ServerConfig) -> None:
        """Allow this tool from now on, while its definition and destination stay as they are."""
        shown = call.assessment.sources if call.assessment else set()
        sources = shown | (self.granted(call, state, server) or set())
        self._calls[_key(call)] = self._fingerprint(_called(call, state), state, server), sources

    def grant_server(self, state: ServerState, server: ServerConfig) -> None:
        """Allow every tool of a sealed server, while its tools and its seal stay as they are."""
        self._calls[json.dumps([server.name])] = (
            self._fingerprint(state.catalog.tools, state, server),
            set(),
        )

    def granted(self, call: Call, state: ServerState, server: ServerConfig) -> set[Source] | None:
        """The sources that the conversation's grant covers, or None if it has no valid one."""
        given = self._calls.get(_key(call))
        if given and given[0] == self._fingerprint(_called(call, state), state, server):
            return given[1]
        given = self._calls.get(json.dumps([server.name]))
        is_valid = given and given[0] == self._fingerprint(state.catalog.tools, state, server)
        return set() if is_valid else None

    def was_granted(self, call: Call) -> bool:
        return _key(call) in self._calls

    def release(self, origin: Origin, state: ServerState, server: ServerConfig) -> None:
        """Let this tool's results, or with EVERY_TOOL this server's, go to the reader."""
        self._results[origin] = _result_fingerprint(origin, state, server)

    def is_released(self, origin: Origin, state: ServerState, server: ServerConfig) -> bool:
        return any(
            each in self._results
            and self._results[each] == _result_fingerprint(each, state, server)
            for each in (Origin(origin.server, EVERY_TOOL), origin)
        )

    def allowing_call(self, call: Call, servers: Collection[str]) -> str:
        """The option that allows this tool, or "" if none does."""
        named = (glob for glob in self.allow if _names(glob, call.server, call.name, servers))
        return next((_option("--allow", glob) for glob in named), "")

    def allowing_values(self, origin: Origin, servers: Collection[str]) -> str:
        """The option that lets this tool's values go to other servers."""
        return _covering("--allow-from", self.allow_from, origin, servers)

    def allowing_result(self, origin: Origin, servers: Collection[str]) -> str:
        """The option that lets this tool's results go to the reader."""
        option = _covering("--to-model", self.to_model, origin, servers)
        return option or self.allowing_values(origin, servers)

    def to_json(self) -> JsonObject:
        """The answers given. Options last for one command only."""
        calls = {
            key: [mark, sorted(sorted(map(_pair, source)) for source in sources)]
            for key, (mark, sources) in self._calls.items()
        }
        results = [[*_pair(origin), mark] for origin, mark in sorted(self._results.items())]
        held = {"by_reference": sorted(self.by_reference), "released": sorted(self.released)}
        hosts = {server: list(added) for server, added in self.added_hosts.items()}
        return {"grants": calls, "releases": {"results": results, **held}, "hosts": hosts}

    def restore(self, data: JsonObject) -> None:
        for key, (mark, sources) in data.get("grants", {}).items():
            # Version 0.1.0 stored a server's name, which does not say which tool was shown.
            by_tool = (source for source in sources if isinstance(source, list))
            self._calls[key] = mark, {frozenset(Origin(*each) for each in it) for it in by_tool}
        self.added_hosts |= {server: list(it) for server, it in data.get("hosts", {}).items()}
        releases = data.get("releases", {})
        self._results |= {Origin(*pair): mark for *pair, mark in releases.get("results", ())}
        self.by_reference.update(releases.get("by_reference", ()))
        self.released.update(releases.get("released", ()))

    def _fingerprint(self, definition: Json, state: ServerState, server: ServerConfig) -> str:
        added = self.added_hosts.get(server.name, ())
        hosts = server.hosts and [host for host in server.hosts if host not in added]
        destination = [server.identity, state.reach, hosts, server.sampling, server.rename]
        return _digest([definition, destination])


class FactKeeper(Protocol):
    def get(self, kind: str, key: str) -> Json: ...

    def put(self, kind: str, key: str, value: Json) -> None: ...


class EntryGrants:
    """An entry's `allow` and `to_model_allow`. Each holds for a tool as it was first seen."""

    def __init__(self, facts: FactKeeper) -> None:
        self._facts = facts

    def allowing(self, key: EntryKey, server: ServerConfig, tool: str) -> str:
        """The setting that names this tool, or "" if none does."""
        for glob in getattr(server, key):
            whole = key == "to_model_allow" and glob == server.name
            own = glob.removeprefix(f"{server.name}.")
            if whole or fnmatchcase(tool, glob) or fnmatchcase(tool, own):
                return f"{key} = [{json.dumps(glob)}] in the configuration"
        return ""

    def has_changed(
        self, key: EntryKey, state: ServerState, server: ServerConfig, tool: str
    ) -> bool:
        """Whether the definition differs from the one that is kept. The first one seen is kept."""
        if (definition := _definition(state, tool)) is None:
            return False
        kept = self._facts.get(key, f"{server.identity} {_digest(tool)}")
        if kept is None:
            self.accept(key, state, server, tool)
        return kept not in (None, _digest(definition))

    def accept(self, key: EntryKey, state: ServerState, server: ServerConfig, tool: str) -> None:
        """Take the tool as it is now for the one that the entry means."""
        if self.allowing(key, server, tool) and (definition := _definition(state, tool)):
            self._facts.put(key, f"{server.identity} {_digest(tool)}", _digest(definition))

    def note_catalog(self, state: ServerState, server: ServerConfig) -> None:
        """Keep the definitions now, so that a change before a tool's first call is seen too."""
        keys: tuple[EntryKey, ...] = ("allow", "to_model_allow")
        for key in keys:
            for tool in state.catalog.tools if getattr(server, key) else ():
                if self.allowing(key, server, tool["name"]):
                    self.has_changed(key, state, server, tool["name"])


def allow_option(call: Call, servers: Collection[str]) -> str:
    """The option that allows this tool and no other."""
    return _option("--allow", _glob(call.server, call.name, servers))


def origin_option(name: str, origin: Origin, servers: Collection[str]) -> str:
    """`--allow-from` or `--to-model` for this tool, or for the server of a resource."""
    if not is_plain_name(origin.tool):
        return _option(name, literal(origin.server))
    return _option(name, _glob(origin.server, origin.tool, servers))


def is_plain_name(name: str) -> bool:
    """A resource's URI is not, and may itself be private."""
    return re.fullmatch(r"[\w.-]+", name) is not None


def origin_names(origins: Iterable[Origin]) -> list[str]:
    """As they may be told to a reader."""
    names = (f"{o.server} › {o.tool}" if is_plain_name(o.tool) else o.server for o in origins)
    return sorted(set(names))


def literal(name: str) -> str:
    """The glob that matches only this name."""
    return re.sub(r"[*?[]", r"[\g<0>]", name)


def _glob(server: str, tool: str, servers: Collection[str]) -> str:
    glob = f"{literal(server)}.{literal(tool)}"
    if not _names(glob, server, tool, servers):
        glob = f"{literal(server)}.{literal(tool).replace('.', '[.]')}"
    return glob


def _covering(name: str, globs: list[str], origin: Origin, servers: Collection[str]) -> str:
    for glob in globs:
        # `lab.*` means the tools of `lab`, and not a server called `lab.public`.
        by_tool = glob not in servers and any(glob.startswith(f"{each}.") for each in servers)
        if (not by_tool and fnmatchcase(origin.server, glob)) or (
            glob not in servers and _names(glob, origin.server, origin.tool, servers)
        ):
            return _option(name, glob)
    return ""


def _option(name: str, value: str) -> str:
    return f"{name}{'=' if value.startswith('-') else ' '}{shlex.quote(value)}"


def _names(glob: str, server: str, tool: str, servers: Collection[str]) -> bool:
    """Match the two halves apart, so that `lab.*` does not reach a server called `lab.public`."""
    dots = [index for index, character in enumerate(glob) if character == "."]
    if not dots:
        return fnmatchcase(f"{server}.{tool}", glob)
    # Where the glob starts with configured names, the longest of them is the server.
    dots = [dot for dot in dots if glob[:dot] in servers][-1:] or dots
    return any(
        fnmatchcase(server, glob[:dot]) and fnmatchcase(tool, glob[dot + 1 :]) for dot in dots
    )


def _key(call: Call) -> str:
    return json.dumps([call.server, call.kind, call.name])


def _pair(origin: Origin) -> list[str]:
    return [origin.server, origin.tool]


def _definition(state: ServerState, name: str) -> JsonObject | None:
    return state.catalog.tool(name) or state.catalog.prompt(name)


def _called(call: Call, state: ServerState) -> JsonObject | None:
    find = {Kind.TOOL: state.catalog.tool, Kind.PROMPT: state.catalog.prompt}.get(call.kind)
    return find(call.name) if find else None


def _result_fingerprint(origin: Origin, state: ServerState, server: ServerConfig) -> str:
    return _digest([_definition(state, origin.tool), server.identity])


def _digest(value: Json) -> str:
    from hashlib import sha256

    return sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]
