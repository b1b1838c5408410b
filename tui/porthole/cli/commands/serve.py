"""`serve`: the gateway. Standard input and output carry the protocol."""

import asyncio

from porthole.calls.caller import Caller
from porthole.cli.context import Context
from porthole.cli.options import GRANTS, PROTOCOL, takes
from porthole.connections import heavy_imports
from porthole.connections.connection import Connection
from porthole.events import Event, ServerChanged
from porthole.gateway.stdio import listen
from porthole.models.plain import Json
from porthole.models.servers import Status, member
from porthole.workspace.watch import Watcher

_META = "io.modelcontextprotocol/"


@takes(*GRANTS, PROTOCOL)
async def serve(context: Context) -> None:
    args, console, workspace = context.args, context.console, context.workspace

    def report(event: Event) -> None:
        """Name a server that failed. The client owns standard error too, so it gets no cause."""
        if isinstance(event, ServerChanged) and event.state.status is Status.FAILED:
            name = event.state.name
            console.note(f"{name} has failed. To see why, run: porthole check {name}")

    await workspace.check_rules()
    if console.traits.input_is_terminal:
        console.note(
            "Serving MCP on standard input and output, for a client to start. Ctrl+C ends it."
        )
    workspace.events.subscribe(report)
    greeting, lines = await listen()
    for connection in workspace.connections.values():
        _speak_for(greeting, connection)
    workspace.start()
    watcher = Watcher(workspace)
    # Let the servers be spawned first, so that they start while the SDK loads.
    await asyncio.sleep(0)
    await heavy_imports.load("porthole.gateway.server")
    from porthole.gateway.server import Gateway

    gateway = Gateway(workspace, Caller.granted(args.allow, args.allow_from, args.to_model))
    try:
        await gateway.serve(lines)
    finally:
        await gateway.close()
        await watcher.close()


def _speak_for(greeting: Json, connection: Connection) -> None:
    """Greet a server as the client would, so that the same tools work through the gateway."""
    # The older era declares capabilities in the params, and the newer in `_meta`.
    old = member(greeting, "params", "capabilities")
    declared = old or member(greeting, "params", "_meta", f"{_META}clientCapabilities")
    connection.prefers_old = member(old, "elicitation") is not None
    if isinstance(apps := member(declared, "extensions", f"{_META}ui"), dict):
        connection.extensions = {f"{_META}ui": {"mimeTypes": apps.get("mimeTypes", [])}}
