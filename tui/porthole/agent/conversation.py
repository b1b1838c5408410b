"""One conversation with the model over all the servers."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial

from porthole.agent.events import AgentEvent, Ending, Remarked, TurnEnded, Usage
from porthole.agent.journal import (
    NOTE,
    abandoned,
    exact_request,
    exclusive,
    outline_of,
    uninterrupted,
)
from porthole.agent.messages.content import message, said, text_block
from porthole.agent.messages.reply import ModelError
from porthole.agent.messages.request import single_request
from porthole.agent.model import ModelConnection
from porthole.agent.tool_results import release_item, release_later
from porthole.agent.turn import Services, TurnRunner
from porthole.calls.caller import Caller
from porthole.errors import PortholeError, Stopped, StoreError, UsageError
from porthole.models.calls import Call, CallState, Kind, new_id
from porthole.models.plain import JsonObject, plain
from porthole.models.servers import Status
from porthole.models.verdicts import Recipient, Verdict
from porthole.text import one_line

# Seconds that a turn waits for servers to start. A slower one joins at a later step.
PATIENCE = 5.0
LONGEST_QUESTION = 2_000_000


class Conversation(TurnRunner):
    """Made by `new` or `resume`. It takes over its Caller, so give each conversation its own.

    `ask`, `run_prompt` and `proceed` each run a turn, and cancelling the task stops it. They raise
    PortholeError only if the turn cannot begin. After that, every ending is a TurnEnded.
    """

    @classmethod
    def new(cls, services: Services, caller: Caller, model: str | None = None) -> "Conversation":
        """Nothing is stored until its first message."""
        return cls(services, caller, new_id(), model or services.config.agent.model)

    @classmethod
    async def resume(cls, services: Services, caller: Caller, id: str) -> "Conversation":
        """`id` may be a unique prefix, or `last`. Nothing is sent or run."""
        summary = await asyncio.to_thread(services.store.conversations.get, id)
        conversation = cls(services, caller, summary.id, summary.model)
        await conversation._catch_up()
        if choices := conversation.journal.choices:
            conversation.model = choices["model"]
            conversation.tools.off.update(map(tuple, choices["off"]))
        return conversation

    @property
    def can_proceed(self) -> bool:
        """Whether the last turn ended, or was killed, before the answer."""
        return self.journal.unfinished

    @property
    def usage(self) -> Usage:
        return self.journal.usage

    @property
    def disclosure(self) -> str:
        """What front ends show before the first message."""
        return self.services.releases.disclosure(replace(self.caller, recipient=self.recipient))

    async def connect(self) -> None:
        """Load the SDK and start a local model ahead of a turn. Raises what would stop one."""
        async with self.services.model.connected() as model:
            self._set_recipient(model.recipient)

    async def ask(self, question: str) -> TurnEnded:
        if not question.strip():
            raise UsageError("The question is empty.")
        if len(question) > LONGEST_QUESTION:
            raise UsageError(f"The question is longer than {LONGEST_QUESTION:,} characters.")
        async with self._exclusive_turn() as model:
            masked = await self.services.releases.message(question, self.caller, self.id)
            shown = await asyncio.to_thread(self.services.secrets.redact, question)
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
            await self._attach(Call(server, uri, {"uri": uri}, Kind.RESOURCE))

    async def attach_prompt(self, server: str, name: str, arguments: JsonObject) -> None:
        """Like `run_prompt`, but the model's turn waits for `ask` or `proceed`."""
        async with self._exclusive_turn():
            await self._attach(Call(server, name, arguments, Kind.PROMPT))

    def can_release(self, call: Call) -> bool:
        """Whether the call's result is held, and a question could release it."""
        item = self.journal.releases.get(call.id)
        is_held = bool(item and item["reference"] and not item["passed"])
        return is_held and self.services.releases.can_release(call, self.caller)

    async def release(self, call: Call) -> None:
        """Ask about a held result again. Once released, it goes with the next request."""
        async with self._exclusive_turn():
            if not self.can_release(call):
                raise UsageError(f"The result of {call.title} cannot be released.")
            await self._prepare("", anew=True)
            releases, packer = self.services.releases, self._packer()
            item, blocks = await release_later(releases, self.caller, call, packer)
            await self.save_choices()
            if item["passed"]:
                lead = text_block(f"{NOTE}The user has now released {item['reference']}.]")
                item["messages"] = [message("user", lead, *blocks)]
                await self.journal.add("release", item)
                await self.journal.remark(f"{item['reference']} goes with your next message.")

    async def proceed(self) -> TurnEnded:
        """Try again, or go on after a stop, a limit, a kill or a full context window."""
        async with self._exclusive_turn() as model:
            if not self.can_proceed:
                raise UsageError("Everything here has been answered. Ask a question to go on.")
            await self._prepare("", anew=False)
            return await self._turn(model)

    async def events(self, *, masked: bool = False) -> list[AgentEvent]:
        """All so far, without streamed pieces. `masked` leaves the model's text as written."""
        calls = await self._known_calls()
        return await asyncio.to_thread(self.journal.as_events, calls, masked=masked)

    async def _known_calls(self) -> dict[str, Call]:
        stored = await asyncio.to_thread(self.services.store.history.of_conversation, self.id)
        return {call.id: abandoned(call) for call in stored} | self.open_calls

    async def request_body(self, request: str) -> bytes:
        return await asyncio.to_thread(exact_request, self.services.store, self.id, request)

    async def _catch_up(self) -> None:
        """Read the log again if another process has taken a turn."""
        items = await asyncio.to_thread(self.services.store.conversations.items, self.id)
        if self.started and not items:
            raise UsageError("This conversation has been forgotten. Start a new one.")
        if len(items) != len(self.journal.items):
            await asyncio.to_thread(self._read, items)

    def _set_recipient(self, recipient: Recipient) -> None:
        """Take a destination. What was said to one goes to no other, unless that one stays."""
        before = self.journal.choices.get("reader")
        if before and before["name"] != recipient.name and recipient.verdict is not Verdict.STAYS:
            raise Stopped(
                f"This conversation was meant for {before['name']}, and the model is now at"
                f" {recipient.name}. Set [agent] as it was, or start a new conversation."
            )
        self.services.releases.set_recipient(self.caller, recipient)

    @asynccontextmanager
    async def _exclusive_turn(self) -> AsyncIterator[ModelConnection]:
        """Lock other turns out, connect to the model, and take up saved restrictions."""
        with exclusive(self.id):
            await self._catch_up()
            async with self.services.model.connected() as model:
                self._set_recipient(model.recipient)
                await self.services.releases.refresh(self.caller)
                yield model

    async def _prepare(self, title: str, *, anew: bool) -> None:
        """Leave the request in a state where a user's message may follow."""
        journal = self.journal
        if not self.started:
            await journal.begin(one_line(title), self._choices())
        await journal.choose(self._choices() | {"reader": plain(self.caller.recipient)})
        if anew and journal.ending is Ending.REFUSED:
            await journal.add("retract", {})
        if journal.unanswered:
            await self._answer_calls(await self._known_calls())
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

    async def _attach(self, call: Call) -> None:
        call.conversation = self.id
        await self.services.calls.run(call, self.caller)
        if call.state is not CallState.DONE:
            error = PortholeError(f"{call.title}: {call.error or 'it reported an error.'}")
            error.exit_code = call.state.exit_code
            raise error
        releases, packer = self.services.releases, self._packer()
        release = await releases.result(call, self.caller, partial(packer.pack, call.kind))
        messages = release.content
        if messages is None and not self.caller.grants.is_by_reference(call.server):
            raise Stopped(f"{call.title} is {release.words}")
        if messages is None:
            messages = [said(f"{NOTE}The user attached a {call.kind}. {release.note}]")]
        if not messages:
            raise PortholeError(f"{call.title} gave no message.")
        await self._prepare(call.title, anew=True)
        item = release_item(call, release, packer)
        item |= {"call": outline_of(call), "messages": messages}
        await self.journal.add("attachment", item)
        self.services.events.emit(self.journal.attached(call, item))

    async def _turn(self, model: ModelConnection) -> TurnEnded:
        before = self.usage
        try:
            await self._wait_for_servers()
            await self._run_steps(model)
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
        servers = self.services.servers
        wanted = [state.name for state in servers.states() if self.tools.is_on(state.name)]
        with suppress(TimeoutError):
            await asyncio.wait_for(servers.settled(wanted), PATIENCE)
        for state in servers.states():
            if state.status in (Status.STARTING, Status.FAILED) and state.name in wanted:
                starting = state.status is Status.STARTING
                why = "it is still starting" if starting else one_line(state.error)
                text = f"The tools of {state.name} are not offered: {why}"
                self.services.events.emit(Remarked(self.id, text))

    def _advice_on_a_full_window(self) -> str:
        request = self.journal.request
        if single_request(request.shortened()).size < request.size:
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
        self.services.events.emit(ended)
        return ended
