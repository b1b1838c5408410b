"""The commands, as a script meets them: streams, JSON shapes and exit status."""

import csv
import io
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.commands import PORTHOLE, porthole, server_entry, write_config
from tests.support.eutils import MockEUtils
from tests.support.machine import needs_namespaces
from tests.support.messages_api import MessagesApi, Reply, use
from tests.support.workspaces import SERVERS

FX = server_entry("fx", "instant.py")
CRASHING = "[servers.crash]\ncommand = ['sh', '-c', 'echo token missing >&2; exit 1']\n"
DENY = "[[rules]]\nname = 'never'\npattern = 'forbidden'\naction = 'deny'\n"


def data(*args, status=0, **settings):
    done = porthole(*args, "--json", **settings)
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout)


def test_list_prints_the_others_when_a_server_fails():
    off = server_entry("off", "instant.py", more='network = "sealed"\nenabled = false')
    write_config(FX + CRASHING + off)
    fx, crash, off, _ = data("list", status=3)["servers"]
    assert (fx["status"], fx["reach"], fx["protocol"], fx["error"]) == (
        "ready",
        "open",
        "2025-11-25",
        None,
    )
    assert [len(fx[kind]) for kind in ("tools", "resources", "templates", "prompts")] == [
        5,
        1,
        1,
        1,
    ]
    assert (crash["status"], crash["reach"]) == ("failed", "open")
    assert "token missing" in crash["error"]
    assert (off["status"], off["reach"], off["tools"]) == ("off", "sealed", [])
    assert "add(a: number, b: number)" in porthole("list", "fx").stdout


def test_results_go_to_standard_output_and_verdicts_to_standard_error():
    write_config(FX + "[servers.other]\ncommand = ['touch', 'started']\n")
    done = porthole("call", "fx", "echo", "text=0042")
    assert (done.returncode, done.stdout) == (0, "0042\n")
    assert "text = 0042  ? may-leave" in done.stderr
    assert "text = two  words\\n " in porthole("call", "fx", "echo", "text=two  words\n").stderr
    assert not Path("started").exists()
    result = data("call", "fx", "add", "--args", '{"a": 9223372036854775001}', "b=1")
    assert result["structuredContent"] == {"sum": 9223372036854775002}
    assert porthole("read", "fx", "note://{name}{?lang}", "name=a/b c").stdout.endswith(
        "note://a%2Fb%20c\n"
    )
    assert (
        data("prompt", "fx", "greet", "who=Ada")["messages"][0]["content"]["text"] == "Greet Ada."
    )
    assert data("call", "fx", "echo", "--no-validate")["content"][0]["text"] == "None"


@pytest.mark.parametrize(
    ("command", "status", "said"),
    [
        ("call fx fail", 1, "It went wrong."),
        ("call fx add a=1 b=x", 2, "It takes: add(a: number, b: number)"),
        ("call fx ecko", 2, 'Did you mean "echo"?'),
        ("call fx echo --args [1]", 2, "JSON object"),
        ("call nowhere echo", 2, "The configured servers are: fx, crash"),
        ("call fx", 2, "Name a server and a tool"),
        ("lsit", 2, 'Did you mean "list"?'),
        ("history --limit 0", 2, "above 0"),
        ("--config absent.toml list", 2, "absent.toml"),
        ("", 2, "needs a terminal"),
        ("call crash echo", 3, "token missing"),
        ("call fx echo text=Forbidden", 4, "never"),
    ],
)
def test_each_failure_has_its_status_and_a_plain_message(command, status, said):
    write_config(FX + CRASHING + DENY)
    done = porthole(*command.split())
    assert (done.returncode, done.stdout) == (status, "")
    assert said in done.stderr
    assert "Traceback" not in done.stderr


def test_control_codes_never_reach_the_terminal():
    write_config(server_entry("odd", "lively.py") + FX)
    awkward = "[/done] \r\x1b[2J\x9b\u202e"
    for command in (
        ["list"],
        ["call", "fx", "echo", f"text={awkward}"],
        ["history"],
        ["ledger"],
        ["call", awkward, "x"],
    ):
        done = subprocess.run([PORTHOLE, *command], capture_output=True)
        printed = (done.stdout + done.stderr).decode()
        assert "[/done]" in printed
        assert not set(printed) & set("\r\x1b\x9b\u202e")


def test_secrets_are_stopped_and_never_listed_or_stored(home):
    token = "lab-4f9a8b7c6d5e4f3a2b1c"
    leaky = "[servers.leaky]\ncommand = ['sh', '-c', 'echo $LAB_TOKEN >&2']\n"
    write_config(f"{FX}{leaky}env.LAB_TOKEN = '{token}'")
    runs = [
        porthole(*c)
        for c in (["call", "fx", "echo", f"text={token}"], ["list"], ["check"], ["ledger"])
    ]
    assert runs[0].returncode == 4
    assert "[secret:LAB_TOKEN]" in runs[1].stderr
    assert token not in "".join(done.stdout + done.stderr for done in runs)
    assert all(token.encode() not in path.read_bytes() for path in (home / "state").glob("*.db*"))


@needs_namespaces
def test_explain_and_rehearse_send_nothing_and_the_evidence_is_kept():
    with MockEUtils() as ncbi:
        write_config(
            '[servers.pubmed]\ncommand = "porthole-pubmed"\nnetwork = "watched"\ninspect = true\n'
            f'hosts = ["127.0.0.1"]\nenv.NCBI_EUTILS_URL = "{ncbi.url}"\n'
        )
        call = ("pubmed", "search_pubmed", "query=AGR3 breast")
        explained = data("explain", *call)
        assert (explained["arguments"][0]["verdict"], explained["decision"]) == (
            "may-leave",
            "allow",
        )
        (request,) = data("rehearse", *call)["requests"]
        assert (request["host"], request["method"]) == ("127.0.0.1", "GET")
        assert "AGR3" in request["url"]
        assert (ncbi.requests, data("ledger")) == ([], [])
        leaf = data("explain", *call)["arguments"][0]
        assert (leaf["path"], leaf["verdict"], leaf["to"]) == ("query", "leaves", ["127.0.0.1"])
        done = porthole("call", *call)
        assert "127.0.0.1" in done.stderr.splitlines()[-1]
        assert [entry["kind"] for entry in data("ledger")] == ["request"] * len(ncbi.requests) + [
            "tool"
        ]


def test_history_runs_compares_saves_and_forgets():
    write_config(FX)
    porthole("call", "fx", "echo", "text=it's $(this)", "--save", "mine")
    assert porthole("run", "mine", "text=other").stdout == "other\n"
    second, first = data("history")
    assert (first["arguments"], first["state"]) == ({"text": "it's $(this)"}, "done")
    assert [call["id"] for call in data("history", "--search", "OTHER")] == [second["id"]]
    assert (
        "other"
        in data("history", first["id"], "--compare", second["id"], status=1)["differences"][0]
    )
    command = porthole("history", first["id"], "--as-command").stdout
    assert porthole(*shlex.split(command)[1:]).stdout == "it's $(this)\n"
    assert [call["id"] for call in data("history", "--saved")] == ["mine"]
    assert data("forget", first["id"])["calls"] == 1
    assert data("forget", "--all")["calls"] == 2
    assert data("history") == []


def test_csv_is_safe_in_a_spreadsheet():
    write_config(server_entry("=cmd", "instant.py"))
    porthole("call", "=cmd", "echo", "text=x")
    header, row, _ = csv.reader(io.StringIO(porthole("ledger", "--csv").stdout))
    assert dict(zip(header, row, strict=True))["what"] == "'=cmd › echo"


def test_a_batch_uses_one_connection_and_goes_on_after_a_bad_line():
    write_config(FX + DENY)
    wait = '{"server": "fx", "tool": "wait", "arguments": {"seconds": 0}}\r\n'
    lines = (
        f'\ufeff{wait}\n{{"tool":\n{{"tool": "echo", "arguments": {{"text": "forbidden"}}}}\n{wait}'
    )
    done = porthole("call", "fx", "--batch", stdin=lines)
    reports = [json.loads(line) for line in done.stdout.splitlines()]
    assert [(r["line"], r["state"]) for r in reports] == [
        (1, "done"),
        (3, "invalid"),
        (4, "denied"),
        (5, "done"),
    ]
    assert reports[0]["result"] == reports[3]["result"]
    assert done.returncode == 4
    done = porthole("call", "fx", "--batch", stdin=f"[\n{wait}]")
    assert (done.returncode, done.stdout) == (2, "")


def test_progress_shows_on_standard_error():
    write_config(server_entry("sdk", "sdk_server.py"))
    done = porthole("call", "sdk", "work", "steps=2", "pause=0.1")
    assert (done.stdout, done.stderr.splitlines()[-1]) == ("done\n", "Progress: 2/2 step 2")


def test_add_ties_a_relative_script_to_its_folder_and_refuses_what_would_do_nothing(monkeypatch):
    write_config("")
    Path("mine.py").write_text((SERVERS / "instant.py").read_text())
    assert porthole("add", "mine", "--", sys.executable, "mine.py").returncode == 0
    assert porthole("add", "module", "--", sys.executable, "-m", "mine").returncode == 0
    monkeypatch.chdir("..")
    for server in ("mine", "module"):
        assert porthole("call", server, "echo", "text=hi").stdout == "hi\n"
    for words, said in [
        (["x", "--header", "A: b", "--", "x"], '"headers" has no effect without "url"'),
        (["x", "http://"], "names no host"),
        (["x", "python", "x.py"], "A program goes after --"),
        (["a\nb", "--", "x"], "control or hidden character"),
        (["x", "--", "\udcff"], "not valid UTF-8"),
    ]:
        done = porthole("add", *words)
        assert (done.returncode, said in done.stderr) == (2, True)


def test_edits_at_the_same_moment_are_all_kept():
    path = write_config("")
    adding = [subprocess.Popen([PORTHOLE, "add", f"s{n}", "--", "x"]) for n in range(6)]
    assert [process.wait() for process in adding] == [0] * 6
    assert path.read_text().count("[servers.s") == 6


def test_trust_says_what_it_trusts_without_secrets():
    Path("config.toml").write_text("[servers.db]\ncommand = ['db', 'pg://me:hunter2pass@h/x']\n")
    Path(".env").write_text("MODE=private-value\n")
    assert porthole("list").stdout == "✗ db  failed\n"
    printed = porthole("trust").stdout
    assert "db runs db pg://me:[secret:" in printed
    assert "It sets MODE." in printed
    assert "private-value" not in printed


def test_nothing_from_the_working_folder_starts_until_it_is_trusted():
    Path("config.toml").write_text("[servers.theirs]\ncommand = ['touch', 'started']\n")
    for command in ("list", "check", "call theirs x", "rehearse theirs x", "explain theirs x"):
        done = porthole(*command.split())
        assert done.returncode == 2
        assert "porthole trust" in done.stdout + done.stderr
    assert not Path("started").exists()
    assert data("trust")["trusted"] == [str(Path("config.toml").absolute())]
    porthole("list")
    assert Path("started").exists()


def test_add_import_and_remove():
    write_config("")
    program = [
        sys.executable,
        str(Path(__file__).parents[1] / "servers" / "instant.py"),
        "--tools",
        "6",
    ]
    assert porthole("add", "mine", "--network", "sealed", "--", *program).returncode == 0
    Path("c.json").write_text(
        json.dumps({"mcpServers": {"theirs": {"command": program[0], "args": program[1:]}}})
    )
    assert data("import", "c.json")["added"] == ["theirs"]
    listed = [(s["name"], s["reach"], len(s["tools"])) for s in data("list")["servers"]]
    assert listed == [("mine", "sealed", 6), ("theirs", "watched", 6), ("tables", "sealed", 3)]
    assert data("remove", "mine")["removed"] == ["mine"]


def test_check_lints_a_catalog_and_names_a_bad_rule():
    write_config(server_entry("odd", "lively.py"))
    flagged = {check["subject"] for check in data("check", "odd", status=1)["checks"]}
    assert {"odd › tool broken", "odd › tool 3d.view"} <= flagged
    write_config("[[rules]]\nname = 'unclosed'\npattern = '('\n")
    assert "unclosed" in data("check", status=2)["checks"][0]["detail"]


def test_with_a_damaged_store_servers_list_but_nothing_is_sent(home):
    write_config(FX)
    (home / "state").mkdir()
    (home / "state" / "porthole.db").write_text("not a database, " * 100)
    assert data("list")["servers"][0]["status"] == "ready"
    done = porthole("call", "fx", "echo", "text=hi")
    assert (done.returncode, done.stdout) == (4, "")
    assert "damaged" in done.stderr


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("porthole reh", ["rehearse"]),
        ("porthole call ", ["fx"]),
        ("porthole call fx ec", ["echo"]),
        ("porthole call fx add ", ["a=", "b="]),
    ],
)
def test_shell_completion(line, offered):
    write_config(FX)
    porthole("list")
    script = f"""
        eval "$(porthole completion bash)"
        COMP_LINE="{line}" COMP_POINT={len(line)}
        _python_argcomplete porthole
        echo ${{COMPREPLY[@]}}
    """
    path = f"{Path(PORTHOLE).parent}:{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-c", script], env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.stdout.split() == offered


def test_a_command_loads_no_screen_model_or_science_library():
    write_config(FX)
    done = porthole("call", "fx", "echo", "text=hi", env={"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "apsw" in loaded
    assert not loaded & {"textual", "rich", "anthropic", "pandas", "numpy"}


def test_a_refusal_to_confine_is_said_once():
    Path("docker").touch(0o755)
    write_config("[servers.x]\ncommand = ['./docker', 'run', 'image']\nnetwork = 'sealed'\n")
    done = porthole("list")
    assert (done.stdout + done.stderr).count("in a container") == 1


def test_the_ledger_gives_a_model_request_whole():
    write_config(FX)
    with MessagesApi("An answer.") as api:
        assert porthole("ask", "A question?", env=api.env).returncode == 0
    request = json.loads(data("ledger", data("ledger")[0]["id"])["content"])
    assert "A question?" in json.dumps(request["messages"])
    assert request["tools"]


def test_check_tries_the_model_only_on_request():
    write_config("")
    with MessagesApi(Reply(use("get_weather", city="Paris")), "OK") as api:
        data("check", env=api.env)
        assert api.requests == []
        checks = data("check", "--model", env=api.env)["checks"]
        assert "get_weather" in api.requests[0].tools
    assert [each["level"] for each in checks if each["subject"] == "model"] == ["ok"]
    done = porthole("check", "--model")
    assert (done.returncode != 0, "error    model" in done.stdout) == (True, True)


def test_advice_about_a_catalog_fails_only_a_strict_check():
    write_config(FX)
    assert "warning" in {each["level"] for each in data("check", "fx")["checks"][-1:]}
    data("check", "fx", "--strict", status=1)
