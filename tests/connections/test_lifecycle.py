"""Starting, failing, stopping and starting again."""

import asyncio
import os
import random
import signal
import socket
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from porthole.config.settings import ServerConfig
from porthole.connections.limits import Timers
from porthole.errors import MissingInput, Unreachable, UsageError
from porthole.events import CatalogChanged, ServerChanged
from porthole.models.servers import Reach, Status
from tests.connections.harness import Watched, starts, unruly, until
from tests.support.machine import needs_namespaces
from tests.support.workspaces import python_server


@pytest.mark.parametrize("stream", ["stderr", "stdout"])
async def test_a_failed_start_has_its_status_and_last_lines(start, stream):
    odd = start(unruly("--before", f"print('token missing', file=sys.{stream}); sys.exit(1)"))
    with pytest.raises(Unreachable) as caught:
        await odd.ready()
    assert str(caught.value) == "odd exited with status 1. Its last lines:\n  token missing"
    assert (odd.state.status, odd.state.error) == (Status.FAILED, str(caught.value))
    assert odd.state.reach is Reach.OPEN


@pytest.mark.parametrize(
    ("death", "cause"),
    [
        ("os._exit(3)", "exited with status 3"),
        ("os.kill(os.getpid(), 9)", "was killed by SIGKILL"),
        ('write(b\'{"jsonrpc": "2.0", "res\'); os._exit(0)', "exited with status 0"),
        ("os.system('sleep 600 &'); os._exit(4)", "exited with status 4"),
    ],
)
async def test_a_death_fails_every_call_and_a_restart_mends_it(connect, death, cause):
    odd = await connect(unruly())
    calls = [odd.run("pass"), odd.run(f"os.write(2, b'out of memory'); {death}")]
    for error in await asyncio.gather(*calls, return_exceptions=True):
        assert isinstance(error, Unreachable)
        assert str(error).startswith(f"odd {cause}. Its last lines:\n  out of memory\n")
        assert "Restart" in str(error)
    assert odd.state.status is Status.FAILED
    assert odd.tool_names() == ["run"]
    await odd.restart()
    assert await odd.run("result = 1") == 1
    assert odd.sent().count("tools/call") == 3
    assert "out of memory" in odd.logged("stderr")


async def test_a_reply_just_before_an_exit_arrives(connect):
    odd = await connect(unruly())
    result = await odd.call("run", code="send(id=id, result={'n': 'x' * 900_000}); os._exit(0)")
    assert len(result["n"]) == 900_000
    await until(lambda: odd.state.status is Status.FAILED)


async def test_each_server_has_its_own_time_limit(start):
    mute = start(unruly("--sleep", 600, start_timeout=0.3))
    late = start(unruly("--before", "while not os.path.exists('go'): time.sleep(0.01)"))
    instant = start(python_server("instant", "instant.py"))
    assert await instant.text("echo", text="hi") == "hi"
    with pytest.raises(Unreachable, match=r"odd was not ready after 0.3 s.*start_timeout"):
        await mute.ready()
    assert late.state.status is Status.STARTING
    os.mkdir("go")  # noqa: PTH102
    await late.ready()


async def test_servers_come_and_go_in_any_order(connect):
    tasks = len(asyncio.all_tasks())
    a, b = await connect(unruly()), await connect(unruly("--era", "new"))
    await asyncio.create_task(a.stop())
    assert await b.run("result = 1") == 1
    with pytest.raises(Unreachable, match="odd is not running"):
        await a.run("result = 1")
    a.start()
    a.start()
    assert await a.run("result = 2") == 2
    before = time.process_time()
    await asyncio.sleep(0.3)
    assert time.process_time() - before < 0.15
    await asyncio.gather(a.stop(), b.stop(), b.stop())
    assert (len(starts()), a.state.status) == (3, Status.OFF)
    assert not any(map(psutil.pid_exists, starts()))
    await until(lambda: len(asyncio.all_tasks()) <= tasks)


async def test_stopping_ends_waiting_calls_and_waiting_starts(start, connect):
    running, starting = await connect(unruly()), start(unruly("--sleep", 600))
    waiting = asyncio.gather(running.run("pass"), starting.ready(), return_exceptions=True)
    await until(lambda: "tools/call" in running.sent())
    await asyncio.gather(running.stop(), starting.stop())
    call, ready = await waiting
    assert str(call).startswith("odd was stopped.")
    assert str(ready) == "odd is not running."


async def test_overlapping_restarts_leave_one_process(connect):
    odd = await connect(unruly())
    await asyncio.gather(odd.restart(), odd.stop(), odd.restart(), odd.restart())
    pid = await odd.run("result = os.getpid()")
    assert [each for each in starts() if psutil.pid_exists(each)] == [pid]


@pytest.mark.parametrize(
    ("settings", "kind", "said"),
    [
        ({"command": ["no-such-program"]}, Unreachable, "no-such-program"),
        ({"command": ["true", "${NOT_SET_ANYWHERE}"]}, UsageError, "NOT_SET_ANYWHERE"),
        ({"command": ["true", "${input:key}"]}, MissingInput, '"key"'),
        ({"problem": "It has no command."}, UsageError, "It has no command."),
    ],
)
async def test_a_bad_entry_fails_with_its_own_error(start, settings, kind, said):
    bad = start(ServerConfig("bad", **settings))
    with pytest.raises(kind, match=said):
        await bad.ready()
    assert isinstance(bad.failure, kind)
    assert bad.state.reach in (Reach.OPEN, Reach.REMOTE)


async def test_a_failure_while_a_failure_is_handled_still_ends_the_wait(start, monkeypatch):
    async def broken(self):
        raise RuntimeError("The probe broke.")

    monkeypatch.setattr(Watched, "probe", broken)
    with pytest.raises(Unreachable, match="The probe broke"):
        await start(ServerConfig("bad", problem="It has no command.")).ready()


async def test_the_stored_catalog_stands_in_and_its_changes_are_told(start, connect):
    def tools(**descriptions):
        schema = {"inputSchema": {"type": "object"}}
        listed = [{"name": n, "description": d, **schema} for n, d in descriptions.items()]
        return unruly(answers={"tools/list": {"tools": listed}})

    first = await connect(tools(kept="", edited="", gone=""))
    assert not first.events(CatalogChanged)
    later = start(tools(kept="", edited="!", new=""), known=first.state.catalog)
    assert (later.tool_names(), later.state.live) == (["kept", "edited", "gone"], False)
    await later.ready()
    assert later.state.live
    change = CatalogChanged("odd", ["tool new"], ["tool gone"], ["tool edited"])
    assert later.events(CatalogChanged) == [change]


async def test_a_probe_starts_nothing():
    remote = Watched(ServerConfig("lab", url="https://mcp.example.invalid/mcp"))
    await remote.probe()
    assert (remote.state.reach, remote.state.status) == (Reach.REMOTE, Status.OFF)
    assert len(remote.events(ServerChanged)) == 1


async def kill_once(chance):
    """Kill or stop a server at some moment of its start or of its calls."""
    odd = Watched(unruly("--era", chance.choice(["old", "new"])))
    odd.start()

    async def work():
        while True:
            assert len(await odd.run("result = 'x' * 300_000")) == 300_000

    working = asyncio.create_task(work())
    await asyncio.sleep(chance.uniform(0, 0.3))
    if chance.random() < 0.25:
        await odd.stop()
    async with asyncio.timeout(60):
        while not working.done():
            for child in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    if any("unruly.py" in part for part in child.cmdline()):
                        child.send_signal(signal.SIGKILL)
            await asyncio.wait([working], timeout=0.05)
        assert isinstance(working.exception(), Unreachable)
        assert str(working.exception()).startswith("odd ")
        await odd.stop()


@pytest.mark.parametrize("rounds", [8, pytest.param(200, marks=pytest.mark.slow)])
@pytest.mark.timeout(900)
async def test_killing_at_random_moments_leaves_nothing(rounds):
    chance, me = random.Random(5), psutil.Process()
    await kill_once(chance)
    children, files, tasks = set(me.children()), me.num_fds(), len(asyncio.all_tasks())
    for _ in range(rounds):
        await kill_once(chance)
    await until(lambda: me.num_fds() <= files and len(asyncio.all_tasks()) <= tasks)
    assert set(me.children()) <= children
    assert not any(map(psutil.pid_exists, starts()))


async def test_a_call_after_a_failed_start_gets_a_new_start(start):
    Path("fault").write_text("raise SystemExit('a typo')")
    odd = start(unruly("--before", "exec(open('fault').read())", protocol="legacy"))
    with pytest.raises(Unreachable, match="a typo"):
        await odd.ready(afresh=True)
    Path("fault").write_text("")
    await odd.ready(afresh=True)
    assert (await odd.run("result = 1"), odd.peer.starts) == (1, [Reach.OPEN] * 2)


async def test_a_failure_quotes_only_the_lines_since_its_call_began(connect):
    odd = await connect(unruly())
    await odd.run("result = print('an earlier traceback', file=sys.stderr, flush=True)")
    await until(lambda: odd.logged("stderr"))
    began = time.time()
    assert await odd.stderr_since(began) == ""
    with pytest.raises(Unreachable) as caught:
        await odd.run("print('its own line', file=sys.stderr, flush=True); os._exit(3)")
    assert "status 3. Its last lines:\n  its own line\nThe call may" in str(caught.value)
    assert await odd.stderr_since(began) == "its own line"
    with pytest.raises(Unreachable, match="status 3"):
        await odd.ready(afresh=True)


def speaking_http(*options, **settings):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    url = f"http://127.0.0.1:{port}/mcp"
    return python_server("whole", "sdk_server.py", *options, str(port), url=url, **settings)


@pytest.mark.parametrize("network", ["open", pytest.param("sealed", marks=needs_namespaces)])
async def test_a_program_may_speak_http_and_its_end_is_noticed(connect, network):
    whole = await connect(speaking_http("http", network=network))
    assert (whole.state.reach, whole.state.catalog.transport) == (network, "http")
    assert await whole.text("echo", text="hi") == "hi"
    working = asyncio.Event()
    call = asyncio.create_task(
        whole.call("work", steps=1, pause=60, on_progress=lambda *_: working.set())
    )
    await working.wait()
    for child in psutil.Process().children(recursive=True):
        if whole.server.command[1:] == child.cmdline()[1:]:
            child.kill()
    with pytest.raises(Unreachable, match=r"(?s)whole was killed by SIGKILL.*Restart the server"):
        await call
    assert whole.state.status is Status.FAILED


async def test_a_program_that_ends_before_it_listens_shows_its_last_lines(connect):
    with pytest.raises(Unreachable, match=r"(?s)status 1\. ValueError.*Its last lines:"):
        await connect(speaking_http("http", "one too many"))


async def test_timers_stand_still_for_a_person_and_then_go_on():
    timers = Timers()
    with pytest.raises(LookupError):
        async with timers.limit(0.05, LookupError):
            answer = await timers.held(asyncio.sleep(0.1, "yes"))
            while True:
                # A server's stream of requests to other hosts does not keep its start alive.
                await timers.held(asyncio.sleep(0))
                await asyncio.sleep(0.01)
    assert answer == "yes"


async def test_nodes_own_frames_do_not_hide_the_cause_of_a_failed_start(connect):
    said = "SyntaxError: oops\n" + "    at load (node:internal/x:1:2)\n" * 12 + "\nNode.js v24.1.0"
    with pytest.raises(Unreachable, match=r"status 1\. SyntaxError: oops\. Its last lines:"):
        await connect(unruly("--before", f"sys.exit({said!r})"))


async def test_a_traceback_that_rich_has_padded_is_kept_whole_and_narrow(connect):
    odd = await connect(unruly())
    lines = ["ZeroDivisionError", *["in run"] * 100]
    said = "\n".join(f"{'':29}{line:51}" for line in lines) + "\n    plain = indented"
    await odd.run(f"result = print({said!r}, file=sys.stderr, flush=True)")
    await until(lambda: len(odd.logged("stderr")) > len(lines))
    assert (await odd.stderr_since(0)).splitlines() == [*lines, "    plain = indented"]
