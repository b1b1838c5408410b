"""Fixtures for confinement tests. Each skips where the machine lacks the feature."""

import ctypes
import ssl
import sys

import pytest
import trustme

from tests.confine.listeners import Site
from tests.confine.machines import stock_ubuntu
from tests.support.machine import has_namespaces


@pytest.fixture(autouse=True)
def user_home(tmp_path_factory, monkeypatch):
    """A home folder with nothing of the user's in it."""
    folder = tmp_path_factory.mktemp("user")
    monkeypatch.setenv("HOME", str(folder))
    return folder


@pytest.fixture
def linux():
    if sys.platform != "linux":
        pytest.skip("needs Linux")


@pytest.fixture
def namespaces():
    if not has_namespaces():
        pytest.skip("this machine does not allow user namespaces")


@pytest.fixture
def landlock(linux):
    if ctypes.CDLL(None).syscall(444, None, 0, 1) < 1:
        pytest.skip("this kernel has no Landlock")


@pytest.fixture(params=["namespaces", "stock Ubuntu"])
def machine(request, monkeypatch, landlock):
    """Runs a test on both kinds of machine."""
    if request.param == "namespaces":
        request.getfixturevalue("namespaces")
    else:
        stock_ubuntu(monkeypatch)
    return request.param


@pytest.fixture
def site():
    with Site() as site:
        yield site


class Certificates:
    def __init__(self, folder):
        self._authority, self.path = trustme.CA(), str(folder / "roots.pem")
        self._authority.cert_pem.write_to_path(self.path)
        self.variables = {"SSL_CERT_FILE": self.path, "NODE_EXTRA_CA_CERTS": self.path}

    def context(self, *names):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._authority.issue_cert(*names).configure_cert(context)
        return context


@pytest.fixture
def roots(tmp_path):
    return Certificates(tmp_path)


@pytest.fixture
def tls_site(roots):
    with Site(roots.context("127.0.0.1", "localhost")) as site:
        yield site
