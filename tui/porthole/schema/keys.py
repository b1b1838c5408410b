"""Read a spelled path, such as `request.genes[0]`, and suggest the key that was meant."""

import json
import re
from collections.abc import Iterable
from functools import lru_cache

from porthole.models.plain import Parts

STEP = re.compile(r'\.?([^.\[\]=]+)|\[([0-9]{1,9})\]|\[("(?:[^"\\]|\\.)*")\]')
PATH = re.compile(f"(?:{STEP.pattern})+")


@lru_cache(maxsize=16_384)
def split_path(path: str) -> Parts:
    """The inverse of `spell`. A form asks for the same paths after every key."""
    return tuple(
        key or (int(index) if index else json.loads(quoted))
        for key, index, quoted in STEP.findall(path)
    )


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A question to append to a message, or nothing."""
    from difflib import get_close_matches

    folded = {key.lower(): key for key in known}
    close = get_close_matches(word[:100].lower(), folded, n=1)
    return f' Did you mean "{folded[close[0]]}"?' if close else ""
