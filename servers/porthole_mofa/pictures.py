"""The four pictures. They show nothing that the other tools would withhold."""

import io
import json
import re

import numpy as np
from PIL import Image

from porthole_mofa import associations, canvas, factors
from porthole_mofa.answers import MIN_GROUP
from porthole_mofa.cohort import Cohort
from porthole_mofa.errors import MofaError
from porthole_mofa.model import Matrix

MAX_GROUPS = 50
MIN_VIOLIN = 20  # patients; the outline of a smaller group would show single ones


def variance_explained(cohort: Cohort) -> bytes:
    model, r2 = cohort.model, cohort.r2
    if np.isnan(r2).all():
        raise MofaError(f"There is nothing to draw. R2 is {model.r2_source}.")
    mean = ", as a mean over the groups" if len(model.groups) > 1 else ""
    return canvas.heat_map(
        "% of variance, by factor",
        f"R² in percent of each view's variance{mean}. A dash is a missing value.",
        model.views,
        [name.removeprefix("Factor") for name in model.factors],
        r2 / max(np.nanmax(r2), 1e-9),
        [["–" if np.isnan(value) else f"{value:z.0f}" for value in row] for row in r2],
    )


def by_group(cohort: Cohort, factor: str, name: str | None) -> bytes:
    answer = associations.factor_by_group(cohort, factor, name)
    _check_size(len(answer["groups"]), "factor_by_group")
    at, column = cohort.outline.factor(factor), cohort.column(name)
    values = associations.group_values(cohort, at, column)
    is_exact = associations.rounding_step(cohort, at, values) is None
    hidden = f" Groups under {MIN_GROUP} are hidden." if column.withheld(cohort.train) else ""
    return canvas.violins(
        f"{answer['factor']} by {column.name}",
        f"Mean ± SD of the training patients{'' if is_exact else ', rounded'}.{hidden}",
        [
            canvas.Violin(
                row["group"],
                row["mean"],
                row["sd"],
                _density(values[row["group"]]) if is_exact else [],
            )
            for row in answer["groups"]
        ],
    )


def _density(values: Matrix) -> list[float]:
    """It ends two SDs from the mean. A quantile or an extreme would be one patient's value."""
    if len(values) < MIN_VIOLIN or not (sd := values.std(ddof=1)):
        return []
    grid = values.mean() + sd * np.linspace(-2, 2, 80)
    bandwidth = sd * len(values) ** -0.2  # Scott's rule
    density = np.exp(-0.5 * ((grid[:, None] - values) / bandwidth) ** 2).sum(axis=1)
    return list(density / density.max())


def top_weights(cohort: Cohort, factor: str, view: str, n: int) -> bytes:
    top = factors.top_features(cohort, factor, view, n)
    if not (symbols := top["symbols"]):
        raise MofaError(f"There is nothing to draw: {top['factor']} has no weights in this view.")
    shown = {name: s if (s := symbols[name]) and s not in name else name for name in symbols}
    return canvas.bar_chart(
        f"{top['factor']} in {top['view']}",
        "The strongest negative and positive weights. A factor's sign is arbitrary.",
        [(shown[name], weight) for name, weight in top["top_negative"].items()],
        [(shown[name], weight) for name, weight in top["top_positive"].items()],
    )


def confusion(cohort: Cohort) -> bytes:
    found = cohort.evaluation
    if not found.confusion:
        raise MofaError(f"There is nothing to draw: no group has {MIN_GROUP} test patients.")
    columns = list(next(iter(found.confusion.values())))
    _check_size(len(columns), "confusion_matrix")
    counts = np.array([list(row.values()) for row in found.confusion.values()])
    hidden = f" Rows under {MIN_GROUP} are hidden." if counts.sum() < found.n_test else ""
    return canvas.heat_map(
        "True ↓  Predicted →",
        f"{found.n_test} held-out patients, by {cohort.label_name}. "
        f"Shade is the share of the row.{hidden}",
        list(found.confusion),
        columns,
        counts / counts.sum(axis=1, keepdims=True),
        counts.astype(str).tolist(),
    )


def words(png: bytes) -> str:
    """A picture's title and note, then every other name that it draws."""
    title, note, *rest = (
        label["text"] for label in json.loads(Image.open(io.BytesIO(png)).info["Labels"])
    )
    names = dict.fromkeys(text for text in rest if not re.fullmatch(r"-?\d{1,3}(\.\d+)?", text))
    return f"{title}. {note} Shown: {', '.join(names)}"


def _check_size(groups: int, tool: str) -> None:
    if groups > MAX_GROUPS:
        raise MofaError(f"A picture holds at most {MAX_GROUPS} groups, not {groups}. Use {tool}.")
