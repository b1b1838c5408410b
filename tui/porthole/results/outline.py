"""Read large JSON text without holding all of its objects, which take many times its size.

An outline is the JSON's value, with an `Unparsed` in place of each small part that has objects.
"""

import json
import re
from contextlib import suppress
from dataclasses import dataclass

from porthole.models.plain import Json

# A part with more objects than this is taken apart, so opening any one part is quick.
MOST_OBJECTS = 500
_GAP = re.compile(r"[ \t\n\r]*([,:]?)[ \t\n\r]*")


@dataclass(slots=True)
class Unparsed:
    """A stretch of the text that is known to be a valid object or array."""

    text: str
    start: int
    end: int

    def parse(self) -> Json:
        return json.loads(self.text[self.start : self.end])


def opened(value: Json) -> Json:
    """A part of an outline as a value whose own items can be read."""
    return value.parse() if isinstance(value, Unparsed) else value


def whole(value: Json) -> Json:
    """A part of an outline as plain JSON."""
    if isinstance(value, dict):
        return {key: whole(item) for key, item in value.items()}
    return list(map(whole, value)) if isinstance(value, list) else opened(value)


def outline(text: str) -> Json:
    """Raises ValueError if the text is not JSON, and RecursionError if it nests too deeply."""
    objects = 0

    def count(_: object) -> None:
        """The library's parser checks each object, which is then dropped."""
        nonlocal objects
        if (objects := objects + 1) > MOST_OBJECTS:
            raise _Large

    decode = json.JSONDecoder(object_pairs_hook=count).raw_decode

    def read(start: int) -> tuple[Json, int]:
        nonlocal objects
        objects = 0
        with suppress(_Large):
            value, end = decode(text, start)
            return Unparsed(text, start, end) if objects else value, end
        is_object, keys, items = text[start] == "{", [], list[Json]()
        sign, at = _gap(text, start + 1)
        while not items or sign == ",":
            if is_object:
                key, at = read(at)
                sign, at = _gap(text, at)
                if not isinstance(key, str) or sign != ":":
                    raise ValueError("A key was expected.")
                keys.append(key)
            item, at = read(at)
            items.append(item)
            sign, at = _gap(text, at)
        if sign or not text.startswith("}" if is_object else "]", at):
            raise ValueError("A comma or a closing bracket was expected.")
        return dict(zip(keys, items, strict=True)) if is_object else items, at + 1

    before, start = _gap(text, 0)
    value, end = read(start)
    if before or _gap(text, end) != ("", len(text)):
        raise ValueError("There is more than the JSON.")
    return opened(value)


def _gap(text: str, at: int) -> tuple[str, int]:
    """The comma or colon that comes next, if one does, and where the next value starts."""
    found = _GAP.match(text, at)
    return (found[1], found.end()) if found else ("", at)


class _Large(Exception):
    pass
