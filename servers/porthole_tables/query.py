"""The `query` tool: one read-only statement, on the tables that it names and on given values."""

import json
import re
from contextlib import suppress
from typing import Any

import duckdb

from porthole_tables.database import Database, Table, distinct
from porthole_tables.errors import Refusal
from porthole_tables.files import JSON_ROWS, quoted

MOST_ROWS = 100_000
MOST_CHARACTERS = 20_000_000
_CATALOG = re.compile(r"^\W*show\b|information_schema|\b(duckdb|sqlite|pg|pragma)_\w", re.I)
_TYPES: dict[str, set[type]] = {"BIGINT": {int}, "DOUBLE": {int, float}, "BOOLEAN": {bool}}


def parsed(text: str) -> Any:
    """DuckDB writes NaN and Infinity, which JSON lacks."""
    return json.loads(text, parse_constant=lambda _: None)


def query(database: Database, sql: str, inputs: dict[str, Any] | None = None) -> dict[str, Any]:
    connection, inputs = database.connection, inputs or {}
    try:
        kinds = [statement.type for statement in connection.extract_statements(sql)]
    except duckdb.Error as error:
        raise Refusal(str(error)) from None
    if kinds != [duckdb.StatementType.SELECT]:
        raise Refusal("Only one SELECT statement is run. A PIVOT needs its values: ON x IN (…).")
    names = _table_names(database, sql) - {name.lower() for name in inputs}
    tables = [table for table in database.tables.values() if table.name in names]
    database.files_read.update(table.path for table in tables)
    try:
        return _answer(database, sql, tables, inputs)
    except Refusal as refusal:
        # It may name any of these tables, and a table may be named after a person.
        refusal.has_values |= bool(names & database.among_ids(frozenset(database.tables)))
        raise


def _answer(
    database: Database, sql: str, tables: list[Table], inputs: dict[str, Any]
) -> dict[str, Any]:
    connection = database.connection
    ids = {name for table in tables for name in database.names_that_are_ids(table)}
    for table in tables:
        database.load(table, keep=tables)
    # Until the rollback the other tables do not exist, so `files_read` is right by construction.
    try:
        with database.undone(), database.limits():
            for table in database.tables.values():
                if table.types and table not in tables:
                    connection.execute(f"DROP TABLE {quoted(table.name)}")
            for name, value in inputs.items():
                _add_input(database, name, value)
            try:
                relation = connection.sql(sql)
            except (duckdb.BinderException, duckdb.CatalogException) as error:
                # No row has been read yet.
                raise Refusal(str(error), has_values=bool(ids)) from None
            database.ids_in_columns = any(id in name for name in relation.columns for id in ids)
            return {"rows": _rows(relation)}
    except duckdb.PermissionException:
        raise Refusal("SQL can read only the tables that `describe` lists, and `inputs`.") from None
    except duckdb.Error as error:
        raise Refusal(str(error), has_values=True) from None


def _table_names(database: Database, sql: str) -> set[str]:
    if _CATALOG.search(sql):
        return set(database.tables)
    ((tree,),) = database.rows("SELECT json_serialize_sql(?)", sql)
    # A table function, such as query_table, takes a name as text.
    plain = '"TABLE_FUNCTION"' not in tree and not json.loads(tree)["error"]
    named = " ".join(re.findall(r'"table_name":"(.*?)"[,}]', tree)) if plain else sql
    return set(re.findall(r"\w+", named.lower()))


def _rows(relation: duckdb.DuckDBPyRelation) -> list[Any]:
    as_json = relation.limit(MOST_ROWS + 1).set_alias("the row").project('to_json("the row")')
    texts, size = [], 0
    for (text,) in as_json.iter_rows():
        texts.append(text)
        size += len(text)
        if len(texts) > MOST_ROWS or size > MOST_CHARACTERS:
            limit = f"{MOST_ROWS:,} rows or {MOST_CHARACTERS:,} characters"
            raise Refusal(f"The answer has more than {limit}. Add a LIMIT, or aggregate.")
    return list(parsed(f"[{','.join(texts)}]"))


def _add_input(database: Database, name: str, value: Any) -> None:
    records = _records(name, value)
    keys = list({key: None for record in records for key in record}) or ["value"]
    if len(keys) * len(records) > 50 * MOST_ROWS:
        raise Refusal(f"The input {name} has more than {50 * MOST_ROWS:,} cells.")
    columns = []
    for at, (key, column) in enumerate(zip(keys, distinct(keys), strict=True), 1):
        found = {type(record[key]) for record in records if record.get(key) is not None}
        kind = next((kind for kind, types in _TYPES.items() if found and found <= types), "VARCHAR")
        columns.append(f"cells[{at}]::{kind} AS {quoted(column)}")
    sql = f"CREATE TABLE {quoted(name)} AS SELECT {', '.join(columns)} FROM ({JSON_ROWS})"
    database.rows(sql, json.dumps([list(map(record.get, keys)) for record in records]))


def _records(name: str, value: Any) -> list[dict[str, Any]]:
    """The rows of a value. An object's keys may be data, so they do not become column names."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(ValueError):
            value = json.loads(value)
    if isinstance(value, dict):
        lists = [it for it in value.values() if it and type(it) is list and type(it[0]) is dict]
        if isinstance(value.get("rows"), list):
            value = value["rows"]
        elif len(lists) > 1:
            raise Refusal(f"The input {name} holds several tables. Point at one of them.")
        elif lists:
            value = lists[0]
        elif value and all(isinstance(it, dict) for it in value.values()):
            value = [{"key": key} | record for key, record in value.items()]
        else:
            value = [{"key": key, "value": item} for key, item in value.items()]
    items = value if isinstance(value, list) else [value]
    return [item if isinstance(item, dict) else {"value": item} for item in items]
