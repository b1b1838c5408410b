"""The store as one object. Its methods block, so async code calls them in a thread."""

from pathlib import Path

from porthole.errors import UsageError
from porthole.secrets import Secrets
from porthole.store import removal
from porthole.store.conversations import Conversations
from porthole.store.database import Database
from porthole.store.history import History
from porthole.store.ledger import Ledger
from porthole.store.origins import Origins
from porthole.store.servers import Servers

FILE_NAME = "porthole.db"


class Store:
    def __init__(self, path: Path, secrets: Secrets) -> None:
        self.path = path
        self.database = Database(path, secrets)
        self.history = History(self.database)
        self.tokens = Origins(self.database, self.history)
        self.ledger = Ledger(self.database)
        self.conversations = Conversations(self.database)
        self.servers = Servers(self.database)

    def forget(self, id: str) -> tuple[int, str | None]:
        """Erase a call or a conversation. Returns how many calls went, and which conversation.

        A conversation holds its own copy of each call, so a call takes its conversation with it.
        """
        # The whole id is needed here: a guess from its start could not be undone.
        for call, conversation in self.database.rows(
            "SELECT id, conversation FROM calls WHERE id = ?1"
            " UNION ALL SELECT NULL, id FROM conversations WHERE id = ?1",
            (self.database.text(id),),
        ):
            return removal.forget(self.database, call=call, conversation=conversation), conversation
        raise UsageError(f'No call or conversation has the id "{id}".')

    def forget_all(self) -> int:
        return removal.forget_all(self.database)

    def close(self) -> None:
        self.database.close()
