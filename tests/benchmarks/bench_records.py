"""A store with 100,000 calls, ledger entries and remembered tokens, beside an empty one."""

import json
import os
import random
from collections.abc import Iterator
from functools import partial

from porthole.calls.caller import Caller
from porthole.calls.memory import StoredMemory
from porthole.config.layers import load
from porthole.models.calls import Actor, Call, CallState
from porthole.models.ledger import LedgerEntry
from porthole.workspace.workspace import Workspace
from tests.benchmarks.measuring import Screen, new_home, run, take_turns
from tests.benchmarks.rows import Row, median_seconds
from tests.benchmarks.wide.sizes import cohort_and_outside
from tests.support.commands import PORTHOLE

ENTRIES = 100_000
TOPICS = ["breast cancer", "luminal subtype", "tumour suppressor", "copy number", "methylation"]
# Each search, and how many rows it must find. The rare word is in the oldest entry only.
SEARCHES = {
    "a common word": ("cancer", 200),
    "a rare word": ("GENE000000", 1),
    "an absent word": ("zebrafish", 0),
    "two common words": ("breast cancer", 200),
    "two letters, common": ("ca", 200),
    "two letters, absent": ("zq", 0),
}
# "No slower", with room for noise.
SAME = 1.1


def fill(store) -> None:
    chance = random.Random(1)
    with store.database.writing():
        for number in range(ENTRIES):
            query = f"GENE{number:06d} {chance.choice(TOPICS)}"
            text = f"PMID {chance.randrange(10**8)}: a study of {query} in {number % 900} patients"
            result = {"content": [{"type": "text", "text": text}]}
            call = Call("outside", "echo", {"text": query}, state=CallState.DONE, result=result)
            store.history.save(call, private=False)
            content = json.dumps(call.arguments)
            by = "you, by hand"
            store.ledger.add(LedgerEntry("tool", "outside", call.title, content, "may-leave", by))


def searches(store) -> Iterator[Row]:
    for name, search in (("history", store.history.search), ("ledger", store.ledger.entries)):
        for kind, (words, count) in SEARCHES.items():
            assert len(search(words)) == count, (name, words)
            seconds = median_seconds(partial(search, words))
            yield Row(f"search the {name}: {kind}", seconds * 1000, "ms", 100)


def gate(workspace) -> Row:
    genes = [f"PRIV{number}" for number in range(ENTRIES)]
    result = {"content": [{"type": "text", "text": json.dumps(genes)}]}
    private = Call("cohort", "shaped", state=CallState.DONE, result=result)
    workspace.store.history.save(private, private=True)
    assert len(StoredMemory(workspace.store).origins([gene.lower() for gene in genes])) == ENTRIES
    calls, waiting = workspace.calls, iter(genes[::500])
    state, server = calls.state("outside"), calls.config.server("outside")

    def assess():
        arguments = {"text": f"{next(waiting)} luminal breast cancer", "limit": 10}
        call = Call("outside", "echo", arguments, actor=Actor.CLAUDE)
        assert calls.gate.assess(call, state, server, Caller().grants).labels == ["from:cohort"]

    return Row(
        "assess a call, 100,000 tokens in the store", median_seconds(assess, 200) * 1000, "ms", 5
    )


def starts(homes: dict[str, str]) -> Iterator[Row]:
    def on_screen(env):
        with Screen([PORTHOLE], env=env) as screen:
            return screen.since_start("echo")

    def by_command(env):
        return run([PORTHOLE, "call", "outside", "echo", "text=marco"], "marco", env=env)

    for work, start in (("tools on screen", on_screen), ("a cold call", by_command)):
        works = {name: partial(start, {"PORTHOLE_HOME": home}) for name, home in homes.items()}
        run([PORTHOLE, "list"], "echo", env={"PORTHOLE_HOME": homes["empty"]})
        run([PORTHOLE, "list"], "echo", env={"PORTHOLE_HOME": homes["full"]})
        empty, full = take_turns(works, 7).values()
        ratio = full.seconds / empty.seconds
        yield Row(f"{work}, full store", ratio, "× an empty one", SAME, f"{full} against {empty}")


def front_ends() -> Iterator[Row]:
    with Screen([PORTHOLE]) as screen:
        screen.sees("echo")
        screen.rest()
        samples = {"open History": screen.after("\x1b[18~", "200+ calls")}
        screen.rest()
        samples["open Ledger"] = screen.after("\x1b[19~", "200+ records")
    samples["history --search"] = run([PORTHOLE, "history", "--search", "GENE000000"], "echo")
    samples["ledger --csv"] = run([PORTHOLE, "ledger", "--csv"], "outside", ENTRIES)
    samples["forget --all"] = run([PORTHOLE, "forget", "--all"], "calls")
    for work, sample in samples.items():
        yield Row(work, sample.seconds, "s", None, f"{sample.mib:.0f} MiB")


def measure() -> Iterator[Row]:
    homes = {}
    for name in ("empty", "full"):
        new_home(cohort_and_outside())
        homes[name] = os.environ["PORTHOLE_HOME"]
    workspace = Workspace(load())
    fill(workspace.store)
    yield from searches(workspace.store)
    yield gate(workspace)
    workspace.store.close()
    yield Row("the store's size", workspace.store.path.stat().st_size / 10**6, "MB")
    yield from starts(homes)
    yield from front_ends()
