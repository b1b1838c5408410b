"""What goes wrong over HTTP: lost sessions, redirects, proxies, refusals and deaths."""

import asyncio
import json
import threading

import pytest

from porthole.config.settings import ServerConfig
from porthole.connections import http
from porthole.connections.errors import NotSent
from porthole.errors import Unreachable, UsageError
from porthole.events import Noticed
from porthole.models.calls import Kind
from porthole.models.servers import Reach, Status
from tests.connections.harness import listening, until
from tests.connections.web import Web

TOKEN = "t0ken-0123456789abcdef"


@pytest.fixture
def elsewhere():
    web = Web()
    yield web
    web.close()


@pytest.mark.parametrize("status", [404, 400])
async def test_a_lost_session_is_replaced_and_each_call_runs_once(connect, web, status):
    lab = await connect(web.entry())
    await lab.send(Kind.SUBSCRIBE, "note://a", {"uri": "note://a"})
    web.sessions.clear()
    web.lost_status = status
    assert await asyncio.gather(*(lab.text("echo", text=n) for n in "abc")) == list("abc")
    assert (len(web.ran), len(web.sessions)) == (3, 1)
    assert "lost the session" in lab.events(Noticed)[0].text
    assert lab.sent().count("resources/subscribe") == 2


@pytest.mark.parametrize(("status", "tries"), [(404, 2), (500, 1), (502, 1), (429, 1), (None, 1)])
async def test_a_call_that_may_have_run_is_never_sent_again(connect, web, status, tries):
    lab = await connect(web.entry())
    web.special["tools/call"] = lambda handler: status and handler.reply(status)
    with pytest.raises(Unreachable, match=r"^lab "):
        await lab.call("echo")
    assert [request.method for request in web.requests].count("tools/call") == tries


@pytest.mark.parametrize(("kind", "path"), [("http", "/mcp"), ("json", "/mcp"), ("sse", "/sse")])
async def test_an_http_server_dies_in_a_call(connect, kind, path):
    with listening("sdk_server.py", kind, 0) as process:
        lab = await connect(ServerConfig("lab", url=process.origin + path))
        call = asyncio.create_task(lab.call("work", steps=1, pause=600))
        await lab.call("echo", text="")
        process.kill()
        with pytest.raises(
            Unreachable, match=r"(?s)^lab (dropped|closed) the conn.*may have run.*reconnects"
        ):
            await call
    assert lab.state.status is Status.FAILED


async def test_a_server_that_comes_back_is_used_again(connect):
    web = Web()
    lab = await connect(web.entry())
    web.close()
    with pytest.raises(
        Unreachable, match=r"cannot be reached at 127.0.0.1:\d+: Connection refused"
    ):
        await lab.call("echo")
    web = Web(web.server_port)
    assert await lab.text("echo", text="back") == "back"
    assert (lab.state.status, lab.state.error) == (Status.READY, "")
    await lab.stop()
    web.close()
    assert not web.sessions


async def test_a_server_that_ignores_the_goodbye_does_not_hold_up_the_stop(connect, web):
    lab = await connect(web.entry())
    stopped = threading.Event()
    web.special["/mcp"] = lambda handler: stopped.wait()
    await lab.stop()
    stopped.set()
    assert lab.state.status is Status.OFF


async def test_the_url_is_used_as_written_and_a_redirect_within_it_is_followed(connect, web):
    web.special["/old"] = lambda handler: handler.reply(307, location="/mcp/")
    lab = await connect(web.entry("/old?team=a%20b", headers={"X-Team": " a\n"}))
    assert await lab.text("echo", text="hi") == "hi"
    assert {request.path for request in web.requests} == {"/old?team=a%20b", "/mcp/"}
    assert {request.headers["x-team"] for request in web.requests} == {"a"}


@pytest.mark.parametrize("transport", ["auto", "sse"])
@pytest.mark.parametrize("status", [302, 307, 308])
async def test_nothing_follows_a_redirect_to_another_origin(
    connect, web, elsewhere, status, transport
):
    web.special["/mcp"] = lambda handler: handler.reply(status, location=f"{elsewhere.origin}/mcp")
    with pytest.raises(Unreachable, match=f"redirects to {elsewhere.origin}/mcp"):
        await connect(web.entry(headers={"X-Key": TOKEN}, transport=transport))
    assert elsewhere.requests == []


async def test_a_loopback_url_ignores_the_proxy(connect, web, elsewhere, monkeypatch):
    for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY"):
        monkeypatch.setenv(name, elsewhere.origin)
    lab = await connect(web.entry())
    assert (lab.state.reach, elsewhere.requests) == (Reach.OPEN, [])


async def test_any_other_url_uses_the_proxy(connect, web, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", web.origin)
    lab = await connect(ServerConfig("lab", url="http://lab.invalid/mcp"))
    assert (lab.state.reach, web.requests[0].path) == (Reach.REMOTE, "http://lab.invalid/mcp")


@pytest.mark.parametrize(
    ("status", "body", "said"),
    [
        (404, b"", "lab answered HTTP 404 Not Found."),
        (503, b"Down for repairs", "HTTP 503 Service Unavailable (Down for repairs)."),
        (401, f"Bad key {TOKEN}".encode(), "(Bad key [secret:lab.Authorization]). Check the cred"),
        (200, b"<html>", "does not speak MCP at this URL"),
    ],
)
async def test_a_refusal_is_explained_without_the_secret(start, web, status, body, said):
    web.special["/mcp"] = lambda handler: handler.reply(status, body, content_type="text/html")
    lab = start(web.entry(f"/mcp?api_key={TOKEN}", headers={"Authorization": f"Bearer {TOKEN}"}))
    with pytest.raises(Unreachable) as caught:
        await lab.ready()
    assert said in str(caught.value)
    assert TOKEN not in json.dumps([event.to_json() for event in lab.seen])


@pytest.mark.parametrize("headers", [{"X-Key": "a\r\nHost: b"}, {"X Key": "a"}, {"X-Key": "é"}])
async def test_a_header_cannot_break_out(connect, web, headers):
    with pytest.raises(UsageError, match=r'The header "X.Key"'):
        await connect(web.entry(headers=headers))
    assert web.requests == []


@pytest.mark.parametrize(
    "url", ["http://", "ftp://localhost/", "http://localhost:99999", "http://[a"]
)
async def test_a_bad_url_is_a_usage_error(connect, url):
    with pytest.raises(UsageError, match="not a valid http or https address"):
        await connect(ServerConfig("lab", url=url))


@pytest.mark.parametrize("kind", ["application/json", "text/event-stream"])
@pytest.mark.parametrize("text", ["é", "cut \ud83d", "x" * 300_000], ids=["small", "cut", "large"])
async def test_a_result_is_passed_on_exactly(connect, web, kind, text):
    result = {"text": text, "big": 10**40 + 1, "whole": 1.0, "nothing": None}

    def reply(handler):
        message = {"jsonrpc": "2.0", "id": handler.message["id"], "result": result}
        body = json.dumps(message, indent=1)
        if kind == "text/event-stream":
            body = ": hello\r\ndata: " + body.replace("\n", "\r\ndata: ") + "\r\n\r\n"
        handler.reply(200, body.encode(), content_type=kind)

    lab = await connect(web.entry())
    web.special["tools/call"] = reply
    assert repr(await lab.call("echo")) == repr(result)
    assert lab.wire[-1].size > len(text)


async def test_a_question_goes_to_the_call_on_whose_stream_it_came(connect):
    def answers(name):
        async def answer(kind, params):
            return {"action": "accept", "content": {"name": name}}

        return answer

    with listening("sdk_server.py", "http", 0) as process:
        lab = await connect(ServerConfig("lab", url=f"{process.origin}/mcp", protocol="legacy"))
        older = asyncio.create_task(lab.call("work", steps=1, pause=600, answer=answers("Wrong")))
        await until(lambda: "tools/call" in lab.sent())
        assert await lab.text("greet_user", answer=answers("Ada")) == "Hello, Ada."
        older.cancel()


async def test_a_lost_sse_stream_is_opened_again_by_the_next_call(connect):
    with listening("sdk_server.py", "sse", 0) as first:
        lab = await connect(ServerConfig("lab", url=f"{first.origin}/sse"))
    await until(lambda: lab.failure)
    with listening("sdk_server.py", "sse", first.port):
        await lab.ready()
        assert "again, in a new session" in lab.events(Noticed)[-1].text
        assert await lab.text("work", steps=1, pause=0) == "done"


async def test_an_sse_endpoint_at_another_origin_is_named_at_once(connect, web):
    def stream(handler):
        event = b"event: endpoint\ndata: http://127.0.0.1:9/messages\n\n"
        handler.reply(200, event, content_type="text/event-stream")
        handler.rfile.read()

    web.special["/sse"] = stream
    with pytest.raises(Unreachable, match=r"wants its messages at http://127.0.0.1:9, which"):
        await connect(web.entry("/sse", transport="sse"))


@pytest.mark.parametrize(
    ("status", "body"), [(202, b""), (200, b""), (200, {"error": "unknown method"}), (500, b"")]
)
async def test_any_odd_answer_to_the_probe_leads_to_initialize(connect, web, status, body):
    web.special["server/discover"] = lambda handler: handler.reply(status, body)
    assert (await connect(web.entry())).state.catalog.protocol == "2025-11-25"


CANCELLED = "notifications/cancelled"


def until_hung_up(held):
    def hold(handler):
        held.append(handler)
        try:
            handler.rfile.read(1)
        finally:
            held.remove(handler)

    return hold


async def test_calls_that_time_out_close_their_sockets(connect, web):
    held = []
    lab = await connect(web.entry())
    web.special["tools/call"] = until_hung_up(held)
    calls = [lab.send(Kind.TOOL, "echo", {}, timeout=0.5) for _ in range(30)]
    failures = await asyncio.gather(*calls, return_exceptions=True)
    assert all("sent nothing for 0.5 s" in str(failure) for failure in failures)
    await until(lambda: [each.method for each in web.requests].count(CANCELLED) == 30 and not held)


async def test_a_cancellation_that_is_never_accepted_holds_up_nothing(connect, web, monkeypatch):
    held = []
    lab = await connect(web.entry())
    web.special |= dict.fromkeys(["tools/call", CANCELLED], until_hung_up(held))
    monkeypatch.setattr(http, "NOTIFICATION_SECONDS", 600)
    with pytest.raises(Unreachable, match="sent nothing"):
        await lab.send(Kind.TOOL, "echo", {}, timeout=0.2)
    del web.special["tools/call"]
    assert await lab.text("echo", text="next") == "next"
    await until(lambda: [each.message["method"] for each in held] == [CANCELLED])
    await lab.stop()
    await until(lambda: not held)


async def test_the_wire_log_has_each_status_line_and_no_header_of_the_entry(connect, web):
    lab = await connect(web.entry(headers={"X-Lab": "ab", "Authorization": "Basic YQ=="}))
    (asked, request), (answered, response) = lab.heads("http")[:2]
    assert (asked, answered) == ("POST /mcp", "400 Bad Request · POST /mcp")
    assert response["line"] == "HTTP/1.0 400 Bad Request"
    shown = [request["headers"][name] for name in ("x-lab", "authorization", "mcp-method")]
    assert shown == ["[secret]", "Basic [secret]", "server/discover"]


async def test_only_a_refused_connection_says_that_nothing_was_sent(connect, web):
    lab = await connect(web.entry())
    web.special["tools/call"] = lambda handler: None
    with pytest.raises(Unreachable, match="may have run") as dropped:
        await lab.call("echo")
    assert not isinstance(dropped.value, NotSent)
    web.close()
    with pytest.raises(NotSent, match="Nothing was sent"):
        await lab.call("echo")


async def test_a_dropped_read_is_asked_for_again_but_a_dropped_tool_call_is_not(connect, web):
    reads = iter([lambda handler: None, lambda handler: handler.result({"contents": []})])
    web.special |= {
        "server/discover": lambda handler: handler.result({"supportedVersions": ["2026-07-28"]}),
        "tools/list": lambda handler: handler.result({"tools": []}),
        "resources/read": lambda handler: next(reads)(handler),
        "tools/call": lambda handler: None,
    }
    lab = await connect(web.entry())
    assert await lab.send(Kind.RESOURCE, "a://b", {"uri": "a://b"}) == {"contents": []}
    with pytest.raises(Unreachable, match="may have run"):
        await lab.call("echo")
    assert lab.sent().count("tools/call") == 1


async def test_every_request_names_its_method_in_a_header_in_the_older_era_too(connect, web):
    await (await connect(web.entry())).call("echo")
    posts = [each for each in web.requests if each.method]
    assert "initialize" in [each.method for each in posts]
    assert all(each.headers["mcp-method"] == each.method for each in posts)


async def test_a_marked_argument_is_copied_to_a_header_even_if_it_is_empty(connect, web):
    schema = {"type": "object", "properties": {"zone": {"type": "string", "x-mcp-header": "Zone"}}}
    tools = [{"name": "echo", "inputSchema": schema}]
    web.special |= {
        "server/discover": lambda handler: handler.result({"supportedVersions": ["2026-07-28"]}),
        "tools/list": lambda handler: handler.result({"tools": tools}),
        "tools/call": lambda handler: handler.result({"zone": handler.headers["mcp-param-zone"]}),
    }
    assert await (await connect(web.entry())).call("echo", zone="") == {"zone": ""}


def events(handler, text):
    handler.reply(200, f"{text}\n\n".encode(), content_type="text/event-stream")


@pytest.mark.parametrize("status", [200, 404])
async def test_a_broken_stream_is_resumed_and_its_call_is_never_sent_again(connect, web, status):
    def serve(handler):
        if handler.message.get("method") == "tools/call":
            calls.append(handler.message["id"])
            return events(handler, "id: first\nretry: 1\ndata:")
        if status != 200 or handler.headers["last-event-id"] != "first":
            return handler.reply(404)
        reply = {"jsonrpc": "2.0", "id": calls[0], "result": {"found": True}}
        return events(handler, f"data: {json.dumps(reply)}")

    calls, lab = [], await connect(web.entry())
    web.special["/mcp"] = serve
    if status == 200:
        assert await lab.call("echo") == {"found": True}
    else:
        with pytest.raises(Unreachable, match=r"(?s)dropped the connection.*may have run"):
            await lab.call("echo")
    assert len(calls) == 1


async def test_an_answer_that_is_not_accepted_fails_the_call_that_waits_for_it(connect, web):
    def ask(handler):
        question = {"jsonrpc": "2.0", "id": "q", "method": "elicitation/create", "params": {}}
        web.special[""] = lambda handler: handler.reply(500)
        events(handler, f"data: {json.dumps(question)}")
        handler.rfile.read(1)

    lab = await connect(web.entry())
    web.special["tools/call"] = ask
    with pytest.raises(Unreachable, match="may have run"):
        await lab.call("echo")
    assert "not delivered: answered HTTP 500" in "".join(lab.logged("porthole"))
