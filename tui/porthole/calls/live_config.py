"""The configuration of a running workspace, which a saved restriction tightens at once."""

import asyncio

from porthole.config.layers import take_up_restrictions, was_saved
from porthole.config.settings import Config
from porthole.events import Events, RestrictionsChanged


class LiveConfig:
    def __init__(self, config: Config, events: Events) -> None:
        # A reload replaces it, so read it anew for each use.
        self.current = config
        self._events = events
        self._refreshing = asyncio.Lock()

    async def refresh(self) -> None:
        """Take up restrictions that have been saved since. Raises Stopped for a broken file."""
        async with self._refreshing:
            if was_saved(self.current):
                from porthole.gate.gate import check_config

                if await asyncio.to_thread(take_up_restrictions, self.current, check_config):
                    self._events.emit(RestrictionsChanged())
