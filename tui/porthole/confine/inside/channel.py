"""Messages, with file descriptors attached, between Porthole's own processes."""

import _socket
import marshal
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any

_MOST_DESCRIPTORS = 4


def python_command(module: str, descriptor: int) -> list[str]:
    """Runs `main(descriptor)` of a module in this package, whatever the user's environment says."""
    root = __file__.rsplit(os.sep, 4)[0]
    code = f"import sys; sys.path.append(sys.argv[1]); import {__package__}.{module} as m; "
    return [sys.executable, "-I", "-S", "-c", f"{code}m.main({descriptor})", root]


def framed(*message: object) -> bytes:
    data = marshal.dumps(message)  # type: ignore[arg-type]
    return len(data).to_bytes(4) + data


def send(channel: _socket.socket, *message: object, descriptors: "Sequence[int]" = ()) -> None:
    """A peer that has gone is noticed by the next `receive`, so it is no error here."""
    data = framed(*message)
    try:
        numbers = b"".join(each.to_bytes(4, sys.byteorder) for each in descriptors)
        rights = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, numbers)
        sent = channel.sendmsg([data], [rights]) if descriptors else 0
        if sent < len(data):
            channel.sendall(data[sent:])
    except ConnectionError:
        return


def receive(channel: _socket.socket) -> "tuple[tuple[Any, ...], list[int]]":
    """The next message and its descriptors. The message is ("closed",) once the peer has gone."""
    try:
        head, rights, _, _ = channel.recvmsg(4, _socket.CMSG_SPACE(4 * _MOST_DESCRIPTORS))
        data = channel.recv(int.from_bytes(head), _socket.MSG_WAITALL) if head else b""
    except ConnectionError:
        return ("closed",), []
    descriptors = list(memoryview(b"".join(numbers for _, _, numbers in rights)).cast("i"))
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return marshal.loads(data) if data else ("closed",), descriptors
