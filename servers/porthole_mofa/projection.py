"""Places new samples on a model's factors, with nothing learned from them, and fills in gaps."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from porthole_mofa.errors import MofaError, listing, say
from porthole_mofa.model import Codes, Matrix, Model, distinct
from porthole_mofa.symbols import bare_names

if TYPE_CHECKING:
    from pandas import DataFrame

MOST_ROUNDS = 500  # of the updates for a Bernoulli or Poisson view
FAR = 3  # training SDs from the training mean; a view whose usual value is further is misscaled

# From factor values, the Gaussian stand-ins for the data and their precisions, as in MOFA.
Evidence = Callable[[Matrix], tuple[Matrix, Matrix]]


class _View(NamedTuple):
    likelihood: str
    train: Matrix  # if Gaussian, less the training means of each sample's group, as is `new`
    new: Matrix
    weights: Matrix
    fitted: Matrix  # the factor values of the rows of `train`


def aligned(
    model: Model, view: str, table: "DataFrame", samples: list[str], least: float = 1
) -> Matrix:
    """Samples x the model's features. The table must have the share `least` of the features."""
    features = distinct(model.features[view])
    at = {name: position for position, name in enumerate(table.columns)}
    # MOFA2 adds the view's name to a feature that occurs in two views.
    bare = distinct(bare_names(features, view))
    names = [
        next((name for name in (own, own.removesuffix(f"_{view}"), short) if name in at), own)
        for own, short in zip(features, bare, strict=True)
    ]
    if absent := [name for name in names if name not in at]:
        lack = (
            f"The table of view {view!r} lacks, or repeats, {len(absent)} of the model's "
            f"{len(names)} features: {listing(absent, 5)}."
        )
        if len(absent) > (1 - least) * len(names):
            raise MofaError(lack)
        say(f"{lack} They count as missing.")
    return table.reindex(index=samples, columns=names).to_numpy(dtype=float)


def check_values(view: str, likelihood: str, values: Matrix) -> None:
    known = values[np.isfinite(values)]
    if likelihood == "bernoulli" and not np.isin(known, (0, 1)).all():
        raise MofaError(f"View {view!r} is Bernoulli, so its values must be 0 or 1.")
    if likelihood == "poisson" and ((known < 0) | (known % 1 != 0)).any():
        raise MofaError(f"View {view!r} is Poisson, so its values must be counts.")


def project(
    model: Model, train: dict[str, Matrix], new: dict[str, Matrix], groups: Codes, method: str
) -> Matrix:
    """New samples x factors. NaN for a sample that has none of the model's features."""
    scores, views = np.full((len(groups), len(model.factors)), np.nan), []
    if not len(groups):
        return scores
    # The factors of a model that was fitted without centring hold the features' means.
    offsets = model.group_means(model.scores)
    offsets = offsets * (np.abs(offsets) > np.nanstd(model.scores, axis=0) / 2).any()
    fitted = model.scores - offsets[model.group_codes]
    for view, later in new.items():
        known, likelihood = train[view], model.likelihoods[view]
        if likelihood != "gaussian" and (method != "joint" or likelihood not in _BOUNDS):
            raise MofaError(f"The {method} projection cannot take the {likelihood} view {view!r}.")
        check_values(view, likelihood, np.vstack([known, later]))
        if likelihood == "gaussian":
            means = model.group_means(known)
            known, later = known - means[model.group_codes], later - means[groups]
        usable = np.isfinite(known).any(axis=0) & np.isfinite(model.weights[view]).all(axis=1)
        rows = np.isfinite(known[:, usable]).any(axis=1) & np.isfinite(model.scores).all(axis=1)
        if rows.any():
            known = known if rows.all() and usable.all() else known[np.ix_(rows, usable)]
            parts = known, later[:, usable], model.weights[view][usable]
            views.append(_View(likelihood, *parts, fitted[rows]))
    if method == "joint":
        _fill_jointly(scores, views, np.nanvar(fitted, axis=0))
    else:
        _fill_by_view(scores, views)
    return np.asarray(scores + offsets[groups])


def check_scale(view: str, train: Matrix, new: Matrix) -> None:
    """Refuse new samples that were normalised in another way, such as counts in place of logs."""
    varies = np.isfinite(train).sum(axis=0) > 1
    train, new = train[:, varies], new[:, varies]
    with np.errstate(invalid="ignore", divide="ignore"):
        distances = np.abs(new - np.nanmean(train, axis=0)) / np.nanstd(train, axis=0)
    distances = distances[np.isfinite(distances)]
    if len(distances) and (usual := np.median(distances)) > FAR:
        raise MofaError(
            f"View {view!r} is not on the scale of the training data: its usual value is "
            f"{usual:.3g} SDs from the training mean. Normalise it as the training data was."
        )


def imputed(model: Model, view: str, values: Matrix, scores: Matrix, groups: Codes) -> Matrix:
    """A Gaussian view with each gap filled by the model's prediction, as MOFA2's `impute` does."""
    train, weights = values[: len(model.samples)], model.weights[view]
    means = model.group_means(train)
    centred = train - means[model.group_codes]
    signal = np.nan_to_num(model.scores) @ weights.T
    offsets = model.group_means(np.where(np.isfinite(train), signal, np.nan))
    scale = _scale(centred, signal - np.nan_to_num(offsets)[model.group_codes])
    # The estimate is close to one of the two scales that MOFA can have used, unless groups had own.
    exact = min((1.0, float(np.nanstd(centred))), key=lambda known: abs(known - scale))
    scale = exact if abs(exact - scale) < 0.2 * exact else scale
    predicted = (means - scale * offsets)[groups] + scale * scores @ weights.T
    return np.where(np.isfinite(values), values, predicted)


def _scale(centred: Matrix, signal: Matrix) -> float:
    """What the view was divided by before the fit. A model file does not tell."""
    known = np.isfinite(centred)
    strength = np.sum(signal**2, where=known)
    return float(np.sum(centred * signal, where=known) / strength) if strength else 0.0


def _gaussian(view: _View) -> Evidence:
    signal = view.fitted @ view.weights.T
    scale = _scale(view.train, signal)
    signal *= scale
    squares = np.square(np.subtract(view.train, signal, out=signal), out=signal)
    known = np.isfinite(squares)
    sums, counts = np.sum(squares, axis=0, where=known), known.sum(axis=0)
    # One pseudo-observation keeps a feature that fits by luck from outvoting the rest.
    noise = (sums + sums.sum() / counts.sum()) / (counts + 1)
    return lambda _: (view.new / (scale or 1), scale**2 / (noise + 1e-12))


def _jaakkola(view: _View, values: Matrix, signal: Matrix) -> tuple[Matrix, Matrix]:
    odds = np.maximum(np.abs(signal), 1e-6)
    precision = np.tanh(odds / 2) / (2 * odds)
    return (values - 0.5) / precision, precision


def _seeger(view: _View, values: Matrix, signal: Matrix) -> tuple[Matrix, Matrix]:
    """With the rate log(1 + exp(x))."""
    precision, rate = 0.25 + 0.17 * np.nanmax(view.train, axis=0), np.logaddexp(0, signal)
    slope = np.exp(signal - rate) * (1 - values / (rate + 1e-4))
    return signal - slope / precision, precision


_BOUNDS = {"bernoulli": _jaakkola, "poisson": _seeger}


def _bounded(view: _View) -> Evidence:
    """mofapy2 takes each feature's training mean off the stand-ins, in place of an intercept."""
    bound = _BOUNDS[view.likelihood]
    means = np.nanmean(bound(view, view.train, view.fitted @ view.weights.T)[0], axis=0)

    def evidence(scores: Matrix) -> tuple[Matrix, Matrix]:
        values, precision = bound(view, view.new, scores @ view.weights.T)
        return values - means, precision

    return evidence


def _fill_jointly(scores: Matrix, views: list[_View], variance: Matrix) -> None:
    """The posterior mean over all of a sample's features, as MOFA infers a training sample's."""
    count = scores.shape[1]
    found: Any = np.zeros_like(scores)
    evidence = [_bounded(v) if v.likelihood in _BOUNDS else _gaussian(v) for v in views]

    def terms(is_gaussian: bool) -> tuple[Matrix, Matrix]:
        information, pull = np.zeros((len(found), count, count)), np.zeros_like(found)
        for view, given in zip(views, evidence, strict=True):
            if (view.likelihood == "gaussian") == is_gaussian:
                values, precision = given(found)
                precision = np.where(np.isfinite(values), precision, 0)
                pull += (precision * np.nan_to_num(values)) @ view.weights
                for at in range(count):
                    information[:, at] += precision @ (view.weights * view.weights[:, [at]])
        return information, pull

    information, pull = terms(is_gaussian=True)
    information += np.diag(1 / np.maximum(variance, 1e-12))
    for _ in range(MOST_ROUNDS):
        more, further = terms(is_gaussian=False)
        last = found
        found = np.linalg.solve(information + more, (pull + further)[..., None])[..., 0]
        if np.allclose(found, last, rtol=0, atol=1e-5):
            break
    for view in views:
        measured = np.isfinite(view.new).any(axis=1)
        scores[measured] = found[measured]


def _fill_by_view(scores: Matrix, views: list[_View]) -> None:
    """The mean of each view's own estimate. It shrinks a factor that lives in some views only."""
    total, count = np.zeros_like(scores), np.zeros((len(scores), 1))
    for _, train, new, weights, fitted in views:
        if len(fitted) <= scores.shape[1] + 1:
            continue  # Too few training patients to calibrate this view.
        spread = np.nanstd(train, axis=0)
        spread[spread == 0] = np.inf
        measured = np.isfinite(new).any(axis=1)
        calibration = np.linalg.lstsq(_solve(train / spread, weights), fitted)[0]
        total[measured] += _solve(new[measured] / spread, weights) @ calibration
        count[measured] += 1
    np.divide(total, count, out=scores, where=count > 0)


def _solve(data: Matrix, weights: Matrix) -> Matrix:
    """Least-squares factor values from each row's observed features, and a column of ones."""
    observed = np.isfinite(data)
    raw = np.where(observed, data, 0.0) @ np.linalg.pinv(weights).T
    for row in np.flatnonzero(~observed.all(axis=1)):
        raw[row] = np.linalg.lstsq(weights[observed[row]], data[row, observed[row]])[0]
    return np.column_stack([raw, np.ones(len(raw))])
