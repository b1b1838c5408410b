"""Conversations, each an append-only log."""

import json
import time

from porthole.errors import StoreError, UsageError
from porthole.models.calls import ConversationSummary
from porthole.models.plain import JsonObject
from porthole.store.database import Database


class Conversations:
    def __init__(self, database: Database) -> None:
        self._database = database

    def create(self, id: str, title: str, model: str) -> None:
        row = (id, self._database.text(title), self._database.text(model), time.time())
        self._database.write("INSERT INTO conversations VALUES (?1, ?2, ?3, ?4, ?4)", row)

    def append(self, id: str, kind: str, data: JsonObject) -> None:
        row, write = (id, kind, self._database.json(data)), self._database.write
        with self._database.writing():
            if not write("UPDATE conversations SET updated = ? WHERE id = ?", (time.time(), id)):
                raise StoreError("This conversation has been forgotten. Start a new one.")
            write("INSERT INTO conversation_items (conversation, kind, data) VALUES (?, ?, ?)", row)

    def items(self, id: str) -> list[tuple[str, JsonObject]]:
        sql = "SELECT kind, data FROM conversation_items WHERE conversation = ? ORDER BY seq"
        return [(kind, json.loads(data)) for kind, data in self._database.rows(sql, (id,))]

    def summaries(self, limit: int = 200, id_start: str = "") -> list[ConversationSummary]:
        rows = self._database.rows(
            "SELECT id, title, model, started, updated, (SELECT count(*) FROM calls"
            " WHERE conversation = conversations.id) FROM conversations"
            " WHERE id >= ?1 AND id < ?1 || '~' ORDER BY updated DESC LIMIT ?2",
            (id_start, limit),
        )
        return [ConversationSummary(*row) for row in rows]

    def get(self, id: str) -> ConversationSummary:
        """By its id, the start of its id, or "last"."""
        id = self._database.text(id)
        found = self.summaries(1) if id == "last" else self.summaries(2, id) if id else []
        if len(found) != 1:
            raise UsageError(
                f'{"More than one" if found else "No"} conversation has the id "{id}".'
                " To list them, run: porthole sessions"
            )
        return found[0]
