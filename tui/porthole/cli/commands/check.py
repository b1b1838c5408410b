"""`check`: what is wrong with the configuration, the store, the confinement or a server."""

import asyncio
from collections.abc import Iterator
from typing import NamedTuple

from porthole.agent.endpoint import describe_model
from porthole.calls.caller import Caller
from porthole.cli.commands.list import status_of, survey
from porthole.cli.context import Context
from porthole.cli.options import ANY_SERVER, TARGET, TRACE, switch, takes
from porthole.config.entries import idle_settings
from porthole.confine.diagnosis import diagnose
from porthole.connections.connection import Connection
from porthole.errors import ExitCode, PortholeError
from porthole.models.servers import Flaw, Status
from porthole.text import counted, one_line
from porthole.workspace.lint import flaws


class Check(NamedTuple):
    subject: str
    # `ok`, `warning` or `error`.
    level: str
    detail: str
    status: ExitCode = ExitCode.DONE


@takes(
    ANY_SERVER,
    switch("--model", "also have the model call a tool, and say whether your tools fit"),
    switch("--strict", "exit 1 for advice about a catalog too"),
    *TARGET,
    *TRACE,
)
async def check(context: Context) -> ExitCode:
    args, console = context.args, context.console
    names = [args.server] if args.server else list(context.config.servers)
    findings, connections = await asyncio.gather(diagnose(), survey(context, names))
    checks = [*await _configuration(context), await _store(context)]
    if args.model or not args.server:
        checks.insert(-1, await _model(context))
    checks += [
        Check(each.name, "ok" if each.ok else "warning", f"{each.detail} {each.advice}".strip())
        for each in findings
    ]
    checks += [] if args.server else await _privacy(context)
    around = set(checks)
    for connection in connections:
        checks += _server(connection)
        if connection.state.status is Status.READY:
            name = connection.server.name
            checks += _catalog(context, name, await flaws(context.workspace, name))
    if args.json:
        keys = ("subject", "level", "detail")
        console.json({"checks": [dict(zip(keys, each, strict=False)) for each in checks]})
    else:
        for each in checks:
            # Whoever names a server wants to hear of the rest only what is wrong.
            if not (args.server and each in around and each.level == "ok"):
                detail = each.detail.replace("\n", "\n" + " " * 9)
                console.out(f"{each.level:8} {one_line(each.subject, 400)}: {detail}")
    return max(each.status for each in checks)


def _failed(subject: str, error: PortholeError) -> Check:
    return Check(subject, "error", str(error), error.exit_code)


async def _configuration(context: Context) -> list[Check]:
    config = context.config
    try:
        await context.workspace.check_rules()
        counts = f"{counted(len(config.servers), 'server')}, {counted(len(config.rules), 'rule')}"
        place = "the command line" if config.one_server else config.path or "the packed default"
        rules = Check("configuration", "ok", f"{place} ({counts})")
    except PortholeError as error:
        rules = _failed("configuration", error)
    advice = "is not trusted. Read it, then run: porthole trust"
    return [rules, *(Check("trust", "warning", f"{path} {advice}") for path in config.untrusted)]


async def _privacy(context: Context) -> list[Check]:
    """What the opening notice would say, and whether the private tables can be read."""
    statement = await context.workspace.statement()
    try:
        await asyncio.to_thread(statement.to_json)
    except PortholeError as error:
        return [_failed("private data", error)]
    exposed = [
        Check(name, "warning", f"{path} cannot be hidden from it here, so its results are held.")
        for name, server in context.config.servers.items()
        for path in server.exposed
    ]
    return [Check("what can leave", "ok", statement.notice()), *exposed]


async def _model(context: Context) -> Check:
    try:
        if context.args.model:
            from porthole.agent.conversation import Conversation

            conversation = Conversation.new(context.workspace, Caller())
            await conversation.connect()
            is_usable, detail = True, await context.workspace.model.check(conversation.tools.setup)
        else:
            is_usable, detail = describe_model(context.config)
    except PortholeError as error:
        return _failed("model", error)
    return Check("model", "ok" if is_usable else "warning", detail)


async def _store(context: Context) -> Check:
    try:
        return Check("store", "ok", await asyncio.to_thread(context.workspace.records.check))
    except PortholeError as error:
        return _failed("store", error)


def _server(connection: Connection) -> Iterator[Check]:
    server, state = connection.server, connection.state
    if connection.failure:
        yield _failed(server.name, connection.failure)
        return
    offers = f", {counted(len(state.catalog.tools), 'tool')}, protocol {state.catalog.protocol}"
    is_ready = state.status is Status.READY
    files = f"\n{state.files.summary}" if state.files and server.command else ""
    detail = f"{status_of(connection)}, {state.reach}{offers * is_ready}.{files}"
    yield Check(server.name, "ok", detail)
    for warning in filter(None, [state.reach_note, *idle_settings(server)]):
        yield Check(server.name, "warning", warning)


def _catalog(context: Context, server: str, found: list[Flaw]) -> Iterator[Check]:
    """Each flaw of the server that was named. Of any other, only how many there are."""
    args, errors = context.args, sum(flaw.level == "error" for flaw in found)
    if found and not args.server:
        tally = f"{counted(errors, 'error')} and {counted(len(found) - errors, 'warning')}"
        detail = f"Its catalog has {tally}. To see them, run: porthole check {server}"
        yield Check(server, "warning", detail, ExitCode.FAILED if args.strict else ExitCode.DONE)
    for flaw in found if args.server else ():
        level = "error" if flaw.level == "error" else "warning"
        status = ExitCode.FAILED if level == "error" or args.strict else ExitCode.DONE
        yield Check(f"{server} › {flaw.path}", level, flaw.message, status)
