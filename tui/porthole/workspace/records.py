"""The history and the ledger, as the front ends use them. These block, so call them in a thread."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

from porthole.config.files import state_folder
from porthole.config.settings import ServerConfig
from porthole.models.calls import Call
from porthole.models.ledger import ALL_TIME, Destination, Gap, LedgerEntry, Period, by_destination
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
    """The parts of the store that a front end may use, and what is worked out from them."""

    def __init__(self, store: Store) -> None:
        self._store, history = store, store.history
        self.call, self.calls = history.get, history.search
        self.last_arguments = history.last_arguments
        self.recent_resources = history.recent_resources
        self.keep_json, self.result_json = history.keep_json, history.result_json
        self.saved, self.save, self.unsave = history.named, history.name_call, history.unname
        self.entry, self.totals = store.ledger.get, store.ledger.totals
        self.conversations = store.conversations.summaries
        self.plan_forget = store.removal.plan
        self.idle = store.database.idle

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

    def destinations(self, text: str = "", period: Period = ALL_TIME) -> list[Destination]:
        """Those entries summed up, without any that hold the words only in different rows."""
        entries = self.entries(text, period, contents=False)
        return by_destination(entry for entry in entries if not entry.apart)

    def unsearched(self, period: Period = ALL_TIME) -> str:
        """What a search of the ledger cannot vouch for, or "" if it covers all that was sent."""
        if not (gaps := self._store.ledger.gaps(period)):
            return ""
        entries = "1 entry" if (count := sum(gaps.values())) == 1 else f"{count:,} entries"
        reasons = [f"{gap} ({gaps[gap]:,})" for gap in Gap if gap in gaps]
        return f"A search cannot vouch for {entries}: {'; '.join(reasons)}."

    def exact_request(self, entry: LedgerEntry) -> str:
        """The whole request to the model behind an entry, which holds only what was new in it."""
        from porthole.agent.journal import exact_request

        return exact_request(self._store, entry.conversation or "", entry.id).decode()

    def forget(self, erasure: Erasure) -> None:
        self._store.removal.forget(erasure)
        if erasure.is_everything:
            from porthole.gate.value_index import delete_indexes

            delete_indexes()

    def check(self) -> str:
        """Try the store out, and say where it is and how large. Raises StoreError."""
        self._store.check()
        return f"{self._store.path} ({self._store.path.stat().st_size / 1e6:,.1f} MB)"


def saved_names() -> list[str]:
    """For shell completion, which has no workspace."""
    with closing(Store(state_folder() / FILE_NAME, Secrets())) as store:
        return list(store.history.named())


def stored_catalog(server: ServerConfig) -> Catalog | None:
    """For shell completion, which has no workspace."""
    with closing(Store(state_folder() / FILE_NAME, Secrets())) as store:
        return store.servers.catalog(server)


def _answer(call: Call) -> JsonObject:
    from porthole.results.differences import comparable

    return ({"state": call.state} if call.result is None else {}) | comparable(call)
