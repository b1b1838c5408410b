"""`porthole-mofa fit`: from a user's tables to a folder that the server opens."""

import hashlib
import json
import os
import re
import sys
import tempfile
from collections import Counter
from dataclasses import asdict, dataclass, replace
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tomlkit

from porthole_mofa import trainer
from porthole_mofa.answers import MIN_GROUP
from porthole_mofa.columns import Column, check_label, make_column
from porthole_mofa.errors import MofaError, choose, say
from porthole_mofa.model import Record, distinct, read_model, read_record, write_record
from porthole_mofa.projection import project, table_size
from porthole_mofa.sources import MODEL_FILE, SETTINGS_FILE, Tables, recorded_outline
from porthole_mofa.tables.cells import id_key
from porthole_mofa.tables.metadata import Metadata, metadata_cells, read_metadata
from porthole_mofa.tables.sheets import split_worksheet
from porthole_mofa.tables.views import read_view

LIBRARIES = ("mcp-porthole", "mofapy2", "numpy", "pandas", "scipy", "scikit-learn", "h5py")


@dataclass(frozen=True)
class Choices:
    factors: int | None
    max_features: int
    test_size: float
    iterations: int
    seed: int
    projection: str = "joint"


def fit(tables: Tables, choices: Choices, out: Path) -> None:
    if find_spec("mofapy2") is None:
        raise MofaError("Fitting needs mofapy2. In Porthole's folder, run: pip install '.[fit]'")
    _check_folder(out)
    metadata, views = read_cohort(tables)
    samples = list(metadata)
    cells = metadata_cells(metadata, samples)
    name = choose("metadata column", tables.label or "", list(cells))
    label = make_column(name, cells[name], set(samples), tables.decimal)
    check_label(label)
    for note in label.notes:
        say(note)
    views = {view: _without_label(view, table, label, samples) for view, table in views.items()}
    train, test = split(dict(zip(samples, label.labels.tolist(), strict=True)), choices)
    say(f"Split: {len(train)} samples to train on, {len(test)} held out.")
    chosen = {
        view: most_variable(view, table.reindex(train), choices.max_features)
        for view, table in views.items()
    }
    features = sum(table.shape[1] for table in chosen.values())
    factors = choices.factors or max(1, min(10, len(train) // 3, features))
    if factors >= len(train) - 1 or factors > features:
        raise MofaError(
            f"{len(train)} training samples and {features} features are too few for "
            f"{factors} factors. Lower --factors."
        )

    say(f"Fitting {factors} factors to {features} features.")
    fitted = trainer.Training(chosen, factors, choices.iterations, choices.seed, _progress)
    if sys.stderr.isatty():
        say("")  # Ends the line that the progress was written over.
    say("Converged." if fitted.converged else "Warning: not converged. Raise --iterations.")
    settings = _settings(tables, views, replace(choices, factors=factors))
    settings |= {"label": name, "converged": fitted.converged}

    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out, prefix=".fit-") as scratch:
        draft = Path(scratch)
        fitted.save(draft / MODEL_FILE)
        model = read_model(draft / MODEL_FILE)
        if not np.isfinite(model.scores).all():
            raise MofaError("The fit gave no finite factors. Check the tables for extreme values.")
        cells = metadata_cells(metadata, [*train, *test])
        scores = project(model, views, test, choices.projection)
        write_record(draft / MODEL_FILE, Record(settings, test, scores, cells))
        (draft / SETTINGS_FILE).write_text(json.dumps(settings, indent=2) + "\n", encoding="utf-8")
        for name in (MODEL_FILE, SETTINGS_FILE):
            with (draft / name).open("r+b") as written:
                os.fsync(written.fileno())
        # Without settings the server reads the model alone, so no moment pairs new with old.
        (out / SETTINGS_FILE).unlink(missing_ok=True)
        for name in (MODEL_FILE, SETTINGS_FILE):
            (draft / name).replace(out / name)
    say(f"Wrote {out}. To serve it sealed, add this to Porthole's configuration:")
    print(_configuration(out))


def _check_folder(out: Path) -> None:
    """Refuse now what would fail after the fit, or overwrite a file that `fit` did not write."""
    existing = next(folder for folder in (out, *out.absolute().parents) if folder.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise MofaError(f"{existing} is not a folder that can be written to. Choose another --out.")
    model, settings = out / MODEL_FILE, out / SETTINGS_FILE
    if recorded_outline(out) is None and (
        settings.exists() or (model.exists() and not read_record(model))
    ):
        raise MofaError(
            f"{out} holds a {MODEL_FILE} or {SETTINGS_FILE} from another program. "
            "Choose another --out."
        )


def read_cohort(tables: Tables) -> tuple[Metadata, dict[str, pd.DataFrame]]:
    """The metadata and views of the listed samples that have a view, in the order of their ids."""
    assert tables.metadata is not None
    metadata = read_metadata(tables.metadata, tables)
    views = {}
    for view, path in tables.views.items():
        table = read_view(path, tables, list(metadata))
        views[view] = table.set_axis(distinct(list(table.columns)), axis=1)
        values = table.to_numpy()
        gaps = int(np.isnan(values).sum())
        say(f"Read {view}: {len(table)} samples, {table.shape[1]} features, {gaps} missing values.")
        if np.nanmin(values) >= 0 and np.nanmax(values) > 1000:
            say(f"Warning: {view} looks like raw counts or intensities. Take logs first.")
    measured = Counter(sample for table in views.values() for sample in table.index)
    if len(views) > 1 and max(measured.values()) == 1:
        files = " and ".join(map(str, tables.views.values()))
        raise MofaError(f"{files} share no samples with each other.")
    if unmeasured := len(metadata) - len(measured):
        say(f"{tables.metadata}: left out {unmeasured} samples that are in no view.")
    # Sorted, so that the order of a file's rows changes nothing.
    ordered = sorted(measured, key=lambda sample: (id_key(sample), sample))
    return {sample: metadata[sample] for sample in ordered}, views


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


def split(labels: dict[str, str], choices: Choices) -> tuple[list[str], list[str]]:
    """Stratified by label. Samples with no label, or in a small group, are trained on."""
    from sklearn.model_selection import train_test_split

    sizes = Counter(labels.values())
    eligible = {
        sample: label for sample, label in labels.items() if label and sizes[label] >= MIN_GROUP
    }
    if not choices.test_size:
        return list(labels), []
    try:
        train, test = train_test_split(
            list(eligible),
            test_size=choices.test_size,
            random_state=choices.seed,
            stratify=list(eligible.values()),
        )
    except ValueError as error:
        raise MofaError(f"The samples cannot be split: {error}. Change --test-size.") from error
    return train + [sample for sample in labels if sample not in eligible], test


def most_variable(view: str, train: pd.DataFrame, limit: int) -> pd.DataFrame:
    variance = train.var()[train.max() > train.min()]
    if variance.empty:
        raise MofaError(f"No feature of view {view!r} varies among the training samples.")
    # Ties go by name, so that the order of a file's columns changes nothing.
    return train[variance.sort_index().sort_values(ascending=False, kind="stable").index[:limit]]


def _progress(iteration: int) -> None:
    if sys.stderr.isatty():
        print(f"\r  iteration {iteration}", end="", file=sys.stderr, flush=True)
    elif iteration % 10 == 1:
        say(f"  iteration {iteration}")


def _settings(tables: Tables, views: dict[str, pd.DataFrame], choices: Choices) -> dict[str, Any]:
    def source(path: Path) -> dict[str, str]:
        with split_worksheet(path)[0].open("rb") as file:
            return {"file": path.name, "sha256": hashlib.file_digest(file, "sha256").hexdigest()}

    return {
        "views": {
            view: table_size(views[view]) | source(path) for view, path in tables.views.items()
        },
        "metadata": tables.metadata and source(tables.metadata),
        **{name: getattr(tables, name) for name in ("id_column", "samples_in", "decimal")},
        **asdict(choices),
        "mofapy2": trainer.DATA_OPTIONS | trainer.MODEL_OPTIONS | trainer.TRAIN_OPTIONS,
        "versions": {"python": sys.version.split()[0]}
        | {name: version(name) for name in LIBRARIES},
    }


def _configuration(out: Path) -> str:
    folder = out.resolve()
    name = re.sub(r"[^A-Za-z0-9]+", "-", folder.name).strip("-") or "cohort"
    entry = {"command": ["porthole-mofa", "--model", str(folder)], "network": "sealed"}
    return tomlkit.dumps({"servers": {name: entry}}).strip()
