"""The ledger as one HTML page for a review board.

The page is made from totals, so it never sees an entry's content or title. A host, an option or a
rule's name could still hold a private value, so the gate's own checks hide any that they find.
"""

import getpass
import os
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from porthole import __version__
from porthole.calls.caller import Caller
from porthole.gate.matcher import Strings, scan
from porthole.gate.tokens import located, sought
from porthole.models.ledger import OUTCOMES, SENT, Period, Total
from porthole.results.amounts import size
from porthole.text import visible, when
from porthole.workspace.workspace import Workspace

_time = partial(when, layout="%Y-%m-%d %H:%M")
_TABLES = ("destinations", "sources", "flagged", "allowed", "gaps")
_KINDS = {
    "model": "requests to the model",
    "result": "results",
    "message": "typed messages",
    "tool": "arguments of tools",
    "request": "a server's own requests",
    "start": "starts of an open server",
}


def ledger_report(workspace: Workspace, period: Period) -> str:
    totals = workspace.records.totals(period)
    texts = {text for total in totals for text in (total.destination, total.by, *total.flags)}
    safe = _without_private_values(workspace, texts)
    # Each table has a row for each key, with the totals that it sums up.
    tables = {name: defaultdict[tuple[str, ...], list[Total]](list) for name in _TABLES}
    for total in totals:
        place, by = total.destination, total.by = safe[total.destination], safe[total.by]
        tables["destinations"][place,].append(total)
        if total.gap:
            tables["gaps"][total.gap, place].append(total)
        if total.outcome in SENT:
            tables["allowed"][by, place].append(total)
            kind = _KINDS.get(total.kind, total.kind)
            for flag in total.flags:
                if flag.startswith("from:"):
                    row = safe[flag].removeprefix("from:"), place, kind, by
                    tables["sources"][row].append(total)
                else:
                    tables["flagged"][safe[flag], place, by].append(total)
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters |= {"size": size, "time": _time, "number": "{:,}".format}
    template = Path(__file__).with_suffix(".html.jinja").read_text(encoding="utf-8")
    return environment.from_string(template).render(
        user=visible(getpass.getuser()),
        machine=visible(os.uname().nodename),
        version=__version__,
        now=(now := time.time()),
        zone=time.strftime("%Z"),
        since=period.since or min((total.first for total in totals), default=now),
        until=min(period.before, now),
        outcomes=OUTCOMES,
        totals=totals,
        **{name: sorted(table.items()) for name, table in tables.items()},
    )


def _without_private_values(workspace: Workspace, texts: set[str]) -> dict[str, str]:
    """Each text, with whatever a rule matches or a private result held replaced."""
    matches = scan(Strings(texts), workspace.gates.of(Caller()).rules, workspace.gates.secrets)
    known = workspace.memory.origins(sought("\n\n".join(texts)))
    safe = {}
    for text in texts:
        spans = [(match.start, match.end) for match in matches.get(text, ())]
        spans += [span for each in located(text, known).values() for span in each]
        shown, done = "", 0
        for start, end in sorted(spans):
            shown += f"{text[done:start]}[private]" * (start >= done)
            done = max(done, end)
        safe[text] = visible(shown + text[done:])
    return safe
