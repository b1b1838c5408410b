"""A schema as people fill it in: references followed, `allOf` merged, unions flattened."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from urllib.parse import unquote

from porthole.models.plain import Json, JsonObject, pointer_key

# Reading one shape follows at most this many references and branches, however they multiply.
MAX_STEPS = 300
UNIONS = ("anyOf", "oneOf")

# Each open reference, as the id of the schema that it names.
Trail = frozenset[int]


class Type(StrEnum):
    """The values are the words that users read."""

    STRING = "text"
    INTEGER = "integer"
    NUMBER = "number"
    BOOLEAN = "true or false"
    NULL = "null"
    ARRAY = "list"
    OBJECT = "object"
    CHOICE = "choice"
    ANY = "any value"


TYPES: dict[str, Type] = {kind.name.lower(): kind for kind in Type if kind is not Type.CHOICE}
# A schema with no `type` often shows one by its keywords.
HINTS = {
    Type.OBJECT: ("properties", "additionalProperties", "patternProperties"),
    Type.ARRAY: ("items", "prefixItems"),
    Type.STRING: ("pattern", "minLength", "maxLength", "format"),
    Type.NUMBER: ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
}
CLASSES = {str: Type.STRING, bool: Type.BOOLEAN, int: Type.INTEGER, float: Type.NUMBER}
CLASSES |= {list: Type.ARRAY, dict: Type.OBJECT}


def type_of(value: Json) -> Type:
    return CLASSES.get(type(value), Type.NULL)


def is_nullable(schema: JsonObject) -> bool:
    """OpenAPI's way to allow null, which servers made from such a description keep."""
    return schema.get("nullable") is True


def _part(schema: JsonObject, keyword: str, kind: type) -> Json:
    """A keyword's value, or an empty one if it is missing or malformed."""
    value = schema.get(keyword)
    return value if isinstance(value, kind) else kind()


def follow(root: Json, reference: str) -> Json:
    """What a local reference names. Any other is never opened."""
    if reference != "#" and not reference.startswith("#/"):
        return None
    node = root
    for step in reference.split("/")[1:]:
        key = pointer_key(unquote(step))
        try:
            node = node[int(key) if isinstance(node, list) else key]
        except (LookupError, TypeError, ValueError):
            return None
    return node


def _merge(under: JsonObject, over: JsonObject) -> JsonObject:
    merged = under | over
    if "required" in under and "required" in over:
        merged["required"] = _part(under, "required", list) + _part(over, "required", list)
    if "properties" in under and "properties" in over:
        first, second = _part(under, "properties", dict), _part(over, "properties", dict)
        both = {key: {"allOf": [first[key], second[key]]} for key in first if key in second}
        merged["properties"] = first | second | both
    return merged


@dataclass(eq=False, repr=False)
class Branch:
    """One type that a value may have. Its parts are read when they are first asked for."""

    type: Type
    schema: JsonObject
    _root: Json
    _trail: Trail

    def _shape(self, schema: Json) -> "Shape":
        return Shape(schema, self._root, self._trail)

    @cached_property
    def choices(self) -> list[Json]:
        if "const" in self.schema:
            return [self.schema["const"]]
        return [True, False] if self.type is Type.BOOLEAN else _part(self.schema, "enum", list)

    @cached_property
    def required(self) -> list[str]:
        return [key for key in _part(self.schema, "required", list) if isinstance(key, str)]

    @cached_property
    def properties(self) -> dict[str, "Shape"]:
        """The declared keys, the required ones first."""
        declared = _part(self.schema, "properties", dict)
        required = set(self.required)
        keys = [key for key in declared if key in required] + self.required + list(declared)
        return {key: self._shape(declared.get(key)) for key in dict.fromkeys(keys)}

    @cached_property
    def invites_keys(self) -> bool:
        """JSON Schema allows any key by default, but most servers ignore an undeclared one."""
        if self.schema.get("patternProperties"):
            return True
        extra = self.schema.get("additionalProperties")
        return "properties" not in self.schema if extra is None else extra is not False

    @cached_property
    def extra(self) -> "Shape":
        """The shape under an undeclared key."""
        options = list(_part(self.schema, "patternProperties", dict).values())
        if extra := self.schema.get("additionalProperties"):
            options.append(extra)
        return self._shape({"anyOf": options})

    @cached_property
    def positions(self) -> list["Shape"]:
        """A tuple's leading items."""
        listed = _part(self.schema, "prefixItems", list) or _part(self.schema, "items", list)
        return [self._shape(schema) for schema in listed]

    @cached_property
    def items(self) -> "Shape":
        old_tuple = isinstance(self.schema.get("items"), list)
        return self._shape(self.schema.get("additionalItems" if old_tuple else "items"))

    def has_room(self, length: int) -> bool:
        """Whether a list of this length may get another item."""
        limit = self.schema.get("maxItems")
        if self.schema.get("items") is False or self.schema.get("additionalItems") is False:
            limit = len(self.positions)
        return not isinstance(limit, int) or length < limit

    def child(self, part: str | int) -> "Shape":
        if isinstance(part, str):
            return self.properties.get(part) or self.extra
        return self.positions[part] if part < len(self.positions) else self.items


class Shape:
    """Every type that one value may have. A schema that makes no sense allows any value."""

    def __init__(self, schema: Json, root: Json = None, trail: Trail | None = None) -> None:
        self._root = schema if trail is None else root
        self._trail = frozenset([id(schema)]) if trail is None else trail
        self._steps = 0
        # Whether it refers to a schema that is absent, or that it is already inside.
        self.opaque = False
        self.schema, trail = self._flatten(schema, self._trail)
        self.branches = self._split(self.schema, trail)
        self.default: Json = self.schema.get("default")

    @property
    def description(self) -> str:
        texts = (_part(item.schema, "description", str) for item in self.branches)
        return _part(self.schema, "description", str) or next(filter(None, texts), "")

    def of_type(self, kind: Type) -> list[Branch]:
        return [branch for branch in self.branches if branch.type is kind]

    def _flatten(self, schema: Json, trail: Trail) -> tuple[JsonObject, Trail]:
        self._steps += 1
        self.opaque |= self._steps > MAX_STEPS
        if not isinstance(schema, dict) or self._steps > MAX_STEPS:
            return {}, trail
        parts = list(_part(schema, "allOf", list))
        if "$ref" in schema:
            target = follow(self._root, _part(schema, "$ref", str))
            self.opaque |= target is None or (target is not True and id(target) in self._trail)
            parts.insert(0, target)
            trail |= {id(target)}
        merged: JsonObject = {}
        for part in parts:
            flat, trail = self._flatten(part, trail)
            merged = _merge(merged, flat)
        own = {key: value for key, value in schema.items() if key not in ("$ref", "allOf")}
        return _merge(merged, own), trail

    def _split(self, schema: JsonObject, trail: Trail) -> list[Branch]:
        if is_nullable(schema):
            branches = self._split(schema | {"nullable": False}, trail)
            if all(branch.type is not Type.NULL for branch in branches):
                branches.append(Branch(Type.NULL, {"type": "null"}, self._root, trail))
            return branches
        keyword = next((key for key in UNIONS if _part(schema, key, list)), None)
        if keyword is None:
            return [Branch(kind, schema, self._root, trail) for kind in _types(schema)]
        common = {key: value for key, value in schema.items() if key not in (keyword, "title")}
        branches = []
        for option in schema[keyword]:
            flat, followed = self._flatten(option, trail)
            if self._steps > MAX_STEPS:
                return [*branches, Branch(Type.ANY, {}, self._root, trail)]
            branches += self._split(_merge(common, flat), followed)
        return branches


def _types(schema: JsonObject) -> list[Type]:
    if "const" in schema or _part(schema, "enum", list):
        return [Type.CHOICE]
    names = _part(schema, "type", list) or [schema.get("type")]
    declared = [TYPES[name] for name in names if isinstance(name, str) and name in TYPES]
    hinted = [kind for kind, keywords in HINTS.items() if any(key in schema for key in keywords)]
    return declared or hinted[:1] or [Type.ANY]
