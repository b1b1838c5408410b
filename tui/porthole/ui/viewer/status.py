"""The lines above a result: its state, time and size, its hosts and warnings, and the views."""

import time
from collections.abc import Callable

from textual.content import Content

from porthole.calls.rehearsal import conclusive
from porthole.events import CallProgressed
from porthole.models.calls import Call, CallState
from porthole.results.amounts import duration, size
from porthole.text import one_line
from porthole.ui.rows import spread
from porthole.ui.verdicts import FAINT
from porthole.ui.viewer.chart_view import bar
from porthole.ui.viewer.reports import UNSURE, state_badge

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


def headline(
    call: Call, length: int | None, extras: list[Content], width: int, *, busy: bool
) -> Content:
    badge, seconds = state_badge(call.state), call.seconds
    if busy and call.state is not CallState.WAITING:
        elapsed = max(time.time() - call.started, 0)
        sign = SPINNER[int(elapsed * FRAMES) % len(SPINNER)]
        badge = Content.styled(f"{sign} {DOING.get(call.state, 'storing')}", "$text-primary")
        seconds = seconds or elapsed
    figures = [duration(seconds), "" if length is None else size(length)]
    measured = Content.styled("  ".join(filter(None, figures)), FAINT)
    right = Content("   ").join(filter(None, [*extras, measured]))
    title = _title(call, width - badge.cell_length - right.cell_length - 2)
    return spread(badge + " " + title, right, width)


def header(
    first: Callable[[list[Content], int], Content],
    verdict: Content,
    views: Content,
    hint: str,
    notices: list[Content],
    width: int,
) -> list[Content]:
    """The lines above a result. `first` draws the headline, with the extras that fit in it."""
    aside = Content.styled(one_line(hint), FAINT)
    if width >= WIDE:
        return [first([aside.truncate(width // 5, ellipsis=True), views, verdict], width), *notices]
    lines = [first([verdict] * (width >= ROOMY), width), *notices]
    aside = aside if aside or width >= ROOMY else verdict
    aside = aside.truncate(max(width - views.cell_length - 2, 1), ellipsis=True)
    return [*lines, spread(views, aside, width)] if views else lines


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
