"""`check`: what is wrong with the configuration, the confinement or a server."""

import asyncio
from collections.abc import Iterator
from typing import NamedTuple

from porthole.cli.commands.list import survey
from porthole.cli.context import Context
from porthole.cli.options import ANY_SERVER, TARGET, takes
from porthole.config.entries import idle_settings
from porthole.config.settings import Config
from porthole.confine.diagnosis import diagnose
from porthole.connections.connection import Connection
from porthole.connections.lint import lint
from porthole.errors import ExitCode, StoreError, UsageError
from porthole.gate.rules import check_patterns
from porthole.models.servers import Status
from porthole.text import counted, one_line


class Check(NamedTuple):
    subject: str
    # `ok`, `warning` or `error`.
    level: str
    detail: str
    status: ExitCode = ExitCode.DONE


@takes(ANY_SERVER, *TARGET)
async def check(context: Context) -> ExitCode:
    args, console = context.args, context.console
    names = [args.server] if args.server else list(context.config.servers)
    findings, connections = await asyncio.gather(diagnose(), survey(context, names))
    checks = [*_configuration(context.config), await asyncio.to_thread(_store, context)]
    checks += [
        Check(each.name, "ok" if each.ok else "warning", f"{each.detail} {each.advice}".strip())
        for each in findings
    ]
    for connection in connections:
        checks += await asyncio.to_thread(list, _server(connection, linted=bool(args.server)))
    if args.json:
        keys = ("subject", "level", "detail")
        console.json({"checks": [dict(zip(keys, each, strict=False)) for each in checks]})
    else:
        for each in checks:
            detail = each.detail.replace("\n", "\n" + " " * 9)
            console.out(f"{each.level:8} {one_line(each.subject, 400)}: {detail}")
    return max(each.status for each in checks)


def _configuration(config: Config) -> Iterator[Check]:
    try:
        check_patterns(config)
        counts = f"{counted(len(config.servers), 'server')}, {counted(len(config.rules), 'rule')}"
        yield Check("configuration", "ok", f"{config.path or 'the packed default'} ({counts})")
    except UsageError as error:
        yield Check("configuration", "error", str(error), error.exit_code)
    for path in config.untrusted:
        yield Check("trust", "warning", f"{path} is not trusted. Read it, then run: porthole trust")
    if config.api_key:
        yield Check("Claude", "ok", f"A key is set. The model is {config.agent.model}.")
    else:
        advice = "To let Claude drive, set ANTHROPIC_API_KEY in the environment or in .env."
        yield Check("Claude", "warning", f"No key is set. {advice}")


def _store(context: Context) -> Check:
    store = context.workspace.store
    try:
        store.database.verify()
    except StoreError as error:
        return Check("store", "error", str(error), error.exit_code)
    size = f"{store.path.stat().st_size / 1e6:.1f} of {context.config.store.max_megabytes} MB"
    return Check("store", "ok", f"{store.path} ({size})")


def _server(connection: Connection, *, linted: bool) -> Iterator[Check]:
    server, state = connection.server, connection.state
    if connection.failure:
        yield Check(server.name, "error", state.error, connection.failure.exit_code)
        return
    offers = f", {counted(len(state.catalog.tools), 'tool')}, protocol {state.catalog.protocol}"
    is_ready = state.status is Status.READY
    yield Check(server.name, "ok", f"{state.status}, {state.reach}{offers * is_ready}")
    if state.reach_note:
        yield Check(server.name, "warning", state.reach_note)
    for setting in idle_settings(server):
        yield Check(server.name, "warning", setting)
    found = lint(state.catalog) if is_ready else []
    if found and not linted:
        advice = f"To see them, run: porthole check {server.name}"
        yield Check(
            server.name, "warning", f"Its catalog has {counted(len(found), 'flaw')}. {advice}"
        )
    for problem in found if linted else ():
        yield Check(f"{server.name} › {problem.path}", "warning", problem.message, ExitCode.FAILED)
