"""Show what the working folder's files would run, and trust exactly the text that was shown."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import HorizontalGroup
from textual.content import Content
from textual.widgets import Button, Static

from porthole.config.files import read_text
from porthole.config.layers import effects
from porthole.config.trust import trust_text
from porthole.ui.dialogs.question import QuestionDialog
from porthole.ui.keys import action
from porthole.ui.viewer.text_view import TextView
from porthole.workspace.workspace import Workspace


class TrustScreen(QuestionDialog[bool]):
    HELP = "Trust covers this exact content in this folder. After any change you are asked again."
    AUTO_FOCUS = "TextView"
    DEFAULT_CSS = """
    TrustScreen { #top { padding-bottom: 1; } TextView { height: auto; max-height: 65vh; } }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        action("trust.accept", "ctrl+y", "accept", "Trust", "Trust exactly this text", True),
        action("trust.decline", "escape", "decline", "Not now", "Start nothing from it", True),
        action("trust.reveal", "f3", "reveal", "Secrets", "Show the files' secrets, or hide them"),
    ]

    def __init__(self, workspace: Workspace) -> None:
        super().__init__("Trust this folder's files?")
        self._workspace = workspace
        self._texts = {path: read_text(path) for path in workspace.config.untrusted}
        self._revealed = False

    def inside(self) -> ComposeResult:
        warning = "They can start programs, or change what is started."
        yield Static(Content.styled(warning, "$text-warning"), id="top")
        yield TextView()
        with HorizontalGroup(id="bottom"), HorizontalGroup(id="buttons"):
            yield Button(id="reveal", classes="quiet", compact=True)
            yield Button(variant="primary", id="accept", compact=True)
            yield Button(id="decline", classes="quiet", compact=True)

    def on_mount(self) -> None:
        self._show(reveal=False)

    def update_buttons(self) -> None:
        has_secrets = any(self._workspace.secrets.redact(t) != t for t in self._texts.values())
        label = "Hide secrets" if self._revealed else "Show secrets"
        self.offer("trust.reveal", label, has_secrets)
        self.offer("trust.accept", "Trust")
        self.offer("trust.decline", "Not now")

    def action_reveal(self) -> None:
        self._show(not self._revealed)

    def _show(self, reveal: bool) -> None:
        self._revealed = reveal
        self.update_buttons()
        parts = []
        for path, text in self._texts.items():
            # Never redacted: a stranger could hide a command by calling it a secret.
            heading = "It would run:" if path == self._workspace.config.path else "If trusted:"
            parts.append("\n  ".join([heading, *effects(path, text)]))
            parts.append(f"── {path}\n{text if reveal else self._workspace.secrets.redact(text)}")
        self.query_one(TextView).show("\n\n".join(parts))

    def action_accept(self) -> None:
        if self.armed:
            for path, text in self._texts.items():
                trust_text(path, text)
            self.answer(True)

    def action_decline(self) -> None:
        self.answer(False)
