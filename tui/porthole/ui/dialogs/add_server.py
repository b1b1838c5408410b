"""Add a server to the configuration, by its command or URL."""

import asyncio
import shlex
from pathlib import Path

from textual.app import ComposeResult
from textual.containers import HorizontalGroup
from textual.widgets import Input, Label, Static

from porthole.config import new_entry
from porthole.config.edits import add_server, file_to_edit
from porthole.config.settings import Config
from porthole.errors import UsageError
from porthole.models.plain import JsonObject
from porthole.ui.dialog import Dialog, choices, labelled, paragraph
from porthole.ui.verdicts import FAINT


class AddServerScreen(Dialog[str]):
    HELP = """Quote a word that has spaces, as in a shell. Write a credential as ${NAME} to take it
    from the environment, or as ${input:name} to be asked for it, so that it is not saved."""
    DEFAULT_CSS = "AddServerScreen { Label { width: 28; } #meaning { margin: 1 0; } }"

    def __init__(self, config: Config) -> None:
        super().__init__("Add a server", "Add")
        self._config = config
        self._server_name = Input(placeholder="lab", compact=True)
        self._target = Input(placeholder="uvx mcp-server-time, or https://…/mcp", compact=True)
        self._pairs = Input(placeholder="TOKEN=${LAB_TOKEN} MODE=x", compact=True)
        self._private = choices("yes", "no")
        self._network = choices("no", "yes", "yes, unconfined")
        self._meaning = Static(id="meaning")

    def body(self) -> ComposeResult:
        yield labelled("Name", self._server_name)
        yield labelled("Command or URL", self._target)
        yield labelled("Environment", self._pairs)
        yield labelled(new_entry.PRIVATE_QUESTION, self._private)
        yield labelled(new_entry.NETWORK_QUESTION, self._network)
        yield self._meaning
        yield paragraph(f"It goes into {file_to_edit(self._config)}", FAINT)

    @property
    def _is_url(self) -> bool:
        return self._target.value.strip().lower().startswith(("http://", "https://"))

    def _fit_to_choices(self) -> None:
        target = self._target.value.split() or ["program"]
        draft = {"url": target[0]} if self._is_url else {"command": target}
        rows = self.query(HorizontalGroup)
        rows[2].query_one(Label).update("Headers" if self._is_url else "Environment")
        rows[4].display = new_entry.can_be_confined(draft)
        self._meaning.update(new_entry.consequences(self._confined(draft)))
        self.complain("")

    on_mount = on_input_changed = on_radio_set_changed = _fit_to_choices

    def _confined(self, entry: JsonObject) -> JsonObject:
        private, network = self._private.pressed_index < 1, self._network.pressed_index
        if network == 2:
            return entry | {"private": private}
        return new_entry.confined(entry, private=private, network=network == 1)

    def _entry(self) -> JsonObject:
        target, pairs = self._target.value.strip(), _pairs(self._pairs.value)
        entry: JsonObject
        if self._is_url:
            entry = {"url": target, "headers": pairs}
        else:
            entry = {"command": _words(target), "env": pairs}
        entry = self._confined({key: value for key, value in entry.items() if value})
        return new_entry.in_its_folder(entry, Path.cwd(), file_to_edit(self._config))

    async def accept(self) -> None:
        name = self._server_name.value.strip()
        await asyncio.to_thread(add_server, self._config, name, self._entry())
        self.dismiss(name)


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise UsageError(f"{error} in: {text}") from None


def _pairs(text: str) -> dict[str, str]:
    words = _words(text)
    if not all("=" in word for word in words):
        raise UsageError('Write each pair as NAME=value, or as NAME="a value with spaces".')
    return dict(word.split("=", 1) for word in words)
