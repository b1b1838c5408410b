"""What confinement adds to a server's start, to its stop, and to each of its requests."""

import asyncio
import statistics
import subprocess
import time

from porthole.confine.launch import attainable
from tests.benchmarks.rows import Row, median_seconds
from tests.confine.driving import entry, running
from tests.confine.listeners import Site

RUNS = 15


def bare_start() -> None:
    subprocess.run(["cat"], input=b"\n", capture_output=True, check=True)


async def start_and_stop(server) -> tuple[float, float]:
    """Median seconds until the server's first answer, and for its stop."""
    starts, stops = [], []
    for _ in range(RUNS):
        began = time.perf_counter()
        async with running(server) as driver:
            driver.process.stdin.write(b"\n")
            await driver.process.stdout.readline()
            answered = time.perf_counter()
        starts.append(answered - began)
        stops.append(time.perf_counter() - answered)
    return statistics.median(starts), statistics.median(stops)


async def request_seconds(server, url: str, size: int) -> float:
    times = []
    async with running(server) as driver:
        for _ in range(RUNS):
            began = time.perf_counter()
            await driver.call("fetch", url=url, body="x" * size)
            times.append(time.perf_counter() - began)
    return statistics.median(times)


async def rows() -> list[Row]:
    floor = median_seconds(bare_start, RUNS)
    found = []
    for network, inspect in (("open", 0), ("sealed", 0), ("watched", 0), ("watched", 1)):
        server = entry(network, ["cat"], inspect=bool(inspect))
        if (await attainable(server))[0] != network:
            return found
        start, stop = await start_and_stop(server)
        work = f"added to a start: {network}{', inspected' if inspect else ''}"
        detail = f"over a bare start of {floor * 1000:.1f} ms; the stop takes {stop * 1000:.1f} ms"
        found.append(Row(work, (start - floor) * 1000, "ms", 50, detail))
    inspected = entry("watched", hosts=["127.0.0.1"], inspect=True)
    with Site() as site:
        for size, name in ((100, "100 B"), (1_000_000, "1 MB"), (10_000_000, "10 MB")):
            direct = await request_seconds(entry(), site.url, size)
            proxied = await request_seconds(inspected, site.url, size)
            detail = f"{proxied * 1000:.1f} ms against {direct * 1000:.1f} ms"
            work = f"a call that posts {name}, inspected against open"
            found.append(Row(work, proxied / direct, "×", detail=detail))
    return found


def measure() -> list[Row]:
    return asyncio.run(rows())
