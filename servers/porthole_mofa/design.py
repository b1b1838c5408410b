"""The rows that a test against metadata runs on: who is in it, and what it is adjusted for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from porthole_mofa.answers import MIN_GROUP
from porthole_mofa.cohort import Cohort, is_constant_within
from porthole_mofa.columns import Column, can_hide
from porthole_mofa.errors import MofaError, listing
from porthole_mofa.model import Codes, Matrix

MOST_TERMS = 200  # that covariates may add to a model
_ENDPOINTS = {"os", "pfs", "dfs", "rfs", "dss", "efs", "dmfs", "drfs", "bcss", "css", "dfi", "pfi"}
_ENDPOINTS |= {
    "ttt",
    "ttft",
    "ttd",
    "ttp",
    "ttr",
    "tte",
    "fu",
    "futime",
    "followup",
    "surv",
    "survival",
}
_UNITS = {"time", "t", "duration", "days", "day", "weeks", "months", "month", "mo", "years", "yrs"}
_EVENTS = {"event", "status", "fustat", "dead", "death", "died", "deceased", "censor", "censored"}
_OTHER_EVENTS = {"relapse", "recurrence", "progression"}
_EVENTS |= {"cens", "vital", "ind"} | _OTHER_EVENTS
_TIME_TO = re.compile(
    r"\bfollow up\b|\b(time|days|weeks|months|years) (to|until) "
    r"(death|last|event|relapse|recur|progress|metast|(first |next )?treat|new tumou?r)"
)


@dataclass
class Design:
    """A row is a training sample, or a patient where their samples cannot count as independent."""

    scores: Matrix
    outcomes: Matrix
    covariates: Matrix
    groups: Codes  # of the model
    patients: Codes | None  # if a patient has several rows
    left_out: int
    notes: list[str]


def make_design(cohort: Cohort, outcomes: list[Matrix], adjust: Sequence[str]) -> Design:
    """The training samples that have every outcome and covariate."""
    values = np.column_stack(outcomes)[cohort.train]
    scores = cohort.model.scores
    known = np.asarray(np.isfinite(values).all(axis=1) & np.isfinite(scores).any(axis=1))
    columns = list({(found := cohort.column(name)).name: found for name in adjust}.values())
    notes = [f"Adjusted for {listing(column.name for column in columns)}."] if columns else []
    terms = [_terms(cohort, column, known, notes) for column in columns]
    covariates = np.hstack([np.empty((len(values), 0)), *terms])
    known &= np.isfinite(covariates).all(axis=1)
    if left_out := int((~known).sum()):
        small = f", or for being in a covariate's group of under {MIN_GROUP}" if columns else ""
        notes.append(f"{left_out} training patients are left out for a missing value{small}.")
    if held_out := len(cohort.record.held_out):
        notes.append(
            f"{held_out} held-out patients take no part: fit with --test-size 0 to use all."
        )
    scores, values, covariates = scores[known], values[known], covariates[known]
    groups, patients = cohort.model.group_codes[known], cohort.train_patients
    if len(cohort.model.groups) > 1:
        notes.append("Patients are compared within the model's groups.")
    if patients is not None:
        _, first, patients = np.unique(patients[known], return_index=True, return_inverse=True)
        if all(is_constant_within(outcome, patients) for outcome in values.T):
            notes.append(f"{len(values)} samples are averaged into {len(first)} patients.")
            scores, covariates = (means_by(part, patients) for part in (scores, covariates))
            values, groups, patients = values[first], groups[first], None
    return Design(scores, values, covariates, groups, patients, left_out, notes)


def _terms(cohort: Cohort, column: Column, known: np.ndarray, notes: list[str]) -> Matrix:
    """A number as it is, or a column of 0 and 1 for each group but the first. NaN if unknown."""
    refuse_censored(cohort, column)
    notes += column.notes
    if column.kind == "numeric" and not column.is_coded:
        if not can_hide(column.numbers[cohort.train][known]):
            raise MofaError(f"Too few patients differ in {column.name!r} to adjust for it.")
        return column.numbers[cohort.train, None]
    if column.is_coded:
        notes.append(f"The few whole numbers of {column.name!r} are taken as groups.")
    codes = column.codes[cohort.train]
    levels, sizes = np.unique(codes[known & np.isfinite(codes)], return_counts=True)
    levels = levels[sizes >= MIN_GROUP]
    if not 1 < len(levels) <= MOST_TERMS:
        raise MofaError(
            f"To adjust for {column.name!r}, it needs from 2 to {MOST_TERMS} groups of "
            f"{MIN_GROUP} patients or more, and it has {len(levels)}."
        )
    return np.where(np.isin(codes, levels)[:, None], codes[:, None] == levels[1:], np.nan)


def means_by(values: Matrix, codes: Codes) -> Matrix:
    """For each code, the mean of its rows."""
    sizes = np.maximum(np.bincount(codes), 1)
    sums = [np.bincount(codes, column) for column in values.T]
    return np.reshape(sums, (-1, len(sizes))).T / sizes[:, None]


def name_words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def _event_columns(cohort: Cohort, stem: set[str]) -> list[str]:
    """The columns of two or three values that are named as events are, or by this stem."""
    return [
        name
        for name in cohort.columns
        if (words := set(name_words(name)))
        and words <= stem | _EVENTS
        and 1 < len(set(cohort.columns[name].labels.tolist()) - {""}) <= 3
    ]


def _stem(name: str) -> set[str]:
    return set(name_words(name)) - _UNITS


def paired_event(cohort: Cohort, time: str) -> str | None:
    """The column that says whether this time ended in an event, if the names leave no doubt."""
    stem = _stem(time)
    found = _event_columns(cohort, stem)
    same = [name for name in found if stem <= set(name_words(name))]
    # A bare `status` goes with `survival_months`, but not with the time to a relapse.
    if not same and stem <= {
        "os",
        "overall",
        "survival",
        "surv",
        "futime",
        "follow",
        "up",
        "followup",
    }:
        same = [name for name in found if not {*name_words(name)} & _OTHER_EVENTS]
    return same[0] if len(same) == 1 else None


def is_censored(cohort: Cohort, column: Column) -> bool:
    """Whether a column is a time to an event, going by its name and its neighbours'."""
    if column.kind != "numeric":
        return False
    words = name_words(column.name)
    has_unit = bool(_UNITS.intersection(words))
    stem = set(words) - _UNITS - {"overall", "free", "disease", "in", "of", "specific"}
    if _TIME_TO.search(" ".join(words)):
        return True
    if stem & _ENDPOINTS:
        return has_unit or (stem <= _ENDPOINTS - {"fu"} and not column.is_coded)
    # Such as `time` beside `status`, or `relapse_days` beside `relapse`.
    events = _event_columns(cohort, stem) if has_unit and not column.is_coded else []
    return any(stem <= set(name_words(name)) for name in events)


def refuse_censored(cohort: Cohort, column: Column) -> None:
    if is_censored(cohort, column):
        event = paired_event(cohort, column.name) or "COLUMN"
        raise MofaError(
            f"Column {column.name!r} looks like a time to an event. Such times are censored, and "
            f"as plain numbers they mislead: use factor_survival with time={column.name} "
            f"event={event}. If no time is censored, test it with kind=numeric."
        )


def benjamini_hochberg(p: Matrix) -> Matrix:
    """Adjusted p-values, with NaN left as it is. scipy.stats would take 0.4 s to import."""
    order = np.argsort(p)[: np.isfinite(p).sum()]
    scaled = p[order] * len(order) / np.arange(1, len(order) + 1)
    adjusted = np.full_like(p, np.nan)
    adjusted[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return adjusted
