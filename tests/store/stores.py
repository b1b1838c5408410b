"""Put things in a store, and look at what its files hold."""

from porthole.calls.memory import StoredMemory
from porthole.gate.tokens import located, sought
from porthole.models.calls import Call, CallState
from porthole.models.ledger import LedgerEntry

TOKEN = "tok-4f9a8b7c6d5e4f3a2b1c"


def saved(store, text, *, private=False, arguments=None, name="find", **fields):
    result = {"content": [{"type": "text", "text": text}]}
    call = Call("lab", name, arguments or {}, state=CallState.DONE, result=result, **fields)
    call.seconds = 0.1
    store.history.save(call, private=private)
    return call


def entered(store, content, destination="host", outcome="left", **fields):
    entry = LedgerEntry("tool", destination, "web › search", content, outcome, "you", **fields)
    store.ledger.add(entry)
    return entry


def rows(count, series="A"):
    """A table of made-up patients, each with an id of its own."""
    return "".join(
        f"ZQ{series}{number:06}X,{40 + number % 50},treated\n" for number in range(count)
    )


def forget(store, id=None, before=None):
    erasure = store.removal.plan(id, before)
    store.removal.forget(erasure)
    return erasure


def index_all(store):
    memory = StoredMemory(store)
    memory.index_all()
    while memory.read_next():
        pass


def flagged(store, text):
    """The tools that a value in the text came from."""
    known = StoredMemory(store).origins(sought(text))
    return sorted({origin.tool for token in located(text, known) for origin in known[token]})


def on_disk(store):
    return b"".join(path.read_bytes() for path in store.path.parent.glob(f"{store.path.name}*"))
