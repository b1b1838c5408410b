"""A rule with 100,000 listed values, and the look for saved restrictions before each send."""

import random
import time
from pathlib import Path

from porthole.config.layers import load, take_up_restrictions
from porthole.gate.masks import Masker
from porthole.gate.matcher import Strings, scan
from porthole.gate.rules import check_rules
from porthole.secrets import Secrets
from tests.benchmarks.measuring import new_home
from tests.benchmarks.rows import Row, median_seconds


def measure() -> list[Row]:
    chance = random.Random(1)
    ids = [f"P-{number:06},{chance.randrange(10**7, 10**8)}" for number in range(50_000)]
    new_home()
    Path("ids.csv").write_text("\n".join(["sample,mrn", *ids]))
    rule = 'name = "ids"\nvalues = "ids.csv"\ncolumns = ["sample", "mrn"]\naction = "mask"'
    Path("config.toml").write_text(f"[[rules]]\n{rule}\n")
    config, secrets = load(), Secrets()
    start = time.perf_counter()
    check_rules(config)
    reading = time.perf_counter() - start

    def call():
        take_up_restrictions(config, check_rules)
        assert scan(Strings(["outcome of P-004711 in luminal cancer"]), config.rules, secrets)

    table = "\n".join(f"{line},{chance.random()}" for line in ids)
    masking = median_seconds(lambda: Masker(config.rules, secrets).mask(table), 3)
    return [
        Row("read 100,000 listed values", reading * 1000, "ms", None, "once for each change"),
        Row("check a call against them", median_seconds(call, 200) * 1000, "ms", 5),
        Row("mask a table that holds them all", masking * 1000, "ms", None, "1.9 MB"),
    ]
