"""`porthole history`: list, show, compare and save past calls."""

import asyncio
import json

from porthole.cli.context import Context
from porthole.cli.options import LIMIT, SEARCH, switch, takes, value, word
from porthole.cli.results import show_outcome
from porthole.errors import ExitCode, UsageError
from porthole.models.calls import Call, CallSummary
from porthole.models.plain import plain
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
    args, records = context.args, context.workspace.records
    if args.id and args.compare:
        return _compare(context, records.call(args.id), records.call(args.compare))
    if args.id:
        await _one_call(context, records.call(args.id))
    elif args.compare or args.as_command or args.save:
        raise UsageError("Name a call first: porthole history ID ...")
    elif args.saved:
        _list_saved(context, records.saved())
    else:
        _list(context, await asyncio.to_thread(records.calls, args.search, args.limit + 1))
    return ExitCode.DONE


def _list(context: Context, calls: list[CallSummary]) -> None:
    args, console, records = context.args, context.console, context.workspace.records
    shown = calls[: args.limit]
    if args.json:
        whole = (records.call(call.id, with_result=False) for call in shown)
        console.json(
            [
                plain(call) | {"arguments": each.arguments}
                for call, each in zip(shown, whole, strict=True)
            ]
        )
    elif shown:
        console.table([_row(call) for call in shown])
    else:
        console.note("No call matches." if args.search else "No calls yet.")
    if len(calls) > args.limit:
        console.note(f"These are the newest {args.limit}. For more, raise --limit.")


def _row(call: CallSummary) -> list[str]:
    about = [call.actor, call.state, call.verdict or "", call.title]
    return [call.id, when(call.time), *about, call.preview]


def _list_saved(context: Context, saved: dict[str, Call]) -> None:
    if context.args.json:
        context.console.json(
            [
                {"id": name, "server": call.server, "name": call.name, "arguments": call.arguments}
                for name, call in saved.items()
            ]
        )
    elif saved:
        rows = [[name, call.title, json.dumps(call.arguments)] for name, call in saved.items()]
        context.console.table(rows)
    else:
        context.console.note("No call is saved. To save one, add --save NAME to it.")


async def _one_call(context: Context, call: Call) -> None:
    args, console, workspace = context.args, context.console, context.workspace
    if args.save:
        await asyncio.to_thread(workspace.records.save, args.save, call)
        console.note(f"Saved. To run it again: porthole run {args.save}")
    if args.as_command:
        command = workspace.shell_command(call)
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


def _compare(context: Context, call: Call, other: Call) -> ExitCode:
    comparison = context.workspace.records.compare(call, other)
    if context.args.json:
        context.console.json({"differences": comparison.results, "arguments": comparison.arguments})
    else:
        for line in comparison.arguments:
            context.console.note(f"argument {line}")
        context.console.out("\n".join(comparison.results) or "The results are the same.")
    return ExitCode.FAILED if comparison.results else ExitCode.DONE
