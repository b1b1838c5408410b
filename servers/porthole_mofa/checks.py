"""An analyst's checks of a fit: is a factor technical, or the work of one patient?"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from porthole_mofa.answers import MIN_GROUP
from porthole_mofa.columns import MOST_CODES, Column, can_hide
from porthole_mofa.errors import listing
from porthole_mofa.model import Codes, Matrix, Model

FOLLOWS = 0.7  # |r| between a factor and a technical measure
STABLE = 0.8  # |r| between a factor's weights and its match in a refit
MOST_ROWS = 1000  # samples that a column is compared with the features on
_TECHNICAL = "follows the samples' {}, so it may be technical".format
# Each kind of finding in a few words, and as the end of a sentence.
_WORDING = {
    "one": ("one patient", "rests largely on one patient, so a link to it may be that outlier's"),
    "few": ("a few patients", "rests largely on a few patients, so a link to it may be theirs"),
    "depth": ("follows depth of {}", _TECHNICAL("totals in {}, or depth")),
    "level": ("follows overall level of {}", _TECHNICAL("overall level in {}")),
    "zeros": ("follows zeros in {}", _TECHNICAL("share of zeros in {}")),
    "missing": ("follows gaps in {}", _TECHNICAL("missing values in {}")),
    "unstable": ("unstable", "changes when the model is fitted again, so do not read it alone"),
}


class Finding(NamedTuple):
    factor: str
    kind: str
    view: str = ""


def in_brief(findings: Iterable[Finding], factor: str) -> str:
    return "; ".join(_WORDING[f.kind][0].format(f.view) for f in findings if f.factor == factor)


def sentences(findings: Iterable[Finding]) -> list[str]:
    """One for each kind and view. None holds a number, which could give a patient's value."""
    alike: dict[tuple[str, str], list[str]] = {}
    for factor, kind, view in findings:
        alike.setdefault((kind, view), []).append(factor)
    return [
        f"{'Each of ' * (len(names) > 1)}{listing(names)} {_WORDING[kind][1].format(view)}."
        for (kind, view), names in alike.items()
    ]


def dominant_patients(scores: Matrix, patients: Codes) -> Codes:
    """The one to four patients who have far more of a factor's variance than chance gives."""
    squares = np.bincount(patients, np.nan_to_num(scores - np.nanmean(scores)) ** 2)
    count, order = np.count_nonzero(squares), np.argsort(-squares)
    if count < MIN_GROUP:
        return order[:0]
    shares = np.cumsum(squares[order[: MIN_GROUP - 1]]) / squares.sum()
    # Among normal values, the largest share passes this bound in under 1% of factors.
    if shares[0] > max(0.25, 1 - (0.01 / count) ** (2 / (count - 2))):
        return order[:1]
    few = np.searchsorted(shares, max(0.5, 30 / count)) + 1
    return order[:few] if few < MIN_GROUP else order[:0]


def technical(model: Model, view: str, values: Matrix, totals: Matrix | None) -> Iterator[Finding]:
    """The factors that follow a measure of quality of the training samples' `values`.

    `totals` are each sample's sum before any transform, if no value was negative.
    """
    known = np.isfinite(values)
    counts = known.sum(axis=1)
    with np.errstate(invalid="ignore", divide="ignore"):
        means = np.sum(values, axis=0, where=known) / np.maximum(known.sum(axis=0), 1)
        measures = {"level": (np.sum(values, axis=1, where=known) - known @ means) / counts}
        if model.likelihoods[view] != "bernoulli":
            measures["zeros"] = np.sum(values == 0, axis=1) / counts
            if totals is not None and np.std(np.log(totals[totals > 0])) > 0.1:
                measures = {"depth": np.log(totals)} | measures
        measures["missing"] = np.where(counts, counts, np.nan)
        weights = np.nan_to_num(model.weights[view])
        # A sample's mean follows any strong factor a little. A technical one moves most features.
        lean = np.abs(weights.mean(axis=0)) / np.sqrt(np.mean(weights**2, axis=0))
        is_global = (lean >= 0.5) & (len(weights) >= 2 * MIN_GROUP)
    follows = {kind: _follows(model, measure) for kind, measure in measures.items()}
    follows["level"] &= is_global
    follows["missing"] |= _follows(model, (counts > 0).astype(float))
    if 0 < np.count_nonzero(counts) < len(counts):
        # Samples that lack a factor's view can get wild values, from next to no evidence.
        lacking, rest = (np.mean(model.scores[rows] ** 2, 0) for rows in (counts == 0, counts > 0))
        is_main = np.nan_to_num(model.r2).mean(axis=0).argmax(axis=0) == model.views.index(view)
        follows["missing"] |= is_main & (lacking > 4 * rest)
    for at, factor in enumerate(model.factors):
        yield from [Finding(factor, kind, view) for kind in follows if follows[kind][at]][:1]


def _follows(model: Model, measure: Matrix) -> Any:
    """For each factor, whether it correlates with the measure within the model's groups."""
    both = np.column_stack([measure, model.scores])
    rows = np.isfinite(both).all(axis=1)
    both, groups = both[rows], model.group_codes[rows]
    for group in np.unique(groups):
        both[groups == group] -= both[groups == group].mean(axis=0)
    lengths = np.linalg.norm(both, axis=0)
    r = np.abs(both[:, 0] @ both[:, 1:]) / np.maximum(lengths[0] * lengths[1:], 1e-9)
    return r >= max(FOLLOWS, 3 / np.sqrt(max(len(both), 1)))


def copies(column: Column, values: Matrix, rows: Codes) -> list[int]:
    """The features that hold this column under any coding.

    `rows` are those of the column's samples in `values`, or -1 for a sample that it lacks.
    """
    is_number = column.kind == "numeric"
    own = column.values
    known = np.flatnonzero(np.isfinite(own) & (rows >= 0))
    known = known[np.argsort(own[known])][:: 1 + len(known) // MOST_ROWS]
    own, rows = own[known], rows[known]
    if column.kind == "identifier" or not can_hide(own):
        return []
    # A copy is constant where the column is, and keeps a number's order. A few rows rule out most.
    few = slice(None, None, 1 + len(rows) // 50)
    steps = np.diff(values[rows[few]], axis=0)
    is_likely = ~(np.abs(steps[np.diff(own[few]) == 0]) > 0).any(axis=0)
    if is_number and not column.is_coded:
        is_likely &= ~((steps > 0).any(axis=0) & (steps < 0).any(axis=0))
    elif len(column.levels) > MOST_CODES:
        return []
    likely: list[int] = np.flatnonzero(is_likely).tolist()
    return [at for at in likely if _is_copy(own, values[rows, at], is_number)]


def _is_copy(own: Matrix, feature: Matrix, is_number: bool) -> bool:
    own, feature = own[np.isfinite(feature)], feature[np.isfinite(feature)]
    if not can_hide(feature) or not can_hide(own):
        return False
    if len({*zip(own, feature, strict=True)}) == len(set(own)) <= len(own) / MIN_GROUP:
        return True
    return is_number and abs(np.corrcoef(own, feature)[0, 1]) > 0.999
