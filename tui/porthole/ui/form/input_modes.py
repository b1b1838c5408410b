"""The ways in which one value can be entered: a union has several, and JSON always works."""

from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property, lru_cache

from porthole.models.plain import Json
from porthole.schema.phrases import choice_titles, type_name
from porthole.schema.shapes import Branch, Shape, Type
from porthole.schema.values import as_text, read_text, same

# A longer list or object is edited as JSON, since each entry would be a row.
MAX_ENTRIES = 10_000
TYPED = (Type.STRING, Type.INTEGER, Type.NUMBER, Type.ANY)


class InputKind(Enum):
    TEXT = auto()
    CHOICE = auto()
    OBJECT = auto()
    LIST = auto()
    JSON = auto()


@dataclass(eq=False)
class InputMode:
    kind: InputKind
    label: str
    branches: list[Branch] = field(default_factory=list)
    choices: list[Json] = field(default_factory=list)

    @property
    def branch(self) -> Branch:
        return self.branches[0]

    @cached_property
    def titles(self) -> dict[str, str]:
        return choice_titles(self.branches)

    @property
    def is_group(self) -> bool:
        return self.kind in (InputKind.OBJECT, InputKind.LIST)

    @property
    def is_typed(self) -> bool:
        return self.kind in (InputKind.TEXT, InputKind.JSON)

    @property
    def takes_text(self) -> bool:
        return any(branch.type in (Type.STRING, Type.ANY) for branch in self.branches)

    def holds(self, value: Json) -> bool:
        """Whether the value would come back unchanged."""
        if self.kind is InputKind.CHOICE:
            return any(same(value, choice) for choice in self.choices)
        if self.is_group:
            kind = dict if self.kind is InputKind.OBJECT else list
            return isinstance(value, kind) and len(value) <= MAX_ENTRIES
        if self.kind is InputKind.JSON:
            return True
        if isinstance(value, dict | list) or (value == "" and not self.takes_text):
            return False
        return same(read_text(self.branches, as_text(value)), value)

    def distance(self, value: Json) -> int:
        """How badly an object or a list suits this branch of a union."""
        if self.kind is InputKind.LIST and value:
            nested = isinstance(value[0], dict | list)
            return nested != any(mode.is_group for mode in input_modes_of(self.branch.child(0))[:1])
        if self.kind is not InputKind.OBJECT:
            return 0
        tags = _tags(self.branch)
        wrong_tags = sum(key in value and not same(value[key], tags[key]) for key in tags)
        strangers = sum(key not in self.branch.properties for key in value)
        return 100 * wrong_tags + strangers + sum(key not in value for key in self.branch.required)


def _tags(branch: Branch) -> dict[str, Json]:
    """The keys that can have one value only."""
    return {
        key: shape.branches[0].choices[0]
        for key, shape in branch.properties.items()
        if len(shape.branches) == 1 and len(shape.branches[0].choices) == 1
    }


def _group(branch: Branch) -> InputMode:
    if branch.type is Type.ARRAY:
        return InputMode(InputKind.LIST, type_name([branch]), [branch])
    tags = [as_text(tag) for tag in _tags(branch).values()]
    label = ", ".join(tags or branch.required or branch.properties) or "keys and values"
    if isinstance(title := branch.schema.get("title"), str) and not tags:
        label = title
    return InputMode(InputKind.OBJECT, label, [branch])


@lru_cache(maxsize=1024)
def input_modes_of(shape: Shape) -> list[InputMode]:
    """The modes that fit a schema, the usual one first."""
    typed = [branch for branch in shape.branches if branch.type in TYPED]
    chosen = [branch for branch in shape.branches if branch.choices]
    choices = [choice for branch in chosen for choice in branch.choices]
    null = [None] if shape.of_type(Type.NULL) and None not in choices else []
    as_choice = InputMode(InputKind.CHOICE, type_name(chosen) or "null", chosen, choices + null)
    modes = []
    for branch in shape.branches:
        if branch.type in (Type.OBJECT, Type.ARRAY):
            modes.append(_group(branch))
        elif branch in typed[:1]:
            modes.append(InputMode(InputKind.TEXT, type_name(typed + chosen), typed + chosen))
        elif branch in chosen[:1] and not typed:
            modes.append(as_choice)
    if typed and chosen:
        modes.append(as_choice)
    is_any = bool(shape.of_type(Type.ANY))
    if is_any or (shape.of_type(Type.STRING) and len(typed + chosen) > 1):
        modes.append(InputMode(InputKind.TEXT, "text only", Shape({"type": "string"}).branches))
    if is_any:
        modes += map(_group, Shape({"type": ["array", "object"]}).branches)
    if null and not chosen:
        modes.append(as_choice)
    as_json = InputMode(InputKind.JSON, "JSON")
    lists = shape.of_type(Type.ARRAY)
    opaque = shape.opaque or any(branch.items.opaque for branch in lists)
    return [as_json, *modes] if opaque else [*modes, as_json]
