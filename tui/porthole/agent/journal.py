"""A conversation's log: stored as it happens, and the source of all its other state.

kind        data
masks       table: the placeholders that are new
choices     what has changed of: model, off, reader, and the caller's grants and restrictions
rules       rules: where version 0.1.0 kept the restrictions
setup       all of a request but its messages
rebase      keep_thinking; what was tied to the earlier setup is no longer sent
shorten     old blocks are cut to make room
retract     the last turn, which the model refused, is no longer sent
amend       places: new messages for earlier items; withdrawn: results that will not go after all
question    text, messages
attachment  call, passed, edited, exportable, fate, reference, messages: a resource or a prompt
aside       messages: what Porthole itself tells the model
remark      text: what Porthole tells the user
request     id, time, model, attempt, size, sha256; envelope, if a cloud's client rewrote it
reply       text, thinking, marks, usage, stop_reason, calls, messages
discard     text, usage: a reply that broke off
result      call, state, error, withheld, cut, and the rest as for an attachment; and release, if
            the call asked for a held result
release     as a result, without state and error: a held result that was released later
end         ending, message, usage
"""

import asyncio
import fcntl
import os
from collections.abc import Awaitable, Iterator, Mapping
from contextlib import contextmanager
from hashlib import sha256

from porthole.agent import events
from porthole.agent.events import Ending, Mark, MarkKind, Usage
from porthole.agent.filling import Filler, restored
from porthole.agent.messages.content import encode, texts_in
from porthole.agent.messages.reply import FINAL
from porthole.agent.messages.request import Item, ModelRequest, enveloped
from porthole.agent.numbers import KnownNumbers, number_spans
from porthole.calls.caller import Caller
from porthole.calls.references import REFERENCE
from porthole.config.files import state_folder
from porthole.errors import StoreError, UsageError
from porthole.events import Events
from porthole.models.calls import Actor, Call, CallState, Kind
from porthole.models.plain import JsonObject
from porthole.models.verdicts import Origin
from porthole.store.store import Store

# How Porthole's own words to the model begin.
NOTE = "[Porthole: "
_OUTLINE = ("id", "server", "name", "arguments", "kind", "actor", "state", "error", "started")


class Journal:
    def __init__(
        self, store: Store, listeners: Events, id: str, caller: Caller, items: list[Item]
    ) -> None:
        self.id = id
        # The placeholders that are stored, with their values.
        self.table: dict[str, str] = {}
        self.items: list[Item] = []
        self.request = ModelRequest()
        self._numbers = KnownNumbers()
        self.usage = Usage()
        self.choices: JsonObject = {}
        # The calls of the last reply that have no result yet, by id.
        self.unanswered: dict[str, JsonObject] = {}
        # What became of each call's result: its `result` or `attachment` item.
        self.releases: dict[str, JsonObject] = {}
        # The tools that each result has values from: its own, and those of its references.
        self.origins: dict[str, list[Origin]] = {}
        self.unfinished = False
        # How the last turn ended, until something has been done about it.
        self.ending: Ending | None = None
        # The servers whose results are in the messages.
        self.sources: set[str] = set()
        assert caller.references
        self._references = caller.references
        self._store, self._listeners, self._caller = store, listeners, caller
        for kind, data in items:
            self._apply(kind, data)

    async def add(self, kind: str, data: JsonObject) -> None:
        """Store an item, then show it. Stopping the turn cannot leave that half done."""
        items: list[Item] = [(kind, data)]
        assert self._caller.masker
        # Choices are also saved between turns, when another process may be giving out placeholders.
        if kind != "choices" and len(table := self._caller.masker.table) > len(self.table):
            fresh = {key: table[key] for key in table if key not in self.table}
            items.insert(0, ("masks", {"table": fresh}))
        await uninterrupted(self._write(items))

    async def begin(self, title: str, choices: JsonObject) -> None:
        """Store the conversation itself, with its first item."""

        async def create() -> None:
            conversations = self._store.conversations
            await asyncio.to_thread(conversations.create, self.id, title, choices["model"])
            await self._write([("choices", choices)])

        await uninterrupted(create())

    async def choose(self, choices: JsonObject) -> None:
        if changes := _changes(self.choices, choices):
            await self.add("choices", changes)

    async def remark(self, text: str, *, once: bool = False) -> None:
        if not (once and ("remark", {"text": text}) in self.items):
            await self.add("remark", {"text": text})

    def _marks_of(self, answer: str) -> list[Mark]:
        """The answer's references, and its unsupported numbers, as it was written."""
        marks = self._numbers.unsupported(answer)
        for match in REFERENCE.finditer(answer):
            if (call := self._references.id_of(match[0])) in self.releases:
                kind = MarkKind.SUPPORTED if _was_seen(self.releases[call]) else MarkKind.HELD
                marks.append(Mark(*match.span(), kind, call, match[2] or ""))
            else:
                marks.append(Mark(*match.span(), MarkKind.UNSUPPORTED))
        marks.sort(key=lambda mark: mark.start)
        return [it for at, it in enumerate(marks) if not at or marks[at - 1].end <= it.start]

    def as_events(self, calls: Mapping[str, Call], *, masked: bool) -> list[events.AgentEvent]:
        """The whole log as events. `masked` leaves the model's text as it was written."""
        found: list[events.AgentEvent] = []
        for kind, data in list(self.items):
            if event := self._event(kind, data, masked):
                found.append(event)
            if kind == "attachment":
                call = calls.get(data["call"]["id"]) or outlined(self.id, data["call"])
                found.append(self.attached(call, data, masked=masked))
            for outline in data["calls"] if kind == "reply" else ():
                ended = outline | self.releases.get(outline["id"], {})
                call = calls.get(outline["id"]) or outlined(self.id, ended)
                found.append(events.CallProposed(self.id, call))
        return found

    def attached(self, call: Call, data: JsonObject, *, masked: bool = False) -> events.Attached:
        text = restored("\n\n".join(texts_in(data["messages"])), {} if masked else self.table)
        withheld = "" if data["passed"] else data["fate"]
        return events.Attached(self.id, call, text, data["edited"], data["fate"], withheld)

    def _event(self, kind: str, data: JsonObject, masked: bool) -> events.AgentEvent | None:
        """The event of an item, for those that have one and hold no Call."""
        id, table = self.id, {} if masked else self.table
        match kind:
            case "question":
                return events.QuestionAsked(id, data["text"])
            case "remark":
                return events.Remarked(id, data["text"])
            case "request":
                details = (data[key] for key in ("id", "time", "model", "attempt", "size"))
                return events.RequestSent(id, *details)
            case "reply":
                filler = Filler(table, None if masked else self._references)
                text, marks = filler.fill(data["text"], _stored_marks(data))
                thinking, usage = restored(data["thinking"], table), Usage(**data["usage"])
                return events.ReplyFinished(id, text, thinking, marks, usage, data["stop_reason"])
            case "discard":
                return events.ReplyDiscarded(id, restored(data["text"], table))
            case "result" | "release":
                data = data.get("release", data)
                keys = ("call", "withheld", "cut", "edited", "fate", "reference")
                return events.ResultReturned(id, *(data[key] for key in keys))
            case "end":
                usage = Usage(**data["usage"])
                return events.TurnEnded(id, Ending(data["ending"]), data["message"], usage)
        return None

    async def _write(self, items: list[Item]) -> None:
        def write(kind: str, data: JsonObject) -> events.AgentEvent | None:
            if kind == "reply":
                marks = self._marks_of(data["text"])
                data["marks"] = [[it.start, it.end, it.kind, it.call, it.field] for it in marks]
            self._store.conversations.append(self.id, kind, data)
            return self._event(kind, data, masked=False)

        for kind, data in items:
            event = await asyncio.to_thread(write, kind, data)
            self._apply(kind, data)
            if event:
                self._listeners.emit(event)

    def _apply(self, kind: str, data: JsonObject) -> None:
        if kind in ("result", "attachment") and "fate" not in data:
            data = _with_release(data)
        self.items.append((kind, data))
        self.request.apply(kind, data)
        match kind:
            case "masks":
                self.table |= data["table"]
            case "choices":
                self.choices = _merged(self.choices, data)
            case "rules":
                self.choices.setdefault("kept", {"rules": []})["rules"] += data["rules"]
            case "amend":
                for call, fate in data["withdrawn"].items():
                    item = self.releases[call]
                    item.update(passed=False, exportable=False, fate=fate, withheld=fate)
                passed = (id for id, item in self.releases.items() if item["passed"])
                self.sources = {origin.server for id in passed for origin in self.origins[id]}
            case "release":
                self._take_release(data["call"], data, data["messages"])
            case "question":
                self.unfinished = True
                self._numbers.add(data["text"])
            case "attachment":
                self.unfinished |= data["call"]["kind"] == "prompt"
                self._take_result(data["call"], data)
            case "reply":
                self.unanswered = {call["id"]: call for call in data["calls"]}
                self.unfinished = data["stop_reason"] not in FINAL
            case "result":
                outline = self.unanswered.pop(data["call"])
                self._take_result(outline | {"state": data["state"]}, data)
            case "shorten":
                self.ending = None
            case "retract":
                self.ending, self.unfinished = None, False
            case "end":
                self.ending = Ending(data["ending"])
        if kind in ("reply", "discard"):
            self.usage += Usage(**data["usage"])

    def _take_result(self, call: JsonObject, data: JsonObject) -> None:
        pairs = [(call["server"], call["name"]), *data["taken"]]
        self.origins[call["id"]] = [Origin(*pair) for pair in pairs]
        # An error may only repeat a number that the model made up.
        is_done = call["state"] == CallState.DONE
        if is_done:
            self._numbers.add(encode(call["arguments"]).decode())
        self._take_release(call["id"], data, data["messages"] if is_done else [])
        if "release" in data:
            self._take_release(data["release"]["call"], data["release"], data["messages"])

    def _take_release(self, call: str, item: JsonObject, messages: list[JsonObject]) -> None:
        self.releases[call] = item
        if item["reference"]:
            self._references.name(item["reference"], call, is_held=not _was_seen(item))
        if item["passed"]:
            self.sources |= {origin.server for origin in self.origins[call]}
            self._numbers.add(*(text for text in texts_in(messages) if not text.startswith(NOTE)))


def placeholders(items: list[Item]) -> dict[str, str]:
    tables = (data["table"] for kind, data in items if kind == "masks")
    return {placeholder: value for table in tables for placeholder, value in table.items()}


def exact_request(store: Store, conversation: str, request: str) -> bytes:
    """The bytes of the attempt that a RequestSent, or a ledger entry's id, names."""
    items = store.conversations.items(conversation)
    for index, (kind, data) in enumerate(items):
        if kind == "request" and data["id"] == request:
            body = ModelRequest(items[:index]).body()
            body = enveloped(body, data["envelope"]) if "envelope" in data else body
            if sha256(body).hexdigest() != data["sha256"]:
                raise StoreError(
                    f"Request {request} cannot be shown exactly: a part of it looked like a"
                    " secret, and was replaced when it was stored."
                )
            return body
    raise UsageError(f'Conversation {conversation} has no request "{request}".')


def outline_of(call: Call) -> JsonObject:
    """Enough to show a call that the history lacks: one never started, or since forgotten."""
    return {key: getattr(call, key) for key in _OUTLINE}


def outlined(conversation: str, outline: JsonObject) -> Call:
    call = Call(**{key: outline[key] for key in _OUTLINE}, conversation=conversation)
    call.kind, call.actor, call.state = Kind(call.kind), Actor(call.actor), CallState(call.state)
    return abandoned(call)


def abandoned(call: Call) -> Call:
    """Give a call that nobody is running any more its last state."""
    if call.state is CallState.RUNNING:
        call.state, call.error = CallState.INTERRUPTED, "Porthole ended before the answer came."
    elif not call.state.ended:
        call.state, call.error = CallState.CANCELLED, "It was never started."
    return call


async def uninterrupted(work: Awaitable[object]) -> None:
    """Do work that the stop key must not leave half done. Cancelling takes effect after it."""
    task = asyncio.ensure_future(work)
    cancellation = None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancellation = error
    if cancellation:
        raise cancellation from task.exception()
    task.result()


@contextmanager
def exclusive(conversation: str) -> Iterator[None]:
    """Let one turn run at a time, whichever process starts it. A killed one frees the lock."""
    busy = f"Conversation {conversation} is in the middle of a turn. Wait for it, or stop it."
    try:
        path = state_folder() / f"conversation-{conversation}.lock"
        file = path.open("a")
    except OSError as error:
        raise StoreError(f"{error.filename} cannot be written: {error.strerror}.") from None
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(busy) from None
        # The turn before removed this file after it was opened, so the next one would lock another.
        if os.fstat(file.fileno()).st_nlink == 0:
            raise UsageError(busy)
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


def _was_seen(item: JsonObject) -> bool:
    """Whether the model was given the result as it came."""
    return bool(item["passed"] and not item["edited"])


def _with_release(item: JsonObject) -> JsonObject:
    """A result or an attachment as version 0.1.0 stored it, with the fields that came later."""
    passed = item.get("passed", True)
    fate = "went to the model" if passed else "held back" * bool(item["withheld"])
    later = {"passed": passed, "exportable": passed and not item["edited"], "fate": fate}
    return item | later | {"reference": "", "taken": []}


def _stored_marks(reply: JsonObject) -> list[Mark]:
    if "marks" in reply:
        marks = (Mark(start, end, MarkKind(kind), *at) for start, end, kind, *at in reply["marks"])
        # Version 0.2.0 also marked the typed numbers that it took to be supported.
        return [it for it in marks if not it.call or REFERENCE.match(reply["text"], it.start)]
    # Version 0.1.0 stored the unsupported numbers themselves.
    spans = number_spans(reply["text"], reply["ungrounded"])
    return [Mark(*span, MarkKind.UNSUPPORTED) for span in spans]


def _changes(old: JsonObject, new: JsonObject) -> JsonObject:
    """The parts of `new` that differ from `old`. References add up, so only these are stored."""
    changed = {key: value for key, value in new.items() if old.get(key) != value}
    nested = {key for key in changed.keys() & old.keys() if isinstance(changed[key], dict)}
    changed |= {key: _changes(old[key], new[key]) for key in nested}
    return {key: value for key, value in changed.items() if value or key not in nested}


def _merged(old: JsonObject, changes: JsonObject) -> JsonObject:
    nested = {key for key in changes.keys() & old.keys() if isinstance(changes[key], dict)}
    return old | changes | {key: _merged(old[key], changes[key]) for key in nested}
