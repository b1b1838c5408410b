"""A jsonschema validator that no schema can crash, stall or send to a file or an address.

A schema that names no dialect is read as 2020-12. OpenAPI's `nullable: true` allows null.
"""

import json
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, lru_cache, partial
from itertools import islice
from typing import Any

from jsonschema import Draft7Validator, Draft202012Validator, ValidationError, validators
from referencing import Registry

from porthole.models.plain import Json, JsonObject
from porthole.schema.shapes import is_nullable

MAX_ERRORS = 100
# Past these, the rest of the value goes unchecked, and the server is its judge.
MAX_DEPTH = 120
MAX_SECONDS = 2.0
PATTERN_SECONDS = 0.25

Errors = Iterator[ValidationError]
Keyword = Callable[[Any, Json, Json, JsonObject], Iterable[ValidationError] | None]


class _Budget(threading.local):
    depth = 0
    deadline = 0.0


class _OutOfTime(BaseException):
    """Ends the whole check. Not an Exception, since those only skip one keyword."""


_budget = _Budget()


def errors(schema: Json, value: Json) -> list[ValidationError]:
    """The first hundred errors, or those that were found in the time allowed."""
    _budget.deadline = time.monotonic() + MAX_SECONDS
    validator = _validator(json.dumps(schema))
    found: list[ValidationError] = []
    with suppress(_OutOfTime):
        found.extend(islice(validator.iter_errors(value), MAX_ERRORS) if validator else ())
    return found


@lru_cache(maxsize=256)
def _validator(text: str) -> Any:
    def tidy(node: JsonObject) -> JsonObject:
        # A dialect named below the root would bring back jsonschema's own, unguarded keywords.
        if isinstance(node.get("$schema"), str):
            dialects.append(node.pop("$schema"))
        # This keyword would run the patterns again, with no time limit.
        if '"patternProperties"' in text:
            node.pop("unevaluatedProperties", None)
        return node

    dialects = [""]
    schema = json.loads(text, object_hook=tidy)
    try:
        dialect = validators.validator_for({"$schema": dialects[-1]}, Draft202012Validator)
        # With an empty registry, a reference that is not local is never opened.
        return _guarded(dialect)(schema, registry=Registry()) if isinstance(schema, dict) else None
    except Exception:
        return None


@cache
def _guarded(dialect: Any) -> Any:
    keywords = dialect.VALIDATORS | {
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": _additional_properties,
        "properties": _properties,
        "multipleOf": _multiple_of,
        "required": _required,
        "uniqueItems": _unique_items,
        "items": partial(_items, dialect),
    }
    guarded = {name: _guard(keyword) for name, keyword in keywords.items()}
    return validators.extend(dialect, guarded)  # type: ignore[no-untyped-call]


def _guard(keyword: Keyword) -> Keyword:
    def guarded(validator: Any, rule: Json, value: Json, schema: JsonObject) -> list[Any]:
        if time.monotonic() > _budget.deadline:
            raise _OutOfTime
        if _budget.depth > MAX_DEPTH or (value is None and is_nullable(schema)):
            return []
        _budget.depth += 1
        try:
            return list(islice(keyword(validator, rule, value, schema) or (), MAX_ERRORS))
        except Exception:
            # A malformed keyword or a missing definition must not switch off the other checks.
            return []
        finally:
            _budget.depth -= 1

    return guarded


def _matches(pattern: str, text: str) -> bool:
    import regex

    try:
        return regex.search(pattern, text, timeout=PATTERN_SECONDS) is not None
    except TimeoutError:
        # Endless backtracking is how a pattern fails to match.
        return False


def _pattern(_: Any, pattern: str, value: Json, schema: JsonObject) -> Errors:
    if isinstance(value, str) and not _matches(pattern, value):
        yield ValidationError("")


def _properties(validator: Any, declared: JsonObject, value: Json, _: JsonObject) -> Errors:
    for key in value if isinstance(value, dict) else ():
        # One property that is no schema at all must not hide the faults of the next.
        with suppress(Exception):
            yield from validator.descend(value[key], declared.get(key, True), path=key)


def _multiple_of(_: Any, step: Json, value: Json, schema: JsonObject) -> Errors:
    """Check for a multiple in decimal, since in binary 0.07 is no multiple of 0.01."""
    from fractions import Fraction

    if type(value) in (int, float) and Fraction(str(value)) % Fraction(str(step)):
        yield ValidationError("")


def _pattern_properties(validator: Any, patterns: JsonObject, value: Json, _: JsonObject) -> Errors:
    for key in value if isinstance(value, dict) else ():
        for pattern, schema in patterns.items():
            if _matches(pattern, key):
                yield from validator.descend(value[key], schema, path=key)


def _additional_properties(validator: Any, extra: Json, value: Json, schema: JsonObject) -> Errors:
    """Check undeclared keys. Unlike jsonschema, report each at its own path."""
    declared, patterns = schema.get("properties", {}), schema.get("patternProperties", {})
    for key in value if isinstance(value, dict) else ():
        if key in declared or any(_matches(pattern, key) for pattern in patterns):
            continue
        if extra is False:
            yield ValidationError("", path=[key])
        else:
            yield from validator.descend(value[key], extra, path=key)


def _required(_: Any, keys: Json, value: Json, schema: JsonObject) -> Errors:
    if isinstance(value, dict) and isinstance(keys, list):
        missing = (key for key in keys if isinstance(key, str) and key not in value)
        yield from (ValidationError("", path=[key]) for key in missing)


def _unique_items(_: Any, on: Json, value: Json, schema: JsonObject) -> Errors:
    """Find repeated items in linear time. jsonschema compares every pair of objects."""
    seen = set()
    for index, item in enumerate(value if on and isinstance(value, list) else ()):
        key = item if type(item) in (int, float) else json.dumps(item, sort_keys=True)
        if key in seen:
            yield ValidationError("", path=[index])
        seen.add(key)


def _items(dialect: Any, validator: Any, rule: Json, value: Json, schema: JsonObject) -> Any:
    """Let `items` be a list too: servers write tuples the old way without naming that dialect."""
    dialect = Draft7Validator if isinstance(rule, list) else dialect
    return dialect.VALIDATORS["items"](validator, rule, value, schema)
