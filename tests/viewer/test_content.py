"""Results as text, media and data."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from porthole.models.servers import Contact, Outcome
from porthole.results import amounts, contacts, content
from porthole.results.result import ParsedResult
from tests.viewer.harness import medium

KEYS = "content contents messages type text data blob resource uri role structuredContent mimeType"
ANY_JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from(["image", "resource_link", "text/csv", "aGk=", "é", "[1]", "a,b\n1,2", ""]),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4)
    ),
)


def test_every_kind_of_content_is_text_or_is_described():
    result = {
        "content": [
            {"type": "text", "text": "Two plots."},
            medium(b"12345", "image/png"),
            medium(b"x" * 2000, "audio/wav"),
            {"type": "resource_link", "uri": "file:///a.csv", "name": "a"},
            {"type": "resource", "resource": {"uri": "note://b", "text": "inside"}},
            {"type": "resource", "resource": {"uri": "bin://c", "blob": "aGk="}},
            {"type": "hologram", "depth": 3},
        ]
    }
    assert content.as_text(result).splitlines() == [
        "Two plots.",
        "[image: image/png, 5 B]",
        "[audio: audio/wav, 2.0 kB]",
        "[link: file:///a.csv, a]",
        "[resource: note://b]",
        "inside",
        "[resource: bin://c, application/octet-stream, 2 B]",
        '{"type": "hologram", "depth": 3}',
    ]
    assert [(item.suffix, len(item.data)) for item in content.media(result)] == [
        (".png", 5),
        (".wav", 2000),
        (".bin", 2),
    ]


@pytest.mark.parametrize("blocks", [[], [{"type": "text", "text": " "}]])
def test_structured_data_stands_in_for_missing_text(blocks):
    assert content.as_text({"content": blocks, "structuredContent": {"n": 1}}) == '{\n  "n": 1\n}'


def test_resources_and_prompts():
    assert content.as_text({"contents": [{"uri": "a://b", "text": "only"}]}) == "only"
    said = [
        {"role": role, "content": {"type": "text", "text": "Hi"}} for role in ("user", "assistant")
    ]
    assert content.as_text({"messages": said}) == "user: Hi\n\nassistant: Hi"


@given(st.dictionaries(st.sampled_from(KEYS.split()), ANY_JSON))
def test_no_malformed_result_raises(result):
    reading = ParsedResult(result)
    assert isinstance(reading.text, str) and reading.size() >= 0
    assert len(reading.media) <= len(reading.mimes)
    for table in [*reading.tables, *reading.charts]:
        assert {len(row) for row in table.rows} == {len(table.columns)}


def test_a_line_for_each_host_with_refusals_first():
    seen = [
        Contact("a.org", 443, Outcome.FORWARDED, "GET"),
        Contact("a.org", 443, Outcome.FORWARDED, "POST"),
        Contact("b.org", 443, Outcome.FORWARDED),
        Contact("::1", 8000, Outcome.REFUSED, note="not in hosts"),
    ]
    assert contacts.summary(seen) == [
        "refused [::1]:8000: not in hosts",
        "contacted a.org: 2 requests",
        "contacted b.org: host seen, contents unread",
    ]


def test_amounts_round_into_the_next_unit():
    assert [amounts.size(n) for n in (999, 1000, 999_960)] == ["999 B", "1.0 kB", "1.0 MB"]
    spelled = [amounts.duration(s) for s in (0.0004, 0.012, 0.9999, 59.9, 61)]
    assert spelled == ["0.4 ms", "12 ms", "1.0 s", "1m 00s", "1m 01s"]


def test_a_host_that_was_not_reached_or_not_read_is_said_so_once():
    failed = Contact("a.test", 80, Outcome.FORWARDED, "GET", note="Nothing was sent: refused.")
    unread = Contact("b.test", 443, Outcome.FORWARDED, note="Host seen, contents unread: pinned.")
    assert contacts.summary([failed, unread]) == [
        "could not reach a.test: Nothing was sent: refused.",
        "contacted b.test: Host seen, contents unread: pinned.",
    ]
