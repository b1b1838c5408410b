"""`up` and `down`. They run inside the background process, if there is one."""

import asyncio
import os

from porthole.cli.commands.list import headline, report_failures, survey
from porthole.cli.context import Context
from porthole.cli.options import positive, switch, takes, value, word
from porthole.errors import ExitCode, Unreachable
from porthole.models.servers import Status
from porthole.schema.validation import problems


@takes(
    word("servers", "only these, even if off", nargs="*", default=[], metavar="SERVER"),
    value("--idle", "SECONDS", "end after this long unused (default 3600)", type=positive),
    switch("--restart", "start them afresh, if they are running"),
)
async def up(context: Context) -> ExitCode:
    args, console, background = context.args, context.console, context.background
    if background is None:
        raise Unreachable("The background process ended as soon as it had started. Try again.")
    background.idle_seconds = args.idle or background.idle_seconds
    names = args.servers or list(context.config.servers)
    for connection in map(context.workspace.calls.connection, names):
        is_running = connection.state.status is not Status.OFF
        if args.restart and is_running:
            await connection.restart()
        elif args.servers and not connection.server.enabled and not is_running:
            await context.ask_for_inputs(connection.server.name)
            connection.start()
    connections = await survey(context, names)
    # Load the validator now, so that the first call is as quick as the rest.
    await asyncio.to_thread(problems, {"type": "object"}, {})
    if args.json:
        states = (each.state for each in connections)
        servers = [
            {"name": each.name, "status": each.status, "reach": each.reach} for each in states
        ]
        console.json({"pid": os.getpid(), "servers": servers})
    else:
        for connection in connections:
            console.out(headline(connection))
        console.note(
            f"Up until `porthole down`, or until unused for {background.idle_seconds:,} s."
        )
    return report_failures(console, connections)


async def down(context: Context) -> ExitCode:
    background = context.background
    stopped = [
        state.name
        for workspace in (background.workspaces.values() if background else ())
        for state in workspace.calls.states()
        if state.status is Status.READY
    ]
    if background:
        await background.end()
    if context.args.json:
        context.console.json({"stopped": stopped})
    else:
        context.console.out(f"Stopped {', '.join(stopped)}." if stopped else "No server was up.")
    return ExitCode.DONE
