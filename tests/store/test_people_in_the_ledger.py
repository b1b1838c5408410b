"""The ledger answers for a person whose id was masked, and reports without private values."""

import re
from contextlib import closing
from pathlib import Path

import pytest

from porthole.calls.recorder import contact_entry
from porthole.config.settings import Rule
from porthole.gate.masks import Masker
from porthole.models.ledger import Gap, LedgerEntry
from porthole.models.plain import plain
from porthole.models.servers import Contact, Outcome
from porthole.secrets import Secrets
from porthole.store.store import FILE_NAME, Store
from tests.gate.scenes import BARCODE, BARCODES
from tests.store.stores import entered, forget, on_disk, saved
from tests.support.commands import porthole


@pytest.fixture
def store(home):
    (home / "state").mkdir(exist_ok=True)
    with closing(Store(home / "state" / FILE_NAME, Secrets())) as opened:
        yield opened


def sent_masked(store, text):
    Path("data").mkdir(exist_ok=True)
    Path("data/people.csv").write_text(
        "mrn,name\nMRN4471902,Ngozi Okafor\nMRN5582013,Tobias Wrenfield\n"
    )
    Path("data/samples.csv").write_text("sample,mrn\nHX-1000,MRN4471902\n")
    ids = Rule(
        "id", "", "mask", str(Path("data").absolute()), ("mrn", "name", "sample"), of_people=True
    )
    masker = Masker([ids, BARCODES], Secrets())
    entry = LedgerEntry("result", "api", "lab › find", masker.mask(text), "left", "you, once")
    entry.people_in = masker.people_in
    store.ledger.add(entry)
    return entry


@pytest.mark.parametrize("sent", ["mrn 4471902", "Okafor, Ngozi", "HX_1000"])
def test_a_person_whose_id_was_masked_is_found_by_any_of_their_ids(store, sent):
    entry = sent_masked(store, f"{sent} is positive, as is {BARCODE}")
    assert entry.content == "[masked:id:1] is positive, as is [masked:patient-barcode:2]"
    for search in ("MRN4471902", "ngozi okafor", "HX-1000", BARCODE):
        (found,) = store.ledger.entries(search)
        assert (found.id, found.apart, found.passage[:11]) == (entry.id, False, "Went masked")
        assert "4471902" not in str(plain(found))
    assert store.ledger.entries("Wrenfield") == []


def test_masked_ids_that_were_not_recorded_are_not_vouched_for(store):
    sent_masked(store, "MRN4471902")
    entered(store, "[masked:id:1] is positive")
    assert store.ledger.gaps() == {Gap.MASKED: 1}
    assert store.ledger.entries("positive")[0].passage == "[masked:id:1] is positive"


def test_forgetting_erases_the_masked_ids_too(store):
    sent_masked(store, "MRN4471902")
    assert porthole("forget", "--all", "--yes").returncode == 0
    assert b"4471902" not in on_disk(store)
    assert list(store.path.parent.glob("values/*")) == []


def test_an_unread_request_to_loopback_may_have_left_and_is_not_vouched_for(store):
    contact = Contact("127.0.0.1", 2222, Outcome.FORWARDED)
    contact.local = True
    store.ledger.add(entry := contact_entry("annot", contact, None, "you"))
    assert (entry.outcome, store.ledger.gaps()) == ("may-leave", {Gap.UNREAD: 1})
    assert "cannot vouch for 1 entry" in porthole("ledger", "--search", "okafor").stderr
    earlier = porthole("ledger", "--search", "okafor", "--before", "2001-01-01")
    assert earlier.stderr == "No entry matches.\n"


def test_the_report_holds_no_private_value_and_text_stays_text(store):
    call = saved(store, "Vranwick", private=True)
    sent_masked(store, "MRN4471902")
    entered(store, "Okafor", "<script>x</script>\u202e", flags=["from:lab", f"rule:{BARCODE}"])
    entered(store, "q", "vranwick.example", pictures=1)
    stopped = LedgerEntry("resource", "files", "x://Mensah", "", "stopped", "Not Oddleby")
    store.ledger.add(stopped)
    entered(store, "gone", call=(erased := saved(store, "")).id)
    forget(store, erased.id)
    page = porthole("ledger", "--report").stdout
    assert not re.search(
        f"(?i)okafor|4471902|vranwick|mensah|oddleby|{BARCODE}|<script|\u202e", page
    )
    text = " ".join(re.sub("<[^>]*>", " ", page).split())
    assert "lab &lt;script&gt;x&lt;/script&gt;\\u{202e} arguments of tools you 1 0 6 B" in text
    assert "you, once api 1 1 " in text
    assert "cannot vouch for 2 of the entries" in text
    assert "a picture [private].example 1" in text
    assert "what has been erased host 1" in text
    assert call.id not in page
