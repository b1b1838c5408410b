"""What Claude is told of a call: its result, or truthfully why there is none."""

import asyncio

from porthole.agent.messages.content import Packer, encode, message, text_block
from porthole.calls.caller import Caller
from porthole.calls.pipeline import Calls
from porthole.calls.releases import was_edited
from porthole.errors import Stopped
from porthole.gate.masks import Masker
from porthole.models.calls import Call, CallState
from porthole.models.plain import JsonObject
from porthole.models.servers import Outcome

_LONGEST_NOTE = 4_000
_FATES = {
    CallState.DENIED: "The call was denied, and did not run.",
    CallState.INVALID: "The call is not valid, and did not run.",
    CallState.CANCELLED: "The turn was stopped first, so this call was never started.",
    CallState.INTERRUPTED: (
        "The call was sent, then interrupted before its answer came. It may or may not have run."
        " Do not repeat it unless that is harmless or the user asks."
    ),
    CallState.UNREACHABLE: "The server gave no answer. If the call reached it, it may have run.",
}
# In these states, the error is in Porthole's words or the user's. In others it is the server's.
_OWN_ERRORS = (CallState.DENIED, CallState.INVALID)


async def report(
    road: Calls, caller: Caller, masker: Masker, call: Call, use: str, packer: Packer
) -> JsonObject:
    """The `result` item for a call that has ended. `use` is the id of its `tool_use` block."""
    result, withheld = None, ""
    notes = [_FATES[call.state]] if call.state in _FATES else []
    if call.state in _OWN_ERRORS:
        notes.append(call.error)
    elif call.state in (CallState.DONE, CallState.ERROR, CallState.UNREACHABLE):
        try:
            result = await road.release(call, caller)
        except Stopped as error:
            withheld = str(error)
            notes.append(withheld if notes else f"The call ran. {withheld}")
    notes = [*_changes(call, spelled_out=result is not None), *notes]
    edited = result is not None and was_edited(result)
    if result is not None:
        notes += ["The user edited this result."] * edited + _refusals(call)
    failed = call.state is not CallState.DONE or result is None

    def pack() -> list[JsonObject]:
        if failed:
            packer.forbid_pictures()
        note = masker.mask("\n".join(filter(str.strip, notes)))[:_LONGEST_NOTE]
        blocks = [] if result is None else packer.result(result)
        return [text_block(f"[Porthole: {note}]"), *blocks] if note else blocks

    block = {"type": "tool_result", "tool_use_id": use, "content": await asyncio.to_thread(pack)}
    return {
        "call": call.id,
        "state": call.state,
        "error": call.error,
        "withheld": withheld,
        "cut": packer.cut,
        "edited": edited,
        "passed": result is not None,
        "messages": [message("user", block | {"is_error": True} if failed else block)],
    }


def _changes(call: Call, *, spelled_out: bool) -> list[str]:
    """Claude must not take a result for the answer to arguments that were not sent."""
    leaves = call.assessment.leaves if call.assessment else []
    changes = ["The user edited the arguments."] if call.edited else []
    if any(leaf.original is not None for leaf in leaves):
        changes.append("The user's rewrite rules changed the arguments.")
    if changes and spelled_out and call.assessment:
        changes.append(f"They became: {encode(call.assessment.arguments).decode()}")
    return changes


def _refusals(call: Call) -> list[str]:
    """Some servers report "not found" when they could not reach their source."""
    hosts = sorted({c.host for c in call.contacts if c.outcome is Outcome.REFUSED})
    text = f"The server was not let through to {', '.join(hosts)}, so its answer may be incomplete."
    return [text] if hosts else []
