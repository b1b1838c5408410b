"""`list`: the servers and what they offer."""

import asyncio
from collections.abc import Iterable

from porthole.cli.console import Console
from porthole.cli.context import Context
from porthole.cli.options import ANY_SERVER, TARGET, TRACE, takes
from porthole.connections.connection import Connection
from porthole.errors import ExitCode
from porthole.models.plain import JsonObject, plain
from porthole.models.servers import Catalog, ServerState, Status, app_uri
from porthole.schema.derived import prompt_schema
from porthole.schema.pairs import signature
from porthole.text import counted, one_line

_SIGNS = {Status.READY: "●", Status.FAILED: "✗"}


@takes(ANY_SERVER, *TARGET, *TRACE)
async def list_servers(context: Context) -> ExitCode:
    args, console = context.args, context.console
    connections = await survey(context, [args.server] if args.server else context.config.servers)
    if args.json:
        console.json({"servers": [as_json(each) for each in connections]})
    elif not connections:
        console.note("No server is configured. To add one, run: porthole add NAME -- CMD")
    for index, connection in enumerate([] if args.json else connections):
        console.out("\n" * bool(index) + headline(connection))
        if connection.state.status is Status.READY or _starts_later(connection):
            _show_offers(console, connection.state, detailed=bool(args.server))
    is_off = args.server and connections[0].state.status is Status.OFF
    if is_off and not (args.json or _starts_later(connections[0])):
        console.note(f"To start it and see what it offers, first run: porthole up {args.server}")
    return report_failures(console, connections)


async def survey(context: Context, names: Iterable[str]) -> list[Connection]:
    """Start the enabled servers, and find the reach of the others."""
    await context.start(names)
    connections = [context.workspace.servers.connection(name) for name in names]
    await asyncio.gather(*(each.probe() for each in connections if each.state.reach is None))
    return connections


def report_failures(console: Console, connections: list[Connection]) -> ExitCode:
    failures = [each.failure for each in connections if each.failure]
    for failure in dict.fromkeys(map(str, failures)):
        console.note(failure)
    return max((failure.exit_code for failure in failures), default=ExitCode.DONE)


def _starts_later(connection: Connection) -> bool:
    """Whether it starts at its first call. Its tools are known before that."""
    return connection.server.on_demand and connection.state.status is Status.OFF


def status_of(connection: Connection) -> str:
    return "starts at its first call" if _starts_later(connection) else connection.state.status


def headline(connection: Connection, *facts: str) -> str:
    state = connection.state
    words = [f"{_SIGNS.get(state.status, '○')} {one_line(state.name)}", status_of(connection)]
    # An entry that is broken or not trusted will not run as it stands, so it has no reach to show.
    if state.reach and not connection.server.problem:
        words.append(state.reach)
    if state.status is Status.READY:
        words.append(counted(len(state.catalog.tools), "tool"))
        words.append(f"{state.catalog.protocol} over {state.catalog.transport}")
    # A failure says the same itself.
    note = "" if connection.failure else state.reach_note
    return "  ".join([*words, *facts]) + (f"\n  {note}" if note else "")


def as_json(connection: Connection) -> JsonObject:
    state = connection.state
    catalog = (
        state.catalog if state.status is Status.READY or _starts_later(connection) else Catalog()
    )
    return {
        "name": state.name,
        "status": state.status,
        "error": state.error or None,
        "reach": state.reach,
        "reach_note": state.reach_note or None,
        "files": plain(state.files),
        "protocol": catalog.protocol or None,
        "transport": catalog.transport or None,
        "capabilities": catalog.capabilities,
        "tools": catalog.tools,
        "resources": catalog.resources,
        "templates": catalog.templates,
        "prompts": catalog.prompts,
        "problems": catalog.problems,
    }


def _show_offers(console: Console, state: ServerState, *, detailed: bool) -> None:
    catalog = state.catalog
    entries = [
        *(("tool", each["name"], each) for each in catalog.tools),
        *(("resource", each["uri"], each) for each in catalog.resources),
        *(("template", each["uriTemplate"], each) for each in catalog.templates),
        *(("prompt", each["name"], each) for each in catalog.prompts),
    ]
    rows = []
    for kind, name, item in entries:
        summary = str(item.get("description") or "").strip().partition("\n")[0]
        if kind == "tool" and name in catalog.problems:
            summary = f"(malformed: {catalog.problems[name]}) {summary}"
        if kind == "tool" and (app := app_uri(item)):
            summary = f"(has an app: {app}) {summary}"
        if detailed and kind in ("tool", "prompt"):
            schema = item.get("inputSchema") or {} if kind == "tool" else prompt_schema(item)
            name = signature(name, schema)
        rows.append([kind, name, summary])
    if not detailed:
        console.table(rows, indent="  ")
        return
    if state.files:
        console.out(f"  {state.files.summary}")
    for kind, name, summary in rows:
        about = f"\n{'':14}{one_line(summary, 400)}" if summary else ""
        console.out(f"  {kind:8}  {one_line(name, 10_000)}{about}")
