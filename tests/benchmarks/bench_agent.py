"""What Porthole adds to a step of a conversation, over the bare SDK sending the same bytes."""

import asyncio
import json
import os
import statistics
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import anthropic

from porthole.agent.conversation import Conversation
from porthole.agent.events import Ending
from porthole.calls.caller import Caller
from porthole.config.settings import AgentSettings, Rule
from porthole.models.calls import Actor, Call
from porthole.workspace.workspace import Workspace
from tests.benchmarks.rows import Row
from tests.support.messages_api import MessagesApi, Reply, use
from tests.support.workspaces import make_config, python_server

STEPS = 400
SAMPLE = 50
STEP = Reply("The next 1 of them.", use("big", size=1000))


def step_ms(requests):
    return statistics.median(b.time - a.time for a, b in pairwise(requests)) * 1000


async def bare_step_ms(raw):
    with MessagesApi(*[STEP] * SAMPLE, strict=False) as api:
        async with anthropic.AsyncAnthropic(**api.settings) as client:
            for _ in range(SAMPLE):
                stream = anthropic.AsyncStream[object]
                events = await client.post(
                    "/v1/messages", cast_to=object, content=raw, stream=True, stream_cls=stream
                )
                async for _ in events:
                    pass
        return step_ms(api.requests)


async def rows():
    with MessagesApi(*[STEP] * STEPS, "Done.", strict=False) as api:
        config = make_config(
            python_server("instant", "instant.py", private=True),
            rules=[Rule("barcode", "TCGA-[A-Z0-9]{2}-[A-Z0-9]{4}", "mask")],
            agent=AgentSettings(max_steps=STEPS + 1),
            **api.settings,
        )
        async with Workspace(config) as workspace:
            conversation = Conversation.new(workspace, Caller.granted(["*"], ["*"]))
            assert (await conversation.ask("Go.")).ending is Ending.DONE
            assert api.requests[-1].results[0].startswith("000000000")
            start = time.perf_counter()
            await (await Conversation.resume(workspace, Caller(), conversation.id)).events()
            resume = time.perf_counter() - start
            stored = len(json.dumps(workspace.store.conversations.items(conversation.id)))
    found = []
    for first in (1, STEPS - SAMPLE):
        requests = api.requests[first : first + SAMPLE]
        whole, bare = step_ms(requests), await bare_step_ms(requests[SAMPLE // 2].raw)
        detail = f"{whole:.1f} ms with the tool call, against {bare:.1f} ms for the bare request"
        work = f"added to steps {first} to {first + SAMPLE} of a conversation"
        found.append(Row(work, whole - bare, "ms", 20, detail))
    return [
        *found,
        Row(f"resume a conversation of {STEPS} calls", resume * 1000, "ms"),
        Row("its log, over the size of its last request", stored / len(api.requests[-1].raw), "×"),
    ]


async def passing_seconds(folder, api=None):
    """A table from one tool of a sealed, private server to another: by hand, or by reference."""
    lab = python_server(
        "lab", "laboratory.py", str(folder), network="sealed", private=True, to_model="never"
    )
    with tempfile.TemporaryDirectory() as home, patch.dict(os.environ, PORTHOLE_HOME=home):
        async with Workspace(make_config(lab, **(api.settings if api else {}))) as workspace:
            await workspace.servers.settled()
            conversation = Conversation.new(workspace, Caller())
            if api:
                await conversation.connect()
            start = time.perf_counter()
            if api:
                api.script(
                    Reply(use("stored", name="table")), Reply(use("lookup", id="[result:1]"))
                )
                api.script("Done.")
                await conversation.ask("Pass it on.")
            else:
                table = await workspace.calls.run(
                    Call("lab", "stored", {"name": "table"}), Caller()
                )
                text = table.result["content"][0]["text"]
                await workspace.calls.run(Call("lab", "lookup", {"id": text}), Caller())
            seconds = time.perf_counter() - start
    assert (folder / "runs.jsonl").stat().st_size > 10_000_000
    (folder / "runs.jsonl").unlink()
    return seconds


async def reference_rows(home):
    (folder := home / "lab").mkdir()
    table = "".join(
        f"P{n:07},{n % 90},{n * 7919 % 10007 / 100},ward {n % 12}\n" for n in range(400_000)
    )
    (folder / "table.json").write_text(json.dumps({"content": [{"type": "text", "text": table}]}))
    with MessagesApi(strict=False) as api:
        pairs = [
            (await passing_seconds(folder), await passing_seconds(folder, api)) for _ in range(2)
        ]
    by_hand, by_reference = map(min, zip(*pairs, strict=True))
    detail = f"{by_reference:.2f} s against {by_hand:.2f} s"
    told = len(api.requests[1].results[0])
    return [
        Row(
            "pass 10 MB on by reference", by_reference / by_hand, "× two calls by hand", 1.5, detail
        ),
        Row("what the model is told of it, at 3 characters a token", told / 3, "tokens", 100),
    ]


async def later_call_rows(folder):
    """What a plain call costs after 4, and after 24, held results were used by reference."""
    table = [{"name": f"Person{n}", "age": n % 90} for n in range(1500)]
    (folder / "table.json").write_text(json.dumps({"structuredContent": {"rows": table}}))
    servers = [
        python_server(name, "laboratory.py", str(folder), network="sealed", **settings)
        for name, settings in (("held", {"to_model": "never"}), ("other", {"private": False}))
    ]
    async with Workspace(make_config(*servers, api_key="unused")) as workspace:
        caller, costs = Conversation.new(workspace, Caller()).caller, {}

        async def run(server, tool, **arguments):
            call = Call(server, tool, arguments, actor=Actor.CLAUDE)
            assert (await workspace.calls.run(call, caller)).state == "done"
            return await workspace.releases.result(call, caller)

        for count in range(1, 25):
            reference = (await run("held", "stored", name="table")).reference
            await run("other", "lookup", id=f"{reference[:-1]}/rows/0/name]")
            if count in (4, 24):
                times = []
                for _ in range(SAMPLE):
                    start = time.perf_counter()
                    await run("other", "lookup", id="x")
                    times.append(time.perf_counter() - start)
                costs[count] = statistics.median(times) * 1000
    detail = f"{costs[24]:.1f} ms against {costs[4]:.1f} ms"
    work = "a call after 24 held results were used"
    return [Row(work, costs[24] / costs[4], "× after 4", 1.5, detail)]


def measure() -> list[Row]:
    with tempfile.TemporaryDirectory() as home, patch.dict(os.environ, PORTHOLE_HOME=home):
        parts = rows(), reference_rows(Path(home)), later_call_rows(Path(home) / "lab")
        return [row for part in parts for row in asyncio.run(part)]
