"""`history`, `ledger` and `forget`: what the store holds."""

from porthole.cli.context import Context
from porthole.cli.options import switch, takes, value, word
from porthole.errors import ExitCode, UsageError
from porthole.text import counted


@takes(
    word("id", "a call or a conversation", nargs="?"),
    switch("--all", "erase them all"),
    value("--saved", "NAME", "remove only this saved call"),
)
async def forget(context: Context) -> ExitCode:
    args, console, store = context.args, context.console, context.workspace.store
    if [bool(args.id), args.all, bool(args.saved)].count(True) != 1:
        raise UsageError("Say what to forget: one ID, --all, or --saved NAME.")
    count, conversation = 0, None
    if args.saved:
        store.history.unname(args.saved)
    elif args.all:
        count = store.forget_all()
    else:
        count, conversation = store.forget(args.id)
    if args.json:
        console.json({"calls": count, "conversation": conversation})
    elif args.saved:
        console.out(f'Removed the saved call "{args.saved}".')
    else:
        more = (
            ", and every conversation"
            if args.all
            else conversation and f", and conversation {conversation}"
        )
        console.out(f"Erased {counted(count, 'call')}{more or ''}.")
    return ExitCode.DONE
