"""A rule that takes its values from a file."""

import os
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from porthole.config.settings import Rule
from porthole.errors import Stopped
from porthole.gate.masks import Masker
from porthole.gate.value_lists import value_list
from porthole.secrets import Secrets

CLEAN = "sample,age,mrn\nS-001,61,0047190\nS-002,NA,NA\n"


def masker(content, *columns):
    path = Path("ids.csv").absolute()
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return Masker([Rule("id", action="mask", values=str(path), columns=columns)], Secrets())


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Study export, with sample and mrn\n\n" + CLEAN.replace(",", "\t").upper() + "\t\t\n",
        '"sample","age","mrn"\n"1","S-001",61,"0047190"\n"2","S-002",NA,NA\n',
        CLEAN.replace(",", " , "),
    ],
)
def test_a_table_as_people_save_it(saved):
    text = masker(saved, "sample", "MRN").mask("S-002 is 61, NA, and S-001 has 0047190")
    assert text == "[masked:id:1] is 61, NA, and [masked:id:2] has [masked:id:3]"


@pytest.mark.parametrize("listed", ["Jürgen Måløy", "Juergen Maaloey"])
@pytest.mark.parametrize("written", ["Jürgen Måløy", "JUERGEN MAALOEY"])
def test_a_letter_counts_as_the_two_that_ascii_writes_for_it(listed, written):
    assert masker(f"name\n{listed}\n", "name").mask(f"see {written}.") == "see [masked:id:1]."


@pytest.mark.parametrize(
    "written",
    ["s.001", "S_001", "S001", "S%2D001", "Uy0wMDEgaXMgaGVyZQ==", "47190", "47190.0", "MRN0047190"],
)
def test_a_value_is_found_as_programs_respell_it(written):
    assert "[masked:" in masker(CLEAN, "sample", "mrn").mask(f"see {written}.")


@pytest.mark.parametrize("written", ["S-0012", "GAS-001", "0.47190", "47190.5", "100471905"])
def test_a_longer_word_or_number_is_not_the_value(written):
    assert masker(CLEAN, "sample", "mrn").mask(written) == written


def test_one_value_a_line_with_names_in_any_order_and_script():
    text = masker("Zoe\u0308 Quarrington\n\n王小明\n").mask("QUARRINGTON, ZOE met 患者王小明今天")
    assert text == "[masked:id:1] met 患者[masked:id:2]今天"


@pytest.mark.parametrize("listed", ["1961-03-14", "14/03/1961", "March 14, 1961", "14-Mar-1961"])
@pytest.mark.parametrize("written", ["14.3.1961", "03/14/61", "14 March 1961", "19610314"])
def test_a_listed_date_is_found_in_any_spelling(listed, written):
    masks = masker(f'sample,born\nS-001,"{listed}"\n', "born")
    assert masks.mask(f"born {written}, seen 1961-03-15") == "born [masked:id:1], seen 1961-03-15"


def test_a_saved_list_is_read_again():
    masks = masker("A-100\n")
    assert masks.mask("B-200") == "B-200"
    Path("ids.csv").write_text("A-100\nB-200\n")
    assert masks.mask("B-200") == "[masked:id:1]"


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (None, "No such file"),
        ("sample,mrn\n", "holds no value"),
        ("id,age\n1,2\n", 'no header line with "sample"'),
        ("sample,age\nS-1,4\nQuarrington, Zoe,5\n", "line 3"),
        ('sample,age\n"S-1,4\nS-2,5\n', "cannot be read as a table"),
        ("sample\n4.71901E+11\n", "rounding of a long id"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (CLEAN.encode("utf-16-le"), "UTF-8"),
    ],
)
def test_a_list_that_cannot_be_used_stops_the_sending_and_is_named(content, said):
    with pytest.raises(Stopped, match=f"ids.csv.*{said}"):
        masker(content, "sample").mask("anything")


def test_a_pipe_is_never_opened():
    os.mkfifo("ids.csv")
    with pytest.raises(Stopped, match="not a regular file"):
        masker(None).mask("anything")


@settings(derandomize=True, max_examples=60)
@given(
    st.sets(
        st.from_regex(r"[a-m0-9]{1,9}([-_ .,:/()]{1,4}[a-m0-9]{1,4}){0,2}", fullmatch=True),
        min_size=1,
    ),
    st.text(),
    st.text(),
)
def test_every_listed_value_is_covered_in_any_text(values, before, after):
    path = Path("ids.txt").absolute()
    path.write_text("\n".join(values))
    listed = value_list(Rule("id", values=str(path)))
    for value in values:
        start = len(before) + 1
        assert (start, start + len(value)) in listed.spans(f"{before} {value.upper()} {after}")
