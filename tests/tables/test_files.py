"""Files as people save them give the clean file's rows, or a reason."""

import datetime
import gzip

import duckdb
import openpyxl
import pytest

from porthole_tables import columns
from porthole_tables.errors import Refusal

CLEAN = "mrn,zip,dose,seen\n007,01234,1.5,2020-01-31\n8,90210,1200.25,2021-02-03\n9,10001,,\n"
ROWS = [
    {"mrn": "007", "zip": "01234", "dose": 1.5, "seen": "2020-01-31"},
    {"mrn": "8", "zip": "90210", "dose": 1200.25, "seen": "2021-02-03"},
    {"mrn": "9", "zip": "10001", "dose": None, "seen": None},
]
GERMAN = CLEAN.replace(",", ";").replace("1.5", "1,5").replace("1200.25", "1.200,25")
FORMS = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": GERMAN.replace("2020-01-31", "31.01.2020").replace("2021-02-03", "3.2.2021"),
    "thousands": CLEAN.replace("1200.25", '"1,200.25"'),
    "title": "Ward survey, 2021\n\n" + CLEAN,
    "padded title": "Ward survey;;;\n;;;\n" + GERMAN + ";;;\n\n",
    "comments": "# a,b,c,d\n# e,f,g,h\n" + CLEAN,
    "one comment": "# a,b,c,d\n" + CLEAN,
    "spaces": CLEAN.replace(",", " , "),
    "missing": CLEAN.replace(",,", ",NA,n/a"),
    "empty column": CLEAN.replace("\n", ",\n"),
    "month first": CLEAN.replace("2020-01-31", "1/31/2020").replace("2021-02-03", "2/3/2021"),
    "header again": CLEAN + "mrn,zip,dose,seen\n",
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_one_file(folder, form):
    (folder.path / "t.csv").write_bytes(FORMS[form].encode())
    assert folder.query("FROM t") == ROWS


def test_formats_and_names(folder):
    (folder.path / "Ward [1].TSV.gz").write_bytes(gzip.compress(FORMS["tabs"].encode()))
    folder.write("2020/visits.csv", CLEAN)
    folder.write("2021/visits.csv", CLEAN)
    source, target = folder.path / "2020/visits.csv", folder.path / "p.parquet"
    duckdb.execute(f"COPY (FROM '{source}') TO '{target}'")
    book = openpyxl.Workbook()
    book.active.append(["A cover"])
    sheet = book.create_sheet("Data")
    for row in [["Survey"], [], list(ROWS[0]), [7, "01234", 1.5, datetime.datetime(2020, 1, 31)]]:
        sheet.append(row)
    sheet["A4"].number_format = "000"
    book.save(folder.path / "book.xlsx")
    names = [table["name"] for table in folder.describe()["tables"]]
    assert names == ["2020_visits", "2021_visits", "ward_1", "book", "p"]
    for name in names:
        assert folder.query(f'FROM "{name}" LIMIT 1') == ROWS[:1]


@pytest.mark.parametrize("wide", [1, 50])
def test_a_late_cell_changes_the_type(folder, monkeypatch, wide):
    monkeypatch.setattr(columns, "WIDE", wide)
    monkeypatch.setattr(columns, "SAMPLE_CELLS", 10)
    folder.write("t.csv", "a,b,c,d", [(1, 1, 1, None)] * 100 + [("007", 1.5, "<5", 2)])
    assert folder.query("FROM t OFFSET 100") == [{"a": "007", "b": 1.5, "c": "<5", "d": 2}]


@pytest.mark.parametrize(
    ("cell", "why"), [("1.234", "two ways"), ("1,234", "two ways"), ("01/02/2020", "month first")]
)
def test_a_column_in_doubt_stays_text_and_says_why(folder, cell, why):
    folder.write("t.csv", f"mrn;x\n1;{cell}")
    assert folder.query("SELECT x FROM t") == [{"x": cell}]
    assert why in folder.describe()["tables"][0]["columns"][1]["note"]
    with pytest.raises(Refusal, match=why):
        folder.summarize(measures=["mean(x)"])


@pytest.mark.parametrize(
    ("name", "data", "why"),
    [
        ("t.csv", CLEAN.encode() + b"Secret,1\n", "line 5"),
        ("t.csv", CLEAN.encode() + b"Secr\xe9t,1,2,\n", "UTF-8"),
        ("t.csv", b"Secret,45,1.5\nOther,50,2.5\n", "first row holds values"),
        ("t.csv", b"Secret,F\nOther,F\n", "first row holds values"),
        ("t.csv", CLEAN.encode() + b"Total,,1201.75,\n", "last row is a total"),
        ("t.csv", CLEAN.encode().replace(b"\n", b"\r\n", 1), "lines end"),
        pytest.param("t.csv", b"a," * 10_001, "10,000 columns", id="wide"),
        ("t.csv", b"", "no header"),
        ("t.xlsx", b"Secret", "damaged"),
        ("t.parquet", b"Secret", "damaged"),
    ],
)
def test_a_bad_file_is_named_without_its_cells_and_spoils_no_other(folder, name, data, why):
    (folder.path / name).write_bytes(data)
    folder.write("good.csv", CLEAN)
    answer = folder.describe()
    assert [table["name"] for table in answer["tables"]] == ["good"]
    assert why in answer["notes"][0] and "Secr" not in str(answer)


def test_changed_new_and_removed_files_are_noticed(folder):
    folder.write("t.csv", "x\n1")
    assert folder.query("FROM t") == [{"x": 1}]
    folder.write("t.csv", "x\n22")
    assert folder.query("FROM t") == [{"x": 22}]
    (folder.path / "t.csv").rename(folder.path / "u.csv")
    assert folder.query("FROM u") == [{"x": 22}]
    with pytest.raises(Refusal, match="does not exist"):
        folder.query("FROM t")


def test_a_link_out_of_the_folder_is_not_followed(folder, tmp_path_factory):
    (outside := tmp_path_factory.mktemp("outside") / "o.csv").write_text(CLEAN)
    (folder.path / "o.csv").symlink_to(outside)
    assert folder.describe() == {"tables": []}


def test_names_that_are_ids_are_only_counted(wards):
    wards.write("few.csv", "gene,Person1,Person2_tumour", [("TP53", 1, 2)])
    wards.write("many.csv", "gene," + ",".join(f"S-{i:03}" for i in range(12)), [["A", *range(12)]])
    wards.write("Person7.csv", "day,steps", [(1, 2)])
    answer = wards.describe()
    few, many, people = answer["tables"]
    assert few["columns"] == many["columns"] == [{"name": "gene", "type": "VARCHAR"}]
    assert (few["columns_named_by_ids"], many["columns_named_by_ids"]) == (2, 12)
    assert (people["rows"], answer["tables_named_by_ids"]) == (90, 1)
    with pytest.raises(Refusal, match="identifies people"):
        wards.summarize("few", measures=["mean(Person1)"])
    with pytest.raises(Refusal) as refused:
        wards.query("SELECT Person FROM few")
    assert refused.value.has_values


@pytest.mark.parametrize(
    ("sql", "last"),
    [("FROM p7, information_schema.tables", 3), ("SHOW TABLES", "Total")],
)
def test_an_error_that_names_a_persons_table_counts_as_holding_values(folder, sql, last):
    folder.write("people.csv", "mrn", [(f"P{70000 + n}",) for n in range(40)])
    folder.write("P70000.csv", "day,hr", [(1, 60), (2, 70), (last, 130)])
    with pytest.raises(Refusal, match="p70000") as refused:
        folder.query(sql)
    assert refused.value.has_values
    with pytest.raises(Refusal) as refused:
        folder.query("SELECT nothing FROM people")
    assert not refused.value.has_values


def test_a_matrix_is_known_by_its_names_whatever_its_corner_says(wards):
    wards.write("m.csv", "mrn,00001,00002,00003", [("TP53", 1, 2, 3)])
    assert wards.describe()["tables"][0]["columns_named_by_ids"] == 3


def test_a_year_or_a_surname_in_a_name_hides_nothing(folder):
    folder.write("people.csv", "mrn,name", [(2021, "Ward")])
    folder.write("ward_2021.csv", "ward,beds", [("A", 2)])
    assert len(folder.describe()["tables"][1]["columns"]) == 2


def test_tables_make_room_for_each_other(make_folder):
    folder = make_folder(gigabytes=0.03)
    for name, rows in {"a": 2_000_000, "b": 2_000_000, "c": 8_000_000}.items():
        duckdb.execute(f"COPY (FROM range({rows})) TO '{folder.path / name}.parquet'")
    for name in "aba":
        assert folder.query(f"SELECT count(*) AS n FROM {name}") == [{"n": 2_000_000}]
    with pytest.raises(Refusal, match="Together"):
        folder.query("FROM a, b")
    with pytest.raises(Refusal, match=r"0\.03 GB"):
        folder.query("FROM c")


@pytest.mark.parametrize("header", ["mrn,who,illness", "#mrn,who,illness", "case,who,illness"])
@pytest.mark.parametrize("marked", [3, 200])
def test_an_id_that_starts_with_a_hash_never_makes_a_row_the_header(folder, header, marked):
    rows = [("#" * (n < marked) + str(1000 + n), f"Secret{n}", f"Ill{n}") for n in range(200)]
    folder.write("t.csv", header, rows)
    [table] = folder.describe()["tables"]
    assert ([it["name"] for it in table["columns"]], table["rows"]) == (header.split(","), 200)


@pytest.mark.parametrize("marked", [3, 200])
def test_hash_lines_are_refused_if_no_id_column_shows_the_header(folder, marked):
    rows = [("#" * (n < marked) + str(1000 + n), f"Secret{n}", f"Ill{n}") for n in range(200)]
    folder.write("t.csv", "#case,who,illness", rows)
    folder.write("good.csv", CLEAN)
    answer = folder.describe()
    assert "start with #" in answer["notes"][0] and "Secret" not in str(answer)


def test_a_value_that_reads_like_an_id_columns_name_does_not_make_its_row_the_header(folder):
    folder.write("t.csv", "#case,who,kind", [(n, f"Secret{n}", "MRN") for n in range(200)])
    [table] = folder.describe()["tables"]
    assert [it["name"] for it in table["columns"]] == ["#case", "who", "kind"]
