"""The allowlist, address classes and small parsers. Nothing here connects or looks a name up."""

import gzip
import socket
import ssl
import struct
import zlib
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from porthole.config.network import canonical
from porthole.confine.inside.network import Names
from porthole.confine.proxy.policy import Policy
from porthole.confine.proxy.relay import MOST_READ, readable
from porthole.confine.proxy.streams import read_greeting

NOT_PUBLIC = [
    *("127.0.0.1", "127.1", "2130706433", "0x7f.0.0.1", "0177.0.0.1", "0.0.0.0", "0", "0.1.2.3"),
    *("10.1.2.3", "172.16.0.1", "192.168.1.1", "100.64.0.1", "169.254.1.1", "224.0.0.1"),
    *("255.255.255.255", "198.18.0.9", "[::1]", "::", "::ffff:127.0.0.1", "::127.0.0.1"),
    *("fe80::1%eth0", "fd00::1", "fec0::1", "ff02::1", "64:ff9b::10.0.0.1", "2002:7f00:1::"),
]


@pytest.mark.parametrize("address", NOT_PUBLIC)
def test_without_hosts_only_public_addresses_pass(address):
    assert "not a public host" in Policy(None).refusal(canonical(address))
    assert not Policy(None).permits("example.org", canonical(address))


@pytest.mark.parametrize("address", ["93.184.215.14", "2606:2800::1", "64:ff9b::93.184.215.14"])
def test_public_addresses_pass(address):
    assert Policy(None).permits("example.org", address)
    assert not Policy(None).refusal(canonical(address))


@pytest.mark.parametrize(
    ("hosts", "host", "allowed"),
    [
        (["example.org"], "Example.ORG.", True),
        (["example.org"], "www.example.org", False),
        (["*.example.org"], "a.b.example.org", True),
        (["*.example.org"], "example.org", False),
        (["*.example.org"], "a.example.org.other.test", False),
        (["*.example.org"], "other.test/.example.org", False),
        (["*.example.org"], "other.test\0.example.org", False),
        (["10.0.*"], "10.0.0.7", True),
        (["10.0.*"], "10.0.other.test", False),
        (["[::1]"], "0:0:0:0:0:0:0:1", True),
        (["*.*"], "127.0.0.1", False),
        (["*", "lab"], "lab", True),
        (["*", "lab"], "example.org", True),
        ([], "example.org", False),
        (None, "localhost", False),
        (None, "a.localhost", False),
        (None, "printer.local", False),
        (None, "", False),
    ],
)
def test_hosts(hosts, host, allowed):
    assert (not Policy(hosts).refusal(canonical(host))) == allowed


def test_a_listed_name_may_be_private_but_not_this_machine():
    policy = Policy(["*.lab.test"])
    assert policy.permits("db.lab.test", "10.0.0.7")
    assert not policy.permits("db.lab.test", "127.0.0.1")
    assert not policy.permits("db.lab.test", "169.254.1.1")
    assert Policy(["*.lab.test", "127.0.0.1"]).permits("db.lab.test", "127.0.0.1")


@given(st.text() | st.ip_addresses().map(str))
def test_an_empty_list_refuses_every_host(host):
    assert Policy([]).refusal(canonical(host))


def question(name, kind=1):
    labels = b"".join(bytes([len(part)]) + part.encode() for part in name.split("."))
    return struct.pack("!6H", 7, 0x100, 1, 0, 0, 0) + labels + struct.pack("!BHH", 0, kind, 1)


@given(st.lists(st.from_regex(r"[a-zA-Z0-9]{1,63}(\.[a-z]{1,9}){0,3}", fullmatch=True)))
def test_each_name_gets_an_address_that_leads_back_to_it(asked):
    names = Names()
    addresses = [socket.inet_ntoa(names.answer(question(name))[-4:]) for name in asked]
    assert list(map(names.host_at, addresses)) == [name.lower() for name in asked]
    assert names.answer(question("example.org", kind=28))[6:8] == b"\0\0"


@given(st.binary(max_size=80), st.integers(0, 40))
def test_a_damaged_query_gets_a_reply_or_silence(noise, cut):
    query = question("a.example.org")[:cut] + noise
    assert Names().answer(query)[:2] in (b"", query[:2])


@given(st.integers(1, 200))
def test_a_greeting_is_complete_only_with_its_last_byte(missing):
    outgoing = ssl.MemoryBIO()
    client = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    with suppress(ssl.SSLWantReadError):
        client.wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname="example.org").do_handshake()
    greeting = outgoing.read()
    assert read_greeting(greeting) == (True, "example.org")
    assert read_greeting(greeting[:-missing]) == (False, "")


def test_bodies_are_read_up_to_a_limit_and_say_what_is_unread():
    assert readable(zlib.compress(b"TP53"), "deflate") == ("TP53", "")
    text, note = readable(gzip.compress(bytes(3 * MOST_READ), 1), "gzip")
    assert (len(text), note) == (MOST_READ, "Only the first 8 MB of its body were read.")
    for body, encoding in ((b"x" * 9, "gzip"), (b"x", "br"), (gzip.compress(b"a") * 2, "gzip")):
        assert "unread" in readable(body, encoding)[1]
