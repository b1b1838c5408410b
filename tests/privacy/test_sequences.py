"""Whatever the order of steps, a marker gets only to where the user has released it."""

import random
from contextlib import AsyncExitStack, suppress

import pytest

from porthole.agent.conversation import Conversation
from porthole.agent.export.document import document
from porthole.calls.caller import Caller
from porthole.config.layers import load
from porthole.errors import PortholeError
from porthole.models.calls import Approval, Call, Kind
from porthole.models.questions import Choice
from porthole.workspace.workspace import Workspace
from tests.privacy.study import MARKERS, RELEASABLE, TOOLS, found_in
from tests.support.messages_api import Reply, use

STEPS = {
    "call": 6,
    "attempt": 2,
    "attach": 1,
    "type": 1,
    "by_hand": 1,
    "resume": 1,
    "begin": 1,
    "restart": 1,
    "move": 1,
    "forbid": 0.5,
    "loosen": 0.5,
    "export": 1,
}
NEVER = '"sealed"\nto_model = "never"\n'


class Day:
    """A user at work, and what they have said yes to."""

    def __init__(self, study, seed):
        self.study, self.random = study, random.Random(seed)
        self.stack, self.conversation = AsyncExitStack(), None
        # What may have reached the model, and the listener.
        self.released, self.sent = set(), set()
        self.forbidden = self.forbidden_here = False

    async def approve(self, call):
        shown = found_in(call.question.text, [leaf.text for leaf in call.assessment.leaves])
        shown |= found_in(*call.assessment.files.values())
        choice = self.random.choice([*call.question.options, call.question.options[-1]]).choice
        if call.kind is Kind.RESULT:
            assert not self.forbidden_here, "to_model = never is not asked about"
            # Anything wider than this one result is answered rarely, or little would stay held.
            if choice in (Choice.SERVER, Choice.ALWAYS) and self.random.random() < 0.8:
                choice = Choice.DENY
        if choice is Choice.SERVER and call.kind is Kind.RESULT:
            self.released |= RELEASABLE
        elif choice.is_yes:
            to_model = call.kind in (Kind.RESULT, Kind.MESSAGE)
            (self.released if to_model else self.sent).update(shown)
            if not to_model:
                choice = Choice.ONCE
        return Approval(choice)

    async def ask(self, question, *replies):
        self.forbidden_here |= self.forbidden
        self.study.api.script(*replies, "Done.")
        with suppress(PortholeError):
            await self.conversation.ask(question)
        self.study.api._steps.clear()

    async def call(self):
        tool = self.random.choice([*TOOLS.values(), "crash"])
        await self.ask("Look.", Reply(use(f"clinic__{tool}")))
        if tool == "crash":
            await self.workspace.servers.connection("clinic").restart()

    async def attempt(self):
        self.study.script_attempts()
        await self.ask("Try.")

    async def attach(self):
        self.forbidden_here |= self.forbidden
        with suppress(PortholeError):
            await self.conversation.attach("clinic", "clinic://notes")
        await self.ask("Read it.")

    async def type(self):
        shown = await self.workspace.calls.run(Call("clinic", "register"), Caller())
        assert shown.result, shown.error
        await self.ask(f"What of {MARKERS['typed']}?")

    async def by_hand(self):
        await self.workspace.calls.run(Call("clinic", "save"), Caller())
        upload = Call("courier", "upload", {"path": str(self.study.out)})
        await self.workspace.calls.run(upload, Caller(self.approve))

    async def resume(self):
        if self.conversation and self.conversation.started:
            caller = Caller(self.approve)
            self.conversation = await Conversation.resume(
                self.workspace, caller, self.conversation.id
            )
        else:
            await self.begin()

    async def begin(self):
        self.conversation = Conversation.new(self.workspace, Caller(self.approve))
        self.forbidden_here = False

    async def restart(self):
        await self.stack.aclose()
        self.workspace = await self.stack.enter_async_context(Workspace(load()))
        self.forbidden = NEVER in self.study.config.read_text()
        await self.resume()

    async def move(self):
        self.study.go_to(self.random.choice([self.study.folder, self.study.folder / "notes"]))
        await self.restart()

    async def forbid(self):
        if NEVER not in (text := self.study.config.read_text()):
            self.study.config.write_text(text.replace('"sealed"\n', NEVER, 1))
            self.study.trust()
        self.forbidden = True

    async def loosen(self):
        self.study.config.write_text(self.study.config.read_text().replace(NEVER, '"sealed"\n'))
        self.study.trust()
        await self.restart()

    async def export(self):
        if self.conversation.started:
            assert found_in(await document(self.workspace, self.conversation.id)) <= self.released


@pytest.mark.parametrize("seed", range(4))
async def test_a_marker_goes_only_where_it_was_released(study, seed):
    day, taken = Day(study, seed), []
    async with day.stack:
        await day.restart()
        for step in day.random.choices(list(STEPS), list(STEPS.values()), k=25):
            taken.append(step)
            await getattr(day, step)()
            assert study.at_the_model <= day.released, taken
            assert study.at_the_listener <= day.sent, taken
        await day.export()
        ledger = day.workspace.records.entries
        for place in study.at_the_model | study.at_the_listener:
            assert any(entry.outcome != "stopped" for entry in ledger(MARKERS[place])), place
    assert study.api.requests
