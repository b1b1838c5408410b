"""A workspace on real fixture servers, with the stand-in API as its model."""

import asyncio
import json
from contextlib import AsyncExitStack

import pytest

from porthole.agent import model
from porthole.agent.conversation import Conversation
from porthole.calls.caller import Caller
from porthole.config.settings import AgentSettings, Rule
from porthole.confine.launch import enforceable
from porthole.gate.grants import Grants
from porthole.models.servers import Reach
from porthole.workspace.workspace import Workspace
from tests.support.messages_api import MessagesApi
from tests.support.workspaces import make_config, python_server

BARCODE = Rule("patient barcode", "TCGA-[A-Z0-9]{2}-[A-Z0-9]{4}", "mask")


@pytest.fixture
def api(monkeypatch):
    monkeypatch.setattr(model, "FIRST_WAIT", 0.001)
    with MessagesApi() as api:
        yield api


class Lab:
    def __init__(self, api, folder, stack):
        self.api, self.folder, self._stack = api, folder, stack
        self.events = []

    def server(self, name="lab", **settings):
        return python_server(name, "laboratory.py", str(self.folder), **settings)

    async def open(self, *servers, agent=None, **fields):
        fields = {"rules": [BARCODE], **self.api.settings, **fields}
        settings = AgentSettings(**agent or {})
        config = make_config(*servers or [self.server()], agent=settings, **fields)
        self.workspace = await self._stack.enter_async_context(Workspace(config))
        self.workspace.events.subscribe(self.events.append)
        await self.workspace.servers.settled()
        for server in config.servers.values():
            if (
                server.network is Reach.SEALED
                and (await enforceable(server, config)).reach is Reach.OPEN
            ):
                pytest.skip("this machine cannot seal a server")
            assert not self.workspace.servers.state(server.name).error
        return self.conversation()

    def conversation(self, allow=("*",), **fields):
        return Conversation.new(self.workspace, Caller(grants=Grants(allow), **fields))

    async def resume(self, id, allow=("*",), **fields):
        return await Conversation.resume(self.workspace, Caller(grants=Grants(allow), **fields), id)

    def store(self, name, value):
        (self.folder / f"{name}.json").write_text(json.dumps(value))

    def entries(self, kind=None):
        found = self.workspace.store.ledger.entries()[::-1]
        return [entry for entry in found if kind in (None, entry.kind)]

    def forget(self, *id):
        self.workspace.records.forget(self.workspace.records.plan_forget(*id))

    def seen(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def runs(self):
        path = self.folder / "runs.jsonl"
        return [*map(json.loads, path.read_text().splitlines())] if path.exists() else []

    async def until(self, condition):
        async with asyncio.timeout(60):
            while not condition():
                await asyncio.sleep(0.01)

    async def stop(self, turn, once):
        """Start a turn, and press the stop key once something is true."""
        task = asyncio.create_task(turn)
        await self.until(lambda: task.done() or once())
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task


@pytest.fixture
async def lab(api, tmp_path):
    async with AsyncExitStack() as stack:
        yield Lab(api, tmp_path, stack)
