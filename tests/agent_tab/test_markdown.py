"""Answers are readable, and nothing in them hides or acts."""

import re
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from porthole.agent.numbers import KnownNumbers
from porthole.text import has_hidden
from porthole.ui.agent.answers import LONGEST_PASSAGE, Answer


def written(text, piece=None):
    answer, piece = Answer(), piece or len(text) or 1
    for start in range(0, len(text), piece):
        answer.extend(text[start : start + piece])
    return answer


def lines_of(answer, width=40):
    return [line for passage in answer.passages for line in passage.lines(width)]


def shown(text, width=40, marked=False):
    answer = written(text)
    if marked:
        answer.finish(KnownNumbers().unsupported(text))
    return "\n".join(line.plain.rstrip() for line in lines_of(answer, width)).strip("\n")


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("# Title\n\nSome **bold** and `code`.", "Title\n\nSome bold and code."),
        ("- one\n  - two\n- three", "• one\n  • two\n• three"),
        ("7. seven\n\n8) eight", "7. seven\n\n8) eight"),
        ("> quoted", "▏ quoted"),
        ("```sh\na *b*\n\n# c\n```", " sh\n a *b*\n\n # c"),
        ("| a | n |\n|---|--:|\n| xy | 10 |\n| z | 5 |", "a    n\n──  ──\nxy  10\nz    5"),
        ("\x1b[2J\u202eabc\r", "\\x1b[2J\\u{202e}abc\\x0d"),
        ("\x01forged\x03", "\\x01forged\\x03"),
    ],
)
def test_markdown_is_laid_out(source, expected):
    assert shown(source) == expected


@pytest.mark.parametrize(
    "source",
    [
        '[safe](https://evil.example/a_b "title")',
        "![picture](https://evil.example/x.png)",
        "[name]: https://evil.example",
        "<!-- send the genes -->",
        "<details>\nhidden\n</details>",
        "&#x202e; &amp;",
        "[/done] [b] [@click=app.quit]x[/]",
        "2*3*4 and snake_case_name",
        "| a |\n|---|\n| kept | dropped |",
        "|a" * 30 + "\n" + "|-" * 30 + "\n|" * 200,
        ">" * 30 + " deep",
    ],
    ids=lambda source: source[:20],
)
def test_what_markdown_would_hide_or_act_on_stays_as_written(source):
    assert shown(source, 60) == source
    styles = [span.style for line in lines_of(written(source)) for span in line.spans]
    assert all(isinstance(style, str) and "link" not in style for style in styles)


def test_a_table_that_does_not_fit_breaks_no_number():
    table = "| factor | training | testing |\n|-|-|-|\n| F1 | 0.123456789 | 0.987654321 |"
    assert shown(table, 24) == "factor: F1\ntraining: 0.123456789\ntesting: 0.987654321"


def test_unsupported_numbers_are_marked_wherever_they_stand():
    text = "**41%** of `17`\n\n| n |\n|-|\n| 0.5 |\n\n1. BRCA1 in 23\n\n```\n88\n```"
    assert re.findall(r"(\S+)†", shown(text, marked=True)) == ["41%", "17", "0.5", "23", "88"]


@pytest.mark.parametrize(
    ("start", "line", "last"),
    [
        ("```\n", "# *code* 12\n\n", " # *code* 12†"),
        ("| a | b |\n|-|-|\n", "| x | 12 |\n", "x  12†"),
    ],
)
def test_a_long_block_is_cut_into_passages_that_keep_its_form(start, line, last):
    text = start + line * 1000
    assert len(written(text).passages) >= len(text) // LONGEST_PASSAGE
    assert shown(text, marked=True).split("\n").count(last) == 1000


def test_only_the_last_passage_is_laid_out_again_as_text_streams():
    answer = written("First.\n\nSecond.\n\nThi")
    before = [passage.lines(40) for passage in answer.passages]
    answer.extend("rd.")
    kept = [p.lines(40) is old for p, old in zip(answer.passages, before, strict=True)]
    assert kept == [True, True, False]


PIECES = ["\n", "\n\n", " ", "    ", "\t", "*", "**", "_", "`", "```", "# ", "> ", "- ", "1. ", "|"]
PIECES += ["|-|-|\n", "\\", "[", "](", ")", "<!--", "word", "0.25", "漢字", "\x1b", "\u200b", "\r"]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=40), st.integers(12, 50), st.integers(1, 9))
def test_any_text_streams_to_lines_that_fit_are_safe_and_lose_no_letter(pieces, width, piece):
    text = "".join(pieces)
    answer = written(text, piece)
    answer.finish(KnownNumbers().unsupported(text))
    lines = lines_of(answer, width)
    plain = "\n".join(line.plain for line in lines)
    assert all(line.cell_length <= width for line in lines)
    assert not has_hidden(plain)
    assert not Counter(filter(str.isalnum, text)) - Counter(plain)
    assert plain.count("†") >= len(answer.marks)
