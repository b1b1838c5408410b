"""The screen, a gateway, `up` and scripts on one store, with timeouts, kills, resizes and forgets.

Run it with --slow. PORTHOLE_SOAK_CALLS sets another number of calls than 10,000.
"""

import asyncio
import fcntl
import json
import os
import random
import signal
import struct
import subprocess
import termios
from contextlib import closing

import psutil
import pytest
from mcp import ClientSession, StdioServerParameters, stdio_client

from porthole.secrets import Secrets
from porthole.store.store import FILE_NAME, Store
from tests.support.commands import PORTHOLE, porthole, server_entry, write_config
from tests.support.terminal_screen import Terminal

CALLS = int(os.environ.get("PORTHOLE_SOAK_CALLS", 10_000))
ROUNDS = 20
# What a process may gain between the end of the fifth round and the end of the last.
ALLOWED = {"descriptors": 6, "threads": 6, "children": 0, "MiB": 40}


class Soak:
    def __init__(self, home, screen, gateway):
        self.home, self.screen, self.gateway = home, screen, gateway
        self.chance = random.Random(17)
        # The ids that a script showed as done, and the texts that the others did.
        self.ids, self.texts, self.forgotten = [], [], []

    def script(self, name, count):
        """A batch of private, open, failing and timed-out calls, on the servers of `up`."""
        calls = [{"server": "slow", "tool": "wait", "arguments": {"seconds": 0.3}}]
        for number in range(count):
            server, tool, arguments = self.chance.choice(
                [
                    ("lab", "echo", {"text": f"PT-{name}{number:05}"}),
                    ("lab", "big", {"size": self.chance.choice([100, 1000, 50_000])}),
                    ("web", "echo", {"text": f"script {name} query"}),
                    ("web", "fail", {}),
                ]
            )
            calls.append({"server": server, "tool": tool, "arguments": arguments})
        lines = "".join(json.dumps(call) + "\n" for call in calls[::-1])
        shown = porthole("call", "--batch", stdin=lines).stdout.splitlines()
        assert len(shown) == len(calls)
        self.keep(shown)

    def killed_script(self):
        (self.home / "many.jsonl").write_text('{"arguments": {"size": 5000}}\n' * 5000)
        with (self.home / "many.jsonl").open() as calls:
            command = [PORTHOLE, "call", "lab", "big", "--batch"]
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
            with subprocess.Popen(command, stdin=calls, text=True, **pipes) as process:
                shown = [process.stdout.readline() for _ in range(self.chance.randint(1, 5))]
                process.kill()
        self.keep(shown)

    def keep(self, lines):
        self.ids += [call["id"] for call in map(json.loads, lines) if call["state"] == "done"]

    def forget_one(self):
        id = self.ids.pop(self.chance.randrange(len(self.ids)))
        done = porthole("forget", id)
        assert done.returncode == 0, done.stderr
        self.forgotten.append(id)

    def on_screen(self, name, count):
        screen = self.screen
        for number in range(count):
            text = f"screen{name}x{number}x"
            screen.send(f"\x15{text}\n")
            # Once in the form, and once as the result.
            screen.until(lambda text=text: screen.text.count(text) >= 2 and "✓ done" in screen.text)
            self.texts.append(text)
        for size in ((self.chance.randint(10, 50), self.chance.randint(20, 200)), (40, 120)):
            fcntl.ioctl(screen.fd, termios.TIOCSWINSZ, struct.pack("HHHH", *size, 0, 0))
            screen.process.send_signal(signal.SIGWINCH)
            for _ in range(6):
                screen.read()
        screen.output, screen._fed = screen.output[screen._fed :], 0

    async def through_gateway(self, name, count):
        for number in range(count):
            text = f"gateway{name}x{number}x"
            result = await self.gateway.call_tool("web__echo", {"text": text})
            assert result.content[0].text == text
            self.texts.append(text)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(self.gateway.call_tool("web__wait", {"seconds": 0.3}), 0.05)

    async def round(self, name):
        count = CALLS // ROUNDS
        await asyncio.gather(
            asyncio.to_thread(self.script, name, count // 2),
            asyncio.to_thread(self.on_screen, name, count // 20),
            self.through_gateway(name, count - count // 2 - count // 20),
            asyncio.to_thread(self.killed_script),
            asyncio.to_thread(self.forget_one) if name else asyncio.sleep(0),
        )


def held_by(process):
    return {
        "descriptors": process.num_fds(),
        "threads": process.num_threads(),
        "children": len(process.children(recursive=True)),
        "MiB": process.memory_info().rss >> 20,
    }


@pytest.mark.slow
@pytest.mark.timeout(3600)
async def test_mixed_use_leaks_nothing_and_loses_nothing(home):
    web = server_entry("web", "instant.py", "--tag", "web")
    web += server_entry("slow", "instant.py", "--tag", "slow", more="timeout = 0.1")
    write_config(web + server_entry("lab", "instant.py", more="private = true"))
    serve = StdioServerParameters(
        command=PORTHOLE, args=["serve", "--allow", "*"], env=dict(os.environ)
    )
    background = psutil.Process(json.loads(porthole("up", "--json").stdout)["pid"])
    try:
        async with (
            stdio_client(serve, errlog=subprocess.DEVNULL) as streams,
            ClientSession(*streams) as gateway,
        ):
            await gateway.initialize()
            (served,) = [each for each in psutil.Process().children() if "serve" in each.cmdline()]
            with Terminal([PORTHOLE]) as screen:
                screen.sees("echo")
                screen.send("/echo\r")
                screen.sees("Say the text back.")
                soak = Soak(home, screen, gateway)
                processes = {
                    "up": background,
                    "gateway": served,
                    "screen": psutil.Process(screen.process.pid),
                }
                held = []
                for name in range(ROUNDS):
                    await soak.round(name)
                    await asyncio.sleep(0.5)
                    held.append({who: held_by(process) for who, process in processes.items()})
                screen.send("\x11")
                assert screen.exit_status() == 0
    finally:
        porthole("down")
    print(f"after round 5: {held[4]}\nat the end: {held[-1]}")
    for who in processes:
        for what, allowed in ALLOWED.items():
            assert held[-1][who][what] - held[4][who][what] <= allowed, (who, what)
    with closing(Store(home / "state" / FILE_NAME, Secrets())) as store:
        store.check()
        assert len(soak.ids) > CALLS // 4
        assert all(store.history.get(id).result for id in soak.ids)
        for text in soak.texts:
            assert [call.state for call in store.history.search(text)] == ["done"], text
            assert store.ledger.entries(text), text
        assert not any(store.history.search(id) for id in soak.forgotten)
