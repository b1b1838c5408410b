"""Reads AnnData (.h5ad) and MuData (.h5mu) files.

This follows their published layout with h5py: the anndata package would hold pandas back.
"""

from pathlib import Path
from typing import Any

import numpy as np

from porthole_mofa.errors import MofaError, choose, listing, say
from porthole_mofa.model import Matrix, opened, texts
from porthole_mofa.sources import split_part

SUFFIXES = (".h5ad", ".h5mu")
MOST_CELLS = 200_000_000  # 1.6 GB as a dense table
_KIND = "AnnData or MuData, as written since 2019"

Modality = tuple[Matrix, list[str], list[str]]  # the values, their samples and their features


def is_anndata(path: Path) -> bool:
    return split_part(path)[0].suffix.lower() in SUFFIXES


def read_modalities(path: Path, wanted: str) -> dict[str, Modality]:
    """The modality of that name, or else all. A path such as `cells.h5ad#counts` picks a layer."""
    with opened(split_part(path)[0], _KIND) as file:
        groups = _modalities(file) or {wanted: file}
        names = [wanted] if wanted in groups else list(groups)
        return {name: _modality(path, groups[name]) for name in names}


def read_observations(path: Path) -> list[list[str]]:
    """The samples' annotations, of the whole file and of each modality, under a header."""
    with opened(split_part(path)[0], _KIND) as file:
        samples, modalities = _index(file["obs"]), _modalities(file)
        columns: dict[str, dict[str, str]] = {}
        for view, group in {"": file, **modalities}.items():
            table, ids = group["obs"], _index(group["obs"])
            for name in table.attrs["column-order"]:
                if name.partition(":")[0] in modalities:
                    continue  # MuData's copy of a modality's column
                cells = dict(zip(ids, _cells(table, name), strict=True))
                earlier = columns.get(name, {})
                if any(earlier.get(sample, cell) != cell for sample, cell in cells.items()):
                    name, earlier = f"{view}:{name}", {}
                columns[name] = earlier | cells
    rows = ([sample, *(cells.get(sample, "") for cells in columns.values())] for sample in samples)
    return [["", *columns], *rows]


def _modalities(file: Any) -> dict[str, Any]:
    group = file.get("mod", {})
    return {name: group[name] for name in group and group.attrs.get("mod-order", list(group))}


def _modality(path: Path, group: Any) -> Modality:
    samples, features = _index(group["obs"]), _index(group["var"])
    layers = {name: f"layers/{name}" for name in group.get("layers", ())}
    if layer := split_part(path)[1]:
        stored = group[layers[choose("layer", layer, list(layers))]]
    elif "X" in group:
        stored = group["X"]
    else:
        raise MofaError(f"{path} has no X. Add a layer's name after a #: {listing(layers)}.")
    kept = np.arange(len(features))
    if len(samples) * len(kept) > MOST_CELLS and "highly_variable" in group["var"]:
        kept = np.flatnonzero(np.array(_cells(group["var"], "highly_variable")) == "True")
        say(f"{path}: left out {len(features) - len(kept)} features that are not highly_variable.")
    if len(samples) * len(kept) > MOST_CELLS:
        raise MofaError(
            f"{path} has {len(samples)} x {len(kept)} values, and at most {MOST_CELLS:,} are read. "
            "Mark fewer features as highly_variable, or save a part."
        )
    if kind := {"csr_matrix": "csr", "csc_matrix": "csc"}.get(stored.attrs.get("encoding-type")):
        from scipy import sparse

        parts = tuple(stored[name][()] for name in ("data", "indices", "indptr"))
        matrix = getattr(sparse, f"{kind}_array")(parts, shape=(len(samples), len(features)))
        matrix.check_format()
        values = matrix[:, kept].toarray()
    else:
        values = np.reshape(stored, (len(samples), len(features)))[:, kept]
    if np.isinf(values).any():
        raise MofaError(f"{path} holds infinite values. Store a missing value as NaN.")
    return values.astype(float), samples, [features[at] for at in kept]


def _index(table: Any) -> list[str]:
    return _cells(table, table.attrs["_index"])


def _cells(table: Any, name: str) -> list[str]:
    """A column as text, with "" for a missing value."""
    column = table[name]
    if "categories" in column.attrs:  # before anndata 0.8
        levels = [*texts(table.file[column.attrs["categories"]]), ""]
        return [levels[code] for code in column[()].tolist()]
    if column.attrs.get("encoding-type") == "categorical":
        levels = [*_cells(column, "categories"), ""]
        return [levels[code] for code in column["codes"][()].tolist()]
    if column.attrs.get("encoding-type", "").startswith("nullable"):
        cells = zip(texts(column["values"]), column["mask"][()].tolist(), strict=True)
        return ["" if is_masked else cell for cell, is_masked in cells]
    return texts(column)
