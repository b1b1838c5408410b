"""The configured servers, each with its connection."""

import asyncio
from collections.abc import Iterable

from porthole.calls.live_config import LiveConfig
from porthole.connections.connection import Connection
from porthole.errors import Unreachable
from porthole.models.servers import ServerState, Status


class Servers:
    def __init__(self, config: LiveConfig) -> None:
        self._config = config
        self.connections: dict[str, Connection] = {}

    def connection(self, server: str) -> Connection:
        return self.connections[self._config.current.server(server).name]

    def state(self, server: str) -> ServerState:
        return self.connection(server).state

    def states(self) -> list[ServerState]:
        return [connection.state for connection in self.connections.values()]

    def offered(self) -> list[ServerState]:
        """Those whose tools can be called: they are ready, or start at their first call."""
        return [
            each.state
            for each in self.connections.values()
            if each.state.status is Status.READY
            or (each.server.on_demand and each.state.status is not Status.FAILED)
        ]

    async def ready(self, server: str, *, afresh: bool = False) -> ServerState:
        """Start an enabled server if it is not running. `afresh` also retries a failed start."""
        connection = self.connection(server)
        if connection.state.status is Status.OFF:
            if not connection.server.enabled:
                raise Unreachable(
                    f"{server} is off. Set enabled = true in its entry, start it on the screen, or"
                    f" run: porthole up {server}"
                )
            connection.start()
        await connection.ready(afresh=afresh)
        return connection.state

    async def settled(self, servers: Iterable[str] | None = None) -> None:
        """Returns when each enabled server is ready or has failed. `tables` is left alone."""
        names = self.connections if servers is None else servers
        names = [name for name in names if not self.connection(name).server.on_demand]
        await asyncio.gather(*map(self.ready, names), return_exceptions=True)
