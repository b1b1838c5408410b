"""What an export may hold of a call: no private result or value that was never released."""

from dataclasses import replace

from porthole.errors import Stopped
from porthole.gate.media import without_metadata, without_user_content
from porthole.models.calls import Call, Kind
from porthole.models.ledger import LedgerEntry
from porthole.models.plain import JsonObject
from porthole.models.verdicts import Leaf

_LEFT_OUT = "[held back]"


def exported_call(call: Call, released: bool) -> Call:
    """A copy. `released` is whether its recipient was given its result, as `Release.exportable`."""
    # An edit is made on the real values, and takes the place of the references.
    hidden = bool(call.private_sources) and call.edited
    copy = replace(
        call, stderr="", problems=[], answers=[], arguments={} if hidden else call.arguments
    )
    if call.assessment:
        shown = [_leaf(leaf) for leaf in call.assessment.leaves if not hidden]
        sent = (
            copy.arguments
            if any(it.reference for it in shown) or hidden
            else call.assessment.arguments
        )
        copy.assessment = replace(call.assessment, arguments=sent, leaves=shown)
    if released:
        copy.result = _bare(call.result)
        # A warning may quote its standard error, which no recipient was given.
        copy.warnings = [] if call.stderr else call.warnings
    else:
        copy.result, copy.warnings = None, []
        copy.error = call.error if call.state.has_own_error else ""
    if not _requests_are_open(call, released):
        copy.contacts = [replace(it, url="", headers=[], body="", note="") for it in call.contacts]
    return copy


def exported_entry(entry: LedgerEntry, call: Call | None, released: bool) -> LedgerEntry:
    """A copy of an entry of the conversation. `call` is the one that it belongs to, if known."""
    went = entry.outcome in ("left", "may-leave")
    if entry.kind in ("model", Kind.RESULT, Kind.MESSAGE, Kind.SAMPLING, Kind.ELICITATION):
        shown = went
    elif entry.kind == Kind.REQUEST:
        shown = went and call is not None and _requests_are_open(call, released)
    else:
        shown = call is not None and _is_own_words(call)
    return entry if shown or not entry.content else replace(entry, content=_LEFT_OUT)


def _bare(result: JsonObject | None) -> JsonObject | None:
    """Without what its recipient did not get either: metadata, and what is for the user alone."""
    try:
        bare: JsonObject | None = without_metadata(
            result and without_user_content(result), always=True
        )
    except Stopped:
        return None
    return bare


def _is_own_words(call: Call) -> bool:
    """Whether all that the call carried is in its arguments as they were written."""
    leaves = call.assessment.leaves if call.assessment else []
    return not call.private_sources and not any(leaf.note or leaf.reference for leaf in leaves)


def _requests_are_open(call: Call, released: bool) -> bool:
    stopped = any(contact.decision not in ("", "allow") for contact in call.contacts)
    return released and _is_own_words(call) and not stopped


def _leaf(leaf: Leaf) -> Leaf:
    """A flag's detail quotes values, which may be from a file or a reference."""
    if not (leaf.reference or leaf.note):
        return leaf
    flags = [replace(flag, detail="", spans=[]) for flag in leaf.flags]
    return replace(leaf, text=leaf.reference or leaf.text, original=None, flags=flags)
