"""`porthole ledger`: what left or was stopped."""

import asyncio
from contextlib import suppress
from itertools import islice
from math import inf

from porthole.cli.context import Context
from porthole.cli.options import SEARCH, moment, positive, switch, takes, value, word
from porthole.errors import PortholeError, UsageError
from porthole.models.ledger import SENT, Destination, LedgerEntry, Period, by_destination
from porthole.models.plain import plain
from porthole.results.ledger import ledger_csv
from porthole.text import one_line, when

_LIMIT = 200


@takes(
    word("id", "show this entry whole", nargs="?"),
    SEARCH,
    switch("--summary", "sum the entries up by destination"),
    value("--limit", "N", f"show at most N (default {_LIMIT}; all with --csv)", type=positive),
    switch("--csv", "print CSV that is safe to open in a spreadsheet"),
    switch("--report", "print one HTML page for a review board, with no private value"),
    value("--since", "DATE", "only from this day on, such as 2027-01-01", type=moment, default=0),
    value("--before", "DATE", "only what is older than this day", type=moment, default=inf),
)
async def ledger(context: Context) -> None:
    args, console, records = context.args, context.console, context.workspace.records
    if args.summary and (args.csv or args.id or args.limit):
        raise UsageError("--summary covers every matching entry. It takes --search and --json.")
    period = Period(args.since, args.before)
    if period.since >= period.before:
        raise UsageError("--since must be earlier than --before.")
    if args.report:
        if args.summary or args.csv or args.id or args.limit or args.search or args.json:
            raise UsageError("--report covers every entry. It takes --since and --before.")
        from porthole.workspace.ledger_report import ledger_report

        console.raw(await asyncio.to_thread(ledger_report, context.workspace, period))
        return
    matching = records.entries(args.search, period)
    if args.id:
        entry = records.entry(args.id)
        # Once its conversation is gone, only what was new in the request is left.
        with suppress(PortholeError):
            if entry.is_model_request:
                entry.content = records.exact_request(entry)
        context.show(plain(entry), _described(entry))
        return
    if args.summary:
        places = await asyncio.to_thread(records.destinations, args.search, period)
        console.json(plain(places)) if args.json else console.out(_summary(places), end="")
        apart = sum(each.apart for each in matching) if args.search else 0
        if apart:
            console.note(f"Left out: {apart:,} with the words only in different rows.")
        found = bool(places or apart)
    elif args.csv:
        for lines in ledger_csv(islice(matching, args.limit)):
            console.raw(lines)
        found = True
    else:
        limit = args.limit or _LIMIT
        entries = await asyncio.to_thread(list, islice(matching, limit + 1))
        _show(context, entries, limit)
        found = bool(entries)
    if not found and not args.json:
        if_none = "Nothing has left, and nothing was stopped."
        console.note("No entry matches." if args.search or period != Period() else if_none)
    if args.search and (caveat := records.unsearched(period)):
        console.note(caveat)


def _show(context: Context, entries: list[LedgerEntry], limit: int) -> None:
    args, console, shown = context.args, context.console, entries[:limit]
    if args.json:
        console.json([plain(each) | {"words_apart": each.apart} for each in shown])
    elif args.search:
        for entry in shown:
            console.out("  ".join(one_line(cell) for cell in _row(entry)))
            apart = "The words are only in different rows, such as: " * entry.apart
            console.out(f"  │ {apart}{one_line(entry.passage)}")
    elif shown:
        console.table([[*_row(entry), one_line(entry.content, 100)] for entry in shown])
    if len(entries) > limit:
        console.note(f"These are the newest {limit}. For more, raise --limit.")
    elif args.search and shown and not args.json:
        places = by_destination(entry for entry in shown if not entry.apart)
        console.note("\n" + (_summary(places).rstrip() or "No entry holds these words in one row."))


def _row(entry: LedgerEntry) -> list[str]:
    about = [entry.outcome, entry.destination, entry.title, one_line(entry.by, 40)]
    return [entry.id, when(entry.time), *about]


def _summary(places: list[Destination]) -> str:
    return "".join(f"{one_line(each.name)}\n  {one_line(each.sentence, 2000)}\n" for each in places)


def _described(entry: LedgerEntry) -> str:
    facts = plain(entry) | {"time": when(entry.time), "flags": ", ".join(entry.flags)}
    content, whole = facts.pop("content"), facts.pop("whole")
    facts["note"] = "" if whole or entry.outcome not in SENT else "more went than this entry holds"
    lines = (f"{name}: {one_line(str(value), 2000)}\n" for name, value in facts.items() if value)
    return f"{''.join(lines)}\n{content}"
