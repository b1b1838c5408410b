"""Which files a confined server sees, and what it is told when one is denied."""

import asyncio
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

import pytest

from porthole.config.layers import load
from porthole.config.settings import Config
from porthole.confine.inside import channel
from porthole.confine.launch import launch
from porthole.errors import Unreachable
from tests.confine.driving import ToolFailed, entry, running
from tests.confine.machines import first_running

pytestmark = pytest.mark.usefixtures("machine")


def make(*names, text="made up"):
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


async def explanation(driver, tool, **arguments):
    with pytest.raises(ToolFailed) as failed:
        await driver.call(tool, **arguments)
    return driver.process.explain(str(failed.value))


async def output_of(server, **options):
    async with running(server, **options) as driver:
        said = await driver.process.stdout.read()
        assert await driver.process.wait() == 0, await driver.process.stderr.read()
    return said.decode().strip()


async def test_the_line_in_a_denial_reveals_that_file_and_no_other(user_home):
    key, hosts = user_home / ".ssh/id_made_up", user_home / ".ssh/known_hosts"
    make(key, hosts)
    async with running(entry("watched")) as driver:
        said = await explanation(driver, "read", path=str(hosts))
    assert (
        f'denied reading {hosts}, which holds credentials. To allow that, set read = ["{hosts}"]'
        in said
    )
    async with running(entry("watched", read=[str(user_home), str(hosts)])) as driver:
        assert await driver.call("read", path=str(hosts)) == "made up"
        assert str(key) in await explanation(driver, "read", path=str(key))
        assert "denied writing" in await explanation(driver, "write", path=str(hosts), text="x")


async def test_a_denial_adds_to_the_list_that_the_entry_has():
    make("data/a", "other/b")
    other = Path("other").resolve()
    async with running(entry("sealed", read=["data"])) as driver:
        assert driver.process.confinement.files.read == ("data",)
        assert f'read = ["data", "{other}/b"]' in await explanation(driver, "read", path="other/b")
        assert f'write = ["{other}"]' in await explanation(driver, "write", path="other/c", text="")
        assert await explanation(driver, "read", path="data/missing") == ""


async def test_no_entry_reveals_portholes_state(home):
    make(home / "state/store")
    listed = [str(home), str(home / "state"), str(home / "state/store")]
    async with running(entry("sealed", write=listed)) as driver:
        assert "Porthole's own" in await explanation(driver, "read", path=listed[2])


async def test_a_listed_path_that_does_not_exist_is_named():
    with pytest.raises(Unreachable, match=f"`write` lists {Path.cwd()}/results, which does not"):
        await launch(entry("open", write=["results"], fallback="open"), Config())


async def test_a_list_holds_for_an_open_server_and_leaves_it_the_network(site):
    make("notes")
    async with running(entry("open", read=[])) as driver:
        assert (await driver.call("fetch", url=site.url))[0] == 200
        assert "denied reading" in await explanation(driver, "read", path="notes")


async def test_env_reads_as_empty_and_files_beside_it_come_and_go():
    make(".env", text="KEY=made-up")
    async with running(entry("sealed")) as driver:
        make("saved-later")
        assert await driver.call("read", path=".env") == ""
        assert await driver.call("read", path="saved-later") == "made up"


async def test_a_new_file_can_be_made_through_a_link_to_a_guarded_folder(tmp_path):
    (tmp_path / "project").symlink_to(Path.cwd())
    async with running(entry("sealed")) as driver:
        await driver.call("change", operation="mkdir", paths=[f"{tmp_path}/project/new"])
        await driver.call("write", path=f"{tmp_path}/project/made", text="x", read_back=False)
    assert sorted(path.name for path in Path().iterdir()) == ["made", "new"]


async def test_credentials_are_hidden_where_a_variable_has_moved_them_unless_the_entry_gives_it(
    tmp_path,
):
    make(*(paths := [tmp_path / "settings/gh/hosts.yml", tmp_path / "cluster.yaml"]))
    moved = {"XDG_CONFIG_HOME": f"{tmp_path}/settings", "KUBECONFIG": str(paths[1])}
    async with running(entry("sealed"), moved) as driver:
        for path in paths:
            assert "denied reading" in await explanation(driver, "read", path=str(path))
    async with running(entry("sealed", env={"KUBECONFIG": str(paths[1])}), moved) as driver:
        assert await driver.call("read", path=str(paths[1])) == "made up"


async def test_a_server_cannot_change_or_shadow_a_file_of_rules(monkeypatch):
    make("config.toml", text='[[rules]]\nname = "id"\npattern = "S-1"\n')
    make("below/notes")
    for folder in (".", "below"):
        monkeypatch.chdir(folder)
        async with running(entry("sealed"), config=load()) as driver:
            said = await explanation(driver, "write", path="config.toml", text="")
            assert "Porthole's own" in said


async def test_a_start_up_file_is_protected_behind_its_link(user_home):
    make(user_home / "dotfiles/bashrc")
    (link := user_home / ".bashrc").symlink_to("dotfiles/bashrc")
    async with running(entry("sealed")) as driver:
        for path in (link, link.resolve()):
            assert "denied writing" in await explanation(driver, "write", path=str(path), text="x")
        await explanation(driver, "change", operation="remove", paths=[str(link)])
    assert link.read_text() == "made up"


async def test_a_shell_and_git_work_in_a_folder_with_protected_files():
    subprocess.run(["git", "init", "--quiet"], check=True)
    script = """set -e; umask 077; echo a > a; echo b >> a; mkdir -p d/e; cp a d/e; mv d f
        ln -s a s; ln a h; mkfifo p; truncate -s 1 h; rm -r f/ p
        (set -C; ! echo c > a) 2>/dev/null
        git add .; git -c user.name=n -c user.email=e commit -qm m; git ls-files; stat -c %a a"""
    assert (await output_of(entry("sealed", ["sh", "-c", script]))).split() == [*"ahs", "600"]


async def test_a_listed_server_finds_its_environment_and_modules_but_no_data(tmp_path):
    venv.create(tmp_path / "environment", symlinks=True)
    [packages] = tmp_path.glob("environment/lib/*/site-packages")
    modules = packages / "installed.py", tmp_path / "project/editable/__init__.py", "helper.py"
    make(*modules, text="")
    make(packages / "editable.pth", text=str(tmp_path / "project"))
    make(beside := tmp_path / "project/patients.csv", "patients.csv")
    code = f"import installed, editable, helper, ssl, os\nfor p in 'patients.csv', '{beside}':\n"
    make("server.py", text=code + " try: open(p)\n except PermissionError: print('denied')")
    server = entry("sealed", [str(tmp_path / "environment/bin/python"), "server.py"], read=[])
    assert (await output_of(server)).split() == ["denied"] * 2


async def test_a_listed_server_can_run_a_pool_of_workers_but_not_read_shared_memory():
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as others:
        async with running(entry("sealed", read=[])) as driver:
            assert await driver.call("pool") == [1, 2]
            await explanation(driver, "read", path=others.name)


async def test_a_launcher_keeps_its_cache_in_a_rehearsal_with_no_overlay(user_home, monkeypatch):
    refused = "import porthole.confine.inside.mounts as o; o._overlay = lambda *_: False"
    monkeypatch.setattr(channel, "python_command", first_running(refused))
    make(user_home / ".cache/uv/package", text="cached")
    make("uvx", text='#!/bin/sh\ntouch "$UV_CACHE_DIR/.lock" && cat "$UV_CACHE_DIR/package"')
    Path("uvx").chmod(0o755)
    assert await output_of(entry(command=["./uvx"]), rehearsal=True) == "cached"


async def test_a_server_can_still_save_as_it_is_stopped():
    code = "import signal, time\nsignal.signal(15, lambda *_: open('saved', 'w') and exit())\n"
    command = [sys.executable, "-ISuc", code + "print(); time.sleep(60)"]
    async with running(entry("sealed", command)) as driver:
        await driver.process.stdout.readline()
    assert Path("saved").exists()


async def test_a_new_program_that_a_shell_could_not_run_is_named():
    async with running(entry("sealed")) as driver:
        await asyncio.sleep(0.05)
        make("build/tool")
        said = driver.process.explain("sh: 1: build/tool: Permission denied")
    assert "build/tool is newer than the server's start" in said


async def test_the_suggested_lists_keep_the_servers_own_folder(user_home):
    make(user_home / ".pgpass")
    async with running(entry("sealed"), {"HOME": str(user_home)}) as driver:
        said = await explanation(driver, "read", path=str(user_home / ".pgpass"))
    assert f'write = ["{Path.cwd()}"]' in said


async def test_an_error_that_names_a_variable_of_a_hidden_env_file_is_explained():
    make(".env", text="LAB_TOKEN=made-up-value\nOTHER=x\n")
    async with running(entry("sealed")) as driver:
        said = driver.process.explain("KeyError: 'LAB_TOKEN'")
    assert said.endswith('set env = { LAB_TOKEN = "${LAB_TOKEN}" } in its entry.')
