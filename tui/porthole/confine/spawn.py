"""Start a supervisor. It waits for its plan, and ends if Porthole ends without giving one."""

import os
import socket
import subprocess
from contextlib import suppress

from porthole.confine.inside import channel

Supervisor = tuple["subprocess.Popen[bytes]", socket.socket]

_spares: list[Supervisor] = []


def ahead() -> None:
    """Start one now, so that it is ready when a command has loaded its own code."""
    with suppress(OSError):
        _spares.append(supervisor())


def supervisor(listener: int = -1) -> Supervisor:
    """Its process, and the line to it. It inherits the socket `listener`."""
    if _spares and listener < 0:
        return _spares.pop()
    line, theirs = socket.socketpair()
    with theirs:
        process = subprocess.Popen(
            channel.python_command(theirs.fileno()),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            # Some builds of Python cannot start without their library path.
            env={name: os.environ[name] for name in os.environ if "LIBRARY_PATH" in name},
            pass_fds=[each for each in (theirs.fileno(), listener) if each >= 0],
            start_new_session=True,
        )
    return process, line
