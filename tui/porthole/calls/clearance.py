"""Turn the gate's decision into permission to send, asking the caller where it must."""

import asyncio
from collections.abc import Awaitable, Callable

from porthole.calls.caller import Caller
from porthole.calls.checks import in_words
from porthole.errors import Stopped, UsageError
from porthole.events import CallHeld, Events
from porthole.gate.grants import FOR_THE_CONVERSATION
from porthole.models.calls import Call, CallState
from porthole.models.questions import Choice, Question
from porthole.models.verdicts import Assessment, Decision

# Assesses the call as it is now, and fills in its `problems`.
Examine = Callable[[], Awaitable[Assessment]]
# Words the question. It runs in a thread.
Pose = Callable[[Assessment], Question]
# Keeps what an answer grants.
Grant = Callable[[Choice], Awaitable[None]]
# Returns as much of the user's reason for a refusal as the reader may be told.
Vet = Callable[[str], Awaitable[str]]

_ALLOWED_BY = {
    Choice.ONCE: "you, once",
    Choice.CONVERSATION: FOR_THE_CONVERSATION,
    Choice.SERVER: FOR_THE_CONVERSATION,
    Choice.ALWAYS: "you, always",
}


async def clear(
    call: Call,
    caller: Caller,
    examine: Examine,
    pose: Pose,
    grant: Grant | None = None,
    *,
    events: Events | None = None,
    step: bool = False,
    vet: Vet | None = None,
) -> Assessment:
    """Returns what may be sent. Raises Stopped, or UsageError for wrong arguments."""
    assessment = await _checked(call, examine)
    if _is_allowed(call, assessment, step):
        return assessment
    if caller.approve is None:
        raise Stopped(_refusal(assessment, caller))
    async with caller.turn:
        assessment = await _checked(call, examine)
        while not _is_allowed(call, assessment, step):
            question = call.question = await asyncio.to_thread(pose, assessment)
            call.state = CallState.HELD
            if events:
                events.emit(CallHeld(call))
            try:
                approval = await caller.approve(call)
            finally:
                call.question = None
            if approval.choice in (Choice.DENY, Choice.REFERENCE):
                if approval.choice is Choice.REFERENCE and grant:
                    await grant(Choice.REFERENCE)
                    raise Stopped("The user chose by reference only.")
                reason = await vet(approval.reason) if vet else approval.reason
                raise Stopped(f"The user denied it{f': {reason}' if reason.strip() else '.'}")
            if question.editable and approval.arguments not in (None, assessment.arguments):
                call.arguments, call.edited = approval.arguments or {}, True
            # While the question was open, the server or the history may have changed too.
            shown, assessment = assessment, await _checked(call, examine)
            if not call.problems and shown.covers(assessment):
                choice = approval.choice if question.option(approval.choice) else Choice.ONCE
                call.allowed_by = _ALLOWED_BY[choice]
                if grant:
                    await grant(choice)
                break
    return assessment


def _refusal(assessment: Assessment, caller: Caller) -> str:
    """Why something that needs approval is denied when nobody can be asked."""
    options = " ".join(assessment.options)
    said = ["It needs approval, and there is nobody to ask.", *assessment.reasons]
    if caller.reader and "--allow-from" in options:
        said.append(
            f'--allow-from also releases to {caller.reader.title}, unless to_model is "never".'
        )
    return " ".join([*said, f"To allow it, add {options}" if options else "No option allows it."])


async def _checked(call: Call, examine: Examine) -> Assessment:
    assessment = call.assessment = await examine()
    if call.problems and not call.edited:
        raise UsageError(f"{in_words(call.problems)}.")
    if assessment.decision is Decision.DENY:
        raise Stopped(" ".join(assessment.reasons))
    if call.problems:
        assessment.reasons.insert(0, f"The edit is not valid: {in_words(call.problems)}.")
    return assessment


def _is_allowed(call: Call, assessment: Assessment, step: bool) -> bool:
    allowed = assessment.decision is Decision.ALLOW and not step and not call.problems
    if allowed:
        call.allowed_by = assessment.allowed_by
    return allowed
