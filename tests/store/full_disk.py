"""Fills a small disk with a store and another file, then forgets: full_disk.py FOLDER WHAT"""

import sys
from contextlib import suppress
from pathlib import Path

from porthole.calls.memory import StoredMemory
from porthole.errors import StoreError
from porthole.secrets import Secrets
from porthole.store.store import Store
from tests.store.stores import entered, forget, index_all, on_disk, rows, saved

folder, what = Path(sys.argv[1]), sys.argv[2]
store = Store(folder / "store.db", Secrets())
count = 0 if what == "small" else 8
large = saved(store, "ZQXW91 " * (count * 110_000 + 1), started=1)
for number in range(count):
    call = saved(store, rows(3000, f"N{number}"), private=True, started=2)
    entered(store, rows(3000, f"N{number}"), call=call.id, time=2)
    index_all(store)
StoredMemory(store).upkeep(None, "")
store.close()
with suppress(OSError), (folder / "other").open("wb", buffering=0) as other:
    while True:
        other.write(bytes(4096))
try:
    store.check()
    sys.exit("The check passed on a full disk.")
except StoreError:
    store.close()
forget(store, large.id if what == "one" else None, 10 if what == "before" else None)
assert b"zqxw" not in on_disk(store).lower()
assert (b"zqn" in on_disk(store).lower()) == (what == "one")
assert len(store.ledger.entries()) == count
store.database.verify()
