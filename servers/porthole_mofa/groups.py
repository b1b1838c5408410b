"""A factor's mean in groups of patients, given so that subtraction yields no patient's value."""

import math
from collections.abc import Iterator

import numpy as np

from porthole_mofa import answers
from porthole_mofa.answers import MIN_GROUP, round_step
from porthole_mofa.cohort import Cohort
from porthole_mofa.columns import Column, natural_order
from porthole_mofa.errors import MofaError
from porthole_mofa.factors import samples_note
from porthole_mofa.model import Codes, Matrix

Groups = dict[str, Matrix]


def group_values(cohort: Cohort, at: int, column: Column) -> Groups:
    """A factor's values in each group that is large enough to report."""
    values, labels = cohort.scores[cohort.rows, at], column.labels[cohort.rows]
    groups = {
        level: values[(labels == level) & np.isfinite(values)]
        for level in sorted(column.counts(cohort.rows), key=natural_order)
    }
    if large := {level: found for level, found in groups.items() if len(found) >= MIN_GROUP}:
        return large
    raise MofaError(f"Column {column.name!r} has no group of {MIN_GROUP} patients.")


def _earlier_groupings(cohort: Cohort, column: Column) -> Iterator[tuple[str, Codes]]:
    """Those whose means may be known: the features asked for so far, and the columns before this.

    The columns' order is fixed, the label first, so that a restart does not undo the rule.
    """
    is_feature = column.name not in cohort.columns
    yield from ((name, codes) for (name, _), codes in cohort.groupings.items() if is_feature)
    for patients in ("all", "training") if cohort.usual_patients == "all" else ("training", "all"):
        rows = cohort.using(patients).rows
        for name in dict.fromkeys(filter(None, [cohort.label_name, *cohort.columns])):
            if (name, rows) == (column.name, cohort.rows):
                return
            yield name, cohort.columns[name].positions(cohort.columns[name].counts(rows), rows)


def _revealing(own: Codes, other: Codes, people: Codes) -> set[int]:
    """The groups of `own` that differ by a few patients from a union of groups of `other`.

    The groups that those patients are in count too, or the total would give the rest back.
    """
    found: set[int] = set()
    for first, second in ((own, other), (other, own)):
        sizes = np.bincount(second)
        for group in range(1, first.max() + 1):
            is_member = first == group
            union = 2 * np.bincount(second, is_member) > sizes
            differ = union[second] != is_member
            count = np.count_nonzero(np.bincount(people[differ]))
            if 0 < count < min(MIN_GROUP, people.max() + 1) and union.any() and not union.all():
                found.update(own[differ | is_member].tolist())
    return found - {0}


def _withheld(cohort: Cohort, column: Column) -> tuple[set[str], list[str]]:
    """The groups whose means, with another column's, would give a few patients' values.

    The other groups are remembered as given, for later calls to be checked against.
    """
    levels = list(column.counts(cohort.rows))
    own = column.positions(levels, cohort.rows)
    found = {
        name: groups
        for name, other in _earlier_groupings(cohort, column)
        if (groups := _revealing(own, other, cohort.patient_codes))
    }
    hidden = {group for groups in found.values() for group in groups}
    cohort.groupings[column.name, cohort.rows.stop] = np.where(np.isin(own, [*hidden]), 0, own)
    note = (
        f"Groups of {column.name!r} that differ in fewer than {MIN_GROUP} patients from those of "
        f"{next(iter(found), '')!r}, among all or the training patients, are withheld: subtraction "
        "would give those patients' values. --columns can leave the other column out."
    )
    if len(hidden) == len(levels):
        raise MofaError(note)
    return {levels[group - 1] for group in hidden}, [note] * bool(hidden)


def rounding_step(cohort: Cohort, at: int, column: Column, groups: Groups) -> float | None:
    """How coarse means and SDs must be, if the groups leave out only a few patients.

    A factor sums to zero, so exact means would give those patients' values by subtraction.
    This step leaves their sum in doubt by two of the factor's SDs or more, either way.
    """
    values = cohort.scores[cohort.rows, at]
    rest = np.flatnonzero(np.isfinite(values) & ~np.isin(column.labels[cohort.rows], list(groups)))
    patients = np.unique(cohort.patient_codes[rest])
    if not 0 < len(patients) < MIN_GROUP or not np.nanstd(values):
        return None
    reach = 4 * float(np.nanstd(values)) * len(rest) / len(patients)
    return round_step(reach / max(map(len, groups.values())))


def factor_by_group(cohort: Cohort, factor: str, name: str | None) -> answers.FactorByGroup:
    at, column = cohort.outline.factor(factor), cohort.column(name)
    groups = group_values(cohort, at, column)
    step, (hidden, notes) = rounding_step(cohort, at, column, groups), _withheld(cohort, column)
    groups = {level: values for level, values in groups.items() if level not in hidden}
    notes += [cohort.patients_note, *column.withheld(cohort.rows), *column.notes]
    notes += column.circularity + samples_note(cohort)
    if reason := cohort.why_centred(column):
        notes.insert(0, reason)
    if step:
        notes.append(
            f"Means are rounded to {step:g}, and SDs up to it, so that subtraction cannot "
            "give the few patients who are left out."
        )
    rows: list[answers.Group] = []
    for level, values in groups.items():
        mean, sd = float(values.mean()), float(values.std(ddof=1))
        if step:
            mean, sd = round(mean / step) * step, math.ceil(sd / step) * step
        mean, sd = round(mean, 3), round(sd, 3)
        rows.append({"group": level, "mean": mean, "sd": sd, "patients": len(values)})
    return {
        "factor": cohort.model.factors[at],
        "column": column.name,
        "groups": rows,
        "left_out": cohort.rows.stop - sum(map(len, groups.values())),
        "notes": notes,
    }
