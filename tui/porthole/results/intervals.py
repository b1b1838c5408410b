"""Find an estimate and its bounds among a table's columns."""

import re
from dataclasses import dataclass, replace

from porthole.results.tables import Table, is_drawable

# How a lower bound's name turns into that of the upper.
_BOUNDS = {"lower": "upper", "low": "high", "lo": "hi", "lwr": "upr", "lcl": "ucl", "2.5": "97.5"}
_RATIO = re.compile(r"(?!.*log)(.*(^|[\W_])ratio|(hr|or|rr)\b)")


@dataclass
class Intervals:
    table: Table
    # The columns of the lower bound, the estimate and the upper bound.
    columns: tuple[int, int, int]
    # The ends of the axis.
    least: float
    most: float
    # A ratio is drawn on a logarithmic axis, where 1 means no effect.
    is_ratio: bool

    def other_columns(self) -> Table:
        kept = [at for at in range(len(self.table.columns)) if at not in self.columns]
        names, *rows = ([row[at] for at in kept] for row in (self.table.columns, *self.table.rows))
        return replace(self.table, columns=names, rows=rows)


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
            return Intervals(table, (low, estimate, high), least, most, is_ratio)
    return None
