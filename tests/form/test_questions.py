"""The gate's questions on the real screen, with the real gate and real servers."""

import asyncio

import pytest

from porthole.config.layers import load
from porthole.config.settings import Rule
from porthole.errors import Stopped
from porthole.models.calls import Actor, Call, CallState, Kind
from porthole.models.verdicts import Decision
from porthole.ui.approvals import screen_caller
from porthole.ui.form.form import SchemaForm
from porthole.ui.messages import RunAgain
from tests.confine.listeners import Site
from tests.form.harness import BARCODE, underlined
from tests.support.commands import server_entry, write_config
from tests.support.screens import screen
from tests.support.workspaces import make_config, python_server
from tests.viewer.harness import data

pytestmark = pytest.mark.usefixtures("short_quiet")

ROWS = [{"name": f"Person{n}", "mrn": f"MRN{700000 + n}", "born": "1961-03-14"} for n in range(200)]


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


def cohort_and_web():
    """In a file, so that an answer can be saved there."""
    cohort = server_entry("cohort", "samples.py", more='network = "sealed"')
    path = write_config(cohort + server_entry("web", "instant.py"))
    return lambda: load(path)


async def held_rows(user):
    """A private result, and a caller whose reader has not been given it."""
    workspace, caller = user.workspace, screen_caller(user.app, user.workspace)
    workspace.releases.set_recipient(caller, workspace.recipient)
    call = Call("cohort", "give", {"result": data(ROWS)}, actor=Actor.HAND)
    return await workspace.calls.run(call, caller), caller


@pytest.mark.parametrize(
    ("key", "goes", "next_is_asked"),
    [
        ("ctrl+y", True, True),
        ("ctrl+k", True, False),
        ("ctrl+w", True, False),
        ("ctrl+a", True, False),
        ("alt+n", False, False),
        ("enter", False, True),
    ],
)
async def test_each_answer_about_a_result_covers_what_it_says(key, goes, next_is_asked):
    async with screen(cohort_and_web(), (80, 24)) as user:
        call, caller = await held_rows(user)
        release = asyncio.create_task(user.workspace.releases.result(call, caller))
        await asked(user, "⚑ Flagged", "200 rows", "Columns", "Begins", "unseen.")
        assert "↓ more" not in user.text and "Person199" not in user.text
        await user.press(key)
        assert ("Person199" in str((await release).content)) == goes
        fate = user.workspace.releases.policy("cohort", "give", caller)
        assert (fate.decision is Decision.ASK) == next_is_asked


async def test_the_whole_of_a_result_is_one_key_away_and_can_be_cut_down():
    async with screen(cohort_and_web()) as user:
        call, caller = await held_rows(user)
        release = asyncio.create_task(user.workspace.releases.result(call, caller))
        await asked(user, "Release the result", "f3 Whole text")
        await user.press("f3")
        await user.sees("↓ more")
        await user.press("end")
        await user.sees("Person199")
        await user.press("e")
        await user.sees("Review", f"to {user.workspace.recipient.name}")
        form = user.app.screen.query_one(SchemaForm)
        text = next(field for field in form.sheet.root.walk() if field.key == "text")
        text.write("less")
        await user.press("ctrl+j")
        await asked(user, "You have edited it.", "│ less")
        await user.press("ctrl+y")
        assert (await release).content["content"] == [{"type": "text", "text": "less"}]


async def test_a_typed_question_with_a_held_value_is_asked_about():
    async with screen(cohort_and_web()) as user:
        _, caller = await held_rows(user)
        sending = asyncio.create_task(user.workspace.releases.message("Is MRN700042 in?", caller))
        await asked(user, "Send your message to", "⚑ Flagged from:cohort", "Is MRN700042 in?")
        await user.press("e", "enter")
        with pytest.raises(Stopped):
            await sending


async def test_a_flag_that_the_form_shows_is_confirmed_and_one_that_it_did_not_is_asked():
    async with screen(cohort_and_web()) as user:
        await held_rows(user)
        await user.open("echo")
        await user.type("MRN700042")
        await user.sees("⚑ from:cohort")
        await user.press("ctrl+j")
        await user.sees("✓ done")
        user.main.post_message(RunAgain(Call("web", "echo", {"text": "MRN700043"})))
        await asked(user, "⚑ Flagged from:cohort", "MRN700043")
        await user.press("enter")
        await user.sees("⊘ denied")


async def test_an_unlisted_host_is_asked_about_and_then_a_flagged_request_to_it():
    server = python_server("lab", "samples.py", network="watched", hosts=[], inspect=True)
    with Site() as site:
        async with screen(make_config(server, rules=[Rule("form", "gene=")])) as user:
            call = Call("lab", "look_up", {"url": site.url, "gene": "AGR3"})
            user.main.start(call, user.main.send)
            await asked(user, "lab wants to contact 127.0.0.1", "Allow once")
            await user.press("ctrl+y")
            await asked(user, "send this request", "⚑ Flagged rule:form", "gene=AGR3")
            await user.press("enter")
            await user.sees("✓ done", "⊘ refused 127.0.0.1")
        assert not site.requests


async def test_a_saved_rule_applies_and_a_broken_file_is_shown_until_it_is_mended():
    async with screen(cohort_and_web()) as user:
        path = user.workspace.config.path
        path.write_text(before := path.read_text() + '\n[[rules]]\nname="mrn"\npattern="MRN"\n')
        await user.is_told("restrictions now apply")
        path.write_text(before + "[[")
        await user.sees("configuration broken")
        path.write_text(before)
        await user.sees_no("configuration broken")


async def test_a_flagged_answer_to_a_server_needs_approval_too():
    params = {"message": "Who?", "requestedSchema": {"properties": {"who": {"type": "string"}}}}
    async with screen(lab()) as user:
        questions, caller = user.workspace.calls.questions, user.workspace.default_caller
        reply = asyncio.create_task(
            questions.answer(Call("lab", "x"), caller, [], Kind.ELICITATION, params)
        )
        await asked(user, "lab asks")
        await user.until(lambda: user.app.screen.query("Cell:focus"))
        await user.press(*"TCGA-A1-A0SB", "enter")
        await asked(user, "Send this answer to lab", "rule:barcode")
        await user.press("escape")
        assert await reply == {"action": "decline"}
