"""Conversations, each an append-only log."""

import json
import time
from collections.abc import Sequence
from typing import Any

from porthole.errors import StoreError, UsageError
from porthole.models.calls import ConversationSummary
from porthole.models.plain import JsonObject
from porthole.store.database import Database


class Conversations:
    def __init__(self, database: Database) -> None:
        self._database = database

    def create(self, id: str, title: str, model: str) -> None:
        text, now = self._database.text, time.time()
        with self._database.writing() as connection:
            connection.execute(
                "INSERT INTO conversations VALUES (?, ?, ?, ?, ?)",
                (id, text(title), text(model), now, now),
            )

    def append(self, id: str, kind: str, data: JsonObject) -> None:
        encoded = self._database.json(data)
        with self._database.writing() as connection:
            touch = "UPDATE conversations SET updated = ? WHERE id = ?"
            connection.execute(touch, (time.time(), id))
            if not connection.changes():
                raise StoreError("This conversation has been forgotten. Start a new one.")
            connection.execute(
                "INSERT INTO conversation_items (conversation, kind, data) VALUES (?, ?, ?)",
                (id, kind, encoded),
            )

    def items(self, id: str) -> list[tuple[str, JsonObject]]:
        rows = self._database.rows(
            "SELECT kind, data FROM conversation_items WHERE conversation = ? ORDER BY seq", (id,)
        )
        return [(kind, json.loads(data)) for kind, data in rows]

    def summaries(self, limit: int = 200) -> list[ConversationSummary]:
        return self._where("1", (), limit)

    def get(self, id: str) -> ConversationSummary:
        """By its id, the start of its id, or "last"."""
        id = self._database.text(id)
        if id == "last":
            found = self.summaries(1)
        else:
            found = self._where("id >= ? AND id < ? || '~'", (id, id), 2) if id else []
        if len(found) != 1:
            raise UsageError(
                f'{"More than one" if found else "No"} conversation has the id "{id}".'
                " To list them, run: porthole sessions"
            )
        return found[0]

    def _where(
        self, condition: str, parameters: Sequence[Any], limit: int
    ) -> list[ConversationSummary]:
        rows = self._database.rows(
            "SELECT id, title, model, started, updated, (SELECT count(*) FROM calls"
            " WHERE conversation = conversations.id) FROM conversations"
            f" WHERE {condition} ORDER BY updated DESC LIMIT ?",
            (*parameters, limit),
        )
        return [ConversationSummary(*row) for row in rows]
