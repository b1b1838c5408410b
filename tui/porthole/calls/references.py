"""References such as [result:3/rows]: they let a recipient use a result that it may not see."""

import json
import re
import threading
from collections.abc import Callable, Collection, Iterator
from itertools import dropwhile

from porthole.errors import StoreError, UsageError
from porthole.gate.gate import MAX_CHARACTERS, FilledArguments, Reference, too_much
from porthole.gate.media import without_user_content
from porthole.models.calls import Call
from porthole.models.plain import Json, JsonObject, Parts, leaves, pointer_key
from porthole.models.verdicts import Origin
from porthole.results.content import as_text, blocks, cell_text, looks_like_json, mime_of
from porthole.results.data import data_in, data_of, may_be_data
from porthole.text import one_line

REFERENCE = re.compile(r"\[result:(\d{1,12})(/[^\[\]\n]{0,500})?\]")
HELP = (
    "A result that is held back from you comes as a reference, such as [result:1]. A pointer picks"
    " a part of it: [result:1/rows/0/name] is a field of the first row, and [result:1/rows/*/name]"
    " that field of every row. Write a reference in a tool's arguments, and Porthole puts the value"
    " in, unseen by you. As a whole argument it keeps its JSON type. What a tool returns after"
    " taking a held value is held back too. Do not try to work out what a reference holds."
)
# An answer shows this many rows of a table. A result with more is large.
MOST_ROWS = 50
_LONGEST_SMALL_TEXT = 10_000
_MOST_FIELDS = 100
# Only the start of a longer text is read to tell its kind.
_LONGEST_READ = 1_000_000
# Results that are kept in memory. The others are read from the history again.
_KEPT = 4
# A shorter value turns up in any text by chance.
_SHORTEST_ECHO = 4
_MISSING = object()
# Spelled as programmers spell a field's name, and as ids, dates and people's names are not.
_FIELD_NAME = re.compile(r"(?!.*\d{3})[a-z_][a-z0-9_]{0,63}")
_WRAPPERS = {"rows", "result", "results", "data", "items", "records", "tables"}
_KINDS = {bool: "true or false", int: "number", float: "number", list: "list", dict: "object"}


class References:
    """Those of one conversation, or of one run of the gateway."""

    def __init__(self, load: Callable[[str], Call], first: int = 1) -> None:
        self._load = load
        self._last = first - 1
        self._ids: dict[int, str] = {}
        self._numbers: dict[str, int] = {}
        # The numbers of the results that the recipient has not been given.
        self._held: set[int] = set()
        # By id, oldest first: a call, and its value once that has been needed.
        self._kept: dict[str, tuple[Call, Json]] = {}
        # For each server, the references to held results that it was sent.
        self._sent: dict[str, set[str]] = {}
        # For each server that may have stored such a value, where the value came from.
        self._stored: dict[str, set[Origin]] = {}
        # For each of those references: its sources, and the text and tokens that give it away.
        self._sources: dict[str, list[Origin]] = {}
        self._echoes: dict[str, tuple[str, set[str]]] = {}
        self._lock = threading.RLock()

    def add(self, call: Call, number: int | None = None, *, is_held: bool = True) -> str:
        """The call's reference. A replay names the number, so that it means the new call."""
        with self._lock:
            reference = f"[result:{number or self._numbers.get(call.id) or self._last + 1}]"
            self.name(reference, call.id, is_held=is_held and not number)
            if call.id not in self._kept:
                self._keep(call, _MISSING)
        return reference

    def name(self, reference: str, id: str, *, is_held: bool) -> None:
        """Have a reference stand for a stored call."""
        number = int(reference.removeprefix("[result:")[:-1])
        with self._lock:
            self._ids[number], self._numbers[id] = id, number
            self._last = max(self._last, number)
            (self._held.add if is_held else self._held.discard)(number)

    def id_of(self, reference: str) -> str | None:
        """The id of the call that a reference stands for, whatever its pointer."""
        match = REFERENCE.fullmatch(reference)
        return self._ids.get(int(match[1])) if match else None

    def call_of(self, reference: str) -> Call | None:
        """None if the reference was never given out, or its call has been forgotten."""
        if (id := self.id_of(reference)) is None:
            return None
        try:
            call, value = self._kept.get(id) or (self._load(id), _MISSING)
        except (UsageError, StoreError):
            return None
        self._keep(call, value)
        return call

    def resolve(
        self, reference: str, *, for_user: bool = False, as_data: bool = True
    ) -> tuple[Call, Json]:
        """Raises UsageError, in words that are the same whatever a held result holds.

        Whether a name picks something would tell the recipient that a held result has that name.
        So there a name that may be a value only works `for_user`: in an answer.
        """
        match, call = REFERENCE.fullmatch(reference), self.call_of(reference)
        if not (match and self.id_of(reference)):
            raise UsageError(f"{one_line(reference, 80)} is not a reference that you were given.")
        if call is None:
            raise UsageError(f"[result:{match[1]}] is no longer in the history.")
        if not (as_data or match[2]) and (text := _plain_text(call.result_or_error)):
            return call, text
        if (value := self._kept.get(call.id, (call, _MISSING))[1]) is _MISSING:
            self._keep(call, value := _value_of(call.result_or_error))
        steps = [pointer_key(it) for it in (match[2] or "").split("/")[1:]]
        is_blind = int(match[1]) in self._held and not for_user
        if steps[:1] == ["result"] and not (isinstance(value, dict) and "result" in value):
            del steps[0]
        value = _follow(value, steps, is_blind)
        if value is _MISSING:
            how = " In a held result, pick rows by their position." * is_blind
            raise UsageError(f"{one_line(reference, 200)} cannot be filled in.{how}")
        return call, value

    def put_in(self, arguments: JsonObject, schema: Json = None) -> FilledArguments:
        """Raises UsageError, which holds no value, for a reference that stands for nothing.

        A whole result that is text, such as CSV, goes as that text, unless data is wanted: inside
        an argument, or where the `schema` has a list or an object.
        """
        filled, size = FilledArguments(arguments), 0
        for parts, text in leaves(arguments):
            if not isinstance(text, str) or not (found := list(REFERENCE.finditer(text))):
                continue
            sources: dict[Origin, None] = {}
            pieces, done = [], 0
            whole = found[0][0] == text
            declared = _follow(schema, ["properties", str(parts[0]), "type"])
            as_data = whole and (len(parts) > 1 or declared in ("array", "object"))
            for match in found:
                call, value = self.resolve(match[0], as_data=as_data)
                sources |= dict.fromkeys(call.sources)
                pieces += [text[done : match.start()], cell_text(value)]
                done, size = match.end(), size + len(pieces[-1])
                if size > MAX_CHARACTERS:
                    raise too_much(f"hold more than {MAX_CHARACTERS:,} characters")
            filled.referenced[parts] = Reference(text, list(sources), whole)
            new = value if whole else "".join([*pieces, text[done:]])
            filled.arguments = _with(filled.arguments, parts, new)
        return filled

    def named_in(self, arguments: JsonObject) -> dict[str, Call]:
        """Each reference in the arguments that stands for something, with its call."""
        calls = {}
        for _, text in leaves(arguments):
            for match in REFERENCE.finditer(text) if isinstance(text, str) else ():
                if call := self.call_of(match[0]):
                    calls[match[0]] = call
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
        for reference in set(sent) - self._sources.keys():
            source = self.call_of(reference)
            self._sources[reference] = source.sources if source else []
        # Reading a large value is slow, and needless if the call has its sources already.
        sent = [it for it in sent if not set(self._sources[it]) <= set(call.private_sources)]
        if not sent:
            return []
        from porthole.gate.matcher import Strings
        from porthole.gate.tokens import sought

        said = Strings(cell_text(leaf) for _, leaf in leaves([call.result, call.error]))
        text = "\n".join(reading.text for reading in said.views)
        tokens, folded = sought(text), text.casefold()
        origins: list[Origin] = []
        for reference in sent:
            whole, own = self._echo(reference)
            if (len(whole) >= _SHORTEST_ECHO and whole in folded) or not own.isdisjoint(tokens):
                origins += self._sources[reference]
        return list(dict.fromkeys(origins))

    def _echo(self, reference: str) -> tuple[str, set[str]]:
        from porthole.gate.provenance import tokens_of

        if reference not in self._echoes:
            try:
                value = self.resolve(reference, for_user=True, as_data=False)[1]
            except UsageError:
                return "", set()
            whole = "" if isinstance(value, dict | list) else cell_text(value).casefold()
            self._echoes[reference] = whole, tokens_of(value)
        return self._echoes[reference]

    def to_json(self) -> JsonObject:
        with self._lock:
            stored = {
                server: [[origin.server, origin.tool] for origin in sorted(origins)]
                for server, origins in self._stored.items()
            }
            sent = {server: sorted(references) for server, references in self._sent.items()}
            # A conversation's log has the released ones, which would cost a write at each step.
            calls = {str(number): self._ids[number] for number in self._held}
            return {"calls": calls, "lent": sent, "stored": stored}

    def restore(self, data: JsonObject) -> None:
        with self._lock:
            for number, id in data["calls"].items():
                if int(number) not in self._ids:
                    self.name(f"[result:{number}]", id, is_held=True)
            for server, references in data["lent"].items():
                self._sent.setdefault(server, set()).update(references)
            for server, origins in data["stored"].items():
                self._stored.setdefault(server, set()).update(Origin(*each) for each in origins)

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
    """What the recipient is told of a result that it does not get: "a small table", and its fields.

    An empty result and one row read the same, so columns are named only from two rows on.
    """
    if result.get("isError"):
        return "an error"
    if any(mime_of(block).startswith("image/") for _, block in blocks(result)):
        return "a picture"
    result = without_user_content(result)
    text = _plain_text(result) or "["
    if len(text) > _LONGEST_READ and not with_columns:
        return f"a large {'table' if may_be_data(text) else 'text'}"
    value = _value_of(result)
    # A header alone cannot be told from prose, so nor may a header with one row be.
    if isinstance(value, list) and len(value) < 2 and text.lstrip()[:1] not in "[{":
        value = text
    # Some servers give a list as one block for each item, and so no block for an empty one.
    if not isinstance(value, dict | list) and result.get("content") != []:
        return f"a {'large' if len(str(value)) > _LONGEST_SMALL_TEXT else 'small'} text"
    inner = value.values() if isinstance(value, dict) else ()
    rows = max((len(it) for it in (value, *inner) if isinstance(it, list | dict)), default=0)
    fields = dict.fromkeys(declared_fields(tool), "")
    if with_columns:
        fields |= _fields_in(value, "", json.dumps(arguments, ensure_ascii=False))
    named = [f"{pointer} ({kind})" if kind else pointer for pointer, kind in fields.items()]
    named[_MOST_FIELDS:] = ["and more"] * (len(named) > _MOST_FIELDS)
    said = f"a {'large' if rows > MOST_ROWS else 'small'} table"
    said += f", with {', '.join(named)}" * bool(named)
    if with_columns and not any("/N/" in pointer for pointer in fields):
        said += ". No more of its fields can be told. That does not mean that it is empty"
    return said


def _fields_in(value: Json, pointer: str, written: str) -> Iterator[tuple[str, str]]:
    """The pointer and kind of each field whose name is no value. `written` is the arguments."""
    if isinstance(value, dict) and value and not _is_map(value) and pointer.count("/") < 4:
        for key, inner in value.items():
            if _FIELD_NAME.fullmatch(key):
                yield from _fields_in(inner, f"{pointer}/{key}", written)
    elif isinstance(value, list) and len(value) > 1 and all(isinstance(it, dict) for it in value):
        for name, kind in _columns(value[:1000], written).items():
            yield f"{pointer}/N/{_escaped(name)}", kind
    elif pointer:
        # Of a single value, even the kind may tell something: a date of death, or none.
        kind = _kind(value) if isinstance(value, list | dict) else ""
        yield pointer, kind + " of any length" * isinstance(value, list)


def _is_map(value: JsonObject) -> bool:
    """Whether the keys may be values, as in {"Asthma": 3, "Gout": 1}, and not a record's fields."""
    kinds = {_kind(it) for it in value.values() if it is not None}
    return len(kinds) < 2 and not (value and value.keys() <= _WRAPPERS | {"notes"})


def _columns(rows: list[JsonObject], written: str) -> dict[str, str]:
    """Those that every row has, without ids and without the columns that a pivot may have made."""
    kinds = {
        name: _kind(next((row[name] for row in rows if row[name] is not None), ""))
        for name in rows[0]
        if all(name in row for row in rows)
    }
    # A pivot has text columns that name its rows, and then columns of one kind.
    order = list(kinds)
    spread = list(dropwhile(lambda name: kinds[name] == "text", order[1:])) or order[1:]
    is_pivot = len(spread) > 1 and len({kinds[name] for name in spread}) == 1

    def is_name(name: str) -> bool:
        if _FIELD_NAME.fullmatch(name) or re.search(rf"(?<!\w){re.escape(name)}(?!\w)", written):
            return True
        return (
            len(name) <= 64
            and not re.search(r"\d{3}|@", name)
            and not (is_pivot and name in spread)
        )

    return {name: kind for name, kind in kinds.items() if is_name(name)}


def _kind(value: Json) -> str:
    return _KINDS.get(type(value), "text")


def _escaped(name: str) -> str:
    return name.replace("~", "~0").replace("/", "~1")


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
            waiting += [(f"{pointer}/{_escaped(name)}", each) for name, each in properties.items()]
        elif "properties" in _target(schema.get("items"), root):
            waiting.append((f"{pointer}/N", schema["items"]))
        elif pointer:
            pointers.append(pointer)
    # The wrapper is left off, as in a reference.
    is_wrapped = all(it.split("/")[1] == "result" for it in pointers)
    return list(filter(None, (it.removeprefix("/result" * is_wrapped) for it in pointers)))


def _target(schema: Json, root: Json) -> JsonObject:
    """The schema that a local `$ref` names, or else the schema itself."""
    if isinstance(schema, dict) and str(schema.get("$ref")).startswith("#"):
        schema = _follow(root, schema["$ref"].split("/")[1:])
    return schema if isinstance(schema, dict) else {}


def _value_of(result: JsonObject) -> Json:
    """The result's data if it has any, and otherwise its text."""
    result = without_user_content(result)
    data = data_of(result)
    if isinstance(data, dict) and data.keys() == {"result"}:
        return data["result"]
    return as_text(result) if data is None else data


def _plain_text(result: JsonObject) -> str:
    """The text of a result that came as a string, and not as JSON. Otherwise nothing."""
    match result.get("structuredContent"):
        case {"result": str(text), **rest} if not rest:
            return text
        case None:
            text = as_text(without_user_content(result))
            is_python = re.match(r"[\s\[{(]*'", text)
            return "" if looks_like_json(text) and not is_python else text
    return ""


def _follow(value: Json, steps: list[str], is_blind: bool = False, table: Json = ()) -> Json:
    """What the steps lead to. With `is_blind`, no step picks by a name that may be a value.

    `table` is the list that the value is a row of. A row has null for a field of its other rows.
    """
    for at, step in enumerate(steps):
        value = data_in(value) if isinstance(value, str) else value
        is_position = re.fullmatch(r"[0-9]{1,12}", step)
        if isinstance(value, dict) and table and is_position and step not in value:
            value = list(value.values())
        if isinstance(value, dict) and table:
            value, table = _fields_of(value, step, table), ()
        elif isinstance(value, dict):
            may_be_value = not _FIELD_NAME.fullmatch(step) and _is_map(value)
            value = _MISSING if is_blind and may_be_value else value.get(step, _MISSING)
        elif not isinstance(value, list):
            return _MISSING
        elif step == "*":
            # One row with every field stands for the table, so that it is searched once.
            every = [{name: None for row in value if isinstance(row, dict) for name in row}]
            found = [_follow(row, steps[at + 1 :], is_blind, every) for row in value]
            return _MISSING if any(it is _MISSING for it in found) else found
        elif is_position and int(step) < len(value):
            value, table = value[int(step)], value
        else:
            named = [] if is_blind else [row for row in value if _name_of(row) == step]
            value, table = named[0] if len(named) == 1 else _MISSING, value
    return value


def _fields_of(row: JsonObject, step: str, table: list[Json]) -> Json:
    """One field, or of several with commas between them those that the table has."""

    def is_column(name: str) -> bool:
        return name in row or any(isinstance(it, dict) and name in it for it in table)

    if is_column(step):
        return row.get(step)
    return {name: row.get(name) for name in step.split(",") if is_column(name)} or _MISSING


def _name_of(row: Json) -> str | None:
    """A row's first text field."""
    cells = row.values() if isinstance(row, dict) else row if isinstance(row, list) else ()
    return next((cell for cell in cells if isinstance(cell, str)), None)


def _with(value: Json, parts: Parts, new: Json) -> Json:
    """A copy with something else at this path."""
    if not parts:
        return new
    copy = value.copy()
    copy[parts[0]] = _with(value[parts[0]], parts[1:], new)
    return copy
