"""The figures that only the report has. They may show a point for a patient, but never an id."""

from itertools import pairwise
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from porthole_mofa import factors, figures, pictures
from porthole_mofa.answers import Hazard
from porthole_mofa.cohort import Cohort
from porthole_mofa.columns import Column
from porthole_mofa.errors import MofaError
from porthole_mofa.figures import BLUE, FAINT, GRID, ORANGE, PAPER, FigureRows, Frame, Spread
from porthole_mofa.groups import group_values
from porthole_mofa.model import Matrix, distinct

INCHES = figures.WIDTH / figures.DPI
MOST_POINTS = 2000  # in a scatter plot or across a heat map; more are thinned evenly
MOST_COLUMNS = 25  # of the metadata in its heat map, best first


def _short(name: str, most: int) -> str:
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"


def _thinned(count: int) -> slice:
    return slice(None, None, -(-count // MOST_POINTS))


def data_overview(cohort: Cohort) -> FigureRows:
    measured = {view: cohort.measurements(view) for view in cohort.model.views}
    present = {view: np.isfinite(m.values).any(axis=1) for view, m in measured.items() if m}
    if len(present) < len(measured):
        raise MofaError("The model holds no measurements. Add --view NAME=FILE for each view.")
    grid = np.array(list(present.values()))
    note = f"Each of the {grid.shape[1]} samples is a column. Grey marks one that a view lacks."
    chart = FigureRows(Frame(PAPER, "Samples in each view", note), len(grid), 10)
    names = [f"{view} ({rows.sum()})" for view, rows in present.items()]
    left = chart.row_names(names, chart.top, 360)
    axes = chart.axes(left, figures.WIDTH - figures.MARGIN, chart.top, len(grid))
    grid = grid[:, np.lexsort(~grid[::-1])]
    for row, has in enumerate(grid):
        edges = np.flatnonzero(np.diff(has, prepend=False, append=False)).reshape(-1, 2)
        axes.barh(row, len(has), 0.8, color=GRID)
        axes.barh(row, edges[:, 1] - edges[:, 0], 0.8, edges[:, 0], color=BLUE)
    axes.set_xlim(0, grid.shape[1])
    return chart


def variance_in_group(cohort: Cohort, at: int) -> FigureRows:
    title, r2 = f"% of variance in {list(cohort.model.groups)[at]}, by factor", cohort.model.r2
    frame = Frame(PAPER, title, "R² in percent of each view's variance in this group.")
    return pictures.r2_map(cohort, frame, r2[at], np.nanmax(r2, initial=0))


def correlation(cohort: Cohort, what: str, values: Matrix) -> FigureRows:
    r = factors.correlations(values)[np.ix_(cohort.analysed, cohort.analysed)]
    names = [cohort.model.factors[at] for at in cohort.analysed]
    numbers = [name.removeprefix("Factor") for name in names]
    note = "Pearson's r. Factors that correlate partly tell the same."
    frame = Frame(PAPER, f"Correlation between the factors' {what}", note)
    return figures.heat_map(frame, names, numbers, np.abs(r), figures.cell_texts(r, 2))


def associations(cohort: Cohort, table: pd.DataFrame) -> FigureRows:
    names = list(table.column.unique()[:MOST_COLUMNS])
    share, p = (
        table.pivot(index="column", columns="factor", values=name)
        .reindex(index=names, columns=cohort.model.factors)
        .to_numpy(dtype=float)
        for name in ("share", "p_adjusted")
    )
    texts = np.char.add(figures.cell_texts(100 * share, 0), np.where(p < 0.05, "*", "")).tolist()
    note = "Eta squared or r squared. A star marks an adjusted p under 0.05."
    frame = Frame(PAPER, "% of each factor's variance that goes with a column", note)
    return figures.heat_map(frame, names, pictures.factor_numbers(cohort), np.sqrt(share), texts)


def _panels(height: float, places: list[Any]) -> tuple[Figure, list[Any]]:
    figure = Figure((INCHES, height))
    panels = [figure.add_axes(place) for place in places]
    for axes in panels:
        axes.locator_params(nbins=3)
        axes.tick_params(labelsize=7)
    return figure, panels


def _scatter(axes: Any, x: Matrix, y: Matrix, colours: np.ndarray, names: tuple[str, str]) -> None:
    rows = _thinned(len(x))
    for colour in dict.fromkeys(colours[rows]):
        own = colours[rows] == colour
        axes.plot(x[rows][own], y[rows][own], ".", ms=4, mec="none", color=colour, alpha=0.8)
    axes.set(xlabel=names[0], ylabel=names[1])


def factor_scatter(cohort: Cohort, tint: Column | None) -> Figure:
    pairs, (colours, key) = list(pairwise(cohort.analysed))[:5:2], pictures.colours(cohort, tint)
    figure, panels = _panels(2.8, [(0.08 + at / 3, 0.15, 0.245, 0.65) for at in range(len(pairs))])
    for axes, (a, b) in zip(panels, pairs, strict=True):
        names = cohort.model.factors[a], cohort.model.factors[b]
        _scatter(axes, cohort.scores[cohort.rows, a], cohort.scores[cohort.rows, b], colours, names)
    _legend(figure, key, "upper center")
    return figure


def _legend(figure: Figure, key: dict[str, str], place: Any) -> None:
    if key:
        marks = [mpl.lines.Line2D([], [], marker="o", ms=4, ls="", color=c) for c in key.values()]
        tight = {"handletextpad": 0, "columnspacing": 0.5, "borderpad": 0, "labelspacing": 0}
        names = [_short(name, 24) for name in key]
        figure.legend(marks, names, loc=place, ncols=4, frameon=False, fontsize=7, **tight)


def by_column(cohort: Cohort, at: int, column: Column) -> FigureRows:
    if column.kind == "numeric":
        return pictures.samples(cohort, cohort.model.factors[at], column.name, None, PAPER)
    values = dict(list(group_values(cohort, at, column).items())[: pictures.MAX_GROUPS])
    groups = []
    for name, own in values.items():
        along = np.linspace(own.min(), own.max(), 80 * bool(np.ptp(own)))
        density = pictures.density(own, along, own) if len(along) else along
        name += f" ({len(own)})"
        groups.append(Spread(name, own.mean(), own.std(ddof=1), along, density, points=own))
    title = f"{cohort.model.factors[at]} by {column.name}"
    note = "Each point is a sample, and the bar is their mean ± SD."
    return figures.violins(Frame(PAPER, title, note), groups)


def features(cohort: Cohort, at: int, view: str, tint: Column | None) -> Figure:
    """All weights by rank, and the top features' measurements against the factor."""
    weights, factor = np.nan_to_num(cohort.model.weights[view][:, at]), cohort.model.factors[at]
    measured, names = cohort.measurements(view), cohort.display_names(view)
    places = [(0.09, bottom, 0.23, 0.19) for bottom in (0.72, 0.41, 0.1)]
    places = [*places, (0.36, 0.1, 0.45, 0.81)] if measured else [(0.1, 0.2, 0.85, 0.65)]
    figure, (ranks, *panels) = _panels(4.3 if measured else 2.2, places)
    figure.suptitle(f"{factor} in {view[:40]}", x=0.01, ha="left", size=9)
    ranks.plot(np.sort(weights)[::-1], color=BLUE, lw=1)
    ranks.set(xlabel="Rank", ylabel="Weight")
    if not measured:
        return figure
    values, scores = measured.values[cohort.rows], cohort.scores[cohort.rows, at]
    top, (colours, key) = np.argsort(-np.abs(weights))[:20], pictures.colours(cohort, tint)
    _legend(figure, key, "upper right")
    for axes, feature in zip(panels[:2], top, strict=False):
        _scatter(axes, scores, values[:, feature], colours, (factor, _short(names[feature], 14)))
    top = top[np.argsort(-weights[top])]
    shown = pd.DataFrame(values[np.argsort(scores)[_thinned(len(scores))]][:, top])
    heat = panels[-1]
    shades = mpl.colors.LinearSegmentedColormap.from_list("", [BLUE, "#f7f7f7", ORANGE])
    heat.imshow(
        # Tall rows keep their edges in a viewer that smooths pictures.
        np.repeat(((shown - shown.mean()) / shown.std()).to_numpy().T, 8, axis=0),
        extent=(0, 1, len(top) - 0.5, -0.5),
        cmap=shades.with_extremes(bad=FAINT),
        clim=(-2, 2),
        aspect="auto",
        interpolation="none",
    )
    heat.set(xticks=[], yticks=[])
    heat.set_xlabel(f"Samples by {factor} (blue low, orange high, grey missing)")
    beside = heat.get_yaxis_transform()
    for row, feature in enumerate(top):
        heat.text(1.02, row, _short(names[feature], 20), va="center", size=7, transform=beside)
    return figure


def set_name(name: str) -> str:
    return name.removeprefix("HALLMARK_").removeprefix("REACTOME_").replace("_", " ")


def gene_sets(title: str, table: pd.DataFrame, fdr: float) -> FigureRows:
    signs = table.end.map({"positive": "+", "negative": "–", "both": "±"})
    names = table.set.map(set_name)
    scores = -np.log10(table.p_adjusted.clip(1e-300))
    values = dict(zip(distinct(list(names + " (" + signs + ")")), scores, strict=True))
    note = f"Dark bars have an adjusted p under {fdr}. The sign is the end where the genes lie."
    frame = Frame(PAPER, title, note)
    return figures.bars(frame, values, "-log10 of the adjusted p", -np.log10(fdr))


def hazards(rows: list[Hazard], title: str, note: str) -> FigureRows:
    table = pd.DataFrame(rows).dropna()
    ratios = table[["hazard_ratio", "low", "high"]].to_numpy(dtype=float)
    pairs = zip(ratios, table.p_adjusted, strict=True)
    texts = [f"{interval(*ratio)}, adj. p {p:.2g}" for ratio, p in pairs]
    return figures.forest(Frame(PAPER, title, note), list(table.factor), ratios, texts)


def interval(ratio: float, low: float, high: float) -> str:
    return f"{ratio:.2f} ({low:.2f}–{high:.2f})"
