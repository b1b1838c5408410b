"""An author's loop: from a save to the new catalog, a watcher at rest, and a file of 200 tests."""

import asyncio
import json
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from porthole.config.layers import load
from porthole.workspace.watch import ServerReloaded, Watcher
from porthole.workspace.workspace import Workspace
from tests.benchmarks.measuring import Sample, new_home, run, take_turns
from tests.benchmarks.peers import clients
from tests.benchmarks.rows import Row, median_seconds
from tests.cli import project
from tests.support.commands import PORTHOLE, write_config

TESTS = 200
RUNS = 7


def own_start() -> None:
    """The server alone: start it, and list its tools."""
    asked = [{"id": 1, "method": "initialize"}, {"id": 2, "method": "tools/list"}]
    lines = "".join(json.dumps(each) + "\n" for each in asked)
    done = subprocess.run(project.COMMAND, input=lines, capture_output=True, text=True)
    assert "Add two" in done.stdout


def install_packages() -> None:
    for number in range(5_000):
        folder = Path(["node_modules", ".venv"][number % 2], f"p{number // 50}", f"m{number}")
        folder.mkdir(parents=True)
        for file in range(10):
            (folder / f"f{file}.py").touch()


async def session(*, watched: bool, saves: int = 0, rest: float = 0) -> tuple[float, float, float]:
    """Seconds until it is ready, seconds from a save to the reload, and processor use at rest."""
    write_config(project.entry(f"watch = {str(watched).lower()}"))
    start, reloads, times = time.perf_counter(), asyncio.Queue(), []
    async with Workspace(load()) as workspace:
        watcher = Watcher(workspace)
        workspace.events.subscribe(
            lambda event: reloads.put_nowait(event) if isinstance(event, ServerReloaded) else None
        )
        await workspace.servers.ready("notes")
        ready = time.perf_counter() - start
        await asyncio.sleep(0.7 if saves or rest else 0)
        for number in range(saves):
            start = time.perf_counter()
            project.save(description=f"Add two, version {number}.")
            assert (await reloads.get()).changes
            times.append(time.perf_counter() - start)
            await asyncio.sleep(0.3)
        used = time.process_time()
        await asyncio.sleep(rest)
        used = time.process_time() - used
        await watcher.close()
    return ready, statistics.median(times or [0]), used / (rest or 1)


async def watching() -> list[Row]:
    _, reload, resting = await session(watched=True, saves=RUNS, rest=3)
    own = median_seconds(own_start, RUNS)
    starts = {True: [], False: []}
    for watched in [True, False] * RUNS:
        starts[watched].append((await session(watched=watched))[0])
    extra = statistics.median(starts[True]) - statistics.median(starts[False])
    detail = f"{reload * 1000:.0f} ms, against {own * 1000:.0f} ms"
    return [
        Row(
            "from a save to the new catalog, over the server's own start",
            (reload - own) * 1000,
            "ms",
            100,
            detail,
        ),
        Row("a watcher beside 50,000 installed files: added to the start", extra * 1000, "ms", 10),
        Row("that watcher at rest", resting * 100, "% of a core", 1),
    ]


def tests() -> Iterator[Row]:
    """The peers' loop is 200 times one call. They run only in the namespaces of bench_peers."""
    clients.set_scene()
    test = '[[tests]]\nname = "t{0}"\ntool = "echo"\narguments = {{ text = "marco {0}" }}\n'
    Path("t.toml").write_text("".join(map(test.format, range(TESTS))))
    run([PORTHOLE, "test", "t.toml", "--update"], "recorded", TESTS)
    works = clients.cold_calls("echo", "text", "marco", '"marco"') | clients.warm_calls("marco")
    works["Porthole"] = lambda: run([PORTHOLE, "test", "t.toml"], "passed", TESTS)
    times = {k: v.seconds for k, v in take_turns(works, 3).items() if isinstance(v, Sample)}
    ours = times.pop("Porthole")
    quickest = min(times, key=times.get)
    detail = f"{ours:.2f} s; one call by {quickest} takes {times[quickest]:.2f} s"
    yield Row(
        f"{TESTS} tests, against {TESTS} calls by {quickest}",
        ours / TESTS / times[quickest],
        "×",
        0.2,
        detail,
    )


def measure() -> Iterator[Row]:
    new_home()
    project.save()
    install_packages()
    yield from asyncio.run(watching())
    yield from tests()
