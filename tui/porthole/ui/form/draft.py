"""Between a tree of fields and the arguments: read them out, and put whole values in."""

from collections.abc import Iterable

from porthole.models.calls import Problem
from porthole.models.plain import Json, JsonObject, Parts, spell
from porthole.models.verdicts import Leaf
from porthole.schema.keys import split_path
from porthole.schema.shapes import Type
from porthole.schema.values import as_text, fits, read_json, read_text
from porthole.ui.form.fields import UNSET, Field
from porthole.ui.form.input_modes import InputKind


class Draft:
    """With `typed_only`, half-typed text, such as `-` for a number, is left out.

    With `entered_only`, so is a required field that the user has put nothing into.
    """

    def __init__(
        self, root: Field, *, typed_only: bool = False, entered_only: bool = False
    ) -> None:
        self._typed_only, self._entered_only = typed_only, entered_only
        self._fields: dict[Parts, Field] = {}
        # What cannot be put into the value at all.
        self.unreadable: dict[Field, str] = {}
        self.value: Json = self._read(root, ())

    def _read(self, field: Field, parts: Parts) -> Json:
        self._fields[parts] = field
        if (not field.required or (self._entered_only and field.key is not None)) and field.blank:
            return UNSET
        if field.mode.kind is InputKind.CHOICE:
            return field.held
        if not field.mode.is_group:
            return self._text(field)
        if field.children is None and field.held is not UNSET:
            return field.held
        if field.mode.kind is InputKind.OBJECT:
            return self._object(field, parts)
        return self._list(field, parts)

    def _text(self, field: Field) -> Json:
        text, branches = field.text, field.mode.branches
        if not text:
            return "" if field.mode.takes_text else UNSET
        free = any(branch.type is Type.ANY for branch in branches)
        if field.mode.kind is InputKind.JSON or (free and text[0] in "[{" and not field.kept):
            try:
                return read_json(text)
            except ValueError as error:
                self.unreadable[field] = f"is not valid JSON: {error}"
                return UNSET
        value = read_text(branches, text)
        return UNSET if self._typed_only and not fits(branches, value) else value

    def _object(self, field: Field, parts: Parts) -> JsonObject:
        entries: JsonObject = {}
        for child in field.children or ():
            key = child.key or ""
            if key in entries and not child.blank:
                self.unreadable[child] = "repeats a key"
            elif key not in entries and (value := self._read(child, (*parts, key))) is not UNSET:
                entries[key] = value
        return entries

    def _list(self, field: Field, parts: Parts) -> list[Json]:
        items: list[Json] = []
        children = field.children or []
        for index, child in enumerate(children):
            if (value := self._read(child, (*parts, len(items)))) is not UNSET:
                items.append(value)
            elif not child.removable and (
                child.required or not all(later.blank for later in children[index:])
            ):
                # Skipping a place in a tuple would shift the rest.
                self.unreadable.setdefault(child, "is required")
        return items

    def _nearest(self, path: str) -> tuple[Field, Parts]:
        """The deepest field on the path, and the rest of the path."""
        parts = split_path(path)
        depth = next(at for at in range(len(parts), -1, -1) if parts[:at] in self._fields)
        return self._fields[parts[:depth]], parts[depth:]

    def open_towards(self, path: str) -> bool:
        """Open the next folded group on the path. False if there is none."""
        field, rest = self._nearest(path)
        return bool(rest) and field.children is None and bool(field.open())

    def place_problems(self, problems: Iterable[Problem]) -> dict[Field, str]:
        placed = dict(self.unreadable)
        # A value that could not be read also leaves its groups incomplete: one complaint will do.
        spared = {above for field in placed for above in field.lineage()}
        for problem in problems:
            field, rest = self._nearest(problem.path)
            if field not in spared:
                placed.setdefault(field, f"{spell(rest)} {problem.message}".lstrip())
        return placed

    def place_leaves(self, leaves: Iterable[Leaf]) -> dict[Field, list[Leaf]]:
        """Each field's leaves, with those of the fields inside it. The root's have no field."""
        placed: dict[Field, list[Leaf]] = {}
        for leaf in leaves:
            owner, _ = self._nearest(leaf.path)
            for field in owner.lineage():
                if field.parent or field is owner:
                    placed.setdefault(field, []).append(leaf)
        return placed


def _adds(field: Field, value: Json) -> bool:
    return field.mode.kind is InputKind.LIST and field.can_add and not isinstance(value, list)


def _takes(field: Field, value: Json) -> bool:
    if _adds(field, value):
        return fits(field.mode.branch.items.branches, value)
    return field.parent is not None and fits(field.shape.branches, value)


def places(root: Field, current: Field, value: Json) -> dict[Field, Json]:
    """The fields that take the value, each with its form of it. The likeliest comes first."""
    fields = [current, *sorted(root.walk(), key=lambda field: not field.blank)]
    # A number, such as an id, may also go in as text.
    forms = [value] if isinstance(value, dict | list | str) else [value, as_text(value)]
    found: dict[Field, Json] = {}
    for form in forms:
        found |= {field: form for field in fields if field not in found and _takes(field, form)}
    return found


def put(field: Field, value: Json) -> Field:
    """Put the value in one of its `places`. Returns that field, or its new item."""
    field = field.add() if _adds(field, value) else field
    field.fill(value)
    return field


def add_lines(group: Field, lines: list[str]) -> None:
    """Append an item to a list for each line."""
    before = Draft(group).value
    branches = group.mode.branch.items.branches
    items = [read_text(branches, line.strip()) for line in lines]
    group.fill(items if before is UNSET else before + items)
