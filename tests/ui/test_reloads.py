"""Save, and see: the author's loop on the real screen."""

import sys
from pathlib import Path

import pytest

from porthole.config.layers import load
from tests.support.commands import write_config
from tests.support.screens import screen

SERVER = """
import json, sys
TOOLS = [{"name": "greet", "annotations": {"readOnlyHint": True}, "inputSchema": {
    "type": "object", "properties": {"who": {"type": "string"}}}}]
def call(who):
    return "Hello, " + who
for line in sys.stdin:
    request = json.loads(line)
    reply = {"error": {"code": -32601, "message": "no"}}
    if request["method"] == "initialize":
        reply = {"result": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}},
                            "serverInfo": {"name": "s", "version": "1"}}}
    elif request["method"] == "tools/list":
        reply = {"result": {"tools": TOOLS}}
    elif request["method"] == "tools/call":
        try:
            text, failed = call(**request["params"]["arguments"]), False
        except Exception:
            sys.excepthook(*sys.exc_info())
            text, failed = "It failed.", True
        reply = {"result": {"content": [{"type": "text", "text": text}], "isError": failed}}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""


@pytest.fixture
def source(tmp_path):
    (tmp_path / "project").mkdir()
    (path := tmp_path / "project" / "server.py").write_text(SERVER)
    return path


def configured(source, more):
    path = write_config(f"[servers.notes]\ncommand = [{sys.executable!r}, '{source}']\n{more}\n")
    return lambda: load(path)


async def greet(user):
    await user.until(lambda: user.main.reloads)
    await user.open("greet")
    await user.press(*"Ada", "ctrl+j")
    await user.sees("✓ done", "Hello, Ada")


async def test_a_save_repeats_a_sealed_read_and_shows_what_changed(source):
    async with screen(configured(source, 'watch = true\nnetwork = "sealed"')) as user:
        await greet(user)
        added = 'TOOLS += [{"name": "wave", "inputSchema": {"type": "object"}}]\ndef call'
        source.write_text(SERVER.replace("Hello", "Welcome").replace("def call", added))
        await user.sees("± ", "Welcome, Ada", "tool wave")
        assert "wave" not in user.toasts
        assert (await user.main.detail.form()).values() == {"who": "Ada"}
        source.write_text("def broken(:")
        await user.sees("SyntaxError", "server.py:1  (alt+e opens it)", "next save")
        source.write_text(SERVER)
        await user.sees("✓ done", "Hello, Ada")


async def test_any_other_call_waits_for_one_key(source):
    async with screen(configured(source, "watch = true")) as user:
        await greet(user)
        source.write_text(SERVER.replace("Hello", "Welcome"))
        await user.sees("alt+r calls greet on the new code")
        assert "Welcome" not in user.text
        await user.press("alt+r")
        await user.sees("± ", "Welcome, Ada")
        assert not user.main.check_action("repeat", ())


async def test_without_watch_an_old_result_says_so_and_a_failed_start_is_tried_anew(source):
    async with screen(configured(source, ""), (160, 32)) as user:
        await greet(user)
        source.write_text("def broken(:")
        await user.press("ctrl+j")
        await user.sees("still runs its old code")
        await user.press("escape", "R")
        await user.sees("notes failed")
        source.write_text(SERVER.replace("Hello", "Welcome"))
        await user.press("ctrl+j")
        await user.sees("Welcome, Ada")


async def test_a_failed_call_shows_its_own_standard_error_only(source):
    source.write_text(SERVER.replace('"Hello, " + who', "{}[who]"))
    async with screen(configured(source, ""), (100, 40)) as user:
        await user.open("greet")
        await user.press(*"first", "ctrl+j")
        await user.sees("It failed.", "Standard error during this call", "KeyError: 'first'")
        assert user.text.index("KeyError") < user.text.index("Traceback")
        await user.press("ctrl+u", *"second", "ctrl+j")
        await user.sees("KeyError: 'second'")
        assert "first" not in user.text


async def test_one_key_turns_a_call_into_a_test(source):
    async with screen(configured(source, "")) as user:
        await greet(user)
        await user.press("alt+w")
        await user.is_told("porthole test")
    assert 'tool = "greet"' in Path("porthole-tests.toml").read_text()
