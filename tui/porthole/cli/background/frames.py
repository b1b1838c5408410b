"""How a client and the background process talk: a kind, a length, and that many bytes."""

import struct
from enum import IntEnum
from pathlib import Path

from porthole import __version__

SOCKET = "up.sock"
HEADER = struct.Struct("!BQ")


class Frame(IntEnum):
    # To the client. The first two are the numbers of the streams that they are for.
    OUTPUT = 1
    ERRORS = 2
    # These hold the prompt. A new one replaces one that is still unanswered.
    READ = 3
    READ_HIDDEN = 4
    EXIT = 5
    # The background process does not serve this configuration, so the client runs it alone.
    DECLINE = 6
    # From the client.
    COMMAND = 7
    LINE = 8


def framed(kind: int, data: bytes = b"") -> bytes:
    return HEADER.pack(kind, len(data)) + data


def installation() -> str:
    """Differs for another copy of Porthole, and once an installer has replaced its files."""
    file = Path(__file__).stat()
    return f"{__version__} {__file__} {file.st_ino} {file.st_mtime_ns}"
