"""What has been entered so far, as a tree of fields. It draws nothing."""

import json
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from porthole.models.plain import Json
from porthole.schema.shapes import Shape
from porthole.schema.values import as_text, same
from porthole.ui.form.input_modes import InputKind, InputMode, input_modes_of

# Stands for a value that is left out, which null is not.
UNSET: Json = object()
# Groups open by themselves within these limits, and otherwise when the user asks.
OPEN_ENTRIES = 30
OPEN_ROWS = 200


@dataclass(eq=False, repr=False)
class Field:
    """One value. A group holds its value whole until it is first opened and gets children."""

    shape: Shape
    parent: "Field | None" = None
    # None for an item of a list.
    key: str | None = None
    required: bool = False
    removable: bool = False
    # While true, typing changes the key.
    naming: bool = False

    def __post_init__(self) -> None:
        self.depth: int = self.parent.depth + 1 if self.parent else 0
        self.modes = input_modes_of(self.shape)
        if self.parent is None:
            objects = [mode for mode in self.modes if mode.kind is InputKind.OBJECT]
            self.modes = objects or input_modes_of(Shape({"type": "object"}))[:1]
        self.reset()

    def _clear(self, mode: InputMode) -> None:
        self.mode = mode
        self.text = ""
        # The chosen value, or the value of a group that has no children yet.
        self.held = UNSET
        self.children: list[Field] | None = None
        self.is_open = False
        # Send it even if it is empty.
        self.kept = False
        # The form filled it in, so it does not bring an optional group into use.
        self.preset = False

    def reset(self) -> None:
        has_default = (default := self.shape.default) is not None
        self._clear(self._mode_for(default) if has_default else self.modes[0])
        if self.mode.kind is InputKind.JSON:
            self.mode = self.modes[0]
        if self.required and self.parent and (has_default or len(self.mode.choices) == 1):
            self.load(default if has_default else self.mode.choices[0])
            self.preset = True

    def fill(self, value: Json) -> None:
        """Load a value that the user has given, and show it."""
        self.load(value)
        self.touch()
        self.unfold()

    def _mode_for(self, value: Json) -> InputMode:
        able = [mode for mode in self.modes if mode.holds(value)] or self.modes
        if able[0].is_group:
            able = [mode for mode in able if mode.is_group]
            return min(able, key=lambda mode: mode.distance(value))
        return able[0]

    def load(self, value: Json) -> None:
        """Take any value, right or wrong, so that it comes back unchanged."""
        self._clear(self._mode_for(value))
        self.kept = True
        self._hold(value)

    def _hold(self, value: Json) -> None:
        if self.mode.kind is InputKind.TEXT:
            self.text = as_text(value)
        elif self.mode.kind is InputKind.JSON:
            self.text = json.dumps(value, ensure_ascii=False)
        else:
            self.held = value

    def switch(self, mode: InputMode, value: Json = UNSET) -> None:
        """Change the input mode, and bring along as much of the value as fits."""
        text = self.text if self.mode.kind is InputKind.TEXT else ""
        self._clear(mode)
        self.kept = mode.kind is InputKind.OBJECT
        if mode.kind is InputKind.LIST and text:
            value = [value]
        elif mode.kind is InputKind.TEXT and isinstance(value, list) and len(value) == 1:
            value = value[0]
        if mode.kind is InputKind.OBJECT and isinstance(value, dict):
            # The other branch's own keys and tags would only be errors here.
            open_keys = mode.branch.invites_keys
            declared = mode.branch.properties
            self.held = {
                key: item
                for key, item in value.items()
                if (input_modes_of(declared[key])[0].holds(item) if key in declared else open_keys)
            }
        elif len(mode.choices) == 1:
            self.held = mode.choices[0]
        elif mode.kind is InputKind.TEXT and not isinstance(value, dict | list | None):
            self.text = "" if value is UNSET else text or as_text(value)
        elif value is not UNSET and value is not None and mode.holds(value):
            self._hold(value)
        self.open()
        self.touch()

    def touch(self) -> None:
        """The user changed it."""
        for field in self.lineage():
            field.preset = False

    def write(self, text: str) -> None:
        if self.naming:
            self.key = text
        else:
            self.text, self.kept = text, False
        self.touch()

    def choose(self, value: Json) -> None:
        self.held, self.kept = value, False
        self.touch()

    def lineage(self) -> Iterator["Field"]:
        field: Field | None = self
        while field:
            yield field
            field = field.parent

    @property
    def blank(self) -> bool:
        """Whether the user has put nothing here."""
        if self.preset or self.kept:
            return self.preset
        if self.children is not None:
            return all(child.blank for child in self.children)
        return not self.text and self.held is UNSET

    @property
    def size(self) -> int:
        """How many entries a group has in use."""
        if self.children is None:
            return 0 if self.held is UNSET else len(self.held)
        return sum(not child.blank for child in self.children)

    @property
    def position(self) -> int:
        """Where the held value is among the choices, or -1."""
        matches = (at for at, item in enumerate(self.mode.choices) if same(item, self.held))
        return next(matches, -1)

    @property
    def can_add(self) -> bool:
        if self.mode.kind is InputKind.LIST:
            length = self.size if self.children is None else len(self.children)
            return self.mode.branch.has_room(max(length, len(self.mode.branch.positions)))
        return self.mode.kind is InputKind.OBJECT and self.mode.branch.invites_keys

    def open(self) -> list["Field"]:
        if not self.mode.is_group:
            return []
        if self.children is None:
            held, self.held, self.children = self.held, UNSET, []
            is_list, branch = self.mode.kind is InputKind.LIST, self.mode.branch
            values = {} if held is UNSET else dict(enumerate(held)) if is_list else held
            declared = range(len(branch.positions)) if is_list else branch.properties
            for part in dict.fromkeys([*declared, *values]):
                self.children.append(child := self._child(part))
                if part in values:
                    child.load(values[part])
        self.is_open = True
        return self.children

    def _child(self, part: str | int) -> "Field":
        branch = self.mode.branch
        if isinstance(part, str):
            required, extra = part in branch.required, part not in branch.properties
            return Field(branch.child(part), self, part, required=required, removable=extra)
        extra = part >= len(branch.positions)
        least = branch.schema.get("minItems")
        required = not extra and isinstance(least, int) and part < least
        return Field(branch.child(part), self, required=required, removable=extra)

    def add(self) -> "Field":
        """A new item, or a new entry that waits for its key."""
        children = self.open()
        if self.mode.kind is InputKind.LIST:
            child = self._child(len(children))
            child.kept = child.mode.kind is InputKind.OBJECT
            child.unfold()
        else:
            child = Field(self.mode.branch.extra, self, "", removable=True, naming=True)
        children.append(child)
        return child

    def remove(self) -> None:
        """Take it out of its group, or unset it if the schema gives it a place."""
        self.touch()
        if self.removable and self.parent:
            self.parent.open().remove(self)
            self.parent.kept &= self.parent.mode.kind is InputKind.OBJECT and self.parent.removable
        else:
            self.reset()
            self.unfold()

    def unfold(self) -> None:
        """Open the groups that are worth showing at once."""
        queue, rows = deque([self]), 0
        while queue and rows < OPEN_ROWS:
            field = queue.popleft()
            near_top = field.depth <= 1 and field.mode.kind is InputKind.OBJECT
            wanted = field.required or near_top or not field.blank
            wanted = wanted and field.mode.is_group
            is_long = wanted and field.size > max(OPEN_ENTRIES, len(field.mode.branch.properties))
            if field.parent is None or (wanted and not is_long):
                queue += field.open()
                rows += len(field.open())

    def walk(self) -> Iterator["Field"]:
        """This field, and every field that shows under it."""
        yield self
        for child in self.children or () if self.is_open else ():
            yield from child.walk()
