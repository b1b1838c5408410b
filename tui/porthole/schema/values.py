"""Turn typed text into the JSON value that a shape calls for, and back."""

import json
import math
import re
from collections import Counter
from collections.abc import Sequence

from porthole.models.plain import Json, JsonObject
from porthole.schema.shapes import Branch, Type, type_of
from porthole.text import has_hidden

NUMBER = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?"
TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"JSON has no number {text[:20]}")
    return number


def _unique(pairs: list[tuple[str, Json]]) -> JsonObject:
    if len(found := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f'the key "{key}" appears twice')
    return found


def read_json(text: str) -> Json:
    """Raises ValueError, also for NaN, Infinity and a repeated key, which Python would accept."""
    try:
        return json.loads(
            text, parse_float=_finite, parse_constant=_finite, object_pairs_hook=_unique
        )
    except json.JSONDecodeError as error:
        reason = error.msg[0].lower() + error.msg[1:].removesuffix(" at")
        raise ValueError(f"{reason} at line {error.lineno}, column {error.colno}") from None
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def as_text(value: Json) -> str:
    """A string as it is, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def editable_json(value: Json) -> str:
    """Indented, with hidden characters as escapes, which read back the same."""

    def escape(match: re.Match[str]) -> str:
        return json.dumps(match.group())[1:-1] if has_hidden(match.group()) else match.group()

    return re.sub("[^\n -~]+", escape, json.dumps(value, indent=2, ensure_ascii=False))


def same(first: Json, second: Json) -> bool:
    """Equality that tells 1 from 1.0 and from true."""
    if isinstance(first, dict | list) and first == second:
        return json.dumps(first, sort_keys=True) == json.dumps(second, sort_keys=True)
    return type(first) is type(second) and first == second


def fits(branches: Sequence[Branch], value: Json) -> bool:
    """Whether some branch takes a value of this type. Nothing inside the value is checked."""
    kind = type_of(value)
    kinds = {kind, Type.ANY, Type.NUMBER if kind is Type.INTEGER else kind}
    return any(
        branch.type in kinds or any(same(value, choice) for choice in branch.choices)
        for branch in branches
    )


def read_text(branches: Sequence[Branch], text: str) -> Json:
    """The value that the text stands for. Text that fits no branch is returned as it is."""
    types = {branch.type for branch in branches}
    if types <= {Type.STRING, Type.NULL} and Type.STRING in types:
        return text
    choices = [choice for branch in branches for choice in branch.choices]
    if text in choices:
        return text
    try:
        value = read_json(text)
    except ValueError:
        value = text
    takes_text = bool(types & {Type.STRING, Type.ANY})
    # Where text is allowed, quotes and the word null are text too.
    plain = isinstance(value, str) or (value is None and Type.STRING in types)
    if not plain and fits(branches, value):
        return value
    return text if takes_text else _read_loosely(types, choices, text)


def _read_loosely(types: set[Type], choices: list[Json], text: str) -> Json:
    """Spellings that JSON lacks, such as +5, .5, 007 and True."""
    word = text.strip().lower()
    if Type.BOOLEAN in types and word in TRUTH:
        return TRUTH[word]
    if len(word) > 400 or not re.fullmatch(NUMBER, word):
        return text
    number = int(word) if word.lstrip("+-").isdigit() else float(word)
    if isinstance(number, float) and not math.isfinite(number):
        return text
    if Type.NUMBER in types:
        return number
    if Type.INTEGER in types:
        exact = isinstance(number, float) and number.is_integer() and abs(number) < 2**53
        return int(number) if exact else number
    return next((item for item in choices if item == number and type(item) is not bool), text)
