"""`history`, `ledger` and `forget`: what the store holds."""

import json
from collections.abc import Sequence
from contextlib import suppress

from porthole.calls.checks import input_schema
from porthole.calls.shell_command import as_command
from porthole.cli.context import Context
from porthole.cli.options import LIMIT, SEARCH, switch, takes, value, word
from porthole.cli.results import show_outcome
from porthole.errors import ExitCode, UsageError
from porthole.models.calls import Call
from porthole.models.plain import Json, plain
from porthole.results.content import as_text
from porthole.text import when


@takes(
    word("id", "show this call whole", nargs="?"),
    SEARCH,
    LIMIT,
    value("--compare", "ID", "show how that call's result differs from this one's"),
    switch("--as-command", "print the call as a `porthole call` command"),
    value("--save", "NAME", "save the call under a name, for `porthole run`"),
    switch("--saved", "list the saved calls"),
)
async def history(context: Context) -> ExitCode:
    args, console, stored = context.args, context.console, context.workspace.store.history
    if args.id:
        return _one_call(context, stored.get(args.id))
    if args.compare or args.as_command or args.save:
        raise UsageError("Name a call first: porthole history ID ...")
    if args.saved:
        saved = stored.named().items()
        items = [
            {"id": name, "server": call.server, "name": call.name, "arguments": call.arguments}
            for name, call in saved
        ]
        rows = [[name, call.title, json.dumps(call.arguments)] for name, call in saved]
        return _show(context, items, rows, "No call is saved. To save one, add --save NAME to it.")
    calls = stored.search(args.search, args.limit + 1)
    if len(calls) > args.limit:
        console.note(f"These are the newest {args.limit}. For more, raise --limit.")
        calls.pop()
    rows = [
        [
            call.id,
            when(call.time),
            call.actor,
            call.state,
            call.verdict or "",
            call.title,
            call.preview,
        ]
        for call in calls
    ]
    items = (
        [
            plain(call) | {"arguments": stored.get(call.id, with_result=False).arguments}
            for call in calls
        ]
        if args.json
        else []
    )
    return _show(context, items, rows, "No call matches." if args.search else "No calls yet.")


def _one_call(context: Context, call: Call) -> ExitCode:
    args, console, workspace = context.args, context.console, context.workspace
    if args.compare:
        return _compare(context, workspace.store.history.get(args.compare), call)
    if args.save:
        workspace.store.history.name_call(args.save, call)
        console.note(f"Saved. To run it again: porthole run {args.save}")
    if args.as_command:
        schema = None
        with suppress(UsageError):
            schema = input_schema(workspace.calls.state(call.server).catalog, call)
        command = as_command(call, schema)
        console.json({"command": command}) if args.json else console.out(command)
    elif args.json:
        console.json(plain(call))
    elif not args.save:
        console.show_call(call, whole=True, descriptor=1)
        allowed = f", allowed by {call.allowed_by}" if call.allowed_by else ""
        console.out(f"{when(call.started)}, {call.state}{allowed}\n")
        if call.result is not None:
            console.out(as_text(call.result))
        show_outcome(console, call)
    return ExitCode.DONE


def _compare(context: Context, other: Call, call: Call) -> ExitCode:
    from porthole.results.differences import differences

    lines = differences(call.result, other.result)
    if context.args.json:
        context.console.json({"differences": lines})
    else:
        context.console.out("\n".join(lines) or "The results are the same.")
    return ExitCode.FAILED if lines else ExitCode.DONE


def _show(context: Context, items: Json, rows: Sequence[Sequence[str]], empty: str) -> ExitCode:
    if context.args.json:
        context.console.json(items)
    elif rows:
        context.console.table(rows)
    else:
        context.console.note(empty)
    return ExitCode.DONE
