"""The MOFA server's start, warm tools and `fit`, also at ten times the samples or features."""

import gzip
import shutil
import statistics
import sys
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import psutil

from porthole_mofa.model import read_record, write_record
from porthole_mofa.sources import PACKED_MODEL, PACKED_TABLES, Tables
from porthole_mofa.tables.views import read_view
from tests.benchmarks.measuring import run
from tests.benchmarks.rows import Row, median_seconds
from tests.mofa.cohorts import COMMAND, save, serve, simulate

BARE = """
from mcp.server.mcpserver import MCPServer
server = MCPServer("bare", log_level="WARNING")
@server.tool()
def echo(text: str) -> str:
    return text
server.run()
"""
SCALES = {"packed cohort": (1, 1), "10x samples": (10, 1), "10x features": (1, 10)}


def seconds_to_list(command: str, *arguments: str) -> float:
    start = time.perf_counter()
    with serve(*arguments, command=command) as server:
        server.request("list_tools")
        return time.perf_counter() - start


def copies(names, times):
    return [f"{name}_{copy}" if copy else name for copy in range(times) for name in names]


def enlarged_model(folder: Path, samples: int, features: int) -> Path:
    """The packed model, with its patients or features repeated under new names."""
    path = shutil.copytree(PACKED_MODEL, folder) / "model.hdf5"
    record = read_record(path)
    with h5py.File(path, "r+") as file:
        trained = len(file["samples/train"])
        parts = [("samples/train", "expectations/Z/train", samples)]
        parts += [(f"features/{v}", f"expectations/W/{v}", features) for v in file["features"]]
        for names, values, times in parts:
            grown = copies(file[names].asstr()[()], times), np.tile(file[values], times)
            del file[names], file[values]
            file[names], file[values] = grown
        del file["porthole"]
    record.held_out = copies(record.held_out, samples)
    record.held_out_scores = np.tile(record.held_out_scores, (samples, 1))
    for name, cells in record.metadata.items():
        record.metadata[name] = cells[:trained] * samples + cells[trained:] * samples
    write_record(path, record)
    return folder


def serving(name: str, model: Path) -> list[Row]:
    with serve("--model", model) as server:
        tools = server.every_tool(factor="Factor1", column="stage", feature="ESR1")
        calls = {tool: partial(server.request, "call_tool", tool, tools[tool]) for tool in tools}
        start = time.perf_counter()
        assert not any(call().is_error for call in calls.values())
        cold = time.perf_counter() - start
        times = {tool: 1000 * median_seconds(call) for tool, call in calls.items()}
        memory = sum(child.memory_info().rss for child in psutil.Process().children()) / 1e6
    slowest = max(times, key=times.get)
    limit = 50 if SCALES[name] == (1, 1) else None
    detail = f"{slowest}; median tool {statistics.median(times.values()):.1f} ms"
    return [
        Row(f"{name}: slowest warm tool", times[slowest], "ms", limit, detail),
        Row(f"{name}: server memory", memory, "MB", None, f"every tool from cold in {cold:.1f} s"),
    ]


def reading(name: str, path: Path, samples: int, features: int) -> Row:
    with gzip.open(PACKED_TABLES / "mirna.csv.gz", "rt") as text:
        header, *rows = (line.strip().split(",", 1) for line in text)
    ids = copies([sample for sample, _ in rows], samples)
    lines = [",".join(["sample", *copies(header[1].split(","), features)])]
    lines += [
        ",".join([sample, *[values] * features])
        for sample, (_, values) in zip(ids, rows * samples, strict=True)
    ]
    path.write_text("\n".join(lines))
    seconds = median_seconds(lambda: read_view(path, Tables(), ids), runs=1)
    tracemalloc.start()
    rows, columns = read_view(path, Tables(), ids).shape
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    return Row(
        f"{name}: read one view", seconds, "s", None, f"{rows} x {columns}; peak {peak:.0f} MB"
    )


def fitting(name: str, folder: Path, samples: int, features: int) -> Row:
    """A simulated cohort and few iterations: the packed one at ten times takes minutes."""
    options = save(folder, *simulate(200 * samples, 500 * features))
    options += ["--max-features", 10**6, "--iterations", 10, "--out", folder / "fitted"]
    done = run([COMMAND, "fit", *options], "sealed")
    detail = f"{200 * samples} samples x {1000 * features} features; peak {done.mib:.0f} MiB"
    return Row(f"{name}: fit, 10 iterations", done.seconds, "s", None, detail)


def starts(folder: Path) -> list[Row]:
    bare = shutil.copy(PACKED_MODEL / "model.hdf5", folder / "bare.hdf5")
    with h5py.File(bare, "r+") as file:
        del file["porthole"]
    labelled = ["--model", bare, "--metadata", PACKED_TABLES / "samples.csv", "--label", "stage"]
    commands = {
        "sdk": [sys.executable, "-c", BARE],
        "packed cohort": [COMMAND],
        "bare model": [COMMAND, "--model", bare],
        "bare model and tables": [COMMAND, *labelled, f"--view=mirna={PACKED_TABLES}/mirna.csv.gz"],
    }
    rounds = [[seconds_to_list(*command) for command in commands.values()] for _ in range(5)]
    times = dict(zip(commands, np.median(rounds, axis=0).tolist(), strict=True))
    sdk = times.pop("sdk")
    return [
        Row(
            f"{name}: tools listed, over a bare SDK server",
            seconds / sdk,
            "x",
            1.3,
            f"{seconds:.2f} s, {sdk:.2f} s",
        )
        for name, seconds in times.items()
    ]


def measure() -> list[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        rows = starts(folder)
        for name, scale in SCALES.items():
            rows += serving(name, enlarged_model(folder / name, *scale))
            rows.append(reading(name, folder / "view.csv", *scale))
        for name, scale in SCALES.items():
            rows.append(fitting("small cohort" if scale == (1, 1) else name, folder, *scale))
    return rows
