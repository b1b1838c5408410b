"""A conversation's log: stored as it happens, and the source of all its other state.

kind        data
masks       table: the placeholders that are new
choices     model, off, grants
rules       rules: the configuration's, which an export applies wherever it is made
setup       all of a request but its messages
rebase      keep_thinking; what was tied to the earlier setup is no longer sent
shorten     old blocks are cut to make room
question    text, messages
attachment  call, edited, messages: a resource or a server's prompt
aside       messages: what Porthole itself tells the model
remark      text: what Porthole tells the user
request     id, time, model, attempt, size, sha256
reply       text, thinking, ungrounded, usage, stop_reason, calls, messages
discard     text, usage: a reply that broke off
result      call, state, error, passed, withheld, cut, edited, messages
end         ending, message, usage

Work that the stop key must not leave half done.

A conversation's log as events, to show it as it happens and to draw it again later.

Let one turn run at a time in a conversation, whichever process starts it.
"""

import asyncio
import fcntl
import os
from collections.abc import Awaitable, Iterator, Mapping
from contextlib import contextmanager
from hashlib import sha256

from porthole.agent import events
from porthole.agent.claims import Grounds, spans
from porthole.agent.events import Ending, Usage
from porthole.agent.messages.content import texts
from porthole.agent.messages.request import Item, ModelRequest
from porthole.agent.placeholders import restored
from porthole.calls.pipeline import Calls
from porthole.config.files import state_folder
from porthole.config.settings import Rule
from porthole.errors import StoreError, UsageError
from porthole.gate.masks import Masker
from porthole.models.calls import Actor, Call, CallState, Kind
from porthole.models.plain import JsonObject


async def uninterrupted(work: Awaitable[object]) -> None:
    """Cancelling takes effect once the work has ended, however often it is asked for."""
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


def event_of(
    id: str, kind: str, data: JsonObject, table: Mapping[str, str]
) -> events.AgentEvent | None:
    """The event of an item, for those that have one and hold no Call."""
    match kind:
        case "question":
            return events.QuestionAsked(id, data["text"])
        case "remark":
            return events.Remarked(id, data["text"])
        case "request":
            details = (data[key] for key in ("id", "time", "model", "attempt", "size"))
            return events.RequestSent(id, *details)
        case "reply":
            text, thinking = restored(data["text"], table), restored(data["thinking"], table)
            unsure, usage = spans(text, data["ungrounded"]), events.Usage(**data["usage"])
            return events.ReplyFinished(id, text, thinking, unsure, usage, data["stop_reason"])
        case "discard":
            return events.ReplyDiscarded(id, restored(data["text"], table))
        case "result":
            fate = (data[key] for key in ("withheld", "cut", "edited"))
            return events.ResultReturned(id, data["call"], *fate)
        case "end":
            ending, usage = events.Ending(data["ending"]), events.Usage(**data["usage"])
            return events.TurnEnded(id, ending, data["message"], usage)
    return None


def attached(id: str, call: Call, data: JsonObject, table: Mapping[str, str]) -> events.Attached:
    blocks = (block for message in data["messages"] for block in message["content"])
    return events.Attached(id, call, restored("\n\n".join(texts(blocks)), table), data["edited"])


def redraw(
    id: str, items: list[Item], calls: Mapping[str, Call], table: Mapping[str, str]
) -> Iterator[events.AgentEvent]:
    results = {data["call"]: data for kind, data in items if kind == "result"}
    for kind, data in items:
        if event := event_of(id, kind, data, table):
            yield event
        if kind == "attachment":
            call = calls.get(data["call"]["id"]) or outlined(id, data["call"])
            yield attached(id, call, data, table)
        for outline in data["calls"] if kind == "reply" else ():
            call = calls.get(outline["id"]) or outlined(
                id, outline | results.get(outline["id"], {})
            )
            yield events.CallProposed(id, call)


def outline_of(call: Call) -> JsonObject:
    """Enough to show a call that the history lacks: one never started, or since forgotten."""
    keys = ("id", "server", "name", "arguments", "kind", "actor", "state", "error", "started")
    return {key: getattr(call, key) for key in keys}


def outlined(conversation: str, outline: JsonObject) -> Call:
    call = Call(outline["server"], outline["name"], outline["arguments"], id=outline["id"])
    call.kind, call.actor = Kind(outline["kind"]), Actor(outline["actor"])
    call.conversation, call.state = conversation, CallState(outline["state"])
    call.error, call.started = outline["error"], outline["started"]
    return abandoned(call)


def abandoned(call: Call) -> Call:
    """Give a call that nobody is running any more its last state."""
    if call.state is CallState.RUNNING:
        call.state, call.error = CallState.INTERRUPTED, "Porthole ended before the answer came."
    elif not call.state.ended:
        call.state, call.error = CallState.CANCELLED, "It was never started."
    return call


class Journal:
    def __init__(self, calls: Calls, id: str, masker: Masker, items: list[Item]) -> None:
        self.id = id
        self.masker = masker
        # The placeholders that are stored, with their values.
        self.table: dict[str, str] = {}
        self.items: list[Item] = []
        self.history = ModelRequest()
        self.grounds = Grounds()
        self.usage = Usage()
        # The last `choices` item.
        self.choices: JsonObject = {}
        # Every rule that has held in this conversation.
        self.rules: list[Rule] = []
        # The calls of the last reply that have no result yet, by id.
        self.unanswered: dict[str, JsonObject] = {}
        # The servers whose results are in the messages.
        self.sources: set[str] = set()
        self.unfinished = False
        self.context_full = False
        self._calls = calls
        for kind, data in items:
            self._apply(kind, data)

    async def add(self, kind: str, data: JsonObject) -> None:
        """Store an item, then show it. Stopping the turn cannot leave that half done."""
        items: list[Item] = [(kind, data)]
        # Choices are also saved between turns, when another process may be giving out placeholders.
        if kind != "choices" and len(table := self.masker.table) > len(self.table):
            fresh = {key: table[key] for key in table if key not in self.table}
            items.insert(0, ("masks", {"table": fresh}))
        await uninterrupted(self._write(items))

    async def begin(self, title: str, choices: JsonObject) -> None:
        """Store the conversation itself, with its first item."""

        async def create() -> None:
            conversations = self._calls.store.conversations
            await asyncio.to_thread(conversations.create, self.id, title, choices["model"])
            await self._write([("choices", choices)])

        await uninterrupted(create())

    async def remark(self, text: str) -> None:
        await self.add("remark", {"text": text})

    def rules_with(self, newer: list[Rule]) -> list[Rule]:
        """Where a rule's pattern has been edited, the newer one holds."""
        edited = {(rule.name, rule.action) for rule in newer}
        return [*newer, *(rule for rule in self.rules if (rule.name, rule.action) not in edited)]

    def request_body(self, request: str) -> bytes:
        for index, (kind, data) in enumerate(self.items):
            if kind == "request" and data["id"] == request:
                body = ModelRequest(self.items[:index]).body()
                if sha256(body).hexdigest() != data["sha256"]:
                    raise StoreError(
                        f"Request {request} cannot be shown exactly: a part of it looked like a"
                        " secret, and was replaced when it was stored."
                    )
                return body
        raise UsageError(f'Conversation {self.id} has no request "{request}".')

    async def _write(self, items: list[Item]) -> None:
        for kind, data in items:
            await asyncio.to_thread(self._calls.store.conversations.append, self.id, kind, data)
            self._apply(kind, data)
            if event := event_of(self.id, kind, data, self.table):
                self._calls.events.emit(event)

    def _apply(self, kind: str, data: JsonObject) -> None:
        self.items.append((kind, data))
        self.history.apply(kind, data)
        match kind:
            case "masks":
                self.table |= data["table"]
            case "choices":
                self.choices = data
            case "rules":
                self.rules = self.rules_with([Rule(**rule) for rule in data["rules"]])
            case "question":
                self.unfinished = True
            case "attachment":
                self.unfinished |= data["call"]["kind"] == "prompt"
                self.sources.add(data["call"]["server"])
            case "reply":
                self.unanswered = {call["id"]: call for call in data["calls"]}
                self.unfinished = data["stop_reason"] not in ("end_turn", "stop_sequence")
            case "result":
                outline = self.unanswered.pop(data["call"])
                if data["passed"]:
                    self.sources.add(outline["server"])
            case "shorten":
                self.context_full = False
            case "end":
                self.context_full = data["ending"] == Ending.CONTEXT_FULL
        if kind in ("reply", "discard"):
            self.usage += Usage(**data["usage"])
        # An error may only repeat a number that Claude made up.
        if kind == "attachment" or (kind == "result" and data["state"] == "done"):
            for message in data["messages"]:
                self.grounds.add(restored("\n".join(texts(message["content"])), self.table))


def placeholders(items: list[Item]) -> dict[str, str]:
    tables = (data["table"] for kind, data in items if kind == "masks")
    return {placeholder: value for table in tables for placeholder, value in table.items()}


@contextmanager
def exclusive(conversation: str) -> Iterator[None]:
    """The lock goes with a process that is killed."""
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
