"""Servers, the model and the proxy read proxy and certificate variables in one way."""

import ssl
from contextlib import contextmanager

import pytest
import trustme

from porthole.config.network import client_options, proxy_for
from porthole.errors import UsageError
from tests.support.commands import porthole, write_config
from tests.support.messages_api import MessagesApi


@pytest.mark.parametrize(
    ("exceptions", "host", "direct"),
    [
        ("localhost,::1,[::1]", "lab.test", False),
        ("[fd00::1]", "fd00::1", True),
        ("[fd00::1]:443", "fd00::1", True),
        ("fd00::/8", "fd00::1", True),
        ("a.test, 10.0.0.0/8", "10.1.2.3", True),
        ("10.0.0.0/8", "11.1.2.3", False),
        ("10.0.0.0/8", "lab.test", False),
        ("LAB.test", "mcp.lab.test", True),
        (".lab.test", "lab.test", True),
        ("a.test;*.lab.test", "mcp.lab.test", True),
        ("lab.test", "otherlab.test", False),
        ("https://lab.test/", "lab.test", True),
        ("lab.test:443", "lab.test", True),
        ("lab.test:8443", "lab.test", False),
        (", .,<local>", "lab.test", False),
        ("a.test,*", "lab.test", True),
    ],
)
def test_no_proxy(exceptions, host, direct):
    variables = {"HTTPS_PROXY": "proxy.test:3128", "NO_PROXY": exceptions}
    assert (proxy_for(variables, "https", host, 443) is None) == direct


def test_a_variable_that_does_not_apply_is_no_error():
    broken = {"HTTPS_PROXY": "ftp://me:secret@x", "SSL_CERT_FILE": "/absent.pem"}
    assert client_options(broken, "http://lab.test")["proxy"] is None
    assert client_options({"REQUESTS_CA_BUNDLE": "/absent.pem"}, "https://lab.test")
    with pytest.raises(UsageError, match=r"^HTTPS_PROXY cannot be used") as error:
        client_options(broken, "https://lab.test")
    with pytest.raises(UsageError, match="SSL_CERT_FILE cannot be used: No such file"):
        client_options(broken, "https://localhost")
    assert "secret" not in str(error.value)


@contextmanager
def behind_a_private_authority(path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(path)
    with MessagesApi("Done.", tls=context) as api:
        yield api


def test_a_private_authority_is_trusted_or_the_way_to_do_so_is_named(tmp_path):
    with behind_a_private_authority(tmp_path / "ca.pem") as api:
        write_config(f'[servers.web]\nurl = "{api.url}/mcp"\n')
        for command in (["ask", "Hello"], ["list", "web"]):
            assert "REQUESTS_CA_BUNDLE" in porthole(*command, env=api.env).stderr
        done = porthole("ask", "Hi", env=api.env | {"NODE_EXTRA_CA_CERTS": f"{tmp_path}/ca.pem"})
    assert (done.stdout, "HTTP 404" in done.stderr) == ("Done.\n", True)
