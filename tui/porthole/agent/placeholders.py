"""Put in, for the user's eyes, the values that placeholders stand for."""

import re
from collections.abc import Mapping
from pathlib import Path

from porthole.calls.caller import Caller
from porthole.config.files import stamp

MASKED = re.compile(r"\[masked:[\w-]+[:#]\d+\]")


def restored(text: str, table: Mapping[str, str]) -> str:
    """Secrets and withheld matches stay as placeholders."""
    return MASKED.sub(lambda match: table.get(match[0], match[0]), text) if table else text


def masking_state(caller: Caller) -> object:
    """A value that changes whenever the caller's masker may come to mask other text."""
    assert caller.masker
    rules = tuple(caller.masker.rules)
    return caller.masker, rules, [stamp(Path(rule.values)) for rule in rules if rule.values]
