"""Take things out of the store: on request, or to keep it under the limit that the user set.

It all goes in small transactions, so that other processes can work meanwhile and a nearly full disk
is enough. A removal that was killed is finished by asking for it again.
"""

import json
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import apsw

from porthole.errors import StoreError, UsageError
from porthole.store.database import Database, DiskFull
from porthole.store.facts import Facts
from porthole.store.history import History
from porthole.store.ledger import FORGOTTEN, Ledger
from porthole.store.origins import Origins
from porthole.store.search import Search
from porthole.text import counted, one_line, when

# Without a limit, the user is told each time the store has grown by this much.
NOTICE_BYTES = 1_000_000_000
# Drop this far below the limit, so that the next call does not have to drop again.
_HEADROOM = 0.8
_BATCH = 1024
# Taking a row out of the search index costs about as much as putting this many in.
_REMOVAL_COST = 50
# Nothing is still being written about a call that ended this long ago.
_UNDER_WAY_SECONDS = 7 * 24 * 3600
# A call can name a conversation that never began: its first attachment failed.
_ALONE = "(conversation IS NULL OR conversation NOT IN (SELECT id FROM conversations))"
_OLD_CONVERSATIONS = "updated < :before AND id IS NOT :conversation"
_OLD = (
    f"(time < :before AND {_ALONE}"
    f" OR conversation IN (SELECT id FROM conversations WHERE {_OLD_CONVERSATIONS}))"
)


@dataclass
class Erasure:
    """What `forget` is to erase: a call, a conversation, all before a time, or else everything."""

    call: str | None = None
    conversation: str | None = None
    before: float | None = None
    # What that comes to, as counted when it was planned.
    calls: int = 0
    conversations: int = 0
    entries: int = 0
    saved: list[str] = field(default_factory=list)
    # The title of the one conversation.
    title: str | None = None

    @property
    def is_everything(self) -> bool:
        return not (self.call or self.conversation) and self.before is None

    @property
    def is_empty(self) -> bool:
        return self.before is not None and not (self.calls or self.conversations or self.entries)

    @property
    def summary(self) -> str:
        """Such as: 3 calls and 1 conversation"""
        calls = counted(self.calls, "call")
        if self.title is not None:
            title = one_line(self.title, 60)
            return f'conversation {self.conversation} ("{title}") and its {calls}'
        conversations = counted(self.conversations, "conversation")
        return f"{calls} and {conversations}" if self.conversations else calls

    @property
    def warning(self) -> str:
        """All that goes, for the user to read first."""
        period = f" from before {when(self.before)}" if self.before is not None else ""
        lines = [f"This erases {self.summary}{period}."]
        if self.call and self.title is not None:
            lines[0] += " The conversation goes whole, since it holds its own copy of that call."
        if self.saved:
            names = ", ".join(one_line(name, 40) for name in self.saved)
            lines.append(f"These saved calls go too: {names}.")
        lines.append("Values that came only from there will no longer get a from: flag.")
        if self.entries:
            entries = "1 entry" if self.entries == 1 else f"{self.entries:,} entries"
            lines.append(
                f"For {entries}, the ledger keeps when and where to, but no longer what went or"
                " who allowed it."
            )
        return "\n".join(lines)

    def condition(self, table: str) -> str:
        """Selects its rows in `calls`, `conversations`, `ledger` or `remembered`."""
        if self.is_everything:
            return "1"
        if table == "conversations":
            return "id = :conversation" if self.before is None else _OLD_CONVERSATIONS
        call = "id" if table == "calls" else "call"
        if self.before is None:
            return f"({call} = :call OR conversation = :conversation)"
        # Together with `before`, the call and the conversation are those to spare.
        return f"{_OLD} AND (:call IS NULL OR {call} IS NOT :call)"


class Removal:
    def __init__(
        self, database: Database, history: History, ledger: Ledger, origins: Origins, facts: Facts
    ) -> None:
        self._database = database
        self._history = history
        self._ledger = ledger
        self._origins = origins
        self._facts = facts

    def plan(self, id: str | None = None, before: float | None = None) -> Erasure:
        """What forgetting a call or conversation, all before a time, or everything would erase."""
        try:
            self._database.used_bytes()
        except DiskFull:
            # On a full disk, even opening the file needs the reserve.
            with self._database.erasing():
                self._database.used_bytes()
        erasure = Erasure(before=before) if id is None else self._find(id)
        self._count(erasure)
        return erasure

    def _find(self, id: str) -> Erasure:
        # The whole id is needed here: a guess from its start could not be undone.
        for call, conversation in self._database.rows(
            "SELECT id, conversation FROM calls WHERE id = ?1"
            " UNION ALL SELECT NULL, id FROM conversations WHERE id = ?1"
            " UNION ALL SELECT NULL, ?1 FROM calls WHERE conversation = ?1"
            " UNION ALL SELECT iif(call = ?1, call, NULL), conversation FROM remembered"
            " WHERE call = ?1 OR conversation = ?1"
            " UNION ALL SELECT iif(call = ?1, call, NULL), conversation FROM ledger"
            " WHERE (call = ?1 OR conversation = ?1) AND what != ?2 LIMIT 1",
            (self._database.text(id), FORGOTTEN),
        ):
            return Erasure(call, conversation)
        raise UsageError(f'No call or conversation has the id "{id}". Give the whole id.')

    def _count(self, erasure: Erasure) -> None:
        erasure.calls = self._select("count(*)", "calls", erasure)[0]
        erasure.conversations = self._select("count(*)", "conversations", erasure)[0]
        erasure.entries = self._select("count(*)", "ledger", erasure, f"what != '{FORGOTTEN}'")[0]
        if erasure.before is None:
            calls = f"SELECT id FROM calls WHERE {erasure.condition('calls')} UNION SELECT :call"
            saved = "1" if erasure.is_everything else f"call IN ({calls})"
            rows = self._database.rows(f"SELECT name FROM named_calls WHERE {saved}", vars(erasure))
            erasure.saved = [name for (name,) in rows]
        if erasure.conversation and erasure.conversations:
            erasure.title = self._select("title", "conversations", erasure)[0]

    def _select(self, column: str, table: str, erasure: Erasure, more: str = "1") -> list[Any]:
        sql = f"SELECT {column} FROM {table} WHERE {erasure.condition(table)} AND {more}"
        with self._database.connection("read") as connection:
            return [value for (value,) in connection.execute(sql, vars(erasure))]

    def forget(self, erasure: Erasure) -> None:
        """Erase it from every page of the file. The ledger keeps when, and where to."""
        database = self._database
        with database.erasing():
            database.erase(partial(_bar, erasure))
            entries = self._select("seq", "ledger", erasure, f"what != '{FORGOTTEN}'")
            self._drop(erasure, entries, forget=True)
            if erasure.is_everything:
                database.erase(self._origins.remove_all)
            else:
                # Their conversations are gone by now, so their own time decides.
                self._each(self._select("seq", "remembered", erasure), self._origins.remove)
            is_gone = database.settle()
        if not is_gone:
            raise StoreError(
                "It is deleted, but another program is reading the store, so the file keeps the"
                " old bytes until that program closes it."
            )

    def needs_pruning(self, megabytes: int) -> bool:
        """Whether the file has grown enough since the last look to be over the limit again."""
        limit, used = megabytes * 1_000_000, self._database.used_bytes()
        if used <= limit:
            return False
        last = self._facts.get("store", "pruned")
        return not last or last["limit"] != limit or not 0 <= used - last["used"] < last["room"]

    def prune(self, megabytes: int, spare: str) -> str:
        """Drop the oldest of what is over the limit, but for the call `spare`. Says what went."""
        database, limit = self._database, megabytes * 1_000_000
        conversation = database.value("SELECT conversation FROM calls WHERE id = ?", (spare,))
        erasure, kept = Erasure(spare, conversation), 0
        sizes = database.rows(_SIZES)
        total = sum(size for _, size in sizes)
        for moment, size in sizes if total > limit else ():
            if kept + size > limit * _HEADROOM:
                erasure.before, total = moment + 1e-6, kept
                break
            kept += size
        if erasure.before is not None:
            self._count(erasure)
            entries = self._select("seq", "ledger", erasure, "content != ''")
            self._drop(erasure, entries, forget=False)
        room = max(limit - total, limit // 10)
        state = {"limit": limit, "used": database.used_bytes(), "room": room}
        self._facts.put("store", "pruned", state)
        if erasure.before is None or not (erasure.calls or erasure.conversations):
            return ""
        erasure.title = None
        return (
            f"The store passed your limit of {megabytes} MB, so it dropped {erasure.summary} from"
            f" before {when(erasure.before)}, and what the ledger held of them. To keep more,"
            " raise max_megabytes under [store]."
        )

    def size_notice(self) -> str:
        """Once for each gigabyte, say how large the store is and how to make it smaller."""
        used = self._database.used_bytes()
        steps = used // NOTICE_BYTES
        if not steps or steps == self._facts.get("store", "noticed"):
            return ""
        self._facts.put("store", "noticed", steps)
        return (
            f"The store has grown to {used / 1e6:,.0f} MB. Nothing is dropped unless you ask. To"
            " erase what is old, run: porthole forget --before DATE"
        )

    def _drop(self, erasure: Erasure, entries: list[int], *, forget: bool) -> None:
        unread = "1" if forget else "seq NOT IN (SELECT call FROM unread)"
        calls = self._select("seq", "calls", erasure, unread)
        self._each(self._select("id", "conversations", erasure), _delete_conversation)
        self._unindex(self._history.index, "calls", calls)
        self._each(calls, self._history.delete)
        self._unindex(self._ledger.index, "ledger", entries)
        self._each(entries, partial(self._ledger.empty, forget=forget))

    def _unindex(self, index: Search, table: str, rows: list[int]) -> None:
        """Take rows out of the search index, or empty it if that is less work or all that fits."""
        sql = f"SELECT (SELECT max(seq) FROM {table}) - min(seq) FROM {table}"
        span = self._database.value(sql)
        if len(rows) * _REMOVAL_COST <= max(span or 0, _REMOVAL_COST**2):
            with suppress(DiskFull):
                self._each(rows, index.remove)
                return
        self._database.erase(index.remove_all)

    def _each(self, keys: Sequence[Any], remove: Callable[[apsw.Connection, Any], None]) -> None:
        """Remove rows in batches, which shrink until the disk has room for them."""
        done, size = 0, _BATCH

        def batch(connection: apsw.Connection) -> None:
            for key in keys[done : done + size]:
                remove(connection, key)

        while done < len(keys):
            try:
                self._database.erase(batch)
                done += size
            except DiskFull:
                if size == 1:
                    raise
                size //= 4


# The bytes of each call, conversation and ledger entry with the time that it counts from.
_SIZES = """
    SELECT ifnull(updated, time), size FROM (
        SELECT time, conversation, octet_length(details) + ifnull(octet_length(result), 0) AS size
            FROM calls LEFT JOIN results ON call = seq
        UNION ALL SELECT time, conversation, octet_length(content) FROM ledger WHERE whole
        UNION ALL SELECT 0, conversation, octet_length(data) FROM conversation_items
    ) LEFT JOIN conversations ON id = conversation ORDER BY 1 DESC
"""


def _bar(erasure: Erasure, connection: apsw.Connection) -> None:
    """Keep what is under way from being stored again, and erase the small things."""
    calls = f"FROM calls WHERE {erasure.condition('calls')}"
    script = (
        f"INSERT OR IGNORE INTO forgotten SELECT id {calls} AND (time > :recent OR seconds IS NULL)"
        f" UNION ALL SELECT id FROM conversations WHERE {erasure.condition('conversations')};"
        "DELETE FROM named_calls WHERE name IN (SELECT value FROM json_each(:names));"
    )
    # Evidence is kept under a resource's URI and keys that may be data. Catalogs name resources.
    if erasure.is_everything:
        script += "DELETE FROM evidence; DELETE FROM catalogs"
    else:
        script += f"DELETE FROM evidence WHERE tool IN (SELECT name {calls})"
    more = {"recent": time.time() - _UNDER_WAY_SECONDS, "names": json.dumps(erasure.saved)}
    connection.execute(script, vars(erasure) | more)


def _delete_conversation(connection: apsw.Connection, id: str) -> None:
    connection.execute("DELETE FROM conversations WHERE id = ?", (id,))
