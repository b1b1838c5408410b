"""The rows that a test against metadata runs on: who is in it, and what it is adjusted for."""

from collections.abc import Sequence

import numpy as np

from porthole_mofa.answers import FEW, MIN_GROUP
from porthole_mofa.cohort import Cohort, is_constant_within
from porthole_mofa.columns import Column, can_hide, natural_order, reportable
from porthole_mofa.endpoints import looks_like_time, time_columns
from porthole_mofa.errors import ChoiceError, MofaError, counted, listing
from porthole_mofa.model import Codes, Matrix

MOST_TERMS = 200  # that covariates may add to a model


class Design:
    """The samples that have every outcome and covariate.

    A row is a sample, or a patient where their samples cannot count as independent.
    """

    def __init__(self, cohort: Cohort, outcomes: list[Matrix], adjust: Sequence[str]) -> None:
        values, scores = np.column_stack(outcomes)[cohort.rows], cohort.scores[cohort.rows]
        known = np.asarray(np.isfinite(values).all(axis=1) & np.isfinite(scores).any(axis=1))
        columns = cohort.covariates(adjust)
        self.notes = notes = [f"Adjusted for {listing(c.name for c in columns)}."] * bool(columns)
        self.warnings = cohort.warnings(adjust)  # reasons not to trust the result
        self.terms = {k: v for c in columns for k, v in _terms(cohort, c, known, notes).items()}
        covariates = np.column_stack([np.empty((len(values), 0)), *self.terms.values()])
        known &= np.isfinite(covariates).all(axis=1)
        self.left_out = int((~known).sum())
        if self.left_out:
            why = "a missing value"
            if any(column.kind != "numeric" or column.is_coded for column in columns):
                why += f", or for being in a covariate's group that has {FEW} patients"
            notes.append(f"Left out {counted(self.left_out, 'patient')} for {why}.")
        self.scores, self.outcomes = scores[known], values[known]
        self.covariates = covariates[known]
        self.groups = cohort.group_codes[cohort.rows][known]  # of the model
        self.patients: Codes | None = None  # if a patient has several rows
        if len(cohort.model.groups) > 1:
            notes.append("Patients are compared within the model's groups.")
        if cohort.columns.patients is not None:
            self._join_samples(cohort.columns.patients[cohort.rows][known])

    def _join_samples(self, patients: Codes) -> None:
        _, first, codes = np.unique(patients, return_index=True, return_inverse=True)
        if all(is_constant_within(outcome, codes) for outcome in self.outcomes.T):
            self.notes.append(f"{len(codes)} samples are averaged into {len(first)} patients.")
            self.scores = means_by(self.scores, codes)
            self.covariates = means_by(self.covariates, codes)
            self.outcomes, self.groups = self.outcomes[first], self.groups[first]
        else:
            self.patients = codes


def _terms(
    cohort: Cohort, column: Column, known: np.ndarray, notes: list[str]
) -> dict[tuple[str, str], Matrix]:
    """By name and unit: a number, or 0 and 1 for each group but the first. NaN if unknown."""
    refuse_censored(cohort, column)
    notes += column.notes
    numbers, labels = column.numbers[cohort.rows], column.labels[cohort.rows]
    if column.kind == "numeric" and not column.is_coded:
        if not can_hide(numbers[known]):
            raise MofaError(f"Too few patients differ in {column.name!r} to adjust for it.")
        if column.name in cohort.model.factors:
            return {(column.name, "SD"): numbers / np.nanstd(numbers, ddof=1)}
        return {(column.name, "unit"): numbers}
    if column.is_coded:
        notes.append(f"The few whole numbers of {column.name!r} are taken as groups.")
    shown = reportable(labels[known].tolist(), column.patients, np.flatnonzero(known))
    levels = sorted(shown - {""}, key=natural_order)
    if not 1 < len(levels) <= MOST_TERMS:
        raise MofaError(
            f"To adjust for {column.name!r}, it needs from 2 to {MOST_TERMS} groups of "
            f"{MIN_GROUP} patients or more, and it has {len(levels)}."
        )
    unknown = np.where(np.isin(labels, levels), 0, np.nan)
    return {
        (f"{column.name}: {level}", f"against {levels[0]}"): unknown + (labels == level)
        for level in levels[1:]
    }


def means_by(values: Matrix, codes: Codes) -> Matrix:
    """For each code, the mean of its rows."""
    sizes = np.maximum(np.bincount(codes), 1)
    sums = [np.bincount(codes, column) for column in values.T]
    return np.reshape(sums, (-1, len(sizes))).T / sizes[:, None]


def is_censored(cohort: Cohort, column: Column) -> bool:
    return column.name in time_columns(cohort.columns, cohort.declared) or looks_like_time(column)


def refuse_censored(cohort: Cohort, column: Column) -> None:
    if is_censored(cohort, column):
        events = {end.time: end.event for end in cohort.known_endpoints}
        raise ChoiceError(
            f"Column {column.name!r} looks like a time to an event. Such times are censored, and "
            f"as plain numbers they mislead: use factor_survival with time={column.name} "
            f"event={events.get(column.name, 'COLUMN')}. If no time is censored, test it with "
            "kind=numeric."
        )


def benjamini_hochberg(p: Matrix) -> Matrix:
    """Adjusted p-values, with NaN left as it is. scipy.stats would take 0.4 s to import."""
    order = np.argsort(p)[: np.isfinite(p).sum()]
    scaled = p[order] * len(order) / np.arange(1, len(order) + 1)
    adjusted = np.full_like(p, np.nan)
    adjusted[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return adjusted
