"""Make text from servers, models and users safe to put on a terminal."""

import json
import re
import time
from typing import Any

# Controls (but not tab or newline), and characters that are invisible or reorder their neighbours.
_HIDDEN = (
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f"
    "\u200b-\u200f\u2028-\u202e\u2060-\u206f\u3164\ud800-\udfff\ufe00-\ufe0e\ufeff\uffa0"
    "\ufff9-\ufffb\U0001d173-\U0001d17a\U000e0000-\U000e0fff]"
)
_PLAIN = b"\t\n" + bytes(range(0x20, 0x7F))


def _spell(match: re.Match[str]) -> str:
    code = ord(match.group())
    return f"\\x{code:02x}" if code < 0x100 else f"\\u{{{code:04x}}}"


def _is_plain(text: str) -> bool:
    """Most text is, and this test is many times quicker than the pattern."""
    return text.isascii() and not text.encode().translate(None, _PLAIN)


def has_hidden(text: str) -> bool:
    return not _is_plain(text) and re.search(_HIDDEN, text) is not None


def visible(text: str) -> str:
    """Spell out every control and hidden character. Tabs and newlines stay."""
    if _is_plain(text):
        return text
    return re.sub(_HIDDEN, _spell, text.replace("\r\n", "\n"))


def one_line(text: str, limit: int = 200) -> str:
    """Visible text on a single line of at most `limit` characters."""
    line = " ".join(visible(text[: limit * 4]).split())
    return line if len(line) <= limit and len(text) <= limit * 4 else line[: limit - 1] + "…"


def as_json(value: object, **layout: Any) -> str:
    """Always valid JSON, which has no word for these two: NaN is null, and infinity is 1e999."""
    try:
        return json.dumps(value, allow_nan=False, **layout)
    except ValueError:
        pieces = r'"[^"\\]*+(?:\\.[^"\\]*+)*+"|NaN|Infinity'
        spelled = {"NaN": "null", "Infinity": "1e999"}
        return re.sub(pieces, lambda m: spelled.get(m[0], m[0]), json.dumps(value, **layout))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def when(moment: float, layout: str = "%Y-%m-%d %H:%M:%S") -> str:
    return time.strftime(layout, time.localtime(moment))
