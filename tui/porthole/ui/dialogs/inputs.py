"""Ask for the value of a `${input:KEY}` in a server's entry."""

from textual.app import ComposeResult
from textual.widgets import Input

from porthole.connections.connection import Connection
from porthole.errors import MissingInput
from porthole.ui.dialog import Dialog, paragraph
from porthole.ui.verdicts import FAINT
from porthole.workspace.workspace import Workspace


class InputScreen(Dialog[None]):
    def __init__(self, workspace: Workspace, connection: Connection, key: str) -> None:
        super().__init__(f"{connection.server.name} needs a value", "Start")
        self._workspace = workspace
        self._key = key
        self._field = Input(password=True, compact=True)

    def body(self) -> ComposeResult:
        yield paragraph(f'Its entry asks for "{self._key}".')
        yield self._field
        yield paragraph("It is kept until Porthole ends, and is never saved.", FAINT)

    async def accept(self) -> None:
        self._workspace.supply_input(self._key, self._field.value)
        for connection in self._workspace.connections.values():
            if isinstance(connection.failure, MissingInput) and connection.failure.key == self._key:
                connection.start()
        self.dismiss()
