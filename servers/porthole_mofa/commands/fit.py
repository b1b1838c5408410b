"""`porthole-mofa fit`: from a user's tables to a folder that the server opens."""

import csv
import hashlib
import json
import os
import re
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
import tomlkit

from porthole_mofa import classifier, enrichment, factors, trainer
from porthole_mofa.answers import MIN_GROUP
from porthole_mofa.cohort import Cohort
from porthole_mofa.columns import (
    Column,
    check_label,
    find_patients,
    id_forms,
    make_column,
    natural_order,
)
from porthole_mofa.errors import MofaError, choose, listing, say
from porthole_mofa.model import (
    Codes,
    Measurements,
    Model,
    Record,
    held_out_entry,
    read_model,
    read_record,
    write_record,
)
from porthole_mofa.projection import aligned, check_values, group_means, project
from porthole_mofa.sources import (
    IDS_FILE,
    MODEL_FILE,
    PACKED_GENE_SETS,
    SETTINGS_FILE,
    Tables,
    recorded_outline,
    split_part,
)
from porthole_mofa.tables.ids import id_key, match_ids
from porthole_mofa.tables.metadata import Metadata, metadata_cells, read_metadata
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
    likelihoods: dict[str, str] = field(default_factory=dict)
    transforms: dict[str, str] = field(default_factory=dict)


def fit(tables: Tables, choices: Choices, out: Path) -> None:
    if find_spec("mofapy2") is None:
        raise MofaError("Fitting needs mofapy2. In Porthole's folder, run: pip install '.[fit]'")
    _check_folder(out)
    files = ViewFiles(tables)
    listed = _read_metadata(tables, files)
    views = files.read(list(listed))
    samples = _measured_samples(listed, views, files)
    cells = metadata_cells(listed, samples)
    patient_column, patients = find_patients(cells) or (None, None)

    def column(name: str) -> Column:
        name = choose("metadata column", name, list(cells))
        found = make_column(name, cells[name], id_forms(samples), tables)
        for note in found.notes:
            say(note)
        return replace(found, patients=patients)

    if label := column(tables.label) if tables.label else None:
        check_label(label)
        views = {view: _without_label(view, t, label, samples) for view, t in views.items()}
    has_own_groups = len({row.get("group") for row in files.long_metadata.values()}) > 1
    if has_own_groups and not choices.group and not (label and label.name == "group"):
        choices = replace(choices, group="group")
    groups = _groups(samples, column(choices.group) if choices.group else None, label)
    views, about = _prepared(views, choices, files)
    choices = replace(choices, test_size=_test_size(choices, label))
    train, test = split(samples, patients, label, groups, choices)
    problem = _problem(views, about, groups, train, choices)
    # The small-group rules need to know which samples are one patient's.
    stored = dict.fromkeys(filter(None, [*tables.wanted(list(cells)), patient_column]))
    settings = _settings(tables, about, replace(choices, factors=problem.factors))

    with _progress("Fit") as progress:
        fitted = trainer.Fit(problem, progress)
    say("Converged." if fitted.converged else "Warning: not converged. Raise --iterations.")
    settings |= {"label": label and label.name, "converged": fitted.converged}
    refits = []
    for number in range(1, choices.seeds):
        with _progress(f"Refit {number} of {choices.seeds - 1}") as progress:
            refits.append(trainer.Fit(problem.resampled(number), progress).weights)

    with _draft(out) as draft:
        fitted.save(draft / MODEL_FILE)
        model = read_model(draft / MODEL_FILE)
        if not np.isfinite(model.scores).all():
            raise MofaError("The fit gave no finite factors. Check the tables for extreme values.")
        if refits:
            weights = np.vstack(list(model.weights.values()))
            least = np.min([trainer.agreement(weights, other) for other in refits], axis=0)
            settings["stability"] = least.round(3).tolist()
        cells = metadata_cells(listed, [*model.samples, *test])
        record = Record(settings, test, np.empty(0), {name: cells[name] for name in stored})
        record.held_out_groups = [list(model.groups).index(groups[sample]) for sample in test]
        cohort = _complete(model, record, views, tables)
        _write_model(cohort, with_data=choices.with_data)
        (draft / SETTINGS_FILE).write_text(json.dumps(settings, indent=2) + "\n", encoding="utf-8")
        id_columns = _write_ids(draft / IDS_FILE, listed, tables)
    say(f"{len(cohort.active)} of {problem.factors} factors are active.")
    if refits:
        say(factors.stability_note(cohort))
    say(f"Wrote {out}. To serve it sealed, add this to Porthole's configuration:")
    print(_configuration(out, id_columns))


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
    listed = read_metadata(tables.metadata, tables)
    # MOFA2's long table says which group each sample is in.
    rows = list(files.long_metadata.values())
    if rows and "group" in rows[0] and "group" not in next(iter(listed.values())):
        matched = match_ids(list(files.long_metadata), list(listed))
        groups = {sample: rows[at].get("group", "") for at, sample in matched.items()}
        return {sample: row | {"group": groups.get(sample, "")} for sample, row in listed.items()}
    return listed


def _measured_samples(
    listed: Metadata, views: dict[str, pd.DataFrame], files: ViewFiles
) -> list[str]:
    """Those that have a view, in the order of their ids: a file's order then changes nothing."""
    for view, table in views.items():
        gaps = int(table.isna().to_numpy().sum())
        say(f"Read {view}: {len(table)} samples, {table.shape[1]} features, {gaps} missing values.")
    measured = Counter(sample for table in views.values() for sample in table.index)
    if len(views) > 1 and max(measured.values()) == 1:
        names = " and ".join(map(str, files.paths.values()))
        raise MofaError(f"{names} share no samples with each other.")
    if unmeasured := [sample for sample in listed if sample not in measured]:
        say(f"Left out {len(unmeasured)} samples that are in no view: {listing(unmeasured, 5)}.")
    return sorted(measured, key=lambda sample: (id_key(sample), sample))


def _without_label(
    view: str, table: pd.DataFrame, label: Column, samples: list[str]
) -> pd.DataFrame:
    """A numeric label that was left among a view's features would predict itself."""
    for name in table.columns:
        if name.casefold() == label.name.casefold():
            values = table[name].reindex(samples).to_numpy()
            known = np.isfinite(values) & np.isfinite(label.numbers)
            if known.any() and (values == label.numbers)[known].all():
                say(f"{view}: left out {name!r}, which is the label.")
                return table.drop(columns=name)
    return table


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
        if low >= 0 and high > 1000:
            say(f"Warning: {view} has values over 1,000. If raw, add --transform {view}=log.")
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
    say(f"Fitting {count} factors to {features} features.")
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
    model: Model, record: Record, views: dict[str, pd.DataFrame], tables: Tables
) -> Cohort:
    """Add to the record the held-out patients' factors, and what tools are slow to work out."""
    count, groups = len(model.samples), np.array(record.held_out_groups, dtype=np.intp)
    data = {v: aligned(model, v, t, [*model.samples, *record.held_out]) for v, t in views.items()}
    train, test = (
        {v: d[rows] for v, d in data.items()} for rows in (slice(count), slice(count, None))
    )
    record.held_out_scores = project(model, train, test, groups, record.settings["projection"])
    cohort = Cohort(model, record, tables, lambda view: Measurements(data[view]))
    with suppress(MofaError):  # There is no label, or too few have one: the tools say so.
        classifier.learn(cohort)
    for view in views:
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
                group_means(model, measured.values[cohort.train]),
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


def _write_ids(path: Path, listed: Metadata, tables: Tables) -> list[str]:
    """List what identifies the cohort's patients for the gate's rule, and return the columns."""
    samples = list(listed)
    found, ids = {"sample": samples}, id_forms(samples)
    for name, cells in metadata_cells(listed, samples).items():
        column = make_column(name, cells, ids, tables)
        if column.kind == "identifier":
            found[name if name != "sample" else "sample 2"] = column.labels.tolist()
    # A rule masks whole words, so the id 12 would also mask every count of 12.
    kept = {
        name: ["" if re.fullmatch(r"\d{1,4}|[^\W\d]{1,2}", cell) else cell for cell in cells]
        for name, cells in found.items()
    }
    for name, cells in kept.items():
        if short := sum(map(bool, found[name])) - sum(map(bool, cells)):
            say(f"{short} values of {name!r} look like other text, so no rule can mask them.")
    kept = {name: cells for name, cells in kept.items() if any(cells)}
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([list(kept), *zip(*kept.values(), strict=True)])
    return list(kept)


def _configuration(out: Path, id_columns: list[str]) -> str:
    folder = out.resolve()
    name = re.sub(r"[^A-Za-z0-9]+", "-", folder.name).strip("-") or "cohort"
    command = ["porthole-mofa", "--model", str(folder)]
    entry = {"command": command, "network": "sealed", "private": True, "read": [str(folder)]}
    rule = {"name": f"{name} ids", "values": str(folder / IDS_FILE), "columns": id_columns}
    rules = {"rules": [rule | {"action": "mask"}]} if id_columns else {}
    return tomlkit.dumps({"servers": {name: entry}, **rules}).strip()
