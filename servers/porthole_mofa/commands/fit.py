"""`porthole-mofa fit`: from a user's tables to a folder that the server opens.

To rebuild data/model, give it the three views and the metadata in data/brca, with
`--label subtype --projection by-view --without-data`, and leave out ids.csv.
"""

import hashlib
import json
import os
import re
import shutil
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from porthole_mofa import checks, classifier, endpoints, enrichment, trainer
from porthole_mofa.answers import MIN_GROUP
from porthole_mofa.cohort import Cohort
from porthole_mofa.columns import (
    Column,
    check_label,
    far_outliers,
    find_patients,
    has_value,
    id_forms,
    make_column,
    natural_order,
)
from porthole_mofa.commands.entry import configuration, write_ids
from porthole_mofa.errors import MofaError, choose, counted, listing, say, split_names
from porthole_mofa.model import (
    Codes,
    Matrix,
    Measurements,
    Model,
    Record,
    held_out_entry,
    measured_r2_entry,
    read_model,
    read_record,
    regressed,
    write_record,
)
from porthole_mofa.projection import aligned, check_values, project
from porthole_mofa.sources import (
    IDS_FILE,
    MODEL_FILE,
    PACKED_GENE_SETS,
    SETTINGS_FILE,
    Endpoint,
    Tables,
    recorded_outline,
    split_part,
)
from porthole_mofa.tables.ids import id_key, match_ids
from porthole_mofa.tables.metadata import Metadata, metadata_cells, read_with_heading
from porthole_mofa.tables.names import read_feature_names
from porthole_mofa.tables.views import ViewFiles, transformed
from porthole_mofa.tables.wide import FROM_TOOL

LIBRARIES = ("mcp-porthole", "mofapy2", "numpy", "pandas", "scipy", "scikit-learn", "h5py")
LARGEST_COUNT = 200  # up to which counts are not taken per million
FEWEST_OMICS_FEATURES = 100  # a smaller table may be of unlike things, such as laboratory values
BAR = 30  # characters


@dataclass(frozen=True)
class Choices:
    factors: int | None = None
    max_features: int = 2000
    test_size: float | None = None
    iterations: int = 500
    seed: int = 42
    seeds: int = 3
    projection: str = "joint"
    group: str | None = None
    with_data: bool = True
    exclude: list[str] = field(default_factory=list)
    where: list[str] = field(default_factory=list)
    likelihoods: dict[str, str] = field(default_factory=dict)
    transforms: dict[str, str] = field(default_factory=dict)


def fit(tables: Tables, choices: Choices, out: Path) -> None:
    if find_spec("mofapy2") is None:
        raise MofaError("Fitting needs mofapy2. In Porthole's folder, run: pip install '.[fit]'")
    _check_folder(out)
    files = ViewFiles(tables)
    listed = _read_metadata(tables, files)
    views = _chosen(files.read(list(listed)), listed, choices)
    samples = _measured_samples(views, files)
    cells = metadata_cells(listed, samples)
    patient_column, patients = find_patients(cells) or (None, None)
    if patients is not None:
        say(f"{patient_column!r} shows that the samples come from {patients.max() + 1} patients.")
    has_own_groups = len({row.get("group") for row in files.long_metadata.values()}) > 1
    if has_own_groups and not choices.group and (tables.label or "").casefold() != "group":
        choices = replace(choices, group="group")
    kept = tables.wanted(list(cells))
    group = choices.group and choose("metadata column", choices.group, cells)
    columns = _columns(cells, [*kept, *filter(None, [group])], samples, patients, tables)
    if label := columns[choose("metadata column", tables.label, cells)] if tables.label else None:
        check_label(label)
    declared = _endpoints({name: columns[name] for name in kept}, tables)
    copies = _copies(views, columns, label, samples)
    groups = _groups(samples, columns[group] if group else None, label)
    totals = {v: t.sum(axis=1) for v, t in views.items() if not (t.to_numpy() < 0).any()}
    views, about = _prepared(views, choices, files)
    choices = replace(choices, test_size=_test_size(choices, label))
    train, test = split(samples, patients, label, groups, choices)
    problem = _problem(views, about, groups, train, choices)
    names = read_feature_names(
        tables.feature_names, [n for t in problem.views.values() for n in t.columns]
    )
    settings = _settings(tables, about, replace(choices, factors=problem.factors))
    settings |= {"label": label and label.name, "columns": kept, "endpoints": declared}
    settings |= {"copies": copies}
    # The other projection shrinks the held-out patients' values.
    settings["patients"] = tables.patients or (
        "all" if choices.projection == "joint" else "training"
    )

    headings = files.id_headings
    del files
    # The later steps need about this much more. If it is not there, say so before the long wait.
    np.empty((3 * len(samples), sum(table.shape[1] for table in problem.views.values())))
    with _progress("Fit") as progress:
        fitted = trainer.Fit(problem, progress)
    say("Converged." if fitted.converged else "Warning: not converged. Raise --iterations.")
    settings["converged"] = fitted.converged
    with _draft(out) as draft:
        fitted.save(draft / MODEL_FILE)
        del fitted
        model = read_model(draft / MODEL_FILE)
        if not np.isfinite(model.scores).all():
            raise MofaError("The fit gave no finite factors. Check the tables for extreme values.")
        if choices.seeds > 1:
            settings["stability"] = _stability(model, problem, choices.seeds - 1)
        del problem
        ordered = [*model.samples, *test]
        data = {view: aligned(model, view, views.pop(view), ordered) for view in model.views}
        sums = {view: own.reindex(model.samples).to_numpy() for view, own in totals.items()}
        cells = metadata_cells(listed, ordered)
        # The small-group rules need to know which samples are one patient's.
        stored = {name: cells[name] for name in filter(None, [*kept, patient_column])}
        record = Record(settings, test, np.empty(0), stored, feature_names=names)
        record.held_out_groups = [list(model.groups).index(groups[sample]) for sample in test]
        cohort = _complete(model, record, data, sums, replace(tables, feature_names=[]))
        _write_model(cohort, with_data=choices.with_data)
        (draft / SETTINGS_FILE).write_text(json.dumps(settings, indent=2) + "\n", encoding="utf-8")
        id_columns = write_ids(draft / IDS_FILE, listed, tables)
    _say_findings(cohort)
    say(f"Wrote {out}. To serve it sealed, add this to Porthole's configuration:")
    print(configuration(out, id_columns, tables, headings))


def _stability(model: Model, problem: trainer.FitTask, refits: int) -> list[float]:
    weights, found = np.vstack(list(model.weights.values())), []
    for number in range(1, refits + 1):
        with _progress(f"Refit {number} of {refits}") as progress:
            other = trainer.Fit(problem.resampled(number), progress).weights
        found.append(trainer.agreement(weights, other))
    return list(map(float, np.min(found, axis=0).round(3)))


def _say_findings(cohort: Cohort) -> None:
    model = cohort.model
    say(f"{len(cohort.active)} of {len(model.factors)} factors are active.")
    analysed = {model.factors[at] for at in cohort.analysed}
    for sentence in checks.sentences(f for f in cohort.findings if f.factor in analysed):
        say(f"Warning: {sentence}")
    for factor, few in cohort.outliers.items():
        ids = np.array(cohort.samples)[np.isin(cohort.patient_codes, few)]
        if factor in analysed:
            say(f"To fit without the outliers of {factor}: --exclude {','.join(ids[:20])}")


def _check_folder(out: Path) -> None:
    """Refuse now what would fail after the fit, or overwrite a file that `fit` did not write."""
    existing = next(folder for folder in (out, *out.absolute().parents) if folder.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise MofaError(f"{existing} is not a folder that can be written to. Choose another --out.")
    model = out / MODEL_FILE
    outline = recorded_outline(out)
    record = read_record(model) if model.exists() and not outline else None
    for name in (MODEL_FILE, SETTINGS_FILE, IDS_FILE):
        is_own = outline or (record and name != SETTINGS_FILE)
        if (out / name).exists() and not is_own:
            raise MofaError(f"{out} holds a {name} from another program. Choose another --out.")


def _read_metadata(tables: Tables, files: ViewFiles) -> Metadata:
    if not tables.metadata:
        return files.own_metadata()
    listed, heading = read_with_heading(tables.metadata, tables)
    say(f"{tables.metadata}: {len(listed)} samples, named by {heading or 'its unheaded column'}.")
    # MOFA2's long table says which group each sample is in.
    rows = list(files.long_metadata.values())
    if rows and "group" in rows[0] and "group" not in next(iter(listed.values())):
        matched = match_ids(list(files.long_metadata), list(listed))
        groups = {sample: rows[at].get("group", "") for at, sample in matched.items()}
        return {sample: row | {"group": groups.get(sample, "")} for sample, row in listed.items()}
    return listed


def _chosen(
    views: dict[str, pd.DataFrame], listed: Metadata, choices: Choices
) -> dict[str, pd.DataFrame]:
    """The views with only the samples that `--where` and `--exclude` leave."""
    measured = {sample for table in views.values() for sample in table.index}
    if unmeasured := [sample for sample in listed if sample not in measured]:
        say(
            f"Left out {counted(len(unmeasured), 'sample')} with no view: {listing(unmeasured, 5)}."
        )
    if not choices.where and not choices.exclude:
        return views
    samples = list(listed)
    cells, kept = metadata_cells(listed, samples), np.ones(len(samples), dtype=bool)
    wanted: dict[tuple[str, str], list[str]] = {}
    for condition in choices.where:
        if not (parts := re.fullmatch(r"(.+?)(!?=)(.*)", condition)):
            raise MofaError(f"--where {condition} is not COLUMN=VALUE or COLUMN!=VALUE.")
        name = choose("metadata column", parts[1].strip(), cells)
        wanted.setdefault((name, parts[2]), []).append(parts[3])
    for (name, sign), values in wanted.items():
        kept &= has_value(name, cells[name], values) == (sign == "=")
    people = cells[found[0]] if (found := find_patients(cells)) else samples
    for name in choices.exclude:
        if not (rows := [*match_ids(samples, [name]), *match_ids(people, [name])]):
            raise MofaError(f"--exclude: the cohort has no sample or patient {name!r}.")
        kept[rows] = False
    chosen = measured.intersection(np.array(samples)[kept].tolist())
    say(f"--where and --exclude leave {len(chosen)} of {len(measured)} samples.")
    views = {view: table[table.index.isin(chosen)] for view, table in views.items()}
    if empty := [view for view, table in views.items() if table.empty]:
        raise MofaError(f"--where and --exclude leave no sample of {listing(empty)}.")
    return views


def _measured_samples(views: dict[str, pd.DataFrame], files: ViewFiles) -> list[str]:
    """Those that have a view, in the order of their ids: a file's order then changes nothing."""
    for view, table in views.items():
        sizes = *table.shape, int(table.isna().to_numpy().sum())
        say(f"Read {view}: {listing(map(counted, sizes, ('sample', 'feature', 'missing value')))}.")
    measured = Counter(sample for table in views.values() for sample in table.index)
    if len(views) > 1 and max(measured.values()) == 1:
        names = " and ".join(map(str, files.paths.values()))
        raise MofaError(f"{names} share no samples with each other.")
    return sorted(measured, key=lambda sample: (id_key(sample), sample))


def _columns(
    cells: dict[str, list[str]],
    names: list[str],
    samples: list[str],
    patients: Codes | None,
    tables: Tables,
) -> dict[str, Column]:
    """These columns of the metadata. How each was read is printed."""
    ids = id_forms(samples)
    found = {name: make_column(name, cells[name], ids, tables) for name in names}
    for column in found.values():
        column.patients = patients
        for note in column.notes:
            say("Warning: " * (note in column.warnings) + note)
        if column.kind == "numeric" and len(far := np.flatnonzero(far_outliers(column.numbers))):
            values = (f"{samples[at]} has {column.numbers[at]:g}" for at in far)
            say(
                f"Correct {column.name!r} in the metadata, or use --exclude: {listing(values, 20)}."
            )
    if identifiers := [name for name, column in found.items() if column.kind == "identifier"]:
        say(f"Not analysed, as they seem to identify patients: {listing(identifiers)}.")
    return found


def _endpoints(columns: dict[str, Column], tables: Tables) -> list[Endpoint]:
    """The declared ones. Each that will be used is checked now, and printed."""
    named = endpoints.paired_by_name(columns)
    declared = [endpoints.completed(columns, end, named) for end in tables.endpoints]
    for end in declared:
        said = {note for column in columns.values() for note in column.notes}
        notes = (note for note in endpoints.outcomes(columns, end).notes if note not in said)
        say(f"Endpoint {end.time}: {' '.join(notes)}")
    if named and not declared:
        say(f"Endpoints, paired by name: {endpoints.described(named)}.")
    used = split_names((end.time for end in declared or named), columns)
    if left := [n for n, c in columns.items() if n not in used and endpoints.looks_like_time(c)]:
        say(f"For a survival analysis of {listing(left)}, add --time COLUMN --event COLUMN.")
    return declared


def _copies(
    views: dict[str, pd.DataFrame],
    columns: dict[str, Column],
    label: Column | None,
    samples: list[str],
) -> dict[str, list[str]]:
    """The features that hold a column too. Those that hold the label are taken from their view."""
    found: dict[str, list[str]] = {}
    for view, table in views.items():
        values, rows = table.to_numpy(), table.index.get_indexer(pd.Index(samples))
        named = {name.casefold(): name for name in table.columns}
        for column in columns.values():
            same = list(table.columns[checks.copies(column, values, rows)])
            namesake = named.get(column.name.casefold())
            if column is label and namesake and table[namesake].nunique() <= len(label.levels):
                same.append(namesake)
            if column is label and same:
                say(f"{view}: left out {listing(dict.fromkeys(same))}, which holds the label.")
                views[view] = table.drop(columns=same)
            elif same := list(dict.fromkeys(filter(None, [*same, namesake]))):
                found.setdefault(column.name, []).extend(f"{view}:{name}" for name in same)
                say(f"{view} has {listing(same, 3)}, so links to {column.name!r} are circular.")
    return found


def _groups(samples: list[str], column: Column | None, label: Column | None) -> dict[str, str]:
    """The group of each sample, under a name that HDF5 takes and that identifies nobody."""
    if column is None:
        return dict.fromkeys(samples, "train")
    sizes = Counter(column.labels.tolist())
    if sizes[""] or min(sizes.values()) < MIN_GROUP:
        small = sum(size for level, size in sizes.items() if level and size < MIN_GROUP)
        raise MofaError(
            f"Every sample needs a group of at least {MIN_GROUP} in {column.name!r}, but "
            f"{sizes['']} have none and {small} are in smaller ones."
        )
    if label and len({*zip(column.labels, label.labels, strict=True)}) == len(sizes):
        raise MofaError(
            f"Each group of {column.name!r} has one value of the label {label.name!r}. MOFA "
            "centres every group, which removes all that the label could show. Leave one out."
        )
    levels = sorted(sizes, key=natural_order)
    names = [level.replace("/", "-") for level in levels]
    if column.kind == "identifier" or len({*names} - {"."}) < len(names):
        names = [f"group{at}" for at in range(1, len(levels) + 1)]
    named = dict(zip(levels, names, strict=True))
    say(f"Groups, from {column.name!r}: {listing(f'{named[v]} ({sizes[v]})' for v in levels)}.")
    return {sample: named[level] for sample, level in zip(samples, column.labels, strict=True)}


def _prepared(
    views: dict[str, pd.DataFrame], choices: Choices, files: ViewFiles
) -> tuple[dict[str, pd.DataFrame], dict[str, dict[str, Any]]]:
    """The views as they are fitted, and what the settings record of each."""
    likelihoods, transforms = (
        {choose("view", name, list(views)): choice for name, choice in given.items()}
        for given in (choices.likelihoods, choices.transforms)
    )
    prepared = {}
    about: dict[str, dict[str, Any]] = {}
    for view, table in views.items():
        likelihood, transform = likelihoods.get(view, "gaussian"), transforms.get(view, "none")
        if view not in likelihoods and view not in transforms:
            likelihood, transform = _guess(view, table)
        prepared[view] = transformed(view, table, transform)
        check_values(view, likelihood, prepared[view].to_numpy())
        if likelihood != "gaussian" and choices.projection != "joint":
            raise MofaError(f"View {view!r} is {likelihood}, which needs --projection joint.")
        about[view] = {"patients": len(table), "features": table.shape[1]}
        about[view] |= _source(files.paths[view]) | {
            "likelihood": likelihood,
            "transform": transform,
        }
    return prepared, about


def _guess(view: str, table: pd.DataFrame) -> tuple[str, str]:
    """The likelihood and the transform that the values call for.

    Never Poisson: mofapy2's has no intercept, so it spends factors on the features' means.
    """
    values = table.to_numpy()
    known = values[np.isfinite(values)]
    low, high, is_whole = known.min(), known.max(), not (known % 1).any()
    is_skewed = low >= 0 and np.mean((known - known.mean()) ** 3) > known.std() ** 3
    is_large = high > (LARGEST_COUNT if is_whole else 1000)
    is_omics = table.attrs.get(FROM_TOOL) or (
        is_skewed and values.shape[1] >= FEWEST_OMICS_FEATURES
    )
    if is_whole and (low, high) == (0, 1):
        found, likelihood, transform = "only 0 and 1", "bernoulli", "none"
    elif is_skewed and is_whole and low == 0 and 5 < high <= LARGEST_COUNT:
        found, likelihood, transform = "small counts", "gaussian", "log"
    elif is_omics and is_large and low >= 0:
        is_counts = is_whole and len(known) == values.size and low <= LARGEST_COUNT
        found = f"raw {'counts' if is_counts else 'intensities'}"
        likelihood, transform = "gaussian", "log-cpm" if is_counts else "log"
    else:
        if low >= 0 and high > (100 if is_omics else 1000):
            raise MofaError(
                f"{view} has values up to {high:,.0f}, which may be raw. Say how to fit it: "
                f"--transform {view}=log, or --transform {view}=none."
            )
        return "gaussian", "none"
    how, undo = f"after {transform}", f"--transform {view}=none"
    if transform == "none":
        how, undo = f"as {likelihood.capitalize()}", f"--likelihood {view}=gaussian"
    say(f"{view} holds {found}, so it is fitted {how}. {undo} turns that off.")
    return likelihood, transform


def _test_size(choices: Choices, label: Column | None) -> float:
    """Samples are held out to score a label, so without one all are fitted."""
    return (0.25 if label else 0) if choices.test_size is None else choices.test_size


def split(
    samples: list[str],
    patients: Codes | None,
    label: Column | None,
    groups: dict[str, str],
    choices: Choices,
) -> tuple[list[str], list[str]]:
    """Hold out whole patients, stratified by label and group.

    Those with no label, or with few like them, are trained on.
    """
    if not choices.test_size:
        return samples, []

    from sklearn.model_selection import train_test_split

    labels = label.labels.tolist() if label else ["all"] * len(samples)
    rows: dict[int, list[int]] = {}
    for at, patient in enumerate(range(len(samples)) if patients is None else patients.tolist()):
        rows.setdefault(patient, []).append(at)
    strata = {}
    for patient, own in rows.items():
        kinds = {labels[at] for at in own} - {""}, {groups[samples[at]] for at in own}
        if kinds[0]:
            strata[patient] = "\n".join(min(kind) if len(kind) == 1 else "" for kind in kinds)
    sizes = Counter(strata.values())
    eligible = {patient: kind for patient, kind in strata.items() if sizes[kind] >= MIN_GROUP}
    if not eligible:
        say(f"No {MIN_GROUP} patients are alike in label and group, so none is held out.")
        return samples, []
    try:
        kept, held_out = train_test_split(
            list(eligible),
            test_size=choices.test_size,
            random_state=choices.seed,
            stratify=list(eligible.values()),
        )
    except ValueError as error:
        raise MofaError(f"The samples cannot be split: {error}. Change --test-size.") from error
    kept += [patient for patient in rows if patient not in eligible]
    train, test = ([samples[at] for p in part for at in rows[p]] for part in (kept, held_out))
    whole = "" if patients is None else " Each patient's samples stay together."
    say(f"Split: {len(train)} samples to train on, {len(test)} held out.{whole}")
    return train, test


def _problem(
    views: dict[str, pd.DataFrame],
    about: dict[str, dict[str, Any]],
    groups: dict[str, str],
    train: list[str],
    choices: Choices,
) -> trainer.FitTask:
    members: dict[str, list[str]] = {g: [] for g in sorted({*groups.values()}, key=natural_order)}
    for sample in train:
        members[groups[sample]].append(sample)
    chosen = {
        view: most_variable(view, table.reindex(train), groups, choices.max_features)
        for view, table in views.items()
    }
    features = sum(table.shape[1] for table in chosen.values())
    count = choices.factors or max(1, min(10, len(train) // 3, features))
    if count >= len(train) - 1 or count > features:
        raise MofaError(
            f"{len(train)} training samples and {features} features are too few for "
            f"{count} factors. Lower --factors."
        )
    say(f"Fitting {counted(count, 'factor')} to {features} features.")
    likelihoods = {view: about[view]["likelihood"] for view in views}
    return trainer.FitTask(chosen, likelihoods, members, count, choices.iterations, choices.seed)


def most_variable(
    view: str, train: pd.DataFrame, groups: dict[str, str], limit: int
) -> pd.DataFrame:
    """The features that vary most within the groups, since what differs between them is removed."""
    by_group = train.groupby(train.index.map(groups))
    varies = (by_group.max() > by_group.min()).any()
    variance = (train - by_group.transform("mean")).var() if by_group.ngroups > 1 else train.var()
    if not varies.any():
        raise MofaError(f"No feature of view {view!r} varies among the training samples.")
    # Ties go by name, so that the order of a file's columns changes nothing.
    kept = variance[varies].sort_index().sort_values(ascending=False, kind="stable").index[:limit]
    if len(kept) < len(varies):
        say(
            f"{view}: kept the {len(kept)} most variable of {len(varies)} features. "
            f"{(~varies).sum()} of the rest are constant."
        )
    return train[kept]


@contextmanager
def _progress(name: str) -> Iterator[trainer.Progress]:
    """A bar on a terminal, and otherwise a line each half minute."""
    last, due = 0, 0.0

    def show(iteration: int, done: float) -> None:
        nonlocal last, due
        last = iteration
        if sys.stderr.isatty():
            bar = ("█" * round(BAR * done)).ljust(BAR, "░")
            print(f"\r{name} {bar} {done:4.0%}  iteration {iteration}", end="", file=sys.stderr)
        elif time.monotonic() >= due:
            due = time.monotonic() + 30
            say(f"{name}: iteration {iteration}")

    try:
        yield show
        if sys.stderr.isatty():
            show(last, 1)
    finally:
        if sys.stderr.isatty():
            say("")


def _source(path: Path) -> dict[str, str]:
    with split_part(path)[0].open("rb") as file:
        return {"file": path.name, "sha256": hashlib.file_digest(file, "sha256").hexdigest()}


def _settings(tables: Tables, about: dict[str, dict[str, Any]], choices: Choices) -> dict[str, Any]:
    reading = ("id_column", "samples_in", "decimal", "missing")
    by_view = ("likelihoods", "transforms")
    return {
        "views": about,
        "metadata": tables.metadata and _source(tables.metadata),
        **{name: getattr(tables, name) for name in reading},
        **{name: choice for name, choice in asdict(choices).items() if name not in by_view},
        "mofapy2": trainer.DATA_OPTIONS | trainer.MODEL_OPTIONS | trainer.TRAIN_OPTIONS,
        "versions": {"python": sys.version.split()[0]}
        | {name: version(name) for name in LIBRARIES},
    }


@contextmanager
def _draft(out: Path) -> Iterator[Path]:
    """A folder whose files replace those in `out`, once all are written."""
    out.mkdir(parents=True, exist_ok=True)
    for left in out.glob(".fit-????????"):  # by a fit that was killed
        shutil.rmtree(left, ignore_errors=True)
    with tempfile.TemporaryDirectory(dir=out, prefix=".fit-") as scratch:
        yield Path(scratch)
        files = [Path(scratch, name) for name in (MODEL_FILE, IDS_FILE, SETTINGS_FILE)]
        for file in files:
            with file.open("r+b") as written:
                os.fsync(written.fileno())
        # Without settings the server reads the model alone, so no moment pairs new with old.
        (out / SETTINGS_FILE).unlink(missing_ok=True)
        for file in files:
            file.replace(out / file.name)


def _complete(
    model: Model, record: Record, data: dict[str, Matrix], totals: dict[str, Matrix], tables: Tables
) -> Cohort:
    """Add the held-out patients' factors, the checks, and what tools are slow to work out."""
    count, groups = len(model.samples), np.array(record.held_out_groups, dtype=np.intp)
    train, test = (
        {v: d[rows] for v, d in data.items()} for rows in (slice(count), slice(count, None))
    )
    with h5py.File(model.path, "r+") as file:
        for view in model.pseudo_views:
            members = (model.group_codes == at for at in range(len(model.groups)))
            file[measured_r2_entry(view)] = [
                regressed(train[view][m], model.scores[m]) for m in members
            ]
    model = read_model(model.path)
    record.settings["findings"] = [
        found for v in train for found in checks.technical(model, v, train[v], totals.get(v))
    ]
    record.held_out_scores = project(model, train, test, groups, record.settings["projection"])
    cohort = Cohort(model, record, tables, lambda view: Measurements(data[view]))
    with suppress(MofaError):  # There is no label, or too few have one: the tools say so.
        classifier.learn(cohort)
    for view in data:
        for collection in PACKED_GENE_SETS:
            with suppress(MofaError):  # The view's features are not genes.
                sets = enrichment.gene_sets(cohort, view, collection)
                found = dict(zip(sets.names, sets.correlations.tolist(), strict=True))
                record.set_correlations.setdefault(view, {}).update(found)
    return cohort


def _write_model(cohort: Cohort, *, with_data: bool) -> None:
    """Add the metadata and measurements where MOFA2 and mofax look for them, and the record."""
    model = cohort.model
    rows = {group: np.flatnonzero(model.group_codes == at) for at, group in enumerate(model.groups)}
    with h5py.File(model.path, "r+") as file:
        for name, column in cohort.columns.items():
            is_number = column.kind == "numeric"
            values = column.numbers if is_number else np.array(cohort.record.metadata[name], object)
            for group, members in rows.items():
                entry = f"samples_metadata/{group}/{re.sub(r'/|^[.]$', '-', name)}"
                if entry not in file:
                    kind = float if is_number else h5py.string_dtype()
                    file.create_dataset(entry, data=values[members], dtype=kind)
        for view in model.views if with_data else ():
            measured = cohort.measurements(view)
            assert measured
            train, means = (
                measured.values[cohort.train],
                model.group_means(measured.values[cohort.train]),
            )
            if model.likelihoods[view] == "gaussian":
                train = train - means[model.group_codes]
                scale = cohort.record.settings["views"][view]["scale"] = float(np.nanstd(train))
                train /= scale
            for (group, members), mean in zip(rows.items(), means, strict=True):
                file[f"data/{view}/{group}"], file[f"intercepts/{view}/{group}"] = (
                    train[members],
                    mean,
                )
            file[held_out_entry(view)] = measured.values[len(model.samples) :]
    write_record(model.path, cohort.record)
