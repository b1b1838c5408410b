"""Put in, for the user's eyes, the values that placeholders and references stand for."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from porthole.agent.events import Mark
from porthole.calls.caller import Caller
from porthole.calls.references import REFERENCE
from porthole.config.files import stamp

MASKED = re.compile(r"\[masked:[\w-]+[:#]\d+\]")
_UNFINISHED = re.compile(r"\[(?:result:[^\[\]\n]{0,500}|[^\[\]\s]{0,300})\Z")

# A reference's value as text, or None if the conversation has no such reference.
LookUp = Callable[[str], str | None]


def restored(text: str, table: Mapping[str, str]) -> str:
    """Secrets and withheld matches stay as placeholders."""
    return MASKED.sub(lambda match: table.get(match[0], match[0]), text) if table else text


def masking_state(caller: Caller) -> object:
    """A value that changes whenever the caller's masker may come to mask other text."""
    assert caller.masker
    rules = tuple(caller.masker.rules)
    return caller.masker, rules, [stamp(Path(rule.values)) for rule in rules if rule.values]


def filled(
    text: str, marks: Iterable[Mark], table: Mapping[str, str], look_up: LookUp
) -> tuple[str, list[Mark]]:
    """An answer with its values in, and its marks in their new places."""
    shown, moved, length = [], [], 0
    for piece, mark in pieces(text, marks):
        is_reference = mark and REFERENCE.fullmatch(piece)
        shown.append(_value(piece, look_up) if is_reference else restored(piece, table))
        if mark:
            moved.append(replace(mark, start=length, end=length + len(shown[-1])))
        length += len(shown[-1])
    return "".join(shown), moved


def pieces(text: str, marks: Iterable[Mark]) -> Iterator[tuple[str, Mark | None]]:
    """The whole text, parted where its marks begin and end."""
    done = 0
    for mark in marks:
        yield text[done : mark.start], None
        yield text[mark.start : mark.end], mark
        done = mark.end
    yield text[done:], None


def _value(reference: str, look_up: LookUp) -> str:
    return reference if (value := look_up(reference)) is None else value


class Restorer:
    """Fills in streamed text, where a placeholder or a reference may be split across pieces."""

    def __init__(self, table: Mapping[str, str], look_up: LookUp = lambda _: None) -> None:
        self._table = table
        self._look_up = look_up
        self._held = ""

    def feed(self, piece: str) -> str:
        """The text that can be shown now. An ending that may start a placeholder is held."""
        text = self._held + piece
        unfinished = _UNFINISHED.search(text)
        cut = unfinished.start() if unfinished else len(text)
        self._held = text[cut:]
        shown = restored(text[:cut], self._table)
        return REFERENCE.sub(lambda match: _value(match[0], self._look_up), shown)

    def flush(self) -> str:
        text, self._held = self._held, ""
        return text
