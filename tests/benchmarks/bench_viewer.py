"""Large results on the real screen, in a pseudo-terminal."""

import os
import re
import statistics
import time
from itertools import pairwise
from pathlib import Path

import psutil

from tests.benchmarks.rows import Row
from tests.support.commands import PORTHOLE, server_entry, write_config
from tests.support.terminal_screen import Terminal

TEN = 10_500_000
END, HOME, RESULT_TAB, CALL = "\x1b[F", "\x1b[H", "\x07", "\n"


def wait_until_idle(terminal):
    process, used = psutil.Process(terminal.process.pid), -1.0
    while (now := sum(process.cpu_times()[:2])) > used + 0.015:
        used, end = now, time.monotonic() + 0.3
        terminal.until(lambda end=end: time.monotonic() > end)


def timed(terminal, keys, text, mark=None):
    """The moments of the keys and of each drawing, up to the one that holds the text."""
    mark, moments = mark or len(terminal.output), [time.time()]
    terminal.send(keys)
    while text.encode() not in terminal.output[mark:]:
        assert time.time() < moments[0] + 60, terminal.text
        before = len(terminal.output)
        terminal.read()
        if len(terminal.output) > before:
            moments.append(time.time())
    return moments


def took(terminal, keys, text):
    moments = timed(terminal, keys, text)
    return (moments[-1] - moments[0]) * 1000


def peak_memory(terminal):
    status = Path(f"/proc/{terminal.process.pid}/status")
    if status.exists():
        return int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1]) / 1024
    return psutil.Process(terminal.process.pid).memory_info().rss / 2**20


def one_run(shape, size):
    stamp = Path(os.environ["PORTHOLE_HOME"]) / "sent"
    config = write_config(server_entry("samples", "samples.py", shape, size, stamp))
    with Terminal([PORTHOLE, "--config", config]) as terminal:
        terminal.sees("shaped")
        terminal.sees("ready")
        terminal.send("/shaped\r")
        wait_until_idle(terminal)
        mark = len(terminal.output)
        moments = timed(terminal, CALL, "FIRST")
        until_stored = moments + timed(terminal, "", "✓ done", mark)
        figures = {
            "key": (moments[-1] - moments[0]) * 1000,
            "arrival": (moments[-1] - float(stamp.read_text())) * 1000,
            "still": max(after - before for before, after in pairwise(until_stored)) * 1000,
        }
        terminal.send(RESULT_TAB)
        wait_until_idle(terminal)
        figures["end"] = took(terminal, END, "LAST")
        took(terminal, HOME, "FIRST")
        figures["find"] = took(terminal, "/last", "LAST")
        figures["memory"] = peak_memory(terminal)
        if shape in ("table", "deep"):
            terminal.send("\r")
            wait_until_idle(terminal)
            figures["tree"] = took(terminal, "2", "▸")
            figures["memory of tree"] = peak_memory(terminal)
        if shape == "table":
            figures["table"] = took(terminal, "3", " rows")
            figures["sort"] = took(terminal, "lo", "↑")
        figures["memory after"] = peak_memory(terminal)
    return figures


def rows_for(name, shape, size, runs=1):
    results = [one_run(shape, size) for _ in range(runs)]
    got = {key: statistics.median(result[key] for result in results) for key in results[0]}
    limits = (150, 60, 200) if size == TEN else (None, 100, None)
    moving = f"End {got['end']:.0f} ms, search to the last word {got['find']:.0f} ms"
    rows = [
        Row(
            f"{name}: last byte to screen",
            got["arrival"],
            "ms",
            limits[0],
            f"{got['key']:.0f} ms from the key",
        ),
        Row(f"{name}: longest still, until stored", got["still"], "ms", limits[1], moving),
        Row(f"{name}: peak memory", got["memory"], "MiB", limits[2]),
    ]
    if "tree" in got:
        detail = f"it opens in {got['tree']:.0f} ms"
        rows.append(Row(f"{name}: memory with its tree", got["memory of tree"], "MiB", 200, detail))
    if "table" in got:
        detail = f"it opens in {got['table']:.0f} ms, and sorts in {got['sort']:.0f} ms"
        rows.append(Row(f"{name}: memory with its table", got["memory after"], "MiB", None, detail))
    return rows


def measure() -> list[Row]:
    return [
        *rows_for("10 MB of lines", "lines", TEN, runs=3),
        *rows_for("10 MB of a diff", "diff", TEN),
        *rows_for("10 MB of Markdown", "markdown", TEN),
        *rows_for("10 MB in one line", "line", TEN),
        *rows_for("10 MB of wide characters", "wide", TEN),
        *rows_for("10 MB of JSON, 150 deep", "deep", TEN),
        *rows_for("105,000 rows of JSON", "table", TEN),
        *rows_for("100 MB of lines", "lines", 10 * TEN),
    ]
