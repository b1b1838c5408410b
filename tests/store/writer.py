"""Stores calls as `calls` does, and prints each id once it is stored: writer.py FILE COUNT"""

import sys
from pathlib import Path

from porthole.models.calls import Call, CallState
from porthole.models.ledger import LedgerEntry
from porthole.secrets import Secrets
from porthole.store.store import Store

store = Store(Path(sys.argv[1]), Secrets())
for number in range(int(sys.argv[2])):
    call = Call("lab", "echo", {"n": number}, state=CallState.RUNNING)
    with store.database.writing():
        store.history.save(call, private=True)
        store.ledger.add(LedgerEntry("tool", "lab", call.title, "", "left", "you", call=call.id))
    call.state, call.result = CallState.DONE, {"text": "x" * 5000}
    store.history.save(call, private=True)
    print(call.id, flush=True)
