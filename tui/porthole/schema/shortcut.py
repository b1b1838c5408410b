"""Accept an ordinary valid value without importing jsonschema, which costs more than a call."""

import operator
from collections.abc import Callable

from porthole.models.plain import Json, JsonObject
from porthole.schema.shapes import TYPES, Type, follow, type_of
from porthole.schema.values import same

MAX_DEPTH = 24
ANNOTATIONS = {
    *("$schema", "$defs", "$comment", "definitions", "title", "description", "default"),
    *("examples", "format", "deprecated", "readOnly", "writeOnly"),
}
# Each keyword's types, the measure that it limits, and how the measure compares with the limit.
LIMITS: dict[str, tuple[tuple[type, ...], Callable[[Json], Json], Callable[[Json, Json], bool]]] = {
    "minimum": ((int, float), operator.pos, operator.ge),
    "maximum": ((int, float), operator.pos, operator.le),
    "exclusiveMinimum": ((int, float), operator.pos, operator.gt),
    "exclusiveMaximum": ((int, float), operator.pos, operator.lt),
    "minLength": ((str,), len, operator.ge),
    "maxLength": ((str,), len, operator.le),
    "minItems": ((list,), len, operator.ge),
    "maxItems": ((list,), len, operator.le),
}


def plainly_valid(schema: Json, value: Json) -> bool:
    """False only means that the real validator must look."""
    try:
        return _Shortcut(schema).accepts(schema, value, 0)
    except (TypeError, AttributeError, LookupError, _TooHard):
        return False


class _TooHard(Exception):
    pass


class _Shortcut:
    def __init__(self, root: Json) -> None:
        self._root = root
        # Unions of references can multiply without end.
        self._misses = 0

    def accepts(self, schema: Json, value: Json, depth: int) -> bool:
        if isinstance(schema, bool):
            return schema
        if depth > MAX_DEPTH or self._misses > 100_000:
            raise _TooHard
        for keyword, rule in schema.items():
            if keyword not in ANNOTATIONS and not self._meets(schema, keyword, rule, value, depth):
                self._misses += 1
                return False
        return True

    def _meets(self, schema: JsonObject, keyword: str, rule: Json, value: Json, depth: int) -> bool:
        if keyword == "type":
            wanted = [TYPES[name] for name in (rule if isinstance(rule, list) else [rule])]
            kind = type_of(value)
            return kind in wanted or (kind is Type.INTEGER and Type.NUMBER in wanted)
        if keyword in ("enum", "const"):
            return any(same(value, item) for item in (rule if keyword == "enum" else [rule]))
        if keyword in LIMITS:
            kinds, measure, compare = LIMITS[keyword]
            plain = not isinstance(rule, bool)
            return plain and (type(value) not in kinds or compare(measure(value), rule))
        if keyword == "anyOf":
            return any(self.accepts(option, value, depth + 1) for option in rule)
        if keyword == "$ref":
            return self.accepts(follow(self._root, rule), value, depth + 1)
        if keyword == "items":
            items = value if isinstance(value, list) else ()
            return all(self.accepts(rule, item, depth + 1) for item in items)
        if keyword not in ("required", "properties", "additionalProperties"):
            return False
        if not isinstance(value, dict):
            return True
        if keyword == "required":
            return all(key in value for key in rule)
        if keyword == "properties":
            return all(self.accepts(rule.get(key, True), value[key], depth + 1) for key in value)
        extra = value.keys() - schema.get("properties", {}).keys()
        return all(self.accepts(rule, value[key], depth + 1) for key in extra)
