"""Adapt the model's copy of an input schema to what the Messages API accepts."""

import json
import re
from dataclasses import dataclass
from functools import lru_cache

from porthole.models.plain import Json, JsonObject, spell
from porthole.text import one_line

_COMBINERS = ("allOf", "anyOf", "oneOf")
_MAPS_OF_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
_DATA = ("const", "default", "enum", "examples")

# Each property's schemas by their identity, and the names that are always required.
_Fields = tuple[dict[str, dict[int, Json]], list[str]]


class UnfitSchema(Exception):
    """The API would refuse the whole request for this schema."""


@dataclass
class Adapted:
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
    schema = json.loads(text, parse_constant=_refuse_constant)
    if not isinstance(schema, dict):
        raise UnfitSchema("its input schema is not an object")
    schema = _modern(schema)
    _check(schema)
    kind = schema.get("type", "object")
    if kind != "object" and not (isinstance(kind, list) and "object" in kind):
        raise UnfitSchema("its input schema does not describe an object")
    return _with_legal_keys(_flat(schema))


def _refuse_constant(name: str) -> None:
    raise UnfitSchema(f"its input schema holds {name}, which is not JSON")


def _check(schema: JsonObject) -> None:
    from jsonschema import Draft202012Validator, FormatChecker
    from jsonschema.exceptions import SchemaError

    try:
        # Patterns are ECMAScript's, which Python's `re` cannot judge.
        Draft202012Validator.check_schema(schema, format_checker=FormatChecker(formats=()))
    except SchemaError as error:
        where = spell(error.absolute_path)
        raise UnfitSchema(
            f"its input schema is invalid at {where}: {one_line(error.message, 120)}"
        ) from None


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
    if not any(key in root for key in (*_COMBINERS, "$ref")):
        return root | {"type": "object"}
    known: dict[int, _Fields] = {}
    forms, required = _fields(root, root, known)
    properties = {name: _either(list(schemas.values())) for name, schemas in forms.items()}
    flat = {key: root[key] for key in root if key not in (*_COMBINERS, "$ref")}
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
    forms = {name: {id(schema): schema} for name, schema in node.get("properties", {}).items()}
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


def _either(schemas: list[Json]) -> Json:
    distinct = list({json.dumps(schema, sort_keys=True): schema for schema in schemas}.values())
    return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}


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
