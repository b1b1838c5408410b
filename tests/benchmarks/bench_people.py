"""Private data with a million people, and a private folder of 100,000 files and 50 GB."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from porthole.config.layers import user_file
from tests.benchmarks.measuring import new_home, run, take_turns
from tests.benchmarks.rows import Row
from tests.support.commands import PORTHOLE, server_entry

SYLLABLES = ["ka", "zo", "ru", "mi", "ten", "val", "qui", "bor", "nex", "ula"]


def write_people(folder: Path, count: int) -> None:
    folder.mkdir()
    with (folder / "people.csv").open("w") as table:
        table.write("mrn,name,age\n")
        for number in range(count):
            name = "".join(SYLLABLES[int(digit)] for digit in f"{number * 7919 % 10**6:06}")
            table.write(f"MRN{4_000_000 + number * 3},Ann {name.title()},{20 + number % 70}\n")


def write_scans(folder: Path) -> None:
    write_people(folder, 100)
    for number in range(100_000):
        (inner := folder / str(number // 1000)).mkdir(exist_ok=True)
        # Sparse files, which take no room.
        with (inner / f"{number}.dcm").open("wb") as scan:
            scan.truncate(500_000)


def measure() -> Iterator[Row]:
    homes = {}
    for name, write in (
        ("none", None),
        ("100 people", partial(write_people, count=100)),
        ("a million people", partial(write_people, count=1_000_000)),
        ("100,000 files", write_scans),
    ):
        new_home(server_entry("web", "instant.py"))
        homes[name] = {"PORTHOLE_HOME": os.environ["PORTHOLE_HOME"]}
        if write:
            write(data := Path("data").absolute())
            with user_file().open("a") as config:
                config.write(f'\n[[private]]\npath = "{data}"\nids = ["mrn", "name"]\n')
    new_home()
    call = [PORTHOLE, "call", "web", "echo", "text=outcome of 4471902 in luminal cancer"]
    first = {name: run(call, "luminal", env=env) for name, env in homes.items()}
    sample = first["a million people"]
    yield Row("the first reading of a million people", sample.seconds, "s", None, str(sample))
    for work, command, said in (
        ("a cold call", call, "luminal"),
        ("a start", [PORTHOLE, "list"], "echo"),
    ):
        samples = take_turns(
            {name: partial(run, command, said, env=env) for name, env in homes.items()}, 5
        )
        plain = samples.pop("none")
        for name, sample in samples.items():
            detail = f"{sample} against {plain}"
            yield Row(
                f"{work}, {name}",
                sample.processor - plain.processor,
                "s of CPU more",
                0.1,
                detail,
            )
            yield Row(f"{work}, {name}: memory", sample.mib - plain.mib, "MiB more", 50)
