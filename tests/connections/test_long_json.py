"""Reading in slices gives what the library gives."""

import json
import random

import pytest

from porthole.connections import long_json

PIECES = ["a", "word ", "\\", "\\\\u", '"', "\n", "é", "🧬", "\ud83d", "\udc00", "\x01"]


@pytest.mark.parametrize("ascii_only", [True, False])
def test_a_string_is_the_same_wherever_it_is_cut(ascii_only, monkeypatch):
    monkeypatch.setattr(long_json, "_SLICE", 7)
    chance, decoder = random.Random(1), json.JSONDecoder()
    for _ in range(300):
        text = "".join(chance.choices(chance.sample(PIECES, 3), k=chance.randrange(200)))
        message = {"id": 10**30, "result": {"content": [{"text": text, "more": [[text], {}]}]}}
        line = f"x {json.dumps(message, ensure_ascii=ascii_only)} "
        assert long_json.raw_decode(decoder, line, 2) == decoder.raw_decode(line, 2)


@pytest.mark.parametrize(
    "line", ['{"a": "' + "x" * 999, '["' + "x" * 999 + '\\q"]', '{"a": }', "["]
)
def test_what_is_not_json_is_refused_for_the_same_reason(line):
    with pytest.raises(json.JSONDecodeError) as expected:
        json.loads(line)
    with pytest.raises(json.JSONDecodeError, match=expected.value.msg[:8]):
        long_json.raw_decode(json.JSONDecoder(), line, 0)
