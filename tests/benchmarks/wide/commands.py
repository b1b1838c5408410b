"""Jobs for the command line."""

import json
from functools import partial
from pathlib import Path

from tests.benchmarks.measuring import new_home, run
from tests.benchmarks.wide.sizes import (
    MB,
    Steps,
    cohort_and_outside,
    many_servers,
    real_catalog,
    tenfold,
)
from tests.support.commands import PORTHOLE, porthole, server_entry, write_config
from tests.support.messages_api import MessagesApi, Reply, use


def timed(line, expect, times=1, **settings):
    return run([PORTHOLE, *line.split()], expect, times, **settings)


def shaped(shape, size):
    return f"call cohort shaped shape={shape} --args {json.dumps({'size': size}).replace(' ', '')}"


def newest_calls():
    return [call["id"] for call in json.loads(porthole("history", "--json").stdout)]


def catalog(copies) -> Steps:
    write_config(real_catalog(copies, new_home()))
    yield "list", timed("list real", f"umap_v{copies - 1}")
    yield "check", timed("check real", "real")


def servers(count) -> Steps:
    new_home(many_servers(count))
    yield "list", timed("list --json", '"ready"', count)
    yield "call one", timed("call s0 echo text=marco", "marco")


def result(shape, size) -> Steps:
    new_home(cohort_and_outside())
    yield "call", timed(shaped(shape, size), "LAST")


def private_table(size) -> Steps:
    new_home(cohort_and_outside())
    yield "call --csv", timed(f"{shaped('table', size)} --csv", "LAST")
    yield "the next call that may leave", timed("explain outside echo text=G4321", "from:cohort")
    (first,) = newest_calls()
    yield "history ID", timed(f"history {first}", "LAST")
    porthole(*shaped("table", size - 1000).split())
    compare = f"history {first} --compare {newest_calls()[0]}"
    yield "history --compare", timed(compare, "(absent)", status=1)
    yield "forget", timed(f"forget {first}", "1 call")


def long_argument(size) -> Steps:
    new_home(cohort_and_outside())
    text = " ".join(f"GENE{n:05d}" for n in range(size // 10)) + " LAST"
    line = json.dumps({"arguments": {"text": text}})
    yield "call", timed("call outside echo --batch", "LAST", stdin=line)


def log_flood(lines) -> Steps:
    new_home(cohort_and_outside())
    yield "call", timed(f'call cohort log --args {{"lines":{lines}}}', "logged")


def batch(calls) -> Steps:
    new_home(cohort_and_outside())
    both = [
        {"server": "cohort", "tool": "shaped", "arguments": {"shape": "table", "size": 2000}},
        {"server": "outside", "tool": "echo", "arguments": {"text": "G12 in breast cancer"}},
    ]
    lines = "".join(f"{json.dumps(call)}\n" for call in both) * (calls // 2)
    yield "call --batch", timed("call --batch --allow-from cohort", '"done"', calls, stdin=lines)
    yield "ledger --csv", timed("ledger --csv", "outside", calls // 2)


def conversation(rounds, size=2000) -> Steps:
    new_home(cohort_and_outside())
    steps = [Reply(use("shaped", shape="table", size=size + n)) for n in range(rounds)]
    with MessagesApi(*steps, "Finished.", strict=False) as api:
        yield "ask", timed(f"ask Go --allow * --max-steps {rounds + 1}", "Finished.", env=api.env)
    yield "export", timed("export last --format html", "Finished.")
    yield "replay", timed("replay last --allow *", "same")


def importing(count) -> Steps:
    new_home(server_entry("fx", "instant.py"))
    entries = {f"s{n}": {"command": "python", "args": [f"s{n}.py"]} for n in range(count)}
    Path("other.json").write_text(json.dumps({"mcpServers": entries}))
    yield "import", timed("import other.json", f"s{count - 1}")


def rows():
    # The first command writes the bytecode of the libraries.
    dict(result("lines", 1000))
    yield from tenfold("a real catalog, {} times over", catalog, 1)
    yield from tenfold("{} sealed servers", servers, 5)
    yield from tenfold("{} of lines", partial(result, "lines"), 10 * MB)
    yield from tenfold("{} in one line", partial(result, "line"), MB)
    yield from tenfold("{} of JSON, 150 deep", partial(result, "deep"), MB)
    yield from tenfold("a private table of {}", private_table, MB)
    yield from tenfold("an argument of {} bytes", long_argument, 100_000)
    yield from tenfold("{} log lines", log_flood, 100_000)
    yield from tenfold("{} calls, half of them private", batch, 360)
    yield from tenfold("a conversation of {} calls", conversation, 5)
    yield from tenfold("a conversation with a result of {}", partial(conversation, 1), MB)
    yield from tenfold("{} servers of another client", importing, 5)
