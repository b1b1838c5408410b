"""What confinement adds to a server's start, to each of its requests, and to reading files."""

import asyncio
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from porthole.config.settings import Config
from porthole.confine.launch import enforceable
from tests.benchmarks.rows import Row, median_seconds
from tests.confine.driving import entry, running
from tests.confine.listeners import Site
from tests.confine.machines import stock_ubuntu

RUNS = 15
FILES = 2000
READER = f"""
import sys, time
for _ in sys.stdin:
    began = time.perf_counter()
    for number in range({FILES}):
        with open(f"data/{{number}}", "rb") as file:
            file.read()
    print(time.perf_counter() - began, flush=True)
"""


def bare_start() -> None:
    subprocess.run(["cat"], input=b"\n", capture_output=True, check=True)


async def start_seconds(server) -> float:
    """Median seconds until the server's first answer."""
    times = []
    for _ in range(RUNS):
        began = time.perf_counter()
        async with running(server) as driver:
            driver.process.stdin.write(b"\n")
            await driver.process.stdout.readline()
            times.append(time.perf_counter() - began)
    return statistics.median(times)


async def request_seconds(server, url: str, size: int) -> float:
    times = []
    async with running(server) as driver:
        for _ in range(RUNS):
            began = time.perf_counter()
            await driver.call("fetch", url=url, body="x" * size)
            times.append(time.perf_counter() - began)
    return statistics.median(times)


def private(folder: str) -> tuple[str]:
    return (str(Path(folder).absolute()),)


async def reading_ratio(network="sealed", **settings) -> float:
    """The two servers take turns, so that the machine's load falls on both."""
    command = [sys.executable, "-ISc", READER]
    times = [], []
    async with (
        running(entry(network, command, **settings)) as confined,
        running(entry("open", command)) as free,
    ):
        for _ in range(7):
            for driver, seconds in zip((confined, free), times, strict=True):
                driver.process.stdin.write(b"\n")
                seconds.append(float(await driver.process.stdout.readline()))
    return min(times[0]) / min(times[1])


async def rows(machine: str) -> list[Row]:
    if (await enforceable(entry("watched"), Config())).reach != "watched":
        return []
    floor, found = median_seconds(bare_start, RUNS), []
    for name, server in {
        "open": entry("open", ["cat"]),
        "sealed": entry("sealed", ["cat"]),
        "sealed, with listed files": entry("sealed", ["cat"], read=["data"]),
        "watched and inspected": entry("watched", ["cat"], inspect=True),
        "open, beside a private file": entry("open", ["cat"], hidden=private("small")),
        "open, beside 100,000 private files": entry("open", ["cat"], hidden=private("large")),
    }.items():
        added = await start_seconds(server) - floor
        detail = f"over a bare start of {floor * 1000:.1f} ms"
        found.append(Row(f"added to a start: {name}, {machine}", added * 1000, "ms", 30, detail))
    inspected = entry("watched", hosts=["127.0.0.1"], inspect=True)
    with Site() as site:
        for size, name, limit in ((100, "100 B", 2), (10_000_000, "10 MB", None)):
            direct = await request_seconds(entry(), site.url, size)
            added = await request_seconds(inspected, site.url, size) - direct
            work = f"added to a request of {name}: inspected, {machine}"
            found.append(Row(work, added * 1000, "ms", limit, f"over {direct * 1000:.1f} ms"))
    work = f"reading {FILES:,} files of 20 kB"
    found.append(Row(f"{work}: sealed against open, {machine}", await reading_ratio(), "×", 1.15))
    ratio = await reading_ratio("open", hidden=private("small"))
    found.append(Row(f"{work}: beside private data, {machine}", ratio, "×"))
    Path(".env").touch()
    found.append(Row(f"{work}: beside a hidden .env, {machine}", await reading_ratio(), "×"))
    Path(".env").unlink()
    return found


def measure() -> list[Row]:
    # Not in /tmp: with hidden files there, each open() is supervised where namespaces are off.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as home, pytest.MonkeyPatch.context() as patch:
        for folder in (".ssh", ".aws", ".cache", "project/.git/hooks", "project/data"):
            Path(home, folder).mkdir(parents=True)
        for number in range(FILES):
            Path(home, f"project/data/{number}").write_bytes(os.urandom(20_000))
        for folder, count in (("small", 1), ("large", 100_000)):
            Path(home, "project", folder).mkdir()
            for number in range(count):
                Path(home, f"project/{folder}/{number}").touch()
        patch.setenv("HOME", home)
        patch.setenv("PORTHOLE_HOME", f"{home}/.porthole")
        patch.chdir(f"{home}/project")
        found = asyncio.run(rows("with namespaces"))
        stock_ubuntu(patch)
        return found + asyncio.run(rows("without"))
