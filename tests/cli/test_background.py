"""`porthole up`: the same commands, on servers that keep running."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import psutil
import pytest

from porthole.cli.background.frames import HEADER, Frame
from tests.connections.web import Web
from tests.support.commands import PORTHOLE, porthole, server_entry, write_config
from tests.support.machine import needs_namespaces
from tests.support.messages_api import MessagesApi, Reply, use
from tests.support.workspaces import SERVERS

FX = server_entry("fx", "instant.py")
DENY = "[[rules]]\nname = 'never'\npattern = 'forbidden'\naction = 'deny'\n"


@pytest.fixture
def up():
    def start(*options):
        done = porthole("up", "--json", *options)
        assert done.returncode == 0, done.stderr
        return psutil.Process(json.loads(done.stdout)["pid"])

    write_config(FX)
    yield start
    porthole("down")


def server_id(*before, **settings):
    done = porthole(*before, "call", "fx", "wait", "seconds=0", **settings)
    return int(done.stdout), done.stderr


def assert_ended(processes):
    def is_running(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + 30
    while any(map(is_running, processes)):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_down_speaks_as_every_release_since_0_2_0_does(up, home):
    background = up()
    machine = "mac" if sys.platform == "darwin" else os.uname().nodename
    assert [path.name for path in home.glob("state/*.sock")] == [f"up-{machine}.sock"]
    assert (HEADER.format, Frame.COMMAND, Frame.OUTPUT, Frame.EXIT) == ("!BQ", 7, 1, 5)
    assert porthole("down").stdout == "Stopped fx.\n"
    assert_ended([background])


def test_commands_share_one_server_and_load_no_core(up, home):
    background = up()
    first, imports = server_id(env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert server_id()[0] == first
    assert not {"mcp", "asyncio", "apsw"} & {line.split()[-1] for line in imports.splitlines()}
    assert (home / "state").stat().st_mode & 0o077 == 0
    assert up().pid == background.pid
    family = [background, *background.children(recursive=True)]
    assert porthole("down").stdout == "Stopped fx.\n"
    assert_ended(family)
    kinds = [entry["kind"] for entry in json.loads(porthole("ledger", "--json").stdout)]
    assert kinds == ["tool", "tool", "start"]


def test_the_gate_uses_the_callers_rules_secrets_and_grants(up):
    up()
    first, token = server_id()[0], "lab-4f9a8b7c6d5e4f3a2b1c"
    write_config(FX + DENY)
    assert porthole("call", "fx", "echo", "text=forbidden").returncode == 4
    assert porthole("call", "fx", "echo", f"text={token}", env={"LAB_TOKEN": token}).returncode == 4
    with MessagesApi(*[Reply(use("echo", text="hi")), Reply("Done.")] * 2) as api:
        assert porthole("ask", "Go", "--allow", "fx.echo", env=api.env).returncode == 0
        porthole("ask", "Go", env=api.env)
        assert api.requests[1].results == ["hi"]
        assert "--allow fx.echo" in api.requests[3].results[0]
    assert server_id()[0] == first


def test_a_changed_configuration_is_noticed(up):
    up()
    first = server_id()[0]
    write_config(server_entry("fx", "instant.py", more='network = "sealed"\nenv.M = "${M:-}"'))
    second, said = server_id()
    assert "has changed" in said
    assert "stays" in said
    assert len({first, second, server_id(env={"M": "other"})[0]}) == 3
    Path("other.toml").write_text(FX)
    assert "runs on its own" in server_id("--config", "other.toml")[1]
    write_config("[broken")
    assert porthole("call", "fx", "fail").returncode == 2
    assert porthole("down").returncode == 0


def test_a_dead_server_or_background_process_is_noticed(up):
    background = up()
    first = psutil.Process(server_id()[0])
    first.kill()
    while "starts afresh" not in porthole("list").stderr:
        pass
    family = [background, *background.children(recursive=True)]
    background.kill()
    assert_ended(family)
    assert "has died" in server_id()[1]
    assert up().pid != background.pid


def test_an_idle_one_ends_by_itself(up, home):
    background = up("--idle", "1")
    assert_ended([background])
    assert not list((home / "state").glob("*.sock"))


def test_ctrl_c_stops_the_call_and_not_the_servers(up):
    background = up()
    command = [PORTHOLE, "call", "fx", "wait", "seconds=1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as client:
        client.stderr.readline()
        client.send_signal(signal.SIGINT)
        assert client.wait() == 130
    assert psutil.Process(server_id()[0]) in background.children(recursive=True)
    states = [call["state"] for call in json.loads(porthole("history", "--json").stdout)]
    assert states == ["done", "interrupted"]


def test_it_starts_a_server_that_is_off_and_works_from_a_long_path(up, home, monkeypatch):
    deep = home / ("x" * 120)
    deep.mkdir()
    monkeypatch.setenv("PORTHOLE_HOME", os.fspath(deep))
    write_config(server_entry("fx", "instant.py", more="enabled = false"))
    assert porthole("call", "fx", "fail").returncode == 3
    up("fx")
    assert porthole("call", "fx", "--batch", stdin='{"tool": "fail"}').returncode == 1


def test_ups_at_the_same_moment_share_one_process_even_over_a_dead_one(up):
    dead = up()
    dead.kill()
    assert_ended([dead])
    clients = [subprocess.Popen([PORTHOLE, "up", "--json"], stdout=subprocess.PIPE) for _ in "abcd"]
    assert len({json.loads(client.communicate()[0])["pid"] for client in clients}) == 1


def test_down_during_a_call_says_so_and_keeps_the_record(up):
    background = up()
    command = [PORTHOLE, "call", "fx", "wait", "seconds=60"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as client:
        client.stderr.readline()
        assert porthole("down").returncode == 0
        assert "were stopped during this command" in client.stderr.read()
        assert client.wait() == 3
    assert_ended([background])
    assert json.loads(porthole("history", "--json").stdout)[0]["state"] == "interrupted"


def test_a_client_that_stops_reading_keeps_no_server_up_and_loses_nothing(up):
    background = up()
    server = psutil.Process(server_id()[0])
    command = [PORTHOLE, "call", "fx", "--batch"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client:
        client.stdin.write(b'{"tool": "big", "arguments": {"size": 3000000}}\n')
        client.stdin.close()
        first = client.stdout.read(1)
        porthole("down")
        assert_ended([server])
        assert json.loads(first + client.stdout.read())["state"] == "done"
    assert_ended([background])


def test_it_outlives_its_working_folder_but_not_its_state_folder(up, home, monkeypatch):
    Path("gone").mkdir()
    monkeypatch.chdir("gone")
    background = up()
    monkeypatch.chdir("..")
    Path("gone").rmdir()
    assert psutil.Process(server_id()[0]) in background.children(recursive=True)
    family = [background, *background.children(recursive=True)]
    shutil.rmtree(home / "state")
    assert_ended(family)


def test_a_failed_up_leaves_nothing_running(up, home):
    write_config("[broken")
    assert porthole("up").returncode == 2
    assert not list((home / "state").glob("*.sock"))


def test_a_configuration_in_a_pipe_runs_on_its_own(up):
    up()
    assert "runs on its own" in server_id("--config", "/dev/stdin", stdin=FX)[1]


def test_an_edited_script_is_noticed_and_restarted_on_request(up):
    script = Path(shutil.copy(SERVERS / "instant.py", "mine.py"))
    write_config(f"[servers.fx]\ncommand = [{json.dumps(sys.executable)}, 'mine.py']\n")
    up()
    first, said = server_id()
    assert "mine.py" not in said
    script.touch()
    assert "still runs its old code. To load it, run: porthole up --restart fx" in server_id()[1]
    up("--restart", "fx")
    second, said = server_id()
    assert second != first
    assert "mine.py" not in said


class Batch(subprocess.Popen):
    """A command that goes on running between its calls."""

    def __init__(self, server):
        command = [PORTHOLE, "call", server, "wait", "--batch"]
        super().__init__(command, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def server_id(self):
        print('{"arguments": {"seconds": 0}}', file=self.stdin, flush=True)
        return int(json.loads(self.stdout.readline())["result"]["content"][0]["text"])


def test_one_shells_variables_never_stop_anothers_server(up, monkeypatch):
    write_config(FX + server_entry("lab", "instant.py", more='env.V = "${V:-x}"'))
    monkeypatch.setenv("V", "mine")
    up()
    lab = ("call", "lab", "wait", "seconds=0")
    with Batch("lab") as client:
        first, shared = client.server_id(), server_id()[0]
        monkeypatch.delenv("V")
        assert server_id()[0] == shared
        other = porthole(*lab)
        assert "runs on its own" in other.stderr
        assert int(other.stdout) != first == client.server_id()
    assert server_id()[0] == shared
    assert int(porthole(*lab, env={"V": "mine"}).stdout) == first


def test_a_rule_that_is_saved_while_another_command_runs_applies(up):
    up()
    with Batch("fx") as client:
        first = client.server_id()
        write_config(FX + DENY)
        assert porthole("call", "fx", "echo", "text=forbidden").returncode == 4
        assert client.server_id() == first


def test_a_conversation_keeps_its_model_while_other_shells_run_commands(up):
    up()
    gate = Path("go on").absolute()
    code = f"while not os.path.exists({str(gate)!r}): time.sleep(0.02)\nresult = 1"
    write_config(FX + server_entry("odd", "unruly.py"))
    with (
        MessagesApi(Reply(use("run", code=code)), "Mine.") as mine,
        MessagesApi("Theirs.") as other,
    ):
        command = [PORTHOLE, "ask", "Go", "--allow", "odd.run"]
        with subprocess.Popen(command, env=os.environ | mine.env, stdout=subprocess.PIPE) as client:
            try:
                while not mine.requests:
                    assert client.poll() is None
                    time.sleep(0.02)
                assert "on its own" not in server_id()[1]
                assert "Theirs." in porthole("ask", "Other", env=other.env).stdout
            finally:
                gate.touch()
            assert b"Mine." in client.stdout.read()
        assert (len(mine.requests), len(other.requests)) == (2, 1)


def test_status_shows_what_runs_and_down_stops_one_server(up):
    assert json.loads(porthole("status", "--json").stdout)["pid"] is None
    write_config(FX + server_entry("lab", "instant.py"))
    background, first = up(), server_id()[0]
    assert porthole("down", "lab").stdout == "Stopped lab.\n"
    status = json.loads(porthole("status", "--json").stdout)
    assert status["pid"] == background.pid
    assert [(each["name"], each["status"]) for each in status["servers"]] == [
        ("fx", "ready"),
        ("lab", "off"),
    ]
    assert server_id()[0] == first
    assert porthole("down", "nowhere").returncode == 2


def test_down_ends_a_process_that_does_not_answer(up):
    background = up()
    family = [background, *background.children(recursive=True)]
    background.suspend()
    done = porthole("down")
    assert (done.returncode, "was killed" in done.stderr) == (0, True)
    assert_ended(family)
    assert "has died" not in server_id()[1]


@needs_namespaces
def test_a_command_on_another_machine_with_the_same_home_leaves_it_running(up):
    up()
    first = server_id()[0]
    elsewhere = ["unshare", "-ru", "sh", "-c", 'hostname elsewhere && "$@"', "sh", PORTHOLE]
    done = subprocess.run([*elsewhere, "down"], capture_output=True, text=True)
    assert done.stdout == "No server was up.\n"
    assert server_id()[0] == first


@pytest.fixture
def web():
    web = Web()
    yield web
    web.close()


def test_a_session_is_kept_through_a_network_error(up, web):
    write_config(f"[servers.lab]\nurl = '{web.origin}/mcp'\n")
    up()
    web.special["tools/call"] = lambda handler: None
    assert "may have run" in porthole("call", "lab", "echo").stderr
    del web.special["tools/call"]
    assert porthole("call", "lab", "echo", "text=hi").stdout == "hi\n"
    assert [request.method for request in web.requests].count("initialize") == 1


def test_a_sign_in_and_new_scopes_reach_the_servers_that_are_up(up, web):
    def sign_in():
        command = [PORTHOLE, "login", "lab", "--no-browser"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as client:
            address = next(line for line in client.stderr if line.startswith("http"))
            urllib.request.urlopen(address.strip()).close()
            assert client.wait() == 0

    web.protected, web.needed_scope = True, "write"
    write_config(f"[servers.lab]\nurl = '{web.origin}/mcp'\n")
    assert "porthole login lab" in porthole("up").stderr
    sign_in()
    assert "more permissions" in porthole("call", "lab", "echo").stderr
    sign_in()
    assert porthole("call", "lab", "echo", "text=hi").stdout == "hi\n"
