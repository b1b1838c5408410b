"""Reads one view's table: samples in rows or in columns, matched to the metadata by id."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from porthole_mofa.errors import MofaError, listing, say
from porthole_mofa.model import Matrix
from porthole_mofa.sources import Tables
from porthole_mofa.tables.cells import decimal_mark, is_missing, is_text, match_ids, number
from porthole_mofa.tables.metadata import (
    counts_rows,
    id_headings,
    is_row_numbers,
    nothing_shared,
    refuse_repeats,
)
from porthole_mofa.tables.sheets import LOOKAHEAD, Row, Sheet

TOTALS = {"total", "totals", "grand total", "sum"}
EXCEL_DATE = re.compile(
    r"(?i)\d\d?[-. ]+(mar|mrz|sep|oct|okt|dec|dez)[a-z]*|(mar|sep|oct|dec)-\d\d?"
    r"|\d\d?[./]\d\d?[./]\d{4}|\d{4}-\d\d-\d\d( 00:00:00)?"
)


def read_view(path: Path, options: Tables, known: list[str]) -> pd.DataFrame:
    """Samples x features, for the `known` samples that the file has."""
    sheet = Sheet(path)
    names, header, texts = _axes(sheet, known)
    in_rows, in_columns = match_ids(names, known), match_ids(header, known)
    fewer, more = sorted((len(in_rows), len(in_columns)))
    if not options.samples_in and fewer > more / 4:
        raise MofaError(
            f"{path} has sample ids both in its header and in its first column. "
            "Say where the samples are, with --samples-in rows or --samples-in columns."
        )
    by_row = options.samples_in == "rows" if options.samples_in else len(in_rows) == more
    samples = in_rows if by_row else in_columns
    if not samples:
        raise nothing_shared(path, [*names[:2], *filter(None, header)], known)

    sample_axis, feature_axis = (names, header) if by_row else (header, names)
    features = {
        at: name
        for at, name in enumerate(feature_axis)
        if name and name.casefold() not in TOTALS and not (by_row and at in texts)
    }
    if by_row:
        places, values = _numbers(sheet, samples, list(features), options.decimal)
    else:
        places = [sheet.place(sheet.header_line, at) for at in samples]
        values = _numbers(sheet, features, list(samples), options.decimal)[1].T
    refuse_repeats(zip(samples.values(), places, strict=True))

    remarks = {
        "left out, as the metadata lacks them": [
            name for at, name in enumerate(sample_axis) if name and at not in samples
        ],
        "left out, as totals, text or unnamed": [
            name or "(no name)"
            for at, name in enumerate(feature_axis)
            if at not in features and (name or not by_row)
        ],
        "duplicate feature names, kept apart by position": [
            name for name, count in Counter(features.values()).items() if count > 1
        ],
        "Excel may have turned gene names into dates": list(
            filter(EXCEL_DATE.fullmatch, feature_axis)
        ),
    }
    for what, found in remarks.items():
        if found:  # These name samples, so they go to standard error and never into a result.
            say(f"{path}: {what}: {listing(found, 5)}.")
    observed = ~np.isnan(values)
    if not observed.any():
        raise MofaError(f"{path} holds no numbers for these samples.")
    frame = pd.DataFrame(values, list(samples.values()), list(features.values()), copy=False)
    return frame.iloc[np.flatnonzero(observed.any(axis=1)), np.flatnonzero(observed.any(axis=0))]


def _axes(sheet: Sheet, known: list[str]) -> tuple[list[str], list[str], set[int]]:
    """The rows' names, the columns' names, and the columns that hold text and no number."""
    head = [[cell.strip() for cell in row.cells] for row in islice(sheet.rows(), LOOKAHEAD)]
    if not head:
        raise MofaError(f"{sheet.path} has a header, but no rows.")
    texts = {
        at
        for at, cells in enumerate(zip(*head, strict=True))
        if all(is_text(cell) or is_missing(cell) for cell in cells) and any(map(is_text, cells))
    }
    start = _name_column(sheet, head, sorted(texts), known)
    names = []
    for _, cells in sheet.rows():
        names.append(cells[start].strip())
        texts = {at for at in texts if is_text(cells[at]) or is_missing(cells[at])}
    unnamed = {start, 0} if is_row_numbers(sheet.header[0], [row[0] for row in head]) else {start}
    return names, ["" if at in unnamed else name for at, name in enumerate(sheet.header)], texts


def _name_column(sheet: Sheet, head: list[list[str]], texts: list[int], known: list[str]) -> int:
    """The column that names the rows: the first, unless the samples' ids say otherwise."""
    samples = match_ids(sheet.header, known)
    if len(samples) > len(sheet.header) / 2 and 0 in samples:
        if not (spare := [at for at in texts if at not in samples]):
            raise MofaError(f"{sheet.path} starts with a sample, not a column of feature names.")
        return spare[0]
    # Row numbers match numeric ids by accident, so every other candidate comes before them.
    for at in [*id_headings(sheet.header), *texts]:
        if match_ids([cells[at] for cells in head], known):
            return at
    first, second = ([cells[at] for cells in head] for at in (0, 1))
    if is_row_numbers(sheet.header[0], first) and 1 not in samples:
        holds_ids = len(set(match_ids(second, known).values())) > 0.9 * len(head)
        return int(holds_ids or (1 in texts and counts_rows(first)))
    return 0


def _numbers(
    sheet: Sheet, wanted: dict[int, str], columns: list[int], decimal: str | None
) -> tuple[list[str], Matrix]:
    """The places and values of the wanted rows. One row at a time is held as text."""

    def rows() -> Iterator[Row]:
        for at, (line, cells) in enumerate(sheet.rows()):
            if at in wanted:
                yield Row(line, [cells[column] for column in columns])

    marked = (
        (sheet.place(line, column), cell)
        for line, cells in rows()
        for column, cell in zip(columns, cells, strict=True)
        if "." in cell or "," in cell
    )
    # A worksheet's numbers arrive with a point, whatever the locale shows.
    decimal = (sheet.separator and decimal) or decimal_mark(marked, sheet.separator)
    places, values = [], np.empty((len(wanted), len(columns)))
    for at, (line, cells) in enumerate(rows()):
        places.append(sheet.place(line))
        values[at] = [_quick(cell) for cell in cells] if decimal == "." else np.inf
        for odd in np.flatnonzero(~np.isfinite(values[at])):
            if (value := number(cells[odd], decimal)) is None:
                raise MofaError(
                    f"{sheet.place(line, columns[odd])} is not a number with the decimal mark "
                    f"{decimal!r}. Leave a missing value empty, or write NA.",
                    f"The cell is {cells[odd][:60]!r}, under {sheet.header[columns[odd]][:60]!r}.",
                )
            values[at, odd] = value
    return places, values


def _quick(cell: str) -> float:
    """A plain number's value. Anything else is infinite, and so gets a closer look."""
    try:
        return np.inf if "_" in cell else float(cell)
    except ValueError:
        return np.inf
