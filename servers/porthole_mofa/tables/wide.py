"""Reads a wide table: one view, with its samples in rows or in columns."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from porthole_mofa.errors import MofaError, listing, say
from porthole_mofa.model import Matrix
from porthole_mofa.sources import Tables
from porthole_mofa.tables import ids
from porthole_mofa.tables.cells import decimal_mark, is_missing, is_text, number
from porthole_mofa.tables.ids import TOOL_HEADINGS, is_row_numbers, match_ids, match_within
from porthole_mofa.tables.sheets import LOOKAHEAD, Grid, Row, Worksheet

TOTALS = {"total", "totals", "grand total", "sum"}
# What STAR, HTSeq, featureCounts, samtools and HUMAnN call the reads that they gave to no feature
TALLIES = re.compile(
    r"N_(unmapped|multimapping|noFeature|ambiguous)|Unassigned_\w+|\*|UNMAPPED|UNINTEGRATED"
    r"|(?i:X?_*(no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique))"
)
EXCEL_DATE = re.compile(
    r"(?i)\d\d?[-. ]+(mar|mrz|sep|oct|okt|dec|dez)[a-z]*|(mar|sep|oct|dec)-\d\d?"
    r"|\d\d?[./]\d\d?[./]\d{4}|\d{4}-\d\d-\d\d( 00:00:00)?"
)
FEATURE_HEADING = re.compile(
    r"(?i).*(gene|feature|protein|probe|symbol|transcript|metabolite|peptide|otu|id_ref).*"
)
MAXQUANT_FLAGS = ("reverse", "potential contaminant", "contaminant", "only identified by site")
_MAXQUANT_SAMPLE = re.compile(r"(?i)(LFQ[ .]intensity|Intensity|iBAQ|Reporter[ .]intensity)[ .].+")
_PLAIN = re.compile(r"-?\d+(\.\d+)?([eE][-+]?\d+)?")
FROM_TOOL = "from_tool"  # among a table's attrs: MaxQuant or featureCounts headed its samples
KINDS = "kinds"  # among a table's attrs: what each sample's longer name says beside its id
SHORTEST_COUNTER = 5  # rows; fewer can run 1, 2, 3 by chance


class Axes(NamedTuple):
    corner: str  # the heading of the column that names the rows
    rows: list[str]
    columns: list[str]  # "" for the column of names, and for row numbers
    texts: set[int]  # the columns that hold text and no number
    flagged: set[int]  # the rows that MaxQuant marks as decoys or contaminants


def read_wide(sheet: Worksheet, options: Tables, known: list[str]) -> tuple[pd.DataFrame, str]:
    """Samples x features, for the `known` samples, and the heading of their ids if it has one."""
    axes = read_axes(sheet, known)
    by_row, samples, is_within = _find_samples(sheet, axes, options, known)
    sample_axis, feature_axis = (axes.rows, axes.columns) if by_row else (axes.columns, axes.rows)
    unfit = axes.texts if by_row else axes.flagged
    named = ((at, name) for at, name in enumerate(feature_axis) if name and at not in unfit)
    features = {at: name for at, name in named if name.casefold() not in TOTALS}
    if by_row:
        places, values = read_numbers(sheet, samples, list(features), options.decimal)
    else:
        places = [sheet.place(sheet.header_line, at) for at in samples]
        values = read_numbers(sheet, features, list(samples), options.decimal)[1].T
    ids.refuse_repeats(zip(samples.values(), places, strict=True))
    if all(_MAXQUANT_SAMPLE.fullmatch(sample_axis[at]) for at in samples):
        zeros = values == 0
        say(f"{sheet.path}: {zeros.sum()} zeros are missing values, as MaxQuant means them.")
        values[zeros] = np.nan

    names = list(features.values())
    counters = _counters(values, list(samples))
    if by_row and 0 in features and axes.columns[1] == "" and _is_numbering(values[:, 0]):
        counters[0] = True  # It stands before the ids, and the rows were sorted or filtered since.
    longer = {sample: sample_axis[at] for at, sample in samples.items() if is_within}
    others = [name for at, name in enumerate(sample_axis) if name and at not in samples]
    unused = (n for at, n in enumerate(feature_axis) if at not in features and (n or not by_row))
    repeated = [name for name, count in Counter(names).items() if count > 1]
    dates = list(filter(EXCEL_DATE.fullmatch, feature_axis))
    remarks = {
        "matched by the id within their names": [f"{name} as {s}" for s, name in longer.items()],
        "left out, as they are not samples of the cohort": others,
        "left out, as totals, text, decoys or unnamed": [name or "(no name)" for name in unused],
        "left out, as it only counts the samples": [names[at] for at in counters.nonzero()[0]],
        "duplicate feature names, kept apart by position": repeated,
        "Excel may have turned gene names into dates": dates,
    }
    remark(sheet.path, remarks)
    table = pd.DataFrame(values, list(samples.values()), names, copy=False).iloc[:, ~counters]
    first = sample_axis[min(samples)]
    table.attrs[FROM_TOOL] = any(p.fullmatch(first) for p in (_MAXQUANT_SAMPLE, *TOOL_HEADINGS))
    table.attrs[KINDS] = {sample: ids.kind_of(name, sample) for sample, name in longer.items()}
    return table, axes.corner if by_row else ""


def remark(path: Path, remarks: dict[str, list[str]]) -> None:
    """Print what was left out or changed. It names samples, so it never goes into a result."""
    for what, found in remarks.items():
        if found:
            say(f"{path}: {what}: {listing(found, 5)}.")


def _counters(values: Matrix, positions: list[int]) -> np.ndarray:
    """Which features go up by one from each sample's place in the file to the next."""
    found = np.zeros(values.shape[1], dtype=bool)
    if len(values) >= SHORTEST_COUNTER:
        likely = np.flatnonzero(values[-1] - values[0] == positions[-1] - positions[0])
        found[likely] = (np.diff(values[:, likely].T) == np.diff(positions)).all(axis=1)
    return found


def _is_numbering(values: Matrix) -> bool:
    return len(set(values)) == len(values) >= SHORTEST_COUNTER and bool((values % 1 == 0).all())


def _find_samples(
    sheet: Worksheet, axes: Axes, options: Tables, known: list[str]
) -> tuple[bool, dict[int, str], bool]:
    """Whether they are in rows, the id at each position, and whether names only hold the ids."""
    in_rows, in_columns = match_ids(axes.rows, known), match_ids(axes.columns, known)
    # Sample 7 is not the row that is named 7 where the header has "LFQ intensity 7".
    if is_within := not in_columns and len(in_rows) <= len(axes.rows) / 2:
        affix = sheet.part if sheet.separator else ""
        names = ["" if at in axes.texts else name for at, name in enumerate(axes.columns)]
        in_columns = match_within(sheet.path, names, known, affix)
        if not in_columns and not in_rows:
            in_rows = match_within(sheet.path, axes.rows, known, affix)
        else:
            is_within = len(in_columns) > len(in_rows)
    fewer, more = sorted((len(in_rows), len(in_columns)))
    if not options.samples_in and fewer > more / 4:
        raise MofaError(
            f"{sheet.path} has sample ids both in its header and in its first column. "
            "Say where the samples are, with --samples-in rows or --samples-in columns."
        )
    by_row = options.samples_in == "rows" if options.samples_in else len(in_rows) == more
    if not (samples := in_rows if by_row else in_columns):
        raise ids.nothing_shared(sheet.path, [*axes.rows[:2], *filter(None, axes.columns)], known)
    return by_row, samples, is_within


def read_axes(sheet: Worksheet, known: list[str]) -> Axes:
    header = sheet.header
    head = [[cell.strip() for cell in row.cells] for row in islice(sheet.rows(), LOOKAHEAD)]
    if not head:
        raise MofaError(f"{sheet.path} has a header, but no rows.")
    texts = {
        at
        for at, cells in enumerate(zip(*head, strict=True))
        if all(is_text(cell) or is_missing(cell) for cell in cells) and any(map(is_text, cells))
    }
    is_maxquant = any(map(_MAXQUANT_SAMPLE.fullmatch, header))
    own = [name.casefold().replace(".", " ") if is_maxquant else "" for name in header]
    flags = [at for at, name in enumerate(own) if name in MAXQUANT_FLAGS]
    genes = [at for at, name in enumerate(own) if name == "gene names"]
    if "protein ids" in own:
        start = own.index("protein ids")
    else:
        start = _name_column(sheet, head, sorted(texts), known)
    names, flagged = [], set()
    for row, (_, cells) in enumerate(sheet.rows()):
        gene = "".join(cells[at].partition(";")[0] for at in genes)
        names.append((gene or cells[start]).strip())
        texts = {at for at in texts if is_text(cells[at]) or is_missing(cells[at])}
        if any(cells[at].strip() == "+" for at in flags):
            flagged.add(row)
    unnamed = {start, 0} if is_row_numbers(header[0], [row[0] for row in head]) else {start}
    columns = ["" if at in unnamed else name for at, name in enumerate(header)]
    return Axes(header[start], names, columns, texts, flagged)


def _name_column(sheet: Worksheet, head: Grid, texts: list[int], known: list[str]) -> int:
    """The column that names the rows: the first, unless the samples' ids say otherwise."""
    samples = match_ids(sheet.header, known)
    is_from_tool = 0 not in texts and any(p.fullmatch(sheet.header[0]) for p in TOOL_HEADINGS)
    if is_from_tool or (len(samples) > len(sheet.header) / 2 and 0 in samples):
        if not (spare := [at for at in texts if at not in samples]):
            raise MofaError(f"{sheet.path} starts with a sample, not a column of feature names.")
        return next((at for at in spare if FEATURE_HEADING.fullmatch(sheet.header[at])), spare[0])
    if not known and (named := ids.id_headings(sheet.header, ids.ID_HEADINGS[:2])):
        return named[0]
    # Row numbers match numeric ids by accident, so every other candidate comes before them.
    for at in [*ids.id_headings(sheet.header), *texts]:
        if match_ids([cells[at] for cells in head], known):
            return at
    first, second = ([cells[at] for cells in head] for at in (0, 1))
    if 1 not in samples and 1 in texts and ids.counts_rows(first):
        return int(len(set(second)) > len(second) / 2 and not match_ids(first, known))
    if 1 not in samples and is_row_numbers(sheet.header[0], first):
        return int(len(set(match_ids(second, known).values())) > 0.9 * len(head))
    return 0


def read_numbers(
    sheet: Worksheet, wanted: Iterable[int], columns: list[int], decimal: str | None
) -> tuple[list[str], Matrix]:
    """The places and values of the wanted rows. One row at a time is held as text."""
    wanted = set(wanted)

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
        values[at] = _quick(cells) if decimal == "." else np.inf
        for odd in np.flatnonzero(~np.isfinite(values[at])):
            if (value := number(cells[odd], decimal)) is None:
                raise MofaError(
                    f"{sheet.place(line, columns[odd])} is not a number with the decimal mark "
                    f"{decimal!r}. Leave a missing value empty, or write NA.",
                    f"The cell is {cells[odd][:60]!r}, under {sheet.header[columns[odd]][:60]!r}.",
                )
            values[at, odd] = value
    return places, values


def _quick(cells: list[str]) -> list[float]:
    """The plain numbers' values. Anything else is infinite, and so gets a closer look."""
    try:
        if "_" not in "".join(cells):
            return list(map(float, cells))
    except ValueError:
        pass
    return [float(cell) if _PLAIN.fullmatch(cell) else np.inf for cell in cells]
