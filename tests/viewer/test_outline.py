"""Large JSON, parsed only where it is opened."""

import json
import tracemalloc
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from porthole.results import outline as outlines
from porthole.results.content import pretty
from porthole.results.outline import outline, whole
from tests.viewer.harness import data, showing

SCALARS = st.none() | st.booleans() | st.integers() | st.text('a"\\{}[],: é', max_size=4)
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text("ab{,", max_size=2), inner)
)


def attempt(parse, text):
    try:
        return parse(text)
    except ValueError:
        return ValueError


@given(VALUES, st.sampled_from([None, 1]), st.integers(0, 200), st.sampled_from(["", *',:]}"{ ']))
def test_an_outline_is_the_json_or_fails_as_it_does(value, indent, at, stray):
    text = json.dumps(value, indent=indent)
    damaged = text[:at] + stray + text[at + 1 :]
    with patch.object(outlines, "MOST_OBJECTS", 1):
        assert pretty(outline(text)) == pretty(value)
        assert attempt(lambda t: whole(outline(t)), damaged) == attempt(json.loads, damaged)


@pytest.mark.parametrize("around", ["[%s]", '{"data": {"rows": [%s]}}'])
def test_an_outline_takes_less_memory_than_its_text(around):
    text = around % ", ".join(['{"down": ' * 50 + "1" + "}" * 50] * 1000)
    tracemalloc.start()
    kept = outline(text)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(text) and whole(kept) == json.loads(text)


async def test_the_tree_of_a_large_result_opens_finds_and_hands_on_plain_values():
    rows = [{"n": n, "at": {"gene": f"G{n}"}} for n in range(5000)]
    async with showing(data({"rows": rows})) as user:
        await user.press("2")
        await user.sees("5,000 items")
        await user.press("/", *"g4321", "enter")
        await user.sees('gene: "G4321"')
        await user.press("left", "enter")
        await user.until(lambda: user.app.picked)
        assert user.app.picked == [{"gene": "G4321"}]
