"""What the model is told of a call: its result, a reference to it, or why there is none."""

import asyncio
from dataclasses import replace

from porthole.agent.journal import NOTE
from porthole.agent.messages.content import Packer, encode, text_block, tool_result
from porthole.agent.parallel import Approve, asking_through
from porthole.calls.caller import Caller
from porthole.calls.releases import Release, Releases
from porthole.gate.media import without_user_content
from porthole.models.calls import Approval, ApprovalRequest, Call, CallState
from porthole.models.plain import JsonObject
from porthole.models.servers import Outcome
from porthole.text import one_line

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
        notes += _refusals(call)
    note = "\n".join(filter(str.strip, notes))
    note = (await asyncio.to_thread(caller.masker.mask, note))[:_LONGEST_NOTE] if note else ""
    blocks = _blocks(call, release, caller, packer, note)
    return release_item(call, release, packer) | {
        "state": call.state,
        "error": call.error,
        "messages": [tool_result(use, blocks, failed=call.state is not CallState.DONE)],
    }


async def release_later(
    releases: Releases, caller: Caller, call: Call, packer: Packer, reason: str = ""
) -> tuple[JsonObject, list[JsonObject]]:
    """Put the usual question about a held result. Returns its item, and what the model is told."""

    async def with_reason(approve: Approve, request: ApprovalRequest) -> Approval:
        why = [f"The model asks to see it: {one_line(reason, 300)}"] * bool(reason)
        question = replace(request.question, summary=why + request.question.summary)
        return await approve(replace(request, question=question))

    def pack(result: JsonObject) -> list[JsonObject]:
        return [block for each in packer.pack(call.kind, result) for block in each["content"]]

    with asking_through(caller, with_reason):
        release = await releases.result(call, caller, pack, is_requested=True)
    blocks = _blocks(call, release, caller, packer)
    return release_item(call, release, packer), blocks


def _blocks(
    call: Call, release: Release, caller: Caller, packer: Packer, note: str = ""
) -> list[JsonObject]:
    """Porthole's note, and then a released result with its reference, which is given out here."""
    assert caller.references
    edited = "The user edited this result." * release.edited
    note = " ".join(filter(None, [note, edited, release.note]))
    blocks = [text_block(f"{NOTE}{note}]")] * bool(note)
    if release.content is None:
        return blocks
    # After an edit, the reference still stands for the result as it came.
    reference = release.reference = caller.references.add(call, is_held=release.edited)
    label = f"This is {reference}."
    if packer.cut and not release.edited:
        label += f" To pass all of it on, write {reference}."
    if call.result and without_user_content(call.result) is not call.result:
        label += f" A part of it is for the user alone. To show that, write {reference}."
    return [*blocks, *release.content, text_block(f"{NOTE}{label}]")]


def release_item(call: Call, release: Release, packer: Packer) -> JsonObject:
    """What the log keeps of what became of a result."""
    return {
        "call": call.id,
        "passed": release.content is not None,
        "withheld": release.words * (release.content is None),
        "cut": packer.cut,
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
