"""Run a job at its usual size and at ten times that, and make the inputs that jobs share."""

import json
import math
from collections.abc import Callable, Iterator
from pathlib import Path

from tests.benchmarks.measuring import Failed, Sample
from tests.benchmarks.rows import Row
from tests.support.commands import server_entry

MB = 1_050_000
# Its results are released, so that the work of passing them on is timed too.
SEALED = 'network = "sealed"\nto_model = "allow"'
CATALOG = Path(__file__).parents[4] / "shared" / "catalogs" / "scmcp.json"
# Ten times the work, and some room for noise.
LINEAR = 12

Steps = Iterator[tuple[str, Sample]]


def tenfold(title: str, job: Callable[[int], Steps], size: int) -> Iterator[Row]:
    """A row for each step of the job. The title has {} where the two sizes go."""
    sizes = (
        f"{size // MB} and {size * 10 // MB} MB" if size >= MB else f"{size:,} and {size * 10:,}"
    )
    title = title.format(sizes)
    try:
        usual, large = dict(job(size)), dict(job(size * 10))
    except (Failed, AssertionError) as failure:
        yield Row(title, math.nan, "", None, " ".join(str(failure).split())[:160])
        return
    for step, sample in large.items():
        detail = f"{usual[step]}, then {sample} with {sample.processor:.2f} s of processor"
        if sample.still:
            detail += f", still for {sample.still * 1000:.0f} ms"
        yield Row(f"{title}: {step}", sample.seconds / usual[step].seconds, "×", LINEAR, detail)


def many_servers(count: int) -> str:
    entries = (server_entry(f"s{n}", "instant.py", "--tag", n, more=SEALED) for n in range(count))
    return "".join(entries)


def real_catalog(copies: int, folder: Path) -> str:
    """A server with scmcp's 76 tools, which have deep schemas, that many times over."""
    if not CATALOG.exists():
        raise Failed("the captured catalog is absent")
    answers = json.loads(CATALOG.read_text(encoding="utf-8"))
    listed = answers["tools/list"]
    listed["tools"] = [
        tool | {"name": f"{tool['name']}_v{copy}"}
        for copy in range(copies)
        for tool in listed["tools"]
    ]
    (folder / "catalog.json").write_text(json.dumps(answers))
    return server_entry("real", "instant.py", "--catalog", folder / "catalog.json")


def cohort_and_outside(*prepared) -> str:
    """A private server whose results take any shape, and one that can reach the network."""
    cohort = server_entry("cohort", "samples.py", *prepared, more=SEALED)
    return cohort + server_entry("outside", "instant.py")
