"""Ask where to save something. An existing file is replaced only after a second yes."""

import asyncio
import re
from pathlib import Path

from textual.app import ComposeResult
from textual.widgets import Button, Input

from porthole.text import counted, visible
from porthole.ui.dialogs.dialog import Dialog, paragraph
from porthole.ui.verdicts import FAINT


def plain_name(suggested: str) -> str:
    """A file name with no folder or odd character in it. A server may have chosen `suggested`."""
    return re.sub(r"[^\w.-]+", "_", suggested).lstrip(".-_")[-100:] or "saved"


def free_name(suggested: str) -> str:
    """A plain name that no file in the working folder has."""
    name = Path(plain_name(suggested))
    candidate, number = name, 1
    while candidate.exists():
        number += 1
        candidate = name.with_stem(f"{name.stem}-{number}")
    return str(candidate)


def write(path: Path, data: bytes, replace: bool) -> None:
    with path.open("wb" if replace else "xb") as file:
        file.write(data)


class SaveScreen(Dialog[Path]):
    HELP = "Type a file name or a path, and press Enter."

    def __init__(self, data: bytes, suggested_name: str, reason: str = "") -> None:
        super().__init__("Save to a file", "Save")
        self._data = data
        self._reason = reason
        self._field = Input(free_name(suggested_name), compact=True)
        self._warned_of: Path | None = None

    def body(self) -> ComposeResult:
        if self._reason:
            yield paragraph(self._reason, "$text-warning")
        yield paragraph(f"{counted(len(self._data), 'byte')}, in {Path.cwd()}", FAINT)
        yield self._field

    def on_input_changed(self) -> None:
        self._warn_of(None)

    def _warn_of(self, path: Path | None) -> None:
        self._warned_of = path
        self.query_one("#accept", Button).label = "Replace" if path else "Save"
        self.complain(f"{path.name} exists. Replace it, or type another name." if path else "")

    async def accept(self) -> None:
        try:
            path = Path(self._field.value.strip()).expanduser().absolute()
            if path.is_dir():
                self.complain("That is a folder. Add a file name.")
                return
            await asyncio.to_thread(write, path, self._data, path == self._warned_of)
        except FileExistsError:
            self._warn_of(path)
        except (OSError, ValueError, RuntimeError) as error:
            self.complain(f"Not saved: {getattr(error, 'strerror', None) or error}")
        else:
            self.app.notify(visible(f"Saved {path}"), markup=False)
            self.dismiss(path)
