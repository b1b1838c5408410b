"""The one reader of delimited tables."""

import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from porthole.models.delimited import parse_table, read_table

TABLE = [["id", "name"], ["007", "Okafor, N"], ["8", ""]]


@pytest.mark.parametrize(
    ("text", "separator"),
    [
        ('\ufeffid,name\r\n007,"Okafor, N"\r\n\r\n8,\r\n', ","),
        ("id\tname\n007\tOkafor, N\n8\t", "\t"),
        ("id;name\n007;Okafor, N\n8;", ";"),
        ("| id | name |\n|:--|---|\n| 007 | Okafor, N |\n| 8 | |\n", "|"),
    ],
)
def test_a_table_is_read_with_any_separator(text, separator):
    assert parse_table(text, separator) == TABLE


@pytest.mark.parametrize("text", ["", "a,b\n1,2,3", "Yes, it is.\nNo."])
def test_other_text_is_no_table(text):
    assert parse_table(text, ",") is None


def test_one_column_is_a_table_and_so_is_a_header_alone():
    assert parse_table("id\n007\n", ",") == [["id"], ["007"]]
    assert parse_table("id,name\n", ",") == [TABLE[0]]


@pytest.mark.parametrize("is_heading", ["id".__eq__, lambda cell: False])
def test_titles_above_the_header_are_passed_over(is_heading):
    lines = ["Export of ward 4\n", "\n", "id;name\n", "007;Okafor, N\n", ";\n", "8;\n"]
    assert list(read_table(lines, is_heading)) == TABLE


@settings(derandomize=True, max_examples=60)
@given(st.lists(st.tuples(*[st.text('a1 ,;\t"\n', min_size=1)] * 2).map(list), min_size=1))
def test_what_was_written_is_read_back(rows):
    for separator in ",\t;":
        text = io.StringIO(newline="")
        csv.writer(text, delimiter=separator).writerows([TABLE[0], *rows])
        assert parse_table(text.getvalue(), separator) == [TABLE[0], *rows]
        text.seek(0)
        assert list(read_table(text, "id".__eq__)) == [TABLE[0], *rows]
