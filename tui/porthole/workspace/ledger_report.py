"""The ledger as one HTML page for a review board.

The page is made from totals, so it never sees an entry's content or title. A host, an option or a
rule's name could still hold a private value, so the gate's own checks hide any that they find.
"""

import getpass
import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from porthole import __version__
from porthole.calls.caller import Caller
from porthole.gate.matcher import Strings, scan
from porthole.gate.tokens import located, sought
from porthole.models.ledger import GAPS, OUTCOMES, SENT, Period, Total
from porthole.results.amounts import size
from porthole.text import counted, visible
from porthole.workspace.workspace import Workspace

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
    sent = [total for total in totals if total.outcome in SENT]
    texts = {text for total in totals for text in (total.destination, total.by, *total.flags)}
    safe = _without_private_values(workspace, texts)
    for total in totals:
        total.destination, total.by = safe[total.destination], safe[total.by]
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
        counted=counted,
        outcomes=OUTCOMES,
        totals=totals,
        destinations=_grouped(totals, lambda it: [(it.destination,)]),
        sources=_grouped(
            sent,
            lambda it: [
                (
                    safe[flag].removeprefix("from:"),
                    it.destination,
                    _KINDS.get(it.kind, it.kind),
                    it.by,
                )
                for flag in it.flags
                if flag.startswith("from:")
            ],
        ),
        flagged=_grouped(
            sent,
            lambda it: [
                (safe[flag], it.destination, it.by)
                for flag in it.flags
                if not flag.startswith("from:")
            ],
        ),
        allowed=_grouped(sent, lambda it: [(it.by, it.destination)]),
        gaps=_grouped(totals, lambda it: [(GAPS[it.gap], it.destination)] if it.gap else []),
    )


def _grouped(
    totals: list[Total], keys: Callable[[Total], Iterable[tuple[str, ...]]]
) -> list[tuple[tuple[str, ...], list[Total]]]:
    groups = defaultdict(list)
    for total in totals:
        for key in keys(total):
            groups[key].append(total)
    return sorted(groups.items())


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


def _time(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(moment))
