"""`porthole forget`: erase calls and conversations from the store."""

import asyncio
from argparse import ArgumentTypeError
from datetime import datetime

from porthole.cli.context import Context
from porthole.cli.options import switch, takes, value, word
from porthole.errors import ExitCode, Stopped, UsageError


def moment(text: str) -> float:
    try:
        return datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        raise ArgumentTypeError(f'"{text}" is not a date. Write it as 2027-01-31.') from None


@takes(
    word("id", "a call or a conversation", nargs="?"),
    value("--before", "DATE", "erase all that is older, such as 2027-01-31", type=moment),
    switch("--all", "erase them all"),
    value("--saved", "NAME", "remove only this saved call"),
    switch("--yes", "do not ask first"),
)
async def forget(context: Context) -> ExitCode:
    args, console, records = context.args, context.console, context.workspace.records
    if [bool(args.id), args.before is not None, args.all, bool(args.saved)].count(True) != 1:
        raise UsageError("Say what to forget: one ID, --before DATE, --all, or --saved NAME.")
    if args.saved:
        await asyncio.to_thread(records.unsave, args.saved)
        report = {"calls": 0, "conversation": None, "conversations": 0}
        console.json(report) if args.json else console.out(
            f'Removed the saved call "{args.saved}".'
        )
        return ExitCode.DONE
    erasure = await asyncio.to_thread(records.plan_forget, args.id or None, args.before)
    if not erasure.is_empty:
        console.note(erasure.warning)
        if console.interactive and not args.yes and not await console.confirm("Erase it for good?"):
            raise Stopped("Nothing was erased.")
    await asyncio.to_thread(records.forget, erasure)
    if args.json:
        console.json(
            {name: vars(erasure)[name] for name in ("calls", "conversation", "conversations")}
        )
    else:
        console.out("Nothing is that old." if erasure.is_empty else f"Erased {erasure.summary}.")
    return ExitCode.DONE
