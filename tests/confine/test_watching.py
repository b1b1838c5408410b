"""A watched server reaches what its `hosts` allow, through the proxy, and each try is recorded."""

import asyncio
import base64
import errno
import json
import os
import shutil
import socket
import sys
import threading
from pathlib import Path

import pytest
import trustme

from tests.confine.driving import NODE_FETCH, WAYS_OUT, ToolFailed, entry, running
from tests.confine.listeners import Site

pytestmark = pytest.mark.usefixtures("landlock")
FORWARDED, REFUSED = ("127.0.0.1", "forwarded"), ("127.0.0.1", "refused")


def watched(command=WAYS_OUT, **settings):
    if not shutil.which(command[0]):
        pytest.skip(f"needs {command[0]}")
    return entry("watched", command, **{"hosts": ["127.0.0.1"], **settings})


@pytest.mark.parametrize("inspect", [False, True], ids=["hosts", "inspected"])
@pytest.mark.parametrize("client", ["python", "python, no proxy", "node"])
async def test_listed_hosts_work_and_are_recorded(machine, site, tls_site, roots, client, inspect):
    command = NODE_FETCH if client == "node" else WAYS_OUT
    server = watched(command, hosts=["127.0.0.1", "localhost"], inspect=inspect)
    urls = [f"{site.url}/a?q=TP53", f"{tls_site.url}/b", f"https://localhost:{tls_site.port}/c"]
    async with running(server, roots.variables) as driver:
        for url in urls:
            reply = await driver.call("fetch", url=url, body="AGR3 é", direct="no" in client)
            assert reply == [200, '{"got": 7}']
    assert site.paths + tls_site.paths == ["/a?q=TP53", "/b", "/c"]
    assert set(driver.seen) == {FORWARDED, ("localhost", "forwarded")}
    read = [(each.method, each.url, each.body) for each in driver.contacts if each.method]
    assert read == ([("POST", url, "AGR3 é") for url in urls] if inspect else [])


@pytest.mark.parametrize("hosts", [None, [], ["*"], ["localhost"], ["127.0.0.2"]], ids=str)
@pytest.mark.parametrize("command", [WAYS_OUT, NODE_FETCH], ids=["python", "node"])
async def test_unlisted_loopback_is_refused_and_shown(site, tls_site, command, hosts):
    async with running(watched(command, hosts=hosts)) as driver:
        for url in (site.url, tls_site.url):
            reply = await asyncio.gather(driver.call("fetch", url=url), return_exceptions=True)
            assert isinstance(reply[0], ToolFailed) or reply[0][0] == 403
    assert driver.seen == [REFUSED, REFUSED]
    assert "`hosts`" in driver.contacts[0].note
    assert not site.requests + tls_site.requests


async def test_nothing_goes_out_before_or_without_its_record(site, tls_site, roots):
    arrived_by_then = []

    async def full_ledger(contact):
        await asyncio.sleep(0.05)
        arrived_by_then.append(len(site.requests + tls_site.requests))
        raise OSError("disk full")

    async with running(watched(), roots.variables, on_contact=full_ledger) as driver:
        assert (await driver.call("fetch", url=site.url))[0] == 403
        with pytest.raises(ToolFailed):
            await driver.call("fetch", url=tls_site.url)
    assert arrived_by_then == [0, 0]
    assert not site.requests + tls_site.requests


@pytest.mark.parametrize("inspect", [False, True])
async def test_each_call_on_a_kept_connection_is_recorded(tls_site, roots, inspect):
    async with running(watched(inspect=inspect), roots.variables) as driver:
        for count in (1, 2, 3):
            await driver.call("fetch_on_kept_connection", port=tls_site.port, path="/")
            assert driver.seen == [FORWARDED] * count


async def test_a_compressed_body_is_read_and_forwarded_as_it_was(site):
    async with running(watched(inspect=True)) as driver:
        await driver.call("fetch", url=site.url, body="ESR1 " * 100, compress=True)
    assert driver.contacts[0].body == "ESR1 " * 100
    assert site.requests[0][2].startswith(b"\x1f\x8b")


async def test_a_body_that_cannot_be_read_is_marked_for_the_gate(site):
    async with running(watched(inspect=True)) as driver:
        for encoding in ("br", "identity"):
            await driver.call(
                "fetch", url=site.url, body="x", headers={"Content-Encoding": encoding}
            )
    assert [contact.unread for contact in driver.contacts] == [True, False]


async def test_every_header_that_is_forwarded_is_recorded(site):
    async with running(watched(inspect=True)) as driver:
        await driver.call("fetch", url=site.url, headers={"Proxy-Note": "AGR3"})
    assert sorted(driver.contacts[0].headers) == sorted(site.requests[0][1].items())


async def test_an_unverified_host_gets_nothing(tls_site):
    async with running(watched(inspect=True)) as driver:
        status, text = await driver.call("fetch", url=tls_site.url, body="AGR3")
    assert (status, tls_site.requests) == (502, [])
    assert "certificate failed" in driver.contacts[0].note
    assert driver.contacts[0].note in text


async def test_a_client_with_its_own_roots_is_tunnelled_from_then_on(tls_site, roots):
    pinned = {"url": tls_site.url, "only_trust": roots.path}
    async with running(watched(inspect=True), roots.variables) as driver:
        with pytest.raises(ToolFailed, match="CERTIFICATE_VERIFY_FAILED"):
            await driver.call("fetch", **pinned)
        assert (await driver.call("fetch", **pinned))[0] == 200
    assert sorted(driver.seen) == [FORWARDED, REFUSED]
    async with running(watched(inspect=True), roots.variables) as driver:
        assert (await driver.call("fetch", **pinned))[0] == 200
        assert (await driver.call("fetch", url=tls_site.url))[0] == 200
    assert all(each.note.startswith("Host seen, contents unread") for each in driver.contacts)


async def test_a_node_client_with_its_own_roots_works_from_its_second_run(tls_site, roots):
    options = f"{{ca: require('fs').readFileSync('{roots.path}')}}"
    code = f"require('https').get('{tls_site.url}', {options}, () => process.exit(0))"
    for status in (1, 0):
        async with running(watched(["node", "-e", code], inspect=True)) as driver:
            assert await driver.process.wait() == status
        assert driver.contacts[0].note.startswith("Host seen, contents unread")


async def test_a_server_starts_before_its_authority_exists_and_still_reads_it(monkeypatch):
    started, make = threading.Event(), trustme.CA
    monkeypatch.setattr(trustme, "CA", lambda **named: started.wait(60) and make(**named))
    command = ["sh", "-c", 'echo up; exec head -n 1 "$SSL_CERT_FILE"']
    async with running(watched(command, inspect=True)) as driver:
        assert await driver.process.stdout.readline() == b"up\n"
        await asyncio.sleep(0.1)
        started.set()
        assert await driver.process.stdout.read() == b"-----BEGIN CERTIFICATE-----\n"


async def test_a_host_header_for_an_unlisted_host_is_refused(site, tls_site, roots):
    async with running(watched(inspect=True), roots.variables) as driver:
        for url in (site.url, tls_site.url):
            assert (await driver.call("fetch", url=url, headers={"Host": "other.test"}))[0] == 403
    assert not site.requests + tls_site.requests
    assert "asked for other.test" in driver.contacts[0].note


async def test_a_tls_greeting_for_an_unlisted_host_is_refused(tls_site, roots):
    code = (
        f"import socket, ssl; plain = socket.create_connection(('127.0.0.1', {tls_site.port}));"
        "ssl.create_default_context().wrap_socket(plain, server_hostname='localhost')"
    )
    async with running(watched([sys.executable, "-c", code]), roots.variables) as driver:
        assert await driver.process.wait() == 1
    assert driver.seen == [REFUSED]
    assert "asked for localhost" in driver.contacts[0].note


async def test_replies_stream(site):
    code = f"import urllib.request as u; r = u.urlopen('{site.url}/stream'); print(r.read(5)); "
    command = [sys.executable, "-uc", code + "print(r.read())"]
    async with running(watched(command, inspect=True)) as driver:
        assert await driver.process.stdout.readline() == b"b'first'\n"
        site.go_on.set()
        assert await driver.process.stdout.readline() == b"b'second'\n"


@pytest.mark.parametrize(
    ("request_", "reply", "body"),
    [
        ("Transfer-Encoding: chunked\r\n\r\n2\r\nab\r\n1\r\nc\r\n0\r\n\r\n", '{"got": 3}', "abc"),
        ("Expect: 100-continue\r\nContent-Length: 2\r\n\r\nab", '{"got": 2}', "ab"),
        ("Content-Length: many\r\n\r\n", "could not be read", ""),
        ("Content-Length: 11\r\n\r\nhello world", "over the limit", ""),
    ],
)
async def test_odd_requests(site, monkeypatch, request_, reply, body):
    monkeypatch.setattr("porthole.confine.proxy.relay.MOST_BODY", 10)
    text = f"POST / HTTP/1.1\r\nHost: 127.0.0.1\r\n{request_}"
    async with running(watched(inspect=True)) as driver:
        assert reply in await driver.call("tcp", port=site.port, text=text)
    assert [(each.outcome, each.body) for each in driver.contacts] == [
        ("forwarded" if body else "refused", body)
    ]
    assert len(site.requests) == bool(body)


async def test_other_protocols_pass_and_are_marked_unread(site):
    upgrade = "GET /upgrade HTTP/1.1\r\nHost: 127.0.0.1\r\nUpgrade: echo\r\n\r\nhello"
    async with running(watched(inspect=True)) as driver:
        assert (await driver.call("tcp", port=site.port, text=upgrade)).endswith("\r\n\r\nHELLO")
        assert "400" in await driver.call("tcp", port=site.port, text="not http\r\n")
    assert driver.seen == [FORWARDED, FORWARDED]
    assert all("unread" in each.note for each in driver.contacts)


async def test_a_server_can_still_talk_to_itself(machine):
    code = "import socket as s; o = s.create_server(('', 0)); s.create_connection(o.getsockname())"
    async with running(watched([sys.executable, "-c", code + "; o.accept()"], hosts=[])) as driver:
        assert await driver.process.wait() == 0
    assert driver.contacts == []


async def test_many_requests_at_once(machine, tls_site, roots):
    code = (
        "import concurrent.futures as f, urllib.request as u;"
        "o = u.build_opener(u.ProxyHandler({}));"
        f"list(f.ThreadPoolExecutor(8).map(o.open, ['{tls_site.url}/%d' % n for n in range(16)]))"
    )
    server = watched([sys.executable, "-c", code], inspect=True)
    async with running(server, roots.variables) as driver:
        assert await driver.process.wait() == 0
    assert len({each.url for each in driver.contacts}) == len(tls_site.requests) == 16


@pytest.mark.parametrize("inspect", [False, True])
async def test_the_users_own_proxy_is_used(site, roots, inspect):
    with Site(tunnel_tls=roots.context("localhost")) as proxy:
        address = f"http://me:p%40ss@127.0.0.1:{proxy.port}"
        variables = {"HTTPS_PROXY": address, "http_proxy": address, "NO_PROXY": "127.0.0.1"}
        server = watched(hosts=["localhost", "127.0.0.1"], inspect=inspect)
        async with running(server, variables | roots.variables) as driver:
            for url in ("http://localhost:9/plain", "https://localhost:9/secure", site.url):
                assert (await driver.call("fetch", url=url))[0] == 200
            assert "p%40ss" not in json.dumps(await driver.call("environment"))
    assert proxy.paths == ["http://localhost:9/plain", "localhost:9", "/secure"]
    login = "Basic " + base64.b64encode(b"me:p@ss").decode()
    assert [each[1]["Proxy-Authorization"] for each in proxy.requests] == [login, login, None]
    assert site.paths == ["/"]


@pytest.mark.parametrize(("scheme", "words"), [("http", "407"), ("socks5", "not an http://")])
async def test_a_proxy_that_cannot_be_used_is_not_bypassed(site, tls_site, roots, scheme, words):
    variables = {"ALL_PROXY": f"{scheme}://127.0.0.1:{site.port}", **roots.variables}
    async with running(watched(inspect=True), variables) as driver:
        assert (await driver.call("fetch", url=tls_site.url))[0] == 502
    assert words in driver.contacts[0].note
    assert not tls_site.requests


@pytest.mark.parametrize("network", ["open", "sealed", "watched"])
@pytest.mark.parametrize("command", [WAYS_OUT, NODE_FETCH], ids=["python", "node"])
async def test_a_rehearsal_reads_everything_and_sends_nothing(site, tls_site, command, network):
    server = entry(network, watched(command).command, hosts=["127.0.0.1"])
    urls = [f"{site.url}/a", f"{tls_site.url}/b"]
    async with running(server, rehearsal=True) as driver:
        for url in urls:
            assert (await driver.call("fetch", url=url, body="AGR3"))[0] == 403
    found = [(each.outcome, each.url, each.body) for each in driver.contacts]
    assert found == [("rehearsed", url, "AGR3") for url in urls]
    assert not site.requests + tls_site.requests


async def test_a_rehearsal_changes_no_file(machine, tmp_path):
    home = tmp_path / "a,b: c"
    (home / ".cache").mkdir(parents=True)
    Path("notes").write_text("before")
    beside_the_tests = Path(__file__).with_name("written-in-a-rehearsal")
    async with running(entry(), {"HOME": str(home)}, rehearsal=True) as driver:
        assert await driver.call("read", path="notes") == "before"
        found = await driver.call("environment")
        usable = [found.get("TMPDIR", "/tmp"), found.get("XDG_CACHE_HOME", home / ".cache")]
        for folder in usable:
            assert await driver.call("write", path=f"{folder}/{tmp_path.name}", text="x") == "x"
        for path in ("notes", beside_the_tests):
            attempt = driver.call("write", path=str(path), text="after")
            [result] = await asyncio.gather(attempt, return_exceptions=True)
            # An overlay refuses with EOVERFLOW below a folder that another user owns.
            assert result == "after" or any(
                os.strerror(code) in str(result)
                for code in (errno.EROFS, errno.EOVERFLOW, errno.EACCES)
            )
        attempt = driver.call("change", operation="chmod", paths=["notes", 0])
        await asyncio.gather(attempt, return_exceptions=True)
    assert Path("notes").read_text() == "before"
    assert Path("notes").stat().st_mode & 0o400
    assert not beside_the_tests.exists()
    assert not any(Path(folder, tmp_path.name).is_file() for folder in usable)


async def test_a_host_that_cannot_be_reached_gets_a_plain_reason():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        async with running(watched(inspect=True)) as driver:
            await driver.call("fetch", url=f"http://127.0.0.1:{closed.getsockname()[1]}/")
    assert driver.contacts[0].note == "Nothing was sent: connection refused."
