"""How two MCP results differ, in lines for people."""

import json
from collections.abc import Iterator, Sequence
from itertools import islice, zip_longest

from porthole.models.plain import Json, JsonObject, Parts, spell
from porthole.text import one_line

MOST = 50
_WIDTH = 80
_ABSENT = object()
# These describe the exchange, not the answer.
_IGNORED = ("_meta", "resultType", "ttlMs", "cacheScope")


def differences(old_result: JsonObject | None, new_result: JsonObject | None) -> list[str]:
    """One line for each of the first differences, such as: structuredContent.n: 5 → 6

    Text that holds JSON is compared as JSON, so key order and spacing do not count.
    """
    found = list(islice(_walk((), answer(old_result), answer(new_result)), MOST + 1))
    return found if len(found) <= MOST else [*found[:MOST], "… and more"]


def answer(result: JsonObject | None) -> JsonObject:
    kept = {key: value for key, value in (result or {}).items() if value is not None}
    return {"isError": False} | {key: kept[key] for key in kept if key not in _IGNORED}


def _walk(parts: Parts, old: Json, new: Json) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _walk((*parts, key), old.get(key, _ABSENT), new.get(key, _ABSENT))
    elif isinstance(old, list) and isinstance(new, list):
        for index, pair in enumerate(zip_longest(old, new, fillvalue=_ABSENT)):
            yield from _walk((*parts, index), *pair)
    elif isinstance(old, str) and isinstance(new, str):
        if old != new:
            yield from _texts(parts, old, new)
    elif not _same(old, new):
        yield f"{one_line(spell(parts))}: {_show(old)} → {_show(new)}"


def _same(old: Json, new: Json) -> bool:
    both_nan = old != old and new != new
    return both_nan or (old == new and isinstance(old, bool) == isinstance(new, bool))


def _texts(parts: Parts, old: str, new: str) -> Iterator[str]:
    where = one_line(spell(parts))
    if (old_json := _parsed(old)) is not None and (new_json := _parsed(new)) is not None:
        yield from _walk(parts, old_json, new_json)
    elif "\n" in old or "\n" in new:
        yield from _lines(where, old.split("\n"), new.split("\n"))
    else:
        yield f"{where}: {_contrast(old, new)}"


def _parsed(text: str) -> Json:
    try:
        return json.loads(text) if text.lstrip().startswith(("{", "[")) else None
    except (ValueError, RecursionError):
        return None


def _lines(where: str, old: list[str], new: list[str]) -> Iterator[str]:
    """Compare what lies between the shared start and end. That takes linear time, unlike a diff."""
    start = _shared(old, new)
    end = _shared(old[start:][::-1], new[start:][::-1])
    pairs = zip_longest(old[start : len(old) - end], new[start : len(new) - end], fillvalue=_ABSENT)
    for number, (before, after) in enumerate(pairs, start + 1):
        if before != after:
            yield f"{where}, line {number}: {_contrast(before, after)}"


def _shared(old: Sequence[str], new: Sequence[str]) -> int:
    """The length of their common start."""
    partings = (n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(partings, min(len(old), len(new)))


def _contrast(old: Json, new: Json) -> str:
    """Both values, from just before the place where they part."""
    if isinstance(old, str) and isinstance(new, str):
        shared = _shared(old, new)
        if shared > _WIDTH // 2:
            old, new = (f"…{text[shared - _WIDTH // 4 :]}" for text in (old, new))
    return f"{_show(old)} → {_show(new)}"


def _show(value: Json) -> str:
    if value is _ABSENT:
        return "(absent)"
    return one_line(json.dumps(value, ensure_ascii=False), _WIDTH)
