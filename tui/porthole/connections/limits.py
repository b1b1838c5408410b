"""How much a server may send and how long it may take. docs/authors.md lists the limits."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TypeVar

T = TypeVar("T")

MESSAGE_BYTES = 128 * 2**20
NESTING = 200
# Messages that answer no request: this many at once, and then this many a second.
NOTIFICATION_BURST = 200_000
NOTIFICATIONS_PER_SECOND = 5_000
OPEN_QUESTIONS = 16
QUESTION_ROUNDS = 10
PAGES = 10_000
LISTED_ITEMS = 100_000

TOO_LARGE = f"sent a message over the limit of {MESSAGE_BYTES // 2**20} MiB"
TOO_DEEP = f"is nested deeper than the limit of {NESTING} levels"
TOO_MANY = (
    f"sent more notifications than the limit of {NOTIFICATION_BURST:,} at once "
    f"and {NOTIFICATIONS_PER_SECOND:,} a second after that"
)


class Allowance:
    """A token bucket."""

    def __init__(self, burst: int, per_second: int) -> None:
        self._burst, self._per_second = burst, per_second
        self._left = float(burst)
        self._counted = time.monotonic()

    def take(self) -> bool:
        now = time.monotonic()
        self._left = min(self._burst, self._left + (now - self._counted) * self._per_second)
        self._counted = now
        if self._left < 1:
            return False
        self._left -= 1
        return True


class Timer:
    def __init__(self, timeout: asyncio.Timeout, seconds: float) -> None:
        self.seconds = self._left = seconds
        self._timeout = timeout

    def rewind(self) -> None:
        """Start the count again."""
        self._left = self.seconds
        if self._timeout.when() is not None:
            self.run()

    def run(self) -> None:
        if not self._timeout.expired():
            self._timeout.reschedule(asyncio.get_running_loop().time() + self._left)

    def hold(self) -> None:
        if (deadline := self._timeout.when()) is not None and not self._timeout.expired():
            self._left = deadline - asyncio.get_running_loop().time()
            self._timeout.reschedule(None)


class Timers:
    """A server's time limits, which stand still while a person answers one of its questions."""

    def __init__(self) -> None:
        self._timers: set[Timer] = set()
        self._waits = 0

    @asynccontextmanager
    async def limit(self, seconds: float, failure: Callable[[], Exception]) -> AsyncIterator[Timer]:
        """Like `asyncio.timeout`, with an error of the caller's."""
        try:
            async with asyncio.timeout(None) as timeout:
                self._timers.add(timer := Timer(timeout, seconds))
                if not self._waits:
                    timer.run()
                try:
                    yield timer
                finally:
                    self.lift(timer)
        except TimeoutError as error:
            raise failure() if timeout.expired() else error from None

    def lift(self, timer: Timer) -> None:
        """Let the rest of the timer's block take as long as it likes."""
        self._timers.discard(timer)
        timer.hold()

    async def held(self, work: Awaitable[T]) -> T:
        """Every timer stops during the work, since a server may do one thing at a time."""
        self._waits += 1
        for timer in self._timers:
            timer.hold()
        try:
            return await work
        finally:
            self._waits -= 1
            for timer in () if self._waits else self._timers:
                timer.run()
