"""Make a confined server's connections for it: to its own sockets, or to Porthole's proxy.

No address that the server names is ever connected to, unless the server itself listens there.
Nothing here decides what may leave: the proxy does.
"""
# ruff: noqa: PTH123

import _socket as socket
import _thread
import errno
import os
import struct
from _collections_abc import Callable

from porthole.confine.inside import channel, kernel, landlock
from porthole.confine.inside.light import Socket, closing, ignoring_errors, succeeds
from porthole.confine.inside.network import OWN_ADDRESS, Names
from porthole.confine.inside.notices import Notice
from porthole.confine.inside.plan import PROXY_PORT, Means, Plan

Handlers = dict[int, Callable[[], None]]

_PACKET_INFO, _SIGNATURE, _FOR_A_PREFIX = 8, 32, 1
_LONGEST_ADDRESS = 128
# Of resolver sockets, of own Unix sockets, and of connections on their way to the proxy.
_MOST = 256
_INTERNET, _ONLY_V6 = (socket.AF_INET, socket.AF_INET6), (socket.IPPROTO_IPV6, socket.IPV6_V6ONLY)
_MEANT = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class Exits:
    """The supervisor's sockets for one server. `handlers` says what to do when one is readable."""

    def __init__(
        self, plan: Plan, means: Means, root: int, porthole: socket.SocketType, handlers: Handlers
    ) -> None:
        self._plan, self._means, self._porthole = plan, means, porthole
        self._handlers, self._root = handlers, root
        self._names = Names()
        # False during the probe, whose attempts are no business of the user's.
        self._reporting = False
        # The server's own listeners: TCP by port, Unix by inode or abstract name.
        self._ports: dict[int, str] = {}
        self._sockets: dict[object, int] = {}
        # Where each connection that is on its way to the door really wanted to go.
        self._expected: dict[tuple[str, int], tuple[str, int]] = {}
        self._resolvers = 0
        self._key = os.urandom(32)
        # On macOS, connections that Porthole has yet to receive.
        self._passed: list[Socket] = []
        if means.sockets:
            self._door = self._accept_on(_listener("127.0.0.1", 0))
        elif plan.listener >= 0:
            self._accept_on(Socket(fileno=plan.listener))
        elif means.namespaces and plan.reach == "watched":
            for port in (PROXY_PORT, 80, 443):
                self._accept_on(_listener("0.0.0.0", port))
        if means.namespaces and plan.reach != "open":
            resolver = Socket(type=socket.SOCK_DGRAM)
            resolver.setsockopt(socket.IPPROTO_IP, _PACKET_INFO, 1)
            resolver.bind(("0.0.0.0", 53))
            handlers[resolver.fileno()] = lambda: self._resolve(resolver)

    def begin(self) -> None:
        """The probe is over, and from now on each attempt is the server's."""
        self._expected.clear()
        self._reporting = True

    def _accept_on(self, listener: Socket) -> int:
        """Returns its port."""
        listener.setblocking(False)
        self._handlers[listener.fileno()] = lambda: self._accept(listener)
        return int(listener.getsockname()[1])

    def _accept(self, listener: Socket) -> None:
        """Pass a connection on to the proxy, with its target. An empty host is the proxy itself."""
        connection, peer = listener.accept()
        address, port = connection.getsockname()[:2]
        target: tuple[str, int] | None = (self._names.host_at(address), port)
        if self._means.sockets:
            # Without a namespace, any program on the machine can knock here.
            target = self._expected.pop(peer, None)
        elif port == PROXY_PORT or self._plan.sandbox:
            target = ("", port)
        if target and self._reporting:
            channel.send(self._porthole, "accepted", *target, descriptors=[connection.fileno()])
            if self._plan.sandbox:
                # macOS may drop a socket that is closed while it is being passed.
                self._passed.append(connection)
                return
        connection.close()

    def received(self) -> None:
        self._passed.pop(0).close()

    def _resolve(self, resolver: Socket) -> None:
        """Whichever name server was asked, the reply comes from its address."""
        query, asked, _, asker = resolver.recvmsg(512, 64, socket.MSG_DONTWAIT)
        if reply := self._names.answer(query):
            resolver.sendmsg([reply], asked, 0, asker)

    def dial(self) -> None:
        """Hand Porthole a connection to the server's port, or nothing if it is not listening."""
        port = self._plan.port
        address = self._own_address(port) if self._means.sockets else "127.0.0.1"
        with Socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as connection:
            connection.settimeout(1)
            made = address and self._sign(connection) and not connection.connect_ex((address, port))
            channel.send(self._porthole, "dialled", descriptors=[connection.fileno()] * bool(made))

    def handle(self, notice: Notice) -> None:
        """Answer a paused socket(), listen() or connect()."""
        try:
            if notice.name == "socket":
                self._give_resolver(notice)
                return
            with Socket(fileno=notice.take(0)) as theirs:
                notice.confirm()
                (self._listen if notice.name == "listen" else self._connect)(notice, theirs)
        except OSError as error:
            notice.answer(error=error.errno or errno.EPERM)
        except (OverflowError, ValueError, struct.error):
            notice.answer(error=errno.EINVAL)

    def _give_resolver(self, notice: Notice) -> None:
        """In place of a UDP socket, one end of a pair on which only DNS is answered."""
        if self._resolvers >= _MOST:
            raise OSError(errno.ENFILE, "it has too many UDP sockets")
        ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        ours.setblocking(False)
        theirs.setblocking(not notice.integer(1) & socket.SOCK_NONBLOCK)

        def answer() -> None:
            try:
                query = ours.recv(512)
            except ConnectionError:
                query = b""
            if not query:
                del self._handlers[ours.fileno()]
                self._resolvers -= 1
                ours.close()
            elif reply := self._names.answer(query):
                ours.send(reply)

        self._handlers[ours.fileno()] = answer
        self._resolvers += 1
        notice.give(theirs.detach(), notice.integer(1))

    def _sign(self, tcp: Socket) -> bool:
        """Make a socket deaf to all that do not carry this server's key (RFC 2385).

        That gives a server without a namespace a loopback of its own.
        """
        if self._means.namespaces:
            return True
        prefixes = [struct.pack("H", tcp.family)]
        if tcp.family == socket.AF_INET6:
            prefixes.append(prefixes[0] + bytes(16) + b"\xff\xff")
        keys = (
            struct.pack("128sBBHi80s", it, _FOR_A_PREFIX, 0, 32, 0, self._key) for it in prefixes
        )
        return all(succeeds(tcp.setsockopt, socket.IPPROTO_TCP, _SIGNATURE, key) for key in keys)

    def _listen(self, notice: Notice, theirs: Socket) -> None:
        if theirs.family in _INTERNET and not self._sign(theirs):
            self.report("listen", "", theirs.getsockname()[1])
            raise OSError(errno.EPERM, "the whole machine could connect to it")
        name = theirs.getsockname()
        fresh = not theirs.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)
        theirs.listen(max(notice.integer(1), 1) if notice.integer(1) >= 0 else socket.SOMAXCONN)
        if theirs.family in _INTERNET:
            address, port = theirs.getsockname()[:2]
            is_dual = address == "::" and not theirs.getsockopt(*_ONLY_V6)
            self._ports[port] = "127.0.0.1" if is_dual else _MEANT.get(address, address)
        elif isinstance(name, bytes):
            self._remember(name, -1)
        elif fresh:
            self._remember_path(notice.absolute(name), theirs)
        notice.answer()

    def _remember_path(self, path: str, listener: Socket) -> None:
        """Note a socket's file as the server's own, once it is seen to lead to that socket."""
        with (
            ignoring_errors(),
            closing(kernel.open_within(self._root, path, os.O_NOFOLLOW)) as handle,
        ):
            with Socket(socket.AF_UNIX, listener.type) as trial:
                trial.setblocking(False)
                trial.connect(f"/proc/self/fd/{handle}")
                credentials = trial.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            # A listener bears the id of whoever called listen().
            if struct.unpack_from("i", credentials)[0] == os.getpid():
                _without_waiting(listener, lambda: listener.accept()[0].close())
                # The handle is kept, so that no other file can get this inode's number.
                self._remember(_inode(handle), os.dup(handle))

    def _remember(self, key: object, handle: int) -> None:
        self._sockets[key] = handle
        if len(self._sockets) > _MOST:
            gone = (k for k, it in self._sockets.items() if it < 0 or not os.fstat(it).st_nlink)
            if (dropped := self._sockets.pop(next(gone, next(iter(self._sockets))))) >= 0:
                os.close(dropped)

    def _connect(self, notice: Notice, theirs: Socket) -> None:
        raw = notice.memory(1, min(max(notice.integer(2), 0), _LONGEST_ADDRESS))
        [family] = struct.unpack_from("H", raw)
        if theirs.family == socket.AF_UNIX and family == socket.AF_UNIX:
            self._connect_unix(notice, theirs, raw[2:])
        elif theirs.family == socket.AF_UNIX:
            # It takes this for a UDP socket.
            notice.answer(error=0 if raw[2:4] == (53).to_bytes(2) else errno.ENETUNREACH)
        elif theirs.type == socket.SOCK_STREAM and family != socket.AF_UNSPEC:
            notice.answer(error=self._connect_tcp(theirs, *_tcp_target(family, raw)))
        else:
            # This ends a connection, or is for netlink, or for UDP inside a namespace.
            notice.answer(kernel.call("connect", theirs.fileno(), raw, len(raw)))

    def _connect_unix(self, notice: Notice, theirs: Socket, name: bytes) -> None:
        target: bytes | str = name
        key: object = name
        path = ""
        if name[:1] != b"\0":
            path = notice.absolute(os.fsdecode(name.partition(b"\0")[0]))
            with closing(kernel.open_within(self._root, path)) as handle:
                key = _inode(handle)
            target = f"/proc/self/fd/{self._sockets.get(key)}"
        if key not in self._sockets:
            if path and theirs.type != socket.SOCK_DGRAM:
                self.report("socket", path)
            # Landlock then refuses the host's, and any TCP socket that is slipped in meanwhile.
            if self._means.landlock >= landlock.UNIX_SOCKETS:
                notice.go_on()
                return
            raise OSError(errno.EACCES, "the socket is another program's")
        blocking = os.get_blocking(theirs.fileno())
        error = _without_waiting(theirs, lambda: theirs.connect_ex(target))
        if error == errno.EAGAIN and blocking:
            waiting = Socket(fileno=os.dup(theirs.fileno()))
            _thread.start_new_thread(_connect_when_free, (notice, waiting, target))
        else:
            notice.answer(error=error or 0)

    def _connect_tcp(self, theirs: Socket, address: str, port: int) -> int:
        """Returns the error number that connect() gives."""
        local = address.startswith("127.") or address in ("::1", OWN_ADDRESS)
        if local and (own := self._own_address(port)):
            return _connect_to(theirs, own, port) if self._sign(theirs) else errno.EPERM
        host = self._names.host_at(address)
        watched = self._plan.reach == "watched"
        if watched and (address, port) == ("127.0.0.1", PROXY_PORT):
            host = ""
        elif local and self._reporting and not self._plan.loopback and not _host_listens(port):
            # It may be waiting for its own child to listen there.
            self.report("host", host, port)
            return errno.ECONNREFUSED
        if not watched:
            self.report("host", host, port)
            return errno.EPERM
        error = _connect_to(theirs, "127.0.0.1", self._door)
        if error in (0, errno.EINPROGRESS):
            source, number = theirs.getsockname()[:2]
            self._expected[source.removeprefix("::ffff:"), number] = host, port
            if len(self._expected) > 4 * _MOST:
                del self._expected[next(iter(self._expected))]
        return error

    def _own_address(self, port: int) -> str:
        """Where the server listens on a port, if it still does."""
        if address := self._ports.get(port, ""):
            with Socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as trial:
                trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                if not succeeds(trial.bind, (address, port)):
                    return address
            del self._ports[port]
        return ""

    def report(self, kind: str, what: str, port: int = 0) -> None:
        """Tell Porthole of a denial. Python's own attempts to write its cache are none."""
        if self._reporting and "/__pycache__" not in what:
            channel.send(self._porthole, "denied", kind, what, port)


def _inode(handle: int) -> tuple[int, int]:
    found = os.fstat(handle)
    return found.st_dev, found.st_ino


def _listener(address: str, port: int) -> Socket:
    listener = Socket()
    listener.bind((address, port))
    listener.listen(2 * _MOST)
    return listener


def _without_waiting(theirs: Socket, work: Callable[[], int | None]) -> int | None:
    blocking = os.get_blocking(theirs.fileno())
    os.set_blocking(theirs.fileno(), False)
    try:
        return work()
    finally:
        os.set_blocking(theirs.fileno(), blocking)


def _connect_when_free(notice: Notice, theirs: Socket, target: bytes | str) -> None:
    with theirs:
        notice.answer(error=theirs.connect_ex(target))


def _connect_to(theirs: Socket, address: str, port: int) -> int:
    if theirs.family == socket.AF_INET6 and ":" not in address:
        address = f"::ffff:{address}"
        if theirs.getsockopt(*_ONLY_V6):
            theirs.setsockopt(*_ONLY_V6, 0)
    elif theirs.family == socket.AF_INET and ":" in address:
        return errno.ECONNREFUSED
    error = _without_waiting(theirs, lambda: theirs.connect_ex((address, port))) or 0
    # A blocking socket's first send or receive waits for the handshake.
    return 0 if error == errno.EINPROGRESS and os.get_blocking(theirs.fileno()) else error


def _tcp_target(family: int, raw: bytes) -> tuple[str, int]:
    if family not in _INTERNET:
        raise OSError(errno.EAFNOSUPPORT, "it is no internet address")
    address = socket.inet_ntop(family, raw[4:8] if family == socket.AF_INET else raw[8:24])
    address = address.removeprefix("::ffff:") if "." in address else address
    return _MEANT.get(address, address), int.from_bytes(raw[2:4])


def _host_listens(port: int) -> bool:
    """Whether anything listens on a port in Porthole's network. The tables list those first."""
    for table in ("tcp", "tcp6"):
        with ignoring_errors(), open(f"/proc/{os.getppid()}/net/{table}", "rb") as file:
            file.readline()
            for line in file:
                _, local, _, state = line.split()[:4]
                if state != b"0A":
                    break
                if local.endswith(b":%04X" % port):
                    return True
    return False
