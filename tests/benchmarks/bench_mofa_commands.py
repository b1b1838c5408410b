"""`porthole-mofa report`, and reading and fitting at ten times the samples or features."""

import cProfile
import gzip
import io
import pstats
import tempfile
import tracemalloc
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from porthole_mofa.sources import PACKED_TABLES, Tables
from porthole_mofa.tables.views import ViewFiles
from tests.benchmarks.bench_mofa import SCALES, copies
from tests.benchmarks.measuring import run
from tests.benchmarks.rows import Row, median_seconds
from tests.mofa.cohorts import COMMAND, fit_cohort, save, simulate


def reading(name: str, path: Path, samples: int, features: int) -> Row:
    with gzip.open(PACKED_TABLES / "mirna.csv.gz", "rt") as text:
        header, *rows = (line.strip().split(",", 1) for line in text)
    rows = rows[:200]
    ids = copies([sample for sample, _ in rows], samples)
    lines = [",".join(["sample", *copies(header[1].split(","), features)])]
    lines += [
        ",".join([sample, *[values] * features])
        for sample, (_, values) in zip(ids, rows * samples, strict=True)
    ]
    path.write_text("\n".join(lines))

    def read():
        return ViewFiles(Tables({"mirna": path})).read(ids)["mirna"]

    seconds = median_seconds(read, runs=1)
    tracemalloc.start()
    rows, columns = read().shape
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    return Row(
        f"{name}: read one view", seconds, "s", None, f"{rows} x {columns}; peak {peak:.0f} MB"
    )


def fitting(name: str, folder: Path, samples: int, features: int) -> Row:
    """A simulated cohort and few iterations: the packed one at ten times takes minutes."""
    options = save(folder, *simulate(200 * samples, 500 * features))
    options += [
        "--max-features",
        10**6,
        "--iterations",
        10,
        "--seeds",
        1,
        "--out",
        folder / "fitted",
    ]
    done = run([COMMAND, "fit", *options], "sealed")
    detail = f"{200 * samples} samples x {1000 * features} features; peak {done.mib:.0f} MiB"
    return Row(f"{name}: fit, 10 iterations", done.seconds, "s", None, detail)


def checking(folder: Path) -> Row:
    """The share of a fit's time that its checks take, by a profile of one run."""
    metadata, views = simulate(200, 1000)
    metadata = metadata.assign(
        **{f"PC{at}": views["lipid"].iloc[::-1, at].values for at in range(30)}
    )
    with cProfile.Profile() as profile, redirect_stdout(None), redirect_stderr(io.StringIO()):
        fit_cohort(folder, metadata, views, seeds=3)
    spent = {
        name: p.cumtime
        for name, p in pstats.Stats(profile).get_stats_profile().func_profiles.items()
    }
    checks = sum(spent[name] for name in ("_copies", "technical", "_say_findings"))
    return Row("checks, as a share of fit", 100 * checks / spent["fit_cohort"], "%", 5)


def reporting(folder: Path) -> Row:
    done = run([COMMAND, "report", "--out", folder], "")
    figures = len(list(folder.glob("figures/*.pdf")))
    assert figures > 40
    return Row("packed cohort: report", done.seconds, "s", 6, f"{figures} figures, as SVG and PDF")


def measure() -> list[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        rows = [reporting(folder / "report"), checking(folder)]
        for name, scale in SCALES.items():
            name = "small cohort" if scale == (1, 1) else name
            rows += [reading(name, folder / "view.csv", *scale), fitting(name, folder, *scale)]
    return rows
