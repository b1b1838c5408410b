"""One conversation with Claude over all the servers."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from porthole.agent.disclosure import require_key
from porthole.agent.endpoint import connected
from porthole.agent.events import AgentEvent, Ending, Remarked, TurnEnded, Usage
from porthole.agent.journal import (
    Journal,
    abandoned,
    attached,
    exclusive,
    outline_of,
    placeholders,
    redraw,
    uninterrupted,
)
from porthole.agent.messages.content import Packer, message, text_block
from porthole.agent.messages.reply import ModelError
from porthole.agent.messages.request import Item, ModelRequest
from porthole.agent.system_prompt import Setup
from porthole.agent.tools import Toolbox
from porthole.agent.turn import CONTEXT_FULL, Turn, answer_calls
from porthole.calls.caller import Caller
from porthole.calls.pipeline import Calls
from porthole.calls.releases import was_edited
from porthole.errors import PortholeError, StoreError, UsageError
from porthole.gate.rules import check_patterns
from porthole.models.calls import Call, CallState, Kind, new_id
from porthole.models.plain import JsonObject, plain
from porthole.models.servers import Status
from porthole.text import one_line

# Seconds that a turn waits for servers to start. A slower one joins at a later step.
PATIENCE = 5.0
LONGEST_QUESTION = 2_000_000


class Conversation:
    """Made by `new` or `resume`. It takes over its Caller, so give each conversation its own.

    `ask`, `run_prompt` and `proceed` each run a turn, and cancelling the task stops it. They raise
    PortholeError only if the turn cannot begin. After that, every ending is a TurnEnded.
    """

    def __init__(self, calls: Calls, caller: Caller, id: str, model: str) -> None:
        self.calls = calls
        self.caller = caller
        self.id = id
        # Set it at any time: it holds from the next request.
        self.model = model
        self.max_steps = calls.config.agent.max_steps
        # The calls of the last reply, as this process knows them.
        self.open_calls: dict[str, Call] = {}
        self._off: set[tuple[str, str]] = set()
        self._read([])

    @classmethod
    def new(cls, calls: Calls, caller: Caller, model: str | None = None) -> "Conversation":
        """Nothing is stored until its first message."""
        return cls(calls, caller, new_id(), model or calls.config.agent.model)

    @classmethod
    async def resume(cls, calls: Calls, caller: Caller, id: str) -> "Conversation":
        """`id` may be a unique prefix, or `last`. Nothing is sent or run."""
        summary = await asyncio.to_thread(calls.store.conversations.get, id)
        chat = cls(calls, caller, summary.id, summary.model)
        await chat._catch_up()
        if choices := chat.journal.choices:
            chat.model = choices["model"]
            chat.tools.off.update(map(tuple, choices["off"]))
            caller.grants.restore(choices["grants"])
        return chat

    @property
    def started(self) -> bool:
        return bool(self.journal.items)

    @property
    def can_proceed(self) -> bool:
        """Whether the last turn ended, or was killed, before Claude's answer."""
        return self.journal.unfinished

    @property
    def usage(self) -> Usage:
        return self.journal.usage

    async def ask(self, question: str) -> TurnEnded:
        if not question.strip():
            raise UsageError("The question is empty.")
        if len(question) > LONGEST_QUESTION:
            raise UsageError(f"The question is longer than {LONGEST_QUESTION:,} characters.")
        require_key(self.calls.config)
        async with self._floor():
            masked = await asyncio.to_thread(self.journal.masker.mask, question)
            shown = await asyncio.to_thread(self.calls.secrets.redact, question)
            await self._prepare(shown)
            said = message("user", text_block(masked))
            await self.journal.add("question", {"text": shown, "messages": [said]})
            if masked != question:
                await self.journal.remark(f"Claude gets it masked: {one_line(masked, 400)}")
            return await self._turn()

    async def run_prompt(self, server: str, name: str, arguments: JsonObject) -> TurnEnded:
        """Fetch a server's prompt, and have Claude answer it."""
        require_key(self.calls.config)
        await self.attach_prompt(server, name, arguments)
        return await self.proceed()

    async def attach(self, server: str, uri: str) -> None:
        """Read a resource now. It goes to Claude with the next message."""
        async with self._floor():
            await self._bring(Call(server, uri, {"uri": uri}, Kind.RESOURCE))

    async def attach_prompt(self, server: str, name: str, arguments: JsonObject) -> None:
        """Like `run_prompt`, but Claude's turn waits for `ask` or `proceed`."""
        async with self._floor():
            await self._bring(Call(server, name, arguments, Kind.PROMPT))

    async def proceed(self) -> TurnEnded:
        """Try again, or go on after a stop, a limit, a kill or a full context window."""
        require_key(self.calls.config)
        async with self._floor():
            if not self.can_proceed:
                raise UsageError("Claude has answered everything here. Ask a question to go on.")
            await self._prepare("")
            return await self._turn()

    async def transcript(self, *, masked: bool = False) -> list[AgentEvent]:
        """The events so far, without streamed pieces. `masked` leaves Claude's text as written."""
        calls, journal = await self._known_calls(), self.journal
        events = redraw(self.id, list(journal.items), calls, {} if masked else journal.table)
        return await asyncio.to_thread(list, events)

    async def request_body(self, request: str) -> bytes:
        """The exact bytes of the attempt that a RequestSent, or a ledger entry's id, names."""
        return await asyncio.to_thread(self.journal.request_body, request)

    async def save_choices(self) -> None:
        """Store the model, the switches and the grants. Each step and each turn's end does so."""
        if self.started and (choices := self._choices()) != self.journal.choices:
            await self.journal.add("choices", choices)

    def _choices(self) -> JsonObject:
        off = [list(pair) for pair in sorted(self.tools.off)]
        return {"model": self.model, "off": off, "grants": self.caller.grants.to_json()}

    def _read(self, items: list[Item]) -> None:
        self._rules = self.calls.config.rules
        masker = self.caller.masker = self.calls.masker(placeholders(items))
        self.journal = Journal(self.calls, self.id, masker, items)
        self.tools = Toolbox(self.calls, masker, self._off)
        self.setup = Setup(self.calls, masker)

    async def _catch_up(self) -> None:
        """Another process may have taken a turn, and the rules may have been edited."""
        items = await asyncio.to_thread(self.calls.store.conversations.items, self.id)
        if self.started and not items:
            raise UsageError("This conversation has been forgotten. Start a new one.")
        if len(items) != len(self.journal.items) or self._rules != self.calls.config.rules:
            await asyncio.to_thread(self._read, items)

    @asynccontextmanager
    async def _floor(self) -> AsyncIterator[None]:
        with exclusive(self.id):
            await self._catch_up()
            yield

    async def _known_calls(self) -> dict[str, Call]:
        stored = await asyncio.to_thread(self.calls.store.history.of_conversation, self.id)
        return {call.id: abandoned(call) for call in stored} | self.open_calls

    async def _prepare(self, title: str) -> None:
        """Leave the history in a state where a user's message may follow."""
        journal = self.journal
        if not self.started:
            await journal.begin(one_line(title), self._choices())
        if any(rule not in journal.rules for rule in self._rules):
            # Once stored, a bad pattern would stop every export.
            await asyncio.to_thread(check_patterns, self.calls.config)
            await journal.add("rules", {"rules": plain(self._rules)})
        if journal.unanswered:
            await answer_calls(self, await self._known_calls())
        if journal.unfinished and journal.history.paused:
            # It ended in a pause or a cut, maybe with a tool search still open.
            going_on = message("user", text_block("Go on."))
            await journal.add("rebase", {"keep_thinking": False, "messages": [going_on]})
        if journal.context_full:
            before = journal.history.size
            await journal.add("shorten", {})
            await journal.remark(
                f"To make room, Claude's copy of the conversation is cut from {before:,} to"
                f" {journal.history.size:,} bytes, oldest results first."
            )

    async def _bring(self, call: Call) -> None:
        call.conversation = self.id
        await self.calls.run(call, self.caller)
        if call.state is not CallState.DONE:
            error = PortholeError(f"{call.title}: {call.error or 'it reported an error.'}")
            error.exit_code = call.state.exit_code
            raise error
        result = await self.calls.release(call, self.caller)
        packer = Packer(self.journal.history.pictures_left)
        if call.kind is Kind.PROMPT:
            messages = await asyncio.to_thread(packer.messages, result.get("messages"))
        else:
            messages = [message("user", *await asyncio.to_thread(packer.resource, result))]
        if not messages:
            raise PortholeError(f"{call.title} gave no message.")
        await self._prepare(call.title)
        item = {"call": outline_of(call), "edited": was_edited(result), "messages": messages}
        await self.journal.add("attachment", item)
        self.calls.events.emit(attached(self.id, call, item, self.journal.table))

    async def _turn(self) -> TurnEnded:
        before = self.usage
        try:
            await self._wait_for_servers()
            async with connected(self.calls.config) as api:
                await Turn(self, api).run()
        except asyncio.CancelledError:
            await uninterrupted(self._end(Ending.STOPPED, "You stopped the turn.", before))
            raise
        except ModelError as error:
            full = error.ending is Ending.CONTEXT_FULL
            return await self._end(error.ending, self._way_on() if full else str(error), before)
        except PortholeError as error:
            return await self._end(Ending.FAILED, str(error), before)
        return await self._end(Ending.DONE, "", before)

    async def _wait_for_servers(self) -> None:
        wanted = [state.name for state in self.calls.states() if self.tools.is_on(state.name)]
        with suppress(TimeoutError):
            await asyncio.wait_for(self.calls.settled(wanted), PATIENCE)
        for state in self.calls.states():
            if state.status in (Status.STARTING, Status.FAILED) and state.name in wanted:
                starting = state.status is Status.STARTING
                why = "it is still starting" if starting else one_line(state.error)
                text = f"Claude does not have the tools of {state.name}: {why}"
                self.calls.events.emit(Remarked(self.id, text))

    def _way_on(self) -> str:
        history = self.journal.history
        if ModelRequest([("aside", {"messages": history.shortened()})]).size < history.size:
            return CONTEXT_FULL
        return (
            "The request does not fit the model's context window, and no message is left to cut."
            " Switch some tools off, choose another model, or start a new conversation."
        )

    async def _end(self, ending: Ending, text: str, before: Usage) -> TurnEnded:
        ended = TurnEnded(self.id, ending, text, self.usage - before)
        with suppress(StoreError):
            await self.save_choices()
            item = {"ending": ending, "message": text, "usage": plain(ended.usage)}
            await self.journal.add("end", item)
            return ended
        self.calls.events.emit(ended)
        return ended
