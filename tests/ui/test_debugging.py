"""A broken server explains itself, and the layout keeps that in view."""

import shlex
import sys

import pytest
from PIL import Image

from porthole.config.settings import ServerConfig
from porthole.models.calls import Call
from porthole.ui.catalog import Entry
from porthole.ui.detail.pane import summary
from tests.support.commands import PORTHOLE
from tests.support.screens import screen
from tests.support.terminal_screen import Terminal
from tests.support.workspaces import make_config
from tests.ui.test_reloads import SERVER
from tests.viewer.harness import call, samples, text

EDITOR = "import sys; print('editing', *sys.argv[1:], flush=True); input()"


def server(tmp_path, source):
    (path := tmp_path / "server.py").write_text(source)
    return make_config(ServerConfig("notes", [sys.executable, str(path)]))


async def test_what_a_hanging_call_writes_shows_as_it_comes_and_stays(tmp_path):
    hang = 'print("waiting for", who, file=sys.stderr, flush=True); sys.stdin.read()'
    async with screen(server(tmp_path, SERVER.replace('return "Hello, " + who', hang))) as user:
        user.main.start(Call("notes", "greet", {"who": "the database"}), user.main.send)
        await user.sees("running", "waiting for the database")
        await user.press("escape")
        await user.sees("interrupted", "waiting for the database")
        assert user.text.count("waiting for") == 1


def test_a_failed_start_leads_with_its_cause_and_one_key_opens_the_line(tmp_path):
    (path := tmp_path / "server.py").write_text("import json\nprint('x\\n' * 50)\njson.loads('{')")
    editor = {"EDITOR": shlex.join([sys.executable, "-c", EDITOR]), "VISUAL": ""}
    with Terminal([PORTHOLE, "--", sys.executable, path], (80, 24), editor) as terminal:
        terminal.sees("Cause    JSONDecodeError")
        terminal.sees("alt+e Edit line")
        terminal.send("\x1be")
        terminal.seconds_until_written(f"editing +3 {path}")
        mark = len(terminal.output)
        terminal.send("\r")
        terminal.seconds_until_written("JSONDecodeError", mark)


async def test_without_an_editor_the_key_says_what_to_set(tmp_path, monkeypatch):
    monkeypatch.setenv("EDITOR", "")
    monkeypatch.setenv("VISUAL", "")
    async with screen(server(tmp_path, SERVER.replace('"Hello, " + who', "{}[who]"))) as user:
        await call(user, "greet", "notes", who="Ada")
        await user.sees("KeyError: 'Ada'", "server.py:6")
        await user.press("alt+e")
        await user.is_told("Set EDITOR")


async def test_one_key_shows_the_picture_that_a_result_names(tmp_path):
    Image.new("RGB", (30, 20), "red").save(tmp_path / "plot.png")
    async with screen(samples()) as user:
        await call(user, "give", result=text(f"Saved {tmp_path}/plot.png."))
        await user.sees("alt+v shows plot.png")
        await user.press("alt+v", "ctrl+g")
        await user.sees("30×20")


async def test_the_layout_follows_the_width(lab):
    async with screen(lab, (160, 30)) as user:
        main = user.main
        await user.open("echo")
        await user.press(*"hello", "ctrl+j")
        await user.sees("✓ done")
        await user.laid_out()
        assert (main.dock.region.x, main.dock.region.y) == (main.detail.region.right, 1)
        await user.pilot.resize_terminal(80, 24)
        await user.laid_out()
        assert (main.dock.region.width, main.dock.region.y) == (80, main.detail.region.bottom)
        await user.click("‹ Catalog")
        await user.sees("Tools")
        await user.open("echo")
        await user.press(*"again", "ctrl+j")
        await user.until(lambda: main.shown_call.arguments == {"text": "again"})


async def test_a_destructive_tool_is_marked_and_the_palette_starts_with_the_call(tmp_path):
    source = SERVER.replace('"readOnlyHint"', '"destructiveHint"')
    async with screen(server(tmp_path, source)) as user:
        await user.sees("▲ greet")
        await user.open("greet")
        await user.press("ctrl+p")
        await user.until(lambda: user.app.screen is not user.main)
        assert user.app.screen.rows.current.key == "ctrl+j"
        await user.press(*"private data", "enter")
        await user.sees("File or folder")
        await user.press(*"~nosuchuser/x", "enter")
        await user.sees("does not exist")


@pytest.mark.parametrize(
    ("description", "shown"),
    [
        ("Reads a file, e.g. A. Fails if it is not there at all.", "Reads a file, e.g. A."),
        ("Reads one file, in whatever encoding it may have", "Reads one file, in whatever e…"),
    ],
)
def test_a_long_description_ends_with_a_sentence_or_an_ellipsis(description, shown):
    entry = Entry("lab", "tool", "read", {"description": description})
    assert summary(entry, "", "f3", 30, 1).plain == f"{shown}\nf3 more…"
