"""Everything that a front end works with: the servers, the store, the events and the calls."""

import asyncio
from collections.abc import Collection, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Self

from porthole.calls import indexer
from porthole.calls.live_config import LiveConfig
from porthole.calls.memory import StoredMemory
from porthole.calls.servers import Servers
from porthole.config.files import state_folder
from porthole.config.privacy import hold_unless_hidden
from porthole.config.restrictions import Restrictions
from porthole.config.settings import Config, ServerConfig
from porthole.config.variables import expand, input_variable
from porthole.connections.connection import Connection
from porthole.errors import StoreError, UsageError
from porthole.events import (
    Event,
    Events,
    Noticed,
    RestrictionsChanged,
    ServerChanged,
    ServerRemoved,
    StillWorking,
)
from porthole.models.calls import Call, Kind
from porthole.models.plain import JsonObject
from porthole.models.questions import Choice, Option, Question
from porthole.models.servers import Contact, HostRequest, Reach, ServerState, Status
from porthole.models.verdicts import Recipient
from porthole.secrets import Secrets
from porthole.store.store import FILE_NAME, Store
from porthole.tasks import Tasks
from porthole.workspace.records import Records
from porthole.workspace.tables import TablesConnection, tables_catalog

if TYPE_CHECKING:
    from porthole.agent.model import Model
    from porthole.calls.caller import Caller, Choose
    from porthole.calls.gates import Gates
    from porthole.calls.pipeline import Calls
    from porthole.calls.recorder import Recorder
    from porthole.calls.releases import Releases
    from porthole.calls.statement import Statement
    from porthole.calls.watched_requests import WatchedRequests


class Workspace:
    """Making one starts nothing. Each server shows its stored catalog until it is started.

    The parts that the first frame does not need are imported and made at their first use.
    """

    def __init__(self, config: Config) -> None:
        self.events = Events()
        self._config = LiveConfig(config, self.events)
        self.secrets = Secrets.of(config)
        self.store = Store(state_folder() / FILE_NAME, self.secrets)
        self.records = Records(self.store)
        self.memory = StoredMemory(self.store, self._private_servers, indexer.start)
        self.servers = Servers(self._config)
        # What is to be closed with the workspace.
        self.closers = AsyncExitStack()
        self.connections = self.servers.connections
        # Why the store cannot be read. Servers can still be explored, but no call is sent.
        self.store_problem = ""
        self._inputs: dict[str, str] = {}
        self._chores = Tasks()
        self._loop: asyncio.AbstractEventLoop | None = None
        # The screen makes its workspace before its loop.
        with suppress(RuntimeError):
            self._loop = asyncio.get_running_loop()
        for server in config.servers.values():
            self.connections[server.name] = self._connect(server)
        self.events.subscribe(self._hold_exposed)
        self.events.subscribe(self._keep_catalog)
        self.store.database.on_wait = self._tell_of_wait

    @property
    def config(self) -> Config:
        return self._config.current

    @cached_property
    def gates(self) -> "Gates":
        from porthole.calls.gates import Gates

        parts = (self.servers, self.secrets, self.memory, self.store.facts)
        return Gates(self._config, *parts, lambda: self.recipient)

    @cached_property
    def recorder(self) -> "Recorder":
        from porthole.calls.recorder import Recorder

        recorder = Recorder(self._config, self.store, self.memory, self.events)
        self.closers.callback(recorder.close)
        return recorder

    @cached_property
    def requests(self) -> "WatchedRequests":
        from porthole.calls.watched_requests import WatchedRequests

        return WatchedRequests(self.gates, self.recorder, self.events)

    @cached_property
    def calls(self) -> "Calls":
        from porthole.calls.pipeline import Calls

        parts = (self.servers, self.gates, self.recorder, self.requests, self.secrets, self.events)
        return Calls(self._config, *parts, self._sample)

    @cached_property
    def releases(self) -> "Releases":
        from porthole.calls.releases import Releases

        parts = (self.servers, self.gates, self.recorder, self.memory, self.events)
        return Releases(self._config, *parts, self.store.history.get)

    @cached_property
    def model(self) -> "Model":
        from porthole.agent.model import Model

        model = Model(self._config, self.secrets, self.recorder)
        self.closers.push_async_callback(model.close)
        return model

    @property
    def recipient(self) -> Recipient:
        """Where the configured model is."""
        from porthole.agent.endpoint import model_recipient

        return model_recipient(self.config)

    @property
    def default_caller(self) -> "Caller":
        """Is asked about the servers' requests that belong to no call."""
        return self.requests.default_caller

    @default_caller.setter
    def default_caller(self, caller: "Caller") -> None:
        self.requests.default_caller = caller

    def start(self) -> None:
        """Start every enabled server at once, and find out what reach the others would get."""
        self._loop = asyncio.get_running_loop()
        if self.store_problem:
            self.events.emit(Noticed(self.store_problem))
        for connection in self.connections.values():
            self._wake(connection)

    async def statement(self) -> "Statement":
        """What can leave under this configuration, once every server's confinement is probed."""
        unknown = (each for each in self.connections.values() if each.state.reach is None)
        await asyncio.gather(*(each.probe() for each in unknown))
        return self.releases.statement()

    async def declare_private(self, entry: JsonObject) -> Path:
        """Save a `[[private]]` entry. Without `ids`, it gets those that its tables suggest."""
        from porthole.config.edits import add_private
        from porthole.config.settings import PrivateData
        from porthole.gate.people import check_ids, propose_ids

        if not (path := Path(entry["path"])).exists():
            raise UsageError(f"{path} does not exist.")
        declared = (it for it in self.config.private if not it.owner and it.ids is not None)
        # Ids that the user chose earlier stay as they are.
        if earlier := [it for it in declared if it.path == str(path.resolve())]:
            entry.setdefault("ids", list(earlier[0].ids or ()))
        if "ids" not in entry and (ids := await asyncio.to_thread(propose_ids, path)):
            entry["ids"] = ids
        data = PrivateData(str(path.resolve()), ids=tuple(entry.get("ids", ())), source="private")
        await asyncio.to_thread(check_ids, data.rule)
        return await asyncio.to_thread(add_private, self.config, entry)

    async def check_rules(self) -> None:
        """Raises UsageError, naming every rule that cannot be used."""
        from porthole.gate.gate import check_config

        await asyncio.to_thread(check_config, self.config)

    async def refresh(self) -> None:
        """Take up restrictions that have been saved since. Raises Stopped for a broken file."""
        await self._config.refresh()

    def is_stale(self, name: str, config: Config) -> bool:
        """Whether this server would have to start again to run as that configuration says."""
        connection = self.connections[name]
        running = _as_run(connection.server, connection.config)
        return running != _as_run(config.servers.get(name), config)

    async def reload(
        self, config: Config, *, start: bool = True, only: Collection[str] | None = None
    ) -> list[str]:
        """Take a re-read configuration. Returns the running servers that it had to stop.

        With `only`, any other configured server goes on running as it is, even if it is stale.
        """
        before = self.config
        config.variables |= self._inputs
        self.secrets.update(config)
        self._config.current = config
        spared = {name for name in config.servers if only is not None and name not in only}
        stale = [
            connection
            for name, connection in self.connections.items()
            if name not in spared and self.is_stale(name, config)
        ]
        stopped = [each.server.name for each in stale if each.state.status is Status.READY]
        kept = {name: each for name, each in self.connections.items() if each not in stale}
        self.connections.clear()
        for name, server in config.servers.items():
            connection = self.connections[name] = kept.get(name) or self._connect(server)
            if name not in spared:
                connection.server, connection.config = server, config
        self._hold_exposed(RestrictionsChanged())
        await asyncio.gather(*(connection.stop() for connection in stale))
        for name in before.servers.keys() - config.servers.keys():
            self.events.emit(ServerRemoved(name))
        for name, connection in self.connections.items():
            if name not in kept:
                self.events.emit(ServerChanged(connection.state))
                if start:
                    self._wake(connection)
        if Restrictions.of(before) != Restrictions.of(config):
            self.events.emit(RestrictionsChanged())
        return stopped

    def supply_input(self, key: str, value: str) -> None:
        """Answer `${input:KEY}` for this run. The value counts as a secret, and is never saved."""
        self._inputs[input_variable(key)] = value
        self.config.variables |= self._inputs
        self.secrets.add(key, value)

    async def rehearse(
        self,
        call: Call,
        confirm: "Choose | None",
        pairs: Sequence[str] = (),
        *,
        allow_writes: bool = False,
        caller: "Caller | None" = None,
    ) -> Call:
        """Rehearse a call. If the copy's file writes cannot be discarded, ask first.

        Raises WritesNotConfined if nobody agrees to that.
        """
        from porthole.calls.rehearsal import rehearse
        from porthole.confine.launch import WritesNotConfined

        run = partial(rehearse, self.calls, self.memory, self.store, call)
        try:
            return await run(allow_writes, list(pairs), caller)
        except WritesNotConfined as error:
            options = [
                Option(Choice.ONCE, "y", "rehearse", "Files that the copy writes will be real."),
                Option(Choice.DENY, "n", "no", "Nothing is run."),
            ]
            question = Question("Rehearse with real file writes?", [str(error)], options)
            if confirm is None or await confirm(question) is not Choice.ONCE:
                raise
        return await run(True, list(pairs), caller)

    def carried(self, call: Call, contact: Contact | None = None) -> dict[str, list[str]]:
        """For each argument that is recognised in the call's requests, or in one, the hosts."""
        from porthole.gate.evidence import carried

        arguments = call.assessment.arguments if call.assessment else call.arguments
        return carried(self.secrets.redact_json(arguments), [contact] if contact else call.contacts)

    def shell_command(self, call: Call) -> str:
        """The command that makes this call."""
        from porthole.calls.checks import input_schema
        from porthole.calls.shell_command import as_command

        try:
            return as_command(call, input_schema(self.servers.state(call.server).catalog, call))
        except UsageError:
            return as_command(call)

    async def _sample(self, call: Call) -> JsonObject:
        """The model's answer to a server's sampling request, which has passed the gate."""
        return await self.model.sample(call, self.events)

    async def close(self) -> None:
        self.store.database.stop_waiting()
        stops = (connection.stop() for connection in self.connections.values())
        await asyncio.gather(self._close_parts(), *stops)
        # A server's last request may have opened it again.
        self.store.close()

    async def _close_parts(self) -> None:
        await asyncio.gather(self.closers.aclose(), *self._chores)
        await asyncio.to_thread(self.store.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _private_servers(self) -> list[str]:
        servers = self.config.servers.values()
        # The `tables` server says of each result whether it holds private data.
        return [it.name for it in servers if it.is_private_or_held and not it.on_demand]

    def _connect(self, server: ServerConfig) -> Connection:
        try:
            known = tables_catalog() if server.on_demand else self.store.servers.catalog(server)
        except StoreError as error:
            known, self.store_problem = None, str(error)
        kind = TablesConnection if server.on_demand else Connection
        return kind(server, self.config, self.secrets, self.events, _Peer(self), known=known)

    def _wake(self, connection: Connection) -> None:
        if connection.server.on_demand:
            return
        if connection.server.enabled:
            connection.start()
        else:
            self._chores.start(connection.probe())

    def _tell_of_wait(self, text: str) -> None:
        """The store calls this from the thread that waits."""
        if self._loop and not self._loop.is_closed():
            self._loop.call_soon_threadsafe(self.events.emit, StillWorking(text))

    def _hold_exposed(self, event: Event) -> None:
        """Hold the results of each server from which private files turn out not to be hidden."""
        if self.config.private and isinstance(event, ServerChanged | RestrictionsChanged):
            changed = [
                hold_unless_hidden(server, self.config, files.private)
                for name, server in self.config.servers.items()
                if name in self.connections and (files := self.connections[name].state.files)
            ]
            if any(changed):
                self.events.emit(RestrictionsChanged())

    def _keep_catalog(self, event: Event) -> None:
        if not isinstance(event, ServerChanged) or event.state.status is not Status.READY:
            return
        if server := self.config.servers.get(event.state.name):
            self._chores.start(self._save_catalog(server, replace(event.state)))

    async def _save_catalog(self, server: ServerConfig, state: ServerState) -> None:
        def save() -> None:
            self.store.servers.save_catalog(server, state.catalog)
            if server.allow or server.to_model_allow:
                from porthole.calls.caller import Caller

                self.gates.of(Caller()).grants.note_catalog(server)

        # The next call reports a store that fails.
        with suppress(StoreError):
            await asyncio.to_thread(save)
            if server.to_model != "allow":
                await self.releases.remember_schemas(server.name, state.catalog)


class _Peer:
    """Hands what a server starts to the part that deals with it. That is made at its first use."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    async def answer(self, server: str, kind: Kind, params: JsonObject) -> JsonObject:
        questions, caller = self._workspace.calls.questions, self._workspace.default_caller
        return await questions.answer(Call(server, kind), caller, [], kind, params)

    async def contact(self, server: str, contact: Contact) -> None:
        await self._workspace.requests.contact(server, contact)

    async def unsent(self, contact: Contact) -> None:
        await self._workspace.requests.unsent(contact)

    async def host(self, server: str, request: HostRequest) -> bool:
        return await self._workspace.requests.host(server, request)

    async def choose(self, server: str, question: Question) -> Choice | None:
        return await self._workspace.requests.choose(server, question)

    async def starting(self, server: str, reach: Reach) -> None:
        await self._workspace.recorder.starting(server, reach)


def _as_run(server: ServerConfig | None, config: Config) -> object:
    """What of an entry decides how it runs, with its variables filled in."""
    if server is None:
        return None
    # The gate reads these for each call, so they need no restart.
    server = replace(server, private=False, to_model="allow", allow=[], to_model_allow=[])
    server = replace(server, share_columns=False, readable=(), exposed=())
    try:
        served = [data for data in config.private if data.is_served and server.on_demand]
        return server, expand(server, config), served
    except UsageError as error:
        return server, str(error)
