"""Launch a fixture server and call its tools. This needs no pytest, so any user can run it."""

import json
import os
import sys
from contextlib import asynccontextmanager
from pathlib import Path

from porthole.config.settings import Config, ServerConfig
from porthole.confine.launch import launch
from porthole.models.servers import Reach

SERVERS = Path(__file__).resolve().parents[1] / "servers"
WAYS_OUT = [sys.executable, "-IS", str(SERVERS / "ways_out.py")]
NODE_FETCH = ["node", str(SERVERS / "node_fetch.js")]


class ToolFailed(Exception):
    pass


class Driver:
    def __init__(self):
        self.contacts = []

    async def record(self, contact):
        self.contacts.append(contact)

    @property
    def seen(self):
        return [(contact.host, contact.outcome) for contact in self.contacts]

    def tell(self, method, **fields):
        message = {"jsonrpc": "2.0", "method": method, **fields}
        self.process.stdin.write(json.dumps(message).encode() + b"\n")

    async def ask(self, method, **params):
        self.tell(method, id=1, params=params)
        while line := await self.process.stdout.readline():
            if "id" in (message := json.loads(line)):
                return message["result"]
        raise AssertionError((await self.process.stderr.read()).decode())

    async def call(self, tool, **arguments):
        result = await self.ask("tools/call", name=tool, arguments=arguments)
        if result["isError"]:
            raise ToolFailed(result["content"][0]["text"])
        return json.loads(result["content"][0]["text"])


def entry(network="open", command=WAYS_OUT, **settings):
    return ServerConfig("lab", list(command), network=Reach(network), **settings)


@asynccontextmanager
async def running(server, variables=None, config=None, **options):
    driver = Driver()
    options.setdefault("on_contact", driver.record)
    config = config or Config()
    config.variables = {**os.environ, **(variables or {})}
    driver.process = await launch(server, config, **options)
    try:
        yield driver
    finally:
        await driver.process.stop()
