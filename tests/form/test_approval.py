"""The approval dialog."""

from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from porthole.models.calls import Approval, Choice
from porthole.models.verdicts import Decision, Flag, Leaf, Verdict
from porthole.ui.dialogs.approval import ApprovalScreen
from porthole.ui.dialogs.approval_text import wrap
from porthole.ui.verdicts import marked
from tests.form.harness import (
    QuestionApp,
    asked,
    assess,
    dialog_for,
    held,
    judge,
    keys,
    screen_text,
    sees,
    underlined,
    until,
)
from tests.schema.builders import INTEGER, STRING, obj

pytestmark = pytest.mark.usefixtures("short_quiet")


@asynccontextmanager
async def approving(arguments, assess=assess, **fields):
    schema = obj(query=STRING, n=INTEGER)
    async with asked(dialog_for(held(arguments, **fields), assess, schema)) as pilot:
        yield pilot, pilot.app.answers


@pytest.mark.parametrize("filler", ["word " * 600, "x" * 3000, "癌\u200b" * 1500, "line\n" * 600])
@pytest.mark.parametrize("key", ["end", "n"])
async def test_the_last_character_can_be_seen_first(filler, key):
    async with approving({"query": f"{filler}\nsample TCGA-A1-A0SB"}) as (pilot, answers):
        await sees(pilot, "↓ more")
        assert "TCGA" not in screen_text(pilot.app)
        await keys(pilot, key)
        await sees(pilot, "sample TCGA-A1-A0SB")
        assert underlined(pilot.app) == "TCGA-A1-A0SB"
        for text in ("pubmed › search (watched: eutils.example.org)", "rule:barcode", "Once"):
            assert text in screen_text(pilot.app)
        assert not answers


@given(
    st.text(st.sampled_from("ab \n\r\t癌é\u0301\x1b\u202e\U000e0041"), max_size=200),
    st.integers(12, 40),
)
def test_wrapping_shows_every_character_once(text, width):
    lines = list(wrap(text, width))
    assert "".join(text[start:end] for start, end in lines) == text
    assert all(marked(text, (), *line).cell_length <= width for line in lines)
    assert not any("\n" in text[start : end - 1] for start, end in lines if end)


async def test_nothing_in_a_value_is_hidden_or_acts():
    text = "[/done] <!-- c --> [a](http://x) &#x202e; \x1b[2J\r\n\u202e"
    async with approving({"query": text, "[b]key": ""}, name="[/x]") as (pilot, _):
        await sees(pilot, r"[/done] <!-- c --> [a](http://x) &#x202e; \x1b[2J\x0d↵")
        for shown in (r"\u{202e}", '["[b]key"]', "pubmed › [/x]", "pubmed is not sealed."):
            assert shown in screen_text(pilot.app)


@pytest.mark.parametrize(
    ("presses", "approval"),
    [
        (["ctrl+y"], Approval(Choice.ONCE)),
        (["ctrl+k"], Approval(Choice.CONVERSATION)),
        (["tab", "enter"], Approval(Choice.SERVER)),
        (["escape"], Approval(Choice.DENY)),
        (["d", *"need", "enter"], Approval(Choice.DENY, reason="need")),
        (["e", "x", "escape", "ctrl+y"], Approval(Choice.ONCE)),
    ],
)
async def test_answers(presses, approval):
    async with approving({"query": "a"}) as (pilot, answers):
        await keys(pilot, *presses)
        await until(pilot, lambda: answers)
        assert answers == [approval]


async def test_a_flagged_value_can_be_edited_out_and_the_edit_is_allowed_only_once():
    async with approving({"query": "TCGA-A1-A0SB"}) as (pilot, answers):
        await keys(pilot, "ctrl+k")
        assert not answers and "This tool" not in screen_text(pilot.app)
        await keys(pilot, "e")
        await sees(pilot, "Review")
        await keys(pilot, "ctrl+u", *"ENSG01.5", "down", "x", "ctrl+j")
        await sees(pilot, "must be an integer")
        await sees(pilot, "patient barcode", present=False)
        await keys(pilot, "ctrl+y", "backspace", "ctrl+j")
        await sees(pilot, "rewritten from: ENSG01.5")
        assert "Flagged" not in screen_text(pilot.app)
        await keys(pilot, "ctrl+k")
        await pilot.click("#once")
        assert answers == [Approval(Choice.ONCE, {"query": "ENSG01.5"})]


async def test_an_edit_that_would_be_denied_cannot_be_approved():
    async def denying(arguments):
        assessment = judge(arguments)
        assessment.decision = Decision.DENY
        return assessment

    async with approving({"query": "a"}, denying) as (pilot, answers):
        await keys(pilot, "e", "b", "enter")
        await sees(pilot, "edited")
        await keys(pilot, "ctrl+y", "ctrl+k")
        assert not answers and "Once" not in screen_text(pilot.app)


async def test_a_key_typed_for_something_else_approves_nothing(monkeypatch):
    monkeypatch.setattr(ApprovalScreen, "QUIET_SECONDS", 3600)
    app = QuestionApp(dialog_for(held({"query": "a"}), assess))
    async with app.run_test() as pilot:
        await sees(pilot, "Once")
        await keys(pilot, "ctrl+y", "ctrl+k", "tab", "enter", "escape")
        await pilot.click("#once")
        assert not app.answers


async def test_it_waits_for_as_long_as_the_typing_goes_on(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: clock.now, now=0)
    monkeypatch.setattr("porthole.ui.dialogs.question.time", clock)
    app = QuestionApp(dialog_for(held({"query": "a"}), assess))
    async with app.run_test() as pilot:
        await sees(pilot, "Once")
        for key in ["a", "e", "d", "ctrl+y", "ctrl+y"]:
            clock.now += ApprovalScreen.QUIET_SECONDS * 0.6
            await pilot.pause(0.03)
            await keys(pilot, key)
        assert not app.answers
        clock.now += 1
        await until(pilot, lambda: app.question.armed)


async def test_the_json_shows_the_types():
    async with approving({"query": "5", "n": 5}) as (pilot, _):
        await keys(pilot, "f4")
        await sees(pilot, '"query": "5",')


async def test_no_ordinary_typing_approves_even_later():
    async with approving({"query": "a"}) as (pilot, answers):
        await keys(pilot, *"yYaAcok1", "space", "enter", "ctrl+j", "f5", "alt+k", "alt+y")
        assert not answers


async def test_a_flagged_question_looks_different_and_enter_says_no():
    async with approving({"query": "a"}) as (pilot, _):
        assert "╭─ Approval" in screen_text(pilot.app) and "⏎" not in screen_text(pilot.app)
    async with approving({"query": "TCGA-A1-A0SB"}) as (pilot, answers):
        await sees(pilot, "┏━ ⚑ Flagged rule:barcode")
        await sees(pilot, "d ⏎    No")
        await keys(pilot, "enter")
        assert answers == [Approval(Choice.DENY)]


async def test_what_happens_to_the_result_is_in_the_gates_words():
    call = held({})
    call.assessment.result_policy = "its result is held back from the made-up reader"
    async with asked(dialog_for(call)) as pilot:
        await sees(pilot, call.assessment.result_policy)
        assert "Anthropic" not in screen_text(pilot.app)


async def test_a_value_from_a_reference_is_shown_with_its_source():
    call = held({"rows": [{"name": "Ada"}]})
    flag = Flag("from:cohort", "It came from cohort › rows")
    leaf = Leaf("rows", '[{"name": "Ada"}]', Verdict.LEAVES, flags=[flag], reference="[result:1]")
    call.assessment.leaves = [leaf]
    async with asked(dialog_for(call)) as pilot:
        for text in ("◂ from [result:1]", "⚑ from:cohort", "rows[0].name", "│ Ada"):
            await sees(pilot, text)
