"""The MOFA server's start, and its tools warm and cold, also on ten times larger models."""

import json
import shutil
import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import psutil

from porthole_mofa.model import Record
from porthole_mofa.sources import PACKED_MODEL, PACKED_TABLES
from tests.benchmarks.measuring import new_home, run
from tests.benchmarks.rows import Row, median_seconds
from tests.mofa.cohorts import COMMAND, serve, write_model
from tests.support.commands import PORTHOLE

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
    record = Record.read(path)
    with h5py.File(path, "r+") as file:
        trained = len(file["samples/train"])
        parts = [("samples/train", "expectations/Z/train", samples)]
        parts += [(f"features/{v}", f"expectations/W/{v}", features) for v in file["features"]]
        for names, values, times in parts:
            grown = copies(file[names].asstr()[()], times), np.tile(file[values], times)
            del file[names], file[values]
            file[names], file[values] = grown
        del file["porthole"], file["samples_metadata"]
    record.held_out_groups *= samples
    record.held_out = copies(record.held_out, samples)
    record.held_out_scores = np.tile(record.held_out_scores, (samples, 1))
    for name, cells in record.metadata.items():
        record.metadata[name] = cells[:trained] * samples + cells[trained:] * samples
    record.write(path)
    return folder


def serving(name: str, model: Path) -> list[Row]:
    with serve("--model", model, "--per-patient") as server:
        tools = server.every_tool(
            factor="Factor1", feature="ESR1", time="os_days", event="os_event"
        )
        tools["factor_enrichment"]["gene_sets"] = "reactome"
        calls = {tool: partial(server.request, "call_tool", tool, tools[tool]) for tool in tools}
        start = time.perf_counter()
        assert not any(call().is_error for call in calls.values())
        cold = time.perf_counter() - start
        times = {tool: 1000 * median_seconds(call, 3) for tool, call in calls.items()}
        memory = sum(child.memory_info().rss for child in psutil.Process().children()) / 1e6
    slowest = max(times, key=times.get)
    limit = 100 if SCALES[name] == (1, 1) else None
    detail = f"{slowest}; median tool {statistics.median(times.values()):.1f} ms"
    return [
        Row(f"{name}: slowest warm tool", times[slowest], "ms", limit, detail),
        Row(f"{name}: server memory", memory, "MB", None, f"every tool from cold in {cold:.1f} s"),
    ]


def cold_calls() -> list[Row]:
    """One tool for each set of libraries that a tool can need, each by `porthole call`."""
    new_home(f"[servers.mofa]\ncommand = {json.dumps([COMMAND, '--example', '--per-patient'])}\n")
    survival = ["time=os_days", "event=os_event"]
    calls = {
        "split_summary": [],
        "classify_subtype_from_factors": [],
        "factor_metadata_association": [],
        "factor_enrichment": ["factor=1", "gene_sets=reactome"],
        "plot_top_weights": ["factor=1"],
        "factor_survival": survival,
        "plot_survival": ["factor=6", *survival],
    }
    rounds = [
        [run([PORTHOLE, "call", "mofa", tool, *pairs], "").seconds for tool, pairs in calls.items()]
        for _ in range(2)
    ]
    quickest, *others = np.min(rounds, axis=0).tolist()
    return [
        Row(
            f"cold {tool}, over the quickest tool",
            s / quickest,
            "x",
            1.3,
            f"{s:.2f} s, {quickest:.2f} s",
        )
        for tool, s in zip(list(calls)[1:], others, strict=True)
    ]


def many_cells(folder: Path) -> Row:
    """From the start until every column has been read and described."""
    random, count = np.random.default_rng(0), 50_000
    metadata = {f"score {at}": random.normal(size=count) for at in range(14)}
    metadata |= {f"reads {at}": random.poisson(3000, count) for at in range(5)}
    metadata |= {f"type {at}": random.choice(list("abcdefgh"), count).tolist() for at in range(10)}
    metadata["cell"] = [f"AAACCTGAG{at}-1" for at in range(count)]
    names = {"rna": [f"gene{at}" for at in range(2000)]}
    path = write_model(folder / "cells.hdf5", names, [[5] * 15], count, metadata)
    start = time.perf_counter()
    with serve("--model", path) as server:
        assert len(server.call("metadata_columns")) == 30
        return Row("50,000 cells with 30 columns: ready", time.perf_counter() - start, "s", 3)


def many_columns(folder: Path) -> list[Row]:
    random, seconds = np.random.default_rng(0), {}
    for count in (20, 200):
        metadata = {f"PC{at}": random.normal(size=500) for at in range(count // 2)}
        metadata |= {f"status {at}": random.integers(2, size=500) for at in range(count // 2)}
        path = write_model(folder / "columns.hdf5", {"rna": ["a"]}, [[5] * 10], 500, metadata)
        with serve("--model", path) as server:
            server.call("metadata_columns")
            seconds[count] = median_seconds(partial(server.call, "factor_metadata_association"), 3)
    return [
        Row("overview of 200 columns, warm", seconds[200], "s", 1),
        Row("overview of 200 columns, over 20", seconds[200] / seconds[20], "x", 12),
    ]


def starts(folder: Path) -> list[Row]:
    bare = shutil.copy(PACKED_MODEL / "model.hdf5", folder / "bare.hdf5")
    with h5py.File(bare, "r+") as file:
        del file["porthole"], file["samples_metadata"]
    labelled = ["--model", bare, "--metadata", PACKED_TABLES / "samples.csv", "--label", "stage"]
    commands = {
        "sdk": [sys.executable, "-c", BARE],
        "packed cohort": [COMMAND],
        "bare model": [COMMAND, "--model", bare],
        "bare model and tables": [COMMAND, *labelled, f"--view=mirna={PACKED_TABLES}/mirna.csv.gz"],
    }
    rounds = [[seconds_to_list(*command) for command in commands.values()] for _ in range(2)]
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
        rows = [*starts(folder), many_cells(folder), *many_columns(folder)]
        for name, scale in SCALES.items():
            rows += serving(name, enlarged_model(folder / name, *scale))
    return rows + cold_calls()
