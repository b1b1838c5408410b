"""`history`, `ledger` and `forget`: what the store holds."""

from contextlib import suppress

from porthole.calls.caller import Caller
from porthole.cli.commands.history import _show
from porthole.cli.console import Console
from porthole.cli.context import Context
from porthole.cli.options import SEARCH, positive, switch, takes, value, word
from porthole.errors import ExitCode, PortholeError
from porthole.models.ledger import LedgerEntry
from porthole.models.plain import plain
from porthole.results.ledger import ledger_csv
from porthole.text import when


@takes(
    word("id", "show this entry whole", nargs="?"),
    SEARCH,
    value("--limit", "N", "show at most N (default 200; all with --csv)", type=positive),
    switch("--csv", "print CSV that is safe to open in a spreadsheet"),
)
async def ledger(context: Context) -> ExitCode:
    args, console, stored = context.args, context.console, context.workspace.store.ledger
    if args.id:
        entry = await _with_exact_request(context, stored.get(args.id))
        console.json(plain(entry)) if args.json else _show_entry(console, entry)
        return ExitCode.DONE
    limit = args.limit or (None if args.csv else 200)
    entries = stored.entries(args.search, limit + 1 if limit else -1)
    if limit and len(entries) > limit:
        console.note(f"These are the newest {limit}. For more, raise --limit.")
        entries.pop()
    if args.csv:
        console.raw(ledger_csv(entries))
        return ExitCode.DONE
    rows = [
        [each.id, when(each.time), each.outcome, each.destination, each.what, each.by, each.content]
        for each in entries
    ]
    empty = "No entry matches." if args.search else "Nothing has left, and nothing was stopped."
    return _show(context, plain(entries), rows, empty)


async def _with_exact_request(context: Context, entry: LedgerEntry) -> LedgerEntry:
    """The ledger only sums up a model request. Its conversation, while kept, can give it whole."""
    if entry.kind == "model" and entry.conversation and not entry.call:
        from porthole.agent.conversation import Conversation

        with suppress(PortholeError):
            chat = await Conversation.resume(context.workspace.calls, Caller(), entry.conversation)
            entry.content = (await chat.request_body(entry.id)).decode()
    return entry


def _show_entry(console: Console, entry: LedgerEntry) -> None:
    facts = plain(entry) | {
        "time": when(entry.time),
        "flags": ", ".join(entry.flags),
        "content": "",
    }
    console.out("\n".join(f"{name}: {value}" for name, value in facts.items() if value))
    console.out(f"\n{entry.content}")
