"""The store keeps what it was given, finds it again, and really lets go of it."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from porthole.calls.memory import StoredMemory
from porthole.errors import StoreError, UsageError
from porthole.models.calls import Call, CallState, Kind
from porthole.models.ledger import LedgerEntry
from porthole.models.plain import plain
from porthole.models.servers import Contact, Outcome
from porthole.models.verdicts import Assessment, Decision, Flag, Leaf, Origin, Verdict
from porthole.secrets import Secrets
from porthole.store import database
from porthole.store import history as records
from porthole.store.store import Store

TOKEN = "tok-4f9a8b7c6d5e4f3a2b1c"


@pytest.fixture
def store(home):
    secrets = Secrets()
    secrets.add("LAB_TOKEN", TOKEN)
    with closing(Store(home / "store.db", secrets)) as opened:
        yield opened


def saved(store, text, *, private=False, arguments=None, **fields):
    result = {"content": [{"type": "text", "text": text}]}
    call = Call("lab", "find", arguments or {}, state=CallState.DONE, result=result, **fields)
    store.history.save(call, private=private)
    return call


def on_disk(store):
    return b"".join(path.read_bytes() for path in store.path.parent.glob("store.db*"))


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
    assert vars(store.history.get(call.id[:6])) == vars(call)
    assert store.path.stat().st_mode & 0o077 == 0


def test_secrets_never_reach_the_file(store):
    saved(store, TOKEN, private=True, arguments={TOKEN: TOKEN}, error=TOKEN)
    store.ledger.add(LedgerEntry("tool", TOKEN, TOKEN, TOKEN, "left", TOKEN))
    store.conversations.create("c", TOKEN, "m")
    store.conversations.append("c", "user", {"text": TOKEN})
    assert b"[secret:LAB_TOKEN]" in on_disk(store)
    assert TOKEN.encode() not in on_disk(store)


def test_search_takes_words_as_text(store):
    first = saved(store, 'AGR3 "quoted" 100%', arguments={"query": "Müller"})
    second = saved(store, "agr3 alone")

    def found(text):
        return [call.id for call in store.history.search(text)]

    assert found("") == found("Agr3") == found("lab fi") == [second.id, first.id]
    assert found("müller") == found('"quoted') == found("agr3 %") == [first.id]
    assert found("agr3 OR nothing") == found("a*b NEAR(") == []


def test_forgetting_leaves_no_byte_and_keeps_the_rest(store):
    memory = StoredMemory(store)
    gone = saved(store, "ZQXW91 and AGR3", private=True, arguments={"id": "ZQXW91"})
    kept = saved(store, "AGR3", private=True)
    store.history.name_call("favourite", gone)
    store.ledger.add(LedgerEntry("tool", "host", "ZQXW91", "ZQXW91", "left", "you", call=gone.id))
    assert len(memory.origins({"zqxw91", "agr3"})) == 2
    assert b"zqx" in on_disk(store)
    with pytest.raises(UsageError):
        store.forget(gone.id[:8])
    assert store.forget(gone.id) == (1, None)
    assert b"zqx" not in on_disk(store).lower()
    assert [call.id for call in store.history.search()] == [kept.id]
    assert memory.origins({"zqxw91", "agr3"}) == {"agr3": [Origin("lab", "find")]}
    assert [(entry.destination, entry.content) for entry in store.ledger.entries()] == [
        ("host", "")
    ]


@pytest.mark.parametrize("how", ["conversation", "call", "all"])
def test_a_conversation_goes_with_its_calls(store, how):
    store.conversations.create("c1", "About ZQXW91", "m")
    store.conversations.append("c1", "user", {"text": "ZQXW91 " * 5000})
    call = saved(store, "ZQXW91", conversation="c1")
    saved(store, "ZQXW91", conversation="c1")
    store.ledger.add(LedgerEntry("model", "api", "x", "ZQXW91", "left", "you", conversation="c1"))
    if how == "all":
        assert store.forget_all() == 2
    else:
        assert store.forget("c1" if how == "conversation" else call.id) == (2, "c1")
    assert b"zqx" not in on_disk(store).lower()
    with pytest.raises(StoreError, match="forgotten"):
        store.conversations.append("c1", "user", {})


def test_the_size_limit_drops_the_oldest_and_says_so(store):
    calls = [saved(store, "x" * 100_000, started=number + 1) for number in range(30)]
    store.history.name_call("first", calls[0])
    store.ledger.add(LedgerEntry("tool", "host", "old", "content", "left", "you", time=1))
    assert keep_under(store.database, 5, calls[-1].id) == ""
    notice = keep_under(store.database, 2, calls[-1].id)
    left = [call.id for call in reversed(store.history.search())]
    assert 10 < len(left) < 17
    assert left == [call.id for call in calls[-len(left) :]]
    assert f"dropped {30 - len(left)} calls" in notice
    assert (list(store.history.named()), len(store.ledger.entries())) == (["first"], 1)


def test_a_result_above_the_limit_is_still_kept(store):
    call = saved(store, "x" * 2_000_000)
    keep_under(store.database, 1, call.id)
    assert store.history.get(call.id).result == call.result


def test_a_call_whose_process_is_gone_reads_as_interrupted(store):
    call = Call("lab", "find", state=CallState.RUNNING)
    store.history.save(call, private=False)
    assert store.history.get(call.id).state is CallState.RUNNING
    with subprocess.Popen([sys.executable, "-c", ""]) as ended:
        pass
    with store.database.writing() as connection:
        connection.execute("UPDATE calls SET process = ?", (ended.pid,))
    assert store.history.search()[0].state is CallState.INTERRUPTED


@pytest.fixture
def version_1(store):
    shutil.copy(Path(__file__).with_name("version-1.db"), store.path)
    return store


def test_a_store_of_schema_version_1_opens_whole(version_1):
    (conversation,) = version_1.conversations.summaries()
    calls = version_1.history.of_conversation(conversation.id)
    assert [(call.name, call.state) for call in calls] == [("patients", "done"), ("echo", "denied")]
    assert calls[1].assessment.labels == ["from:lab"]
    assert version_1.conversations.items(conversation.id)
    assert version_1.history.named()["hello"].arguments == {"text": "hello"}
    assert {entry["outcome"] for entry in plain(version_1.ledger.entries())} == {
        "left",
        "may-leave",
        "stopped",
    }
    assert "agr3" in StoredMemory(version_1).origins({"agr3"})


def test_a_later_migration_runs_once_and_a_failed_one_changes_nothing(version_1, monkeypatch):
    first = list(database.MIGRATIONS)
    monkeypatch.setattr(database, "MIGRATIONS", [*first, "DELETE FROM calls; DROP TABLE absent"])
    with pytest.raises(StoreError):
        version_1.history.search()
    monkeypatch.setattr(database, "MIGRATIONS", [*first, "ALTER TABLE calls ADD COLUMN more"])
    for _ in range(2):
        assert len(version_1.history.search()) == 3
        version_1.close()


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("PRAGMA user_version = 99", "newer Porthole"),
        ("PRAGMA application_id = 7", "not a Porthole store"),
        (None, "damaged"),
    ],
)
def test_a_store_that_cannot_be_read_is_never_overwritten(version_1, script, said):
    if script:
        with closing(sqlite3.connect(version_1.path)) as connection:
            connection.execute(script)
    else:
        version_1.path.write_bytes(b"?" * 50 + version_1.path.read_bytes()[50:])
    before = version_1.path.read_bytes()
    for attempt in (lambda: saved(version_1, "x"), version_1.forget_all):
        with pytest.raises(StoreError, match=said):
            attempt()
    assert version_1.path.read_bytes() == before


def test_a_full_disk_is_named_and_loses_nothing(store):
    call = saved(store, "before")
    with store.database.connection("write") as connection:
        connection.execute("PRAGMA max_page_count = 1")
    with pytest.raises(StoreError, match="disk is full"):
        saved(store, "x" * 100_000)
    assert [each.id for each in store.history.search()] == [call.id]


def test_forgetting_a_resource_leaves_its_uri_nowhere(store):
    call = Call("web", "gene://ZQXW91", kind=Kind.RESOURCE, state=CallState.DENIED)
    store.history.save(call, private=False)
    store.servers.add_evidence("web", call.name, {"uri": ["host"]})
    advice = f"To allow it, add --allow web.{call.name}"
    store.ledger.add(
        LedgerEntry("resource", "web", call.title, "", "stopped", advice, call=call.id)
    )
    store.forget(call.id)
    assert b"zqx" not in on_disk(store).lower()


def test_a_call_that_is_forgotten_while_it_runs_stays_forgotten(store):
    call = Call("lab", "find", {"id": "ZQXW91"}, state=CallState.RUNNING)
    store.history.save(call, private=True)
    store.forget(call.id)
    store.ledger.add(LedgerEntry("request", "host", "x", "ZQXW91", "left", "you", call=call.id))
    with pytest.raises(StoreError, match="forgotten"):
        store.history.save(call, private=True)
    assert [entry.destination for entry in store.ledger.entries()] == ["host"]
    assert b"zqx" not in on_disk(store).lower()


def test_forgetting_one_result_while_another_is_indexed_loses_none_of_its_tokens(store):
    saved(store, "AGR3 ESR1", private=True)
    gone = saved(store, "ZQXW91", private=True)
    ticket, call = store.tokens.next_unread()
    store.forget(gone.id)
    # The first of its tokens were written before the removal, and these come after it.
    store.tokens.add(ticket, call, ["esr1"])
    assert store.tokens.origins({"agr3"}) is None
    assert StoredMemory(store).origins({"agr3", "esr1", "zqxw91"}).keys() == {"agr3", "esr1"}


def test_the_size_limit_reaches_calls_whose_conversation_never_began(store):
    calls = [saved(store, "x" * 100_000, started=n + 1, conversation="none") for n in range(30)]
    assert "dropped" in keep_under(store.database, 2, calls[-1].id)
    assert len(store.history.search()) < 17


@given(
    st.recursive(
        st.none() | st.integers() | st.text(st.characters()),
        lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    )
)
def test_a_result_written_in_pieces_is_the_same_json(value):
    with patch.multiple(records, _CHARACTERS=3, _ITEMS=2):
        assert records.encoded({"a": value}) == json.dumps({"a": value}, separators=(",", ":"))
