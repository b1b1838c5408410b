"""Small things that every process should know, each under a kind and a key."""

import json

from porthole.models.plain import Json
from porthole.store.database import Database


class Facts:
    """`forget` does not reach these, so they must hold no private data."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, kind: str, key: str) -> Json:
        sql = "SELECT value FROM facts WHERE kind = ? AND key = ?"
        return json.loads(self._database.value(sql, (kind, self._database.text(key))) or "null")

    def all(self, kind: str) -> dict[str, Json]:
        rows = self._database.rows("SELECT key, value FROM facts WHERE kind = ?", (kind,))
        return {key: json.loads(value) for key, value in rows}

    def put(self, kind: str, key: str, value: Json) -> None:
        row = (kind, self._database.text(key), self._database.json(value))
        with self._database.writing() as connection:
            connection.execute("REPLACE INTO facts VALUES (?, ?, ?)", row)

    def remove(self, kind: str, key: str) -> None:
        with self._database.writing() as connection:
            sql = "DELETE FROM facts WHERE kind = ? AND key = ?"
            connection.execute(sql, (kind, self._database.text(key)))
