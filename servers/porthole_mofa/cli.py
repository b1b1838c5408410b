"""The command line: `porthole-mofa` serves a model, and `porthole-mofa fit` makes one."""

import argparse
import gc
import os
import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from porthole_mofa.errors import MofaError, say
from porthole_mofa.sources import PACKED_MODEL, Tables, model_file, recorded_outline

if TYPE_CHECKING:
    from porthole_mofa.cohort import Cohort


def main() -> None:
    # BLAS threads save little on these matrices, and spin against each other on a busy machine.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    options = _parser().parse_args()
    try:
        views = dict(options.view)
        if len(views) < len(options.view):
            raise MofaError("Two --view options have the same name.")
        tables = Tables(
            views,
            options.metadata,
            options.label,
            options.id_column,
            options.samples_in,
            options.decimal,
        )
        if options.command == "fit":
            from porthole_mofa.commands.fit import Choices, fit

            choices = Choices(
                options.factors,
                options.max_features,
                options.test_size,
                options.iterations,
                options.seed,
                options.projection,
            )
            fit(tables, choices, options.out)
        else:
            serve(options.model, tables)
    except (MofaError, OSError) as error:
        say(f"porthole-mofa: {error}")
        sys.exit(2)
    except KeyboardInterrupt:
        say("porthole-mofa: interrupted.")
        sys.exit(130)


def serve(model: Path, tables: Tables) -> None:
    # Otherwise scikit-learn's joblib makes a semaphore, and warns on a read-only file system.
    os.environ.setdefault("JOBLIB_MULTIPROCESSING", "0")

    @cache
    def load() -> "Cohort":
        from porthole_mofa.loader import load_cohort

        return load_cohort(model, tables)

    model_file(model)
    gc.disable()  # Imports make no garbage, and looking for it is a tenth of the start.
    if tables != Tables() or not (outline := recorded_outline(model)):
        # Files that `fit` has not checked are checked now, so that a fault stops the start.
        from porthole_mofa.loader import read_outline

        outline = read_outline(model, tables)

    from porthole_mofa.server import Worker, build_server

    server = build_server(outline, Worker(load))
    gc.freeze()
    gc.enable()
    server.run()
    os._exit(0)  # A normal exit would tear down libraries that the warm-up may be importing.


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="porthole-mofa", description="Serve a fitted MOFA model over MCP, on stdio."
    )
    parser.add_argument(
        "--model",
        type=_path,
        default=PACKED_MODEL,
        metavar="FILE|DIR",
        help="a MOFA .hdf5 file, or a folder written by fit (default: the packed cohort)",
    )
    _add_table_options(parser, required=False)
    about = "Fit a model to your own tables, and write a folder that --model opens."
    fit = parser.add_subparsers(dest="command").add_parser("fit", help=about, description=about)
    _add_table_options(fit, required=True)
    fit.add_argument("--out", type=_path, required=True, metavar="DIR", help="the folder to write")
    fit.add_argument(
        "--factors",
        type=_between(int, 1, 100),
        metavar="N",
        help="factors to fit (default: 10, or a third of the training samples if that is fewer)",
    )
    fit.add_argument(
        "--projection",
        choices=["joint", "by-view"],
        default="joint",
        help="how held-out samples are placed on the factors (default: joint)",
    )
    for flag, kind, default, meaning in (
        ("--max-features", _between(int, 1, 10**7), 2000, "most variable features kept per view"),
        ("--test-size", _between(float, 0, 0.9), 0.25, "share of the samples that is held out"),
        ("--iterations", _between(int, 2, 10**5), 500, "most iterations to run"),
        # mofapy2 takes a seed of 0 to mean a random one.
        ("--seed", _between(int, 1, 2**32 - 1), 42, "seed of the split and the fit"),
    ):
        fit.add_argument(
            flag, type=kind, default=default, metavar="N", help=f"{meaning} (default: {default})"
        )
    return parser


def _add_table_options(parser: argparse.ArgumentParser, *, required: bool) -> None:
    add = parser.add_argument_group("tables (CSV, TSV, .gz, .xlsx or .xlsx#SHEET)").add_argument
    view = "one view's table" + ("" if required else ", with training and held-out patients")
    add(
        "--view",
        type=_view,
        action="append",
        default=[],
        required=required,
        metavar="NAME=FILE",
        help=f"{view}; repeat for each view",
    )
    add("--metadata", type=_path, required=required, metavar="FILE", help="one row for each sample")
    add(
        "--label",
        required=required,
        metavar="COLUMN",
        help="the column of groups, such as subtypes",
    )
    add("--id-column", metavar="COLUMN", help="the metadata's column of sample ids, if in doubt")
    add(
        "--samples-in",
        choices=["rows", "columns"],
        help="where views have their samples, if in doubt",
    )
    add(
        "--decimal",
        choices=[".", ","],
        metavar="MARK",
        help="the decimal mark (. or ,), if in doubt",
    )


def _path(text: str) -> Path:
    return Path(os.path.expanduser(text))  # noqa: PTH111 (Path's raises for an unknown user)


def _view(text: str) -> tuple[str, Path]:
    if not (found := re.fullmatch(r"(\w[\w .+-]*)=(.+)", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=FILE, as in rna=rna.csv")
    return found[1], _path(found[2])


def _between(kind: Callable[[str], float], low: float, high: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not low <= (value := kind(text)) <= high:
            raise argparse.ArgumentTypeError(f"{text} is not between {low} and {high}")
        return value

    return number
