"""What the gate remembers, kept in the store so that every process shares it."""

import json
import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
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

# A look-up first indexes the queued results up to this size, and searches larger ones in place.
_SMALL_BYTES = 1 << 16
# Indexing between calls goes in steps of about this length, or of this many results.
_STEP_SECONDS, _STEP_RESULTS = 0.02, 10
# Tokens are sorted and written this many at once, since a few cost a page of the file each.
_BATCH = 500_000


class StoredMemory:
    """`private` names the servers that are private now. Their earlier results count too.

    `start_indexer` gets the store's path whenever a large result waits to be indexed.
    """

    def __init__(
        self,
        store: Store,
        private: Callable[[], Collection[str]] = tuple,
        start_indexer: Callable[[Path], None] = lambda store: None,
    ) -> None:
        self._store, self._private, self._start_indexer = store, private, start_indexer
        progress.listener = self._tell
        self._lock = threading.Lock()
        # The large results in the queue that this process has searched, by their row.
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
        """Index a little more of what is waiting, private results first. False if nothing is."""
        with self._lock:
            self._store.origins.make_private(self._private())
            self._index(queue := self._store.origins.unread(_STEP_RESULTS, _SMALL_BYTES))
        indexes = (self._store.ledger.index, self._store.history.index)
        return bool(queue) or any(index.index_some(_STEP_SECONDS) for index in indexes)

    def index_all(self) -> None:
        """Index every private result, however long that takes."""
        with self._lock:
            while queue := self._queue():
                self._index(queue)

    def upkeep(self, megabytes: int | None, spare: str) -> str:
        """Keep the store under the user's limit, but for the call `spare`. Returns any notice."""
        removal = self._store.removal
        self._store.database.keep_reserve()
        if self._store.origins.queued_bytes(spare) > _SMALL_BYTES:
            self._start_indexer(self._store.path)
        if megabytes is None:
            return removal.size_notice()
        if not removal.needs_pruning(megabytes):
            return ""
        # What `from:` needs of a result must be in the index before the result goes.
        self.index_all()
        return removal.prune(megabytes, spare)

    def _in_unread(self, tokens: Collection[str]) -> dict[str, list[Origin]]:
        found: dict[str, list[Origin]] = {}
        with self._lock:
            queue, meter = self._queue(), progress.Meter()
            self._index([it for it in queue if it.bytes <= _SMALL_BYTES])
            large = [it for it in queue if it.bytes > _SMALL_BYTES]
            self._readings = {
                it.seq: self._readings[it.seq] for it in large if it.seq in self._readings
            }
            for number, unread in enumerate(large if large and _could_be_private(tokens) else ()):
                meter.work = f"Checking earlier private results, {number + 1} of {len(large)}"
                meter.reach(0, 1)
                reading = self._readings[unread.seq] = self._open(unread)
                for token in reading.find(tokens, unread.windows_read, meter):
                    found.setdefault(token, []).append(Origin(unread.server, unread.tool))
        if large:
            self._start_indexer(self._store.path)
        return found

    def _tell(self, text: str) -> None:
        if self._store.database.on_wait:
            self._store.database.on_wait(text)

    def _queue(self) -> list[Unread]:
        self._store.origins.make_private(self._private())
        return self._store.origins.unread()

    def _open(self, unread: Unread) -> "Reading":
        from porthole.gate.provenance import Reading

        return self._readings.get(unread.seq) or Reading(self._store.origins.text(unread))

    def _index(self, queue: list[Unread]) -> None:
        meter = progress.Meter()
        for number, unread in enumerate(queue, 1):
            meter.work = f"Remembering private results, {number:,} of {len(queue):,}"
            reading, tokens, done = self._open(unread), set[str](), unread.windows_read
            while True:
                start, done = done, min(done + 1, len(reading))
                tokens |= reading.tokens(start, done)
                meter.reach(done, len(reading))
                if (is_last := done == len(reading)) or len(tokens) > _BATCH:
                    if not self._store.origins.add(unread, tokens, done, last=is_last):
                        break
                    tokens.clear()


def _could_be_private(tokens: Collection[str]) -> bool:
    from porthole.gate.provenance import could_be_remembered

    return any(map(could_be_remembered, tokens))
