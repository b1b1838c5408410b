"""An inspected request passes the gate, apart from what its call was allowed to carry."""

import base64

import pytest

from porthole.config.settings import Config, Rule, ServerConfig
from porthole.gate.grants import Grants
from porthole.models.calls import Call
from porthole.models.servers import Contact, Outcome, Reach
from tests.gate.provenance.cases import text_result
from tests.gate.scenes import TOKEN, Remembered, gate_of, state_of

RULES = [Rule("mrn", r"MRN \d+", "mask"), Rule("notes", "case notes", "deny")]


def decision(query="", body="", headers=(), *, sent=None, env=None, grants=None, unread=False):
    server = ServerConfig("web", ["web"], env=env or {})
    config = Config({"web": server}, RULES, variables={"LAB_TOKEN": TOKEN})
    memory = Remembered(text_result(["AGR3", "Okafor"]))
    gate = gate_of(config, [state_of("web", Reach.WATCHED)], memory=memory, grants=grants)
    call = Call("web", "search", sent or {})
    url = f"https://a.example/find?q={query}"
    contact = Contact("a.example", 443, Outcome.FORWARDED, "POST", url, list(headers), body)
    contact.unread = unread
    return gate.request("web", contact, [call], [gate.call(call).assessment]).ruling.decision


@pytest.mark.parametrize(
    ("request_", "expected"),
    [
        ({"query": "cats"}, "allow"),
        ({"query": "case%20notes"}, "deny"),
        ({"body": base64.b64encode(b"the case notes of").decode()}, "deny"),
        ({"query": "Okafor"}, "ask"),
        ({"headers": [("X-Note", "MRN 44")]}, "ask"),
        ({"headers": [("Okafor", "1")]}, "ask"),
        ({"body": TOKEN}, "ask"),
        ({"body": "cats", "unread": True, "grants": Grants(["*"], ["*"])}, "ask"),
        ({"query": "case%20notes", "sent": {"q": "case notes"}}, "deny"),
        ({"query": "Okafor", "grants": Grants(allow_from=["mofa.top"])}, "allow"),
        ({"query": "MRN%2044", "grants": Grants(["*"], ["*"])}, "ask"),
    ],
)
def test_the_same_table_decides(request_, expected):
    assert decision(**request_) == expected


def test_what_the_approved_arguments_held_is_not_asked_about_again():
    sent = {"q": "AGR3 of MRN 44"}
    assert decision("agr3%20of%20MRN%2044", sent=sent) == "allow"
    assert decision("AGR3+Okafor", sent=sent) == decision("MRN%2045", sent=sent) == "ask"
    assert decision("MRN%204", sent=sent) == "ask"


def test_a_servers_own_credentials_are_not_asked_about():
    assert decision(TOKEN, env={"KEY": "${LAB_TOKEN}"}) == "allow"
    assert decision(headers=[("Authorization", f"Bearer ghp_{'a1B2' * 9}")]) == "allow"
