"""Seeded keys, clicks and resizes during and between turns must raise nothing."""

import random

import pytest

from tests.support.messages_api import Reply, think, use

KEYS = ["up", "up", "down", "enter", "pageup", "pagedown", "home", "end", "tab", "escape", "a"]
KEYS += [
    "f2",
    "f2",
    "alt+m",
    "alt+t",
    "alt+i",
    "f5",
    "f6",
    "alt+p",
    "f3",
    "ctrl+n",
    "alt+h",
    "ctrl+t",
]
KEYS += ["alt+y", "ctrl+end", "p", "y", "ctrl+g", "e"]
ANSWER = "# Title\n\n- 12 of them\n\n| a | b |\n|-|-|\n| 1 | 2 |\n\n" * 4


def reply(request):
    if request.results:
        return Reply(ANSWER, delay=0.002)
    return Reply(think("Let me see."), "Looking.", use("patients"), use("refuse"))


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 9))]
)
async def test_random_use_raises_nothing(lab, api, seed):
    chance = random.Random(seed)
    api.script(*[reply] * 500)
    async with lab.open(agent={"thinking": True}) as user:
        await user.converse("Go")
        for _ in range(250 if seed else 50):
            roll, area = chance.random(), user.panel.region
            on_panel = user.app.screen is user.main and user.panel.has_focus_within
            if not on_panel:
                await user.press("escape", "f2")
            elif roll < 0.1:
                await user.press("f2", *"Why?", "enter")
            elif roll < 0.15:
                await user.pilot.resize_terminal(chance.randint(50, 160), chance.randint(12, 50))
            elif roll < 0.35 and area:
                place = chance.randrange(*area.column_span), chance.randrange(*area.line_span)
                await user.pilot.click(offset=place)
            else:
                await user.press(chance.choice(KEYS))
            user.check_for_faults()
        assert len(api.requests) >= 2
