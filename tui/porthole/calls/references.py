"""References such as [result:3/rows]: they let a recipient use a result that it may not see."""

import json
import re
import threading
from collections.abc import Callable, Collection
from contextlib import suppress

from porthole.errors import StoreError, UsageError
from porthole.gate.gate import MAX_CHARACTERS, FilledArguments, Reference, too_much
from porthole.models.calls import Call
from porthole.models.plain import Json, JsonObject, Parts, leaves
from porthole.models.verdicts import Origin
from porthole.results.content import as_text, cell_text, data_of
from porthole.text import one_line

REFERENCE = re.compile(r"\[result:(\d{1,12})(/[^\[\]\n]{0,500})?\]")
HELP = (
    "A result that is held back from you comes as a reference, such as [result:1]. Write"
    " [result:1], or [result:1/json/pointer] for a part of it, in a tool's arguments or in your"
    " answer. Porthole puts the value in: the tool gets it and the person sees it, and you never"
    " do. A reference that is a whole argument keeps its JSON type. What a tool returns after"
    " taking a held value is held back too. Do not try to work out what a reference holds."
)
# Results that are kept in memory. The others are read from the history again.
_KEPT = 4
_LONGEST_SHOWN = 20_000
# A shorter value turns up in any text by chance.
_SHORTEST_ECHO = 4
_MISSING = object()


class References:
    """Those of one conversation, or of one run of the gateway."""

    def __init__(self, load: Callable[[str], Call], first: int = 1) -> None:
        self._load = load
        self._first = first
        self._ids: dict[int, str] = {}
        # By id, oldest first: a call, and its value once that has been needed.
        self._kept: dict[str, tuple[Call, Json]] = {}
        # For each server, the references to held results that it was sent.
        self._sent: dict[str, set[str]] = {}
        # For each server that may have stored such a value, where the value came from.
        self._stored: dict[str, set[Origin]] = {}
        self._tokens: dict[str, set[str]] = {}
        self._lock = threading.RLock()

    def add(self, call: Call, number: int | None = None) -> str:
        """The call's reference. A replay names the number, so that it means the new call."""
        with self._lock:
            if number is None:
                known = (each for each, id in self._ids.items() if id == call.id)
                number = next(known, None) or max(self._ids, default=self._first - 1) + 1
            self._ids[number] = call.id
            self._keep(call, _MISSING)
        return f"[result:{number}]"

    def shown(self, reference: str) -> str | None:
        """The value for the user's eyes, or None if the reference stands for nothing."""
        try:
            text = cell_text(self._resolve(reference)[1])
        except UsageError:
            return None
        more = len(text) - _LONGEST_SHOWN
        return f"{text[:_LONGEST_SHOWN]}… ({more:,} more characters)" if more > 0 else text

    def fill(self, text: str) -> str:
        """What the recipient wrote, as the user sees it."""

        def value(match: re.Match[str]) -> str:
            return match[0] if (shown := self.shown(match[0])) is None else shown

        return REFERENCE.sub(value, text)

    def put_in(self, arguments: JsonObject) -> FilledArguments:
        """Raises UsageError, which holds no value, for a reference that stands for nothing."""
        filled, size = FilledArguments(arguments), 0
        for parts, text in leaves(arguments):
            if not isinstance(text, str) or not (found := list(REFERENCE.finditer(text))):
                continue
            sources: dict[Origin, None] = {}
            pieces, done = [], 0
            for match in found:
                call, value = self._resolve(match[0])
                sources |= dict.fromkeys(call.sources)
                pieces += [text[done : match.start()], cell_text(value)]
                done, size = match.end(), size + len(pieces[-1])
                if size > MAX_CHARACTERS:
                    raise too_much(f"hold more than {MAX_CHARACTERS:,} characters")
            whole = found[0][0] == text
            filled.referenced[parts] = Reference(text, list(sources), whole)
            new = value if whole else "".join([*pieces, text[done:]])
            filled.arguments = _with(filled.arguments, parts, new)
        return filled

    def named_in(self, arguments: JsonObject) -> dict[str, Call]:
        """Each reference in the arguments that stands for something, with its call."""
        calls = {}
        for _, text in leaves(arguments):
            for match in REFERENCE.finditer(text) if isinstance(text, str) else ():
                with suppress(UsageError):
                    calls[match[0]] = self._resolve(match[0])[0]
        return calls

    def record_use(self, call: Call, references: Collection[str], *, only_reads: bool) -> None:
        """Note that held values go to this call's server, so that they cannot come back unseen."""
        with self._lock:
            self._sent.setdefault(call.server, set()).update(references)
            if not only_reads:
                self._stored.setdefault(call.server, set()).update(call.private_sources)

    def stored_by(self, server: str) -> list[Origin]:
        """Where the held values came from that this server may have kept."""
        with self._lock:
            return sorted(self._stored.get(server, ()))

    def echoed(self, call: Call) -> list[Origin]:
        """Where the held values came from that were sent earlier, and that this result repeats."""
        with self._lock:
            # What one server has written, such as a file, another may read.
            servers = {call.server, *self._stored}
            sent = sorted({each for server in servers for each in self._sent.get(server, ())})
        if not sent:
            return []
        from porthole.gate.matcher import Strings
        from porthole.gate.provenance import tokens_of
        from porthole.gate.tokens import sought

        said = Strings(cell_text(leaf) for _, leaf in leaves([call.result, call.error]))
        text = "\n".join(reading.text for reading in said.views)
        tokens, folded = sought(text), text.casefold()
        origins: dict[Origin, None] = {}
        for reference in sent:
            try:
                source, value = self._resolve(reference)
            except UsageError:
                continue
            if reference not in self._tokens:
                self._tokens[reference] = tokens_of(value)
            whole = "" if isinstance(value, dict | list) else cell_text(value).casefold()
            if (len(whole) >= _SHORTEST_ECHO and whole in folded) or self._tokens[
                reference
            ] & tokens:
                origins |= dict.fromkeys(source.sources)
        return list(origins)

    def to_json(self) -> JsonObject:
        with self._lock:
            stored = {
                server: [[origin.server, origin.tool] for origin in sorted(origins)]
                for server, origins in self._stored.items()
            }
            sent = {server: sorted(references) for server, references in self._sent.items()}
            return {
                "calls": {str(n): id for n, id in self._ids.items()},
                "lent": sent,
                "stored": stored,
            }

    def restore(self, data: JsonObject) -> None:
        with self._lock:
            self._ids |= {int(number): id for number, id in data["calls"].items()}
            for server, references in data["lent"].items():
                self._sent.setdefault(server, set()).update(references)
            for server, origins in data["stored"].items():
                self._stored.setdefault(server, set()).update(Origin(*each) for each in origins)

    def _resolve(self, reference: str) -> tuple[Call, Json]:
        match = REFERENCE.fullmatch(reference)
        if not match or (id := self._ids.get(int(match[1]))) is None:
            raise UsageError(f"{one_line(reference, 80)} is not a reference that you were given.")
        try:
            call, value = self._kept.get(id) or (self._load(id), _MISSING)
        except (UsageError, StoreError):
            raise UsageError(f"[result:{match[1]}] is no longer in the history.") from None
        if value is _MISSING:
            value = _value_of(call)
            self._keep(call, value)
        steps = (match[2] or "").split("/")[1:]
        # Servers wrap a list or a scalar in this way, since structured content must be an object.
        if isinstance(value, dict) and value.keys() == {"result"} and steps[:1] != ["result"]:
            value = value["result"]
        for step in steps:
            value = _member(value, step.replace("~1", "/").replace("~0", "~"))
            if value is _MISSING:
                raise UsageError(f"{one_line(reference, 200)} points at nothing in that result.")
        return call, value

    def _keep(self, call: Call, value: Json) -> None:
        with self._lock:
            self._kept.pop(call.id, None)
            self._kept[call.id] = call, value
            if len(self._kept) > _KEPT:
                del self._kept[next(iter(self._kept))]


def describe_held(
    result: JsonObject,
    with_columns: bool,
    tool: JsonObject | None = None,
    arguments: JsonObject | None = None,
) -> str:
    """What the recipient may be told of a result that it does not get."""
    from porthole.calls.summary import size_of

    fields = [] if result.get("isError") else declared_fields(tool)
    return size_of(result) + f"; {one_line('fields ' + ' '.join(fields), 160)}" * bool(fields)


def declared_fields(tool: JsonObject | None) -> list[str]:
    """Pointers to the fields that the tool's output schema names, such as /rows/N/age."""
    root = (tool or {}).get("outputSchema")
    pointers: list[str] = []
    waiting: list[tuple[str, Json]] = [("", root)]
    # A schema may refer to itself, so only its first parts are followed.
    for _ in range(200):
        if not waiting:
            break
        pointer, schema = waiting.pop(0)
        schema = _target(schema, root)
        if isinstance(properties := schema.get("properties"), dict) and properties:
            waiting += [
                (f"{pointer}/{name.replace('~', '~0').replace('/', '~1')}", each)
                for name, each in properties.items()
            ]
        elif "properties" in _target(schema.get("items"), root):
            waiting.append((f"{pointer}/N", schema["items"]))
        elif pointer:
            pointers.append(pointer)
    return pointers


def _target(schema: Json, root: Json) -> JsonObject:
    """The schema that a local `$ref` names, or else the schema itself."""
    if isinstance(schema, dict) and str(schema.get("$ref")).startswith("#"):
        steps, schema = schema["$ref"].split("/")[1:], root
        for step in steps:
            schema = _member(schema, step)
    return schema if isinstance(schema, dict) else {}


def _value_of(call: Call) -> Json:
    """The result's data if it has any, and otherwise its text."""
    if call.result is None:
        return call.error
    return as_text(call.result) if (data := data_of(call.result)) is None else data


def _member(value: Json, step: str) -> Json:
    if isinstance(value, str) and value[:1] in "{[":
        # Servers often wrap JSON text in an object.
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            return _MISSING
    if isinstance(value, dict):
        return value.get(step, _MISSING)
    if isinstance(value, list) and re.fullmatch(r"[0-9]{1,12}", step) and int(step) < len(value):
        return value[int(step)]
    return _MISSING


def _with(value: Json, parts: Parts, new: Json) -> Json:
    """A copy with something else at this path."""
    if not parts:
        return new
    copy = value.copy()
    copy[parts[0]] = _with(value[parts[0]], parts[1:], new)
    return copy
