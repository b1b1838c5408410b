"""Keep the joint catalog current, and tell the client when it or a resource changes."""

import asyncio
from contextlib import suppress

from mcp.server.session import ServerSession
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler
from mcp.shared import subscriptions as changed

from porthole.errors import PortholeError
from porthole.events import Event, ResourceUpdated, RestrictionsChanged, ServerChanged
from porthole.gateway.catalog import JointCatalog
from porthole.gateway.relay import Relay
from porthole.models.calls import Actor, Call, Kind
from porthole.models.servers import Status
from porthole.tasks import Tasks
from porthole.workspace.workspace import Workspace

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
    def __init__(self, workspace: Workspace, relay: Relay) -> None:
        self._workspace, self._servers, self._relay = workspace, workspace.servers, relay
        self._bus = InMemorySubscriptionBus()
        self.listen = ListenHandler(self._bus)
        # A client of the older era, which hears of changes without asking.
        self.session: ServerSession | None = None
        # A server and its own URI, to the URI that the client knows.
        self.followed: dict[tuple[str, str], str] = {}
        # Those of them that a restart of their server has ended.
        self._lapsed: set[tuple[str, str]] = set()
        self._catalog: JointCatalog | None = None
        self._stale = True
        self._building = asyncio.Lock()
        self._restarts: dict[str, int] = {}
        self._tasks = Tasks()
        self._unsubscribe = workspace.events.subscribe(self._on_event)

    async def fresh_catalog(self) -> JointCatalog:
        """The catalog to give the client: with no expired list, under the restrictions of now."""
        running = [state.name for state in self._servers.states() if state.status is Status.READY]
        await self._servers.settled(running)
        self._stale = True
        return await self.catalog()

    def rebuild(self) -> None:
        """Tell the client if what it may see of the catalogs is different now."""

        async def build() -> None:
            # The client hears of a broken configuration at its next request.
            with suppress(PortholeError):
                await self.catalog()

        self._stale = True
        if self._catalog:
            self._tasks.start(build())

    async def close(self) -> None:
        self._unsubscribe()
        await self._tasks.stop()

    async def catalog(self) -> JointCatalog:
        """The catalog to find a name in. It is built again only after a change."""
        releases, relay = self._workspace.releases, self._relay
        async with self._building:
            before = self._catalog
            if before is None:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._servers.settled(), START_PATIENCE_SECONDS)
            elif not self._stale:
                return before
            await releases.refresh(relay.caller)
            self._stale = False
            try:
                catalogs = {
                    state.name: await releases.catalog(state.name, relay.caller)
                    for state in self._servers.states()
                    if state.status is Status.STARTING or state in self._servers.offered()
                }
                now = await asyncio.to_thread(JointCatalog, catalogs, relay.mask, relay.addresses)
            except BaseException:
                self._stale = True
                raise
            self._catalog = now
        for keys, event in _ANNOUNCEMENTS:
            if before and any(before.lists[key] != now.lists[key] for key in keys):
                self._tasks.start(self._announce(event))
        return now

    def _on_event(self, event: Event) -> None:
        if isinstance(event, RestrictionsChanged):
            self.rebuild()
        elif isinstance(event, ServerChanged):
            self._server_changed(event.state.name, event.state.status)
        elif isinstance(event, ResourceUpdated):
            self._tasks.start(self._updated(event.server, event.uri))

    def _server_changed(self, server: str, status: Status) -> None:
        followed = {key for key in self.followed if key[0] == server}
        if status is Status.STARTING:
            self._lapsed |= followed
            return
        self.rebuild()
        if status is Status.FAILED:
            self._tasks.start(self._restart(server))
        elif status is Status.READY:
            for key in self._lapsed & followed:
                self._lapsed.remove(key)
                self._tasks.start(self.subscribe(*key))

    async def subscribe(self, server: str, uri: str) -> None:
        """Subscribe with nobody to ask, so it takes a grant or a seal."""
        call = Call(server, uri, {"uri": uri}, Kind.SUBSCRIBE, Actor.GATEWAY)
        await self._workspace.calls.run(call, self._relay.caller)

    async def _updated(self, server: str, uri: str) -> None:
        with suppress(PortholeError):
            await self._workspace.releases.refresh(self._relay.caller)
            address = self.followed.get((server, self._relay.mask(uri)))
            if address and self._relay.shares(server, uri):
                await self._announce(changed.ResourceUpdated(address))

    async def _restart(self, server: str) -> None:
        """The client has no key for this, and the gateway may run for days."""
        tries = self._restarts[server] = self._restarts.get(server, 0) + 1
        await asyncio.sleep(RESTART_SECONDS * 2 ** min(tries - 1, 8))
        self._servers.connection(server).start()

    async def _announce(self, event: changed.ServerEvent) -> None:
        await self._bus.publish(event)
        if self.session:
            await self.session.send_notification(changed.event_to_notification(event, {}))
