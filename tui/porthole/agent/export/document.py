"""A conversation as one JSON document, from which the other formats and a replay are made."""

import asyncio
import re
from collections.abc import Iterable

from porthole.agent import events
from porthole.agent.conversation import Conversation
from porthole.agent.placeholders import MASKED
from porthole.calls.caller import Caller
from porthole.calls.pipeline import Calls
from porthole.config.settings import Rule
from porthole.gate.masks import Masker
from porthole.models.calls import Call, Kind
from porthole.models.plain import JsonObject, plain
from porthole.results.contacts import summary
from porthole.text import one_line

FORMAT = "porthole-conversation"
VERSION = 1
# These hold only Porthole's own words and figures, which a broad rule must not garble.
_OWN = ("type", "id", "time", "kind", "actor", "state", "verdict", "seconds", "usage", "ending")
_EDITED = "The user edited this result before Claude got it."


async def document(calls: Calls, id: str, *, reveal: bool = False) -> JsonObject:
    """Secrets are left out even with `reveal`: they are never stored."""
    chat = await Conversation.resume(calls, Caller(), id)
    transcript = await chat.transcript(masked=not reveal)

    def build() -> JsonObject:
        table = {key: value for key, value in chat.journal.table.items() if value}
        entries = list(_entries(transcript, reveal))
        ledger = plain(calls.store.ledger.entries(limit=-1, conversation=chat.id)[::-1])
        if not reveal:
            _hide_unseen(ledger, entries)
            masker = _masker(calls, chat.journal.rules_with(calls.config.rules), table)
            entries, ledger = _masked(entries, masker), _masked(ledger, masker)
        questions = (entry["text"] for entry in entries if entry["type"] == "question")
        return {
            "format": FORMAT,
            "version": VERSION,
            "id": chat.id,
            "title": one_line(next(questions, f"Conversation {chat.id}"), 120),
            "model": chat.model,
            "started": calls.store.conversations.get(chat.id).started,
            "masked": not reveal,
            "usage": plain(chat.usage),
            "placeholders": table if reveal else {},
            "entries": entries,
            "ledger": ledger,
        }

    return await asyncio.to_thread(build)


def _masker(calls: Calls, rules: list[Rule], table: dict[str, str]) -> Masker:
    """A value that was masked stays masked, also where no rule fits it any more."""
    values = [value for key, value in table.items() if value != key]
    pairs = zip(values, Masker(rules, calls.secrets, table).mask(values), strict=True)
    if missed := [value for value, masked in pairs if not MASKED.fullmatch(masked)]:
        longest_first = sorted(missed, key=len, reverse=True)
        rules.append(Rule("earlier rule", "|".join(map(re.escape, longest_first)), "mask"))
    return Masker(rules, calls.secrets, table)


def _hide_unseen(ledger: list[JsonObject], entries: list[JsonObject]) -> None:
    """Like a held result, these hold a server's data or the user's, and Claude never had them."""
    held = {entry["id"] for entry in entries if entry.get("withheld")}
    for row in ledger:
        refused = row["outcome"] == "stopped" and row["kind"] in (Kind.SAMPLING, Kind.ELICITATION)
        if refused or (row["kind"] == "request" and row["call"] in held):
            row["content"] = ""


def _masked(records: list[JsonObject], masker: Masker) -> list[JsonObject]:
    def masked(record: JsonObject) -> JsonObject:
        keys = [key for key in record if key not in _OWN]
        return record | dict(zip(keys, masker.mask([record[key] for key in keys]), strict=True))

    return [masked(record) for record in records]


def _entries(transcript: list[events.AgentEvent], reveal: bool) -> Iterable[JsonObject]:
    reports = {e.call_id: e for e in transcript if isinstance(e, events.ResultReturned)}
    for event in transcript:
        match event:
            case events.QuestionAsked():
                yield {"type": "question", "text": event.text}
            case events.ReplyFinished() if event.text or event.thinking:
                numbers = dict.fromkeys(event.text[start:end] for start, end in event.ungrounded)
                said = {"text": event.text, "thinking": event.thinking, "ungrounded": [*numbers]}
                yield {"type": "reply", **said}
            case events.Attached():
                yield _call(event.call, _EDITED if event.edited else "", reveal)
            case events.CallProposed():
                # Without a report, the turn was stopped before anyone said who may read it.
                report = reports.get(event.call.id)
                withheld = report.withheld if report else "Claude was not given this result."
                yield _call(event.call, _EDITED if report and report.edited else withheld, reveal)
            case events.Remarked():
                yield {"type": "remark", "text": event.text}
            case events.TurnEnded():
                ending = {"ending": event.ending, "text": event.message}
                yield {"type": "end", **ending, "usage": plain(event.usage)}


def _call(call: Call, withheld: str, reveal: bool) -> JsonObject:
    """What was held back from the model is held back from a masked export too."""
    assessment, shown = call.assessment, reveal or not withheld
    entry = {"type": "call", "id": call.id, "time": call.started}
    for key in ("server", "name", "kind", "actor", "state", "seconds", "arguments", "edited"):
        entry[key] = getattr(call, key)
    answered = call.state in ("done", "error", "unreachable")
    return entry | {
        "verdict": assessment.verdict if assessment else None,
        "destination": assessment.destination if assessment else "",
        "allowed_by": call.allowed_by,
        "leaves": [
            [leaf.path, leaf.text, leaf.verdict, leaf.phrase, [flag.label for flag in leaf.flags]]
            for leaf in (assessment.leaves if assessment else ())
        ],
        "contacts": summary(call.contacts),
        "withheld": withheld if answered else "",
        "result": call.result if shown else None,
        "error": call.error if shown or not answered else "",
    }
