"""Say what can leave under this configuration, and declare a file or folder private."""

import asyncio
import os
from pathlib import Path

from textual.app import ComposeResult
from textual.content import Content
from textual.widgets import Input, Static

from porthole.errors import PortholeError, UsageError
from porthole.models.plain import JsonObject
from porthole.text import one_line
from porthole.ui.dialog import Dialog, choices, labelled
from porthole.workspace.workspace import Workspace

NOTICE_SECONDS = 20


class PrivateDataScreen(Dialog[bool]):
    """Returns True once it has saved an entry."""

    HELP = """A server that can read a private file is private, and its results are held. From every
    other server the file is hidden. The values in its id columns are masked."""
    DEFAULT_CSS = """
    PrivateDataScreen { #box { width: 96; } Label { width: 16; } #statement { margin: 1 0; } }
    """

    def __init__(self, workspace: Workspace) -> None:
        super().__init__("Private data, and what can leave", "Make private", "Close")
        self._workspace = workspace
        self._path = Input(placeholder="data", compact=True)
        self._ids = Input(placeholder="mrn, name (empty: Porthole proposes them)", compact=True)
        self._to_model = choices("if you release it", "never")
        self._columns = choices("no", "yes")
        self._statement = Static("Probing the servers…", id="statement")

    def body(self) -> ComposeResult:
        yield labelled("File or folder", self._path)
        yield labelled("Id columns", self._ids)
        yield labelled("To the model", self._to_model)
        yield labelled("Share columns", self._columns)
        yield self._statement

    def on_mount(self) -> None:
        self.run_worker(self._show_statement())

    async def _show_statement(self) -> None:
        try:
            statement = await self._workspace.statement()
            sections = await asyncio.to_thread(list, statement.sections())
        except PortholeError as error:
            sections = []
            self.complain(str(error))
        parts = (
            Content.assemble((one_line(title, 4000), "bold"), "\n", one_line(" ".join(said), 4000))
            for title, said in sections
        )
        self._statement.update(Content("\n\n").join(parts))

    async def accept(self) -> None:
        if not (path := self._path.value.strip()):
            raise UsageError("Name a file or a folder.")
        entry: JsonObject = {
            "path": str(Path(os.path.expanduser(path)).absolute()),
            "to_model": "never" if self._to_model.pressed_index == 1 else None,
            "ids": [name.strip() for name in self._ids.value.split(",") if name.strip()],
            "share_columns": self._columns.pressed_index == 1,
        }
        entry = {key: it for key, it in entry.items() if it}
        await self._workspace.declare_private(entry)
        if not self._ids.value.strip():
            ids = ", ".join(entry.get("ids", ()))
            said = f"Its id columns are: {ids}." if ids else "No id column is set."
            self.app.notify(f"{said} To choose others, declare it again.", timeout=NOTICE_SECONDS)
        self.dismiss(True)
