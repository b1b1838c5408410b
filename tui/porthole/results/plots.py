"""What can be drawn of a table: bars, a heat map, or each estimate between its bounds."""

import re
from dataclasses import dataclass

from porthole.models.plain import Json
from porthole.results.tables import Table, is_number

MOST_BAR_CHARTS = 12
# How a lower bound's name turns into that of the upper.
_BOUNDS = {"lower": "upper", "low": "high", "lo": "hi", "lwr": "upr", "lcl": "ucl", "2.5": "97.5"}
_RATIO = re.compile(r"(?!.*log)(.*(^|[\W_])ratio|(hr|or|rr)\b)")


@dataclass(kw_only=True)
class Chart(Table):
    """A column of labels, then one column of numbers (bars) or several (heat)."""

    # The ends of the scale, which always holds zero.
    low: float
    high: float

    @property
    def is_heat_map(self) -> bool:
        return len(self.columns) > 2


@dataclass(kw_only=True)
class Intervals(Table):
    # The columns of the lower bound, the estimate and the upper bound.
    bounds: tuple[int, int, int]
    # The ends of the axis.
    low: float
    high: float
    # A ratio is drawn on a logarithmic axis, where 1 means no effect.
    is_ratio: bool


def is_drawable(value: Json) -> bool:
    return is_number(value) and abs(value) < 1e300


def intervals_of(table: Table) -> Intervals | None:
    """Names suggest the bounds. The estimate has to lie between them in every row."""
    names = [name.lower() for name in table.columns]
    pairs = (
        (low, names.index(name.replace(word, other)))
        for low, name in enumerate(names[:200])
        for word, other in _BOUNDS.items()
        if word in name and name.replace(word, other) in names
    )
    for low, high in pairs:
        rows = [row for row in table.rows if is_drawable(row[low]) and is_drawable(row[high])]
        inside = [
            at
            for at in range(len(names))
            if rows and at not in (low, high)
            if all(is_drawable(row[at]) and row[low] <= row[at] <= row[high] for row in rows)
        ]
        if low - 1 in inside or len(inside) == 1:
            estimate = low - 1 if low - 1 in inside else inside[0]
            least, most = min(row[low] for row in rows), max(row[high] for row in rows)
            is_ratio = least > 0 and _RATIO.match(names[estimate]) is not None
            if is_ratio:
                least, most = min(least, 1), max(most, 1)
            bounds = low, estimate, high
            return Intervals(**vars(table), bounds=bounds, low=least, high=most, is_ratio=is_ratio)
    return None


def charts_of(table: Table) -> list[Chart]:
    if len(table.rows) < 2:
        return []
    # An estimate and its bounds get no bar, which would start from zero.
    bounds = found.bounds if (found := intervals_of(table)) else ()
    columns = [[row[at] for row in table.rows] for at in range(len(table.columns))]
    numeric = [at for at, values in enumerate(columns) if at not in bounds and _is_numeric(values)]
    heading, labels = _labels(table, columns)

    def chart(chosen: list[int]) -> Chart:
        values = [0, *(value for at in chosen for value in columns[at] if is_drawable(value))]
        rows = [list(row) for row in zip(labels, *(columns[at] for at in chosen), strict=True)]
        names = [heading, *(table.columns[at] for at in chosen)]
        return Chart(names, rows, table.title, notes=table.notes, low=min(values), high=max(values))

    bars = [chart([at]) for at in numeric[:MOST_BAR_CHARTS]]
    if len(numeric) < 2:
        return bars
    # In a matrix every column is the same quantity. In records, one scale seldom suits them all.
    return [chart(numeric), *bars] if table.is_matrix else [*bars, chart(numeric)]


def _is_numeric(values: list[Json]) -> bool:
    return all(v is None or is_number(v) for v in values) and any(map(is_drawable, values))


def _labels(table: Table, columns: list[list[Json]]) -> tuple[str, list[Json]]:
    """The shortest column of text that tells the rows apart, or else the first, or row numbers."""
    texts = {
        at: given
        for at, values in enumerate(columns)
        if (given := [v for v in values if v is not None]) and all(type(v) is str for v in given)
    }
    if not texts:
        return "row", [str(number) for number in range(len(table.rows))]
    first = next(iter(texts))
    distinct = [at for at, given in texts.items() if len(set(given)) == len(given)]
    best = min(distinct or [first], key=lambda at: sum(map(len, texts[at])) / len(texts[at]))
    pairs = zip(columns[best], columns[first], strict=True)
    return table.columns[best], [other if label is None else label for label, other in pairs]
