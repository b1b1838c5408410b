"""Which values of a private result are recognised in a later call."""

import pytest

from porthole.gate.provenance import tokens_of
from porthole.gate.tokens import words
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
        ("id,age\n1042,55", 1042, "1042"),
        (["94-949"], "subject 94-949", "94-949"),
        ("seen with 2011/56 today", "2011/56", "2011/56"),
        ({"born": "1961-04-12"}, "born 1961-04-12", "1961-04-12"),
        ("call (415) 555-0132", "415-555-0132", "415-555-0132"),
        ({"name": "Müller"}, "muller", "muller"),
        ({"name": "Harding"}, "Mrs Harding", "Harding"),
        ({"name": "Mark White"}, "notes on white, mark", "white, mark"),
        ({"name": "Early Block"}, "about Early Block today", "Early Block"),
        ({"address": "12 High Street"}, "12 high street", "12 high street"),
        ('{"cut": "a\\nAGR3", "off', "AGR3", "AGR3"),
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
