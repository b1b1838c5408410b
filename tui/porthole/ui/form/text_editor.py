"""Text of several lines: in a box, or in the user's own editor."""

import subprocess
import tempfile
from pathlib import Path
from typing import Any, ClassVar

from rich.text import Text
from textual.app import App, ComposeResult, SuspendNotSupported
from textual.binding import BindingType
from textual.geometry import Region, Size
from textual.strip import Strip
from textual.widgets import TextArea

from porthole.errors import UsageError
from porthole.text import counted, has_hidden, visible
from porthole.ui.dialog import Dialog
from porthole.ui.keys import action
from porthole.ui.textual_internals import has_styles

# Past these, a text area takes too long over each key.
MAX_CHARACTERS = 60_000
MAX_LINE = 10_000


def run_editor(app: App[Any], text: str, suffix: str) -> str:
    """The text as edited. Nothing else runs meanwhile, so no reload can take the form away."""
    from porthole.ui.desktop import editor_command

    command = editor_command()
    with tempfile.TemporaryDirectory(prefix="porthole-") as folder:
        path = Path(folder, f"arguments{suffix}")
        try:
            path.write_bytes(text.encode(errors="surrogatepass"))
            failure = _suspend_for(app, [*command, str(path)])
            edited = path.read_bytes().decode("utf-8-sig", errors="surrogatepass")
        except (OSError, ValueError, SuspendNotSupported) as error:
            failure = str(error)
    if failure:
        raise UsageError(f'The editor "{command[0]}" failed, so nothing changed: {failure}')
    # Most editors end the last line by themselves.
    return edited if text.endswith("\n") else edited.removesuffix("\n")


def _suspend_for(app: App[Any], command: list[str]) -> str:
    # An exception that left `suspend` would leave the screen suspended.
    with app.suspend():
        try:
            status = subprocess.call(command)
        except OSError as error:
            return error.strerror or str(error)
    return f"exit status {status}" if status else ""


class CompactTextArea(TextArea):
    def __init__(self) -> None:
        super().__init__(compact=True, highlight_cursor_line=False)

    def render_lines(self, crop: Region) -> list[Strip]:
        # Under a dialog, one that was just removed is drawn once more, without its styles.
        if not self.is_attached or not has_styles(self):
            return [Strip.blank(crop.width, self.rich_style)] * crop.height
        return super().render_lines(crop)


class TextBox(CompactTextArea):
    """`whole` is the value. One that is too long for the box is shown in part, and read-only."""

    DEFAULT_CSS = """
    TextBox.-textual-compact {
        height: auto; min-height: 3;
        background: $foreground 6%; scrollbar-size-vertical: 1;
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        action("text.editor", "ctrl+e", "external", "Editor", "Edit in $VISUAL or $EDITOR", True)
    ]

    def __init__(self, text: str, *, is_json: bool) -> None:
        super().__init__()
        self._suffix = ".json" if is_json else ".txt"
        self.whole = text

    @property
    def whole(self) -> str:
        # Loading makes all line ends alike, which only an edit may do to the value.
        return self._given if self.text == self._shown else self.text

    @whole.setter
    def whole(self, text: str) -> None:
        self._given = text
        too_long = len(text) > MAX_CHARACTERS or max(map(len, text.split("\n"))) > MAX_LINE
        self.read_only = too_long
        if too_long:
            size = counted(len(text), "character")
            text = f"{size}: too long to edit here. Press ctrl+e for your editor.\n\n{text[:2000]}…"
        self.load_text(text)
        self._shown = self.text

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        # Those keys belong to the screen.
        return action not in ("select_line", "select_all")

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        # A parent of automatic height would not heed `max-height`.
        return min(self.virtual_size.height, viewport.height // 3)

    def get_line(self, line_index: int) -> Text:
        line = super().get_line(line_index)
        if has_hidden(line.plain):
            line.plain = "".join("�" if has_hidden(char) else char for char in line.plain)
        return line

    def action_external(self) -> None:
        try:
            self.whole = run_editor(self.app, self.whole, self._suffix)
        except UsageError as error:
            self.notify(visible(str(error)), severity="error", markup=False)


class TextScreen(Dialog[str]):
    HELP = "Enter starts a new line. A hidden character shows as �, and is kept."
    AUTO_FOCUS = "TextBox"
    DEFAULT_CSS = "TextScreen TextBox.-textual-compact { height: 55vh; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        action("text.keep", "ctrl+s", "accept", "Keep", "Put the text in the field", True)
    ]

    def __init__(self, title: str, text: str, *, is_json: bool) -> None:
        super().__init__(title, "Keep ^s")
        self._box = TextBox(text, is_json=is_json)

    def body(self) -> ComposeResult:
        yield self._box

    async def accept(self) -> None:
        self.dismiss(self._box.whole)
