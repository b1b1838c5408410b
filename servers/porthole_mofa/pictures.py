"""The tools' pictures. They show nothing that the other tools would withhold."""

import math
import re
from typing import Any

import numpy as np

from porthole_mofa import associations, classifier, factors, figures
from porthole_mofa.answers import MIN_GROUP, round_step
from porthole_mofa.cohort import Cohort
from porthole_mofa.errors import MofaError
from porthole_mofa.figures import TERMINAL, FigureRows, Medium, Spread
from porthole_mofa.model import Matrix, distinct
from porthole_mofa.survival import coarse, curves, time_column

MAX_GROUPS = 50
MIN_VIOLIN = 20  # patients; the outline of a smaller group would show single ones
NO_OUTLINE = np.empty(0), np.empty(0)


def variance_explained(cohort: Cohort, medium: Medium = TERMINAL) -> FigureRows:
    model, r2 = cohort.model, cohort.r2
    if np.isnan(r2).all():
        raise MofaError(f"There is nothing to draw. R2 is {model.r2_source}.")
    mean = ", as a mean over the groups" if len(model.groups) > 1 else ""
    doubt = " Pseudo-data inflate it in views that are not Gaussian." * (
        "pseudo" in model.r2_source
    )
    digits = 0 if medium is TERMINAL else 1
    return figures.heat_map(
        medium,
        "% of variance, by factor",
        f"R² in percent of each view's variance{mean}. A dash is a missing value.{doubt}",
        (model.views, factor_numbers(cohort)),
        r2 / max(np.nanmax(r2), 1e-9),
        [["–" if np.isnan(value) else f"{value:z.{digits}f}" for value in row] for row in r2],
    )


def factor_numbers(cohort: Cohort) -> list[str]:
    return [name.removeprefix("Factor") for name in cohort.model.factors]


def by_group(cohort: Cohort, factor: str, name: str | None) -> FigureRows:
    answer = associations.factor_by_group(cohort, factor, name)
    check_size(len(answer["groups"]), "factor_by_group")
    at, column = cohort.outline.factor(factor), cohort.column(name)
    values = associations.group_values(cohort, at, column)
    is_exact = associations.rounding_step(cohort, at, column, values) is None
    groups = [
        Spread(row["group"], row["mean"], row["sd"], *NO_OUTLINE)._replace(
            **(middle(values[row["group"]]) if is_exact else {})
        )
        for row in answer["groups"]
    ]
    note = f"Bar: mean ± SD of the training patients{'' if is_exact else ', rounded'}."
    if any(len(group.along) for group in groups):
        note += f" Arrow: {MIN_GROUP} or more lie beyond the outline."
    if answer["left_out"]:
        note += f" {answer['left_out']} have no group, or one under {MIN_GROUP}."
    if cohort.why_centred(column):
        note += " MOFA centres each group, so the means are equal by construction."
    return figures.violins(TERMINAL, f"{answer['factor']} by {column.name}", note, groups)


def middle(values: Matrix) -> dict[str, Any]:
    """An outline between two round numbers, with MIN_GROUP patients or more beyond each.

    The true ends would be two patients' values, and a thin tail would show single ones.
    """
    if len(values) < MIN_VIOLIN or not (sd := values.std(ddof=1)):
        return {}
    step, ordered = round_step(sd / 5), np.sort(values)
    low = step * (math.floor(ordered[MIN_GROUP - 1] / step) + 1)
    high = step * (math.ceil(ordered[-MIN_GROUP] / step) - 1)
    if len(inside := values[(values >= low) & (values <= high)]) < 2 * MIN_GROUP or high <= low:
        return {}
    along = np.linspace(low, high, 80)
    # Mirrored at both ends, so that the outline does not narrow where the patients go on.
    mirrored = np.concatenate([inside, 2 * low - inside, 2 * high - inside])
    beyond = int((values < low).sum()), int((values > high).sum())
    return {"along": along, "density": density(mirrored, along, values), "beyond": beyond}


def density(points: Matrix, along: Matrix, group: Matrix) -> Matrix:
    """From 0 to 1, with Scott's bandwidth for the group."""
    bandwidth = group.std(ddof=1) * len(group) ** -0.2
    found = np.array([np.exp(-0.5 * ((at - points) / bandwidth) ** 2).sum() for at in along])
    return np.asarray(found / found.max())


def top_weights(
    cohort: Cohort, factor: str, view: str, n: int, medium: Medium = TERMINAL
) -> FigureRows:
    top = factors.top_features(cohort, factor, view, n)
    if not (symbols := top["symbols"]):
        raise MofaError(f"There is nothing to draw: {top['factor']} has no weights in this view.")
    names = [s if s and s not in name else name for name, s in symbols.items()]
    shown = dict(zip(symbols, distinct(names), strict=True))
    return figures.two_sided_bars(
        medium,
        f"{top['factor']} in {top['view']}",
        "The strongest negative and positive weights. A factor's sign is arbitrary.",
        {shown[name]: weight for name, weight in top["top_negative"].items()},
        {shown[name]: weight for name, weight in top["top_positive"].items()},
    )


def confusion(cohort: Cohort, medium: Medium = TERMINAL) -> FigureRows:
    found = classifier.evaluate(cohort)
    if not found.confusion:
        raise MofaError(f"There is nothing to draw: no group has {MIN_GROUP} test patients.")
    columns = list(next(iter(found.confusion.values())))
    check_size(len(columns), "confusion_matrix")
    counts = np.array([list(row.values()) for row in found.confusion.values()])
    hidden = f" Rows under {MIN_GROUP} are hidden." if counts.sum() < found.n_test else ""
    return figures.heat_map(
        medium,
        "True ↓  Predicted →",
        f"{found.n_test} held-out patients, by {cohort.label_name}. "
        f"Shade is the share of the row.{hidden}",
        (list(found.confusion), columns),
        counts / counts.sum(axis=1, keepdims=True),
        counts.astype(str).tolist(),
    )


def survival(
    cohort: Cohort, factor: str, time: str, event: str, value: str | None, is_exact: bool = False
) -> FigureRows:
    at, unit = cohort.outline.factor(factor), time_column(cohort, time).name
    exact, p, left_out = curves(cohort, at, time, event, value)
    shown = {
        f"{c.name} ({len(c.followed)})": (c.times, c.surviving)
        for c in (exact if is_exact else coarse(exact))
    }
    if all(shares.min() == 1 for _, shares in shown.values()):
        raise MofaError("There are too few events to draw a curve that hides single patients.")
    return figures.survival_curves(
        TERMINAL,
        f"Event-free by {cohort.model.factors[at]}, over {unit}",
        f"Kaplan-Meier, split at the median{'' if is_exact else ', at round times only'}. "
        f"Log-rank p = {p:.2g}, uncorrected. {left_out} left out.",
        shown,
        unit,
        is_exact=is_exact,
    )[0]


def words(chart: FigureRows) -> str:
    """A picture's title and note, then every other name that it draws."""
    rest = (text for text, _ in chart.words[2:] if not re.fullmatch(r"-?\d{1,3}(\.\d+)?%?", text))
    return f"{chart.title}. {chart.note} Shown: {', '.join(dict.fromkeys(rest))}"


def check_size(groups: int, tool: str) -> None:
    if groups > MAX_GROUPS:
        raise MofaError(f"A picture holds at most {MAX_GROUPS} groups, not {groups}. Use {tool}.")
