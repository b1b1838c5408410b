"""The system-call filter: which sockets a server may make, and which calls its supervisor sees."""

import _socket as socket
import ctypes
import errno
import os
import struct

from porthole.confine.inside import kernel, landlock
from porthole.confine.inside.file_calls import CHANGES, WRITING
from porthole.confine.inside.plan import Means, Plan

# io_uring makes sockets unseen by the filter. request_key can start a resolver on the host.
# The others act through another process.
DENIED_CALLS = (
    *("io_uring_setup", "io_uring_enter", "io_uring_register", "request_key"),
    *("ptrace", "process_vm_readv", "process_vm_writev", "pidfd_getfd"),
)
# TIOCSTI and TIOCLINUX type into a terminal.
DENIED_IOCTLS = (0x5412, 0x541C)
FAST_OPEN = 0x20000000
# TCP's signatures, Fast Open and upper layers; and sending through a chosen device.
_DENIED_OPTIONS = {socket.IPPROTO_TCP: (14, 30, 31, 32, 38, 39, 40), socket.SOL_SOCKET: (25, 62)}

ALLOW, KILL, NOTIFY, _ERROR = 0x7FFF0000, 0x80000000, 0x7FC00000, 0x50000
DENY, _PRETEND = _ERROR | errno.EPERM, _ERROR
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_OF, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x45, 0x06
_CALL, _ARCHITECTURE = 0, 4
_X32_CALLS = 0x40000000
_SET_FILTER, _NEW_LISTENER, _UNINTERRUPTED = 1, 8, 32

# Classic BPF: an operation, how far to jump if true and if false, and a constant.
Program = list[tuple[int, int, int, int]]


def _argument(index: int) -> Program:
    return [(_LOAD, 0, 0, 16 + 8 * index)]


def _answer(action: int) -> Program:
    return [(_RETURN, 0, 0, action)]


def _when(value: int, body: Program) -> Program:
    return [(_IF_EQUAL, 0, len(body), value), *body]


def _when_any(bits: int, action: int) -> Program:
    return [(_IF_ANY_OF, 0, 1, bits), *_answer(action)]


def _one_of(values: tuple[int, ...], then: int, otherwise: int) -> Program:
    return [step for value in values for step in _when(value, _answer(then))] + _answer(otherwise)


_KIND = [*_argument(1), (_AND, 0, 0, 0xF)]


def program(machine: str, plan: Plan, means: Means, *, opens: int, truncation: bool) -> Program:
    """The filter for a server. Unless it is open, it has no way out but through its supervisor.

    The supervisor sees each open() with one of the flags in `opens`, or all of them for -1.
    Without `truncation`, a file can only be cut short by opening it for writing.
    """
    rules: dict[str, Program] = {}
    # Where files are only hidden, debuggers and the like still work.
    if not plan.only_hides:
        rules |= dict.fromkeys(DENIED_CALLS, _answer(DENY))
        rules["ioctl"] = _argument(1) + _one_of(DENIED_IOCTLS, DENY, ALLOW)
    rules |= _file_rules(opens, truncation)
    if plan.reach != "open":
        rules |= _socket_rules(means)
    if plan.discard_writes and not means.namespaces:
        # A change of a file's mode or times succeeds and does nothing.
        rules |= dict.fromkeys(kernel.ATTRIBUTE_CALLS, _answer(_PRETEND))
    steps = [
        (_LOAD, 0, 0, _ARCHITECTURE),
        (_IF_EQUAL, 1, 0, kernel.PROCESSORS[machine]),
        *_answer(ALLOW if plan.only_hides else KILL),
        (_LOAD, 0, 0, _CALL),
        (_IF_AT_LEAST, 0, 1, _X32_CALLS),
        *_answer(DENY),
    ]
    for name, body in rules.items():
        if (number := kernel.number(name, machine)) >= 0:
            steps += _when(number, body)
    return steps + _answer(ALLOW)


def _file_rules(opens: int, truncation: bool) -> dict[str, Program]:
    if truncation and not opens:
        return {}
    rules = dict.fromkeys((*CHANGES, "creat", "truncate") * bool(opens & WRITING), _answer(NOTIFY))
    flags = _when_any(os.O_PATH, ALLOW)
    if not truncation:
        rules["truncate"] = _answer(DENY)
        flags += [(_IF_ANY_OF, 2, 0, os.O_WRONLY | os.O_RDWR), *_when_any(os.O_TRUNC, DENY)]
    flags += _answer(NOTIFY) if opens == -1 else _when_any(opens, NOTIFY) + _answer(ALLOW)
    # openat2 keeps its flags where no filter can see them. Its callers fall back on openat.
    rules["openat2"] = _answer(_ERROR | errno.ENOSYS)
    return rules | {"open": _argument(1) + flags, "openat": _argument(2) + flags}


def _socket_rules(means: Means) -> dict[str, Program]:
    # A datagram socket can send to any name without connect(), and only Landlock can see that.
    connected = _KIND + _one_of((socket.SOCK_STREAM, socket.SOCK_SEQPACKET), ALLOW, DENY)
    judged = means.landlock >= landlock.UNIX_SOCKETS
    pairs = _answer(ALLOW) if judged else connected
    families = _when(socket.AF_UNIX, pairs) if judged or means.sockets else []
    if means.namespaces or means.sockets:
        tcp = _argument(2) + _one_of((0, socket.IPPROTO_TCP), ALLOW, DENY)
        udp = _answer(ALLOW if means.namespaces else NOTIFY)
        kinds = _when(socket.SOCK_STREAM, tcp) + _when(socket.SOCK_DGRAM, udp) + _answer(DENY)
        families += _when(socket.AF_INET, _KIND + kinds) + _when(socket.AF_INET6, _KIND + kinds)
        routes = _argument(2) + _one_of((socket.NETLINK_ROUTE,), ALLOW, DENY)
        families += _when(socket.AF_NETLINK, routes)
    rules = {
        "socket": _argument(0) + families + _answer(DENY),
        "socketpair": _argument(0) + _when(socket.AF_UNIX, pairs) + _answer(DENY),
    }
    if means.sockets:
        rules["connect"] = rules["listen"] = _answer(NOTIFY)
        # Fast Open connects as it sends. Clients that are told it is off use connect().
        no_fast_open = _when_any(FAST_OPEN, _ERROR | errno.EOPNOTSUPP) + _answer(ALLOW)
        for name, flags in (("sendto", 3), ("sendmsg", 2), ("sendmmsg", 3)):
            rules[name] = _argument(flags) + no_fast_open
        if not means.namespaces:
            rules["setsockopt"] = _option_rules()
    return rules


def _option_rules() -> Program:
    """IP options can route a packet or join a group, so they succeed and do nothing."""
    steps = _argument(1)
    for level in (socket.IPPROTO_IP, socket.IPPROTO_UDP):
        steps += _when(level, _answer(_PRETEND))
    only_v6 = _argument(2) + _one_of((socket.IPV6_V6ONLY,), ALLOW, _PRETEND)
    steps += _when(socket.IPPROTO_IPV6, only_v6)
    for level, options in _DENIED_OPTIONS.items():
        steps += _when(level, _argument(2) + _one_of(options, _ERROR | errno.ENOPROTOOPT, ALLOW))
    return steps + _answer(ALLOW)


def install(steps: Program, flags: int = 0) -> int:
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    header = struct.pack("HP", len(steps), ctypes.addressof(code))
    return kernel.call("seccomp", _SET_FILTER, flags, header)


def install_with_notices(steps: Program) -> int:
    """Returns the descriptor on which paused calls arrive. WSL 2 and some containers refuse."""
    try:
        return install(steps, _NEW_LISTENER | _UNINTERRUPTED)
    except OSError:
        # Before Linux 5.19, a signal can interrupt a call that is being answered.
        return install(steps, _NEW_LISTENER)
