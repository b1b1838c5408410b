"""Run the calls of one reply side by side, with as few questions as their values allow."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

from porthole.agent.journal import abandoned, uninterrupted
from porthole.agent.tools import Toolbox
from porthole.calls.caller import Caller
from porthole.calls.pipeline import Calls
from porthole.errors import PortholeError
from porthole.events import CallEnded, CallSent, Event
from porthole.models.calls import Approval, ApprovalRequest, Call, CallState
from porthole.models.questions import Choice, Option
from porthole.models.verdicts import Assessment, Decision
from porthole.text import one_line

Approve = Callable[[ApprovalRequest], Awaitable[Approval]]
# A question takes in this many further calls, each of which must fit whole on a line.
_MOST_OTHERS, _LONGEST_LINE = 5, 150


@contextmanager
def asking_through(
    caller: Caller, ask: Callable[[Approve, ApprovalRequest], Awaitable[Approval]]
) -> Iterator[None]:
    """Have `ask` get each question, with the caller's own way to put it."""
    own = caller.approve
    caller.approve = own and partial(ask, own)
    try:
        yield
    finally:
        caller.approve = own


class _SharedQuestion:
    """One answer for the calls of a tool that take values by reference. It shows them all."""

    def __init__(self, pipeline: Calls, caller: Caller, waiting: list[Call]) -> None:
        self._pipeline, self._caller, self._waiting = pipeline, caller, waiting
        self._answers: dict[Call | None, tuple[Assessment, Approval]] = {}

    async def ask(self, approve: Approve, request: ApprovalRequest) -> Approval:
        if known := self._answers.pop(request.call, None):
            shown, now = known[0], request.assessment
            if shown.covers(now) and shown.arguments == now.arguments:
                return known[1]
        if not (others := await self._others(request)):
            return await approve(request)
        every = Option(Choice.ONCE, "y", f"these {len(others) + 1} calls", "Send them as shown.")
        question = replace(
            request.question,
            summary=[*map(_line, others.values()), *request.question.summary],
            options=[every if it.choice is Choice.ONCE else it for it in request.question.options],
        )
        approval = await approve(replace(request, question=question))
        if approval.arguments in (None, request.assessment.arguments):
            same = Approval(Choice.ONCE) if approval.choice.is_yes else approval
            self._answers |= {call: (shown, same) for call, shown in others.items()}
        return approval

    async def _others(self, request: ApprovalRequest) -> dict[Call, Assessment]:
        first, shown, found = request.call, request.assessment, dict[Call, Assessment]()
        if self._caller.step or not (first and any(leaf.reference for leaf in shown.leaves)):
            return found
        for call in self._waiting:
            is_open = not call.state.ended and call not in self._answers
            if is_open and call.origin == first.origin and len(found) < _MOST_OTHERS:
                with suppress(PortholeError):
                    its = await self._pipeline.assess(call, self._caller)
                    is_alike = (its.decision, its.labels) == (Decision.ASK, shown.labels)
                    is_plain = not any(leaf.note or leaf.unchecked for leaf in its.leaves)
                    if is_alike and is_plain and _line(its) == one_line(_line(its), _LONGEST_LINE):
                        found[call] = its
        return found


def _line(assessment: Assessment) -> str:
    return "And with " + ", ".join(f"{leaf.path} = {leaf.text}" for leaf in assessment.leaves)


async def run_all(pipeline: Calls, caller: Caller, tools: Toolbox, calls: list[Call]) -> None:
    """Run the calls of one reply side by side, each once the one before has passed the gate.

    So approvals come one at a time, and a grant covers the calls after it. On one server, a call
    that may write runs alone. Cancelling ends every call, and each keeps a true state.
    """
    tasks: dict[Call, asyncio.Task[Call]] = {}
    reads = {call for call in calls if not call.state.ended and tools.is_read_only(call)}
    gated = {call: asyncio.Event() for call in calls}

    def notice(event: Event) -> None:
        if isinstance(event, CallSent) and event.call in gated:
            gated[event.call].set()

    async def run(call: Call) -> Call:
        try:
            return await pipeline.run(call, caller)
        finally:
            gated[call].set()

    def must_wait(call: Call, earlier: Call) -> bool:
        return caller.step or (call.server == earlier.server and not reads >= {call, earlier})

    async def wind_up() -> None:
        await asyncio.gather(*tasks.values(), return_exceptions=True)
        for call in calls:
            if call in waiting or not call.state.ended:
                pipeline.events.emit(CallEnded(abandoned(call)))

    waiting = list(calls)
    shared = _SharedQuestion(pipeline, caller, waiting)
    try:
        with pipeline.events.listening(notice), asking_through(caller, shared.ask):
            for call in calls:
                if before := [task for earlier, task in tasks.items() if must_wait(call, earlier)]:
                    await asyncio.wait(before)
                waiting.remove(call)
                if not call.state.ended and not tools.is_on(call.server, call.name):
                    call.state = CallState.INVALID
                    call.error = "The user has switched this tool off."
                if call.state.ended:
                    pipeline.events.emit(CallEnded(call))
                else:
                    tasks[call] = asyncio.create_task(run(call))
                    await gated[call].wait()
            if tasks:
                await asyncio.wait(tasks.values())
    finally:
        for task in tasks.values():
            task.cancel()
        await uninterrupted(wind_up())
    for task in tasks.values():
        task.result()
