"""Tell the user how far some long work has got."""

import time
from collections import Counter
from collections.abc import Callable

_FIRST_SECONDS = 1
_THEN_SECONDS = 3

# It is called from the thread that works.
listener: Callable[[str], None] | None = None


def tell(text: str) -> None:
    if listener:
        listener(text)


class Meter:
    """Counts the steps of some work. It is silent unless that takes over a second."""

    def __init__(self, work: str = "") -> None:
        self.work = work
        self._counts: Counter[str] = Counter()
        self._next = time.monotonic() + _FIRST_SECONDS

    def add(self, count: int, what: str) -> None:
        self._counts[what] += count
        self._tell(f"{self._counts[what]:,} {what}")

    def reach(self, done: int, total: int) -> None:
        self._tell(f"{done / (total or 1):.0%}")

    def _tell(self, state: str) -> None:
        if time.monotonic() > self._next:
            self._next = time.monotonic() + _THEN_SECONDS
            tell(f"{self.work}: {state} so far.")
