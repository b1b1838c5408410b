"""How a client and the background process meet, and talk: a kind, a length, that many bytes."""

import os
import struct
import sys
from enum import IntEnum
from pathlib import Path

from porthole import __version__
from porthole.config.files import state_folder

HEADER = struct.Struct("!BQ")


class Frame(IntEnum):
    # To the client. The first two are the numbers of the streams that they are for.
    OUTPUT = 1
    ERRORS = 2
    # One byte of `Typing`, then the prompt. A new one replaces one that is still unanswered.
    READ = 3
    EXIT = 5
    # The background process cannot serve this command, so the client runs it alone.
    DECLINE = 6
    # From the client.
    COMMAND = 7
    INPUT = 8
    # To the client, with a path. Only the client can read its own pipes, such as /dev/stdin.
    READ_FILE = 9


def framed(kind: int, data: bytes = b"") -> bytes:
    return HEADER.pack(kind, len(data)) + data


def socket_path() -> Path:
    """One for each machine, since several may share a home. A Mac's name follows its network.

    This name and the frames' numbers never change, so that `down` works after an upgrade.
    """
    machine = "mac" if sys.platform == "darwin" else os.uname().nodename.replace("/", "-")
    return state_folder() / f"up-{machine}.sock"


def installation() -> str:
    """Differs for another copy of Porthole, and once an installer has replaced its files."""
    file = Path(__file__).stat()
    return f"{__version__} {__file__} {file.st_ino} {file.st_mtime_ns}"
