"""The network as a confined server sees it: made-up addresses, and a namespace if there is one."""

import _socket as socket
import os
import struct

from porthole.confine.inside import mounts
from porthole.confine.inside.light import Socket
from porthole.confine.inside.plan import Plan

# From 198.18.0.0/15, which RFC 2544 keeps off the internet.
OWN_ADDRESS = "198.18.0.1"
# What the name localhost means where `hosts` lists it, to tell it from 127.0.0.1.
LOCALHOST = "127.198.18.1"
MOST_NAMES = 100_000
_ADDRESS_QUESTION = b"\0\1\0\1"
_ANSWERED, _SERVER_FAILURE = 0x8180, 0x8182

_NEW_LINK, _NEW_ADDRESS, _NEW_ROUTE = 16, 20, 24
_REQUEST_WITH_REPLY, _CREATE = 0x5, 0x400
_LOOPBACK_DEVICE, _UP = 1, 1
_LOCAL_TABLE, _BOOT, _HOST_SCOPE, _LOCAL_ROUTE = 255, 3, 254, 2
_LOCAL_ADDRESS, _OUTPUT_DEVICE = 2, 4


def _attribute(kind: int, value: bytes) -> bytes:
    return struct.pack("HH", 4 + len(value), kind) + value


def _ask(kind: int, flags: int, body: bytes) -> None:
    with Socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as kernel:
        head = struct.pack("IHHII", 16 + len(body), kind, _REQUEST_WITH_REPLY | flags, 1, 0)
        kernel.send(head + body)
        if code := -struct.unpack_from("i", kernel.recv(4096), 16)[0]:
            raise OSError(code, os.strerror(code))


def set_up_network(plan: Plan) -> None:
    """Give a new namespace one loopback device, on which every address is local."""
    _ask(_NEW_LINK, 0, struct.pack("BHiII", 0, 0, _LOOPBACK_DEVICE, _UP, _UP))
    # Resolvers give no IPv4 answers on a machine whose only address is 127.0.0.1.
    address = struct.pack("4BI", socket.AF_INET, 32, 0, 0, _LOOPBACK_DEVICE)
    _ask(_NEW_ADDRESS, _CREATE, address + _attribute(_LOCAL_ADDRESS, socket.inet_aton(OWN_ADDRESS)))
    route = (socket.AF_INET, 0, 0, 0, _LOCAL_TABLE, _BOOT, _HOST_SCOPE, _LOCAL_ROUTE, 0)
    device = _attribute(_OUTPUT_DEVICE, struct.pack("I", _LOOPBACK_DEVICE))
    _ask(_NEW_ROUTE, _CREATE, struct.pack("8BI", *route) + device)
    mounts.replace("/etc/hosts", hosts_file(plan), plan.folder)
    mounts.replace("/etc/resolv.conf", "nameserver 127.0.0.1\nsearch .\n", plan.folder)


def hosts_file(plan: Plan) -> str:
    localhost = LOCALHOST if plan.localhost else "127.0.0.1"
    return f"{localhost} localhost\n127.0.0.1 {socket.gethostname()}\n"


class Names:
    """A confined server's DNS. Each name gets a made-up address, so no look-up leaves."""

    def __init__(self) -> None:
        self._addresses = {"localhost": LOCALHOST}
        self._names = {LOCALHOST: "localhost"}

    def host_at(self, address: str) -> str:
        return self._names.get(address, address)

    def answer(self, query: bytes) -> bytes:
        """The reply to a query, or nothing if it is malformed."""
        labels, at = [], 12
        while at < len(query) and 0 < query[at] < 64:
            labels.append(query[at + 1 : at + 1 + query[at]])
            at += 1 + query[at]
        end = at + 5
        if end > len(query) or query[at] or query[4:6] != b"\0\1":
            return b""
        flags, record = _ANSWERED, b""
        if query[at + 1 : end] == _ADDRESS_QUESTION:
            if address := self._address_of(b".".join(labels).lower().decode("latin-1")):
                record = b"\xc0\x0c" + _ADDRESS_QUESTION + struct.pack("!IH", 3600, 4)
                record += socket.inet_aton(address)
            else:
                flags = _SERVER_FAILURE
        return query[:2] + struct.pack("!5H", flags, 1, bool(record), 0, 0) + query[12:end] + record

    def _address_of(self, name: str) -> str | None:
        if name not in self._addresses and len(self._names) < MOST_NAMES:
            number = int.from_bytes(socket.inet_aton(OWN_ADDRESS)) + len(self._names)
            address = socket.inet_ntoa(number.to_bytes(4))
            self._addresses[name], self._names[address] = address, name
        return self._addresses.get(name)
