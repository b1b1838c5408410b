"""A server's system call, paused by its filter until the supervisor answers it."""
# ruff: noqa: PTH115, PTH123

import ctypes
import fcntl
import os
import select
import struct
from _collections_abc import Callable

from porthole.confine.inside import kernel
from porthole.confine.inside.light import closing, ignoring_errors, succeeds

_RECEIVE, _ANSWER, _STILL_WAITING = 0xC0502100, 0xC0182101, 0x40082102
_ADD_DESCRIPTOR, _SET_FLAGS = 0x40182103, 0x40082104
_GO_ON, _WAKE_ON_THIS_CPU = 1, 1
_LONGEST_PATH = 4096
Handler = Callable[["Notice"], None]


def possible() -> bool:
    """Whether the kernel can hand a paused call a descriptor, and Yama lets us read its memory."""
    release = [int(part) for part in os.uname().release.split("-")[0].split(".")[:2]]
    with ignoring_errors(), open("/proc/sys/kernel/yama/ptrace_scope", "rb", buffering=0) as file:
        if int(file.read()) >= 2:
            return False
    return release >= [5, 9]


def can_take_descriptors() -> bool:
    """A container's own filter may deny this."""
    return succeeds(lambda: os.close(_take(os.getpid(), 0)))


def _take(process: int, descriptor: int) -> int:
    with closing(kernel.call("pidfd_open", process)) as handle:
        return kernel.call("pidfd_getfd", handle, descriptor)


class Notice:
    """One paused call. Its arguments are fixed, but what they point to can change at any time."""

    def __init__(self, notices: int, raw: bytes) -> None:
        self._notices = notices
        self._ticket, self.thread, number, *arguments = struct.unpack("QI4xi12x6Q", raw)
        self.name = kernel.NAMES[number]
        self._arguments: list[int] = arguments

    def integer(self, index: int) -> int:
        return ctypes.c_int(self._arguments[index]).value

    def length(self, index: int) -> int:
        return self._arguments[index]

    def memory(self, index: int, size: int) -> bytes:
        with closing(os.open(f"/proc/{self.thread}/mem", os.O_RDONLY)) as memory:
            return os.pread(memory, size, self._arguments[index])

    def text(self, index: int) -> str:
        return os.fsdecode(self.memory(index, _LONGEST_PATH).partition(b"\0")[0])

    def absolute(self, path: str, folder: int = kernel.AT_WORKING_FOLDER) -> str:
        """A path of the caller's, which may be relative to a folder that it has open."""
        if path.startswith("/"):
            return path
        link = "cwd" if folder == kernel.AT_WORKING_FOLDER else f"fd/{folder}"
        return f"{os.readlink(f'/proc/{self.thread}/{link}').rstrip('/')}/{path}"

    def status(self, field: bytes, base: int = 10) -> int:
        with open(f"/proc/{self.thread}/status", "rb", buffering=0) as file:
            return int(file.read(1024).partition(b"\n" + field + b":")[2].split()[0], base)

    def take(self, index: int) -> int:
        """Our own descriptor for the open file that an argument names."""
        return _take(self.status(b"Tgid"), self.integer(index))

    def confirm(self) -> None:
        """Raises OSError if the caller has gone, since its id may be another process's by now."""
        fcntl.ioctl(self._notices, _STILL_WAITING, struct.pack("Q", self._ticket))

    def answer(self, result: int = 0, error: int = 0, flags: int = 0) -> None:
        reply = struct.pack("QqiI", self._ticket, result, -error, flags)
        try:
            fcntl.ioctl(self._notices, _ANSWER, reply)
        except FileNotFoundError:
            # It was killed while it waited.
            return

    def go_on(self) -> None:
        """Leave the call to the kernel. Only for calls that the kernel's own rules keep safe."""
        self.answer(flags=_GO_ON)

    def give(self, descriptor: int, flags: int) -> None:
        """Answer with an open file, which is then closed here."""
        request = struct.pack("QIIII", self._ticket, 0, descriptor, 0, flags & os.O_CLOEXEC)
        with closing(descriptor):
            theirs = kernel.call("ioctl", self._notices, _ADD_DESCRIPTOR, request)
        self.answer(theirs)


def dispatcher(notices: int, of_sockets: Handler, of_files: Handler) -> Callable[[], None]:
    """What to do when the descriptor of a server's paused calls is readable."""
    waiting = select.poll()
    waiting.register(notices)
    # Before Linux 6.6 this fails, and each answer just takes a little longer.
    succeeds(fcntl.ioctl, notices, _SET_FLAGS, _WAKE_ON_THIS_CPU)

    def answer() -> None:
        if any(events & select.POLLIN for _, events in waiting.poll(0)):
            notice = Notice(notices, fcntl.ioctl(notices, _RECEIVE, bytes(80)))
            (of_sockets if notice.name in ("socket", "listen", "connect") else of_files)(notice)

    return answer
