"""Start one server, and end its whole tree when it exits or when Porthole lets go.

Porthole lets go by closing its end of a socket, which the kernel also does if Porthole is killed.

A server's whole process tree. On Linux, orphans become the supervisor's children.
"""

# ruff: noqa: PTH106, PTH108, PTH114, PTH123, PTH208

import os
import select
import signal
import socket
import sys
import time

from porthole.confine.inside import channel, child
from porthole.confine.inside.plan import Failure, Plan, during

TYPE_CHECKING = False
if TYPE_CHECKING:
    from porthole.confine.inside.exits import Exits


class Tree:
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


# Seconds for a server to exit at the end of its input, and then after each signal.
_PATIENCE = 1.0
_STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP}


def main(descriptor: int) -> None:
    porthole = socket.socket(fileno=descriptor)
    porthole.set_inheritable(False)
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
    def __init__(self, plan: Plan, porthole: socket.socket) -> None:
        self._plan, self._porthole = plan, porthole
        self._exits: Exits | None = None
        self._signals, writer = os.pipe()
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
        namespaces = sys.platform == "linux"
        try:
            server = self._start(namespaces=namespaces)
        except Failure as failure:
            if failure.step != "namespaces" or self._plan.reach != "sealed":
                raise
            # A fresh process, since one that entered a useless namespace cannot leave it.
            server = self._start(namespaces=(namespaces := False))
        tree = Tree(server)
        try:
            # Only the server holds its pipes, so that Porthole sees them close.
            nothing = os.open(os.devnull, os.O_RDWR)
            for stream in range(3):
                os.dup2(nothing, stream)
            channel.send(self._porthole, "started", server, namespaces or bool(self._plan.sandbox))
            self._attend(tree, [self._porthole.fileno()], None)
            if not self._plan.discard_writes:
                self._attend(tree, [], _PATIENCE)
        finally:
            self._end(tree)
        return tree.status

    def _start(self, *, namespaces: bool) -> int:
        ours, theirs = socket.socketpair()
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
            with ours:
                self._release(ours)
        except Failure:
            os.waitpid(server, 0)
            raise
        return server

    def _release(self, line: socket.socket) -> None:
        """Returns once the child has passed the probe and has become the server."""
        message, descriptors = channel.receive(line)
        if message[0] == "closed":
            raise Failure("confinement", "it ended before the probe had passed")
        if message[0] == "confined":
            if self._plan.reach == "watched":
                from porthole.confine.inside.exits import Exits

                with during("confinement", "its network could not be joined to the proxy"):
                    self._exits = Exits(self._plan, self._porthole, descriptors)
            channel.send(line, "go" if self._plan.program else "stop")
            message, _ = channel.receive(line)
        if message[0] == "failed":
            raise Failure(*message[1:])

    def _attend(self, tree: Tree, stoppers: list[int], seconds: float | None) -> None:
        """Until the server exits, a stopper is readable, a stop signal comes, or time is up."""
        deadline = None if seconds is None else time.monotonic() + seconds
        while tree.alive() and tree.status is None:
            left = None if deadline is None else deadline - time.monotonic()
            if left is not None and left <= 0:
                return
            exits = self._exits.descriptors() if self._exits else []
            for ready in select.select([self._signals, *stoppers, *exits], [], [], left)[0]:
                if ready == self._signals:
                    if _STOP_SIGNALS.intersection(os.read(ready, 4096)):
                        return
                elif ready in stoppers:
                    return
                elif self._exits:
                    self._exits.attend(ready)

    def _end(self, tree: Tree) -> None:
        # SIGKILL is repeated, for processes that were forked while the tree was being read.
        for number, seconds in [(signal.SIGTERM, _PATIENCE), *[(signal.SIGKILL, 0.05)] * 60]:
            if not tree.alive():
                return
            tree.signal(number)
            deadline = time.monotonic() + seconds
            while tree.alive() and time.monotonic() < deadline:
                if select.select([self._signals], [], [], 0.02)[0]:
                    os.read(self._signals, 4096)
