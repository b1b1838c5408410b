"""Draw docs/screen.svg from the real screen on the default servers: python -m tests.ui.picture

It calls the sealed MOFA server, and only types the PubMed query. Nothing uses the network.
"""

import asyncio
import os
import re
import tempfile
from pathlib import Path

from porthole.config.layers import load
from tests.support.screens import screen

PICTURE = Path(__file__).resolve().parents[2] / "docs" / "screen.svg"


async def choose(user, tool):
    await user.press("escape", "/", *tool, "escape", "enter")
    await user.sees(f"› {tool}")


async def call(user, tool, *keys):
    await choose(user, tool)
    await user.press(*keys, "ctrl+j")
    await user.sees(f"done mofa › {tool}")
    return user.main.shown_call.result["structuredContent"]


async def draw():
    async with screen(load, (118, 31)) as user:
        ranking = await call(user, "factor_subtype_association")
        factor = next(iter(ranking.values()))[0]["factor"]
        features = await call(user, "top_features_for_factor", *factor)
        gene = next(iter(features["top_positive"]))
        await user.click("Chart")
        await choose(user, "search_pubmed")
        await user.type(f"{gene} luminal breast cancer")
        await user.sees("from:mofa", "luminal breast cancer")
        user.app.focused.cursor_blink = False
        await user.pilot.pause(0.5)
        svg = user.app.export_screenshot(simplify=True)
    # A picture in a README must fetch nothing, so it keeps to the reader's own fonts.
    svg = re.sub(r"\s*@font-face \{.*?\}|\s*<!--.*?-->", "", svg, flags=re.DOTALL)
    fonts = '"Fira Code", Menlo, Consolas, "DejaVu Sans Mono", monospace'
    return svg.replace("Fira Code, monospace", fonts).replace("<svg ", '<svg xml:space="preserve" ')


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["PORTHOLE_HOME"] = home
        os.chdir(home)
        PICTURE.write_text(asyncio.run(draw()), encoding="utf-8")
