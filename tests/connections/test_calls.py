"""Calls in flight: timers, cancelling, the server's own requests, and odd replies."""

import asyncio
import json

import pytest

from porthole.errors import ServerError, Unreachable, UsageError
from porthole.events import ResourceUpdated
from porthole.models.calls import Kind
from tests.connections.harness import unruly, until

ASK = "result = ask('elicitation/create', message='Name?')"


async def test_progress_restarts_the_idle_timer(connect):
    odd, reports = await connect(unruly(timeout=1)), []
    step = "notify('progress', progressToken=token, progress=n); time.sleep(0.05)"
    code = f"for n in range(30): {step}\nresult = 'done'"
    assert await odd.run(code, on_progress=lambda *each: reports.append(each)) == "done"
    assert reports == [(n, None, "") for n in range(30)]


async def test_silence_fails_the_call_alone_and_cancels_it(connect):
    odd = await connect(unruly(timeout=0.2))
    with pytest.raises(Unreachable, match=r"odd sent nothing for 0.2 s.*`timeout`"):
        await odd.run("pass")
    assert odd.sent()[-1] == "notifications/cancelled"
    assert odd.failure is None


@pytest.mark.parametrize("era", ["old", "new"])
async def test_a_late_reply_to_a_cancelled_call_is_ignored(connect, era):
    odd = await connect(unruly("--era", era))
    waits = "while 'cancelled' not in str(received[-1].get('method')): time.sleep(0.01)"
    task = asyncio.create_task(odd.run(f"{waits}\nresult = 'late'"))
    await until(lambda: "tools/call" in odd.sent())
    task.cancel()
    await until(lambda: odd.wire[-1].kind == "result" and "late" in odd.wire[-1].text)
    assert task.cancelled()
    assert await odd.run("result = 'next'") == "next"


async def test_a_server_that_stopped_reading_cannot_block_a_cancellation(connect):
    odd = await connect(unruly())
    await odd.call("run", code="send(id=id, result={}); os.kill(os.getpid(), 19)")
    task = asyncio.create_task(odd.call("run", code="pass", padding="x" * 2_000_000))
    await until(lambda: odd.sent().count("tools/call") == 2)
    task.cancel()
    await asyncio.wait([task], timeout=4)
    assert task.cancelled()


async def test_the_timer_stops_while_a_person_answers(connect):
    async def answer(kind, params):
        await asyncio.sleep(1.3)
        return {"action": "accept", "content": {"asked": params["message"]}}

    odd = await connect(unruly(timeout=1))
    assert (await odd.run(ASK, answer=answer))["result"]["content"] == {"asked": "Name?"}


async def test_cancelling_a_call_closes_its_question(connect):
    odd, question, asked = await connect(unruly()), asyncio.Future(), asyncio.Event()
    task = asyncio.create_task(odd.run(ASK, answer=lambda *_: asked.set() or question))
    await asked.wait()
    task.cancel()
    await until(question.cancelled)


async def test_a_question_outside_any_call_goes_to_the_peer(connect):
    odd = await connect(unruly())
    assert (await odd.run(ASK))["result"] == {"action": "decline"}
    assert odd.peer.asked == [(Kind.ELICITATION, {"message": "Name?"})]
    assert (await odd.run("result = ask('ping')"))["result"] == {}


@pytest.mark.parametrize("method", ["sampling/createMessage", "roots/list"])
async def test_sampling_and_roots_exist_only_if_configured(connect, method):
    old, new = await connect(unruly()), await connect(unruly("--era", "new"))
    greeting = next(json.loads(m.text) for m in old.wire if m.method == "initialize")
    assert list(greeting["params"]["capabilities"]) == ["elicitation"]
    assert (await old.run(f"result = ask({method!r})"))["error"]["code"] == -32601
    asks = {"resultType": "input_required", "inputRequests": {"a": {"method": method}}}
    with pytest.raises(ServerError, match="not offered"):
        await new.run(f"send(id=id, result={asks})")
    assert old.peer.asked == new.peer.asked == []


async def test_a_page_that_must_be_visited_is_shown_and_the_call_is_not_repeated(connect):
    odd = await connect(unruly())
    page = {"mode": "url", "url": "https://example.invalid/pay", "message": "Pay."}
    error = {"code": -32042, "message": "Pay first.", "data": {"elicitations": [page]}}
    with pytest.raises(ServerError, match=r"Finish at https://example.invalid/pay"):
        await odd.run(f"send(id=id, error={error})")
    assert odd.peer.asked == [(Kind.ELICITATION, page)]
    assert odd.sent().count("tools/call") == 1


async def test_a_result_is_passed_on_exactly(connect):
    odd = await connect(unruly())
    result = {
        "content": [{"type": "hologram", "x": None}, {"type": "text", "text": "cut \ud83d"}],
        "structuredContent": {"big": 10**40 + 1, "small": 3.2e-8, "whole": 1.0},
        "unknown": [],
    }
    assert repr(await odd.call("run", code=f"send(id=id, result={result!a})")) == repr(result)
    odd.wire[-1].text.encode()


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        ('{"jsonrpc":"2.0","id":%d,"result":null}', "not valid JSON-RPC"),
        ('{"jsonrpc":"2.0","id":%d,"error":"no"}', "not valid JSON-RPC"),
        ('{"result":{"a":oops},"jsonrpc":"2.0","id":%d}', "not JSON"),
        ('{"id":%d,"result":{"a":' + "9" * 5000 + "}}", "thousands of digits"),
    ],
    ids=["null", "error", "syntax", "number"],
)
async def test_a_broken_reply_fails_its_call_at_once(connect, reply, said):
    odd = await connect(unruly())
    with pytest.raises(Unreachable, match=f"odd sent a reply that .*{said}"):
        await odd.run(f"write({reply!r}.encode() % id + b'\\n')")
    assert await odd.run("result = 1") == 1


async def test_an_error_keeps_its_code_and_says_its_data(connect):
    odd = await connect(unruly())
    with pytest.raises(ServerError, match=r"Invalid params.*gene is required") as caught:
        error = {"code": -32000, "message": "Invalid params", "data": "gene is required"}
        await odd.run(f"send(id=id, error={error})")
    assert caught.value.code == -32000


@pytest.mark.parametrize("value", [float("nan"), "\udcff", json.loads("[" * 300 + "]" * 300)])
async def test_arguments_that_json_cannot_carry_are_not_sent(connect, value):
    odd = await connect(unruly())
    with pytest.raises(UsageError):
        await odd.call("run", value=value)
    assert "tools/call" not in odd.sent()


async def test_an_old_server_is_told_of_subscriptions_and_the_log_level(connect):
    odd = await connect(unruly(log_level="error"))
    await odd.send(Kind.SUBSCRIBE, "note://a", {"uri": "note://a"})
    await odd.run("notify('resources/updated', uri='note://a'); result = 1")
    await odd.send(Kind.UNSUBSCRIBE, "note://a", {"uri": "note://a"})
    await odd.set_log_level("debug")
    assert odd.events(ResourceUpdated) == [ResourceUpdated("odd", "note://a")]
    assert {"resources/subscribe", "resources/unsubscribe"} <= set(odd.sent())
    levels = "result = [m['params']['level'] for m in received if 'setLevel' in m['method']]"
    assert await odd.run(levels) == ["error", "debug"]
    with pytest.raises(UsageError, match="not a log level"):
        await odd.set_log_level("loud")


async def test_a_time_out_tells_of_a_reply_that_fitted_no_request(connect):
    odd = await connect(unruly(timeout=2))
    with pytest.raises(Unreachable, match=r"Meanwhile it sent a reply with the id null.*Parse er"):
        await odd.run("send(id=None, error={'code': -32700, 'message': 'Parse error'})")
