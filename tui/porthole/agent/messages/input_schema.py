"""Adapt the model's copy of an input schema to its API, and the model's arguments to the schema."""

import json
import re
from functools import lru_cache
from typing import NamedTuple

from porthole.models.plain import Json, JsonObject, spell
from porthole.schema.shapes import Branch, Shape, Type, type_of
from porthole.schema.values import as_text, fits, read_text
from porthole.text import one_line

_COMBINERS = ("allOf", "anyOf", "oneOf", "$ref")
_MAPS_OF_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
_DATA = ("const", "default", "enum", "examples")
_IN_WORDS = ("default", "format", "pattern", "minimum", "maximum", "minItems", "maxItems")
# References that share their parts can multiply without bound when they are written out.
_MOST_PARTS, _DEEPEST = 2000, 20

# Each property's schemas by their JSON, and the names that are always required.
_Fields = tuple[dict[str, dict[str, Json]], list[str]]


class UnfitSchema(Exception):
    """The API would refuse the whole request for this schema."""


class Adapted(NamedTuple):
    schema: JsonObject
    # The model's name for an argument whose own name the API refuses, to that own name.
    aliases: dict[str, str]


def adapt(schema: Json) -> Adapted:
    """Calls are still validated against the server's own schema, so this one may be looser."""
    try:
        return _adapt(json.dumps(schema))
    except RecursionError:
        raise UnfitSchema("its input schema is nested too deeply") from None


@lru_cache(maxsize=8192)
def _adapt(text: str) -> Adapted:
    from jsonschema import Draft202012Validator, FormatChecker, SchemaError

    schema = json.loads(text, parse_constant=_refuse_constant)
    if not isinstance(schema, dict):
        raise UnfitSchema("its input schema is not an object")
    schema = _modern(schema)
    try:
        # Patterns are ECMAScript's, which Python's `re` cannot judge.
        Draft202012Validator.check_schema(schema, format_checker=FormatChecker(formats=()))
    except SchemaError as error:
        where, what = spell(error.absolute_path), one_line(error.message, 120)
        raise UnfitSchema(f"its input schema is invalid at {where}: {what}") from None
    kind = schema.get("type", "object")
    if kind != "object" and not (isinstance(kind, list) and "object" in kind):
        raise UnfitSchema("its input schema does not describe an object")
    return _with_legal_keys(_flat(schema))


def simplified(schema: JsonObject) -> JsonObject:
    """An adapted schema in only those keywords that every local server reads.

    Ollama drops `$ref`, `oneOf`, `const` and `default`, and refuses `true`. llama.cpp turns a
    schema into a grammar, and refuses the whole request for a `pattern` or `$ref` that it cannot.
    So references are written out, and limits are put in words.
    """
    return _simplified(json.dumps(schema))


@lru_cache(maxsize=8192)
def _simplified(text: str) -> JsonObject:
    budget = iter(range(_MOST_PARTS))

    def of_shape(shape: Shape, depth: int, optional: bool = False) -> JsonObject:
        branches = [b for b in shape.branches if not (optional and b.type is Type.NULL)]
        has_room = next(budget, None) is not None and depth < _DEEPEST
        # A schema that is inside itself is written out once more.
        depth = _DEEPEST if shape.opaque else depth + 1
        forms = [of_branch(branch, depth) for branch in branches if has_room]
        form = forms[0] if len(forms) == 1 else {"anyOf": forms} if forms and all(forms) else {}
        limits = {key: branch.schema.get(key) for branch in branches for key in _IN_WORDS}
        notes = (f"({key}: {as_text(it)})" for key, it in limits.items() if it not in (None, ""))
        words = " ".join([shape.description, *notes]).strip()
        # To llama.cpp, an empty schema means an object.
        return form | {"description": words} if words else form or {"description": "Any value."}

    def of_branch(branch: Branch, depth: int) -> JsonObject:
        kinds = {type_of(choice) for choice in branch.choices} or {branch.type} - {Type.ANY}
        form: JsonObject = {"type": kinds.pop().name.lower()} if len(kinds) == 1 else {}
        if branch.type is Type.CHOICE:
            form["enum"] = branch.choices
        elif branch.type is Type.ARRAY:
            form["items"] = of_shape(Shape(True) if branch.positions else branch.items, depth)
        elif branch.type is Type.OBJECT:
            needed, parts = branch.required, branch.properties.items()
            form["properties"] = {k: of_shape(it, depth, k not in needed) for k, it in parts}
            form |= {"required": needed} if needed else {}
            if branch.invites_keys:
                form["additionalProperties"] = of_shape(branch.extra, depth)
        return form

    return {"type": "object", "properties": {}} | of_shape(Shape(json.loads(text)), 0)


def unquoted(arguments: JsonObject, schema: JsonObject) -> JsonObject:
    """Decode lists, numbers and the like that came as text, wherever the schema allows no text."""

    def decode(value: Json, shape: Shape) -> Json:
        if isinstance(value, str) and not fits(shape.branches, value):
            decoded = read_text(shape.branches, value)
            value = decoded if fits(shape.branches, decoded) else value
        match value, shape.of_type(type_of(value)):
            case dict(), [branch]:
                return {key: decode(item, branch.child(key)) for key, item in value.items()}
            case list(), [branch]:
                return [decode(item, branch.child(at)) for at, item in enumerate(value)]
        return value

    return dict(decode(arguments, Shape(schema)))


def _refuse_constant(name: str) -> None:
    raise UnfitSchema(f"its input schema holds {name}, which is not JSON")


def _modern(node: Json) -> Json:
    """Respell what drafts 3 to 7 say differently from draft 2020-12."""
    if isinstance(node, list):
        return [_modern(item) for item in node]
    if not isinstance(node, dict):
        return node
    schema: JsonObject = {}
    for key, value in node.items():
        if key in _MAPS_OF_SCHEMAS and isinstance(value, dict):
            schema[key] = {name: _modern(child) for name, child in value.items()}
        elif key != "$schema" and not (key == "required" and isinstance(value, bool)):
            schema[key] = value if key in _DATA else _modern(value)
    if isinstance(schema.get("items"), list):
        schema["prefixItems"] = schema.pop("items")
        if "additionalItems" in schema:
            schema["items"] = schema.pop("additionalItems")
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(schema.get(flag), bool) and schema.pop(flag) and bound in schema:
            schema[flag] = schema.pop(bound)
    return schema


def _flat(root: JsonObject) -> JsonObject:
    """One object with the properties of every branch. The choice among them is put in words."""
    if root.keys().isdisjoint(_COMBINERS):
        return root | {"type": "object"}
    known: dict[int, _Fields] = {}
    forms, required = _fields(root, root, known)
    choices = {name: list(schemas.values()) for name, schemas in forms.items()}
    properties = {name: {"anyOf": it} if it[1:] else it[0] for name, it in choices.items()}
    flat = {key: root[key] for key in root if key not in _COMBINERS}
    flat |= {"type": "object", "properties": properties, "required": required}
    if branches := root.get("oneOf") or root.get("anyOf"):
        shapes = (_fields(branch, root, known) for branch in branches)
        sets = "; ".join(", ".join(needed or names) or "none" for names, needed in shapes)
        choice = f"Give one of these sets of arguments: {sets}."
        flat["description"] = f"{root.get('description', '')} {choice}".strip()
    return flat


def _fields(node: Json, root: JsonObject, known: dict[int, _Fields]) -> _Fields:
    """Every property that a schema may take. `known` has each node walked once, however shared."""
    if not isinstance(node, dict):
        return {}, []
    if id(node) in known:
        return known[id(node)]
    # A reference back to this node adds nothing.
    known[id(node)] = {}, []
    own = node.get("properties", {})
    forms = {name: {json.dumps(schema, sort_keys=True): schema} for name, schema in own.items()}
    required = list(node.get("required", []))
    parts = [_fields(part, root, known) for part in node.get("allOf", [])]
    if reference := node.get("$ref"):
        parts.append(_fields(_definition(root, reference), root, known))
    for key in ("anyOf", "oneOf"):
        if branches := [_fields(branch, root, known) for branch in node.get(key, [])]:
            shared = set.intersection(*(set(needed) for _, needed in branches))
            required += [name for name in branches[0][1] if name in shared]
            parts += [(names, []) for names, _ in branches]
    for names, needed in parts:
        required += needed
        for name, schemas in names.items():
            forms.setdefault(name, {}).update(schemas)
    known[id(node)] = forms, list(dict.fromkeys(required))
    return known[id(node)]


def _definition(root: JsonObject, reference: str) -> Json:
    match reference.split("/"):
        case ["#", "$defs" | "definitions" as table, name] if name in root.get(table, {}):
            return root[table][name]
    raise UnfitSchema(f"its input schema rests on {one_line(reference, 80)}, which it lacks")


def _with_legal_keys(schema: JsonObject) -> Adapted:
    properties = schema.get("properties", {})
    renamed: dict[str, str] = {}
    for key in properties:
        alias = re.sub(r"[^A-Za-z0-9_.-]", "_", key)[:64] or "_"
        if alias != key:
            stem, number = alias[:56], 1
            while alias in properties or alias in renamed.values():
                number += 1
                alias = f"{stem}_{number}"
            renamed[key] = alias
    if renamed:
        schema["properties"] = {renamed.get(key, key): properties[key] for key in properties}
        schema["required"] = [renamed.get(key, key) for key in schema.get("required", [])]
    return Adapted(schema, {alias: key for key, alias in renamed.items()})
