"""The history and the ledger, as the front ends use them. These block, so call them in a thread."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass

from porthole.config.files import state_folder
from porthole.config.settings import ServerConfig
from porthole.models.calls import Call, CallSummary, ConversationSummary
from porthole.models.ledger import (
    ALL_TIME,
    GAPS,
    Destination,
    LedgerEntry,
    Period,
    Total,
    by_destination,
)
from porthole.models.plain import JsonObject
from porthole.models.servers import Catalog
from porthole.secrets import Secrets
from porthole.store.removal import Erasure
from porthole.store.store import FILE_NAME, Store


@dataclass
class Comparison:
    """How two calls differ, one line for each difference."""

    arguments: list[str]
    # For a call that got no result, its state and error stand in.
    results: list[str]


class Records:
    def __init__(self, store: Store) -> None:
        self._store = store

    def call(self, id: str, with_result: bool = True) -> Call:
        """The call with that id, or with an id that starts so."""
        return self._store.history.get(id, with_result)

    def calls(self, text: str = "", limit: int = 200, offset: int = 0) -> list[CallSummary]:
        """The calls that hold every word of the text, newest first."""
        return self._store.history.search(text, limit, offset)

    def last_arguments(self, server: str, name: str) -> JsonObject | None:
        """What the user last sent to that tool or prompt by hand."""
        return self._store.history.last_arguments(server, name)

    def recent_resources(self, server: str) -> list[str]:
        """The URIs that the user last read from that server by hand, newest first."""
        return self._store.history.recent_resources(server)

    def keep_json(self, call: Call) -> None:
        """Before a call whose result is to be printed as JSON, so that it is encoded once."""
        self._store.history.keep_json(call)

    def result_json(self, call: Call) -> str | None:
        """A result that was just stored, as strict JSON that need not be encoded again."""
        return self._store.history.result_json(call)

    def saved(self) -> dict[str, Call]:
        return self._store.history.named()

    def save(self, name: str, call: Call) -> None:
        self._store.history.name_call(name, call)

    def unsave(self, name: str) -> None:
        self._store.history.unname(name)

    def compare(self, old: Call, new: Call) -> Comparison:
        from porthole.results.differences import differences

        given = differences({"arguments": old.arguments}, {"arguments": new.arguments})
        arguments = [line.removeprefix("arguments.") for line in given]
        return Comparison(arguments, differences(_answer(old), _answer(new)))

    def entries(
        self, text: str = "", period: Period = ALL_TIME, *, contents: bool = True
    ) -> Iterator[LedgerEntry]:
        """The ledger's entries that hold every word of the text, newest first."""
        entries = self._store.ledger.stream(text, contents=contents)
        return (entry for entry in entries if period.since <= entry.time < period.before)

    def entry(self, id: str) -> LedgerEntry:
        return self._store.ledger.get(id)

    def destinations(self, text: str = "", period: Period = ALL_TIME) -> list[Destination]:
        """Those entries summed up, without any that hold the words only in different rows."""
        entries = self.entries(text, period, contents=False)
        return by_destination(entry for entry in entries if not entry.apart)

    def totals(self, period: Period = ALL_TIME) -> list[Total]:
        return self._store.ledger.totals(period)

    def unsearched(self, period: Period = ALL_TIME) -> str:
        """What a search of the ledger cannot vouch for, or "" if it covers all that was sent."""
        if not (gaps := self._store.ledger.gaps(period)):
            return ""
        entries = "1 entry" if (count := sum(gaps.values())) == 1 else f"{count:,} entries"
        reasons = "; ".join(
            f"{words} ({gaps[gap]:,})" for gap, words in GAPS.items() if gap in gaps
        )
        return f"A search cannot vouch for {entries}: {reasons}."

    def exact_request(self, entry: LedgerEntry) -> str:
        """The whole request to the model behind an entry, which holds only what was new in it."""
        from porthole.agent.journal import exact_request

        return exact_request(self._store, entry.conversation or "", entry.id).decode()

    def conversations(self, limit: int = 200) -> list[ConversationSummary]:
        return self._store.conversations.summaries(limit)

    def plan_forget(self, id: str | None = None, before: float | None = None) -> Erasure:
        """What forgetting a call or conversation, all before a time, or everything would erase."""
        return self._store.removal.plan(id, before)

    def forget(self, erasure: Erasure) -> None:
        self._store.removal.forget(erasure)
        if erasure.is_everything:
            from porthole.gate.value_index import delete_indexes

            delete_indexes()

    def check(self) -> str:
        """Try the store out, and say where it is and how large. Raises StoreError."""
        self._store.check()
        return f"{self._store.path} ({self._store.path.stat().st_size / 1e6:,.1f} MB)"

    def idle(self) -> AbstractContextManager[None]:
        """Keep this process out of the store, so that suspending it holds up no other."""
        return self._store.database.idle()


def saved_names() -> list[str]:
    """For shell completion, which has no workspace."""
    with closing(Store(state_folder() / FILE_NAME, Secrets())) as store:
        return list(store.history.named())


def stored_catalog(server: ServerConfig) -> Catalog | None:
    """For shell completion, which has no workspace."""
    with closing(Store(state_folder() / FILE_NAME, Secrets())) as store:
        return store.servers.catalog(server)


def _answer(call: Call) -> JsonObject:
    from porthole.results.comparable import comparable

    return ({"state": call.state} if call.result is None else {}) | comparable(call)
