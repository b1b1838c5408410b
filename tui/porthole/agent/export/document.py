"""A conversation as one JSON document, from which the other formats and a replay are made."""

import asyncio
import re
from collections.abc import Iterator
from dataclasses import replace

from porthole.agent import events
from porthole.agent.conversation import Conversation
from porthole.agent.filling import MASKED, Filler, pieces
from porthole.agent.journal import Journal
from porthole.agent.tools import RELEASE_TOOL
from porthole.agent.turn import Services
from porthole.calls.caller import Caller
from porthole.calls.exports import exported_call, exported_entry
from porthole.calls.references import References
from porthole.config.settings import Rule
from porthole.gate.masks import Masker
from porthole.models.calls import Call, CallState
from porthole.models.ledger import SENT, LedgerEntry, by_destination
from porthole.models.plain import JsonObject, plain
from porthole.models.verdicts import Verdict
from porthole.results.contacts import summary
from porthole.text import one_line

FORMAT = "porthole-conversation"
VERSION = 1
# Under this key of a result's `_meta`, a server may list paragraphs on how it was computed.
METHODS = "porthole/methods"
# These hold only Porthole's own words and figures, which a broad rule must not garble.
_OWN = {"type", "id", "time", "kind", "actor", "state", "verdict", "seconds", "usage", "ending"}
_OWN |= {"marks", "reference", "outcome", "pictures", "call", "conversation"}
_WITH_CALL = (events.Attached, events.CallProposed)
_SERVER_SPOKE = (CallState.DONE, CallState.ERROR, CallState.UNREACHABLE)
_LEFT_OUT = "[Left out: a local model had private data that was never released. See --reveal.]"


async def document(services: Services, id: str, *, reveal: bool = False) -> JsonObject:
    """Secrets are left out even with `reveal`: they are never stored."""
    conversation = await Conversation.resume(services, Caller(), id)
    happened, journal = await conversation.events(masked=not reveal), conversation.journal
    if not reveal:
        await services.releases.refresh(conversation.caller)

    def build() -> JsonObject:
        table = {key: value for key, value in journal.table.items() if value}
        ledger = services.store.ledger.entries(limit=-1, conversation=journal.id)[::-1]
        # With a model that stays, nothing was checked: any text may hold a private value.
        local = journal.choices.get("reader", {}).get("verdict") == Verdict.STAYS
        exposed = local and bool(conversation.caller.restrictions.to_model) and not reveal
        entries = list(_entries(happened, journal, reveal, exposed))
        if not reveal:
            masker = _masker(services, list(conversation.caller.restrictions.rules), table)
            entries = [_masked(entry, masker) for entry in entries]
            _fill_in(entries)
            calls = {it.call.id: it.call for it in happened if isinstance(it, _WITH_CALL)}
            rows = (_exported_row(row, calls, journal, exposed) for row in ledger)
            ledger = [LedgerEntry(**_masked(plain(row), masker)) for row in rows]
        for reply in (it for it in entries if it["type"] == "reply"):
            unsupported = events.quoted(reply["text"], reply["marks"], events.MarkKind.UNSUPPORTED)
            reply |= {"ungrounded": unsupported, "marks": plain(reply["marks"])}
        questions = (it["text"] for it in entries if it["type"] == "question" and not exposed)
        return {
            "format": FORMAT,
            "version": VERSION,
            "id": journal.id,
            "title": one_line(next(questions, f"Conversation {journal.id}"), 120),
            "model": conversation.model,
            "started": services.store.conversations.get(journal.id).started,
            "masked": not reveal,
            "usage": plain(conversation.usage),
            "destinations": [plain(d) | {"summary": d.sentence} for d in by_destination(ledger)],
            "placeholders": table if reveal else {},
            "entries": entries,
            "methods": _methods(entries),
            "ledger": plain(ledger),
        }

    return await asyncio.to_thread(build)


def _entries(
    happened: list[events.AgentEvent], journal: Journal, reveal: bool, exposed: bool
) -> Iterator[JsonObject]:
    for event in happened:
        match event:
            case events.QuestionAsked():
                yield {"type": "question", "text": _LEFT_OUT if exposed else event.text}
            case events.ReplyFinished() if event.text or event.thinking:
                said = replace(event, text=_LEFT_OUT, thinking="", marks=[]) if exposed else event
                texts = {"text": said.text, "thinking": said.thinking}
                yield {"type": "reply", **texts, "marks": said.marks}
            case events.CallProposed(call=Call(server="") as call) if call.name == RELEASE_TOOL:
                asked = ": ".join(str(call.arguments.get(key)) for key in ("reference", "reason"))
                if not exposed:
                    yield {"type": "remark", "text": f"The model asked to see {asked}"}
            case events.Attached() | events.CallProposed():
                yield _call(event.call, journal.releases.get(event.call.id), reveal, exposed)
            case events.Remarked() if not exposed:
                yield {"type": "remark", "text": event.text}
            case events.TurnEnded():
                ending = {"ending": event.ending, "text": event.message}
                yield {"type": "end", **ending, "usage": plain(event.usage)}


def _fill_in(entries: list[JsonObject]) -> None:
    """Fill the answers in from the results that the export itself holds, and so from no other."""
    calls: dict[str, Call] = {}
    references = References(calls.__getitem__)
    for it in entries:
        if it["type"] == "call" and it["reference"] and it["result"]:
            calls[it["id"]] = Call("", "", id=it["id"], result=it["result"])
            references.name(it["reference"], it["id"], is_held=False)
        elif it["type"] == "reply":
            it["text"], it["marks"] = Filler({}, references).fill(it["text"], it["marks"])


def _call(call: Call, item: JsonObject | None, reveal: bool, exposed: bool) -> JsonObject:
    """`item` says what became of the result. Without one, the turn was stopped before that."""
    released = bool(item and item["exportable"])
    withheld = "" if released or call.state not in _SERVER_SPOKE else _why_withheld(item)
    if not reveal:
        call = exported_call(call, released and not exposed)
    assessment = call.assessment
    entry = {"type": "call", "id": call.id, "time": call.started}
    for key in ("server", "name", "kind", "actor", "state", "seconds", "arguments", "edited"):
        entry[key] = getattr(call, key)
    entry |= {
        "verdict": assessment.verdict if assessment else None,
        "destination": assessment.destination if assessment else "",
        "allowed_by": call.allowed_by,
        "leaves": [
            [leaf.path, leaf.text, leaf.verdict, leaf.phrase, leaf.labels]
            for leaf in (assessment.leaves if assessment else ())
        ],
        "contacts": summary(call.contacts),
        "fate": (item or {}).get("fate", ""),
        "reference": (item or {}).get("reference", ""),
        "withheld": withheld,
        "result": call.result,
        "error": call.error,
        "left_out": exposed,
    }
    if exposed:
        entry |= {"arguments": {}, "leaves": [], "error": "", "withheld": _LEFT_OUT}
    return entry


def _why_withheld(item: JsonObject | None) -> str:
    if item is None:
        return "The model was not given this result."
    if item["edited"]:
        return "The user edited this result before the model got it."
    return str(item.get("withheld") or "This result was never released to leave the machine.")


def _exported_row(
    row: LedgerEntry, calls: dict[str, Call], journal: Journal, exposed: bool
) -> LedgerEntry:
    call, item = calls.get(row.call or ""), journal.releases.get(row.call or "", {})
    if call and exposed and row.outcome not in SENT:
        row = replace(row, content="", by="")
    return exported_entry(row, call, bool(item.get("exportable")))


def _methods(entries: list[JsonObject]) -> dict[str, list[str]]:
    """For each server, the distinct paragraphs of the results that the export holds."""
    found: dict[str, dict[str, None]] = {}
    for entry in entries:
        match entry:
            case {"result": {"_meta": dict(meta)}} if isinstance(meta.get(METHODS), list):
                paragraphs = (text for text in meta[METHODS] if isinstance(text, str))
                found.setdefault(entry["server"], {}).update(dict.fromkeys(paragraphs))
    return {server: list(paragraphs) for server, paragraphs in found.items() if paragraphs}


def _masker(services: Services, rules: list[Rule], table: dict[str, str]) -> Masker:
    """A masker under which each earlier value stays masked, also if no rule fits it any more."""
    values = [value for key, value in table.items() if value != key]
    pairs = zip(values, Masker(rules, services.secrets, table).mask(values), strict=True)
    if missed := [value for value, masked in pairs if not MASKED.fullmatch(masked)]:
        longest_first = sorted(missed, key=len, reverse=True)
        rules.append(Rule("earlier rule", "|".join(map(re.escape, longest_first)), "mask"))
    return Masker(rules, services.secrets, table)


def _masked(record: JsonObject, masker: Masker) -> JsonObject:
    keys = [key for key in record if key not in _OWN]
    masked = record | dict(zip(keys, masker.mask([record[key] for key in keys]), strict=True))
    if record.get("marks"):
        masked["marks"] = _moved_marks(record, masked["text"], masker)
    return masked


def _moved_marks(reply: JsonObject, masked_text: str, masker: Masker) -> list[events.Mark]:
    """A reply's marks in its masked text. If a match spans one of them, none is kept."""
    parts = list(pieces(reply["text"], reply["marks"]))
    texts = masker.mask([text for text, _ in parts])
    moved, length = [], 0
    for text, (_, mark) in zip(texts, parts, strict=True):
        if mark:
            field = masker.mask(mark.field)
            moved.append(replace(mark, start=length, end=length + len(text), field=field))
        length += len(text)
    return moved if "".join(texts) == masked_text else []
