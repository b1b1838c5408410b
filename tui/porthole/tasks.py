"""Keep background tasks until they end. The event loop itself holds them only weakly."""

import asyncio
from collections.abc import Coroutine
from typing import Any, TypeVar

Outcome = TypeVar("Outcome")


class Tasks(set[asyncio.Task[Any]]):
    def start(self, work: Coroutine[Any, Any, Outcome]) -> asyncio.Task[Outcome]:
        self.add(task := asyncio.create_task(work))
        task.add_done_callback(self.discard)
        return task

    async def stop(self) -> None:
        for task in self:
            task.cancel()
        await asyncio.gather(*self, return_exceptions=True)
