"""A model joined with its patients' metadata and its held-out patients."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from porthole_mofa.answers import ACTIVE_R2, MIN_GROUP
from porthole_mofa.columns import Column
from porthole_mofa.errors import MofaError, choose, listing
from porthole_mofa.model import Matrix, Model, distinct
from porthole_mofa.sources import Outline
from porthole_mofa.symbols import aliases

if TYPE_CHECKING:
    from porthole_mofa.classifier import Evaluation


@dataclass
class Cohort:
    """Rows are the model's training patients, then the held-out ones."""

    model: Model
    scores: Matrix
    columns: dict[str, Column]
    label_name: str | None
    sizes: dict[str, dict[str, int]]
    notes: list[str]

    @property
    def outline(self) -> Outline:
        return Outline(self.model.views, self.model.factors, self.label_name)

    @property
    def train(self) -> slice:
        return slice(len(self.model.samples))

    @property
    def test(self) -> slice:
        if len(self.scores) == len(self.model.samples):
            raise MofaError(
                "This needs held-out patients, and the model has none. For a model of one group, "
                "restart with --view NAME=FILE and --metadata FILE, naming tables that hold "
                "further patients. Or make a model with a test set by `porthole-mofa fit`."
            )
        return slice(len(self.model.samples), None)

    @property
    def label(self) -> Column:
        if self.label_name is None:
            usable = [name for name, column in self.columns.items() if len(column.counts()) > 1]
            raise MofaError(
                "This needs a label for each patient. Restart the server with --metadata FILE "
                "--label COLUMN"
                + (f", or --label alone for: {listing(usable)}." if usable else ".")
            )
        return self.columns[self.label_name]

    def require_metadata(self) -> None:
        if not self.columns:
            raise MofaError("The model has no metadata. Restart the server with --metadata FILE.")

    def column(self, name: str | None) -> Column:
        """A metadata column that may be analysed; by default the label."""
        if not name:
            return self.label
        self.require_metadata()
        column = self.columns[choose("metadata column", name, list(self.columns))]
        if column.kind == "identifier":
            raise MofaError(f"Column {column.name!r} identifies patients, so it is not reported.")
        return column

    @cached_property
    def features(self) -> dict[str, list[str]]:
        return {view: distinct(names) for view, names in self.model.features.items()}

    @cached_property
    def feature_rows(self) -> dict[str, dict[str, list[int]]]:
        """Each view's rows, under every lower-case name that a feature may be asked for by."""
        index: dict[str, dict[str, list[int]]] = {view: {} for view in self.features}
        for view, names in self.features.items():
            for row, name in enumerate(names):
                for alias in aliases(name, view):
                    index[view].setdefault(alias, []).append(row)
        return index

    @cached_property
    def r2(self) -> Matrix:
        """Views x factors: the mean over the groups that have a value and may be reported."""
        large = np.array(list(self.model.groups.values())) >= MIN_GROUP
        r2 = self.model.r2[large] if large.any() else self.model.r2
        return np.asarray(np.ma.masked_invalid(r2).mean(axis=0).filled(np.nan))

    @cached_property
    def summed_r2(self) -> Matrix:
        return np.asarray(np.ma.masked_invalid(self.r2).sum(axis=0).filled(np.nan))

    @cached_property
    def active(self) -> list[int]:
        return [at for at, total in enumerate(self.summed_r2) if total >= ACTIVE_R2]

    @property
    def analysed(self) -> list[int]:
        """The active factors, or all of them where R2 singles out none."""
        return self.active or list(range(len(self.model.factors)))

    @cached_property
    def evaluation(self) -> "Evaluation":
        from porthole_mofa.classifier import evaluate

        return evaluate(self)
