"""The Agent tab in a pseudo-terminal: typing while text streams, and scrolling many calls."""

import statistics
import tempfile
import time
from contextlib import chdir

from tests.benchmarks.bench_screen import settle
from tests.benchmarks.rows import Row
from tests.support.commands import PORTHOLE, porthole, server_entry, write_config
from tests.support.messages_api import MessagesApi, Reply, use
from tests.support.terminal_screen import Terminal

SIZE = (160, 45)
F2, PAST, PAGE_UP, ESCAPE = "\x1bOQ", "\x1bh", "\x1b[5~", "\x1b"
WHEEL_UP, WHEEL_DOWN = "\x1b[<64;100;10M", "\x1b[<65;100;10M"
# None of them is anywhere else on the screen.
LETTERS = "αβγδεζηθικλμνξοπρστυφχψωабвгдежзийклмноп"
PROSE = """## Finding {0}

The **factor** explains 0.{0} of the variance in `transcriptomics`, and it separates the subtypes
in a way that *holds* on the test patients.

- one point about it
- and another

| view | share |
|---|--:|
| transcriptomics | {0} |
| proteomics | 12.5 |

"""


def open_tab(terminal):
    terminal.sees("echo")
    terminal.send(F2)
    terminal.sees("Ask Claude")
    # The SDK loads in the background.
    settle(terminal, 3)


def answered_in(terminal, keys, text=""):
    """Milliseconds until the text is written, or without one until anything is."""
    mark, start = len(terminal.output), time.perf_counter()
    terminal.send(keys)
    terminal.until(lambda: text.encode() in terminal.output[mark:] and len(terminal.output) > mark)
    milliseconds = (time.perf_counter() - start) * 1000
    settle(terminal, 0.06)
    return milliseconds


def summary(work, times):
    detail = f"median {statistics.median(times):.0f} ms, slowest {max(times):.0f} ms"
    return Row(f"{work}, 95th percentile", statistics.quantiles(times, n=20)[-1], "ms", 50, detail)


def typing_while_text_streams(api):
    """About 600 tokens a second, which is several times a model's pace."""
    api.script(Reply("".join(map(PROSE.format, range(400))), piece=12, delay=0.005))
    with Terminal([PORTHOLE], SIZE, api.env) as terminal:
        open_tab(terminal)
        terminal.send("Tell me\r")
        terminal.seconds_until_written("Finding 5")
        times = [answered_in(terminal, letter, letter) for letter in LETTERS]
        assert b"Finding 399" not in terminal.output, "the stream ended too early"
        answered_in(terminal, ESCAPE, "You stopped")
    return summary("a key while text streams", times)


def converse(api, steps, calls_a_step):
    for step in range(steps):
        calls = (use("echo", text=f"call {step}.{each}") for each in range(calls_a_step))
        api.script(Reply(PROSE.format(step), *calls))
    api.script("That is all.")
    done = porthole("ask", f"{steps * calls_a_step} calls.", "--allow", "*", env=api.env)
    assert done.returncode == 0, done.stderr


def resume(terminal, calls):
    answered_in(terminal, PAST, "Past conversations")
    answered_in(terminal, f"{calls} calls.")
    return answered_in(terminal, "\r", "That is all.")


def scrolling(api):
    """The two take turns, so that a busy machine slows both alike."""
    converse(api, 50, 10)
    converse(api, 5, 1)
    with Terminal([PORTHOLE], SIZE, api.env) as short, Terminal([PORTHOLE], SIZE, api.env) as long:
        for terminal in short, long:
            open_tab(terminal)
        resume(short, 5)
        opening = resume(long, 500)
        turns = ([WHEEL_UP] * 15 + [WHEEL_DOWN] * 15) * 2
        times = [(answered_in(short, turn), answered_in(long, turn)) for turn in turns]
        pages = [answered_in(long, PAGE_UP) for _ in range(20)]
    few, many = map(statistics.median, zip(*times, strict=True))
    detail = f"{many:.1f} ms against {few:.1f} ms"
    return [
        Row("a turn of the wheel, 500 calls", many / few, "× 5 calls", 1.3, detail),
        summary("a page not seen before, 500 calls", pages),
        Row("resuming 500 calls", opening, "ms"),
    ]


def measure() -> list[Row]:
    write_config("[agent]\nmax_steps = 60\n" + server_entry("lab", "instant.py"))
    # Away from any config.toml in the working folder.
    with MessagesApi() as api, tempfile.TemporaryDirectory() as folder, chdir(folder):
        return [typing_while_text_streams(api), *scrolling(api)]
