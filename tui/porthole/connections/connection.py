"""One server's connection, from off to ready and back."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from porthole.config.entries import LOG_LEVELS
from porthole.config.settings import MODERN_VERSIONS, OLD_VERSIONS, Config, ServerConfig
from porthole.config.variables import expand
from porthole.connections import heavy_imports
from porthole.connections.catalogs import compare
from porthole.connections.errors import Broken, Dropped, Ended, NetworkTrouble, NotSent, as_failure
from porthole.connections.limits import Timers
from porthole.connections.logs import ServerLogs
from porthole.connections.negotiation import Negotiation, Outdated, era_question, needs_other_era
from porthole.connections.peer import Answer, OnProgress, Peer
from porthole.connections.process import stdio, supervised
from porthole.errors import PortholeError, ServerError, Unreachable, UsageError, first_cause
from porthole.events import Events, Noticed, ServerChanged
from porthole.models.calls import Kind
from porthole.models.plain import JsonObject
from porthole.models.questions import Choice
from porthole.models.servers import Catalog, Confinement, ServerState, Status
from porthole.secrets import Secrets

if TYPE_CHECKING:
    from porthole.confine.launch import Process
    from porthole.connections.client import Client


_ENDING_SECONDS = 15
# How long a broken connection to a program is given to turn out to be its crash.
_EXIT_SECONDS = 2
# Standard error has a pipe of its own, so its lines can come just after the reply.
_STDERR_SECONDS = 0.02
_STDERR_LINES = 200
_SECONDS_BETWEEN_RECONNECTS = 2
_SLOW_START_SECONDS = 0.15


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
        # For the next start: whether to greet it as old first, and the extensions to declare.
        self.prefers_old = False
        self.extensions: JsonObject = {}
        # Work that can be done while its program starts, such as importing what a call needs.
        self.meanwhile: Callable[[], object] = lambda: None
        self._secrets, self._events, self._peer = secrets, events, peer
        self._rehearsal, self._allow_writes = rehearsal, allow_writes
        self._process: Process | None = None
        self._as_failure = partial(as_failure, server.name, secrets.redact)
        self._logs = ServerLogs(server.name, secrets, events)
        self.log, self.wire = self._logs.log, self._logs.wire
        self.forget_traffic = self._logs.clear
        self._client: Client | None = None
        # One task owns the process and the session, from the start to the end.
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
        """Find the confinement that the server would get, without starting it."""
        from porthole.confine.launch import enforceable

        server = self.server
        with suppress(UsageError):
            server = expand(server, self.config)
        confinement = await enforceable(server, self.config)
        if self.state.status in (Status.OFF, Status.FAILED) or self.state.reach is None:
            self._set_confinement(confinement)

    async def set_log_level(self, level: str) -> None:
        if level not in LOG_LEVELS:
            raise UsageError(f'"{level}" is not a log level. Use one of: {", ".join(LOG_LEVELS)}.')
        self.log_level = level
        if self._client:
            await self._client.session.set_log_level(level)

    async def login(
        self,
        open_url: Callable[[str], Awaitable[None]],
        paste: Callable[[], Awaitable[str]] | None = None,
    ) -> None:
        """Sign in, then connect. `paste` asks for the address that a browser elsewhere ended on."""
        server = self._expanded()
        if server.command:
            raise UsageError(f"{server.name} is a command. Only a `url` server has a sign-in.")
        await heavy_imports.load("porthole.connections.sign_in")
        from porthole.connections.sign_in import log_in

        # A refusal tells where to sign in, and for which scopes.
        self.start()
        await self._settled.wait()
        try:
            await log_in(server, self._secrets, self._logs, self.config.variables, open_url, paste)
        except Exception as error:
            raise self._as_failure(error) from None
        await self.restart()
        await self.ready()

    def explain(self, text: str, since: float) -> str:
        """What confinement denied it since then, or in the error `text`, and how to allow that."""
        return self._secrets.redact(self._process.explain(text, since)) if self._process else ""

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
        reach, seconds = self.state.reach, timeout or self.server.timeout

        async def attempt() -> JsonObject:
            try:
                client = await self._ready_client()
            except Unreachable as error:
                raise NotSent(str(error)) from None
            if reach not in (None, self.state.reach):
                raise NotSent(f"{self.server.name} is no longer {reach}, so nothing was sent.")
            run = self._task
            assert run
            with self._logs.during_call() as began:
                try:
                    result = await client.send(kind, name, arguments, on_progress, answer, seconds)
                except Exception as error:
                    raise await self._call_failure(error, run, began) from None
            if self.failure and client is self._client:
                self._change(Status.READY)
            return result

        try:
            result = await attempt()
            if not (result.get("isError") and await self._change_era(str(result.get("content")))):
                return result
        except ServerError as error:
            if not await self._change_era(str(error)):
                raise
        try:
            return await attempt()
        except NotSent as error:
            raise Unreachable(f"The call ran once, and could not be repeated. {error}") from None

    async def _change_era(self, error: str) -> bool:
        """Offer to restart the server in the era that its error needs. True if that was done."""
        name, catalog = self.server.name, self.state.catalog
        if not needs_other_era(catalog, error):
            return False
        protocol = (OLD_VERSIONS if catalog.is_modern else MODERN_VERSIONS)[-1]
        is_fixed = self.server.protocol != "auto"
        if is_fixed or await self._peer.choose(name, era_question(name, protocol)) != Choice.ONCE:
            advice = f'Add --protocol {protocol}, or set protocol = "{protocol}" in its entry.'
            self._events.emit(Noticed(f"{name} may need another protocol version. {advice}", name))
            return False
        self.prefers_old = False
        self.state.catalog = replace(catalog, protocol=protocol, info={}, is_pinned=False)
        await self.restart()
        return True

    async def _call_failure(
        self, error: Exception, run: asyncio.Task[None], began: float
    ) -> PortholeError:
        has_ended = isinstance(error, Ended)
        if has_ended or (self.server.command and isinstance(error, Dropped)):
            # Only the run knows why: it has the exit status and the last lines.
            await asyncio.wait([run], timeout=_ENDING_SECONDS if has_ended else _EXIT_SECONDS)
            if has_ended or run.done():
                cause = (run is self._task and self.failure) or f"{self.server.name} was stopped."
                restart = "Restart the server to go on."
                advice = restart if self.server.command else "The next one reconnects."
                return Unreachable(f"{cause}\nThe call may have run. {advice}")
        failure = self._as_failure(error)
        if isinstance(error, NetworkTrouble) and run is self._task and self._client:
            # The session is kept, since the next request may well get through.
            self._change(Status.FAILED, failure)
            if isinstance(error, Dropped):
                return Unreachable(f"{failure}\nThe call may have run. The next one reconnects.")
            return NotSent(f"{failure}\nNothing was sent. The next call reconnects.")
        if isinstance(error, Broken) and (denied := self.explain(str(failure), began)):
            return Unreachable(f"{failure}\n{denied}")
        return failure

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
            self._change(Status.FAILED, self._as_failure(error))

    async def _run(self, earlier: set[asyncio.Task[None]]) -> None:
        try:
            await _ended(earlier)
            server = self._expanded()
            negotiation = Negotiation(server, self.state.catalog, self.prefers_old)
            # A failure at the same moment can take the place of a cancellation.
            while asyncio.current_task() is self._task:
                try:
                    await self._serve(server, negotiation)
                except Exception as error:
                    self._logs.note(negotiation.revise(first_cause(error)))
        except Exception as error:
            if asyncio.current_task() is not self._task:
                return
            failure = self._as_failure(error)
            if self.state.reach is None:
                await self.probe()
            if self._client and not self.server.command:
                self._reconnect_at = 0
            elif self._reconnect_at is not None:
                self._reconnect_at = time.monotonic() + _SECONDS_BETWEEN_RECONNECTS
            self._client = None
            self._logs.note(str(failure).partition(" Its last lines:")[0], "error")
            self._change(Status.FAILED, failure)

    async def _serve(self, server: ServerConfig, negotiation: Negotiation) -> None:
        """Connect and stay connected. This only ends by raising."""
        async with AsyncExitStack() as stack:
            process = None
            if server.command:
                process = self._process = await self._launch(server)
                await stack.enter_async_context(supervised(process, self._logs))
                self._set_confinement(process.confinement)
            else:
                from porthole.confine.launch import enforceable

                self._set_confinement(confinement := await enforceable(server, self.config))
                await self._peer.starting(server.name, confinement.reach)
            if server.url:
                await heavy_imports.load("porthole.connections.http")
            from porthole.connections.client import Client
            from porthole.connections.session import Session

            limit = self._timers.limit(server.start_timeout, partial(_not_ready, server))
            timer = await stack.enter_async_context(limit)
            if process and not server.url:
                transport = stdio(process, self._logs)
            else:
                from porthole.connections import http

                parts = (self._secrets, self._logs, self.config.variables, self.state.reach)
                opening = http.transport(negotiation.transport, server, process, *parts)
                transport = await stack.enter_async_context(opening)
            session = Session(server, transport, self._logs)
            session.log_level = self.log_level
            if self.extensions:
                session.client_capabilities["extensions"] = self.extensions
            answer = partial(self._peer.answer, server.name)
            client = Client(session, self._events, self._timers, answer, self._publish)
            await stack.enter_async_context(session.running())
            if process and server.url:
                session.spawn(_watch(process))
            stack.callback((waiting := asyncio.create_task(_import_validator())).cancel)
            introduction = await client.greet(old_first=negotiation.old_first)
            waiting.cancel()
            introduction.is_pinned = self.prefers_old or server.protocol != "auto"
            if negotiation.confirm(introduction):
                raise Outdated
            await client.lists.begin(introduction)
            self._timers.lift(timer)
            self._client, self._was_ready = client, True
            self._logs.note(f"Connected over {transport.name}, on {session.protocol}.")
            # The status and the live catalog are announced as one change.
            self.state.status = Status.READY
            self._settled.set()
            self._publish(client.lists.catalog)
            await asyncio.Event().wait()

    async def _launch(self, server: ServerConfig) -> "Process":
        from porthole.confine.launch import enforceable, launch

        name, peer, held = server.name, self._peer, self._timers.held
        start = partial(
            launch, server, self.config, on_contact=lambda it: held(peer.contact(name, it))
        )
        if self._rehearsal:
            return await start(rehearsal=True, allow_writes=self._allow_writes)
        reach = server.network
        if server.fallback:
            reach = (await enforceable(server, self.config)).reach
        await peer.starting(name, reach)
        asyncio.get_running_loop().call_soon(self.meanwhile)
        return await start(on_host=lambda it: held(peer.host(name, it)), on_unsent=peer.unsent)

    def _expanded(self) -> ServerConfig:
        if self.server.problem:
            raise UsageError(self.server.problem)
        return expand(self.server, self.config)

    def _publish(self, catalog: Catalog) -> None:
        before, self.state.catalog, self.state.live = self.state.catalog, catalog, True
        self._events.emit(ServerChanged(self.state))
        if before.protocol and (change := compare(self.server.name, before, catalog)):
            self._events.emit(change)

    def _set_confinement(self, confinement: Confinement) -> None:
        state, found = self.state, (confinement.reach, confinement.note, confinement.files)
        if found != (state.reach, state.reach_note, state.files):
            state.reach, state.reach_note, state.files = found
            self._events.emit(ServerChanged(state))

    def _change(self, status: Status, failure: PortholeError | None = None) -> None:
        self.state.status, self.state.error, self.failure = status, str(failure or ""), failure
        if status is Status.STARTING:
            self._settled.clear()
        else:
            self._settled.set()
        self._events.emit(ServerChanged(self.state))


def _not_ready(server: ServerConfig) -> Broken:
    advice = "If it needs longer, set `start_timeout` in its entry"
    return Broken(f"was not ready after {server.start_timeout:g} s. {advice}")


async def _watch(process: "Process") -> None:
    """Fail the session when the program ends, which HTTP would show only at the next request."""
    await process.wait()
    raise Ended


async def _import_validator() -> None:
    """Use the wait for a starting server, if that is long."""
    await asyncio.sleep(_SLOW_START_SECONDS)
    await heavy_imports.load("porthole.schema.validator")


async def _ended(runs: set[asyncio.Task[None]]) -> None:
    if runs:
        await asyncio.wait(runs)
