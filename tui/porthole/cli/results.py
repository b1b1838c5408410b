"""Print an ended call: its result on standard output, and all else on standard error."""

from pathlib import Path

from porthole.cli.console import Console
from porthole.cli.context import Context
from porthole.errors import UsageError
from porthole.models.calls import Call, CallState
from porthole.models.plain import JsonObject
from porthole.results import contacts
from porthole.results.content import as_text, media

_NOT_SENT = {CallState.INVALID: "Not sent", CallState.DENIED: "Stopped by the gate"}


def show_outcome(console: Console, call: Call, *, quiet: bool = False) -> None:
    for line in () if quiet and call.state is CallState.DONE else contacts.summary(call.contacts):
        console.note(line)
    for warning in call.warnings:
        console.note(f"Warning: {warning}")
    if call.error:
        console.note(f"{_NOT_SENT.get(call.state, 'Error')}: {call.error}")
    if not all(line.strip() in call.error for line in call.stderr.splitlines()):
        console.note("Its standard error during this call:")
        console.quote(call.stderr)


def show_result(context: Context, call: Call) -> None:
    args, console, result = context.args, context.console, call.result
    if result is not None:
        if args.json:
            console.json(result, context.workspace.records.result_json(call))
        elif result.get("isError"):
            _show_cause(console, call)
            console.note(f"The tool reported an error: {as_text(result) or 'it gave no reason.'}")
        elif args.csv:
            _show_csv(console, call, result)
        elif text := as_text(result):
            console.out(text, end="" if text.endswith("\n") else "\n")
        elif not args.quiet:
            console.note("The result is empty.")
        if args.media:
            save_media(console, call, context.cwd / args.media)
    show_outcome(console, call, quiet=args.quiet)


def _show_cause(console: Console, call: Call) -> None:
    from porthole.connections.tracebacks import cause_of

    if (cause := cause_of(call.stderr)) and str(cause) not in call.error:
        console.note(str(cause))


def _show_csv(console: Console, call: Call, result: JsonObject) -> None:
    from porthole.results.data import data_of, notes_of
    from porthole.results.tables import tables_of, to_csv

    data = data_of(result)
    if tables := tables_of(result, data):
        console.raw(to_csv(tables[0].columns, tables[0].rows))
    elif [] in (data.values() if isinstance(data, dict) else [data]):
        console.note("The table has no rows.")
    else:
        raise UsageError(f"The result is not a table. To see it, run: porthole history {call.id}")
    for note in tables[0].notes if tables else notes_of(data):
        console.note(f"Note: {note}")


def save_media(console: Console, call: Call, folder: Path) -> None:
    """For the owner alone, since a picture may show private data."""
    for number, item in enumerate(media(call.result), 1):
        path = folder / f"{call.id}-{number}{item.suffix}"
        path.touch(0o600)
        path.write_bytes(item.data)
        console.note(f"Saved {path}")
