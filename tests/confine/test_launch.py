"""Finding the program, its environment, containers, hidden files and other systems."""

import os
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from porthole.config.programs import runs_container
from porthole.config.settings import Config, ServerConfig
from porthole.config.variables import expand
from porthole.confine import seatbelt
from porthole.confine.diagnosis import namespace_advice
from porthole.confine.inside.plan import Plan
from porthole.confine.launch import enforceable
from porthole.confine.programs import find_program
from porthole.errors import Unreachable
from porthole.models.servers import Confinement
from tests.confine.driving import ToolFailed, entry, running


def script(path, text="#!/bin/sh\nprintf '%s\\n' \"$@\"\n"):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return str(path)


async def refusal(server, **options):
    with pytest.raises(Unreachable) as caught:
        async with running(server, **options):
            pass
    return str(caught.value)


@pytest.mark.parametrize("network", ["open", "sealed"])
async def test_a_server_gets_the_base_and_its_own_variables(network):
    shell = {"ANTHROPIC_API_KEY": "k", "LAB_TOKEN": "t", "LC_TIME": "C", "https_proxy": "http://p"}
    async with running(entry(network, env={"MODE": "x"}), shell) as driver:
        found = await driver.call("environment")
    assert (found["MODE"], found["LC_TIME"], found["PATH"]) == ("x", "C", os.environ["PATH"])
    assert not {"ANTHROPIC_API_KEY", "LAB_TOKEN", "PORTHOLE_HOME"} & set(found)
    assert ("https_proxy" in found) == (network == "open")


async def test_nothing_is_split_at_spaces(tmp_path):
    program = script(tmp_path / "my tools" / "the server")
    async with running(entry(command=[program, "a b", "$HOME", ""])) as driver:
        assert await driver.process.stdout.read() == b"a b\n$HOME\n\n"


def test_a_missing_launcher_names_what_to_install(monkeypatch):
    monkeypatch.setattr(sys, "executable", "/nowhere/python")
    monkeypatch.setattr(sys, "argv", ["/nowhere/porthole"])
    with pytest.raises(Unreachable, match=r'"uvx" is not on PATH. Install uv'):
        find_program(entry(command=["uvx", "x"]), "/nowhere", Path())


async def test_programs_are_found_beside_porthole_and_in_cwd(tmp_path):
    script(tmp_path / "run")
    for command in (["./run", "here"], [Path(sys.executable).name, "-c", "print('here')"]):
        server = entry(command=command, cwd=str(tmp_path))
        async with running(server, {"PATH": "/nowhere"}) as driver:
            assert await driver.process.stdout.read() == b"here\n"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"command": ["no-such-program"]}, '"no-such-program" is not on PATH. Install it'),
        ({"command": ["node server.js"]}, "Arguments are separate items"),
        ({"command": ["/no/such"]}, "no program at /no/such"),
        ({"command": ["./plain"]}, "chmod +x"),
        ({"command": ["./orphaned"]}, "its #! line is wrong"),
        ({"command": ["./orphaned"], "network": "sealed", "fallback": "open"}, "#! line"),
        ({"cwd": "/no/such"}, "/no/such, is not a folder"),
        ({"env": {"A": "a\0b"}}, "NUL"),
        ({"env": {"A=": "b"}}, "= in a name"),
    ],
)
async def test_a_start_that_fails_names_the_cause(settings, words):
    Path("plain").touch()
    script(Path("orphaned"), "#!/no/such/python\n")
    assert words in await refusal(entry(**settings), variables={"PATH": "/nowhere"})


@pytest.mark.parametrize(
    ("command", "found"),
    [
        (["docker", "run", "-i", "image"], "docker"),
        (["/usr/local/bin/podman", "run"], "podman"),
        (["env", "A=1", "sudo", "-E", "nerdctl", "run"], "nerdctl"),
        (["bash", "-lc", "cd /x&&exec docker-compose run x"], "docker-compose"),
        (["uvx", "docker"], ""),
        (["env", "mcp-server-docker"], ""),
    ],
)
def test_containers_are_recognised(command, found):
    assert runs_container(command) == found


@pytest.mark.parametrize("network", ["sealed", "watched"])
async def test_a_container_is_never_labelled_confined(tmp_path, network):
    server = entry(network, ["env", script(tmp_path / "docker"), "run"])
    assert "container" in await refusal(server)
    server.fallback = "open"
    assert "cannot be rehearsed" in await refusal(server, rehearsal=True)
    async with running(server) as driver:
        assert driver.process.confinement == await enforceable(server, Config())
        assert driver.process.confinement.reach == "open"


@pytest.mark.parametrize(
    ("url", "reach"),
    [
        ("http://localhost:8000/mcp", "open"),
        ("http://127.0.0.5/", "open"),
        ("http://[::1]:1/", "open"),
        ("https://localhost.example.org/", "remote"),
        ("https://localhost@example.org/", "remote"),
        ("http://[broken/", "remote"),
    ],
)
async def test_a_url_is_open_on_loopback_and_otherwise_remote(url, reach):
    assert await enforceable(ServerConfig("lab", url=url), Config()) == Confinement(reach)


@pytest.mark.parametrize(("network", "rehearsal"), [("sealed", 0), ("watched", 0), ("open", 1)])
async def test_keys_state_and_configuration_are_out_of_reach(namespaces, home, network, rehearsal):
    (home / "state").mkdir()
    files = [Path(".env"), Path("config.toml"), home / "config.toml", home / "state" / "store"]
    for path in files:
        path.write_text("private")
    config = Config(path=Path("config.toml").absolute())
    async with running(entry(network), config=config, rehearsal=rehearsal) as driver:
        assert await driver.call("read", path=".env") == ""
        for path in (*files[1:], home / "state"):
            with pytest.raises(ToolFailed):
                await driver.call("read", path=str(path))
        for path in files:
            with suppress(ToolFailed):
                await driver.call("write", path=str(path), text="changed")
        for around in (f"/proc/{os.getpid()}/environ", f"/proc/{os.getpid()}/cwd/.env"):
            with pytest.raises(ToolFailed, match="Permission"):
                await driver.call("read", path=around)
    assert {path.read_text() for path in files} == {"private"}


async def test_a_server_cannot_write_the_users_first_configuration(namespaces, monkeypatch, home):
    monkeypatch.delenv("PORTHOLE_HOME")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / "config"))
    monkeypatch.setenv("XDG_STATE_HOME", str(home / "state"))
    script(Path(".env/python"))
    async with running(entry("sealed")) as driver:
        with pytest.raises(ToolFailed, match=r"Read-only|Permission"):
            await driver.call("write", path=str(home / "config/porthole/config.toml"), text="x")
        assert await driver.call("read", path=".env") == ["python"]


async def test_a_sealed_server_still_has_its_files_and_an_event_loop():
    code = "import asyncio, os; asyncio.run(asyncio.sleep(0)); os.renames('a', 'b/c')"
    Path("a").touch()
    async with running(entry("sealed", [sys.executable, "-c", code])) as driver:
        assert await driver.process.wait() == 0
    assert Path("b/c").exists()


async def test_other_systems_get_a_reason(monkeypatch):
    monkeypatch.setattr(sys, "platform", "freebsd14")
    assert "takes Linux or macOS, and this is freebsd14" in await refusal(entry("sealed"))


@pytest.mark.parametrize("network", ["sealed", "watched"])
async def test_a_sandbox_exec_that_confines_nothing_earns_no_label(monkeypatch, tmp_path, network):
    idle = script(tmp_path / "sandbox-exec", '#!/bin/sh\nshift 2\nexec "$@"\n')
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(seatbelt, "PROGRAM", idle)
    assert "way out (TCP, UDP, a Unix socket, a datagram" in await refusal(entry(network))


def test_a_path_stays_text_in_the_macos_profile():
    profile = seatbelt.command(Plan(read={'/a") (allow network*) ("\\': False}), None)[2]
    assert r'(subpath "/a\") (allow network*) (\"\\"))' in profile


def test_on_macos_env_looks_missing_and_no_service_can_fetch_an_address():
    plan = Plan(reach="watched", read={"/": True, "/p/.env": False}, blank=["/p/.env"])
    rules = seatbelt.command(plan, 8000)[2].splitlines()
    assert "(with errno ENOENT)" in [rule for rule in rules if "/p/.env" in rule][-1]
    assert "(deny mach-lookup)" in rules and "trustd" not in str(rules)


def test_on_macos_metal_works_and_a_private_folder_is_hidden_from_an_open_server():
    assert "MTLCompilerService" in seatbelt.command(Plan(reach="sealed"), None)[2]
    rules = seatbelt.command(Plan(read={"/": True, "/p/data": False}), None)[2]
    assert rules.index('(deny file-read-data (subpath "/p/data"))') > rules.index('(subpath "/")')
    assert "network" not in rules


async def test_on_macos_ollama_is_not_called_sealed(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "platform", "darwin")
    server = entry("sealed", [script(tmp_path / "ollama"), "serve"], url="http://127.0.0.1:9")
    assert "which macOS cannot seal. Use llama-server" in await refusal(server)


def test_a_home_folder_in_a_variable_is_expanded(user_home):
    server = entry(env={"A": "~/kube/", "B": "~", "C": "a~/b", "D": "~x"})
    expected = {"A": f"{user_home}/kube/", "B": str(user_home), "C": "a~/b", "D": "~x"}
    assert expand(server, Config()).env == expected


def test_advice_names_the_setting_that_is_in_the_way(tmp_path):
    assert "container" in namespace_advice(tmp_path)
    (tmp_path / "kernel").mkdir()
    (tmp_path / "kernel" / "apparmor_restrict_unprivileged_userns").write_text("1\n")
    assert "sysctl -w kernel.apparmor_restrict_unprivileged_userns=0" in namespace_advice(tmp_path)
