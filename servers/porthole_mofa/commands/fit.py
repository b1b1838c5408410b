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
from dataclasses import asdict, replace
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from porthole_mofa import checks, classifier, columns, endpoints, enrichment, sources, trainer
from porthole_mofa.answers import MIN_GROUP
from porthole_mofa.cohort import Cohort
from porthole_mofa.columns import Column, find_patients, natural_order
from porthole_mofa.commands.entry import configuration, write_ids
from porthole_mofa.errors import MofaError, choose, counted, listing, say
from porthole_mofa.model import HELD_OUT_DATA, MEASURED_R2, Measurements, Model, Record
from porthole_mofa.projection import aligned, check_values, project
from porthole_mofa.sources import IDS_FILE, MODEL_FILE, SETTINGS_FILE, Choices, Endpoint, Tables
from porthole_mofa.tables.ids import id_key, match_ids
from porthole_mofa.tables.metadata import Metadata, metadata_cells, read_metadata
from porthole_mofa.tables.names import read_feature_names
from porthole_mofa.tables.views import ViewFiles, Views, transformed
from porthole_mofa.tables.wide import FROM_TOOL

LIBRARIES = ("mcp-porthole", "mofapy2", "numpy", "pandas", "scipy", "scikit-learn", "h5py")
LARGEST_COUNT = 200  # up to which counts are not taken per million
FEWEST_OMICS_FEATURES = 100  # a smaller table may be of unlike things, such as laboratory values
BAR = 30  # characters
TEXT = h5py.string_dtype()


def fit(tables: Tables, choices: Choices, out: Path) -> None:
    if find_spec("mofapy2") is None:
        raise MofaError("Fitting needs mofapy2. In Porthole's folder, run: pip install '.[fit]'")
    _check_folder(out)
    study = Study(tables, choices)
    train, test = study.split()
    task = study.task(train)
    features = [name for table in task.views.values() for name in table.columns]
    names, settings = read_feature_names(tables.feature_names, features), study.settings(task)
    # The later steps need about this much more. If it is not there, say so before the long wait.
    np.empty((3 * len(study.samples), len(features)))
    with _progress("Fit") as progress:
        fitted = trainer.Fit(task, progress)
    say("Converged." if fitted.converged else "Warning: not converged. Raise --iterations.")
    settings["converged"] = fitted.converged
    with _draft(out) as draft:
        fitted.save(draft / MODEL_FILE)
        del fitted
        model = Model(draft / MODEL_FILE)
        if not np.isfinite(model.scores).all():
            raise MofaError("The fit gave no finite factors. Check the tables for extreme values.")
        if choices.seeds > 1:
            settings["stability"] = _stability(model, task, choices.seeds - 1)
        del task
        cells = metadata_cells(study.listed, [*model.samples, *test])
        # The small-group rules need to know which samples are one patient's.
        stored = {name: cells[name] for name in filter(None, [*study.kept, study.patient_column])}
        groups = [list(model.groups).index(study.groups[sample]) for sample in test]
        record = Record(settings, test, np.empty(0), stored, groups, feature_names=names)
        cohort = _complete(model, record, study)
        _write_model(cohort, with_data=choices.with_data)
        (draft / SETTINGS_FILE).write_text(json.dumps(settings, indent=2) + "\n", encoding="utf-8")
        id_columns = write_ids(draft / IDS_FILE, study.listed, tables)
    _say_findings(cohort)
    say(f"Wrote {out}. To serve it sealed, add this to Porthole's configuration:")
    print(configuration(out, id_columns, tables, study.id_headings))


def _stability(model: Model, task: trainer.FitTask, refits: int) -> list[float]:
    weights, found = np.vstack(list(model.weights.values())), []
    for number in range(1, refits + 1):
        with _progress(f"Refit {number} of {refits}") as progress:
            other = trainer.Fit(task.resampled(number), progress).weights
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
    outline = sources.recorded_outline(out)
    record = Record.read(model) if model.exists() and not outline else None
    for name in (MODEL_FILE, SETTINGS_FILE, IDS_FILE):
        is_own = outline or (record and name != SETTINGS_FILE)
        if (out / name).exists() and not is_own:
            raise MofaError(f"{out} holds a {name} from another program. Choose another --out.")


class Study:
    """The tables, made ready for a fit. What is left out, changed or in doubt is printed."""

    def __init__(self, tables: Tables, choices: Choices) -> None:
        files = ViewFiles(tables)
        self.tables, self.id_headings = tables, files.id_headings
        self.listed = listed = _read_metadata(tables, files)
        self.views = views = _chosen(files.read(list(listed)), listed, choices)
        self.samples = _measured_samples(views, files)
        cells = metadata_cells(listed, self.samples)
        self.patient_column, self.patients = None, None
        if people := find_patients(cells):
            self.patient_column, self.patients = name, codes = people
            say(f"{name!r} shows that the samples come from {codes.max() + 1} patients.")
        has_own_groups = len({row.get("group") for row in files.long_metadata.values()}) > 1
        if has_own_groups and not choices.group and (tables.label or "").casefold() != "group":
            choices = replace(choices, group="group")
        self.kept = tables.wanted(list(cells))
        group = choices.group and choose("metadata column", choices.group, cells)
        found = self._columns({name: cells[name] for name in filter(None, [*self.kept, group])})
        self.label = found[choose("metadata column", tables.label, cells)] if tables.label else None
        if self.label:
            columns.check_label(self.label)
        if choices.test_size is None:  # Samples are held out to score a label.
            choices = replace(choices, test_size=0.25 if self.label else 0)
        self.choices = choices
        self.endpoints = _endpoints({name: found[name] for name in self.kept}, tables)
        self.copies = self._copies(found)
        self.groups = _groups(self.samples, found[group] if group else None, self.label)
        self.totals = {v: t.sum(axis=1) for v, t in views.items() if not (t.to_numpy() < 0).any()}
        self.about = self._transform(files.paths)

    def _columns(self, cells: dict[str, list[str]]) -> dict[str, Column]:
        ids = columns.id_forms(self.samples)
        found = {name: columns.make_column(name, cells[name], ids, self.tables) for name in cells}
        for name, column in found.items():
            column.patients = self.patients
            for note in column.notes:
                say("Warning: " * (note in column.warnings) + note)
            far = np.flatnonzero(columns.far_outliers(column.numbers))
            if column.kind == "numeric" and len(far):
                values = (f"{self.samples[at]} has {column.numbers[at]:g}" for at in far)
                say(f"Correct {name!r} in the metadata, or use --exclude: {listing(values, 20)}.")
        if identifiers := [name for name, column in found.items() if column.kind == "identifier"]:
            say(f"Not analysed, as they seem to identify patients: {listing(identifiers)}.")
        return found

    def _copies(self, metadata: dict[str, Column]) -> dict[str, list[str]]:
        """The features that hold a column too. Those that hold the label leave their view."""
        found: dict[str, list[str]] = {}
        for view, table in self.views.items():
            values, rows = table.to_numpy(), table.index.get_indexer(pd.Index(self.samples))
            named = {name.casefold(): name for name in table.columns}
            for column in metadata.values():
                same = list(table.columns[checks.copies(column, values, rows)])
                namesake, is_label = named.get(column.name.casefold()), column is self.label
                if is_label and namesake and table[namesake].nunique() <= len(column.levels):
                    same.append(namesake)
                if is_label and same:
                    say(f"{view}: left out {listing(dict.fromkeys(same))}, which holds the label.")
                    self.views[view] = table.drop(columns=same)
                elif same := list(dict.fromkeys(filter(None, [*same, namesake]))):
                    found.setdefault(column.name, []).extend(f"{view}:{name}" for name in same)
                    say(f"{view} has {listing(same, 3)}, so links to {column.name!r} are circular.")
        return found

    def _transform(self, paths: dict[str, Path]) -> dict[str, dict[str, Any]]:
        """Make the views as they are fitted, and return what the settings record of each."""
        likelihoods, transforms = (
            {choose("view", name, self.views): choice for name, choice in given.items()}
            for given in (self.choices.likelihoods, self.choices.transforms)
        )
        about: dict[str, dict[str, Any]] = {}
        for view, table in self.views.items():
            likelihood, transform = likelihoods.get(view, "gaussian"), transforms.get(view, "none")
            if view not in likelihoods and view not in transforms:
                likelihood, transform = _guess(view, table)
            self.views[view] = transformed(view, table, transform)
            check_values(view, likelihood, self.views[view].to_numpy())
            if likelihood != "gaussian" and self.choices.projection != "joint":
                raise MofaError(f"View {view!r} is {likelihood}, which needs --projection joint.")
            about[view] = {"patients": len(table), "features": table.shape[1]}
            about[view] |= _source(paths[view]) | {"likelihood": likelihood, "transform": transform}
        return about

    def split(self) -> tuple[list[str], list[str]]:
        """Hold out whole patients, stratified by label and group.

        Those with no label, or with few like them, are trained on.
        """
        samples, patients, share = self.samples, self.patients, self.choices.test_size
        if not share:
            return samples, []

        from sklearn.model_selection import train_test_split

        labels = self.label.labels.tolist() if self.label else ["all"] * len(samples)
        rows: dict[int, list[int]] = {}
        for at in range(len(samples)):
            rows.setdefault(at if patients is None else int(patients[at]), []).append(at)
        strata = {}
        for patient, own in rows.items():
            kinds = {labels[at] for at in own} - {""}, {self.groups[samples[at]] for at in own}
            if kinds[0]:
                strata[patient] = "\n".join(min(kind) if len(kind) == 1 else "" for kind in kinds)
        sizes = Counter(strata.values())
        eligible = {patient: kind for patient, kind in strata.items() if sizes[kind] >= MIN_GROUP}
        if not eligible:
            say(f"No {MIN_GROUP} patients are alike in label and group, so none is held out.")
            return samples, []
        how = {"test_size": share, "random_state": self.choices.seed}
        try:
            kept, held_out = train_test_split([*eligible], stratify=[*eligible.values()], **how)
        except ValueError as error:
            raise MofaError(f"The samples cannot be split: {error}. Change --test-size.") from error
        kept += [patient for patient in rows if patient not in eligible]
        train, test = ([samples[at] for p in part for at in rows[p]] for part in (kept, held_out))
        whole = "" if patients is None else " Each patient's samples stay together."
        say(f"Split: {len(train)} samples to train on, {len(test)} held out.{whole}")
        return train, test

    def task(self, train: list[str]) -> trainer.FitTask:
        choices, names = self.choices, sorted({*self.groups.values()}, key=natural_order)
        groups = {name: [s for s in train if self.groups[s] == name] for name in names}
        views = {view: self._most_variable(view, train) for view in self.views}
        features = sum(table.shape[1] for table in views.values())
        count = choices.factors or max(1, min(10, len(train) // 3, features))
        if count >= len(train) - 1 or count > features:
            raise MofaError(
                f"{len(train)} training samples and {features} features are too few for "
                f"{count} factors. Lower --factors."
            )
        say(f"Fitting {counted(count, 'factor')} to {features} features.")
        likelihoods = {view: self.about[view]["likelihood"] for view in views}
        return trainer.FitTask(views, likelihoods, groups, count, choices.iterations, choices.seed)

    def _most_variable(self, view: str, train: list[str]) -> pd.DataFrame:
        """The features that vary most within the groups. What differs between them is removed."""
        table = self.views[view].reindex(train)
        groups = table.groupby(table.index.map(self.groups))
        varies = (groups.max() > groups.min()).any()
        variance = (table - groups.transform("mean")).var() if groups.ngroups > 1 else table.var()
        if not varies.any():
            raise MofaError(f"No feature of view {view!r} varies among the training samples.")
        # Ties go by name, so that the order of a file's columns changes nothing.
        ranked = variance[varies].sort_index().sort_values(ascending=False, kind="stable")
        if len(kept := ranked.index[: self.choices.max_features]) < len(varies):
            say(
                f"{view}: kept the {len(kept)} most variable of {len(varies)} features. "
                f"{(~varies).sum()} of the rest are constant."
            )
        return table[kept]

    def settings(self, task: trainer.FitTask) -> dict[str, Any]:
        tables, choices = self.tables, asdict(self.choices) | {"factors": task.factors}
        del choices["likelihoods"], choices["transforms"]  # Each view has its own.
        reading = ("id_column", "samples_in", "decimal", "missing")
        # The other projection shrinks the held-out patients' values.
        usual = "all" if self.choices.projection == "joint" else "training"
        return {
            "views": self.about,
            "metadata": tables.metadata and _source(tables.metadata),
            **{name: getattr(tables, name) for name in reading},
            **choices,
            "mofapy2": trainer.DATA_OPTIONS | trainer.MODEL_OPTIONS | trainer.TRAIN_OPTIONS,
            "versions": {"python": sys.version.split()[0]} | {n: version(n) for n in LIBRARIES},
            "label": self.label and self.label.name,
            "columns": self.kept,
            "endpoints": self.endpoints,
            "copies": self.copies,
            "patients": tables.patients or usual,
        }


def _read_metadata(tables: Tables, files: ViewFiles) -> Metadata:
    if not tables.metadata:
        return files.own_metadata()
    listed, heading = read_metadata(tables.metadata, tables)
    say(f"{tables.metadata}: {len(listed)} samples, named by {heading or 'its unheaded column'}.")
    # MOFA2's long table says which group each sample is in.
    rows = list(files.long_metadata.values())
    if rows and "group" in rows[0] and "group" not in next(iter(listed.values())):
        matched = match_ids(list(files.long_metadata), list(listed))
        groups = {sample: rows[at].get("group", "") for at, sample in matched.items()}
        return {sample: row | {"group": groups.get(sample, "")} for sample, row in listed.items()}
    return listed


def _chosen(views: Views, listed: Metadata, choices: Choices) -> Views:
    """The views with only the samples that `--where` and `--exclude` leave."""
    measured = {sample for table in views.values() for sample in table.index}
    if bare := [sample for sample in listed if sample not in measured]:
        say(f"Left out {counted(len(bare), 'sample')} with no view: {listing(bare, 5)}.")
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
        kept &= columns.has_value(name, cells[name], values) == (sign == "=")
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


def _measured_samples(views: Views, files: ViewFiles) -> list[str]:
    """Those that have a view, in the order of their ids: a file's order then changes nothing."""
    for view, table in views.items():
        sizes = *table.shape, int(table.isna().to_numpy().sum())
        say(f"Read {view}: {listing(map(counted, sizes, ('sample', 'feature', 'missing value')))}.")
    measured = Counter(sample for table in views.values() for sample in table.index)
    if len(views) > 1 and max(measured.values()) == 1:
        names = " and ".join(map(str, files.paths.values()))
        raise MofaError(f"{names} share no samples with each other.")
    return sorted(measured, key=lambda sample: (id_key(sample), sample))


def _endpoints(metadata: dict[str, Column], tables: Tables) -> list[Endpoint]:
    """The declared ones. Each that will be used is checked now, and printed."""
    named = endpoints.paired_by_name(metadata)
    declared = [endpoints.completed(metadata, end, named) for end in tables.endpoints]
    said = {note for column in metadata.values() for note in column.notes}
    for end in declared:
        notes = (note for note in endpoints.outcomes(metadata, end).notes if note not in said)
        say(f"Endpoint {end.time}: {' '.join(notes)}")
    if named and not declared:
        say(f"Endpoints, paired by name: {endpoints.described(named)}.")
    used = endpoints.time_columns(metadata, declared or named)
    if left := [n for n, c in metadata.items() if n not in used and endpoints.looks_like_time(c)]:
        say(f"For a survival analysis of {listing(left)}, add --time COLUMN --event COLUMN.")
    return declared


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


def _guess(view: str, table: pd.DataFrame) -> tuple[str, str]:
    """The likelihood and the transform that the values call for.

    Never Poisson: mofapy2's has no intercept, so it spends factors on the features' means.
    """
    values = table.to_numpy()
    known = values[np.isfinite(values)]
    low, high, is_whole = known.min(), known.max(), not (known % 1).any()
    is_skewed = low >= 0 and np.mean((known - known.mean()) ** 3) > known.std() ** 3
    is_large = high > (LARGEST_COUNT if is_whole else 1000)
    is_omics = table.attrs.get(FROM_TOOL) or (is_skewed and table.shape[1] >= FEWEST_OMICS_FEATURES)
    if is_whole and (low, high) == (0, 1):
        undo = f"--likelihood {view}=gaussian turns that off"
        say(f"{view} holds only 0 and 1, so it is fitted as Bernoulli. {undo}.")
        return "bernoulli", "none"
    if is_skewed and is_whole and low == 0 and 5 < high <= LARGEST_COUNT:
        found, transform = "small counts", "log"
    elif is_omics and is_large and low >= 0:
        is_counts = is_whole and len(known) == values.size and low <= LARGEST_COUNT
        found, transform = ("raw counts", "log-cpm") if is_counts else ("raw intensities", "log")
    elif low >= 0 and high > (100 if is_omics else 1000):
        raise MofaError(
            f"{view} has values up to {high:,.0f}, which may be raw. Say how to fit it: "
            f"--transform {view}=log, or --transform {view}=none."
        )
    else:
        return "gaussian", "none"
    undo = f"--transform {view}=none turns that off"
    say(f"{view} holds {found}, so it is fitted after {transform}. {undo}.")
    return "gaussian", transform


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
    with sources.split_part(path)[0].open("rb") as file:
        return {"file": path.name, "sha256": hashlib.file_digest(file, "sha256").hexdigest()}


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


def _complete(model: Model, record: Record, study: Study) -> Cohort:
    """Add the held-out patients' factors, the checks, and what tools are slow to work out."""
    samples, count = [*model.samples, *record.held_out], len(model.samples)
    data = {view: aligned(model, view, study.views.pop(view), samples) for view in model.views}
    train, test = {v: d[:count] for v, d in data.items()}, {v: d[count:] for v, d in data.items()}
    with h5py.File(model.path, "r+") as file:
        for view in model.pseudo_views:
            file[f"{MEASURED_R2}/{view}"] = model.regressed(train[view])
    model = Model(model.path)
    totals = {view: own.reindex(model.samples).to_numpy() for view, own in study.totals.items()}
    record.settings["findings"] = [
        found for v in train for found in checks.technical(model, v, train[v], totals.get(v))
    ]
    groups = np.array(record.held_out_groups, dtype=np.intp)
    record.held_out_scores = project(model, train, test, groups, record.settings["projection"])
    tables = replace(study.tables, feature_names=[])
    cohort = Cohort(model, record, tables, lambda view: Measurements(data[view]))
    with suppress(MofaError):  # There is no label, or too few have one: the tools say so.
        classifier.learn(cohort)
    for view in data:
        for collection in sources.PACKED_GENE_SETS:
            with suppress(MofaError):  # The view's features are not genes.
                sets = enrichment.gene_sets(cohort, view, collection)
                found = dict(zip(sets.names, sets.correlations.tolist(), strict=True))
                record.set_correlations.setdefault(view, {}).update(found)
    return cohort


def _write_model(cohort: Cohort, *, with_data: bool) -> None:
    """Add the metadata and measurements where MOFA2 and mofax look for them, and the record."""
    model = cohort.model
    with h5py.File(model.path, "r+") as file:
        for name, column in cohort.columns.items():
            is_number = column.kind == "numeric"
            values = column.numbers if is_number else np.array(cohort.record.metadata[name], object)
            for group, own in zip(model.groups, model.by_group(values), strict=True):
                entry = f"samples_metadata/{group}/{re.sub(r'/|^[.]$', '-', name)}"
                if entry not in file:
                    file.create_dataset(entry, data=own, dtype=float if is_number else TEXT)
        for view in model.views if with_data else ():
            measured = cohort.measurements(view)
            assert measured
            train, test = np.split(measured.values, [len(model.samples)])
            means = model.group_means(train)
            if model.likelihoods[view] == "gaussian":
                train = train - means[model.group_codes]
                scale = cohort.record.settings["views"][view]["scale"] = float(np.nanstd(train))
                train /= scale
            for group, own, mean in zip(model.groups, model.by_group(train), means, strict=True):
                file[f"data/{view}/{group}"], file[f"intercepts/{view}/{group}"] = own, mean
            file[f"{HELD_OUT_DATA}/{view}"] = test
    cohort.record.write(model.path)
