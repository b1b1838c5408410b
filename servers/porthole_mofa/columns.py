"""Metadata columns: their kind, and which of their groups are large enough to report."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from porthole_mofa.answers import MIN_GROUP
from porthole_mofa.errors import MofaError
from porthole_mofa.model import Matrix
from porthole_mofa.tables.cells import decimal_mark, is_missing, is_text, number, plain

Labels = NDArray[np.str_]  # "" where a patient has none

_PERSON = r"(patient|donor|u?subj(ect)?|participant|individual|person|sample)"
_IDENTIFIER = re.compile(
    rf"(.*[\W_])?({_PERSON}|({_PERSON}|case|pat|pt|record|nhs)[\W_]?(id|name|no|nr|number|code)"
    r"|mrn|ssn|barcode|dob|birth[\W_]?da(te|y)|date[\W_]?of[\W_]?birth|initials|e?mail|phone)"
    r"|[ep]?id|((first|last|full|family|sur)[\W_]?)?name",
    re.IGNORECASE,
)


@dataclass
class Column:
    name: str
    kind: Literal["categorical", "numeric", "identifier"]
    labels: Labels
    numbers: Matrix
    notes: list[str] = field(default_factory=list)

    def counts(self, rows: slice = slice(None)) -> dict[str, int]:
        """Patients in each group that may be reported, largest first."""
        if self.kind == "identifier":
            return {}
        counted = Counter(self.labels[rows].tolist())
        ranked = sorted(counted.items(), key=lambda group: (-group[1], group[0]))
        return {level: count for level, count in ranked if level and count >= MIN_GROUP}

    def withheld(self, rows: slice = slice(None)) -> list[str]:
        """A note on the groups that `counts` leaves out, if there are any."""
        if np.count_nonzero(self.labels[rows]) == sum(self.counts(rows).values()):
            return []
        return [f"Groups of fewer than {MIN_GROUP} patients are not named or reported."]

    def can_hide(self, rows: slice = slice(None)) -> bool:
        """Whether enough numbers differ from the commonest that no statistic rests on a few."""
        numbers = self.numbers[rows]
        counts = np.unique(numbers[np.isfinite(numbers)], return_counts=True)[1]
        return bool(counts.sum() - counts.max(initial=0) >= MIN_GROUP)


def make_column(name: str, cells: list[str], samples: set[str], decimal: str | None) -> Column:
    cells = ["" if is_missing(cell) else cell.strip() for cell in cells]
    levels = Counter(filter(None, cells))
    notes = []
    try:
        decimal = decimal or decimal_mark(((f"Column {name!r}", cell) for cell in levels), "")
    except MofaError:
        # The error quotes a patient's value, which a result must not.
        notes.append("Its commas could be decimal marks or thousands: restart with --decimal.")
        values: dict[str, float | None] = {}
    else:
        values = {level: number(level, decimal) for level in levels}
    parsed = {level: value for level, value in values.items() if value is not None}
    numbers = np.array([parsed.get(cell, np.nan) for cell in cells])
    is_numeric = len(set(parsed.values())) > 2 and len(parsed) >= 0.8 * len(levels)
    if is_numeric and (text := sum(levels[level] for level in levels if level not in parsed)):
        notes.append(f"{text} values are not numbers, and count as missing.")

    spelling: dict[str, str] = {}
    for level, _ in levels.most_common():
        spelling.setdefault(_level_key(level), level)
    if not is_numeric and len(spelling) < len(levels):
        notes.append(f"Values of {name!r} that differ only in case or form are one group.")
    labels = np.array([cell and spelling[_level_key(cell)] for cell in cells], dtype=str)

    # Free text can quote an id. A short word or a number matches one by accident.
    quoted = {word for level in levels for word in re.findall(r"\w[\w.-]+\w", level)}
    names_samples = any(map(is_text, samples & {*levels, *quoted}))
    if names_samples or _IDENTIFIER.fullmatch(name):
        return Column(name, "identifier", labels, numbers)
    return Column(name, "numeric" if is_numeric else "categorical", labels, numbers, notes)


def _level_key(level: str) -> str:
    level = re.sub(r"^(\d+)\.0$", r"\1", plain(level)).removesuffix(".")
    # Case tells short codes apart, such as the genotypes AA, Aa and aa.
    is_code = len(level) < 3 and level.casefold() != "no"
    return level if is_code else " ".join(level.casefold().split())


def natural_order(level: str) -> list[str]:
    """A sort key that puts 2 before 10."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", level)]


def check_label(column: Column) -> None:
    if column.kind == "identifier":
        raise MofaError(f"Column {column.name!r} identifies patients, so it cannot be the label.")
    if len(column.counts()) < 2:
        raise MofaError(
            f"Column {column.name!r} cannot be the label: that needs two groups of at least "
            f"{MIN_GROUP} patients. Choose a column of categories with --label."
        )
