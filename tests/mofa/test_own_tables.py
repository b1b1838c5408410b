"""Tables as people save them give the clean table's result, or a message that names the place."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from porthole_mofa.columns import make_column
from porthole_mofa.errors import MofaError
from porthole_mofa.sources import Tables
from porthole_mofa.tables.cells import match_ids, number
from porthole_mofa.tables.metadata import read_metadata
from porthole_mofa.tables.views import read_view
from tests.mofa.cohorts import simulate

METADATA, VIEWS = simulate(samples=12, features=4)
CLEAN = VIEWS["protein"].rename_axis(None)
CLEAN.iloc[1, 2], CLEAN.iloc[2, 3], CLEAN.iloc[3, 0] = np.nan, np.nan, 1234.5
IDS = list(CLEAN.index)


def read(path, **options):
    return read_view(Path(path), Tables(**options), IDS).sort_index().sort_index(axis=1)


def written(text, name="view.csv"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return name


FORMS = {
    "tabs": CLEAN.to_csv(sep="\t", na_rep="NA"),
    "decimal commas": CLEAN.to_csv(sep=";", decimal=","),
    "quoted decimal commas": CLEAN.to_csv(decimal=","),
    "thousands": CLEAN.to_csv(float_format="{:,.2f}".format),
    "bom and crlf": "\ufeff" + CLEAN.to_csv(lineterminator="\r\n"),
    "title": "Cohort 7,,,,\nExported,today,,,\n\n" + CLEAN.to_csv() + ",,,,\nEnd of report\n",
    "comments": "# a, b, c, d, e\n# more\n" + CLEAN.to_csv(),
    "trailing separator": CLEAN.to_csv().replace("\n", ",\n"),
    "R write.table": CLEAN.to_csv(
        sep=" ", index_label=False, na_rep="NA", quoting=csv.QUOTE_NONNUMERIC
    ),
    "R names": CLEAN.T.to_csv().replace("PT-", "pt."),
    "shuffled": CLEAN.iloc[::-1, ::-1].to_csv(),
    "row numbers": CLEAN.reset_index().to_csv(),
    "ids last": CLEAN.assign(who=IDS).to_csv(index=False),
    "names last": CLEAN.T.assign(gene=CLEAN.columns).to_csv(index=False),
    "annotations": CLEAN.T.assign(chromosome="X", length=900).to_csv(),
    "remarks and totals": CLEAN.assign(remark="ok", Total=9).to_csv() + "Total,1,2,3,4,,5\n",
    "minus signs": CLEAN.to_csv().replace(",-", ",−"),
}


@pytest.mark.parametrize("form", FORMS)
def test_text_forms(form):
    pd.testing.assert_frame_equal(read(written(FORMS[form])), CLEAN)


def test_gzip_and_excel():
    CLEAN.T.to_csv("view.tsv.gz", sep="\t")
    with pd.ExcelWriter("one.xlsx") as book:
        pd.DataFrame(["Read me"]).to_excel(book, sheet_name="Cover")
        CLEAN.to_excel(book, startrow=2, startcol=1)
    with pd.ExcelWriter("two.xlsx") as book:
        (CLEAN * 2).to_excel(book, sheet_name="Raw")
        CLEAN.to_excel(book, sheet_name="Final")
    for name in ("view.tsv.gz", "one.xlsx", "two.xlsx#Final"):
        pd.testing.assert_frame_equal(read(name), CLEAN)
    with pytest.raises(MofaError, match="Raw, Final"):
        read("two.xlsx")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "id,a,b\nPT-0000,1,2\nPT-0001,3,high\n",
            "line 3, column 3 is not a number.*'high', under 'b'",
        ),
        ("id,a,b\nPT-0000,1,2\nPT-0001,3,inf\n", "line 3, column 3"),
        ("id,a,b\nPT-0000,1,2\nPT-0001,3,1_0\n", "line 3, column 3"),
        ("id;a;b\nPT-0000;0,5;2\nPT-0001;0.5;1\n", "line 3, column 2"),
        ("id,a\nPT-0000,1\nPT-0001,2\npt-0001,3\nPT-0001,3\n", "line 5: duplicate .* line 3"),
        ("gene,PT-0000,PT-0000\na,1,2\n", "line 1, column 3: duplicate"),
        ("id,a,b\nS1,1,2\nS2,3,4\n", "shares no samples.*'S1'.*'PT-0000'"),
        ("id,a,b\nPT-0000,1,2\nPT-0001,1,2\nPT-0002,1,2,5\n", "line 4 has 4 cells"),
        ("id,a,b\nPT-0000,1,2\nPT-0001,3", "line 3 .* cut short"),
        ("id;a\nPT-0000;1,234\nPT-0001;2,345\n", "line 2, column 2.*--decimal"),
        ("id,PT-0000,PT-0001\nPT-0000,1,2\nPT-0001,3,4\n", "--samples-in"),
        ("PT-0000,PT-0001\n1,2\n3,4\n", "feature names"),
        ("id,a\nPT-0000,1\n".encode("utf-16"), "UTF-8"),
        ("", "no table"),
    ],
)
def test_bad_tables_name_the_file_and_place(text, message):
    with pytest.raises(MofaError, match=rf"view\.csv.*{message}"):
        read(written(text))


def test_text_high_up_in_a_number_column_does_not_drop_it():
    ids = [f"S{at}" for at in range(60)]
    table = pd.DataFrame({"a": range(60), "b": ["<LOD"] * 59 + [1]}, ids)
    with pytest.raises(MofaError, match=r"is not a number.*'<LOD'"):
        read_view(Path(written(table.to_csv())), Tables(), ids)


@pytest.mark.parametrize("name", ["absent.csv", "bad.csv.gz", "bad.xlsx", "old.xls"])
def test_unreadable_files(name):
    if name != "absent.csv":
        written("id,a\nPT-0000,1\n", name)
    with pytest.raises(MofaError, match=name):
        read(name)


def test_options_settle_doubt():
    name = written("id;a\nPT-0000;1,234\nPT-0001;2,345\n")
    assert read(name, decimal=",").a.tolist() == [1.234, 2.345]
    assert read(name, decimal=".").a.tolist() == [1234, 2345]
    name = written("id,PT-0000,PT-0001\nPT-0000,1,2\nPT-0001,3,4\n")
    assert read(name, samples_in="columns").to_numpy().tolist() == [[1, 3], [2, 4]]


@pytest.mark.parametrize(
    "text",
    [
        METADATA.T.to_csv(),
        METADATA.reset_index().to_csv(),
        METADATA.assign(barcode=IDS).to_csv(index=False),
        "Study 7\n" + METADATA.to_csv(sep="\t"),
    ],
    ids=["samples in columns", "row numbers", "ids last", "title"],
)
def test_metadata_forms(text):
    found = read_metadata(Path(written(text)), Tables(label="ARM"))
    assert found == METADATA.astype(str).to_dict("index")


@pytest.mark.parametrize("heading", ["patient_id", "ID", "code"])
@pytest.mark.parametrize("index", ["", "X"])
@pytest.mark.parametrize("first", [0, 1])
def test_row_numbers_are_not_taken_for_numeric_ids(heading, index, first):
    ids = [str(at) for at in np.random.default_rng(0).permutation(12) + 1]
    table = CLEAN.set_axis(pd.Index(ids, name=heading))
    numbered = table.reset_index().set_axis(pd.RangeIndex(first, first + 12, name=index))
    path = Path(written(numbered.to_csv()))
    pd.testing.assert_frame_equal(read_view(path, Tables(), ids), table.rename_axis(None))
    for known in (None, ids, ids[:9]):
        if heading == "code":
            with pytest.raises(MofaError, match="--id-column 'code'"):
                read_metadata(path, Tables(), known)
        found = read_metadata(path, Tables(id_column="code" if heading == "code" else None), known)
        assert [float(found[sample]["p0"]) for sample in ids] == table.p0.tolist()


def test_spellings_of_one_group_are_merged_but_genotypes_are_not():
    column = make_column(
        "x", ["LumA", "LumA", "luma ", "LumA.", "AA", "Aa", "None", "n/a"], set(), None
    )
    assert column.labels.tolist() == ["LumA"] * 4 + ["AA", "Aa", "None", ""]
    assert column.notes


def test_ids_survive_r_and_excel_without_being_confused():
    assert match_ids(["X1.a", "7", "ab", "AB", "Ab"], ["1-A", "007", "ab", "AB"]) == {
        0: "1-A",
        1: "007",
        2: "ab",
        3: "AB",
    }
    assert match_ids(["a.1"], ["A-1", "a-1"]) == {}


@given(st.floats(allow_nan=False, allow_infinity=False), st.sampled_from(["{!r}", "{:,}"]))
def test_numbers_survive_either_locale(value, style):
    text = style.format(value)
    assert number(text, ".") == value
    assert number(text.translate(str.maketrans(".,", ",.")), ",") == value


@given(st.lists(st.sampled_from([*',;\t\n\n" #', "PT-0000", "PT-0001", "1", "2.5", "a", "NA"])))
def test_any_text_gives_a_table_or_a_clear_error(pieces):
    path = Path(written("".join(pieces)))
    for reader in (read, lambda file: pd.Series(read_metadata(file, Tables(label="a")))):
        try:
            assert reader(path).index.is_unique
        except MofaError as error:
            assert "view.csv" in str(error)
