"""Hand a watched server's connections to Porthole's proxy, even those that ignore the proxy.

The namespace is what keeps the server in. Nothing here decides what may leave.
"""
# ruff: noqa: PTH123

import ctypes
import errno
import os
import select
import socket
import struct
import time

from porthole.confine.inside import channel, kernel
from porthole.confine.inside.network import Names
from porthole.confine.inside.plan import PROXY_PORT, Plan

_NEXT_NOTICE, _ANSWER_NOTICE, _CARRY_ON = 0xC0502100, 0xC0182101, 1
_PACKET_INFO = 8
_MOST_LISTENERS, _LISTENER_SECONDS = 256, 10


class Exits:
    """Listens where the server is about to connect, and passes on what it accepts."""

    def __init__(self, plan: Plan, porthole: socket.socket, descriptors: list[int]) -> None:
        """The descriptors: the user and network namespaces, then connect() notices, if any."""
        self._plan, self._porthole, self._names = plan, porthole, Names()
        self._listeners: dict[int, socket.socket] = {}
        self._expiry: dict[tuple[str, int], tuple[float, int]] = {}
        self._notices = descriptors[2:]
        self._resolver: list[socket.socket] = []
        if plan.sandbox:
            self._proxy = self._keep(socket.socket(fileno=plan.listener))
            return
        for namespace in descriptors[:2]:
            kernel.call("setns", namespace)
        self._proxy = self._listen("127.0.0.1", PROXY_PORT)
        if not self._notices:
            self._listen("0.0.0.0", 80)
            self._listen("0.0.0.0", 443)
        self._resolver = [socket.socket(type=socket.SOCK_DGRAM)]
        self._resolver[0].setsockopt(socket.IPPROTO_IP, _PACKET_INFO, 1)
        self._resolver[0].bind(("0.0.0.0", 53))

    def descriptors(self) -> list[int]:
        return [*self._listeners, *self._notices, *(each.fileno() for each in self._resolver)]

    def attend(self, descriptor: int) -> None:
        """One connection's failure, such as a process that died halfway, must not stop the rest."""
        try:
            if descriptor in self._listeners:
                self._accept(descriptor)
            elif descriptor in self._notices:
                self._prepare_connect(descriptor)
            elif descriptor == self._resolver[0].fileno():
                # Whichever name server was asked, the reply comes from its address.
                query, asked, _, asker = self._resolver[0].recvmsg(512, 64, socket.MSG_DONTWAIT)
                if reply := self._names.answer(query):
                    self._resolver[0].sendmsg([reply], asked, 0, asker)
        except (OSError, OverflowError, ValueError):
            return

    def _listen(self, address: str, port: int) -> int:
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        return self._keep(socket.create_server((address, port), family=family, backlog=512))

    def _keep(self, listener: socket.socket) -> int:
        listener.setblocking(False)
        self._listeners[listener.fileno()] = listener
        return listener.fileno()

    def _accept(self, descriptor: int) -> None:
        with self._listeners[descriptor].accept()[0] as connection:
            address, port = connection.getsockname()[:2]
            host = "" if descriptor == self._proxy else self._names.host_at(address)
            channel.send(self._porthole, "accepted", host, port, descriptors=[connection.fileno()])

    def _prepare_connect(self, notices: int) -> None:
        waiting = select.poll()
        waiting.register(notices)
        if not any(events & select.POLLIN for _, events in waiting.poll(0)):
            return
        notice = ctypes.create_string_buffer(80)
        kernel.call("ioctl", notices, _NEXT_NOTICE, notice)
        ticket, thread, descriptor, pointer = struct.unpack_from("QI20xi4xQ", notice)
        try:
            if target := _tcp_target(thread, descriptor, pointer):
                self._expect(*target)
        finally:
            answer = struct.pack("QqiI", ticket, 0, 0, _CARRY_ON)
            kernel.call("ioctl", notices, _ANSWER_NOTICE, answer)

    def _expect(self, address: str, port: int) -> None:
        now = time.monotonic()
        known = self._expiry.pop((address, port), None)
        for place, (deadline, descriptor) in list(self._expiry.items()):
            if deadline < now or len(self._expiry) >= _MOST_LISTENERS:
                self._listeners.pop(descriptor).close()
                del self._expiry[place]
        try:
            descriptor = known[1] if known else self._listen(address, port)
        except OSError as error:
            # An address in use is the proxy's, or the server's own.
            if error.errno != errno.EADDRINUSE:
                channel.send(self._porthole, "blocked", address, port)
            return
        if (address.startswith("127.") or address == "::1") and not self._plan.loopback:
            # It may be waiting for its own child to listen there, so the port is left free.
            self._listeners.pop(descriptor).close()
            channel.send(self._porthole, "blocked", address, port)
        else:
            self._expiry[address, port] = now + _LISTENER_SECONDS, descriptor


def _tcp_target(thread: int, descriptor: int, pointer: int) -> tuple[str, int] | None:
    protocol = os.getxattr(f"/proc/{thread}/fd/{descriptor}", "system.sockprotoname")
    if not protocol.startswith(b"TCP"):
        return None
    with open(f"/proc/{thread}/mem", "rb", buffering=0) as memory:
        raw = os.pread(memory.fileno(), 24, pointer).ljust(24, b"\0")
    family, port = struct.unpack_from("H", raw)[0], int.from_bytes(raw[2:4])
    if family == socket.AF_INET:
        return socket.inet_ntoa(raw[4:8]) if any(raw[4:8]) else "127.0.0.1", port
    if family == socket.AF_INET6:
        return socket.inet_ntop(family, raw[8:24]).removeprefix("::ffff:"), port
    return None
