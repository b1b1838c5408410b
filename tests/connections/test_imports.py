"""The SDK loads late and in part, and stays whole for whoever needs the rest."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = """
import asyncio, gc, sys
from tests.connections.harness import Watched, unruly

async def main():
    servers = [Watched(unruly()) for _ in range(3)]
    assert not {"mcp", "pydantic", "anyio", "httpx2"} & set(sys.modules)
    order = []
    watched = {"subprocess.Popen": "spawn", "import": "import"}
    sys.addaudithook(
        lambda event, args: event in watched
        and (event != "import" or args[0] == "pydantic")
        and order.append(watched[event])
    )
    for server in servers:
        server.start()
    for server in servers:
        assert await server.run("result = 1") == 1
        await server.stop()
    assert order[:4] == ["spawn", "spawn", "spawn", "import"], order
    heavy = {"mcp.server", "httpx2", "mcp.client.session", "mcp_types._types"}
    assert not heavy & set(sys.modules) and gc.isenabled()

asyncio.run(main())
exec(sys.argv[1])
from mcp import Client
from mcp.server.mcpserver import MCPServer

async def use():
    server = MCPServer("later")
    server.add_tool(lambda: "works", name="check")
    async with Client(server) as client:
        print((await client.call_tool("check")).content[0].text)

asyncio.run(use())
import mcp_types
for module in [each for name, each in sys.modules.items() if name.startswith("mcp.shared.")]:
    for name in ("CallToolResult", "ElicitRequestURLParams", "ProgressToken"):
        assert vars(module).get(name) in (None, getattr(mcp_types, name)), (module, name)
"""


@pytest.mark.parametrize(
    "first",
    [
        "import mcp.server.lowlevel, mcp.server.stdio",
        "from mcp.client import ClientSession; from mcp import ClientSessionGroup",
        "import mcp_types._types, mcp_types.methods",
        "import mcp; mcp.types.Tool; assert not hasattr(mcp, 'nothing'); from mcp import *",
    ],
)
def test_the_sdk_loads_after_the_spawns_and_stays_usable(first):
    env = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])}
    run = subprocess.run(
        [sys.executable, "-c", SCRIPT, first], env=env, capture_output=True, text=True
    )
    assert (run.stdout, run.stderr) == ("works\n", "")
