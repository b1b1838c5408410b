"""Everything that a front end works with: the servers, the store, the events and the road."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, Self

from porthole.calls.caller import Caller
from porthole.calls.pipeline import Calls
from porthole.config.files import state_folder
from porthole.config.settings import Config, ServerConfig
from porthole.config.variables import expand, input_variable
from porthole.connections.connection import Connection
from porthole.errors import StoreError, UsageError
from porthole.events import Event, Events, Noticed, ServerChanged, ServerRemoved
from porthole.models.calls import Call
from porthole.models.plain import JsonObject
from porthole.models.servers import Catalog, Status
from porthole.secrets import Secrets
from porthole.store.store import FILE_NAME, Store


class Workspace:
    """Making one starts nothing. Each server shows its stored catalog until it is started."""

    def __init__(self, config: Config) -> None:
        self.events = Events()
        self.secrets = Secrets.of(config)
        self.store = Store(state_folder() / FILE_NAME, self.secrets)
        self.calls = Calls(config, self.secrets, self.store, self.events)
        self.calls.sampler = self._sample
        self.connections = self.calls.connections
        # Why the store cannot be read. Servers can still be explored, but no call is sent.
        self.store_problem = ""
        self._inputs: dict[str, str] = {}
        self._chores: set[asyncio.Task[None]] = set()
        for server in config.servers.values():
            self.connections[server.name] = self._connect(server)
        self.events.subscribe(self._keep_catalog)

    @property
    def config(self) -> Config:
        return self.calls.config

    @property
    def attendant(self) -> Caller:
        """Is asked about the servers' requests that belong to no call."""
        return self.calls.peer.attendant

    @attendant.setter
    def attendant(self, caller: Caller) -> None:
        self.calls.peer.attendant = caller

    def start(self) -> None:
        """Start every enabled server at once, and find out what reach the others would get."""
        if self.store_problem:
            self.events.emit(Noticed(self.store_problem))
        for connection in self.connections.values():
            self._wake(connection)

    async def reload(self, config: Config, *, start: bool = True) -> list[str]:
        """Take a re-read configuration. Returns the running servers that it had to stop."""
        before = self.config
        config.variables |= self._inputs
        self.secrets.update(config)
        self.calls.configure(config)
        stale = [
            connection
            for name, connection in self.connections.items()
            if _as_run(connection.server, before) != _as_run(config.servers.get(name), config)
        ]
        stopped = [each.server.name for each in stale if each.state.status is Status.READY]
        kept = {name: each for name, each in self.connections.items() if each not in stale}
        self.connections.clear()
        for name, server in config.servers.items():
            connection = self.connections[name] = kept.get(name) or self._connect(server)
            connection.config = config
        await asyncio.gather(*(connection.stop() for connection in stale))
        for name in before.servers.keys() - config.servers.keys():
            self.events.emit(ServerRemoved(name))
        for name, connection in self.connections.items():
            if name not in kept:
                self.events.emit(ServerChanged(connection.state))
                if start:
                    self._wake(connection)
        return stopped

    def supply_input(self, key: str, value: str) -> None:
        """Answer `${input:KEY}` for this run. The value counts as a secret, and is never saved."""
        self._inputs[input_variable(key)] = value
        self.config.variables |= self._inputs
        self.secrets.add(key, value)

    async def close(self) -> None:
        self.calls.recorder.close()
        await asyncio.gather(
            *(connection.stop() for connection in self.connections.values()), *self._chores
        )
        self.store.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _connect(self, server: ServerConfig) -> Connection:
        try:
            known = self.store.servers.catalog(server)
        except StoreError as error:
            known, self.store_problem = None, str(error)
        peer = self.calls.peer
        return Connection(server, self.config, self.secrets, self.events, peer, known=known)

    def _wake(self, connection: Connection) -> None:
        if connection.server.enabled:
            connection.start()
        else:
            self._in_background(connection.probe())

    def _in_background(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._chores.add(task)
        task.add_done_callback(self._chores.discard)

    def _keep_catalog(self, event: Event) -> None:
        if not isinstance(event, ServerChanged) or event.state.status is not Status.READY:
            return
        if server := self.config.servers.get(event.state.name):
            self._in_background(self._save_catalog(server, event.state.catalog))

    async def _save_catalog(self, server: ServerConfig, catalog: Catalog) -> None:
        # It only makes the next start quicker. The next call reports a store that fails.
        with suppress(StoreError):
            await asyncio.to_thread(self.store.servers.save_catalog, server, catalog)

    async def _sample(self, call: Call) -> JsonObject:
        from porthole.agent.sampling import sample

        return await sample(self.calls, call)


def _as_run(server: ServerConfig | None, config: Config) -> object:
    """An entry with its variables filled in, since a changed variable is a changed server too."""
    try:
        return server and (server, expand(server, config))
    except UsageError as error:
        return server, str(error)
