"""`porthole test`: a file of calls, and a record of their results, to compare each run with."""

import asyncio
import json
import re
import shlex
from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import dataclass, field, replace
from hashlib import sha256
from operator import itemgetter
from pathlib import Path
from urllib.parse import urlsplit

from porthole.calls.caller import Caller
from porthole.config import values
from porthole.config.config_file import ConfigFile
from porthole.config.files import read_text, write_text
from porthole.config.programs import name_of
from porthole.config.settings import Config, ServerConfig
from porthole.config.values import BadValue
from porthole.connections.catalogs import KEYS
from porthole.connections.negotiation import EraQuestion
from porthole.errors import ExitCode, PortholeError, Stopped, UsageError
from porthole.gate.flows import EVERY_TOOL
from porthole.gate.schema_values import without_values
from porthole.gate.tokens import located, sought
from porthole.models.calls import WITH_RESULTS, Call, CallState, Kind
from porthole.models.plain import Json, JsonObject, Parts, leaves, pointer_key
from porthole.models.questions import Choice, Question
from porthole.models.servers import Catalog, Outcome, Reach, Status
from porthole.models.verdicts import Decision
from porthole.results.differences import comparable, differences
from porthole.results.rerun import ANSWERED, rerun
from porthole.schema.compatibility import PRIVATE_VALUES, catalog_changes
from porthole.schema.keys import PATH, split_path
from porthole.schema.validation import problems
from porthole.schema.values import as_text, read_json
from porthole.text import as_json, counted, one_line
from porthole.workspace.workspace import Workspace

DEFAULT_FILE = Path("porthole-tests.toml")
FORMAT = "porthole-tests/1"
DIGESTS_ONLY = (
    "Of a private server's results, the record has only digests, which do not hide a result that"
    " can be guessed. To record them whole, run with --update --reveal."
)
_HOW_TO_RECORD = "To record it, run this again with --update."
# What the record calls the server of tests that name none.
_UNNAMED = "default"
_UNREAD = "contents that cannot be read"
_ACTIONS = ("accept", "decline", "cancel")
# From the least that is seen of a server's traffic to the most.
_VISIBILITY = ("not watched", "watched", "inspected", "sealed")


def _each_is(schema: JsonObject) -> JsonObject:
    return {"type": "object", "additionalProperties": schema}


def _has(**members: JsonObject) -> JsonObject:
    return {"type": "object", "properties": members, "required": list(members)}


_TEXT = {"type": "string"}
_LISTS = {name: {"type": "array", "items": _has(**{key: _TEXT})} for name, key in KEYS.items()}
_SERVER = _has(
    network={"enum": list(_VISIBILITY)}, private={"type": "boolean"}, instructions=_TEXT, **_LISTS
)
_TEST = _has(
    result={"type": ["object", "string"]}, sent=_each_is({"type": "array", "items": _TEXT})
)
_RECORD = _has(format={"const": FORMAT}, servers=_each_is(_SERVER), tests=_each_is(_TEST))


@dataclass
class ToolTest:
    """One `[[tests]]` table."""

    name: str
    server: str
    kind: Kind
    # The tool's or prompt's name, or the resource's URI.
    target: str
    arguments: JsonObject
    # Each path as it is written, and its steps.
    ignore: dict[str, Parts]
    # The MCP result for each of the server's questions, in order.
    answers: list[JsonObject]


@dataclass
class Finding:
    """How one test, or one server's catalog, fared."""

    name: str
    server: str
    # `passed`, `failed`, `recorded` or `not-run`.
    outcome: str
    # Why it failed, and what changed harmlessly. Neither holds anything that the record may not.
    reasons: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # A private server's own words, for the terminal only.
    server_output: str = ""
    seconds: float = 0
    exit_code: ExitCode = ExitCode.DONE


def read_tests(path: Path, text: str, config: Config | None) -> list[ToolTest]:
    """With a configuration, each test must name one of its servers."""
    names: set[str] = set()

    def read(table: Json) -> ToolTest:
        readers = dict.fromkeys(("name", "server", *WITH_RESULTS), values.text)
        others: JsonObject = {"arguments": _arguments, "ignore": _paths, "answers": _answers}
        given = values.read_table(table, readers | others)
        kinds = [kind for kind in WITH_RESULTS if kind in given]
        if len(kinds) != 1:
            raise BadValue('it needs one of "tool", "prompt" and "resource".')
        [kind], name, server = kinds, given.get("name", ""), given.get("server", "")
        if not name or name in names:
            raise BadValue('it needs a "name" that no other test has.', "name" if name else "")
        names.add(name)
        if config and not _server_for(server, config):
            known = ", ".join(config.servers) or "none"
            advice = f'"server" must be a configured one ({known}), or end the command with -- CMD'
            raise BadValue(advice, "server" * bool(server))
        if kind is Kind.RESOURCE and "arguments" in given:
            raise BadValue("a resource takes no arguments. Put them in its URI.", "arguments")
        arguments = {"uri": given[kind]} if kind is Kind.RESOURCE else given.get("arguments", {})
        ignore, answers = given.get("ignore", {}), given.get("answers", [])
        return ToolTest(name, server, kind, given[kind], arguments, ignore, answers)

    return ConfigFile(path, text, ["tests"]).each("tests", read)


def _server_for(name: str, config: Config) -> str:
    """The server that a test means, or "". It may have the name that `porthole -- CMD` gave it."""
    if name in config.servers:
        return name
    fitting = [
        each.name
        for each in config.servers.values()
        if config.one_server
        or name in ("", name_of(each.command) if each.command else urlsplit(each.url).netloc)
    ]
    return fitting[0] if len(fitting) == 1 else ""


def _arguments(value: Json) -> JsonObject:
    """A table, or JSON in quotes, since TOML has no null."""
    try:
        arguments = read_json(value if isinstance(value, str) else json.dumps(value))
    except TypeError:
        raise BadValue("a table whose dates and times are in quotes") from None
    except ValueError as error:
        raise BadValue(f"a table, or a JSON object in quotes, but {error}") from None
    if not isinstance(arguments, dict):
        raise BadValue("a table, such as { a = 1 }")
    return arguments


def _paths(value: Json) -> dict[str, Parts]:
    """As a difference prints them, or as JSON pointers."""

    def steps(path: str) -> Parts:
        if path.startswith("/"):
            return tuple(pointer_key(it) for it in path.split("/")[1:])
        place, _, line = path.removesuffix(":").replace("[*]", ".*").partition(", line ")
        if not PATH.fullmatch(place) or not (line.isdecimal() or not line):
            raise BadValue('a list of paths, such as ["structuredContent.time"]')
        return (*split_path(place), *([int(line)] if line else []))

    return {path: steps(path) for path in values.texts(value)}


def _answers(value: Json) -> list[JsonObject]:
    if not (isinstance(value, list) and all(type(it) is dict or it in _ACTIONS for it in value)):
        each = 'a table of fields, "accept", "decline" or "cancel"'
        raise BadValue(f"a list with {each} for each question")
    return [
        {"action": "accept", "content": _arguments(it)} if isinstance(it, dict) else {"action": it}
        for it in value
    ]


class Suite:
    """A test file and its record."""

    def __init__(self, workspace: Workspace, path: Path, *, reveal: bool = False) -> None:
        self.path, self.record_path = path, path.with_suffix(".record.json")
        self._workspace, self._releases, self._reveal = workspace, workspace.releases, reveal
        self._record: JsonObject = {"format": FORMAT, "servers": {}, "tests": {}}
        self.tests: list[ToolTest] = []

    def read(self, text: str, *, damaged_is_empty: bool = False) -> None:
        config = self._workspace.config
        self.tests = read_tests(self.path, text, config)
        if config.one_server and len(named := {each.server for each in self.tests}) > 1:
            raise UsageError(f"{self.path} tests {len(named)} servers, and one was given.")
        if not self.record_path.exists():
            return
        try:
            record = json.loads(self.record_path.read_bytes())
            found = [f"{each.path} {each.message}" for each in problems(_RECORD, record)]
        except (ValueError, RecursionError) as error:
            found = [str(error)]
        if not found:
            self._record = record
        elif not damaged_is_empty:
            raise UsageError(f"{self.record_path} is damaged: {found[0]}. {_HOW_TO_RECORD}")
        for test in self.tests:
            # A change of era restarts the server, which would lose what earlier tests did to it.
            if self._record["tests"].get(test.name, {}).get("era") == "older":
                self._workspace.connections[_server_for(test.server, config)].prefers_old = True

    @property
    def servers(self) -> dict[str, str]:
        """The record's name for each server that is tested, to its name in this workspace."""
        config = self._workspace.config
        return {each.server or _UNNAMED: _server_for(each.server, config) for each in self.tests}

    @property
    def has_digests(self) -> bool:
        return any(isinstance(each["result"], str) for each in self._record["tests"].values())

    async def run(self, caller: Caller, *, update: bool = False) -> AsyncIterator[Finding]:
        """Each catalog, then each test in order. With `update`, the record is written last."""
        servers, record = self.servers, self._record
        for key, server in servers.items():
            yield await self._catalog(key, server, update)
        for test in self.tests:
            yield await self._test(test, servers[test.server or _UNNAMED], caller, update)
        if update:
            names = {each.name for each in self.tests}
            record["tests"] = {key: each for key, each in record["tests"].items() if key in names}
            record["servers"] = {k: each for k, each in record["servers"].items() if k in servers}
            await asyncio.to_thread(self._save)

    async def record_call(self, test: ToolTest, call: Call) -> None:
        """Record a call that has been made as this test's, and leave the rest as it is."""
        self._record["tests"][test.name] = self._entry(call, comparable(call, self._mask), test)
        if (key := test.server or _UNNAMED) not in self._record["servers"]:
            await self._catalog(key, call.server, update=True)
        await asyncio.to_thread(self._save)

    def _save(self) -> None:
        text = as_json(self._record, indent=2, sort_keys=True, ensure_ascii=False) + "\n"
        write_text(self.record_path, text.encode(errors="backslashreplace").decode())

    def _is_held(self, server: str, tool: str = EVERY_TOOL) -> bool:
        """Whether this is private data, which an export would leave out too."""
        decision = self._releases.policy(server, tool).decision
        return decision is Decision.DENY or (decision is Decision.ASK and not self._reveal)

    async def _catalog(self, key: str, server: str, update: bool) -> Finding:
        finding = Finding(f"the catalog of {server}", server, "passed")
        try:
            state = await self._workspace.servers.ready(server)
        except PortholeError as error:
            return self._not_run(finding, str(error), error.exit_code)
        old = self._record["servers"].get(key)
        is_held = self._is_held(server) if update or not old else old["private"]
        reach, inspects = state.reach or Reach.OPEN, self._workspace.config.server(server).inspect
        visibility = {Reach.SEALED: 3, Reach.WATCHED: 1 + inspects}.get(reach, 0)
        offers = await asyncio.to_thread(self._recorded_lists, server, state.catalog, is_held)
        new = offers | {"network": _VISIBILITY[visibility], "private": is_held}
        if old and old["private"] == is_held:
            for change in catalog_changes(_catalog_of(old), _catalog_of(new)):
                (finding.reasons if change.breaking else finding.notes).append(str(change))
        if old and visibility < _VISIBILITY.index(old["network"]):
            finding.reasons.append(
                f"It was {old['network']} when recorded, and is {new['network']} now, so where its"
                f" arguments go cannot be compared. {state.reach_note}".strip()
            )
        if update:
            self._record["servers"][key] = new
        return _concluded(finding, old, new, update=update)

    def _recorded_lists(self, server: str, catalog: Catalog, is_held: bool) -> JsonObject:
        if is_held:
            catalog = self._releases.without_private_text(server, catalog, Caller())
        offers = {it: sorted(getattr(catalog, it), key=itemgetter(key)) for it, key in KEYS.items()}
        if is_held:
            offers |= {"tools": [*map(_without_private_values, offers["tools"])], "resources": []}
        return dict(self._mask(offers | {"instructions": catalog.instructions}))

    async def _test(self, test: ToolTest, server: str, caller: Caller, update: bool) -> Finding:
        finding = Finding(test.name, server, "passed")
        connection = self._workspace.servers.connection(server)
        if connection.state.status is Status.FAILED and connection.state.live:
            # An earlier test has crashed it, which is no fault of this one.
            connection.start()
        elif connection.failure:
            return self._not_run(finding, f"{server} did not start.", connection.failure.exit_code)
        call, misfits = Call(server, test.target, test.arguments, test.kind), list[str]()
        old, new = self._record["tests"].get(test.name), dict[str, Json]()

        def compare(call: Call) -> list[str] | None:
            whole = comparable(call, self._mask)
            result = _blanked(whole, test.ignore.values())
            idle = (path for path, it in test.ignore.items() if _blanked(whole, [it]) == whole)
            finding.notes += [f"ignore: {one_line(each)} is not in its result." for each in idle]
            new.update(self._entry(call, result, test))
            if not old:
                return None
            readable = (it for it in old["sent"] if _UNREAD not in new["sent"].get(it, ()))
            seen = {host: old["sent"][host] for host in readable}
            finding.notes += _newly_sent(new["sent"], seen, "no longer sends")
            found = self._differences(call, old["result"], result, test.ignore.values())
            return [*found, *_newly_sent(old["sent"], new["sent"], "now sends")]

        answering = _answering(test, caller, misfits)
        ran = await rerun(self._workspace.calls.run(call, answering), compare)
        finding.seconds = call.seconds or 0
        if call.state is CallState.DENIED:
            return self._not_run(finding, call.error, ran.exit_code)
        if not _is_answered(call):
            return self._not_run(finding, call.error, ExitCode.FAILED, "failed")
        if (asked := len(call.answers)) != (given := len(test.answers)):
            text = f"It asked {counted(asked, 'question')}, and has {counted(given, 'answer')}."
            (misfits if given else finding.notes).append(text)
        finding.reasons += misfits + ran.differences
        finding.server_output = call.stderr if finding.reasons else ""
        if update and not misfits:
            self._record["tests"][test.name] = new
            finding.notes += ["Its result is an error."] * (call.state is CallState.ERROR)
        return _concluded(finding, old, new, update=update and not misfits)

    def _differences(
        self, call: Call, old: JsonObject | str, new: JsonObject, ignore: Iterable[Parts]
    ) -> list[str]:
        """`old` is the recorded result, or its digest."""
        if isinstance(old, str):
            why = "the record has only a digest"
            found = [] if old == _digest(new) else [why]
        else:
            why, found = "the difference is not shown", differences(_blanked(old, ignore), new)
            if self._releases.policy(call.server, call.name).decision is not Decision.DENY:
                return found
        advice = f"To see the result, run: porthole history {call.id}"
        told = f"Its result is not the recorded one. {call.server} is private, so {why}. {advice}"
        return [told] if found else []

    def _mask(self, value: Json) -> Json:
        # A masker of its own, so that placeholders do not depend on the other tests.
        return self._releases.masker().mask(value)

    def _entry(self, call: Call, result: JsonObject, test: ToolTest) -> JsonObject:
        found: dict[str, set[str]] = {}
        for contact in call.contacts:
            is_refused = contact.outcome is Outcome.REFUSED
            paths = found.setdefault(contact.host + " (refused)" * is_refused, set())
            paths.update([] if contact.method or is_refused else [_UNREAD])
        for path, hosts in self._workspace.carried(call).items():
            for host in hosts:
                found[host].add(path)
        sent = {host: sorted(paths) for host, paths in found.items()}
        is_old = test.answers and not self._workspace.servers.state(call.server).catalog.is_modern
        era = {"era": "older"} if is_old else {}
        kept = _digest(result) if self._is_held(call.server, call.name) else result
        return {"result": kept, "sent": sent and self._mask(sent), **era}

    def _not_run(
        self, finding: Finding, error: str, exit_code: ExitCode, outcome: str = "not-run"
    ) -> Finding:
        if self._is_held(finding.server):
            finding.server_output, error = error, "It gave no result that could be compared."
        reason = self._mask(error)
        return replace(finding, outcome=outcome, reasons=[reason], exit_code=exit_code)


def _concluded(finding: Finding, old: Json, new: Json, *, update: bool) -> Finding:
    if update:
        outcome = "passed" if old == new else "recorded"
        return replace(finding, outcome=outcome, reasons=[], notes=finding.reasons + finding.notes)
    if not old:
        finding.reasons.append(f"It has no record. {_HOW_TO_RECORD}")
    if finding.reasons:
        finding.outcome, finding.exit_code = "failed", ExitCode.FAILED
    return finding


def _answering(test: ToolTest, caller: Caller, misfits: list[str]) -> Caller:
    """The caller, with the test's answers to a server's questions. Further ones are declined."""
    answers = enumerate(test.answers, 1)

    async def elicit(question: Call) -> JsonObject:
        number, answer = next(answers, (0, {"action": "decline"}))
        schema = question.arguments.get("requestedSchema")
        found = problems(schema, answer["content"]) if "content" in answer else []
        misfits.extend(f"Answer {number} does not fit its question, at {it.path}." for it in found)
        return answer

    async def choose(question: Question) -> Choice:
        if isinstance(question, EraQuestion):
            return Choice.ONCE
        return await caller.choose(question) if caller.choose else Choice.DENY

    return replace(caller, elicit=elicit, choose=choose if test.answers else caller.choose)


async def add_test(workspace: Workspace, call: Call, path: Path = DEFAULT_FILE) -> str:
    """Append a call that was answered to a test file, record it, and say what was done."""
    import tomlkit

    if call.kind not in WITH_RESULTS or not _is_answered(call):
        raise UsageError("Only a call that a server has answered can become a test.")
    answers = [each.get("content", each["action"]) for each in call.answers]
    given = [call.arguments, *(each for each in answers if isinstance(each, dict))]
    masked = workspace.releases.masker().mask(given)
    if masked != given or re.search(r"\[(secret|result):", json.dumps(masked)):
        raise Stopped("It was given a secret or a masked value, which a test file must not hold.")
    if server := await asyncio.to_thread(_held_source, workspace, call, given):
        raise Stopped(
            f"It was given a value from {server}, which is private, and a test file is made"
            " to be shared. Use made-up values, or set private = false in that server's entry."
        )
    text = read_text(path) if path.exists() else ""
    tests = read_tests(path, text, None)
    taken = {each.name for each in tests}
    # The file keeps one name for a server, which may be from before it had an entry.
    named = (it.server for it in tests if _server_for(it.server, workspace.config) == call.server)
    names = (f"{call.name} {number}" for number in range(2, len(taken) + 3))
    name = next(each for each in (call.name, *names) if each not in taken)
    server = next(named, "") or call.server
    table: JsonObject = {"name": name, "server": server, str(call.kind): call.name}
    if call.arguments and call.kind is not Kind.RESOURCE:
        table["arguments"] = _as_toml(call.arguments)
    if answers:
        table["answers"] = tomlkit.array()
        table["answers"].extend(answers)
    text += "\n" * (bool(text) + (text[-1:] not in "\n")) + "[[tests]]\n" + tomlkit.dumps(table)
    suite = Suite(workspace, path)
    suite.read(text)
    await suite.record_call(suite.tests[-1], call)
    await asyncio.to_thread(write_text, path, text)
    said = [f'Added the test "{name}" to {path}.']
    if suite.has_digests:
        said.append(DIGESTS_ONLY)
    words = ["porthole", "test", *[str(path)] * (path != DEFAULT_FILE)]
    if workspace.config.one_server:
        words += _as_target(workspace.config.server(call.server))
    return " ".join([*said, f"To run it: {workspace.secrets.redact(shlex.join(words))}"])


def _held_source(workspace: Workspace, call: Call, given: Json) -> str:
    """A server whose unreleased results gave the call a value. The gate lets sealed calls by."""
    text = "\n".join(as_text(leaf) for _, leaf in leaves(given))
    known = workspace.memory.origins(sought(text))
    # A tool's own results may only have echoed its arguments.
    origins = {each for token in located(text, known) for each in known[token]} - {call.origin}
    policy = workspace.releases.policy
    held = [it for it in origins if policy(it.server, it.tool).decision is not Decision.ALLOW]
    return min((it.server for it in held), default="")


def _as_target(server: ServerConfig) -> list[str]:
    options = [("--network", str(server.network))] * (server.network is not Reach.OPEN)
    options += [("--host", host) for host in server.hosts or ()]
    options += [("--env", f"{name}={value}") for name, value in server.env.items()]
    options += [("--header", f"{name}: {value}") for name, value in server.headers.items()]
    options += [("--protocol", server.protocol)] * (server.protocol != "auto")
    words = [word for option in options for word in option]
    return [*words, "--", *server.command] if server.command else [*words, "--server", server.url]


def _as_toml(arguments: JsonObject) -> Json:
    """An inline table, or JSON text for what one cannot hold."""
    import tomlkit

    def is_plain(value: Json) -> bool:
        return isinstance(value, str | float) or (isinstance(value, int) and abs(value) < 2**63)

    lists = (value if isinstance(value, list) else [value] for value in arguments.values())
    if all(is_plain(item) for items in lists for item in items):
        table = tomlkit.inline_table()
        table.update(arguments)
        return table
    return tomlkit.string(as_json(arguments).replace("'", "\\u0027"), literal=True)


def _is_answered(call: Call) -> bool:
    """With a result or the server's own error, but not with a result that breaks its schema."""
    is_broken = call.result is not None and call.error and not call.result.get("isError")
    return call.state in ANSWERED and not is_broken


def _blanked(result: JsonObject, paths: Iterable[Parts]) -> JsonObject:
    """Without what the paths name. `*` is any one step, and a step into text is a line's number."""

    def without(value: Json, step: str, rest: list[str]) -> Json:
        def kept(key: object, item: Json) -> Json:
            if step not in ("*", str(key)):
                return item
            return without(item, rest[0], rest[1:]) if rest else None

        if isinstance(value, list):
            return [kept(index, item) for index, item in enumerate(value)]
        if isinstance(value, dict):
            keys = [key for key in value if rest or step not in ("*", key)]
            return {key: kept(key, value[key]) for key in keys}
        if isinstance(value, str) and not rest:
            return "\n".join(kept(*line) or "" for line in enumerate(value.split("\n"), 1))
        return value

    for first, *rest in (map(str, steps) for steps in paths):
        result = without(result, first, rest)
    return result


def _newly_sent(old: JsonObject, new: JsonObject, verb: str) -> Iterator[str]:
    for host, paths in new.items():
        fresh = [path for path in paths if path not in old.get(host, ())]
        if fresh or host not in old:
            yield one_line(f"It {verb} {', '.join(fresh) or 'a request'} to {host}.", 400)


def _catalog_of(entry: JsonObject) -> Catalog:
    return Catalog(**{name: entry[name] for name in (*KEYS, "instructions")})


def _without_private_values(tool: JsonObject) -> JsonObject:
    bare, hidden = without_values(tool)
    return bare | {PRIVATE_VALUES: _digest(hidden)} if hidden else bare


def _digest(value: Json) -> str:
    return "sha256:" + sha256(as_json(value, sort_keys=True).encode()).hexdigest()
