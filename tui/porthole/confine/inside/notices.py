"""A server's system call, paused by its filter until the supervisor answers it."""
# ruff: noqa: PTH115, PTH123

import ctypes
import fcntl
import os
import select
import struct

from porthole.confine.inside import kernel

_RECEIVE, _ANSWER, _STILL_WAITING = 0xC0502100, 0xC0182101, 0x40082102
_ADD_DESCRIPTOR, _SET_FLAGS = 0x40182103, 0x40082104
_GO_ON, _WAKE_ON_THIS_CPU = 1, 1
_LONGEST_PATH = 4096


def possible() -> bool:
    """Whether the kernel can hand a paused call a descriptor, and Yama lets us read its memory."""
    release = [int(part) for part in os.uname().release.split("-")[0].split(".")[:2]]
    try:
        with open("/proc/sys/kernel/yama/ptrace_scope", "rb", buffering=0) as file:
            scope = int(file.read())
    except OSError:
        scope = 0
    return release >= [5, 9] and scope < 2


def can_take_descriptors() -> bool:
    """A container's own filter may deny this."""
    try:
        os.close(_take(os.getpid(), 0))
    except OSError:
        return False
    return True


def _take(process: int, descriptor: int) -> int:
    handle = kernel.call("pidfd_open", process)
    try:
        return kernel.call("pidfd_getfd", handle, descriptor)
    finally:
        os.close(handle)


class Notices:
    """The paused calls of one server's whole tree."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._waiting = select.poll()
        self._waiting.register(descriptor)
        try:
            fcntl.ioctl(descriptor, _SET_FLAGS, _WAKE_ON_THIS_CPU)
        except OSError:
            # Before Linux 6.6, each answer just takes a little longer.
            return

    def next(self) -> "Notice | None":
        if not any(events & select.POLLIN for _, events in self._waiting.poll(0)):
            return None
        return Notice(self.descriptor, fcntl.ioctl(self.descriptor, _RECEIVE, bytes(80)))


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
        memory = os.open(f"/proc/{self.thread}/mem", os.O_RDONLY)
        try:
            return os.pread(memory, size, self._arguments[index])
        finally:
            os.close(memory)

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
        try:
            theirs = kernel.call("ioctl", self._notices, _ADD_DESCRIPTOR, request)
        finally:
            os.close(descriptor)
        self.answer(theirs)
