"""Reads the metadata table, whose sample ids decide who is in the cohort."""

import re
from pathlib import Path

from porthole_mofa.errors import MofaError, choose
from porthole_mofa.model import distinct
from porthole_mofa.sources import Tables
from porthole_mofa.tables import ids
from porthole_mofa.tables.anndata import is_anndata, read_observations
from porthole_mofa.tables.cells import is_text
from porthole_mofa.tables.sheets import LOOKAHEAD, Grid, Worksheet

Metadata = dict[str, dict[str, str]]  # each sample's cells, by column


def read_metadata(
    path: Path, options: Tables, known: list[str] | None = None
) -> tuple[Metadata, str]:
    """Every cell as text, and the heading of the ids. `known` samples take that spelling."""
    (header, *body), places = _grid(path, options)
    if not body:
        raise MofaError(f"{path} has a header, but no samples.")
    if options.id_column is not None:
        column = header.index(choose("metadata column", options.id_column, header))
    else:
        column = 0 if is_anndata(path) else _id_column(path, header, body, known)
    names = [cells[column] for cells in body]
    for place, sample, cells in zip(places, names, body, strict=True):
        if not sample and sum(map(bool, cells)) > 1:
            raise MofaError(f"{place} has no sample id in column {column + 1}.")
    named = {at: sample for at, sample in enumerate(names) if sample}
    if known is not None:
        if not (matched := ids.match_ids(names, known)):
            raise ids.nothing_shared(path, names, known)
        named |= matched
    ids.refuse_repeats((sample, places[at]) for at, sample in named.items())
    kept = {name: at for at, name in enumerate(distinct(header)) if header[at] and at != column}
    found = {own: {name: body[row][at] for name, at in kept.items()} for row, own in named.items()}
    return found, header[column]


def metadata_cells(metadata: Metadata, samples: list[str]) -> dict[str, list[str]]:
    """Each column's cells for these samples, with "" for a sample that the metadata lacks."""
    names = list(next(iter(metadata.values()), {}))
    rows = [metadata.get(sample, {}) for sample in samples]
    return {name: [row.get(name, "") for row in rows] for name in names}


def _grid(path: Path, options: Tables) -> tuple[Grid, list[str]]:
    """The table with its samples in rows, and where in the file each of them is."""
    if is_anndata(path):
        grid = read_observations(path)
        return grid, [f"{path}, observation {at}" for at in range(1, len(grid))]
    sheet = Worksheet(path, about_samples=True)
    rows = list(sheet.rows())
    grid = [sheet.header, *(list(map(str.strip, row.cells)) for row in rows)]
    across, down = {cell.casefold() for cell in grid[0]}, {row[0].casefold() for row in grid}
    label = (options.label or "").casefold()
    if not sheet.is_geo and not (label and label not in across and label in down):
        return grid, [sheet.place(row.line) for row in rows]
    grid = [list(column) for column in zip(*grid, strict=True)]
    places = [sheet.place(sheet.header_line, at) for at in range(1, len(grid))]
    return _geo_fields(grid) if sheet.is_geo else grid, places


def _geo_fields(grid: Grid) -> Grid:
    """The accession, title, source and platform, and a column for each "name: value"."""
    samples = []
    for cells in grid[1:]:
        fields = {}
        for heading, cell in zip(grid[0], cells, strict=True):
            name = heading.removeprefix("!Sample_").removesuffix("_ch1")
            if name == "characteristics" and cell:
                key, colon, value = cell.partition(":")
                fields[key.strip() if colon else name] = value.strip() if colon else cell
            elif name in ("geo_accession", "title", "source_name", "platform_id"):
                fields["sample" if name == "geo_accession" else name] = cell
        samples.append(fields)
    names = list(dict.fromkeys(["sample", *(name for fields in samples for name in fields)]))
    return [names, *([fields.get(name, "") for name in names] for fields in samples)]


def _id_column(path: Path, header: list[str], body: Grid, known: list[str] | None) -> int:
    def is_unique(at: int) -> bool:
        return at < len(columns) and len(set(columns[at])) == len(columns[at])

    columns, named = list(zip(*body, strict=True)), ids.id_headings(header)
    numbered, is_counter = ids.is_row_numbers(header[0], columns[0]), ids.counts_rows(columns[0])
    is_next_numeric = is_unique(1) and all(map(str.isdecimal, columns[1]))
    if numbered and is_counter and not named and is_next_numeric:
        raise MofaError(
            f"{path}: the first column may be row numbers, and the second the sample ids. "
            f"Say which holds the ids, with --id-column {header[0]!r} or --id-column {header[1]!r}."
        )
    if known is not None:
        keys = set(map(ids.id_key, known))
        matches = [_count_matches(cells, keys) for cells in columns]
        # Row numbers match numeric ids by accident, and would pair the samples by position.
        if numbered and any(matches[at] for at in named):
            matches[0] = 0
        if max(matches):
            return max([*named, *range(len(header))], key=matches.__getitem__)
    for at in named:
        if re.fullmatch(ids.ID_HEADINGS[0], header[at], re.IGNORECASE):
            return at
        if ((numbered or (is_counter and 0 not in named)) and is_unique(at)) or not is_unique(0):
            return at
    if is_unique(0) and not (numbered and is_counter):
        return 0
    texts = (at for at, cells in enumerate(columns) if is_unique(at) and all(map(is_text, cells)))
    return next(texts, 0)


def _count_matches(cells: tuple[str, ...], keys: set[str]) -> int:
    head = cells[:LOOKAHEAD]
    # Measurements are most of a large table, and too slow to look up one by one.
    is_measured = any(re.fullmatch(r"-?\d+\.\d*[1-9]\d*", cell) for cell in head)
    return len(keys.intersection(map(ids.id_key, head if is_measured else set(cells))))
