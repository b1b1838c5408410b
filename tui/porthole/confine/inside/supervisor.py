"""Start one server, and end its whole tree when it exits or when Porthole lets go.

Porthole lets go by closing its end of a socket, which the kernel also does if Porthole is killed.
"""
# ruff: noqa: PTH106, PTH108, PTH114, PTH123, PTH208

import _socket
import os
import select
import sys
import time

from porthole.confine.inside import channel, child
from porthole.confine.inside.plan import Failure, Means, Plan, during

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from collections.abc import Callable

    from porthole.confine.inside.exits import Exits
else:
    import _signal as signal

# Seconds for a server to exit at the end of its input, and then after each signal.
_PATIENCE = 1.0
_STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP}


def main(descriptor: int) -> None:
    porthole = _socket.socket(fileno=descriptor)
    os.set_inheritable(descriptor, False)
    message, _ = channel.receive(porthole)
    if message[0] != "plan":
        return
    plan = Plan(**message[1])
    try:
        last: tuple[object, ...] = ("exited", _Supervisor(plan, porthole).run())
    except Failure as failure:
        last = ("failed", failure.step, str(failure))
    finally:
        _remove(plan.folder)
    channel.send(porthole, *last)
    os._exit(0)


def _remove(folder: str) -> None:
    # The server could have swapped it for a link to a folder that was hidden from it.
    if os.path.islink(folder):
        return
    try:
        for entry in os.scandir(folder):
            if entry.is_dir(follow_symlinks=False):
                _remove(entry.path)
            else:
                os.unlink(entry.path)
        os.rmdir(folder)
    except OSError:
        return


class _Supervisor:
    def __init__(self, plan: Plan, porthole: _socket.socket) -> None:
        self._plan, self._porthole = plan, porthole
        self._exits: Exits | None = None
        # What to do when a descriptor is readable.
        self._handlers: dict[int, Callable[[], None]] = {}
        self._running = self._stopping = False
        self._signals, writer = os.pipe()
        self._handlers[self._signals] = self._read_signals
        os.set_blocking(writer, False)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, *_STOP_SIGNALS):
            signal.signal(number, lambda *_: None)
        if plan.listener >= 0:
            os.set_inheritable(plan.listener, False)
        if sys.platform == "linux":
            from porthole.confine.inside import kernel

            kernel.set_option(kernel.CHILD_SUBREAPER, 1)

    def run(self) -> int | None:
        if self._plan.folder:
            # Loaded before the fork, since both sides of it need this.
            import socket  # noqa: F401
        # In a namespace, other users' files seem to be nobody's, which upsets ssh and git. An open
        # server is spared that where Landlock suffices.
        namespaces = not (self._plan.sandbox or self._plan.only_hides)
        try:
            server, guarded = self._start(namespaces=namespaces)
        except Failure as failure:
            if failure.step != "namespaces":
                raise
            # A fresh process, since one that entered a useless namespace cannot leave it.
            server, guarded = self._start(namespaces=not namespaces)
        tree = Tree(server)
        try:
            # Only the server holds its pipes, so that Porthole sees them close.
            nothing = os.open(os.devnull, os.O_RDWR)
            for stream in range(3):
                os.dup2(nothing, stream)
            channel.send(self._porthole, "started", server, guarded)
            self._handlers[self._porthole.fileno()] = self._hear
            while tree.runs() and not self._stopping:
                self._handle_next(None)
            # A server that speaks HTTP does not notice the end of its input.
            if not (self._plan.discard_writes or self._plan.port):
                self._wait(tree.runs, _PATIENCE)
        finally:
            self._end(tree)
        return tree.status

    def _start(self, *, namespaces: bool) -> tuple[int, object]:
        """Returns the server's id, and how far its files are guarded."""
        ours, theirs = _socket.socketpair()
        with during("start", "no process could be made for it"):
            server = os.fork()
        if not server:
            try:
                ours.close()
                self._porthole.close()
                child.run(self._plan, theirs, namespaces=namespaces)
            except Exception as error:
                channel.send(theirs, "failed", "confinement", f"confining it failed ({error!r})")
            finally:
                os._exit(0)
        theirs.close()
        try:
            return server, self._release(ours)
        except Failure:
            os.kill(server, signal.SIGKILL)
            os.waitpid(server, 0)
            raise
        finally:
            ours.close()

    def _release(self, line: _socket.socket) -> object:
        """Returns once the child has passed the probe and has become the server."""
        guarded = None
        while True:
            while not self._handle_next(None, line):
                pass
            message, descriptors = channel.receive(line)
            match message:
                case ("filtered", means, read, write, grants):
                    self._plan.read, self._plan.write = read, write
                    with during("confinement", "its system calls could not be supervised"):
                        self._serve(Means(**means), grants, descriptors)
                case ("confined", guarded):
                    self._running = True
                    if self._exits:
                        self._exits.begin()
                    channel.send(line, "go" if self._plan.program else "stop")
                case ("failed", step, reason):
                    raise Failure(step, reason)
                case _ if guarded is None:
                    raise Failure("confinement", "it ended before the probe had passed")
                case _:
                    return guarded

    def _serve(
        self,
        means: Means,
        grants: list[tuple[set[str], set[tuple[int, int]]]],
        descriptors: list[int],
    ) -> None:
        """The descriptors are the server's root, its namespaces if any, and its notices if any."""
        plan = self._plan
        root, *namespaces = descriptors or [-1]
        listener = namespaces.pop() if means.notices else -1
        if not plan.sandbox:
            from porthole.confine.inside import kernel

            for namespace in namespaces:
                kernel.call("setns", namespace)
        if plan.reach != "open":
            from porthole.confine.inside.exits import Exits

            self._exits = Exits(plan, means, self._porthole, self._handlers, root)
        if not means.notices:
            return
        from porthole.confine.inside.file_calls import Access, FileCalls
        from porthole.confine.inside.network import hosts_file
        from porthole.confine.inside.notices import Notices

        kernel.suspend_privileges()
        reading, writing = grants or [(set(), set())] * 2
        texts = dict.fromkeys(plan.blank, "")
        if plan.localhost:
            texts["/etc/hosts"] = hosts_file(plan)
        accesses = Access(plan.read, *reading), Access(plan.write, *writing)
        files, notices = FileCalls(root, *accesses, plan, texts, self._report), Notices(listener)

        def answer() -> None:
            if notice := notices.next():
                of_sockets = notice.name in ("socket", "listen", "connect")
                (self._exits if self._exits and of_sockets else files).handle(notice)

        self._handlers[listener] = answer

    def _report(self, kind: str, path: str) -> None:
        if self._running and "/__pycache__" not in path:
            channel.send(self._porthole, "denied", kind, path, 0)

    def _read_signals(self) -> None:
        self._stopping |= bool(_STOP_SIGNALS.intersection(os.read(self._signals, 4096)))

    def _hear(self) -> None:
        message, _ = channel.receive(self._porthole)
        if message == ("closed",):
            del self._handlers[self._porthole.fileno()]
            self._stopping = True
        elif self._exits:
            (self._exits.dial if message == ("dial",) else self._exits.received)()

    def _handle_next(self, seconds: float | None, *lines: _socket.socket) -> bool:
        """Wait for work and do it. Says whether one of the lines is readable."""
        ready = select.select(
            [*self._handlers, *map(_socket.socket.fileno, lines)], [], [], seconds
        )
        for descriptor in ready[0]:
            try:
                self._handlers.get(descriptor, int)()
            except OSError:
                # One connection's failure, as when a process dies halfway, must not stop the rest.
                continue
        return any(line.fileno() in ready[0] for line in lines)

    def _wait(self, still: "Callable[[], bool]", seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while still() and time.monotonic() < deadline:
            self._handle_next(0.02)

    def _end(self, tree: "Tree") -> None:
        # SIGKILL is repeated, for processes that were forked while the tree was being read.
        for number, seconds in [(signal.SIGTERM, _PATIENCE), *[(signal.SIGKILL, 0.05)] * 60]:
            if not tree.alive():
                return
            tree.signal(number)
            self._wait(tree.alive, seconds)


class Tree:
    """A server's whole process tree. On Linux, orphans become the supervisor's children."""

    def __init__(self, server: int) -> None:
        self._server = server
        # The server's exit status, or minus the signal that ended it.
        self.status: int | None = None

    def alive(self) -> bool:
        """Collects whatever has exited, and says whether anything is left."""
        try:
            while (exited := os.waitpid(-1, os.WNOHANG))[0]:
                if exited[0] == self._server:
                    self.status = os.waitstatus_to_exitcode(exited[1])
        except ChildProcessError:
            return sys.platform != "linux" and _signal(-self._server, 0)
        return True

    def runs(self) -> bool:
        """Whether the server itself has yet to exit."""
        return self.alive() and self.status is None

    def signal(self, number: int) -> None:
        for process in _descendants() if sys.platform == "linux" else [-self._server]:
            _signal(process, number)


def _signal(process: int, number: int) -> bool:
    try:
        os.kill(process, number)
    except OSError:
        return False
    return True


def _descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb", buffering=0) as file:
                parent = int(file.read().rpartition(b")")[2].split()[1])
        except (OSError, IndexError):
            continue
        children.setdefault(parent, []).append(int(name))
    found = children.pop(os.getpid(), [])
    for process in found:
        found += children.pop(process, [])
    return found
