"""Run a conversation's calls again, through the gate and with no model, and compare the results."""

import json
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from porthole.agent.conversation import Conversation
from porthole.agent.export.document import FORMAT, VERSION
from porthole.agent.filling import MASKED, restored
from porthole.agent.turn import Services
from porthole.calls.caller import Caller
from porthole.calls.references import REFERENCE, References
from porthole.errors import UsageError
from porthole.gate.masks import Masker
from porthole.models.calls import Actor, Call, CallState, Kind
from porthole.models.plain import Json, JsonObject
from porthole.results.differences import comparable, differences
from porthole.results.rerun import ANSWERED, Rerun, rerun
from porthole.schema.validation import problems

LARGEST_FILE = 500_000_000
_TEXT = {"type": "string"}
_CALL = {
    "server": _TEXT,
    "name": _TEXT,
    "kind": {"enum": [Kind.TOOL, Kind.RESOURCE, Kind.PROMPT]},
    "state": {"enum": list(CallState)},
    "arguments": {"type": "object"},
    "verdict": {"type": ["string", "null"]},
    "result": {"type": ["object", "null"]},
    "error": _TEXT,
    "withheld": _TEXT,
}
_ENTRY = {
    "type": "object",
    "required": ["type"],
    "properties": {"type": {"enum": ["question", "reply", "call", "remark", "end"]}},
    "if": {"properties": {"type": {"const": "call"}}},
    "then": {"properties": _CALL | {"reference": _TEXT}, "required": list(_CALL)},
}
_DOCUMENT = {
    "id": _TEXT,
    "masked": {"type": "boolean"},
    "placeholders": {"type": "object", "additionalProperties": {"type": "string", "minLength": 1}},
    "entries": {"type": "array", "items": _ENTRY},
}


def read_export(path: Path) -> JsonObject:
    how = "Make one with: porthole export ID --format json"
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise UsageError(f"{path} is larger than {LARGEST_FILE // 1_000_000} MB.")
        conversation = json.loads(path.read_bytes())
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not a JSON export ({error}). {how}") from None
    if not isinstance(conversation, dict) or conversation.get("format") != FORMAT:
        raise UsageError(f"{path} is not an exported conversation. {how}")
    if conversation.get("version") != VERSION:
        raise UsageError(f"{path} was exported by another version of Porthole.")
    if found := problems({"properties": _DOCUMENT, "required": list(_DOCUMENT)}, conversation):
        raise UsageError(f"{path} is damaged: {found[0].path} {found[0].message}")
    return conversation


def sent_calls(conversation: JsonObject) -> list[JsonObject]:
    """Those that a server answered. One that was denied or stopped is never run by a replay."""
    entries = conversation["entries"]
    return [entry for entry in entries if entry["type"] == "call" and entry["state"] in ANSWERED]


async def replay(
    services: Services, caller: Caller, conversation: JsonObject
) -> AsyncIterator[Rerun]:
    """Where the store still has the conversation, its placeholders and restrictions hold too."""
    table = dict(conversation["placeholders"])
    with suppress(UsageError):
        stored = await Conversation.resume(services, Caller(), conversation["id"])
        table, caller.restrictions = table | stored.journal.table, stored.caller.restrictions
    masker = caller.masker = services.releases.masker(table)
    export_masker = masker if conversation["masked"] else None
    references = caller.references = References(services.store.history.get)
    await services.releases.refresh(caller)
    # The export's placeholders, to this run's for the same values.
    known = {key: key for key in table}
    for entry in sent_calls(conversation):
        call = Call(entry["server"], entry["name"], {}, Kind(entry["kind"]), Actor.REPLAY)
        unknown = set(MASKED.findall(json.dumps(entry["arguments"]))) - known.keys()
        # Only a call that stays had its placeholders restored. Others sent them as they are.
        stays = entry["verdict"] == "stays"
        if entry.get("left_out"):
            yield Rerun(call, "not-run", reason="Its arguments are left out. Export with --reveal.")
            continue
        if unknown and stays:
            reason = f"The value of {min(unknown)} is in no earlier result. Export with --reveal."
            yield Rerun(call, "not-run", reason=reason)
            continue
        call.arguments = _respelled(entry["arguments"], known) if stays else entry["arguments"]
        compare = partial(_compare, services, entry, export_masker, known)
        replayed = await rerun(services.calls.run(call, caller), compare)
        if number := REFERENCE.fullmatch(entry.get("reference", "")):
            references.add(call, int(number[1]))
        yield replayed


def _compare(
    services: Services, entry: JsonObject, masker: Masker | None, known: dict[str, str], call: Call
) -> list[str] | None:
    if entry["result"] is None and not entry["error"]:
        return None
    old = comparable(Call(call.server, call.name, result=entry["result"], error=entry["error"]))
    new = comparable(call, masker.mask if masker else services.secrets.redact_json)
    if masker is None:
        return differences(old, new)
    # A rule that is newer than the export covers the recorded result too.
    bare = json.loads(MASKED.sub("", json.dumps(old)))
    if masker.mask(bare) != bare:
        recorded, old = _placeholders_in(old), masker.mask(old)
        known |= {each: each for each in _placeholders_in(old) if each not in recorded}
    _learn(old, new, known)
    return differences(_respelled(old, known), new)


def _learn(old: JsonObject, new: JsonObject, known: dict[str, str]) -> None:
    """Placeholders in the same places stand for the same values, whatever their numbers."""
    taken = set(known.values())
    for theirs, ours in zip(_placeholders_in(old), _placeholders_in(new), strict=False):
        if theirs not in known and ours not in taken:
            known[theirs] = ours
            taken.add(ours)


def _placeholders_in(result: JsonObject) -> list[str]:
    return MASKED.findall(json.dumps(dict(sorted(result.items()))))


def _respelled(value: JsonObject, known: dict[str, str]) -> Json:
    return json.loads(restored(json.dumps(value), known))
