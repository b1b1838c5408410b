"""A result in a few lines, for the person who decides whether to release it."""

import json
import re
from collections import Counter

from porthole.models.plain import JsonObject, leaves
from porthole.results.amounts import size
from porthole.results.content import as_text, blocks, cell_text, encoded, mime_of
from porthole.results.data import data_of
from porthole.results.tables import tables_of
from porthole.text import counted, one_line

_WIDTH = 76
_SERVER_INFO = "io.modelcontextprotocol/serverInfo"
# What `as_text` shows, and what says only how the result was sent.
_SHOWN = ("content", "contents", "messages", "isError", "resultType", "ttlMs", "cacheScope")
_PLACEHOLDER = r"\[(masked|withheld|secret):([\w.-]+)(?:[:#]\d+)?\]"


def size_of(result: JsonObject) -> str:
    """About how large it is, without encoding it if it has text or media."""
    length = sum(
        len(str(it.get("text") or "")) + len(encoded(it) or "") * 3 // 4 for _, it in blocks(result)
    )
    return size(length or len(json.dumps(result.get("structuredContent", ""))))


class Summary:
    def __init__(self, masked: JsonObject) -> None:
        self._result = masked
        self.text = _whole_text(masked)
        self._data = data_of(masked)
        self._table = next(iter(tables_of(masked, self._data)), None)

    def lines(self) -> list[str]:
        what = "Error" if self._result.get("isError") else "Size"
        lines = [f"{what}: {size_of(self._result)}, {self._shape()}"]
        if self._table:
            lines.append(_listed("Columns", self._table.columns))
        elif isinstance(self._data, dict) and self._data:
            lines.append(_listed("Fields", list(self._data)))
        lines += [_listed("Masked", masked)] if (masked := self._masked()) else []
        kinds = Counter(
            mime_of(it).startswith("image/") for _, it in blocks(self._result) if encoded(it)
        )
        if kinds[True]:
            lines.append(
                f"Pictures: {kinds[True]:,}, without metadata. What they show is unchecked."
            )
        if kinds[False]:
            lines.append(f"Other files: {kinds[False]:,}. What they hold is unchecked.")
        return [*lines, f"Begins: {one_line(self.text, 2 * _WIDTH - 16)}"]

    def _shape(self) -> str:
        if table := self._table:
            rows, columns = counted(len(table.rows), "row"), counted(len(table.columns), "column")
            return f"a table of {rows} and {columns}"
        if isinstance(self._data, dict | list):
            return counted(len(self._data), "field" if isinstance(self._data, dict) else "item")
        return counted(self.text.count("\n") + 1, "line")

    def _masked(self) -> list[str]:
        found = {match[0]: match for match in re.finditer(_PLACEHOLDER, self.text)}
        labels = Counter("secret" if it[1] == "secret" else it[2] for it in found.values())
        return [f"{number:,} × {label}" for label, number in labels.most_common()]


def _whole_text(result: JsonObject) -> str:
    """The text, and after it whatever else would go that the text does not say."""
    text = as_text(result)
    parts, said = [text], set(re.findall(r"\w+", text))
    for key, value in result.items():
        if key == "_meta" and isinstance(value, dict):
            value = {name: each for name, each in value.items() if name != _SERVER_INFO}
        if key not in _SHOWN and value:
            rest = "\n".join(cell_text(leaf) for _, leaf in leaves(value))
            if not said.issuperset(re.findall(r"\w+", rest)):
                parts.append(f"{key}: {cell_text(value)}")
    return "\n".join(parts) or "(empty)"


def _listed(label: str, items: list[str]) -> str:
    return one_line(f"{label}: {', '.join(map(str, items[:200]))}", 2 * _WIDTH - 8)
