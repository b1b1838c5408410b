"""Show what the working folder's files would run, and trust exactly the text that was shown."""

from textual import on
from textual.app import ComposeResult
from textual.widgets import Button

from porthole.config.files import read_text
from porthole.config.layers import effects
from porthole.config.trust import trust_text
from porthole.ui.dialog import Dialog, paragraph
from porthole.ui.viewer.text_view import TextView
from porthole.workspace.workspace import Workspace


class TrustScreen(Dialog[bool]):
    HELP = "Trust covers this exact content in this folder. After any change you are asked again."
    DEFAULT_CSS = "TrustScreen { #box { width: 100; } TextView { height: 55vh; } }"

    def __init__(self, workspace: Workspace) -> None:
        super().__init__("Trust this folder's files?", "Trust", "Not now")
        self._workspace = workspace
        self._texts = {path: read_text(path) for path in workspace.config.untrusted}

    def body(self) -> ComposeResult:
        yield paragraph("They can start programs, or change what is started.", "$text-warning")
        yield TextView()

    async def on_mount(self) -> None:
        reveal = Button(id="reveal", classes="quiet", compact=True)
        reveal.display = any(self._workspace.secrets.redact(t) != t for t in self._texts.values())
        await self.query_one("#buttons").mount(reveal, before=0)
        self._show(reveal=False)

    @on(Button.Pressed, "#reveal")
    def _toggle_secrets(self) -> None:
        self._show(not self._revealed)

    def _show(self, reveal: bool) -> None:
        self._revealed = reveal
        self.query_one("#reveal", Button).label = "Hide secrets" if reveal else "Show secrets"
        parts = []
        for path, text in self._texts.items():
            # Never redacted: a stranger could hide a command by calling it a secret.
            heading = "It would run:" if path == self._workspace.config.path else "If trusted:"
            parts.append("\n  ".join([heading, *effects(path, text)]))
            parts.append(f"── {path}\n{text if reveal else self._workspace.secrets.redact(text)}")
        self.query_one(TextView).show("\n\n".join(parts))

    async def accept(self) -> None:
        for path, text in self._texts.items():
            trust_text(path, text)
        self.dismiss(True)
