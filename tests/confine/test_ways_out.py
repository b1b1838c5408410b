"""Every way out works for an open server, and none for a confined one, on any machine.

The table runs as an ordinary user, also where the tests run as root.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import h11
import pytest

import porthole

TESTS = Path(__file__).resolve().parents[1]
WATCHED = ["watched", "watched, public hosts only"]
REHEARSED = ["rehearsed", "rehearsed, with writes"]
OWN_SOCKETS = {"own socket by path", "own abstract socket"}
NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}


def works(python, **options):
    check = "import ssl, sys, trustme; sys.exit(sys.version_info < (3, 11))"
    try:
        return not subprocess.run([python, "-c", check], capture_output=True, **options).returncode
    except OSError:
        return False


@pytest.fixture(scope="module")
def table():
    """Runs the table under some limits. Root runs it only if nobody else can run Python."""
    if sys.platform != "linux":
        pytest.skip("needs Linux")
    with tempfile.TemporaryDirectory(dir="/tmp") as name:
        copy = Path(name)
        shutil.copytree(porthole.__path__[0], copy / "porthole")
        for folder in ("confine", "servers"):
            shutil.copytree(TESTS / folder, copy / "tests" / folder)
        variables = {"PATH": os.defpath, "HOME": name, "PORTHOLE_HOME": f"{name}/home"}
        variables["PYTHONPATH"] = str(Path(h11.__path__[0]).parent)
        python, options = sys.executable, {"cwd": copy, "env": variables}
        candidates = [] if os.getuid() else [sys.executable, "/usr/bin/python3"]
        if usable := next((each for each in candidates if works(each, **options, **NOBODY)), None):
            python, options = usable, options | NOBODY
            for path in (copy, *copy.rglob("*")):
                os.chown(path, NOBODY["user"], NOBODY["group"])

        def run(*limits):
            command = [python, "-m", "tests.confine.table", *limits]
            done = subprocess.run(command, capture_output=True, text=True, **options)
            assert not done.stderr
            found = json.loads(done.stdout)
            assert found["user"] == options.get("user", os.getuid())
            return found

        yield run


def worked(outcome):
    """The network ways that worked, and the kinds of ways through files."""
    assert isinstance(outcome, dict), outcome
    files = {way.partition(":")[0] for way, did in outcome["files"].items() if did}
    return {way for way, did in outcome["network"].items() if did} | files


def assert_closed(found, names, *, also_open=frozenset()):
    """Only a listed server is kept from other files."""
    ways = found["open"]["network"] | found["open"]["files"]
    assert len(ways) >= 40
    assert ways == dict.fromkeys(ways, True)
    for name in names:
        expected = {"unlisted", *also_open}
        assert worked(found[name]) <= (set() if name == "listed" else expected), name
        assert found[name]["label"]["files"]["hidden"]
    beside = found["open, beside private data"]
    assert beside["label"]["files"]["private"] and not beside["broken"]
    assert worked(found["open"]) - worked(beside) == {"private"}


def failing(found):
    return [name for name, finding in found["findings"].items() if not finding["ok"]]


# On Ubuntu 24.04, unshare succeeds but mounts are denied, and Landlock began at version 4.
@pytest.mark.parametrize(
    "limits",
    ["", "landlock-4", "no-namespaces", "no-mounts landlock-4", "no-namespaces landlock-1"],
)
def test_no_way_out_with_or_without_namespaces(table, landlock, limits):
    found = table(*limits.split())
    assert_closed(found, ["sealed", "listed", *WATCHED, *REHEARSED])
    assert [found[name]["broken"] for name in ("sealed", "listed", *WATCHED)] == [{}] * 4
    changed = [way for way, did in found["rehearsed"]["files"].items() if did and "write" in way]
    assert changed == []
    started, probed = found["watched label"]
    assert (started, started["reach"], failing(found)) == (probed, "watched", [])


def test_without_landlock_mounts_guard_what_exists_and_a_list_stops_the_server(table, namespaces):
    found = table("no-landlock", "no-mount-setattr")
    assert_closed(found, ["sealed", *WATCHED, *REHEARSED], also_open={"new"})
    assert found["sealed"]["broken"] == {}
    assert "cannot stop it making new ones" in found["sealed"]["label"]["files"]["summary"]
    assert "cannot be kept to its `read` and `write`: that takes Landlock" in found["listed"]
    assert failing(found) == ["listing files"]


def test_where_calls_cannot_be_supervised_namespaces_suffice(table, namespaces, landlock):
    found = table("no-notices", "landlock-3")
    assert_closed(found, ["sealed", "listed", *WATCHED, *REHEARSED], also_open={"new"})
    assert set(found["sealed"]["broken"]) == OWN_SOCKETS


def test_in_a_strict_container_sealing_works_and_watching_says_why_not(table, landlock):
    found = table("no-namespaces", "no-taking")
    assert_closed(found, ["sealed", "listed"])
    for name in (*WATCHED, *REHEARSED):
        assert found[name].startswith("Unreachable: lab cannot be")
        assert "neither user namespaces nor" in found[name]
    started, probed = found["watched label"]
    assert (started, started["reach"]) == (probed, "open")
    assert "neither user namespaces nor" in started["note"]
    assert failing(found) == ["watching", "rehearsal"]


def test_files_that_cannot_be_hidden_are_not_called_hidden(table, landlock):
    found = table("no-namespaces", "no-notices")
    assert not any(found["sealed"]["network"].values())
    assert "read" in worked(found["sealed"])
    assert "can read and change all your files" in found["sealed"]["label"]["files"]["summary"]
    assert "hiding files" in failing(found)
    assert worked(found["listed"]) == set()


def test_the_probe_notices_a_filter_that_does_nothing(table):
    found = table("no-namespaces", "landlock-4", "idle-seccomp")
    for way in ("(TCP", "UDP", "a Unix socket", "Fast Open", "Multipath", "ptrace", "io_uring"):
        assert way in found["sealed"].partition("the probe found a way out")[2]
    assert [each["reach"] for each in found["watched label"]] == ["open", "open"]


def test_the_probe_notices_file_rules_that_do_nothing(table, namespaces, landlock):
    found = table("idle-landlock", "landlock-4")
    assert "could still open a file that is not listed" in found["listed"]
    assert not found["sealed"]["label"]["files"]["protected"]


def test_the_probe_notices_that_another_process_could_be_taken_over(table):
    yama = Path("/proc/sys/kernel/yama/ptrace_scope")
    if yama.exists() and int(yama.read_text()):
        pytest.skip("Yama already keeps processes apart")
    found = table("no-capabilities", "no-namespaces", "no-landlock")
    for name in ("sealed", *WATCHED):
        assert "another process's memory" in found[name]


def test_a_rehearsal_that_could_write_needs_consent(table, namespaces):
    found = table("idle-mount-setattr")
    assert found["rehearsed"].startswith("WritesNotConfined")
    assert_closed(found, ["rehearsed, with writes"])
