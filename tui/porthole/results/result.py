"""One result in each of its forms. A form is worked out when it is first asked for."""

from collections.abc import Callable
from typing import Generic, TypeVar

from porthole.models.plain import Json, JsonObject
from porthole.results import content
from porthole.results.outline import outline
from porthole.results.tables import SEPARATORS, Chart, Table, charts_of, tables_of

# Up to this many characters, every form can be worked out between two frames.
LIGHT = 100_000
_SLICE = 1_000_000

Form = TypeVar("Form")


def weight(value: Json, limit: int) -> int:
    """Roughly the length of a value as JSON, without its base64. Counting stops past the limit."""
    total, waiting = 0, [value]
    while waiting and total <= limit:
        item = waiting.pop()
        if isinstance(item, dict | list):
            total += 10 * len(item)
            if total <= limit and isinstance(item, dict):
                skipped = content.encoded(item)
                waiting += [*item, *(inner for inner in item.values() if inner is not skipped)]
            elif total <= limit:
                waiting += item
        elif isinstance(item, str):
            total += len(item)
    return total


class Kept(Generic[Form]):
    """A cached property. Python 3.11's own has one lock for all instances, so a thread that is
    parsing the last result would hold up the next."""

    def __init__(self, work_out: Callable[["ParsedResult"], Form]) -> None:
        self._work_out = work_out

    def __get__(self, reading: "ParsedResult", owner: object) -> Form:
        form = vars(reading)[self._work_out.__name__] = self._work_out(reading)
        return form


class ParsedResult:
    def __init__(self, result: JsonObject) -> None:
        self.result = result
        self.is_light = weight(result, LIGHT) <= LIGHT
        blocks = [block for _, block in content.blocks(result)]
        self._encoded = [data for data in map(content.encoded, blocks) if data is not None]
        self.mimes = [content.mime_of(b) for b in blocks if content.encoded(b) is not None]
        self.links = [str(b.get("uri")) for b in blocks if b.get("type") == "resource_link"]
        self.texts = content.texts(result)
        self.text_is_json = bool(self.texts) and all(map(content.looks_like_json, self.texts))
        self.may_have_data = self.text_is_json or result.get("structuredContent") is not None
        separated = any(content.mime_of(block) in SEPARATORS for block in blocks)
        self.may_have_tables = self.may_have_data or separated

    @Kept
    def text(self) -> str:
        return content.as_text(self.result)

    @Kept
    def data(self) -> Json:
        return content.data_of(self.result)

    @Kept
    def outline(self) -> Json:
        """The data for a tree. The objects of a large text are parsed only as they are opened."""
        return self.data if self.is_light else content.data_of(self.result, outline)

    @Kept
    def tables(self) -> list[Table]:
        return tables_of(self.result, self.data)

    @Kept
    def charts(self) -> list[Chart]:
        return [chart for table in self.tables for chart in charts_of(table)]

    @Kept
    def media(self) -> list[content.Media]:
        return content.media(self.result)

    def size(self) -> int | None:
        """The bytes of its text and media. None where a mass of data would have to be written."""
        if not (self.is_light or self.texts or self._encoded):
            return None
        media = sum(len(data) * 3 // 4 - data[-2:].count("=") for data in self._encoded)
        return media + sum(map(_bytes_in, self.texts if media else [self.text]))


def _bytes_in(text: str) -> int:
    if text.isascii():
        return len(text)
    slices = (text[start : start + _SLICE] for start in range(0, len(text), _SLICE))
    return sum(len(piece.encode(errors="replace")) for piece in slices)
