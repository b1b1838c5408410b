"""The client that the conformance suite runs: a user of Porthole's own `Connection`."""

import asyncio
import json
import os
import sys
import tempfile
from pathlib import Path

import httpx2

from porthole.config.settings import Config, OAuthSettings, ServerConfig
from porthole.connections.connection import Connection
from porthole.connections.errors import NeedsLogin
from porthole.errors import PortholeError
from porthole.events import Events
from porthole.models.calls import Kind
from porthole.secrets import Secrets

CONTEXT = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT") or "{}")
SAMPLES = {"string": "text", "number": 1, "integer": 1, "boolean": True, "array": [], "object": {}}
# How often this user is willing to sign in for one request.
LOGINS = 2


class User:
    async def answer(self, server, kind, params):
        if kind is Kind.ROOTS:
            return {"roots": []}
        if kind is Kind.SAMPLING:
            return {"role": "assistant", "model": "none", "content": {"type": "text", "text": "Hi"}}
        return {"action": "accept", "content": filled_in(params.get("requestedSchema", {}))}

    async def starting(self, server, reach):
        pass


def filled_in(schema):
    """A form as it is submitted: its defaults, and something in each required field."""
    return {
        name: field.get("default", SAMPLES.get(str(field.get("type"))))
        for name, field in schema.get("properties", {}).items()
        if "default" in field or name in schema.get("required", ())
    }


async def browse(url):
    async with httpx2.AsyncClient(follow_redirects=True, trust_env=False) as browser:
        await browser.get(url)


async def signed_in(connection, work, *arguments):
    """Do what a user does on being told to run `porthole login`."""
    for _ in range(LOGINS):
        try:
            return await work(*arguments)
        except NeedsLogin:
            try:
                await connection.login(browse)
            except NeedsLogin:
                continue
    return await work(*arguments)


async def use(connection):
    connection.start()
    await signed_in(connection, connection.ready)
    catalog = connection.state.catalog
    calls = CONTEXT.get("toolCalls") or [
        {"name": tool["name"], "arguments": filled_in(tool["inputSchema"])}
        for tool in catalog.tools
    ]
    if listed := catalog.tool("json_schema_2020_12_tool"):
        # This scenario wants to see a schema as the client holds it.
        calls = [{"name": "json_schema_echo", "arguments": {"schema": listed["inputSchema"]}}]
    requests = [(Kind.TOOL, call["name"], call.get("arguments", {})) for call in calls]
    requests += [(Kind.RESOURCE, each["uri"], {"uri": each["uri"]}) for each in catalog.resources]
    requests += [(Kind.PROMPT, each["name"], {}) for each in catalog.prompts]
    for request in requests:
        try:
            await signed_in(connection, connection.send, *request)
        except PortholeError as error:
            print(error, file=sys.stderr)


async def main(url, home):
    key = Path(home, "client.pem")
    key.write_text(CONTEXT.get("private_key_pem", ""))
    is_machine = "client-credentials" in os.environ.get("MCP_CONFORMANCE_SCENARIO", "")
    oauth = OAuthSettings(
        grant="client_credentials" if is_machine else "authorization_code",
        private_key=str(key) if is_machine and key.read_text() else "",
        client_id=CONTEXT.get("client_id", ""),
        client_secret=CONTEXT.get("client_secret", ""),
        client_metadata_url="https://conformance-test.local/client-metadata.json",
    )
    server = ServerConfig("suite", url=url, oauth=oauth, sampling=True, roots=["."])
    config = Config({server.name: server})
    connection = Connection(server, config, Secrets.of(config), Events(), User())
    try:
        await use(connection)
    except PortholeError as error:
        sys.exit(str(error))
    finally:
        await connection.stop()


with tempfile.TemporaryDirectory() as home:
    os.environ |= {"PORTHOLE_HOME": home, "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring"}
    asyncio.run(main(sys.argv[-1], home))
