"""The real screen on real servers, with the stand-in API as its model."""

import json
from contextlib import asynccontextmanager

import pytest

from porthole.agent import model
from porthole.config.settings import AgentSettings, Rule
from porthole.models.servers import Reach
from porthole.ui.dialogs.approval import ApprovalScreen
from porthole.ui.dialogs.question import QuestionDialog
from tests.support.messages_api import MessagesApi
from tests.support.screens import User, screen
from tests.support.workspaces import make_config, python_server

BARCODE = Rule("patient barcode", "TCGA-[A-Z0-9]{2}-[A-Z0-9]{4}", "mask")


@pytest.fixture(autouse=True)
def no_clipboard(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("SSH_CONNECTION", "test")


@pytest.fixture
def api(monkeypatch):
    monkeypatch.setattr(model, "FIRST_WAIT", 0.001)
    monkeypatch.setattr(QuestionDialog, "QUIET_SECONDS", 0)
    with MessagesApi() as api:
        yield api


class Asker(User):
    @property
    def panel(self):
        return self.main.dock.panels["Agent"]

    async def ask(self, question):
        self.panel.box.insert(question)
        await self.press("enter")

    async def idle(self):
        await self.until(lambda: not self.panel.busy, "end of the turn")
        await self.sees_no("Stop esc")

    async def converse(self, question):
        await self.ask(question)
        await self.idle()

    async def is_asked(self, *texts):
        def armed():
            return isinstance(self.app.screen, ApprovalScreen) and self.app.screen.armed

        await self.until(armed, "approval")
        await self.sees(*texts)


class Lab:
    def __init__(self, api, folder):
        self.api, self.folder = api, folder

    def server(self, name="lab", network="sealed", **settings):
        return python_server(name, "laboratory.py", str(self.folder), network=network, **settings)

    def store(self, name, value):
        (self.folder / f"{name}.json").write_text(json.dumps(value))

    @property
    def runs(self):
        path = self.folder / "runs.jsonl"
        return [*map(json.loads, path.read_text().splitlines())] if path.exists() else []

    @asynccontextmanager
    async def open(self, *servers, size=(120, 40), agent=None, tab=True, **fields):
        fields = {"rules": [BARCODE], **self.api.settings, **fields}
        servers = servers or [self.server()]
        config = make_config(*servers, agent=AgentSettings(**agent or {}), **fields)
        async with screen(config, size) as user:
            for server in servers:
                reach = user.workspace.servers.state(server.name).reach
                if server.network is not Reach.OPEN and reach is not server.network:
                    pytest.skip("this machine cannot confine a server")
            asker = Asker(user.pilot)
            if tab:
                await asker.press("f2")
                await asker.sees("Ask Claude")
            yield asker


@pytest.fixture
def lab(api, tmp_path):
    return Lab(api, tmp_path)
