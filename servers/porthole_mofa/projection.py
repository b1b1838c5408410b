"""Places held-out patients on a model's factors, with nothing learned from them.

Joins view tables to a model that was fitted earlier, which adds held-out patients.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from porthole_mofa.errors import MofaError, listing
from porthole_mofa.model import Matrix, Model, Record, distinct, explained
from porthole_mofa.sources import Tables
from porthole_mofa.tables.metadata import metadata_cells, read_metadata
from porthole_mofa.tables.views import read_view


class _View(NamedTuple):
    train: Matrix  # less the training means, as is `test`
    test: Matrix
    weights: Matrix
    fitted: Matrix  # the factor values of the rows of `train`


def model_columns(model: Model, view: str, table: pd.DataFrame) -> pd.DataFrame:
    """The table's columns for the model's features, in the model's order."""
    features = model.features[view]
    at = {name: position for position, name in enumerate(distinct(list(table.columns)))}
    # MOFA2 adds the view's name to a feature that occurs in two views.
    names = [name if name in at else name.removesuffix(f"_{view}") for name in features]
    if absent := [name for name in names if name not in at]:
        raise MofaError(
            f"The table of view {view!r} lacks, or repeats, features of the model: "
            f"{listing(absent, 5)}."
        )
    return table.iloc[:, [at[name] for name in names]]


def project(
    model: Model, tables: dict[str, pd.DataFrame], held_out: list[str], method: str
) -> Matrix:
    """Held-out patients x factors. NaN for a patient who has none of the model's features."""
    views = []
    for view, table in tables.items():
        columns = model_columns(model, view, table)
        train, test = (columns.reindex(ids).to_numpy() for ids in (model.samples, held_out))
        usable = np.isfinite(train).any(axis=0) & np.isfinite(model.weights[view]).all(axis=1)
        train, test, weights = train[:, usable], test[:, usable], model.weights[view][usable]
        fitted = np.isfinite(train).any(axis=1) & np.isfinite(model.scores).all(axis=1)
        if fitted.any():
            mean = np.nanmean(train, axis=0)
            views.append(_View(train[fitted] - mean, test - mean, weights, model.scores[fitted]))
    scores = np.full((len(held_out), len(model.factors)), np.nan)
    if method == "joint":
        _fill_jointly(scores, views, np.nanvar(model.scores, axis=0))
    else:
        _fill_by_view(scores, views)
    return scores


def _fill_jointly(scores: Matrix, views: list[_View], variance: Matrix) -> None:
    """The posterior mean over all of a patient's features, as MOFA infers a training patient's."""
    parts = []
    for train, test, weights, fitted in views:
        observed, signal = np.isfinite(train), fitted @ weights.T
        # A model file does not tell how each view was scaled, so that is read off the fit.
        strength = np.sum(signal**2, where=observed)
        scale = np.nansum(train * signal) / strength if strength else 0.0
        squares = (train - scale * signal) ** 2
        # One pseudo-observation keeps a feature that fits by luck from outvoting the rest.
        noise = (np.nansum(squares, axis=0) + np.nanmean(squares)) / (observed.sum(axis=0) + 1)
        spread = np.sqrt(noise + 1e-12)
        parts.append((test / spread, scale * weights / spread[:, None]))
    if not parts:
        return
    data, weights = np.hstack([part[0] for part in parts]), np.vstack([part[1] for part in parts])
    prior = np.diag(1 / np.maximum(variance, 1e-12))
    for row, values in enumerate(data):
        if (seen := np.isfinite(values)).any():
            used = weights[seen]
            scores[row] = np.linalg.solve(used.T @ used + prior, used.T @ values[seen])


def _fill_by_view(scores: Matrix, views: list[_View]) -> None:
    """The mean of each view's own estimate. It shrinks a factor that lives in some views only."""
    total, count = np.zeros_like(scores), np.zeros((len(scores), 1))
    for train, test, weights, fitted in views:
        if len(fitted) <= scores.shape[1] + 1:
            continue  # Too few training patients to calibrate this view.
        spread = np.nanstd(train, axis=0)
        spread[spread == 0] = np.inf
        measured = np.isfinite(test).any(axis=1)
        calibration = np.linalg.lstsq(_solve(train / spread, weights), fitted)[0]
        total[measured] += _solve(test[measured] / spread, weights) @ calibration
        count[measured] += 1
    np.divide(total, count, out=scores, where=count > 0)


def _solve(data: Matrix, weights: Matrix) -> Matrix:
    """Least-squares factor values from each row's observed features, and a column of ones."""
    observed = np.isfinite(data)
    raw = np.where(observed, data, 0.0) @ np.linalg.pinv(weights).T
    for row in np.flatnonzero(~observed.all(axis=1)):
        raw[row] = np.linalg.lstsq(weights[observed[row]], data[row, observed[row]])[0]
    return np.column_stack([raw, np.ones(len(raw))])


def read_views(model: Model, tables: Tables) -> dict[str, pd.DataFrame]:
    assert tables.metadata is not None
    listed = read_metadata(tables.metadata, tables, model.samples)
    known = list(dict.fromkeys([*model.samples, *listed]))
    return {name: read_view(path, tables, known) for name, path in tables.views.items()}


def with_views(model: Model, record: Record, views: dict[str, pd.DataFrame]) -> Record:
    trained = set(model.samples)
    for view, table in views.items():
        if len(trained.intersection(table.index)) <= len(model.factors) + 1:
            raise MofaError(f"The table of view {view!r} must also hold the training patients.")
    held_out = sorted({sample for table in views.values() for sample in table.index} - trained)
    sizes = {view: table_size(table) for view, table in views.items()}
    earlier = {
        sample: {name: cells[row] for name, cells in record.metadata.items()}
        for row, sample in enumerate([*model.samples, *record.held_out])
    }
    return Record(
        record.settings | {"views": record.settings["views"] | sizes},
        held_out,
        project(model, views, held_out, record.settings.get("projection", "joint")),
        metadata_cells(earlier, [*model.samples, *held_out]),
    )


def table_size(table: pd.DataFrame) -> dict[str, int]:
    return {"patients": table.shape[0], "features": table.shape[1]}


def gives_back_r2(model: Model, views: dict[str, pd.DataFrame]) -> bool:
    """Whether the model was fitted on these tables, with its views scaled or not."""
    for at, (view, table) in enumerate(views.items()):
        try:
            data = model_columns(model, view, table).loc[model.samples].to_numpy()
        except MofaError:
            return False
        data = data - data.mean(axis=0)
        found = (explained(y, model.scores, model.weights[view]) for y in (data, data / data.std()))
        if not any(np.allclose(r2, model.r2[0, at], atol=0.01) for r2 in found):
            return False
    return True
