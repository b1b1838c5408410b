"""Turns: streaming, calls, approvals, stopping and going on."""

import asyncio
import json
import random
import threading
from dataclasses import replace
from itertools import count

import pytest

from porthole.agent import events
from porthole.agent.events import Ending
from porthole.errors import UsageError
from porthole.events import CallEnded, CallWaiting
from porthole.models.calls import Approval, CallState, Choice
from tests.support.messages_api import Reply, think, use
from tests.support.workspaces import python_server


def answering(*approvals):
    queue = list(approvals)

    async def approve(call):
        return queue.pop(0)

    return approve


async def test_a_turn_streams_calls_and_answers_and_takes_a_follow_up(lab, api):
    conversation = await lab.open()
    api.script(
        Reply(think("I should look."), "Looking.", use("patients"), piece=3),
        "AGR3 has weight 0.87, or 87%, in 41 samples.",
        "You are welcome.",
    )
    ended = await conversation.ask("Which gene?")
    assert (ended.ending, conversation.can_proceed) == (Ending.DONE, False)
    assert "".join(e.text for e in lab.seen(events.ThinkingStreamed)) == "I should look."
    assert "".join(e.text for e in lab.seen(events.TextStreamed)).startswith("Looking.AGR3 has")
    first, last = lab.seen(events.ReplyFinished)
    assert [last.text[start:end] for start, end in last.ungrounded] == ["41"]
    assert ended.usage == first.usage + last.usage
    assert ended.usage.cache_read > 0 < ended.usage.output

    again = await conversation.ask("Thanks.")
    assert conversation.usage == ended.usage + again.usage
    bodies = [request.body for request in api.requests]
    assert bodies[2]["messages"][:3] == bodies[1]["messages"]
    assert bodies[0]["cache_control"] == {"type": "ephemeral"}
    assert "Answer from tool results" in bodies[0]["system"][0]["text"]
    assert "Start with patients" in bodies[0]["system"][0]["text"]
    with pytest.raises(UsageError, match="has been answered"):
        await conversation.proceed()


async def test_a_resumed_conversation_has_the_same_events(lab, api):
    conversation = await lab.open()
    await conversation.attach("lab", "lab://cohort")
    api.script(Reply("Looking.", use("patients"), use("absent")), "There are 664, not 665.")
    await conversation.ask("How many patients?")
    streamed = (events.TextStreamed, events.ThinkingStreamed)
    live = [e for e in lab.seen(events.AgentEvent) if not isinstance(e, streamed)]
    redrawn = await (await lab.resume(conversation.id[:6])).events()
    assert json.dumps([e.to_json() for e in redrawn]) == json.dumps([e.to_json() for e in live])
    assert lab.seen(events.ReplyFinished)[-1].ungrounded == [(19, 22)]


async def test_reads_run_side_by_side_and_writes_in_order(lab, api):
    conversation = await lab.open()
    writes = use("write", text="first", seconds=0.1), use("write", text="second")
    api.script(Reply(use("meet"), use("meet"), *writes, use("patients")), "Done.")
    await conversation.ask("Go.")
    assert [arguments.get("text", name) for name, arguments in lab.runs] == [
        *("meet", "meet", "first", "second", "patients")
    ]
    assert "first" in api.requests[1].results[2]


async def test_a_grant_covers_the_calls_behind_it_and_survives_a_resume(lab, api):
    await lab.open()
    conversation = lab.conversation(allow=(), approve=answering(Approval(Choice.CONVERSATION)))
    api.script(Reply(use("lookup", id="a"), use("lookup", id="b")), "Done.")
    await conversation.ask("Go.")
    api.script(Reply(use("lookup", id="c"), use("patients")), "Done.")
    await (await lab.resume(conversation.id, allow=())).ask("More.")
    assert len(lab.seen(CallWaiting)) == 1
    assert sorted(arguments["id"] for _, arguments in lab.runs) == ["a", "b", "c"]


async def test_claude_hears_of_an_edit_and_of_the_reason_for_a_denial(lab, api):
    await lab.open()
    edit = Approval(Choice.ONCE, {"id": "edited"})
    denial = Approval(Choice.DENY, reason="Not for TCGA-ZZ-9999")
    conversation = lab.conversation(allow=(), approve=answering(edit, denial))
    api.script(Reply(use("lookup", id="original"), use("write", text="x")), "I see.")
    await conversation.ask("Go.")
    edited, denied = api.requests[1].results
    assert 'The user edited the arguments.\nThey became: {"id":"edited"}' in edited
    assert "denied" in denied
    assert "Not for [masked:" in denied
    assert lab.runs == [["lookup", {"id": "edited"}]]


async def test_step_mode_pauses_before_each_call_once_the_last_has_ended(lab, api):
    await lab.open()
    ended_before = []

    async def approve(call):
        ended_before.append(len(lab.seen(CallEnded)))
        return Approval(Choice.ONCE)

    api.script(Reply(use("patients"), use("patients")), "Done.")
    await lab.conversation(approve=approve, step=True).ask("Go.")
    assert ended_before == [0, 1]


async def test_denied_interrupted_and_never_started(lab, api):
    await lab.open()
    approve = answering(Approval(Choice.DENY), Approval(Choice.ONCE))
    conversation = lab.conversation(allow=(), approve=approve)
    api.script(Reply(use("patients"), use("hang"), use("write", text="x")), "Understood.")
    await lab.stop(conversation.ask("Do three things."), once=lambda: lab.runs)
    assert [event.call.state for event in lab.seen(CallEnded)] == [
        *(CallState.DENIED, CallState.INTERRUPTED, CallState.CANCELLED)
    ]
    assert lab.seen(events.TurnEnded)[0].ending is Ending.STOPPED

    await conversation.ask("Never mind.")
    denied, interrupted, never = api.requests[1].results
    assert "denied" in denied
    assert "may or may not have run" in interrupted
    assert "never started" in never
    assert lab.runs == [["hang", {}]]


async def test_a_call_that_ended_before_the_stop_keeps_its_result(lab, api):
    await lab.open()
    conversation = lab.conversation(
        allow=["lab.patients"], approve=lambda call: asyncio.Event().wait()
    )
    api.script(Reply(use("patients"), use("write", text="x")), "Done.")
    await lab.stop(conversation.ask("Go."), once=lambda: lab.seen(CallWaiting))
    await (await lab.resume(conversation.id)).proceed()
    done, never = api.requests[1].results
    assert "AGR3" in done
    assert "never started" in never
    assert len(lab.runs) == 1


async def test_a_stop_in_mid_stream_keeps_the_text_for_the_user_alone(lab, api):
    conversation = await lab.open()
    api.script(Reply("Half of an answer", piece=4, hold=(hold := threading.Event())), "Whole.")
    await lab.stop(conversation.ask("Go."), once=lambda: lab.seen(events.TextStreamed))
    hold.set()
    assert lab.seen(events.ReplyDiscarded)[0].text.startswith("Half")
    assert (await conversation.proceed()).ending is Ending.DONE
    assert api.requests[1].raw == api.requests[0].raw


async def test_the_step_limit_ends_a_turn_that_can_go_on(lab, api):
    conversation = await lab.open(agent={"max_steps": 2})
    api.script(*(Reply(use("write", text=str(n))) for n in range(3)), "Done.")
    ended = await conversation.ask("Go.")
    assert (ended.ending, len(api.requests)) == (Ending.STEP_LIMIT, 2)
    assert (await (await lab.resume("last")).proceed()).ending is Ending.DONE
    assert [arguments["text"] for _, arguments in lab.runs] == ["0", "1", "2"]


async def test_wrong_arguments_and_unknown_tools_go_back_as_errors(lab, api):
    conversation = await lab.open()
    api.script(Reply(use("lookup", id=5), use("invented")), "Sorry.")
    await conversation.ask("Go.")
    assert [block["is_error"] for block in api.requests[1].result_blocks] == [True, True]
    assert "id must be" in api.requests[1].results[0]
    assert 'no tool "invented"' in api.requests[1].results[1]
    assert lab.runs == []


async def test_two_front_ends_take_turns_in_one_conversation(lab, api):
    conversation = await lab.open()
    api.script("One.", Reply("Two.", hold=(hold := threading.Event())), "Three.")
    await conversation.ask("First?")
    other = await lab.resume(conversation.id)
    turn = asyncio.create_task(other.ask("Second?"))
    await lab.until(lambda: len(api.requests) == 2)
    with pytest.raises(UsageError, match="middle of a turn"):
        await conversation.ask("Too soon?")
    hold.set()
    await turn
    await conversation.ask("Third?")
    said = [message["content"][0]["text"] for message in api.requests[2].body["messages"]]
    assert said == ["First?", "One.", "Second?", "Two.", "Third?"]


async def test_a_forgotten_conversation_is_not_sent_again(lab, api):
    conversation = await lab.open()
    api.script("One.")
    await conversation.ask("First?")
    lab.forget(conversation.id)
    with pytest.raises(UsageError, match="forgotten"):
        await conversation.ask("Second?")


async def test_a_server_that_does_not_start_holds_no_turn_up(lab, api, monkeypatch):
    monkeypatch.setattr("porthole.agent.conversation.PATIENCE", 0.05)
    conversation = await lab.open()
    slow = python_server("slow", "instant.py", "--sleep", "600")
    await lab.workspace.reload(replace(lab.workspace.config, servers={"slow": slow}))
    api.script("Without it.")
    assert (await conversation.ask("Go.")).ending is Ending.DONE
    assert "slow are not offered: it is still starting" in lab.seen(events.Remarked)[0].text


@pytest.mark.parametrize("turns", [15, pytest.param(150, marks=pytest.mark.slow)])
async def test_a_stop_at_any_moment_leaves_a_valid_history(lab, api, turns):
    conversation = await lab.open(agent={"model": "claude-sonnet-5-6"})
    chance, numbers = random.Random(4), count()

    def busy(request):
        if request.body["messages"][-1]["content"][-1].get("text") == "Finish.":
            return "Done."
        return Reply(think("Hm."), use("write", text=str(next(numbers))), use("patients"))

    api.script(*[busy] * turns * 21)
    for _ in range(turns):
        turn = asyncio.create_task(conversation.ask("Go."))
        await asyncio.sleep(chance.uniform(0, 0.06))
        for _ in range(chance.randint(1, 3)):
            turn.cancel()
            await asyncio.sleep(chance.uniform(0, 0.002))
        await asyncio.wait([turn])
        assert turn.cancelled() or turn.result().ending is Ending.STEP_LIMIT
    assert (await conversation.ask("Finish.")).ending is Ending.DONE
    written = [arguments["text"] for name, arguments in lab.runs if name == "write"]
    assert len(written) == len(set(written))
    told = [block for m in api.requests[-1].body["messages"] for block in m["content"]]
    inputs = {block["id"]: block["input"] for block in told if block["type"] == "tool_use"}
    never = [block["tool_use_id"] for block in told if "never started" in json.dumps(block)]
    assert not {inputs[id].get("text") for id in never} & set(written)
