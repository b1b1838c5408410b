"""The index from distinctive tokens to the private results that held them.

A private result is queued in the same transaction that stores it, and indexed later by whichever
process first needs the answer. So a large result is shown at once, and is never missed.
"""

import json
from collections.abc import Collection, Iterable

from porthole.models.calls import Call
from porthole.models.verdicts import Origin
from porthole.store.database import Database
from porthole.store.history import History

# Tokens in one transaction, so that other calls can be recorded in between.
_BATCH = 10_000


class Origins:
    def __init__(self, database: Database, history: History) -> None:
        self._database = database
        self._history = history

    def next_unread(self) -> tuple[int, Call] | None:
        """A queued call, and the ticket to give `add`."""
        while queued := self._database.rows(
            "SELECT ticket, call FROM unread_results ORDER BY ticket LIMIT 1"
        ):
            ticket, seq = queued[0]
            for call in self._history.where("seq = ?", (seq,)):
                return ticket, call
        return None

    def add(self, ticket: int, call: Call, tokens: Iterable[str]) -> None:
        origin = self._database.text(call.server), self._database.text(call.name)
        ordered = sorted(tokens)
        for start in range(0, len(ordered), _BATCH):
            batch = json.dumps(ordered[start : start + _BATCH])
            with self._database.writing() as connection:
                # A removal voids the ticket: the call is gone, or is queued to be read afresh.
                held = connection.execute(
                    "SELECT 1 FROM unread_results WHERE ticket = ?", (ticket,)
                )
                if not held.fetchall():
                    return
                connection.execute(
                    "INSERT OR IGNORE INTO tokens SELECT value, ?, ? FROM json_each(?)",
                    (*origin, batch),
                )
        with self._database.writing() as connection:
            connection.execute("DELETE FROM unread_results WHERE ticket = ?", (ticket,))

    def origins(self, tokens: Collection[str]) -> dict[str, list[Origin]] | None:
        """None while a result is queued. One query sees both, so no removal can come between."""
        asked = list(tokens)
        found: dict[str, list[Origin]] = {}
        for index, server, tool in self._database.rows(
            "SELECT key, server, tool FROM json_each(?) CROSS JOIN tokens ON token = value"
            " UNION ALL SELECT NULL, NULL, NULL WHERE EXISTS (SELECT 1 FROM unread_results)",
            (json.dumps(asked),),
        ):
            if index is None:
                return None
            found.setdefault(asked[index], []).append(Origin(server, tool))
        return found
