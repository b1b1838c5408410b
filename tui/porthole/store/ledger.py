"""The record of everything that left or was stopped."""

import json
from typing import Any

from porthole.errors import UsageError
from porthole.models.ledger import LedgerEntry
from porthole.models.plain import plain
from porthole.store.database import Database
from porthole.store.removal import FORGOTTEN, is_forgotten

_COLUMNS = list(LedgerEntry.__dataclass_fields__)


class Ledger:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, entry: LedgerEntry) -> None:
        """The entry loses its secrets in place, since the screen shows it next."""
        for name in ("destination", "what", "content", "by"):
            setattr(entry, name, self._database.text(getattr(entry, name)))
        with self._database.writing() as connection:
            if is_forgotten(connection, entry.call, entry.conversation):
                entry.what, entry.content, entry.by = FORGOTTEN, "", ""
            connection.execute(
                f"INSERT INTO ledger ({', '.join(_COLUMNS)}) VALUES (:{', :'.join(_COLUMNS)})",
                plain(entry) | {"flags": json.dumps(entry.flags)},
            )

    def entries(
        self, text: str = "", limit: int = 200, offset: int = 0, conversation: str | None = None
    ) -> list[LedgerEntry]:
        """Newest first. Every word must occur. A negative limit means all."""
        conditions = ["1"]
        parameters: list[Any] = []
        if conversation:
            conditions.append("conversation = ?")
            parameters.append(conversation)
        for word in self._database.text(text).split():
            searched = " || ' ' || ".join(
                ("kind", "destination", "what", "outcome", "by", "flags", "content")
            )
            conditions.append(f"instr(lower({searched}), lower(?))")
            parameters.append(word)
        return self._where(" AND ".join(conditions), [*parameters, limit, offset])

    def get(self, id: str) -> LedgerEntry:
        for entry in self._where("id = ?", [self._database.text(id), 1, 0]):
            return entry
        raise UsageError(f'The ledger has no entry "{id}".')

    def _where(self, condition: str, parameters: list[Any]) -> list[LedgerEntry]:
        rows = self._database.rows(
            f"SELECT {', '.join(_COLUMNS)} FROM ledger WHERE {condition}"
            " ORDER BY seq DESC LIMIT ? OFFSET ?",
            parameters,
        )
        records = (dict(zip(_COLUMNS, row, strict=True)) for row in rows)
        return [LedgerEntry(**row | {"flags": json.loads(row["flags"])}) for row in records]
