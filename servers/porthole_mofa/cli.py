"""The command line: `porthole-mofa` serves a model, and its commands make and use one."""

import argparse
import gc
import logging
import os
import signal
import sys
from collections.abc import Callable
from dataclasses import fields
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from porthole_mofa import sources
from porthole_mofa.errors import MofaError, listing, say
from porthole_mofa.sources import VIEW_NAME, Choices, Endpoint, Tables

if TYPE_CHECKING:
    from porthole_mofa.loader import Loader


def main() -> None:
    # BLAS threads save little on these matrices, and spin against each other on a busy machine.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    # Where it cannot write its own folder, matplotlib takes a temporary one, and says so.
    logging.getLogger("matplotlib").setLevel(logging.ERROR)
    gc.set_threshold(50_000)  # Importing the science libraries makes many objects and no garbage.
    options = _parser().parse_args()
    os.umask(0o077)  # What the commands write holds patients' ids and values.
    try:
        for name in ("views", "gene_sets", "likelihoods", "transforms"):
            if len(pairs := dict(given := getattr(options, name, []))) < len(given):
                raise MofaError(f"Two {name.replace('_', ' ')} are given under the same name.")
            setattr(options, name, pairs)
        tables = _filled(Tables, options)
        if options.example and (options.model or tables.views or tables.metadata):
            raise MofaError(
                "--example serves the public cohort alone, so it excludes --model, --view and "
                "--metadata. Give your own data its own entry, as `porthole-mofa fit` prints it: "
                "the example's entry lets results go to the model unasked."
            )
        if not all(endpoint.time for endpoint in tables.endpoints):
            raise MofaError("--event needs --time. Give them in pairs: --time A --event B.")
        options.model = options.model or sources.PACKED_MODEL
        for path in tables.gene_sets.values():
            from porthole_mofa.enrichment import read_gmt

            read_gmt(path)  # A fault in it stops the start.
        options.run(options, tables)
    except (MofaError, OSError) as error:
        say(f"porthole-mofa: {error}")
        sys.exit(2)
    except MemoryError:
        say("porthole-mofa: there is not enough memory. Use fewer features or samples.")
        sys.exit(2)
    except KeyboardInterrupt:
        say("porthole-mofa: interrupted.")
        sys.exit(130)


def _filled(kind: Any, options: argparse.Namespace) -> Any:
    """Options that were not given are absent, so that the defaults are those of `kind`."""
    return kind(**{f.name: getattr(options, f.name) for f in fields(kind) if f.name in options})


def _serve(options: argparse.Namespace, tables: Tables) -> None:
    # Otherwise scikit-learn's joblib makes a semaphore, and warns on a read-only file system.
    os.environ.setdefault("JOBLIB_MULTIPROCESSING", "0")

    @cache
    def loader() -> "Loader":
        from porthole_mofa.loader import Loader

        return Loader(options.model, tables)

    sources.model_file(options.model)
    # Files that `fit` has not checked are checked now, so that a fault stops the start.
    recorded = sources.recorded_outline(options.model) if tables == Tables() else None
    outline = recorded if recorded and recorded.columns else loader().outline

    from porthole_mofa.server import Worker, build_server

    worker = Worker(lambda: loader().cohort)
    server = build_server(outline, worker, list(tables.collections), options.per_patient)
    gc.freeze()
    server.run()
    os._exit(0)  # A normal exit would tear down libraries that the warm-up may be importing.


def _fit(options: argparse.Namespace, tables: Tables) -> None:
    from porthole_mofa.commands.fit import fit

    for stop in (signal.SIGTERM, signal.SIGHUP):  # so that the draft, with its ids, is removed
        if signal.getsignal(stop) is signal.SIG_DFL:
            signal.signal(stop, signal.default_int_handler)
    fit(tables, _filled(Choices, options), options.out)


def _export(options: argparse.Namespace, tables: Tables) -> None:
    from porthole_mofa.commands.export import export
    from porthole_mofa.loader import load_cohort

    export(load_cohort(options.model, tables), options.out)


def _project(options: argparse.Namespace, tables: Tables) -> None:
    from porthole_mofa.commands.project import project

    project(options.model, tables, options.in_group, options.out)


def _report(options: argparse.Namespace, tables: Tables) -> None:
    from porthole_mofa.commands.report import report
    from porthole_mofa.loader import load_cohort

    report(load_cohort(options.model, tables), options.adjust, options.out)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="porthole-mofa",
        description="Serve a fitted MOFA model over MCP, on stdio.",
        argument_default=argparse.SUPPRESS,
    )
    parser.set_defaults(run=_serve, model=None, in_group=None, adjust=[])
    switch = partial(parser.add_argument, action="store_true", default=False)
    switch("--example", help="serve the packed public cohort, and refuse any other data")
    switch("--per-patient", help="offer plots of single patients, marked as for the user alone")
    model = "a MOFA .hdf5 file, or a folder written by fit (default: the packed cohort)"
    parser.add_argument("--model", type=_path, metavar="FILE|DIR", help=model)
    _add_table_options(parser, "a view's table, with the model's samples and any to hold out")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")

    def command(run: Callable[..., None], about: str, out: str, views: str = "") -> Any:
        # An option that is not given here keeps the value that it has before the command's name.
        own = commands.add_parser(
            run.__name__[1:], help=about, description=about, argument_default=argparse.SUPPRESS
        )
        own.set_defaults(run=run)
        if run is not _fit:
            own.add_argument("--model", type=_path, metavar="FILE|DIR", help=model)
        written = f"the {'file' if out == 'FILE' else 'folder'} to write"
        own.add_argument("--out", type=_path, required=True, metavar=out, help=written)
        _add_table_options(own, views or "a view's table, if the model lacks it", bool(views))
        return own.add_argument

    _add_fit_options(command(_fit, "Fit a model to your own tables.", "DIR", "a view's table"))
    command(_export, "Write a model's factors, weights, R² and imputed values as CSV.", "DIR")
    about = "Place new samples on a model's factors."
    add = command(_project, about, "FILE", "their table of a view")
    add("--in-group", metavar="NAME", help="their group, if the model has several")
    add = command(_report, "Write a report with figures, tables and methods.", "DIR")
    add("--adjust", type=_names, action="extend", metavar="A,B", help="what to adjust tests for")
    return parser


def _add_table_options(parser: argparse.ArgumentParser, view: str, required: bool = False) -> None:
    add = parser.add_argument_group("tables (CSV, TSV, .gz, .xlsx, .h5ad or .h5mu)").add_argument
    files = partial(add, type=_named_file, action="append")
    view += "; repeat for each view"
    files("--view", dest="views", required=required, metavar="NAME=FILE", help=view)
    add("--metadata", type=_path, metavar="FILE", help="one row for each sample")
    add("--label", metavar="COLUMN", help="the column of groups to predict, such as subtypes")
    add("--columns", type=_names, metavar="A,B", help="the only metadata columns to know")
    add("--missing", action="append", metavar="WORD", help="a word for no value in the metadata")
    add("--id-column", metavar="COLUMN", help="the metadata's column of sample ids, if in doubt")
    add("--samples-in", choices=["rows", "columns"], help="where views have samples, if in doubt")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, if in doubt")
    sets = "a further collection of gene sets; repeat for each"
    files("--gene-sets", metavar="FILE.gmt", help=sets)
    names = "a table of features and the names to show for them; repeat for each"
    files("--feature-names", type=_path, metavar="FILE", help=names)
    add("--patients", choices=["all", "training"], help="whether tests use held-out patients too")
    part = partial(add, action=_EndpointPart, dest="endpoints", metavar="COLUMN")
    part("--time", const="time", help="times to an event; repeat with --event for each endpoint")
    part("--event", const="event", help="whether the event happened")
    value = "the value that means it did, if in doubt"
    part("--event-value", const="value", metavar="VALUE", help=value)


class _EndpointPart(argparse.Action):
    """Fills in the last endpoint, or starts another if that one has this part."""

    def __call__(self, _parser: Any, options: Any, value: Any, _flag: Any = None) -> None:
        ends = list(getattr(options, self.dest, []))
        last = ends.pop() if ends and not getattr(ends[-1], self.const) else Endpoint()
        setattr(options, self.dest, [*ends, last._replace(**{self.const: value})])


def _add_fit_options(add: Callable[..., object]) -> None:
    def ranged(name: str, low: int, high: float, meaning: str) -> None:
        """It takes whole numbers, unless `high` is a fraction."""

        def number(text: str) -> float:
            if not low <= (value := type(high)(text)) <= high:
                raise argparse.ArgumentTypeError(f"{text} is not between {low} and {high}")
            return value

        meaning += f" (default: {default})" if (default := getattr(Choices, name)) else ""
        add(f"--{name.replace('_', '-')}", type=number, metavar="N", help=meaning)

    def for_view(name: str, words: list[str]) -> None:
        def choice(text: str) -> tuple[str, str]:
            view, _, word = text.rpartition("=")
            if not view or word.casefold() not in words:
                raise argparse.ArgumentTypeError(f"{text!r} is not VIEW= and {kinds}")
            return view, word.casefold()

        kinds = f"one of {listing(words)}"
        meaning = f"{kinds} (default: by the view's values)"
        repeated(f"--{name}", dest=f"{name}s", type=choice, metavar="VIEW=KIND", help=meaning)

    repeated = partial(add, action="append")
    ranged("factors", 1, 100, "factors (default: 10, or fewer for few samples)")
    ranged("max_features", 1, 10**7, "most variable features kept per view")
    ranged("test_size", 0, 0.9, "share held out to score the label (default: 0.25 with one)")
    ranged("iterations", 2, 10**5, "most iterations to run")
    ranged("seed", 1, 2**32 - 1, "seed of the split and the fit")  # mofapy2 takes 0 for random.
    ranged("seeds", 1, 20, "fits in all; further ones measure stability")
    add("--group", metavar="COLUMN", help="groups to centre apart, such as batches")
    excluded = "samples or patients to leave out"
    add("--exclude", type=_names, action="extend", metavar="ID,…", help=excluded)
    repeated("--where", metavar="COLUMN=VALUE", help="fit only these samples; != leaves them out")
    for_view("likelihood", ["gaussian", "bernoulli", "poisson"])
    for_view("transform", ["log", "log-cpm", "none"])
    placed = "how held-out samples are placed on the factors (default: joint)"
    add("--projection", choices=["joint", "by-view"], help=placed)
    without = "leave the measurements out of the model file"
    add("--without-data", dest="with_data", action="store_false", help=without)


def _path(text: str) -> Path:
    return Path(os.path.expanduser(text))


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _named_file(text: str) -> tuple[str, Path]:
    """NAME=FILE, or a file alone, which is then named after itself."""
    name, _, path = text.partition("=")
    if path and VIEW_NAME.fullmatch(name):
        return name, _path(path)
    file = sources.split_part(_path(text))[0]
    if not (found := VIEW_NAME.search(file.name.partition(".")[0])) or not file.is_file():
        raise argparse.ArgumentTypeError(
            f"{text!r} is no file, and not NAME=FILE as in rna=rna.csv"
        )
    return found[0], _path(text)
