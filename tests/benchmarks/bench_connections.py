"""The connection layer alone, beside a bare SDK script: starts, long lists and large results."""

import asyncio
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

from tests.benchmarks.measuring import peak_mib
from tests.benchmarks.rows import Row, median_seconds
from tests.support.commands import porthole, server_entry, write_config
from tests.support.workspaces import SERVERS

ROOT = Path(__file__).parents[2]
INSTANT = str(SERVERS / "instant.py")
BARE = """
import asyncio, sys
from mcp import ClientSession, StdioServerParameters, stdio_client

async def main():
    server = StdioServerParameters(command=sys.executable, args=sys.argv[1:])
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()
        await session.call_tool("echo", {"text": "hi"})

asyncio.run(main())
"""
OURS = """
import asyncio, sys
from tests.connections.harness import Watched, python_server

async def main():
    connection = Watched(python_server("fx", "instant.py", *sys.argv[1:]))
    connection.start()
    assert await connection.text("echo", text="hi") == "hi"
    await connection.stop()

asyncio.run(main())
"""


def python(*arguments):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout


def seconds(*arguments, runs=3):
    return median_seconds(lambda: python("-c", *arguments), runs)


async def longest_stall(work):
    task, longest = asyncio.ensure_future(work), 0
    while not task.done():
        before = time.perf_counter()
        await asyncio.sleep(0.001)
        longest = max(longest, time.perf_counter() - before)
    task.result()
    return longest * 1000


async def warm():
    """Runs in a process of its own, so that the peak memory is its own."""
    from tests.connections.harness import Watched, python_server, unruly

    instant, odd = Watched(python_server("fx", "instant.py")), Watched(unruly())
    instant.start()
    await instant.ready()
    before = time.process_time()
    for _ in range(1000):
        await instant.call("echo", text="hi")
    figures = {"call": time.process_time() - before}
    text = [await longest_stall(instant.call("big", size=10_500_000)) for _ in range(3)]
    figures["text"] = statistics.median(text)
    figures["memory"] = peak_mib(os.getpid())
    odd.start()
    table = "result = [{'gene': f'G{n}', 'weight': n / 7, 'rank': n} for n in range(165_000)]"
    figures["table"] = statistics.median([await longest_stall(odd.run(table)) for _ in range(3)])
    await asyncio.gather(instant.stop(), odd.stop())
    print(json.dumps(figures))


def ten_servers():
    """`porthole list`, and the same ten processes started together with no client."""
    tags = [("--sleep", "1", "--tag", str(n)) for n in range(10)]
    file = write_config("".join(server_entry(f"s{tag[-1]}", "instant.py", *tag) for tag in tags))

    def listed():
        assert porthole("--config", file, "list").stdout.count(" ready ") == len(tags)

    def bare():
        commands = ([sys.executable, INSTANT, *tag] for tag in tags)
        for process in [subprocess.Popen(each, stdin=subprocess.DEVNULL) for each in commands]:
            process.wait()

    return median_seconds(listed, 3), median_seconds(bare, 3)


def measure() -> list[Row]:
    bare, cold = seconds(BARE, INSTANT, runs=5), seconds(OURS, runs=5)
    ten, floor = ten_servers()
    many = seconds(OURS, "--tools", 5000)
    figures = json.loads(python("-m", "tests.benchmarks.bench_connections"))
    return [
        Row("a cold call, to the bare SDK", cold / bare, "x", 1.15, f"{cold:.2f} s, {bare:.2f} s"),
        Row("ten servers of 1 s, to no client", ten / floor, "x", 1.1, f"{ten:.2f}, {floor:.2f} s"),
        Row("a cold call among 5,000 tools, to 5", many / cold, "x", None, f"{many:.2f} s"),
        Row("a warm call, processor time", figures["call"], "ms", 1),
        Row("10 MB of text, longest stall", figures["text"], "ms", 40),
        Row("10 MB of text, peak memory", figures["memory"], "MiB", 200),
        Row("10 MB of table rows, longest stall", figures["table"], "ms", 40),
    ]


if __name__ == "__main__":
    import contextlib
    import tempfile

    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        asyncio.run(warm())
