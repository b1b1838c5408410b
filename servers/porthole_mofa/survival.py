"""Relates factors to times until an event: hazard ratios and Kaplan-Meier curves."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from porthole_mofa import answers
from porthole_mofa.answers import MIN_GROUP, round_step, significant, some
from porthole_mofa.cohort import Cohort
from porthole_mofa.cox import RiskSets, normal_p
from porthole_mofa.design import Design, benjamini_hochberg, means_by
from porthole_mofa.endpoints import outcomes
from porthole_mofa.errors import ChoiceError, MofaError, listing, split_names
from porthole_mofa.model import Matrix
from porthole_mofa.sources import Endpoint

FEWEST_EVENTS = 10
FEWEST_PER_TERM, ENOUGH_PER_TERM = 5, 10  # events
ENOUGH_EVENTS = 30
Z_95 = 1.959964
MOST_ERROR = 0.1  # share of the patients, by which a coarse curve may miss the true one


class Curve(NamedTuple):
    name: str
    times: Matrix  # from 0
    surviving: Matrix
    followed: Matrix  # each patient's time
    happened: Matrix  # and whether it ended in an event

    def at(self, times: Matrix) -> Matrix:
        return self.surviving[np.searchsorted(self.times, times, side="right") - 1]


def _design(cohort: Cohort, endpoint: Endpoint, adjust: Sequence[str], factors: int = 1) -> Design:
    if {endpoint.time, endpoint.event} & {column.name for column in cohort.covariates(adjust)}:
        raise ChoiceError("The time and the event cannot also be adjusted for.")
    times, events, notes = outcomes(cohort.columns, endpoint)
    design = Design(cohort, [times, events], adjust)
    if design.patients is not None:
        raise MofaError(
            "Samples of one patient differ in their time or event. Give each patient one."
        )
    for name in endpoint.columns(cohort.columns):
        design.warnings += cohort.columns[name].warnings
    design.notes = [note for note in notes + design.notes if note not in design.warnings]
    count, terms = int(design.outcomes[:, 1].sum()), factors + design.covariates.shape[1]
    if count < (needed := max(FEWEST_EVENTS, FEWEST_PER_TERM * terms)):
        raise MofaError(
            f"There are too few events for a survival analysis: {some(count)}, where {needed} are "
            + (f"needed for {terms} terms." if needed > FEWEST_EVENTS else "needed.")
        )
    if count < max(ENOUGH_EVENTS, ENOUGH_PER_TERM * terms):
        design.warnings.append(
            f"{count} events are few{f' for {terms} terms' * (terms > 1)}: the estimates are "
            "unsteady, and a large p-value does not show that there is no effect."
        )
    design.warnings += cohort.survival_warnings
    return design


def _cox(design: Design, scores: Matrix) -> Matrix:
    """As `RiskSets.cox`, for these factors and then the covariates, in their own units."""
    rows = np.isfinite(scores).all(axis=1)
    terms, groups = np.hstack([scores, design.covariates])[rows], design.groups[rows]
    (times, events), found = design.outcomes[rows].T, np.full((terms.shape[1], 3), np.nan)
    if events.sum() < FEWEST_EVENTS:
        return found
    terms -= means_by(terms, groups)[groups]
    varies = (spreads := terms.std(axis=0)) > 1e-9
    with suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
        found[varies] = RiskSets(times, events, groups).cox((terms / spreads)[:, varies])
        found[:, :2] /= spreads[:, None]
    return found


def _ratios(estimates: Matrix) -> list[dict[str, Any]]:
    slope, error = estimates[:, 0], estimates[:, 1]
    with np.errstate(over="ignore"):
        values = np.exp([slope, slope - Z_95 * error, slope + Z_95 * error])
    names = "hazard_ratio", "low", "high", "p_value"
    return [
        {name: significant(value, 4) for name, value in zip(names, row, strict=True)}
        for row in zip(*values, normal_p(slope / error), strict=True)
    ]


def hazards(
    cohort: Cohort, endpoint: Endpoint, adjust: Sequence[str], together: Sequence[str] = ()
) -> tuple[answers.Survival, Design]:
    """One model for each factor, or one for the factors `together`. Rows are best first."""
    named = split_names(together, ())
    chosen = cohort.analysed if named == ["active"] else map(cohort.outline.factor, named)
    names, adjusted = cohort.model.factors, {column.name for column in cohort.covariates(adjust)}
    tested = [at for at in sorted(set(chosen)) or range(len(names)) if names[at] not in adjusted]
    if not tested:
        raise ChoiceError("Every factor is adjusted for, so none is left to test.")
    design = _design(cohort, endpoint, adjust, len(tested) if named else 1)
    spreads = np.nanstd(cohort.scores[cohort.rows], axis=0, ddof=1)
    scores = design.scores / np.where(spreads, spreads, 1)
    models = [tested] if named else [[at] for at in tested]
    fits = [_cox(design, scores[:, model]) for model in models]
    found = np.vstack([fit[: len(model)] for fit, model in zip(fits, models, strict=True)])
    z, factors = np.abs(found[:, 0] / found[:, 1]), np.array(names)[tested]
    if np.isnan(z).all():
        raise MofaError(
            "The Cox model has no solution. The covariates may repeat each other, or the factors "
            "may be constant."
        )
    if np.isnan(z).any():
        design.notes.append(
            f"No estimate exists for {listing(factors[np.isnan(z)])}. Such a factor is zero "
            "throughout, repeats a covariate, or orders the events perfectly."
        )
    if (changing := benjamini_hochberg(normal_p(found[:, 2])) < 0.05).any():
        design.warnings.append(
            f"The effect of {listing(factors[changing])} changes over time (Schoenfeld residuals, "
            "adjusted p < 0.05), so its hazard ratio is only an average."
        )
    order, ratios, p = np.argsort(-z).tolist(), _ratios(found), benjamini_hochberg(normal_p(z))
    rows: list[Any] = [
        {"factor": str(factors[at]), **ratios[at], "p_adjusted": significant(p[at], 4)}
        for at in order
    ]
    best = 0 if named else order[0]
    terms = zip(design.terms, _ratios(fits[best][len(models[best]) :]), strict=True)
    covariates: list[Any] = [{"covariate": t, "per": unit, **ratio} for (t, unit), ratio in terms]
    if covariates and not named:
        design.notes.append(f"The covariates' hazard ratios are those beside {factors[best]}.")
    answer: answers.Survival = {
        "time": endpoint.time,
        "event": endpoint.event,
        "patients": len(design.scores),
        "events": int(design.outcomes[:, 1].sum()),
        "left_out": design.left_out,
        "factors": rows,
        "covariates": covariates,
        "notes": [
            *design.warnings,
            f"{'One Cox model of these factors' if named else 'A Cox model for each factor'}, with "
            "Efron's ties. A hazard ratio is per SD of the factor; low and high bound its 95% "
            "interval. p_adjusted is Benjamini-Hochberg over the factors.",
            cohort.patients_note,
            *design.notes,
        ],
    }
    return answer, design


def curves(cohort: Cohort, at: int, endpoint: Endpoint) -> tuple[list[Curve], float, Design]:
    """Kaplan-Meier curves each side of a factor's median, and the log-rank p."""
    design = _design(cohort, endpoint, [])
    known = np.isfinite(design.scores[:, at])
    scores, (times, events) = design.scores[known, at], design.outcomes[known].T
    is_high = scores > np.median(scores)
    if min(is_high.sum(), (~is_high).sum()) < MIN_GROUP:
        raise MofaError(f"{cohort.model.factors[at]} does not divide the patients in two.")
    found = []
    for name, rows in (("high", is_high), ("low", ~is_high)):
        followed, happened = times[rows], events[rows]
        steps, counts = np.unique(followed[happened == 1], return_counts=True)
        at_risk = len(followed) - np.searchsorted(np.sort(followed), steps)
        shares = np.cumprod(1 - counts / at_risk)
        found.append(Curve(name, np.append(0, steps), np.append(1, shares), followed, happened))
    p = RiskSets(times, events, design.groups[known]).log_rank_p(is_high.astype(float))
    return found, p, design


def coarse(curves: list[Curve]) -> list[Curve]:
    """The curves at round times only, so that no step gives away one patient's time.

    From one point to the next there are no events, or at least MIN_GROUP. A curve ends while that
    many patients are still followed. One that would look unlike the true curve is refused.
    """
    ends = [np.sort(curve.followed)[-MIN_GROUP] for curve in curves]
    step, found = round_step(max(*ends, 1e-9) / 40), []
    for curve, end in zip(curves, ends, strict=True):
        times, counted = [0.0], 0
        for time in step * np.arange(1, end // step + 1):
            events = int(curve.happened[curve.followed <= time].sum())
            if not 0 < events - counted < MIN_GROUP:
                times.append(time)
                counted = events
        surviving = np.append(1, curve.at(np.array(times[1:])))
        errors = np.abs(np.interp(curve.times, times, surviving) - curve.surviving)
        if len(times) < 3 or errors[curve.times <= end].max() > MOST_ERROR:
            raise MofaError(
                "There are too few events for a curve that hides single patients and keeps the "
                "true shape. Start the server with --per-patient, or use `porthole-mofa report`."
            )
        found.append(curve._replace(times=np.array(times), surviving=surviving))
    return found
