"""One result in each of its forms. A form is worked out when it is first asked for."""

from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Generic, TypeVar

from porthole.models.plain import Json, JsonObject
from porthole.results import content
from porthole.results.data import SEPARATORS, data_of, may_be_data
from porthole.results.files import language_of, pictures_named, read_picture
from porthole.results.outline import outline
from porthole.results.plots import Chart, Intervals, charts_of, intervals_of
from porthole.results.tables import Table, tables_of

# Up to this many characters, every form can be worked out between two frames.
LIGHT = 100_000
# Up to this many, the wait for a table is short enough to open on one.
EXAMINED = 2_000_000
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
    """`arguments` may name the file that it came from. `folder` is where a local server runs."""

    def __init__(
        self, result: JsonObject, arguments: JsonObject | None = None, folder: Path | None = None
    ) -> None:
        self.result, self._folder = result, folder
        self.is_light = weight(result, LIGHT) <= LIGHT
        blocks = [block for _, block in content.blocks(result)]
        self._encoded = [data for data in map(content.encoded, blocks) if data is not None]
        self.mimes = [content.mime_of(b) for b in blocks if content.encoded(b) is not None]
        self.links = [block for block in blocks if block.get("type") == "resource_link"]
        self.texts = content.texts(result)
        self.language = language_of(blocks, arguments or {})
        structured = result.get("structuredContent")
        # Some servers repeat their text as the one value of their structured content.
        repeats = isinstance(structured, dict) and [*islice(structured.values(), 2)] == self.texts
        self._source = result | {"structuredContent": None} if repeats else result
        self.text_is_data = any(content.mime_of(block) in SEPARATORS for block in blocks) or (
            bool(self.texts) and all(map(may_be_data, self.texts[:20]))
        )
        self.may_have_data = self.text_is_data or self._source.get("structuredContent") is not None
        # Whether it is parsed to choose its view. A larger one is parsed only when asked.
        length = sum(map(len, self.texts)) or weight(structured, EXAMINED)
        self.is_examined = self.is_light or (self.may_have_data and length <= EXAMINED)

    @Kept
    def text(self) -> str:
        return content.as_text(self.result)

    @Kept
    def data(self) -> Json:
        return data_of(self._source)

    @Kept
    def outline(self) -> Json:
        """The data for a tree. The objects of a large text are parsed only as they are opened."""
        return self.data if self.is_examined else data_of(self._source, outline)

    @Kept
    def tables(self) -> list[Table]:
        return tables_of(self._source, self.data)

    @Kept
    def intervals(self) -> list[Intervals]:
        return [found for table in self.tables if (found := intervals_of(table))]

    @Kept
    def charts(self) -> list[Chart]:
        return [chart for table in self.tables for chart in charts_of(table)]

    @Kept
    def picture_files(self) -> list[Path]:
        return pictures_named(self.text, self._folder) if self._folder and self.is_light else []

    @Kept
    def media(self) -> list[content.Media]:
        return [*content.media(self.result), *filter(None, map(read_picture, self.picture_files))]

    def size(self) -> int | None:
        """The bytes of its text and media. None where a mass of data would have to be written."""
        if not (self.is_light or self.texts or self._encoded):
            return None
        media = sum(map(content.decoded_length, self._encoded))
        return media + sum(map(_bytes_in, self.texts if media else [self.text]))


def _bytes_in(text: str) -> int:
    if text.isascii():
        return len(text)
    slices = (text[start : start + _SLICE] for start in range(0, len(text), _SLICE))
    return sum(len(piece.encode(errors="replace")) for piece in slices)
