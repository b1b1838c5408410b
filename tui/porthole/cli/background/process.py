"""The background process: it takes clients, and ends when told to, unused or out of reach."""

import asyncio
import json
import logging
import os
import signal
import socket
import time
from asyncio import StreamReader, StreamWriter
from contextlib import closing, suppress

from porthole import garbage
from porthole.cli.background.frames import HEADER, Frame, framed, socket_path
from porthole.cli.background.host import Host
from porthole.cli.console import Console
from porthole.cli.runner import cancel_on_signals
from porthole.cli.terminal import Traits
from porthole.errors import ExitCode
from porthole.faults import message_and_status
from porthole.tasks import Tasks

_CHECK_SECONDS = 1
# Once it is to end, how long it waits for cancelled commands, and how long it may be stuck.
_COMMAND_SECONDS = 3
_STUCK_SECONDS = 15


class Background:
    def __init__(self) -> None:
        self._host = Host(self.end)
        self._path = socket_path()
        self._socket = self._path.stat()
        self._clients = Tasks()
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
            if not self._commands:
                signal.alarm(_STUCK_SECONDS)
            await asyncio.wait(self._clients, timeout=_CHECK_SECONDS)

    async def end(self) -> None:
        """Stop every other command and every server."""
        if self._can_be_reached():
            self._path.unlink(missing_ok=True)
        if self._ending.is_set():
            return
        self._ending.set()
        signal.alarm(_STUCK_SECONDS)
        if others := [task for task in self._commands if task is not asyncio.current_task()]:
            for task in others:
                task.cancel()
            await asyncio.wait(others, timeout=_COMMAND_SECONDS)
        await self._host.close()

    def _can_be_reached(self) -> bool:
        """Whether clients can still connect: its socket may have been deleted or replaced."""
        with suppress(OSError):
            return not self._ending.is_set() and os.path.samestat(self._path.stat(), self._socket)
        return False

    def _is_idle(self) -> bool:
        return not self._commands and time.monotonic() - self._used > self._host.idle_seconds

    def _accept(self, reader: StreamReader, writer: StreamWriter) -> None:
        self._used = time.monotonic()
        self._clients.start(self._serve(reader, writer))

    async def _serve(self, reader: StreamReader, writer: StreamWriter) -> None:
        with closing(writer), suppress(asyncio.IncompleteReadError, ConnectionError):
            status = await self._converse(reader, writer)
            last = framed(Frame.DECLINE) if status is None else framed(Frame.EXIT, b"%d" % status)
            writer.write(last)
            writer.close()
            await writer.wait_closed()

    async def _converse(self, reader: StreamReader, writer: StreamWriter) -> int | None:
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
            lambda prompt, typing: ask(Frame.READ, bytes([typing]) + prompt),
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


async def _next_frame(reader: StreamReader) -> bytes:
    _, length = HEADER.unpack(await reader.readexactly(HEADER.size))
    return await reader.readexactly(length)


def main() -> None:
    """Serve the listening socket that is standard input. Whoever ran `up` reads the output."""
    garbage.relax()
    logging.getLogger().addHandler(logging.NullHandler())
    listener, background = socket.socket(fileno=os.dup(0)), Background()
    # This makes it the socket's owner in the eyes of a client, which may have to kill it.
    listener.listen(socket.SOMAXCONN)
    os.write(1, b"\nready")
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(nowhere, descriptor)
    try:
        asyncio.new_event_loop().run_until_complete(background.run(listener))
    finally:
        # A thread that is still at work must not keep the process alive.
        os._exit(0)


if __name__ == "__main__":
    main()
