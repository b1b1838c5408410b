"""Do for a server what its plan allows, but Landlock cannot: work in a split folder.

Landlock stays the limit. Whatever is not done here is left to the kernel, which refuses it.
"""
# ruff: noqa: PTH115

import errno
import os
import stat
from _collections_abc import Callable

from porthole.confine.inside import kernel
from porthole.confine.inside.network import hosts_file
from porthole.confine.inside.notices import Notice
from porthole.confine.inside.plan import Plan, allows, parent, upwards

# For reading or for writing: the folders that Landlock splits, and the inodes that it grants.
Grants = tuple[set[str], set[tuple[int, int]]]

WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# Each call's general form, and its arguments: `p` a path, `P` a folder and a path, `i` a number,
# `s` a text, and `R` the flag that removes a folder.
CHANGES = {
    "link": ("linkat", "pp"),
    "linkat": ("linkat", "PP"),
    "mkdir": ("mkdirat", "pi"),
    "mkdirat": ("mkdirat", "Pi"),
    "mknod": ("mknodat", "pi"),
    "mknodat": ("mknodat", "Pi"),
    "rename": ("renameat2", "pp"),
    "renameat": ("renameat2", "PP"),
    "renameat2": ("renameat2", "PPi"),
    "rmdir": ("unlinkat", "pR"),
    "symlink": ("symlinkat", "sp"),
    "symlinkat": ("symlinkat", "sP"),
    "unlink": ("unlinkat", "p"),
    "unlinkat": ("unlinkat", "Pi"),
}
_REMOVE_FOLDER = 0x200


class _LeftToKernel(Exception):
    pass


class Access:
    """Reading or writing: the plan's rules, and how far Landlock's grants follow them."""

    def __init__(self, rules: dict[str, bool], grants: Grants) -> None:
        self._rules, (self.split, self._inodes) = rules, grants
        # Some file systems ignore letter case.
        self._any_case = {path.lower(): ok for path, ok in rules.items()}
        self._guarded = {each.lower() for each in self.split}

    def allows(self, path: str) -> bool:
        return allows(self._rules, path) and allows(self._any_case, path.lower())

    def leads_to_a_denial(self, path: str) -> bool:
        return path.lower() in self._guarded

    def lacks_grant(self, path: str, root: int, *, entry: bool = False) -> bool:
        """Whether no grant covers a path. A folder's grant does not cover its own `entry`."""
        below = ""
        for each in upwards(path):
            if each in self.split:
                if not below or (entry and below == path):
                    return True
                try:
                    found = os.lstat(below[1:], dir_fd=root)
                except OSError:
                    return True
                return (found.st_dev, found.st_ino) not in self._inodes
            below = each
        return False


class FileCalls:
    """Answers the paused calls that name files."""

    def __init__(
        self, plan: Plan, grants: list[Grants], root: int, report: Callable[[str, str], None]
    ) -> None:
        """`root` is the server's own."""
        self._plan, self._root, self._report = plan, root, report
        reading, writing = grants or [(set(), set())] * 2
        self._read, self._write = Access(plan.read, reading), Access(plan.write, writing)
        # Texts that it gets in place of files.
        self._substitutes = dict.fromkeys(plan.blank, "")
        if plan.localhost:
            self._substitutes["/etc/hosts"] = hosts_file(plan)
        self._private = set(plan.private)
        self._handles: list[int] = []

    def handle(self, notice: Notice) -> None:
        try:
            work = self._change(notice) if notice.name in CHANGES else self._open(notice)
            notice.confirm()
        except (_LeftToKernel, OSError, OverflowError, ValueError):
            notice.go_on()
        else:
            try:
                work()
            except OSError as error:
                notice.answer(error=error.errno or 1)
        finally:
            while self._handles:
                os.close(self._handles.pop())

    def _open(self, notice: Notice) -> Callable[[], None]:
        at = int(notice.name == "openat")
        folder = notice.integer(0) if at else kernel.AT_WORKING_FOLDER
        path = _named(notice, at, folder)
        flags, mode = notice.integer(at + 1), notice.integer(at + 2) & 0o7777
        if notice.name == "creat":
            flags, mode = os.O_WRONLY | os.O_CREAT | os.O_TRUNC, flags & 0o7777
        elif notice.name == "truncate":
            flags, mode = os.O_WRONLY, 0
        spelled = os.path.normpath(path)
        if spelled in self._substitutes and not flags & WRITING:
            return lambda: notice.give(_holding(self._substitutes[spelled]), flags)
        if spelled in self._plan.listable and flags & os.O_DIRECTORY and not flags & WRITING:
            handle, real = self._find(path, os.O_DIRECTORY)
            if real == spelled:
                return lambda: notice.give(os.open(".", os.O_RDONLY, dir_fd=handle), flags)
        private = self._private.intersection(upwards(spelled))
        if private and not self._read.allows(spelled):
            return self._refuse(notice, spelled, min(private), flags)
        needed = {"write": self._write} if flags & WRITING else {}
        if not flags & os.O_WRONLY:
            needed["read"] = self._read
        if not flags & WRITING:
            # Most calls are plain reads, and end here without the cost of following links.
            self._check(spelled, needed)
        try:
            handle, real = self._find(path, flags & os.O_NOFOLLOW)
        except FileNotFoundError:
            if not flags & os.O_CREAT or path.endswith("/"):
                raise
            handle, name, real = self._find_entry(path)
            wanted = flags | os.O_NOFOLLOW
        else:
            found = os.fstat(handle)
            if not found.st_nlink or stat.S_IFMT(found.st_mode) not in (stat.S_IFREG, stat.S_IFDIR):
                raise _LeftToKernel
            name, wanted = f"/proc/self/fd/{handle}", flags & ~os.O_NOFOLLOW
        self._check(real, needed)
        # A file in place of such a folder can stand for it, as a file named .git does.
        if flags & WRITING and not flags & os.O_DIRECTORY and self._write.leads_to_a_denial(real):
            raise _LeftToKernel

        def work() -> None:
            if flags & (os.O_CREAT | os.O_TMPFILE & ~os.O_DIRECTORY):
                os.umask(notice.status(b"Umask", 8))
            # A pipe that took the name just now must not hold the supervisor up.
            opened = os.open(name, wanted | os.O_NONBLOCK, mode, dir_fd=handle)
            if notice.name == "truncate":
                self._handles.append(opened)
                os.ftruncate(opened, notice.length(1) & (1 << 63) - 1)
                notice.answer()
            else:
                os.set_blocking(opened, not flags & os.O_NONBLOCK)
                notice.give(opened, flags)

        return work

    def _refuse(self, notice: Notice, path: str, top: str, flags: int) -> Callable[[], None]:
        """Refuse a path at or below the private `top`, even a file that was moved or linked there.

        The folder itself lists as a placeholder, so that a walk through its parent does not fail.
        """
        self._report("read", path)
        # What does not exist is left to the kernel, since programs look for optional files.
        self._find(path, flags & os.O_DIRECTORY)
        if path == top and flags & os.O_DIRECTORY and not flags & WRITING:
            handle, _ = self._find(f"{self._plan.folder}/placeholder", 0)
            return lambda: notice.give(os.open(".", os.O_RDONLY, dir_fd=handle), flags)
        return lambda: notice.answer(error=errno.EACCES)

    def _check(self, path: str, needed: dict[str, Access]) -> None:
        """Returns only for a path that is allowed, and that the kernel would refuse."""
        if not any(access.lacks_grant(path, self._root) for access in needed.values()):
            raise _LeftToKernel
        for kind, access in needed.items():
            self._require(kind, access, path)

    def _require(self, kind: str, access: Access, path: str) -> None:
        if not access.allows(path):
            self._report(kind, path)
            raise _LeftToKernel
        # There, the supervisor could open what the server may not: the supervisor's own memory.
        if path.startswith("/proc/"):
            raise _LeftToKernel

    def _change(self, notice: Notice) -> Callable[[], None]:
        general, layout = CHANGES[notice.name]
        arguments: list[object] = []
        paths, index = [], 0
        for kind in layout:
            if kind in "pP":
                folder = notice.integer(index) if kind == "P" else kernel.AT_WORKING_FOLDER
                index += kind == "P"
                handle, name, real = self._find_entry(_named(notice, index, folder).rstrip("/"))
                arguments += [handle, os.fsencode(name)]
                paths.append(real)
            elif kind == "s":
                arguments.append(os.fsencode(notice.text(index)))
            else:
                arguments.append(_REMOVE_FOLDER if kind == "R" else notice.integer(index))
            index += 1
        for path in paths:
            # A folder that took a private one's place still has its old grant.
            if self._private.intersection(upwards(path)) and not self._write.allows(path):
                self._report("write", path)
                return lambda: notice.answer(error=errno.EACCES)
        if not any(self._write.lacks_grant(path, self._root, entry=True) for path in paths):
            raise _LeftToKernel
        for path in paths:
            self._require("write", self._write, path)
            # To move or replace such a folder would carry a path out of its rule, or into it.
            if general != "mkdirat" and self._write.leads_to_a_denial(path):
                self._report("write", path)
                raise _LeftToKernel

        def work() -> None:
            os.umask(notice.status(b"Umask", 8))
            notice.answer(kernel.call(general, *arguments))

        return work

    def _find(self, path: str, flags: int) -> tuple[int, str]:
        """A handle and its real path. Only the handle is used, so a new link changes nothing."""
        self._handles.append(handle := kernel.open_within(self._root, path, flags))
        return handle, os.readlink(f"/proc/self/fd/{handle}")

    def _find_entry(self, path: str) -> tuple[int, str, str]:
        """A handle on a path's folder, its name there, and its real path."""
        name = path.rpartition("/")[2]
        if name in ("", ".", ".."):
            raise _LeftToKernel
        handle, folder = self._find(parent(path), os.O_DIRECTORY)
        return handle, name, f"{folder.rstrip('/')}/{name}"


def _named(notice: Notice, index: int, folder: int) -> str:
    if not (text := notice.text(index)) or not (path := notice.absolute(text, folder))[0] == "/":
        raise _LeftToKernel
    return "/" + path.lstrip("/")


def _holding(text: str) -> int:
    descriptor = kernel.call("memfd_create", b"substitute")
    os.pwrite(descriptor, text.encode(), 0)
    return descriptor
