"""Messages, with file descriptors attached, between Porthole's own processes."""

import _socket
import marshal
import os
import sys
from _collections_abc import Sequence

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MOST_DESCRIPTORS = 4


def python_command(descriptor: int) -> list[str]:
    """Runs the supervisor's `main(descriptor)`, whatever the user's environment says."""
    code = f"import sys; sys.path.append(sys.argv[1]); import {__package__}.supervisor as m; "
    return [sys.executable, "-IS", "-c", f"{code}m.main({descriptor})", __file__.rsplit("/", 4)[0]]


def send(channel: _socket.socket, *message: object, descriptors: Sequence[int] = ()) -> bool:
    """Returns whether the peer is still there. If not, the next `receive` notices that too."""
    body = marshal.dumps(message)  # type: ignore[arg-type]
    data = len(body).to_bytes(4) + body
    numbers = b"".join(each.to_bytes(4, sys.byteorder) for each in descriptors)
    rights = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, numbers)
    try:
        sent = channel.sendmsg([data], [rights]) if descriptors else 0
        if sent < len(data):
            channel.sendall(data[sent:])
    except ConnectionError:
        return False
    return True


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
