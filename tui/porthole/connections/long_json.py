"""Decode a very long message so that other threads can run meanwhile.

The library's scanner keeps the interpreter for the whole of each string, which is 0.2 s for 100 MB.
So the strings near the top, where a result's content is, are read a slice at a time.
"""

import json
import re
from functools import partial
from typing import Any

from porthole.models.plain import Json

# The way down is a message, its result, the content, one block, an embedded resource, and its text.
# An object or array that is this deep goes to the library's scanner whole.
_OBJECT_DEPTH, _ARRAY_DEPTH = 5, 3
_SLICE = 1_000_000
# Before an escape that is not the second half of a pair, or well after the last one.
_CUT = re.compile(r"(?<!\\)(?=\\(?!u[dD][c-fC-F]))|(?<=[^\\]{6})")
_parts: Any = json.decoder


def raw_decode(decoder: json.JSONDecoder, text: str, at: int, depth: int = 0) -> tuple[Json, int]:
    """The same as `decoder.raw_decode`."""
    inner = partial(raw_decode, decoder, depth=depth + 1)
    found: tuple[Json, int]
    if text.startswith('"', at):
        found = _string(text, at + 1)
    elif text.startswith("{", at) and depth < _OBJECT_DEPTH:
        found = _parts.JSONObject((text, at + 1), True, inner, None, None)
    elif text.startswith("[", at) and depth < _ARRAY_DEPTH:
        found = _parts.JSONArray((text, at + 1), inner)
    else:
        found = decoder.raw_decode(text, at)
    return found


def _string(text: str, start: int) -> tuple[str, int]:
    value, size = "", 100
    while True:
        stop = cut.start() if (cut := _CUT.search(text, start + size)) else len(text)
        try:
            piece, used = _parts.scanstring(text[start:stop] + '"' * (stop < len(text)), 0)
        except json.JSONDecodeError as error:
            raise json.JSONDecodeError(error.msg, text, start + error.pos) from None
        # CPython extends it in place, where a join would copy it all in one go.
        value += piece
        if used <= stop - start:
            return value, start + used
        start, size = stop, min(size * 8, _SLICE)
