"""The store as one object. Its methods block, so async code calls them in a thread."""

from pathlib import Path

from porthole.errors import StoreError
from porthole.models.calls import Call, CallState, Kind
from porthole.secrets import Secrets
from porthole.store.conversations import Conversations
from porthole.store.database import Database
from porthole.store.facts import Facts
from porthole.store.history import History
from porthole.store.ledger import Ledger
from porthole.store.origins import Origins
from porthole.store.removal import Removal
from porthole.store.servers import KnownServers

FILE_NAME = "porthole.db"


class Store:
    def __init__(self, path: Path, secrets: Secrets) -> None:
        self.path = path
        self.database = Database(path, secrets)
        self.history = History(self.database)
        self.origins = Origins(self.database)
        self.ledger = Ledger(self.database)
        self.conversations = Conversations(self.database)
        self.servers = KnownServers(self.database)
        self.facts = Facts(self.database)
        self.removal = Removal(self.database, self.history, self.ledger, self.origins, self.facts)

    def check(self) -> None:
        """Read every page, and store, find and delete a trial call. Raises StoreError."""
        self.database.verify()
        # As a completion it is never listed, and it is too long to fit in the file's spare room.
        trial = Call("porthole", "check", kind=Kind.COMPLETION, state=CallState.DONE)
        trial.result = {"text": " " * 100_000}
        self.history.save(trial, private=False)
        found = next(self.history.index.matches(trial.id), None)
        if found is None:
            raise StoreError(f"The store {self.path} did not find a call that it had just stored.")
        with self.database.writing() as connection:
            self.history.delete(connection, found)

    def close(self) -> None:
        self.database.close()
