"""Return values as JSON, and docstring types as Python types."""

import itertools
import json
from collections import namedtuple
from dataclasses import make_dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from PIL import Image

from porthole_module.results import ResultError, success, to_json
from porthole_module.signatures import documented_type


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ([float("nan"), float("-inf"), 3.2e-300], [None, "-Infinity", 3.2e-300]),
        ({10, 9}, [9, 10]),
        (b"\xff", {"base64": "/w=="}),
        ([Path("a/b"), Decimal("0.10"), date(2024, 3, 7)], ["a/b", "0.10", "2024-03-07"]),
        ({1: "a", ("x", 2): "b"}, {"1": "a", '["x", 2]': "b"}),
        ({1: "a", "1": "b"}, [[1, "a"], ["1", "b"]]),
        ({"b": 1, "a": 2}.keys(), ["b", "a"]),
        (namedtuple("Test", "p")(0.5), {"p": 0.5}),
        (make_dataclass("Gene", ["name"])("ESR1"), {"name": "ESR1"}),
        (np.array([[1, np.nan]]), [[1, None]]),
        ([np.int64(2), np.bool_(True), np.longdouble(0.5)], [2, True, 0.5]),
        (np.array(["2024-03-07"], "datetime64[ns]"), ["2024-03-07T00:00:00.000000000"]),
        (pd.DataFrame({"n": [2**60 + 1], "p": [np.nan]}), [{"n": 2**60 + 1, "p": None}]),
        (pd.DataFrame({"p": [0.5]}, index=["ESR1"]), [{"index": "ESR1", "p": 0.5}]),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), [[["a", 1], ["a", 2]]]),
        (pd.Series([1, 2], index=["x", "y"]), {"x": 1, "y": 2}),
        (pd.Series([pd.NA, pd.NaT]), [None, None]),
        (pd.Series(["a", "a"], dtype="category").unique(), ["a"]),
        (1j, "1j"),
    ],
)
def test_values_become_json(value, expected):
    assert json.loads(json.dumps(to_json(value), allow_nan=False)) == expected


@pytest.mark.parametrize("picture", [Figure(figsize=(1, 1)), Image.new("RGB", (2, 2))])
def test_pictures_become_images(picture):
    (block,) = success(picture).content
    assert (block.mime_type, block.data[:5]) == ("image/png", "iVBOR")


@pytest.mark.parametrize(
    "make", [itertools.count, lambda: np.zeros((2000, 2000), bool), lambda: "x" * 51 * 2**20]
)
def test_a_result_past_the_limits_is_refused(make):
    with pytest.raises(ResultError):
        success(make())


leaves = st.none() | st.floats() | st.integers() | st.binary() | st.text(st.characters())


@given(st.recursive(leaves, lambda x: st.lists(x) | st.sets(leaves) | st.dictionaries(leaves, x)))
def test_any_result_survives_the_wire(value):
    result = success([value])
    sent = json.loads(result.model_dump_json(by_alias=True))
    assert sent["structuredContent"]["result"] == json.loads(result.content[0].text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("List[str]", list[str]),
        ("list of floats", list[float]),
        ("str or list of str, optional", str | list[str]),
        ("int, default 5", int),
        ("str or numpy.ndarray", Any),
        ("", Any),
    ],
)
def test_docstring_types(text, expected):
    assert documented_type(text) == expected


@pytest.mark.parametrize("item", [lambda: "x" * 100_000, lambda: {"row": ["x" * 1000] * 100}])
def test_an_endless_generator_is_refused_at_the_limit(item):
    made = []

    def endless():
        while True:
            made.append(None)
            yield item()

    with pytest.raises(ResultError, match="larger than 50 MB"):
        success(endless())
    assert len(made) < 600
