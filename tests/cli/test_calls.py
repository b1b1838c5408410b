"""A call by hand: where its server and arguments come from, and how it ends."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli import project
from tests.connections.web import Web
from tests.support.commands import PORTHOLE, porthole, server_entry, write_config
from tests.support.terminal_screen import Terminal
from tests.support.workspaces import SERVERS

FX = server_entry("fx", "instant.py")
ODD = server_entry("odd", "unruly.py")
INSTANT = ["--", sys.executable, SERVERS / "instant.py"]


def test_a_program_needs_no_configuration():
    assert porthole("call", "echo", "text=hi", *INSTANT).stdout == "hi\n"
    assert "Greet Ada" in porthole("prompt", "greet", "who=Ada", *INSTANT).stdout
    [server] = json.loads(porthole("list", "--json", "--network", "sealed", *INSTANT).stdout)[
        "servers"
    ]
    assert (server["name"], server["reach"], server["files"]["hidden"]) == (
        "instant",
        "sealed",
        True,
    )
    code = "code=result = os.environ['MODE']"
    done = porthole("call", "run", code, "--env", "MODE=a=b", *INSTANT[:2], SERVERS / "unruly.py")
    assert json.loads(done.stdout) == {"value": "a=b"}


def test_a_url_needs_no_configuration(request):
    web = Web()
    request.addfinalizer(web.close)
    done = porthole("call", f"{web.origin}/mcp", "echo", "text=hi", "--header", "X-Lab: 7")
    assert done.stdout == "hi\n"
    assert web.requests[-1].headers["X-Lab"] == "7"


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("call fx echo --network sealed", "not configured"),
        ("--network sealed call fx echo", "after call"),
        ("list --header A:b -- x", "--header goes with a URL"),
        ("list --env A -- x", "NAME=VALUE"),
        ("call fx echo --file text", "KEY=PATH"),
        ("call fx echo --file text=absent", "Cannot read absent"),
        ("call fx echo --timeout nan", "above 0"),
    ],
)
def test_a_wrong_option_is_named(words, said):
    write_config(FX)
    done = porthole(*words.split())
    assert (done.returncode, said in done.stderr) == (2, True), done.stderr


def test_arguments_come_from_files_and_from_the_input(configure):
    configure(FX)
    Path("note.txt").write_text("0042\né\n")
    done = porthole("call", "fx", "echo", "--file", "text=note.txt", "-q")
    assert (done.stdout, done.stderr) == ("0042\né\n", "")
    assert porthole("call", "fx", "echo", "--file", "text=/dev/stdin", stdin="hi").stdout == "hi\n"
    assert (
        porthole("call", "fx", "add", "--args", "-", "b=2", stdin='{\n"a": 1}').stdout
        == '{"sum": 3}\n'
    )
    assert porthole("call", "fx", "echo", "--", "text=after").stdout == "after\n"


def test_help_shows_a_tools_arguments():
    nested = {"type": "object", "properties": {"unit": {"enum": ["cm", "m"], "default": "m"}}}
    project.save(
        properties={"a": {"type": "integer", "minimum": 1, "description": "First."}, "b": nested}
    )
    said = porthole("call", "add", "--help", "--", *project.COMMAND).stdout
    assert "a=<integer>  (required; at least 1)\n      First." in said
    assert 'b.unit=<"cm" | "m">  (default "m")' in said
    assert "--batch" in porthole("call", "fx", "--help").stdout


def test_a_timeout_cancels_a_call_and_outlasts_the_entrys_own():
    write_config(server_entry("fx", "instant.py", more="timeout = 0.1"))
    assert porthole("call", "fx", "wait", "seconds=0.4", "--timeout", "60").returncode == 0
    write_config(ODD)
    busy = "code=while True: notify('progress', progressToken=token, progress=1); time.sleep(0.05)"
    done = porthole("call", "odd", "run", busy, "--timeout", "0.3")
    assert (done.returncode, "after 0.3 s" in done.stderr) == (3, True)


def test_a_failed_call_shows_only_its_own_standard_error(configure):
    project.save("raise ValueError(f'number {a}')")
    configure(project.entry())
    porthole("call", "notes", "add", "a=1")
    done = porthole("call", "notes", "add", "a=2")
    assert (done.returncode, "│ ValueError: number 2" in done.stderr) == (1, True)
    assert "number 1" not in done.stderr


def test_a_result_that_breaks_its_schema_is_shown_and_fails():
    project.save(outputSchema={"type": "object", "properties": {"sum": {"type": "string"}}})
    write_config(project.entry())
    done = porthole("call", "notes", "add", "a=1")
    assert (done.returncode, done.stdout, "sum" in done.stderr) == (1, '{"sum": 1}\n', True)
    done = porthole("call", "notes", "add", "--batch", stdin='{"arguments": {"a": 1}}')
    assert (done.returncode, json.loads(done.stdout)["state"]) == (1, "error")
    assert porthole("call", "notes", "add", "a=1", "--no-validate").returncode == 0


def test_json_is_valid_whatever_the_numbers():
    project.save("return {'x': [float('nan'), 1e999, -1e999, 'NaN \"Infinity\\\\']}")
    write_config(project.entry())
    printed = porthole("call", "notes", "add", "a=1", "--json").stdout
    result = json.loads(printed, parse_constant=pytest.fail)["structuredContent"]
    assert result == {"x": [None, float("inf"), -float("inf"), 'NaN "Infinity\\']}


def test_a_private_value_leaves_only_when_confirmed_or_granted(configure):
    project.save("return {'patient': 'MRN-4471902'}")
    configure(FX + project.entry("private = true"))
    porthole("call", "notes", "add", "a=1")
    echo = ["call", "fx", "echo", "text=MRN-4471902"]
    done = porthole(*echo, "--save", "again")
    assert (done.returncode, done.stdout, "--allow-from notes" in done.stderr) == (4, "", True)
    assert porthole("run", "again").returncode == 4
    assert porthole("read", "fx", "note://MRN-4471902").returncode == 4
    assert porthole(*echo[:3], "--batch", stdin='{"args": {"text": "MRN-4471902"}}').returncode == 4
    assert porthole("run", "again", "--allow-from", "notes.add").stdout == "MRN-4471902\n"
    with Terminal([PORTHOLE, *echo]) as terminal:
        terminal.sees("Send it?")
        terminal.send("y\r")
        assert terminal.exit_status() == 0


def test_native_windows_is_sent_to_wsl():
    code = "import sys; sys.platform = 'win32'; from porthole.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", code, "list"], capture_output=True, text=True)
    assert (done.returncode, "WSL" in done.stderr) == (2, True)
