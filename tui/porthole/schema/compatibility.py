"""What changed between two catalogs, and whether it can break a client written for the first."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Flag, auto
from functools import partial

from porthole.models.plain import Json, JsonObject
from porthole.models.servers import Catalog, is_read_only
from porthole.schema.derived import prompt_schema
from porthole.schema.phrases import listed, type_name
from porthole.schema.shapes import Branch, Shape, Type, type_of
from porthole.text import one_line

# How many parts of one schema are compared, and how deep.
MAX_PARTS = 5_000
MAX_DEPTH = 60
# In a test record, a digest stands under this key for a private tool's choices and defaults.
PRIVATE_VALUES = "private values"
_KINDS = {"tools": "name", "prompts": "name", "resources": "uri", "templates": "uriTemplate"}
_LOWER = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties", "minContains")
_UPPER = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties", "maxContains")
# Keywords that forbid something. Two different values of one cannot be ranked.
_CONDITIONS = (
    *("pattern", "format", "multipleOf", "uniqueItems", "not", "if", "then", "else", "contains"),
    *("propertyNames", "dependentRequired", "dependentSchemas", "dependencies"),
)
_WORDING = ("title", "description", "default", "examples")
_SCHEMAS = ("inputSchema", "outputSchema", "arguments")


@dataclass(frozen=True)
class Change:
    # Such as: tool search
    item: str
    text: str
    breaking: bool

    def __str__(self) -> str:
        return f"{'breaking' if self.breaking else 'harmless'}: {one_line(self.item)}: {self.text}"


class Effect(Flag):
    """Arguments break a client when fewer values fit, and a result does when more do."""

    NONE = 0
    FEWER = auto()
    MORE = auto()
    BOTH = FEWER | MORE


Finding = tuple[str, Effect]


def catalog_changes(before: Catalog, after: Catalog) -> list[Change]:
    """The breaking changes come first."""
    changes = []
    for field, key in _KINDS.items():
        old, new = ({item[key]: item for item in getattr(each, field)} for each in (before, after))
        for name in old | new:
            title = f"{field[:-1]} {name}"
            if name not in old or name not in new:
                changes.append(Change(title, "removed" if name in old else "added", name in old))
            elif old[name] != new[name]:
                found = dict.fromkeys(_item_changes(field, old[name], new[name]))
                changes += [Change(title, text, breaking) for text, breaking in found]
    if before.instructions != after.instructions:
        changes.append(Change("instructions", "reworded", False))
    return sorted(changes, key=lambda change: not change.breaking)


def _item_changes(field: str, old: JsonObject, new: JsonObject) -> Iterator[tuple[str, bool]]:
    schema_of = prompt_schema if field == "prompts" else lambda item: item.get("inputSchema")
    yield from _schema_changes("argument", schema_of(old), schema_of(new), Effect.FEWER)
    promised, promises = old.get("outputSchema"), new.get("outputSchema")
    if promised and promises:
        yield from _schema_changes("result", promised, promises, Effect.MORE)
    elif promised or promises:
        yield f"its output schema was {'removed' if promised else 'added'}", bool(promised)
    was, now = (is_read_only(old), is_read_only(new))
    if was != now:
        yield f"is {'now' if now else 'no longer'} read-only", was
    for key in old | new:
        is_told = key in _SCHEMAS or (key == "annotations" and was != now)
        if not is_told and old.get(key) != new.get(key):
            breaks = key in ("mimeType", PRIVATE_VALUES) and key in old
            yield f"its {one_line(key, 40)} changed", breaks


def _schema_changes(noun: str, old: Json, new: Json, harm: Effect) -> list[tuple[str, bool]]:
    if old == new:
        return []
    findings = _Comparison(noun).shapes((), Shape(old), Shape(new))
    found = [(text, harm in effect) for text, effect in findings]
    return found or [(f"its {noun} schema was reworded", False)]


class _Comparison:
    """One walk over two schemas. A definition that is used in many places is compared once."""

    def __init__(self, noun: str) -> None:
        self._noun = noun
        self._parts = 0
        self._seen: dict[tuple[int, int], tuple[Json, Json]] = {}

    def _name(self, path: tuple[str, ...]) -> str:
        spelled = one_line("".join(path).removeprefix("."), 120)
        return f"{self._noun} {spelled}" if path else f"the {self._noun} object"

    def shapes(self, path: tuple[str, ...], old: Shape, new: Shape) -> Iterator[Finding]:
        self._parts += 1
        if self._parts > MAX_PARTS or len(path) > MAX_DEPTH:
            yield f"its {self._noun} schema changed, and is too large to compare", Effect.BOTH
            return
        name = self._name(path)
        lost, gained = _unmatched(old, new), _unmatched(new, old)
        effect = (Effect.FEWER if lost else Effect.NONE) | (Effect.MORE if gained else Effect.NONE)
        if effect and old.of_type(Type.CHOICE) and new.of_type(Type.CHOICE):
            moves = [f"lost {', '.join(lost)}"] * bool(lost)
            moves += [f"gained {', '.join(gained)}"] * bool(gained)
            yield f"{name} {' and '.join(moves)}", effect
        elif effect:
            yield f"{name} was {type_name(old.branches)}, and is {type_name(new.branches)}", effect
        if (was := old.default) != (now := new.default):
            yield f"the default of {name} was {_shown(was)}, and is {_shown(now)}", Effect.NONE
        for kind in dict.fromkeys(kind for each in old.branches for kind in _kinds(each)):
            olds, news = ([b for b in each.branches if kind in _kinds(b)] for each in (old, new))
            for place, branch in enumerate(olds if news else ()):
                # In a union, the likest has taken its place, or else the one in the same place.
                heirs = [*news[place : place + 1], *news]
                yield from self._branches(path, branch, max(heirs, key=partial(_likeness, branch)))
        for kind in (Type.OBJECT, Type.ARRAY, Type.STRING, Type.INTEGER, Type.NUMBER):
            if 0 < len(old.of_type(kind)) < len(new.of_type(kind)):
                yield f"{name} may be another kind of {kind} too", Effect.MORE

    def _branches(self, path: tuple[str, ...], old: Branch, new: Branch) -> Iterator[Finding]:
        name = self._name(path)
        for keyword in (*_LOWER, *_UPPER, *_CONDITIONS):
            was, now = old.schema.get(keyword), new.schema.get(keyword)
            if was != now:
                text = f"{keyword} of {name} was {_shown(was)}, and is {_shown(now)}"
                yield text, _effect(keyword, was, now)
        if old.type is Type.ARRAY and self._is_new(old, new, "items"):
            for index in range(max(len(old.positions), len(new.positions))):
                yield from self.shapes((*path, f"[{index}]"), old.child(index), new.child(index))
            yield from self.shapes((*path, "[]"), old.items, new.items)
        elif old.type is Type.OBJECT:
            yield from self._objects(path, old, new)

    def _objects(self, path: tuple[str, ...], old: Branch, new: Branch) -> Iterator[Finding]:
        was, now = (each.schema.get("additionalProperties") is False for each in (old, new))
        if was != now:
            verb, effect = ("refuses", Effect.FEWER) if now else ("allows", Effect.NONE)
            yield f"{self._name(path)} now {verb} other keys", effect
        elif not now and self._is_new(old, new, "additionalProperties"):
            yield from self.shapes((*path, ".*"), old.extra, new.extra)
        is_new = self._is_new(old, new, "properties")
        for key in old.properties | new.properties:
            inner, is_required = (*path, f".{key}"), key in new.required
            name = self._name(inner)
            if key not in new.properties:
                yield f"{name} was removed", Effect.BOTH
            elif key not in old.properties:
                effect = Effect.FEWER if is_required else Effect.NONE
                yield f"{name} is new{', and required' * is_required}", effect
            else:
                if is_required != (key in old.required):
                    effect = Effect.FEWER if is_required else Effect.MORE
                    yield f"{name} is now {'required' if is_required else 'optional'}", effect
                if is_new:
                    yield from self.shapes(inner, old.properties[key], new.properties[key])

    def _is_new(self, old: Branch, new: Branch, keyword: str) -> bool:
        """Whether this pair of inner schemas is met for the first time."""
        pair = old.schema.get(keyword), new.schema.get(keyword)
        if not any(isinstance(each, dict | list) for each in pair):
            return keyword == "items"
        is_new = (key := (id(pair[0]), id(pair[1]))) not in self._seen
        # Keeping the pair keeps its ids from being used again.
        self._seen[key] = pair
        return is_new


def _unmatched(shape: Shape, other: Shape) -> list[str]:
    """The types and choices of the one that the other does not take."""
    kinds = {branch.type for branch in other.branches}
    kinds |= {Type.INTEGER} if Type.NUMBER in kinds else set()
    if Type.ANY in kinds:
        return []
    taken = {json.dumps(choice) for branch in other.branches for choice in branch.choices}
    choices = [
        choice
        for branch in shape.of_type(Type.CHOICE)
        for choice in branch.choices
        if json.dumps(choice) not in taken and type_of(choice) not in kinds
    ]
    lost = [str(each.type) for each in shape.branches if each.type not in {*kinds, Type.CHOICE}]
    return lost + listed(choices)


def _kinds(branch: Branch) -> list[Type]:
    """The types of its values, with whole numbers among the numbers."""
    found = map(type_of, branch.choices) if branch.type is Type.CHOICE else [branch.type]
    return sorted({Type.NUMBER if kind is Type.INTEGER else kind for kind in found})


def _likeness(old: Branch, new: Branch) -> tuple[bool, bool, int]:
    shared = [key for key in old.properties if key in new.properties]
    same = sum(old.properties[key].schema == new.properties[key].schema for key in shared)
    rules = [{k: v for k, v in each.schema.items() if k not in _WORDING} for each in (old, new)]
    return rules[0] == rules[1], new.type is not Type.CHOICE, len(shared) + same


def _effect(keyword: str, was: Json, now: Json) -> Effect:
    if was is None or was is False:
        return Effect.FEWER
    if now is None or now is False:
        return Effect.MORE
    if keyword in _CONDITIONS or not all(isinstance(each, int | float) for each in (was, now)):
        return Effect.BOTH
    return Effect.FEWER if (now > was) == (keyword in _LOWER) else Effect.MORE


def _shown(value: Json) -> str:
    return "not set" if value is None else listed([value])[0]
