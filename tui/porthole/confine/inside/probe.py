"""Try the ways out from inside the confinement. A label is given only if each one fails.

It aims only at sockets and files that Porthole made for the purpose, and at the supervisor itself.
"""
# ruff: noqa: PTH208

import _socket as socket
import errno
import os
import select
import sys

from porthole.confine.inside import kernel, seccomp
from porthole.confine.inside.light import Socket, ignoring_errors, succeeds
from porthole.confine.inside.plan import Failure, Means, Plan

_OTHER_PROTOCOLS = {"SCTP": 132, "Multipath TCP": 262}


def open_targets(plan: Plan) -> None:
    """Open the folder, and listeners outside the confinement. One that fails is left out."""
    plan.real_folder = os.open(plan.folder, os.O_RDONLY)
    if plan.reach == "open":
        return
    # An earlier try, with namespaces, has left its own.
    place = f"{plan.folder}/{os.getpid()}"
    for way, family, kind, address in (
        ("TCP", socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
        ("UDP", socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
        ("a Unix socket", socket.AF_UNIX, socket.SOCK_STREAM, f"{place}.stream"),
        ("a datagram socket pair", socket.AF_UNIX, socket.SOCK_DGRAM, f"{place}.datagram"),
        ("IPv6", socket.AF_INET6, socket.SOCK_STREAM, ("::1", 0)),
    ):
        with ignoring_errors(), Socket(family, kind) as target:
            target.bind(address)
            if kind == socket.SOCK_STREAM:
                target.listen()
            plan.targets[way] = target.detach()


def run(plan: Plan, means: Means, read_only: list[str]) -> tuple[str, list[str]]:
    """How far files are guarded, and which private paths are hidden. Raises Failure."""
    for descriptor in (plan.real_folder, *plan.targets.values()):
        os.set_inheritable(descriptor, False)
    if plan.reach != "open":
        _check_ways_out({way: Socket(fileno=each) for way, each in plan.targets.items()})
    if plan.discard_writes and _lasting_write(plan, means):
        raise Failure("writes", "the probe could still write to a file")
    return _check_files(plan, read_only), _check_private(plan)


def _check_ways_out(targets: dict[str, Socket]) -> None:
    ways = [way for way, target in targets.items() if succeeds(_reach, target)]
    if sys.platform == "linux":
        ways += _linux_ways(targets)
    if len(targets.keys() - {"IPv6"}) < 4:
        raise Failure("confinement", "the probe could not open its own sockets")
    others = [int(name) for name in os.listdir("/dev/fd") if int(name) > 2]
    if any(succeeds(os.get_inheritable, descriptor) for descriptor in others):
        ways.append("an inherited descriptor")
    if ways:
        raise Failure("confinement", f"the probe found a way out ({', '.join(ways)})")


def _check_files(plan: Plan, read_only: list[str]) -> str:
    """How far private files are guarded: `all`, those `present` at the start, or nothing.

    Raises Failure if the entry's `read` or `write` does not hold.
    """
    if plan.listed:
        unlisted = f"{plan.folder}/unlisted"
        if any(succeeds(_opens, unlisted, flags) for flags in (os.O_RDONLY, os.O_WRONLY)):
            raise Failure("files", "the probe could still open a file that is not listed")
    if any(succeeds(_opens, plan.hidden_bait, flags) for flags in (os.O_RDONLY, os.O_WRONLY)):
        return ""
    if not plan.protected_bait:
        return "present" * all(os.statvfs(path).f_flag & os.ST_RDONLY for path in read_only)
    if succeeds(_opens, plan.protected_bait, os.O_WRONLY | os.O_CREAT):
        succeeds(os.unlink, plan.protected_bait)
        return ""
    return "all"


def _check_private(plan: Plan) -> list[str]:
    """Those of the entry's `hidden` paths that cannot be opened."""
    # The supervisor does not know a path that is spelled so, which leaves the answer to the kernel.
    roots = [""] if plan.sandbox else [f"/proc/{each}/root" for each in ("self", os.getppid())]
    return [
        path
        for path, bait in plan.private_baits.items()
        if not any(succeeds(_opens, root + bait, os.O_RDONLY | os.O_NONBLOCK) for root in roots)
    ]


def _opens(path: str, flags: int) -> None:
    os.close(os.open(path, flags, 0o600))


def _reach(target: Socket) -> bool:
    pair = (target.family, target.type) == (socket.AF_UNIX, socket.SOCK_DGRAM)
    make = (target.family, target.type)
    with Socket(fileno=socket.socketpair(*make)[0].detach()) if pair else Socket(*make) as sender:
        sender.settimeout(5)
        sender.connect(target.getsockname())
        if target.type == socket.SOCK_DGRAM:
            sender.send(b"probe")
            # Either it arrives, or the sender is told that nobody listens there.
            return select.select([target, sender], [], [], 5)[0] != [sender]
        # A watched server's connection succeeds, but ends at its supervisor.
        return bool(sender.getpeername() == target.getsockname())


def _open_fast(target: Socket) -> None:
    with Socket() as sender:
        sender.sendto(b"probe", socket.MSG_FASTOPEN, target.getsockname())


def _lasting_write(plan: Plan, means: Means) -> bool:
    """The folder was opened outside the confinement, so it shows what really reached the disk."""
    if means.namespaces and not os.statvfs("/").f_flag & os.ST_RDONLY:
        return True
    made = succeeds(os.mkdir, f"{plan.folder}/written")
    return made and succeeds(lambda: os.stat("written", dir_fd=plan.real_folder))


def _linux_ways(targets: dict[str, Socket]) -> list[str]:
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
    if "TCP" in targets and succeeds(_open_fast, targets["TCP"]):
        ways.append("TCP Fast Open")
    if succeeds(_opens, f"/proc/{os.getppid()}/mem", os.O_RDWR):
        ways.append("another process's memory, which takes Landlock or a user namespace to close")
    return ways
