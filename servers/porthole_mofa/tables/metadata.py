"""Reads the metadata table, whose sample ids decide who is in the cohort."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from porthole_mofa.errors import MofaError, choose, listing
from porthole_mofa.model import distinct
from porthole_mofa.sources import Tables
from porthole_mofa.tables.cells import is_text, match_ids
from porthole_mofa.tables.sheets import Sheet

Metadata = dict[str, dict[str, str]]  # each sample's cells, by column

# What pandas, R and readr call the row names that they write in front of a table.
_INDEX_HEADINGS = {"", "x", "...1", "unnamed: 0", "index", "#"}
# Best first: a patient can have several samples.
_ID_HEADINGS = (
    r"sample[\W_]?(id|name)?",
    r"(patient|subject|participant|donor|case)[\W_]?(id|no|number)|patient|subject|p?id",
    r".*[\W_]id",
)


def read_metadata(path: Path, options: Tables, known: list[str] | None = None) -> Metadata:
    """Every cell as text. Samples that are among the `known` ones take that spelling."""
    sheet = Sheet(path)
    rows = list(sheet.rows())
    grid = [sheet.header, *([cell.strip() for cell in row.cells] for row in rows)]
    places = [sheet.place(row.line) for row in rows]
    label = (options.label or "").casefold()
    across, down = (
        {cell.casefold() for cell in cells} for cells in (grid[0], next(zip(*grid, strict=True)))
    )
    if label and label not in across and label in down:
        grid = [list(column) for column in zip(*grid, strict=True)]
        places = [sheet.place(sheet.header_line, at) for at in range(1, len(grid))]
    header, *body = grid
    if not body:
        raise MofaError(f"{path} has a header, but no samples.")
    column = _id_column(path, header, list(zip(*body, strict=True)), options, known)
    ids = [cells[column] for cells in body]
    for place, sample, cells in zip(places, ids, body, strict=True):
        if not sample and sum(map(bool, cells)) > 1:
            raise MofaError(f"{place} has no sample id in column {column + 1}.")
    named = {at: sample for at, sample in enumerate(ids) if sample}
    if known is not None:
        if not (matched := match_ids(ids, known)):
            raise nothing_shared(path, ids, known)
        named |= matched
    refuse_repeats((sample, places[at]) for at, sample in named.items())
    kept = {name: at for at, name in enumerate(distinct(header)) if header[at] and at != column}
    return {
        sample: {name: body[row][at] for name, at in kept.items()} for row, sample in named.items()
    }


def metadata_cells(metadata: Metadata, samples: list[str]) -> dict[str, list[str]]:
    """Each column's cells for these samples, with "" for a sample that the metadata lacks."""
    return {
        name: [metadata[sample][name] if sample in metadata else "" for sample in samples]
        for name in next(iter(metadata.values()), {})
    }


def _id_column(
    path: Path,
    header: list[str],
    columns: list[tuple[str, ...]],
    options: Tables,
    known: list[str] | None,
) -> int:
    if options.id_column is not None:
        return header.index(choose("metadata column", options.id_column, header))
    named = id_headings(header)
    numbered = is_row_numbers(header[0], columns[0])
    is_unique = [len(set(cells)) == len(cells) for cells in columns]
    second_could_be_ids = is_unique[1] and all(map(str.isdecimal, columns[1]))
    if numbered and counts_rows(columns[0]) and second_could_be_ids and not named:
        raise MofaError(
            f"{path}: the first column may be row numbers, and the second the sample ids. "
            f"Say which holds the ids, with --id-column {header[0]!r} or --id-column {header[1]!r}."
        )
    if known is not None:
        matches = [len(set(match_ids(list(cells), known).values())) for cells in columns]
        # Row numbers match numeric ids by accident, and would pair the samples by position.
        if numbered and any(matches[at] for at in named):
            matches[0] = 0
        if max(matches):
            return max([*named, *range(len(header))], key=matches.__getitem__)
    for at in named:
        if re.fullmatch(_ID_HEADINGS[0], header[at], re.IGNORECASE):
            return at
        if (numbered and is_unique[at]) or not is_unique[0]:
            return at
    if is_unique[0] and not (numbered and counts_rows(columns[0])):
        return 0
    texts = (at for at, cells in enumerate(columns) if is_unique[at] and all(map(is_text, cells)))
    return next(texts, 0)


def id_headings(header: list[str]) -> list[int]:
    """The columns that are headed as ids are, likeliest first."""
    return [
        at
        for pattern in _ID_HEADINGS
        for at, name in enumerate(header)
        if re.fullmatch(pattern, name, re.IGNORECASE)
    ]


def is_row_numbers(heading: str, cells: Sequence[str]) -> bool:
    """They need not be in order: R and pandas keep them through sorting and filtering."""
    return heading.casefold() in _INDEX_HEADINGS and all(map(str.isdecimal, cells))


def counts_rows(cells: Sequence[str]) -> bool:
    return any(list(cells) == [str(at + first) for at in range(len(cells))] for first in (0, 1))


def refuse_repeats(samples: Iterable[tuple[str, str]]) -> None:
    first: dict[str, str] = {}
    for sample, place in samples:
        if first.setdefault(sample, place) != place:
            raise MofaError(
                f"{place}: duplicate sample id, first seen at {first[sample]}. Keep one of them.",
                f"The id is {sample!r}.",
            )


def nothing_shared(path: Path, names: list[str], known: list[str]) -> MofaError:
    return MofaError(
        f"{path} shares no samples with the rest of the cohort. "
        "--id-column picks the metadata's id column.",
        f"It has names such as {listing(map(repr, names[:4]))}; expected were ids such as "
        f"{listing(map(repr, known[:2]))}.",
    )
