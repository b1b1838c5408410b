"""Numbers in answers, placeholders in streams, and differences between results."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from porthole.agent.claims import Grounds, spans
from porthole.agent.placeholders import Restorer, restored
from porthole.results.differences import MOST, differences

RESULT = (
    '{"Factor7": 0.87345, "r2": 23.456, "w": -1.204, "p": 3.2e-08, "n": 12045, "k": 4.6}\n10,250'
)


@pytest.mark.parametrize(
    ("answer", "missing"),
    [
        ("0.87, 0.873, .87, 0.9, 87%, 87.3 % and 87 percent", []),
        ("0.88, 0.874, 88% and 87", ["0.88", "0.874", "88%", "87"]),
        ("23.5%, 23% or 0.235 of the variance", []),
        ("−1.20, -1.2, a size of 1.2, but not -0.87", ["-0.87"]),
        ("p = 3.2e-8, 3e-08, 3.2 × 10^-8, 3.2×10⁻⁸, not 3.2e-7", ["3.2e-7"]),
        ("12,045 or 12045 or 1.2e4, not 12,054", ["12,054"]),
        ("Factor 7, Factor 8 and 5 genes", ["8", "5"]),
        ("10-250, or 10-260", ["260"]),
        ("1. BRCA1, IL-6 and ENSG00000141510.17\n**2.** https://a.example/99", []),
    ],
)
def test_numbers_that_no_result_supports(answer, missing):
    grounds = Grounds()
    grounds.add(RESULT)
    assert grounds.missing(answer) == missing
    assert [answer[start:end] for start, end in spans(answer, missing)] == missing


@given(st.floats(-1e9, 1e9), st.integers(1, 6))
def test_any_rounding_of_a_result_is_grounded(value, decimals):
    grounds = Grounds()
    grounds.add(json.dumps({"value": value}))
    assert grounds.missing(f"It is {value:.{decimals}f}, or {value:,.{decimals}f}.") == []


@given(
    st.lists(st.sampled_from(["[masked:a:1]", "[masked:a:12]", "[", "]", "[masked:", " x"])),
    st.data(),
)
def test_a_stream_is_restored_wherever_it_is_split(parts, data):
    text, table = "".join(parts), {"[masked:a:1]": "one", "[masked:a:12]": "twelve"}
    cuts = sorted(data.draw(st.sets(st.integers(0, len(text)))))
    restorer = Restorer(table)
    pieces = [restorer.feed(text[a:b]) for a, b in zip([0, *cuts], [*cuts, None], strict=True)]
    assert "".join(pieces) + restorer.flush() == restored(text, table)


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


def test_ignored_places_do_not_count_even_inside_text():
    old, new = (said(json.dumps({"rows": [{"at": n, "a/b": n, "k": n}]})) for n in (1, 2))
    ignore = ["/content/*/text/rows/*/at", "/content/0/text/rows/0/a~1b"]
    assert differences(old, new, ignore) == ["content[0].text.rows[0].k: 1 → 2"]


def test_differences_stop_at_a_limit():
    found = differences({"rows": [0] * 1000}, {"rows": [1] * 1000})
    assert (len(found), found[-1]) == (MOST + 1, "… and more")
