"""Each job, the clients that do it, and Porthole's targets as ratios to them."""

import math
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from subprocess import PIPE

from porthole.config.layers import user_file
from tests.benchmarks.bench_authors import tests
from tests.benchmarks.bench_screen import searching
from tests.benchmarks.measuring import Failed, Sample, Screen, new_home, peak_mib, run, take_turns
from tests.benchmarks.peers import clients
from tests.benchmarks.peers.clients import BARE, EMPTY, Absent, opening, set_scene
from tests.benchmarks.rows import Row
from tests.support.commands import PORTHOLE
from tests.support.workspaces import SERVERS

RUNS = 7
TEN_MB = 10_500_000
PEER = "the fastest peer"
ALONE = "the servers with no client"
SMALL_CALL = ("echo", "text", "marco", '"marco"')


def contest(work: str, works: dict, targets: dict[str, float], runs: int = RUNS) -> list[Row]:
    return rows_for(work, take_turns(works, runs), targets)


def rows_for(work: str, results: dict, targets: dict[str, float]) -> list[Row]:
    """Porthole's own time, with everyone's in the detail, then a ratio for each target."""
    ours = results["Porthole"]
    everyone = "; ".join(f"{name} {_outcome(result)}" for name, result in results.items())
    if isinstance(ours, Failed):
        return [Row(work, math.nan, "s", None, everyone)]
    finished = {name: result for name, result in results.items() if isinstance(result, Sample)}
    peers = [name for name in finished if not name.startswith(("Porthole", "the "))]
    fastest = min(peers, key=lambda name: finished[name].seconds, default=None)
    rows = [Row(f"**{work}**", ours.seconds, "s", None, everyone)]
    for target, limit in targets.items():
        name = fastest if target == PEER else target
        ratio = ours.seconds / finished[name].seconds if name in finished else math.nan
        detail = fastest if target == PEER and fastest else ""
        rows.append(Row(f"against {target}", ratio, "×", limit, detail))
    return rows


def _outcome(result: Sample | Failed) -> str:
    if isinstance(result, Absent):
        return f"not measured ({result})"
    return f"failed ({result})" if isinstance(result, Failed) else str(result)


def screens() -> Iterator[Row]:
    def beside(text, tools):
        return {
            "Porthole": lambda: opening([PORTHOLE], ("", text)),
            EMPTY: clients.empty_app,
            "Inspector TUI": lambda: clients.inspector_screen(tools),
        }

    def first_time():
        set_scene()
        return opening([PORTHOLE], ("", "echo"))

    set_scene()
    run([PORTHOLE, "list"], "echo")
    yield from contest("first frame", beside("Resources", 0), {PEER: 0.4, EMPTY: 1.3})
    yield from contest("tools on screen, seen before", beside("echo", 5), {PEER: 0.4, EMPTY: 1.6})
    works = beside("echo", 5) | {"Porthole": first_time}
    yield from contest("tools on screen, first time", works, {PEER: 0.4})
    set_scene("--tools", 5000)
    run([PORTHOLE, "list"], "tool_4999")
    yield from contest("5,000 tools on screen, seen before", beside("tool_0020", 5000), {PEER: 0.5})
    yield from searching()


def warm() -> Iterator[Row]:
    set_scene()
    works = clients.cold_calls(*SMALL_CALL) | clients.warm_calls("marco")
    del works["fastmcp"]
    run([PORTHOLE, "up"], "fx")
    try:
        yield from contest("one call, after `porthole up`", works, {PEER: 0.5, BARE: 0.22})
    finally:
        run([PORTHOLE, "down"], "fx")


def cold() -> Iterator[Row]:
    set_scene(more='network = "sealed"')
    sealed = ["--config", user_file(), "call", "fx", "echo", "text=marco", "--json"]
    home = {"PORTHOLE_HOME": tempfile.mkdtemp()}
    set_scene()
    works = clients.cold_calls(*SMALL_CALL)
    works["Porthole, sealed"] = lambda: run([PORTHOLE, *sealed], '"marco"', env=home)
    yield from contest("one call, cold, instant server", works, {PEER: 0.5, BARE: 1.15})
    set_scene("--sleep", 1)
    works = clients.cold_calls(*SMALL_CALL)
    yield from contest("one call, cold, a server that takes 1 s", works, {PEER: 1}, 5)


def ten_servers_alone() -> Sample:
    """Start them all at once, and have each list its tools and end."""
    command = [sys.executable, SERVERS / "instant.py", "--sleep", "1"]
    started = time.perf_counter()
    servers = [subprocess.Popen(command, stdin=PIPE, stdout=PIPE) for _ in range(10)]
    for server in servers:
        server.stdin.write(b'{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}\n')
        server.stdin.close()
    assert all(b'"echo"' in server.stdout.read() and not server.wait() for server in servers)
    return Sample(time.perf_counter() - started, 0)


def ten() -> Iterator[Row]:
    set_scene("--sleep", 1, count=10)
    one = "Porthole on one of them"
    works = clients.listings(10) | {one: lambda: run([PORTHOLE, "list", "fx", "--json"], '"echo"')}
    works[ALONE] = ten_servers_alone
    yield from contest("list ten servers of 1 s each", works, {PEER: 1, one: 1.2, ALONE: 1.1}, 5)


def large() -> Iterator[Row]:
    set_scene()
    works = {
        "Porthole": lambda: clients.porthole_result(TEN_MB),
        "fast-agent": lambda: clients.fast_agent_result(TEN_MB),
    }
    results = take_turns(works, 5)
    yield from rows_for("a 10 MB result on screen", results, {PEER: 0.5})
    ours, theirs = results.values()
    if isinstance(ours, Sample):
        detail = f"fast-agent {theirs.still * 1000:.0f} ms" if isinstance(theirs, Sample) else ""
        yield Row("longest still", ours.still * 1000, "ms", 60, detail)
        yield Row("peak memory, after scrolling and searching to its end", ours.mib, "MiB", 200)
    set_scene()
    small = "Porthole's small call"
    works = clients.cold_calls("big", "size", TEN_MB, f"{TEN_MB // 100 - 1:09d} x")
    works[small] = clients.cold_calls(*SMALL_CALL)["Porthole"]
    yield from contest("a 10 MB result by command", works, {BARE: 0.4, small: 1.5}, 5)


def memory() -> Iterator[Row]:
    new_home()
    user_file().unlink()
    with Screen([PORTHOLE]) as screen:
        screen.sees("mofa sealed")
        screen.sees("search_pubmed")
        screen.sees("data_summary")
        screen.rest("/data_summary\r")
        screen.after("\n", "transcriptomics")
        screen.rest()
        peak = peak_mib(screen.process.pid)
    yield Row("**the screen with the default servers**", peak, "MiB", 150, "peak, after a call")


PARTS = {part.__name__: part for part in (screens, warm, cold, ten, large, memory, tests)}
