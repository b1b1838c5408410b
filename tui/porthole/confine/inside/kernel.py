"""Linux system calls that the standard library does not offer."""
# ruff: noqa: PTH123

import ctypes
import os
import struct
import sys

NEW_MOUNTS, NEW_IPC, NEW_USERS, NEW_NETWORK = 0x20000, 0x8000000, 0x10000000, 0x40000000
PARENT_DEATH_SIGNAL, CHILD_SUBREAPER, _NO_NEW_PRIVILEGES = 1, 36, 38
AT_WORKING_FOLDER = -100

# Each processor's AUDIT_ARCH value, then the numbers of its system calls. -1: it has no such call.
PROCESSORS = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
# These change a file's mode, owner, times or attributes, which Landlock cannot deny.
ATTRIBUTE_CALLS = {
    "chmod": (90, -1),
    "chown": (92, -1),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "fchmodat2": (452, 452),
    "fchown": (93, 55),
    "fchownat": (260, 54),
    "fremovexattr": (199, 16),
    "fsetxattr": (190, 7),
    "futimesat": (261, -1),
    "lchown": (94, -1),
    "lremovexattr": (198, 15),
    "lsetxattr": (189, 6),
    "removexattr": (197, 14),
    "removexattrat": (466, 466),
    "setxattr": (188, 5),
    "setxattrat": (463, 463),
    "utime": (132, -1),
    "utimensat": (280, 88),
    "utimes": (235, -1),
}
_NUMBERS = ATTRIBUTE_CALLS | {
    "capget": (125, 90),
    "capset": (126, 91),
    "connect": (42, 203),
    "creat": (85, -1),
    "io_uring_enter": (426, 426),
    "io_uring_register": (427, 427),
    "io_uring_setup": (425, 425),
    "ioctl": (16, 29),
    "landlock_add_rule": (445, 445),
    "landlock_create_ruleset": (444, 444),
    "landlock_restrict_self": (446, 446),
    "link": (86, -1),
    "linkat": (265, 37),
    "listen": (50, 201),
    "memfd_create": (319, 279),
    "mkdir": (83, -1),
    "mkdirat": (258, 34),
    "mknod": (133, -1),
    "mknodat": (259, 33),
    "mount": (165, 40),
    "mount_setattr": (442, 442),
    "open": (2, -1),
    "openat": (257, 56),
    "openat2": (437, 437),
    "pidfd_getfd": (438, 438),
    "pidfd_open": (434, 434),
    "process_vm_readv": (310, 270),
    "process_vm_writev": (311, 271),
    "ptrace": (101, 117),
    "rename": (82, -1),
    "renameat": (264, 38),
    "renameat2": (316, 276),
    "request_key": (249, 218),
    "rmdir": (84, -1),
    "seccomp": (317, 277),
    "sendmmsg": (307, 269),
    "sendmsg": (46, 211),
    "sendto": (44, 206),
    "setns": (308, 268),
    "setsockopt": (54, 208),
    "socket": (41, 198),
    "socketpair": (53, 199),
    "symlink": (88, -1),
    "symlinkat": (266, 36),
    "truncate": (76, 45),
    "unlink": (87, -1),
    "unlinkat": (263, 35),
    "unshare": (272, 97),
}
PROCESSOR = os.uname().machine if ctypes.sizeof(ctypes.c_void_p) == 8 else "32-bit"
_CAPABILITIES = struct.pack("Ii", 0x20080522, 0)
_libc = ctypes.CDLL(None, use_errno=True)


def number(name: str, machine: str = PROCESSOR) -> int:
    return _NUMBERS[name][machine == "aarch64"]


NAMES = {number(name): name for name in _NUMBERS}


def _checked(result: int) -> int:
    if result == -1:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    return result


def call(name: str, *arguments: object) -> int:
    """Make a system call. Unused arguments are zero, which several calls insist on."""
    padded = (number(name), *arguments, *[None] * (6 - len(arguments)))
    return _checked(_libc.syscall(*[ctypes.c_long(a) if isinstance(a, int) else a for a in padded]))


def set_option(option: int, value: int) -> None:
    if sys.platform == "linux":
        _checked(_libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))))


def enter_new_namespaces(kinds: int) -> None:
    """The user keeps their own ids, and has every capability inside until they are dropped."""
    user, group = os.geteuid(), os.getegid()
    call("unshare", NEW_USERS | kinds)
    maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
    for name, text in maps.items():
        with open(f"/proc/self/{name}", "wb", buffering=0) as file:
            file.write(text.encode())


def drop_privileges() -> None:
    """Give up every capability for good: not even running a program as root brings one back."""
    set_option(_NO_NEW_PRIVILEGES, 1)
    call("capset", _CAPABILITIES, bytes(24))


def suspend_privileges() -> None:
    """Stop using capabilities, so as to do no more for a server than it could itself.

    They are still held, which keeps the server out of this process's memory.
    """
    held = (ctypes.c_uint32 * 6)()
    call("capget", _CAPABILITIES, held)
    held[0] = held[3] = 0
    call("capset", _CAPABILITIES, held)


def open_within(root: int, path: str, flags: int = 0) -> int:
    """A handle on a path as a process with that root sees it, without /proc's special links."""
    no_magic_links, in_root = 0x02, 0x10
    how = struct.pack("QQQ", os.O_PATH | os.O_CLOEXEC | flags, 0, no_magic_links | in_root)
    while True:
        try:
            return call("openat2", root, os.fsencode(path), how, len(how))
        except BlockingIOError:
            # Something was renamed while `..` was being followed.
            continue
