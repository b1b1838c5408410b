"""Reads the HDF5 files that mofapy2, MOFA2 and muon write, and the record that `fit` adds.

This uses h5py because mofax misreads or refuses several kinds of them: files without training
data, without stored R2, with R2 as fractions, or with non-ASCII names.
"""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from numpy.typing import NDArray

from porthole_mofa.errors import MofaError
from porthole_mofa.sources import factor_names, model_file

Matrix = NDArray[np.float64]
Codes = NDArray[np.intp]
Cells = Sequence[str | float]  # a metadata column, as its file holds it
# Where `fit` adds to a model file. The last two have an entry for each view.
RECORD = "porthole"
HELD_OUT_DATA = f"{RECORD}/held_out_data"
MEASURED_R2 = "variance_explained/measured"  # kept, so that it outlasts the measurements


class Measurements(NamedTuple):
    values: Matrix  # samples x the model's features of one view; NaN where missing
    has_units: bool = True  # False if only the centred or scaled values are known


class Model:
    """Factors keep the file's order everywhere. Samples are those of each group in turn."""

    def __init__(self, path: Path) -> None:
        with opened(path := model_file(path)) as file:
            self.path, self._stamp = path, _stamp(path)
            self.views = views = _names(file, "views/views", "expectations/W")
            groups = _names(file, "groups/groups", "expectations/Z")
            samples = {group: texts(_entry(file, f"samples/{group}")) for group in groups}
            self.samples = [sample for ids in samples.values() for sample in ids]
            self.groups = {group: len(ids) for group, ids in samples.items()}
            self.group_codes: Codes = np.repeat(np.arange(len(samples)), [*self.groups.values()])
            self.features = {view: texts(_entry(file, f"features/{view}")) for view in views}
            scores = [_by_factor(file, f"Z/{group}", ids) for group, ids in samples.items()]
            self.weights = {v: _by_factor(file, f"W/{v}", own) for v, own in self.features.items()}
            counts = {matrix.shape[1] for matrix in (*scores, *self.weights.values())}
            if len(counts) != 1 or 0 in counts:
                raise MofaError(f"{path}: its scores and weights do not hold the same factors.")
            self.factors = factor_names(counts.pop())
            self.scores: Matrix = np.vstack(scores)
            self.scores[:, np.isnan(self.scores).all(axis=0)] = 0  # as if the fit switched it off
            stated = file.get("model_options/likelihoods")
            kinds = ["gaussian"] * len(views) if stated is None else texts(stated)
            self.likelihoods = dict(zip(views, kinds, strict=True))
            r2, self.r2_source = self._variance_explained(file)
            # MOFA's own R2, groups x factors, of the views where another replaces it
            self.pseudo_r2 = self._beyond_gaussian(file, r2)
            # In percent, and NaN where unknown: groups x views x factors, and of all together
            self.r2, self.r2_total = r2[..., :-1], r2[..., -1]
            # Those along which MEFISTO smoothed the factors, and how much, from 0 to 1, if known
            self.covariates = _covariates(file, self.groups)
            self.smoothness = np.ravel(file.get("training_stats/scales", []))
            self.metadata = _metadata(file, self.groups)
            self.metadata |= {name: values.tolist() for name, values in self.covariates.items()}

    @property
    def pseudo_views(self) -> list[str]:
        """Those whose R2 is still of MOFA's pseudo-data, for want of measurements."""
        others = (view for view, kind in self.likelihoods.items() if kind != "gaussian")
        return [view for view in others if view not in self.pseudo_r2]

    def by_group(self, rows: NDArray[Any]) -> list[NDArray[Any]]:
        """The training samples' rows, cut into their groups."""
        return np.split(rows, np.cumsum(list(self.groups.values())))[:-1]

    @contextmanager
    def reopened(self) -> Iterator[Any]:
        """The file again, for the large parts that are read only when they are needed."""
        with opened(self.path) as file:
            if _stamp(self.path) != self._stamp:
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

    def _data(self, file: Any, view: str) -> Matrix | None:
        names, shape = [f"data/{view}/{g}" for g in self.groups], (-1, len(self.features[view]))
        if not all(name in file for name in names):
            return None
        return np.vstack([np.reshape(file[name], shape) for name in names])

    def read_measurements(self, view: str, scale: float | None) -> Measurements | None:
        """The training data, if the file has it. A MOFA file does not say what `scale` was."""
        with self.reopened() as file:
            if (values := self._data(file, view)) is None:
                return None
            values = values.astype(float, copy=False)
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
        parts = zip(self.by_group(train), self.by_group(np.isfinite(train)), strict=True)
        with np.errstate(invalid="ignore"):
            return np.array([np.sum(part, 0, where=has) / has.sum(0) for part, has in parts])

    def regressed(self, train: Matrix) -> list[Matrix]:
        """For each group, the R2 of a view's measured values."""
        return list(map(_regressed, self.by_group(train), self.by_group(self.scores)))

    def _variance_explained(self, file: Any) -> tuple[Matrix, str]:
        """Groups x views x the factors and then their total, and where these values come from."""
        stored = np.full((len(self.groups), len(self.views), len(self.factors) + 1), np.nan)
        for group, own in zip(self.groups, stored, strict=True):
            for kind, part in (("r2_per_factor", own[:, :-1]), ("r2_total", own[:, -1])):
                if (name := f"variance_explained/{kind}/{group}") in file:
                    part[:] = np.reshape(file[name], part.shape)
        stored[~np.isfinite(stored)] = np.nan
        missing = np.isnan(stored)
        is_percent = bool((stored > 1).any())
        if is_percent and not missing.any():
            return stored, "stored in the model as percent (some values exceed 1)"

        computed = np.full_like(stored, np.nan)
        for group, own, z in zip(self.groups, computed, self.by_group(self.scores), strict=True):
            for at, (view, w) in enumerate(self.weights.items()):
                data = file.get(f"data/{view}/{group}")
                if self.likelihoods[view] == "gaussian" and data is not None:
                    own[at] = explained(np.reshape(data, (len(z), len(w))).astype(float), z, w)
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

    def _beyond_gaussian(self, file: Any, r2: Matrix) -> dict[str, Matrix]:
        """Replace the R2 of Bernoulli and Poisson views by that of their values, and return MOFA's.

        MOFA's is of pseudo-data. For counts it takes in the features' means, and is 99% for noise.
        """
        replaced = {}
        for at, (view, likelihood) in enumerate(self.likelihoods.items()):
            own = r2[:, at, :-1].copy()
            if f"{MEASURED_R2}/{view}" in file:
                r2[:, at], replaced[view] = file[f"{MEASURED_R2}/{view}"], own
            elif likelihood != "gaussian" and (data := self._data(file, view)) is not None:
                r2[:, at], replaced[view] = self.regressed(data), own
        return replaced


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

    @classmethod
    def read(cls, path: Path) -> "Record | None":
        with opened(path) as file:
            if (group := file.get(RECORD)) is None:
                return None
            parts = {name: json.loads(group[name][()]) for name in _JSON_PARTS if name in group}
            return cls(held_out_scores=np.asarray(group["held_out_scores"]), **parts)

    def write(self, path: Path) -> None:
        with h5py.File(path, "r+") as file:
            group = file.require_group(RECORD)
            group["held_out_scores"] = self.held_out_scores
            for name in _JSON_PARTS:
                group[name] = json.dumps(getattr(self, name))


_JSON_PARTS = [part.name for part in fields(Record) if part.name != "held_out_scores"]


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
    cells = np.ravel(dataset[()]).tolist()
    return [own.decode(errors="replace") if isinstance(own, bytes) else str(own) for own in cells]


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


def _by_factor(file: Any, part: str, names: list[str]) -> Matrix:
    """A row for each of these samples or features, and a column for each factor."""
    name, count = f"expectations/{part}", len(names)
    matrix = np.asarray(_entry(file, name), dtype=float)
    if matrix.ndim < 2:  # R drops an axis of length one.
        matrix = matrix.reshape(-1, count)
    if matrix.ndim != 2 or matrix.shape[1] != count:
        raise MofaError(f"{file.filename}: {name} has shape {matrix.shape}, for {count} names.")
    return np.where(np.isfinite(matrix), matrix, np.nan).T


def _regressed(data: Matrix, scores: Matrix) -> Matrix:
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


def _covariates(file: Any, sizes: dict[str, int]) -> dict[str, Matrix]:
    if "cov_samples" not in file:
        return {}
    parts = [np.reshape(file[f"cov_samples/{group}"], (size, -1)) for group, size in sizes.items()]
    values = np.vstack(parts, dtype=float).T
    names = texts(file["covariates/covariates"]) if "covariates" in file else []
    names = names or [f"covariate{at + 1}" for at in range(len(values))]
    return dict(zip(names, values, strict=True))


def _metadata(file: Any, sizes: dict[str, int]) -> dict[str, Cells]:
    """Sample metadata and the group, with "" where a group lacks a column."""
    found: dict[str, dict[str, Cells]] = {group: {} for group in sizes}
    for group, columns in found.items():
        table = file.get(f"samples_metadata/{group}", {})
        for name in table.dtype.names or () if isinstance(table, h5py.Dataset) else table:
            if not isinstance(own := table[name], h5py.Group):
                columns[name] = np.ravel(own).tolist() if own.dtype.kind in "fiu" else texts(own)
        if len(sizes) > 1:
            columns.setdefault("group", [group] * sizes[group])
    metadata: dict[str, Cells] = {}
    for name in dict.fromkeys(name for columns in found.values() for name in columns):
        metadata[name] = [cell for g, n in sizes.items() for cell in found[g].get(name, [""] * n)]
        if len(metadata[name]) != sum(sizes.values()):
            raise MofaError(f"{file.filename}: metadata {name!r} does not have one value a sample.")
    return metadata
