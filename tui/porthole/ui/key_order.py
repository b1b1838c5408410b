"""Keep keys in order when they come faster than the screen acts on them.

Textual hands each key to whatever has the focus on arrival. A letter typed just after Tab or Enter
would reach the widget that the user has left, so here it waits until that key has had its effect.
"""

import asyncio
from collections import deque
from contextlib import suppress

from textual import events
from textual.app import App
from textual.dom import DOMNode

# A handler that is stuck must not take the keyboard with it.
PATIENCE = 5.0


class OrderedKeysApp(App[None]):
    def __init__(self) -> None:
        super().__init__()
        self._typed: deque[events.Key | events.Paste] = deque()
        self._settling: asyncio.Task[None] | None = None

    @property
    def keys_pending(self) -> bool:
        return self._settling is not None

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key | events.Paste) and not event.is_forwarded:
            if isinstance(event, events.Key) and event.key.startswith("alt+"):
                # It comes with its letter, which a text box would type.
                event.character = None
            self._typed.append(event)
            if self._settling is None:
                await self._hand_on()
        else:
            await super().on_event(event)

    async def _hand_on(self) -> None:
        self._settling = None
        while self._typed and self._settling is None:
            event, target = self._typed.popleft(), self.focused or self.screen
            is_text = isinstance(event, events.Paste) or (
                event.is_printable and target.check_consume_key(event.key, event.character)
            )
            path = target.ancestors_with_self
            await super().on_event(event)
            if not is_text:
                self._settling = asyncio.create_task(self._settle(path))

    async def _settle(self, path: list[DOMNode]) -> None:
        """Wait until every widget that the key could reach has emptied its queue."""
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE):
                # Three rounds: for the key, for the message that it posts, and for the reaction.
                for node in path * 3:
                    await _caught_up(node)
                for node in (*self.screen_stack[-1:], self):
                    await _caught_up(node)
        self.call_later(self._hand_on)


async def _caught_up(node: DOMNode) -> None:
    reached = asyncio.Event()
    if node.call_later(reached.set):
        while node.is_running and not reached.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(reached.wait(), 0.05)
