"""The thin client. It imports neither the SDK nor the core, and only relays the terminal.

Connect to the background process, starting it if asked to.
"""

import json
import os
import select
import signal
import socket
import sys
from contextlib import ExitStack, chdir, suppress
from pathlib import Path

from porthole.cli import terminal
from porthole.cli.background.frames import HEADER, Frame, framed, installation, socket_path
from porthole.config.files import config_folder
from porthole.errors import Unreachable


def connect(*, start: bool) -> socket.socket | None:
    path = socket_path()
    connection = _dial(path)
    if connection or not (start or path.exists()):
        return connection
    import fcntl

    # Only the holder of this lock makes a socket, or takes one for dead.
    with path.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if connection := _dial(path):
            return connection
        if path.exists():
            path.unlink(missing_ok=True)
            terminal.tell("The background process has died, and its servers with it.")
        if start:
            _start(path)
        return _dial(path)


def _dial(path: Path) -> socket.socket | None:
    connection = socket.socket(socket.AF_UNIX)
    try:
        # A socket's path may have only about 100 bytes, so name it from inside its folder.
        with chdir(path.parent):
            connection.connect(path.name)
    except (ConnectionRefusedError, FileNotFoundError):
        connection.close()
        return None
    return connection


def _start(path: Path) -> None:
    import subprocess

    # The process outlives this folder, so nothing that it needs may be named relative to it.
    moved = {"PORTHOLE_HOME": str(path.parents[1])} if os.environ.get("PORTHOLE_HOME") else {}
    with socket.socket(socket.AF_UNIX) as listener:
        with chdir(path.parent):
            listener.bind(path.name)
        path.chmod(0o600)
        listener.listen(socket.SOMAXCONN)
        process = subprocess.Popen(
            # -P keeps the working folder off the module path, where a stranger's file could run.
            [sys.executable, "-P", "-m", "porthole.cli.background.process"],
            stdin=listener.fileno(),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**os.environ, **moved},
            start_new_session=True,
        )
    assert process.stdout
    # Its last word, before it lets go of the pipe, says whether it has loaded.
    last = process.stdout.read().decode(errors="replace").strip().rpartition("\n")[2]
    if last != "ready":
        path.unlink(missing_ok=True)
        raise Unreachable(f"The background process did not start. {last}")


def hand_over(command: str, argv: list[str]) -> int | None:
    """The exit status, or None if the command is to run in this process."""
    connection = connect(start=command == "up")
    if connection is None:
        return None
    request = {
        "command": command,
        "argv": argv,
        "cwd": str(Path.cwd()),
        "config_folder": str(config_folder()),
        "environ": dict(os.environ),
        "traits": terminal.traits(),
        "installation": installation(),
    }
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with connection:
        _send(connection, Frame.COMMAND, json.dumps(request).encode())
        try:
            return _relay(connection)
        except KeyboardInterrupt:
            # A terminal may be in the middle of a prompt or a progress report.
            terminal.tell("\nStopped." if os.isatty(2) else "Stopped.")
            raise


def _relay(connection: socket.socket) -> int | None:
    is_asking = False
    with ExitStack() as prompt:
        while True:
            # While a person thinks, the command may print more, or end.
            if is_asking and select.select([connection.fileno(), 0], [], [])[0] == [0]:
                line, is_asking = terminal.typed_line(), False
                prompt.close()
                _send(connection, Frame.INPUT, line)
            kind, length = HEADER.unpack(_receive(connection, HEADER.size))
            data = _receive(connection, length)
            if kind in (Frame.OUTPUT, Frame.ERRORS):
                terminal.write(kind, data)
            elif kind in (Frame.EXIT, Frame.DECLINE):
                return int(data) if kind == Frame.EXIT else None
            elif kind == Frame.READ_FILE:
                _send(connection, Frame.INPUT, terminal.file_bytes(os.fsdecode(data)))
            elif is_asking := os.isatty(0):
                prompt.close()
                prompt.enter_context(terminal.prompting(data, hidden=kind == Frame.READ_HIDDEN))
            else:
                _send(connection, Frame.INPUT, terminal.piped_line())


def _send(connection: socket.socket, kind: Frame, data: bytes) -> None:
    # If the other end has gone, what it sent before that may say why.
    with suppress(ConnectionError):
        connection.sendall(framed(kind, data))


def _receive(connection: socket.socket, size: int) -> bytes:
    data = b""
    with suppress(ConnectionError):
        while len(data) < size and (more := connection.recv(size - len(data), socket.MSG_WAITALL)):
            data += more
    if len(data) < size:
        raise Unreachable(
            "The background process ended during this command, so a call may have run. See:"
            " porthole history"
        )
    return data
