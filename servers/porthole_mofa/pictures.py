"""The tools' pictures. Only `samples`, and `survival` if exact, show single patients."""

import math
import re
from typing import Any

import numpy as np

from porthole_mofa import checks, classifier, factors, figures, groups
from porthole_mofa.answers import MIN_GROUP, round_step
from porthole_mofa.cohort import Cohort
from porthole_mofa.columns import Column, far_outliers, natural_order
from porthole_mofa.errors import MofaError
from porthole_mofa.figures import TERMINAL, Axis, FigureRows, Frame, Medium, Spread
from porthole_mofa.model import Matrix, distinct
from porthole_mofa.sources import Endpoint
from porthole_mofa.survival import coarse, curves, hazards

MAX_GROUPS = 50
MIN_VIOLIN = 20  # patients; the outline of a smaller group would show single ones


def variance_explained(cohort: Cohort, medium: Medium = TERMINAL) -> FigureRows:
    model, r2 = cohort.model, cohort.r2
    if np.isnan(r2).all():
        raise MofaError(f"There is nothing to draw. R2 is {model.r2_source}.")
    mean = ", as a mean over the groups" if len(model.groups) > 1 else ""
    doubt = " Pseudo-data inflate it in views that are not Gaussian." * bool(model.pseudo_views)
    note = f"R² in percent of each view's variance{mean}.{doubt}"
    chart = r2_map(cohort, Frame(medium, "% of variance, by factor", note), r2, np.nanmax(r2))
    return _cautioned(cohort, chart, *model.factors)


def r2_map(cohort: Cohort, frame: Frame, r2: Matrix, darkest: float) -> FigureRows:
    texts = figures.cell_texts(r2, 0 if frame.medium is TERMINAL else 1)
    shades = r2 / max(darkest, 1e-9)
    return figures.heat_map(frame, cohort.model.views, factor_numbers(cohort), shades, texts)


def factor_numbers(cohort: Cohort) -> list[str]:
    return [name.removeprefix("Factor") for name in cohort.model.factors]


def by_group(cohort: Cohort, factor: str, name: str | None) -> FigureRows:
    answer = groups.factor_by_group(cohort, factor, name)
    check_size(len(answer["groups"]), "factor_by_group")
    at, column = cohort.outline.factor(factor), cohort.column(name)
    values = groups.group_values(cohort, at, column)
    is_exact = groups.rounding_step(cohort, at, column, values) is None
    spreads = [Spread(row["group"], row["mean"], row["sd"]) for row in answer["groups"]]
    if is_exact:
        spreads = [group._replace(**middle(values[group.name])) for group in spreads]
    note = f"Bar: mean ± SD of {_who(cohort)}{'' if is_exact else ', rounded'}."
    if any(len(group.along) for group in spreads):
        note += f" Arrow: {MIN_GROUP} or more lie beyond the outline."
    if answer["left_out"]:
        note += f" Left out: {answer['left_out']}."
    if cohort.why_centred(column):
        note += " MOFA centres each group, so the means are equal by construction."
    chart = figures.violins(Frame(TERMINAL, f"{answer['factor']} by {column.name}", note), spreads)
    return _cautioned(cohort, chart, answer["factor"], column.name)


def _who(cohort: Cohort) -> str:
    return "all patients" if cohort.rows.stop == len(cohort.samples) else "the training patients"


def _cautioned(cohort: Cohort, chart: FigureRows, *shown: str) -> FigureRows:
    """Add the doubts about the factors and columns shown. A report has them in its text."""
    chart.cautions = checks.sentences(f for f in cohort.findings if f.factor in shown)
    chart.cautions += cohort.warnings([name for name in shown if name in cohort.columns])
    return chart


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
    if not top["symbols"]:
        raise MofaError(f"There is nothing to draw: {top['factor']} has no weights in this view.")
    names = dict(zip(cohort.features[top["view"]], cohort.display_names(top["view"]), strict=True))
    shown = dict(zip(top["symbols"], distinct([names[n] for n in top["symbols"]]), strict=True))
    least = min(0.005, max(map(abs, (top["top_negative"] | top["top_positive"]).values())))
    negative = {shown[name]: w for name, w in top["top_negative"].items() if -w >= least}
    positive = {shown[name]: w for name, w in top["top_positive"].items() if w >= least}
    title = f"{top['factor']} in {top['view']}"
    note = "The strongest negative and positive weights. A factor's sign is arbitrary."
    chart = figures.two_sided_bars(Frame(medium, title, note), negative, positive)
    return _cautioned(cohort, chart, top["factor"])


def confusion(cohort: Cohort, medium: Medium = TERMINAL) -> FigureRows:
    found = classifier.evaluate(cohort)
    if not (rows := found["confusion"]):
        raise MofaError(f"There is nothing to draw: no group has {MIN_GROUP} test patients.")
    columns = list(next(iter(rows.values())))
    check_size(len(columns), "confusion_matrix")
    counts, total = np.array([list(row.values()) for row in rows.values()]), found["n_test"]
    note = f"{total} held-out patients, by {cohort.label_name}. Shade is the share of the row."
    note += f" Rows under {MIN_GROUP} are hidden." if counts.sum() < total else ""
    frame, shares = Frame(medium, "True ↓  Predicted →", note), counts / counts.sum(axis=1)[:, None]
    chart = figures.heat_map(frame, list(rows), columns, shares, figures.cell_texts(counts, 0))
    return _cautioned(cohort, chart, cohort.label.name)


def survival(
    cohort: Cohort,
    factor: str | None,
    endpoint: Endpoint,
    is_exact: bool = False,
    medium: Medium = TERMINAL,
) -> FigureRows:
    at = cohort.outline.factor(factor or hazards(cohort, endpoint, [])[0]["factors"][0]["factor"])
    exact, p, design = curves(cohort, at, endpoint)
    shown = exact if is_exact else coarse(exact)
    times = np.concatenate([curve.followed if is_exact else curve.times for curve in shown])
    far = far_outliers(times) & (times > np.median(times)) & is_exact
    how = "; the axis stops before a far outlier" if far.any() else ""
    note = (
        f"Kaplan-Meier of {_who(cohort)}, split at the median"
        f"{how if is_exact else ', at round times only'}. Log-rank p = {p:.2g}, uncorrected and "
        "with no covariates."
    )
    frame = Frame(medium, f"Event-free by {cohort.model.factors[at]}, over {endpoint.name}", note)
    chart = figures.curves(frame, shown, times[~far].max(), endpoint.name, is_exact)
    _cautioned(cohort, chart, cohort.model.factors[at]).cautions += design.warnings
    return chart


def samples(
    cohort: Cohort, x: str, y: str, colour: str | None, medium: Medium = TERMINAL
) -> FigureRows:
    """A point for each sample. Small groups go unnamed here too."""
    columns = [cohort.column(name) for name in (x, y)]
    across, up = (_axis(cohort, column) for column in columns)
    if not (known := np.isfinite(across.values + up.values)).any():
        raise MofaError(f"No patient has both {across.name!r} and {up.name!r}.")
    tint = cohort.column(colour) if colour or cohort.label_name else None
    title = f"{up.name} against {across.name}" + (f", by {tint.name}" if tint else "")
    note = f"A point for each of the {known.sum()} samples with both values, among {_who(cohort)}."
    chart = figures.scatter(Frame(medium, title, note), across, up, *colours(cohort, tint))
    return _cautioned(cohort, chart, across.name, up.name, tint.name if tint else "")


def _axis(cohort: Cohort, column: Column) -> Axis:
    if column.kind == "numeric":
        return Axis(column.name, column.numbers[cohort.rows], [])
    levels = sorted(column.counts(cohort.rows), key=natural_order)
    check_size(len(levels), "factor_by_group")
    at = column.positions(levels, cohort.rows)[cohort.rows]
    return Axis(column.name, np.where(at, at, np.nan), levels)


def colours(cohort: Cohort, column: Column | None) -> tuple[Any, dict[str, str]]:
    """Each sample's colour, and the key. Numbers are cut at their quartiles."""
    if column is None:
        return np.full(cohort.rows.stop, figures.BLUE), {}
    labels, numbers = column.labels[cohort.rows], column.numbers[cohort.rows]
    levels = sorted(list(column.counts(cohort.rows))[: len(figures.PALETTE)], key=natural_order)
    key = dict(zip(levels, figures.PALETTE, strict=False))
    is_few = column.is_coded and len(column.levels) <= len(figures.PALETTE)
    if column.kind == "numeric" and not is_few and np.isfinite(numbers).any():
        edges = np.unique(np.nanquantile(numbers, [0.25, 0.5, 0.75]))
        levels = distinct([*(f"≤{edge:z.3g}" for edge in edges), f">{edges[-1]:z.3g}"])
        labels = np.where(np.isnan(numbers), "", np.array(levels)[np.searchsorted(edges, numbers)])
        key = dict(zip(levels, figures.SHADES, strict=False))
    found = np.array([key.get(label, figures.GREY) for label in labels.tolist()])
    rest = "unknown" if set(labels.tolist()) <= {"", *key} else "others"
    return found, key | ({f"({rest})": figures.GREY} if figures.GREY in found else {})


def words(chart: FigureRows) -> str:
    """A picture's title, note and cautions, then every other name that it draws."""
    rest = (text for text, _ in chart.words[2:] if not re.fullmatch(r"-?\d{1,3}(\.\d+)?%?", text))
    said = " ".join([f"{chart.title}.", chart.note, *chart.cautions])
    names = ", ".join(text for text in dict.fromkeys(rest) if text not in chart.tick_labels)
    return f"{said} Shown: {names}" if names else said


def check_size(groups: int, tool: str) -> None:
    if groups > MAX_GROUPS:
        raise MofaError(f"A picture holds at most {MAX_GROUPS} groups, not {groups}. Use {tool}.")
