"""Runs the user's code away from the protocol, so that a function that blocks stops nothing.

Calls run one at a time on the main thread. While one runs for more than 2 seconds, later ones get
threads of their own. Async functions share an event loop, and get loops of their own while one
blocks it. A cancelled plain function runs on, and its result is dropped. All share one process, so
a crash in C code ends the server.
"""

import asyncio
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from functools import cached_property
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

PATIENCE_SECONDS = 2

T = TypeVar("T")


class Runner:
    """Gives calls to the main thread, one at a time, as a script would make them.

    That is the thread that imported the modules, which their SQLite connections and signal
    handlers require. Only while one call outlasts our patience do others get threads of their own.
    """

    def __init__(self) -> None:
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._on_main: asyncio.Future[Any] | None = None
        self._patience_ends = 0.0

    def work(self) -> None:
        """Run calls in this thread until `stop`."""
        while job := self._jobs.get():
            job()

    def stop(self) -> None:
        self._jobs.put(None)

    async def call(self, function: Callable[[], T]) -> T:
        """Run a function that never raises."""
        outcome: Future[T] = Future()
        waiter = asyncio.wrap_future(outcome)

        def job() -> None:
            outcome.set_result(function())

        if await self._main_is_free():
            self._on_main, self._patience_ends = waiter, time.monotonic() + PATIENCE_SECONDS
            self._jobs.put(job)
        else:
            Thread(target=job, daemon=True).start()
        # A thread cannot be cancelled: it stays busy until the function returns.
        return await asyncio.shield(waiter)

    async def _main_is_free(self) -> bool:
        while self._on_main and not self._on_main.done():
            if (left := self._patience_ends - time.monotonic()) <= 0:
                return False
            await asyncio.wait([self._on_main], timeout=left)
        return True

    async def finish(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Run a coroutine on the loop that the user's async functions share.

        While one of them blocks that loop, the others get a loop for the length of their call.
        """
        try:
            await asyncio.wait_for(_run_on(self._loop, asyncio.sleep(0)), PATIENCE_SECONDS)
        except TimeoutError:
            spare = _start_loop()
            try:
                return await _run_on(spare, coroutine)
            finally:
                spare.call_soon_threadsafe(spare.stop)
        return await _run_on(self._loop, coroutine)

    @cached_property
    def _loop(self) -> asyncio.AbstractEventLoop:
        return _start_loop()


async def _run_on(loop: asyncio.AbstractEventLoop, coroutine: Coroutine[Any, Any, T]) -> T:
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(coroutine, loop))


def _start_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()

    def run() -> None:
        while not loop.is_closed():
            # sys.exit() in any task unwinds the whole loop, which other calls still need.
            with suppress(SystemExit, KeyboardInterrupt):
                loop.run_forever()
                loop.close()

    Thread(target=run, daemon=True).start()
    return loop
