"""`ask`, `sessions`, `export` and `replay`, as real processes."""

import json
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.commands import PORTHOLE, porthole, server_entry, write_config
from tests.support.messages_api import KEY, Failure, Reply, use

RULE = "[[rules]]\nname = 'barcode'\npattern = 'TCGA-\\w\\w-\\w{4}'\naction = 'mask'\n"
SHARED = 'to_model = "allow"'
SEALED = f'network = "sealed"\n{SHARED}'
RELEASED = Path(__file__).parent / "version-0.1.0"


@pytest.fixture
def configure(lab):
    def configure():
        private = server_entry("lab", "laboratory.py", lab.folder, more=f"private = true\n{SHARED}")
        write_config(private + server_entry("web", "laboratory.py", lab.folder) + RULE)

    configure()
    return configure


@pytest.fixture
def ask(api, configure):
    return lambda *args: porthole("ask", *args, env=api.env)


def test_only_the_answer_goes_to_standard_output(ask, api):
    answer = "[masked:barcode:1] has weight 0.87, not 0.5.\x1b[2J"
    api.script(Reply("Let me look.", use("lab__patients")), answer)
    done = ask(
        *("--prompt", "lab", "review", "focus=stage", "--allow", "lab.*", "--off", "web"),
        *("--off", "lab.h*", "--model", "other", "--resource", "lab://cohort", "Be brief."),
    )
    assert (done.returncode, done.stdout) == (0, "TCGA-AB-1234 has weight 0.87, not 0.5.\\x1b[2J\n")
    for words in ("those of lab too", "Let me look.", "lab › patients", "in no result: 0.5"):
        assert words in done.stderr
    first = api.requests[0]
    assert [block["text"][:6] for block in first.body["messages"][0]["content"]] == [
        *("[Resou", "Review", "Be bri")
    ]
    assert not {"lab__hang", "web__patients"} & set(first.tools)
    assert first.body["model"] == "other"


def test_json_lines_carry_verdicts_and_a_stopped_call_names_its_options(ask, api, lab):
    api.script(Reply(use("lab__patients")), Reply(use("web__write", text="AGR3")), "Denied.")
    done = ask("Go.", "--json", "--allow", "lab.patients")
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    stopped = [line for line in lines if line["event"] == "call_ended"][-1]
    assert (done.returncode, stopped["call"]["state"]) == (0, "denied")
    [argument] = stopped["arguments"]
    assert (argument["verdict"], argument["flags"]) == ("may-leave", ["from:lab"])
    assert (lines[-1]["event"], lines[-1]["ending"]) == ("turn_ended", "done")
    assert "--allow web.write --allow-from lab" in done.stderr
    assert "without 1 call that the gate stopped" in done.stderr
    assert len(lab.runs) == 1


def test_exit_status(ask, api):
    no_key = porthole("ask", "Go.")
    assert (no_key.returncode, "ANTHROPIC_API_KEY" in no_key.stderr) == (2, True)
    assert ask().returncode == 2
    assert ask("Go.", "--off", "lab.misspelt").returncode == 2
    api.script(Failure(403, "permission_error"), Reply(use("lab__patients")))
    assert ask("Go.").returncode == 3
    limited = ask("--resume", "last", "--max-steps", "1", "--allow", "*")
    assert (limited.returncode, "porthole ask --resume" in limited.stderr) == (1, True)


async def test_a_kill_in_mid_call_resumes_without_running_anything_twice(ask, api, lab):
    api.script(Reply(use("lab__write", text="a"), use("lab__hang"), use("lab__write", text="b")))
    command = [PORTHOLE, "ask", "Do it all.", "--allow", "*"]
    with subprocess.Popen(command, env=os.environ | api.env, stderr=subprocess.DEVNULL) as process:
        try:
            await lab.until(lambda: len(lab.runs) == 2 or process.poll() is not None)
        finally:
            process.kill()
    [session] = json.loads(porthole("sessions", "--json").stdout)
    assert session["title"] == "Do it all."
    api.script("One of three.")
    assert ask("--resume", session["id"], "--allow", "*").stdout == "One of three.\n"
    done, interrupted, never = api.requests[1].results
    assert "write ran" in done
    assert "may or may not have run" in interrupted
    assert "never started" in never
    assert len(lab.runs) == 2


def test_an_export_is_a_regression_test_on_another_machine(
    ask, api, lab, configure, tmp_path, monkeypatch
):
    lab.store("count", {"content": [], "structuredContent": {"n": 5}})
    api.script(Reply(use("lab__patients"), use("lab__stored", name="count")), "Five.")
    ask("How many?", "--allow", "*")
    assert "How many?" in porthole("sessions").stdout
    assert porthole("export", "last").stdout.startswith("# `How many?`")
    assert porthole("replay", "last").returncode == 4
    (saved := tmp_path / "saved.json").write_text(porthole("export", "last", "--json").stdout)

    (elsewhere := tmp_path / "elsewhere").mkdir()
    monkeypatch.setenv("PORTHOLE_HOME", str(elsewhere))
    configure()
    same = porthole("replay", saved, "--allow", "*", "--json")
    assert [call["outcome"] for call in json.loads(same.stdout)["calls"]] == ["same", "same"]
    lab.store("count", {"content": [], "structuredContent": {"n": 6}})
    changed = porthole("replay", saved, "--allow", "*")
    assert (same.returncode, changed.returncode) == (0, 1)
    assert "structuredContent.n: 5 → 6" in changed.stdout


def test_a_call_with_a_placeholder_runs_again_with_its_value(api, lab):
    write_config(server_entry("lab", "laboratory.py", lab.folder, more=SEALED) + RULE)
    api.script(Reply(use("patients")), Reply(use("lookup", id="[masked:barcode:2]")), "Luminal.")
    done = porthole("ask", "Go.", env=api.env)
    assert done.stderr.count(fate := f"went to {api.url.removeprefix('http://')}") == 2
    id = json.loads(porthole("history", "--json").stdout)[0]["id"]
    assert porthole("run", id).stdout == "Luminal\n"
    assert "id=TCGA-CD-5678" in porthole("history", id, "--as-command").stdout
    for format in ("md", "html"):
        exported = porthole("export", "last", "--format", format).stdout
        assert (exported.count(fate), "TCGA-" in exported) == (2, False)
    assert porthole("replay", "last").returncode == 0


def test_json_lines_hold_no_secret(api, ask, lab):
    lab.store("key", {"content": [{"type": "text", "text": KEY}], "isError": True})
    api.script(Reply(use("lab__stored", name="key"), use("web__write", text=KEY)), "No.")
    done = ask(f"Is {KEY} valid?", "--json", "--allow", "*")
    assert "[secret:ANTHROPIC_API_KEY]" in done.stdout
    assert KEY not in done.stdout + done.stderr


def test_a_conversation_of_the_first_release_exports_and_resumes_with_its_rules(api, lab, home):
    write_config(server_entry("lab", "laboratory.py", lab.folder, more=SEALED))
    (home / "state").mkdir(mode=0o700)
    shutil.copy(RELEASED / "store.db", home / "state/porthole.db")
    old = json.loads((RELEASED / "export.json").read_text())
    new = json.loads(porthole("export", "last", "--json").stdout)
    for before, now in zip(old["entries"], new["entries"], strict=True):
        assert before.items() <= now.items()
    assert "<mark>41</mark>" in porthole("export", "last", "--format", "html").stdout
    request = json.loads(porthole("ledger", old["ledger"][-1]["id"], "--json").stdout)["content"]
    assert request == (RELEASED / "last-request.json").read_text()

    api.script(Reply(use("lookup", id="[masked:barcode:2]")), "Luminal.")
    assert porthole("ask", "--resume", "last", "And Okafor?", env=api.env).returncode == 0
    assert "Who is Luminal?" in api.requests[0].text
    assert "Okafor" not in api.requests[0].text
    assert api.requests[1].results == ["Luminal"]


def test_a_conversation_of_the_second_release_opens_whole_and_its_references_hold(api, lab, home):
    written = RELEASED.with_name("version-0.2.0")
    held = server_entry("held", "laboratory.py", lab.folder, more='network = "sealed"')
    write_config(server_entry("lab", "laboratory.py", lab.folder, more=SEALED) + held)
    (home / "state").mkdir(mode=0o700)
    shutil.copy(written / "store.db", home / "state/porthole.db")
    old = json.loads((written / "export.json").read_text())
    new = json.loads(porthole("export", "last", "--json").stdout)
    for before, now in zip(old["entries"], new["entries"], strict=True):
        before.pop("marks", None)
        assert before.items() <= now.items()
    # It had also underlined AGR3 and 0.87, which the model typed.
    [answer] = [entry for entry in new["entries"] if entry["type"] == "reply"]
    assert [mark["kind"] for mark in answer["marks"]] == ["unsupported", "held", "held"]
    assert "Zebulon Quartermaine took 61.7 mg" in porthole("export", "last", "--reveal").stdout
    request = json.loads(porthole("ledger", old["ledger"][-1]["id"], "--json").stdout)["content"]
    assert request == (written / "last-request.json").read_text()

    # A conversation goes on only at its own endpoint, whose port differs in each run.
    with closing(sqlite3.connect(home / "state/porthole.db")) as store, store:
        ports = "127.0.0.1:36419", api.url.removeprefix("http://")
        store.execute("UPDATE conversation_items SET data = replace(data, ?, ?)", ports)
    api.script(Reply(use("lab__lookup", id="x")), "[result:1/rows/1/name], [result:3].")
    done = porthole("ask", "--resume", "last", "And the next?", env=api.env)
    assert done.stdout == "Ottoline Fairweather, unknown.\n"
    assert "Ottoline" not in api.requests[-1].text

    lab.store("rows", {"content": [], "structuredContent": {"rows": [{"name": "Another"}]}})
    done = porthole("replay", written / "export.json", "--json")
    outcomes = [call["outcome"] for call in json.loads(done.stdout)["calls"]]
    assert outcomes == ["same", "not-compared", "not-compared"]


def test_an_export_of_the_first_release_replays(lab):
    held = server_entry("held", "laboratory.py", lab.folder)
    rules = f"{RULE}[[rules]]\nname = 'surname'\npattern = 'Okafor'\naction = 'deny'\n"
    write_config(server_entry("lab", "laboratory.py", lab.folder, more=SEALED) + held + rules)
    done = porthole("replay", RELEASED / "export.json", "--allow", "*", "--json")
    assert [call["outcome"] for call in json.loads(done.stdout)["calls"]] == [
        *("same", "same", "not-compared", "same", "same")
    ]


async def test_forgetting_in_mid_call_is_not_undone_when_the_call_ends(ask, api, lab, home):
    api.script(Reply(use("lab__lookup", id="ZQXW91"), use("lab__write", text="ZQXW91")))
    command = [PORTHOLE, "ask", "About ZQXW91.", "--allow", "*"]
    (lab.folder / "hold").touch()
    with subprocess.Popen(command, env=os.environ | api.env, stderr=subprocess.PIPE) as process:
        try:
            await lab.until(lambda: lab.runs or process.poll() is not None)
            assert "middle of a turn" in ask("--resume", "last").stderr
            assert porthole("forget", "--all").returncode == 0
        finally:
            (lab.folder / "hold").unlink()
        said = process.communicate(timeout=60)[1]
    assert (process.returncode, b"forgotten" in said, len(lab.runs)) == (1, True, 1)
    assert json.loads(porthole("history", "--json").stdout) == []
    assert b"zqx" not in b"".join(path.read_bytes() for path in home.glob("state/*.db*")).lower()
