"""`sessions`, `export` and `replay`: list past conversations, print one, or run its calls again."""

import asyncio

from porthole.cli.context import Context
from porthole.cli.options import GRANTS, LIMIT, switch, takes, value, word
from porthole.errors import ExitCode, UsageError
from porthole.models.plain import plain
from porthole.text import counted, one_line, when


@takes(LIMIT)
async def sessions(context: Context) -> None:
    found = await asyncio.to_thread(context.workspace.records.conversations, context.args.limit)
    rows = [
        [it.id, when(it.updated, "%Y-%m-%d %H:%M"), it.model, counted(it.calls, "call"), it.title]
        for it in found
    ]
    if_none = 'There is no conversation yet. Start one with: porthole ask "..."'
    context.show_list(plain(found), rows, if_none)


@takes(
    word("id", 'a conversation; "last" is the newest'),
    value("--format", "FORMAT", "md (default), html or json", choices=("md", "html", "json")),
    switch("--reveal", "put masked values back"),
)
async def export(context: Context) -> None:
    from porthole.agent.export import formats

    args = context.args
    if args.json and args.format not in (None, "json"):
        raise UsageError(f"--json and --format {args.format} ask for different formats.")
    format = "json" if args.json else args.format or "md"
    text = await formats.export(context.workspace, args.id, format, reveal=args.reveal)
    context.console.raw(text)


@takes(word("id", "a conversation, or an exported JSON file"), *GRANTS)
async def replay(context: Context) -> ExitCode:
    from porthole.agent import replay as replays
    from porthole.agent.export.document import document

    workspace, console, source = context.workspace, context.console, context.args.id
    if source.isalnum() and not (context.cwd / source).is_file():
        conversation = await document(workspace, source, reveal=True)
    else:
        conversation = await asyncio.to_thread(replays.read_export, context.cwd / source)
    sent = replays.sent_calls(conversation)
    if not sent:
        raise UsageError("No server answered a call in this conversation, so none can be replayed.")
    await context.start(dict.fromkeys(entry["server"] for entry in sent))
    done = []
    async for replayed in replays.replay(workspace, context.caller(), conversation):
        done.append(replayed)
        if not context.args.json:
            console.out(f"{replayed.outcome:<12}  {one_line(replayed.call.title)}")
            for line in filter(None, (*replayed.differences, replayed.reason)):
                console.out(f"  {line}")
    if context.args.json:
        rows = [
            {"server": each.call.server, "name": each.call.name, "arguments": each.call.arguments}
            | {"outcome": each.outcome, "differences": each.differences, "reason": each.reason}
            for each in done
        ]
        calls = workspace.secrets.redact_json(rows)
        console.json({"conversation": conversation["id"], "calls": calls})
    else:
        outcomes = [each.outcome for each in done]
        tally = (f"{outcomes.count(outcome)} {outcome}" for outcome in dict.fromkeys(outcomes))
        console.note(f"{counted(len(done), 'call')}: {', '.join(tally)}.")
    return max(each.exit_code for each in done)
