"""Wrapping on demand, and searching in slices."""

from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

from porthole.ui import word_wrap as wrapping
from porthole.ui.viewer import search as finding
from porthole.ui.viewer import tree_view
from porthole.ui.word_wrap import Wrapped, glyphs

PIECES = ["a", "word ", "x" * 30, " ", "\n", "\r\n", "\r", "\t", "遺", "e\u0301", "\x1b", "\u202e"]
TEXTS = st.lists(st.sampled_from(PIECES), min_size=1, max_size=80).map("".join)


@given(TEXTS, st.integers(10, 30))
def test_rows_fit_lose_nothing_and_are_the_same_from_either_end(text, width):
    with patch.object(wrapping, "ROWS_IN_BLOCK", 2):
        wrapped = Wrapped(text, width)
    rows = wrapped.rows(0, 10_000)
    pieces = [text[start:end] for start, end in rows]
    assert "".join(pieces) == text.replace("\r\n", "").replace("\n", "")
    assert all(sum(cells for _, cells in glyphs(p.removesuffix(" "))) <= width for p in pieces)
    backwards = [wrapped.step(len(text), -count) for count in range(len(rows))]
    assert backwards == [start for start, _ in reversed(rows)]


def test_rows_break_between_words():
    text = "one two three four\n\nend\n"
    assert [text[a:b] for a, b in Wrapped(text, 7).rows(0, 9)] == [
        "one two ",
        "three ",
        "four",
        "",
        "end",
    ]


@given(st.text("aAbİΣς", max_size=40), st.text("abiσ", min_size=1, max_size=3), st.booleans())
async def test_a_match_is_found_across_slices(text, needle, backwards):
    whole = finding.folded(text)
    expected = whole.rfind(needle) if backwards else whole.find(needle)
    with patch.object(finding, "SLICE", 4):
        found = await finding.find(text, needle, 0, len(text), backwards)
    assert len(whole) == len(text) and found == (None if expected < 0 else expected)


def test_a_long_array_is_ranges_whose_items_keep_their_paths():
    root = tree_view.Node({"rows": [{"n": n} for n in range(2500)]})
    (place,) = filter(None, tree_view.matches(root.value, "2499"))
    node = root.open_to(place)
    assert (node.parts, node.place, node.value) == (("rows", 2499, "n"), place, 2499)
    assert [len(part.span) for part in root.children[0].children] == [1000, 1000, 500]
