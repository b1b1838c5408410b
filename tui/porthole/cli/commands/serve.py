"""`serve`: the gateway. Standard input and output carry the protocol."""

import asyncio

from porthole.calls.caller import Caller
from porthole.cli.context import Context
from porthole.cli.options import GRANTS, takes
from porthole.connections import sdk
from porthole.errors import ExitCode
from porthole.events import Event, ServerChanged
from porthole.models.servers import Status
from porthole.workspace.watch import Watcher


@takes(*GRANTS)
async def serve(context: Context) -> ExitCode:
    args, console, workspace = context.args, context.console, context.workspace

    def report(event: Event) -> None:
        """Name a server that failed. The client owns standard error too, so it gets no cause."""
        if isinstance(event, ServerChanged) and event.state.status is Status.FAILED:
            name = event.state.name
            console.note(f"{name} has failed. To see why, run: porthole check {name}")

    workspace.check_rules()
    if console.traits.input_is_terminal:
        console.note(
            "Serving MCP on standard input and output, for a client to start. Ctrl+C ends it."
        )
    workspace.events.subscribe(report)
    workspace.start()
    watcher = Watcher(workspace)
    # Let the servers be spawned first, so that they start while the SDK loads.
    await asyncio.sleep(0)
    await sdk.load("porthole.gateway.server")
    from porthole.gateway.server import Gateway

    gateway = Gateway(workspace, Caller.granted(args.allow, args.allow_from, args.to_model))
    try:
        # The SDK reads standard input in a thread that cannot be cancelled, so a signal leaves it.
        await asyncio.shield(gateway.serve())
    finally:
        await gateway.close()
        await watcher.close()
    return ExitCode.DONE
