"""An installed Porthole has all that a checkout has."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.terminal_screen import Terminal

ROOT = Path(__file__).parents[2]


def test_the_wheel_holds_the_code_the_default_configuration_and_the_cohort(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    expected = {"porthole/config/default.toml"} | {
        f"{prefix}{path.relative_to(ROOT / folder)}"
        for folder, prefix in (("tui", ""), ("servers", ""), ("data", "porthole_mofa/data/"))
        for path in (ROOT / folder).rglob("*.*")
        if path.is_file() and path.suffix != ".pyc" and not path.name.startswith(".")
    }
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected


@pytest.mark.skipif("PORTHOLE_TEST_INSTALL" not in os.environ, reason="needs an installed wheel")
def test_the_installed_wheel_opens_the_screen_and_makes_a_call():
    folder = Path(os.environ["PORTHOLE_TEST_INSTALL"], "bin")
    path = {"PATH": f"{folder}:{os.environ['PATH']}"}
    with Terminal([folder / "porthole"], env=path) as terminal:
        terminal.sees("● mofa")
        terminal.send("/data_summary\r")
        terminal.sees("› data_summary")
        terminal.send("\n")
        terminal.sees("done mofa")
        terminal.send("\x11")
        assert terminal.exit_status() == 0
    command = [folder / "porthole", "call", "mofa", "data_summary"]
    assert "LumA" in subprocess.check_output(command, env=os.environ | path, text=True)
