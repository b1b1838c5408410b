"""Gives columns of text their types. A column has a type only if every cell fits it."""

import re
from collections.abc import Container

from duckdb import DuckDBPyConnection

from porthole_tables.errors import Refusal
from porthole_tables.files import Cells, literal, quoted
from porthole_tables.sources import folded

SAMPLE_CELLS = 5000
WIDE, MOST_COLUMNS = 50, 10_000
# In a column of text these stay as they are, since they may be the names of groups.
_MISSING = "('', 'na', 'n/a', '#n/a', '<na>', 'nan', 'null', 'none', '.', '-', '–', '—', '?')"


def _grouped(point: str, group: str) -> str:
    digits = rf"[-+−]?(0|[1-9]\d{{0,14}}|[1-9]\d{{0,2}}([{group}'’\pZ]\d{{3}})+)"
    pattern = literal(rf"{digits}([{point}]\d+)?([eE][-+]?\d+)?")
    plain = rf"translate(regexp_replace(@, '[{group}''’\pZ]', '', 'g'), ',−', '.-')"
    return f"CASE WHEN regexp_full_match(@, {pattern}) THEN try_cast({plain} AS DOUBLE) END"


def _dates(*formats: str) -> str:
    date = f"try_strptime(@, {list(formats)})::DATE"
    return rf"CASE WHEN regexp_matches(@, '\d{{4}}') THEN {date} END"


# SQL for the value of the cell @, which is NULL if it does not fit. The first that fits is used.
# No number has a leading zero, or more digits than its type keeps.
KINDS = {
    "empty": "NULL::VARCHAR",
    "integer": "CASE WHEN try_cast(@ AS BIGINT)::VARCHAR = @ THEN try_cast(@ AS BIGINT) END",
    "decimal": "CASE WHEN @ BETWEEN '+' AND '9~' AND @ NOT BETWEEN '00' AND '09~' AND NOT "
    "contains(@, '_') AND (strlen(@) < 16 OR contains(@, '.')) THEN try_cast(@ AS DOUBLE) END",
    "grouped": _grouped(".", ","),
    "decimal comma": _grouped(",", "."),
    "boolean": "CASE lower(@) WHEN 'true' THEN true WHEN 'false' THEN false END",
    "date": "CASE WHEN try_cast(@ AS DATE)::VARCHAR = @ THEN try_cast(@ AS DATE) END",
    "other date": _dates("%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y"),
    "day first": _dates("%d/%m/%Y", "%d-%m-%Y"),
    "month first": _dates("%m/%d/%Y", "%m-%d-%Y", "%B %d, %Y"),
    "time": r"CASE WHEN regexp_matches(@, '^\d{4}-\d\d-') THEN try_cast(@ AS TIMESTAMP) END",
}
_RIVALS = {
    ("grouped", "decimal comma"): "a number such as 1,234 or 1.234 could be read in two ways",
    ("day first", "month first"): "its dates could have the day or the month first",
}


def _value(kind: str) -> str:
    if not kind:
        return "if(@ >= '!' AND NOT suffix(@, ' '), @, nullif(trim(@), ''))"
    misfit = f"CASE WHEN lower(trim(@)) NOT IN {_MISSING} THEN error('misfit') END"
    return f"coalesce({KINDS[kind]}, {KINDS[kind].replace('@', 'trim(@)')}, {misfit})"


class Columns:
    """Types are first taken from a sample. `select` fails at a cell that does not fit them."""

    def __init__(self, cells: Cells, ids: Container[str], reader: DuckDBPyConnection) -> None:
        self._cells, self._reader = cells, reader
        if len(header := cells.header) > MOST_COLUMNS:
            raise Refusal(f"it has more than {MOST_COLUMNS:,} columns. Put the features in rows")
        # Rows that are empty, or that repeat the header.
        joined = f"replace(concat({', '.join(f'c{at}' for at in range(len(header)))}), ' ', '')"
        skipped = f"{joined} IN ('', {literal(''.join(header).replace(' ', ''))})"
        quick = f"c0 >= '!' AND c0 <> {literal(header[0])}"
        self._rows = f"FROM {cells.sql} WHERE if({quick}, true, NOT {skipped})"
        self._fits = [[] if folded(name) in ids else list(KINDS) for name in header]
        # Why a column is left as text, by its position.
        self.doubts: dict[int, str] = {}
        self.narrow(f"LIMIT {SAMPLE_CELLS // len(header) + 20}")
        if self.doubts:
            self.narrow()
        if not any(folded(name) in ids for name in header):
            self._check_header()

    def narrow(self, limit: str = "") -> None:
        """Rule out the types that some cell does not fit."""
        tests = [
            f"bool_and(CASE WHEN list_contains({places}, i) THEN {sql} IS NOT NULL ELSE false END)"
            for kind, sql in KINDS.items()
            for places in [[at for at, fits in enumerate(self._fits) if kind in fits]]
        ]
        if places := [at for at, fits in enumerate(self._fits) if fits]:
            cells = ", ".join(f"c{at}" for at in places)
            for at, *fit in self._reader.execute(
                f"SELECT i, {', '.join(tests).replace('@', 'cell')} FROM (SELECT unnest({places}) "
                f"AS i, trim(unnest([{cells}])) AS cell FROM (SELECT * {self._rows} {limit})) "
                f"WHERE lower(cell) NOT IN {_MISSING} GROUP BY i"
            ).fetchall():
                self._fits[at] = [kind for kind, fits in zip(KINDS, fit, strict=True) if fits]
        self.kinds = [fits[0] if fits else "" for fits in self._fits]
        self.doubts = {}
        for rivals, doubt in _RIVALS.items():
            fitting = [[kind for kind in rivals if kind in fits] for fits in self._fits]
            # Another column may show how this file is written.
            shown = {kinds[0] for kinds in fitting if len(kinds) == 1}
            for at, kind in enumerate(self.kinds):
                may_group = kind == "decimal" and self._cells.separator == ";"
                if len(fitting[at]) == 2 and (kind in rivals or may_group):
                    self.kinds[at] = min(shown) if len(shown) == 1 else ""
                    self.doubts |= {} if self.kinds[at] else {at: doubt}

    def select(self, names: list[str]) -> str:
        """Columns without a name or a value are left out."""
        values = [_value(kind).replace("@", f"c{at}") for at, kind in enumerate(self.kinds)]
        rows = self._rows
        if len(names) > WIDE:
            # Planning takes minutes if each of thousands of columns has an expression of its own.
            lists: list[str] = []
            for kind in set(self.kinds):
                places = [at for at, own in enumerate(self.kinds) if own == kind]
                for index, at in enumerate(places, 1):
                    values[at] = f"list{len(lists)}[{index}]"
                cells, value = ", ".join(f"c{at}" for at in places), _value(kind).replace("@", "c")
                lists.append(f"list_transform([{cells}], lambda c: {value}) AS list{len(lists)}")
            rows = f"FROM (SELECT {', '.join(lists)} {rows}) WHERE true"
        kept = []
        for at, (value, name) in enumerate(zip(values, names, strict=True)):
            if self.kinds[at] == "empty" and not self._cells.header[at]:
                rows += f" AND {value} IS NULL"
            else:
                kept.append(f"{value} AS {quoted(name)}")
        return f"SELECT {', '.join(kept)} {rows}"

    def _check_header(self) -> None:
        """Without a header, one person's row would be lost, and shown as the column names."""
        header, head = self._cells.header, self._cells.head
        typed = [name for name, fits in zip(header, self._fits, strict=True) if name and fits]
        values = [name for name in typed if re.fullmatch(r"[-+]?\d[-\d.,/: T]*", name)]
        are_years_or_ids = len(values) > 1 and all(re.fullmatch(r"\d{4,}", it) for it in values)
        recurs = any(a == b != "" for row in head if row != header for a, b in zip(row, header))  # noqa: B905
        if recurs or (len(values) > len(typed) / 2 and not are_years_or_ids):
            raise Refusal("its first row holds values. Add a header that names the columns")
