"""Follow the guides, and draw the manual's pictures from the real screen.

Run: python -m tests.docs.pictures

The servers are real. The model is the stand-in, and the README's PubMed query is only typed.
"""

import asyncio
import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

from porthole.config.layers import load
from porthole.ui.dialogs.approval import ApprovalScreen
from tests.support.commands import PORTHOLE
from tests.support.messages_api import MessagesApi, Reply, use
from tests.support.screens import screen

DOCS = Path(__file__).resolve().parents[2] / "docs"


async def picture(user):
    if hasattr(user.app.focused, "cursor_blink"):
        user.app.focused.cursor_blink = False
    user.app.clear_notifications()
    await user.pilot.pause(0.5)
    svg = user.app.export_screenshot(simplify=True)
    # A picture in a page must fetch nothing, so it keeps to the reader's own fonts.
    svg = re.sub(r"\s*@font-face \{.*?\}|\s*<!--.*?-->", "", svg, flags=re.DOTALL)
    fonts = '"Fira Code", Menlo, Consolas, "DejaVu Sans Mono", monospace'
    return svg.replace("Fira Code, monospace", fonts).replace("<svg ", '<svg xml:space="preserve" ')


async def choose(user, tool):
    await user.press("escape", "/", *tool, "escape", "enter")
    await user.sees(f"› {tool}")


async def call(user, tool, *keys):
    await choose(user, tool)
    await user.press(*keys, "ctrl+j")
    await user.sees(f"done mofa › {tool}")
    return user.main.shown_call.result["structuredContent"]


async def readme(api):
    async with screen(load, (118, 31)) as user:
        ranking = await call(user, "factor_subtype_association")
        factor = next(iter(ranking.values()))[0]["factor"]
        features = await call(user, "top_features_for_factor", *factor)
        gene = next(iter(features["top_positive"]))
        await user.click("Chart")
        await choose(user, "search_pubmed")
        await user.type(f"{gene} luminal breast cancer")
        await user.sees("from:mofa", "luminal breast cancer")
        return {"screen.svg": await picture(user)}


async def follow(page, on_screen):
    """Save each file that the page shows, and run each command. The screen's part is given."""
    pictures, printed = {}, {}
    for kind, text in re.findall(r"(?ms)^```(\w*)\n(.*?)^```", (DOCS / page).read_text()):
        if kind != "sh":
            Path(text.split()[1]).write_text(text)
            continue
        for command in text.replace("\\\n", "").splitlines():
            if command == "porthole":
                async with screen(load, (100, 26)) as user:
                    pictures = await on_screen(user)
            elif folder := re.fullmatch(r"mkdir (\w+) && cd \1", command):
                Path(folder[1]).mkdir()
                os.chdir(folder[1])
            elif not command.startswith("pip install"):
                done = subprocess.run(["bash", "-c", command], input=b"", capture_output=True)
                assert done.returncode == 0, (command, done.stderr)
                printed[command] = (done.stdout + done.stderr).decode()
    return pictures, printed


async def analysis(api):
    def answer(request):
        result = json.JSONDecoder().raw_decode(request.results[0])[0]
        best = min(result["factors"], key=lambda row: row["p_value"])
        return (
            f"**{best['factor']}** predicts survival, with a hazard ratio of"
            f" [result:1/factors/{best['factor']}/hazard_ratio] in [result:1/patients] patients."
            " Their five-year survival is 74%."
        )

    async def on_screen(user):
        await user.press("f2")
        await user.sees("Ask ")
        await user.press(*"Which factor predicts survival?", "enter")
        await user.until(lambda: isinstance(user.app.screen, ApprovalScreen))
        await user.until(lambda: user.app.screen.armed)
        assert len(api.requests) == 1
        question = await picture(user)
        await user.press("ctrl+y")
        await user.sees("74%")
        await user.until(lambda: not user.main.dock.panels["Agent"].busy)
        return {"guide-release.svg": question, "guide-answer.svg": await picture(user)}

    Path("data").symlink_to(DOCS.parent / "data")
    api.script(Reply(use("factor_survival", time="os_days", event="os_event")), answer)
    pictures, printed = await follow("guide-analysis.md", on_screen)
    ranking = printed["porthole call trial factor_subtype_association"]
    assert re.findall(r"Factor\d+", ranking)[0] == "Factor1"
    assert "ESTROGEN" in printed["porthole call trial factor_enrichment factor=Factor1"]
    assert "factor_survival" in printed["porthole ledger --search hazard_ratio"]
    assert "No entry" in printed["porthole ledger --search TCGA-3C-AAAU"]
    return pictures


async def authors(api):
    async def on_screen(user):
        await user.press("/", *"count", "enter")
        await user.sees("Count the words")
        await user.press(*"two  words", "ctrl+j")
        await user.sees('"words":3')
        source = Path("notes.py")
        source.write_text(source.read_text().replace('split(" ")', "split()"))
        await user.sees("3 → 2")
        saved = await picture(user)
        await user.press("alt+w")
        await user.is_told("porthole-tests.toml")
        return {"guide-save.svg": saved}

    return (await follow("guide-authors.md", on_screen))[0]


SCENES = (readme, analysis, authors)
PATH = f"{Path(PORTHOLE).parent}{os.pathsep}{os.environ['PATH']}"

if __name__ == "__main__":
    for scene in SCENES:
        with tempfile.TemporaryDirectory() as folder, MessagesApi() as api:
            os.environ |= api.env | {"PORTHOLE_HOME": f"{folder}/home", "PATH": PATH}
            os.chdir(folder)
            for name, svg in asyncio.run(scene(api)).items():
                (DOCS / name).write_text(svg, encoding="utf-8")
