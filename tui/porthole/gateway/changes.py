"""Keep the joint catalog current, and tell the client when it or a resource changes."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import replace
from typing import Any

from mcp.server.session import ServerSession
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler
from mcp.shared import subscriptions as changed
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from porthole.calls.pipeline import Calls
from porthole.events import Event, ResourceUpdated, ServerChanged
from porthole.gate.masks import Masker
from porthole.gateway.addresses import Addresses
from porthole.gateway.catalog import JointCatalog
from porthole.gateway.requests import Request
from porthole.models.calls import Call, Kind
from porthole.models.servers import Status

# The first list waits this long for servers to start. Slower ones join it later.
START_PATIENCE_SECONDS = 10
# A server that has failed is started again after this long, then twice as long, and so on.
RESTART_SECONDS = 2

_ANNOUNCEMENTS: list[tuple[tuple[str, ...], changed.ServerEvent]] = [
    (("tools",), changed.ToolsListChanged()),
    (("prompts",), changed.PromptsListChanged()),
    (("resources", "resourceTemplates"), changed.ResourcesListChanged()),
]


class Changes:
    def __init__(self, calls: Calls, masker: Masker, addresses: Addresses) -> None:
        self._calls = calls
        self._masker, self._addresses = masker, addresses
        self._bus = InMemorySubscriptionBus()
        self.listen = ListenHandler(self._bus)
        # A client of the older era, which hears of changes without asking.
        self._session: ServerSession | None = None
        # A server and its own URI, to the URI that the client knows.
        self._followed: dict[tuple[str, str], str] = {}
        self._offers: JointCatalog | None = None
        self._stale = True
        self._building = asyncio.Lock()
        self._restarts: dict[str, int] = {}
        self._tasks: set[asyncio.Task[Any]] = set()
        self._unsubscribe = calls.events.subscribe(self._notice)

    def tell(self, request: Request) -> None:
        if request.protocol_version not in MODERN_PROTOCOL_VERSIONS:
            self._session = request.session

    def follow(self, call: Call, address: str) -> None:
        if call.kind is Kind.SUBSCRIBE:
            self._followed[call.server, call.name] = address
        else:
            self._followed.pop((call.server, call.name), None)

    async def offers(self) -> JointCatalog:
        async with self._building:
            before = self._offers
            if before is None:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._calls.settled(), START_PATIENCE_SECONDS)
            elif not self._stale:
                return before
            self._stale = False
            catalogs = {
                state.name: replace(state.catalog, resources=[], templates=[])
                if self._calls.config.servers[state.name].to_model == "never"
                else state.catalog
                for state in self._calls.states()
                if state.status in (Status.READY, Status.STARTING)
            }
            now = self._offers = await asyncio.to_thread(
                JointCatalog, catalogs, self._masker.mask, self._addresses
            )
        for keys, event in _ANNOUNCEMENTS:
            if before and any(before.lists[key] != now.lists[key] for key in keys):
                self._spawn(self._announce(event))
        return now

    def close(self) -> None:
        self._unsubscribe()
        for task in self._tasks:
            task.cancel()

    def _notice(self, event: Event) -> None:
        if isinstance(event, ServerChanged):
            self._stale = True
            if self._offers and event.state.status is not Status.STARTING:
                self._spawn(self.offers())
            if event.state.status is Status.FAILED:
                self._spawn(self._restart(event.state.name))
        elif isinstance(event, ResourceUpdated):
            known_as = event.server, self._masker.mask(event.uri)
            if address := self._followed.get(known_as):
                self._spawn(self._announce(changed.ResourceUpdated(address)))

    async def _restart(self, server: str) -> None:
        """The client has no key for this, and the gateway may run for days."""
        tries = self._restarts[server] = self._restarts.get(server, 0) + 1
        await asyncio.sleep(RESTART_SECONDS * 2 ** min(tries - 1, 8))
        self._calls.connection(server).start()

    async def _announce(self, event: changed.ServerEvent) -> None:
        await self._bus.publish(event)
        if self._session:
            await self._session.send_notification(changed.event_to_notification(event, {}))

    def _spawn(self, work: Coroutine[Any, Any, Any]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
