"""Turns whatever a function returns into a tool result.

A string is text. Other values are JSON, both as text and as structured content, where anything but
an object is wrapped in {"result": ...}:

- A DataFrame is one object a row, with the index unless it only counts the rows.
- A Series, dataclass, named tuple or pydantic model is an object. A Series whose index only counts
  is a list, as is a NumPy array, set, tuple or generator.
- NaN, pd.NA and pd.NaT are null. Infinity is "Infinity" or "-Infinity".
- Bytes are {"base64": ...}. A path, date or Decimal is text. Anything else is its repr.
- A mapping with two keys that read the same is a list of [key, value] pairs.

A matplotlib figure or Pillow image that is returned alone is a PNG. A result is refused above
50 MB, 1,000,000 items in one list or table, or 100 levels.
"""

import dataclasses
import json
import math
import sys
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping, MappingView, Sequence, Set
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from io import BytesIO
from pathlib import PurePath
from typing import Any
from uuid import UUID

from mcp.types import CallToolResult, ImageContent, TextContent
from pydantic import BaseModel

MOST_ITEMS = 1_000_000
LARGEST_RESULT_MB = 50
# The SDK's JSON parser gives up at about 200 levels.
DEEPEST = 100
# What each item counts for against the size, beside its text. It takes more than that in memory.
_ITEM_SIZE = 10


class ResultError(Exception):
    """The function finished, but its result is past a limit."""


def encodable(text: str) -> str:
    """Escape lone surrogates, as in odd file names, which would stop the protocol's writer."""
    return text.encode(errors="backslashreplace").decode()


def failure(message: str) -> CallToolResult:
    return CallToolResult(content=[TextContent(text=encodable(message))], is_error=True)


def success(value: object) -> CallToolResult:
    if (png := _as_png(value)) is not None:
        image = ImageContent(data=_within_limit(b64encode(png).decode()), mime_type="image/png")
        return CallToolResult(content=[image])
    if isinstance(data := to_json(value), str):
        return CallToolResult(content=[TextContent(text=_within_limit(data))])
    text = TextContent(text=_within_limit(json.dumps(data, ensure_ascii=False)))
    structured = data if isinstance(data, dict) else {"result": data}
    return CallToolResult(content=[text], structured_content=structured)


def _within_limit(text: str) -> str:
    if len(text) > LARGEST_RESULT_MB * 2**20:
        raise ResultError(f"is larger than {LARGEST_RESULT_MB} MB")
    return text


def _is(value: object, module: str, *classes: str) -> bool:
    """Like isinstance, for a library that only the user's code may have imported."""
    library = sys.modules.get(module)
    return library is not None and isinstance(value, tuple(getattr(library, c) for c in classes))


def _as_png(value: Any) -> bytes | None:
    if _is(value, "matplotlib.figure", "Figure"):
        save = value.savefig
    elif _is(value, "PIL.Image", "Image"):
        save = value.save
    else:
        return None
    buffer = BytesIO()
    save(buffer, format="png")
    return buffer.getvalue()


def to_json(value: object) -> Any:
    return _Converter().plain(value)


class _Converter:
    """Turns one value into JSON data, and stops at the limit: a generator may never end."""

    def __init__(self) -> None:
        self._room = LARGEST_RESULT_MB * 2**20

    def plain(self, value: Any, depth: int = 0) -> Any:
        """Plain JSON data for any value. What has no better form becomes its repr."""
        if depth > DEEPEST:
            raise ResultError(f"contains itself, or is nested more than {DEEPEST} deep")
        self._room -= _ITEM_SIZE + (len(value) if isinstance(value, str | bytes | bytearray) else 0)
        if self._room < 0:
            raise ResultError(f"is larger than {LARGEST_RESULT_MB} MB")
        match value:
            case None | bool():
                return value
            case Enum():
                return self.plain(value.value, depth)
            case int():
                return int(value)
            case float():
                if math.isnan(value):
                    return None
                return float(value) if math.isfinite(value) else json.dumps(value)
            case str() | PurePath() | Decimal() | Fraction() | UUID() | timedelta():
                return encodable(str(value))
            case bytes() | bytearray() | memoryview():
                return {"base64": b64encode(value).decode()}
            case _ if _is(value, "pandas.api.typing", "NAType", "NaTType"):
                return None
            case date() | time():
                return value.isoformat()
            case Mapping():
                return self._object(value.items(), depth)
            case BaseModel():
                return self.plain(value.model_dump(), depth)
            case tuple() if hasattr(value, "_asdict"):
                return self.plain(value._asdict(), depth)
            case Set() if not isinstance(value, MappingView):
                return self._array(_sorted(value), depth)
            case Sequence() | Iterator() | MappingView():
                return self._array(value, depth)
        return self._library_value(value, depth)

    def _library_value(self, value: Any, depth: int) -> Any:
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            names = (field.name for field in dataclasses.fields(value))
            return self._object(((name, getattr(value, name)) for name in names), depth)
        if _is(value, "pandas", "DataFrame"):
            return self._table(value, depth)
        if _is(value, "pandas", "Series") and not _only_counts(value.index):
            return self._object(value.items(), depth)
        is_array = _is(value, "pandas.api.extensions", "ExtensionArray")
        if is_array or _is(value, "pandas", "Series", "Index"):
            return self._array(value, depth)
        if _is(value, "numpy", "ndarray", "generic"):
            _check_count(value.size)
            # tolist() gives bare integers for fine times, and leaves long doubles as they are.
            if value.dtype.kind in "Mm" or value.dtype.char == "G":
                value = value.astype(str)
            elif value.dtype.char == "g":
                value = value.astype(float)
            return self.plain(value.tolist(), depth)
        return self.plain(repr(value), depth)

    def _table(self, frame: Any, depth: int) -> list[Any]:
        """One object a row. The index is kept, since it often holds the gene or the sample."""
        _check_count(frame.size)
        if not _only_counts(frame.index):
            frame = frame.reset_index(allow_duplicates=True)
        columns = list(frame.columns)
        rows = frame.itertuples(index=False, name=None)
        return [self._object(zip(columns, row, strict=True), depth + 1) for row in rows]

    def _array(self, items: Any, depth: int) -> list[Any]:
        array = []
        for item in items:
            array.append(self.plain(item, depth + 1))
            _check_count(len(array))
        return array

    def _object(self, items: Iterable[tuple[Any, Any]], depth: int) -> dict[str, Any] | list[Any]:
        """An object, or [key, value] pairs where two keys would be the same text."""
        pairs = [[self.plain(key, depth + 1), self.plain(item, depth + 1)] for key, item in items]
        data = {key if isinstance(key, str) else json.dumps(key): item for key, item in pairs}
        return data if len(data) == len(pairs) else pairs


def _only_counts(index: Any) -> bool:
    return index.name is None and bool(index.equals(sys.modules["pandas"].RangeIndex(len(index))))


def _sorted(items: Set[Any]) -> list[Any]:
    try:
        return sorted(items)
    except TypeError:
        return sorted(items, key=repr)


def _check_count(count: int) -> None:
    if count > MOST_ITEMS:
        raise ResultError(f"has more than {MOST_ITEMS:,} items")
