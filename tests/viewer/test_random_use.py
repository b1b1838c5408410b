"""Random keys, clicks and window sizes never raise, in any view or panel."""

import random

import pytest
from PIL import Image

from tests.support.screens import screen
from tests.viewer.harness import HOSTILE, call, data, picture, samples, text

RESULTS = [
    data(
        [
            {"name": HOSTILE * n, "p": 10.0**-n, **{f"c{k}": k - n for k in range(30)}}
            for n in range(40)
        ]
    ),
    data({"a": {"x": 0, "y": 0}, "b": {"x": 0, "y": None}, "deep": [[[{}]], [], 1], "": ["", ""]}),
    data([list(range(2500)), {}]),
    data({"n": [10**400, -(10**20), 5e-324], "m": [float("nan"), 1, 2]}),
    text(f"# 遺伝子\t**x** ❤️ e\u0301 {HOSTILE}\r\n" * 300),
    {"content": [picture(Image.new("P", size)) for size in ((1, 1), (900, 2), (3, 700))]},
    text(f"## a\n\n| x | y |\n|---|---|\n| 遺 | {HOSTILE} |\n\n```py\n\tf()\n\n" * 200),
    text(f"@@ -1 +1 @@\r\n-遺伝子\t{HOSTILE}\n+\n" * 600),
    data([{"n": HOSTILE, "ratio": n, "low": n / 2, "high": n * 1e9} for n in (1e-300, 2, 2)]),
    {"content": [], "structuredContent": {}},
    {"content": [{"type": "image", "mimeType": "image/png", "data": "a"}]},
]
KEYS = [
    *"1234567890vvvtttonNe+-dcy/",
    *("up down left right " * 3 + "end home pagedown pageup space escape enter f6").split(),
]


async def wander(seed, steps):
    chance = random.Random(seed)
    async with screen(samples(), (80, 24)) as user:
        for result in RESULTS:
            await call(user, "give", result=result)
            for tab in ("Result", chance.choice(["History", "Ledger", "Wire", "Logs"])):
                for _ in range(steps):
                    if user.app.screen is not user.main:
                        await user.app.pop_screen()
                    if user.main.active is not user.main.dock or user.main.dock.tab != tab:
                        await user.main.action_tab(tab)
                    await act(user, chance)


async def act(user, chance):
    roll, area = chance.random(), user.main.dock.content_region
    if roll < 0.08:
        await user.pilot.resize_terminal(chance.randint(36, 170), chance.randint(10, 50))
    elif roll < 0.25 and area:
        place = (chance.randrange(area.x, area.right), chance.randrange(area.y, area.bottom))
        await user.pilot.click(offset=place)
    else:
        await user.press(chance.choice(KEYS))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
async def test_random_use(seed):
    await wander(seed, 35)
