"""`porthole sessions`: list the conversations."""

import asyncio
from datetime import datetime

from porthole.cli.context import Context
from porthole.cli.options import LIMIT, takes
from porthole.errors import ExitCode
from porthole.models.plain import plain
from porthole.text import counted


@takes(LIMIT)
async def sessions(context: Context) -> ExitCode:
    found = await asyncio.to_thread(context.workspace.records.conversations, context.args.limit)
    if context.args.json:
        context.console.json(plain(found))
    elif found:
        rows = [
            (
                each.id,
                f"{datetime.fromtimestamp(each.updated):%Y-%m-%d %H:%M}",
                each.model,
                counted(each.calls, "call"),
                each.title,
            )
            for each in found
        ]
        context.console.table(rows)
    else:
        context.console.note('There is no conversation yet. Start one with: porthole ask "..."')
    return ExitCode.DONE
