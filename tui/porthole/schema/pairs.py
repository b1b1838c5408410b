"""Arguments as `key=value` words on a command line."""

import copy
import json
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from porthole.errors import UsageError
from porthole.models.plain import Json, JsonObject, Parts, spell
from porthole.schema.keys import PATH, did_you_mean, split_path
from porthole.schema.phrases import limits, listed, type_name
from porthole.schema.shapes import Branch, Shape, Type
from porthole.schema.values import as_text, fits, read_json, read_text, same
from porthole.text import has_hidden, one_line

MAX_DEPTH = 64
# The lines of a tool's help.
_MOST_DESCRIBED = 1_000


def parse_pairs(
    schema: JsonObject, pairs: list[str], base: JsonObject | None = None, *, strict: bool = True
) -> JsonObject:
    """Lay the pairs over `base`. With `strict`, a key that the schema does not know is an error.

    A value of the wrong type is kept as text, for validation to report.
    """
    root = Shape(schema).branches
    words = [_split(root, pair) for pair in pairs]
    repeats = Counter(parts for parts, _, _ in words)
    values: dict[Parts, Json] = {}
    for parts, is_json, text in words:
        branches = _find(root, parts, strict)
        if repeats[parts] == 1:
            values[parts] = _json(parts, text) if is_json else _read(branches, parts, text)
            continue
        if strict and not fits(branches, []):
            raise UsageError(f"{spell(parts)} takes one value, but is given more than once.")
        items = values.setdefault(parts, [])
        item = _children(branches, len(items))
        items.append(_json(parts, text) if is_json else _read(item, parts, text))
    arguments = copy.deepcopy(base or {})
    for parts, value in values.items():
        _place(arguments, parts, value)
    if strict:
        _add_empty_objects(root, arguments)
    return arguments


def _add_empty_objects(branches: list[Branch], given: Json) -> None:
    """A required object whose fields are all optional has nothing to type, so it is sent as {}."""
    for branch in branches if len(branches) == 1 and isinstance(given, dict) else ():
        for key in branch.required:
            inner = branch.child(key)
            if key not in given and (objects := inner.of_type(Type.OBJECT)) and not inner.opaque:
                _add_empty_objects(objects, empty := dict[str, Json]())
                if any({*each.required} <= empty.keys() for each in objects):
                    given[key] = empty
            elif key in given:
                _add_empty_objects(inner.branches, given[key])


def _split(root: list[Branch], pair: str) -> tuple[Parts, bool, str]:
    """The path, whether the value is JSON (`key:=JSON`), and the value."""
    key, equals, text = pair.partition("=")
    if equals and any(key in branch.properties for branch in root):
        return (key,), False, text
    if (path := PATH.match(pair)) and pair.startswith("=", path.end()):
        key, text = path.group(), pair[path.end() + 1 :]
    else:
        hint = " Give a JSON object with --args." if pair.startswith("{") else ""
        raise UsageError(f'"{one_line(pair, 60)}" is not of the form key=value.{hint}')
    try:
        parts = split_path(key.removesuffix(":"))
    except ValueError:
        parts = ()
    if not parts or len(parts) > MAX_DEPTH:
        raise UsageError(f'"{one_line(key, 60)}" is not a key, or is over {MAX_DEPTH} levels deep.')
    return parts, key.endswith(":"), text


def _holders(branches: list[Branch], part: str | int) -> list[Branch]:
    kind = Type.OBJECT if isinstance(part, str) else Type.ARRAY
    holders = [branch for branch in branches if branch.type is kind]
    return [branch for branch in holders if part in branch.properties] or holders


def _children(branches: list[Branch], part: str | int) -> list[Branch]:
    found = [child for holder in _holders(branches, part) for child in holder.child(part).branches]
    return found or Shape({}).branches


def _find(branches: list[Branch], parts: Parts, strict: bool) -> list[Branch]:
    for depth, part in enumerate(parts):
        holders = _holders(branches, part)
        known = [key for holder in holders for key in holder.properties]
        closed = holders and not any(holder.invites_keys for holder in holders)
        if strict and closed and isinstance(part, str) and part not in known:
            hint = did_you_mean(part, known) or _nested(holders, parts[:depth], part)
            hint = hint or f" The arguments are: {', '.join(dict.fromkeys(known)) or 'none'}."
            raise UsageError(f'There is no argument "{spell(parts[: depth + 1])}".{hint}')
        branches = _children(branches, part)
    return branches


def _nested(holders: list[Branch], parts: Parts, key: str) -> str:
    """Many servers wrap their arguments in one object, which is easy to forget."""
    for holder in holders:
        for name, shape in holder.properties.items():
            if any(key in branch.properties for branch in shape.branches):
                return f' Did you mean "{spell((*parts, name, key))}"?'
    return ""


def _json(parts: Parts, text: str) -> Json:
    try:
        return read_json(text)
    except ValueError as error:
        raise UsageError(f"{spell(parts)} is not valid JSON: {error}.") from None


def _read(branches: list[Branch], parts: Parts, text: str, *, inner: bool = False) -> Json:
    value = read_text(branches, text)
    if fits(branches, value):
        return value
    if not inner and fits(branches, []):
        # One item, or several with commas where an item cannot be text.
        whole = fits(_children(branches, 0), text) or text.lstrip().startswith("{")
        if text.lstrip().startswith("["):
            return _json(parts, text)
        return [
            _read(_children(branches, index), parts, piece, inner=True)
            for index, piece in enumerate([text] if whole else text.split(","))
        ]
    return _json(parts, text) if fits(branches, {}) and text.lstrip().startswith("{") else value


def _place(arguments: JsonObject, parts: Parts, value: Json) -> None:
    holder: Json = arguments
    for depth, part in enumerate(parts):
        suits = isinstance(holder, dict if isinstance(part, str) else list)
        if not suits:
            raise UsageError(f"{spell(parts)} does not fit {spell(parts[:depth]) or 'an object'}.")
        if isinstance(part, int) and part > len(holder):
            missing = spell((*parts[:depth], len(holder)))
            raise UsageError(f"Give {missing} before {spell(parts)}.")
        if isinstance(part, int) and part == len(holder):
            holder.append(None)
        if depth == len(parts) - 1:
            holder[part] = value
        elif (holder.get(part) if isinstance(part, str) else holder[part]) is None:
            holder[part] = {} if isinstance(parts[depth + 1], str) else []
        holder = holder[part]


def to_pairs(schema: JsonObject, arguments: JsonObject) -> list[str] | None:
    """Words that `parse_pairs` reads back as the same arguments, or None if there are none."""
    root = Shape(schema).branches
    try:
        pairs = list(_words(root, (), arguments)) if arguments else []
        return pairs if same(parse_pairs(schema, pairs), arguments) else None
    except (UsageError, RecursionError):
        return None


def _words(branches: list[Branch], parts: Parts, value: Json) -> Iterator[str]:
    key = spell(parts)
    if parts and key.startswith("-"):
        # It would be taken for an option.
        key = f"[{json.dumps(parts[0])}]{key.removeprefix(str(parts[0]))}"
    if isinstance(value, dict) and value:
        for name, item in value.items():
            yield from _words(_children(branches, name), (*parts, name), item)
    elif isinstance(value, list) and value:
        flat = not any(isinstance(item, dict | list) for item in value)
        repeat = flat and fits(branches, []) and len(value) > 1
        if len(value) == 1 and _says(branches, as_text(value[0]), value):
            yield f"{key}={as_text(value[0])}"
            return
        for index, item in enumerate(value):
            inside = _children(branches, index)
            if repeat:
                yield _word(inside, key, item)
            else:
                yield from _words(inside, (*parts, index), item)
    else:
        yield _word(branches, key, value)


def _says(branches: list[Branch], text: str, value: Json) -> bool:
    try:
        return not has_hidden(text) and same(_read(branches, (), text), value)
    except UsageError:
        return False


def _word(branches: list[Branch], key: str, value: Json) -> str:
    text = as_text(value)
    return f"{key}={text}" if _says(branches, text, value) else f"{key}:={json.dumps(value)}"


def signature(name: str, schema: JsonObject) -> str:
    """Such as `search(query: text, limit: integer = 10, sort?: "date" | "rank")`."""
    return f"{name}({', '.join(_parameters(Shape(schema)))})"


def usage(tool: JsonObject) -> str:
    """A tool's description, and each argument as it is typed, with its limits and its meaning."""
    schema = tool.get("inputSchema") or {}
    parts = [one_line(signature(tool["name"], schema), 10_000), tool.get("description", "").strip()]
    arguments = "\n".join(islice(_described(Shape(schema), ()), _MOST_DESCRIBED))
    parts.append(f"arguments:\n{arguments}" if arguments else "It takes no arguments.")
    if returned := ", ".join(_parameters(Shape(tool.get("outputSchema")))):
        parts.append(f"returns: {one_line(returned, 2000)}")
    return "\n\n".join(filter(None, parts))


def _described(shape: Shape, parts: Parts) -> Iterator[str]:
    for key, (part, is_required) in _keys(shape).items():
        choices = [each for one in part.of_type(Type.CHOICE) for each in one.choices]
        facts = ["required"] * is_required + limits(part.branches)
        facts += [f"one of {', '.join(listed(choices, 100))}"] * (len(choices) > 5)
        if part.default is not None:
            facts.append(f"default {one_line(json.dumps(part.default), 80)}")
        line = f"  {one_line(spell((*parts, key)))}=<{type_name(part.branches)}>"
        yield line + (f"  ({'; '.join(facts)})" if facts else "")
        if part.description:
            yield f"      {one_line(part.description, 2000)}"
        if len(parts) < 4 and not part.opaque:
            yield from _described(part, (*parts, key))
            for items in part.of_type(Type.ARRAY):
                yield from _described(items.items, (*parts, key, 0))


def _parameters(shape: Shape, *, nested: bool = False) -> Iterator[str]:
    """An object shows its own keys, one level down, since many tools wrap their arguments."""
    for key, (part, is_required) in _keys(shape).items():
        is_leaf = nested or len(part.branches) > 1
        inner = "" if is_leaf else ", ".join(_parameters(part, nested=True))
        default = None if inner else part.default
        optional = "?" if not is_required and default is None else ""
        kind = f"{{{inner}}}" if inner else type_name(part.branches)
        tail = "" if default is None else f" = {one_line(json.dumps(default), 40)}"
        yield f"{key}{optional}: {kind}{tail}"


def _keys(shape: Shape) -> dict[str, tuple[Shape, bool]]:
    """Each key's shape, and whether it is required, by the first branch that has it."""
    found: dict[str, tuple[Shape, bool]] = {}
    for branch in shape.branches:
        for key, part in branch.properties.items():
            found.setdefault(key, (part, key in branch.required))
    return found
