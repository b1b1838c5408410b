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

    def put(self, kind: str, key: str, value: Json) -> None:
        row = (kind, self._database.text(key), self._database.json(value))
        self._database.write("REPLACE INTO facts VALUES (?, ?, ?)", row)
