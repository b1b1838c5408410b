"""Lay a form out as lines. A row's own line is drawn only when it comes into view."""

from collections.abc import Iterator
from typing import NamedTuple

from textual.content import Content

from porthole.models.verdicts import Leaf
from porthole.text import counted, one_line
from porthole.ui.form import field_row
from porthole.ui.form.field_row import FormRow, Marks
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
)

BADGE_WIDTH = 11
HANDLE_WIDTH = 3
MAX_NOTES = 3
MAX_WRAPPED = 12
MAX_LOOSE_LEAVES = 40

# Text and style: cheaper than Content, for the thousands that a long list may have.
Note = Content | tuple[str, str]


class Line(NamedTuple):
    row: FormRow | None
    note: Note | None = None
    indent: int = 0


class Page:
    """A form's rows, and the lines that they and their notes take."""

    def __init__(self, root: Field, verdicts: bool) -> None:
        self.marks = Marks()
        # False while the JSON view has the values.
        self.shows_rows = True
        self.rows: list[FormRow] = []
        self.lines: list[Line] = []
        self.cursor_line = 0
        # The widths of the columns, and of the whole.
        self.label = self.cell = self._verdict = self._width = self._longest_label = 0
        self._root, self._verdicts = root, verdicts

    def list_rows(self) -> None:
        self.rows = list(_rows_of(self._root)) if self.shows_rows else []
        self._longest_label = max(map(field_row.label_width, self.rows), default=0)

    def set_width(self, width: int) -> None:
        self._width = width
        self.label = min(max(self._longest_label, 8), max(width // 3, 8), 32)
        rest = width - self.label - HANDLE_WIDTH
        self.cell = max(rest - BADGE_WIDTH * self._verdicts, 6)
        self._verdict = max(rest - self.cell, 0)

    def arrange(self, row: FormRow, focused: bool, offer: str, height: int) -> None:
        """Lay the lines out around the cursor's row, whose text is `height` lines high.

        `offer` is a line of suggestions for it.
        """
        self.lines = self._loose(self._head()) if self._verdicts and self.rows else []
        self.cursor_line = 0
        for each in self.rows:
            self.lines.append(Line(each))
            if each == row:
                self.cursor_line = len(self.lines) - 1
                self.lines += [Line(row, Content())] * (height - 1)
                if focused and offer:
                    self.lines.append(Line(row, (one_line(offer), "$text-primary"), self.label))
            if each.field.parent and not each.adds:
                self.lines += self._under(each, focused and each == row)
        self.lines += self._loose(self._foot())

    def height_of(self, row: FormRow) -> int:
        """The lines of the cursor's row, with its notes."""
        return sum(line.row == row for line in self.lines[self.cursor_line :][:30])

    def shows_every_flag(self, seen: range) -> bool:
        """Whether each flag has its note on one of these lines."""
        notes = (line.note for line in self.lines[seen.start : seen.stop] if line.note)
        # Without spaces, a note reads the same wherever it was wrapped.
        shown = "".join(word for note in notes for word in as_content(note).plain.split())
        flags = flag_notes(leaf for leaves in self.marks.leaves.values() for leaf in leaves)
        return all("".join(one_line(flag, 700).split()) in shown for flag in flags)

    def drawn(self, y: int, current: FormRow | None) -> Content:
        row, note, indent = self.lines[y] if y < len(self.lines) else Line(None)
        if row is None or note is not None:
            return as_content(note or Content()).pad_left(indent)
        cell = field_row.cell(row, self.cell, self.marks)
        cell = cell.truncate(self.cell, ellipsis=True, pad=True)
        tint = "on $error 20%" if row.field in self.marks.problems else "on $foreground 8%"
        return Content.assemble(
            field_row.label(row, self.label, row == current),
            cell if row.field.mode.is_group else cell.stylize_before(tint),
            field_row.handle(row, row == current),
            self._verdict_of(row.field) if row.field.parent and not row.adds else "",
        )

    def _verdict_of(self, field: Field) -> Content:
        if leaf := self.marks.odd_leaf(field):
            phrase = verdict_phrase(leaf)
            return phrase if len(phrase) <= self._verdict else verdict_badge(leaf.verdict)
        is_flagged = any(leaf.flags for leaf in self.marks.shown_leaves(field))
        return Content.styled("⚑ flagged" * is_flagged, FLAG_STYLE)

    def _under(self, row: FormRow, current: bool) -> Iterator[Line]:
        """A row's notes. Only the current row's wrap."""
        indent = self.label if self._width >= 70 else min(2 * row.field.depth, self.label)
        width = self._width - indent
        for note in self._notes(row, width, current):
            pieces = wrapped(as_content(note), max(width, 8), MAX_WRAPPED) if current else [note]
            yield from (Line(row, piece, indent) for piece in pieces)

    def _notes(self, row: FormRow, width: int, current: bool) -> Iterator[Note]:
        field, marks = row.field, self.marks
        if problem := marks.problems.get(field):
            yield f"✗ {problem}", "bold $text-error"
        odd = marks.odd_leaf(field) if current or not field.removable else None
        if odd and odd.to and len(odd.phrase) > self._verdict:
            yield odd.phrase, COLOURS[odd.verdict]
        leaves = marks.shown_leaves(field)
        if noted := [it for it in leaves if it.flags or it.note or it.original is not None]:
            yield from _gate_notes(noted, width)
        about = field_row.about(row, current, width)
        if current and field_row.label_width(row) > self.label:
            about = f"{field.key}: {about}" if about else field.key or ""
        if about:
            yield about, MUTED if current else FAINT

    def _loose(self, notes: Iterator[Note]) -> list[Line]:
        width = max(self._width, 8)
        return [Line(None, piece) for note in notes for piece in as_content(note).wrap(width)]

    def _head(self) -> Iterator[Note]:
        """The verdict that the fields share."""
        if self.marks.pending:
            yield "… checking", FAINT
        elif self.marks.shared:
            yield Content.assemble((f"{self.marks.shared_by}  ", MUTED), self.marks.shared)

    def _foot(self) -> Iterator[Note]:
        """What belongs to no row: a template's whole URI, say, or everything in the JSON view."""
        marks = self.marks
        if problem := marks.problems.get(self._root):
            yield from ((f"✗ {line}", "bold $text-error") for line in problem.split("\n"))
        if marks.notice:
            yield f"✗ {marks.notice}", "$text-error"
        leaves = sorted(marks.leaves.get(self._root, []), key=lambda leaf: not leaf.flags)
        if not (self.rows or leaves or problem):
            words = "No arguments.  " if self.shows_rows else "Arguments  "
            badge = verdict_badge(marks.overall) if marks.overall and not self.shows_rows else ""
            yield Content.assemble((words, MUTED), badge)
        for leaf in leaves[:MAX_LOOSE_LEAVES]:
            path = one_line(leaf.path, 40)
            value = highlighted(leaf, max(self._width - len(path) - 15, 20))
            yield Content.assemble((f"{path} ", MUTED), value, "  ", verdict_phrase(leaf))
            yield from _gate_notes([leaf], self._width)
        if len(leaves) > MAX_LOOSE_LEAVES:
            yield f"and {counted(len(leaves) - MAX_LOOSE_LEAVES, 'other value')}", MUTED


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
