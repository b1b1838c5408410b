"""The store keeps what it was given, and gives it back."""

import json
import subprocess
import sys
import time
from contextlib import closing
from unittest.mock import patch

import apsw
import pytest
from hypothesis import given
from hypothesis import strategies as st

from porthole.errors import StoreError
from porthole.models.calls import Call, CallState
from porthole.models.ledger import LedgerEntry, by_destination
from porthole.models.plain import plain
from porthole.models.servers import Contact, Outcome
from porthole.models.verdicts import Assessment, Decision, Flag, Leaf, Verdict
from porthole.store import disk, history
from tests.store.stores import TOKEN, entered, forget, on_disk, saved


def test_a_call_comes_back_whole(store):
    arguments = {"n": 9223372036854775001, "odd": "\ud800\0é"}
    leaf = Leaf("n", "9", Verdict.LEAVES, ["h"], True, [Flag("secret", "why", [(0, 1)])], "8")
    call = saved(
        store,
        "\ud800",
        arguments=arguments,
        assessment=Assessment(arguments, [leaf], Verdict.LEAVES, "h", Decision.ASK),
        contacts=[Contact("h", 443, Outcome.REFUSED, headers=[("a", "b")])],
    )
    again = store.history.get(call.id[:6])
    assert vars(again) == vars(call)
    assert again.contacts[0].outcome is Outcome.REFUSED
    assert store.path.stat().st_mode & 0o077 == 0


def test_a_stored_field_that_no_longer_exists_is_left_out():
    assert history._reviver(Call)(plain(Call("lab", "find")) | {"retired": 1}).name == "find"


def test_secrets_never_reach_the_file(store):
    saved(store, TOKEN, private=True, arguments={TOKEN: TOKEN}, error=TOKEN)
    store.ledger.add(LedgerEntry("tool", TOKEN, TOKEN, TOKEN, "left", TOKEN))
    store.conversations.create("c", TOKEN, "m")
    store.conversations.append("c", "user", {"text": TOKEN})
    store.facts.put("kind", TOKEN, [TOKEN])
    assert b"[secret:LAB_TOKEN]" in on_disk(store)
    assert TOKEN.encode() not in on_disk(store)


def test_facts_are_kept_by_kind_and_key(store):
    store.facts.put("era", "lab", {"year": 2025})
    store.facts.put("other", "lab", 2)
    assert store.facts.get("era", "lab") == {"year": 2025}
    assert (store.facts.get("other", "lab"), store.facts.get("era", "web")) == (2, None)


def test_the_stored_json_of_a_result_is_offered_only_if_it_is_exact_and_strict(store):
    def offered(result):
        call = Call("lab", "find", state=CallState.DONE, result=result)
        store.history.keep_json(call)
        store.history.save(call, private=False)
        return store.history.result_json(call)

    assert json.loads(offered({"text": "é NaN"})) == {"text": "é NaN"}
    assert offered({"text": TOKEN}) is None
    assert offered({"n": float("inf")}) is None


def test_a_call_whose_process_is_gone_reads_as_interrupted(store):
    call = Call("lab", "find", state=CallState.RUNNING)
    store.history.save(call, private=False)
    assert store.history.get(call.id).state is CallState.RUNNING
    with subprocess.Popen([sys.executable, "-c", ""]) as ended:
        pass
    with store.database.writing() as connection:
        connection.execute("UPDATE calls SET process = ?", (ended.pid,))
    assert store.history.search()[0].state is CallState.INTERRUPTED
    with store.database.writing() as connection:
        connection.execute("UPDATE calls SET machine = 'another-login-node'")
    assert store.history.search()[0].state is CallState.RUNNING


def test_an_entry_that_never_went_is_corrected(store):
    own, _ = entered(store, "query"), entered(store, "another")
    assert [entry.id for entry in store.ledger.correct(own.id)] == [own.id]
    assert [entry.outcome for entry in store.ledger.entries()] == ["left", "unsent"]
    assert [entry.id for entry in store.ledger.entries("unsent query")] == [own.id]
    assert store.ledger.entries("left query") == []


def test_the_summary_counts_what_stayed_local_or_was_stopped_apart(store):
    entered(store, "", "127.0.0.1", "local", time=5)
    entered(store, "", "api", "left", time=10, pictures=2, flags=["from:lab"])
    entered(store, "", "api", "left", time=30)
    entered(store, "", "api", "stopped", time=20, pictures=1, flags=["secret"])
    api, local = by_destination(store.ledger.stream(contents=False))
    assert (api.outcomes, api.first, api.last) == ({"left": 2, "stopped": 1}, 10, 30)
    assert (api.pictures, api.flags, api.by) == (2, ["from:lab"], ["you"])
    assert api.sentence.startswith("2 left, 1 stopped, from ")
    assert local.sentence.startswith("1 stayed on this machine")


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("PRAGMA user_version = 99", "newer Porthole"),
        ("PRAGMA application_id = 7", "not a Porthole store"),
        (None, "damaged"),
    ],
)
def test_a_store_that_cannot_be_read_is_never_overwritten(store, script, said):
    saved(store, "x")
    store.close()
    if script:
        with closing(apsw.Connection(str(store.path))) as connection:
            connection.execute(script)
    else:
        store.path.write_bytes(b"?" * 50 + store.path.read_bytes()[50:])
    before = store.path.read_bytes()
    for attempt in (lambda: saved(store, "x"), lambda: forget(store), store.check):
        with pytest.raises(StoreError, match=said):
            attempt()
    assert store.path.read_bytes() == before


def test_a_full_disk_is_named_and_loses_nothing(store):
    call = saved(store, "before")
    store.check()
    with store.database.connection("write") as connection:
        connection.pragma("max_page_count", 1)
    with pytest.raises(StoreError, match="disk is full"):
        saved(store, "x" * 500_000)
    assert [each.id for each in store.history.search()] == [call.id]


def test_the_systems_own_sqlite_is_never_loaded():
    code = (
        "import sys; sys.modules['sqlite3'] = sys.modules['_sqlite3'] = None;"
        "from porthole.store.store import *; Store(Path('a.db'), Secrets()).check()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.skipif(sys.platform != "linux", reason="imitates Linux's table of mounts")
@pytest.mark.parametrize("kind", ["nfs4", "lustre", "gpfs", "fuse.sshfs"])
def test_a_store_on_a_network_file_system_uses_no_shared_memory(store, kind, tmp_path):
    first = saved(store, "before the home folder moved")
    assert store.database.value("PRAGMA journal_mode") == "wal"
    store.close()
    (tmp_path / "mounts").write_text(f"disk / ext4 rw\nfiler:/h {store.path.parent} {kind} rw\n")
    with patch.object(disk, "MOUNTS", tmp_path / "mounts"):
        second = saved(store, "ZQXW91", private=True)
        assert [call.id for call in store.history.search("lab")] == [second.id, first.id]
        forget(store, second.id)
        assert b"zqx" not in on_disk(store).lower()
        assert not list(store.path.parent.glob("*-shm"))
        store.close()
    # The machine that serves the folder sees it as local, and must not switch back.
    assert store.database.value("PRAGMA journal_mode") == "delete"


def test_a_stopped_writer_is_named_and_waiting_for_it_can_be_given_up(store):
    saved(store, "x")
    code = (
        "import apsw, os, signal, sys; c = apsw.Connection(sys.argv[1]);"
        "c.execute('BEGIN IMMEDIATE'); print(flush=True); os.kill(os.getpid(), signal.SIGSTOP)"
    )
    said = []

    def give_up(message):
        said.append(message)
        store.database.stop_waiting()

    store.database.on_wait = give_up
    with subprocess.Popen(
        [sys.executable, "-c", code, store.path], stdout=subprocess.PIPE
    ) as other:
        try:
            other.stdout.readline()
            assert len(store.history.search("lab")) == 1
            began = time.monotonic()
            with pytest.raises(StoreError, match="stayed locked"):
                saved(store, "y")
            assert time.monotonic() - began < 20
        finally:
            other.kill()
    (message,) = said
    assert f"kill -CONT {other.pid}" in message or sys.platform != "linux"


@given(
    st.recursive(
        st.none() | st.integers() | st.text(st.characters()),
        lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    )
)
def test_a_result_written_in_pieces_is_the_same_json(value):
    with patch.multiple(history, _CHARACTERS=3, _ITEMS=2):
        assert history.encoded({"a": value}) == json.dumps({"a": value}, separators=(",", ":"))
