"""Types and limits in the words that users read."""

import json
import re
from collections.abc import Sequence

from porthole.models.plain import Json
from porthole.schema.shapes import Branch, Type
from porthole.text import counted, one_line

BOUNDS = {
    "minimum": "at least",
    "maximum": "at most",
    "exclusiveMinimum": "more than",
    "exclusiveMaximum": "less than",
    "multipleOf": "a multiple of",
}
COUNTED = {"Length": "character", "Items": "item", "Properties": "key"}
SIZES = {
    f"{end}{suffix}": (words, noun)
    for end, words in (("min", "at least"), ("max", "at most"))
    for suffix, noun in COUNTED.items()
}
FORMATS = {
    "email": "an email address",
    "uri": "an address such as https://example.org",
    "date": "a date such as 2025-12-31",
    "date-time": "a time such as 2025-12-31T23:59:00Z",
}


def limit(keyword: str, value: Json) -> str:
    """Such as "at least 1" or "at most 3 items". Empty for any other keyword."""
    if type(value) not in (int, float):
        return ""
    if keyword in SIZES:
        words, noun = SIZES[keyword]
        return f"{words} {counted(value, noun)}"
    return f"{BOUNDS[keyword]} {value}" if keyword in BOUNDS else ""


def limits(branches: Sequence[Branch]) -> list[str]:
    """Those worth telling. Zod's `.int()` adds the largest numbers that JavaScript can hold."""
    rules = (rule for branch in branches for rule in branch.schema.items())
    words = (limit(*rule) for rule in rules if limit(*rule) and abs(rule[1]) < 2**53 - 1)
    return [each for each in dict.fromkeys(words) if each != limit("minLength", 1)]


def sentences(text: str, room: int) -> str:
    """The whole sentences that fit in so many characters, or else the first one."""
    line = one_line(text, 2000)
    ends = [end.end() for end in re.finditer(r"(?<!\b[a-z]\.[a-z])[.!?](?= )", line)]
    if len(line) <= room or not ends:
        return line
    return line[: max((end for end in ends if end + 2 <= room), default=ends[0])] + " …"


def listed(values: Sequence[Json], most: int = 8) -> list[str]:
    shown = [one_line(json.dumps(value, ensure_ascii=False), 40) for value in values[:most]]
    return shown + ([f"{len(values) - most:,} more"] if len(values) > most else [])


def either(words: Sequence[str]) -> str:
    *most, last = dict.fromkeys(words)
    return f"{', '.join(most)} or {last}" if most else last


def choice_titles(branches: Sequence[Branch]) -> dict[str, str]:
    """The names that a schema gives its choices, as a question from a server may."""
    pairs: list[tuple[Json, Json]] = []
    for branch in branches:
        if isinstance(names := branch.schema.get("enumNames"), list):
            pairs += zip(branch.choices, names, strict=False)
        elif "const" in branch.schema and len(branches) > 1:
            pairs.append((branch.schema["const"], branch.schema.get("title")))
    return {key: name for key, name in pairs if isinstance(key, str) and isinstance(name, str)}


def type_name(branches: Sequence[Branch], *, inner: bool = False) -> str:
    """Such as `text | list of text`."""
    names = []
    for branch in branches:
        if branch.type is Type.CHOICE:
            names += listed(branch.choices, 5)
        elif branch.type is not Type.ARRAY or inner:
            names.append(str(branch.type))
        elif branch.positions:
            parts = (type_name(shape.branches, inner=True) for shape in branch.positions)
            names.append(f"[{', '.join(parts)}]")
        else:
            item = type_name(branch.items.branches, inner=True)
            names.append(f"list of ({item})" if "|" in item else f"list of {item}")
    return " | ".join(dict.fromkeys(names))
