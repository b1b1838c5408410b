"""The lines above a result: its state, time and size, its hosts and warnings, and the views."""

import time

from textual.content import Content

from porthole.calls.rehearsal import conclusive
from porthole.events import CallProgressed
from porthole.models.calls import Actor, Call, CallState
from porthole.models.verdicts import Verdict
from porthole.results.amounts import duration, size
from porthole.text import one_line
from porthole.ui.rows import spread
from porthole.ui.verdicts import FAINT
from porthole.ui.viewer.chart_view import bar
from porthole.ui.viewer.reports import UNSURE, sent_verdict, state_badge

SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
FRAMES = 30
DOING = {CallState.NEW: "starting", CallState.RUNNING: "running"}
# From these widths, the first line also holds the verdict, and then the views.
ROOMY, WIDE = 70, 110


def next_tick(call: Call) -> float:
    """Seconds until the spinner moves. It slows down on a long call, to spare the processor."""
    return 1 / FRAMES if time.time() - call.started < 5 else 3 / FRAMES


def _title(call: Call, room: int) -> Content:
    return Content.styled(one_line(call.title if len(call.title) <= room else call.name), "bold")


def _verdict(call: Call) -> Content:
    """Empty if the form has said "stays" already, or if a local call has no arguments."""
    if (judged := call.assessment) and judged.verdict is not Verdict.LEAVES:
        is_said = call.actor is Actor.HAND and judged.verdict is Verdict.STAYS
        if is_said or not judged.leaves:
            return Content()
    return sent_verdict(call)


def header(
    call: Call, length: int | None, busy: bool, views: Content, hint: str, width: int
) -> tuple[Content, list[Content]]:
    """The first line, and a line for the views if that has no room for them."""
    badge, seconds, verdict = state_badge(call.state), call.seconds, _verdict(call)
    if busy and call.state is not CallState.WAITING:
        elapsed = max(time.time() - call.started, 0)
        sign = SPINNER[int(elapsed * FRAMES) % len(SPINNER)]
        badge = Content.styled(f"{sign} {DOING.get(call.state, 'storing')}", "$text-primary")
        seconds = seconds or elapsed
    aside = Content.styled(one_line(hint), FAINT)
    extras = [aside.truncate(width // 5, ellipsis=True), views] * (width >= WIDE)
    figures = "  ".join(filter(None, [duration(seconds), "" if length is None else size(length)]))
    extras += [*[verdict] * (width >= ROOMY), Content.styled(figures, FAINT)]
    right = Content("   ").join(filter(None, extras))
    title = _title(call, width - badge.cell_length - right.cell_length - 2)
    aside = aside if aside or width >= ROOMY else verdict
    aside = aside.truncate(max(width - views.cell_length - 2, 1), ellipsis=True)
    second = [spread(views, aside, width)] if views and width < WIDE else []
    return spread(badge + " " + title, right, width), second


def rehearsal_headline(call: Call, width: int) -> list[Content]:
    badge = ("◇ rehearsed ", "$text-accent") if conclusive(call) else ("! inconclusive ", UNSURE)
    return [Content.assemble(badge, _title(call, width - len(badge[0])))]


def progress_lines(event: CallProgressed, width: int) -> list[Content]:
    lines = [Content(one_line(event.message))] if event.message else []
    if not (event.total and event.total > 0 and event.progress >= 0):
        return [Content.styled(f"progress: {event.progress:g}", FAINT), *lines]
    share = min(event.progress / event.total, 1)
    figure = f" {share:4.0%}  {event.progress:g}/{event.total:g}"
    track = bar(share, 0, 1, max(min(width - len(figure), 50), 4)).stylize("on $foreground 10%")
    return [track + figure, *lines]
