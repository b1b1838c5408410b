"""What is wrong with a value, in a few words, at the path where it is wrong."""

import math
import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import TYPE_CHECKING

from porthole.models.calls import Problem
from porthole.models.plain import Json, JsonObject, leaves, spell
from porthole.schema.keys import did_you_mean
from porthole.schema.phrases import FORMATS, SIZES, either, limit, listed
from porthole.schema.shapes import TYPES, Shape, Type, type_of
from porthole.schema.simple import is_simply_valid
from porthole.text import one_line

if TYPE_CHECKING:
    from jsonschema import ValidationError


_DATE = r"\d{4}-\d\d-\d\d"
# The four formats that MCP allows in a question.
_PATTERNS = {
    "email": r"[^@\s]+@[^@\s]+",
    "uri": r"[a-zA-Z][a-zA-Z0-9+.-]*:\S+",
    "date": _DATE,
    "date-time": _DATE + r"T\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)",
}


def defaults(schema: JsonObject) -> JsonObject:
    """A server applies no defaults to an answer, so the form starts with them."""
    shapes = Shape(schema).branches[0].properties
    return {key: shape.default for key, shape in shapes.items() if shape.default is not None}


def _has_format(text: str, name: str) -> bool:
    try:
        if name.startswith("date"):
            datetime.fromisoformat(text)
    except ValueError:
        return False
    return bool(re.fullmatch(_PATTERNS[name], text))


def answer_problems(schema: JsonObject, answer: JsonObject) -> list[Problem]:
    """Blank required text and wrong formats. A refused answer cannot be corrected afterwards."""
    form, found = Shape(schema).branches[0], []
    for key, shape in form.properties.items():
        text, name = answer.get(key), str(shape.schema.get("format"))
        if not isinstance(text, str) or text == shape.default:
            continue
        if not text and key in form.required and not shape.branches[0].choices:
            found.append(Problem(spell([key]), "is required"))
        elif name in _PATTERNS and not _has_format(text, name):
            found.append(Problem(spell([key]), f"must be {FORMATS[name]}"))
    return found


ARTICLES = {Type.INTEGER: "an ", Type.OBJECT: "an ", Type.NUMBER: "a ", Type.ARRAY: "a "}
PHRASES = {
    "required": "is required",
    "uniqueItems": "repeats an earlier item",
    "oneOf": "fits more than one of the allowed forms",
    "not": "is not allowed",
    "contains": "lacks an item that it must contain",
    **dict.fromkeys(["items", "additionalItems", "unevaluatedItems"], "has too many items"),
    "unevaluatedProperties": "has a key that is not known",
}


def problems(schema: Json, value: Json) -> list[Problem]:
    """The first hundred at most. A part of the schema that is broken is skipped."""
    found = [
        Problem(spell(parts), "must be a finite number")
        for parts, leaf in leaves(value)
        if isinstance(leaf, float) and not math.isfinite(leaf)
    ]
    if is_simply_valid(schema, value):
        return found
    from porthole.schema.validator import errors

    try:
        found += _explain(errors(schema, value))
    except RecursionError:
        found.append(Problem("", "is nested too deeply to check"))
    return list({(problem.path, problem.message): problem for problem in found}.values())


def _explain(errors: Iterable["ValidationError"]) -> Iterator[Problem]:
    for error in errors:
        if error.context:
            yield from _explain_union(error)
        elif message := _message(error):
            yield Problem(spell(error.absolute_path), message, str(error.validator))


def _explain_union(error: "ValidationError") -> list[Problem]:
    """The complaints of the branch that the value was meant for, or else what would do."""
    branches: dict[Json, list[ValidationError]] = {}
    for cause in error.context:
        branches.setdefault(next(iter(cause.schema_path), None), []).append(cause)
    wanted = [_wanted(causes) for causes in branches.values()]
    near = [causes for causes, words in zip(branches.values(), wanted, strict=True) if not words]
    if near:
        return list(_explain(min(near, key=_distance)))
    allowed = either([word for words in wanted for word in words])
    keyword = "type" if all(it.validator == "type" for it in error.context or ()) else "anyOf"
    return [Problem(spell(error.absolute_path), f"must be {allowed}", keyword)]


def _distance(causes: list["ValidationError"]) -> tuple[int, int]:
    """A wrong tag, such as `kind: "circle"`, rules a branch out before any count of faults."""
    tags = sum(
        len(cause.path) == 1 and cause.validator != "type" and len(_allowed(cause)) == 1
        for cause in causes
    )
    return tags, len(causes)


def _wanted(causes: list["ValidationError"]) -> list[str]:
    """What a branch takes, if the value is of another type or is not among its choices."""
    own = [cause for cause in causes if not cause.path]
    for cause in sorted(own, key=lambda cause: cause.validator == "type"):
        if cause.context:
            parts = [_wanted([inner]) for inner in cause.context]
            return [word for words in parts for word in words] if all(parts) else []
        if words := _allowed(cause):
            return words
    return []


def _allowed(error: "ValidationError") -> list[str]:
    rule: Json = error.validator_value
    if error.validator == "type":
        names = rule if isinstance(rule, list) else [rule]
        return [_named(TYPES[name]) for name in map(str, names) if name in TYPES]
    if error.validator == "const":
        return listed([rule])
    return listed(rule) if error.validator == "enum" and isinstance(rule, list) else []


def _named(kind: Type) -> str:
    return f"{ARTICLES.get(kind, '')}{kind}"


def _message(error: "ValidationError") -> str:
    """The error in a few words, or "" if the rule makes no sense. It never quotes the value."""
    keyword = str(error.validator)
    rule: Json = error.validator_value
    schema: Json = error.schema
    value: Json = error.instance
    if keyword in ("type", "const", "enum"):
        if not (allowed := _allowed(error)):
            return ""
        tail = ""
        if keyword == "type" and not isinstance(value, int | float):
            tail = f", not {_named(type_of(value))}"
        elif keyword == "enum" and isinstance(value, str):
            tail = did_you_mean(value, (item for item in rule if isinstance(item, str)))
            tail = tail and f".{tail}"
        return f"must be {either(allowed)}{tail}"
    if keyword in ("minLength", "minItems") and rule == 1:
        return "must not be empty"
    if keyword.startswith(("min", "max", "exclusive", "multiple")) and "Contains" not in keyword:
        # In draft 4, a flag beside the bound makes it exclusive.
        exclusive = f"exclusive{keyword.title()}"
        words = limit(exclusive if schema.get(exclusive) is True else keyword, rule)
        return words and f"must {'have' if keyword in SIZES else 'be'} {words}"
    if keyword == "pattern":
        return f"must match {one_line(rule, 80)}"
    if keyword == "additionalProperties":
        hint = did_you_mean(str(error.path[-1]), map(str, schema.get("properties", ())))
        return f"is not a known key{hint and '.'}{hint}"
    if error.validator is None:
        return "is not allowed"
    if keyword in ("dependentRequired", "dependencies"):
        return one_line(error.message, 120)
    return PHRASES.get(keyword, f'breaks the rule "{keyword}"')
