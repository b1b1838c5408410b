"""Compare two runs of a call: the form in which that is done, and the differences, for people."""

import json
from base64 import b64decode
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from hashlib import sha256
from itertools import islice, zip_longest

from porthole.models.calls import Call
from porthole.models.plain import Json, JsonObject, Parts, spell
from porthole.results.content import blocks, encoded, looks_like_json
from porthole.text import as_json, one_line

MOST = 50
_WIDTH = 80
_ABSENT = object()
# These describe the exchange, not the answer.
_IGNORED = ("_meta", "resultType", "ttlMs", "cacheScope")


def comparable(call: Call, mask: Callable[[Json], Json] | None = None) -> JsonObject:
    """The result or the error. Text that holds JSON is that JSON, and media is a digest.

    Servers repeat their structured content as text. That copy is left out, so that one change is
    one difference.
    """
    whole = {"error": call.error} if call.result is None else _answer(call.result)
    result: JsonObject = json.loads(as_json(mask(whole) if mask else whole))
    structured = result.get("structuredContent")
    copies = set()
    for place, (_, block) in enumerate(blocks(result)):
        if (data := encoded(block)) is not None:
            key = "blob" if "blob" in block else "data"
            with suppress(ValueError):
                block["sha256"] = sha256(b64decode(data + "==")).hexdigest()
                del block[key]
        elif isinstance(text := block.get("text"), str):
            if looks_like_json(text):
                with suppress(ValueError, RecursionError):
                    block["text"] = json.loads(as_json(json.loads(text)))
            if structured is not None and _repeats(block["text"], structured, place):
                copies.add(id(block))
    if isinstance(content := result.get("content"), list):
        result["content"] = [block for block in content if id(block) not in copies]
    return result


def _repeats(text: Json, structured: Json, place: int) -> bool:
    """The Python SDK wraps all but an object as {"result": VALUE}, and gives each item a text."""
    copies = [structured]
    if isinstance(structured, dict) and list(structured) == ["result"]:
        value = structured["result"]
        copies += [value, *(value[place : place + 1] if isinstance(value, list) else ())]
    return any(
        text == each or (not isinstance(each, dict | list) and text == json.dumps(each))
        for each in copies
    )


def differences(old_result: JsonObject | None, new_result: JsonObject | None) -> list[str]:
    """One line for each of the first differences, such as: structuredContent.n: 5 → 6

    Text that holds JSON is compared as JSON, so key order and spacing do not count.
    """
    found = list(islice(_walk((), _answer(old_result), _answer(new_result)), MOST + 1))
    return found if len(found) <= MOST else [*found[:MOST], "… and more"]


def _answer(result: JsonObject | None) -> JsonObject:
    kept = {key: value for key, value in (result or {}).items() if value is not None}
    return {"isError": False} | {key: kept[key] for key in kept if key not in _IGNORED}


def _walk(parts: Parts, old: Json, new: Json) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _walk((*parts, key), old.get(key, _ABSENT), new.get(key, _ABSENT))
    elif isinstance(old, list) and isinstance(new, list):
        for index, pair in enumerate(zip_longest(old, new, fillvalue=_ABSENT)):
            yield from _walk((*parts, index), *pair)
    elif not _same(old, new):
        where, are_texts = one_line(spell(parts)), isinstance(old, str) and isinstance(new, str)
        if are_texts and None not in (parsed := (_parsed(old), _parsed(new))):
            yield from _walk(parts, *parsed)
        elif are_texts and ("\n" in old or "\n" in new):
            yield from _lines(where, old.split("\n"), new.split("\n"))
        else:
            yield f"{where}: {_contrast(old, new)}"


def _same(old: Json, new: Json) -> bool:
    both_nan = old != old and new != new
    return both_nan or (old == new and isinstance(old, bool) == isinstance(new, bool))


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
