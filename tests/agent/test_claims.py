"""Numbers, PMIDs and genes in an answer are tied to the fields that hold them."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from porthole.agent.events import MarkKind
from tests.agent import answers
from tests.agent.answers import COHORT, STUDY, evidence_of, measure

RESULT = {"accuracy": 0.87345, "r2": 23.456, "weight": -1.204, "p": 3.2e-08, "patients": 12045}
RESULT |= {"factor": "Factor7", "top": ["AGR3", "EGFR"], "pmid": "31234567"}


def unsupported(answer, results=None):
    marks = evidence_of(results or {"tool": RESULT}).check(answer)
    return [answer[m.start : m.end] for m in marks if m.kind is MarkKind.UNSUPPORTED]


@pytest.mark.parametrize(
    ("answer", "marked"),
    [
        ("Accuracy: 0.87, 0.873, .87, 0.9, 87%, 87.3 % and 87 percent", []),
        ("Accuracy: 0.88, 0.874, 88% and 87", ["0.88", "0.874", "88%", "87"]),
        ("23.5%, 23% or 0.235 of the variance", []),
        ("A weight of −1.20, -1.2, a size of 1.2, but not an accuracy of -0.87", ["-0.87"]),
        ("p = 3.2e-8, 3e-08, 3.2 × 10^-8, 3.2×10⁻⁸, not 3.2e-7", ["3.2e-7"]),
        ("p < 0.001, and not p > 0.05", ["0.05"]),
        ("12,045 patients, or 12045 or 1.2e4, not 12,054", ["12,054"]),
        ("A hazard ratio of 0.87", ["0.87"]),
        ("Factor8 has an accuracy of 0.87", ["0.87"]),
        ("Factor 7 and Factor 8", ["8"]),
        ("1. IL-6 and ENSG00000141510.17\n**2.** https://a.example/99 [masked:id:3]", []),
        ("The genes AGR3, EGFR, BRCA1 and PTEN, by MOFA", ["BRCA1", "PTEN"]),
        ("PMID 31234567, PMID: 31234568, pubmed.ncbi.nlm.nih.gov/7654321", ["31234568", "7654321"]),
    ],
)
def test_what_no_result_supports_is_marked(answer, marked):
    assert unsupported(answer) == marked


def test_an_invented_number_is_marked_although_some_field_has_it():
    answer = "Factor1 has a hazard ratio of 0.37, and 74% of patients relapsed."
    assert unsupported(answer, COHORT) == ["0.37", "74%"]


def test_a_supported_number_leads_to_its_call_and_field():
    [mark] = evidence_of(COHORT | STUDY).check("Factor2's hazard ratio is 0.81.")
    assert (mark.call, mark.field, mark.value) == (
        *("factor_survival os_days os_event", "factors[1].hazard_ratio", "0.811"),
    )


@pytest.mark.parametrize(
    ("results", "texts"),
    [(COHORT, answers.GUIDING), (STUDY, answers.SECOND), (answers.UNSEEN_RESULTS, answers.UNSEEN)],
    ids=["first", "second", "unseen"],
)
def test_most_invented_numbers_are_marked_and_few_true_ones(results, texts):
    marked, true, missed, invented = measure(results, texts)
    assert len(missed) <= 0.05 * invented, missed
    assert len(marked) <= 0.10 * true, marked


def test_the_right_row_is_found_among_many_with_the_same_value():
    rows = [{"gene": f"GEN{n}", "weight": 0.5} for n in range(3000)]
    [_, mark] = evidence_of({"top": rows}).check("GEN2999 has weight 0.5.")
    assert mark.field == "[2999].weight"


@given(st.floats(-1e9, 1e9), st.integers(1, 6))
def test_any_rounding_of_a_field_is_supported(value, decimals):
    answer = f"The depth is {value:.{decimals}f}, a depth of {value:,.{decimals}f}."
    assert unsupported(answer, {"tool": {"depth": value}}) == []


PIECES = [
    "|",
    "\n",
    "- ",
    "1",
    "0.5",
    "e999",
    "%",
    " p < ",
    "(",
    "Factor ",
    "AGR3",
    '"',
    ",",
    " to ",
]
JSON = st.recursive(
    st.none() | st.floats() | st.integers() | st.sampled_from(PIECES) | st.text(max_size=5),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["", *PIECES]), inner),
    max_leaves=10,
)


@given(JSON, st.lists(st.sampled_from(PIECES)).map("".join))
def test_any_answer_about_any_result_gets_marks_in_order(result, answer):
    marks = evidence_of({"json": json.dumps(result), "text": answer}).check(answer)
    edges = [edge for mark in marks for edge in (mark.start, mark.end)]
    assert edges == sorted(edges)
