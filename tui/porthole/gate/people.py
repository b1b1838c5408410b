"""The people in private tables: which columns identify them, and whether a value is about them."""

import json
import re
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Protocol

from porthole.config.settings import Rule
from porthole.gate import rules
from porthole.gate.id_columns import (
    ATTRIBUTE,
    FEATURE,
    FEATURE_ID,
    are_ids,
    heading,
    id_columns,
    is_id_heading,
    mostly,
)
from porthole.models.delimited import HEADER_LINES
from porthole.models.plain import Json, JsonObject
from porthole.models.readable import decodings, readable, without_json_escapes

# A proposal rests on so many tables, and a guess about a result on so much of its text.
_MOST_TABLES = 1000
_SEARCHED = 200_000
_COUNT = r"n|count.*|(?:.* )?(?:patients|samples|people|total)|n .*|.* (?:n|count)"
_STATISTIC = (
    r"(?:.* )?(?:mean|avg|average|median|sd|std|se|sum|min|max|q[13]|quartiles?|percent|pct|share"
    r"|p|q|padj|fdr|r2|ci|ratio|corr\w*|variance|precision|recall|at risk)(?: .*)?"
)
_LABELLED = (
    r"(?i)(?<![a-z])(?:mrn|ssn|nhs|dob|born|birth_?date|(?:patient|subject|participant|donor)"
    r"""(?:[_ ]?(?:id|no))?)["']?[ :=#]{1,3}["']?[a-z-]*\d[\d/.-]{2}"""
)


class Table(Protocol):
    columns: list[str]
    rows: list[list[Json]]


def propose_ids(path: Path) -> list[str]:
    """The columns that seem to identify a person in the tables at or under a path, main id first.

    Raises UsageError if the path or one of its tables cannot be read.
    """
    from porthole.gate.table_files import SUFFIXES, read_tables, table_files

    found: dict[str, tuple[float, str]] = {}
    files = (file for file in table_files(Path(path)) if file.lower().endswith(SUFFIXES))
    for file in islice(files, _MOST_TABLES):
        for table in read_tables(file, is_id_heading):
            header = next(table, [])
            for column, rank in id_columns(header, list(islice(table, HEADER_LINES))).items():
                found.setdefault(heading(column), (rank, column.strip()))
    return [column for _, column in sorted(found.values(), key=lambda each: each[0])]


def check_ids(rule: Rule) -> None:
    """Read the rule's tables now. Raises UsageError if they cannot be used."""
    from porthole.gate.value_lists import value_list

    value_list(rule)


def holds_listed_value(rule: Rule, value: Json) -> bool:
    """Whether it holds one of the rule's values, in any encoding. Raises Stopped if unsure."""
    find = rules.finder(rule, rules.Budget(rules.title(rule), 0))
    return any(any(find(reading.text)) for reading in decodings(_text(value)))


def is_about_people(result: JsonObject, tables: Iterable[Table]) -> bool:
    """Whether a result, with these tables in it, looks like rows about people. It is a guess."""
    from porthole.gate.provenance import count_full_names

    text = _text(result)[:_SEARCHED]
    if any(map(_has_rows_about_people, tables)) or re.search(_LABELLED, text):
        return True
    # One person's record is no table.
    fields = re.findall(r"""(\w+)["']?: ?(?:["'][^"']{1,30}["']|\d{1,3}\b(?!\.\d))""", text)
    names = set(map(heading, set(fields)))
    is_record = sum(re.fullmatch(ATTRIBUTE, name) is not None for name in names) > 1
    return (is_record and not _has(names, _COUNT, _STATISTIC)) or count_full_names(text) > 0


def _text(value: Json) -> str:
    return without_json_escapes(readable(json.dumps(value, ensure_ascii=False)))


def _has(headings: Iterable[str], *patterns: str) -> bool:
    return any(re.fullmatch("|".join(patterns), each) for each in headings)


def _has_rows_about_people(table: Table) -> bool:
    rows = [
        ["" if cell is None else str(cell) for cell in row] for row in table.rows[:HEADER_LINES]
    ]
    headings = [heading(str(column)) for column in table.columns]
    columns: list[Sequence[str]] = list(zip(*rows, strict=False))
    is_of_features = _has(headings[:2], FEATURE) or any(mostly(FEATURE_ID, it) for it in columns)
    if id_columns(list(map(str, table.columns)), rows) or are_ids(table.columns):
        return True
    if counts := [it for name, it in zip(headings, columns, strict=False) if _has([name], _COUNT)]:
        return all(cell == "1" for column in counts for cell in column)
    if is_of_features or _has(headings, _STATISTIC):
        return False
    if any(map(are_ids, columns)):
        return True
    is_named = any(len(set(it)) == len(it) and mostly(r"[^\W\d]", it) for it in columns[:2])
    if (is_named or headings[:2] == ["name", "value"]) and len(rows) > 2:
        return False
    # Rows that nothing names are observations. A square of numbers is a matrix of counts.
    is_square = len(rows) == len(headings) and headings[:1] == ["0"]
    is_many = len(table.rows) > (2 if len(headings) > 1 else 20)
    attributes = sum(_has([name], ATTRIBUTE) for name in headings)
    return attributes > is_named or (is_many and not is_square)
