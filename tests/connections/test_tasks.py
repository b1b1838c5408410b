"""Calls that a server runs as tasks, in the form of 2025-11-25 and in the extension's."""

import asyncio

import pytest

from porthole.errors import ServerError, Unreachable
from porthole.models.calls import Kind
from tests.connections.harness import unruly, until
from tests.support.workspaces import python_server


@pytest.fixture(params=["old", "new"])
async def jobs(request, connect):
    return await connect(python_server("jobs", "jobs.py", request.param))


async def test_a_task_reports_its_status_asks_once_and_gives_its_result(jobs):
    reports, asked = [], []

    async def answer(kind, params):
        asked.append(params["message"])
        return {"action": "accept", "content": {"name": "Ada"}}

    said = await jobs.text(
        "job", polls=3, ask=True, answer=answer, on_progress=lambda *each: reports.append(each)
    )
    assert (said, asked) == ("Done for Ada.", ["Who?"])
    assert reports == [(1, None, "step 0"), (2, None, "step 1")]
    assert await jobs.text("job") == "Done for None."
    assert await jobs.text("cancelled") == "0"


async def test_each_tasks_question_goes_to_its_own_caller(jobs):
    def user(name):
        async def answer(kind, params):
            return {"action": "accept", "content": {"name": name}}

        return answer

    slow = jobs.text("job", polls=4, ask=True, answer=user("Ada"))
    quick = jobs.text("job", ask=True, answer=user("Bo"))
    assert await asyncio.gather(slow, quick) == ["Done for Ada.", "Done for Bo."]


@pytest.mark.parametrize(
    ("end", "error", "said"),
    [
        ("failed", ServerError, "The disk is full"),
        ("cancelled", ServerError, "cancelled by the server"),
        ("paused", Unreachable, "unknown status 'paused'"),
    ],
)
async def test_a_task_that_does_not_complete_is_an_error(jobs, end, error, said):
    with pytest.raises(error, match=said):
        await jobs.call("job", polls=1, end=end)


async def test_cancelling_the_call_cancels_the_task(jobs):
    call = asyncio.create_task(jobs.call("job", polls=10**9))
    await until(lambda: "tasks/get" in jobs.sent())
    call.cancel()
    await asyncio.wait([call])
    assert call.cancelled()
    assert await jobs.text("cancelled") == "1"


async def test_a_task_that_answers_its_polls_outlasts_the_timeout(jobs):
    result = await jobs.send(Kind.TOOL, "job", {"polls": 25}, timeout=1)
    assert result["content"][0]["text"] == "Done for None."


@pytest.mark.parametrize("status", [None, 429, 502])
async def test_over_http_polls_name_the_task_and_outlive_a_passing_failure(connect, web, status):
    task = {"taskId": "t1", "status": "working", "pollIntervalMs": 1}
    done = {**task, "status": "completed", "result": {"content": []}}
    polls = iter(
        [lambda handler: status and handler.reply(status), lambda handler: handler.result(done)]
    )
    web.special |= {
        "server/discover": lambda handler: handler.result({"supportedVersions": ["2026-07-28"]}),
        "tools/list": lambda handler: handler.result({"tools": []}),
        "tools/call": lambda handler: handler.result({"resultType": "task", **task}),
        "tasks/get": lambda handler: next(polls)(handler),
    }
    lab = await connect(web.entry())
    assert await lab.call("echo") == {"content": []}
    named = [each.headers["mcp-name"] for each in web.requests if "list" not in each.method][1:]
    assert named == ["echo", "t1", "t1"]


@pytest.mark.parametrize(("era", "kind"), [("new", "later"), ("old", "later"), ("new", "task")])
async def test_a_result_of_a_type_that_does_not_belong_is_an_error(connect, era, kind):
    odd = await connect(unruly("--era", era, answers={"prompts/get": {"resultType": kind}}))
    with pytest.raises(ServerError, match=f'resultType "{kind}"'):
        await odd.send(Kind.PROMPT, "p", {})
    with pytest.raises(ServerError, match='resultType "soon"'):
        await odd.call("run", code="send(id=id, result={'resultType': 'soon', 'content': []})")


async def test_a_task_that_stands_still_past_its_lifetime_times_out(jobs):
    with pytest.raises(Unreachable, match="may have run"):
        await jobs.send(Kind.TOOL, "job", {"polls": 10**9, "ttl": 1}, timeout=0.5)
    assert await jobs.text("cancelled") == "1"
