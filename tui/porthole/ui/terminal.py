"""The real terminal under the screen: bytes in and out, and what it says of itself."""

import asyncio
import codecs
import os
import re
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Literal, NamedTuple

# Whether it takes kitty's pictures, the size of a cell, and its features. Every terminal answers
# the last, and they answer in order.
QUERY = "\x1b_Gi=1,a=q,f=24,s=1,v=1;AAAA\x1b\\\x1b[16t\x1b[c"
REPLY = re.compile(
    r"\x1b_Gi=1;(?P<kitty>[^\x1b]*)\x1b\\|\x1b\[6;(?P<cell>\d+;\d+)t|\x1b\[\?(?P<features>[\d;]*)c"
)
UNFINISHED_REPLY = re.compile(r"(\x1b_[^\x1b]{0,200}\x1b?|\x1b(\[(6[\d;]*|\?[\d;]*)?)?)\Z")
SIXEL_FEATURE = "4"
PATIENCE = 1.0


class Graphics(NamedTuple):
    protocol: Literal["kitty", "sixel"]
    # The width and height of a character cell, in pixels.
    cell: tuple[int, int]


class Terminal:
    """Passes Textual's output to the terminal, decodes its input, and asks what it can draw.

    `send` queues text behind the frames that Textual has drawn.
    """

    def __init__(self, file: IO[str], send: Callable[[str], None]) -> None:
        self.send = send
        self.after_frame: list[Callable[[], None]] = []
        self._file = file
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._asked = self._listening = False
        self._replies: dict[str, str] = {}
        self._unfinished = ""
        self._asking = asyncio.Lock()

    def write(self, text: str) -> None:
        # An error would end Textual's writer, and the next frame would wait for ever.
        with suppress(OSError):
            self._file.write(text)

    def flush(self) -> None:
        with suppress(OSError):
            self._file.flush()

    def decode(self, data: bytes, final: bool = False) -> str:
        """What was typed or pasted, without the replies that Textual would take for keys."""
        text = self._unfinished + self._decoder.decode(data, final)
        self._unfinished = ""
        if self._asked:
            for reply in REPLY.finditer(text):
                self._replies[reply.lastgroup or ""] = reply[reply.lastgroup or 0]
            text = REPLY.sub("", text)
        if self._listening and (start := UNFINISHED_REPLY.search(text)):
            text, self._unfinished = text[: start.start()], start[0]
        return text

    async def graphics(self) -> Graphics | None:
        """How it draws pictures, if it does. It is asked once, when the first is shown."""
        async with self._asking:
            if not self._asked and _answers_for_itself():
                self._asked = self._listening = True
                self.send(QUERY)
                try:
                    for _ in range(int(PATIENCE * 100)):
                        if "features" not in self._replies:
                            await asyncio.sleep(0.01)
                finally:
                    self._listening = False
        if not (cell := self._cell_size()):
            return None
        if self._replies.get("kitty") == "OK":
            return Graphics("kitty", cell)
        if SIXEL_FEATURE in self._replies.get("features", "").split(";")[1:]:
            return Graphics("sixel", cell)
        return None

    def _cell_size(self) -> tuple[int, int] | None:
        """The kernel's figure comes first, since it follows a change of font."""
        import fcntl
        import termios

        height, width = map(int, self._replies.get("cell", "0;0").split(";"))
        with suppress(OSError, ZeroDivisionError):
            packed = fcntl.ioctl(self._file.fileno(), termios.TIOCGWINSZ, bytes(8))
            rows, columns, across, down = struct.unpack("HHHH", packed)
            if across and down:
                width, height = across // columns, down // rows
        return (width, height) if width and height else None


def _answers_for_itself() -> bool:
    """Whether to ask it. A multiplexer cannot tell, and Apple's would print the query."""
    multiplexed = os.environ.get("TERM", "").startswith(("screen", "tmux"))
    return not multiplexed and os.environ.get("TERM_PROGRAM") not in ("Apple_Terminal", "tmux")
