"""No process of a server outlives it, however the server or Porthole ends."""

import asyncio
import os
import random
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from tests.confine.driving import entry, running

# A wrapper, its child and an orphan in a session of its own. None heeds end of input or SIGTERM.
STUBBORN = "trap '' TERM HUP; (setsid sleep 600 & echo $!); sleep 600 & echo $! $$; wait"
HOST = """
import asyncio, sys
from tests.confine.driving import entry, running
async def main():
    async with running(entry("sealed", ["sh", "-c", sys.argv[1]])) as driver:
        while True:
            print((await driver.process.stdout.readline()).decode(), end="", flush=True)
asyncio.run(main())
"""


def processes(*lines):
    return [psutil.Process(int(pid)) for pid in b" ".join(lines).split()]


async def assert_all_end(tree):
    def lives(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    async with asyncio.timeout(30):
        while any(map(lives, tree)):
            await asyncio.sleep(0.02)


async def test_a_stop_ends_the_whole_tree(linux):
    async with running(entry("open", ["sh", "-c", STUBBORN])) as driver:
        read = driver.process.stdout.readline
        tree = processes(await read(), await read())
        assert tree[2].pid == driver.process.pid
    assert not any(process.is_running() for process in tree)
    assert await driver.process.wait() == -signal.SIGKILL


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGHUP])
async def test_the_tree_ends_when_porthole_dies(linux, tmp_path, ending):
    with subprocess.Popen(
        [sys.executable, "-c", HOST, STUBBORN],
        stdout=subprocess.PIPE,
        cwd=Path(__file__).parents[2],
        env={**os.environ, "TMPDIR": str(tmp_path)},
        start_new_session=True,
    ) as host:
        tree = processes(host.stdout.readline(), host.stdout.readline())
        tree.append(tree[2].parent())
        # To the whole group, as a closing terminal does.
        os.killpg(host.pid, ending)
    await assert_all_end(tree)
    assert not list(tmp_path.iterdir())


async def test_children_end_when_the_server_exits_by_itself(linux):
    leaves_a_child = "setsid sleep 600 & echo $!; read line; echo last words >&2; exit 7"
    async with running(entry("sealed", ["sh", "-c", leaves_a_child])) as driver:
        [child] = processes(await driver.process.stdout.readline())
        driver.process.stdin.write(b"\n")
        assert await driver.process.wait() == 7
    assert not child.is_running()
    assert await driver.process.stderr.read() == b"last words\n"


async def test_a_server_that_exits_at_end_of_input_gets_no_signal():
    async with running(entry("open", ["sh", "-c", "cat; exit 3"])) as driver:
        pass
    assert await driver.process.wait() == 3


async def test_a_killed_supervisor_takes_its_server_along():
    async with running(entry("sealed", ["sh", "-c", "sleep 600 & echo $! $$; wait"])) as driver:
        tree = processes(await driver.process.stdout.readline())
        tree[1].parent().kill()
        assert await driver.process.wait() == -signal.SIGKILL
    await assert_all_end(tree)


async def test_full_pipes_do_not_hold_up_a_stop():
    async with running(entry("open", ["yes"])) as driver:
        driver.process.stdin.write(bytes(5_000_000))
    assert await driver.process.wait() == -signal.SIGTERM


async def test_starts_that_end_or_are_cancelled_leave_nothing(namespaces, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    me = psutil.Process()
    children, descriptors = set(me.children(recursive=True)), me.num_fds()

    async def use(network):
        async with running(entry(network, ["cat"], inspect=True)):
            pass

    for network in ("open", "sealed", "watched"):
        for steps in (1, 2, 4, 8, 50):
            task = asyncio.create_task(use(network))
            for _ in range(steps):
                await asyncio.sleep(0)
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
        await use(network)
    async with asyncio.timeout(30):
        while me.num_fds() > descriptors or set(me.children(recursive=True)) - children:
            await asyncio.sleep(0.02)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
async def test_kills_at_random_moments_leave_no_process(namespaces):
    chance = random.Random(5)
    mark = f"600.{os.getpid()}"
    forking = f"while :; do (setsid sleep {mark} &); sleep 0.002; done"
    for _ in range(200):
        network = chance.choice(["open", "sealed", "watched"])
        async with running(entry(network, ["sh", "-c", forking])) as driver:
            await asyncio.sleep(chance.random() / 50)
            os.kill(driver.process.pid, signal.SIGKILL)
            assert await driver.process.wait() == -signal.SIGKILL
    left = [each for each in psutil.process_iter(["cmdline"]) if mark in str(each.info["cmdline"])]
    assert left == []
