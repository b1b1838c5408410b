"""A server's time limits, which stand still while a person answers one of its questions."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager


class Timer:
    def __init__(self, timeout: asyncio.Timeout, seconds: float) -> None:
        self.seconds = self._left = seconds
        self.expired = timeout.expired
        self._timeout = timeout

    def rewind(self) -> None:
        """Start the count again."""
        self._left = self.seconds
        if self._timeout.when() is not None:
            self.run()

    def run(self) -> None:
        if not self.expired():
            self._timeout.reschedule(asyncio.get_running_loop().time() + self._left)

    def hold(self) -> None:
        if (deadline := self._timeout.when()) is not None and not self.expired():
            self._left = deadline - asyncio.get_running_loop().time()
            self._timeout.reschedule(None)


class Timers:
    def __init__(self) -> None:
        self._timers: set[Timer] = set()
        self._waits = 0

    @asynccontextmanager
    async def limit(self, seconds: float) -> AsyncIterator[Timer]:
        """Like `asyncio.timeout`."""
        async with asyncio.timeout(None) as timeout:
            self._timers.add(timer := Timer(timeout, seconds))
            if not self._waits:
                timer.run()
            try:
                yield timer
            finally:
                self.lift(timer)

    def lift(self, timer: Timer) -> None:
        """Let the rest of the timer's block take as long as it likes."""
        self._timers.discard(timer)
        timer.hold()

    @contextmanager
    def held(self) -> Iterator[None]:
        """Every timer stops during the block, since a server may do one thing at a time."""
        self._waits += 1
        for timer in self._timers:
            timer.hold()
        try:
            yield
        finally:
            self._waits -= 1
            for timer in () if self._waits else self._timers:
                timer.run()
