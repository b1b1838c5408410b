"""`porthole replay`: run a conversation's calls again, and compare the results."""

import asyncio

from porthole.cli.context import Context
from porthole.cli.options import GRANTS, takes, word
from porthole.errors import ExitCode, UsageError
from porthole.results.rerun import Rerun
from porthole.text import counted, one_line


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
            _show(context, replayed)
    if context.args.json:
        rows = [
            {"server": each.call.server, "name": each.call.name, "arguments": each.call.arguments}
            | {"outcome": each.outcome, "differences": each.differences, "reason": each.reason}
            for each in done
        ]
        console.json(
            {"conversation": conversation["id"], "calls": workspace.secrets.redact_json(rows)}
        )
    else:
        outcomes = [each.outcome for each in done]
        tally = (f"{outcomes.count(outcome)} {outcome}" for outcome in dict.fromkeys(outcomes))
        console.note(f"{counted(len(done), 'call')}: {', '.join(tally)}.")
    return max(each.exit_code for each in done)


def _show(context: Context, replayed: Rerun) -> None:
    context.console.out(f"{replayed.outcome:<12}  {one_line(replayed.call.title)}")
    for line in filter(None, (*replayed.differences, replayed.reason)):
        context.console.out(f"  {line}")
