"""A result as plain data. The viewer, `--csv`, questions and references all read it here.

Data is structured content, or text that is JSON, a Python literal, CSV, TSV or a Markdown table.
A table in any of these forms becomes a list of records.
"""

import ast
import json
import re
from collections.abc import Callable
from contextlib import suppress

from porthole.models.delimited import parse_table
from porthole.models.plain import Json, JsonObject, is_deeper
from porthole.results.content import blocks, looks_like_json, mime_of

SEPARATORS = {"text/csv": ",", "text/tab-separated-values": "\t"}
NOTES = ("notes", "note", "warnings", "warning")
# Text past these limits stays text. JSON may have any length, as it is quick to read.
LONGEST = 20_000_000
DEEPEST = 200
# More lines than this around a Markdown table make it part of a document.
MOST_NOTES = 5
# How many characters are looked at to tell which form a text has.
_START = 20_000

# How a Python dictionary or list starts. `_TOKEN` finds the parts that JSON spells another way.
_LITERAL = re.compile(r"\s*(\{\s*'|\[[\s{\[(]*+('|\"|[-\d]|True|False|None))")
_STRING = "|".join(rf"""{q}(?:[^{q}\\\n]++|\\[\\'"nrtxuU])*+{q}?""" for q in "'\"")
_TOKEN = re.compile(rf"b?(?:{_STRING})|Decimal\('(-?[\d.E+-]+)'\)|,?\)|\(|\b[A-Za-z]+")
_WORDS = {"None": "null", "True": "true", "False": "false", "nan": "NaN", "inf": "Infinity"}
_BRACKETS = {"(": "[", ")": "]", ",)": "]"}
# The line under a Markdown table's header.
_RULE = re.compile(r"^ {0,3}\|?( ?:?-+:? ?\|)+( ?:?-+:? ?)?[ \r]*$", re.MULTILINE)
# Without a leading zero, and not a code such as 2E10.
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,29})(\.\d{1,30}([eE][-+]?\d\d?)?|[eE][-+]\d\d?)?", re.ASCII)


def _from_json(text: str) -> Json:
    # The hook changes nothing, but it lets other threads run during a long parse.
    return json.loads(text, object_hook=lambda value: value)


def data_of(result: JsonObject | None, parse: Callable[[str], Json] = _from_json) -> Json | None:
    """The result's data, or None for prose. Several texts that are all data make a list."""
    texts = [
        (text, SEPARATORS.get(mime_of(block), ""))
        for _, block in blocks(result)
        if isinstance(text := block.get("text"), str) and text and not text.isspace()
    ]
    if (value := (result or {}).get("structuredContent")) is not None:
        # Servers wrap other values in this way, since structured content has to be an object.
        if isinstance(value, dict) and value.keys() == {"result"}:
            if isinstance(inner := value["result"], str):
                found = data_in(inner, parse=parse)
                return value if found is None and not texts else found
            value = value if inner is None else inner
        return _with_records(value)
    values = [data_in(text, separator, parse) for text, separator in texts]
    if not values or any(value is None for value in values):
        return None
    return values[0] if len(values) == 1 else values


def may_be_data(text: str) -> bool:
    """Whether `data_in` is worth trying. Only the start is looked at, and never a table's rows."""
    start = text[:_START].lstrip("\ufeff\r\n")
    is_literal = looks_like_json(start) or _LITERAL.match(start)
    return bool(is_literal or _RULE.search(start) or _header(start))


def data_in(text: str, separator: str = "", parse: Callable[[str], Json] = _from_json) -> Json:
    """The data that a text holds, or None. Give the `separator` if the text is known to be CSV."""
    with suppress(ValueError, RecursionError):
        if not separator and looks_like_json(text):
            return _checked(parse(text))
    if len(text) > LONGEST:
        return None
    if separator:
        return _records(text, separator)
    with suppress(ValueError, RecursionError, SyntaxError):
        if _LITERAL.match(text):
            return _checked(_from_json(_TOKEN.sub(_as_json, text)))
    if _RULE.search(text, 0, _START):
        return _markdown(text)
    separator = _header(text[:_START].lstrip("\ufeff\r\n"))
    rows = _records(text, separator) if separator else None
    # Lines of prose may have a comma each. A table has a number, or no space after its commas.
    has_number = rows and any(type(cell) in (int, float) for cell in rows[0].values())
    is_prose = separator in ",;" and f"{separator} " in text.lstrip().partition("\n")[0]
    return rows if rows and (has_number or not is_prose) else None


def _checked(value: Json) -> Json:
    """The value with its rows as records. Raises RecursionError if it nests too deeply."""
    if is_deeper(value, DEEPEST):
        raise RecursionError
    return _with_records(value)


def _as_json(match: re.Match[str]) -> str:
    """One token of a Python literal. `literal_eval` on a whole table would stall the screen."""
    token = match[0]
    if token[-1] not in "'\"":
        return match[1] or _WORDS.get(token) or _BRACKETS.get(token, token)
    if token[0] == token[-1] and len(token) > 1 and "\\" not in token:
        return json.dumps(token[1:-1])
    return json.dumps(token if token[0] == "b" else ast.literal_eval(token))


def _header(start: str) -> str:
    """The separator, if the first line could name columns."""
    line = start.partition("\n")[0].strip("\r")
    separator = max("\t;|,", key=line.count)
    first, *names = [name.strip(' "') for name in line.strip("|").split(separator)]
    named = [first, *names] if first else names
    is_name = re.compile(r"[^\W\d][^{}]{0,59}(?<![.:!?])|\d{4}").fullmatch
    return separator if len(named) > 1 and all(map(is_name, named)) else ""


def _markdown(text: str) -> Json:
    lines = [line for line in text.splitlines() if line.strip() and not line.startswith("```")]
    notes = [line.strip() for line in lines if "|" not in line]
    table = "\n".join(line for line in lines if "|" in line)
    if len(notes) > MOST_NOTES or len(_RULE.findall(table)) != 1:
        return None
    rows = _records(table, "|")
    return {"rows": rows, "notes": notes} if notes and rows is not None else rows


def _records(text: str, separator: str) -> list[JsonObject] | None:
    if not (table := parse_table(text, separator)):
        return None
    header, *rows = table
    # A header alone is an empty table, unless an open quote has swallowed the rows.
    if not rows and "\n" in header[-1]:
        return None
    columns = map(_typed, zip(*rows, strict=True))
    names = _distinct(header)
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def _typed(cells: tuple[str, ...]) -> list[Json]:
    """Numbers only if the whole column is, and no two spellings merge. So 007 stays 007."""
    spellings = set(cells) - {"", "NA", "NULL", "None", "NaN"}
    if spellings and all(_NUMBER.fullmatch(cell.strip()) for cell in spellings):
        numbers = {cell: json.loads(cell) for cell in spellings}
        if len(set(numbers.values())) == len(numbers):
            return list(map(numbers.get, cells))
    return [cell or None for cell in cells]


def _distinct(names: list[str]) -> list[str]:
    found: dict[str, None] = {}
    for at, name in enumerate(map(str.strip, names), 1):
        while name in found:
            name = f"{name}_{at}"
        found[name] = None
    return list(found)


def _with_records(value: Json) -> Json:
    """In `{"columns": [names], "rows": [lists]}`, the rows become records."""
    if not isinstance(value, dict) or value.keys() & {"index", "row_names"}:
        return value
    names, rows = value.get("columns"), value.get("rows")
    if isinstance(names, list) and isinstance(rows, list):
        names = [name.get("name") if isinstance(name, dict) else name for name in names]
        fit = all(type(row) is list and len(row) == len(names) for row in rows)
        if fit and all(type(name) is str for name in names):
            names = _distinct(names)
            return value | {"rows": [dict(zip(names, row, strict=True)) for row in rows]}
    return value


def notes_of(data: Json) -> list[str]:
    """What the data says about itself, such as a warning."""
    keys = NOTES if isinstance(data, dict) else ()
    lists = (data[key] if type(data[key]) is list else [data[key]] for key in keys if key in data)
    return [note for own in lists for note in own if isinstance(note, str) and note.strip()]
