"""Porthole's end of a running server: its pipes, its exit, and the line to its supervisor."""

import asyncio
import os
import shutil
import signal
import socket
import subprocess
from collections import deque
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from porthole.config.network import host_and_port
from porthole.config.settings import ServerConfig
from porthole.confine import files, spawn
from porthole.confine.denials import Denials
from porthole.confine.inside import channel
from porthole.confine.inside.light import succeeds
from porthole.confine.inside.plan import Failure, Plan, allows, during, parent
from porthole.errors import Unreachable
from porthole.models.servers import Confinement, Reach

if TYPE_CHECKING:
    from porthole.confine.proxy.proxy import Proxy

_READ_AHEAD = 1 << 20
# The supervisor's own steps take at most five seconds.
_STOP_SECONDS = 10
_KNOCK_SECONDS = 0.02


class _Input(asyncio.StreamWriter):
    may_send: Callable[[], bool]

    def write(self, data: bytes | bytearray | memoryview) -> None:
        if self.may_send():
            super().write(data)


class _Output(asyncio.StreamReader):
    spoke = False
    # Called when the server first shows that it runs.
    on_first_word: Callable[[], None] | None = None

    def feed_data(self, data: Any) -> None:
        self.note_life()
        super().feed_data(data)

    def note_life(self) -> None:
        if not self.spoke and self.on_first_word:
            self.on_first_word()
        self.spoke = True


class Process:
    """A running server, made by `launch`. Its `confinement` was probed in this very process."""

    stdin: _Input

    def __init__(
        self, server: ServerConfig, plan: Plan, proxy: "Proxy | None", denials: Denials
    ) -> None:
        self.pid, self.denials = 0, denials
        self.confinement = Confinement(Reach(plan.reach))
        # A Unix socket that leads to its port. With None, the port is reached directly.
        self.socket_path: str | None = None
        # The private paths that only mounts hide, and that a new file in their place would uncover.
        self._covered: list[str] = []
        self._entrance: asyncio.Server | None = None
        self._visitors: set[asyncio.Task[None]] = set()
        self._dialling: deque[asyncio.Future[socket.socket | None]] = deque()
        self.stdout, self.stderr = _Output(_READ_AHEAD), _Output(_READ_AHEAD)
        self._server, self._plan, self._proxy = server, plan, proxy
        self._loop = asyncio.get_running_loop()
        self._started, self._ended = asyncio.Event(), asyncio.Event()
        self._failure = Failure("start", "its supervisor ended")
        self._status: int | None = None
        self._supervisor, self._line = spawn.supervisor(plan.listener)
        # Each is a pipe, until a transport takes it over.
        self._input: Any = self._supervisor.stdin
        self._outputs: list[Any] = [self._supervisor.stdout, self._supervisor.stderr]

    @property
    def speaks_http(self) -> bool:
        return bool(self._plan.port)

    def explain(self, text: str, since: float = 0) -> str:
        """What confinement denied it since then, or in the error `text`, and how to allow that."""
        return self.denials.explain(text, since)

    async def start(self) -> None:
        """Raises Failure if it cannot be confined or run."""
        try:
            await self._connect()
            await self._started.wait()
            if not self.pid:
                said = (await self.stderr.read(4096)).decode(errors="replace").strip()
                last = f" ({said.splitlines()[-1]})" if said else ""
                raise Failure(self._failure.step, f"{self._failure}{last}")
            if self._plan.port and self._plan.reach != Reach.OPEN and not self._plan.sandbox:
                path = self.socket_path = f"{self._plan.folder}/port"
                # The folder is gone if the process has ended already, as a probe's does.
                with during("start", "no way leads to its port"), suppress(FileNotFoundError):
                    self._entrance = await asyncio.start_unix_server(self._admit, path)
        except BaseException:
            await self.stop()
            raise

    async def _connect(self) -> None:
        loop = self._loop
        loop.add_reader(self._line, self._hear)
        # Sent before the first pause, so that the server starts even if the loop then gets busy.
        channel.send(self._line, "plan", vars(self._plan))
        for index, reader in enumerate((self.stdout, self.stderr)):
            protocol = partial(asyncio.StreamReaderProtocol, reader)
            self._outputs[index], _ = await loop.connect_read_pipe(protocol, self._outputs[index])
        protocol = partial(asyncio.StreamReaderProtocol, asyncio.StreamReader())
        self._input, flow = await loop.connect_write_pipe(protocol, self._input)
        self.stdin = _Input(self._input, flow, None, loop)
        self.stdin.may_send = self._before_message

    def _before_message(self) -> bool:
        """Where only mounts hide a private file, end the server once that file is replaced."""
        if self._proxy:
            self._proxy.messages += 1
        for path in self._covered:
            with suppress(OSError):
                inside = os.lstat(f"/proc/{self.pid}/root{path}")
                if os.path.samestat(os.lstat(os.path.realpath(path)), inside):
                    self.denials.notice = (
                        f"It was stopped, since the private {path} is new. This machine can hide"
                        " that only when a server starts."
                    )
                    os.kill(self.pid, signal.SIGKILL)
                    return False
        return True

    def _hear(self) -> None:
        message, descriptors = channel.receive(self._line)
        match message:
            case ("started", pid, guarded, hidden):
                self.pid, plan = pid, self._plan
                if plan.folder:
                    access = files.enforced(self._server, plan, guarded, hidden)
                    self.confinement = Confinement(Reach(plan.reach), files=access)
                if guarded == "present":
                    self._covered = [it for it in plan.private if allows(plan.read, parent(it))]
                self._started.set()
            case ("failed", step, reason):
                self._failure = Failure(step, reason)
            case ("exited", status):
                self._status = status
            case ("accepted", host, port) if self._proxy and descriptors:
                if self._plan.sandbox:
                    succeeds(channel.send, self._line, "received")
                self._proxy.accept(socket.socket(fileno=descriptors[0]), host, port)
            case ("denied", "host", host, port) if self._proxy:
                self._proxy.blocked(host, port)
            case ("denied", kind, what, port):
                self.denials.add(kind, what, port)
            case ("dialled",):
                connection = socket.socket(fileno=descriptors[0]) if descriptors else None
                if not (waiting := self._dialling.popleft()).done():
                    waiting.set_result(connection)
                elif connection:
                    connection.close()
            case ("closed",):
                self._loop.remove_reader(self._line)
                self._line.close()
                self._finishing = self._loop.create_task(self._finish())

    async def listening(self) -> None:
        """Wait until a server that speaks HTTP accepts. Raises ConnectionError if it ends first."""
        while not self._ended.is_set():
            with suppress(OSError):
                (await self._dial())[1].close()
                if self._plan.reach != Reach.OPEN and not self.socket_path:
                    await self._check_listener()
                self.stdout.note_life()
                return
            await asyncio.sleep(_KNOCK_SECONDS)
        raise ConnectionError("it ended before it listened")

    async def _check_listener(self) -> None:
        """On macOS the port is the machine's own, so another program may have it."""
        program, port, groups = shutil.which("lsof") or "/usr/sbin/lsof", self._plan.port, set()
        lsof = [program, "-nPw", "-Fg", "-sTCP:LISTEN", f"-iTCP:{port}"]
        with suppress(OSError):
            done = await asyncio.to_thread(subprocess.run, lsof, capture_output=True)
            groups = {line for line in done.stdout.split() if line.startswith(b"g")}
        if groups != {b"g%d" % self.pid}:
            raise Unreachable(
                f"Another program listens on port {port}, so nothing was sent there. Stop that"
                " program, or choose another port."
            )

    async def _dial(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        if not self.socket_path:
            return await asyncio.open_connection(*host_and_port(self._server.url))
        if succeeds(channel.send, self._line, "dial"):
            self._dialling.append(made := self._loop.create_future())
            if connection := await made:
                connection.setblocking(False)
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                return await asyncio.open_connection(sock=connection)
        raise ConnectionRefusedError

    def _admit(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Join a connection at `socket_path` to the server's port."""

        async def count() -> None:
            if self._proxy:
                self._proxy.messages += 1

        async def carry() -> None:
            from porthole.confine.proxy.streams import join

            with closing(writer), suppress(OSError):
                inside = await self._dial()
                with closing(inside[1]):
                    await join((reader, writer), inside, count)

        self._visitors.add(task := self._loop.create_task(carry()))
        task.add_done_callback(self._visitors.discard)

    async def _finish(self) -> None:
        if self._entrance:
            self._entrance.close()
        for waiting in self._dialling:
            if not waiting.done():
                waiting.set_result(None)
        if self._status is None and self.pid:
            # The supervisor was killed, so what is left of the server's group falls to us.
            with suppress(OSError):
                os.killpg(self.pid, signal.SIGKILL)
            shutil.rmtree(self._plan.folder, ignore_errors=True)
        if self._proxy:
            await self._proxy.close()
        while self._supervisor.poll() is None:
            await asyncio.sleep(0.001)
        self._started.set()
        self._ended.set()

    async def wait(self) -> int:
        """The exit status, or minus the signal, once the whole tree has ended."""
        await self._ended.wait()
        return -signal.SIGKILL if self._status is None else self._status

    async def stop(self) -> None:
        """End of input, then SIGTERM, then SIGKILL. The supervisor goes on if this is cancelled."""
        self._input.close()
        with suppress(OSError):
            self._line.shutdown(socket.SHUT_WR)
        try:
            await asyncio.wait_for(self._ended.wait(), _STOP_SECONDS)
        except TimeoutError:
            self._supervisor.kill()
            await self._ended.wait()
        for visitor in self._visitors:
            visitor.cancel()
        for pipe in self._outputs:
            pipe.close()
