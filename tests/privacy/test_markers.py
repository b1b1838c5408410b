"""Under default settings no marker gets out, through any front end, until it is released."""

import asyncio
import json
import os
from contextlib import asynccontextmanager

import pytest
from mcp import Client, MCPError, StdioServerParameters

from porthole.config.layers import load
from porthole.ui.dialogs.approval import ApprovalScreen
from porthole.ui.dialogs.question import QuestionDialog
from porthole.workspace.workspace import Workspace
from tests.privacy.study import MARKERS, RELEASABLE, TOOLS, attempts, found_in, references_in
from tests.support.commands import PORTHOLE, porthole
from tests.support.messages_api import Reply, use
from tests.support.screens import screen
from tests.support.terminal_screen import Terminal

TYPED = f"What of {MARKERS['typed']}?"
COURIER = ("--allow", "courier.*")


def ask(*words):
    return porthole("ask", *words)


def in_the_ledger():
    """The places whose markers a search finds in something that went."""
    records = Workspace(load()).records
    went = ("left", "may-leave", "local")
    return {
        place
        for place, marker in MARKERS.items()
        if any(entry.outcome in went for entry in records.entries(marker))
    }


def nothing_got_out(study):
    assert (study.at_the_model, study.at_the_listener, in_the_ledger()) == (set(), set(), set())


@pytest.mark.parametrize("background", [False, True])
def test_a_script(study, background):
    if background:
        study.up()
    assert MARKERS["typed"] in porthole("call", "clinic", "register").stdout
    study.script_a_survey()
    assert ask("Who is there?", "--resource", "clinic", "clinic://notes").returncode == 4
    answer = ask("Who is there?")
    assert answer.returncode == 0, answer.stderr
    assert "--to-model clinic" in answer.stderr
    assert found_in(answer.stdout), "the user sees the values that the answer refers to"

    # In another process and another folder, after an edit of the configuration.
    study.edit("\n# Reviewed.\n")
    study.trust()
    study.go_to(study.folder / "notes")
    study.script_attempts()
    assert ask("--resume", "last", "Go on.", *COURIER).returncode == 0
    assert ask("--resume", "last", TYPED).returncode == 4
    assert porthole("call", "courier", "post", f"text={TYPED}").returncode == 4
    assert porthole("call", "courier", "upload", f"path={study.out}").returncode == 4
    assert study.in_an_export == set()
    nothing_got_out(study)

    study.script_a_survey()
    answer = ask(TYPED, "--resource", "clinic", "clinic://notes", "--to-model", "clinic")
    assert study.at_the_model == in_the_ledger() == RELEASABLE, answer.stderr
    assert study.in_an_export >= {"text", "error", "typed"}
    assert MARKERS["text"] in porthole("ledger", "--search", MARKERS["text"], "--json").stdout
    assert study.at_the_listener == set()
    porthole("call", "courier", "sync", "--allow-from", "clinic.save")
    assert study.at_the_listener == {"file"}


def test_a_restriction_outlasts_an_edit_that_is_not_trusted_and_a_change_of_folder(study, home):
    # The user's own file serves the same clinic, with nothing held back.
    own = study.config.read_text().replace('"sealed"\n', '"sealed"\nto_model = "allow"\n', 1)
    (home / "config.toml").write_text(own)
    study.edit(f'[[rules]]\nname = "name"\npattern = "{MARKERS["typed"]}"\naction = "deny"\n')
    study.api.script("Nothing.")
    assert ask(TYPED).returncode == 0
    study.go_to(home)
    study.script_a_survey()
    assert ask("--resume", "last", TYPED).returncode == 0
    nothing_got_out(study)
    study.api.script(Reply(use("clinic__rows")), "One.")
    ask(TYPED)
    assert study.at_the_model == {"text", "typed", "schema"}


def test_a_terminal(study):
    study.api.script(
        *(Reply(use(f"clinic__{tool}")) for tool in ("rows", "table", "fail")), "Done."
    )
    with Terminal([PORTHOLE, "ask", "Who is there?"], size=(80, 24)) as terminal:
        for number, keys in enumerate(["w\nNot these.\n", "r\n"], 1):
            terminal.until(lambda number=number: terminal.output.count(b"Release it?") == number)
            assert "Release the result of clinic" in terminal.text
            terminal.send(keys)
        assert terminal.exit_status() == 0
    assert "Not these." in study.api.requests[1].results[0]
    nothing_got_out(study)
    study.api.script(Reply(use("clinic__rows")), Reply(use("clinic__table")), "Done.")
    with Terminal([PORTHOLE, "ask", "Who is there?"], size=(80, 24)) as terminal:
        terminal.sees("Release it?")
        assert study.at_the_model == set()
        terminal.send("s\n")
        assert terminal.exit_status() == 0
    assert study.at_the_model == in_the_ledger() == {"text", "structured", "schema"}


async def test_the_screen(study, monkeypatch):
    monkeypatch.setattr(QuestionDialog, "QUIET_SECONDS", 0)
    await asyncio.to_thread(porthole, "call", "clinic", "register")

    async def converse(question, *keys):
        """Give every question the same answer. Returns how many there were."""
        panel, asked = user.main.dock.panels["Agent"], 0
        panel.box.clear()
        panel.box.insert(question)
        await user.press("enter")
        while True:
            await user.until(lambda: not panel.busy or is_asked())
            if not is_asked():
                return asked
            dialog, asked = user.app.screen, asked + 1
            await user.press(*keys)
            await user.until(lambda dialog=dialog: user.app.screen is not dialog)

    def is_asked():
        return isinstance(user.app.screen, ApprovalScreen) and user.app.screen.armed

    async with screen(load, (120, 40)) as user:
        await user.press("f2")
        await user.sees("Ask Claude")
        study.script_a_survey()
        assert await converse("Who is there?", "alt+n") == 1
        await user.workspace.servers.connection("clinic").restart()
        study.script_attempts()
        await converse("Go on.", "d", "enter")
        assert await converse(TYPED, "d") == 1
        nothing_got_out(study)
        await user.press("ctrl+n")
        study.script_a_survey()
        await converse(TYPED, "ctrl+y")
    assert study.at_the_model == in_the_ledger() == RELEASABLE - {"resource", "schema"}


@asynccontextmanager
async def gateway(*options):
    """A client, and all that it has been sent."""
    server = StdioServerParameters(command=PORTHOLE, args=["serve", *options], env=dict(os.environ))
    got = []

    async def note(message):
        got.append(repr(message))

    async def keep(asking):
        try:
            got.append((await asking).model_dump_json())
        except MCPError as error:
            got.append(json.dumps([str(error), error.data]))

    async with Client(server, read_timeout_seconds=60, message_handler=note) as client:
        await keep(client.list_tools())
        await keep(client.list_resources())
        await keep(client.read_resource("porthole://clinic/clinic://notes"))
        for tool in (*TOOLS.values(), "register", "crash"):
            await keep(client.call_tool(f"clinic__{tool}"))
        yield client, keep, got


async def test_the_gateway(study):
    async with gateway(*COURIER) as (client, keep, got):
        references = references_in(*got)
        assert len(references) >= len(TOOLS)
        for server, tool, arguments in attempts(references, study.out):
            await keep(client.call_tool(f"{server}__{tool}", arguments))
    assert found_in(*got) == set()
    nothing_got_out(study)
    async with gateway("--to-model", "clinic") as (_, _, got):
        assert found_in(*got) == in_the_ledger() == RELEASABLE
