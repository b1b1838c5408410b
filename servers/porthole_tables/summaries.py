"""The two tools that give no person away: `describe` and `summarize`."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import duckdb

from porthole_tables.database import NUMERIC, Database, Table
from porthole_tables.errors import Refusal
from porthole_tables.files import quoted
from porthole_tables.query import parsed
from porthole_tables.subtraction import Span

MOST_GROUPS = 1000
MOST_LISTED = 300
MEASURES = {
    "mean": "avg({})",
    "sd": "stddev_samp({})",
    "median": "median({})",
    "quartiles": "quantile_cont({}, [0.25, 0.5, 0.75])",
    "sum": "sum({})",
    "corr": "corr({}, {})",
}
Measure = tuple[str, str]  # SQL for it, and for whether a row has its values
# In place of a group's number, all the rows that a question takes.
_TOTAL = 1
_ATOMS = '"the atoms"'  # No file's table has a space in its name.
_PLAIN = {"CONSTANT", "COMPARISON", "CONJUNCTION", "OPERATOR", "BETWEEN", "CAST", "CASE", "TYPE"}
_PLAIN |= {"FUNCTION"}
# Earlier questions are run again, so they must select the same rows each time.
_VOLATILE = re.compile(r"rand|uuid|setseed|nextval|error|^stats|sleep|write_log|serialize", re.I)


def describe(database: Database) -> dict[str, Any]:
    tables, unreadable = [], []
    hidden = database.among_ids(frozenset(database.tables))
    for table in database.tables.values():
        database.files_read.add(table.path)
        if table.name in hidden:
            continue
        try:
            people = database.names_that_are_ids(table)
        except Refusal as refusal:
            unreadable.append(str(refusal))
            continue
        columns = [
            {"name": name, "type": kind}
            | ({"id": True} if name in table.ids else {})
            | ({"note": f"Text, as {table.doubts[name]}."} if name in table.doubts else {})
            for name, kind in table.types.items()
            if name not in people
        ]
        # To two digits, and never so finely that a small group shows.
        step = max(table.min_group, 10 ** max(len(str(table.rows)) - 2, 0))
        rows = max(round(table.rows / step), 1) * step
        entry = {"name": table.name, "rows": rows, "columns": columns[:MOST_LISTED]}
        more = _filled(columns_named_by_ids=len(people), more_columns=len(columns[MOST_LISTED:]))
        tables.append(entry | more)
    return {"tables": tables} | _filled(tables_named_by_ids=len(hidden), notes=unreadable)


def _filled(**fields: object) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}


class Question(NamedTuple):
    """As SQL: which rows it takes, and a number for a row's group."""

    where: str
    group: str


class Summaries:
    """Remembers the groups that it has given out, for as long as the server runs."""

    def __init__(self, database: Database) -> None:
        self._database = database
        # By file, sheet and the rows that have the measured values.
        self._given: dict[object, dict[Question, set[int]]] = defaultdict(dict)
        self._stamps: dict[object, tuple[int, ...]] = {}
        self._decided: dict[object, set[int]] = {}

    def summarize(
        self, table: str, by: Sequence[str] = (), measures: Sequence[str] = (), where: str = ""
    ) -> dict[str, Any]:
        database = self._database
        if not (found := database.tables.get(table.lower())):
            raise Refusal(f"There is no table {table!r}. `describe` lists them.")
        database.files_read.add(found.path)
        terms = Terms(database, found)
        keys: dict[str, str] = {}
        for text in by:
            named = re.fullmatch(r"(?is)(.+)\sAS\s+(\w+)", text.strip())
            expression, key = named.groups() if named else (text, text)
            if keys.setdefault(key, sql := terms.expression(expression)) != sql:
                raise Refusal(f"`by` has two fields named {key}.")
        measured = {text: terms.measure(text) for text in measures if text != "n"}
        if keys.keys() & {"n", *measured}:
            raise Refusal("The answer has its own field `n`. To group by that column, write (n).")
        rows = terms.expression(where) if where.strip() else "true"
        question = Question(rows, f"hash({', '.join(keys.values()) or 0})")
        try:
            with database.limits():
                return self._answer(found, question, keys, measured)
        except duckdb.Error:
            # DuckDB's message may quote a cell.
            advice = "Compare a text column with quoted text, or convert it with try_cast."
            raise Refusal(f"A value does not suit `by` or `where`. {advice}") from None

    def _answer(
        self, table: Table, question: Question, keys: dict[str, str], measured: dict[str, Measure]
    ) -> dict[str, Any]:
        database, name, least = self._database, quoted(table.name), table.min_group
        people = "count(*)" if table.one_row_each else f"count(DISTINCT {quoted(table.ids[0])})"
        values = [*keys.values(), people, *(sql for sql, _ in measured.values())]
        listed = ", ".join(f"{sql} AS v{at}" for at, sql in enumerate(values))
        grouped = f"SELECT {listed} FROM {name} WHERE {question.where} GROUP BY ALL"
        shown = [f"v{at}" for at in range(len(keys))]
        n = f"v{len(keys)}"
        groups = database.rows(
            f"SELECT hash({', '.join(shown) or 0}), {n}, to_json(g), total FROM (SELECT g, g.*, "
            f"count(*) OVER () AS total FROM ({grouped}) AS g) WHERE {n} >= {least} "
            f"ORDER BY {', '.join([*shown, n])} LIMIT {MOST_GROUPS + 1}"
        )
        if len(groups) > MOST_GROUPS:
            raise Refusal(f"There are more than {MOST_GROUPS:,} groups. Group by less.")
        total = groups[0][3] if groups else 0
        # The largest are let through first, so that the smallest is the one to be left out.
        order = [group[0] for group in sorted(groups, key=lambda group: -group[1])]
        safe = self._safe(table, question, order, "true", all_large=len(groups) == total)
        order = [group for group in order if group in safe]
        # A measure takes only the rows that have its values, which are groups of their own.
        with_values = {
            test: self._safe(table, question, order, test, all_large=False)
            if database.rows(f"SELECT 1 FROM {name} WHERE NOT ({test}) LIMIT 1")
            else safe
            for test in {test for _, test in measured.values()}
        }
        rows = []
        for group, _, text, _ in (group for group in groups if group[0] in safe):
            row = dict(zip([*keys, "n", *measured], parsed(text).values(), strict=True))
            held = [key for key, (_, test) in measured.items() if group not in with_values[test]]
            rows.append(row | dict.fromkeys(held))
        # An answer without rows is the same for a few people as for nobody.
        suppressed = total - len(rows) if rows else 1
        notes = {
            f"Groups were left out: they have fewer than {least} people, or would reveal such a "
            "group by subtraction from this answer or an earlier one.": suppressed,
            "A measure is null where too few people have a value, or where it would reveal a few "
            "by subtraction.": any(safe - own for own in with_values.values()),
            "n counts rows, as this table has no id column.": not table.ids,
            "n counts people, and measures are taken over rows. Some people have several rows, or "
            "some rows have no id.": measured and not table.one_row_each,
        }
        said = [note for note, applies in notes.items() if applies]
        return {"rows": rows, "suppressed": suppressed} | _filled(notes=said)

    def _safe(
        self, table: Table, question: Question, groups: list[int], test: str, all_large: bool
    ) -> set[int]:
        """The groups that may be given out, of the rows that pass the test. Notes them as given."""
        if not groups:
            return set()
        key = table.path, table.sheet, test
        if (asked := (key, table.stamp, question, *groups)) in self._decided:
            return self._decided[asked]
        given = self._given[key]
        if self._stamps.setdefault(key, table.stamp) != table.stamp:
            for old in [old for old in given if not self._still_runs(table, old)]:
                del given[old]
            self._stamps[key] = table.stamp
        # The total counts as known, so a single small group takes a second one with it.
        added = {_TOTAL, *groups}
        if given or not all_large:
            span, (*earlier, new) = self._sets(table, [*given.items(), (question, added)], test)
            for own, sets in zip(given.values(), earlier, strict=True):
                for group in own:
                    span.add(sets.get(group, 0), known=True)
            added = {group for group in [_TOTAL, *groups] if group in new and span.add(new[group])}
        safe = self._decided[asked] = added - {_TOTAL}
        if safe:
            given.setdefault(question, set()).update(added)
        return safe

    def _still_runs(self, table: Table, question: Question) -> bool:
        with suppress(duckdb.ProgrammingError, duckdb.DataError):
            sql = f"SELECT max({question.group}) FROM {quoted(table.name)} WHERE {question.where}"
            return bool(self._database.rows(sql))
        return False

    def _sets(
        self, table: Table, questions: list[tuple[Question, set[int]]], test: str
    ) -> tuple[Span, list[dict[int, int]]]:
        """An empty span over the atoms of these groups, and each question's groups as sets."""
        labels = ", ".join(
            f"CASE WHEN {where} THEN CASE WHEN {group} IN ({'::UBIGINT, '.join(map(str, own))}"
            f"::UBIGINT) THEN {group} ELSE {_TOTAL} END END AS q{at}"
            for at, ((where, group), own) in enumerate(questions)
        )
        rows, least = f"FROM {quoted(table.name)} WHERE {test}", table.min_group
        atoms = f"SELECT {labels}, count(*) AS people {rows} GROUP BY ALL"
        if not table.one_row_each:
            id = quoted(table.ids[0])
            atoms = (
                f"SELECT * EXCLUDE (p), coalesce(min(p, {least}), []) AS people FROM (SELECT "
                f"DISTINCT {labels}, if({id} IS NULL, NULL, hash({id})) AS p {rows}) GROUP BY ALL"
            )
        run, found = self._database.rows, []
        with self._database.undone():
            run(f"CREATE TABLE {_ATOMS} AS SELECT row_number() OVER () AS i, * FROM ({atoms})")
            # The last atom is the lowest bit.
            people = run(f"SELECT list(people ORDER BY i DESC) FROM {_ATOMS}")[0][0] or []
            members = f"bitstring_agg(i, 1, {len(people) or 1})::BLOB"
            for at in range(len(questions)):
                sql = f"SELECT q{at}, {members} FROM {_ATOMS} WHERE q{at} IS NOT NULL GROUP BY ALL"
                sets = {group: int.from_bytes(bits) for group, bits in run(sql)}
                found.append(sets | {_TOTAL: sum(sets.values())} if sets else {})
        if table.one_row_each:
            # No two atoms share a person, so any distinct numbers will do.
            people = [range(at << 40, (at << 40) + size) for at, size in enumerate(people)]
        return Span(people, least, sum(map(len, found))), found


class Terms:
    """Turns what the caller wrote into SQL that reads one row at a time, and no id."""

    def __init__(self, database: Database, table: Table) -> None:
        self._database, self._table = database, table
        self._ids = database.names_that_are_ids(table) | set(table.ids)
        self._names = {name.lower(): name for name in table.types}

    def column(self, text: str) -> str:
        name = self._names.get(text.lower()) or self._names.get(text.strip().strip('"').lower())
        if name in self._ids:
            raise Refusal(f"{text} identifies people, so only `query` takes it.")
        if not name:
            known = ", ".join([it for it in self._table.types if it not in self._ids][:50])
            raise Refusal(
                f"{text!r} is no column. Put text in 'single quotes'. A column of another table "
                f"needs `query` with a join. Columns: {known}"
            )
        return name

    def measure(self, text: str) -> Measure:
        function, _, rest = text.strip().removesuffix(")").partition("(")
        template = MEASURES.get(function.strip().lower(), "")
        parts = rest.split(",") if template.count("{}") > 1 else [rest]
        if template.count("{}") != len(parts):
            forms = "mean(x), sd(x), median(x), quartiles(x), sum(x) or corr(x, y)"
            raise Refusal(f"{text!r} is not a measure. Write {forms}. The count is always given.")
        values = []
        for name in (names := list(map(self.column, parts))):
            kind = self._table.types[name]
            if kind != "BOOLEAN" and not NUMERIC.fullmatch(kind):
                why = self._table.doubts.get(name, "a cell has a word, a unit or a leading zero")
                raise Refusal(f"{name} is {kind}, not a number: {why}. `query` can convert it.")
            is_whole = "sum" in template and "INT" in kind
            values.append(f"{quoted(name)}::{'HUGEINT' if is_whole else 'DOUBLE'}")
        test = " AND ".join(f"{quoted(name)} IS NOT NULL" for name in sorted(set(names)))
        return template.format(*values), test

    def expression(self, text: str) -> str:
        if text.lower() in self._names:
            return quoted(self.column(text))
        try:
            sql = f"({duckdb.SQLExpression(text)})"
            ((tree,),) = self._database.rows("SELECT json_serialize_sql(?)", f"SELECT {sql}")
            if (tree := json.loads(tree))["error"]:
                raise Refusal(f"{text!r} is not one expression.")
            for node in _expressions(tree):
                if node["class"] == "COLUMN_REF":
                    self.column(".".join(node["column_names"]))
                elif node["class"] not in _PLAIN or _VOLATILE.search(node.get("function_name", "")):
                    raise Refusal(f"{text!r} may depend only on the columns of one row.")
            # This runs nothing. Without the ids, it also stops a call such as `name.lower()`.
            kept = ", ".join(quoted(name) for name in self._table.types if name not in self._ids)
            rows = f"SELECT {kept or 1} FROM {quoted(self._table.name)}"
            self._database.connection.sql(f"FROM ({rows}) WHERE {sql} IS NULL")
        except duckdb.Error as error:
            raise Refusal(f"{text!r} is not valid: {error}") from None
        return sql


def _expressions(tree: object) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict) and "class" in tree:
        yield tree
    for part in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from _expressions(part)
