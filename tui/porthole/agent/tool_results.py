"""What the model is told of a call: its result, a reference to it, or why there is none."""

import asyncio

from porthole.agent.journal import NOTE
from porthole.agent.messages.content import Packer, encode, text_block, tool_result
from porthole.calls.caller import Caller
from porthole.calls.releases import Release, Releases
from porthole.models.calls import Call, CallState
from porthole.models.plain import JsonObject
from porthole.models.servers import Outcome

_LONGEST_NOTE = 4_000
_UNANSWERED = {
    CallState.DENIED: "The call was denied, and did not run.",
    CallState.INVALID: "The call is not valid, and did not run.",
    CallState.CANCELLED: "The turn was stopped first, so this call was never started.",
    CallState.INTERRUPTED: (
        "The call was sent, then interrupted before its answer came. It may or may not have run."
        " Do not repeat it unless that is harmless or the user asks."
    ),
    CallState.UNREACHABLE: "The server gave no answer. If the call reached it, it may have run.",
    # Some endpoints drop `is_error`.
    CallState.ERROR: "The call failed.",
}


async def report(
    releases: Releases, caller: Caller, call: Call, use: str, packer: Packer
) -> JsonObject:
    """The `result` item for a call that has ended. `use` is the id of its `tool_use` block."""
    assert caller.masker and caller.references
    release = Release(None, "")
    notes = [_UNANSWERED.get(call.state, "")]
    if call.state.has_own_error:
        notes.append(call.error)
    elif call.state in (CallState.DONE, CallState.ERROR, CallState.UNREACHABLE):
        release = await releases.result(call, caller, packer.result)
    passed = release.content is not None
    notes = [*_changes(call, spelled_out=passed and not call.private_sources), *notes]
    if passed:
        notes += ["The user edited this result."] * release.edited + _refusals(call)
    if passed and packer.cut and not release.edited:
        release.reference = caller.references.add(call)
        notes.append(f"To pass all of this result on, write {release.reference}.")
    note = "\n".join(filter(str.strip, notes))
    note = (await asyncio.to_thread(caller.masker.mask, note))[:_LONGEST_NOTE] if note else ""
    note = f"{note} {release.note}".strip()
    blocks = [text_block(f"{NOTE}{note}]")] * bool(note) + (release.content or [])
    return release_item(call, release) | {
        "call": call.id,
        "state": call.state,
        "error": call.error,
        "withheld": "" if passed else release.words,
        "cut": packer.cut,
        "messages": [tool_result(use, blocks, failed=call.state is not CallState.DONE)],
    }


def release_item(call: Call, release: Release) -> JsonObject:
    """What the log keeps of what became of a result."""
    return {
        "passed": release.content is not None,
        "edited": release.edited,
        "exportable": release.exportable,
        "fate": release.words,
        "reference": release.reference,
        "taken": [[origin.server, origin.tool] for origin in call.private_sources],
    }


def _changes(call: Call, *, spelled_out: bool) -> list[str]:
    """Say that other arguments were sent, so that the result is not taken for the first ones'."""
    leaves = call.assessment.leaves if call.assessment else []
    changes = ["The user edited the arguments."] if call.edited else []
    if any(leaf.original is not None for leaf in leaves):
        changes.append("The user's rewrite rules changed the arguments.")
    if changes and spelled_out and call.assessment and not any(it.reference for it in leaves):
        changes.append(f"They became: {encode(call.assessment.arguments).decode()}")
    return changes


def _refusals(call: Call) -> list[str]:
    """Name the hosts that were refused, since some servers then report "not found"."""
    hosts = sorted({c.host for c in call.contacts if c.outcome is Outcome.REFUSED})
    text = f"The server was not let through to {', '.join(hosts)}, so its answer may be incomplete."
    return [text] if hosts else []
