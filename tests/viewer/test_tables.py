"""The tables and charts that are found in a result, and CSV."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from porthole.results.plots import charts_of
from porthole.results.tables import Table, order_by, table_of, to_csv
from porthole.ui.viewer.chart_view import bar
from tests.viewer.harness import data

SHAPES = {
    "records": ([{"a": 1}, {"b": 2, "a": 3}], ["a", "b"], [[1, None], [3, 2]]),
    "wrapped": ({"result": [{"a": 1}]}, ["a"], [[1]]),
    "nested": ([{"id": 1, "at": {"x": 2}}], ["id", "at.x"], [[1, 2]]),
    "numbers": ({"a": 1, "b": None}, ["name", "value"], [["a", 1], ["b", None]]),
    "objects": ({"r": {"x": 1}, "s": {"x": 2}}, ["name", "x"], [["r", 1], ["s", 2]]),
    "columns": ({"x": [1, 2], "y": [3, 4]}, ["x", "y"], [[1, 3], [2, 4]]),
    "grid": ({"columns": ["x", "y"], "rows": [[1, 2], [3, 4]]}, ["x", "y"], [[1, 2], [3, 4]]),
    "square": (
        {"labels": ["A", "B"], "counts": [[1, 2], [3, 4]]},
        ["name", "A", "B"],
        [["A", 1, 2], ["B", 3, 4]],
    ),
    "stacked, with a look-up": (
        {
            "low": {"E1": -1, "E2": -2},
            "high": {"E3": 3, "E4": 4},
            "symbol": {"E1": "a", "E2": None, "E3": "c", "E4": "d"},
        },
        ["name", "symbol", "value", "in"],
        [
            ["E1", "a", -1, "low"],
            ["E2", None, -2, "low"],
            ["E3", "c", 3, "high"],
            ["E4", "d", 4, "high"],
        ],
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_shapes(shape):
    value, columns, rows = SHAPES[shape]
    table = table_of(data(value))
    assert (table.columns, table.rows) == (columns, rows)


@pytest.mark.parametrize("value", [{}, [], {"a": "x", "b": 1}, [{f"k{n}": n} for n in range(500)]])
def test_what_is_no_table(value):
    assert table_of(data(value)) is None


def test_lists_that_only_share_a_length_are_not_paired_up():
    value = {"note": "x", "up": ["A", "B"], "down": ["C", "D"]}
    assert table_of(data(value)).columns == ["value"]


def test_a_csv_resource_keeps_its_digits():
    source = {"uri": "a://b", "mimeType": "text/csv", "text": "\ufeffid,n\r\n007,-1.5\r\n1e5,\r\n"}
    assert table_of({"contents": [source]}) == Table(["id", "n"], [["007", -1.5], ["1e5", None]])


def cells(*values):
    return list(csv.reader(io.StringIO(to_csv(["=name"], [[v] for v in values]), newline="")))


def test_no_formula_acts_and_numbers_stay_numbers():
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "\r=1", "  =1", "＝1"]
    assert cells(*formulas) == [["'=name"], *([f"'{formula}"] for formula in formulas)]
    numbers = [-0.05, "-0.05", 3.2e-8, 9223372036854775001]
    assert cells(*numbers)[1:] == [["-0.05"], ["-0.05"], ["3.2e-08"], ["9223372036854775001"]]


@given(st.text(st.characters(codec="utf-8") | st.sampled_from('=+-@",;\r\n\t '), min_size=1))
def test_any_text_comes_back_as_one_cell(value):
    ((cell,),) = cells(value)[1:]
    assert cell in (value, f"'{value}") and not cell.lstrip().startswith(("=", "@"))


def test_order_is_by_value_with_the_missing_last():
    table = Table(["x"], [[None], [10], ["9"], ["b"], [float("nan")], [-1e-9], ["A"]])
    assert order_by(table, 0, False) == [5, 2, 1, 6, 3, 0, 4]
    assert order_by(table, 0, True) == [1, 2, 5, 3, 6, 0, 4]


def test_a_matrix_is_a_heat_map_first_and_records_are_bars_first():
    matrix = charts_of(table_of(data({"r": {"x": 1, "y": -2}, "s": {"x": 3, "y": None}})))
    assert [(c.is_heat_map, c.low, c.high) for c in matrix] == [(1, -2, 3), (0, 0, 3), (0, -2, 0)]
    rows = [{"id": "ENSG01", "symbol": "A", "n": 1, "p": 2}, {"id": "ENSG02", "n": 5, "p": 1}]
    bars, *_, heat = charts_of(table_of(data(rows)))
    assert bars.rows == [["A", 1], ["ENSG02", 5]] and heat.is_heat_map


def test_what_cannot_be_drawn_does_not_set_the_scale():
    (chart,) = charts_of(Table(["n"], [[1], [float("nan")], [float("inf")], [10**400]]))
    assert (chart.low, chart.high) == (0, 1)
    assert charts_of(Table(["flag"], [[True], [False]])) == []


def test_both_sides_of_zero_share_one_scale():
    assert [bar(value, -2, 6, 8).plain for value in (-2, -1, 0, 2, 6)] == [
        "██      ",
        " █      ",
        "        ",
        "  ██    ",
        "  ██████",
    ]


@given(st.lists(st.floats(-1e299, 1e299), min_size=1), st.integers(2, 50))
def test_a_bar_fits_and_only_zero_is_blank(values, width):
    for value in values:
        drawn = bar(value, min(0, *values), max(0, *values), width).plain
        assert len(drawn) == width and drawn.isspace() == (value == 0)


def test_a_small_matrix_comes_before_a_larger_table_beside_it():
    scores = [{"class": name, "precision": 1, "recall": 1, "f1": 1} for name in "abc"]
    value = {"scores": scores, "confusion": {"a": {"a": 9, "b": 1}, "b": {"a": 2, "b": 8}}}
    assert table_of({"structuredContent": value}).rows == [["a", 9, 1], ["b", 2, 8]]


def test_a_table_has_the_notes_around_it():
    value = {"notes": ["Few events.", "Two left out."], "cox": {"warning": "W", "rows": [{"a": 1}]}}
    table = table_of(data(value))
    assert (table.rows, table.notes) == ([[1]], ["Few events.", "Two left out.", "W"])


def test_a_table_is_found_in_a_field_and_beside_prose():
    expected = (["id", "n"], [["007", 1]])
    texts = [{"type": "text", "text": text} for text in ("One row.", "id,n\n007,1")]
    for result in ({"structuredContent": {"content": "id,n\n007,1"}}, {"content": texts}):
        assert (table_of(result).columns, table_of(result).rows) == expected


def test_a_csv_resource_keeps_its_table_after_a_json_list_as_long():
    file = {"uri": "lab://t.csv", "mimeType": "text/csv", "text": "gene,n\nA,1\nB,2\n"}
    blocks = [{"type": "text", "text": '["a","b"]'}, {"type": "resource", "resource": file}]
    assert table_of({"content": blocks}).columns == ["gene", "n"]
