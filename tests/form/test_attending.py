"""The form and the dialogs on the real screen, with the real gate and a real server."""

import asyncio

import pytest

from porthole.config.settings import Rule
from porthole.models.calls import Actor, Call, CallState, Kind
from porthole.ui.approvals import screen_caller
from tests.form.harness import BARCODE, underlined
from tests.support.screens import screen
from tests.support.workspaces import make_config, python_server

pytestmark = pytest.mark.usefixtures("short_quiet")


def lab(**settings):
    server = python_server("lab", "instant.py", **settings)
    return make_config(server, rules=[Rule("barcode", BARCODE)])


def by_claude(user, text):
    call = Call("lab", "echo", {"text": text}, actor=Actor.CLAUDE)
    caller = screen_caller(user.app, user.workspace)
    return asyncio.create_task(user.workspace.calls.run(call, caller))


async def asked(user, *texts):
    await user.sees(*texts)
    await user.until(lambda: user.app.screen.armed)


async def test_a_form_flags_what_is_typed_and_sends_exact_digits():
    async with screen(lab()) as user:
        await user.sees("echo")
        await user.open("echo")
        await user.sees("? may-leave")
        await user.type("about TCGA-A1-A0SB")
        await user.sees("rule:barcode")
        assert "TCGA-A1-A0SB" in underlined(user.app)
        await user.press("escape")
        await user.open("add")
        await user.sees("lab › add", "a *")
        await user.press(*"9223372036854775001", "tab", "1", "enter")
        await user.sees("9223372036854775002")


async def test_questions_queue_and_a_cancelled_one_closes():
    async with screen(lab()) as user:
        first = by_claude(user, "first text")
        await asked(user, "first text")
        second, third = by_claude(user, "second text"), by_claude(user, "third text")
        await user.press("f1")
        await user.until(lambda: len(user.app.screen_stack) == 3)
        third.cancel()
        first.cancel()
        await asked(user, "second text")
        await user.press("e", "!", "enter")
        await asked(user, "second text!", "edited")
        await user.press("ctrl+y")
        call = await second
        assert (call.state, call.result["content"][0]["text"]) == (CallState.DONE, "second text!")
        await user.until(lambda: len(user.app.screen_stack) == 3)
        await user.press("escape")
        await user.until(lambda: len(user.app.screen_stack) == 1)


async def test_a_held_result_is_edited_as_something_that_leaves():
    async with screen(lab(network="sealed", to_model="ask")) as user:
        calls, caller = user.workspace.calls, screen_caller(user.app, user.workspace)
        call = await calls.run(Call("lab", "echo", {"text": "private"}), caller)
        released = asyncio.create_task(calls.release(call, caller))
        await asked(user, "Pass on the result", "Anthropic")
        await user.press("e")
        await user.sees("Review", "↗ leaves")
        assert "stays" not in "".join(line[3:-3] for line in user.lines[8:-8])
        await user.press("down", "down", "down", "ctrl+u", *"less", "ctrl+j")
        await asked(user, "edited")
        await user.press("ctrl+y")
        assert (await released)["content"] == [{"type": "text", "text": "less"}]


async def test_a_flagged_answer_to_a_server_needs_approval_too():
    params = {"message": "Who?", "requestedSchema": {"properties": {"who": {"type": "string"}}}}
    async with screen(lab()) as user:
        peer = user.workspace.calls.peer
        reply = asyncio.create_task(peer.answer("lab", Kind.ELICITATION, params))
        await asked(user, "lab asks")
        await user.until(lambda: user.app.screen.query("Cell:focus"))
        await user.press(*"TCGA-A1-A0SB", "enter")
        await asked(user, "Send this answer to lab?", "rule:barcode")
        await user.press("escape")
        assert await reply == {"action": "decline"}
