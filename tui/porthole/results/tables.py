"""Find the tables in a result, put their rows in order, and write a table as CSV.

A table is a list of records or of values, an object of numbers, of objects or of columns, or a grid
with its headings in `columns`, `index` or `labels` beside it. A nested object gives columns such as
`at.x`.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, groupby, islice
from types import NoneType

from porthole.models.plain import Json, JsonObject, Parts, spell
from porthole.results.content import blocks, cell_text, mime_of
from porthole.results.data import SEPARATORS, data_in, data_of, notes_of

MOST_TABLES = 20
MOST_KEYS = 200
DEEPEST = 4
_HEADINGS = ("columns", "columnTypes", "column_types")
_FORMULA = re.compile(r"[\t\r\n]|[\s\0\ufeff]*[-+=@＝＋－＠]")
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)


@dataclass
class Table:
    columns: list[str]
    # JSON values, one for each column. A missing one is None.
    rows: list[list[Json]]
    # Where it is in the data. Empty if it is all of the data.
    title: str = ""
    # Whether it came from a grid, or from an object of objects.
    is_matrix: bool = False
    # What the data around it says, such as a warning that there are few events.
    notes: list[str] = field(default_factory=list)
    # The short values at the top of the data, which its tables and their notes leave out.
    facts: JsonObject = field(default_factory=dict)


def table_of(result: JsonObject | None) -> Table | None:
    return next(iter(tables_of(result, data_of(result))), None)


def tables_of(result: JsonObject | None, data: Json) -> list[Table]:
    """The tables in the result's data, or else in its pieces: matrices first, then by size."""
    found = list(islice(_search(data, ()), MOST_TABLES))
    pieces = [block for _, block in blocks(result)]
    if (result or {}).get("structuredContent") is not None:
        pieces = [block for block in pieces if mime_of(block) in SEPARATORS]
    elif found or len(pieces) < 2:
        pieces = []
    for piece in pieces[:MOST_TABLES]:
        found += islice(_search(data_of({"content": [piece]}), ()), MOST_TABLES)
    return sorted(found, key=lambda t: (not t.is_matrix, -len(t.rows) * len(t.columns)))


def _search(data: Json, parts: Parts) -> Iterator[Table]:
    if isinstance(data, str) and len(parts) == 1:
        # As in {"content": "<a CSV file>"}.
        data = data_in(data)
    table = _of_list(data) if isinstance(data, list) else _of_object(data)
    if table:
        table.title = spell(parts)
        yield table
    elif isinstance(data, dict) and len(parts) < DEEPEST:
        inner: list[Table] = []
        notes, rest = notes_of(data), _without_notes_and_headings(data)
        for key, value in rest:
            for table in islice(_search(value, (*parts, key)), MOST_TABLES):
                inner.append(_labelled(table, data) if _is_grid(value) else table)
        facts = {k: v for k, v in rest[:20] if v not in (None, [], {}) and not is_branch(v)}
        for table in _stacked(inner):
            table.notes, table.facts = [*notes, *table.notes], facts
            yield _looked_up(table, data)


def _without_notes_and_headings(data: JsonObject) -> list[tuple[str, Json]]:
    """Notes are shown with every table, and a heading is no table of its own."""
    headings = _HEADINGS if "rows" in data else ()
    items = islice(data.items(), MOST_KEYS)
    return [(k, value) for k, value in items if k not in headings and not notes_of({k: value})]


def is_branch(value: Json) -> bool:
    """Whether it holds more than a few words."""
    if isinstance(value, list):
        return len(value) > 4 or not all(isinstance(item, str) for item in value)
    return isinstance(value, dict) and bool(value)


def _stacked(tables: list[Table]) -> Iterator[Table]:
    """Neighbours with the same columns, such as a top and a bottom five, read best as one."""
    for columns, run in groupby(tables, key=lambda table: table.columns):
        alike = list(run)
        if len(alike) == 1 or len(columns) == 1 or any(table.is_matrix for table in alike):
            yield from alike
        else:
            rows = [[*row, table.title] for table in alike for row in table.rows]
            notes = list(dict.fromkeys(note for table in alike for note in table.notes))
            yield Table([*columns, "in"], rows, ", ".join(t.title for t in alike), notes=notes)


def _looked_up(table: Table, around: JsonObject) -> Table:
    """Add a column for each object beside the table that has a text for every row's name."""
    names = [row[0] for row in table.rows]
    for key, value in islice(around.items(), MOST_KEYS):
        fits = isinstance(value, dict) and all(type(n) is str and n in value for n in names)
        adds = fits and any(value[name] != name for name in names)
        if adds and {str} <= {type(item) for item in value.values()} <= {str, NoneType}:
            table.columns.insert(1, key)
            table.rows = [[name, value[name], *rest] for name, *rest in table.rows]
    return table


def _is_scalar(value: Json) -> bool:
    return not isinstance(value, dict | list)


def is_number(value: Json) -> bool:
    return type(value) in (int, float)


def _is_grid(data: Json) -> bool:
    rows = data if isinstance(data, list) else []
    return any(rows) and all(isinstance(row, list) and len(row) == len(rows[0]) for row in rows)


def _of_list(items: list[Json]) -> Table | None:
    if _is_grid(items) and not any(isinstance(row[0], dict) for row in items):
        return Table([str(number) for number in range(len(items[0]))], items, is_matrix=True)
    if items and all(isinstance(item, dict) for item in items):
        return _of_records(items)
    if len(items) > 1 and all(map(_is_scalar, items)):
        return Table(["value"], [[item] for item in items])
    return None


def _of_object(data: Json) -> Table | None:
    if not isinstance(data, dict) or len(data) < 2:
        return None
    values = list(data.values())
    if any(map(is_number, values)) and all(v is None or is_number(v) for v in values):
        return Table(["name", "value"], [list(item) for item in data.items()])
    if all(isinstance(value, dict) and value.keys() & values[0].keys() for value in values):
        table = _of_records(values)
        return table and _with_names(table, list(data))
    if _is_grid(values) and len(values[0]) > 1 and all(map(_is_scalar, chain(*values))):
        return Table(list(data), [list(row) for row in zip(*values, strict=True)])
    return None


def _of_records(records: list[JsonObject]) -> Table | None:
    if any(isinstance(value, dict) for value in records[0].values()):
        records = [_flattened(record) for record in records]
    columns = list({key: None for record in records for key in record})
    # Records that share next to no keys would make a vast, empty table.
    if not columns or len(columns) * len(records) > 1000 + 10 * sum(map(len, records)):
        return None
    return Table(columns, [list(map(record.get, columns)) for record in records])


def _flattened(record: JsonObject) -> JsonObject:
    flat: JsonObject = {}
    for key, value in record.items():
        if isinstance(value, dict) and value and not any(f"{key}.{k}" in record for k in value):
            flat |= {f"{key}.{inner}": item for inner, item in value.items()}
        else:
            flat[key] = value
    return flat


def _with_names(table: Table, names: list[Json]) -> Table:
    rows = [[name, *row] for name, row in zip(names, table.rows, strict=True)]
    return Table(["name", *table.columns], rows, table.title, is_matrix=True)


def _labelled(grid: Table, around: JsonObject) -> Table:
    """Give a grid the headings in the lists beside it, where their names say that they are."""

    def beside(length: int, *keys: str) -> list[str] | None:
        for names in map(around.get, keys):
            if isinstance(names, list) and len(names) == length and all(map(_is_scalar, names)):
                return [cell_text(name) for name in names]
        return None

    height, width = len(grid.rows), len(grid.columns)
    both = ("labels", "classes") if height == width else ()
    columns = beside(width, "columns", "column_names", "header", "headers", *both)
    names = beside(height, "index", "rows", "row_names", *both)
    grid.columns = columns or grid.columns
    return _with_names(grid, names) if names else grid


def order_by(table: Table, column: int, descending: bool) -> list[int]:
    """Row numbers in order: numbers (also those written as text), words, and what is missing."""
    numbers: dict[int, float] = {}
    words: dict[int, str] = {}
    missing = []
    for at, row in enumerate(table.rows):
        value = row[column]
        if value is None or value != value:
            missing.append(at)
        elif is_number(value):
            numbers[at] = value
        elif _NUMBER.fullmatch(text := cell_text(value)):
            numbers[at] = float(text)
        else:
            words[at] = text.casefold()
    by_number = sorted(numbers, key=numbers.__getitem__, reverse=descending)
    return by_number + sorted(words, key=words.__getitem__, reverse=descending) + missing


def to_csv(columns: Sequence[str], rows: Iterable[Sequence[Json]]) -> str:
    """Rows as CSV. Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([_inert(value) for value in row] for row in chain([columns], rows))
    return text.getvalue()


def _inert(value: Json) -> Json:
    if value is None or (is_number(value) and value != float("-inf")):
        return value
    text = cell_text(value)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
