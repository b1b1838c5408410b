"""References in an answer become rounded numbers, tables and pictures."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from porthole.agent.events import Form, Mark, MarkKind
from porthole.agent.filling import Filler, rounded
from porthole.calls.references import MOST_ROWS, REFERENCE, References
from porthole.models.calls import Call

ROWS = [{"ward": "Surgery", "n": 120, "mean": 131.2468}, {"ward": "A | *b*", "n": 9, "mean": None}]
DATA = {"patients": 129, "rows": ROWS, "notes": ["One group is left out."]}
TABLE = """\
| ward     |   n |  mean |
|----------|----:|------:|
| Surgery  | 120 | 131.2 |
| A \\| *b* |   9 |       |"""
FOR_USER = {"annotations": {"audience": ["user"]}}
PICTURE = {"type": "image", "mimeType": "image/png", "data": "AAAA"}


def filler(data=DATA, content=()):
    references = References(load=None)
    result = {"content": list(content)} | ({} if content else {"structuredContent": data})
    references.add(Call("lab", "rows", result=result))
    return Filler({}, references)


def filled(answer, *args, **options):
    marks = [Mark(*match.span(), MarkKind.SUPPORTED) for match in REFERENCE.finditer(answer)]
    return filler(*args, **options).fill(answer, marks)


@pytest.mark.parametrize(
    ("number", "text"),
    [
        *[(0.63124, "0.631"), (58.2341, "58.2"), (-132.456, "-132.5"), (0.043741, "0.0437")],
        *[(0.99996, "1.000"), (3.2149e-8, "3.21e-08"), (0.5, "0.5"), (120.0, "120"), (0.0, "0")],
        *[
            (0.6655, "0.666"),
            (0.00012345, "0.000123"),
            (31234567, "31234567"),
            (float("nan"), "nan"),
        ],
    ],
)
def test_a_number_is_shown_rounded(number, text):
    assert rounded(number) == text


def test_a_row_is_picked_by_its_first_text_and_the_mark_keeps_every_digit():
    text, [mark] = filled("It is [result:1/rows/Surgery/mean].")
    assert (text, text[mark.start : mark.end], mark.value) == ("It is 131.2.", "131.2", "131.2468")


def test_a_table_can_have_chosen_columns():
    text, _ = filled("[result:1/rows/*/n,ward]")
    assert text.startswith("|   n | ward     |\n")


def test_a_field_that_only_some_rows_have_is_empty_in_the_others():
    rows = [{"factor": "A"}, {"factor": "B", "caution": "Unstable."}]
    answer = "[result:1/0/caution] [result:1/0/absent][result:1/*/factor,absent,caution]"
    assert filled(answer, rows)[0].splitlines() == [
        "(none) [result:1/0/absent]",
        "",
        "| factor | caution   |",
        "|--------|-----------|",
        "| A      |           |",
        "| B      | Unstable. |",
    ]


def test_a_name_that_two_rows_have_picks_neither():
    text, [mark] = filled("[result:1/Surgery/n]", [ROWS[0], ROWS[0] | {"n": 1}])
    assert (text, mark.kind) == ("[result:1/Surgery/n]", MarkKind.UNSUPPORTED)


def test_rows_are_a_table_of_their_own_with_the_notes_under_it():
    text, [table, _] = filled("See [result:1/rows]. That is all.")
    assert text == f"See \n\n{TABLE}\n\nOne group is left out.\n\nThat is all."
    cells = [text[span.start : span.end] for span in table.spans(text)]
    assert cells == ["ward", "n", "mean", "Surgery", "120", "131.2", "A \\| *b*", "9", ""]


@pytest.mark.parametrize(
    ("data", "text"),
    [
        (DATA, f"patients: 129\n\nrows:\n\n{TABLE}\n\nnotes: One group is left out."),
        ({"rows": ROWS}, TABLE),
        ({"rows": [{"count": 41}]}, "41"),
        ({"rows": []}, "(none)"),
        (["AGR3", 0.12345], "AGR3, 0.123"),
    ],
)
def test_a_whole_result_is_shown_whole(data, text):
    assert filled("[result:1]", data)[0] == text


def test_an_empty_table_keeps_its_notes():
    assert filled("[result:1/rows]", DATA | {"rows": []})[0] == "(none)\n\nOne group is left out."


def test_a_long_table_says_what_it_leaves_out():
    text, _ = filled("[result:1]", [{"a": n, "b": "x"} for n in range(MOST_ROWS + 7)])
    assert (text.count("| x |"), "… 7 more rows" in text) == (MOST_ROWS, True)


def test_what_is_for_the_user_alone_is_shown_as_unseen():
    content = [PICTURE | FOR_USER, {"text": "A caption."} | FOR_USER, {"text": "It is drawn."}]
    text, marks = filled("[result:1]", content=content)
    assert text == "[The picture of result:1]\n\nA caption."
    assert [(it.form, it.kind) for it in marks] == [
        *((Form.PICTURE, MarkKind.HELD), (Form.PARAGRAPH, MarkKind.HELD))
    ]


cells = st.text("a|\\ -*\n", max_size=4) | st.none() | st.floats() | st.integers()


@given(st.lists(st.fixed_dictionaries({"a": cells, "b|": cells}), min_size=1, max_size=4))
def test_no_value_breaks_out_of_its_cell(rows):
    text, [mark] = filled("[result:1]", rows)
    assert len(mark.spans(text)) == 2 * (len(rows) + 1)


@given(
    st.lists(st.sampled_from(["[result:1/rows]", "[result:1/patients]", "[result:2]", "a", "\n"])),
    st.integers(1, 9),
)
def test_a_streamed_answer_reads_as_the_finished_one(words, size):
    answer, streaming = "".join(words), filler()
    shown = [streaming.feed(answer[at : at + size]) for at in range(0, len(answer), size)]
    assert "".join(shown) + streaming.feed("", is_last=True) == filled(answer)[0]
