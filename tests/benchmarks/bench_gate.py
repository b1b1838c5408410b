"""The gate on an ordinary call, and the work on large results. Times are processor time."""

import json
import statistics
import subprocess
import sys
import threading
import time

from porthole.config.settings import Config, Rewrite, ServerConfig
from porthole.gate.masks import Masker
from porthole.gate.provenance import tokens_of
from porthole.models.calls import Actor, Call
from porthole.models.servers import Contact, Outcome, Reach
from porthole.secrets import Secrets
from tests.benchmarks.rows import Row
from tests.gate.provenance.cases import features, text_result
from tests.gate.scenes import BARCODES, TOKEN, Remembered, gate_of, state_of

IMPORT = """
import time, json, re, asyncio, porthole.models.calls, porthole.config.settings as settings
start = time.process_time()
import porthole.gate.gate
print(time.process_time() - start)
"""


def milliseconds(work, runs=3):
    times = []
    for _ in range(runs):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return statistics.median(times) * 1000


def longest_hold(work):
    """The most processor time that the work uses, in a thread, without letting this one run."""
    worker = threading.Thread(target=work)
    longest, last = 0.0, time.process_time()
    worker.start()
    while worker.is_alive():
        time.sleep(0.001)
        longest, last = max(longest, time.process_time() - last), time.process_time()
    return longest * 1000


def records(size):
    genes = features("transcriptomics")
    rows = [
        {"id": f"TCGA-{n >> 16:02X}-{n % 65536:04X}", "gene": genes[n % 3000], "weight": n / 9973}
        for n in range(size // 70)
    ]
    return json.dumps(rows)


def growth(name, work, size):
    small, large = records(size // 10), records(size)
    usual, time_taken = milliseconds(lambda: work(small)), milliseconds(lambda: work(large), 1)
    return [
        Row(f"{name}, {size // 10**6} MB", time_taken, "ms"),
        Row(f"{name}: ten times the size", time_taken / usual, "× the time", 15),
    ]


def measure() -> list[Row]:
    server = ServerConfig("pubmed", ["pubmed"], hosts=["eutils.ncbi.nlm.nih.gov"])
    variables = {f"SERVICE{n}_TOKEN": f"{n}{TOKEN}-{n}" for n in range(5)}
    rewrites = [Rewrite(r"(ENSG\d{11})\.\d+", r"\1")]
    config = Config({"pubmed": server}, [BARCODES], rewrites, variables=variables)
    secrets = Secrets.of(config)
    memory = Remembered(text_result([f"GENE{n}" for n in range(100_000)]))
    gate = gate_of(config, [state_of("pubmed", Reach.WATCHED)], memory=memory, secrets=secrets)

    def assess(**arguments):
        return gate.call(Call("pubmed", "search", arguments, actor=Actor.CLAUDE)).assessment

    def check_request(term):
        """One that carries its call's approved argument, as a search does."""
        url = f"https://{server.hosts[0]}/entrez/eutils/esearch.fcgi?db=pubmed&term={term}+luminal"
        headers = [("Host", server.hosts[0]), ("User-Agent", "porthole/0.2"), ("Accept", "*/*")]
        contact = Contact(server.hosts[0], 443, Outcome.FORWARDED, "GET", url, headers)
        approved = [assess(query=f"{term} luminal")]
        assert gate.request("pubmed", contact, [], approved).ruling.is_allowed
        return milliseconds(lambda: gate.request("pubmed", contact, [], approved), 200)

    ordinary = milliseconds(lambda: assess(query="GENE7 luminal breast cancer", limit=10), 200)
    pasted = milliseconds(lambda: assess(genes=features("transcriptomics")[:500]), 10)
    start = float(subprocess.check_output([sys.executable, "-c", IMPORT])) * 1000
    large = records(10**7) + f" 1{TOKEN}-1"
    return [
        Row("import the gate", start, "ms"),
        Row("assess a call, 100,000 tokens in memory", ordinary, "ms", 5, "without the store"),
        Row("assess a list of 500 genes", pasted, "ms", 50, "the time between two keys"),
        Row("check an inspected request", check_request("basal"), "ms", 2, "without the store"),
        Row("the same, with an approved private value", check_request("GENE7"), "ms", 2),
        *growth("assess", lambda text: assess(text=text), 2 * 10**6),
        *growth("redact", secrets.redact, 10**7),
        Row("redact, 10 MB: longest hold", longest_hold(lambda: secrets.redact(large)), "ms", 30),
        *growth("mask", lambda text: Masker([BARCODES], secrets).mask(text), 5 * 10**6),
        *growth("remember", lambda text: tokens_of(text_result(text)), 10**7),
    ]
