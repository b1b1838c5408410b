"""Read large JSON text without holding all of its objects, which take many times its size.

An outline is the JSON's value, with an `Unparsed` in place of each small part that has objects.
"""

import json
import re

from porthole.models.plain import Json

# A part with more objects than this is taken apart, so opening any one part is quick.
MOST_OBJECTS = 500
_SPACE = re.compile(r"[ \t\n\r]*")
_AFTER_KEY = re.compile(r"[ \t\n\r]*:[ \t\n\r]*")
_AFTER_ITEM = re.compile(r"[ \t\n\r]*(,?)[ \t\n\r]*")


class Unparsed:
    """A stretch of the text that is known to be a valid object or array."""

    __slots__ = ("_end", "_start", "_text")

    def __init__(self, text: str, start: int, end: int) -> None:
        self._text, self._start, self._end = text, start, end

    def parse(self) -> Json:
        return json.loads(self._text[self._start : self._end])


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
    value, end = _Outliner(text).read(_skip(text, 0))
    if _skip(text, end) < len(text):
        raise ValueError("There is more after the JSON.")
    return opened(value)


def _skip(text: str, at: int) -> int:
    return found.end() if (found := _SPACE.match(text, at)) else at


class _Large(Exception):
    pass


class _Outliner:
    def __init__(self, text: str) -> None:
        self._text = text
        self._objects = 0
        self._decode = json.JSONDecoder(object_pairs_hook=self._count).raw_decode

    def _count(self, _: object) -> None:
        """The library's parser checks each object, which is then dropped."""
        self._objects += 1
        if self._objects > MOST_OBJECTS:
            raise _Large

    def read(self, start: int) -> tuple[Json, int]:
        self._objects = 0
        try:
            value, end = self._decode(self._text, start)
        except _Large:
            pass
        else:
            return Unparsed(self._text, start, end) if self._objects else value, end
        return self._take_apart(start)

    def _take_apart(self, start: int) -> tuple[Json, int]:
        text, is_object = self._text, self._text[start] == "{"
        keys, items, at = [], [], _skip(text, start + 1)
        while True:
            if is_object:
                key, at = self.read(at)
                if not (isinstance(key, str) and (colon := _AFTER_KEY.match(text, at))):
                    raise ValueError("A key was expected.")
                keys.append(key)
                at = colon.end()
            item, at = self.read(at)
            items.append(item)
            after = _AFTER_ITEM.match(text, at)
            assert after
            at = after.end()
            if not after[1]:
                break
        if not text.startswith("}" if is_object else "]", at):
            raise ValueError("A comma or a closing bracket was expected.")
        return dict(zip(keys, items, strict=True)) if is_object else items, at + 1
