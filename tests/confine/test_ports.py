"""A confined server's own port, and what it is told when a connection is denied."""

import asyncio
import shutil
import socket
import sys
import time
from pathlib import Path

import httpx2
import pytest

from porthole.config.settings import Config
from porthole.confine.launch import enforceable
from porthole.errors import Unreachable
from tests.confine.driving import ToolFailed, entry, running
from tests.confine.listeners import Listener

pytestmark = pytest.mark.usefixtures("machine")


@pytest.mark.parametrize(
    ("network", "address"), [("sealed", "127.0.0.1"), ("watched", "0.0.0.0"), ("open", "127.0.0.1")]
)
async def test_only_porthole_reaches_the_port_of_a_confined_server(network, address):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    Path("page").write_text("x" * 300_000)
    command = [sys.executable, "-ISm", "http.server", "--bind", address, str(port)]
    async with running(entry(network, command, url=f"http://127.0.0.1:{port}")) as driver:
        await driver.process.listening()
        transport = httpx2.AsyncHTTPTransport(uds=driver.process.socket_path)
        async with httpx2.AsyncClient(transport=transport) as client:
            pages = [client.get(f"http://127.0.0.1:{port}/page") for _ in range(3)]
            assert [len(page.text) for page in await asyncio.gather(*pages)] == [300_000] * 3
        with socket.socket() as stranger:
            stranger.settimeout(5 if network == "open" else 0.1)
            assert (stranger.connect_ex(("127.0.0.1", port)) == 0) == (network == "open")


async def test_a_port_that_is_reached_directly_must_be_the_servers_own(site):
    """As on macOS, where a confined server has no network of its own."""
    if not shutil.which("lsof"):
        pytest.skip("needs lsof")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    serve = [sys.executable, "-ISm", "http.server", "--bind", "127.0.0.1", str(port)]
    async with running(entry("open", serve, url=f"http://127.0.0.1:{port}")) as driver:
        driver.process._plan.reach = "sealed"
        await driver.process.listening()
    async with running(entry("sealed", ["sleep", "60"], url=site.url)) as driver:
        driver.process.socket_path = None
        with pytest.raises(Unreachable, match=f"Another program listens on port {site.port}"):
            await driver.process.listening()
    assert not site.requests


async def test_a_server_that_ends_before_it_listens_is_not_waited_for():
    async with running(entry("sealed", ["true"], url="http://127.0.0.1:9")) as driver:
        with pytest.raises(ConnectionError):
            await driver.process.listening()


async def test_each_denied_connection_comes_with_the_line_that_allows_it(site, tmp_path_factory):
    async def explanation(driver, tool, **arguments):
        began = time.time()
        with pytest.raises(ToolFailed):
            await driver.call(tool, text="x", **arguments)
        return driver.process.explain("", began)

    database = Listener(socket.AF_UNIX, socket.SOCK_STREAM, f"{tmp_path_factory.mktemp('s')}/db")
    async with running(entry("sealed")) as driver:
        assert await explanation(driver, "send", host="127.0.0.1", port=site.port) == (
            f"It was denied a connection to 127.0.0.1:{site.port}, since it is sealed. To allow "
            'that, set network = "watched" and hosts = ["127.0.0.1"] in its entry.'
        )
        said = await explanation(driver, "unix", path=database.address)
        assert said.startswith(f"It was denied the Unix socket {database.address},")
    async with running(entry("watched", hosts=["lab.test"])) as driver:
        assert (await driver.call("fetch", url=site.url))[0] == 403
        assert 'set hosts = ["lab.test", "127.0.0.1"]' in driver.process.explain("")


async def test_a_full_backlog_of_its_own_holds_up_only_that_client():
    code = """if True:
        import socket, tempfile, threading
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(tempfile.mkdtemp() + "/own")
        listener.listen(1)
        connect = lambda: socket.socket(socket.AF_UNIX).connect(listener.getsockname())
        for _ in range(6):
            threading.Thread(target=connect).start()
        threading.Event().wait(0.1)
        open("still-served", "w")
        listener.settimeout(30)
        for _ in range(6):
            listener.accept()"""
    async with running(entry("sealed", [sys.executable, "-ISc", code])) as driver:
        assert await driver.process.wait() == 0
        assert await driver.process.stderr.read() == b""


async def test_a_probe_that_ends_before_its_port_is_opened_keeps_its_label():
    async def keep_the_loop_busy():
        while True:
            time.sleep(0.1)
            await asyncio.sleep(0)

    busy = asyncio.create_task(keep_the_loop_busy())
    found = await enforceable(entry("sealed", url="http://127.0.0.1:9/mcp"), Config())
    busy.cancel()
    assert found.reach == "sealed"
