"""One turn: requests and tool calls in alternation, until Claude answers or something ends it.

Run the calls of one reply: side by side where that is safe, and gated in order.
"""

import asyncio
from hashlib import sha256
from typing import TYPE_CHECKING

from porthole.agent.endpoint import ledger_entry, receive, with_retries
from porthole.agent.events import CallProposed, Ending, TextStreamed, ThinkingStreamed
from porthole.agent.journal import abandoned, outline_of, outlined, uninterrupted
from porthole.agent.messages.content import Packer, message, text_block, texts
from porthole.agent.messages.options import thinks_on_a_budget
from porthole.agent.messages.reply import ModelError, ModelReply, StaleThinking
from porthole.agent.placeholders import Restorer, restored
from porthole.agent.tool_results import report
from porthole.agent.tools import Toolbox
from porthole.calls.caller import Caller
from porthole.calls.pipeline import Calls
from porthole.calls.recorder import EXCERPT_CHARACTERS, origin_flags
from porthole.events import CallEnded, CallSent, Event
from porthole.models.calls import Call, CallState
from porthole.models.plain import JsonObject, plain
from porthole.text import counted, one_line

if TYPE_CHECKING:
    from porthole.agent.conversation import Conversation
    from porthole.agent.messages.client import MessagesClient


async def run_all(road: Calls, caller: Caller, tools: Toolbox, calls: list[Call]) -> None:
    """A call starts once the one before has passed the gate.

    So approvals come one at a time, and a grant covers the calls after it. On one server, a call
    that may write runs alone. Cancelling ends every call, and each keeps a true state.
    """
    tasks: dict[Call, asyncio.Task[Call]] = {}
    reads = {call for call in calls if not call.state.ended and tools.is_read_only(call)}
    gated = {call: asyncio.Event() for call in calls}

    def notice(event: Event) -> None:
        if isinstance(event, CallSent) and event.call in gated:
            gated[event.call].set()

    async def run(call: Call) -> Call:
        try:
            return await road.run(call, caller)
        finally:
            gated[call].set()

    def must_wait(call: Call, earlier: Call) -> bool:
        return caller.step or (call.server == earlier.server and not reads >= {call, earlier})

    async def wind_up() -> None:
        await asyncio.gather(*tasks.values(), return_exceptions=True)
        for call in calls:
            if call in waiting or not call.state.ended:
                road.events.emit(CallEnded(abandoned(call)))

    unsubscribe = road.events.subscribe(notice)
    waiting = list(calls)
    try:
        for call in calls:
            if before := [task for earlier, task in tasks.items() if must_wait(call, earlier)]:
                await asyncio.wait(before)
            waiting.remove(call)
            if not call.state.ended and not tools.is_on(call.server, call.name):
                call.state, call.error = CallState.INVALID, "The user has switched this tool off."
            if call.state.ended:
                road.events.emit(CallEnded(call))
            else:
                tasks[call] = asyncio.create_task(run(call))
                await gated[call].wait()
        if tasks:
            await asyncio.wait(tasks.values())
    finally:
        unsubscribe()
        for task in tasks.values():
            task.cancel()
        await uninterrupted(wind_up())
    for task in tasks.values():
        task.result()


CONTEXT_FULL = (
    "The conversation no longer fits the model's context window. If you go on, Claude's copy of the"
    " oldest results is cut short, and yours stays whole. Or start a new conversation."
)
_CUT_OFF = (
    "[Porthole: your last reply reached the token limit and was cut off. No tool call in it was"
    " run. Go on from there, in shorter steps.]"
)
_USABLE = ("end_turn", "stop_sequence", "tool_use", "pause_turn", "max_tokens")


async def answer_calls(chat: "Conversation", calls: dict[str, Call]) -> None:
    """Give each call of the last reply its result. None is run here, so none can run twice."""
    journal = chat.journal
    share = len(journal.unanswered)
    for id, outline in list(journal.unanswered.items()):
        call = calls.get(id) or outlined(chat.id, outline)
        packer = Packer(journal.history.pictures_left, share)
        item = await report(chat.calls, chat.caller, journal.masker, call, outline["use"], packer)
        await journal.add("result", item)


class Turn:
    def __init__(self, chat: "Conversation", api: "MessagesClient") -> None:
        self._chat = chat
        self._api = api
        self._journal = chat.journal
        self._road = chat.calls

    async def run(self) -> None:
        """Returns when Claude has answered. Any other ending is a ModelError."""
        limit = self._chat.max_steps
        for _ in range(limit):
            await self._chat.save_choices()
            if not self._journal.history.paused:
                await self._renew_setup()
            reply = await self._request()
            calls = await self._accept(reply)
            if reply.stop_reason == "max_tokens":
                await self._journal.add(
                    "aside", {"messages": [message("user", text_block(_CUT_OFF))]}
                )
                raise ModelError(
                    f"The reply was cut off at {self._road.config.agent.max_tokens:,} tokens"
                    " (max_tokens under [agent]). No tool call in it was run.",
                    Ending.CUT_OFF,
                )
            if calls:
                await run_all(self._road, self._chat.caller, self._chat.tools, calls)
                await answer_calls(self._chat, {call.id: call for call in calls})
            elif reply.stop_reason != "pause_turn":
                return
        raise ModelError(
            f"Claude has not finished after {counted(limit, 'step')} (max_steps under [agent]).",
            Ending.STEP_LIMIT,
        )

    async def _renew_setup(self) -> None:
        chat, journal = self._chat, self._journal
        old = journal.history.setup
        new = await chat.setup.build(chat.model, await chat.tools.offered())
        if new == old:
            return
        if any(new.get(key) != old.get(key) for key in ("model", "system", "tools")) and old:
            unbound = new["model"] == old["model"] and thinks_on_a_budget(new["model"])
            await journal.add("rebase", {"keep_thinking": unbound})
        await journal.add("setup", new)
        if old and new.get("tools") != old.get("tools"):
            count = sum("input_schema" in tool for tool in new.get("tools", ()))
            await journal.remark(f"The tool list changed. Claude now has {counted(count, 'tool')}.")
        for offer in await chat.tools.offers():
            text = f"{offer.server} › {offer.tool} is not offered to Claude: {offer.problem}."
            if offer.problem and ("remark", {"text": text}) not in journal.items:
                await journal.remark(text)

    async def _request(self) -> ModelReply:
        try:
            return await with_retries(self._attempt, self._journal.remark)
        except StaleThinking:
            # Such as after a change of account. The API's advice is to leave the thinking out.
            await self._journal.add("rebase", {"keep_thinking": False})
            return await with_retries(self._attempt, self._journal.remark)

    async def _attempt(self, number: int) -> ModelReply:
        journal = self._journal
        body = journal.history.body()
        await self._record(body, number)
        kinds = {"text": TextStreamed, "thinking": ThinkingStreamed}
        restorers = {kind: Restorer(journal.table) for kind in kinds}

        def show(kind: str, text: str) -> None:
            if text:
                self._road.events.emit(kinds[kind](journal.id, text))

        reply = ModelReply(lambda kind, piece: show(kind, restorers[kind].feed(piece)))
        try:
            await receive(self._api, body, reply)
            _require_usable(reply)
        except (ModelError, asyncio.CancelledError):
            await journal.add("discard", {"text": reply.text, "usage": plain(reply.usage)})
            raise
        for kind, restorer in restorers.items():
            show(kind, restorer.flush())
        return reply

    async def _record(self, body: bytes, attempt: int) -> None:
        history = self._journal.history
        model = history.setup["model"]
        newest = "\n".join(texts(history.messages[-1]["content"]))
        summary = (
            f"{len(body):,} bytes: the system prompt,"
            f" {counted(len(history.setup.get('tools', ())), 'tool definition')} and"
            f" {counted(len(history.messages), 'message')}. The newest: "
            + one_line(newest, EXCERPT_CHARACTERS)
        )
        entry = ledger_entry(self._road.config, f"request to {model}", summary, "you", attempt)
        entry.conversation = self._journal.id
        entry.flags = origin_flags(self._road.config, self._journal.sources)
        await self._road.record(entry)
        details = {"model": model, "attempt": attempt, "size": len(body)}
        digest = {"sha256": sha256(body).hexdigest()}
        await self._journal.add("request", {"id": entry.id, "time": entry.time} | details | digest)

    async def _accept(self, reply: ModelReply) -> list[Call]:
        """Store the reply with the ids of its calls, before any of them can start."""
        chat, journal = self._chat, self._journal
        content = reply.content()
        uses = [block for block in content if block["type"] == "tool_use"]
        calls = [chat.tools.call_for(use, chat.id) for use in uses]
        shown = restored(reply.text, journal.table)
        item = {
            "text": reply.text,
            "thinking": reply.thinking,
            "ungrounded": await asyncio.to_thread(journal.grounds.missing, shown) if shown else [],
            "usage": plain(reply.usage),
            "stop_reason": reply.stop_reason,
            "calls": [outline_of(c) | {"use": u["id"]} for c, u in zip(calls, uses, strict=True)],
            "messages": [message("assistant", *content)],
        }
        await journal.add("reply", item)
        for block in content:
            if block["type"] == "tool_search_tool_result":
                await journal.remark(_found(block))
        chat.open_calls = {call.id: call for call in calls}
        for call in calls:
            self._road.events.emit(CallProposed(chat.id, call))
        return calls


def _require_usable(reply: ModelReply) -> None:
    if reply.stop_reason == "model_context_window_exceeded":
        raise ModelError(CONTEXT_FULL, Ending.CONTEXT_FULL)
    if reply.stop_reason == "refusal":
        raise ModelError(f"Claude declined to answer. {reply.explanation}".strip(), Ending.REFUSED)
    if reply.stop_reason not in _USABLE:
        raise ModelError(f"The reply ended with {one_line(reply.stop_reason)}.", Ending.FAILED)
    kinds = {block["type"] for block in reply.content()}
    if reply.stop_reason not in ("max_tokens", "pause_turn") and not kinds & {"text", "tool_use"}:
        raise ModelError("Claude's reply was empty.", Ending.FAILED)


def _found(result: JsonObject) -> str:
    references = result.get("content", {}).get("tool_references", ())
    names = ", ".join(reference["tool_name"] for reference in references)
    return f"Claude searched the tools, and found {names or 'none'}."
