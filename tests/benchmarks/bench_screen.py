"""The screen in a pseudo-terminal, beside an empty Textual app."""

import statistics
import sys
import time

import psutil

from porthole.config.layers import user_file
from tests.benchmarks.rows import Row
from tests.support.commands import PORTHOLE, server_entry, write_config
from tests.support.terminal_screen import Terminal

RUNS = 7
EMPTY_APP = """
from textual.app import App
from textual.widgets import Static
class Empty(App):
    def compose(self):
        yield Static("nothing here")
Empty().run()
"""


def porthole():
    """In the checkout, ./config.toml would win over the user's file."""
    return [PORTHOLE, "--config", user_file()]


def seconds_to(command, text):
    with Terminal(command) as terminal:
        return terminal.seconds_until_written(text)


def beside_the_empty_app(work, text, limit):
    """The two take turns, so that a busy machine slows both alike."""
    empty, ours = [], []
    for _ in range(RUNS):
        empty.append(seconds_to([sys.executable, "-c", EMPTY_APP], "nothing here"))
        ours.append(seconds_to(porthole(), text))
    floor, seconds = statistics.median(empty), statistics.median(ours)
    detail = f"{seconds:.3f} s against {floor:.3f} s"
    return Row(work, seconds / floor, "× the empty app", limit, detail)


def meet(name, tools):
    """Start a server for the first time, and leave its catalog in the store."""
    write_config(server_entry(name, "instant.py", "--tools", tools, more='network = "sealed"'))
    with Terminal(porthole()) as terminal:
        seconds = terminal.seconds_until_written("echo")
        terminal.send("\x11")
        terminal.exit_status()
    return Row(f"{tools:,} tools on screen, first time", seconds, "s")


def searching():
    with Terminal(porthole()) as terminal:
        terminal.sees("(5,000)")
        terminal.send("/tool_")
        terminal.sees("(4,995)")
        settle(terminal, 3)
        times = []
        # Each key, and the count of matches that it brings.
        typing = [("4", "1,000"), ("3", "100"), ("2", "10"), ("1", "1")]
        erasing = [("\x7f", count) for count in ("10", "100", "1,000", "4,995")]
        for key, count in (typing + erasing) * 2:
            mark, start = len(terminal.output), time.perf_counter()
            terminal.send(key)
            terminal.seconds_until_written(f"({count})", mark)
            times.append((time.perf_counter() - start) * 1000)
            settle(terminal, 0.3)
        memory = psutil.Process(terminal.process.pid).memory_info().rss / 2**20
    detail = f"slowest {max(times):.0f} ms"
    return [
        Row("search answers a key, 5,000 tools", statistics.median(times), "ms", 30, detail),
        Row("memory with 5,000 tools", memory, "MiB"),
    ]


def settle(terminal, seconds):
    end = time.monotonic() + seconds
    terminal.until(lambda: time.monotonic() > end)


def measure() -> list[Row]:
    return [
        meet("small", 5),
        beside_the_empty_app("first frame", "Resources", 1.3),
        beside_the_empty_app("tools on screen, a server seen before", "echo", 1.6),
        meet("large", 5000),
        beside_the_empty_app("5,000 tools on screen, seen before", "tool_0020", 1.6),
        *searching(),
    ]
