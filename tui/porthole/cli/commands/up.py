"""`up`, `status` and `down`. They run inside the background process, if there is one."""

import asyncio
import os

from porthole.cli.background.host import Guest
from porthole.cli.commands.list import headline, report_failures, survey
from porthole.cli.context import Context
from porthole.cli.options import positive, switch, takes, value, word
from porthole.errors import ExitCode, Unreachable, UsageError
from porthole.models.plain import JsonObject
from porthole.models.servers import ServerState, Status
from porthole.schema.validation import problems
from porthole.text import when
from porthole.workspace.sources import watch


@takes(
    word("servers", "only these, even if off", nargs="*", default=[], metavar="SERVER"),
    value("--idle", "SECONDS", "end after this long unused (default 3600)", type=positive),
    switch("--restart", "start them afresh, if they are running"),
    switch("--watch", "restart a server when its source is saved"),
)
async def up(context: Context) -> ExitCode:
    args, console = context.args, context.console
    if not (isinstance(context, Guest) and context.project):
        raise Unreachable("The background process ended as soon as it had started. Try again.")
    host, project = context.host, context.project
    host.idle_seconds = args.idle or host.idle_seconds
    names = [context.config.server(name).name for name in args.servers or context.config.servers]
    if args.watch:
        project.watched.update(watch(context.config, args.servers or None))
    await project.claim(context, names)
    for connection in map(context.workspace.servers.connection, names):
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
        console.json({"pid": os.getpid(), "servers": [_brief(each.state) for each in connections]})
    else:
        for connection in connections:
            console.out(headline(connection))
        console.note(f"Up until `porthole down`, or until unused for {host.idle_seconds:,} s.")
    return report_failures(console, connections)


def _brief(state: ServerState) -> JsonObject:
    return {"name": state.name, "status": state.status, "reach": state.reach}


async def status(context: Context) -> None:
    if not isinstance(context, Guest):
        nothing: JsonObject = {"pid": None, "started": None, "idle_seconds": None, "servers": []}
        context.show(nothing, "Nothing is up.")
        return
    host, servers = context.host, []
    lines = [
        f"Process {os.getpid()}, up since {when(host.started)}, and until unused for"
        f" {host.idle_seconds:,} s."
    ]
    for path, project in host.projects.items():
        lines.append(f"\n{path or 'The default configuration'}")
        for name, connection in project.workspace.servers.connections.items():
            is_watched = bool(connection.server.watch)
            users = sum(name in used for used in project.users.values())
            more = {"config": path and str(path), "watch": is_watched, "commands": users}
            servers.append(_brief(connection.state) | more)
            facts = ["restarts on a save"] * is_watched + ["in use"] * bool(users)
            lines.append(headline(connection, *facts))
    times = {"started": host.started, "idle_seconds": host.idle_seconds}
    context.show({"pid": os.getpid(), **times, "servers": servers}, "\n".join(lines))


@takes(
    word("servers", "only these, until their next call", nargs="*", default=[], metavar="SERVER")
)
async def down(context: Context) -> None:
    names = [context.config.server(name).name for name in context.args.servers]
    projects = list(context.host.projects.values()) if isinstance(context, Guest) else []
    if names and projects and isinstance(context, Guest):
        if (project := context.host.project_of(context.config)) is None:
            raise UsageError("No server of this configuration is up. See: porthole status")
        projects = [project]
    running = [
        connection
        for project in projects
        for name, connection in project.workspace.servers.connections.items()
        if connection.state.status is not Status.OFF and (name in names or not names)
    ]
    stopped = [each.server.name for each in running if each.state.status is not Status.FAILED]
    if names:
        await asyncio.gather(*(connection.stop() for connection in running))
    elif isinstance(context, Guest):
        await context.host.end()
    said = f"Stopped {', '.join(stopped)}." if stopped else "No server was up."
    context.show({"stopped": stopped}, said)
