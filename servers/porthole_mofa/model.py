"""Reads the HDF5 files that mofapy2, MOFA2 and muon write.

This uses h5py because mofax misreads or refuses several kinds of them: files without training
data, without stored R2, with R2 as fractions, or with non-ASCII names.

What `fit` adds to a model file. One file holds it all, so one rename replaces a model.
"""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from porthole_mofa.errors import MofaError
from porthole_mofa.sources import factor_names

Matrix = NDArray[np.float64]


@dataclass
class Model:
    """Factors keep the file's order everywhere. Samples are those of each group in turn."""

    groups: dict[str, int]
    samples: list[str]
    features: dict[str, list[str]]
    scores: Matrix  # samples x factors
    weights: dict[str, Matrix]  # features x factors
    r2: Matrix  # groups x views x factors, in percent; NaN where unknown
    r2_source: str
    measured: dict[str, int]  # samples with data in each view, where the file tells
    metadata: dict[str, list[str]]

    @property
    def views(self) -> list[str]:
        return list(self.features)

    @property
    def factors(self) -> list[str]:
        return factor_names(self.scores.shape[1])


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    try:
        # Locking fails on read-only and network file systems.
        with h5py.File(path, "r", locking=False) as file:
            yield file
    except (OSError, KeyError, ValueError, TypeError, RuntimeError, AttributeError) as error:
        raise MofaError(
            f"{path} cannot be read as a MOFA model. It may be half written, or not HDF5: {error}"
        ) from error


def texts(dataset: Any) -> list[str]:
    # Old files cut names at 50 bytes, which can split a character.
    return [
        value.decode(errors="replace") if isinstance(value, bytes) else str(value)
        for value in np.ravel(dataset[()]).tolist()
    ]


def read_model(path: Path, *, scan_data: bool = True) -> Model:
    """Without `scan_data`, R2 and `measured` are left unknown: they can take a pass over it."""
    with opened(path) as file:
        views = _names(file, "views/views", "expectations/W")
        groups = _names(file, "groups/groups", "expectations/Z")
        samples = {group: texts(_entry(file, f"samples/{group}")) for group in groups}
        features = {view: texts(_entry(file, f"features/{view}")) for view in views}
        scores = {g: _by_factor(file, f"expectations/Z/{g}", len(samples[g])) for g in groups}
        weights = {v: _by_factor(file, f"expectations/W/{v}", len(features[v])) for v in views}
        counts = {matrix.shape[1] for matrix in (*scores.values(), *weights.values())}
        if len(counts) != 1 or 0 in counts:
            raise MofaError(f"{path}: its scores and weights do not hold the same factors.")
        r2, r2_source = (
            _variance_explained(file, scores, weights) if scan_data else (np.empty(0), "")
        )
        return Model(
            groups={group: len(ids) for group, ids in samples.items()},
            samples=[sample for ids in samples.values() for sample in ids],
            features=features,
            scores=np.vstack(list(scores.values())),
            weights=weights,
            r2=r2,
            r2_source=r2_source,
            measured=_measured(file, views, groups) if scan_data else {},
            metadata=_metadata(file, samples),
        )


def distinct(names: list[str]) -> list[str]:
    """Keep features with one name apart, by adding their position in the view."""
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name} #{at}" for at, name in enumerate(names, 1)]


def explained(data: Matrix, scores: Matrix, weights: Matrix) -> Matrix:
    """Each factor's R2 in percent: 1 - sum((Y - z w')^2) / sum(Y^2), over the observed cells."""
    observed = np.isfinite(data)
    data = np.where(observed, data, 0.0)
    total = np.vdot(data, data)
    if not total:
        return np.full(scores.shape[1], np.nan)
    # The square is expanded, so that no samples x features residual is built for each factor.
    gain = 2 * scores * (data @ weights) - scores**2 * (observed @ weights**2)
    return np.asarray(100 * gain.sum(axis=0) / total)


def _entry(file: Any, name: str) -> Any:
    if name not in file:
        raise MofaError(f"{file.filename} is not a whole MOFA model: it has no {name}.")
    return file[name]


def _names(file: Any, listed: str, parent: str) -> list[str]:
    # Files without a list were written in alphabetical order, which is the order of the keys.
    names = texts(file[listed]) if listed in file else list(_entry(file, parent))
    if not names:
        raise MofaError(f"{file.filename} is not a whole MOFA model: {parent} is empty.")
    return names


def _by_factor(file: Any, name: str, count: int) -> Matrix:
    matrix = np.asarray(_entry(file, name), dtype=float)
    if matrix.ndim < 2:  # R drops an axis of length one.
        matrix = matrix.reshape(-1, count)
    if matrix.ndim != 2 or matrix.shape[1] != count:
        raise MofaError(f"{file.filename}: {name} has shape {matrix.shape}, for {count} names.")
    return np.where(np.isfinite(matrix), matrix, np.nan).T


def _variance_explained(
    file: Any, scores: dict[str, Matrix], weights: dict[str, Matrix]
) -> tuple[Matrix, str]:
    groups, views = list(scores), list(weights)
    stored = np.full((len(groups), len(views), scores[groups[0]].shape[1]), np.nan)
    for at, group in enumerate(groups):
        if (name := f"variance_explained/r2_per_factor/{group}") in file:
            stored[at] = np.reshape(file[name], stored.shape[1:])
    stored[~np.isfinite(stored)] = np.nan
    missing = np.isnan(stored)
    totals = [np.ravel(total) for total in file.get("variance_explained/r2_total", {}).values()]
    is_percent = any((values > 1).any() for values in (stored, *totals))
    if is_percent and not missing.any():
        return stored, "stored in the model as percent (some values exceed 1)"

    computed = np.full_like(stored, np.nan)
    likelihoods = file.get("model_options/likelihoods")
    kinds = ["gaussian"] * len(views) if likelihoods is None else texts(likelihoods)
    for g, v in np.ndindex(stored.shape[:2]):
        if kinds[v] == "gaussian" and (name := f"data/{views[v]}/{groups[g]}") in file:
            z, w = scores[groups[g]], weights[views[v]]
            computed[g, v] = explained(np.reshape(file[name], (len(z), len(w))).astype(float), z, w)
    if missing.all():
        if np.isnan(computed).all():
            return stored, "missing: the model stores neither R2 nor data to compute it from"
        return computed, "computed from the model's training data, as it stores no R2"

    both = ~missing & ~np.isnan(computed)
    reason = "some values exceed 1" if is_percent else "no value exceeds 1"
    if not is_percent and both.any():
        # The two readings are a factor of 100 apart, so 10 divides them.
        is_percent = bool(np.abs(computed[both]).sum() < 10 * np.abs(stored[both]).sum())
        reason = "checked against its training data"
    source = f"stored in the model as {'percent' if is_percent else 'fractions'} ({reason})"
    if (missing & ~np.isnan(computed)).any():
        source += "; gaps are computed from its training data"
    return np.where(missing, computed, stored * (1 if is_percent else 100)), source


def _measured(file: Any, views: list[str], groups: list[str]) -> dict[str, int]:
    def count(data: Any) -> int:
        step = data.chunks[0] if data.chunks else 256  # Blocks keep a large model out of memory.
        blocks = (data[start : start + step] for start in range(0, len(data), step))
        return sum(int(np.isfinite(b).reshape(len(b), -1).any(axis=1).sum()) for b in blocks)

    return {
        view: sum(count(file[f"data/{view}/{group}"]) for group in groups)
        for view in views
        if all(f"data/{view}/{group}" in file for group in groups)
    }


def _metadata(file: Any, samples: dict[str, list[str]]) -> dict[str, list[str]]:
    """Sample metadata, MEFISTO's covariates and the group, with "" where a group lacks a column."""
    found: dict[str, dict[str, list[str]]] = {group: {} for group in samples}
    for group, columns in found.items():
        table = file.get(f"samples_metadata/{group}", {})
        for name in table.dtype.names or () if isinstance(table, h5py.Dataset) else table:
            if not isinstance(table[name], h5py.Group):
                columns[name] = texts(table[name])
        if f"cov_samples/{group}" in file:
            values = np.reshape(file[f"cov_samples/{group}"], (len(samples[group]), -1))
            names = texts(file["covariates/covariates"]) if "covariates" in file else []
            names = names or [f"covariate{at + 1}" for at in range(values.shape[1])]
            columns.update(zip(names, map(texts, values.T), strict=True))
        if len(samples) > 1:
            columns.setdefault("group", [group] * len(samples[group]))
    metadata = {
        name: [cell for g, ids in samples.items() for cell in found[g].get(name, [""] * len(ids))]
        for columns in found.values()
        for name in columns
    }
    for name, cells in metadata.items():
        if len(cells) != sum(map(len, samples.values())):
            raise MofaError(f"{file.filename}: metadata {name!r} does not have one value a sample.")
    return metadata


GROUP = "porthole"


@dataclass
class Record:
    settings: dict[str, Any]
    held_out: list[str]
    held_out_scores: Matrix
    metadata: dict[str, list[str]]  # training patients, then held-out ones


def write_record(path: Path, record: Record) -> None:
    with h5py.File(path, "r+") as file:
        group = file.create_group(GROUP)
        group["held_out_scores"] = record.held_out_scores
        for name in ("settings", "held_out", "metadata"):
            group[name] = json.dumps(getattr(record, name))


def read_record(path: Path) -> Record | None:
    with opened(path) as file:
        if GROUP not in file:
            return None
        group = file[GROUP]
        parts = {name: json.loads(group[name][()]) for name in ("settings", "held_out", "metadata")}
        return Record(held_out_scores=np.asarray(group["held_out_scores"]), **parts)
