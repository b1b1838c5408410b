"""Landlock rules for a server's files. They also keep it from other processes and their sockets.

Landlock can only allow. To deny one path, each folder above it is *split*: that folder gets no
rule, and its other entries each get their own. file_calls.py makes up for what that takes away.
"""

import os
import stat
import struct

from porthole.confine.inside import kernel
from porthole.confine.inside.light import closing, ignoring_errors
from porthole.confine.inside.plan import Means, Plan, allows, upwards

_WRITE_FILE, _READ_FILE, _READ_FOLDER, _MAKE_SOCKET = 1 << 1, 1 << 2, 1 << 3, 1 << 9
_REMOVE_AND_MAKE, _MOVE, _TRUNCATE, _REACH_SOCKET = 0x1FF0, 1 << 13, 1 << 14, 1 << 16
_CONNECT_TCP, _OUTSIDE_SOCKETS, _OUTSIDE_SIGNALS = 2, 1, 2
# The first versions that cover each of these.
MOVES, TRUNCATION, PORTS, SCOPES, UNIX_SOCKETS = 2, 3, 4, 6, 9
# Entries of a split folder past these are left to the supervisor, so that a start stays quick.
_MOST_ENTRIES = 1000


def version() -> int:
    with ignoring_errors():
        return kernel.call("landlock_create_ruleset", 0, 0, 1)
    return 0


class RuledPaths:
    """Where the kernel itself allows one kind of access."""

    def __init__(self, rules: dict[str, bool]) -> None:
        self.rules = rules
        above = {each for path, ok in rules.items() if not ok for each in upwards(path)[1:]}
        self.split = {folder for folder in above if allows(rules, folder)}
        self.inodes: set[tuple[int, int]] = set()
        self.complete = True

    def paths(self, *, helped: bool, programs: list[str]) -> list[str]:
        """What to grant. With the supervisor's help, the list need not be complete.

        The supervisor can open a file, but not run it. So the way to `programs` is always listed.
        """
        found = [path for path, ok in self.rules.items() if ok and path not in self.split]
        # Under another spelling, a denied entry would not be recognised.
        for folder in (each for each in self.split if os.path.realpath(each) == each):
            with ignoring_errors(), os.scandir(folder) as entries:
                for count, entry in enumerate(entries):
                    if helped and count == _MOST_ENTRIES:
                        self.complete = False
                        found += filter(self._has_no_rule, _entries_towards(folder, programs))
                        break
                    if self._has_no_rule(entry.path) and not entry.is_symlink():
                        found.append(entry.path)
        return found

    def _has_no_rule(self, path: str) -> bool:
        return path not in self.rules and path not in self.split


def _entries_towards(folder: str, paths: list[str]) -> set[str]:
    """The entries of the folder that those paths lead through."""
    start = folder.rstrip("/") + "/"
    return {start + it[len(start) :].partition("/")[0] for it in paths if it.startswith(start)}


class Ruleset:
    """One server's rules, built before they are entered."""

    def __init__(self, plan: Plan, means: Means) -> None:
        # Mounts hide a path without a split. A split with no help would break ordinary work.
        splits = means.notices or (plan.listed and not means.namespaces)
        private = dict.fromkeys(plan.private, False) if splits else {}
        self.read = RuledPaths(_rules(plan.read, splits and not means.namespaces) | private)
        self.write = RuledPaths(_rules(plan.write, splits))
        self.splits = splits
        found, closed = means.landlock, plan.reach != "open"
        reading = _READ_FILE | _READ_FOLDER
        writing = _WRITE_FILE | _REMOVE_AND_MAKE
        writing |= _MOVE * (found >= MOVES) | _TRUNCATE * (found >= TRUNCATION)
        files = reading | writing | _REACH_SOCKET * (closed and found >= UNIX_SOCKETS)
        network = _CONNECT_TCP * (closed and means.sockets and found >= PORTS)
        scopes = _OUTSIDE_SIGNALS * (not plan.only_hides) | _OUTSIDE_SOCKETS * closed
        # An older kernel accepts the fields that it does not know, as long as they are zero.
        attributes = struct.pack("QQQ", files, network, scopes * (found >= SCOPES))
        self._descriptor = kernel.call("landlock_create_ruleset", attributes, len(attributes))
        places = [plan.program, *plan.environment.get("PATH", "").split(os.pathsep)]
        programs = [os.path.realpath(place) for place in places if place]
        for grants, rights in ((self.read, reading), (self.write, writing)):
            for path in grants.paths(helped=means.notices, programs=programs):
                if inode := self._grant(path, rights):
                    grants.inodes.add(inode)
        # Such a grant reaches all the way down, so the supervisor opens these if it can.
        for folder in () if means.notices else (*plan.listable, *self.read.split):
            self._grant(folder, _READ_FOLDER)
        for folder in self.write.split.intersection(self.write.rules):
            self._grant(folder, _MAKE_SOCKET)

    def _grant(self, path: str, rights: int) -> tuple[int, int] | None:
        """Returns the inode. After an error, the path stays denied."""
        with ignoring_errors(), closing(os.open(path, os.O_PATH | os.O_NOFOLLOW)) as handle:
            found = os.fstat(handle)
            if not stat.S_ISDIR(found.st_mode):
                rights &= _READ_FILE | _WRITE_FILE | _TRUNCATE
            kernel.call(
                "landlock_add_rule", self._descriptor, 1, struct.pack("=Qi", rights, handle)
            )
            return found.st_dev, found.st_ino
        return None

    def enter(self) -> None:
        kernel.call("landlock_restrict_self", self._descriptor)


def _rules(rules: dict[str, bool], with_denials: bool) -> dict[str, bool]:
    return {path: ok for path, ok in rules.items() if ok or with_denials}
