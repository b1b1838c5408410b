"""A store with 100,000 calls, ledger entries and remembered tokens, beside an empty one.

`records:year` makes it a million of each, over 1 GB, which takes several minutes.
"""

import json
import os
import random
import time
import uuid
from collections.abc import Iterator
from functools import partial

from porthole.calls.memory import StoredMemory
from porthole.config.files import state_folder
from porthole.gate.tokens import sought
from porthole.models.calls import Call, CallState
from porthole.models.plain import plain
from porthole.secrets import Secrets
from porthole.store.store import FILE_NAME, Store
from tests.benchmarks.measuring import Screen, new_home, run, take_turns
from tests.benchmarks.rows import Row, median_seconds
from tests.benchmarks.wide.sizes import cohort_and_outside
from tests.store.stores import forget, index_all, saved
from tests.support.commands import PORTHOLE

PARTS = ("year",)
TOPICS = ["breast cancer", "luminal subtype", "tumour suppressor", "copy number", "methylation"]
# An id is in one entry, but its number alone counts too, and a few others hold that by chance.
FEW = range(1, 20)
# Each search, and how many rows it may find.
SEARCHES = {
    "a common word": ("cancer", [200]),
    "a rare id": ("GENE001234", FEW),
    # The index cannot tell its number from any other with 000 in it.
    "a rare id that repeats one digit": ("GENE000000", FEW),
    "an absent word": ("zebrafish", [0]),
    "two common words": ("breast cancer", [200]),
    "two letters, common": ("ca", [200]),
    "two letters, absent": ("語言", [0]),
}
# "No slower", with room for noise.
SAME = 1.1


def fill(store, count: int) -> None:
    """Rows as the store writes them, but in bulk. The store then indexes them itself."""
    chance = random.Random(1)
    details = json.dumps(
        plain(Call("outside", "echo", {"text": "QUERY"}, state=CallState.DONE, id="ID"))
    )
    with store.database.writing() as connection:
        for number in range(1, count + 1):
            id, query = (
                f"{chance.getrandbits(64):016x}",
                f"GENE{number - 1:06d} {chance.choice(TOPICS)}",
            )
            text = f"PMID {chance.randrange(10**8)}: a study of {query} in {number % 900} patients"
            row = {"seq": number, "id": id, "sent": json.dumps({"text": query})}
            row["details"] = details.replace("QUERY", query).replace("ID", id)
            row["result"] = json.dumps({"content": [{"type": "text", "text": text}]})
            connection.execute(
                "INSERT INTO calls VALUES (:seq, :id, :seq, 'outside', 'echo', 'tool', 'hand',"
                " 'done', 'may-leave', 0.1, NULL, 1, 0, :sent, :details, '');"
                "INSERT INTO results VALUES (:seq, :result);"
                "INSERT INTO ledger VALUES (:seq, :id, :seq, 'tool', 'outside', 'outside › echo',"
                " 'may-leave', 'you, by hand', '[]', :id, NULL, :sent, 0, 1, '')",
                row,
            )
    store.history.index.catch_up()
    store.ledger.index.catch_up()


def searches(store, limit: float | None) -> Iterator[Row]:
    for name, search in (("history", store.history.search), ("ledger", store.ledger.entries)):
        for kind, (words, counts) in SEARCHES.items():
            assert len(search(words)) in counts, (name, words)
            seconds = median_seconds(partial(search, words))
            yield Row(f"search the {name}: {kind}", seconds * 1000, "ms", limit)


def look_up(store) -> Row:
    genes = [f"PRIV{number}" for number in range(100_000)]
    saved(store, json.dumps(genes), private=True)
    index_all(store)
    memory, waiting = StoredMemory(store), iter(genes[::500])

    def once():
        assert memory.origins(sought(f"{next(waiting)} luminal breast cancer"))

    return Row("look a query up among 100,000 tokens", median_seconds(once, 200) * 1000, "ms", 5)


def after_a_large_result(store) -> Iterator[Row]:
    """Each look-up starts afresh, as that of a new command does."""
    chance = random.Random(2)
    table = "".join(
        f"{uuid.UUID(int=chance.getrandbits(128))},MRN{number:07},Okafor,19{30 + number % 70}-03-"
        f"{10 + number % 18},{chance.uniform(15, 40):.1f},Invasive ductal carcinoma\n"
        for number in range(108_000)
    )
    call = saved(store, table, private=True)
    for kind, query, known in (
        ("an unrelated query", "role of ESR1 in endocrine resistance since 2019", False),
        ("an id from its last row", "outcome of MRN0107999", True),
        ("a date that it lacks", "born on 30/05/1961", False),
    ):

        def once(query=query, known=known):
            assert bool(StoredMemory(store).origins(sought(query))) == known

        detail = f"{len(table) / 1e6:.1f} MB"
        yield Row(
            f"delay after a large private result: {kind}", median_seconds(once, 3), "s", 0.2, detail
        )
    forget(store, call.id)


def forget_one(store) -> Row:
    ids = iter([call.id for call in store.history.search("GENE00050", 5)])
    return Row("forget one call", median_seconds(lambda: forget(store, next(ids))) * 1000, "ms")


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
        empty, full = take_turns(works, 3).values()
        ratio = full.seconds / empty.seconds
        yield Row(f"{work}, full store", ratio, "× an empty one", SAME, f"{full} against {empty}")


def front_ends(count: int) -> Iterator[Row]:
    with Screen([PORTHOLE]) as screen:
        screen.sees("echo")
        screen.rest()
        samples = {"open History": screen.after("\x1b[18~", "200+ calls")}
        screen.rest()
        samples["open Ledger"] = screen.after("\x1b[19~", "200+ entries")
    samples["history --search"] = run([PORTHOLE, "history", "--search", "GENE000000"], "echo")
    samples["ledger --summary"] = run([PORTHOLE, "ledger", "--summary"], "may have left")
    samples["ledger --csv"] = run([PORTHOLE, "ledger", "--csv"], "outside", count)
    # A year's store would take longer than a run may.
    if count < 1_000_000:
        samples["forget --all"] = run([PORTHOLE, "forget", "--all"], "calls")
    for work, sample in samples.items():
        yield Row(work, sample.seconds, "s", None, f"{sample.mib:.0f} MiB")


def measure(*parts) -> Iterator[Row]:
    count, homes = 1_000_000 if parts else 100_000, {}
    for name in ("empty", "full"):
        new_home(cohort_and_outside())
        homes[name] = os.environ["PORTHOLE_HOME"]
    store = Store(state_folder() / FILE_NAME, Secrets())
    began = time.perf_counter()
    fill(store, count)
    yield Row(f"write and index {count:,} calls and entries", time.perf_counter() - began, "s")
    yield from searches(store, None if parts else 100)
    yield look_up(store)
    yield from after_a_large_result(store)
    yield forget_one(store)
    store.close()
    yield Row("the store's size", store.path.stat().st_size / 10**6, "MB")
    yield from starts(homes)
    yield from front_ends(count)
