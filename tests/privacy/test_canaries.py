"""Under any configuration and order of steps, a canary arrives only with leave, and is on record.

`Witness` is a small model of the promise, written apart from the gate. It knows only the settings,
and what the user was shown and answered.
"""

import random
import re

import pytest

from porthole.agent.conversation import Conversation
from porthole.models.calls import Approval, Kind
from porthole.models.questions import Choice
from tests.privacy.ward import (
    CANARIES,
    COPIED,
    NOTES,
    SEALED,
    Ward,
    canaries_in,
    desk,
    private,
)

STEPS = {
    "note": 4,
    "patient": 4,
    "peek": 2,
    "post_reference": 4,
    "post_seen": 3,
    "echo_reference": 2,
    "type_one": 1,
    "resume": 1,
    "start_over": 1,
    "relaunch": 0.5,
}
WIDE = (Choice.SERVER, Choice.CONVERSATION, Choice.ALWAYS)


class Witness:
    """Which canaries have leave to reach the model, and which to reach the web."""

    def __init__(self, is_never, has_entry_grant, options, denied):
        self.is_never, self.has_entry_grant = is_never, has_entry_grant
        self.options, self.denied = options, denied
        self.new_conversation()

    def new_conversation(self):
        self.answered_for_model, self.answered_for_web = set(), set()

    def new_step(self):
        # "Once" is over.
        self.once_for_web = set()

    def answered(self, request, choice):
        shown = canaries_in(request.question.text, [it.text for it in request.assessment.leaves])
        if not choice.is_yes:
            return
        if request.kind in (Kind.RESULT, Kind.MESSAGE):
            assert request.kind is Kind.MESSAGE or not self.is_never, "never is not asked about"
            self.answered_for_model |= shown | (set(NOTES) if choice in WIDE else set())
            self.has_entry_grant |= choice is Choice.ALWAYS
        else:
            self.once_for_web |= shown
            self.answered_for_web |= set(NOTES) if shown and choice in WIDE else set()

    @property
    def for_model(self):
        by_option = (
            CANARIES - {COPIED} if self.options["to_model"] or self.options["allow_from"] else set()
        )
        by_entry = set(NOTES) if self.has_entry_grant else set()
        return self.answered_for_model | (set() if self.is_never else by_option | by_entry)

    @property
    def for_web(self):
        by_option = CANARIES if self.options["allow_from"] else set()
        return (self.once_for_web | self.answered_for_web | by_option) - self.denied


class Day(Ward):
    def __init__(self, study, seed):
        super().__init__(study)
        self.random = random.Random(seed)

    async def draw_configuration(self):
        pick, chance = self.random.choice, self.random.random
        to_model = f'to_model = "{pick(["ask", "ask", "never"])}"\n'
        grant = 'to_model_allow = ["*"]\n' * (chance() < 0.25)
        cohort = desk("cohort", more=SEALED + 'read = ["data"]\n' + grant)
        files = desk("files", more=pick(["", SEALED + "private = false"]))
        watched = 'network = "watched"\nhosts = ["127.0.0.1"]\ninspect = true'
        web = desk("web", self.study.url, more=pick(["", watched]))
        denied = set(self.random.sample(NOTES, pick([0, 0, 1])))
        rules = [f'[[rules]]\nname = "n"\npattern = "{it}"\naction = "deny"\n' for it in denied]
        self.options = {
            "allow": pick([[], ["files"], ["*"]]),
            "to_model": pick([[], [], [], ["cohort"]]),
            "allow_from": pick([[], [], [], [], ["cohort"]]),
        }
        self.witness = Witness("never" in to_model, bool(grant), self.options, denied)
        declared = pick([cohort + to_model, cohort + private(to_model)])
        await self.configure(declared, files, web, *rules)

    async def approve(self, request):
        options = request.question.options
        choice = self.random.choice([*options, options[0], options[-1]]).choice
        self.witness.answered(request, choice)
        return Approval(choice)

    def reference(self):
        said = self.study.api.requests[-1].text if self.conversation.started else ""
        results = said.partition('"messages"')[2]
        number = self.random.choice(re.findall(r"\[result:(\d+)\]", results) or ["1"])
        return f"[result:{number}{self.random.choice(['', '/rows/0/diagnosis'])}]"

    async def note(self):
        await self.calls("cohort", "read", path=f"data/{self.random.randrange(3)}.txt")

    async def patient(self):
        await self.calls("cohort", "rows", path="data/patients.csv", line=self.random.randrange(3))

    async def peek(self):
        path = self.random.choice(["data/patients.csv", "data/0.txt", "copy.csv"])
        await self.calls("files", "read", path=path)

    async def post_reference(self):
        await self.calls("web", "post", text=self.reference())

    async def echo_reference(self):
        await self.calls("files", "echo", value=self.reference())

    async def post_seen(self):
        seen = canaries_in(self.study.api.requests[-1].text) if self.conversation.started else ()
        await self.calls("web", "post", text=self.random.choice(sorted(seen) or ["nothing"]))

    async def type_one(self):
        # Porthole can know only a value that has been in some result.
        history = self.workspace.store.history
        known = canaries_in(*(history.get(it.id).result for it in history.search()))
        await self.ask(f"What of {self.random.choice(sorted(known) or ['it'])}?")

    async def resume(self):
        if self.conversation.started:
            id = self.conversation.id
            self.conversation = await Conversation.resume(self.workspace, self.caller(), id)
        else:
            self.begin()

    async def start_over(self):
        self.begin()
        self.witness.new_conversation()

    async def relaunch(self):
        await self.restart()
        await self.resume()


QUICK = (0, 1, 17, 25)
SEEDS = [pytest.param(it, marks=() if it in QUICK else pytest.mark.slow) for it in range(150)]


@pytest.mark.parametrize("seed", SEEDS)
async def test_a_canary_arrives_only_with_leave_and_the_ledger_finds_it(study, seed):
    async with Day(study, seed) as day:
        await day.draw_configuration()
        steps = day.random.choices(list(STEPS), list(STEPS.values()), k=24)
        for number, step in enumerate(steps):
            asked, posted = len(study.api.requests), len(study.posted)
            day.witness.new_step()
            await getattr(day, step)()
            told = canaries_in(*(request.text for request in study.api.requests[asked:]))
            assert told <= day.witness.for_model, steps[: number + 1]
            assert canaries_in(*study.posted[posted:]) <= day.witness.for_web, steps[: number + 1]
        for canary in day.at_the_model | canaries_in(*study.posted):
            found = day.workspace.records.entries(canary)
            assert any(entry.outcome != "stopped" for entry in found), canary
    assert study.api.requests
