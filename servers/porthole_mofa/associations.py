"""Answers that relate factors to metadata. They hold aggregates only."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from porthole_mofa import answers, design
from porthole_mofa.answers import MIN_GROUP, ColumnAssociation, rounded, significant
from porthole_mofa.cohort import Cohort, is_constant_within
from porthole_mofa.columns import Column, Labels, can_hide, far_outliers
from porthole_mofa.design import MOST_TERMS, Design, benjamini_hochberg, means_by
from porthole_mofa.errors import MofaError, listing
from porthole_mofa.model import Codes, Matrix

EFFECTS = ("r", "eta_squared")


def eta_squared(values: Matrix, labels: Labels) -> float:
    """The between-group sum of squares over the total one. NaN where that says nothing."""
    known = np.isfinite(values) & (labels != "")
    levels, codes, counts = np.unique(labels[known], return_inverse=True, return_counts=True)
    if not 1 < len(levels) < known.sum() or known.sum() < MIN_GROUP or not np.ptp(values[known]):
        return math.nan
    centred = values[known] - values[known].mean()
    return float((np.bincount(codes, centred) ** 2 / counts).sum() / (centred @ centred))


def _label_eta(cohort: Cohort, rows: slice, at: int) -> float:
    return eta_squared(cohort.scores[rows, at], cohort.label.labels[rows])


def _left_out(cohort: Cohort, rows: slice, at: int) -> int:
    return int(np.sum((cohort.label.labels[rows] == "") | ~np.isfinite(cohort.scores[rows, at])))


def _ranked(cohort: Cohort) -> dict[int, Any]:
    """The start of each analysed factor's row, by its position, ranked in training."""
    cohort.refuse_centred(cohort.label)
    # These answers have no notes, so a doubt about the label goes in every row.
    doubt = {"caution": "doubtful label: see data_summary"} if cohort.label.warnings else {}
    etas = np.array([_label_eta(cohort, cohort.train, at) for at in cohort.analysed])
    order = np.array(cohort.analysed)[np.argsort(-etas, kind="stable")]
    return {at: {"factor": cohort.model.factors[at], **doubt} for at in order.tolist()}


def with_label(cohort: Cohort) -> list[answers.Association]:
    rows = _ranked(cohort)
    for at, row in rows.items():
        row["eta_squared"] = rounded(_label_eta(cohort, cohort.train, at))
        row["left_out"] = _left_out(cohort, cohort.train, at)
        row["patients"] = cohort.train.stop - row["left_out"]
    return list(rows.values())


def train_and_test(cohort: Cohort) -> list[answers.HeldOutAssociation]:
    parts, rows = {"train": cohort.train, "test": cohort.test}, _ranked(cohort)
    for at, row in rows.items():
        row |= {f"eta_squared_{n}": rounded(_label_eta(cohort, parts[n], at)) for n in parts}
        row |= {f"left_out_{n}": _left_out(cohort, parts[n], at) for n in parts}
    return list(rows.values())


def metadata_columns(cohort: Cohort) -> list[answers.ColumnSummary]:
    cohort.require_metadata()
    return [
        describe(cohort, cohort.label if name == cohort.label_name else column)
        for name, column in cohort.columns.items()
    ]


def _by_patient(column: Column) -> Matrix:
    """The numbers, with one for each patient if all of a patient's samples share it."""
    if column.patients is None or not is_constant_within(column.numbers, column.patients):
        return column.numbers
    known = np.isfinite(column.numbers)
    return column.numbers[known][np.unique(column.patients[known], return_index=True)[1]]


def describe(cohort: Cohort, column: Column) -> answers.ColumnSummary:
    present = int(np.count_nonzero(column.labels))
    if column.kind == "identifier":
        parts = ["It identifies patients, so it is not reported."]
    elif column.kind == "numeric":
        values = column.numbers[np.isfinite(column.numbers)]
        present = len(values)
        parts = [f"Fewer than {MIN_GROUP} patients differ from the rest, so it is not summarised."]
        if can_hide(_by_patient(column)):
            usual = values[~far_outliers(values)]  # With an outlier, the SD would give its value.
            without = ", without far outliers" * (len(usual) < present)
            parts = [f"Mean {usual.mean():.4g}, SD {usual.std(ddof=1):.4g}{without}."]
        if design.is_censored(cohort, column):
            parts.append("It is taken as a time to an event.")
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


class Tested(NamedTuple):
    """Every factor against one column."""

    column: str
    kind: str
    patients: int
    left_out: int
    values: dict[str, Matrix]  # each field of the answer's rows, for every factor
    notes: list[str]

    @property
    def share(self) -> Matrix:
        """Of each factor's variance."""
        return self.values["eta_squared"] if "eta_squared" in self.values else self.values["r"] ** 2


def assess_column(cohort: Cohort, column: Column, kind: str, adjust: Sequence[str]) -> Tested:
    reason = cohort.why_centred(column) or _why_smoothed(cohort, column)
    if kind == "auto" and not reason:
        design.refuse_censored(cohort, column)
    is_both = kind == "auto" and column.is_coded
    kind = column.kind if kind == "auto" else kind
    rows = Design(cohort, [column.numbers if kind == "numeric" else column.codes], adjust)
    outcome, notes = rows.outcomes[:, 0], rows.notes + column.notes + column.circularity
    if kind == "numeric" and not can_hide(outcome):
        raise MofaError(
            f"Column {column.name!r} needs numbers, with {MIN_GROUP} patients who "
            "differ from the commonest one."
        )
    _, codes, sizes = np.unique(outcome, return_inverse=True, return_counts=True)
    if kind != "numeric" and (sizes >= MIN_GROUP).sum() < 2:
        raise MofaError(f"Column {column.name!r} needs two groups of {MIN_GROUP} patients.")

    fixed, values, methods = _fixed_terms(rows, notes), {}, []
    if kind == "numeric":
        values["r"], values["p_value"] = _f_tests(rows.scores, fixed, outcome)
        methods.append("Pearson's r and its two-sided test")
    if kind != "numeric" or is_both:
        values["eta_squared"], p = _f_tests(rows.scores, fixed, codes)
        chance = (len(sizes) - 1) / (len(outcome) - 1)
        methods.append(f"Eta squared (about {chance:.3f} by chance alone) and the ANOVA F test")
        if is_both:
            trend = values.pop("p_value")
            values |= {"p_groups": p, "p_trend": trend}
            p = np.minimum(2 * np.fmin(p, trend), 1)
            methods.append(
                "A few whole numbers may name groups, so both are given, and p_value is twice the "
                "smaller of p_groups and p_trend"
            )
        values["p_value"] = p
    if column.name in cohort.model.factors:  # A factor is not tested against itself.
        for found in values.values():
            found[cohort.model.factors.index(column.name)] = np.nan
    if fixed.shape[1]:
        methods.append("Effects are partial: of what the adjustment leaves")
    if reason:
        values = {name: np.full_like(found, np.nan) for name, found in values.items()}
        notes = [reason]
    elif np.isnan(values["p_value"]).all():
        notes = [f"{column.name!r} cannot be told apart from what it is adjusted for.", *notes]
    else:
        notes = [f"{'. '.join(methods)}.", *notes]
    return Tested(column.name, kind, len(outcome), rows.left_out, values, notes)


def _fixed_terms(rows: Design, notes: list[str]) -> Matrix:
    """The covariates, the model's groups, and the patients where each gave several rows."""
    terms = [rows.covariates]
    for codes in (rows.groups, rows.patients):
        if codes is not None:
            if len(levels := np.unique(codes)) * len(codes) > MOST_TERMS * 100_000:
                raise MofaError(f"{len(levels)} groups or patients are too many to adjust for.")
            terms.append((codes[:, None] == levels[1:]).astype(float))
    if rows.patients is not None:
        notes.append("Some patients gave several samples, so samples are compared within patients.")
    return np.hstack(terms)


def _why_smoothed(cohort: Cohort, column: Column) -> str | None:
    model, numbers = cohort.model, column.numbers[cohort.train]
    with np.errstate(invalid="ignore", divide="ignore"):  # It may come under another name or unit.
        r = [abs(np.corrcoef(own, numbers)[0, 1]) for own in model.covariates.values()]
    if column.name not in model.covariates and not any(own > 0.999 for own in r):
        return None
    smooth = [f"{name} {s:.2f}" for name, s in zip(model.factors, model.smoothness, strict=False)]
    return (
        f"This test cannot show a link to {column.name!r}. MEFISTO fitted the factors as smooth "
        "curves along it, which a straight line misses, and a test of any curve would be circular."
        + (f" Its own measure is smoothness, from 0 to 1: {listing(smooth)}." if smooth else "")
    )


def _f_tests(scores: Matrix, fixed: Matrix, tested: Matrix | Codes) -> tuple[Matrix, Matrix]:
    """For each factor, the partial r of numbers or eta squared of codes, and its p-value."""
    from scipy.special import fdtrc

    effects, p = np.full((2, scores.shape[1]), np.nan)
    known = np.isfinite(scores)
    # Factors that have values for the same patients share one pass, and nearly always all do.
    for rows in {column.tobytes(): column for column in known.T}.values():
        if rows.sum() < MIN_GROUP:
            continue
        factors = (known == rows[:, None]).all(axis=0)
        y, x, others = scores[rows][:, factors], tested[rows], fixed[rows]
        everyone = np.zeros(len(y), dtype=np.intp)
        before, used_before = _residuals(y, others, everyone)
        if x.dtype.kind == "f":
            after, used = _residuals(y, np.column_stack([others, x]), everyone)
            sign = np.sign(_residuals(x[:, None], others, everyone)[0].T @ before)[0]
        else:
            (after, used), sign = _residuals(y, others, cast(Codes, x)), None
        total, rest = (before**2).sum(axis=0), (after**2).sum(axis=0)
        between, within = used - used_before, len(y) - used
        if between > 0 and within > 0:
            varies = total > 1e-20 * (y**2).sum(axis=0)
            with np.errstate(divide="ignore", invalid="ignore"):
                share = np.where(varies, 1 - rest / total, np.nan).clip(0)
                p[factors] = fdtrc(between, within, share / between / (rest / total / within))
            effects[factors] = share if sign is None else sign * np.sqrt(share)
    return effects, p


def _residuals(values: Matrix, terms: Matrix, codes: Codes) -> tuple[Matrix, int]:
    """What a mean for each code and least squares on the terms leave, and how many those are."""
    spread = np.linalg.norm(terms - terms.mean(axis=0), axis=0)
    values, terms = (part - means_by(part, codes)[codes] for part in (values, terms))
    basis, sizes, _ = np.linalg.svd(terms / np.where(spread, spread, 1), full_matrices=False)
    basis = basis[:, sizes > 1e-8]
    used = int(np.count_nonzero(np.bincount(codes))) + basis.shape[1]
    return values - basis @ (basis.T @ values), used


def assess_columns(cohort: Cohort, adjust: Sequence[str]) -> tuple[list[Tested], list[str]]:
    """Every column that can be tested, and why each other cannot."""
    cohort.require_metadata()
    Design(cohort, [np.zeros(len(cohort.samples))], adjust)  # A wrong covariate is an error.
    adjusted = {column.name for column in cohort.covariates(adjust)}
    tested, reasons = [], []
    for name in (name for name in cohort.columns if name not in adjusted):
        try:
            found = assess_column(cohort, cohort.column(name), "auto", adjust)
        except MofaError as error:
            reasons.append(error.public)
            continue
        if np.isnan(found.values["p_value"]).all():
            reasons.append(found.notes[0])
        else:
            tested.append(found)
    return tested, reasons


def with_column(
    cohort: Cohort, name: str | None, kind: str = "auto", adjust: Sequence[str] = ()
) -> answers.Associations:
    """Every factor against one column, or against all of them if none is named."""
    if not name:
        return _overview(cohort, adjust)
    column = cohort.column(name)
    found = assess_column(cohort, column, kind, adjust)
    first = cohort.warnings([column.name, *adjust])
    notes = list(dict.fromkeys([*first, *found.notes, *_event_note(cohort, column)]))
    if np.isfinite(found.values["p_value"]).any():
        notes.append(
            f"{cohort.patients_note} p_adjusted is Benjamini-Hochberg over this column's factors. "
            "Leave out the column to correct over all columns."
        )
    return {
        "column": column.name,
        "kind": found.kind,
        "patients": found.patients,
        "left_out": found.left_out,
        "associations": rows_of(cohort, [found], with_columns=False),
        "notes": notes,
    }


def _overview(cohort: Cohort, adjust: Sequence[str]) -> answers.Associations:
    tested, reasons = assess_columns(cohort, adjust)
    if not tested:
        raise MofaError(" ".join(["No column can be tested.", *reasons]))
    rows = rows_of(cohort, tested, with_columns=True)
    first = cohort.warnings([*adjust, *(found.column for found in tested)])
    notes = [
        *first,
        f"{cohort.patients_note} Numbers get Pearson's r, and groups eta squared and the ANOVA F "
        f"test. p_adjusted is Benjamini-Hochberg over all {len(rows)} rows.",
    ]
    by_note: dict[str, list[str]] = {}
    for found in tested:
        own = [found.notes[0]] if "p_trend" in found.values else []
        for note in [*own, *found.notes[1:], *_event_note(cohort, cohort.column(found.column))]:
            by_note.setdefault(note, []).append(found.column)
    for note, names in by_note.items():
        if note not in first:
            notes.append(note if len(names) == len(tested) else f"{listing(names)}: {note}")
    notes += [f"Not tested: {reason}" for reason in reasons]
    left_out = min(found.left_out for found in tested)
    return {
        "column": "all",
        "kind": "auto",
        "patients": cohort.rows.stop - left_out,
        "left_out": left_out,
        "associations": rows,
        "notes": notes,
    }


def _event_note(cohort: Cohort, column: Column) -> list[str]:
    return [
        f"This test ignores how long each patient was followed; factor_survival with "
        f"time={end.time} event={end.event} does not."
        for end in cohort.known_endpoints
        if end.event == column.name
    ][:1]


def rows_of(cohort: Cohort, tested: list[Tested], *, with_columns: bool) -> list[ColumnAssociation]:
    """Smallest p-value first, with one correction over all of them."""
    p = np.array([found.values["p_value"] for found in tested])
    adjusted = benjamini_hochberg(p.ravel()).reshape(p.shape)
    order = np.lexsort((-np.ravel([found.share for found in tested]), p.ravel()))
    rows = []
    for column, at in zip(*np.unravel_index(order, p.shape), strict=True):
        row: dict[str, Any] = {"factor": cohort.model.factors[at]}
        if with_columns:
            row["column"] = tested[column].column
        for field, values in tested[column].values.items():
            row[field] = rounded(values[at]) if field in EFFECTS else significant(values[at])
        row["p_adjusted"] = significant(adjusted[column, at])
        rows.append(cast(ColumnAssociation, row))
    return rows
