"""One table gives the same data in every form that servers print it in."""

import csv
import io
import json
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from porthole.results import data
from porthole.results.data import data_in, data_of, may_be_data

seeded = settings(derandomize=True, max_examples=60, deadline=None)
WORDS = st.from_regex(r"x[a-zé ,;'\"]{0,6}y", fullmatch=True)
RECORD = {
    "id": st.from_regex(r"0[0-9]{2,5}", fullmatch=True),
    "word": WORDS | st.none(),
    "count": st.integers(-(10**20), 10**20),
    "share": st.floats(1e-30, 1e30),
}
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


def text(*texts, **more):
    return {"content": [{"type": "text", "text": text} for text in texts], **more}


def test_structured_content_comes_first_and_several_texts_make_a_list():
    assert data_of(text("[1]", structuredContent={"a": 2})) == {"a": 2}
    assert data_of(text('{"a": 1}', '{"a": 1}')) == [{"a": 1}] * 2
    assert data_of(text("42")) is data_of(text('{"a":')) is None


def delimited(records, separator):
    writer = csv.DictWriter(file := io.StringIO(), list(RECORD), delimiter=separator)
    writer.writeheader()
    writer.writerows(records)
    return file.getvalue()


def markdown(records):
    rows = [RECORD, ["---"] * 4, *(["" if v is None else v for v in r.values()] for r in records)]
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)


@seeded
@given(st.lists(st.tuples(*RECORD.values()), min_size=1, max_size=4))
def test_every_form_gives_the_same_records(rows):
    records = [dict(zip(RECORD, row, strict=True)) for row in rows]
    forms = [json.dumps(records), repr(records), markdown(records)]
    for form in [*forms, *(delimited(records, separator) for separator in ",;\t")]:
        assert may_be_data(form)
        assert data_of(text(form)) == records
        assert data_of(text(form, structuredContent={"result": form})) == records
    assert data_in(json.dumps({"columns": list(RECORD), "rows": rows}))["rows"] == records


@seeded
@given(VALUES)
def test_a_python_literal_is_read_as_python_reads_it(value):
    assert data_in(repr([{"key": value}])) == [{"key": value}]


@seeded
@given(st.text(st.sampled_from("[]{}()'\"\\,;|-:\t\r\n ab1.")))
def test_no_text_raises(noise):
    for start in ("", "['", "a,b\n", "|a|\n|-|\n"):
        assert isinstance(data_in(start + noise), list | dict | None)


def test_what_database_drivers_print():
    rows = [(1, Decimal("2.50"), b"\0"), ("it's",)]
    assert data_in(repr(rows)) == [[1, 2.5, "b'\\x00'"], ["it's"]]


@pytest.mark.parametrize(
    "prose",
    [
        "Hello, world\nGoodbye, all",
        "TP53,BRCA1",
        "[1] Smith, 2020\n[2] Jones, 2021",
        "['a'] is a list",
        "a = 1;\nb = 2;",
        "# Title\n" + "Words.\n" * 6 + "| a | b |\n|---|---|\n| 1 | 2 |",
        "[" * 300 + "]" * 300,
        "[" * 100_000,
        "['" + "\\'" * 100_000,
    ],
    ids=lambda prose: prose[:20],
)
def test_prose_and_text_past_a_limit_stay_text(prose):
    assert data_of(text(prose)) is None
    assert data_of(text(prose, structuredContent={"result": prose})) is None


def test_a_long_text_is_not_parsed(monkeypatch):
    monkeypatch.setattr(data, "LONGEST", 5)
    assert data_in("a,b\n1,2") is None


def test_codes_stay_text():
    rows = data_in("zip,code,well\n10001,250.1,2E10\n01234,250.10,3E10")
    assert rows[1] == {"zip": "01234", "code": "250.10", "well": "3E10"}
    assert rows[0]["zip"] == "10001"


def test_lines_around_a_markdown_table_are_its_notes():
    found = data_in("Found 1 row:\n\n| a | a |\n|:--|--:|\n| x | 2 |\n")
    assert found == {"rows": [{"a": "x", "a_2": 2}], "notes": ["Found 1 row:"]}


def test_an_empty_table_is_an_empty_list():
    assert data_in("[]") == data_in("| a | b |\n|---|---|") == data_in("a,b\r\n", ",") == []
    assert may_be_data("a,b")
    assert data_in('a,"b\n1,2\n', ",") is None


def test_a_row_that_repeats_the_header_is_kept():
    assert data_in("a,b\na,b\n", ",") == [{"a": "a", "b": "b"}]
