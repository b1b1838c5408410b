"""Verdicts in the form, while the user types."""

import asyncio

from hypothesis import given
from hypothesis import strategies as st

from porthole.errors import Stopped
from porthole.models.verdicts import Decision, Flag, Leaf, Verdict
from porthole.ui.verdicts import MATCH_STYLE, highlighted, leaf_line
from tests.form.harness import assess, judge, keys, opened, screen_text, sees, underlined, until
from tests.schema.builders import INTEGER, STRING, array, obj

SCHEMA = obj(query=STRING, n=INTEGER, genes=array(STRING))


async def test_flags_hosts_and_rewrites_show_while_typing():
    async with opened(SCHEMA, size=(50, 12), assess=assess) as (_, pilot):
        await sees(pilot, "Every argument  ? may-leave")
        await keys(pilot, *"in TCGA-A1-A0SB")
        await sees(pilot, "⚑ rule:barcode · It holds a patient barcode.")
        await sees(pilot, "↗ leaves to eutils.example.org")
        assert underlined(pilot.app) == "TCGA-A1-A0SB"
        await keys(pilot, "down", "down", *"ENSG01.5")
        await sees(pilot, "↻ sent as ENSG01 ")
        assert underlined(pilot.app) == "TCGA-A1-A0SB"


async def test_a_shared_verdict_is_said_once_and_only_a_field_that_stands_out_has_its_own():
    schema = obj(a=STRING, b=STRING, blank=STRING, query=STRING)
    async with opened(schema, {"a": "x", "b": "y"}, assess=assess) as (_, pilot):
        await sees(pilot, "Every argument  ? may-leave")
        assert screen_text(pilot.app).count("leave") == 1
        await keys(pilot, *" TCGA-A1-A0SB", "down", "down", "down", "z")
        await sees(pilot, "Unless marked  ? may-leave")
        lines = [line.strip("│ ") for line in screen_text(pilot.app).split("\n")]
        assert any(line.startswith("a ") and "⚑ flagged" in line for line in lines)
        assert any(line.startswith("query") and "leaves" in line for line in lines)
        assert not any("leave" in line for line in lines if line.startswith(("a ", "b ", "blank")))


async def test_only_flags_that_are_on_screen_count_as_shown():
    schema = obj(**{f"f{n}": STRING for n in range(30)})
    async with opened(schema, {"f29": "TCGA-A1-A0SB"}, (60, 12), assess=assess) as (form, pilot):
        await sees(pilot, "Every argument")
        assert form.shown_assessment is None
        await keys(pilot, *["pagedown"] * 3)
        await sees(pilot, "rule:barcode")
        assert form.shown_assessment.labels == ["rule:barcode"]
        form.reassess()
        assert form.shown_assessment is None


async def test_a_call_without_arguments_says_nothing_of_them():
    async with opened(obj(), assess=assess) as (_, pilot):
        await sees(pilot, "No arguments.")
        await pilot.app.workers.wait_for_complete()
        assert "leave" not in screen_text(pilot.app)


async def test_a_folded_list_shows_the_flags_inside_it():
    genes = ["G"] * 100 + ["TCGA-A1-A0SB"]
    async with opened(SCHEMA, {"genes": genes}, assess=assess) as (_, pilot):
        await sees(pilot, "⚑ rule:barcode")
        assert "▸ 101 items" in screen_text(pilot.app)


async def test_a_stale_verdict_never_stays_or_comes_back():
    waiting = {}

    async def slow(arguments):
        await waiting.setdefault(arguments["query"], asyncio.Event()).wait()
        return judge(arguments)

    async def answer(query):
        await until(pilot, lambda: query in waiting)
        waiting[query].set()

    async with opened(obj(query=STRING), {"query": "TCGA-A1-A0SB"}, assess=slow) as (form, pilot):
        await answer("TCGA-A1-A0SB")
        await sees(pilot, "rule:barcode")
        await keys(pilot, "x")
        await sees(pilot, "checking")
        assert not any(word in screen_text(pilot.app) for word in ("leave", "barcode"))
        await until(pilot, lambda: "TCGA-A1-A0SBx" in waiting)
        await keys(pilot, "ctrl+u", "y")
        await answer("y")
        await answer("TCGA-A1-A0SBx")
        await sees(pilot, "↗ leaves")
        assert "barcode" not in screen_text(pilot.app)
        waiting.clear()
        form.reassess()
        await sees(pilot, "leave", present=False)


async def test_a_refusal_or_a_denial_is_explained():
    async def strict(arguments):
        if arguments.get("query") == "ab":
            raise Stopped("The arguments are [/too] large.")
        assessment = judge(arguments)
        assessment.decision, assessment.reasons = Decision.DENY, ["A rule denies it."]
        return assessment

    async with opened(SCHEMA, {"query": "a"}, assess=strict) as (_, pilot):
        await sees(pilot, "This would be denied. A rule denies it.")
        await keys(pilot, "b")
        await sees(pilot, "The arguments are [/too] large.")
        assert "leave" not in screen_text(pilot.app)


@given(st.text(max_size=400), st.text(max_size=400), st.integers(20, 300))
def test_the_match_is_highlighted_whatever_is_around_it(before, after, limit):
    flag = Flag("secret", before, [(len(before), len(before) + 4)])
    leaf = Leaf("x", f"{before}AGR3{after}", Verdict.LEAVES, flags=[flag])
    line = highlighted(leaf, limit)
    assert [line.plain[s.start : s.end] for s in line.spans if s.style == MATCH_STYLE] == ["AGR3"]
    assert not any(char in line.plain for char in "\n\r\t\x1b\u202e")
    assert leaf_line(leaf).plain.startswith("↗ leaves\n⚑ secret")
