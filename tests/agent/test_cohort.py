"""Conversations about the packed cohort: one scripted, and five with the real Claude API.

The five cost money and send the tools' results to Anthropic, so they run only on request:

    PORTHOLE_TEST_API_KEY=... pytest tests/agent/test_cohort.py
"""

import os
import re

import pytest

from porthole.agent import events
from porthole.agent.conversation import Conversation
from porthole.agent.events import Ending
from porthole.calls.caller import Caller
from porthole.config.settings import AgentSettings, ServerConfig
from porthole.events import CallEnded
from porthole.models.calls import Call
from porthole.models.servers import Reach
from tests.support.commands import PORTHOLE
from tests.support.messages_api import Reply, use

REAL_KEY = os.environ.get("PORTHOLE_TEST_API_KEY")
REAL_MODEL = os.environ.get("PORTHOLE_TEST_MODEL", AgentSettings().model)
MOFA = ServerConfig("mofa", [f"{PORTHOLE}-mofa"], network=Reach.SEALED, private=True)


async def by_hand(lab, tool, **arguments):
    call = await lab.workspace.calls.run(Call("mofa", tool, arguments), Caller())
    data = call.result["structuredContent"]
    return data.get("result", data)


async def test_claude_finds_the_factor_and_its_genes_and_is_stopped_before_searching(lab, api):
    await lab.open(MOFA, lab.server("web"))
    factor = (await by_hand(lab, "factor_subtype_association"))[0]["factor"]
    top = await by_hand(lab, "top_features_for_factor", factor=factor)
    gene = next(iter(top["top_positive"]))
    api.script(
        Reply(use("factor_subtype_association")),
        Reply(use("top_features_for_factor", factor=factor)),
        Reply(use("web__lookup", id=f"{gene} breast cancer")),
        "I may not search.",
    )
    await lab.conversation(allow=()).ask(
        "Which factor tracks subtype, and what is known of its genes?"
    )
    calls = [event.call for event in lab.seen(events.CallProposed)]
    assert [(call.state, call.assessment.verdict) for call in calls] == [
        *(("done", "stays"), ("done", "stays"), ("denied", "may-leave"))
    ]
    assert gene in api.requests[2].results[0]
    assert calls[2].assessment.labels == ["from:mofa"]
    assert lab.runs == []


async def questions(lab):
    """Each with the words and the numbers that the tools' own answers say it must hold."""
    best = (await by_hand(lab, "factor_subtype_association"))[0]
    factor = best["factor"]
    view = (await by_hand(lab, "factor_view_r2", factor=factor))["top_view"]
    top = await by_hand(lab, "top_features_for_factor", factor=factor)
    split = await by_hand(lab, "train_vs_test_subtype_association")
    held = next(row["eta_squared_test"] for row in split if row["factor"] == factor)
    confused = (await by_hand(lab, "classify_subtype_from_factors"))["most_confused"]
    genes = [next(iter(top[side])) for side in ("top_positive", "top_negative")]
    return [
        ("Which factor tracks subtype best, and how strongly?", [factor], best["eta_squared"]),
        ("Which view drives that factor?", [view], None),
        ("What are its top transcriptomic features, in both directions?", genes, None),
        ("Does its link to subtype hold on the test patients? Give the figure.", [], held),
        ("Which subtypes are confused most?", [confused["true"], confused["predicted"]], None),
    ]


def squeezed(text):
    return re.sub(r"[\W_]", "", text).lower()


async def check_answers(lab, conversation: Conversation, expected):
    for question, words, number in expected:
        ended = await conversation.ask(question)
        assert ended.ending is Ending.DONE, ended.message
        answer = lab.seen(events.ReplyFinished)[-1].text
        for word in words:
            assert squeezed(word.removeprefix("BRCA_")) in squeezed(answer), answer
        if number is not None:
            marks = lab.seen(events.ReplyFinished)[-1].marks
            assert str(number) in [mark.value for mark in marks], answer
    assert any(event.call.conversation for event in lab.seen(CallEnded))


@pytest.mark.skipif(not REAL_KEY, reason="set PORTHOLE_TEST_API_KEY to try the real API")
@pytest.mark.timeout(600)
async def test_the_real_api_answers_a_researchers_questions(lab):
    conversation = await lab.open(
        MOFA, api_key=REAL_KEY, base_url=None, agent={"model": REAL_MODEL}
    )
    await check_answers(lab, conversation, await questions(lab))


async def test_the_check_of_answers_passes_a_right_one_and_fails_a_wrong_one(lab, api):
    conversation = await lab.open(MOFA)
    expected = (await questions(lab))[:1]
    answers = (f"[result:1/0/factor]: [result:1/{row}/eta_squared]" for row in (0, 1))
    api.script(Reply(use("factor_subtype_association")), *answers)
    await check_answers(lab, conversation, expected)
    with pytest.raises(AssertionError, match="Factor1"):
        await check_answers(lab, conversation, expected)
