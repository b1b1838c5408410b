"""Cases that use host names. test_offline.py runs them in a namespace with no outside network.

There, a made-up public address is on the loopback device, and the resolver is the one below.
"""

import asyncio
import gc
import os
import random
import shutil
import socket
import subprocess
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

import pytest

from porthole.confine.inside.plan import PROXY_PORT
from tests.confine.driving import NODE_FETCH, WAYS_OUT, ToolFailed, entry, running
from tests.confine.listeners import Site

PUBLIC = "11.22.33.44"
pytestmark = pytest.mark.usefixtures("machine")


@pytest.fixture(autouse=True)
def asked():
    """The DNS questions that got out. Names that start with `inward` are at 127.0.0.1."""
    assert os.environ.get("PORTHOLE_TEST_OFFLINE"), "run test_offline.py instead"
    questions = []

    def serve():
        with suppress(OSError):
            while (received := resolver.recvfrom(512))[0]:
                query, asker = received
                questions.append(query)
                address = socket.inet_aton("127.0.0.1" if b"inward" in query else PUBLIC)
                record = b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4" + address if query[-3] == 1 else b""
                head = query[:2] + b"\x81\x80\0\1\0" + bytes([bool(record), 0, 0, 0, 0])
                resolver.sendto(head + query[12:] + record, asker)

    with socket.socket(type=socket.SOCK_DGRAM) as resolver:
        resolver.bind(("127.0.0.1", 53))
        thread = threading.Thread(target=serve)
        thread.start()
        yield questions
        resolver.sendto(b"", ("127.0.0.1", 53))
        thread.join()


@pytest.fixture(params=["python", "python, no proxy", "node"])
def client(request):
    if request.param == "node" and not shutil.which("node"):
        pytest.skip("needs node")
    return NODE_FETCH if request.param == "node" else WAYS_OUT, "no proxy" in request.param


@pytest.mark.parametrize("network", ["open", "sealed", "watched"])
async def test_only_an_open_server_reaches_the_resolver(asked, network):
    async with running(entry(network)) as driver:
        with suppress(ToolFailed):
            await driver.call("look_up", name="patient-17.example.test")
    assert any(b"patient-17" in query for query in asked) == (network == "open")


@pytest.mark.parametrize(("hosts", "inspect"), [(None, False), (["*.example.test"], True)])
async def test_named_public_hosts_work(client, roots, hosts, inspect):
    server = entry("watched", client[0], hosts=hosts, inspect=inspect)
    with Site(roots.context("api.example.test"), (PUBLIC, 443)), Site(None, (PUBLIC, 80)):
        async with running(server, roots.variables) as driver:
            for url in ("https://api.example.test/a", "http://api.example.test/b"):
                assert (await driver.call("fetch", url=url, direct=client[1]))[0] == 200
                assert any(each.url == url for each in driver.contacts) == inspect
    assert set(driver.seen) == {("api.example.test", "forwarded")}


async def test_a_refused_name_is_not_looked_up(client, asked):
    async with running(entry("watched", client[0], hosts=["api.example.test"])) as driver:
        for url in ("https://secret.other.test/", "http://secret.other.test/", f"http://{PUBLIC}"):
            with suppress(ToolFailed):
                assert (await driver.call("fetch", url=url, direct=client[1]))[0] == 403
    assert driver.seen == [("secret.other.test", "refused")] * 2 + [(PUBLIC, "refused")]
    assert asked == []


@pytest.mark.parametrize("hosts", [None, ["*.example.test"]])
async def test_a_name_that_points_at_this_machine_is_refused(site, hosts):
    async with running(entry("watched", hosts=hosts)) as driver:
        status, text = await driver.call("fetch", url=f"http://inward.example.test:{site.port}")
    assert (status, site.requests) == (403, [])
    assert "127.0.0.1, which is not a public address" in text
    assert driver.contacts[-1].outcome == "refused"


async def test_a_rehearsal_looks_nothing_up(client, asked):
    url = "https://api.example.test/genes?q=TP53"
    async with running(entry("watched", client[0], hosts=[]), rehearsal=True) as driver:
        await driver.call("fetch", url=url, direct=client[1])
    assert [(each.url, each.outcome) for each in driver.contacts] == [(url, "rehearsed")]
    assert "A real call would be refused" in driver.contacts[0].note
    assert asked == []


async def test_any_name_server_is_answered_inside(asked, machine):
    if machine != "namespaces":
        pytest.skip("c-ares checks where a reply comes from, which only a namespace can imitate")
    code = (
        f"require('dns').setServers(['{PUBLIC}']);"
        "require('dns').resolve4('a.example.test', (error, found) => console.log(found[0]))"
    )
    if not shutil.which("node"):
        pytest.skip("needs node")
    async with running(entry("watched", ["node", "-e", code])) as driver:
        assert (await driver.process.stdout.read()).startswith(b"198.18.")
    assert asked == []


@pytest.mark.parametrize("place", ["with a mount inside", "in shared memory"])
async def test_a_rehearsal_where_the_temporary_folder_takes_no_overlay(monkeypatch, place):
    subprocess.run(["mount", "-t", "tmpfs", "none", "/dev/shm"], check=True)
    folder = Path("/dev/shm") if place == "in shared memory" else Path.cwd()
    (folder / "inside").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "none", folder / "inside"], check=True)
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    async with running(entry(), {"TMPDIR": str(folder)}, rehearsal=True) as driver:
        assert (await driver.call("fetch", url="https://api.example.test/"))[0] == 403
        scratch = (await driver.call("environment"))["TMPDIR"]
        await driver.call("write", path=f"{scratch}/note", text="x")
        with pytest.raises(ToolFailed):
            await driver.call("write", path=f"{folder}/inside/note", text="x")
    assert [path.name for path in folder.rglob("*")] == ["inside"]


@pytest.mark.parametrize("rehearsal", [False, True])
async def test_damaged_requests_never_crash_the_proxy(asked, rehearsal):
    crashes, chance = [], random.Random(3)
    asyncio.get_running_loop().set_exception_handler(lambda _, crash: crashes.append(crash))
    whole = [
        "CONNECT a.test:80 HTTP/1.1\r\n\r\nGET /a HTTP/1.1\r\nHost: a.test\r\n\r\n",
        "POST http://a.test:80/ HTTP/1.1\r\nHost: a.test\r\nContent-Length: 1\r\n\r\nx",
    ]
    async with running(entry("watched", hosts=[], inspect=True), rehearsal=rehearsal) as driver:
        for _ in range(150):
            text = list(chance.choice(whole))
            text.insert(chance.randrange(8, 22), chance.choice([*"\0[]:@%. é/", "9" * 99]))
            with suppress(ToolFailed):
                await driver.call("tcp", port=PROXY_PORT, text="".join(text))
        assert (await driver.call("fetch", url="http://a.test/"))[0] == 403
    gc.collect()
    assert (crashes, asked) == ([], [])


@pytest.mark.skipif(not os.environ.get("PORTHOLE_TEST_BIOMCP"), reason="PORTHOLE_TEST_BIOMCP")
async def test_biomcp(asked):
    server = entry("open", [os.environ["PORTHOLE_TEST_BIOMCP"], "run"])
    async with running(server, rehearsal=True) as driver:
        info = {"name": "test", "version": "1"}
        await driver.ask(
            "initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=info
        )
        driver.tell("notifications/initialized")

        async def rehearse(tool, **arguments):
            driver.contacts.clear()
            await driver.ask("tools/call", name=tool, arguments=arguments)
            return driver.contacts

        def hosts(contacts, value):
            return {each.host for each in contacts if value in each.url + each.body}

        thought = {"thoughtNumber": 1, "totalThoughts": 1, "nextThoughtNeeded": False}
        assert await rehearse("think", thought="AGR3", **thought) == []
        contacts = await rehearse("gene_getter", gene_id_or_symbol="AGR3")
        assert hosts(contacts, "AGR3") == {"mygene.info"}
        contacts = await rehearse("enrichr_analyzer", genes=["ESR1", "GATA3"])
        assert hosts(contacts, "GATA3") == {"maayanlab.cloud"}
        assert "multipart/form-data" in str(contacts[0].headers)
        contacts = await rehearse("article_searcher", keywords=["luminal"])
        assert hosts(contacts, "luminal") == {"www.ncbi.nlm.nih.gov", "www.ebi.ac.uk"}
        contacts = await rehearse("trial_searcher", conditions=["melanoma"])
        assert hosts(contacts, "melanoma") == {"mydisease.info"}
        assert contacts[-1].host == "clinicaltrials.gov"
        assert contacts[-1].note.startswith("Host seen, contents unread")
    assert asked == []
