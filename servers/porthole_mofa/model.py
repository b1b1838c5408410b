"""Reads the HDF5 files that mofapy2, MOFA2 and muon write, and the record that `fit` adds.

This uses h5py because mofax misreads or refuses several kinds of them: files without training
data, without stored R2, with R2 as fractions, or with non-ASCII names.
"""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from numpy.typing import NDArray

from porthole_mofa.errors import MofaError
from porthole_mofa.sources import factor_names

Matrix = NDArray[np.float64]
Codes = NDArray[np.intp]
Cells = Sequence[str | float]  # a metadata column, as its file holds it
RECORD = "porthole"


class Measurements(NamedTuple):
    values: Matrix  # samples x the model's features of one view; NaN where missing
    has_units: bool = True  # False if only the centred or scaled values are known


@dataclass
class Model:
    """Factors keep the file's order everywhere. Samples are those of each group in turn."""

    path: Path
    stamp: tuple[int, int]
    groups: dict[str, int]
    samples: list[str]
    features: dict[str, list[str]]
    likelihoods: dict[str, str]
    scores: Matrix  # samples x factors
    weights: dict[str, Matrix]  # features x factors
    r2: Matrix  # groups x views x factors, in percent; NaN where unknown
    r2_total: Matrix  # groups x views, of all factors together
    r2_source: str
    pseudo_r2: dict[str, Matrix]  # MOFA's own, groups x factors, of views where `r2` replaces it
    metadata: dict[str, Cells]
    covariates: dict[str, Matrix]  # those along which MEFISTO smoothed the factors
    smoothness: Matrix  # of each factor along them, from 0 to 1; empty if unknown

    @property
    def views(self) -> list[str]:
        return list(self.features)

    @property
    def factors(self) -> list[str]:
        return factor_names(self.scores.shape[1])

    @property
    def pseudo_views(self) -> list[str]:
        """Those whose R2 is still of MOFA's pseudo-data, for want of measurements."""
        replaced = self.pseudo_r2
        return [
            v for v, kind in self.likelihoods.items() if kind != "gaussian" and v not in replaced
        ]

    @cached_property
    def group_codes(self) -> Codes:
        """The position of each sample's group."""
        return np.repeat(np.arange(len(self.groups)), list(self.groups.values()))

    @contextmanager
    def reopened(self) -> Iterator[Any]:
        """The file again, for the large parts that are read only when they are needed."""
        with opened(self.path) as file:
            if _stamp(self.path) != self.stamp:
                raise MofaError(f"{self.path} has changed since it was opened. Restart the server.")
            yield file

    def count_measured(self, view: str) -> int:
        """The samples with data in a view; all of them, where the file does not tell."""

        def count(data: Any) -> int:
            step = data.chunks[0] if data.chunks else 256  # Blocks keep it out of memory.
            blocks = (data[start : start + step] for start in range(0, len(data), step))
            return sum(int(np.isfinite(b).reshape(len(b), -1).any(axis=1).sum()) for b in blocks)

        with self.reopened() as file:
            return sum(
                count(file[name]) if (name := f"data/{view}/{group}") in file else size
                for group, size in self.groups.items()
            )

    def read_measurements(self, view: str, scale: float | None) -> Measurements | None:
        """The training data, if the file has it. A MOFA file does not say what `scale` was."""
        with self.reopened() as file:
            if not all(f"data/{view}/{group}" in file for group in self.groups):
                return None
            shape = -1, len(self.features[view])
            parts = [np.reshape(file[f"data/{view}/{group}"], shape) for group in self.groups]
            values = np.vstack(parts, dtype=float)
            if self.likelihoods[view] != "gaussian":
                return Measurements(values)
            names = [f"intercepts/{view}/{group}" for group in self.groups]
            if not all(name in file for name in names):
                return Measurements(values, has_units=False)
            means = np.vstack([np.ravel(file[name]) for name in names])
        stored = self.group_means(values)
        if np.nanmax(np.abs(stored), initial=0) > 1e-3 * np.nanstd(values):
            # It was fitted without centring, so the means are still there, and tell the scale.
            return Measurements(values * np.nansum(means * stored) / np.nansum(stored**2))
        if scale is None and abs(np.nanstd(values) - 1) < 1e-3:
            return Measurements(values, has_units=False)
        return Measurements(values * (scale or 1) + means[self.group_codes])

    def group_means(self, train: Matrix) -> Matrix:
        """Groups x features. NaN where a group has no value."""
        known, ends = np.isfinite(train), np.cumsum(list(self.groups.values()))[:-1]
        parts = zip(np.split(train, ends), np.split(known, ends), strict=True)
        with np.errstate(invalid="ignore"):
            return np.array([np.sum(part, 0, where=has) / has.sum(0) for part, has in parts])


@dataclass
class Record:
    """What `fit` adds to a model file. One file holds it all, so one rename replaces a model."""

    settings: dict[str, Any]
    held_out: list[str]
    held_out_scores: Matrix
    metadata: Mapping[str, Cells]  # training patients, then held-out ones
    held_out_groups: list[int] = field(default_factory=list)  # if empty, all are in the first
    classifier: dict[str, list[float]] = field(default_factory=dict)
    # By view and packed gene set. They outlast the measurements, and spare a pass over them.
    set_correlations: dict[str, dict[str, float]] = field(default_factory=dict)
    feature_names: dict[str, str] = field(default_factory=dict)  # to show, by the model's name


_JSON_PARTS = [part.name for part in fields(Record) if part.name != "held_out_scores"]


def write_record(path: Path, record: Record) -> None:
    with h5py.File(path, "r+") as file:
        group = file.require_group(RECORD)
        group["held_out_scores"] = record.held_out_scores
        for name in _JSON_PARTS:
            group[name] = json.dumps(getattr(record, name))


def read_record(path: Path) -> Record | None:
    with opened(path) as file:
        if RECORD not in file:
            return None
        group = file[RECORD]
        parts = {name: json.loads(group[name][()]) for name in _JSON_PARTS if name in group}
        return Record(held_out_scores=np.asarray(group["held_out_scores"]), **parts)


def held_out_entry(view: str) -> str:
    """Where a file from `fit` has the held-out patients' measurements."""
    return f"{RECORD}/held_out_data/{view}"


@contextmanager
def opened(path: Path, kind: str = "a MOFA model") -> Iterator[Any]:
    try:
        # Locking fails on read-only and network file systems.
        with h5py.File(path, "r", locking=False) as file:
            yield file
    except (OSError, LookupError, ValueError, TypeError, RuntimeError, AttributeError) as error:
        raise MofaError(
            f"{path} cannot be read as {kind}. It may be half written, or not HDF5: {error}"
        ) from error


def _stamp(path: Path) -> tuple[int, int]:
    found = path.stat()
    return found.st_size, found.st_mtime_ns


def texts(dataset: Any) -> list[str]:
    # Old files cut names at 50 bytes, which can split a character.
    return [
        value.decode(errors="replace") if isinstance(value, bytes) else str(value)
        for value in np.ravel(dataset[()]).tolist()
    ]


def read_model(path: Path) -> Model:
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
        stated = file.get("model_options/likelihoods")
        kinds = ["gaussian"] * len(views) if stated is None else texts(stated)
        likelihoods = dict(zip(views, kinds, strict=True))
        r2, r2_source = _variance_explained(file, scores, weights, likelihoods)
        pseudo_r2 = _beyond_gaussian(file, r2, scores, likelihoods)
        covariates = _covariates(file, samples)
        stacked = np.vstack(list(scores.values()))
        stacked[:, np.isnan(stacked).all(axis=0)] = 0  # like a factor that the fit switched off
        return Model(
            path=path,
            stamp=_stamp(path),
            groups={group: len(ids) for group, ids in samples.items()},
            samples=[sample for ids in samples.values() for sample in ids],
            features=features,
            likelihoods=likelihoods,
            scores=stacked,
            weights=weights,
            r2=r2[..., :-1],
            r2_total=r2[..., -1],
            r2_source=r2_source,
            pseudo_r2=pseudo_r2,
            metadata=_metadata(file, samples) | {n: v.tolist() for n, v in covariates.items()},
            covariates=covariates,
            smoothness=np.ravel(file.get("training_stats/scales", [])),
        )


def distinct(names: list[str]) -> list[str]:
    """Keep features with one name apart, by adding their position in the view."""
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name} #{at}" for at, name in enumerate(names, 1)]


def explained(data: Matrix, scores: Matrix, weights: Matrix) -> Matrix:
    """Each factor's R2 in percent, then that of all together, over the observed cells.

    As in MOFA2, it is 1 - sum((Y - z w')^2) / sum(Y^2).
    """
    observed = np.isfinite(data)
    data, scores = np.where(observed, data, 0.0), np.nan_to_num(scores)
    total = np.vdot(data, data)
    if not total:
        return np.full(scores.shape[1] + 1, np.nan)
    # The square is expanded, so that no samples x features residual is built for each factor.
    gain = 2 * scores * (data @ weights) - scores**2 * (observed @ weights**2)
    together = total - np.sum((data - scores @ weights.T) ** 2, where=observed)
    return np.asarray(100 * np.append(gain.sum(axis=0), together) / total)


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
    file: Any, scores: dict[str, Matrix], weights: dict[str, Matrix], likelihoods: dict[str, str]
) -> tuple[Matrix, str]:
    """Groups x views x the factors and then their total, and where these values come from."""
    groups, views = list(scores), list(weights)
    stored = np.full((len(groups), len(views), scores[groups[0]].shape[1] + 1), np.nan)
    for at, group in enumerate(groups):
        for kind, part in (("r2_per_factor", stored[at, :, :-1]), ("r2_total", stored[at, :, -1])):
            if (name := f"variance_explained/{kind}/{group}") in file:
                part[:] = np.reshape(file[name], part.shape)
    stored[~np.isfinite(stored)] = np.nan
    missing = np.isnan(stored)
    is_percent = bool((stored > 1).any())
    if is_percent and not missing.any():
        return stored, "stored in the model as percent (some values exceed 1)"

    computed = np.full_like(stored, np.nan)
    for g, v in np.ndindex(stored.shape[:2]):
        name = f"data/{views[v]}/{groups[g]}"
        if likelihoods[views[v]] == "gaussian" and name in file:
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


def _beyond_gaussian(
    file: Any, r2: Matrix, scores: dict[str, Matrix], likelihoods: dict[str, str]
) -> dict[str, Matrix]:
    """Replace the R2 of Bernoulli and Poisson views by that of their values, and return MOFA's.

    MOFA's is of pseudo-data. For counts it takes in the features' means, and is 99% for noise.
    """
    replaced = {}
    for at, (view, likelihood) in enumerate(likelihoods.items()):
        own = r2[:, at, :-1].copy()
        if measured_r2_entry(view) in file:
            r2[:, at], replaced[view] = file[measured_r2_entry(view)], own
        elif likelihood != "gaussian" and all(f"data/{view}/{group}" in file for group in scores):
            data = (
                (np.reshape(file[f"data/{view}/{g}"], (len(z), -1)), z) for g, z in scores.items()
            )
            r2[:, at], replaced[view] = [regressed(*pair) for pair in data], own
    return replaced


def measured_r2_entry(view: str) -> str:
    """Where `fit` keeps that R2, so that it outlasts the measurements."""
    return f"variance_explained/measured/{view}"


def regressed(data: Matrix, scores: Matrix) -> Matrix:
    """The adjusted R2 in percent of a linear regression on each factor, then on all."""
    rows = np.isfinite(data).any(axis=1)
    known, scores = np.isfinite(data[rows]), np.nan_to_num(scores[rows])
    data = np.where(known, data[rows], 0.0)
    data = np.where(known, data - data.sum(axis=0) / np.maximum(known.sum(axis=0), 1), 0)
    found = np.full(scores.shape[1] + 1, np.nan)
    for at, terms in enumerate([*scores.T[..., None], scores] if data.any() else []):
        terms = terms - terms.mean(axis=0)
        slopes, _, used, _ = np.linalg.lstsq(terms, data)
        if (free := len(data) - 1 - used) > 0:
            rest = np.sum((data - terms @ slopes) ** 2) / np.sum(data**2)
            found[at] = max(100 - 100 * rest * (len(data) - 1) / free, 0)
    return found


def _covariates(file: Any, samples: dict[str, list[str]]) -> dict[str, Matrix]:
    if "cov_samples" not in file:
        return {}
    parts = [np.reshape(file[f"cov_samples/{g}"], (len(ids), -1)) for g, ids in samples.items()]
    values = np.vstack(parts, dtype=float).T
    names = texts(file["covariates/covariates"]) if "covariates" in file else []
    names = names or [f"covariate{at + 1}" for at in range(len(values))]
    return dict(zip(names, values, strict=True))


def _metadata(file: Any, samples: dict[str, list[str]]) -> dict[str, Cells]:
    """Sample metadata and the group, with "" where a group lacks a column."""
    found: dict[str, dict[str, Cells]] = {group: {} for group in samples}
    for group, columns in found.items():
        table = file.get(f"samples_metadata/{group}", {})
        for name in table.dtype.names or () if isinstance(table, h5py.Dataset) else table:
            if not isinstance(cells := table[name], h5py.Group):
                columns[name] = (
                    np.ravel(cells).tolist() if cells.dtype.kind in "fiu" else texts(cells)
                )
        if len(samples) > 1:
            columns.setdefault("group", [group] * len(samples[group]))
    metadata: dict[str, Cells] = {
        name: [cell for g, ids in samples.items() for cell in found[g].get(name, [""] * len(ids))]
        for name in dict.fromkeys(name for columns in found.values() for name in columns)
    }
    for name, cells in metadata.items():
        if len(cells) != sum(map(len, samples.values())):
            raise MofaError(f"{file.filename}: metadata {name!r} does not have one value a sample.")
    return metadata
