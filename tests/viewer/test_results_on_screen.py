"""The Result tab on the whole screen, with real server processes."""

import asyncio
import shlex
import sys
from pathlib import Path

import pytest

from porthole.config.settings import ServerConfig
from porthole.models.calls import Call
from tests.confine.listeners import Site
from tests.support.commands import PORTHOLE, server_entry, write_config
from tests.support.machine import needs_namespaces
from tests.support.screens import screen
from tests.support.terminal_screen import Terminal
from tests.support.workspaces import make_config, python_server
from tests.viewer.harness import call, data, samples, text


async def test_progress_shows_until_the_result_comes(tmp_path):
    async with screen(samples()) as user:
        running = asyncio.create_task(call(user, "hold", until=str(tmp_path / "go")))
        await user.sees("running", "75%", "[/b] fitting")
        (tmp_path / "go").touch()
        await running
        await user.sees("✓ done", "released")
        assert "75%" not in user.text


@needs_namespaces
async def test_a_refused_host_shows_beside_a_result_that_claims_success():
    with Site() as site:
        async with screen(samples(network="watched", hosts=[]), (80, 24)) as user:
            user.main.caller.choose = None
            await call(user, "look_up", url=site.url, gene="AGR3")
            await user.sees("✓ done", "gene not found", "⊘ refused 127.0.0.1")
        assert not site.requests


@needs_namespaces
async def test_a_rehearsal_shows_each_request_and_what_it_carried():
    with Site() as site:
        async with screen(samples(), (100, 45)) as user:
            await user.main._rehearse(
                Call("lab", "look_up", {"url": f"{site.url}/q", "gene": "AGR3"})
            )
            await user.sees("Nothing was sent.", "POST to 127.0.0.1", f"{site.url}/q", "gene=AGR3")
            assert "gene" in next(line for line in user.lines if "↗ carries" in line)
        assert not site.requests


@needs_namespaces
async def test_a_rehearsal_that_failed_gives_no_all_clear():
    async with screen(samples(), (100, 45)) as user:
        await user.main._rehearse(Call("lab", "give", {"result": text("It broke.", isError=True)}))
        await user.sees("! inconclusive", "It broke.")
        assert not any(words in user.text for words in ("rehearsed", "no request", "no host"))


async def test_a_tasks_status_shows_while_it_runs_and_escape_cancels_it():
    async with screen(make_config(python_server("lab", "jobs.py", "new"))) as user:
        await user.open("job")
        await user.sees("runs as a task")
        user.main.start(Call("lab", "job", {"polls": 10**6}), user.main.send)
        await user.sees("running", "step 1")
        await user.press("escape")
        await user.sees("interrupted")


async def test_the_cohorts_results_get_tables_charts_and_pictures():
    mofa = ServerConfig("mofa", [str(Path(PORTHOLE).with_name("porthole-mofa"))])
    async with screen(make_config(mofa), (80, 24)) as user:
        made = await call(user, "top_features_for_factor", "mofa", factor="Factor1")
        gene, weight = next(iter(made.result["structuredContent"]["top_negative"].items()))
        await user.sees(gene, str(weight), "may-leave")
        await user.press("ctrl+g", "4")
        await user.sees(gene, "███")
        await call(user, "confusion_matrix", "mofa")
        await user.press("4")
        await user.until(
            lambda: any(
                {"Basal", "Her2", "LumA", "LumB"} <= set(line.split()) for line in user.lines
            )
        )
        await call(user, "plot_variance_explained", "mofa")
        await user.sees("% of variance", "mirna")


async def test_a_resource_link_is_followed():
    links = [{"type": "resource_link", "uri": f"demo://a/{n}(x)!", "name": "note"} for n in (1, 2)]
    async with screen(samples()) as user:
        await call(user, "give", result={"content": links})
        await user.sees("demo://a/2")
        await user.press("ctrl+g", "down", "enter")
        await user.sees("Inside demo://a/2(x)!")
        await call(user, "give", result={"content": links})
        await user.press("1")
        await user.click("demo://a/1")
        await user.press("r")
        await user.sees("Inside demo://a/1(x)!")


PAGER = """
import sys
text = sys.stdin.read()
print("paged", len(text), text[-4:], flush=True)
open("/dev/tty").readline()
"""


def test_the_pager_gets_the_terminal_and_gives_it_back(tmp_path):
    write_config(server_entry("lab", "samples.py", "lines", 1_000_000, tmp_path / "sent"))
    pager = shlex.join([sys.executable, "-c", PAGER])
    with Terminal([PORTHOLE], env={"PAGER": pager}) as terminal:
        terminal.sees("shaped")
        terminal.send("/shaped\r\n")
        terminal.sees("FIRST")
        terminal.send("\x07p")
        terminal.sees("paged 1000011 LAST")
        mark = len(terminal.output)
        terminal.send("\x03")
        terminal.seconds_until_written("FIRST", mark)
        terminal.send("\x1b[F")
        terminal.sees(" LAST ")
        terminal.send("\x11")
        assert terminal.exit_status() == 0


async def test_a_missing_pager_is_named(monkeypatch):
    monkeypatch.setenv("PAGER", "no-such-pager -R")
    async with screen(samples()) as user:
        await call(user, "shaped", shape="line", size=10)
        await user.sees("FIRST")
        await user.press("ctrl+g", "p")
        await user.is_told('"no-such-pager" is not installed')


@pytest.mark.parametrize("keys", [["3"], ["4"], ["f9"], ["ctrl+l"]], ids="".join)
async def test_the_screen_recovers_from_being_narrowed_step_by_step(keys):
    rows = [{"gene": f"GENE{n}", "weight": n / 7, "p": n / 900} for n in range(40)]
    async with screen(samples(), (80, 40)) as user:
        await call(user, "give", result=data({"note": "word " * 40, "rows": rows}))
        await user.press("ctrl+g", *keys)
        for size in [*((width, 40) for width in (61, 59, 34, 30, 20, 8, 4)), (20, 4), (100, 30)]:
            await user.pilot.resize_terminal(*size)
            await user.laid_out()
        await user.press("escape")
        await user.sees("Tools", "lab")


async def test_at_20_columns_each_pane_can_still_be_used():
    async with screen(make_config(python_server("lab", "instant.py")), (20, 24)) as user:
        await user.open("echo")
        await user.press(*"hello", "enter")
        await user.until(lambda: user.text.count("hello") == 2)
        await user.press("escape")
        await user.sees("(1)")
