"""A model joined with its patients' metadata, their measurements, and its held-out patients."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from porthole_mofa.answers import ACTIVE_R2
from porthole_mofa.columns import (
    Column,
    check_label,
    find_patients,
    id_forms,
    make_column,
    reportable,
)
from porthole_mofa.errors import MofaError, choose, listing
from porthole_mofa.model import Codes, Matrix, Measurements, Model, Record, distinct
from porthole_mofa.sources import Outline, Tables
from porthole_mofa.symbols import aliases, bare_names


class Columns(Mapping[str, Column]):
    """The metadata. A column is read when it is first asked for."""

    def __init__(self, model: Model, record: Record, options: Tables) -> None:
        self._names, self._cells = options.wanted(list(record.metadata)), record.metadata
        self._samples, self._options = id_forms([*model.samples, *record.held_out]), options
        self._stored, self._held_out = model.metadata, len(record.held_out)
        self._read = cache(self._make)

    @cached_property
    def patients(self) -> Codes | None:
        """Each sample's patient, if some gave several, whatever `--columns` or `--metadata` say."""
        if found := find_patients(self._cells):
            return found[1]
        if found := find_patients(self._stored):
            return np.append(found[1], found[1].max() + 1 + np.arange(self._held_out))
        return None

    def _make(self, name: str) -> Column:
        if name not in self._names:
            raise KeyError(name)
        column = make_column(name, self._cells[name], self._samples, self._options)
        return replace(column, patients=self.patients)

    def __getitem__(self, name: str) -> Column:
        return self._read(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


@dataclass
class Cohort:
    """Rows are the model's training patients, then the held-out ones."""

    model: Model
    record: Record
    options: Tables
    measurements: Callable[[str], Measurements | None]  # of a view, if they are at hand
    notes: list[str] = field(default_factory=list)
    gene_sets: dict[tuple[str, str], Any] = field(default_factory=dict)  # enrichment's cache

    def __post_init__(self) -> None:
        self.samples = [*self.model.samples, *self.record.held_out]
        self.scores: Matrix = np.vstack([self.model.scores, self.record.held_out_scores])
        self.columns = Columns(self.model, self.record, self.options)
        self.label_name: str | None = self.record.settings.get("label")
        self.bare_names = cache(lambda view: bare_names(self.model.features[view], view))
        if self.label_name:
            check_label(self.columns[self.label_name])

    @property
    def outline(self) -> Outline:
        return Outline(self.model.views, self.model.factors, self.label_name)

    @property
    def train(self) -> slice:
        return slice(len(self.model.samples))

    @property
    def test(self) -> slice:
        if not self.record.held_out:
            raise MofaError(
                "This needs held-out patients, and the model has none. For a model of one group, "
                "restart with --view NAME=FILE and --metadata FILE, naming tables that hold "
                "further patients. Or make a model with a test set by `porthole-mofa fit`."
            )
        return slice(len(self.model.samples), None)

    @cached_property
    def group_codes(self) -> Codes:
        held_out = self.record.held_out_groups or [0] * len(self.record.held_out)
        return np.append(self.model.group_codes, held_out).astype(np.intp)

    @cached_property
    def label(self) -> Column:
        if self.label_name is None:
            usable = [name for name, column in self.columns.items() if len(column.counts()) > 1]
            raise MofaError(
                "This needs a label for each patient. Restart the server with --metadata FILE "
                "--label COLUMN"
                + (f", or --label alone for: {listing(usable)}." if usable else ".")
            )
        return replace(self.columns[self.label_name], kind="categorical")

    def require_metadata(self) -> None:
        if not self.columns:
            raise MofaError("The model has no metadata. Restart the server with --metadata FILE.")

    def column(self, name: str | None) -> Column:
        """A metadata column that may be analysed; by default the label."""
        if not name:
            return self.label
        self.require_metadata()
        name = choose("metadata column", name, list(self.columns))
        if (
            column := self.label if name == self.label_name else self.columns[name]
        ).kind == "identifier":
            raise MofaError(f"Column {column.name!r} identifies patients, so it is not reported.")
        return column

    def why_centred(self, column: Column) -> str | None:
        """Why the factors cannot differ by this column, if it is fixed within each group."""
        values = (column.numbers if column.kind == "numeric" else column.codes)[self.train]
        if len(self.model.groups) == 1 or not is_constant_within(values, self.model.group_codes):
            return None
        return (
            f"This test cannot show a link to {column.name!r}, which has one value in each of the "
            "model's groups. MOFA centres every group before the fit, so the factors' means are "
            "equal by construction. factor_view_r2 shows how much a factor explains in each group."
        )

    def refuse_centred(self, column: Column) -> None:
        if reason := self.why_centred(column):
            raise MofaError(reason)

    @property
    def train_patients(self) -> Codes | None:
        return None if self.columns.patients is None else self.columns.patients[self.train]

    @cached_property
    def shown_groups(self) -> dict[str, int]:
        """The position of each of the model's groups that may be reported."""
        names = list(self.model.groups)
        shown = reportable([names[at] for at in self.model.group_codes], self.train_patients)
        return {name: at for at, name in enumerate(names) if name in shown}

    @cached_property
    def sizes(self) -> dict[str, dict[str, int]]:
        """Each view's patients and features, before any were held out or left out of the fit."""
        known = self.record.settings.get("views", {})
        return {
            view: {key: known[view][key] for key in ("patients", "features")}
            if view in known
            else {"patients": self.model.count_measured(view), "features": len(names)}
            for view, names in self.model.features.items()
        }

    @cached_property
    def features(self) -> dict[str, list[str]]:
        return {view: distinct(names) for view, names in self.model.features.items()}

    @cached_property
    def feature_rows(self) -> dict[str, dict[str, list[int]]]:
        """Each view's rows, under every lower-case name that a feature may be asked for by."""
        index: dict[str, dict[str, list[int]]] = {view: {} for view in self.features}
        for view, names in self.features.items():
            for row, bare in enumerate(self.bare_names(view)):
                own = {names[row].casefold(), self.model.features[view][row].casefold()}
                for alias in own | aliases(bare):
                    index[view].setdefault(alias, []).append(row)
        return index

    def _over_groups(self, r2: Matrix) -> Matrix:
        """The mean over the groups that have a value and may be reported."""
        r2 = r2[list(self.shown_groups.values())] if self.shown_groups else r2
        with np.errstate(invalid="ignore"):
            return np.asarray(np.nansum(r2, axis=0) / np.isfinite(r2).sum(axis=0))

    @cached_property
    def r2(self) -> Matrix:
        """Views x factors."""
        return self._over_groups(self.model.r2)

    @cached_property
    def r2_total(self) -> Matrix:
        return self._over_groups(self.model.r2_total)

    @cached_property
    def summed_r2(self) -> Matrix:
        return np.where(np.isnan(self.r2).all(axis=0), np.nan, np.nansum(self.r2, axis=0))

    @cached_property
    def active(self) -> list[int]:
        return [at for at, total in enumerate(self.summed_r2) if total >= ACTIVE_R2]

    @property
    def analysed(self) -> list[int]:
        """The active factors, or all of them where R2 singles out none."""
        return self.active or list(range(len(self.model.factors)))


def is_constant_within(values: Matrix, codes: Codes) -> bool:
    """Whether the samples of each code have one value, apart from missing ones."""
    known = np.isfinite(values)
    last = np.zeros(codes.max(initial=0) + 1)
    last[codes[known]] = values[known]
    return bool((last[codes[known]] == values[known]).all())
