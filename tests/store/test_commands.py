"""`ledger`, `history` and `forget`, as a user runs them."""

import csv
import io
import json
import time
from contextlib import closing

import pytest

from porthole.models.calls import Call, CallState
from porthole.secrets import Secrets
from porthole.store.store import FILE_NAME, Store
from tests.store.stores import entered, forget, rows, saved
from tests.support.commands import PORTHOLE, porthole
from tests.support.terminal_screen import Terminal


@pytest.fixture
def store(home):
    (home / "state").mkdir()
    with closing(Store(home / "state" / FILE_NAME, Secrets())) as opened:
        yield opened


def test_the_ledger_says_whether_a_name_left_when_to_whom_and_who_allowed_it(store):
    entered(store, rows(300) + "Ngozi Okafor,61", "api.example", pictures=2)
    entered(store, "Okafor", "other.example", "stopped")
    entered(store, "SELECT 1", "127.0.0.1", "local")
    found = porthole("ledger", "--search", "okafor")
    stopped, _, left, passage = found.stdout.splitlines()
    assert passage == "  │ Ngozi Okafor,61"
    assert "stopped" in stopped
    assert all(part in left for part in ("api.example", "with 2 pictures", "you"))
    assert "api.example\n  1 left, at " in found.stderr
    assert "Allowed by: you." in found.stderr
    table = porthole("ledger", "--csv", "--search", "ngozi").stdout
    (row,) = csv.DictReader(io.StringIO(table))
    assert (row["content"][-15:], row["pictures"]) == ("Ngozi Okafor,61", "2")
    summary = json.loads(porthole("ledger", "--summary", "--json").stdout)
    assert [each["outcomes"] for each in summary] == [{"left": 1}, {"local": 1}, {"stopped": 1}]


def test_a_name_made_of_two_peoples_names_is_not_said_to_have_left(store):
    entered(store, "Ilsabet,Oddleby,61\nTorvald,Vranwick,48")
    found = porthole("ledger", "--search", "Ilsabet Vranwick")
    assert "only in different rows" in found.stdout
    summary = porthole("ledger", "--search", "Ilsabet Vranwick", "--summary")
    assert found.stderr.strip() == "No entry holds these words in one row."
    assert (summary.stdout, summary.stderr.startswith("Left out: 1 with")) == ("", True)


def test_a_search_gives_no_all_clear_for_entries_that_it_could_not_read(store):
    call = saved(store, "")
    entered(store, "Okafor", call=call.id)
    assert porthole("ledger", "--search", "mensah").stderr == "No entry matches.\n"
    forget(store, call.id)
    entered(store, "a plot", pictures=1)
    entered(store, "", outcome="stopped", whole=False)
    assert "cannot vouch for 2 entries" in porthole("ledger", "--search", "okafor").stderr


def test_a_denied_call_and_an_invalid_one_are_not_the_same(store):
    denied = Call("lab", "find", {"n": 1}, state=CallState.DENIED, error="A rule denies it.")
    invalid = Call("lab", "find", {"n": "x"}, state=CallState.INVALID, error="n is no number.")
    for call in (denied, invalid):
        store.history.save(call, private=False)
    done = porthole("history", denied.id, "--compare", invalid.id)
    assert done.returncode == 1
    assert 'state: "denied" → "invalid"' in done.stdout


def test_forgetting_a_call_of_a_conversation_says_so_and_asks_on_a_terminal(store):
    store.conversations.create("c1", "Who relapsed?", "m")
    call, _ = (saved(store, "x", conversation="c1") for _ in range(2))
    for answer, status, left in (("", 4, 2), ("y", 0, 0)):
        with Terminal([PORTHOLE, "forget", call.id]) as terminal:
            terminal.sees("Erase it for good?")
            assert 'conversation c1 ("Who relapsed?") and its 2 calls' in terminal.text
            terminal.send(f"{answer}\n")
            assert terminal.exit_status() == status
        assert len(store.history.search()) == left


def test_forget_before_takes_a_date_and_refuses_one_that_reads_two_ways(store):
    saved(store, "old", started=time.mktime((2025, 3, 3, 23, 59, 0, 0, 0, -1)))
    kept = saved(store, "new", started=time.mktime((2025, 3, 4, 0, 1, 0, 0, 0, -1)))
    refused = porthole("forget", "--before", "03/04/2025")
    assert (refused.returncode, "Write it as 2027-01-31" in refused.stderr) == (2, True)
    assert porthole("forget", "--before", "2025-03-04").stdout == "Erased 1 call.\n"
    assert [call.id for call in store.history.search()] == [kept.id]
