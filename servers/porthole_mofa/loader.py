"""Opens a model file, and joins to it whatever tables the options name.

Another program's model of the packed patients gets their metadata by id, and the held-out patients
too if the packed views give back its R2.
"""

from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from porthole_mofa.cohort import Cohort
from porthole_mofa.errors import MofaError, choose
from porthole_mofa.model import HELD_OUT_DATA, Measurements, Model, Record, explained
from porthole_mofa.projection import aligned, project
from porthole_mofa.sources import PACKED_TABLES, Outline, Tables, recorded_settings, split_part
from porthole_mofa.tables.metadata import Metadata, metadata_cells, read_metadata
from porthole_mofa.tables.names import read_feature_names

if TYPE_CHECKING:
    import pandas as pd


@cache
def _packed_metadata() -> Metadata:
    return read_metadata(PACKED_TABLES / "samples.csv", Tables())[0]


def load_cohort(path: Path, tables: Tables) -> Cohort:
    return Loader(path, tables).cohort


class Loader:
    """Reads the model and the metadata at once. Views, and pandas, wait until they are needed."""

    def __init__(self, path: Path, tables: Tables) -> None:
        self.model = model = Model(path)
        stored = Record.read(model.path)
        self._stored = stored or Record({}, [], np.empty((0, len(model.factors))), model.metadata)
        settings = self._stored.settings
        decimal = tables.decimal or settings.get("decimal")
        missing = tables.missing or settings.get("missing", [])
        self.tables = replace(tables, decimal=decimal, missing=missing)
        self._is_as_fitted = tables.metadata is None and not tables.label and not tables.missing
        # A fit without "findings" chose its classifier's factors by the R2 of pseudo-data.
        self._is_as_fitted &= "findings" in settings or not model.pseudo_r2
        self._is_bare_packed = not stored and not tables.views and self._has_packed_patients()
        if tables.views and tables.metadata and len(model.groups) > 1:
            raise MofaError(
                "--view with --metadata needs a model of one group: each group is centred on its "
                "own. `porthole-mofa project --in-group NAME` places new samples in one."
            )
        for view in tables.views.values():
            if not (file := split_part(view)[0]).is_file():
                raise MofaError(f"{file} does not exist.")

    @property
    def outline(self) -> Outline:
        """What the tools are listed with. Making it checks the metadata and the label."""
        record = self._with_metadata(self._stored)
        if not self.tables.views:  # With views, further patients will count for the label.
            Cohort(self.model, record, self.tables, lambda _: None)
        columns = self.tables.wanted(list(record.metadata))
        return Outline(self.model.views, self.model.factors, record.settings["label"], columns)

    @cached_property
    def cohort(self) -> Cohort:
        record, notes = self._stored, []
        if self._is_bare_packed:
            notes.append("Its patients are in the packed cohort, which supplies their metadata.")
        if self._is_bare_packed and self._views:
            notes.append("This model was fitted on the packed cohort, so its views are used.")
            record = self._with_held_out(recorded_settings()["projection"])
        elif self.tables.views and self._views and self.tables.metadata:
            record = self._with_held_out(record.settings.get("projection", "joint"))
        samples = [*self.model.samples, *record.held_out]
        if self._listed and (absent := sum(sample not in self._listed for sample in samples)):
            notes.append(f"{absent} of {len(samples)} patients are not in the metadata file.")
        measurements = cache(lambda view: self._measurements(view, record.held_out))
        return Cohort(self.model, self._with_metadata(record), self.tables, measurements, notes)

    def _has_packed_patients(self) -> bool:
        if len(self.model.groups) > 1 or {*self.model.views} - {*recorded_settings()["views"]}:
            return False
        return {*self.model.samples} <= {*_packed_metadata()}

    def _has_packed_hashes(self) -> bool:
        own, packed = (
            {(view, about.get("sha256")) for view, about in settings.get("views", {}).items()}
            for settings in (self._stored.settings, recorded_settings())
        )
        return bool(own) and own <= packed

    @cached_property
    def _listed(self) -> Metadata | None:
        """The metadata that takes the place of what the model stores."""
        if self.tables.metadata:
            known = [*self.model.samples, *self._stored.held_out]
            return read_metadata(self.tables.metadata, self.tables, known)[0]
        return _packed_metadata() if self._is_bare_packed else None

    def _with_metadata(self, record: Record) -> Record:
        """The record with the metadata and the label that the options call for."""
        tables, cells, label = self.tables, record.metadata, record.settings.get("label")
        if self._listed:
            cells = metadata_cells(self._listed, [*self.model.samples, *record.held_out])
        if self._is_bare_packed:
            label = recorded_settings()["label"]
            cells = cells if tables.metadata else {**record.metadata, **cells}
        if tables.label and not cells:
            raise MofaError("--label needs --metadata FILE, as the model holds no metadata.")
        if tables.label:
            label = choose("metadata column", tables.label, list(cells))
        label = label if label in tables.wanted(list(cells)) else None
        return replace(
            record,
            settings=record.settings | {"label": label},
            metadata=cells,
            classifier=record.classifier if self._is_as_fitted else {},
            feature_names=self._stored.feature_names | self._feature_names,
        )

    @cached_property
    def _feature_names(self) -> dict[str, str]:
        features = [name for names in self.model.features.values() for name in names]
        return read_feature_names(self.tables.feature_names, features)

    @cached_property
    def _views(self) -> dict[str, "pd.DataFrame"]:
        """The tables that the options name, or the packed ones if the model was fitted on them."""
        from porthole_mofa.tables.views import ViewFiles

        tables, known = self.tables, [*self.model.samples, *self._stored.held_out]
        if not tables.views:
            tables = Tables({view: PACKED_TABLES / f"{view}.csv.gz" for view in self.model.views})
        known += self._listed or ()
        known = list(_packed_metadata() if self._is_bare_packed else dict.fromkeys(known))
        views = ViewFiles(tables).read_as_fitted(self.model, self._stored, known)
        return views if not self._is_bare_packed or self._gives_back_r2(views) else {}

    def _gives_back_r2(self, views: dict[str, "pd.DataFrame"]) -> bool:
        """Whether the model was fitted on these tables, with its views scaled or not."""
        model = self.model
        for at, (view, table) in enumerate(views.items()):
            try:
                data = aligned(model, view, table, model.samples)
            except MofaError:
                return False
            data = data - data.mean(axis=0)
            weights = model.weights[view]
            found = (explained(y, model.scores, weights) for y in (data, data / data.std()))
            if not any(np.allclose(r2[:-1], model.r2[0, at], atol=0.01) for r2 in found):
                return False
        return True

    def _with_held_out(self, method: str) -> Record:
        """The record, with every patient of the views who is not in the model held out."""
        model, views = self.model, self._views
        for view, table in views.items():
            if table.index.isin(model.samples).sum() <= len(model.factors) + 1:
                raise MofaError(f"The table of view {view!r} must also hold the training patients.")
        held_out = sorted({s for table in views.values() for s in table.index} - {*model.samples})
        train, new = (
            {view: aligned(model, view, table, samples) for view, table in views.items()}
            for samples in (model.samples, held_out)
        )
        about = dict(self._stored.settings.get("views", {}))
        for view, table in views.items():
            about[view] = about.get(view, {}) | {"patients": len(table), "features": table.shape[1]}
        settings = self._stored.settings | {"views": about, "projection": method}
        scores = project(model, train, new, np.zeros(len(held_out), dtype=np.intp), method)
        own = {name: [*cells, *[""] * len(held_out)] for name, cells in model.metadata.items()}
        return Record(settings, held_out, scores, own, [], {}, self._stored.set_correlations)

    def _measurements(self, view: str, held_out: list[str]) -> Measurements | None:
        model, about = self.model, self._stored.settings.get("views", {}).get(view, {})
        is_given = (self.tables.views or self._is_bare_packed) and view in self._views
        if not is_given and (found := model.read_measurements(view, about.get("scale"))):
            with model.reopened() as file:
                stored = file.get(f"{HELD_OUT_DATA}/{view}", [])[:]
            rows = dict(zip(self._stored.held_out, stored, strict=False))
            unknown = np.full(found.values.shape[1], np.nan)
            later = [rows.get(sample, unknown) for sample in held_out]
            return found._replace(values=np.vstack([found.values, *later]))
        if not is_given and (self.tables.views or not self._has_packed_hashes()):
            return None
        return Measurements(aligned(model, view, self._views[view], [*model.samples, *held_out]))
