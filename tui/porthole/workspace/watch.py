"""Restart a server when its source is saved, and tell what that changed."""

import asyncio
import time
from dataclasses import dataclass
from pathlib import Path

from porthole.calls.caller import Caller
from porthole.connections import heavy_imports
from porthole.connections.connection import Connection
from porthole.errors import PortholeError
from porthole.events import CallEnded, Event, Noticed, ServerChanged, ServerRemoved
from porthole.models.calls import WITH_RESULTS, Actor, Call, CallState, Kind
from porthole.models.servers import Reach, Status, is_read_only
from porthole.results.differences import comparable, differences
from porthole.schema.compatibility import Change, catalog_changes
from porthole.tasks import Tasks
from porthole.text import counted, one_line
from porthole.workspace.sources import Source, has_changed, may_hold_source
from porthole.workspace.workspace import Workspace

# An editor saves in several steps. They count as one save once none has come for this long.
_QUIET_MILLISECONDS = 15
# A server that is not watched is looked at on each call, so less far than one that is.
_ENTRIES_PER_CALL = 2_000
# After this many restarts in a row that each ran into a change, the server may be the writer.
_MOST_IN_A_ROW = 5
_OWN_WRITE_SECONDS = 0.2
_MISSING_SECONDS = 0.25


@dataclass
class SourceChanged(Event):
    """A server's source is newer than its process."""

    server: str
    files: list[str]
    restarting: bool

    @property
    def text(self) -> str:
        outcome = "restarts" if self.restarting else "still runs its old code"
        return f"{_named(self.files)} has changed, and {self.server} {outcome}."


@dataclass
class ServerReloaded(Event):
    """A watched server was restarted, and is ready or has failed."""

    server: str
    files: list[str]
    changes: list[Change]
    error: str
    # The last call by hand, if it is not safe to repeat unasked.
    waiting: Call | None

    @property
    def text(self) -> str:
        if self.error:
            return f"{self.error}\n{self.server} starts again at the next save."
        lines = [f"  {change}" for change in self.changes[:20]]
        lines += [f"  and {len(self.changes) - 20:,} more"] * (len(self.changes) > 20)
        catalog = f"has {counted(len(self.changes), 'change')}:" if lines else "is the same."
        return "\n".join([f"{self.server} has restarted. Its catalog {catalog}", *lines])


@dataclass
class CallRepeated(Event):
    """The last call by hand has run again on the new code."""

    call: Call
    differences: list[str]

    @property
    def text(self) -> str:
        lines = ["The result has changed:", *self.differences]
        return "\n  ".join(lines) if self.differences else "The result is the same as before."


class Watcher:
    """Follows the workspace's servers. With a caller, it also repeats calls for that caller."""

    def __init__(self, workspace: Workspace, caller: Caller | None = None) -> None:
        self._workspace, self._caller = workspace, caller
        self._emit = workspace.events.emit
        self._watches: dict[str, tuple[Source, asyncio.Task[None]]] = {}
        self._reloads: dict[str, asyncio.Task[None]] = {}
        self._tasks = Tasks()
        # By server: the last call by hand, and how many reloads in a row ran into a change.
        self._last: dict[str, Call] = {}
        self._in_a_row: dict[str, int] = {}
        self._reloaded: dict[str, float] = {}
        self._unsubscribe = workspace.events.subscribe(self._follow)
        for name in workspace.servers.connections:
            self._adjust(name)

    async def close(self) -> None:
        self._unsubscribe()
        await self._tasks.stop()

    async def catch_up(self, name: str) -> SourceChanged | None:
        """Restart a watched server whose source is newer. For any other, return that fact."""
        connection = self._running(name)
        if not connection or not (source := Source.of(connection.server, connection.config)).globs:
            return None
        started = connection.started
        files = await asyncio.to_thread(source.changed_since, started, _ENTRIES_PER_CALL)
        if files and connection.started == started:
            if name not in self._watches:
                is_running = connection.state.status is Status.READY
                return SourceChanged(name, files, restarting=False) if is_running else None
            self._restart(name, files)
        while (reload := self._reloads.get(name)) and not reload.done():
            await asyncio.wait([reload])
        return None

    def _follow(self, event: Event) -> None:
        if isinstance(event, ServerChanged):
            self._adjust(event.state.name)
        elif isinstance(event, ServerRemoved):
            self._adjust(event.server)
        elif isinstance(event, CallEnded) and self._caller and _was_answered_by_hand(event.call):
            earlier, self._last[event.call.server] = self._last.get(event.call.server), event.call
            self._tasks.start(self._after(event.call, earlier))

    async def _after(self, call: Call, earlier: Call | None) -> None:
        if call.server not in self._watches:
            if stale := await self.catch_up(call.server):
                self._emit(stale)
        elif (
            earlier
            and earlier.started < self._reloaded.get(call.server, 0)
            and (call.name, call.arguments) == (earlier.name, earlier.arguments)
        ):
            self._emit(await asyncio.to_thread(repetition, earlier, call))

    def _running(self, name: str) -> Connection | None:
        """The server's connection, unless it is switched off or gone."""
        connection = self._workspace.servers.connections.get(name)
        return connection if connection and connection.state.status is not Status.OFF else None

    def _adjust(self, name: str) -> None:
        """Watch a server for as long as its entry asks for it and it is not switched off."""
        connection, source = self._running(name), Source(())
        if connection and connection.server.watch and not connection.server.problem:
            source = Source.of(connection.server, connection.config)
        if name in self._watches and self._watches[name][0] != source:
            self._watches.pop(name)[1].cancel()
        if source.globs and name not in self._watches:
            self._watches[name] = source, self._tasks.start(self._watch(name, source))

    async def _watch(self, name: str, source: Source) -> None:
        # An import now would slow the server's first start.
        await self._workspace.servers.settled([name])
        await heavy_imports.load("watchfiles")
        if not await asyncio.to_thread(source.folders):
            text = f"{name} has no source yet to restart on, in {source.globs[0]}"
            self._emit(Noticed(text, name))
        while True:
            try:
                if folders := await asyncio.to_thread(source.folders):
                    await self._watch_folders(name, source, folders)
                    continue
            except FileNotFoundError:
                pass
            except (OSError, RuntimeError) as error:
                self._emit(Noticed(f"{name} cannot restart on a save: {error}", name))
                return
            # A build may delete its folder, and then make it again.
            await asyncio.sleep(_MISSING_SECONDS)

    async def _watch_folders(self, name: str, source: Source, folders: list[str]) -> None:
        """Returns when a folder comes or goes. One recursive watch would take in .venv."""
        from watchfiles import Change, awatch

        is_first = True
        async for changes in awatch(
            *folders,
            watch_filter=None,
            recursive=False,
            step=_QUIET_MILLISECONDS,
            rust_timeout=500,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        ):
            started = self._workspace.servers.connections[name].started
            paths = {path for _, path in changes if source.holds(path)}
            if is_first or any(source.has_like(path) for _, path in changes if path not in paths):
                # These were saved before the watch began, or are known by a link's name.
                paths.update(await asyncio.to_thread(source.changed_since, started))
            is_first = False
            if files := sorted(path for path in paths if has_changed(path, started)):
                self._restart(name, files)
            if any(change is Change.deleted and path in folders for change, path in changes):
                return
            added = (Path(path) for change, path in changes if change is Change.added)
            if any(may_hold_source(path.name) and path.is_dir() for path in added):
                return

    def _restart(self, name: str, files: list[str]) -> None:
        earlier = self._reloads.get(name)
        is_soon = time.time() < self._reloaded.get(name, 0) + _OWN_WRITE_SECONDS
        is_in_a_row = earlier and (is_soon or not earlier.done())
        self._in_a_row[name] = self._in_a_row.get(name, 0) + 1 if is_in_a_row else 0
        if self._in_a_row[name] >= _MOST_IN_A_ROW:
            text = f"{_named(files)} changes whenever {name} starts, so it was not restarted again."
            self._emit(Noticed(f"{text} To leave a file out, list the others in `watch`.", name))
            return
        if earlier:
            earlier.cancel()
        self._emit(SourceChanged(name, files, restarting=True))
        self._reloads[name] = self._tasks.start(self._reload(name, files))

    async def _reload(self, name: str, files: list[str]) -> None:
        connection = self._workspace.servers.connections[name]
        state, before, error = connection.state, connection.state.catalog, ""
        try:
            await connection.restart()
            await connection.ready()
        except PortholeError as failure:
            error = str(failure)
        is_known = before.protocol and not error
        changes = catalog_changes(before, state.catalog) if is_known else []
        self._reloaded[name] = time.time()
        last = None if error else self._last.get(name)
        is_safe = last and is_safe_to_repeat(self._workspace, last)
        self._emit(ServerReloaded(name, files, changes, error, None if is_safe else last))
        if last and is_safe and self._caller:
            calls = self._workspace.calls
            await calls.run(calls.again(last), self._caller)


def is_safe_to_repeat(workspace: Workspace, call: Call) -> bool:
    state = workspace.servers.state(call.server)
    only_reads = call.kind is not Kind.TOOL or is_read_only(state.catalog.tool(call.name) or {})
    return only_reads and state.reach is Reach.SEALED


def repetition(earlier: Call, call: Call) -> CallRepeated:
    return CallRepeated(call, differences(comparable(earlier), comparable(call)))


def _was_answered_by_hand(call: Call) -> bool:
    was_sent = call.state in (CallState.DONE, CallState.ERROR, CallState.UNREACHABLE)
    return call.kind in WITH_RESULTS and was_sent and call.actor is Actor.HAND


def _named(files: list[str]) -> str:
    more = f" (and {len(files) - 1:,} more)" if len(files) > 1 else ""
    return one_line(Path(files[0]).name) + more
