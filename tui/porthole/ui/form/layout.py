"""Lay a form out as lines. A row's own line is drawn only when it comes into view."""

from collections.abc import Iterator
from typing import NamedTuple

from textual.content import Content

from porthole.models.verdicts import Leaf
from porthole.text import counted, one_line
from porthole.ui.form import field_row
from porthole.ui.form.field_row import FormColumns, FormRow, Marks
from porthole.ui.form.fields import Field
from porthole.ui.rows import wrapped
from porthole.ui.verdicts import (
    COLOURS,
    FAINT,
    FLAG_STYLE,
    MUTED,
    flag_notes,
    highlighted,
    source_notes,
    verdict_badge,
    verdict_phrase,
    worst,
)

MAX_NOTES = 3
MAX_WRAPPED = 12
MAX_LOOSE_LEAVES = 40
_NONE = "No arguments."

# Text and style: cheaper than Content, for the thousands that a long list may have.
Note = Content | tuple[str, str]


class Line(NamedTuple):
    row: FormRow | None
    note: Note | None = None
    indent: int = 0


class Page:
    """A form's rows, and the lines that they and their notes take."""

    def __init__(self, root: Field, verdicts: bool) -> None:
        self.rows: list[FormRow] = []
        self.lines: list[Line] = []
        self.columns = FormColumns(0, 0, 0)
        self.cursor_line = 0
        self._root = root
        self._verdicts = verdicts
        self._label_width = self._width = 0
        self._in_place_of_rows = ""

    def list_rows(self, shown: bool) -> None:
        self.rows = list(_rows_of(self._root)) if shown else []
        self._label_width = max(map(field_row.label_width, self.rows), default=0)
        self._in_place_of_rows = "" if self.rows else _NONE if shown else "Arguments"

    def set_width(self, width: int) -> None:
        self._width = width
        self.columns = field_row.columns(self._label_width, width, self._verdicts)

    def arrange(self, row: FormRow, focused: bool, marks: Marks, offer: str, height: int) -> None:
        """Lay the lines out around the cursor's row, whose text is `height` lines high.

        `offer` is a line of suggestions for it.
        """
        width = self._width
        self.lines = list(_head(marks, width)) if self._verdicts and self.rows else []
        self.lines += _lines_of(self.rows, row if focused else None, marks, self.columns, width)
        self.cursor_line = self.lines.index(Line(row)) if self.rows else 0
        under = [Line(row, Content())] * (height - 1)
        if focused and offer:
            note = Content.styled(one_line(offer), "$text-primary")
            under.append(Line(row, note, self.columns.label))
        self.lines[self.cursor_line + 1 : self.cursor_line + 1] = under
        self.lines += _foot(self._root, marks, width, no_rows=self._in_place_of_rows)

    def height_of(self, row: FormRow) -> int:
        """The lines of the cursor's row, with its notes."""
        return sum(line.row == row for line in self.lines[self.cursor_line :][:30])

    def shows_every_flag(self, marks: Marks, seen: range) -> bool:
        """Whether each flag has its note on one of these lines."""
        notes = (line.note for line in self.lines[seen.start : seen.stop] if line.note)
        # Without spaces, a note reads the same wherever it was wrapped.
        shown = "".join(word for note in notes for word in as_content(note).plain.split())
        flags = flag_notes(leaf for leaves in marks.leaves.values() for leaf in leaves)
        return all("".join(one_line(flag, 700).split()) in shown for flag in flags)

    def drawn(self, y: int, current: FormRow | None, marks: Marks) -> Content:
        row, note, indent = self.lines[y] if y < len(self.lines) else Line(None)
        if note is not None:
            return as_content(note).pad_left(indent)
        if row is None:
            return Content()
        columns = self.columns
        cell = field_row.cell(row, columns.cell, marks)
        cell = cell.truncate(columns.cell, ellipsis=True, pad=True)
        tint = "on $error 20%" if row.field in marks.problems else "on $foreground 8%"
        return Content.assemble(
            field_row.label(row, columns.label, row == current),
            cell if row.field.mode.is_group else cell.stylize_before(tint),
            field_row.handle(row, row == current),
            field_row.verdict(row, columns.verdict, marks),
        )


def as_content(note: Note) -> Content:
    return note if isinstance(note, Content) else Content.styled(one_line(note[0], 700), note[1])


def _rows_of(field: Field, number: int = 0) -> Iterator[FormRow]:
    row = FormRow(field, False, number)
    # The arguments as a whole need a row only to choose between forms.
    shown = field.parent is not None or len(field.modes) > 1
    if shown:
        yield row
    if field.is_open:
        for index, child in enumerate(field.children or ()):
            yield from _rows_of(child, index)
        if field.can_add and not (shown and row.invites):
            yield FormRow(field, True)


def _gate_notes(leaves: list[Leaf], width: int) -> Iterator[Note]:
    flags = flag_notes(leaves)
    yield from ((note, FLAG_STYLE) for note in flags[:MAX_NOTES])
    if len(flags) > MAX_NOTES:
        yield f"⚑ and {len(flags) - MAX_NOTES:,} more", FLAG_STYLE
    sources = dict.fromkeys(note for leaf in leaves for note in source_notes(leaf))
    yield from ((note, "$text-warning") for note in list(sources)[:MAX_NOTES])
    for leaf in [leaf for leaf in leaves if leaf.original is not None][:MAX_NOTES]:
        yield Content.assemble(("↻ sent as ", MUTED), highlighted(leaf, max(width - 10, 10)))


def _notes(
    row: FormRow, marks: Marks, columns: FormColumns, width: int, current: bool
) -> Iterator[Note]:
    field = row.field
    if field.parent is None:
        return
    if problem := marks.problems.get(field):
        yield f"✗ {problem}", "bold $text-error"
    leaves = marks.leaves.get(field, []) if not (field.is_open and field.children) else []
    if marks.stands_out(leaves) and (current or not field.removable):
        leaf = worst(leaves)
        if leaf.to and len(leaf.phrase) > columns.verdict:
            yield leaf.phrase, COLOURS[leaf.verdict]
    if noted := [leaf for leaf in leaves if leaf.flags or leaf.note or leaf.original is not None]:
        yield from _gate_notes(noted, width)
    about = field_row.about(row, current, width)
    if current and field_row.label_width(row) > columns.label:
        about = f"{field.key}: {about}" if about else field.key or ""
    if about:
        yield about, MUTED if current else FAINT


def _lines_of(
    rows: list[FormRow], current: FormRow | None, marks: Marks, columns: FormColumns, width: int
) -> Iterator[Line]:
    """Each row's line and its notes. Only the current row's notes wrap."""
    for row in rows:
        yield Line(row)
        if row.adds:
            continue
        indent = columns.label if width >= 70 else min(2 * row.field.depth, columns.label)
        for note in _notes(row, marks, columns, width - indent, row == current):
            if row != current:
                yield Line(row, note, indent)
                continue
            pieces = wrapped(as_content(note), max(width - indent, 8), MAX_WRAPPED)
            yield from (Line(row, piece, indent) for piece in pieces)


def _head(marks: Marks, width: int) -> Iterator[Line]:
    """The verdict that the fields share."""
    if marks.pending:
        yield Line(None, ("… checking", FAINT))
    elif marks.shared:
        line = Content.assemble((f"{marks.shared_by}  ", MUTED), marks.shared)
        yield from (Line(None, piece) for piece in line.wrap(max(width, 8)))


def _foot(root: Field, marks: Marks, width: int, *, no_rows: str) -> Iterator[Line]:
    """What belongs to no row: a template's whole URI, say, or everything in the JSON view."""
    notes: list[Note] = []
    if problem := marks.problems.get(root):
        notes += [(f"✗ {line}", "bold $text-error") for line in problem.split("\n")]
    if marks.notice:
        notes.append((f"✗ {marks.notice}", "$text-error"))
    leaves = sorted(marks.leaves.get(root, []), key=lambda leaf: not leaf.flags)
    if no_rows and not leaves and not problem:
        badge = verdict_badge(marks.overall) if marks.overall and no_rows != _NONE else ""
        notes.append(Content.assemble((f"{no_rows}  ", MUTED), badge))
    for leaf in leaves[:MAX_LOOSE_LEAVES]:
        path = one_line(leaf.path, 40)
        phrase = verdict_phrase(leaf)
        value = highlighted(leaf, max(width - len(path) - 15, 20))
        notes.append(Content.assemble((f"{path} ", MUTED), value, "  ", phrase))
        notes += _gate_notes([leaf], width)
    if len(leaves) > MAX_LOOSE_LEAVES:
        notes.append((f"and {counted(len(leaves) - MAX_LOOSE_LEAVES, 'other value')}", MUTED))
    for note in notes:
        yield from (Line(None, piece) for piece in as_content(note).wrap(max(width, 8)))
