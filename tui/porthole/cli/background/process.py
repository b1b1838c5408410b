"""The background process: it takes clients, and ends when told to, unused or out of reach.

Run a client's command on the servers that are up, with that client's settings.
"""

import asyncio
import json
import logging
import os
import socket
import sys
import time
from argparse import Namespace
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from pathlib import Path

from porthole import garbage
from porthole.cli.background.frames import HEADER, Frame, framed, installation, socket_path
from porthole.cli.console import Console
from porthole.cli.context import Context
from porthole.cli.parser import parse
from porthole.cli.runner import attach, cancel_on_signals, run_command
from porthole.cli.terminal import Traits
from porthole.config.files import config_folder
from porthole.config.layers import load
from porthole.config.programs import scripts
from porthole.config.settings import Config
from porthole.errors import ExitCode, UsageError
from porthole.faults import message_and_status
from porthole.models.plain import JsonObject
from porthole.models.servers import Status
from porthole.workspace.workspace import Workspace

IDLE_SECONDS = 3600


class Host:
    def __init__(self, end: Callable[[], Awaitable[None]]) -> None:
        self.end = end
        self.idle_seconds = IDLE_SECONDS
        # One for each configuration that `up` was run with, by its file.
        self.workspaces: dict[Path | None, Workspace] = {}
        self._installation, self._started = installation(), time.time()
        self._reloading = asyncio.Lock()

    async def run(self, request: JsonObject, console: Console) -> int | None:
        """The exit status, or None if the client is to run the command by itself."""
        cwd = Path(request["cwd"])
        if request["command"] == "down":
            # It must work even when the configuration or Porthole has changed since `up`.
            args = parse(request["argv"])
            return await run_command(Context(args, console, cwd, Config(), _no_workspace, self))
        self._check_sameness(request, console)
        try:
            Path.cwd()
        except FileNotFoundError:
            os.chdir(cwd)
        args = parse(request["argv"])
        if args.target:
            return None
        try:
            workspace = await self._workspace(args, request["environ"], cwd, console)
        finally:
            if args.command == "up" and not self.workspaces:
                await self.end()
        if workspace is None:
            if served := ", ".join(str(path or "the default one") for path in self.workspaces):
                console.note(f"This runs on its own: the background servers are those of {served}.")
            return None
        detach = attach(console, workspace)
        try:
            context = Context(args, console, cwd, workspace.config, lambda: workspace, self)
            return await run_command(context)
        finally:
            detach()

    async def revive(self, context: Context, servers: Iterable[str]) -> None:
        """A server that failed gets another try, as it would from a command of its own."""
        await asyncio.gather(*(_revive(context, name) for name in servers))

    async def close(self) -> None:
        while self.workspaces:
            await self.workspaces.popitem()[1].close()

    def _check_sameness(self, request: JsonObject, console: Console) -> None:
        ours = self._installation, config_folder().resolve()
        if (request["installation"], Path(request["config_folder"]).resolve()) != ours:
            raise UsageError(
                "The background process belongs to another version, copy or home folder of"
                " Porthole. To end it, run: porthole down"
            )
        loaded = [each for name, each in [*sys.modules.items()] if name.startswith("porthole.")]
        if any(_changed(each.__file__ or "", self._started) for each in loaded):
            console.note("Porthole's code has changed since `up`. To load it, run: porthole down")

    async def _workspace(
        self, args: Namespace, environ: dict[str, str], cwd: Path, console: Console
    ) -> Workspace | None:
        is_up = args.command == "up"
        # Another file is not even read, since it may be a pipe that only the client has.
        if args.config and not is_up and (cwd / args.config).resolve() not in self.workspaces:
            return None
        config = load(args.config, environ=environ, cwd=cwd)
        key = config.path and config.path.resolve()
        async with self._reloading:
            known = self.workspaces.get(key)
            folder = known.config.start_folder if known else ""
            config.start_folder = folder if folder and Path(folder).is_dir() else str(cwd)
            if (env_file := Path(config.start_folder, ".env")).is_file():
                config.hidden_files.append(env_file)
            if known is None and is_up:
                self.workspaces[key] = Workspace(config)
            elif known and (stopped := await asyncio.shield(known.reload(config, start=False))):
                console.note(
                    f"The configuration of {', '.join(stopped)} has changed, so the old process"
                    " was stopped, and its state is gone."
                )
        return self.workspaces.get(key)


async def _revive(context: Context, name: str) -> None:
    connection, note = context.workspace.connections[name], context.console.note
    server, state = connection.server, connection.state
    if state.status is Status.FAILED and not await connection.resume():
        if state.live:
            cause = state.error.partition("\n")[0].removesuffix(" Its last lines:")
            note(f"{name} starts afresh, with none of its state. {cause}")
        connection.start()
    elif state.status is Status.READY:
        folder = Path(server.cwd or context.config.start_folder)
        for script in scripts(server.command):
            if _changed(folder / script, connection.started):
                note(f"{script} has changed. To load it, run: porthole up --restart {name}")


def _changed(file: str | Path, since: float) -> bool:
    with suppress(OSError):
        return since < os.stat(file).st_mtime <= time.time()  # noqa: PTH116 (on every call's path)
    return False


def _no_workspace() -> Workspace:
    raise UsageError("This command has no servers.")


_CHECK_SECONDS = 1


class Background:
    def __init__(self) -> None:
        self._host = Host(self.end)
        self._path = socket_path()
        self._socket = self._path.stat()
        self._clients: set[asyncio.Task[None]] = set()
        self._commands: set[asyncio.Task[int | None]] = set()
        self._used = time.monotonic()
        self._ending = asyncio.Event()

    async def run(self, listener: socket.socket) -> None:
        cancel_on_signals()
        await asyncio.start_unix_server(self._accept, sock=listener, backlog=socket.SOMAXCONN)
        with suppress(asyncio.CancelledError):
            while self._can_be_reached() and not self._is_idle():
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._ending.wait(), _CHECK_SECONDS)
        await self.end()
        # A client whose output goes to a pager may be slow to take the rest of its answer.
        while self._clients:
            await asyncio.wait(self._clients)

    async def end(self) -> None:
        """Stop every other command and every server."""
        if self._can_be_reached():
            self._path.unlink(missing_ok=True)
        if self._ending.is_set():
            return
        self._ending.set()
        others = [task for task in self._commands if task is not asyncio.current_task()]
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        await self._host.close()

    def _can_be_reached(self) -> bool:
        """Not once its socket is deleted, or another's has taken its place."""
        with suppress(OSError):
            return not self._ending.is_set() and os.path.samestat(self._path.stat(), self._socket)
        return False

    def _is_idle(self) -> bool:
        return not self._commands and time.monotonic() - self._used > self._host.idle_seconds

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._used = time.monotonic()
        client = asyncio.create_task(self._serve(reader, writer))
        self._clients.add(client)
        client.add_done_callback(self._clients.discard)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            with suppress(asyncio.IncompleteReadError, ConnectionError):
                status = await self._converse(reader, writer)
                writer.write(
                    framed(Frame.DECLINE) if status is None else framed(Frame.EXIT, b"%d" % status)
                )
                writer.close()
                await writer.wait_closed()
        finally:
            writer.close()

    async def _converse(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> int | None:
        request = json.loads(await _next_frame(reader))
        if self._ending.is_set():
            return None
        answer: asyncio.Future[bytes] | None = None

        async def ask(kind: Frame, data: bytes) -> bytes:
            nonlocal answer
            writer.write(framed(kind, data))
            answer = asyncio.Future()
            return await answer

        async def listen() -> None:
            with suppress(asyncio.IncompleteReadError, ConnectionError):
                while True:
                    line = await _next_frame(reader)
                    # The answer to a question that was withdrawn must not answer the next.
                    if answer and not answer.done():
                        answer.set_result(line)
            # The client has gone, as after Ctrl+C.
            command.cancel()

        console = Console(
            Traits(*request["traits"]),
            lambda *part: writer.write(framed(*part)),
            lambda prompt, hidden: ask(Frame.READ_HIDDEN if hidden else Frame.READ, prompt),
            lambda path: ask(Frame.READ_FILE, os.fsencode(path)),
        )
        command = asyncio.create_task(self._host.run(request, console))
        listener = asyncio.create_task(listen())
        self._commands.add(command)
        try:
            return await command
        except asyncio.CancelledError:
            console.note(
                "porthole: The background servers were stopped during this command, so a call may"
                " have run. See: porthole history"
            )
            return ExitCode.UNREACHABLE
        except Exception as error:
            message, status = message_and_status(error)
            console.note(message)
            return status
        finally:
            listener.cancel()
            self._commands.discard(command)
            self._used = time.monotonic()


async def _next_frame(reader: asyncio.StreamReader) -> bytes:
    _, length = HEADER.unpack(await reader.readexactly(HEADER.size))
    return await reader.readexactly(length)


def main() -> None:
    """Standard input is the listening socket, and the output is read by whoever ran `up`."""
    garbage.relax()
    logging.getLogger().addHandler(logging.NullHandler())
    listener, background = socket.socket(fileno=os.dup(0)), Background()
    os.write(1, b"\nready")
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(nowhere, descriptor)
    asyncio.run(background.run(listener))


if __name__ == "__main__":
    main()
