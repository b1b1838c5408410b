"""What the gate remembers, kept in the store so that every process shares it."""

import json
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import TYPE_CHECKING

from porthole.errors import UsageError
from porthole.gate import progress
from porthole.models.calls import Call
from porthole.models.plain import Json, leaves
from porthole.models.verdicts import Origin
from porthole.store.origins import Unread
from porthole.store.store import Store

if TYPE_CHECKING:
    from porthole.gate.provenance import Reading

# A look-up searches this many of the largest unread results in place, and first indexes the others.
_SEARCHED_IN_PLACE = 2
# It also indexes for this long, so that commands alone get a large result indexed in the end.
_INDEX_SECONDS = 0.02


class StoredMemory:
    """`private` names the servers that are private now. Their earlier results count too."""

    def __init__(self, store: Store, private: Callable[[], Collection[str]] = tuple) -> None:
        self._store = store
        progress.listener = store.database.on_wait
        self._private = private
        self._lock = threading.Lock()
        # The unread results that this process has opened, by their row.
        self._readings: dict[int, Reading] = {}
        # Tokens of private results that were shown but could not be stored.
        self._unstored: dict[str, list[Origin]] = {}

    def origins(self, tokens: Collection[str]) -> dict[str, list[Origin]]:
        """For each token that a private result held, every server and tool that it came from."""
        found = self._in_unread(tokens)
        unstored = {token: self._unstored[token] for token in self._unstored.keys() & tokens}
        # The index comes last: a result that leaves the queue meanwhile is in it by then.
        for more in (unstored, self._store.origins.of(tokens)):
            for token, origins in more.items():
                found[token] = list(dict.fromkeys([*origins, *found.get(token, ())]))
        return found

    def evidence(self, identity: str, tool: str) -> dict[str, list[str]]:
        return self._store.servers.evidence(identity, tool)

    def text_of(self, calls: Collection[str]) -> str:
        """All that these calls' results hold, in lower case."""
        texts = []
        for id in sorted(calls):
            with suppress(UsageError):
                result = self._store.history.get(id).result_or_error
                texts += [f"{parts[-1]}\n{leaf}" for parts, leaf in leaves(result)]
        return "\n".join(texts).casefold()

    def remember(self, server: str, tool: str, values: Json) -> None:
        """Remember private values that are in no call, such as those in a tool's schema."""
        from hashlib import sha256

        key = sha256(json.dumps([server, tool, values]).encode()).hexdigest()
        if not self._store.origins.has(key):
            from porthole.gate.provenance import tokens_of

            tokens = tokens_of(self._store.database.clean(values))
            self._store.origins.add_loose(key, Origin(server, tool), tokens)

    def keep_unstored(self, call: Call) -> None:
        """Remember, for this process only, a private result that the store could not take."""
        from porthole.gate.provenance import tokens_of

        for token in tokens_of(
            [call.result, "" if call.seconds is None else call.error, call.stderr]
        ):
            self._unstored.setdefault(token, []).append(call.origin)

    def read_next(self) -> bool:
        """Index a little more of the private results that are queued. False if there are none."""
        with self._lock:
            for unread in (queue := self._queue())[:1]:
                self._index(unread, time.monotonic() + _INDEX_SECONDS)
            return bool(queue)

    def upkeep(self, megabytes: int | None, spare: str) -> str:
        """Keep the store under the user's limit, but for the call `spare`. Returns any notice."""
        removal = self._store.removal
        self._store.database.keep_reserve()
        if megabytes is None:
            return removal.size_notice()
        if not removal.needs_pruning(megabytes):
            return ""
        # What `from:` needs of a result must be in the index before the result goes.
        with self._lock:
            for unread in self._queue():
                self._index(unread, float("inf"))
        return removal.prune(megabytes, spare)

    def _in_unread(self, tokens: Collection[str]) -> dict[str, list[Origin]]:
        found: dict[str, list[Origin]] = {}
        with self._lock:
            queue = self._queue()
            backlog = queue[:-_SEARCHED_IN_PLACE]
            for unread in self._store.database.slowly(backlog, "Reading earlier private results."):
                self._index(unread, float("inf"))
            deadline = time.monotonic() + _INDEX_SECONDS
            for unread in queue[-_SEARCHED_IN_PLACE:]:
                if not self._index(unread, deadline):
                    for token in self._reading(unread).find(tokens, unread.windows_read):
                        found.setdefault(token, []).append(Origin(unread.server, unread.tool))
        return found

    def _queue(self) -> list[Unread]:
        self._store.origins.make_private(self._private())
        queue = self._store.origins.unread()
        for seq in self._readings.keys() - {unread.seq for unread in queue}:
            del self._readings[seq]
        return queue

    def _reading(self, unread: Unread) -> "Reading":
        from porthole.gate.provenance import Reading

        if unread.seq not in self._readings:
            self._readings[unread.seq] = Reading(self._store.origins.text(unread))
        return self._readings[unread.seq]

    def _index(self, unread: Unread, deadline: float) -> bool:
        """Index a result window by window, until the deadline. True once it has left the queue."""
        origins = self._store.origins
        while time.monotonic() < deadline:
            reading, start = self._reading(unread), unread.windows_read
            end = min(start + 1, len(reading))
            if not origins.add(unread, reading.tokens(start, end), last=end == len(reading)):
                break
        else:
            return False
        del self._readings[unread.seq]
        return True
