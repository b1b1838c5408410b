"""The filter's decisions for both processors, in a small interpreter, since we run on only one."""

import os
import socket
import struct

import pytest

from porthole.confine.inside.plan import Means, Plan

pytestmark = pytest.mark.usefixtures("linux")

# From the kernel's tables: AUDIT_ARCH, a 32-bit one, socket, socketpair, ptrace, read, connect,
# openat.
MACHINES = {
    "x86_64": (0xC000003E, 0x40000003, 41, 53, 101, 0, 42, 257),
    "aarch64": (0xC00000B7, 0x40000028, 198, 199, 117, 63, 203, 56),
}


def decide(program, architecture, call, *arguments):
    data = struct.pack("<IIQ6Q", call, architecture, 0, *arguments, *[0] * (6 - len(arguments)))
    at = value = 0
    while True:
        operation, if_true, if_false, constant = program[at]
        at += 1
        match operation:
            case 0x20:
                [value] = struct.unpack_from("<I", data, constant)
            case 0x54:
                value &= constant
            case 0x15:
                at += if_true if value == constant else if_false
            case 0x35:
                at += if_true if value >= constant else if_false
            case 0x45:
                at += if_true if value & constant else if_false
            case _:
                return ACTIONS.get(constant, "deny")


ACTIONS = {0x7FFF0000: "allow", 0x7FC00000: "supervise", 0x80000000: "kill"}


@pytest.mark.parametrize("means", ["", "namespaces", "sockets"])
@pytest.mark.parametrize("machine", MACHINES)
def test_decisions(machine, means):
    from porthole.confine.inside import seccomp

    found = Means(**{means: True}) if means else Means()
    program = seccomp.program(
        machine, Plan(reach="sealed"), found, opens=os.O_CREAT, truncation=False
    )
    native, foreign, make_socket, make_pair, ptrace, read, connect, open_at = MACHINES[machine]

    def allowed(*call):
        return decide(program, native, *call) == "allow"

    families = [socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK] if means else []
    families = [socket.AF_UNIX] * (means == "sockets") + families
    assert [
        each for each in range(64) if allowed(make_socket, each, socket.SOCK_STREAM)
    ] == families
    protocols = [each for each in range(300) if allowed(make_socket, 2, socket.SOCK_STREAM, each)]
    assert protocols == ([0, socket.IPPROTO_TCP] if means else [])
    assert allowed(make_socket, socket.AF_INET, socket.SOCK_DGRAM) == (means == "namespaces")
    assert not allowed(make_socket, socket.AF_NETLINK, socket.SOCK_RAW, 15)
    kinds = [kind for kind in range(16) if allowed(make_pair, 1, kind | socket.SOCK_CLOEXEC)]
    assert kinds == [socket.SOCK_STREAM, socket.SOCK_SEQPACKET]
    assert not allowed(make_pair, socket.AF_TIPC, socket.SOCK_STREAM)
    # The kernel ignores the upper half of these arguments, so the filter must too.
    assert not allowed(make_socket, 1 << 32 | socket.AF_UNIX, socket.SOCK_DGRAM)
    assert not any(allowed(call) for call in (ptrace, 425, 438, 0x40000000 | make_socket))
    assert (decide(program, native, connect) == "supervise") == (means == "sockets")
    opens = [decide(program, native, open_at, 0, 0, flags) for flags in (0, os.O_CREAT, os.O_TRUNC)]
    assert opens == ["allow", "supervise", "deny"]
    assert allowed(read)
    assert decide(program, foreign, read) == "kill"
