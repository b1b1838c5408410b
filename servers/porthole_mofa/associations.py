"""Answers that relate factors to metadata. They hold aggregates only."""

import math

import numpy as np

from porthole_mofa import answers
from porthole_mofa.answers import MIN_GROUP
from porthole_mofa.cohort import Cohort
from porthole_mofa.columns import Column, Labels, natural_order
from porthole_mofa.errors import MofaError, listing
from porthole_mofa.factors import rounded
from porthole_mofa.model import Matrix
from porthole_mofa.tables.cells import round_step


def eta_squared(values: Matrix, labels: Labels) -> float:
    """The between-group sum of squares over the total one. NaN where that says nothing."""
    known = np.isfinite(values) & (labels != "")
    levels, codes, counts = np.unique(labels[known], return_inverse=True, return_counts=True)
    if not 1 < len(levels) < known.sum() or known.sum() < MIN_GROUP or not np.ptp(values[known]):
        return math.nan
    centred = values[known] - values[known].mean()
    return float((np.bincount(codes, centred) ** 2 / counts).sum() / (centred @ centred))


def _ranked(cohort: Cohort) -> list[tuple[int, float]]:
    labels = cohort.label.labels[cohort.train]
    found = [(at, eta_squared(cohort.model.scores[:, at], labels)) for at in cohort.analysed]
    return sorted(found, key=lambda pair: math.inf if math.isnan(pair[1]) else -pair[1])


def with_label(cohort: Cohort) -> list[answers.Association]:
    return [
        {"factor": cohort.model.factors[at], "eta_squared": rounded(eta)}
        for at, eta in _ranked(cohort)
    ]


def train_and_test(cohort: Cohort) -> list[answers.HeldOutAssociation]:
    labels, scores = cohort.label.labels[cohort.test], cohort.scores[cohort.test]
    return [
        {
            "factor": cohort.model.factors[at],
            "eta_squared_train": rounded(eta),
            "eta_squared_test": rounded(eta_squared(scores[:, at], labels)),
        }
        for at, eta in _ranked(cohort)
    ]


def metadata_columns(cohort: Cohort) -> list[answers.ColumnSummary]:
    cohort.require_metadata()
    return [_describe(column) for column in cohort.columns.values()]


def _describe(column: Column) -> answers.ColumnSummary:
    present = int(np.count_nonzero(column.labels))
    if column.kind == "identifier":
        parts = ["It identifies patients, so it is not reported."]
    elif column.kind == "numeric":
        values = column.numbers[np.isfinite(column.numbers)]
        present = len(values)
        parts = [f"Fewer than {MIN_GROUP} patients differ from the rest, so it is not summarised."]
        if column.can_hide():
            parts = [f"Mean {values.mean():.4g}, SD {values.std(ddof=1):.4g}."]
    else:
        groups = [f"{level} ({count})" for level, count in column.counts().items()]
        parts = [f"Groups: {listing(groups, 20)}.", *column.withheld()]
    return {
        "column": column.name,
        "kind": column.kind,
        "patients": present,
        "missing": len(column.labels) - present,
        "summary": " ".join(parts + column.notes),
    }


def with_column(cohort: Cohort, name: str, kind: str) -> answers.Associations:
    from scipy import stats

    column, scores = cohort.column(name), cohort.model.scores
    kind = column.kind if kind == "auto" else kind
    labels, numbers = column.labels[cohort.train], column.numbers[cohort.train]
    known = np.isfinite(numbers) if kind == "numeric" else labels != ""
    if kind == "numeric":
        if not column.can_hide(cohort.train):
            raise MofaError(
                f"Column {column.name!r} needs numbers, with {MIN_GROUP} training patients who "
                "differ from the commonest one."
            )
        method = "Pearson's r and its two-sided test"
        tests = [_correlation(values, numbers) for values in scores.T]
    else:
        if len(column.counts(cohort.train)) < 2:
            raise MofaError(
                f"Column {column.name!r} needs two groups of {MIN_GROUP} training patients."
            )
        chance = (len(np.unique(labels[known])) - 1) / (known.sum() - 1)
        method = f"Eta squared (about {chance:.3f} by chance alone) and the one-way ANOVA F test"
        tests = [_anova(values, labels) for values in scores.T]
    effect, share, between, within = np.array(tests).T
    with np.errstate(divide="ignore", invalid="ignore"):
        p = stats.f.sf(share / between / (np.maximum(1 - share, 0) / within), between, within)
    adjusted = np.full_like(p, np.nan)
    adjusted[~np.isnan(p)] = stats.false_discovery_control(p[~np.isnan(p)])
    rows = []
    for at in np.argsort(-share, kind="stable"):
        row: answers.ColumnAssociation = {
            "factor": cohort.model.factors[at],
            "p_value": _three_digits(p[at]),
            "p_adjusted": _three_digits(adjusted[at]),
        }
        row["r" if kind == "numeric" else "eta_squared"] = rounded(effect[at])
        rows.append(row)
    return {
        "column": column.name,
        "kind": kind,
        "patients": int(known.sum()),
        "associations": rows,
        "notes": [
            f"{method}, on the training patients, taken as independent. p_adjusted is "
            "Benjamini-Hochberg over this column's factors, not over other columns tried.",
            *column.notes,
        ],
    }


Test = tuple[float, float, int, int]  # effect, share of variance, and F's degrees of freedom


def _correlation(values: Matrix, numbers: Matrix) -> Test:
    known = np.isfinite(values) & np.isfinite(numbers)
    x, y = values[known], numbers[known]
    r = np.corrcoef(x, y)[0, 1] if len(x) >= MIN_GROUP and np.ptp(x) and np.ptp(y) else math.nan
    return r, r * r, 1, len(x) - 2


def _anova(values: Matrix, labels: Labels) -> Test:
    known = labels[np.isfinite(values) & (labels != "")]
    eta, levels = eta_squared(values, labels), len(np.unique(known))
    return eta, eta, levels - 1, len(known) - levels


def _three_digits(p: float) -> float | None:
    return None if math.isnan(p) else float(f"{p:.3g}")


def group_values(cohort: Cohort, at: int, column: Column) -> dict[str, Matrix]:
    """A factor's values in each group of training patients that may be reported."""
    values, labels = cohort.model.scores[:, at], column.labels[cohort.train]
    groups = {
        level: values[(labels == level) & np.isfinite(values)]
        for level in sorted(column.counts(cohort.train), key=natural_order)
    }
    if large := {level: found for level, found in groups.items() if len(found) >= MIN_GROUP}:
        return large
    raise MofaError(f"Column {column.name!r} has no group of {MIN_GROUP} training patients.")


def rounding_step(cohort: Cohort, at: int, groups: dict[str, Matrix]) -> float | None:
    """How coarse means and SDs must be, if the groups leave out only a few patients.

    A factor sums to zero, so exact means would give those patients' values by subtraction.
    This step leaves their sum in doubt by two of the factor's SDs or more, either way.
    """
    values = cohort.model.scores[:, at]
    sizes = [len(group) for group in groups.values()]
    if not 0 < np.isfinite(values).sum() - sum(sizes) < MIN_GROUP or not np.nanstd(values):
        return None
    return round_step(4 * float(np.nanstd(values)) / max(sizes))


def factor_by_group(cohort: Cohort, factor: str, name: str | None) -> answers.FactorByGroup:
    at, column = cohort.outline.factor(factor), cohort.column(name)
    groups = group_values(cohort, at, column)
    notes = ["Training patients only.", *column.withheld(cohort.train)]
    if step := rounding_step(cohort, at, groups):
        notes.append(
            f"Means are rounded to {step:g}, and SDs up to it, so that subtraction cannot "
            "give the few patients who are left out."
        )
    rows: list[answers.Group] = []
    for level, values in groups.items():
        mean, sd = float(values.mean()), float(values.std(ddof=1))
        if step:
            mean, sd = round(mean / step) * step, math.ceil(sd / step) * step
        rows.append(
            {"group": level, "mean": round(mean, 3), "sd": round(sd, 3), "patients": len(values)}
        )
    return {
        "factor": cohort.model.factors[at],
        "column": column.name,
        "groups": rows,
        "notes": notes,
    }
