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
_COUNT = r"n|count(?: \w+)?|(?:n |num |number of |total )?(?:patients|samples|people|subjects)"
_STATISTIC = (
    r"(?:.* )?(?:mean|avg|average|median|sd|std|se|sum|min|max|q[13]|quartiles?|percent|pct|share"
    r"|p|q|padj|fdr|r2|ci|ratio|corr\w*|variance|precision|recall|at risk)(?: .*)?"
)
_NUMBER = r"-?[\d.]+(?:e-?\d+)?$"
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
    names = set()
    for reading in decodings(_text(value)):
        for start, end in find(reading.text):
            found = reading.text[start:end]
            # Where nobody has declared the ids, one name alone may be any "Chen et al.".
            names.add(found.lower())
            if rule.source or not found.isalpha() or len(names) > 1:
                return True
    return False


def is_about_people(result: JsonObject, tables: Sequence[Table]) -> bool:
    """Whether a result, with these tables in it, looks like rows about people. It is a guess."""
    from porthole.gate.provenance import count_full_names

    text = _text(result)[:_SEARCHED]
    if any(map(_has_rows_about_people, tables)) or re.search(_LABELLED, text):
        return True
    # One person's record is no table.
    fields = re.findall(r"""(\w+)["']?: ?(?:["'][^"']{1,30}["']|\d{1,3}\b(?!\.\d))""", text)
    in_tables = {str(column) for table in tables for column in table.columns}
    names = {heading(field) for field in set(fields) - in_tables}
    is_record = sum(map(_is_attribute, names)) > 1 and not _has(names, _COUNT)
    return is_record or count_full_names(text) > 0


def _text(value: Json) -> str:
    return without_json_escapes(readable(json.dumps(value, ensure_ascii=False)))


def _has(headings: Iterable[str], pattern: str) -> bool:
    return any(re.fullmatch(pattern, each) for each in headings)


def _is_attribute(name: str) -> bool:
    return _has([name], ATTRIBUTE) and not _has([name], _STATISTIC)


def _has_rows_about_people(table: Table) -> bool:
    """Rows are about people unless each is plainly a group or a thing, such as a gene."""
    header = list(map(str, table.columns))
    rows = [["" if it is None else str(it) for it in row] for row in table.rows[:HEADER_LINES]]
    headings = list(map(heading, header))
    columns = list(zip(headings, zip(*rows, strict=False), strict=False))
    if id_columns(header, rows) or are_ids(header):
        return True
    # A group of under five is as telling as a person, and a column N may be a tumour's stage.
    if any(_has([name], _COUNT) and mostly(r"[5-9]|\d\d", cells) for name, cells in columns):
        return False
    labels = [cells for _, cells in columns if not mostly(_NUMBER, cells)]
    attributes = [cells for name, cells in columns if _is_attribute(name)]
    is_of_features = _has(headings[:2], FEATURE) or any(mostly(FEATURE_ID, it) for it in labels)
    if not is_of_features and any(map(are_ids, labels)):
        return True
    if len(set(zip(*labels, strict=True))) == len(rows):
        # Its labels tell its rows apart.
        if len(attributes) < 2 or (len(labels) == 1 and len(rows) > 2):
            return False
        return not _has(headings, _STATISTIC) or any(mostly(_NUMBER, it) for it in attributes)
    # A square of numbers is a matrix of counts.
    is_square = len(rows) == len(header) and header[:1] == ["0"]
    is_many = len(table.rows) > (2 if len(header) > 1 else 20)
    return bool(attributes) or (is_many and not is_square and not is_of_features)
