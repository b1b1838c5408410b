"""The API's errors and odd endings: a plain message, a valid history, and no tool run twice."""

import pytest

from porthole.agent import events
from porthole.agent.events import Ending
from porthole.errors import StoreError, UsageError
from tests.support.messages_api import Failure, Reply, search, think, use

WRITE = use("write", text="a long argument that the stream cuts in two")


@pytest.mark.parametrize(
    ("trouble", "words"),
    [
        (Failure(429, "rate_limit_error", retry_after=0.01), "rate limit"),
        (Failure(529, "overloaded_error"), "overloaded"),
        (Failure(500), "fault of its own"),
        (Reply("Half", WRITE, cut="overloaded_error"), "overloaded"),
        (Reply("Half", WRITE, cut="drop"), "dropped"),
        (Reply("Half", WRITE, cut="end"), "broke off"),
    ],
)
async def test_retries_repeat_the_request_and_never_a_tool(lab, api, trouble, words):
    conversation = await lab.open()
    api.script(Reply(use("write", text="once")), trouble, trouble, trouble, trouble, "Done.")
    ended = await conversation.ask("Go.")
    assert ended.ending is Ending.UNREACHABLE
    assert words in ended.message
    assert (await conversation.proceed()).ending is Ending.DONE
    assert lab.runs == [["write", {"text": "once"}]]
    assert len({request.raw for request in api.requests[1:]}) == 1
    assert [event.attempt for event in lab.seen(events.RequestSent)] == [1, 1, 2, 3, 1, 2]


@pytest.mark.parametrize(
    ("step", "ending", "words"),
    [
        (Reply("So", WRITE, stop="max_tokens"), Ending.CUT_OFF, "max_tokens"),
        (Reply(think("Hm, so"), stop="max_tokens"), Ending.CUT_OFF, "max_tokens"),
        (Reply("No", WRITE, stop="refusal"), Ending.REFUSED, "declined"),
        (Reply(WRITE, stop="schema_enforcement_failed"), Ending.FAILED, "schema_enforcement"),
        (Reply(stop="end_turn"), Ending.FAILED, "empty"),
        (Reply(" \n"), Ending.FAILED, "empty"),
        (Failure(429, retry_after=900), Ending.UNREACHABLE, "Try again in 900 s"),
        (Failure(429, code="enforced_spend_limit_reached"), Ending.UNREACHABLE, "spending limit"),
        (Failure(402, "billing_error"), Ending.UNREACHABLE, "spending limit"),
        (Failure(404, message="model: nope"), Ending.UNREACHABLE, "model: nope"),
        (Failure(400, message="Credit is too low"), Ending.FAILED, "Credit is too low"),
    ],
)
async def test_an_unusable_reply_runs_nothing_and_can_be_retried(lab, api, step, ending, words):
    conversation = await lab.open(agent={"model": "claude-sonnet-5-6"})
    api.script(step, "Done.")
    ended = await conversation.ask("Go.")
    assert (ended.ending, len(api.requests)) == (ending, 1)
    assert words in ended.message
    assert (await conversation.proceed()).ending is Ending.DONE
    assert lab.runs == []


async def test_a_paused_reply_is_sent_back_as_it_is(lab, api):
    conversation = await lab.open()
    api.script(Reply("Searching.", search("x"), stop="pause_turn"), "Done.")
    assert (await conversation.ask("Go.")).ending is Ending.DONE
    assert api.requests[1].body["messages"][-1]["role"] == "assistant"


async def test_a_wrong_key_is_named_and_not_retried(lab):
    ended = await (await lab.open(api_key="a-wrong-key-entirely")).ask("Go.")
    assert "refused the API key" in ended.message
    assert len(lab.seen(events.RequestSent)) == 1


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"api_key": ""}, "needs an API key"),
        ({"api_key": "“pasted-in-quotes”"}, "Copy it again"),
        ({"base_url": "localhost:80"}, "must be an address"),
    ],
)
async def test_without_usable_settings_nothing_is_stored(lab, fields, words):
    with pytest.raises(UsageError, match=words):
        await (await lab.open(**fields)).ask("Go.")
    assert lab.workspace.store.conversations.summaries() == []


async def test_the_sdk_takes_nothing_from_the_environment(lab, api, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Stray: 1\nAuthorization: Bearer other")
    monkeypatch.setenv("ANTHROPIC_PROFILE", "absent")
    api.script("Done.")
    assert (await (await lab.open()).ask("Go.")).ending is Ending.DONE
    assert "x-stray" not in api.requests[0].headers


async def test_an_api_that_is_gone_is_named(lab, api):
    with type(api)() as gone:
        conversation = await lab.open(base_url=gone.url)
    assert "could not be reached" in (await conversation.ask("Go.")).message
    assert {entry.outcome for entry in lab.entries("model")} == {"unsent"}


async def test_a_refused_turn_is_left_out_of_the_next_question(lab, api):
    conversation = await lab.open()
    api.script(Reply(think("Hm."), "One."), Reply(use("patients")), Reply(stop="refusal"), "Three.")
    await conversation.ask("First?")
    await conversation.attach("lab", "lab://cohort")
    assert (await conversation.ask("Refused?")).ending is Ending.REFUSED
    await (await lab.resume(conversation.id)).ask("Harmless?")
    said = [[block["text"] for block in m["content"]] for m in api.requests[-1].body["messages"]]
    assert said == [["First?"], ["One."], ["Harmless?"]]
    bodies = [await conversation.request_body(entry.id) for entry in lab.entries("model")]
    assert bodies == [request.raw for request in api.requests]


async def test_nothing_is_sent_if_the_ledger_cannot_be_written(lab, api, monkeypatch):
    def full(entry):
        raise StoreError("The disk is full.")

    conversation = await lab.open()
    monkeypatch.setattr(lab.workspace.store.ledger, "add", full)
    assert (await conversation.ask("Go.")).message == "The disk is full."
    assert api.requests == []


@pytest.mark.parametrize("model", ["claude-haiku-4-5", "claude-sonnet-5-6"])
async def test_a_full_window_goes_on_with_old_results_cut(lab, api, model):
    conversation = await lab.open(agent={"model": model})
    api.window = 70_000
    for name in "abc":
        lab.store(name, {"content": [{"type": "text", "text": f"{name} " * 15_000}]})
        api.script(Reply(think("More."), use("stored", name=name)))
    ended = await conversation.ask("Read them all.")
    assert ended.ending is Ending.CONTEXT_FULL
    assert "If you go on" in ended.message
    api.script("Done.")
    assert (await (await lab.resume(conversation.id)).proceed()).ending is Ending.DONE
    assert "removed to make room" in api.requests[-1].text
    assert len(api.requests[-1].results[0]) == 30_000
    assert len(lab.runs) == 3


async def test_a_window_that_nothing_can_fit_says_what_else_to_do(lab, api):
    api.window = 10
    assert "Switch some tools off" in (await (await lab.open()).ask("Go.")).message


async def test_thinking_that_the_api_disowns_is_left_out(lab, api):
    conversation = await lab.open(agent={"model": "claude-sonnet-5-6"})
    stale = Failure(400, message="messages.1.content.0: Invalid `signature` in `thinking` block.")
    api.script(Reply(think("Hm."), use("patients")), stale, "Done.")
    assert (await conversation.ask("Go.")).ending is Ending.DONE
    assert "Hm." not in api.requests[2].text
