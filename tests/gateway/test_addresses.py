"""Each URI that the gateway hands out leads back to the server that it came from."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from porthole.errors import UsageError
from porthole.gateway.addresses import Addresses
from porthole.models.servers import Catalog, app_uri

URIS = st.sampled_from(["file:///r", "note://a", "note://b", "ui://x", "porthole://a/file:///r"])
SERVERS = st.sampled_from(["a", "b", "c/d"])
CATALOGS = st.dictionaries(
    SERVERS,
    st.builds(
        Catalog,
        resources=st.lists(st.fixed_dictionaries({"uri": URIS}), max_size=2),
        templates=st.lists(st.just({"uriTemplate": "note://{name}"}), max_size=1),
    ),
)


@given(st.lists(CATALOGS | st.tuples(SERVERS, URIS)))
def test_an_address_keeps_its_meaning_whatever_comes_later(steps):
    addresses, handed_out = Addresses(), []
    for step in steps:
        if isinstance(step, dict):
            addresses.learn(step)
        else:
            handed_out.append((addresses.of(*step), step))
        assert all(addresses.route(address) == meant for address, meant in handed_out)


def test_every_uri_in_a_result_or_a_tool_gets_its_address():
    addresses = Addresses()
    tool = {"name": "t", "_meta": {"ui": {"resourceUri": "ui://x", "visibility": ["model"]}}}
    addresses.learn({name: Catalog([tool], [{"uri": "n://1"}]) for name in "ab"})

    def result(uri):
        link, page = {"type": "resource_link", "uri": uri}, {"uri": uri, "text": "n://1"}
        content = [link, {"type": "resource", "resource": page}, "odd"]
        return {"content": content, "contents": [page], "messages": [{"content": link}]}

    assert addresses.in_result("b", result("n://1")) == result("porthole://b/n://1")
    assert addresses.in_result("b", result("https://own")) == result("https://own")
    assert app_uri(addresses.in_tool("b", tool)) == "ui://porthole/b/ui://x"
    with pytest.raises(UsageError, match="More than one"):
        addresses.route("n://1")


def test_templates_that_differ_only_in_their_names_are_told_apart():
    addresses = Addresses()
    addresses.learn(
        {name: Catalog(templates=[{"uriTemplate": f"n://{{{name}}}"}]) for name in "ab"}
    )
    assert addresses.of_template("a", "n://{a}") == "porthole://a/n://{a}"
