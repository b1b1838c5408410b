"""Tell the user how far some long work has got."""

import time
from collections import Counter
from collections.abc import Callable

_FIRST_SECONDS = 1
_THEN_SECONDS = 5

# It is called from the thread that works.
listener: Callable[[str], None] | None = None


def tell(text: str) -> None:
    if listener:
        listener(text)


class Meter:
    """Counts the steps of some work. It is silent unless that takes over a second."""

    def __init__(self, work: str) -> None:
        self._work = work
        self._counts: Counter[str] = Counter()
        self._next = time.monotonic() + _FIRST_SECONDS

    def add(self, count: int, what: str) -> None:
        self._counts[what] += count
        if time.monotonic() > self._next:
            self._next = time.monotonic() + _THEN_SECONDS
            tell(f"{self._work}: {self._counts[what]:,} {what}.")
