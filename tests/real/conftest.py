"""Servers that others wrote, run where the only network is loopback.

`install.sh DIR` installs them. Set PORTHOLE_TEST_SERVERS to that folder.
"""

import os
import subprocess
from pathlib import Path

import pytest

from tests.real.namespace import Namespace

SERVERS = os.environ.get("PORTHOLE_TEST_SERVERS")
FOLDER = Path(SERVERS or "").absolute()


@pytest.fixture
def offline(monkeypatch, tmp_path_factory):
    if not SERVERS:
        pytest.skip("PORTHOLE_TEST_SERVERS is not set")
    if subprocess.run(["sh", "-c", "unshare -rn ip link set lo up"]).returncode:
        pytest.skip("needs user namespaces and the ip program")
    monkeypatch.setenv("PATH", f"{FOLDER / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("user")))
    with Namespace() as namespace:
        yield namespace


@pytest.fixture
def npm_project(offline):
    """A folder whose node_modules holds the npm servers."""
    return FOLDER / "lib"
