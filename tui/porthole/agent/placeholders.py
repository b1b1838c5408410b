"""Put masked values back for display. Secrets and withheld matches stay as placeholders."""

import re
from collections.abc import Mapping

MASKED = re.compile(r"\[masked:[\w-]+[:#]\d+\]")
_UNFINISHED = re.compile(r"\[[^\[\]\s]{0,300}\Z")


def restored(text: str, table: Mapping[str, str]) -> str:
    return MASKED.sub(lambda match: table.get(match[0], match[0]), text) if table else text


class Restorer:
    """For streamed text, where a placeholder may be split across pieces."""

    def __init__(self, table: Mapping[str, str]) -> None:
        self._table = table
        self._held = ""

    def feed(self, piece: str) -> str:
        """The text that can be shown now. An ending that may start a placeholder is held."""
        text = self._held + piece
        unfinished = _UNFINISHED.search(text) if self._table else None
        cut = unfinished.start() if unfinished else len(text)
        self._held = text[cut:]
        return restored(text[:cut], self._table)

    def flush(self) -> str:
        text, self._held = self._held, ""
        return text
