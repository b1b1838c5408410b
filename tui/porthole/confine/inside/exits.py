"""Make a confined server's connections for it: to its own sockets, or to Porthole's proxy.

No address that the server names is ever connected to, unless the server itself listens there.
Nothing here decides what may leave: the proxy does.
"""
# ruff: noqa: PTH123

import _thread
import errno
import os
import socket
import struct

from porthole.confine.inside import channel
from porthole.confine.inside.network import OWN_ADDRESS, Names
from porthole.confine.inside.plan import PROXY_PORT, Means, Plan

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from porthole.confine.inside.notices import Notice

_PACKET_INFO, _SIGNATURE, _FOR_A_PREFIX = 8, 32, 1
_LONGEST_ADDRESS = 128
# Of resolver sockets, of own Unix sockets, and of connections on their way to the proxy.
_MOST = 256
_INTERNET = (socket.AF_INET, socket.AF_INET6)


class Exits:
    """The supervisor's sockets for one server. `handlers` says what to do when one is readable."""

    def __init__(
        self,
        plan: Plan,
        means: Means,
        porthole: socket.SocketType,
        handlers: "dict[int, Callable[[], None]]",
        root: int,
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
        self._passed: list[socket.socket] = []
        if means.sockets:
            self._door = self._accept_on(_listener("127.0.0.1", 0)).getsockname()[1]
        elif plan.listener >= 0:
            self._accept_on(socket.socket(fileno=plan.listener))
        elif means.namespaces and plan.reach == "watched":
            for port in (PROXY_PORT, 80, 443):
                self._accept_on(_listener("0.0.0.0", port))
        if means.namespaces:
            resolver = socket.socket(type=socket.SOCK_DGRAM)
            resolver.setsockopt(socket.IPPROTO_IP, _PACKET_INFO, 1)
            resolver.bind(("0.0.0.0", 53))
            handlers[resolver.fileno()] = lambda: self._resolve(resolver)

    def begin(self) -> None:
        """The probe is over, and from now on each attempt is the server's."""
        self._expected.clear()
        self._reporting = True

    def _accept_on(self, listener: socket.socket) -> socket.socket:
        listener.setblocking(False)
        self._handlers[listener.fileno()] = lambda: self._accept(listener)
        return listener

    def _accept(self, listener: socket.socket) -> None:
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

    def _resolve(self, resolver: socket.socket) -> None:
        """Whichever name server was asked, the reply comes from its address."""
        query, asked, _, asker = resolver.recvmsg(512, 64, socket.MSG_DONTWAIT)
        if reply := self._names.answer(query):
            resolver.sendmsg([reply], asked, 0, asker)

    def dial(self) -> None:
        """Hand Porthole a connection to the server's port, or nothing if it is not listening."""
        port = self._plan.port
        address = self._own_address(port) if self._means.sockets else "127.0.0.1"
        with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as connection:
            connection.settimeout(1)
            made = address and self._sign(connection) and not connection.connect_ex((address, port))
            channel.send(self._porthole, "dialled", descriptors=[connection.fileno()] * bool(made))

    def handle(self, notice: "Notice") -> None:
        """Answer a paused socket(), listen() or connect()."""
        try:
            if notice.name == "socket":
                self._give_resolver(notice)
                return
            with socket.socket(fileno=notice.take(0)) as theirs:
                notice.confirm()
                if notice.name == "listen":
                    self._listen(notice, theirs)
                    notice.answer()
                else:
                    self._connect(notice, theirs)
        except OSError as error:
            notice.answer(error=error.errno or errno.EPERM)
        except (OverflowError, ValueError, struct.error):
            notice.answer(error=errno.EINVAL)

    def _give_resolver(self, notice: "Notice") -> None:
        """In place of a UDP socket, one end of a pair on which only DNS is answered."""
        if self._resolvers >= _MOST:
            raise _error(errno.ENFILE)
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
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

    def _sign(self, tcp: socket.socket) -> bool:
        """Make a socket deaf to all that do not carry this server's key (RFC 2385).

        That gives a server without a namespace a loopback of its own.
        """
        if self._means.namespaces:
            return True
        prefixes = [struct.pack("H", tcp.family)]
        if tcp.family == socket.AF_INET6:
            prefixes.append(prefixes[0] + bytes(16) + b"\xff\xff")
        try:
            for prefix in prefixes:
                option = struct.pack("128sBBHi80s", prefix, _FOR_A_PREFIX, 0, 32, 0, self._key)
                tcp.setsockopt(socket.IPPROTO_TCP, _SIGNATURE, option)
        except OSError:
            return False
        return True

    def _listen(self, notice: "Notice", theirs: socket.socket) -> None:
        if theirs.family in _INTERNET and not self._sign(theirs):
            self._report("listen", "", theirs.getsockname()[1])
            raise _error(errno.EPERM)
        name = theirs.getsockname()
        fresh = not theirs.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)
        theirs.listen(max(notice.integer(1), 1) if notice.integer(1) >= 0 else socket.SOMAXCONN)
        if theirs.family in _INTERNET:
            address, port = theirs.getsockname()[:2]
            self._ports[port] = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
            if address == "::" and not theirs.getsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY):
                self._ports[port] = "127.0.0.1"
        elif isinstance(name, bytes):
            self._remember(name, -1)
        elif fresh:
            self._remember_path(notice.absolute(name), theirs)

    def _remember_path(self, path: str, listener: socket.socket) -> None:
        """Note a socket's file as the server's own, once it is seen to lead to that socket."""
        handle = -1
        try:
            handle = self._handle(path, os.O_NOFOLLOW)
            with socket.socket(socket.AF_UNIX, listener.type) as trial:
                trial.setblocking(False)
                trial.connect(f"/proc/self/fd/{handle}")
                credentials = trial.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            # A listener bears the id of whoever called listen().
            if struct.unpack_from("i", credentials)[0] == os.getpid():
                _without_waiting(listener, lambda: listener.accept()[0].close())
                # The handle is kept, so that no other file can get this inode's number.
                self._remember(_inode(handle), os.dup(handle))
        except OSError:
            return
        finally:
            if handle >= 0:
                os.close(handle)

    def _remember(self, key: object, handle: int) -> None:
        self._sockets[key] = handle
        if len(self._sockets) > _MOST:
            gone = (
                k for k, each in self._sockets.items() if each < 0 or not os.fstat(each).st_nlink
            )
            if (dropped := self._sockets.pop(next(gone, next(iter(self._sockets))))) >= 0:
                os.close(dropped)

    def _handle(self, path: str, flags: int = 0) -> int:
        from porthole.confine.inside import kernel

        return kernel.open_within(self._root, path, flags)

    def _connect(self, notice: "Notice", theirs: socket.socket) -> None:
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
            from porthole.confine.inside import kernel

            notice.answer(kernel.call("connect", theirs.fileno(), raw, len(raw)))

    def _connect_unix(self, notice: "Notice", theirs: socket.socket, name: bytes) -> None:
        from porthole.confine.inside.landlock import UNIX_SOCKETS

        target: bytes | str = name
        key: object = name
        path = ""
        if name[:1] != b"\0":
            path = notice.absolute(os.fsdecode(name.partition(b"\0")[0]))
            handle = self._handle(path)
            key = _inode(handle)
            os.close(handle)
            target = f"/proc/self/fd/{self._sockets.get(key)}"
        if key not in self._sockets:
            if path and theirs.type != socket.SOCK_DGRAM:
                self._report("socket", path, 0)
            # Landlock then refuses the host's, and any TCP socket that is slipped in meanwhile.
            if self._means.landlock >= UNIX_SOCKETS:
                notice.go_on()
                return
            raise _error(errno.EACCES)
        blocking = os.get_blocking(theirs.fileno())
        error = _without_waiting(theirs, lambda: theirs.connect_ex(target))
        if error == errno.EAGAIN and blocking:
            waiting = socket.socket(fileno=os.dup(theirs.fileno()))
            _thread.start_new_thread(_connect_when_free, (notice, waiting, target))
        else:
            notice.answer(error=error or 0)

    def _connect_tcp(self, theirs: socket.socket, address: str, port: int) -> int:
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
            self._report("host", host, port)
            return errno.ECONNREFUSED
        if not watched:
            self._report("host", host, port)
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
            with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as trial:
                trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                try:
                    trial.bind((address, port))
                except OSError:
                    return address
            del self._ports[port]
        return ""

    def _report(self, kind: str, what: str, port: int) -> None:
        if self._reporting:
            channel.send(self._porthole, "denied", kind, what, port)


def _error(code: int) -> OSError:
    return OSError(code, os.strerror(code))


def _inode(handle: int) -> tuple[int, int]:
    found = os.fstat(handle)
    return found.st_dev, found.st_ino


def _listener(address: str, port: int) -> socket.socket:
    return socket.create_server((address, port), backlog=2 * _MOST)


def _without_waiting(theirs: socket.socket, work: "Callable[[], int | None]") -> int | None:
    blocking = os.get_blocking(theirs.fileno())
    os.set_blocking(theirs.fileno(), False)
    try:
        return work()
    finally:
        os.set_blocking(theirs.fileno(), blocking)


def _connect_when_free(notice: "Notice", theirs: socket.socket, target: bytes | str) -> None:
    with theirs:
        notice.answer(error=theirs.connect_ex(target))


def _connect_to(theirs: socket.socket, address: str, port: int) -> int:
    if theirs.family == socket.AF_INET6 and ":" not in address:
        address = f"::ffff:{address}"
        if theirs.getsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY):
            theirs.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
    elif theirs.family == socket.AF_INET and ":" in address:
        return errno.ECONNREFUSED
    error = _without_waiting(theirs, lambda: theirs.connect_ex((address, port))) or 0
    # A blocking socket's first send or receive waits for the handshake.
    return 0 if error == errno.EINPROGRESS and os.get_blocking(theirs.fileno()) else error


def _tcp_target(family: int, raw: bytes) -> tuple[str, int]:
    if family not in _INTERNET:
        raise _error(errno.EAFNOSUPPORT)
    address = socket.inet_ntop(family, raw[4:8] if family == socket.AF_INET else raw[8:24])
    address = address.removeprefix("::ffff:") if "." in address else address
    return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address), int.from_bytes(raw[2:4])


def _host_listens(port: int) -> bool:
    """Whether anything listens on a port in Porthole's network. The tables list those first."""
    for table in ("tcp", "tcp6"):
        try:
            with open(f"/proc/{os.getppid()}/net/{table}", "rb") as file:
                file.readline()
                for line in file:
                    _, local, _, state = line.split()[:4]
                    if state != b"0A":
                        break
                    if local.endswith(b":%04X" % port):
                        return True
        except OSError:
            continue
    return False
