"""A store that an earlier release wrote opens whole, whatever happens while it is migrated."""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
from contextlib import closing
from pathlib import Path

import apsw
import pytest

from porthole.errors import StoreError
from porthole.models.verdicts import Origin
from porthole.store import database
from tests.store.stores import flagged, forget, on_disk
from tests.support.commands import porthole, server_entry, write_config
from tests.support.messages_api import MessagesApi, Reply, use

RELEASES = {"0.1.0": "61bba6b", "0.2.0": "1995b4c"}
# Kills itself once its migration has run that many statements.
KILLED = """
import apsw, os, sys
from porthole.store.store import *
left = int(sys.argv[2])
def count(cursor, sql, values):
    global left
    left -= cursor.connection.in_transaction
    return left > 0 or os.kill(os.getpid(), 9)
apsw.connection_hooks.append(lambda connection: connection.set_exec_trace(count))
Store(Path(sys.argv[1]), Secrets()).history.search()
"""


@pytest.fixture
def sample(store):
    shutil.copy(Path(__file__).with_name("version-1.db"), store.path)
    return store


@pytest.fixture(params=RELEASES)
def released(request, tmp_path_factory):
    """The command of a release, from this repository's history."""
    folder = tmp_path_factory.mktemp("released")
    command = [
        "git",
        "-C",
        Path(__file__).parents[2],
        "archive",
        RELEASES[request.param],
        "tui",
        "config.toml",
    ]
    archive = shutil.which("git") and subprocess.run(command, capture_output=True).stdout
    if not archive:
        pytest.skip("needs the repository's history")
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    code = f"import sys; sys.path.insert(0, {str(folder / 'tui')!r}); import porthole.cli"
    return [sys.executable, "-c", f"{code}; porthole.cli.main()"]


def assert_whole(store):
    (conversation,) = store.conversations.summaries()
    calls = store.history.of_conversation(conversation.id)
    assert [(call.name, call.state) for call in calls] == [("patients", "done"), ("echo", "denied")]
    assert calls[1].assessment.labels == ["from:lab"]
    assert store.conversations.items(conversation.id)
    assert store.history.named()["hello"].arguments == {"text": "hello"}
    assert {entry.outcome for entry in store.ledger.entries()} >= {"left", "may-leave", "stopped"}
    assert flagged(store, "AGR3") == ["patients"]
    assert len(store.history.search("agr3")) == 2
    store.check()


def test_a_store_of_schema_1_opens_whole_and_can_be_forgotten(sample):
    assert_whole(sample)
    forget(sample)
    assert b"agr3" not in on_disk(sample).lower()


def test_a_store_of_schema_2_opens_whole_and_is_indexed_again(store):
    shutil.copy(Path(__file__).with_name("version-2.db"), store.path)
    (entry,) = store.ledger.entries("1961-03-14")
    assert store.history.get(entry.call).private_sources == [Origin("lab", "patients")]
    assert flagged(store, "Okafor") == ["read"]
    model, upload = store.ledger.entries(limit=2)
    assert (model.outcome, upload.outcome) == ("local", "may-leave")
    assert_whole(store)
    forget(store, entry.call)
    assert b"okafor" not in on_disk(store).lower()
    store.check()


@pytest.mark.parametrize("statements", [3, 14, 30, 40])
def test_a_migration_that_is_killed_loses_nothing(sample, statements):
    killed = subprocess.run([sys.executable, "-c", KILLED, sample.path, str(statements)])
    assert killed.returncode == -9
    with closing(apsw.Connection(str(sample.path))) as connection:
        assert connection.pragma("user_version") == 1
    assert_whole(sample)


def test_a_later_migration_runs_once_and_a_failed_one_changes_nothing(sample, monkeypatch):
    first = list(database.MIGRATIONS)
    monkeypatch.setattr(database, "MIGRATIONS", [*first, "DELETE FROM calls; DROP TABLE absent"])
    with pytest.raises(StoreError):
        sample.history.search()
    monkeypatch.setattr(database, "MIGRATIONS", [*first, "ALTER TABLE calls ADD COLUMN more"])
    for _ in range(2):
        assert len(sample.history.search()) == 3
        sample.close()


def configure():
    lab = server_entry("lab", "instant.py", more='private = true\nto_model = "allow"')
    write_config(lab + server_entry("web", "instant.py", "--tag", "web"))


def test_what_the_release_stored_resumes_runs_flags_and_is_searched_whole(released):
    configure()
    with MessagesApi(Reply(use("lab__big", size=5000)), "Fifty rows.", "Still fifty.") as api:
        for words in (
            ["call", "lab", "echo", "text=Okafor, born 1961-03-14", "--save", "mine"],
            ["ask", "How many rows?", "--allow", "lab.big"],
        ):
            subprocess.run([*released, *words], env=os.environ | api.env, check=True)
        assert porthole("ask", "Sure?", "--resume", "last", env=api.env).stdout == "Still fifty.\n"
        assert "000000049" in api.requests[-1].text
    assert "Okafor" in porthole("run", "mine").stdout
    assert "from:lab" in porthole("explain", "web", "echo", "text=14/03/1961").stdout
    found = json.loads(porthole("ledger", "--search", "000000049", "--json").stdout)
    assert [(entry["kind"], entry["whole"]) for entry in found[-1:]] == [("model", True)]
    assert len(json.loads(porthole("history", "--search", "000000049", "--json").stdout)) == 1


def test_a_release_that_has_the_store_open_while_it_is_migrated_hides_no_private_value(released):
    configure()
    command = [*released, "call", "lab", "echo", "--batch"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as old:

        def call(text):
            print(json.dumps({"arguments": {"text": text}}), file=old.stdin, flush=True)
            return json.loads(old.stdout.readline())["state"]

        def is_flagged(text):
            return "from:lab" in porthole("explain", "web", "echo", f"text={text}").stdout

        assert call("ZQXW91") == "done"
        assert is_flagged("ZQXW91")
        # 0.1.0 refuses the call. 0.2.0 makes it, and today's release must know its values.
        assert (call("ZQXW92"), is_flagged("ZQXW92")) in [("denied", False), ("done", True)]
