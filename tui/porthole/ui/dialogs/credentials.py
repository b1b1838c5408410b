"""Get what a server needs to let the user in: a sign-in, or a value that its entry asks for."""

import asyncio

from textual.app import ComposeResult
from textual.content import Content
from textual.widgets import Input

from porthole.connections.connection import Connection
from porthole.errors import MissingInput, PortholeError
from porthole.text import visible
from porthole.ui.desktop import open_in_browser
from porthole.ui.dialog import Dialog, paragraph
from porthole.ui.verdicts import FAINT
from porthole.workspace.workspace import Workspace


class SignInScreen(Dialog[None]):
    """OAuth, on a machine with or without a browser."""

    HELP = "Closing this dialog cancels the sign-in."

    def __init__(self, connection: Connection) -> None:
        super().__init__(f"Sign in to {connection.server.name}", "Copy the address")
        self._connection = connection
        self._url = ""
        self._address = paragraph("Asking the server where to sign in…", FAINT)
        self._field = Input(placeholder="http://127.0.0.1:…/callback?code=…", compact=True)
        self._pasted: asyncio.Queue[str] = asyncio.Queue()

    def body(self) -> ComposeResult:
        yield self._address
        yield paragraph("With a browser on another machine, paste the address it ends at:")
        yield self._field

    def on_mount(self) -> None:
        self.accept_button.disabled = True
        self.run_worker(self._sign_in())

    async def _sign_in(self) -> None:
        try:
            await self._connection.login(self._open, self._pasted.get)
        except PortholeError as error:
            self._address.update("The sign-in failed.")
            self.complain(str(error))
        else:
            self.notify(f"Signed in to {self._connection.server.name}.")
            self.dismiss()

    async def _open(self, url: str) -> None:
        self._url = url
        self._address.update(Content.assemble("Open this address:\n", (visible(url), "$accent")))
        self.accept_button.disabled = False
        await open_in_browser(url)

    def on_input_submitted(self, event: Input.Submitted) -> None:  # type: ignore[override]
        event.prevent_default()
        if event.value.strip():
            self._pasted.put_nowait(event.value.strip())
            self._field.clear()

    async def accept(self) -> None:
        self.app.copy_to_clipboard(self._url)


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
