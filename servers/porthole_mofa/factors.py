"""Answers about the model itself: its size, variance explained and weights."""

from collections.abc import Iterable
from itertools import combinations
from typing import Any

import numpy as np

from porthole_mofa import answers
from porthole_mofa.answers import ACTIVE_R2, MIN_GROUP, Numbers, rounded
from porthole_mofa.checks import STABLE
from porthole_mofa.cohort import Cohort
from porthole_mofa.errors import MofaError, choose, counted, listing
from porthole_mofa.model import Matrix
from porthole_mofa.symbols import DUPLICATE_MARK, aliases, symbol_of

NUMBERING = "Factors are numbered from 1 in the file's order; MOFA2 in R may sort and drop them."
CORRELATED = 0.3  # |r| between two factors, from which they partly tell the same
MOST_PAIRS = 45  # all pairs of ten factors


def _named(names: Iterable[str], values: Iterable[float]) -> Numbers:
    return {name: rounded(value) for name, value in zip(names, values, strict=True)}


def summary(cohort: Cohort) -> dict[str, Any]:
    return {
        "n_patients": len(cohort.scores),
        "views": cohort.model.views,
        "n_factors": len(cohort.model.factors),
        "active_factors": [cohort.model.factors[at] for at in cohort.active],
        "subtypes": sorted(cohort.label.counts()) if cohort.label_name else [],
    }


def data_summary(cohort: Cohort) -> answers.DataSummary:
    counts, notes = {}, ["There are no labels: --metadata FILE --label COLUMN adds them."]
    if cohort.label_name:
        counts, notes = cohort.label.counts(), cohort.label.notes + cohort.label.withheld()
    answer: answers.DataSummary = {
        "views": cohort.sizes,
        "subtype_counts": counts,
        "label": cohort.label_name,
        "notes": cohort.notes + notes + samples_note(cohort),
    }
    if len(cohort.model.groups) > 1:
        answer["groups"] = {name: cohort.model.groups[name] for name in cohort.shown_groups}
    return answer


def samples_note(cohort: Cohort) -> list[str]:
    if (patients := cohort.columns.patients) is None:
        return []
    return [f"Counts are of samples or cells, which come from {patients.max() + 1} patients."]


def split_summary(cohort: Cohort) -> answers.SplitSummary:
    n_test = len(cohort.scores) - len(cohort.model.samples)
    return {
        "n_train": len(cohort.model.samples),
        "n_test": n_test,
        "features_per_view": {view: len(names) for view, names in cohort.features.items()},
        "notes": [] if n_test else ["No patient is held out: --view NAME=FILE can add some."],
    }


def _r2_notes(cohort: Cohort) -> list[str]:
    notes = [f"R2 is given in percent. Source: {cohort.model.r2_source}.", NUMBERING]
    if replaced := list(cohort.model.pseudo_r2):
        notes.append(
            f"For {listing(replaced)} it is from a regression of the measured values. MOFA's own, "
            "r2_of_pseudo_data, can be far higher."
        )
    if inflated := cohort.model.pseudo_views:
        notes.append(
            f"For {listing(inflated)} it is of MOFA's pseudo-data, as the model holds no "
            "measurements. It can be far too high, and is not comparable with other views'."
        )
    if len(cohort.model.groups) > 1:
        large = f" of {MIN_GROUP} patients or more" if cohort.shown_groups else ""
        notes.append(f"A view's R2 is the mean over the groups{large}.")
    if np.isnan(cohort.model.r2).any():
        notes.append("Some R2 values are missing. They are null, and are not summed or ranked.")
    return notes


def active_factors(cohort: Cohort) -> answers.ActiveFactors:
    answer: answers.ActiveFactors = {
        "active_factors": [cohort.model.factors[at] for at in cohort.active],
        "total_r2": _named(cohort.model.factors, cohort.summed_r2),
        "notes": [
            f"total_r2 adds up the views' R2, and a factor is active from {ACTIVE_R2}. "
            "The sum is a ranking score, not a share of any variance, and can exceed 100.",
            *_r2_notes(cohort),
        ],
    }
    if stability := cohort.record.settings.get("stability"):
        answer["stability"] = _named(cohort.model.factors, stability)
        answer["notes"].append(stability_note(cohort))
    if "findings" not in cohort.record.settings:
        answer["notes"].append(
            "No factor has been checked against depth or missing values. `porthole-mofa report` "
            "does that, and so does `fit`."
        )
    return answer


def stability_note(cohort: Cohort) -> str:
    settings = cohort.record.settings
    return (
        f"Stability is the lowest |r| between a factor's weights and its match in "
        f"{counted(settings['seeds'] - 1, 'refit')}, each with another seed "
        f"and a part of the patients. From {STABLE} a factor counts as stable."
    )


def factor_view_r2(cohort: Cohort, factor: str) -> answers.FactorR2:
    model, at = cohort.model, cohort.outline.factor(factor)
    r2 = cohort.r2[:, at]
    answer: answers.FactorR2 = {
        "factor": model.factors[at],
        "r2_by_view": _named(model.views, r2),
        "top_view": None if np.isnan(r2).all() else model.views[np.nanargmax(r2)],
        "notes": _r2_notes(cohort),
    }
    if pseudo := cohort.pseudo_r2:
        answer["r2_of_pseudo_data"] = {view: rounded(own[at]) for view, own in pseudo.items()}
    if len(model.groups) > 1:
        answer["r2_by_group"] = {
            group: _named(model.views, model.r2[row, :, at])
            for group, row in cohort.shown_groups.items()
        }
    return answer


def variance_explained(cohort: Cohort) -> answers.VarianceExplained:
    names, r = cohort.model.factors, correlations(cohort.model.scores)
    pairs = sorted(combinations(cohort.analysed, 2), key=lambda at: -np.nan_to_num(abs(r[at])))
    notes = [*_r2_notes(cohort), "factor_correlations has Pearson's r between active factors."]
    if len(pairs) > MOST_PAIRS:
        notes.append(f"The strongest {MOST_PAIRS} of {len(pairs)} pairs are given.")
    if alike := sum(abs(r[pair]) >= CORRELATED for pair in pairs):
        notes.append(
            f"{alike} pairs reach |r| {CORRELATED}: those factors overlap, and their R2 do not add."
        )
    shown = {f"{names[a]} and {names[b]}": rounded(r[a, b]) for a, b in pairs[:MOST_PAIRS]}
    answer: answers.VarianceExplained = {
        "r2": _by_factor(cohort, dict(zip(cohort.model.views, cohort.r2, strict=True))),
        "r2_of_all_factors": _named(cohort.model.views, cohort.r2_total),
        "factor_correlations": shown,
        "notes": notes,
    }
    if pseudo := cohort.pseudo_r2:
        answer["r2_of_pseudo_data"] = _by_factor(cohort, pseudo)
    return answer


def _by_factor(cohort: Cohort, by_view: dict[str, Matrix]) -> dict[str, Numbers]:
    rows = zip(cohort.model.factors, *by_view.values(), strict=True)
    return {factor: _named(by_view, values) for factor, *values in rows}


def correlations(values: Matrix) -> Matrix:
    """Factors x factors. NaN for a factor that the fit switched off."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.atleast_2d(np.corrcoef(values[np.isfinite(values).all(axis=1)].T))


def top_features(cohort: Cohort, factor: str, view: str, n: int) -> answers.TopFeatures:
    at, view = cohort.outline.factor(factor), choose("view", view, cohort.model.views)
    weights, names = cohort.model.weights[view][:, at], cohort.features[view]
    order = np.argsort(weights, kind="stable")
    negative = order[weights[order] < 0][:n].tolist()
    positive = order[weights[order] > 0][::-1][:n].tolist()
    found = [(view, row) for row in positive + negative]
    symbols, notes = _symbols(cohort, found)
    answer: answers.TopFeatures = {
        "factor": cohort.model.factors[at],
        "view": view,
        "top_negative": {names[row]: round(float(weights[row]), 3) for row in negative},
        "top_positive": {names[row]: round(float(weights[row]), 3) for row in positive},
        "symbols": symbols,
        "notes": notes,
    }
    if cohort.record.feature_names:
        shown = cohort.display_names(view)
        answer["names"] = {names[row]: shown[row] for _, row in found}
    return answer


def feature_weights(cohort: Cohort, feature: str, view: str | None) -> answers.FeatureWeights:
    model, names = cohort.model, cohort.features
    views = [choose("view", view, model.views)] if view else model.views
    wanted = feature.strip().casefold()
    # The exact name comes first; failing that, an Ensembl id finds its gene under any name.
    for alias in (wanted, *sorted(aliases(feature.strip()))):
        found = [(name, row) for name in views for row in cohort.feature_rows[name].get(alias, [])]
        if found:
            break
    if not found:
        similar = (n for v in views for n in names[v] if n.casefold().startswith(wanted[:4]))
        raise MofaError(
            f"The model has no feature {feature[:80]!r} in {listing(views)}. It may have been left "
            f"out before the fit, for low variance. "
            f"Similar names: {listing(dict.fromkeys(similar), 8)}."
        )
    symbols, notes = _symbols(cohort, found)
    weights = {f"{v}: {names[v][i]}": _named(model.factors, model.weights[v][i]) for v, i in found}
    return {"feature": feature, "weights": weights, "symbols": symbols, "notes": notes}


def _symbols(cohort: Cohort, found: list[tuple[str, int]]) -> tuple[answers.Symbols, list[str]]:
    symbols = {
        cohort.features[v][row]: symbol_of(cohort.bare_names(v)[row])
        or symbol_of(cohort.record.feature_names.get(cohort.model.features[v][row], ""))
        for v, row in found
    }
    notes = []
    if unknown := [name for name, symbol in symbols.items() if symbol is None]:
        notes.append(f"No gene symbol is known for: {listing(unknown, 10)}.")
    if any(DUPLICATE_MARK.search(name) for name in symbols):
        notes.append("Duplicate feature names are kept apart by #N, their position in the view.")
    return symbols, notes
