"""One turn: requests and tool calls in alternation, until the model answers or is stopped."""

import asyncio
from dataclasses import astuple
from hashlib import sha256

from porthole.agent.events import CallProposed, Ending, TextStreamed, ThinkingStreamed
from porthole.agent.journal import NOTE, abandoned, outline_of, uninterrupted
from porthole.agent.messages.content import message, said
from porthole.agent.messages.reply import ModelError, ModelReply, StaleThinking
from porthole.agent.messages.request import envelope_of, masked_messages, withdrawn
from porthole.agent.messages.setup import thinks_unasked, tool_count
from porthole.agent.model import ModelConnection, with_retries
from porthole.agent.placeholders import Restorer, masking_state
from porthole.agent.state import ConversationState
from porthole.agent.tools import Toolbox
from porthole.calls.caller import Caller
from porthole.calls.pipeline import Calls
from porthole.events import CallEnded, CallSent, Event
from porthole.models.calls import Call, CallState
from porthole.models.plain import JsonObject, plain
from porthole.text import counted

_WITHDRAWN = f"{NOTE}The user has since chosen to hold this result back from you.]"
_CUT_OFF = (
    f"{NOTE}your last reply reached the token limit and was cut off. No tool call in it was run."
    " Go on from there, in shorter steps.]"
)


class Turn:
    def __init__(self, conversation: ConversationState, model: ModelConnection) -> None:
        self._conversation = conversation
        self._model = model
        self._journal = conversation.journal
        self._services = conversation.services

    async def run(self) -> None:
        """Returns when the model has answered. Any other ending is a PortholeError."""
        conversation = self._conversation
        for _ in range(conversation.max_steps):
            reply = await self._request()
            calls = await self._accept(reply)
            if reply.is_cut:
                await self._journal.add("aside", {"messages": [said(_CUT_OFF)]})
                raise ModelError(
                    f"The reply was cut off at {reply.usage.output:,} tokens (max_tokens under"
                    " [agent]). No tool call in it was run.",
                    Ending.CUT_OFF,
                )
            if calls:
                await run_all(self._services.calls, conversation.caller, conversation.tools, calls)
                await conversation.answer_calls({call.id: call for call in calls})
            elif not reply.is_paused:
                return
        steps = counted(conversation.max_steps, "step")
        text = f"There is no answer after {steps} (max_steps under [agent])."
        raise ModelError(text, Ending.STEP_LIMIT)

    async def _request(self) -> ModelReply:
        try:
            return await with_retries(self._attempt, self._journal.remark)
        except StaleThinking:
            # Such as after a change of account. The API's advice is to leave the thinking out.
            await self._journal.add("rebase", {"keep_thinking": False})
            return await with_retries(self._attempt, self._journal.remark)

    async def _attempt(self, number: int) -> ModelReply:
        journal = self._journal
        await self._take_up_restrictions()
        if not journal.request.paused:
            await self._renew_setup()
        kinds = {"text": TextStreamed, "thinking": ThinkingStreamed}
        restorers = {kind: Restorer(journal.table, journal.look_up) for kind in kinds}

        def show(kind: str, text: str) -> None:
            if text:
                self._services.events.emit(kinds[kind](journal.id, text))

        reply = ModelReply(lambda kind, piece: show(kind, restorers[kind].feed(piece)))
        try:
            await self._send(reply, number)
            self._require_read_whole(reply)
            reply.require_usable()
        except (ModelError, asyncio.CancelledError):
            await journal.add("discard", {"text": reply.text, "usage": plain(reply.usage)})
            raise
        for kind, restorer in restorers.items():
            show(kind, restorer.flush())
        return reply

    async def _take_up_restrictions(self) -> None:
        """Apply what was saved since a message was stored: its rules, and its `to_model`."""
        conversation, journal = self._conversation, self._journal
        await self._services.releases.refresh(conversation.caller)
        await conversation.save_choices()
        places, withheld = {}, {}
        if (state := masking_state(conversation.caller)) != conversation.masked_under:
            places = await asyncio.to_thread(self._remasked)
        for at, item in journal.request.spoken(unanswered=True).items():
            call = item.get("call")
            if call and not self._may_still_go(id := call if isinstance(call, str) else call["id"]):
                places[at] = withdrawn(item["messages"], _WITHDRAWN)
                withheld[id] = "held back after all, by a stricter to_model"
        if places:
            await journal.add(
                "amend",
                {"places": {str(at): it for at, it in places.items()}, "withdrawn": withheld},
            )
        if withheld:
            await journal.remark(
                f"A stricter to_model holds back {counted(len(withheld), 'result')}."
            )
        conversation.masked_under = state

    def _remasked(self) -> dict[int, list[JsonObject]]:
        """The items' messages that today's rules change."""
        masker = self._conversation.caller.masker
        assert masker
        old = {at: item["messages"] for at, item in self._journal.request.spoken().items()}
        new = zip(old, masked_messages(list(old.values()), masker.mask), strict=True)
        return {at: messages for at, messages in new if messages != old[at]}

    def _may_still_go(self, call: str) -> bool:
        """Whether a result that was released, and is not sent yet, would be released now."""
        caller, item = self._conversation.caller, self._journal.releases[call]
        origins = self._journal.origins[call]
        return not item["passed"] or self._services.releases.may_still_go(
            call, origins, caller, edited=item["edited"]
        )

    async def _renew_setup(self) -> None:
        conversation, journal = self._conversation, self._journal
        old = journal.request.setup
        new = await conversation.tools.setup(conversation.model, self._model.endpoint)
        if new == old:
            return
        if any(new.get(key) != old.get(key) for key in ("model", "system", "tools")) and old:
            unbound = new["model"] == old["model"] and not thinks_unasked(new["model"])
            await journal.add("rebase", {"keep_thinking": unbound})
        await journal.add("setup", new)
        if old and new.get("tools") != old.get("tools"):
            count = counted(tool_count(new), "tool")
            await journal.remark(f"The tool list changed. The model now has {count}.")
        for offer in await conversation.tools.offers():
            text = f"{offer.server} › {offer.tool} is not offered: {offer.problem}."
            if offer.problem and ("remark", {"text": text}) not in journal.items:
                await journal.remark(text)

    async def _send(self, reply: ModelReply, attempt: int) -> None:
        journal, request = self._journal, self._journal.request
        body, name = request.body(), request.setup["model"]
        entry = self._model.entry(f"request to {name}", "you", attempt)
        entry.content, entry.pictures = request.news()
        sources = journal.sources | self._conversation.caller.released_schemas
        entry.conversation, entry.flags = journal.id, self._model.recorder.origin_flags(sources)

        async def note(sent: bytes) -> None:
            item = {"id": entry.id, "time": entry.time, "model": name, "attempt": attempt}
            item |= {"size": len(sent), "sha256": sha256(sent).hexdigest()}
            if sent != body:
                item["envelope"] = await asyncio.to_thread(envelope_of, request.setup, sent)
            await journal.add("request", item)

        await self._model.request(body, reply, entry, note)

    def _require_read_whole(self, reply: ModelReply) -> None:
        """Some local servers cut an overlong request, or drop its tools, and say nothing."""
        if self._model.endpoint.kind == "other" and self._journal.request.was_cut(reply.usage):
            raise ModelError(
                f"{self._model.recipient.name} read only {reply.usage.sent:,} tokens, so it cut the"
                " request, and its reply is not used. Give it a longer context, and a chat template"
                " that takes tools.",
                Ending.CONTEXT_FULL,
            )

    async def _accept(self, reply: ModelReply) -> list[Call]:
        """Store the reply with the ids of its calls, before any of them can start."""
        conversation, journal = self._conversation, self._journal
        uses = reply.tool_uses()
        calls = [conversation.tools.call_for(use, journal.id) for use in uses]
        marks = await asyncio.to_thread(journal.marks_of, reply.text) if reply.text else []
        item = {
            "text": reply.text,
            "thinking": reply.thinking,
            "marks": [list(astuple(mark)) for mark in marks],
            "usage": plain(reply.usage),
            "stop_reason": reply.stop_reason,
            "calls": [outline_of(c) | {"use": u["id"]} for c, u in zip(calls, uses, strict=True)],
            "messages": [message("assistant", *reply.content())],
        }
        await journal.add("reply", item)
        for names in reply.searches():
            await journal.remark(f"A search of the tools found {', '.join(names) or 'none'}.")
        conversation.open_calls = {call.id: call for call in calls}
        for call in calls:
            self._services.events.emit(CallProposed(journal.id, call))
        return calls


async def run_all(pipeline: Calls, caller: Caller, tools: Toolbox, calls: list[Call]) -> None:
    """Run the calls of one reply side by side, each once the one before has passed the gate.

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
            return await pipeline.run(call, caller)
        finally:
            gated[call].set()

    def must_wait(call: Call, earlier: Call) -> bool:
        return caller.step or (call.server == earlier.server and not reads >= {call, earlier})

    async def wind_up() -> None:
        await asyncio.gather(*tasks.values(), return_exceptions=True)
        for call in calls:
            if call in waiting or not call.state.ended:
                pipeline.events.emit(CallEnded(abandoned(call)))

    unsubscribe = pipeline.events.subscribe(notice)
    waiting = list(calls)
    try:
        for call in calls:
            if before := [task for earlier, task in tasks.items() if must_wait(call, earlier)]:
                await asyncio.wait(before)
            waiting.remove(call)
            if not call.state.ended and not tools.is_on(call.server, call.name):
                call.state, call.error = CallState.INVALID, "The user has switched this tool off."
            if call.state.ended:
                pipeline.events.emit(CallEnded(call))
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
