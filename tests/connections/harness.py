"""A connection together with everything that it reports."""

import asyncio
import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from porthole.connections.connection import Connection
from porthole.events import Events
from porthole.models.calls import Kind
from porthole.secrets import Secrets
from tests.support.workspaces import SERVERS, make_config, python_server


class Peer:
    def __init__(self):
        self.asked, self.starts, self.choice = [], [], None

    async def answer(self, server, kind, params):
        self.asked.append((kind, params))
        return {"action": "decline"}

    async def choose(self, server, question):
        return self.choice

    async def contact(self, server, contact):
        pass

    async def unsent(self, contact):
        pass

    async def host(self, server, request):
        return False

    async def starting(self, server, reach):
        self.starts.append(reach)


class Watched(Connection):
    def __init__(self, server, known=None, **fields):
        config, events = make_config(server, **fields), Events()
        self.seen, self.peer, self.secrets = [], Peer(), Secrets.of(config)
        events.subscribe(self.seen.append)
        super().__init__(server, config, self.secrets, events, self.peer, known=known)

    async def call(self, tool, /, *, answer=None, on_progress=None, **arguments):
        return await self.send(Kind.TOOL, tool, arguments, answer=answer, on_progress=on_progress)

    async def text(self, tool, /, **arguments):
        return (await self.call(tool, **arguments))["content"][0]["text"]

    async def run(self, code, **options):
        """Run Python inside unruly.py."""
        return (await self.call("run", code=code, **options))["structuredContent"]["value"]

    def events(self, kind):
        return [event for event in self.seen if isinstance(event, kind)]

    def logged(self, source):
        return [line.text for line in self.log if line.source == source]

    def sent(self):
        return [m.method for m in self.wire if m.outgoing and m.kind in ("request", "notification")]

    def heads(self, kind):
        return [(m.method, json.loads(m.text)) for m in self.wire if m.kind == kind]

    def tool_names(self):
        return [tool["name"] for tool in self.state.catalog.tools]


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


@contextmanager
def listening(script, *arguments):
    """Run a fixture server that prints its port. Yields the process, with its `origin`."""
    command = [sys.executable, str(SERVERS / script), *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            process.port = int(process.stdout.readline())
            process.origin = f"http://127.0.0.1:{process.port}"
            yield process
        finally:
            process.kill()


def unruly(*options, answers=None, **settings):
    options += ("--answers", json.dumps(answers)) if answers else ()
    return python_server("odd", "unruly.py", *map(str, options), **settings)


def starts():
    """The id of each process that ran unruly.py in this test."""
    return [int(pid) for pid in Path("starts").read_text().split()]
