"""JSON values: make them from our own objects, walk their leaves, and spell a path."""

import json
import re
from collections.abc import Container, Iterable, Iterator
from typing import Any

Json = Any
JsonObject = dict[str, Any]
Parts = tuple[str | int, ...]


def plain(value: Any) -> Json:
    """A dataclass as JSON data. Dictionaries are JSON already, and are shared, not copied."""
    if fields := getattr(value, "__dataclass_fields__", None):
        return {name: plain(getattr(value, name)) for name in fields}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value


def spell(parts: Iterable[str | int]) -> str:
    """Such as `genes[0]`, `request.key` or `headers["a.b"]`."""
    path = ""
    for part in parts:
        if isinstance(part, str) and re.fullmatch(r"[\w-]+", part):
            path += f".{part}" if path else part
        else:
            path += f"[{json.dumps(part, ensure_ascii=False)}]"
    return path


def pointer_key(step: str) -> str:
    """The key that one step of a JSON pointer names."""
    return step.replace("~1", "/").replace("~0", "~")


def leaves(value: Json, whole: Container[Parts] = ()) -> Iterator[tuple[Parts, Json]]:
    """Each scalar, empty list and empty object in order. What is at a `whole` path is one leaf."""
    stack: list[tuple[Parts, Json]] = [((), value)]
    while stack:
        parts, item = stack.pop()
        if whole and parts in whole:
            yield parts, item
        elif isinstance(item, dict) and item:
            stack.extend(((*parts, key), item[key]) for key in reversed(item))
        elif isinstance(item, list) and item:
            stack.extend(((*parts, index), item[index]) for index in reversed(range(len(item))))
        elif parts or not isinstance(item, dict):
            yield parts, item


def is_deeper(value: Json, levels: int) -> bool:
    """Whether its lists and objects nest more than so many levels deep."""
    level: list[Json] = [[value]]
    for _ in range(levels + 1):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, (dict, list))
        ]
        if not level:
            return False
    return True
