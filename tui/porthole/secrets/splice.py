"""Replace spans of a text, and keep it valid if it is JSON."""

import json
import re
from collections.abc import Callable

from porthole.models.plain import Json


def splice(text: str, edits: list[tuple[int, int, str]], on_json: Callable[[Json], Json]) -> str:
    """Replace spans. Where that would break JSON text, `on_json` changes its value instead."""
    pieces, done = [], 0
    for start, end, replacement in edits:
        pieces += [text[done:start], replacement]
        done = end
    changed = "".join([*pieces, text[done:]])
    if (
        text[:100].lstrip()[:1] in ("{", "[", '"')
        # With this many edits, parsing the text is quicker than looking at each.
        and (len(edits) * 200 > len(text) or any(_could_break_json(text, *e[:2]) for e in edits))
        and not _is_json(changed)
        and _is_json(text)
    ):
        value = json.loads(text)
        if (rebuilt := on_json(value)) != value:
            return json.dumps(rebuilt, ensure_ascii=False)
    return changed


def _could_break_json(text: str, start: int, end: int) -> bool:
    """Whether the span may be a bare number, or cut through a string's end or an escape."""
    return bool(
        re.search(r'"|\\$|^[\d.eE+-]+$', text[start:end])
        or re.search(r"\\(?:u\w{,3})?$", text[max(start - 5, 0) : start])
    )


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True
