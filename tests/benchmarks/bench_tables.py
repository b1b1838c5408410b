"""The tables server beside mcp-server-motherduck on a million rows, and alone on ten million.

The peer is looked for in PORTHOLE_PEERS/mcp-server-motherduck/bin, then on PATH. Both servers run
in namespaces of their own, with no network and a scratch HOME.
"""

import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import duckdb
import psutil

from tests.benchmarks.bench_peers import UNSHARE
from tests.benchmarks.measuring import peak_mib
from tests.benchmarks.rows import Row

PARTS = ("peer", "large")
PEER = "mcp-server-motherduck"
MEASURES = ["mean(sbp)", "median(bmi)"]
# One conversation. Each answer is checked against all the earlier ones.
QUESTIONS = [
    (["sex"], "true"),
    (["ward", "sex"], "age >= 65"),
    (["age // 10"], "true"),
    (["year(admitted)"], "sex = 'F'"),
    (["ward"], "bmi > 30"),
    (["sbp > 140", "sex"], "true"),
    (["age // 10", "ward"], "true"),
]


def write_people(rows):
    path = Path(tempfile.mkdtemp()) / "people.csv"
    duckdb.execute(f"""
        SET enable_progress_bar = false;
        COPY (SELECT printf('%08d', i) AS mrn, 'ward ' || hash(i) % 12 AS ward,
            if(hash(i * 5) % 2 = 0, 'F', 'M') AS sex, 18 + hash(i * 3) % 70 AS age,
            (900 + hash(i * 7) % 700) / 10 AS sbp, (170 + hash(i * 11) % 200) / 10 AS bmi,
            DATE '2020-01-01' + (hash(i * 13) % 1500)::INTEGER AS admitted
        FROM range(1, {rows + 1}) AS t(i)) TO '{path}'""")
    return path


@contextmanager
def started(command):
    """A bare client, so that only the server is timed."""
    env = {"PATH": os.environ["PATH"], "HOME": tempfile.mkdtemp()}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*UNSHARE, *command], env=env, text=True, bufsize=1, **pipes) as process:

        def send(method, **message):
            print(json.dumps({"jsonrpc": "2.0", "method": method, **message}), file=process.stdin)
            while "id" in message and "id" not in (reply := json.loads(process.stdout.readline())):
                pass
            return reply["result"] if "id" in message else None

        client = {"capabilities": {}, "clientInfo": {"name": "benchmark", "version": "1"}}
        send("initialize", id=0, params={"protocolVersion": "2025-11-25", **client})
        send("notifications/initialized")
        yield send, psutil.Process(process.pid).children()[0]


def ours(path, by, where):
    arguments = {"table": path.stem, "by": by, "measures": MEASURES, "where": where}
    return {"name": "summarize", "arguments": arguments}


def theirs(path, by, where):
    listed = ", ".join([*by, "count(DISTINCT mrn)", *MEASURES])
    sql = f"SELECT {listed} FROM '{path}' WHERE {where} GROUP BY ALL ORDER BY ALL"
    return {"name": "execute_query", "arguments": {"sql": sql}}


def converse(command, phrase, path):
    """The seconds and each group's count for a first question, the same again, and new ones."""
    seconds, counts, start = [], [], time.perf_counter()
    with started(command) as (send, server):
        for number, (by, where) in enumerate([(["ward"], "true")] * 2 + QUESTIONS, 1):
            result = send("tools/call", id=number, params=phrase(path, by, where))
            seconds.append(time.perf_counter() - start)
            rows = json.loads(result["content"][0]["text"])["rows"]
            counts.append([row["n" if phrase is ours else len(by)] for row in rows])
            start = time.perf_counter()
        return (*seconds[:2], statistics.mean(seconds[2:])), counts, peak_mib(server.pid)


def command_for(path):
    return [str(Path(sys.executable).with_name("porthole-tables")), "--ids", "mrn", str(path)]


def beside_peer():
    folder = Path(os.environ.get("PORTHOLE_PEERS", ""), PEER, "bin").resolve()
    if not (peer := shutil.which(PEER, path=folder) or shutil.which(PEER)):
        yield Row(f"summarize, over {PEER}", math.nan, "×", detail="it is not installed")
        return
    path, runs = write_people(1_000_000), []
    for _ in range(6):
        own, counts, _ = converse(command_for(path), ours, path)
        other, right, _ = converse([peer, "--db-path", ":memory:", "--read-write"], theirs, path)
        assert counts == right
        runs.append((own, other))
    works = {"cold": 0.6, "warm, asked again": 0.5, "warm, 7 new questions": 0.5}
    for at, (work, limit) in enumerate(works.items()):
        own, other = (statistics.median(run[who][at] for run in runs[1:]) for who in (0, 1))
        detail = f"{own:.3f} s against {other:.3f} s"
        yield Row(f"summarize a million rows, {work}, over {PEER}", own / other, "×", limit, detail)


def measure(*parts):
    if "peer" in (parts or PARTS):
        yield from beside_peer()
    if "large" in (parts or PARTS):
        path = write_people(10_000_000)
        (cold, _, warm), counts, mib = converse(command_for(path), ours, path)
        assert sum(counts[0]) == 10_000_000
        detail = f"cold {cold:.1f} s, warm {warm:.2f} s"
        yield Row("summarize ten million rows, peak memory", mib * 2**20 / 1e9, "GB", 2, detail)
