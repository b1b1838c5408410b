"""A declared table of patients, through the command line, the gateway and the screen."""

import asyncio
import json
import random
import time
from pathlib import Path

from porthole.config.files import state_folder
from porthole.config.layers import user_file
from porthole.secrets import Secrets
from porthole.store.store import FILE_NAME, Store
from tests.benchmarks.measuring import Sample, Screen, new_home, run
from tests.benchmarks.wide import gateway
from tests.benchmarks.wide.screen import AGENT
from tests.benchmarks.wide.sizes import Steps, tenfold
from tests.support.commands import PORTHOLE, server_entry
from tests.support.messages_api import MessagesApi, Reply, use

SYLLABLES = ["ka", "zö", "ru", "mé", "ten", "val", "qui", "bor", "nex", "ula", "dra", "fen"]
ALL_ROWS = {"sql": "select * from patients"}
COUNT = {"sql": "select count(*) as n from patients"}


def declare(count) -> Sample:
    new_home(server_entry("outside", "instant.py"))
    chance = random.Random(1)

    def name():
        return "".join(chance.choices(SYLLABLES, k=5)).title()

    rows = (
        f"PT-{1_000_003 + 7 * n},{name()} {name()},{chance.randrange(1930, 2000)}-03-"
        f"{chance.randrange(10, 29)},{chance.choice(['Renal', 'Cardiac'])}\n"
        for n in range(count)
    )
    Path("data").mkdir()
    Path("data/patients.csv").write_text("patient_id,name,born,ward\n" + "".join(rows))
    return run([PORTHOLE, "private", "data"], "patient_id")


def until_indexed(began=0.0) -> Sample:
    store = Store(state_folder() / FILE_NAME, Secrets())
    while store.origins.unread():
        time.sleep(0.05)
    store.close()
    return Sample(time.perf_counter() - began, 0)


def by_command(count) -> Steps:
    outward = [PORTHOLE, "call", "outside", "echo", "text=the role of ESR1"]
    yield "private", declare(count)
    yield "summarize", run([PORTHOLE, "call", "tables", "summarize", "table=patients"], str(count))
    query = [PORTHOLE, "call", "tables", "query", "--args", json.dumps(ALL_ROWS), "--csv"]
    yield "query all rows", run(query, "PT-", count)
    stored = time.perf_counter()
    yield "the next call that may leave", run(outward, "ESR1")
    yield "until they are indexed", until_indexed(stored)
    yield "a later call that may leave", run(outward, "ESR1")
    yield "a stopped id", run([*outward[:4], "text=PT-1000010"], "", status=4)
    yield "ledger, by person", run([PORTHOLE, "ledger", "--search", "PT-1000010"], "stopped")
    yield "ledger --report", run([PORTHOLE, "ledger", "--report"], "outside")


def by_gateway(count) -> Steps:
    async def calls():
        async with gateway.session_with(*gateway.GATEWAY) as session:
            query, echo = [await gateway.name_of(session, tool) for tool in ("query", "echo")]
            began = time.perf_counter()
            assert "[result:" in (await session.call_tool(query, ALL_ROWS)).content[0].text
            held = gateway.gateway_sample(time.perf_counter() - began)
            seconds = await gateway.seconds_to_call(session, echo, {"text": "ESR1"}, "ESR1")
            return {"a held query": held, "the next call that may leave": Sample(seconds, 0)}

    declare(count)
    yield from asyncio.run(calls()).items()
    until_indexed()


def on_screen(count) -> Steps:
    declare(count)
    replies = Reply(use("query", **COUNT)), "There are [result:1/rows/0/n] patients."
    config = user_file()
    config.write_text(config.read_text() + 'to_model = "never"\n')
    with MessagesApi(*replies) as api, Screen([PORTHOLE], env=api.env) as screen:
        screen.sees("echo")
        screen.rest(AGENT)
        screen.rest("Go")
        yield "an answer by reference", screen.after("\r", "patients.")


def rows():
    yield from tenfold("{} private patients, by command", by_command, 10_000)
    yield from tenfold("{} private patients, by gateway", by_gateway, 10_000)
    yield from tenfold("{} private patients, on screen", on_screen, 10_000)
