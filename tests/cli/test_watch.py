"""A save restarts a watched server, and one that is not watched says that it is stale."""

import asyncio
import json
import shutil
import subprocess
from contextlib import asynccontextmanager
from pathlib import Path

import pytest

from porthole.calls.caller import Caller
from porthole.config.layers import load
from porthole.config.settings import Config, ServerConfig
from porthole.events import Noticed
from porthole.models.calls import Call
from porthole.workspace.sources import Source
from porthole.workspace.watch import CallRepeated, ServerReloaded, SourceChanged, Watcher
from porthole.workspace.workspace import Workspace
from tests.cli import project
from tests.support.commands import PORTHOLE, porthole, write_config

WATCHED = "watch = true\nnetwork = 'sealed'"


class Scene:
    def __init__(self, workspace):
        self.workspace, self.events = workspace, asyncio.Queue()
        workspace.events.subscribe(self.events.put_nowait)

    async def next(self, kind):
        async with asyncio.timeout(60):
            while not isinstance(event := await self.events.get(), kind):
                pass
        return event

    async def add(self):
        return await self.workspace.calls.run(Call("notes", "add", {"a": 3, "b": 4}), Caller())


@asynccontextmanager
async def scene(more):
    write_config(project.entry(more))
    async with Workspace(load()) as workspace:
        watcher, made = Watcher(workspace, Caller()), Scene(workspace)
        await workspace.servers.ready("notes")
        try:
            yield made
        finally:
            await watcher.close()


async def test_a_save_shows_the_catalogs_changes_and_repeats_a_read_only_sealed_call():
    project.save()
    async with scene(WATCHED) as seen:
        await seen.add()
        project.save("return {'sum': a * b}", project.NUMBERS | {"c": {}})
        reloaded = await seen.next(ServerReloaded)
        assert list(map(str, reloaded.changes)) == ["harmless: tool add: argument c is new"]
        assert (await seen.next(CallRepeated)).differences == ["structuredContent.sum: 7 → 12"]


@pytest.mark.parametrize(("more", "read_only"), [(WATCHED, False), ("watch = true", True)])
async def test_any_other_call_waits_to_be_asked_for(more, read_only):
    project.save()
    async with scene(more) as seen:
        first = await seen.add()
        project.save(read_only=read_only, top="# saved")
        assert (await seen.next(ServerReloaded)).waiting is first
        assert len(seen.workspace.records.calls()) == 1
        await seen.add()
        assert (await seen.next(CallRepeated)).differences == []


async def test_a_server_that_crashes_is_started_once_for_each_save():
    project.save()
    async with scene("watch = true") as seen:
        project.save(top="open('starts', 'a').write('x'); raise SystemExit('a slip')")
        assert "a slip" in (await seen.next(ServerReloaded)).error
        starts = Path("starts").read_text()
        await asyncio.sleep(0.7)
        assert Path("starts").read_text() == starts
        Path("new").mkdir()
        Path("new/part.py").touch()
        assert (await seen.next(SourceChanged)).files == [str(Path("new/part.py").resolve())]
        project.save()
        while (await seen.next(ServerReloaded)).error:
            pass
        assert (await seen.add()).state == "done"


async def test_a_build_folder_that_is_deleted_and_made_again_is_still_watched():
    project.save()
    Path("dist").mkdir()
    Path("dist/a.js").touch()
    async with scene(f"watch = [{json.dumps(str(Path.cwd() / 'dist/*.js'))}]") as seen:
        Path("dist/a.js").touch()
        await seen.next(ServerReloaded)
        shutil.rmtree("dist")
        await seen.next(ServerReloaded)
        Path("dist").mkdir()
        Path("dist/b.js").touch()
        while not (await seen.next(SourceChanged)).files[-1].endswith("b.js"):
            pass


@pytest.mark.parametrize("link", ["pkg", "lib.py"])
async def test_a_save_behind_a_link_restarts(link, tmp_path_factory):
    library = tmp_path_factory.mktemp("elsewhere") / "lib.py"
    library.touch()
    Path(link).symlink_to(library.parent if link == "pkg" else library)
    Path("circle").symlink_to(".")
    project.save()
    async with scene("watch = true") as seen:
        for text in ("# once", "# and again, when the watch has surely begun"):
            library.write_text(text)
            assert [Path(it).name for it in (await seen.next(ServerReloaded)).files] == ["lib.py"]


def test_of_node_modules_only_linked_packages_are_source(tmp_path_factory):
    linked, modules = tmp_path_factory.mktemp("linked"), Path("node_modules").absolute()
    for folder in (".pnpm/zod", "@lab", "plain"):
        (modules / folder).mkdir(parents=True)
    (modules / "zod").symlink_to(".pnpm/zod")
    (modules / "@lab/core").symlink_to(linked)
    folders = Source((f"{Path.cwd()}/*.js",)).folders()
    assert [it for it in folders if it.startswith(str(modules))] == [str(modules / "@lab/core")]


def test_a_folder_of_data_does_not_hide_the_source_below_it():
    for name in (*(f"data/{number}.csv" for number in range(300)), "a/b/part.py", "main.py"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
    source = Source.of(ServerConfig("s", ["python", "main.py"]), Config())
    assert len(source.changed_since(0, most=20)) == 2


async def test_a_server_that_writes_its_own_source_is_not_restarted_for_ever():
    project.save(top="open('made.py', 'w').write('x'); time.sleep(0.2)")
    async with scene("watch = true") as seen:
        assert "made.py changes whenever" in (await seen.next(Noticed)).text


async def test_a_server_that_is_not_watched_says_that_its_source_changed():
    project.save()
    async with scene("") as seen:
        project.save("return {'sum': 0}")
        assert (await seen.add()).result["structuredContent"] == {"sum": 7}
        stale = await seen.next(SourceChanged)
        assert stale.text == "logic.py has changed, and notes still runs its old code."


@pytest.mark.parametrize(
    ("command", "watch", "expected"),
    [
        ("python a[1]/main.py", False, "a[1]/main.py a[1]/sub/part.py"),
        ("npx tsx web/index.ts", False, "web/index.ts web/util.js"),
        ("python -m pkg", False, "a[1]/main.py a[1]/sub/part.py pkg/x.py"),
        ("node node_modules/x/cli.js", False, ""),
        ("lab-server", False, "a[1]/main.py a[1]/sub/part.py pkg/x.py web/index.ts web/util.js"),
        ("uvx some-server", False, ""),
        ("x", ["web", "**/*.csv"], "data.csv web/index.ts web/util.js"),
        ("x", ["data.csv"], "data.csv"),
    ],
)
def test_the_source_is_the_projects_own_code(command, watch, expected):
    files = (
        "a[1]/main.py a[1]/sub/part.py a[1]/.#main.py web/index.ts web/util.js web/.index.ts.swp"
    )
    files += " pkg/x.py data.csv node_modules/x/cli.js .venv/y.py env/pyvenv.cfg env/bin/z.py"
    for file in map(Path, files.split()):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    Path("pyproject.toml").write_text('[project.scripts]\nlab-server = "pkg.x:main"\n')
    source = Source.of(ServerConfig("s", command.split(), watch=watch), Config())
    found = [str(Path(each).relative_to(Path.cwd())) for each in source.changed_since(0)]
    assert sorted(found) == expected.split()


def test_under_up_a_command_after_a_save_gets_the_new_code(request):
    request.addfinalizer(lambda: porthole("down"))
    project.save()
    write_config(project.entry())
    porthole("up", "--watch")
    assert "restarts on a save" in porthole("status").stdout
    project.save("return {'sum': a * b}")
    assert porthole("call", "notes", "add", "a=3", "b=4").stdout == '{"sum": 12}\n'


def test_call_with_watch_prints_each_difference():
    project.save()
    words = ["call", "add", "a=3", "b=4", "--watch", "--network", "sealed", "--", *project.COMMAND]
    with subprocess.Popen([PORTHOLE, *words], stderr=subprocess.PIPE, text=True) as client:
        try:
            next(line for line in client.stderr if "Waiting for a save" in line)
            project.save("return {'sum': a * b}")
            assert "7 → 12" in next(line for line in client.stderr if "→" in line)
        finally:
            client.terminate()
