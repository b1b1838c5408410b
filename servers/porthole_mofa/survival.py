"""Relates factors to times until an event: Cox models and Kaplan-Meier curves, by statsmodels."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from porthole_mofa import answers
from porthole_mofa.answers import MIN_GROUP, round_step, significant
from porthole_mofa.cohort import Cohort
from porthole_mofa.columns import Column
from porthole_mofa.design import Design, benjamini_hochberg, make_design, means_by, name_words
from porthole_mofa.errors import MofaError, listing
from porthole_mofa.model import Matrix

FEWEST_EVENTS = 10
FEWEST_PER_TERM, ENOUGH_PER_TERM = 5, 10  # events
ENOUGH_EVENTS = 30
MOST_STEPS = 40
Z_95 = 1.959964
_YES = {"1", "true", "t", "yes", "y"}
_NO = {"0", "false", "f", "no", "n"}
_HAPPENED = {"dead", "deceased", "died", "death", "event", "progressed", "progression"}
_HAPPENED |= {"relapse", "relapsed", "recurred", "recurrence"}
# In a column named with one of these, "yes" may mean that nothing happened.
_REVERSED = {"censor", "censored", "censoring", "cens", "cnsr", "alive", "living", "free"}
_REVERSED |= {"survived", "survivor", "surviving", "remission", "no", "not", "non", "without"}


@dataclass
class Hazards:
    """One Cox model for each factor. NaN where a factor's model has no solution."""

    patients: int
    events: int
    left_out: int
    values: dict[str, Matrix]  # each field of the answer's rows, for every factor
    notes: list[str]


class Curve(NamedTuple):
    name: str
    times: Matrix  # from 0
    surviving: Matrix
    followed: Matrix  # each patient's time
    happened: Matrix  # and whether it ended in an event


def _events(column: Column, value: str | None) -> tuple[Matrix, str]:
    """1 for an event, 0 for a censored time and NaN for neither, and a note that says which."""
    levels = sorted(set(column.labels.tolist()) - {""})
    shown = listing(map(repr, column.counts()), 10)
    if value is not None:
        wanted = value.strip().casefold().removesuffix(".0")
        happened = [level for level in levels if wanted in _readings(level)]
        if not set(happened) & set(column.counts()):
            raise MofaError(
                f"Fewer than {MIN_GROUP} patients have {value[:80]!r} in {column.name!r}. "
                f"Choose event_value from: {shown}."
            )
    else:
        happened = _usual_events(column.name, levels)
        if not happened and not all(_readings(level) & _NO for level in levels):
            raise MofaError(
                f"It is not clear which value of {column.name!r} means that the event happened. "
                f"Give event_value; any other value then counts as censored. Its groups: {shown}."
            )
    events = np.where(column.labels == "", np.nan, np.isin(column.labels, happened))
    named = listing(repr(level) for level in happened if level in column.counts())
    return events, f"An event is {column.name} = {named}. Any other value is censored."


def _readings(level: str) -> set[str]:
    """The value, and each half of one such as cBioPortal's 1:DECEASED."""
    whole = level.casefold().removesuffix(".0")
    return {whole, *map(str.strip, whole.split(":"))}


def _usual_events(name: str, levels: list[str]) -> list[str]:
    """The values that mean an event. Empty if that is in doubt."""
    named = [level for level in levels if _readings(level) & _HAPPENED]
    if len(named) == 1 and len(levels) <= 2:
        return named
    words = set(name_words(name))
    if words & _REVERSED or (words & {"survival", "surv"} and not words & {"status", "event"}):
        return []
    is_clear = all(_readings(level) & (_YES | _NO) for level in levels)
    return [level for level in levels if is_clear and _readings(level) & _YES]


def time_column(cohort: Cohort, names: str) -> Column:
    """A column of times. Of several, joined by commas, each patient gets their first."""
    parts = [
        cohort.column(name) for name in ([names] if names in cohort.columns else names.split(","))
    ]
    numbers = np.full(len(cohort.samples), np.nan)
    for part in parts:
        if part.kind != "numeric":
            raise MofaError(
                f"Column {part.name!r} does not hold times: they must be numbers, such as the days "
                "from diagnosis to the event or the last visit."
            )
        numbers = np.where(np.isnan(numbers), part.numbers, numbers)
    name, notes = ",".join(part.name for part in parts), [n for part in parts for n in part.notes]
    return replace(parts[0], name=name, numbers=numbers, notes=notes)


def _refuse_one_sided(times: Column, events: Matrix, rows: slice) -> None:
    """Refuse times that only those with the event have, or only those without, as in TCGA's."""
    lacking = [np.isnan(times.numbers[rows][events[rows] == value]) for value in (0, 1)]
    if (
        min(map(len, lacking)) >= MIN_GROUP
        and abs(gap := lacking[0].mean() - lacking[1].mean()) > 0.5
    ):
        raise MofaError(
            f"Column {times.name!r} is blank for most patients {'without' if gap > 0 else 'with'} "
            "the event, and leaving them out would bias the result. Join the time to the event and "
            "to the last visit with a comma, as in time=days_to_death,days_to_last_follow_up."
        )


def _design(
    cohort: Cohort, time: str, event: str, value: str | None, adjust: Sequence[str]
) -> Design:
    times, ends = time_column(cohort, time), cohort.column(event)
    if {times.name, ends.name} & {cohort.column(name).name for name in adjust}:
        raise MofaError("The time and the event cannot also be adjusted for.")
    events, meaning = _events(ends, value)
    _refuse_one_sided(times, events, cohort.train)
    negative = int((times.numbers[cohort.train] < 0).sum())
    design = make_design(
        cohort, [np.where(times.numbers < 0, np.nan, times.numbers), events], adjust
    )
    if design.patients is not None:
        raise MofaError(
            "Samples of one patient differ in their time or event. Give each patient one."
        )
    design.notes = [meaning, *design.notes, *times.notes, *ends.notes]
    if negative:
        design.notes.append(f"{negative} negative times count as missing.")
    count, terms = int(design.outcomes[:, 1].sum()), 1 + design.covariates.shape[1]
    if count < (needed := max(FEWEST_EVENTS, FEWEST_PER_TERM * terms)):
        found = count if count >= MIN_GROUP else f"fewer than {MIN_GROUP}"
        raise MofaError(
            f"There are too few events for a survival analysis: {found}, where {needed} are needed"
            + (f" for {terms} terms. Adjust for less." if needed > FEWEST_EVENTS else ".")
        )
    if count < max(ENOUGH_EVENTS, ENOUGH_PER_TERM * terms):
        design.notes.append(
            f"{count} events are few for {terms} term{'s' * (terms > 1)}: the estimates are "
            "unsteady, and a large p-value does not show that there is no effect."
        )
    return design


def hazards(
    cohort: Cohort, time: str, event: str, adjust: Sequence[str], value: str | None = None
) -> Hazards:
    from scipy.special import ndtr

    design = _design(cohort, time, event, value, adjust)
    spreads = np.nanstd(cohort.model.scores, axis=0, ddof=1)
    with np.errstate(all="ignore"):
        slope, error, drift = _cox_models(design, design.scores / np.where(spreads, spreads, 1)).T
    p = 2 * ndtr(-np.abs(slope / error))
    names, notes = np.array(cohort.model.factors), design.notes
    if np.isnan(p).all():
        raise MofaError(
            "The Cox model has no solution. The covariates may repeat each other or the model's "
            "groups, or the factors may be constant."
        )
    if np.isnan(p).any():
        notes.append(
            f"No estimate exists for {listing(names[np.isnan(p)])}. Such a factor is zero "
            "throughout, repeats a covariate, or orders the events perfectly."
        )
    if (changing := benjamini_hochberg(2 * ndtr(-np.abs(drift))) < 0.05).any():
        notes.append(
            f"The effect of {listing(names[changing])} changes over time (Schoenfeld residuals, "
            "adjusted p < 0.05), so its hazard ratio is only an average."
        )
    values = {
        "hazard_ratio": np.exp(slope),
        "low": np.exp(slope - Z_95 * error),
        "high": np.exp(slope + Z_95 * error),
        "p_value": p,
        "p_adjusted": benjamini_hochberg(p),
    }
    events = int(design.outcomes[:, 1].sum())
    return Hazards(len(design.scores), events, design.left_out, values, notes)


def _cox_models(design: Design, scores: Matrix) -> Matrix:
    """For each factor: its log hazard ratio, the standard error, and a z score for its drift."""
    count, everyone = scores.shape[1], np.ones(len(scores), dtype=bool)
    terms = np.hstack([scores, design.covariates])
    terms -= means_by(np.nan_to_num(terms), design.groups)[design.groups]
    spreads = np.nanstd(terms, axis=0)
    terms /= np.where(spreads > 1e-9, spreads, np.nan)
    found, start = np.full((count, 3), np.nan), np.zeros(len(spreads))
    with suppress(np.linalg.LinAlgError):
        if design.covariates.size:
            start[count:] = _maximise(_model(design, terms[:, count:], everyone), start[count:])[0]
        # One pass gives every factor's first step, and passes are what takes the time.
        together = _model(design, np.nan_to_num(terms), everyone)
        slope, curvature = together.score(start), -together.hessian(start)
        for at in np.flatnonzero(spreads[:count] > 1e-9):
            own = [at, *range(count, len(start))]
            with suppress(np.linalg.LinAlgError):
                step = np.linalg.solve(curvature[np.ix_(own, own)], slope[own]).clip(-1, 1)
                found[at] = _cox(design, terms[:, own], start[own] + step) / [
                    spreads[at],
                    spreads[at],
                    1,
                ]
    return found


def _model(design: Design, terms: Matrix, rows: NDArray[np.bool_]) -> Any:
    from statsmodels.duration.hazard_regression import PHReg

    times, events = design.outcomes[rows].T
    if events.sum() < FEWEST_EVENTS or not np.isfinite(terms[rows]).all():
        raise np.linalg.LinAlgError
    return PHReg(times, terms[rows], events, strata=design.groups[rows], ties="efron")


def _cox(design: Design, terms: Matrix, start: Matrix) -> Matrix:
    from scipy.stats import rankdata
    from statsmodels.duration.hazard_regression import PHRegResults

    rows = np.isfinite(terms[:, 0])
    model = _model(design, terms, rows)
    best, variance = _maximise(model, start)
    # A factor that orders the events perfectly, or repeats a covariate, has no finite estimate.
    if not (abs(best[0]) < 10 and 0 < variance[0, 0] < 100):
        raise np.linalg.LinAlgError
    # Grambsch and Therneau's test
    times, events = design.outcomes[rows].T
    residuals = PHRegResults(model, best, variance).schoenfeld_residuals[events == 1] @ variance[0]
    order = rankdata(times[events == 1]) - (len(residuals) + 1) / 2
    drift = order @ residuals / np.sqrt(variance[0, 0] * (order @ order) / len(order))
    return np.array([best[0], np.sqrt(variance[0, 0]), drift])


def _maximise(model: Any, at: Matrix) -> tuple[Matrix, Matrix]:
    """The coefficients and their covariance, by Newton's steps that are halved until they help.

    statsmodels' own `fit` takes whole steps, which overshoot for a rare, grave group such as
    stage IV, and end in NaN.
    """
    for _ in range(MOST_STEPS):
        variance, slope = np.linalg.inv(-model.hessian(at)), model.score(at)
        step = variance @ slope
        if 0 <= slope @ step < 1e-4:  # The step is under a hundredth of a standard error.
            return at + step, variance
        while np.abs(step).max() > 0.1 and not model.loglike(at) <= model.loglike(at + step) < 0:
            step = np.nan_to_num(step, posinf=0, neginf=0) / 2
        at = at + step
    raise np.linalg.LinAlgError


def factor_survival(
    cohort: Cohort, time: str, event: str, adjust: Sequence[str], value: str | None = None
) -> answers.Survival:
    found = hazards(cohort, time, event, adjust, value)
    rows: list[Any] = [
        {"factor": factor} | {name: significant(v[at], 4) for name, v in found.values.items()}
        for at, factor in enumerate(cohort.model.factors)
    ]
    return {
        "patients": found.patients,
        "events": found.events,
        "left_out": found.left_out,
        "factors": rows,
        "notes": [
            "Cox models of the training patients, one factor at a time, with Efron's ties. A "
            "hazard ratio is per SD of the factor; low and high bound its 95% interval. p_adjusted "
            "is Benjamini-Hochberg over the factors.",
            *found.notes,
        ],
    }


def curves(
    cohort: Cohort, at: int, time: str, event: str, value: str | None = None
) -> tuple[list[Curve], float, int]:
    """Kaplan-Meier curves each side of a factor's median, the log-rank p, and who is left out."""
    from statsmodels.duration.survfunc import SurvfuncRight, survdiff

    design = _design(cohort, time, event, value, [])
    known = np.isfinite(design.scores[:, at])
    scores, (times, events) = design.scores[known, at], design.outcomes[known].T
    is_high = scores > np.median(scores)
    if min(is_high.sum(), (~is_high).sum()) < MIN_GROUP:
        raise MofaError(f"{cohort.model.factors[at]} does not divide the patients in two.")
    found = []
    for name, rows in (("high", is_high), ("low", ~is_high)):
        fitted = SurvfuncRight(times[rows], events[rows])
        steps = np.append(0.0, fitted.surv_times), np.append(1.0, fitted.surv_prob)
        found.append(Curve(name, *steps, times[rows], events[rows]))
    p = survdiff(times, events, is_high.astype(int), strata=design.groups[known])[1]
    return found, float(p), design.left_out + int((~known).sum())


def coarse(curves: list[Curve]) -> list[Curve]:
    """The curves at round times only, so that no step gives away one patient's time.

    From one point to the next there are no events, or at least MIN_GROUP. A curve ends while that
    many patients are still followed.
    """
    ends = [np.sort(curve.followed)[-MIN_GROUP] for curve in curves]
    step, found = round_step(max(*ends, 1e-9) / 12), []
    for curve, end in zip(curves, ends, strict=True):
        times, counted = [0.0], 0
        for time in step * np.arange(1, end // step + 1):
            events = int(curve.happened[curve.followed <= time].sum())
            if not 0 < events - counted < MIN_GROUP:
                times.append(time)
                counted = events
        surviving = curve.surviving[np.searchsorted(curve.times, times, side="right") - 1]
        surviving[0] = 1
        found.append(curve._replace(times=np.array(times), surviving=surviving))
    return found
