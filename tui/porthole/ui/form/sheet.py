"""The rows of a form, edited by keyboard and mouse through one input that follows the cursor."""

from collections.abc import Callable
from functools import partial
from typing import ClassVar, Protocol

from rich.text import Text
from textual import events, on
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.content import Content
from textual.geometry import Region
from textual.strip import Strip
from textual.style import Style
from textual.widget import Widget
from textual.widgets.text_area import Edit, EditResult, Selection

from porthole.models.plain import Json
from porthole.schema.values import same
from porthole.text import one_line
from porthole.ui.form import field_row
from porthole.ui.form.draft import Draft, add_lines
from porthole.ui.form.field_row import FormRow
from porthole.ui.form.fields import UNSET, Field
from porthole.ui.form.input_modes import InputKind
from porthole.ui.form.layout import HANDLE_WIDTH, Page
from porthole.ui.form.popup import MenuItem, Popup, field_menu
from porthole.ui.form.text_editor import CompactTextArea, TextScreen
from porthole.ui.keys import action, key_for
from porthole.ui.verdicts import MATCH_STYLE, flagged_spans

MAX_DESCENT = 8


class Cell(CompactTextArea):
    """The form's one input. On a row that takes no text, it shows the value and passes keys up."""

    DEFAULT_CSS = """
    Cell.-textual-compact {
        position: absolute; padding: 0; scrollbar-size-vertical: 0;
        background: $foreground 8%;
        &:focus { background: $primary 25%; }
        &.-plain:blur { background: transparent; }
        & > .text-area--placeholder, & > .text-area--suggestion { color: $foreground 58%; }
    }
    """

    def __init__(self, sheet: "Sheet") -> None:
        self._sheet = sheet
        self.takes_text = False
        super().__init__()
        # `edit` tells the sheet at once, since the next key may be one that leaves the row.
        self.disable_messages(self.Changed)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "cut":
            # Moving to a row selects all its text, and the same key must still remove that row.
            return self.selected_text not in ("", self.text)
        if action == "cursor_up":
            return not self.navigator.is_first_wrapped_line(self.cursor_location)
        if action == "cursor_down":
            return not self.navigator.is_last_wrapped_line(self.cursor_location)
        theirs = ("scroll_", "page_", "cursor_page_", "select_", "undo", "redo")
        return not action.startswith(theirs) and (self.takes_text or action == "paste")

    def check_consume_key(self, key: str, character: str | None = None) -> bool:
        return super().check_consume_key(key, character) and (self.takes_text or key != "space")

    def on_key(self, event: events.Key) -> None:
        letter = event.character if event.is_printable and not self.takes_text else None
        if event.key == "enter" and self.document.line_count == 1:
            self._sheet.action_use()
        elif event.key in ("shift+enter", "alt+enter") and self.takes_text:
            self.replace("\n", *self.selection, maintain_selection_offset=False)
        elif not letter or self._sheet.start_typing(letter):
            return
        event.stop().prevent_default()

    def on_paste(self, event: events.Paste) -> None:
        event.stop().prevent_default()
        self._sheet.paste(event.text)

    def action_paste(self) -> None:
        self._sheet.paste(self.app.clipboard)

    def action_delete_to_start_of_line(self) -> None:
        """The whole line, however many rows it is wrapped to."""
        self.delete((self.cursor_location[0], 0), self.cursor_location)

    def edit(self, edit: Edit) -> EditResult:
        result = super().edit(edit)
        self.suggestion = self.suggestion if edit.text else ""
        self._sheet.typed(self.text)
        return result

    def watch_selection(self, selection: Selection) -> None:
        if selection.end != self.document.end:
            self.suggestion = ""

    @on(events.Focus)
    @on(events.Blur)
    def _redraw_sheet(self) -> None:
        self._sheet.redraw()

    def fit(self, width: int) -> int:
        """Take this width, and the height that the text needs. Returns that height."""
        # One column is for the cursor.
        self.wrapped_document.wrap(width - 1, self.indent_width)
        height = min(self.wrapped_document.height, max(self.app.size.height // 4, 3))
        self.styles.width, self.styles.height = width, height
        # The flags' highlights may have changed, and this drops the lines that were drawn.
        self.notify_style_update()
        self.refresh()
        return height

    def get_line(self, line_index: int) -> Text:
        line, start = super().get_line(line_index), self.document_offset((line_index, 0))
        field = self._sheet.row.field
        leaf = field_row.own_leaf(field, self._sheet.page.marks)
        for low, high in flagged_spans(leaf) if leaf and not field.naming else ():
            if high > start:
                style = self.visual_style + Style.parse(MATCH_STYLE)
                line.stylize(style.rich_style, max(low - start, 0), high - start)
        return line

    def document_offset(self, location: tuple[int, int]) -> int:
        return len(self.get_text_range((0, 0), location))

    def render_line(self, y: int) -> Strip:
        if self.takes_text and (self.has_focus or self.size.height > 1):
            return super().render_line(y)
        page = self._sheet.page
        face = field_row.cell(self._sheet.row, page.cell, page.marks)
        line = face.truncate(self.size.width, ellipsis=True, pad=True)
        return Strip(line.render_segments(self.visual_style), self.size.width)


class Owner(Protocol):
    def edited(self, field: Field) -> None: ...
    def moved(self) -> None: ...
    def entered(self) -> None: ...


class Sheet(Widget):
    """Draws a form's rows, edits the one under the cursor, and tells its owner."""

    ALLOW_SELECT = False
    DEFAULT_CSS = "Sheet { height: 1; }"
    BINDING_GROUP_TITLE = "Form"
    BINDINGS: ClassVar[list[BindingType]] = [
        action("field.next", "down,tab", "step(1)", "Next field", "Go to the next field"),
        action(
            "field.previous",
            "up,shift+tab",
            "step(-1)",
            "Previous field",
            "Go to the previous field",
        ),
        action("field.next-page", "pagedown", "leap(10)", "Next page", "Go ten fields down"),
        action("field.previous-page", "pageup", "leap(-10)", "Previous page", "Go ten fields up"),
        action("field.forward", "right", "turn(1)", "Next choice", "Next choice, or open a group"),
        action("field.back", "left", "turn(-1)", "Previous choice", "Last choice, or fold a group"),
        action("field.use", "enter", "use", "Use", "Submit; or choose, add or fold"),
        action(
            "field.menu", "ctrl+f", "menu", "Options", "Choose its type, null, empty or unset", True
        ),
        action(
            "field.remove",
            "ctrl+x,delete",
            "remove",
            "Remove",
            "Remove the item, or unset the field",
        ),
        action(
            "field.undo", "ctrl+z", "undo", "Undo", "Take back a removal or a change of type", True
        ),
        # Many terminals send shift+enter and alt+enter as Enter, which would make the call.
        action("field.expand", "f12", "expand", "Several lines", "Edit the text in a larger box"),
        action(
            "field.complete",
            "ctrl+space,ctrl+@",
            "complete",
            "Suggestions",
            "List earlier values, and the server's",
        ),
    ]

    def __init__(self, root: Field, owner: Owner, *, verdicts: bool) -> None:
        super().__init__()
        self.root, self._owner = root, owner
        self.page = Page(root, verdicts)
        self.cursor = 0
        self.suggestions: list[str] = []
        # Whether the server is being asked for them, and their list is to open when they come.
        self.is_asking = self.wants_suggestions = False
        # The arguments before the last edit, if that edit may have thrown something away.
        self.before: Json = None
        self.cell = Cell(self)

    def compose(self) -> ComposeResult:
        yield self.cell

    @property
    def rows(self) -> list[FormRow]:
        return self.page.rows

    @property
    def row(self) -> FormRow:
        return self.rows[self.cursor] if self.rows else FormRow(self.root)

    def on_mount(self) -> None:
        # Many tools wrap their arguments in one object. The cursor starts inside it.
        self.page.list_rows()
        fields = (row.field for row in self.rows)
        wraps = (field.required and field.is_open and field.children for field in fields)
        self.cursor = next((at for at, wrap in enumerate(wraps) if not wrap), 0)
        self.rebuild()

    def rebuild(self, field: Field | None = None, *, adds: bool = False) -> None:
        """List the rows again, with the cursor on this field if one is given."""
        for above in field.lineage() if field else ():
            if above is not field:
                above.open()
        self.page.list_rows()
        places = (at for at, row in enumerate(self.rows) if row[:2] == (field, adds))
        self.cursor = next(places, max(min(self.cursor, len(self.rows) - 1), 0))
        self._fill_cell()
        self.redraw()
        if field:
            self.call_after_refresh(self.reveal)

    def _fill_cell(self) -> None:
        field, cell = self.row.field, self.cell
        cell.takes_text, cell.suggestion = self.row.typed, ""
        cell.placeholder = Content(field_row.placeholder(field))
        cell.load_text((field.key or "" if field.naming else field.text) if self.row.typed else "")
        cell.move_cursor(cell.document.end)

    def on_resize(self) -> None:
        self.redraw()

    def redraw(self) -> None:
        page, offer = self.page, ""
        if self.suggestions:
            keys = "→ or " * bool(self.cell.suggestion) + key_for(self, "field.complete")
            offer = f"{keys} ▾ {' · '.join(self.suggestions[:20])}"
        page.set_width(self.size.width or 48)
        height = self.cell.fit(page.cell)
        page.arrange(self.row, self.cell.has_focus, offer, height)
        self.styles.height = max(len(page.lines), 1)
        self.cell.display = bool(self.rows)
        self.cell.styles.offset = (page.label, page.cursor_line)
        self.cell.set_class(self.row.field.mode.is_group, "-plain")
        self.refresh()

    def render_line(self, y: int) -> Strip:
        width, current = self.size.width, self.row if self.cell.has_focus else None
        text = self.page.drawn(y, current).truncate(width, ellipsis=True, pad=True)
        return Strip(text.render_segments(self.visual_style), width)

    def reveal(self) -> None:
        """Scroll whatever holds the form, so that the current row and its notes show."""
        holders = (node for node in self.ancestors if isinstance(node, Widget))
        holder = next((node for node in holders if node.allow_vertical_scroll), None)
        if holder is None:
            return
        # The first row brings the shared verdict above it into view too.
        first = self.page.cursor_line if self.cursor else 0
        height = self.page.cursor_line - first + self.page.height_of(self.row)
        top = self.region.y - holder.content_region.y + holder.scroll_offset.y + first
        region = Region(0, top, 1, min(height, holder.scrollable_content_region.height))
        holder.scroll_to_region(region, animate=False, x_axis=False, immediate=True)

    def shows_every_flag(self) -> bool:
        """Whether each flagged value has its flag on screen, and not scrolled away."""
        # A quick key can come before the form's first frame.
        if not self.is_on_screen:
            return False
        seen = self.screen.find_widget(self).visible_region.translate(-self.region.offset)
        return self.page.shows_every_flag(seen.line_range)

    def go_to(self, field: Field, *, adds: bool = False) -> None:
        left = self.row.field
        if left is not field and left.removable and left not in field.lineage():
            left.naming = False
            if left.blank and not left.key and left.parent and left in left.parent.open():
                left.parent.open().remove(left)
        self.suggestions = []
        self.rebuild(field, adds=adds)
        self._owner.moved()

    def action_step(self, step: int) -> None:
        field = self.row.field
        if field.naming and field.key and step == 1:
            field.naming = False
            self.rebuild(field)
        elif 0 <= self.cursor + step < len(self.rows):
            row = self.rows[self.cursor + step]
            self.go_to(row.field, adds=row.adds)
            self.cell.select_all()
        elif step == 1:
            self.screen.focus_next()
        elif step == -1:
            self.screen.focus_previous()

    def action_leap(self, rows: int) -> None:
        """Unlike a step, this stays in the form."""
        self.action_step(max(min(rows, len(self.rows) - 1 - self.cursor), -self.cursor))

    def edit_with_undo(self, field: Field, edit: Callable[[], object]) -> None:
        """Make an edit that can be undone."""
        before = Draft(self.root).value
        edit()
        self.changed(field)
        self.before = before
        self.refresh_bindings()

    def action_undo(self) -> None:
        self.root.fill(self.before)
        self.changed(self.root)

    def changed(self, field: Field) -> None:
        """Redraw and report an edit other than typing."""
        self.rebuild(field if field.parent is None or field in field.parent.open() else None)
        self._owner.edited(field)

    def typed(self, text: str) -> None:
        if self.rows:
            self.row.field.write(text)
            self.cell.placeholder = Content(field_row.placeholder(self.row.field))
            self._owner.edited(self.row.field)
            if not self.row.typed:
                self.rebuild()
            elif self.cell.wrapped_document.height != self.cell.size.height:
                self.redraw()

    def start_typing(self, character: str) -> bool:
        """Act on a letter on a row without text. Returns whether the letter can now be typed."""
        field = self.row.field
        if field.mode.choices == [None] and field.mode is not field.modes[0]:
            field.switch(field.modes[0])
            self.changed(field)
            return self.row.typed
        if field.mode.kind is InputKind.CHOICE:
            self._step_choice(1, "" if character == " " else character)
        elif character == " ":
            self.action_use()
        elif field.mode.is_group:
            self._enter_group()
            is_value = not self.row.field.mode.is_group
            return self.row.typed or (is_value and self.start_typing(character))
        return False

    def _enter_group(self) -> None:
        """Go down to the group's first value, or to a new one."""
        for _ in range(MAX_DESCENT):
            row, field = self.row, self.row.field
            if not field.mode.is_group or field.naming:
                return
            children = field.open()
            grows = row.invites or (field.can_add and all(child.removable for child in children))
            self.go_to(field.add() if grows else children[0] if children else field)
            self._owner.edited(field)

    def paste(self, text: str) -> None:
        """Insert text. Several lines become several items in a list, and one text elsewhere."""
        if self.row.field.mode.is_group:
            self._enter_group()
        field, cell = self.row.field, self.cell
        if not (field.mode.is_typed or field.naming):
            return
        text = text.replace("\r\n", "\n").replace("\r", "\n")
        lines = [line for line in text.split("\n") if line.strip()]
        group = field.parent
        if field.naming or len(lines) == 1:
            text = " ".join(lines)
        elif group and field.key is None and field.removable and field.blank:
            self.edit_with_undo(group, partial(add_lines, group, lines))
            self.rebuild(group, adds=group.is_open)
            return
        selected = sorted(map(cell.document_offset, cell.selection))
        start, end = selected if self.row.typed else (len(field.text),) * 2
        before = field.key or "" if field.naming else field.text
        field.write(before[:start] + text + before[end:])
        self.changed(field)
        *above, last = cell.text[: start + len(text)].split("\n")
        cell.move_cursor((len(above), len(last)))

    def _step_choice(self, step: int, initial: str = "") -> None:
        field = self.row.field
        ring = [*field.mode.choices, *([] if field.required else [UNSET])]
        at = field.position if field.position >= 0 else -1 if step > 0 or not field.required else 0
        for distance in range(1, len(ring) + 1):
            choice = ring[(at + step * distance) % len(ring)]
            label = "" if choice is UNSET else field_row.choice_label(field, choice)
            if label.lower().lstrip('"').startswith(initial.lower()):
                field.choose(choice)
                self.changed(field)
                return

    def action_turn(self, step: int) -> None:
        field = self.row.field
        if field.mode.kind is InputKind.CHOICE:
            self._step_choice(step)
        elif field.mode.is_group and field.parent and field.is_open != (step > 0):
            field.is_open = False
            for child in field.open() if step > 0 else ():
                if not child.removable:
                    child.unfold()
            self.changed(field)

    def action_use(self) -> None:
        row, field = self.row, self.row.field
        if field.naming or (row.typed and field.removable):
            self.action_step(1)
        elif row.typed:
            self._owner.entered()
        elif row.invites:
            self.go_to(child := field.add())
            self._owner.edited(child)
        elif field.mode.is_group and field.parent:
            self.action_turn(-1 if field.is_open else 1)
        elif field.mode.is_typed:
            self.action_expand()
        else:
            self.action_menu()

    def action_menu(self) -> None:
        self._offer(field_menu(self.row.field, self.action_expand))

    def action_complete(self) -> None:
        self.wants_suggestions = self.is_asking
        if not self.is_asking:
            write = self.row.field.write
            self._offer([MenuItem(one_line(it), partial(write, it)) for it in self.suggestions])

    def _offer(self, options: list[MenuItem]) -> None:
        if options:
            edit = partial(self.edit_with_undo, self.row.field)
            self.app.push_screen(Popup(options, self.cell.region), lambda it: it and edit(it))

    def action_expand(self) -> None:
        field = self.row.field

        def done(text: str | None) -> None:
            if text is not None and text != field.text:
                field.write(text)
                self.changed(field)

        title, is_json = field_row.name(self.row), field.mode.kind is InputKind.JSON
        self.app.push_screen(TextScreen(title, field.text, is_json=is_json), done)

    def action_remove(self) -> None:
        field = self.row.field
        if field.parent and not self.row.adds:
            self.edit_with_undo(field, field.remove)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "undo":
            return self.before is not None
        if action == "expand":
            return self.row.field.mode.is_typed
        return action != "complete" or self.is_asking or bool(self.suggestions)

    def on_click(self, event: events.Click) -> None:
        x, y = event.screen_offset - self.region.offset
        if not 0 <= y < len(self.page.lines) or (row := self.page.lines[y].row) is None:
            return
        on_row = self.page.lines[y].note is None
        offered = bool(self.suggestions) and y == self.page.cursor_line + self.cell.size.height
        self.screen.set_focus(self.cell, scroll_visible=False)
        if row != self.row:
            self.go_to(row.field, adds=row.adds)
        if self.row.field is not row.field:
            return
        if offered:
            self.action_complete()
        elif on_row and x < self.page.label + self.page.cell + HANDLE_WIDTH:
            self._click(row, x - self.page.label)

    def _click(self, row: FormRow, x: int) -> None:
        field = row.field
        if x >= self.page.cell and not row.adds:
            self.action_remove() if field.removable else self.action_menu()
        elif buttons := field_row.radio(field, self.page.cell) if x >= 0 else []:
            for choice, text in buttons:
                if 0 <= x < len(text) + 2:
                    unsets = same(choice, field.held) and not field.required
                    field.choose(UNSET if unsets else choice)
                    self.changed(field)
                x -= len(text) + 2
        elif not row.typed and (x >= 0 or field.mode.is_group):
            self.action_use()
