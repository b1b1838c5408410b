"""What one row of a form looks like."""

import json
from dataclasses import dataclass, field
from typing import NamedTuple

from rich.cells import cell_len
from textual.content import Content

from porthole.models.verdicts import Leaf, Verdict
from porthole.schema.phrases import FORMATS, limits, sentences
from porthole.schema.values import as_text, same
from porthole.text import counted, has_hidden, one_line, visible
from porthole.ui.form.draft import Draft
from porthole.ui.form.fields import OPEN_ENTRIES, Field
from porthole.ui.form.input_modes import InputKind
from porthole.ui.verdicts import FAINT, MUTED, highlighted, spelled, stands_out, worst

GUIDE = "$foreground 25%"
# Longer text is edited in a dialog.
MAX_TYPED = 10_000


class FormRow(NamedTuple):
    """A field, or the row that adds to it. `number` is an item's place in its list."""

    field: Field
    adds: bool = False
    number: int = 0

    @property
    def typed(self) -> bool:
        """Whether its text is edited in place."""
        text = self.field.text
        fits = len(text) <= MAX_TYPED and text.replace("\n", "").replace("\t", "").isprintable()
        return self.field.naming or (self.field.mode.is_typed and fits and not has_hidden(text))

    @property
    def invites(self) -> bool:
        """Whether Enter adds an entry. An empty list needs no second row for that."""
        group = self.field
        if self.adds or not group.can_add or group.naming:
            return self.adds
        declared = group.mode.branch.properties or group.mode.branch.positions
        return not (declared or group.children or group.size)


@dataclass
class Marks:
    """What is known about the values that are in the form now."""

    # The verdict on a value that has not been seen leaving.
    overall: Verdict | None = None
    leaves: dict[Field, list[Leaf]] = field(default_factory=dict)
    # Fields that changed after the last assessment.
    pending: set[Field] = field(default_factory=set)
    problems: dict[Field, str] = field(default_factory=dict)
    # Why there are no verdicts, or why the call would be denied.
    notice: str = ""
    # The verdict that is said once, above the rows, and for which of them it holds.
    shared: Content = field(default_factory=Content)
    shared_by: str = ""

    def shown_leaves(self, item: Field) -> list[Leaf]:
        """Those of a field's row. An open group leaves them to the rows inside it."""
        return [] if item.is_open and item.children else self.leaves.get(item, [])

    def odd_leaf(self, item: Field) -> Leaf | None:
        """The row's worst leaf, if any of them has a verdict that is not the shared one."""
        leaves = self.shown_leaves(item)
        differs = any(stands_out(leaf, self.shared.plain) for leaf in leaves)
        return worst(leaves) if differs else None


def label_width(row: FormRow) -> int:
    return 2 * row.field.depth + 1 + cell_len(visible(name(row)[:40]))


def name(row: FormRow) -> str:
    item = row.field
    if item.parent is None:
        return "form"
    return f"[{row.number}]" if item.key is None else item.key or "key"


def label(row: FormRow, width: int, current: bool) -> Content:
    item = row.field
    guides = "│ " * min(max(item.depth - 1 + row.adds, 0), (width - 6) // 2)
    if row.adds:
        return Content.styled(guides.ljust(width), GUIDE)
    star = " *" if item.required and item.parent else ""
    style = "bold $text-primary" if current else MUTED if item.key is None else ""
    text = spelled(name(row)[:width]).truncate(width - len(guides + star) - 1, ellipsis=True)
    line = Content.assemble((guides, GUIDE), text.stylize(style), (star, "$text-accent"))
    return line.truncate(width, pad=True)


def _default(item: Field) -> str:
    if item.shape.default is None:
        return ""
    text = as_text(item.shape.default)
    return f"default {one_line(item.mode.titles.get(text, text), 80) or '(empty)'}"


def _shows_default(item: Field) -> bool:
    """Whether the cell already tells the default, as its value or in place of one."""
    if item.blank and item.mode.kind is not InputKind.CHOICE:
        return True
    is_large = item.mode.is_group and item.size > OPEN_ENTRIES
    default = item.shape.default
    return default is not None and not is_large and same(Draft(item).value, default)


def placeholder(item: Field) -> str:
    if item.naming:
        return "name the key"
    if item.kept and item.mode.takes_text and not item.required:
        return '"" (empty text)'
    formats = (FORMATS.get(str(branch.schema.get("format"))) for branch in item.mode.branches)
    return _default(item) or next(filter(None, formats), one_line(item.mode.label))


def choice_label(item: Field, choice: object) -> str:
    """Quoted only where it could be taken for another type."""
    if isinstance(choice, str) and choice in item.mode.titles:
        return one_line(item.mode.titles[choice], 80)
    mixed = not all(isinstance(other, str | None) for other in item.mode.choices[:50])
    quoted = isinstance(choice, str) and (mixed or choice.strip() in ("", "null"))
    return one_line(json.dumps(choice, ensure_ascii=False) if quoted else as_text(choice), 80)


def radio(item: Field, width: int) -> list[tuple[object, str]]:
    """Each choice with its text, if they all fit on the row. Null is in the menu."""
    choices = [choice for choice in item.mode.choices[:8] if choice is not None]
    texts = [f"{choice_label(item, choice)}  " for choice in choices]
    fits = sum(len(text) + 2 for text in texts) - 2 <= width and len(item.mode.choices) <= 7
    usable = fits and item.held is not None and all(text.isascii() for text in texts)
    return list(zip(choices, texts, strict=True)) if usable else []


def _choice(item: Field, width: int) -> Content:
    if buttons := radio(item, width):
        drawn = (
            (f"● {text}", "bold") if same(choice, item.held) else (f"○ {text}", FAINT)
            for choice, text in buttons
        )
        return Content.assemble(*drawn).rstrip()
    if item.position < 0:
        return Content.styled(_default(item) or "choose…", FAINT)
    return Content.styled(choice_label(item, item.held), "italic" if item.held is None else "")


def _group(row: FormRow) -> Content:
    item = row.field
    noun = "item" if item.mode.kind is InputKind.LIST else "key"
    if row.invites:
        state = "empty" if item.kept else _default(item)
        if row.adds:
            # Nested lists end together, so each row says which one it adds to.
            state = f"to {one_line(item.key, 40)}" if item.key else ""
        return Content.assemble((f"+ add {noun}", "$text-primary"), (f"  {state}", FAINT)).rstrip()
    if sum(mode.kind is InputKind.OBJECT for mode in item.modes) > 1 and noun == "key":
        state = one_line(item.mode.label)
    elif item.blank and not item.required:
        state = (_default(item) or one_line(item.mode.label)) if noun == "item" else "not set"
    else:
        state = counted(item.size, noun) if noun == "item" else f"{item.size:,} set"
    sign = "" if item.parent is None else "▾ " if item.is_open else "▸ "
    return Content.styled(sign + state, FAINT)


def own_leaf(item: Field, marks: Marks) -> Leaf | None:
    """The leaf whose text is exactly what the field shows."""
    leaves = marks.leaves.get(item, [])
    return leaves[0] if len(leaves) == 1 and leaves[0].text == item.text else None


def cell(row: FormRow, width: int, marks: Marks) -> Content:
    item = row.field
    if item.naming:
        return spelled(item.key or "")
    if item.mode.is_group:
        return _group(row)
    if item.mode.kind is InputKind.CHOICE:
        return _choice(item, width)
    if not item.text:
        return Content.styled(placeholder(item), FAINT)
    leaf = own_leaf(item, marks)
    return highlighted(leaf, width) if leaf else spelled(item.text[: width + 1])


def handle(row: FormRow, current: bool) -> Content:
    item = row.field
    has_menu = current or item.mode.kind is InputKind.CHOICE or len(item.modes) > 2
    sign = " " if row.adds else "×" if item.removable else "▾" if has_menu else " "
    return Content.styled(f" {sign} ", "$text-primary" if current else FAINT)


def about(row: FormRow, current: bool, width: int) -> str:
    """Whatever the cell has no room for, the description, and the current row's limits."""
    item = row.field
    if item.removable and item.key is None:
        return ""
    facts = [] if _shows_default(item) else [_default(item)]
    rules = limits(item.mode.branches) if current else []
    facts += ["enter adds a line"] * (current and row.typed and "\n" in item.text)
    if item.text and not row.typed:
        facts.append(counted(len(item.text), "character") + ", enter edits" * current)
    if item.removable and item.parent and not item.parent.can_add:
        facts.append("not in the schema")
    room = min(width * 8, 600) if current else width - len(", ".join(facts)) - 3
    description = sentences(item.shape.description, room) if item.parent else ""
    parts = [", ".join(filter(None, words)) for words in (facts, [description], rules)]
    return " · ".join(filter(None, parts))
