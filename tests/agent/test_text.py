"""Placeholders and references in streams, and differences between results."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from porthole.agent.filling import Filler, restored
from porthole.results.differences import MOST, differences


@given(
    st.lists(
        st.sampled_from(
            ["[masked:a:1]", "[masked:a:12]", "[", "]", "[masked:", " x", "[result:1/a b]"]
        )
    ),
    st.data(),
)
def test_a_stream_is_restored_wherever_it_is_split(parts, data):
    text, table = "".join(parts), {"[masked:a:1]": "one", "[masked:a:12]": "twelve"}
    cuts = sorted(data.draw(st.sets(st.integers(0, len(text)))))
    restorer = Filler(table, None)
    pieces = [restorer.feed(text[a:b]) for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
    assert "".join(pieces) + restorer.feed("", is_last=True) == restored(text, table)


def said(text):
    return {"content": [{"type": "text", "text": text}]}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (said("a") | {"_meta": {"at": 1}}, said("a") | {"isError": False}, []),
        (said('{"a": 1, "b": NaN}'), said('{"b":NaN,"a":1.0}'), []),
        (said('{"a": [1]}'), said('{"a": [true, 2]}'), [".a[0]: 1 → true", ".a[1]: (absent) → 2"]),
        (said("a\nb\nc"), said("a\nnew\nb\nc"), [', line 2: (absent) → "new"']),
        (said("a\x1b"), said("a\u202e"), [': "a\\u001b" → "a\\u{202e}"']),
        (said("x" * 99 + "a"), said("x" * 99 + "b"), [f': "…{"x" * 20}a" → "…{"x" * 20}b"']),
    ],
)
def test_differences(old, new, expected):
    assert differences(old, new) == [f"content[0].text{line}" for line in expected]


def test_differences_stop_at_a_limit():
    found = differences({"rows": [0] * 1000}, {"rows": [1] * 1000})
    assert (len(found), found[-1]) == (MOST + 1, "… and more")
