"""What a conversation keeps from turn to turn, and what a turn may change of it."""

import asyncio

from porthole.agent.endpoint import endpoint_of, model_recipient
from porthole.agent.journal import Journal, outlined, placeholders
from porthole.agent.messages.content import Packer, tool_result
from porthole.agent.messages.request import Item
from porthole.agent.messages.setup import sees_pictures
from porthole.agent.services import Services
from porthole.agent.tool_results import release_item, release_later, report
from porthole.agent.tools import Toolbox, is_release_request
from porthole.calls.caller import Caller
from porthole.calls.releases import Release
from porthole.errors import UsageError
from porthole.events import CallEnded
from porthole.models.calls import Call, CallState
from porthole.models.plain import JsonObject
from porthole.models.verdicts import Recipient, Verdict
from porthole.text import one_line


class ConversationState:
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
        self.masked_under: object = None
        # The restrictions and the configuration under which the last request was made.
        self.released_under: object = None
        self.tools = Toolbox(services.releases, caller)
        self._read([])

    @property
    def started(self) -> bool:
        return bool(self.journal.items)

    @property
    def recipient(self) -> Recipient:
        """Where it goes. A local model `stays` only once it has been connected to."""
        recipient = self.caller.recipient
        stays = (
            recipient and recipient.verdict is Verdict.STAYS and self.services.config.agent.command
        )
        return recipient if recipient and stays else model_recipient(self.services.config)

    async def save_choices(self) -> None:
        """Store the model, switches, grants and restrictions. Each step and turn does so itself."""
        if self.started:
            await self.journal.choose(self._choices())

    async def answer_calls(self, calls: dict[str, Call]) -> None:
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
        return Packer(self.journal.request.pictures_left * pictures, share)

    def _choices(self) -> JsonObject:
        off = [list(pair) for pair in sorted(self.tools.off)]
        return {"model": self.model, "off": off} | self.caller.to_json()

    def _read(self, items: list[Item]) -> None:
        self.services.releases.set_recipient(self.caller, self.recipient, placeholders(items))
        self.journal = Journal(
            self.services.store, self.services.events, self.id, self.caller, items
        )
        if items:
            self.caller.restore(self.journal.choices)
