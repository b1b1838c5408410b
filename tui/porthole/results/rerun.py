"""Run a recorded call again, and compare. `porthole replay` and `porthole test` both do so."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from porthole.errors import ExitCode
from porthole.models.calls import Call, CallState

ANSWERED = (CallState.DONE, CallState.ERROR)


@dataclass
class Rerun:
    call: Call
    # `same`, `different`, `not-compared` (it ran, but its result is not recorded) or `not-run`.
    outcome: str
    differences: list[str] = field(default_factory=list)
    reason: str = ""

    @property
    def exit_code(self) -> ExitCode:
        if self.outcome == "not-run" and self.call.state.ended:
            return self.call.state.exit_code
        return ExitCode.DONE if self.outcome in ("same", "not-compared") else ExitCode.FAILED


async def rerun(running: Awaitable[Call], compare: Callable[[Call], list[str] | None]) -> Rerun:
    """`compare` gets a call that was answered, on a thread. It returns None if it has no record."""
    call = await running
    if call.state is CallState.INVALID:
        return Rerun(call, "different", [f"It is no longer valid: {call.error}"])
    if call.state not in ANSWERED:
        return Rerun(call, "not-run", reason=call.error)
    if (found := await asyncio.to_thread(compare, call)) is None:
        return Rerun(call, "not-compared", reason="Its result is not recorded.")
    return Rerun(call, "different" if found else "same", found)
