"""The three standard streams of the process that the user started."""

import os
import select
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import IntEnum
from typing import NamedTuple

from porthole.errors import UsageError

MAX_INPUT_BYTES = 128 * 2**20


class Typing(IntEnum):
    """How a line is taken from a terminal."""

    PLAIN = 0
    HIDDEN = 1
    # What was typed before the prompt is dropped, so that it answers no question unseen.
    FRESH = 2


class Traits(NamedTuple):
    input_is_terminal: bool
    output_is_terminal: bool
    errors_are_terminal: bool
    colour: bool
    width: int
    # Whether it was started with `&`, so that the shell has the terminal's last line.
    in_background: bool = False


def traits() -> Traits:
    terminals = [os.isatty(descriptor) for descriptor in (0, 1, 2)]
    colour = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    width = next((os.get_terminal_size(n).columns for n in (1, 2) if terminals[n]), 0)
    in_background = False
    with suppress(OSError):
        in_background = os.tcgetpgrp(2) != os.getpgrp()
    return Traits(terminals[0], terminals[1], terminals[2], colour, width or 100, in_background)


def write(descriptor: int, data: bytes) -> None:
    """Write all of the data. Only lost output is an error: a call goes on if notes are lost."""
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:
            # Another program that shares the pipe has made it non-blocking.
            select.select([], [descriptor], [])
        except OSError as error:
            if descriptor == 2:
                return
            if isinstance(error, BrokenPipeError):
                raise
            raise UsageError(f"Cannot write the output: {error.strerror}.") from None


def tell(message: str) -> None:
    write(2, f"{message}\n".encode(errors="backslashreplace"))


def piped_line() -> bytes:
    """Waits for the next line of a pipe or a file. Empty at its end."""
    try:
        return sys.stdin.buffer.readline(MAX_INPUT_BYTES)
    except OSError as error:
        raise UsageError(f"Cannot read the input: {error.strerror}.") from None


def file_bytes(path: str) -> bytes:
    """A file up to the limit, or all of standard input for "-"."""
    try:
        with open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
            return file.read(MAX_INPUT_BYTES)
    except OSError as error:
        place = "the input" if path == "-" else path
        raise UsageError(f"Cannot read {place}: {error.strerror}.") from None


def typed_line() -> bytes:
    """The line that a terminal has ready. Nothing is buffered, so it can be waited for."""
    with suppress(OSError):
        return os.read(0, 2**16)
    return b""


@contextmanager
def prompting(prompt: bytes, typing: Typing) -> Iterator[None]:
    """Show a prompt on the terminal. However the block ends, typing can be seen again."""
    import termios

    before, hidden = termios.tcgetattr(0), typing is Typing.HIDDEN
    try:
        if typing is Typing.FRESH:
            termios.tcflush(0, termios.TCIFLUSH)
        if hidden:
            unseen = before[3] & ~termios.ECHO | termios.ECHONL
            termios.tcsetattr(0, termios.TCSANOW, [*before[:3], unseen, *before[4:]])
        write(2, prompt)
        yield
    finally:
        if hidden:
            with suppress(termios.error):
                termios.tcsetattr(0, termios.TCSANOW, before)
