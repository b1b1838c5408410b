"""A search covers the whole of what was stored, however it was spelled."""

import base64
import json
import random
import re
from urllib.parse import quote, quote_plus

import pytest

from porthole.errors import StoreError
from porthole.models.calls import Call, CallState
from porthole.store.search import INDEXED_BYTES
from tests.store.stores import entered, forget, rows, saved

NAME = "Jürgen O'Müller"
NOISE = base64.b64encode(random.Random(1).randbytes(300_000)).decode()


def calls(store, text):
    return [call.id for call in store.history.search(text)]


def entries(store, text):
    return [entry.id for entry in store.ledger.entries(text)]


def test_a_search_under_way_fails_when_the_store_is_closed(store):
    for _ in range(2):
        saved(store, "words")
    found = store.history.index.matches("words")
    next(found)
    store.close()
    with pytest.raises(StoreError, match="stopped"):
        next(found)


def test_search_takes_words_as_text(store):
    first = saved(store, 'AGR3 "quoted" 100%', arguments={"query": "Müller"})
    second = saved(store, "agr3 alone")
    for text in ("", "Agr3", "lab fi", "r3", "g"):
        assert calls(store, text) == [second.id, first.id]
    for text in ("müller", '"quoted', "agr3 %", "0%"):
        assert calls(store, text) == [first.id]
    for text in ("agr3 OR nothing", "a*b NEAR(", "zq", "\0zz", "\ud800"):
        assert calls(store, text) == []


@pytest.mark.parametrize("count", [32, INDEXED_BYTES // 10])
def test_a_name_in_the_last_row_is_found_in_a_text_of_any_size(store, count):
    text = rows(count) + "Okafor,61,treated"
    call, entry = saved(store, text), entered(store, text)
    saved(store, rows(count))
    entered(store, rows(count))
    assert calls(store, "okafor") == [call.id]
    assert entries(store, "OKAFOR treated") == [entry.id]


@pytest.mark.parametrize(
    "spell",
    [
        str,
        str.upper,
        json.dumps,
        lambda name: json.dumps({"text": json.dumps([f"row\n{name}"])}),
        lambda name: f"GET /search?q={quote(name)}",
        lambda name: f"POST /form\n\nq={quote_plus(name)}&n=1",
        lambda name: json.dumps({"uri": "a:b", "blob": base64.b64encode(name.encode()).decode()}),
    ],
)
def test_a_name_is_found_however_it_was_encoded(store, spell):
    entry = entered(store, spell(NAME))
    for text in (NAME, "o'muller JURGEN"):
        assert entries(store, text) == [entry.id]


@pytest.mark.parametrize(
    ("sent", "asked"),
    [
        ("LK_007", "LK-007"),
        ("TCGA.ZZ.A0T2", "TCGA-ZZ-A0T2"),
        ("O’Brien", "O'Brien"),
        ("943 476 5919", "9434765919"),
        ("9434765919", "943 476 5919"),
        ("Van\u200bce", "Vance"),
        ("M&uuml;ller", "Müller"),
        ("Jørgen Łukasz", "Jorgen Lukasz"),
        ("14/03/1961", "1961-03-14"),
        ("1961-03-14T00:00", "3/14/1961"),
        ("March 14, 1961", "14.03.1961"),
        ("1961-03-14", "14 March 1961"),
        ("14/03/1961", "Mar. 14th, 1961"),
        ("1961-03-14", "14-Mar-1961"),
        ("March 14th 1961", "march 14th 1961"),
        ("March 14th, 1961", "1961-03-14"),
        ("3/14/61", "1961-03-14"),
    ],
)
def test_another_spelling_of_the_same_value_is_found(store, sent, asked):
    entry = entered(store, json.dumps({"q": f"about {sent} today"}))
    entered(store, "LK-008, born 1961-03-15")
    assert entries(store, asked) == [entry.id]


PEOPLE = [
    {"first": "Ilsabet", "last": "Oddleby", "born": "1951-02-11"},
    {"first": "Torvald", "last": "Vranwick", "born": "1960-07-02"},
]


@pytest.mark.parametrize(
    "table",
    [
        json.dumps(PEOPLE),
        json.dumps(PEOPLE, indent=2),
        repr([tuple(each.values()) for each in PEOPLE]),
        json.dumps([list(each.values()) for each in PEOPLE]),
        rows(1000) + "\n".join(",".join(each.values()) for each in PEOPLE),
    ],
    ids=["records", "indented", "tuples", "lists", "csv"],
)
def test_words_in_one_row_are_told_from_words_in_different_rows(store, table):
    entered(store, json.dumps({"text": table}))
    for search, apart in (
        ("oddleby, ilsabet", False),
        ("left Vranwick 02/07/1960", False),
        ("Ilsabet Vranwick", True),
    ):
        (entry,) = store.ledger.entries(search)
        assert entry.apart == apart
        assert ("Vranwick" if "1960" in search else "Oddleby") in entry.passage
        assert "\\" not in entry.passage


def test_a_pictures_bytes_match_nothing_but_data_that_is_no_picture_does(store):
    picture = {"type": "image", "data": NOISE, "mimeType": "image/png"}
    entry = entered(store, json.dumps([picture]), pictures=1)
    assert "ann" in NOISE.lower()
    assert entries(store, "ann") == []
    assert entries(store, "picture") == [entry.id]
    sequence = entered(store, json.dumps({"data": "ACGTTGCA" * 100}))
    assert entries(store, "acgttgca") == [sequence.id]


def test_a_running_call_and_an_error_are_found(store):
    call = Call("lab", "find", {"who": "Okafor"}, state=CallState.RUNNING)
    store.history.save(call, private=False)
    assert calls(store, "okafor") == [call.id]
    call.state, call.error = CallState.ERROR, "No row for Mensah"
    store.history.save(call, private=False)
    assert calls(store, "okafor mensah") == [call.id]


def test_a_search_agrees_with_reading_every_entry_through_pages_and_removals(store):
    chance, kept = random.Random(3), {}
    for _ in range(700):
        text = "".join(chance.choices("qzéQ7 ", k=12))
        call = saved(store, "")
        kept[call.id] = (
            entered(store, text, call=call.id).id,
            re.sub(" *7 *", "7", text.lower().replace("é", "e")),
        )
    for id in chance.sample(sorted(kept), 10):
        forget(store, id)
        del kept[id]
    for words in ("q", "z7", "qq", "7ez", "zq 77", "qzqz", "7z q7e"):
        wanted = [id for id, text in kept.values() if all(word in text for word in words.split())]
        assert [entry.id for entry in store.ledger.stream(words)] == wanted[::-1]
