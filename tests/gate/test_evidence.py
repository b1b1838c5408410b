"""Which arguments a request carried."""

import json

import httpx2
import pytest

from porthole.gate.evidence import carried
from porthole.models.servers import Contact, Outcome
from tests.gate.scenes import in_base64


def request(path="/", outcome=Outcome.FORWARDED, host="api.example.org", **parts):
    """As a real HTTP library encodes it. Nothing is sent."""
    built = httpx2.Request("POST", f"https://{host}{path}", **parts)
    headers = list(built.headers.items())
    return Contact(host, 443, outcome, "POST", str(built.url), headers, built.read().decode())


@pytest.mark.parametrize("value", ["TP53", "AR", "Müller & co, 50% more", 23000897, "a/b c+d"])
@pytest.mark.parametrize(
    "place",
    [
        lambda value: {"params": {"term": value}},
        lambda value: {"params": {"term": f"({value}) AND review"}},
        lambda value: {"params": {"filter": json.dumps({"any": [value]})}},
        lambda value: {"json": {"query": {"ids": ["other", value]}}},
        lambda value: {"data": {"list": f"other,{value}"}},
        lambda value: {"files": {"list": (None, f"other\n{value}")}},
        lambda value: {"headers": {"X-Query": in_base64(f"find {value}")}},
        lambda value: {"content": f"<id>{value}</id>"},
    ],
)
def test_a_value_is_seen_in_every_part_of_a_request(value, place):
    arguments = {"request": {"genes": [value]}, "unsent": "BRCA1"}
    assert carried(arguments, [request(**place(value))]) == {"request.genes[]": ["api.example.org"]}


@pytest.mark.parametrize(
    ("arguments", "parts"),
    [
        ({"max_results": 10}, {"params": {"retmax": 10}}),
        ({"limit": 5.0}, {"json": {"pageSize": 5}}),
        ({"amount": 48213}, {"params": {"n": "48213.0"}}),
        ({"amount": 48213}, {"params": {"n": "4.8213e+04"}}),
        ({"amount": 48213}, {"content": "Convert 48,213.00 EUR."}),
        ({"amount": 48213.0}, {"content": "<n>48213</n>"}),
        ({"weight": 71.35}, {"params": {"w": "71.350"}}),
        ({"dose": 1e-7}, {"params": {"dose": "0.0000001"}}),
        ({"lat": 47.376887}, {"content": "near 47.376887 north"}),
        ({"exact": True}, {"params": {"exact": "True"}}),
        ({"gene": 672}, {"path": "/v3/gene/672"}),
        ({"gene": "tp53"}, {"path": "/v3/gene/TP53.json"}),
        ({"query": "BRAF melanoma"}, {"params": {"q": "@GENE_BRAF"}}),
        ({"genes": ["EGFR"]}, {"json": {"EGFR": 1}}),
    ],
)
def test_a_renamed_or_reshaped_value_is_seen(arguments, parts):
    assert carried(arguments, [request(**parts)])


@pytest.mark.parametrize(
    ("arguments", "parts"),
    [
        ({"page": 1}, {"path": "/v1/items/1", "params": {"version": 1, "q": "type 1"}}),
        ({"max_results": 10}, {"params": {"date": "2020-10-10", "month": 10}}),
        ({"size": 4}, {"content": "body"}),
        ({"year": 2020}, {"params": {"id": "12020"}}),
        ({"id": 12345}, {"json": {"score": 0.12345}}),
        ({"amount": 48213}, {"params": {"n": "48213.5"}}),
        ({"verbose": True}, {"json": {"fuzzy": True}}),
        ({"format": "json"}, {"json": {}}),
        ({"field": "term"}, {"params": {"term": "cats"}}),
        ({"gene": "TP53"}, {"params": {"q": "TP53BP1"}}),
        ({"gene": "AR", "empty": "", "none": None}, {"params": {"q": "ar cats", "x": ""}}),
        ({"thought": "look at the cancer data"}, {"params": {"q": "cancer"}}),
    ],
)
def test_a_coincidence_is_not_evidence(arguments, parts):
    assert carried(arguments, [request(**parts)]) == {}


def test_each_host_that_was_read_and_not_refused_is_listed_once():
    contacts = [
        request("/TP53", host="a.org"),
        request("/TP53", Outcome.REHEARSED, "b.org"),
        request("/EGFR", host="a.org"),
        request("/TP53", Outcome.REFUSED, "c.org"),
        Contact("d.org", 443, Outcome.FORWARDED),
    ]
    assert carried({"genes": ["TP53", "EGFR"]}, contacts) == {"genes[]": ["a.org", "b.org"]}


@pytest.mark.parametrize("path", ["", "/patients/jane-doe", "/search?q=breast+cancer"])
def test_an_address_is_recognised_in_the_request_for_it(path):
    contact = Contact(
        "lab.example", 443, Outcome.FORWARDED, "GET", f"https://lab.example{path or '/'}"
    )
    arguments = {"url": f"https://lab.example{path}", "other": "https://lab.example/elsewhere"}
    assert carried(arguments, [contact]) == {"url": ["lab.example"]}
