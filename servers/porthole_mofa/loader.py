"""Opens a model file, and joins to it whatever tables the options name."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from porthole_mofa.cohort import Cohort
from porthole_mofa.columns import check_label, make_column
from porthole_mofa.errors import MofaError, choose
from porthole_mofa.model import Model, Record, read_model, read_record
from porthole_mofa.sources import (
    PACKED_MODEL,
    PACKED_TABLES,
    Outline,
    Tables,
    model_file,
    recorded_outline,
    recorded_settings,
)
from porthole_mofa.tables.metadata import metadata_cells, read_metadata
from porthole_mofa.tables.sheets import split_worksheet


def read_outline(path: Path, tables: Tables) -> Outline:
    """Check the model, the metadata and the label. Measurements and pandas are left for later."""
    file = model_file(path)
    model = read_model(file, scan_data=False)
    _check_views(model, tables)
    record = read_record(file)
    if record is None and not tables.views and (packed := _packed_tables(model)):
        record = _with_packed_labels(model, _own_record(model), packed)
    record = record or _own_record(model)
    if tables.views:  # The held-out patients are not known yet, and they count for the label.
        assert tables.metadata is not None
        listed = read_metadata(tables.metadata, tables, model.samples)
        names = list(dict.fromkeys([*record.metadata, *next(iter(listed.values()))]))
        return Outline(model.views, model.factors, _label(record, tables, names))
    return _cohort(model, record, tables, []).outline


def load_cohort(path: Path, tables: Tables) -> Cohort:
    file = model_file(path)
    model, notes = read_model(file), []
    tables = _check_views(model, tables)
    record = read_record(file)
    packed = None if record or tables.views else _packed_tables(model)
    record = record or _own_record(model)
    if tables.views or packed:
        from porthole_mofa import projection  # It imports pandas, which most models open without.

        views = projection.read_views(model, packed or tables)
        if not packed:
            record = projection.with_views(model, record, views)
        elif projection.gives_back_r2(model, views):
            notes.append("This model was fitted on the packed cohort, so its views are used.")
            record.settings["projection"] = recorded_settings(PACKED_MODEL)["projection"]
            record = projection.with_views(model, record, views)
    if packed:
        notes.append("Its patients are in the packed cohort, which supplies their metadata.")
        record = _with_packed_labels(model, record, packed)
    return _cohort(model, record, tables, notes)


def _cohort(model: Model, record: Record, tables: Tables, notes: list[str]) -> Cohort:
    samples, cells = [*model.samples, *record.held_out], record.metadata
    if tables.metadata:
        metadata = read_metadata(tables.metadata, tables, samples)
        cells = cells | metadata_cells(metadata, samples)
        if absent := sum(sample not in metadata for sample in samples):
            notes.append(f"{absent} of {len(samples)} patients are not in the metadata file.")
    ids, decimal = set(samples), tables.decimal or record.settings.get("decimal")
    columns = {name: make_column(name, cells[name], ids, decimal) for name in cells}
    if label := _label(record, tables, list(columns)):
        check_label(columns[label])
        columns[label] = replace(columns[label], kind="categorical")
    sizes = {
        view: {key: size[key] for key in ("patients", "features")}
        for view, size in record.settings["views"].items()
    }
    scores = np.vstack([model.scores, record.held_out_scores])
    return Cohort(model, scores, columns, label, sizes, notes)


def _label(record: Record, tables: Tables, columns: list[str]) -> str | None:
    if not tables.label:
        return record.settings.get("label")
    if not columns:
        raise MofaError("--label needs --metadata FILE, as the model holds no metadata.")
    return choose("metadata column", tables.label, columns)


def _check_views(model: Model, tables: Tables) -> Tables:
    """The same tables, with the views under the model's spelling of their names."""
    if tables.views and tables.metadata is None:
        raise MofaError("--view needs --metadata FILE, which lists the held-out patients.")
    if tables.views and len(model.groups) > 1:
        raise MofaError("--view needs a model of one group: each group is centred on its own.")
    for path in tables.views.values():
        if not split_worksheet(path)[0].is_file():
            raise MofaError(f"{path} does not exist.")
    views = {choose("view", name, model.views): path for name, path in tables.views.items()}
    return replace(tables, views=views)


def _own_record(model: Model) -> Record:
    """What a model from another program tells of itself."""
    sizes = {
        view: {"patients": model.measured.get(view, len(model.samples)), "features": len(names)}
        for view, names in model.features.items()
    }
    return Record({"views": sizes}, [], np.empty((0, len(model.factors))), model.metadata)


def _packed_tables(model: Model) -> Tables | None:
    """The packed tables, if the model's views and patients are all among them."""
    outline = recorded_outline(PACKED_MODEL)
    if not outline or len(model.groups) > 1 or {*model.views} - {*outline.views}:
        return None
    views = {view: PACKED_TABLES / f"{view}.csv.gz" for view in model.views}
    metadata = PACKED_TABLES / "samples.csv"
    if {*model.samples} - {*read_metadata(metadata, Tables())}:
        return None
    return Tables(views, metadata, outline.label)


def _with_packed_labels(model: Model, record: Record, packed: Tables) -> Record:
    assert packed.metadata is not None
    metadata = read_metadata(packed.metadata, packed)
    return replace(
        record,
        settings=record.settings | {"label": packed.label},
        metadata=metadata_cells(metadata, [*model.samples, *record.held_out]) | record.metadata,
    )
