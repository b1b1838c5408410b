"""The people in private tables: their id columns, their ids in a value, and rows about them."""

import json
import stat
from datetime import date
from pathlib import Path

import duckdb
import openpyxl
import pytest

from porthole.config.files import state_folder
from porthole.config.settings import Config, Rule
from porthole.errors import Stopped, UsageError
from porthole.gate import progress, value_index
from porthole.gate.masks import Masker
from porthole.gate.people import check_ids, holds_listed_value, is_about_people, propose_ids
from porthole.gate.rules import check_rules
from porthole.results.data import data_of
from porthole.results.tables import tables_of
from porthole.secrets import Secrets
from tests.gate.provenance.cases import VIEWS, features, patients, text_result

PATIENTS = "name,mrn,age,ward\nNgozi Okafor,MRN4471902,65,A\nTobias Wrenfield,MRN5582013,52,B\n"


def folder(**files):
    path = Path("data").absolute()
    path.mkdir(exist_ok=True)
    for name, text in files.items():
        (path / f"{name}.csv").write_text(text)
    return path


def rule(path, *columns, source="config.toml"):
    return Rule("id", "", "mask", str(path), columns, of_people=True, source=source)


def masked(rule, value):
    return Masker([rule], Secrets()).mask(value)


@pytest.mark.parametrize(
    ("table", "ids"),
    [
        (PATIENTS, ["mrn", "name"]),
        ("Ward 4, export\n\n" + PATIENTS.replace(",", ";").upper(), ["MRN", "NAME"]),
        (
            "sample,nhs,hospital_no,hiv\nH1,9434765900,700100,no\nH2,9434765937,700111,no\n",
            ["hospital_no", "sample", "nhs"],
        ),
        ("id,sex\n1,f\n2,m\n", ["id"]),
        ("label,x\nPT-001,1\nPT-002,2\n", ["label"]),
        ("id,name,length\nENSG00000141510,TP53,19\nENSG00000146648,EGFR,18\n", []),
        ("gene_id,weight\nZNF552,1\nZNF703,2\n", []),
        ("ward,n,mean_age\nA,20,61\nB,31,58\n", []),
    ],
)
def test_id_columns_are_proposed(table, ids):
    assert propose_ids(folder(table=table)) == ids


def test_the_ids_of_synthetic_patients_are_proposed(shared):
    ids = propose_ids(shared / "data" / "synthea")
    assert ids[0] == "Id"
    assert {"SSN", "PASSPORT", "DRIVERS", "FIRST", "LAST"} <= set(ids)
    assert not {"GENDER", "RACE", "STATE"} & set(ids)


@pytest.mark.parametrize("columns", [("mrn", "name"), ()])
def test_ids_are_masked_from_every_kind_of_table_in_a_folder(columns):
    path = folder(patients=PATIENTS, genes="gene,weight\nAGR3,1\n")
    (path / "more").mkdir()
    duckdb.sql("SELECT 'MRN1000001' AS MRN, NULL AS x").write_parquet(
        str(path / "more/a[1].parquet")
    )
    book = openpyxl.Workbook()
    sheet = book.create_sheet("second")
    for row in (["Ward 4"], [], ["age", "mrn"], [61, 7700123]):
        sheet.append(row)
    book.save(path / "ward.xlsx")
    text = masked(rule(path, *columns), "okafor, ngozi; MRN 447 1902; mrn1000001; 7700123; AGR3 65")
    assert text == "[masked:id:1]; [masked:id:2]; [masked:id:3]; [masked:id:4]; AGR3 65"
    (index,) = (state_folder() / value_index.FOLDER).iterdir()
    assert stat.S_IMODE(index.stat().st_mode) == 0o600


def test_an_omics_matrix_is_a_table_like_any_other():
    header = ",".join(["sample", *(f"ENSG{n:011}" for n in range(10_000))])
    path = folder(rna=header + "".join(f"\nHX-100{n}" + ",0.5" * 10_000 for n in range(3)))
    assert propose_ids(path) == ["sample"]
    assert holds_listed_value(rule(path, "sample"), "hx_1002")


def test_a_value_of_any_shape_is_searched_for_ids_and_a_new_table_counts():
    listed = rule(folder(patients=PATIENTS), "mrn")
    assert holds_listed_value(listed, [{"a": {"MRN4471902": 1}}, None])
    assert holds_listed_value(listed, text_result("x\nTVJONDQ3MTkwMg=="))
    assert not holds_listed_value(listed, text_result("MRN7000001, 44,71902"))
    folder(later="mrn\nMRN7000001\n")
    assert holds_listed_value(listed, "MRN7000001")


def test_a_small_number_is_an_id_only_where_it_is_labelled_so():
    listed = rule(folder(t="pid,age\n" + "".join(f"{n},60\n" for n in range(1, 3000))), "pid")
    for text in ("7 of 120 had 2020 visits, 1.5 each", "age,n\n60,7\n", {"n": 7, "age": "12"}):
        assert masked(listed, text) == text
        assert not holds_listed_value(listed, text)
    assert masked(listed, "Patient 7 is 60") == "Patient [masked:id:1] is 60"
    assert masked(listed, "age,pid\n60,7\n7,1200") == "age,pid\n60,[masked:id:1]\n7,[masked:id:2]"
    assert masked(listed, {"pid": 7, "n": 7}) == {"pid": "[masked:id#1]", "n": 7}
    assert holds_listed_value(listed, {"pid": 7})


def test_a_year_or_one_surname_is_not_taken_for_a_patient():
    path = folder(t="patient_id,last_name\n2021,Chen\n2022,Okafor\n")
    assert not holds_listed_value(rule(path, "patient_id"), "breast cancer 2021")
    assert holds_listed_value(rule(path, "patient_id"), "patient 2021")
    assert not holds_listed_value(rule(path, source=""), "Chen et al.")
    assert holds_listed_value(rule(path, source=""), "Chen and Okafor")
    assert holds_listed_value(rule(path), "Chen et al.")


def test_a_name_that_is_a_word_is_masked_only_where_it_is_written_as_a_name():
    listed = rule(folder(t="surname\nList\nWhite\n"), "surname")
    assert masked(listed, "List a file of white cells") == "List a file of white cells"
    assert (
        masked(listed, "White was seen by Dr List") == "[masked:id:1] was seen by Dr [masked:id:2]"
    )


def test_birth_dates_saved_as_day_numbers_match():
    day = (date(1961, 3, 14) - date(1899, 12, 30)).days
    listed = rule(folder(t=f"mrn,Birth date\nMRN4471902,{day}\n"), "birth_date")
    assert masked(listed, "14 March 1961, 15 March 1961") == "[masked:id:1], 15 March 1961"


def test_a_value_stays_listed_until_its_file_has_been_still(monkeypatch):
    listed = rule(folder(patients=PATIENTS), "mrn")
    check_ids(listed)
    folder(patients=PATIENTS[:50])
    assert holds_listed_value(listed, "MRN5582013")
    later = value_index.time.time() + value_index.KEPT_SECONDS + 1
    monkeypatch.setattr(value_index.time, "time", lambda: later)
    assert not holds_listed_value(listed, "MRN5582013")
    assert holds_listed_value(listed, "MRN4471902")


def test_a_long_reading_shows_progress_and_is_done_once(monkeypatch):
    from porthole.gate import value_lists

    told = []
    monkeypatch.setattr(progress, "listener", told.append)
    monkeypatch.setattr(progress, "_FIRST_SECONDS", -1)
    for _ in range(2):
        check_ids(rule(folder() if told else folder(patients=PATIENTS), "mrn"))
        value_lists._opened.cache_clear()
    assert len(told) == 1
    assert "2 rows read" in told[0]


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.csv", b"id,age\n1,2\n", 'has no table with "mrn"'),
        ("a.csv", b"mrn\nM\xfcller\n", "a.csv is not UTF-8"),
        ("a.xlsx", b"mrn", "a.xlsx cannot be read as a table"),
        ("a.parquet", b"mrn", "a.parquet cannot be read as a table"),
        ("a.csv.gz", b"mrn", "a.csv.gz: it is damaged"),
    ],
)
def test_ids_that_cannot_be_read_stop_the_sending_but_not_the_start(name, content, said):
    (folder() / name).write_bytes(content)
    check_rules(Config(rules=[rule(folder(), "mrn")]))
    with pytest.raises(UsageError, match=said):
        check_ids(rule(folder(), "mrn"))
    with pytest.raises(Stopped, match=said):
        masked(rule(folder(), "mrn"), "anything")


def test_only_a_declared_path_must_be_readable():
    (folder(patients=PATIENTS) / "broken.xlsx").write_text("no")
    assert holds_listed_value(rule(folder(), source=""), "MRN4471902")
    assert not holds_listed_value(rule("/absent", source=""), "MRN4471902")
    with pytest.raises(UsageError, match="No such file"):
        check_ids(rule("/absent"))


def about_people(data):
    result = text_result(data)
    return is_about_people(result, tables_of(result, data_of(result)))


@pytest.mark.parametrize(
    "data",
    [
        PATIENTS,
        patients()[:3],
        [{"ward": "A", "sbp": 141}, {"ward": "B", "sbp": 128}],
        [{"arm": "AB"[n % 2], "ldl": n / 7} for n in range(8)],
        [{"sex": "f", "age": 61, "n": 1}, {"sex": "m", "age": 40, "n": 1}],
        *(
            [{"age": 50 + n, "sex": "f", "diagnosis": "gout", name: n % 4} for n in range(30)]
            for name in ("platelet_count", "n_stage", "N", "county", "tumour_max", "p53 ratio")
        ),
        [{"tumour_type": "ductal", "sex": "f", "ldl": n / 7} for n in range(8)],
        [{"ldl_max": n / 7, "hb_min": n / 3} for n in range(8)],
        {"age": 61, "sex": "f", "platelet_count": 200},
        [[61, 1.4], [40, 2.2], [55, 0.3]],
        {"age": 61, "sex": "f", "hb": 11.2},
        {"PT-0042": 0.3, "PT-0043": 0.1},
        ["TCGA-3C-AAAU", "TCGA-3C-AALI"],
        "Ngozi Okafor was seen today.",
        "No row for patient 1042",
    ],
)
def test_rows_about_people_are_recognised_even_without_an_id(data):
    assert about_people(data)


@pytest.mark.parametrize(
    "data",
    [
        *(features(view)[:40] for view in VIEWS),
        *({"top": dict.fromkeys(features(view)[-30:], 0.4)} for view in VIEWS),
        [{"gene": gene, "weight": 0.4} for gene in ("ZNF552", "ZNF703", "KIAA1324")],
        [{"ward": ward, "sex": "f", "n": 31, "mean(sbp)": 131.5} for ward in "ABC"],
        [{"ward": ward, "sbp": 131.5} for ward in "ABC"],
        {kind: {"Factor1": 33.3, "Factor2": 27.9} for kind in ("total_r2", "stability")},
        [{"ward": ward, "sex": sex, "avg(sbp)": 131.5} for ward in "ABC" for sex in "fm"],
        {"patients": 664, "mean_age": 58.2},
        [{"cid": n, "name": name, "type": "TEXT"} for n, name in enumerate(["mrn", "age", "sex"])],
        "[FILE] patients.csv\n[FILE] labs_2024.csv",
    ],
    ids=lambda data: json.dumps(data)[:30],
)
def test_genes_features_and_group_means_are_not_about_people(data):
    assert not about_people(data)
