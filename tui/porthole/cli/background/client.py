"""The thin client: it finds or starts the background process, and relays the terminal.

It imports neither the SDK nor the core.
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
from porthole.cli.parser import command_position
from porthole.config.files import config_folder
from porthole.errors import Unreachable

# How long `down` and `status` wait for an answer.
_PATIENCE_SECONDS = 8


def connect(*, start: bool) -> socket.socket | None:
    path = socket_path()
    # A server that runs `porthole` must not get private data by way of the background process.
    try:
        os.close(os.open(path.parent, os.O_RDONLY))
    except PermissionError:
        raise Unreachable(f"Porthole's state, in {path.parent}, is hidden from here.") from None
    connection = _dial(path)
    if connection or not (start or path.exists()):
        return connection
    import fcntl

    # Only the holder of this lock makes a socket, or takes one for dead.
    with path.with_suffix(".lock").open("w") as lock:
        # Some clusters' file systems have no locks. Of two processes, the first then ends itself.
        with suppress(OSError):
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
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    connection.settimeout(_PATIENCE_SECONDS if command in ("down", "status") else None)
    with connection:
        try:
            _send(connection, Frame.COMMAND, json.dumps(request).encode())
            return _relay(connection)
        except TimeoutError:
            if command != "down" or not {*argv[command_position(argv) + 1 :]} <= {"--json"}:
                message = "The background process does not answer. To end it, run: porthole down"
                raise Unreachable(message) from None
            _kill(connection)
            terminal.tell("The background process did not end when asked, so it was killed.")
            terminal.write(1, b'{"stopped": []}\n' * ("--json" in argv))
            return 0
        except KeyboardInterrupt:
            # A terminal may be in the middle of a prompt or a progress report.
            terminal.tell("\nStopped." if os.isatty(2) else "Stopped.")
            raise


def _kill(connection: socket.socket) -> None:
    """Kill the process at the other end. Its servers end with it."""
    # On macOS these are SOL_LOCAL and LOCAL_PEERPID, for which Python has no names.
    option = (0, 2) if sys.platform == "darwin" else (socket.SOL_SOCKET, socket.SO_PEERCRED)
    pid = int.from_bytes(connection.getsockopt(*option, 4), sys.byteorder)
    if not pid:
        raise Unreachable("The background process does not answer, and is in another container.")
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)
    socket_path().unlink(missing_ok=True)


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
                prompt.enter_context(terminal.prompting(data[1:], terminal.Typing(data[0])))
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
