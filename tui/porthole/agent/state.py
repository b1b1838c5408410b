"""What a conversation keeps from turn to turn, and what a turn may change of it."""

from porthole.agent.endpoint import endpoint_of, model_recipient
from porthole.agent.journal import Journal, outlined, placeholders
from porthole.agent.messages.content import Packer
from porthole.agent.messages.request import Item
from porthole.agent.messages.setup import sees_pictures
from porthole.agent.services import Services
from porthole.agent.tool_results import report
from porthole.agent.tools import Toolbox
from porthole.calls.caller import Caller
from porthole.models.calls import Call, CallState
from porthole.models.plain import JsonObject
from porthole.models.verdicts import Recipient, Verdict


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
            packer = self._packer(len(unanswered), pictures=call.state is CallState.DONE)
            item = await report(self.services.releases, self.caller, call, outline["use"], packer)
            await self.save_choices()
            await self.journal.add("result", item)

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
