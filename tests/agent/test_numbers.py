"""A typed number is marked if it is in no result. Of any other, nothing is claimed."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from porthole.agent.events import MarkKind
from porthole.agent.numbers import KnownNumbers

RESULT = {"accuracy": 0.87345, "r2": 23.456, "weight": -1.204, "p": 3.2e-08, "patients": 12045}
RESULT |= {"factor": "Factor7", "date": "2019-03-14", "pmid": "31234567", "pair": "[61,472]"}


def marked(answer, result=RESULT):
    known = KnownNumbers()
    known.add(json.dumps(result))
    marks = known.unsupported(answer)
    assert {mark.kind for mark in marks} <= {MarkKind.UNSUPPORTED}
    return [answer[mark.start : mark.end] for mark in marks]


@pytest.mark.parametrize(
    ("answer", "wrong"),
    [
        ("0.87, 0.873, .87, 0.9, 87%, 87.3 % and 23.5–87%", []),
        ("0.88, 0.874, 88% and 87", ["0.88", "0.874", "88%", "87"]),
        ("−1.20, -1.2, a size of 1.2, but not -0.87", ["-0.87"]),
        ("3.2e-8, 3e-08, 3.2 × 10^-8, 3.2×10⁻⁸, not 3.2e-7", ["3.2e-7"]),
        ("p < 0.001, and not p < 1e-9", ["1e-9"]),
        ("12,045 patients, or 12045 or 1.2e4, not 12,054", ["12,054"]),
        ("| HR per SD (95% CI) |\n|---|\n| 0.87 (−1.2–23.5) |\n| 9 | 61 and 472 |", []),
        ("Factor 7 in 2019, and Factor 8", ["8"]),
        ("1. IL-6 and ENSG00000141510.17\n**2.** [masked:id:55] [result:66/77]", []),
        ("PMID 31234567, PMID: 31234568, pubmed.ncbi.nlm.nih.gov/7654321", ["31234568", "7654321"]),
    ],
)
def test_only_a_number_that_is_in_no_result_is_marked(answer, wrong):
    assert marked(answer) == wrong


@given(st.floats(-1e9, 1e9), st.integers(0, 6))
def test_no_rounding_of_a_value_is_marked(value, decimals):
    assert marked(f"It is {value:.{decimals}f}, or {value:,.{decimals}f}.", [value]) == []
