"""Forgetting really lets go and costs only what goes. Pruning keeps what `from:` needs."""

import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import pytest

from porthole.calls.memory import StoredMemory
from porthole.errors import StoreError, UsageError
from porthole.gate import provenance
from porthole.models.calls import Call, CallState, Kind
from porthole.models.ledger import Gap, LedgerEntry
from porthole.store import removal
from tests.store.stores import entered, flagged, forget, index_all, on_disk, rows, saved


def ids(store):
    return [call.id for call in reversed(store.history.search(limit=10_000))]


def test_forgetting_leaves_no_byte_and_keeps_the_rest(store):
    gone = saved(store, "ZQXW91 and AGR3", private=True, arguments={"id": "ZQXW91"})
    kept = saved(store, "AGR3", private=True)
    store.history.name_call("favourite", gone)
    store.ledger.add(LedgerEntry("tool", "host", "ZQXW91", "ZQXW91", "left", "you", call=gone.id))
    index_all(store)
    assert b"zqx" in on_disk(store)
    with pytest.raises(UsageError, match="whole id"):
        forget(store, gone.id[:8])
    erasure = forget(store, gone.id)
    assert (erasure.calls, erasure.entries, erasure.saved) == (1, 1, ["favourite"])
    assert b"zqx" not in on_disk(store).lower()
    assert ids(store) == [kept.id]
    assert (flagged(store, "ZQXW91"), flagged(store, "AGR3")) == ([], ["find"])
    (entry,) = store.ledger.entries("host")
    assert (entry.content, entry.whole, store.ledger.gaps()) == ("", False, {Gap.ERASED: 1})
    with pytest.raises(UsageError):
        forget(store, gone.id)


@pytest.mark.parametrize("how", ["conversation", "call", "before", "all"])
def test_a_conversation_goes_with_its_calls(store, how):
    store.conversations.create("c1", "About ZQXW91", "m")
    store.conversations.append("c1", "user", {"text": "ZQXW91 " * 5000})
    call = saved(store, "ZQXW91", conversation="c1", private=True)
    saved(store, "ZQXW91", conversation="c1")
    entered(store, "ZQXW91", conversation="c1")
    index_all(store)
    id = {"conversation": "c1", "call": call.id}.get(how)
    erasure = forget(store, id, 1e10 if how == "before" else None)
    assert (erasure.calls, erasure.conversations, erasure.entries) == (2, 1, 1)
    assert ("The conversation goes whole" in erasure.warning) == (how == "call")
    assert b"zqx" not in on_disk(store).lower()
    with pytest.raises(StoreError, match="forgotten"):
        store.conversations.append("c1", "user", {})


def test_forgetting_what_is_old_spares_saved_calls_and_a_conversation_that_went_on(store):
    old = saved(store, "ZQXW91", private=True, started=1)
    store.history.name_call("first", old)
    entered(store, "ZQXW91", call=old.id, time=1)
    store.conversations.create("c1", "Still going", "m")
    kept = [saved(store, "AGR3", private=True, started=2, conversation="c1"), saved(store, "new")]
    entered(store, "AGR3", conversation="c1", time=2)
    StoredMemory(store).remember("lab", "pick", {"enum": ["PT-0042"]})
    index_all(store)
    forget(store, before=100)
    assert ids(store) == [call.id for call in kept]
    assert b"zqx" not in on_disk(store).lower()
    assert (list(store.history.named()), len(store.ledger.entries("agr3"))) == (["first"], 1)
    assert flagged(store, "AGR3 PT-0042") == ["find", "pick"]


def test_forgetting_much_gives_the_space_back_and_the_rest_is_still_found(store):
    with store.database.writing():
        for number in range(300):
            call = saved(store, f"ZQXW91 {number}" * 2000, started=number + 1)
            entered(store, "ZQXW91", call=call.id, time=number + 1)
    kept = saved(store, "Okafor"), entered(store, "Okafor")
    forget(store, before=1000)
    assert store.path.stat().st_size < 500_000
    assert b"zqx" not in on_disk(store).lower()
    assert store.history.search("okafor")[0].id == kept[0].id
    assert [entry.id for entry in store.ledger.entries("okafor")] == [kept[1].id]


def test_forgetting_one_call_reads_and_writes_no_other(store):
    for series in "ABCDEFGH":
        saved(store, rows(2000, series), private=True)
    gone = saved(store, "ZQXW91", private=True)
    index_all(store)
    with store.database.connection("write") as connection:
        before = connection.total_changes()
        with patch.object(provenance, "Reading", side_effect=AssertionError):
            forget(store, gone.id)
            assert flagged(store, "ZQC000007X ZQXW91") == ["find"]
        assert connection.total_changes() - before < 300


def test_forgetting_a_resource_leaves_its_uri_nowhere(store):
    call = saved(store, "AGR3", name="gene://ZQXW91", kind=Kind.RESOURCE, private=True)
    store.servers.add_evidence("web", call.name, {"uri": ["host"]})
    advice = f"To allow it, add --allow web.{call.name}"
    store.ledger.add(
        LedgerEntry("resource", "web", call.title, "", "stopped", advice, call=call.id)
    )
    index_all(store)
    forget(store, call.id)
    assert b"zqx" not in on_disk(store).lower()


def test_a_call_that_is_forgotten_while_it_runs_stays_forgotten(store):
    call = Call("lab", "find", {"id": "ZQXW91"}, state=CallState.RUNNING)
    store.history.save(call, private=True)
    forget(store, call.id)
    entered(store, "ZQXW91", call=call.id)
    with pytest.raises(StoreError, match="forgotten"):
        store.history.save(call, private=True)
    assert [entry.destination for entry in store.ledger.entries()] == ["host"]
    assert b"zqx" not in on_disk(store).lower()


def test_a_result_that_is_forgotten_while_it_is_indexed_leaves_no_token(store):
    gone = saved(store, rows(20_000), private=True)
    memory = StoredMemory(store)
    (unread,) = store.origins.unread()
    assert store.origins.add(unread, ["zqa000001x"], 1, last=False)
    forget(store, gone.id)
    assert not store.origins.add(unread, ["zqa019999x"], 9, last=False)
    assert not memory.read_next()
    assert b"zqa0" not in on_disk(store).lower()


def test_a_forget_that_broke_off_is_finished_by_asking_again(store):
    store.conversations.create("c1", "title", "m")
    saved(store, "ZQXW91", private=True, conversation="c1")
    index_all(store)
    broken = patch.object(store.origins, "remove", side_effect=KeyboardInterrupt)
    with broken, pytest.raises(KeyboardInterrupt):
        forget(store, "c1")
    forget(store, "c1")
    assert b"zqx" not in on_disk(store).lower()


def test_without_a_limit_nothing_is_dropped_and_a_large_store_is_mentioned_once(store, monkeypatch):
    monkeypatch.setattr(removal, "NOTICE_BYTES", 2_000_000)
    memory = StoredMemory(store)
    notices = [memory.upkeep(None, saved(store, "x" * 100_000).id) for _ in range(30)]
    (notice,) = filter(None, notices)
    assert "forget --before DATE" in notice
    assert len(ids(store)) == 30


def test_the_users_limit_drops_the_oldest_once_and_says_so(store):
    memory = StoredMemory(store)
    calls = [saved(store, rows(4000, f"N{n}"), private=True, started=n + 1) for n in range(24)]
    store.history.name_call("first", calls[0])
    entered(store, "content", time=1)
    assert memory.upkeep(5, calls[-1].id) == ""
    notice = memory.upkeep(1, calls[-1].id)
    left = ids(store)
    assert 4 < len(left) < 10
    assert left == [call.id for call in calls[-len(left) :]]
    assert f"dropped {24 - len(left)} calls" in notice
    assert list(store.history.named()) == ["first"]
    assert [(entry.content, entry.by) for entry in store.ledger.entries()] == [("", "you")]
    small = [saved(store, "tiny", private=True) for _ in range(5)]
    assert not any(memory.upkeep(1, call.id) for call in small)
    assert ids(store)[: len(left)] == left
    assert flagged(store, "ZQN0000017X") == ["find"]
    forget(store, calls[0].id)
    assert flagged(store, "ZQN0000017X") == []


def test_a_result_above_the_limit_is_still_kept(store):
    call = saved(store, "x" * 2_000_000)
    StoredMemory(store).upkeep(1, call.id)
    assert store.history.get(call.id).result == call.result


def test_the_limit_reaches_calls_whose_conversation_never_began(store):
    calls = [saved(store, "x" * 100_000, started=n + 1, conversation="none") for n in range(30)]
    assert "dropped" in StoredMemory(store).upkeep(2, calls[-1].id)
    assert len(ids(store)) < 17


@pytest.mark.parametrize("what", ["all", "before", "one", "small"])
def test_forgetting_works_on_a_disk_with_no_byte_free(home, what):
    inside = 'mount -t tmpfs -o size=24m disk "$1" && shift && exec "$@"'
    command = ["unshare", "-rm", "sh", "-c", inside, "sh", home]
    if sys.platform != "linux" or subprocess.run([*command, "true"]).returncode:
        pytest.skip("needs user namespaces, for a small disk")
    script = [sys.executable, "-m", "tests.store.full_disk", home, what]
    subprocess.run([*command, *script], check=True, cwd=Path(__file__).parents[2])


def test_forgetting_waits_for_a_rival_that_is_emptying_the_log(store):
    call = saved(store, "ZQXW91")
    code = (
        "import fcntl, sys, time; file = open(sys.argv[1], 'r+');"
        # This byte is SQLite's lock for a checkpoint.
        "fcntl.lockf(file, fcntl.LOCK_EX, 1, 121); print(flush=True); time.sleep(0.4)"
    )
    command = [sys.executable, "-c", code, f"{store.path}-shm"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as rival:
        rival.stdout.readline()
        forget(store, call.id)
    assert b"zqx" not in on_disk(store).lower()
