"""What the gate remembers, kept in the store so that every process shares it."""

import json
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from math import inf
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

# A look-up first indexes the unread results up to this size, and searches larger ones in place.
_SMALL_BYTES = 1 << 16
# Indexing in the background goes in steps of this length, and of at most this many results.
_STEP_SECONDS, _STEP_RESULTS = 0.02, 50
# Tokens are written this many at once, since a few cost a page of the file each.
_BATCH = 100_000


@dataclass
class _Opened:
    """A result, and the tokens of those of its windows that are read but not yet written."""

    reading: "Reading"
    windows: range = range(0)
    tokens: set[str] = field(default_factory=set)


class StoredMemory:
    """`private` names the servers that are private now. Their earlier results count too."""

    def __init__(self, store: Store, private: Callable[[], Collection[str]] = tuple) -> None:
        self._store = store
        progress.listener = self._tell
        self._private = private
        self._lock = threading.Lock()
        # The unread results that this process has opened, by their row.
        self._opened: dict[int, _Opened] = {}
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
            self._index_for(_STEP_SECONDS, queue := self._queue(_STEP_RESULTS), goes_on=True)
        indexes = (self._store.ledger.index, self._store.history.index)
        return bool(queue) or any(index.index_some(_STEP_SECONDS) for index in indexes)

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
            self._index_for(inf, self._queue())
        return removal.prune(megabytes, spare)

    def _in_unread(self, tokens: Collection[str]) -> dict[str, list[Origin]]:
        found: dict[str, list[Origin]] = {}
        with self._lock:
            queue, meter = self._queue(), progress.Meter("Checking earlier private results")
            self._index_for(inf, [it for it in queue if it.bytes <= _SMALL_BYTES], meter)
            large, began = [it for it in queue if it.bytes > _SMALL_BYTES], time.monotonic()
            for unread in large:
                reading = self._open(unread).reading
                for token in reading.find(tokens, unread.windows_read, meter):
                    found.setdefault(token, []).append(Origin(unread.server, unread.tool))
            # So that commands alone get them indexed in the end.
            seconds = max((time.monotonic() - began) / 4, _STEP_SECONDS)
            self._index_for(seconds, sorted(large, key=lambda it: it.bytes), meter)
        return found

    def _tell(self, text: str) -> None:
        if self._store.database.on_wait:
            self._store.database.on_wait(text)

    def _queue(self, limit: int = -1) -> list[Unread]:
        self._store.origins.make_private(self._private())
        queue = self._store.origins.unread(limit)
        self._opened = {it.seq: self._opened[it.seq] for it in queue if it.seq in self._opened}
        return queue

    def _open(self, unread: Unread) -> _Opened:
        from porthole.gate.provenance import Reading

        if unread.seq not in self._opened:
            self._opened[unread.seq] = _Opened(Reading(self._store.origins.text(unread)))
        return self._opened[unread.seq]

    def _index_for(
        self,
        seconds: float,
        queue: list[Unread],
        meter: progress.Meter | None = None,
        *,
        goes_on: bool = False,
    ) -> None:
        """Index these results for so long. If the work `goes_on`, a batch may stay unwritten."""
        deadline = time.monotonic() + seconds
        for unread in queue:
            opened, is_queued = self._open(unread), True
            while is_queued:
                start = unread.windows_read
                if opened.windows.start != start:
                    # The batch is written, by this process or another.
                    opened.windows, opened.tokens = range(start, start), set()
                done = opened.windows.stop
                opened.windows = range(start, end := min(done + 1, len(opened.reading)))
                opened.tokens |= opened.reading.tokens(done, end)
                is_last, is_late = end == len(opened.reading), time.monotonic() > deadline
                if is_last or len(opened.tokens) > _BATCH or (is_late and not goes_on):
                    is_queued = self._store.origins.add(unread, opened.tokens, end, last=is_last)
                if not is_queued:
                    del self._opened[unread.seq]
                if meter:
                    meter.add(1, "parts read")
                if is_late:
                    return
