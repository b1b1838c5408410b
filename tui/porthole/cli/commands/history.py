"""`history` and `forget`: list, show, compare, save and erase past calls."""

import asyncio
import json
from functools import partial

from porthole.cli.context import Context
from porthole.cli.options import LIMIT, SEARCH, moment, switch, takes, value, word
from porthole.cli.results import show_outcome
from porthole.errors import ExitCode, Stopped, UsageError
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
        return await _compare(context, records.call(args.id), records.call(args.compare))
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
    args, console, shown = context.args, context.console, calls[: context.args.limit]
    whole = partial(context.workspace.records.call, with_result=False)
    data = (plain(it) | {"arguments": whole(it.id).arguments} for it in shown)
    rows = [
        [it.id, when(it.time), it.actor, it.state, it.verdict or "", it.title, it.preview]
        for it in shown
    ]
    context.show_list(data, rows, "No call matches." if args.search else "No calls yet.")
    if len(calls) > args.limit:
        console.note(f"These are the newest {args.limit}. For more, raise --limit.")


def _list_saved(context: Context, saved: dict[str, Call]) -> None:
    data = (
        {"id": name, "server": call.server, "name": call.name, "arguments": call.arguments}
        for name, call in saved.items()
    )
    rows = [[name, call.title, json.dumps(call.arguments)] for name, call in saved.items()]
    context.show_list(data, rows, "No call is saved. To save one, add --save NAME to it.")


async def _one_call(context: Context, call: Call) -> None:
    args, console, workspace = context.args, context.console, context.workspace
    if args.save:
        await asyncio.to_thread(workspace.records.save, args.save, call)
        console.note(f"Saved. To run it again: porthole run {args.save}")
    if args.as_command:
        command = workspace.shell_command(call)
        context.show({"command": command}, command)
    elif args.json:
        console.json(plain(call))
    elif not args.save:
        console.show_call(call, whole=True, descriptor=1)
        allowed = f", allowed by {call.allowed_by}" if call.allowed_by else ""
        console.out(f"{when(call.started)}, {call.state}{allowed}\n")
        if call.result is not None:
            console.out(as_text(call.result))
        show_outcome(console, call)


async def _compare(context: Context, call: Call, other: Call) -> ExitCode:
    comparison = await asyncio.to_thread(context.workspace.records.compare, call, other)
    for line in () if context.args.json else comparison.arguments:
        context.console.note(f"argument {line}")
    data = {"differences": comparison.results, "arguments": comparison.arguments}
    context.show(data, "\n".join(comparison.results) or "The results are the same.")
    return ExitCode.FAILED if comparison.results else ExitCode.DONE


@takes(
    word("id", "a call or a conversation", nargs="?"),
    value("--before", "DATE", "erase all that is older, such as 2027-01-31", type=moment),
    switch("--all", "erase them all"),
    value("--saved", "NAME", "remove only this saved call"),
    switch("--yes", "do not ask first"),
)
async def forget(context: Context) -> None:
    args, console, records = context.args, context.console, context.workspace.records
    if [bool(args.id), args.before is not None, args.all, bool(args.saved)].count(True) != 1:
        raise UsageError("Say what to forget: one ID, --before DATE, --all, or --saved NAME.")
    if args.saved:
        await asyncio.to_thread(records.unsave, args.saved)
        report = {"calls": 0, "conversation": None, "conversations": 0}
        context.show(report, f'Removed the saved call "{args.saved}".')
        return
    erasure = await asyncio.to_thread(records.plan_forget, args.id or None, args.before)
    if not erasure.is_empty:
        console.note(erasure.warning)
        if console.interactive and not args.yes and not await console.confirm("Erase it for good?"):
            raise Stopped("Nothing was erased.")
    await asyncio.to_thread(records.forget, erasure)
    report = {name: vars(erasure)[name] for name in ("calls", "conversation", "conversations")}
    said = "Nothing is that old." if erasure.is_empty else f"Erased {erasure.summary}."
    context.show(report, said)
