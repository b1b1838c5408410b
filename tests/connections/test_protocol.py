"""The whole protocol against the SDK's own server, in both eras and over every transport."""

import asyncio
import json
from contextlib import ExitStack

import pytest

from porthole.config.settings import ServerConfig
from porthole.errors import ServerError, Stopped
from porthole.events import CatalogChanged, ResourceUpdated
from porthole.models.calls import Kind
from tests.connections.harness import listening, until
from tests.support.workspaces import python_server

OLD, NEW = "2025-11-25", "2026-07-28"
ROUTES = [("stdio", OLD), ("stdio", NEW), ("http", OLD), ("http", NEW), ("sse", OLD)]


@pytest.fixture(params=ROUTES, ids="-".join)
def route(request):
    transport, version = request.param
    settings = {"sampling": True, "roots": ["/tmp"]}
    if version == OLD and transport != "sse":
        settings["protocol"] = "legacy"
    with ExitStack() as stack:
        if transport == "stdio":
            server = python_server("whole", "sdk_server.py", **settings)
        else:
            origin = stack.enter_context(listening("sdk_server.py", transport, 0)).origin
            url = f"{origin}/{'sse' if transport == 'sse' else 'mcp'}"
            server = ServerConfig("whole", url=url, **settings)
        yield server, transport, version


async def lists_and_reads(whole):
    catalog = whole.state.catalog
    assert (catalog.info["name"], catalog.instructions) == ("whole", "Try everything.")
    assert catalog.tool("echo")["inputSchema"]["required"] == ["text"]
    assert [each["uri"] for each in catalog.resources] == ["note://first"]
    assert [each["uriTemplate"] for each in catalog.templates] == ["gene://{symbol}"]
    read = await whole.send(Kind.RESOURCE, "gene://TP53", {"uri": "gene://TP53"})
    assert read["contents"][0]["text"] == "About TP53."
    prompt = await whole.send(Kind.PROMPT, "review", {"gene": "ESR1"})
    assert prompt["messages"][0]["content"]["text"] == "Review ESR1."
    wanted = {"ref": {"type": "ref/prompt", "name": "review"}}
    wanted["argument"] = {"name": "gene", "value": "TP"}
    completed = await whole.send(Kind.COMPLETION, "review", wanted)
    assert completed["completion"]["values"] == ["TP53", "TP63"]
    with pytest.raises(ServerError, match="missing://it"):
        await whole.send(Kind.RESOURCE, "missing://it", {"uri": "missing://it"})


async def keeps_values_exact(whole):
    doubled = await whole.call("double", number=9223372036854775001)
    assert doubled["structuredContent"] == {"result": 18446744073709550002}
    assert await whole.text("echo", text="é 😀 \u2028\r\n") == "é 😀 \u2028\r\n"
    assert await whole.text("locate", region=" Zürich\r\nX: y") == " Zürich\r\nX: y"
    assert len(await whole.text("big", size=3_000_000)) == 3_000_000


async def reports_progress_and_cancels(whole):
    reports = []
    await whole.call("work", steps=2, pause=0.01, on_progress=lambda *each: reports.append(each))
    assert reports == [(1, 2, "step 1"), (2, 2, "step 2")]
    begun = asyncio.Event()
    slow = whole.call("work", steps=1, pause=600, on_progress=lambda *_: begun.set())
    task = asyncio.create_task(slow)
    await begun.wait()
    task.cancel()
    await asyncio.wait([task])
    async with asyncio.timeout(60):
        while await whole.text("cancellations") == "0":
            await asyncio.sleep(0.02)


async def logs(whole):
    await whole.set_log_level("debug")
    await whole.call("chatter")
    await until(lambda: whole.logged("mcp") == ["a detail", "a warning"])
    assert [line.level for line in whole.log if line.source == "mcp"] == ["debug", "warning"]


async def answers_questions(whole):
    asked = []

    async def answer(kind, params):
        asked.append(kind)
        said = {"role": "assistant", "model": "m", "content": {"type": "text", "text": "Hi."}}
        return {
            Kind.ELICITATION: {"action": "accept", "content": {"name": "Ada"}},
            Kind.SAMPLING: said,
            Kind.ROOTS: {"roots": [{"uri": "file:///tmp"}]},
        }[kind]

    async def refuse(kind, params):
        raise Stopped("Not allowed.")

    assert await whole.text("greet_user", answer=answer) == "Hello, Ada."
    assert await whole.text("consult", answer=answer) == "Hi."
    assert await whole.text("first_root", answer=answer) == "file:///tmp"
    assert asked == [Kind.ELICITATION, Kind.SAMPLING, Kind.ROOTS]
    with pytest.raises(ServerError, match="Not allowed"):
        await whole.call("consult", answer=refuse)


async def follows_changes(whole):
    await whole.call("grow")
    await until(lambda: "sprout" in whole.tool_names())
    assert whole.events(CatalogChanged) == [CatalogChanged("whole", ["tool sprout"], [], [])]
    if whole.state.catalog.protocol == NEW:
        await whole.send(Kind.SUBSCRIBE, "note://first", {"uri": "note://first"})
        await whole.call("touch", uri="note://first")
        await until(lambda: whole.events(ResourceUpdated))
        await whole.send(Kind.UNSUBSCRIBE, "note://first", {"uri": "note://first"})
        await whole.call("touch", uri="note://first")
        await whole.call("echo", text="")
        assert whole.events(ResourceUpdated) == [ResourceUpdated("whole", "note://first")]


async def test_the_whole_protocol(connect, route):
    """One test for each route, since the SDK's server takes a second to start."""
    server, transport, version = route
    whole = await connect(server)
    assert (whole.state.catalog.transport, whole.state.catalog.protocol) == (transport, version)
    await lists_and_reads(whole)
    await keeps_values_exact(whole)
    await reports_progress_and_cancels(whole)
    await logs(whole)
    await answers_questions(whole)
    await follows_changes(whole)
    reply = next(m for m in whole.wire if m.kind == "result" and m.method == "prompts/get")
    assert reply.seconds > 0
    assert "messages" in json.loads(reply.text)["result"]
