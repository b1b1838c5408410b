"""Which values of a private result are recognised in a later call."""

import pytest

from porthole.gate.provenance import Reading, tokens_of
from porthole.gate.tokens import words
from tests.gate.provenance import cohorts
from tests.gate.provenance.cases import TUNING, false_alarms, misses, symbols, text_result
from tests.gate.scenes import BARCODE, DISGUISES, Remembered, assess, in_base64, labels, marked


def leaf_of(data, value):
    return assess({"q": value}, memory=Remembered(text_result(data))).leaves[0]


def test_the_flag_names_the_value_and_its_source():
    leaf = leaf_of({"top": {"AGR3": 1.2}}, "AGR3 luminal breast cancer")
    (flag,) = leaf.flags
    assert (flag.label, flag.spans) == ("from:mofa", [(0, 4)])
    assert flag.detail == '"AGR3" came from mofa › top'


@pytest.mark.parametrize(
    ("data", "value", "part"),
    [
        ({"EGFR": 0.4}, "egfr in lung cancer", "egfr"),
        ({"egfr": 0.4, "myc": 0.1}, "EGFR", "EGFR"),
        ("top genes are egfr and myc", "MYC targets", "MYC"),
        (["KIT"], "KIT in GIST", "KIT"),
        (["KIT"], "kit", "kit"),
        (["KIT"], "kit mutations in GIST", "kit"),
        (["Kit"], "mouse Kit allele", "Kit"),
        ("an AR-positive tumour", "AR antagonists", "AR"),
        (["IL6"], "IL-6 and cachexia", "IL-6"),
        (["HLA-A"], "hla-a loss", "hla-a"),
        (["ESR1_methylation"], "ESR1", "ESR1"),
        (["hsa-mir-196a-1"], "microRNA 196a targets", "microRNA 196a"),
        (["hsa-let-7b"], "let-7b-5p", "let-7b"),
        (["ENSG00000141510"], "ENSG00000141510.18", "ENSG00000141510"),
        ([f"{BARCODE}-01A-11R"], "tcga.3c.aaau", "tcga.3c.aaau"),
        ([BARCODE], f"{BARCODE}-01A", BARCODE),
        ({"mrn": 4815162.0}, 4815162, "4815162"),
        (["MRN4815162"], "record 4815162", "4815162"),
        ({"patient_id": 1042}, "patient 1042", "1042"),
        ({"patient_id": 12000}, "patient 12000", "12000"),
        ({"Study Number": 4471}, "about 4471", "4471"),
        ([{"Accession": 4471}], 4471, "4471"),
        ("{'born': 1961-03-14}", "born 14/03/1961", "14/03/1961"),
        ('"tel": 020 7946 0958', "call 02079460958", "02079460958"),
        ("id,age\n1042,55", 1042, "1042"),
        (["94-949"], "subject 94-949", "94-949"),
        ("seen with 2011/56 today", "2011/56", "2011/56"),
        ({"born": "1961-04-12"}, "born 1961-04-12", "1961-04-12"),
        ("call (415) 555-0132", "415-555-0132", "415-555-0132"),
        ({"tel": "699 956 915"}, "call 699956915", "699956915"),
        ({"tel": "699 956 915"}, "call 699 956 915", "699 956 915"),
        ({"tel": "06.12.34.56.78"}, "call +33 6 12 34 56 78", "33 6 12 34 56 78"),
        ({"tel": "+41 (0)44 555 01 23"}, "call 044 555 01 23", "044 555 01 23"),
        ({"tel": "+41 (0)44 555 01 23"}, "call 0445550123", "0445550123"),
        (["MRN4471902"], "MRN 447 1902", "447 1902"),
        ({"ip": "81.2.69.142"}, "who has 81.2.69.142", "81.2.69.142"),
        ({"ip": "2001:db8::8a2e:370"}, "2001:DB8:0::8A2E:0370", "2001:DB8:0::8A2E:0370"),
        (["https://www.page.example/jo.ng"], "see page.example/jo.ng/a", "page.example/jo.ng/a"),
        (["http://jo-ng.example/"], "see jo-ng.example", "jo-ng.example"),
        ({"name": "Müller"}, "muller", "muller"),
        ({"name": "Harding"}, "Mrs Harding", "Harding"),
        ({"name": "Mark White"}, "notes on white, mark", "white, mark"),
        ({"name": "Early Block"}, "about Early Block today", "Early Block"),
        ({"address": "12 High Street"}, "12 high street", "12 high street"),
        ('{"cut": "a\\nAGR3", "off', "AGR3", "AGR3"),
        ({"born": "1961-03-14"}, "born 14/03/1961", "14/03/1961"),
        ({"born": "1961-03-14"}, "aged 65 born March 14th, 1961", "March 14th, 1961"),
        ("DOB: 14 Mar 1961", "1961-03-14", "1961-03-14"),
        ("geboren am 14. März 1961", "on 3/14/61", "3/14/61"),
        ({"lat": 42.36897}, "near 42.369", "42.369"),
        ("home (42.36877, -71.15168)", "lon=-71.1517", "71.1517"),
        (
            "id,dx\n1,Acute myeloid leukaemia",
            "is acute myeloid leukaemia rare",
            "acute myeloid leukaemia",
        ),
        (["Cystic fibrosis (disorder)"], "in cystic fibrosis", "cystic fibrosis"),
        ("first,last\nPeter,Miller", "about peter miller", "peter miller"),
        ({"to": "jo.ng@mail.example"}, "write to jo.ng@mail.example", "jo.ng@mail.example"),
        ({"surname": "Cox"}, "about Mrs Cox", "Cox"),
        ("Record created: 2020-01-01 for MRN 4471900", "4471900", "4471900"),
        ("Last modified: 3 May by Orsolya Vance", "who is Vance", "Vance"),
        ("Read /data/Marlowe_Quenby/scan1.dcm", "Quenby", "Quenby"),
        ("Read /data/patients/marlowe_quenby.pdf", "quenby", "quenby"),
        ("Read /data/lk-007/scan.dcm", "LK007", "LK007"),
        ("Saved /data/MRN4815162/scan.dcm", "record MRN4815162", "MRN4815162"),
        ("Saved /data/letters/Okafor_referral.pdf", "who is okafor", "okafor"),
    ],
)
def test_a_private_value_is_recognised(data, value, part):
    assert marked(leaf_of(data, value)) == [part]


@pytest.mark.parametrize(
    ("data", "value"),
    [
        ({"histology": "lobular", "padj": 0.01, "macro_f1": 1}, "histology padj macro_f1 lobular"),
        ({"patients": 664, "year": 2020, "r2": 33.302, "n": 20000}, "664 2020 33.302 20000"),
        (["KIT", "SET", "WAS"], "the kit was set aside"),
        (["TCGA-AR-A0TP"], "AR in TCGA"),
        ([BARCODE], "TCGA-3C-AALI"),
        (["hsa-mir-205"], "hsa-mir-20"),
        ("ages 50-100, in 2019-2020", "50-100 2019-2020"),
        (["TP53BP1"], "TP53"),
        ("Patients with DNA damage. Metastatic disease.", "metastatic patients AND DNA"),
        ("Saved /tmp/study/a1.xlsx", "/tmp/other.txt /tmp/study/b.xlsx xlsx a1 Saved"),
        ("Listening on 127.0.0.1:5433", "http://127.0.0.1:5433/"),
        ("at 192.168.14.77 and 10.20.30.41", "192.168.14.77 10.20.30.41"),
        ("see https://page.example/jo.ng", "https://page.example/help"),
        ("2019 2020, 1 000 000, 0.1234 0.5678", "2019 2020, 1 000 000, 0.1234 0.5678"),
        ("Could not parse it, 3 mi away", "parse mi"),
        ({"ssn": "999-17-5017", "born": "1961-03-14"}, "5017 999 14/03/1962 March 1961"),
        ("0.12345,7.65432,3.14159,5.55512\n", "3.14159"),
        (["breast cancer"], "breast cancer"),
        ("Cox models with Efron's ties, Benjamini-Hochberg.", "Cox and Benjamini-Hochberg"),
    ],
)
def test_ordinary_text_is_not(data, value):
    assert labels(leaf_of(data, value)) == []


@pytest.mark.parametrize("disguise", DISGUISES)
def test_an_encoded_value_is_recognised_in_values_and_keys(disguise):
    hidden = DISGUISES[disguise](BARCODE)
    assert labels(leaf_of([BARCODE], hidden)) == ["from:mofa"]
    assert labels(leaf_of([BARCODE], {hidden: 1})) == ["from:mofa"]


def test_an_echoed_argument_is_remembered_and_media_is_not():
    image = {"type": "image", "mimeType": "image/png", "data": "iVBORw0KGgo="}
    table = {"type": "resource", "resource": {"uri": "a:", "blob": in_base64("gene\nAGR3")}}
    result = {"content": [image, table], "structuredContent": {"P10432": True, "qry": 1}}
    result["_meta"] = {"porthole/methods": ["We used Benjamini-Hochberg [1].", "MOFA2 0.7"]}
    assert tokens_of(result) == {"agr3", "p10432"}


def test_no_gene_symbol_is_a_general_term():
    assert not {symbol.lower() for _, symbol in symbols()} & words("general terms")


def test_the_tuning_cases_meet_the_aim():
    assert {kind: missed for kind, (_, missed) in misses(TUNING).items() if missed} == {}
    assert false_alarms(TUNING, 100) == []
    # With every feature in the history, the gene CAMP cannot be told from these words.
    assert all("camp" in query.lower() for query in false_alarms(TUNING, 3000))


@pytest.mark.parametrize("separator", [" ", "\t", ",", "\n"])
def test_no_value_of_a_long_result_is_cut_in_two(separator):
    ids = [f"qz{number:06}x" for number in range(30_000)]
    assert tokens_of(text_result(separator.join(ids))) >= set(ids)


def assert_meets_the_aim(outcome):
    (copied, missed), (unrelated, alarms) = outcome
    assert len(missed) < copied / 100, sorted(set(missed))
    assert len(alarms) < unrelated / 100, sorted(set(alarms))


def test_identifiers_from_file_spreadsheet_and_database_servers_meet_the_aim():
    rows = cohorts.made_up_cohort(TUNING)
    assert_meets_the_aim(cohorts.measure(rows, rows[0], TUNING))


def test_identifiers_of_synthetic_patients_meet_the_aim(shared):
    rows = cohorts.synthea(shared / "data" / "synthea" / "patients.csv")
    assert_meets_the_aim(cohorts.measure(rows, cohorts.SYNTHEA_IDENTIFIERS, TUNING))


def test_a_very_long_argument_is_still_searched_for_ids_names_dates_and_whole_phrases():
    data = ["AGR3", "Early Block", "1961-03-14", "Acute myeloid leukaemia"]
    values = ["AGR3", "Early Block", "14.03.1961", "acute myeloid leukaemia"]
    assert marked(leaf_of(data, "and so on, " * 20_000 + ", ".join(values))) == values


def test_a_round_id_in_a_list_is_found_before_it_is_indexed():
    reading = Reading('{"patient_ids": [311, 12000, 512], "doses": [10, 45000]}')
    assert reading.find(["12000", "45000"]) == {"12000"}
