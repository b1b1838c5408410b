"""What `fit` hands to Porthole: the cohort's ids, and the configuration that keeps them private."""

import csv
import re
from pathlib import Path

import tomlkit

from porthole_mofa.columns import id_forms, make_column
from porthole_mofa.errors import counted, say
from porthole_mofa.sources import PACKED_TABLES, Tables, split_part
from porthole_mofa.tables.cells import is_missing, is_text
from porthole_mofa.tables.metadata import Metadata, metadata_cells


def _tells_apart(cells: list[str]) -> bool:
    """Whether most samples have a code or a long number of their own, whatever the heading."""
    different = {cell for cell in cells if not is_missing(cell)}
    codes = [cell for cell in different if is_text(cell) or re.fullmatch(r"[\d ]{5,}", cell)]
    known = sum(not is_missing(cell) for cell in cells)
    return len(codes) == len(different) >= max(known / 2, 10)


def write_ids(path: Path, listed: Metadata, tables: Tables) -> list[str]:
    """List what identifies the cohort's patients, and return the columns, the samples' first."""
    samples = list(listed)
    found, ids = {"sample": samples}, id_forms(samples)
    for name, cells in metadata_cells(listed, samples).items():
        if make_column(name, cells, ids, tables).kind == "identifier" or _tells_apart(cells):
            found[name if name != "sample" else "sample 2"] = cells
    # Whole words are masked, so the initials AT would mask every AT. Porthole spares counts.
    kept = {
        name: ["" if is_missing(c) or re.fullmatch(r"[^\W\d]{1,2}", c) else c for c in cells]
        for name, cells in found.items()
    }
    for name, cells in kept.items():
        if short := sum(not is_missing(cell) for cell in found[name]) - sum(map(bool, cells)):
            say(f"Too short to be masked: {counted(short, 'value')} of {name!r}.")
    kept = {name: cells for name, cells in kept.items() if any(cells)}
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([list(kept), *zip(*kept.values(), strict=True)])
    return list(kept)


def configuration(
    out: Path, id_columns: list[str], tables: Tables, headings: dict[Path, list[str]]
) -> str:
    """The server's entry. The model's folder is private, and so are its source tables."""
    folder = out.resolve()
    name = re.sub(r"[^A-Za-z0-9]+", "-", folder.name).strip("-") or "cohort"
    command = ["porthole-mofa", "--model", str(folder), "--per-patient"]
    entry = {"command": command, "network": "sealed", "private": True, "read": [str(folder)]}
    # ids.csv has the ids. Porthole finds the metadata's again, for `tables` to count people by.
    private: dict[Path, dict[str, object]] = {folder: {"ids": id_columns}}
    for path in filter(None, [tables.metadata, *tables.views.values()]):
        file = split_part(path)[0]
        own = {} if path == tables.metadata else {"ids": sorted({*headings.get(file, [])})}
        private.setdefault(file.resolve(), {**own})
    entries = [
        {"path": str(path), **keys}
        for path, keys in private.items()
        if not path.is_relative_to(PACKED_TABLES)
    ]
    return tomlkit.dumps({"servers": {name: entry}, "private": entries}).strip()
