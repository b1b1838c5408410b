"""A call's result or error, in the form in which two runs of it are compared."""

import json
from base64 import b64decode
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256

from porthole.models.calls import Call
from porthole.models.plain import Json, JsonObject
from porthole.results.content import blocks, encoded, looks_like_json
from porthole.results.differences import answer
from porthole.text import as_json


def comparable(call: Call, mask: Callable[[Json], Json] | None = None) -> JsonObject:
    """The result or the error. Text that holds JSON is that JSON, and media is a digest.

    Servers repeat their structured content as text. That copy is left out, so that one change is
    one difference.
    """
    whole = {"error": call.error} if call.result is None else answer(call.result)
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
