"""One conversation with the model over all the servers."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

from porthole.agent.endpoint import endpoint_of
from porthole.agent.events import AgentEvent, Ending, Remarked, TurnEnded, Usage
from porthole.agent.journal import (
    NOTE,
    Journal,
    abandoned,
    exact_request,
    exclusive,
    outline_of,
    outlined,
    placeholders,
    uninterrupted,
)
from porthole.agent.messages.content import Packer, message, said
from porthole.agent.messages.reply import ModelError
from porthole.agent.messages.request import Item, ModelRequest
from porthole.agent.messages.setup import sees_pictures
from porthole.agent.model import ModelConnection, connected
from porthole.agent.tool_results import release_item, report
from porthole.agent.tools import Toolbox
from porthole.agent.turn import Turn
from porthole.calls.caller import Caller
from porthole.calls.core import Core
from porthole.errors import PortholeError, Stopped, StoreError, UsageError
from porthole.models.calls import Call, CallState, Kind, new_id
from porthole.models.plain import JsonObject, plain
from porthole.models.servers import Status
from porthole.models.verdicts import Reader, Verdict
from porthole.text import one_line

# Seconds that a turn waits for servers to start. A slower one joins at a later step.
PATIENCE = 5.0
LONGEST_QUESTION = 2_000_000


class Conversation:
    """Made by `new` or `resume`. It takes over its Caller, so give each conversation its own.

    `ask`, `run_prompt` and `proceed` each run a turn, and cancelling the task stops it. They raise
    PortholeError only if the turn cannot begin. After that, every ending is a TurnEnded.
    """

    def __init__(self, core: Core, caller: Caller, id: str, model: str) -> None:
        self.core = core
        self.caller = caller
        self.id = id
        # Set it at any time: it holds from the next request.
        self.model = model
        self.max_steps = core.config.agent.max_steps
        # The calls of the last reply, as this process knows them.
        self.open_calls: dict[str, Call] = {}
        # The `masking_state` under which the stored messages were last checked.
        self.masked_under: object = None
        self.tools = Toolbox(core, caller)
        self._read([])

    @classmethod
    def new(cls, core: Core, caller: Caller, model: str | None = None) -> "Conversation":
        """Nothing is stored until its first message."""
        return cls(core, caller, new_id(), model or core.config.agent.model)

    @classmethod
    async def resume(cls, core: Core, caller: Caller, id: str) -> "Conversation":
        """`id` may be a unique prefix, or `last`. Nothing is sent or run."""
        summary = await asyncio.to_thread(core.store.conversations.get, id)
        conversation = cls(core, caller, summary.id, summary.model)
        await conversation._catch_up()
        if choices := conversation.journal.choices:
            conversation.model = choices["model"]
            conversation.tools.off.update(map(tuple, choices["off"]))
        return conversation

    @property
    def started(self) -> bool:
        return bool(self.journal.items)

    @property
    def can_proceed(self) -> bool:
        """Whether the last turn ended, or was killed, before the answer."""
        return self.journal.unfinished

    @property
    def usage(self) -> Usage:
        return self.journal.usage

    @property
    def reader(self) -> Reader:
        """Where it goes. A local model `stays` only once it has been connected to."""
        reader = self.caller.reader
        stays = reader and reader.verdict is Verdict.STAYS and self.core.config.agent.command
        return reader if reader and stays else self.core.model

    @property
    def disclosure(self) -> str:
        """What front ends show before the first message."""
        return self.core.releases.disclosure(replace(self.caller, reader=self.reader))

    async def connect(self) -> None:
        """Load the SDK and start a local model ahead of a turn. Raises what would stop one."""
        async with connected(self.core) as model:
            self._attend(model.reader)

    async def ask(self, question: str) -> TurnEnded:
        if not question.strip():
            raise UsageError("The question is empty.")
        if len(question) > LONGEST_QUESTION:
            raise UsageError(f"The question is longer than {LONGEST_QUESTION:,} characters.")
        async with self._exclusive_turn() as model:
            masked = await self.core.releases.message(question, self.caller, self.id)
            shown = await asyncio.to_thread(self.core.secrets.redact, question)
            await self._prepare(shown, anew=True)
            await self.journal.add("question", {"text": shown, "messages": [said(masked)]})
            if masked != question:
                await self.journal.remark(f"It goes masked: {one_line(masked, 400)}")
            return await self._turn(model)

    async def run_prompt(self, server: str, name: str, arguments: JsonObject) -> TurnEnded:
        """Fetch a server's prompt, and have the model answer it."""
        await self.attach_prompt(server, name, arguments)
        return await self.proceed()

    async def attach(self, server: str, uri: str) -> None:
        """Read a resource now. It goes to the model with the next message."""
        async with self._exclusive_turn():
            await self._bring(Call(server, uri, {"uri": uri}, Kind.RESOURCE))

    async def attach_prompt(self, server: str, name: str, arguments: JsonObject) -> None:
        """Like `run_prompt`, but the model's turn waits for `ask` or `proceed`."""
        async with self._exclusive_turn():
            await self._bring(Call(server, name, arguments, Kind.PROMPT))

    async def proceed(self) -> TurnEnded:
        """Try again, or go on after a stop, a limit, a kill or a full context window."""
        async with self._exclusive_turn() as model:
            if not self.can_proceed:
                raise UsageError("Everything here has been answered. Ask a question to go on.")
            await self._prepare("", anew=False)
            return await self._turn(model)

    async def events(self, *, masked: bool = False) -> list[AgentEvent]:
        """All so far, without streamed pieces. `masked` leaves the model's text as written."""
        return await asyncio.to_thread(
            self.journal.as_events, await self.known_calls(), masked=masked
        )

    async def known_calls(self) -> dict[str, Call]:
        stored = await asyncio.to_thread(self.core.store.history.of_conversation, self.id)
        return {call.id: abandoned(call) for call in stored} | self.open_calls

    async def request_body(self, request: str) -> bytes:
        return await asyncio.to_thread(exact_request, self.core.store, self.id, request)

    async def save_choices(self) -> None:
        """Store the model, switches, grants and restrictions. Each step and turn does so itself."""
        if self.started:
            await self.journal.choose(self._choices())

    async def answer_calls(self, calls: dict[str, Call]) -> None:
        """Give each call of the last reply its result. None is run here, so none can run twice."""
        unanswered = list(self.journal.unanswered.items())
        for id, outline in unanswered:
            call = calls.get(id) or outlined(self.id, outline)
            packer = self._packer(len(unanswered), pictures=call.state is CallState.DONE)
            item = await report(self.core, self.caller, call, outline["use"], packer)
            await self.save_choices()
            await self.journal.add("result", item)

    def _packer(self, share: int = 1, *, pictures: bool = True) -> Packer:
        pictures = pictures and sees_pictures(self.model, endpoint_of(self.core.config))
        return Packer(self.journal.request.pictures_left * pictures, share)

    def _choices(self) -> JsonObject:
        off = [list(pair) for pair in sorted(self.tools.off)]
        return {"model": self.model, "off": off} | self.caller.to_json()

    def _read(self, items: list[Item]) -> None:
        self.core.releases.attend(self.caller, self.reader, placeholders(items))
        self.journal = Journal(self.core, self.id, self.caller, items)
        if items:
            self.caller.restore(self.journal.choices)

    async def _catch_up(self) -> None:
        """Read the log again if another process has taken a turn."""
        items = await asyncio.to_thread(self.core.store.conversations.items, self.id)
        if self.started and not items:
            raise UsageError("This conversation has been forgotten. Start a new one.")
        if len(items) != len(self.journal.items):
            await asyncio.to_thread(self._read, items)

    def _attend(self, reader: Reader) -> None:
        """Take a destination. What was said to one goes to no other, unless that one stays."""
        before = self.journal.choices.get("reader")
        if before and before["name"] != reader.name and reader.verdict is not Verdict.STAYS:
            raise Stopped(
                f"This conversation was meant for {before['name']}, and the model is now at"
                f" {reader.name}. Set [agent] as it was, or start a new conversation."
            )
        self.core.releases.attend(self.caller, reader)

    @asynccontextmanager
    async def _exclusive_turn(self) -> AsyncIterator[ModelConnection]:
        """Lock other turns out, connect to the model, and take up saved restrictions."""
        with exclusive(self.id):
            await self._catch_up()
            async with connected(self.core) as model:
                self._attend(model.reader)
                await self.core.releases.refresh(self.caller)
                yield model

    async def _prepare(self, title: str, *, anew: bool) -> None:
        """Leave the request in a state where a user's message may follow."""
        journal = self.journal
        if not self.started:
            await journal.begin(one_line(title), self._choices())
        await journal.choose(self._choices() | {"reader": plain(self.caller.reader)})
        if anew and journal.ending is Ending.REFUSED:
            await journal.add("retract", {})
        if journal.unanswered:
            await self.answer_calls(await self.known_calls())
        if journal.unfinished and journal.request.paused:
            # It ended in a pause or a cut, maybe with a tool search still open.
            await journal.add("rebase", {"keep_thinking": False, "messages": [said("Go on.")]})
        if journal.ending is Ending.CONTEXT_FULL:
            before = journal.request.size
            await journal.add("shorten", {})
            await journal.remark(
                f"To make room, the model's copy of the conversation is cut from {before:,} to"
                f" {journal.request.size:,} bytes, oldest results first."
            )

    async def _bring(self, call: Call) -> None:
        call.conversation = self.id
        await self.core.calls.run(call, self.caller)
        if call.state is not CallState.DONE:
            error = PortholeError(f"{call.title}: {call.error or 'it reported an error.'}")
            error.exit_code = call.state.exit_code
            raise error
        packer = self._packer()

        def pack(result: JsonObject) -> list[JsonObject]:
            if call.kind is Kind.PROMPT:
                return packer.messages(result.get("messages"))
            return [message("user", *packer.resource(result))]

        release = await self.core.releases.result(call, self.caller, pack)
        messages = release.content
        if messages is None and call.server not in self.caller.grants.by_reference:
            raise Stopped(f"{call.title} is {release.words}")
        if messages is None:
            messages = [said(f"{NOTE}The user attached a {call.kind}. {release.note}]")]
        if not messages:
            raise PortholeError(f"{call.title} gave no message.")
        await self._prepare(call.title, anew=True)
        item = release_item(call, release) | {"call": outline_of(call), "messages": messages}
        await self.journal.add("attachment", item)
        self.core.events.emit(self.journal.attached(call, item))

    async def _turn(self, model: ModelConnection) -> TurnEnded:
        before = self.usage
        try:
            await self._wait_for_servers()
            await Turn(self, model).run()
        except asyncio.CancelledError:
            await uninterrupted(self._end(Ending.STOPPED, "You stopped the turn.", before))
            raise
        except ModelError as error:
            full = error.ending is Ending.CONTEXT_FULL
            text = f"{error} {self._advice_on_a_full_window()}".strip() if full else str(error)
            return await self._end(error.ending, text, before)
        except PortholeError as error:
            return await self._end(Ending.FAILED, str(error), before)
        return await self._end(Ending.DONE, "", before)

    async def _wait_for_servers(self) -> None:
        servers = self.core.servers
        wanted = [state.name for state in servers.states() if self.tools.is_on(state.name)]
        with suppress(TimeoutError):
            await asyncio.wait_for(servers.settled(wanted), PATIENCE)
        for state in servers.states():
            if state.status in (Status.STARTING, Status.FAILED) and state.name in wanted:
                starting = state.status is Status.STARTING
                why = "it is still starting" if starting else one_line(state.error)
                text = f"The tools of {state.name} are not offered: {why}"
                self.core.events.emit(Remarked(self.id, text))

    def _advice_on_a_full_window(self) -> str:
        request = self.journal.request
        if ModelRequest([("aside", {"messages": request.shortened()})]).size < request.size:
            return (
                "The conversation no longer fits the model's context window. If you go on, the"
                " model's copy of the oldest results is cut short, and yours stays whole. Or start"
                " a new conversation."
            )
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
        self.core.events.emit(ended)
        return ended
