"""Start one server, and end its whole tree when it exits or when Porthole lets go.

Porthole lets go by closing its end of a socket, which the kernel also does if Porthole is killed.
"""
# ruff: noqa: PTH106, PTH108, PTH112, PTH114, PTH123, PTH208

import _signal as signal  # type: ignore[import-not-found]
import _socket
import os
import select
import sys
import time
from _collections_abc import Callable

from porthole.confine.inside import channel, kernel
from porthole.confine.inside.light import ignoring_errors, succeeds
from porthole.confine.inside.plan import Failure, Means, Plan, during

TYPE_CHECKING = False
if TYPE_CHECKING:
    from porthole.confine.inside.exits import Exits
    from porthole.confine.inside.file_calls import Grants

# Seconds for a server to exit at the end of its input, and then after each signal.
_PATIENCE = 1.0
_STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP}


def main(descriptor: int) -> None:
    line = _socket.socket(fileno=descriptor)
    os.set_inheritable(descriptor, False)
    match channel.receive(line)[0]:
        case ("plan", fields):
            plan = Plan(**fields)
            try:
                last: tuple[object, ...] = ("exited", _Supervisor(plan, line).run())
            except Failure as failure:
                last = ("failed", failure.step, str(failure))
            finally:
                _remove(plan.folder)
            channel.send(line, *last)
        case ("sandboxed", fields):
            # On macOS, the supervisor's child goes on here, under sandbox-exec.
            _become_server(Plan(**fields), line, namespaces=False)
    os._exit(0)


def _become_server(plan: Plan, supervisor: _socket.socket, *, namespaces: bool) -> None:
    """Confine this process, report what the probe found, and run the server in it."""
    try:
        found: tuple[str, list[str]] = "", []
        if plan.folder:
            from porthole.confine.inside import child

            found = child.confine(plan, supervisor, namespaces=namespaces)
        kernel.set_option(kernel.PARENT_DEATH_SIGNAL, signal.SIGKILL)
        channel.send(supervisor, "confined", *found)
        if channel.receive(supervisor)[0] != ("go",):
            return
        # Python ignores these two, and a program would inherit that.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        with during("start", f"its folder {plan.cwd} cannot be entered"):
            os.chdir(plan.cwd)
        with during("start", f"{plan.program} cannot be run, or its #! line is wrong"):
            os.execve(plan.program, plan.arguments, plan.environment)
    except Failure as failure:
        channel.send(supervisor, "failed", failure.step, str(failure))
    except Exception as error:
        channel.send(supervisor, "failed", "confinement", f"confining it failed ({error!r})")


def _remove(path: str) -> None:
    with ignoring_errors():
        # The server could have swapped a folder for a link to one that was hidden from it.
        if os.path.islink(path) or not os.path.isdir(path):
            os.unlink(path)
            return
        for name in os.listdir(path):
            _remove(f"{path}/{name}")
        os.rmdir(path)


class _Supervisor:
    def __init__(self, plan: Plan, porthole: _socket.socket) -> None:
        self._plan, self._porthole = plan, porthole
        self._exits: Exits | None = None
        self._server, self._stopping = 0, False
        # The server's exit status, or minus the signal that ended it.
        self._status: int | None = None
        self._signals, writer = os.pipe()
        # What to do when a descriptor is readable.
        self._handlers: dict[int, Callable[[], None]] = {self._signals: self._read_signals}
        os.set_blocking(writer, False)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, *_STOP_SIGNALS):
            signal.signal(number, lambda *_: None)
        if plan.listener >= 0:
            os.set_inheritable(plan.listener, False)
        # On Linux, the tree's orphans then become this process's children.
        kernel.set_option(kernel.CHILD_SUBREAPER, 1)

    def run(self) -> int | None:
        if self._plan.folder:
            # Loaded before the fork, since both sides of it need most of this.
            from porthole.confine.inside import child, exits  # noqa: F401
        # In a namespace, other users' files seem to be nobody's, which upsets ssh and git. An open
        # server is spared that where Landlock suffices.
        namespaces = not (self._plan.sandbox or self._plan.only_hides)
        try:
            found = self._start(namespaces=namespaces)
        except Failure as failure:
            if failure.step != "namespaces":
                raise
            # A fresh process, since one that entered a useless namespace cannot leave it.
            found = self._start(namespaces=not namespaces)
        try:
            # Only the server holds its pipes, so that Porthole sees them close.
            nothing = os.open(os.devnull, os.O_RDWR)
            for stream in range(3):
                os.dup2(nothing, stream)
            channel.send(self._porthole, "started", self._server, *found)
            self._handlers[self._porthole.fileno()] = self._hear
            while self._server_runs() and not self._stopping:
                self._handle_next(None)
            # A server that speaks HTTP does not notice the end of its input.
            if not (self._plan.discard_writes or self._plan.port):
                self._wait(self._server_runs, _PATIENCE)
        finally:
            self._end_tree()
        return self._status

    def _start(self, *, namespaces: bool) -> list[object]:
        """Returns what the probe found, once a child has passed it and has become the server."""
        ours, theirs = _socket.socketpair()
        with during("start", "no process could be made for it"):
            self._server = os.fork()
        if not self._server:
            try:
                ours.close()
                self._porthole.close()
                os.setsid()
                _become_server(self._plan, theirs, namespaces=namespaces)
            finally:
                os._exit(0)
        theirs.close()
        try:
            return self._release(ours)
        except Failure:
            os.kill(self._server, signal.SIGKILL)
            os.waitpid(self._server, 0)
            raise
        finally:
            ours.close()

    def _release(self, line: _socket.socket) -> list[object]:
        found: list[object] = []
        while True:
            while line.fileno() not in self._handle_next(None, line.fileno()):
                pass
            message, descriptors = channel.receive(line)
            match message:
                case ("filtered", means, read, write, grants):
                    self._plan.read, self._plan.write = read, write
                    self._serve(Means(**means), grants, *descriptors)
                case ("sandboxed", _):
                    self._serve(Means(), [])
                    channel.send(line, *message)
                case ("confined", *found):
                    if self._exits:
                        self._exits.begin()
                    channel.send(line, "go" if self._plan.program else "stop")
                case ("failed", step, reason):
                    raise Failure(step, reason)
                case _ if not found:
                    raise Failure("confinement", "it ended before the probe had passed")
                case _:
                    return found

    def _serve(self, means: Means, grants: list["Grants"], root: int = -1, *others: int) -> None:
        """The descriptors are the server's root, its namespaces if any, and its notices if any."""
        from porthole.confine.inside import exits, file_calls, notices

        with during("confinement", "its system calls could not be supervised"):
            for namespace in others[:-1] if means.notices else others:
                kernel.call("setns", namespace)
            sockets = self._exits = exits.Exits(
                self._plan, means, root, self._porthole, self._handlers
            )
            if means.notices:
                kernel.suspend_privileges()
                files = file_calls.FileCalls(self._plan, grants, root, sockets.report)
                self._handlers[others[-1]] = notices.dispatcher(
                    others[-1], sockets.handle, files.handle
                )

    def _read_signals(self) -> None:
        self._stopping |= bool(_STOP_SIGNALS.intersection(os.read(self._signals, 4096)))

    def _hear(self) -> None:
        message, _ = channel.receive(self._porthole)
        if message == ("closed",):
            del self._handlers[self._porthole.fileno()]
            self._stopping = True
        elif self._exits:
            (self._exits.dial if message == ("dial",) else self._exits.received)()

    def _handle_next(self, seconds: float | None, *others: int) -> list[int]:
        """Wait for work and do it. Returns the descriptors that were readable."""
        ready = select.select([*self._handlers, *others], [], [], seconds)[0]
        for descriptor in ready:
            # One connection's failure, as when a process dies halfway, must not stop the rest.
            succeeds(self._handlers.get(descriptor, int))
        return ready

    def _wait(self, still: Callable[[], bool], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while still() and time.monotonic() < deadline:
            self._handle_next(0.02)

    def _tree_runs(self) -> bool:
        """Collects whatever has exited, and says whether anything is left."""
        try:
            while (exited := os.waitpid(-1, os.WNOHANG))[0]:
                if exited[0] == self._server:
                    self._status = os.waitstatus_to_exitcode(exited[1])
        except ChildProcessError:
            return sys.platform != "linux" and succeeds(os.kill, -self._server, 0)
        return True

    def _server_runs(self) -> bool:
        return self._tree_runs() and self._status is None

    def _end_tree(self) -> None:
        # SIGKILL is repeated, for processes that were forked while the tree was being read.
        for number, seconds in [(signal.SIGTERM, _PATIENCE), *[(signal.SIGKILL, 0.05)] * 60]:
            if not self._tree_runs():
                return
            for process in _descendants() if sys.platform == "linux" else [-self._server]:
                succeeds(os.kill, process, number)
            self._wait(self._tree_runs, seconds)


def _descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with ignoring_errors(), open(f"/proc/{name}/stat", "rb", buffering=0) as file:
            for parent in file.read().rpartition(b")")[2].split()[1:2]:
                children.setdefault(int(parent), []).append(int(name))
    found = children.pop(os.getpid(), [])
    for process in found:
        found += children.pop(process, [])
    return found
