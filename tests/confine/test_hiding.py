"""Private files are out of every other server's reach, and the rest of its work goes on."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from porthole.config.settings import Config
from porthole.confine.launch import enforceable
from tests.confine.driving import WAYS_OUT, entry, running
from tests.confine.machines import limit_servers
from tests.confine.test_files import explanation, make
from tests.support.commands import PORTHOLE

PRIVATE = "is private data, so it is hidden from this server"


def hiding(*paths, network="open", **settings):
    return entry(network, hidden=tuple(str(Path(path).absolute()) for path in paths), **settings)


async def assert_hidden(driver, *paths):
    for path in paths:
        assert PRIVATE in await explanation(driver, "read", path=path), path
        await explanation(driver, "write", path=path, text="changed", read_back=False)


@pytest.mark.parametrize(
    "settings",
    [{}, {"network": "sealed"}, {"network": "watched", "write": [".", "data/patients.csv"]}],
    ids=["open", "sealed", "listed"],
)
async def test_private_paths_stay_hidden_as_files_come_and_go(machine, settings, home):
    make("data/patients.csv", "ids.csv", "export.csv", "fresh/patients.csv", "notes", "docs/a")
    make(home / "state/store")
    server = hiding("data", "ids.csv", "later/visits.csv", home / "state", **settings)
    async with running(server) as driver:
        assert driver.process.confinement.files.private == server.hidden
        assert (await enforceable(server, Config())).files.private == server.hidden
        await assert_hidden(driver, "data/patients.csv", "ids.csv")
        assert "Porthole's own" in await explanation(driver, "read", path=f"{home}/state/store")
        assert "patients.csv" not in await driver.call("read", path="data")
        # As an editor saves, as a new export takes the old one's place, and as a file arrives.
        make("ids.tmp", "ids.csv~", "later/visits.csv", "later/readme", "saved")
        Path("ids.tmp").replace("ids.csv")
        shutil.rmtree("data")
        Path("fresh").rename("data")
        Path("export.csv").rename("data/export.csv")
        await assert_hidden(driver, "ids.csv", "ids.csv~", "later/visits.csv")
        await assert_hidden(driver, "data/patients.csv", "data/export.csv")
        for path in ("notes", "saved", "later/readme"):
            assert await driver.call("read", path=path) == "made up"
        assert await driver.call("write", path="report", text="x") == "x"
        assert {"data", "report"} < set(await driver.call("read", path="."))
        for operation in ("rename", "link"):
            for path in ("ids.csv", "data/patients.csv"):
                await explanation(driver, "change", operation=operation, paths=[path, "docs/out"])
    assert {Path(path).read_text() for path in ("ids.csv", "data/export.csv")} == {"made up"}


async def test_links_to_and_from_private_data_lead_nowhere(machine):
    make("share/release/patients.csv", "share/scan.dcm", "share/public")
    Path("data").symlink_to("share/release")
    Path("share/release/scan").symlink_to("../scan.dcm")
    Path("share/release/up").symlink_to("..")
    Path("share/release/shell").symlink_to("/usr/bin/env")
    Path("shortcut").symlink_to("data/patients.csv")
    async with running(hiding("data")) as driver:
        await assert_hidden(driver, "data/patients.csv", "share/release/patients.csv", "shortcut")
        await assert_hidden(driver, "data/scan", "share/scan.dcm")
        assert await driver.call("read", path="share/public") == "made up"
        assert "/usr/bin/env" not in driver.process._plan.private


@pytest.mark.parametrize("spelling", ["link", "data/.."])
async def test_a_folder_that_is_also_named_another_way_keeps_its_rules(machine, spelling):
    make("data/patients.csv", "config.toml")
    Path("link").symlink_to(".")
    config = Config(path=Path.cwd() / spelling / "config.toml")
    async with running(server := hiding("data"), config=config) as driver:
        assert driver.process.confinement.files.private == server.hidden
        await explanation(driver, "change", operation="remove", paths=["data/patients.csv"])


async def test_an_open_server_keeps_all_but_private_files_and_portholes_own(
    machine, user_home, site
):
    make("data/patients.csv", ".env", "config.toml", key := user_home / ".ssh/id_made_up")
    config = Config(path=Path("config.toml").absolute())
    async with running(hiding("data"), config=config) as driver:
        assert (await driver.call("fetch", url=site.url))[0] == 200
        for path in (str(key), ".env", "config.toml"):
            assert await driver.call("read", path=path) == "made up"
        await explanation(driver, "write", path="config.toml", text="")
        assert not driver.process.confinement.files.hidden


@pytest.mark.parametrize("network", ["open", "watched"])
async def test_a_server_runs_from_a_private_folder_and_reads_only_its_code(machine, network):
    make("patients.csv", ".env")
    make("ways_out.py", text=Path(WAYS_OUT[-1]).read_text())
    make("server.py", text="import runpy; runpy.run_module('ways_out', run_name='__main__')")
    server = hiding(".", network=network, command=[sys.executable, "-S", "server.py"])
    async with running(server) as driver:
        make("written-later.csv")
        assert driver.process.confinement.files.private == server.hidden
        await assert_hidden(driver, "patients.csv", "written-later.csv")


async def test_where_only_mounts_hide_a_file_its_replacement_stops_the_server(
    namespaces, monkeypatch
):
    limit_servers(monkeypatch, "no-notices")
    make("ids.csv", "ids.tmp")
    async with running(server := hiding("ids.csv")) as driver:
        assert driver.process.confinement.files.private == server.hidden
        await assert_hidden(driver, "ids.csv")
        Path("ids.tmp").replace("ids.csv")
        with pytest.raises(AssertionError):
            await driver.call("read", path="ids.csv")
        assert f"since the private {server.hidden[0]} is new" in driver.process.explain("")


@pytest.mark.parametrize("limits", ["no-namespaces no-landlock", "no-namespaces idle-landlock"])
async def test_where_nothing_hides_them_it_starts_and_says_so(linux, monkeypatch, limits):
    limit_servers(monkeypatch, *limits.split())
    make("ids.csv")
    async with running(server := hiding("ids.csv")) as driver:
        assert await driver.call("read", path="/proc/self/cwd/ids.csv") == "made up"
        assert driver.process.confinement.files.private == ()
        assert driver.process.confinement == await enforceable(server, Config())


async def test_a_fallback_to_open_still_hides(landlock, monkeypatch):
    limit_servers(monkeypatch, "no-namespaces", "no-taking")
    make("ids.csv")
    async with running(server := hiding("ids.csv", network="watched", fallback="open")) as driver:
        await assert_hidden(driver, "ids.csv")
        found = driver.process.confinement
        assert (found.reach, found.files.private) == ("open", server.hidden)
        assert found == await enforceable(server, Config())


@pytest.mark.parametrize(("program", "why"), [("docker", "container"), ("snap", "privileges")])
async def test_a_program_beyond_confinement_starts_with_nothing_called_hidden(program, why):
    make(program, text="#!/bin/sh\necho started")
    Path(program).chmod(0o755)
    async with running(hiding("ids.csv", command=[f"./{program}"])) as driver:
        assert await driver.process.stdout.read() == b"started\n"
        files = driver.process.confinement.files
        assert files.private == () and why in files.summary


async def test_the_probe_tries_each_path_and_system_folders_are_not_called_hidden(
    landlock, monkeypatch
):
    make("data/patients.csv", "ids.csv")
    os.link("ids.csv", "same file")
    server = hiding("data", "ids.csv", "/usr")
    async with running(server) as driver:
        assert driver.process.confinement.files.private == server.hidden[:1]


async def test_a_server_cannot_use_the_background_process(landlock, home):
    server = hiding("data", command=[str(PORTHOLE), "status"], env={"PORTHOLE_HOME": str(home)})
    async with running(server) as driver:
        assert b"is hidden from here" in await driver.process.stderr.read()


async def test_with_nothing_private_an_open_server_is_not_confined(linux):
    ours = Path("/proc/self/status").read_text()
    async with running(entry()) as driver:
        theirs = await driver.call("read", path="/proc/self/status")
    for field in ("NoNewPrivs", "Seccomp_filters"):
        assert theirs.split(field)[1].split()[1] == ours.split(field)[1].split()[1]
