"""`porthole export`: a conversation as Markdown, HTML or JSON."""

from porthole.cli.context import Context
from porthole.cli.options import switch, takes, value, word
from porthole.errors import ExitCode, UsageError


@takes(
    word("id", 'a conversation; "last" is the newest'),
    value("--format", "FORMAT", "md (default), html or json", choices=("md", "html", "json")),
    switch("--reveal", "put masked values back"),
)
async def export(context: Context) -> ExitCode:
    from porthole.agent.export import formats

    args = context.args
    if args.json and args.format not in (None, "json"):
        raise UsageError(f"--json and --format {args.format} ask for different formats.")
    format = "json" if args.json else args.format or "md"
    text = await formats.export(context.workspace, args.id, format, reveal=args.reveal)
    context.console.raw(text)
    return ExitCode.DONE
