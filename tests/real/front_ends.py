"""Make some calls as a model and as the gateway's client, and print what each was told.

python -m tests.real.front_ends CALLS PORTHOLE... It is a program so that it can run in a namespace.
"""

import asyncio
import json
import os
import subprocess
import sys

from mcp import Client, MCPError, StdioServerParameters

from tests.support.messages_api import MessagesApi, Reply, use


def as_model(calls, porthole, allow):
    with MessagesApi() as api:
        api.script(*(Reply(use(tool, **arguments)) for tool, arguments in calls), "Done.")
        command, variables = [*porthole, "ask", "Look around.", *allow], os.environ | api.env
        subprocess.run(command, env=variables, input=b"", stdout=sys.stderr, check=False)
        return [request.results[-1] for request in api.requests[1:]]


async def as_client(calls, porthole, allow):
    words, told = [*porthole[1:], "serve", *allow], []
    server = StdioServerParameters(command=porthole[0], args=words, env=dict(os.environ))
    async with Client(server, read_timeout_seconds=60) as client:
        for tool, arguments in calls:
            try:
                told.append((await client.call_tool(tool, arguments)).model_dump_json())
            except MCPError as error:
                told.append(f"{error} {error.data}")
    return told


if __name__ == "__main__":
    calls, porthole = json.loads(sys.argv[1]), sys.argv[2:]
    allow = [f"--allow={tool.replace('__', '.')}" for tool, _ in calls]
    model = as_model(calls, porthole, allow)
    print(json.dumps({"model": model, "client": asyncio.run(as_client(calls, porthole, allow))}))
