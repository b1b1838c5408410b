"""A turn: requests and tool calls in alternation, until the model answers or is stopped."""

import asyncio
from functools import partial
from hashlib import sha256
from typing import Protocol

from porthole.agent.endpoint import endpoint_of, model_recipient
from porthole.agent.events import CallProposed, Ending, TextStreamed, ThinkingStreamed
from porthole.agent.filling import Filler
from porthole.agent.journal import NOTE, Journal, outline_of, outlined, placeholders
from porthole.agent.messages.content import MOST_PICTURES, Packer, message, said, tool_result
from porthole.agent.messages.reply import CUT, PAUSED, ModelError, ModelReply, StaleThinking
from porthole.agent.messages.request import Item, envelope_of, masked_messages, withdrawn
from porthole.agent.messages.setup import sees_pictures, thinks_unasked
from porthole.agent.model import Model, ModelConnection, with_retries
from porthole.agent.parallel import run_all
from porthole.agent.tool_results import release_item, release_later, report
from porthole.agent.tools import Toolbox, is_release_request
from porthole.calls.caller import Caller
from porthole.calls.pipeline import Calls
from porthole.calls.releases import Release, Releases
from porthole.calls.servers import Servers
from porthole.config.settings import Config
from porthole.errors import UsageError
from porthole.events import CallEnded, Events
from porthole.models.calls import Call, CallState
from porthole.models.plain import JsonObject, plain
from porthole.models.verdicts import Recipient, Verdict
from porthole.secrets import Secrets
from porthole.store.store import Store
from porthole.text import counted, one_line

_WITHDRAWN = f"{NOTE}The user has since chosen to hold this result back from you.]"
_CUT_OFF = (
    f"{NOTE}your last reply reached the token limit and was cut off. No tool call in it was run."
    " Go on from there, in shorter steps.]"
)


class Services(Protocol):
    """What a conversation needs of the workspace."""

    secrets: Secrets
    store: Store
    events: Events
    servers: Servers

    @property
    def config(self) -> Config: ...
    @property
    def calls(self) -> Calls: ...
    @property
    def releases(self) -> Releases: ...
    @property
    def model(self) -> Model: ...


class TurnRunner:
    """The steps of a conversation's turns, and what is kept from one to the next."""

    def __init__(self, services: Services, caller: Caller, id: str, model: str) -> None:
        self.services = services
        self.caller = caller
        self.id = id
        # Set it at any time: it holds from the next request.
        self.model = model
        self.max_steps = services.config.agent.max_steps
        # The calls of the last reply, as this process knows them.
        self.open_calls: dict[str, Call] = {}
        # The `masking_state` under which the stored messages were last checked.
        self._masked_under: object = None
        # The restrictions and the configuration under which the last request was made.
        self._released_under: object = None
        self.tools = Toolbox(services.releases, caller)
        self._read([])

    @property
    def started(self) -> bool:
        return bool(self.journal.items)

    @property
    def recipient(self) -> Recipient:
        """Where it goes. A local model `stays` only once it has been connected to."""
        recipient, config = self.caller.recipient, self.services.config
        if recipient and recipient.verdict is Verdict.STAYS and config.agent.command:
            return recipient
        return model_recipient(config)

    async def save_choices(self) -> None:
        """Store the model, switches, grants and restrictions. Each step and turn does so itself."""
        if self.started:
            await self.journal.choose(self._choices())

    async def _run_steps(self, model: ModelConnection) -> None:
        """Returns when the model has answered. Any other ending is a PortholeError."""
        attempt = partial(self._attempt, model)
        for _ in range(self.max_steps):
            try:
                reply = await with_retries(attempt, self.journal.remark)
            except StaleThinking:
                # Such as after a change of account. The API's advice is to leave the thinking out.
                await self.journal.add("rebase", {"keep_thinking": False})
                reply = await with_retries(attempt, self.journal.remark)
            calls = await self._accept(reply)
            if reply.stop_reason == CUT:
                await self.journal.add("aside", {"messages": [said(_CUT_OFF)]})
                raise ModelError(
                    f"The reply was cut off at {reply.usage.output:,} tokens (max_tokens under"
                    " [agent]). No tool call in it was run.",
                    Ending.CUT_OFF,
                )
            if calls:
                sent = [call for call in calls if not is_release_request(call)]
                await run_all(self.services.calls, self.caller, self.tools, sent)
                await self._answer_calls(self.open_calls)
            elif reply.stop_reason != PAUSED:
                return
        steps = counted(self.max_steps, "step")
        text = f"There is no answer after {steps} (max_steps under [agent])."
        raise ModelError(text, Ending.STEP_LIMIT)

    async def _attempt(self, model: ModelConnection, number: int) -> ModelReply:
        await self._take_up_restrictions()
        if not self.journal.request.paused:
            await self._renew_setup(model)
        reply = ModelReply()
        try:
            await self._send(model, reply, number)
            reply.require_usable()
        except (ModelError, asyncio.CancelledError):
            await self.journal.add("discard", {"text": reply.text, "usage": plain(reply.usage)})
            raise
        if reply.warning:
            await self.journal.remark(reply.warning, once=True)
        return reply

    async def _take_up_restrictions(self) -> None:
        """Apply what was saved since a message was stored: its rules, and its `to_model`."""
        await self.services.releases.refresh(self.caller)
        await self.save_choices()
        places, withheld = {}, {}
        if (state := self.tools.masking_state) != self._masked_under:
            places = await asyncio.to_thread(self._remasked)
        # A result that has been released since the last request was judged by the same policy.
        policy = self.caller.restrictions, self.services.config
        is_same = policy == self._released_under
        for at, item in () if is_same else self.journal.request.spoken(unanswered=True).items():
            call = item.get("release", item).get("call")
            if call and not self._may_still_go(id := call if isinstance(call, str) else call["id"]):
                places[at] = withdrawn(item["messages"], _WITHDRAWN)
                withheld[id] = "held back after all, by a stricter to_model"
        if places:
            await self.journal.add("amend", {"places": places, "withdrawn": withheld})
        if withheld:
            results = counted(len(withheld), "result")
            await self.journal.remark(f"A stricter to_model holds back {results}.")
        self._masked_under, self._released_under = state, policy

    def _remasked(self) -> dict[str, list[JsonObject]]:
        """The items' messages that today's rules change."""
        old = {at: item["messages"] for at, item in self.journal.request.spoken().items()}
        new = zip(old, masked_messages(list(old.values()), self.tools.masker.mask), strict=True)
        return {at: messages for at, messages in new if messages != old[at]}

    def _may_still_go(self, call: str) -> bool:
        """Whether a result that was released, and is not sent yet, would be released now."""
        item, origins = self.journal.releases[call], self.journal.origins[call]
        judge = self.services.releases.may_still_go
        return not item["passed"] or judge(call, origins, self.caller, edited=item["edited"])

    async def _renew_setup(self, model: ModelConnection) -> None:
        old = self.journal.request.setup
        new = await self.tools.setup(self.model, model.endpoint)
        if new == old:
            return
        if any(new.get(key) != old.get(key) for key in ("model", "system", "tools")) and old:
            unbound = new["model"] == old["model"] and not thinks_unasked(new["model"])
            await self.journal.add("rebase", {"keep_thinking": unbound})
        await self.journal.add("setup", new)
        if old and new.get("tools") != old.get("tools"):
            count = counted(len(await self.tools.offered()), "tool")
            await self.journal.remark(f"The tool list changed. The model now has {count}.")
        for offer in await self.tools.offers():
            if offer.problem:
                text = f"{offer.server} › {offer.tool} is not offered: {offer.problem}."
                await self.journal.remark(text, once=True)

    async def _send(self, model: ModelConnection, reply: ModelReply, attempt: int) -> None:
        request = self.journal.request
        name = request.setup["model"]
        entry = model.entry(f"request to {name}", "default: a step of your conversation", attempt)
        entry.content, entry.pictures = request.news()
        entry.people_in = self.tools.masker.people_in
        sources = self.journal.sources | self.caller.released_schemas
        entry.conversation, entry.flags = self.id, model.recorder.origin_flags(sources)

        async def note(sent: bytes) -> None:
            item = {"id": entry.id, "time": entry.time, "model": name, "attempt": attempt}
            item |= {"size": len(sent), "sha256": sha256(sent).hexdigest()}
            if sent != request.body():
                item["envelope"] = await asyncio.to_thread(envelope_of, request.setup, sent)
            await self.journal.add("request", item)

        streams = {
            "text": (TextStreamed, Filler(self.journal.table, self.caller.references)),
            "thinking": (ThinkingStreamed, Filler(self.journal.table, None)),
        }

        async def show() -> None:
            while reply.unshown:
                kind, piece = reply.unshown.pop(0)
                event, filler = streams[kind]
                # A bracket may end a reference to a large result, which takes seconds to read.
                feed = filler.feed
                if text := await asyncio.to_thread(feed, piece) if "]" in piece else feed(piece):
                    self.services.events.emit(event(self.id, text))

        await model.send(request, entry, reply, note, show)
        await show()
        for event, filler in streams.values():
            if text := filler.feed("", is_last=True):
                self.services.events.emit(event(self.id, text))

    async def _accept(self, reply: ModelReply) -> list[Call]:
        """Store the reply with the ids of its calls, before any of them can start."""
        uses = reply.tool_uses()
        calls = [self.tools.call_for(use, self.id) for use in uses]
        item = {
            "text": reply.text,
            "thinking": reply.thinking,
            "usage": plain(reply.usage),
            "stop_reason": reply.stop_reason,
            "calls": [outline_of(c) | {"use": u["id"]} for c, u in zip(calls, uses, strict=True)],
            "messages": [message("assistant", *reply.content())],
        }
        await self.journal.add("reply", item)
        for names in reply.searches():
            await self.journal.remark(f"A search of the tools found {', '.join(names) or 'none'}.")
        self.open_calls = {call.id: call for call in calls}
        for call in calls:
            self.services.events.emit(CallProposed(self.id, call))
        return calls

    async def _answer_calls(self, calls: dict[str, Call]) -> None:
        """Give each call of the last reply its result. None is run here, so none can run twice."""
        unanswered = list(self.journal.unanswered.items())
        for id, outline in unanswered:
            call = calls.get(id) or outlined(self.id, outline)
            packer = self._packer(len(unanswered), pictures=call.state is not CallState.ERROR)
            item = await self._answer(call, outline["use"], packer)
            await self.save_choices()
            await self.journal.add("result", item)

    async def _answer(self, call: Call, use: str, packer: Packer) -> JsonObject:
        releases, caller = self.services.releases, self.caller
        if not is_release_request(call):
            return await report(releases, caller, call, use, packer)
        try:
            held = await self._held_call(str(call.arguments.get("reference")))
        except UsageError as error:
            call.state, call.error = CallState.INVALID, str(error)
            self.services.events.emit(CallEnded(call))
            return await report(releases, caller, call, use, packer)
        reason = str(call.arguments.get("reason", ""))
        release, blocks = await release_later(releases, caller, held, packer, reason)
        call.state = CallState.DONE if release["passed"] else CallState.DENIED
        call.error = "" if release["passed"] else f"The result is still {release['fate']}"
        self.services.events.emit(CallEnded(call))
        own = release_item(call, Release(None, ""), packer) | {"release": release}
        messages = [tool_result(use, blocks, failed=False)]
        return own | {"state": call.state, "error": call.error, "messages": messages}

    async def _held_call(self, reference: str) -> Call:
        assert self.caller.references
        if not (call := await asyncio.to_thread(self.caller.references.call_of, reference)):
            raise UsageError(f"{one_line(reference, 80)} stands for no result.")
        if self.journal.releases.get(call.id, {}).get("passed"):
            raise UsageError(f"{one_line(reference, 80)} has been released already.")
        if "/" in reference:
            raise UsageError("Only a whole result can be released: leave the pointer out.")
        return call

    def _packer(self, share: int = 1, *, pictures: bool = True) -> Packer:
        pictures = pictures and sees_pictures(self.model, endpoint_of(self.services.config))
        return Packer((MOST_PICTURES - self.journal.request.pictures) * pictures, share)

    def _choices(self) -> JsonObject:
        off = [list(pair) for pair in sorted(self.tools.off)]
        return {"model": self.model, "off": off} | self.caller.to_json()

    def _read(self, items: list[Item]) -> None:
        services = self.services
        services.releases.set_recipient(self.caller, self.recipient, placeholders(items))
        self.journal = Journal(services.store, services.events, self.id, self.caller, items)
        if items:
            self.caller.restore(self.journal.choices)
