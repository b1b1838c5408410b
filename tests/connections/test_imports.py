"""A server that is a program is spoken to without the SDK, which is slow to import."""

import os
import subprocess
import sys
from pathlib import Path

from mcp_types import jsonrpc, version

from porthole.config.settings import MODERN_VERSIONS, OLD_VERSIONS
from porthole.connections import messages

SCRIPT = """
import asyncio, sys
from tests.connections.harness import Watched, unruly

async def main():
    server = Watched(unruly())
    server.start()
    print(await server.run("result = 1"))
    await server.stop()

asyncio.run(main())
print({"mcp", "mcp_types", "pydantic", "anyio", "httpx2"} & set(sys.modules))
"""


def test_a_call_to_a_program_imports_nothing_of_the_sdk():
    env = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])}
    run = subprocess.run([sys.executable, "-c", SCRIPT], env=env, capture_output=True, text=True)
    assert (run.stdout, run.stderr) == ("1\nset()\n", "")


def test_the_versions_and_error_codes_are_the_sdks():
    assert (*OLD_VERSIONS, *MODERN_VERSIONS) == version.KNOWN_PROTOCOL_VERSIONS
    codes = {name: it for name, it in vars(messages).items() if isinstance(it, int) and it < 0}
    assert len(codes) == 6
    assert codes == {name: getattr(jsonrpc, name) for name in codes}
