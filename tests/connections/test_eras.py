"""Finding the era: quickly, with no harm to a slow server, and again when it has changed."""

from pathlib import Path

import pytest
from mcp_types import UNSUPPORTED_PROTOCOL_VERSION

from porthole.connections import handshake
from porthole.errors import ServerError, Unreachable
from porthole.events import Noticed
from porthole.models.questions import Choice
from porthole.models.servers import Catalog
from tests.connections.harness import starts, unruly
from tests.support.workspaces import python_server

OLD, NEW = "2025-06-18", "2026-07-28"
TOO_NEW = {"error": {"code": -32022, "message": "No", "data": {"supported": ["2031-01-01"]}}}


@pytest.fixture(autouse=True)
def short_probe(monkeypatch):
    monkeypatch.setattr(handshake, "PROBE_SECONDS", 0.2)


@pytest.mark.parametrize(("stranger", "processes"), [("refuse", 1), ("ignore", 1), ("exit", 2)])
async def test_an_old_server_is_probed_once(connect, stranger, processes):
    server = unruly("--stranger", stranger)
    first = await connect(server)
    assert (first.state.catalog.protocol, len(starts())) == (OLD, processes)
    assert await first.run("result = 1") == 1
    later = await connect(server, known=first.state.catalog)
    assert "server/discover" not in later.sent()
    assert len(starts()) == processes + 1


@pytest.mark.parametrize("stranger", ["refuse", "ignore"])
@pytest.mark.parametrize(("era", "version"), [("old", OLD), ("new", NEW)])
async def test_a_slow_server_is_started_once(connect, era, version, stranger):
    slow = await connect(unruly("--era", era, "--stranger", stranger, "--sleep", 0.7))
    assert (slow.state.catalog.protocol, len(starts())) == (version, 1)
    assert await slow.run("result = 1") == 1


async def test_a_slow_server_that_accepts_both_greetings_is_treated_as_initialized(connect):
    slow = await connect(unruly("--era", "both", "--sleep", 0.7))
    assert slow.state.catalog.protocol == (OLD if "initialize" in slow.sent() else NEW)


async def test_a_slow_server_that_is_known_to_be_old_is_not_probed(connect):
    known = Catalog(protocol=OLD)
    await connect(unruly("--stranger", "exit", "--sleep", 0.7), known=known)
    assert len(starts()) == 1


@pytest.mark.parametrize("stranger", ["refuse", "ignore", "exit"])
@pytest.mark.parametrize(("was", "era", "version"), [(OLD, "new", NEW), (NEW, "old", OLD)])
async def test_a_stale_era_recovers(connect, monkeypatch, was, era, version, stranger):
    if stranger == "ignore":
        monkeypatch.setattr(handshake, "REMEMBERED_SHARE", 0.005)
    else:
        monkeypatch.setattr(handshake, "PROBE_SECONDS", 30)
    server = unruly("--era", era, "--stranger", stranger)
    connection = await connect(server, known=Catalog(protocol=was))
    assert connection.state.catalog.protocol == version


async def test_an_upgraded_server_is_probed_again(connect, monkeypatch):
    known = (await connect(unruly())).state.catalog
    monkeypatch.setattr(handshake, "PROBE_SECONDS", 30)
    upgraded = await connect(unruly("--era", "both", "--version", 2), known=known)
    assert upgraded.state.catalog.protocol == NEW


async def test_a_version_that_is_asked_for_is_the_only_one_tried_and_is_not_remembered(connect):
    pinned = await connect(unruly("--era", "both", protocol=OLD))
    assert "server/discover" not in pinned.sent()
    later = await connect(unruly("--era", "both"), known=pinned.state.catalog)
    assert later.sent()[0] == "server/discover"
    with pytest.raises(Unreachable, match=f"version {OLD}, and 2025-03-26 was asked for"):
        await connect(unruly(protocol="2025-03-26"))
    with pytest.raises(Unreachable, match="refused the handshake"):
        await connect(unruly(protocol=NEW))


async def test_a_tool_that_asks_in_the_older_way_is_called_again_only_if_the_user_agrees(
    connect, monkeypatch
):
    async def answer(kind, params):
        return {"action": "accept", "content": {"why": "Fixed."}}

    monkeypatch.setattr(handshake, "PROBE_SECONDS", 60)
    asking = await connect(python_server("asking", "asking.py"))
    with pytest.raises(ServerError):
        await asking.call("close", answer=answer)
    assert "--protocol 2025-11-25" in asking.events(Noticed)[0].text
    assert Path("runs").read_text() == "x"
    asking.peer.choice = Choice.ONCE
    assert await asking.text("close", answer=answer) == "Fixed."
    assert await asking.text("close", answer=answer) == "Fixed."
    assert Path("runs").read_text() == "xxxx"
    assert not asking.state.catalog.is_pinned


async def test_legacy_skips_the_probe(connect):
    connection = await connect(unruly("--era", "both", protocol="legacy"))
    assert connection.sent()[:2] == ["initialize", "notifications/initialized"]


@pytest.mark.parametrize(
    ("answers", "said"),
    [
        ({"initialize": {"protocolVersion": "2023-01-01"}}, "speaks protocol version 2023-01-01"),
        ({"initialize": {"error": {"code": 1, "message": "No licence"}}}, "handshake: No licence"),
        (
            {"initialize": TOO_NEW, "server/discover": TOO_NEW},
            "speaks protocol version 2031-01-01",
        ),
    ],
)
async def test_a_failed_handshake_says_why(connect, answers, said):
    with pytest.raises(Unreachable, match=said):
        await connect(unruly(answers=answers))
    assert len(starts()) == 1


@pytest.mark.parametrize("status", [400, 404, 405, 500, None])
async def test_an_old_http_server_may_refuse_the_probe_in_any_way(connect, web, status):
    web.special["server/discover"] = lambda handler: status and handler.reply(status)
    lab = await connect(web.entry())
    assert (lab.state.catalog.protocol, lab.state.catalog.transport) == ("2025-11-25", "http")


async def test_a_stale_transport_recovers(connect, web):
    lab = await connect(web.entry(), known=Catalog(protocol=OLD, transport="sse"))
    assert lab.state.catalog.transport == "http"


async def test_a_malformed_answer_to_the_probe_leads_to_initialize(connect):
    odd = await connect(unruly(answers={"server/discover": {"error": "unknown method"}}))
    assert odd.state.catalog.protocol == "2025-06-18"


async def test_a_server_that_has_named_a_modern_version_gets_no_initialize(connect, monkeypatch):
    monkeypatch.setattr(handshake, "PROBE_SECONDS", 2)
    before = """
plain_greet = greet
def greet(id, method):
    if len(received) == 1:
        send(id=id, error={"code": %d, "message": "", "data": {"supported": ["2026-07-28"]}})
    else:
        time.sleep(2.5)
        plain_greet(id, method)
"""
    odd = await connect(unruly("--era", "both", "--before", before % UNSUPPORTED_PROTOCOL_VERSION))
    assert "initialize" not in odd.sent()
