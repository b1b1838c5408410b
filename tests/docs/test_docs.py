"""The commands that the docs show do run, and the references are complete."""

import json
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from porthole.cli.parser import parse
from porthole.config.config_file import ConfigFile
from porthole.config.entries import SERVER_KEYS
from porthole.config.layers import default_file
from tests.docs.reference import PAGE, reference
from tests.support.commands import PORTHOLE, porthole, write_config
from tests.support.eutils import MockEUtils
from tests.support.messages_api import MessagesApi, Reply, use
from tests.support.terminal_screen import Terminal
from tests.support.workspaces import SERVERS

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These need another project's server, a real article or a long fit, so they are only parsed.
ELSEWHERE = r"biomcp|scmcp|npx|playwright|docker|login|pmid=27797938|--without-data"
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    found = re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page.read_text())
    return [text for kind, text in found if kind == language]


def commands(page):
    script = "".join(blocks(page, "sh") + blocks(page, "")).replace("\\\n", "")
    return re.findall(r"(?m)^(?:.*[|(] ?)?porthole(?:-\w+)?(?: .*)?$", script)


def own_cohort():
    chance, ids = np.random.default_rng(1), [f"S{number:02}" for number in range(60)]
    good = np.arange(60) % 2
    for name, write in (("rna.csv", "to_csv"), ("protein.xlsx", "to_excel")):
        values = np.outer(chance.normal(size=30), good * 3) + chance.normal(size=(30, 60))
        getattr(pd.DataFrame(values, [f"G{n}" for n in range(30)], ids), write)(name)
    pd.DataFrame({"sample": ids, "response": np.where(good, "good", "poor")}).to_csv(
        "samples.csv", index=False
    )


def patients():
    rows = (f"MRN44{n:05},{('Cardiology', 'Renal')[n % 2]},{110 + n}\n" for n in range(40))
    Path("data").mkdir()
    Path("data/patients.csv").write_text("mrn,ward,sbp\n" + "".join(rows))


def prepare(page, api):
    """Make what the page tells its reader to have."""
    shutil.copy(SERVERS / "instant.py", "server.py")
    match page.stem:
        case "own-cohort":
            own_cohort()
            Path("config.toml").write_text(blocks(page, "toml")[0].replace("/home/me/study", "."))
        case "mofa":
            shutil.copytree(ROOT / "data" / "brca", "data/brca")
        case "private-data" | "tables" | "README":
            patients()
        case "python-functions":
            Path("sequences.py").write_text(blocks(page, "python")[0])
        case "recipes":
            Path("mcp.json").write_text(json.dumps({"mcpServers": {"x": {"command": "true"}}}))
    api.script(*[answer] * 8)


def answer(request):
    """Calls one tool first: `check --model` wants that, and `replay` needs a call."""
    if not request.tools or "tool_result" in request.text:
        return "An answer."
    is_check = request.body["max_tokens"] < 16_000
    return Reply(use(list(request.tools)[-1] if is_check else "active_factors"))


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if commands(page) and "guide" not in page.name],
    ids=lambda page: page.name,
)
def test_the_commands_run(page, request):
    request.addfinalizer(lambda: porthole("down"))
    with MockEUtils() as ncbi, MessagesApi() as api:
        default = default_file().read_text().replace("eutils.ncbi.nlm.nih.gov", "127.0.0.1")
        write_config(default.replace("env = { ", f'env = {{ NCBI_EUTILS_URL = "{ncbi.url}", '))
        env = api.env | {"PATH": f"{Path(PORTHOLE).parent}:{os.environ['PATH']}"}
        prepare(page, api)
        for command in commands(page):
            program, *words = shlex.split(re.split(r" [>|] ", command)[0], comments=True)
            args = parse(words) if program == "porthole" else None
            if re.search(ELSEWHERE, command):
                continue
            if args and args.command is None:
                with Terminal([PORTHOLE, *words], env=env) as terminal:
                    terminal.sees("●")
                    terminal.send("\x11")
                    assert terminal.exit_status() == 0
                continue
            done = subprocess.run(
                ["bash", "-c", command],
                env=os.environ | env,
                input="",
                capture_output=True,
                text=True,
            )
            assert done.returncode == 0, (command, done.stderr)


@each_page
def test_the_configurations_load(page):
    for text in (block for block in blocks(page, "toml") if "[[tests]]" not in block):
        servers = ConfigFile(page, text).config().servers
        assert [server.problem for server in servers.values() if server.problem] == []


@each_page
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_the_references_are_complete():
    assert PAGE.read_text() == reference(), "Run: python -m tests.docs.reference"
    keys = (ROOT / "docs" / "configuration.md").read_text()
    assert [key for key in SERVER_KEYS if f"| `{key}` |" not in keys] == []
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
