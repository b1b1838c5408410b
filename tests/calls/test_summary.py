"""Any result, however malformed, can be summed up for the question about it."""

from hypothesis import given, settings
from hypothesis import strategies as st

from porthole.calls.summary import Summary
from porthole.gate.media import without_media, without_metadata
from tests.calls.people import text_result

keys = st.sampled_from(["type", "text", "data", "blob", "mimeType", "resource", "uri", "content"])
texts = st.sampled_from(
    ["image", "text/csv", "a,b\n1,2\n3,4", '{"a": [1]}', "iVBORw0KGgo=", "é", ""]
)
values = st.recursive(
    texts | st.none() | st.integers() | st.floats(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=4),
)
parts = st.sampled_from(["content", "contents", "messages", "structuredContent", "_meta", "other"])


@settings(max_examples=300)
@given(st.dictionaries(parts, values, max_size=3))
def test_it_is_short_and_never_fails(result):
    summary = Summary(without_metadata(without_media(result)[0], always=False))
    assert summary.text
    assert 2 <= len(summary.lines()) <= 6


def test_plain_text_is_seen_to_be_a_table():
    for text in ("id\tage\nA\t4\nB\t5", "| id | age |\n|---|---|\n| A | 4 |\n| B | 5 |"):
        size, columns, *_ = Summary(text_result(text)).lines()
        assert (size.endswith("2 rows and 2 columns"), columns) == (True, "Columns: id, age")


def test_the_whole_text_has_all_that_would_go():
    extra = {"structuredContent": {"name": "Okafor"}, "_meta": {"by": "Moreau"}, "note": "Tanaka"}
    text = Summary(text_result("One row.") | extra).text
    assert all(name in text for name in ("Okafor", "Moreau", "Tanaka"))
