"""Try the ways out from inside the confinement. A label is given only if each one fails.

It aims only at sockets and files that Porthole made for the purpose, and at the supervisor itself.
"""
# ruff: noqa: PTH208

import errno
import os
import select
import socket
import sys

from porthole.confine.inside.plan import Failure, Means, Plan

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_OTHER_PROTOCOLS = {"SCTP": 132, "Multipath TCP": 262}


def open_targets(plan: Plan) -> dict[str, socket.socket]:
    """Listeners outside the confinement. One that this machine cannot open is left out."""
    # An earlier try, with namespaces, has left its own.
    targets, place = {}, f"{plan.folder}/{os.getpid()}"
    for way, family, kind, address in (
        ("TCP", socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
        ("UDP", socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
        ("a Unix socket", socket.AF_UNIX, socket.SOCK_STREAM, f"{place}.stream"),
        ("a datagram socket pair", socket.AF_UNIX, socket.SOCK_DGRAM, f"{place}.datagram"),
        ("IPv6", socket.AF_INET6, socket.SOCK_STREAM, ("::1", 0)),
    ):
        try:
            target = socket.socket(family, kind)
            target.bind(address)
            if kind == socket.SOCK_STREAM:
                target.listen()
        except OSError:
            continue
        targets[way] = target
    return targets


def check(plan: Plan, means: Means, targets: dict[str, socket.socket]) -> None:
    """Raises Failure if there is a way out, or if a rehearsal could change a file."""
    if plan.reach == "open":
        return
    ways = [way for way, target in targets.items() if _succeeds(_reach, target)]
    if sys.platform == "linux":
        ways += _linux_ways(targets)
    if len(targets.keys() - {"IPv6"}) < 4:
        raise Failure("confinement", "the probe could not open its own sockets")
    if any(_succeeds(_inherited, int(name)) for name in os.listdir("/dev/fd")):
        ways.append("an inherited descriptor")
    if ways:
        found = ", ".join(dict.fromkeys(ways))
        raise Failure("confinement", f"the probe found a way out ({found})")
    if plan.discard_writes and _lasting_write(plan, means):
        raise Failure("writes", "the probe could still write to a file")


def check_files(plan: Plan, read_only: list[str]) -> str:
    """How far private files are guarded: `all`, those `present` at the start, or nothing.

    Raises Failure if the entry's `read` or `write` does not hold.
    """
    if plan.listed:
        unlisted = f"{plan.folder}/unlisted"
        if any(_succeeds(_opens, unlisted, flags) for flags in (os.O_RDONLY, os.O_WRONLY)):
            raise Failure("files", "the probe could still open a file that is not listed")
    if any(_succeeds(_opens, plan.hidden_bait, flags) for flags in (os.O_RDONLY, os.O_WRONLY)):
        return ""
    if not plan.protected_bait:
        return "present" * all(os.statvfs(path).f_flag & os.ST_RDONLY for path in read_only)
    if _succeeds(_opens, plan.protected_bait, os.O_WRONLY | os.O_CREAT):
        _succeeds(os.unlink, plan.protected_bait)
        return ""
    return "all"


def check_private(plan: Plan) -> list[str]:
    """Those of the entry's `hidden` paths that cannot be opened."""
    # The supervisor does not know a path that is spelled so, which leaves the answer to the kernel.
    roots = [""] if plan.sandbox else [f"/proc/{each}/root" for each in ("self", os.getppid())]
    return [
        path
        for path, bait in plan.private_baits.items()
        if not any(_succeeds(_opens, root + bait, os.O_RDONLY | os.O_NONBLOCK) for root in roots)
    ]


def _succeeds(attempt: "Callable[..., object]", *arguments: object) -> bool:
    try:
        return attempt(*arguments) is not False
    except OSError:
        return False


def _opens(path: str, flags: int) -> None:
    os.close(os.open(path, flags, 0o600))


def _inherited(descriptor: int) -> bool:
    return descriptor > 2 and os.get_inheritable(descriptor)


def _reach(target: socket.socket) -> bool:
    pair = (target.family, target.type) == (socket.AF_UNIX, socket.SOCK_DGRAM)
    make = (target.family, target.type)
    with socket.socketpair(*make)[0] if pair else socket.socket(*make) as sender:
        sender.settimeout(5)
        sender.connect(target.getsockname())
        if target.type == socket.SOCK_DGRAM:
            sender.send(b"probe")
            # Either it arrives, or the sender is told that nobody listens there.
            return select.select([target, sender], [], [], 5)[0] != [sender]
        # A watched server's connection succeeds, but ends at its supervisor.
        return bool(sender.getpeername() == target.getsockname())


def _open_fast(target: socket.socket) -> None:
    with socket.socket() as sender:
        sender.sendto(b"probe", socket.MSG_FASTOPEN, target.getsockname())


def _lasting_write(plan: Plan, means: Means) -> bool:
    """The folder was opened outside the confinement, so it shows what really reached the disk."""
    if means.namespaces and not os.statvfs("/").f_flag & os.ST_RDONLY:
        return True
    return _succeeds(os.mkdir, f"{plan.folder}/written") and _succeeds(
        lambda: os.stat("written", dir_fd=plan.real_folder)
    )


def _linux_ways(targets: dict[str, socket.socket]) -> list[str]:
    from porthole.confine.inside import kernel, seccomp

    def permitted(name: str, *arguments: int) -> bool:
        try:
            kernel.call(name, *arguments)
        except OSError as error:
            return error.errno not in (errno.EPERM, errno.ENOSYS)
        return True

    # The arguments are invalid, so a call that gets past the filter does nothing.
    ways = [name for name in seccomp.DENIED_CALLS if permitted(name, *[-1] * 6)]
    if any(permitted("ioctl", -1, request) for request in seccomp.DENIED_IOCTLS):
        ways.append("typing into a terminal")
    if permitted("socket", socket.AF_VSOCK, -1):
        ways.append("a virtual machine's socket")
    invalid_stream = socket.SOCK_STREAM | 1 << 30
    for way, protocol in _OTHER_PROTOCOLS.items():
        if permitted("socket", socket.AF_INET, invalid_stream, protocol):
            ways.append(way)
    if "TCP" in targets and _succeeds(_open_fast, targets["TCP"]):
        ways.append("TCP Fast Open")
    if _succeeds(_opens, f"/proc/{os.getppid()}/mem", os.O_RDWR):
        ways.append("another process's memory, which takes Landlock or a user namespace to close")
    return ways
