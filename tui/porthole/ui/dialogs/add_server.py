"""Add a server to the configuration, by its command or URL."""

import asyncio
import shlex

from textual.app import ComposeResult
from textual.containers import HorizontalGroup
from textual.widget import Widget
from textual.widgets import Input, Label, RadioButton, RadioSet

from porthole.config.edits import add_server, file_to_edit
from porthole.config.settings import Config
from porthole.errors import UsageError
from porthole.models.plain import JsonObject
from porthole.models.servers import Reach
from porthole.ui.detail.server_page import MEANINGS
from porthole.ui.dialogs.dialog import Dialog, paragraph
from porthole.ui.verdicts import FAINT

NETWORKS = (Reach.OPEN, Reach.WATCHED, Reach.SEALED)


class AddServerScreen(Dialog[str]):
    HELP = (
        "Quote a word that has spaces, as in a shell. Write a credential as ${NAME} to take it "
        "from the environment, or as ${input:name} to be asked for it, so that it is not saved."
    )
    DEFAULT_CSS = """
    AddServerScreen {
        Label { width: 16; }
        Input { width: 1fr; }
        RadioSet { layout: horizontal; width: 1fr; background: transparent; }
        RadioSet > RadioButton { width: auto; margin-right: 2; }
        #meaning { margin: 0 0 1 16; }
    }
    """

    def __init__(self, config: Config) -> None:
        super().__init__("Add a server", "Add")
        self._config = config
        self._server_name = Input(placeholder="lab", compact=True)
        self._target = Input(placeholder="uvx mcp-server-time, or https://…/mcp", compact=True)
        self._pairs = Input(placeholder="TOKEN=${LAB_TOKEN} MODE=x", compact=True)
        self._hosts = Input(placeholder="any public host, or: a.org *.b.org", compact=True)
        buttons = (RadioButton(name, name is Reach.OPEN, compact=True) for name in NETWORKS)
        self._networks = RadioSet(*buttons, compact=True)
        self._meaning = paragraph("")
        self._meaning.id = "meaning"

    def body(self) -> ComposeResult:
        yield _row("Name", self._server_name)
        yield _row("Command or URL", self._target)
        yield _row("Environment", self._pairs)
        yield _row("Network", self._networks)
        yield self._meaning
        yield _row("Hosts", self._hosts)
        yield paragraph(f"It goes into {file_to_edit(self._config)}", FAINT)

    @property
    def _is_url(self) -> bool:
        return self._target.value.strip().lower().startswith(("http://", "https://"))

    @property
    def _network(self) -> Reach:
        return NETWORKS[max(self._networks.pressed_index, 0)]

    def _fit_to_choices(self) -> None:
        rows = self.query(HorizontalGroup)
        rows[2].query_one(Label).update("Headers" if self._is_url else "Environment")
        rows[3].display = self._meaning.display = not self._is_url
        rows[4].display = not self._is_url and self._network is Reach.WATCHED
        self._meaning.update(f"{self._network}: {MEANINGS[self._network]}")
        self.complain("")

    on_mount = on_input_changed = on_radio_set_changed = _fit_to_choices

    def _entry(self) -> JsonObject:
        target = self._target.value.strip()
        pairs = _pairs(self._pairs.value)
        entry: JsonObject
        if self._is_url:
            entry = {"url": target, "headers": pairs}
        else:
            entry = {"command": _words(target), "env": pairs, "network": str(self._network)}
            if self._network is Reach.WATCHED:
                entry["hosts"] = self._hosts.value.replace(",", " ").split()
        return {key: value for key, value in entry.items() if value}

    async def accept(self) -> None:
        name = self._server_name.value.strip()
        try:
            await asyncio.to_thread(add_server, self._config, name, self._entry())
        except UsageError as error:
            self.complain(str(error))
        else:
            self.dismiss(name)


def _row(label: str, field: Widget) -> HorizontalGroup:
    return HorizontalGroup(Label(label), field)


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
