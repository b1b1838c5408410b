"""The index from distinctive tokens to the servers and tools whose private results held them.

A private result is queued in the transaction that stores it, and read later by whichever process
gets to it. Each token counts its uses, and each call keeps a list of the tokens that it added. So
the index outlives a pruned result, and forgetting a call takes only as long as its own list.
"""

import json
import zlib
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from math import inf
from typing import Any

import apsw

from porthole.models.verdicts import Origin
from porthole.store.database import Database

# Tokens in one list. Erasing a list writes up to a page for each, which a full disk must allow.
_LIST = 500
# Tokens in one transaction, for which other processes wait.
_TRANSACTION = 20 * _LIST


@dataclass
class Unread:
    """A private call whose result is not wholly in the index yet."""

    seq: int
    windows_read: int
    server: str
    tool: str
    bytes: int


class Origins:
    def __init__(self, database: Database) -> None:
        self._database = database

    def of(self, tokens: Collection[str]) -> dict[str, list[Origin]]:
        """Where each token came from, as far as the index knows."""
        if not self._database.rows("SELECT 1 FROM origins LIMIT 1"):
            return {}
        found: dict[str, list[Origin]] = {}
        for token, server, tool in self._database.rows(
            "SELECT token, server, tool FROM json_each(?) AS asked"
            " CROSS JOIN origin_tokens ON token = value JOIN origins ON origins.id = origin",
            (json.dumps(list(tokens)),),
        ):
            found.setdefault(token, []).append(Origin(server, tool))
        return found

    def make_private(self, servers: Collection[str]) -> None:
        """Queue what these servers returned before they were known to be private."""
        names = json.dumps([self._database.text(server) for server in servers])
        earlier = "NOT private AND server IN (SELECT value FROM json_each(:names))"
        if servers and self._database.rows(
            f"SELECT 1 FROM calls WHERE {earlier} LIMIT 1", {"names": names}
        ):
            with self._database.writing() as connection:
                connection.execute(
                    f"INSERT OR IGNORE INTO unread (call) SELECT seq FROM calls WHERE {earlier}"
                    f" AND seconds IS NOT NULL; UPDATE calls SET private = 1 WHERE {earlier}",
                    {"names": names},
                )

    def unread(self, limit: int = -1, max_bytes: float = inf) -> list[Unread]:
        """The queue, oldest result first."""
        rows = self._database.rows(
            "SELECT seq, windows_read, server, name, ifnull(octet_length(result), 0) AS bytes"
            " FROM unread CROSS JOIN calls ON seq = unread.call"
            " LEFT JOIN results ON results.call = seq WHERE bytes <= ?"
            " ORDER BY unread.call LIMIT ?",
            (max_bytes, limit),
        )
        return [Unread(*row) for row in rows]

    def queued_bytes(self, call: str) -> int:
        """The size of this call's result, if it is in the queue."""
        sql = "SELECT octet_length(result) FROM calls JOIN unread ON unread.call = seq"
        sql += " JOIN results ON results.call = seq WHERE id = ?"
        return self._database.value(sql, (call,)) or 0

    def text(self, unread: Unread) -> str:
        """All that the server said in that call, as JSON. Its errors can hold its data too."""
        sql = (
            "SELECT result, iif(seconds IS NULL, NULL, details -> 'error'), details -> 'stderr'"
            " FROM calls LEFT JOIN results ON call = seq WHERE seq = ?"
        )
        rows = self._database.rows(sql, (unread.seq,))
        return "\n".join(filter(None, rows[0])) if rows else ""

    def add(self, unread: Unread, tokens: Iterable[str], end: int, *, last: bool) -> bool:
        """Index a queued result up to the window `end`, and say whether to go on with it.

        If this breaks off, the same windows are added again, and their tokens count twice.
        """
        ordered, row = sorted(tokens), (unread.seq, unread.windows_read)
        where = "WHERE call = ? AND windows_read = ?"
        is_kept, newest = "SELECT 1 FROM remembered WHERE seq = ?", 0
        for start in range(0, len(ordered) or 1, _TRANSACTION):
            lists = _lists(ordered[start : start + _TRANSACTION])
            with self._database.writing() as connection:
                sql = f"SELECT id, conversation, time FROM unread JOIN calls ON seq = call {where}"
                source = connection.execute(sql, row).get
                # It is forgotten, another process got further, or the index was emptied.
                if not source or (start and not connection.execute(is_kept, (newest,)).get):
                    return False
                _insert(connection, source, (unread.server, unread.tool), lists)
                newest = connection.last_insert_rowid()
                if start + _TRANSACTION >= len(ordered):
                    go_on = f"UPDATE unread SET windows_read = {end}"
                    connection.execute(f"{'DELETE FROM unread' if last else go_on} {where}", row)
        unread.windows_read = end
        return not last

    def has(self, key: str) -> bool:
        return bool(self._database.rows("SELECT 1 FROM remembered WHERE call = ? LIMIT 1", (key,)))

    def add_loose(self, key: str, origin: Origin, tokens: Iterable[str]) -> None:
        """Index tokens that belong to no call, under a key that `has` then knows."""
        names = self._database.text(origin.server), self._database.text(origin.tool)
        with self._database.writing() as connection:
            _insert(connection, (key, None, None), names, _lists(sorted(tokens)))

    def remove(self, connection: apsw.Connection, seq: int) -> None:
        """Take one list of tokens out of the index."""
        sql = "DELETE FROM remembered WHERE seq = ? RETURNING origin, tokens"
        rows: list[Any] = connection.execute(sql, (seq,)).fetchall()
        for origin, packed in rows:
            listed = "origin = :origin AND token IN (SELECT value FROM json_each(:tokens))"
            connection.execute(
                f"DELETE FROM origin_tokens WHERE {listed} AND uses = 1;"
                f"UPDATE origin_tokens SET uses = uses - 1 WHERE {listed};"
                "DELETE FROM origins WHERE id = :origin"
                " AND NOT EXISTS (SELECT 1 FROM remembered WHERE origin = :origin)",
                {"origin": origin, "tokens": zlib.decompress(packed).decode()},
            )

    def remove_all(self, connection: apsw.Connection) -> None:
        """Empty the index. Any private call that is still stored is queued again."""
        connection.execute(
            "DELETE FROM origin_tokens; DELETE FROM remembered; DELETE FROM origins;"
            "REPLACE INTO unread (call) SELECT seq FROM calls WHERE private AND seconds IS NOT NULL"
        )


def _lists(ordered: list[str]) -> list[tuple[str, bytes]]:
    """Lists of tokens, each as JSON and packed."""
    starts = range(0, len(ordered), _LIST)
    lists = (json.dumps(ordered[start : start + _LIST], separators=(",", ":")) for start in starts)
    return [(listed, zlib.compress(listed.encode(), 1)) for listed in lists]


def _insert(
    connection: apsw.Connection,
    source: Iterable[Any],
    names: tuple[str, str],
    lists: list[tuple[str, bytes]],
) -> None:
    if not lists:
        return
    connection.execute("INSERT OR IGNORE INTO origins (server, tool) VALUES (?, ?)", names)
    origin = connection.execute("SELECT id FROM origins WHERE server = ? AND tool = ?", names).get
    for listed, packed in lists:
        connection.execute(
            "INSERT INTO origin_tokens SELECT value, ?, 1 FROM json_each(?) WHERE true"
            " ON CONFLICT DO UPDATE SET uses = uses + 1;"
            "INSERT INTO remembered (call, conversation, time, origin, tokens)"
            " VALUES (?, ?, ?, ?, ?)",
            (origin, listed, *source, origin, packed),
        )
