"""One server's connection, from off to ready and back. Importing this does not import the SDK.

Open the channel to a server. The SDK is loaded only once its process is on its way.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, TypedDict

from porthole.config.entries import LOG_LEVELS
from porthole.config.settings import Config, ServerConfig
from porthole.config.variables import expand
from porthole.connections import sdk
from porthole.connections.catalogs import compare
from porthole.connections.errors import Broken, Dropped, Ended, NetworkTrouble, NotSent, as_failure
from porthole.connections.logs import ServerLogs
from porthole.connections.negotiation import Negotiation, Outdated
from porthole.connections.peer import Answer, OnProgress, Peer
from porthole.connections.process import supervised
from porthole.connections.timers import Timers
from porthole.errors import PortholeError, Unreachable, UsageError, first_cause
from porthole.events import Events, Noticed, ServerChanged
from porthole.models.calls import Kind
from porthole.models.plain import JsonObject
from porthole.models.servers import Catalog, Contact, Reach, ServerState, Status
from porthole.secrets import Secrets

if TYPE_CHECKING:
    from porthole.connections.channel import Channel
    from porthole.connections.client import Client


# The channel, and the time limit of the start, which is to be lifted once the server is ready.
Opened = tuple["Channel", asyncio.Timeout]
OnReach = Callable[[Reach, str], None]


class Confinement(TypedDict):
    on_contact: Callable[[Contact], Awaitable[None]]
    rehearsal: bool
    allow_writes: bool


@asynccontextmanager
async def open_command(
    server: ServerConfig,
    config: Config,
    confinement: Confinement,
    logs: ServerLogs,
    on_reach: OnReach,
) -> AsyncIterator[Opened]:
    from porthole.confine.launch import launch, private_paths

    with sdk.spawning():
        process = await launch(server, config.variables, hide=private_paths(config), **confinement)
    async with supervised(process, logs):
        on_reach(process.reach, process.reach_note)
        await sdk.load("client", "stdio")
        from porthole.connections.stdio import open_channel

        async with _starting(server) as deadline:
            yield open_channel(process, logs), deadline


@asynccontextmanager
async def open_remote(
    server: ServerConfig, transport: str, secrets: Secrets, logs: ServerLogs, on_reach: OnReach
) -> AsyncIterator[Opened]:
    from porthole.confine.launch import attainable

    reach, note = await attainable(server)
    on_reach(reach, note)
    await sdk.load("client", "sign_in")
    from porthole.connections.http import check_url, open_channel
    from porthole.connections.session import translate
    from porthole.connections.sign_in import SignIn, has_own_credentials

    check_url(server)
    try:
        auth = None if has_own_credentials(server) else SignIn(server, secrets, logs)
        async with (
            _starting(server) as deadline,
            open_channel(server, transport, auth, logs, local=reach is Reach.OPEN) as channel,
        ):
            yield channel, deadline
    except Exception as error:
        raise translate(server, error) from None


@asynccontextmanager
async def _starting(server: ServerConfig) -> AsyncIterator[asyncio.Timeout]:
    try:
        async with asyncio.timeout(server.start_timeout) as deadline:
            yield deadline
    except TimeoutError:
        raise Broken(
            f"was not ready after {server.start_timeout:g} s. "
            "If it needs longer, set `start_timeout` in its entry"
        ) from None


_ENDING_SECONDS = 15
# Standard error has a pipe of its own, so its lines can come just after the reply.
_STDERR_SECONDS = 0.02
_STDERR_LINES = 40
_SECONDS_BETWEEN_RECONNECTS = 2


class Connection:
    def __init__(
        self,
        server: ServerConfig,
        config: Config,
        secrets: Secrets,
        events: Events,
        peer: Peer,
        *,
        known: Catalog | None = None,
        rehearsal: bool = False,
        allow_writes: bool = False,
    ) -> None:
        self.server, self.config = server, config
        self.state = ServerState(server.name, catalog=known or Catalog())
        self.failure: PortholeError | None = None
        self.log_level = server.log_level
        self.started = 0.0
        self._secrets, self._events, self._peer = secrets, events, peer
        self._confinement = Confinement(
            on_contact=partial(peer.contact, server.name),
            rehearsal=rehearsal,
            allow_writes=allow_writes,
        )
        self._explain = partial(as_failure, server.name, secrets.redact)
        self._logs = ServerLogs(server.name, secrets, events)
        self.log, self.wire = self._logs.log, self._logs.wire
        self.forget_traffic = self._logs.clear
        self._client: Client | None = None
        # One task owns the process and the SDK's contexts, from the start to the end.
        self._task: asyncio.Task[None] | None = None
        # That task, and earlier ones whose process is still ending.
        self._runs: set[asyncio.Task[None]] = set()
        self._settled = asyncio.Event()
        # From when a `url` server that was lost may be tried again.
        self._reconnect_at: float | None = None
        self._was_ready = False
        self._timers = Timers()

    def start(self) -> None:
        """Start the server if it is off or has failed. Returns at once."""
        if self._task and not self.failure:
            return
        self.started, self._was_ready = time.time(), False
        self._task = asyncio.create_task(self._run(self._interrupt()))
        self._runs.add(self._task)
        self._task.add_done_callback(self._finished)
        self._change(Status.STARTING)

    async def ready(self, *, afresh: bool = False) -> None:
        """Wait until the server can be called, or raise why it cannot.

        A `url` server that was lost is connected to again. With `afresh`, a start that failed is
        tried again. A program that crashed later stays down, since it may have held state.
        """
        is_lost = self.failure and not self._client and self._reconnect_at is not None
        if is_lost and time.monotonic() >= (self._reconnect_at or 0):
            name = self.server.name
            self._events.emit(Noticed(f"Connecting to {name} again, in a new session.", name))
            self.start()
        elif afresh and self.failure and not self._was_ready:
            self.start()
        client = await self._ready_client()
        await client.lists.renew_expired()

    async def stderr_since(self, started: float) -> str:
        """The end of what the server has written to standard error since a `time.time()`."""
        if self.server.command:
            await asyncio.sleep(_STDERR_SECONDS)
        return "\n".join(self._logs.tail("stderr", started, _STDERR_LINES))

    async def resume(self) -> bool:
        """Whether the session that was kept through a network error still works."""
        if client := self._client:
            with suppress(PortholeError, Broken):
                await client.lists.fetch("tools")
                if client is self._client:
                    self._change(Status.READY)
        return self.state.status is not Status.FAILED

    async def stop(self) -> None:
        self._reconnect_at = None
        runs = self._interrupt()
        if self.state.status is not Status.OFF:
            self._change(Status.OFF)
        await _ended(runs)

    async def restart(self) -> None:
        """Returns once the old process has ended. `ready` tells how the new one fares."""
        runs = self._interrupt()
        self.start()
        await _ended(runs)

    async def probe(self) -> None:
        """Find the reach that the server would get, without starting it."""
        from porthole.confine.launch import attainable

        server = self.server
        with suppress(UsageError):
            server = expand(server, self.config)
        reach, note = await attainable(server)
        if self.state.status in (Status.OFF, Status.FAILED) or self.state.reach is None:
            self._set_reach(reach, note)

    async def set_log_level(self, level: str) -> None:
        if level not in LOG_LEVELS:
            raise UsageError(f'"{level}" is not a log level. Use one of: {", ".join(LOG_LEVELS)}.')
        self.log_level = level
        if self._client:
            await self._client.set_log_level(level)

    async def login(
        self,
        open_url: Callable[[str], Awaitable[None]],
        paste: Callable[[], Awaitable[str]] | None = None,
    ) -> None:
        """Sign in, then connect. `paste` asks for the address that a browser elsewhere ended on."""
        server = self._expanded()
        if not server.url:
            raise UsageError(f"{server.name} is a command. Only a `url` server has a sign-in.")
        await sdk.load("client", "sign_in")
        from porthole.connections.sign_in import log_in

        # A refusal tells where to sign in, and for which scopes.
        self.start()
        await self._settled.wait()
        try:
            await log_in(server, self._secrets, self._logs, open_url, paste)
        except Exception as error:
            raise self._explain(error) from None
        await self.restart()
        await self.ready()

    async def send(
        self,
        kind: Kind,
        name: str,
        arguments: JsonObject,
        *,
        on_progress: OnProgress | None = None,
        answer: Answer | None = None,
        timeout: float | None = None,
    ) -> JsonObject:
        """The result as it came. Cancelling the task cancels the request."""
        reach = self.state.reach
        try:
            client = await self._ready_client()
        except Unreachable as error:
            raise NotSent(str(error)) from None
        if reach not in (None, self.state.reach):
            raise NotSent(f"{self.server.name} is no longer {reach}, so nothing was sent.")
        task = self._task
        assert task
        seconds = timeout or self.server.timeout
        try:
            with self._logs.during_call():
                try:
                    result = await client.send(kind, name, arguments, on_progress, answer, seconds)
                except Ended:
                    # Only the task knows why: it has the exit status and the last lines.
                    await asyncio.wait([task], timeout=_ENDING_SECONDS)
                    raise
        except Ended:
            cause = self.failure if task is self._task else None
            why = str(cause) if cause else f"{self.server.name} was stopped."
            advice = (
                "The next one reconnects." if self.server.url else "Restart the server to go on."
            )
            raise Unreachable(f"{why}\nThe call may have run. {advice}") from None
        except Exception as error:
            failure = self._explain(error)
            if isinstance(error, NetworkTrouble) and client is self._client:
                # The session is kept, since the next request may well get through.
                self._change(Status.FAILED, failure)
                if isinstance(error, Dropped):
                    failure = Unreachable(f"{failure}\nThe call may have run. The next reconnects.")
                else:
                    failure = NotSent(f"{failure}\nNothing was sent. The next call reconnects.")
            raise failure from None
        if self.failure and client is self._client:
            self._change(Status.READY)
        return result

    async def _ready_client(self) -> "Client":
        while self.state.status is Status.STARTING:
            await self._settled.wait()
        if self._client:
            return self._client
        failure = self.failure or Unreachable(f"{self.server.name} is not running.")
        raise failure.with_traceback(None)

    def _interrupt(self) -> set[asyncio.Task[None]]:
        """Cancel the current run, and only once. Returns the runs that have yet to end."""
        if self._task:
            self._task.cancel()
        self._client = self._task = None
        return set(self._runs)

    def _finished(self, run: asyncio.Task[None]) -> None:
        """However the current run ended, nobody is left waiting for it."""
        self._runs.discard(run)
        if run is self._task and not run.cancelled() and (error := run.exception()):
            self._client = None
            self._change(Status.FAILED, self._explain(error))

    async def _run(self, earlier: set[asyncio.Task[None]]) -> None:
        try:
            await _ended(earlier)
            server = self._expanded()
            negotiation = Negotiation(server, self.state.catalog)
            # A failure at the same moment can take the place of a cancellation.
            while asyncio.current_task() is self._task:
                try:
                    await self._serve(server, negotiation)
                except Exception as error:
                    self._logs.note(negotiation.revise(first_cause(error)))
        except Exception as error:
            if asyncio.current_task() is not self._task:
                return
            failure = self._explain(error)
            if self.state.reach is None:
                await self.probe()
            if self.server.url and self._client:
                self._reconnect_at = 0
            elif self._reconnect_at is not None:
                self._reconnect_at = time.monotonic() + _SECONDS_BETWEEN_RECONNECTS
            self._client = None
            self._logs.note(str(failure).partition(" Its last lines:")[0], "error")
            self._change(Status.FAILED, failure)

    async def _serve(self, server: ServerConfig, negotiation: Negotiation) -> None:
        """Connect and stay connected. This only ends by raising."""
        if server.url:
            opening = open_remote(
                server, negotiation.transport, self._secrets, self._logs, self._set_reach
            )
        else:
            opening = open_command(
                server, self.config, self._confinement, self._logs, self._set_reach
            )
        async with opening as (channel, deadline):
            from porthole.connections.client import Client
            from porthole.connections.session import Session

            session = Session(server, channel, self._logs)
            session.log_level = self.log_level
            answer = partial(self._peer.answer, server.name)
            client = Client(session, self._events, self._timers, answer, self._publish)
            async with session.running():
                introduction = await client.greet(old_first=negotiation.old_first)
                if negotiation.confirm(introduction):
                    raise Outdated
                await client.lists.begin(introduction)
                deadline.reschedule(None)
                self._client, self._was_ready = client, True
                self._logs.note(f"Connected over {channel.transport}, on {session.protocol}.")
                # The status and the live catalog are announced as one change.
                self.state.status = Status.READY
                self._settled.set()
                self._publish(client.lists.catalog)
                await asyncio.Event().wait()

    def _expanded(self) -> ServerConfig:
        if self.server.problem:
            raise UsageError(self.server.problem)
        return expand(self.server, self.config)

    def _publish(self, catalog: Catalog) -> None:
        before, self.state.catalog, self.state.live = self.state.catalog, catalog, True
        self._events.emit(ServerChanged(self.state))
        if before.protocol and (change := compare(self.server.name, before, catalog)):
            self._events.emit(change)

    def _set_reach(self, reach: Reach, note: str) -> None:
        if (reach, note) != (self.state.reach, self.state.reach_note):
            self.state.reach, self.state.reach_note = reach, note
            self._events.emit(ServerChanged(self.state))

    def _change(self, status: Status, failure: PortholeError | None = None) -> None:
        self.state.status, self.state.error, self.failure = status, str(failure or ""), failure
        if status is Status.STARTING:
            self._settled.clear()
        else:
            self._settled.set()
        self._events.emit(ServerChanged(self.state))


async def _ended(runs: set[asyncio.Task[None]]) -> None:
    if runs:
        await asyncio.wait(runs)
