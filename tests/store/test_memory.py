"""`from:` knows a private result at once, whether or not it has been indexed."""

import json
import random
import time
from unittest.mock import patch

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from porthole.calls import indexer, memory
from porthole.calls.memory import StoredMemory
from porthole.gate import progress, provenance
from porthole.gate.provenance import Reading
from porthole.gate.tokens import located, sought
from porthole.models.calls import Call, CallState
from porthole.models.verdicts import Origin
from porthole.store import origins
from porthole.store.origins import Unread
from tests.gate.provenance.cases import TUNING, layouts, made_up_ids
from tests.store.stores import flagged, forget, index_all, rows, saved


def test_a_value_names_every_tool_that_held_it(store):
    saved(store, "AGR3", private=True, name="top")
    saved(store, "AGR3 ESR1", private=True, name="weights")
    saved(store, "AGR3 FOXA1", name="public")
    found = StoredMemory(store).origins({"agr3", "esr1", "foxa1"})
    assert set(found["agr3"]) == {Origin("lab", "top"), Origin("lab", "weights")}
    assert found.keys() == {"agr3", "esr1"}


def test_earlier_results_count_once_their_server_is_marked_private(store):
    saved(store, "ZQXW91")
    private = []
    memory = StoredMemory(store, lambda: private)
    assert memory.origins({"zqxw91"}) == {}
    private.append("lab")
    assert memory.origins({"zqxw91"}) == {"zqxw91": [Origin("lab", "find")]}
    assert flagged(store, "ZQXW91") == ["find"]


def test_a_large_result_is_searched_without_being_read_whole(store):
    saved(store, rows(100_000), private=True)
    with patch.object(provenance, "_window_tokens", wraps=provenance._window_tokens) as read:
        assert flagged(store, "outcome of ZQA099990X in Young women") == ["find"]
        assert flagged(store, "AR and treated breast cancer, 14 March 1961") == []
    assert read.call_count < 20
    assert store.origins.unread()


def test_no_large_result_is_indexed_whole_before_a_look_up(store, monkeypatch):
    for series in "ABC":
        text = rows(30_000, series).replace("treated", "Invasive ductal carcinoma")
        saved(store, text, private=True, name=series)
    # A workspace makes its memory before it listens.
    told, remembered = [], StoredMemory(store)
    monkeypatch.setattr(store.database, "on_wait", told.append)
    monkeypatch.setattr(progress, "_FIRST_SECONDS", -1)
    with patch.object(Reading, "_read", autospec=True, side_effect=Reading._read) as read:
        found = remembered.origins(sought("ductal carcinoma in ZQA029990X"))
    assert found == {"zqa029990x": [Origin("lab", "A")]}
    assert len(store.origins.unread()) == 3
    assert read.call_count < 5
    assert told[0].startswith("Checking earlier private results")


def test_a_step_of_indexing_lists_only_the_head_of_a_long_queue(store):
    for _ in range(120):
        saved(store, "AGR3", private=True)
    with patch("porthole.store.origins.Unread", wraps=Unread) as listed:
        StoredMemory(store).read_next()
    assert 0 < listed.call_count <= 50


def test_a_number_whose_first_groups_are_in_every_row_is_found_as_quickly(store):
    saved(store, "".join(f"999-59-{n % 7000:04},treated\n" for n in range(100_000)), private=True)
    with patch.object(provenance, "_window_tokens", wraps=provenance._window_tokens) as read:
        assert flagged(store, "999-59-8421") == []
    assert read.call_count < 12


def test_searching_in_place_finds_just_what_the_index_would(monkeypatch):
    monkeypatch.setattr(provenance, "_WINDOW", 300)
    values = [*TUNING.people, *made_up_ids(TUNING, 2), "KIT", "AR", "IL-6", "HLA-A", "hsa-let-7b"]
    values += ["hsa-mir-205", "1961-03-14", "3 May 1950", "42.36877, -71.15168", "a.b@uni.example"]
    values += ["Acute myeloid leukaemia", "Cystic fibrosis", "(415) 555-0132", "Иванова", "Li"]
    values += ["+41 (0)44 555 01 23", "06.12.34.56.78", "2001:0db8::1", "http://www.a.example/jo"]
    random.Random(1).shuffle(values)
    reading = Reading(json.dumps(layouts(values)))
    indexed = reading.tokens(0, len(reading))
    for text in [*values, *TUNING.queries]:
        assert reading.find(sought(text)) == sought(text) & indexed, text
    assert all(reading.find({token}) for token in indexed)


def test_two_processes_that_index_one_result_count_each_token_once(store, monkeypatch):
    monkeypatch.setattr(memory, "_BATCH", 5000)
    call = saved(store, rows(20_000), private=True)
    (stale,) = store.origins.unread()
    index_all(store)
    assert not store.origins.add(stale, ["zqa000001x"], 1, last=False)
    assert store.database.rows("SELECT max(uses), count(*) FROM origin_tokens") == [(1, 20_000)]
    forget(store, call.id)
    assert not store.database.rows("SELECT 1 FROM origin_tokens")


def test_indexing_that_broke_off_in_a_batch_loses_nothing_and_is_erased_whole(store):
    call = saved(store, rows(25_000), private=True)
    lists = [origins._lists(["zqa000001x"]), KeyboardInterrupt]
    with patch.object(origins, "_lists", side_effect=lists), pytest.raises(KeyboardInterrupt):
        index_all(store)
    assert flagged(store, "ZQA024990X") == ["find"]
    index_all(store)
    assert store.database.value("SELECT count(*) FROM origin_tokens") == 25_000
    forget(store, call.id)
    assert not store.database.rows("SELECT 1 FROM origin_tokens")


def test_another_process_indexes_a_large_result(store):
    call = saved(store, rows(20_000), private=True)
    StoredMemory(store, start_indexer=indexer.start).upkeep(None, call.id)
    while store.origins.unread():
        time.sleep(0.02)
    assert store.origins.of({"zqa019990x"}) == {"zqa019990x": [Origin("lab", "find")]}


def test_a_servers_error_is_remembered_and_a_denial_is_not(store):
    failed = Call("lab", "find", state=CallState.ERROR, error="No row ZQXW91", seconds=1)
    denied = Call("lab", "find", state=CallState.DENIED, error="Not for AGR3")
    for call in (failed, denied):
        store.history.save(call, private=True)
    index_all(store)
    assert (flagged(store, "ZQXW91"), flagged(store, "AGR3")) == (["find"], [])


@pytest.mark.parametrize("padding", [0, 9000])
def test_an_umlaut_counts_as_its_two_letters(store, padding):
    saved(store, f"name\nJürgen Dorskülin\nSJÖGREN\nKåre\n{rows(padding)}", private=True)
    for spelling in ("Dorskuelin", "Dorskulin", "Sjoegren", "Kaare"):
        assert flagged(store, f"about {spelling}") == ["find"]


def test_schema_values_are_remembered_once(store):
    for _ in range(2):
        StoredMemory(store).remember("lab", "pick", [["PT-0042", "PT-0043"], "mean"])
    assert (flagged(store, "about pt0043"), flagged(store, "mean")) == (["pick"], [])
    assert store.database.value("SELECT count(*) FROM remembered") == 1


PIECES = [*"0123456789-./:,;|_@ \n\t\"'[]{}()%\\²٣éßİ年", "19", "20", "61", "4815", "42.3687", "id"]
PIECES += ["patient ", "Mar", "Dr ", "lat", "KIT", "White", "Miller", "mir", "genes ", "xlsx", "qz"]


@settings(max_examples=400)
@example("².0")
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_any_text_is_read_without_error_and_found_alike_in_place(text):
    reading = Reading(json.dumps(text))
    tokens = reading.tokens(0, len(reading))
    if not set(text) & set("²٣İ"):
        assert {token for token in tokens if reading.find({token})} == tokens
    assert all(
        0 <= start < end <= len(text)
        for spans in located(text, sought(text)).values()
        for start, end in spans
    )
