"""One turn: requests and tool calls in alternation, until the model answers or is stopped."""

import asyncio
from hashlib import sha256

from porthole.agent.events import CallProposed, Ending, TextStreamed, ThinkingStreamed
from porthole.agent.filling import Filler
from porthole.agent.journal import NOTE, outline_of, uninterrupted
from porthole.agent.messages.content import message, said
from porthole.agent.messages.reply import ModelError, ModelReply, StaleThinking
from porthole.agent.messages.request import envelope_of, masked_messages, withdrawn
from porthole.agent.messages.setup import thinks_unasked, tool_count
from porthole.agent.model import ModelConnection, with_retries
from porthole.agent.parallel import run_all
from porthole.agent.placeholders import masking_state
from porthole.agent.state import ConversationState
from porthole.agent.tools import is_release_request
from porthole.models.calls import Call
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
                sent = [call for call in calls if not is_release_request(call)]
                await run_all(self._services.calls, conversation.caller, conversation.tools, sent)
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
        pieces = asyncio.Queue[tuple[str, str] | None]()
        showing = asyncio.create_task(self._show(pieces))
        reply = ModelReply(lambda kind, piece: pieces.put_nowait((kind, piece)))
        try:
            try:
                await self._send(reply, number)
            finally:
                pieces.put_nowait(None)
                await uninterrupted(showing)
            reply.require_usable()
        except (ModelError, asyncio.CancelledError):
            await journal.add("discard", {"text": reply.text, "usage": plain(reply.usage)})
            raise
        if reply.warning and ("remark", {"text": reply.warning}) not in journal.items:
            await journal.remark(reply.warning)
        return reply

    async def _show(self, pieces: asyncio.Queue[tuple[str, str] | None]) -> None:
        """Emit a reply's pieces in order, with their values in."""
        kinds = {"text": TextStreamed, "thinking": ThinkingStreamed}
        references = {"text": self._conversation.caller.references}
        fillers = {kind: Filler(self._journal.table, references.get(kind)) for kind in kinds}

        def emit(kind: str, text: str) -> None:
            if text:
                self._services.events.emit(kinds[kind](self._journal.id, text))

        while item := await pieces.get():
            kind, piece = item
            feed = fillers[kind].feed
            # A bracket may end a reference to a large result, which takes seconds to read.
            emit(kind, await asyncio.to_thread(feed, piece) if "]" in piece else feed(piece))
        for kind, filler in fillers.items():
            emit(kind, filler.flush())

    async def _take_up_restrictions(self) -> None:
        """Apply what was saved since a message was stored: its rules, and its `to_model`."""
        conversation, journal = self._conversation, self._journal
        await self._services.releases.refresh(conversation.caller)
        await conversation.save_choices()
        places, withheld = {}, {}
        if (state := masking_state(conversation.caller)) != conversation.masked_under:
            places = await asyncio.to_thread(self._remasked)
        # A result that has been released since the last request was judged by the same policy.
        policy = conversation.caller.restrictions, self._services.config
        is_same = policy == conversation.released_under
        for at, item in () if is_same else journal.request.spoken(unanswered=True).items():
            call = item.get("release", item).get("call")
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
        conversation.masked_under, conversation.released_under = state, policy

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
        entry = self._model.entry(
            f"request to {name}", "default: a step of your conversation", attempt
        )
        entry.content, entry.pictures = request.news()
        assert self._conversation.caller.masker
        entry.people_in = self._conversation.caller.masker.people_in
        sources = journal.sources | self._conversation.caller.released_schemas
        entry.conversation, entry.flags = journal.id, self._model.recorder.origin_flags(sources)

        async def note(sent: bytes) -> None:
            item = {"id": entry.id, "time": entry.time, "model": name, "attempt": attempt}
            item |= {"size": len(sent), "sha256": sha256(sent).hexdigest()}
            if sent != body:
                item["envelope"] = await asyncio.to_thread(envelope_of, request.setup, sent)
            await journal.add("request", item)

        await self._model.request(body, reply, entry, note)

    async def _accept(self, reply: ModelReply) -> list[Call]:
        """Store the reply with the ids of its calls, before any of them can start."""
        conversation, journal = self._conversation, self._journal
        uses = reply.tool_uses()
        calls = [conversation.tools.call_for(use, journal.id) for use in uses]
        marks = await asyncio.to_thread(journal.marks_of, reply.text) if reply.text else []
        item = {
            "text": reply.text,
            "thinking": reply.thinking,
            "marks": [[it.start, it.end, it.kind, it.call, it.field] for it in marks],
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
