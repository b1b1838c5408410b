"""Pictures in real pixels, on terminals that answer as kitty and as a sixel terminal do."""

import base64
import io
import json
import random
import re

import pytest
from PIL import Image

from porthole.ui import terminal as terminals
from tests.support.commands import PORTHOLE, server_entry, write_config
from tests.support.terminal_screen import Terminal
from tests.viewer.harness import picture

CELL = "\x1b[6;20;10t"
REPLIES = {
    "kitty": f"\x1b_Gi=1;OK\x1b\\{CELL}\x1b[?62;c",
    "sixel": f"{CELL}\x1b[?62;4;22c",
    "plain": "\x1b[?4;6c",
}
COLOURS = [(255, 0, 0), (0, 255, 0), (0, 0, 255), (255, 255, 255)]


def speckled():
    """Runs of every length, and too fine for block characters."""
    choose = random.Random(1).choices
    image = Image.new("RGB", (60, 36))
    image.putdata(choose(COLOURS, [1, 1, 1, 12], k=60 * 36))
    return image


def from_kitty(output):
    chunks = re.findall(rb"\x1b_G(?:a=T[^;]*|m=\d);([^\x1b]*)\x1b\\", output)
    return Image.open(io.BytesIO(base64.b64decode(b"".join(chunks)))).convert("RGB")


def from_sixel(output):
    width, height, body = re.search(rb'\x1bP0;1q"1;1;(\d+);(\d+)([^\x1b]*)', output).groups()
    image, palette, x, y = Image.new("RGB", (int(width), int(height))), {}, 0, 0
    for token in re.findall(r"#[\d;]+|!\d+.|.", body.decode()):
        if token[0] == "#":
            colour, *definition = map(int, token[1:].split(";"))
            palette.setdefault(colour, tuple(round(share * 2.55) for share in definition[1:]))
        elif token in "$-":
            x, y = 0, y + 6 * (token == "-")
        else:
            count, inked = int(token[1:-1] or 1), ord(token[-1]) - ord("?")
            for bit in (bit for bit in range(6) if inked >> bit & 1):
                image.paste(palette[colour], (x, y + bit, x + count, y + bit + 1))
            x += count
    return image


def ask_for_a_picture(terminal, reply):
    terminal.sees("● lab open")
    terminal.send("/give\r")
    terminal.sees("lab › give")
    terminal.send("\x1bOS")
    terminal.sees("{}")
    arguments = json.dumps({"result": {"content": [picture(speckled())]}})
    terminal.send(f"\x1b[3~\x1b[3~\x1b[200~{arguments}\x1b[201~\n")
    terminal.seconds_until_written(terminals.QUERY)
    mark = len(terminal.output)
    terminal.send(reply)
    return mark


@pytest.mark.parametrize(("name", "decode"), [("kitty", from_kitty), ("sixel", from_sixel)])
def test_every_pixel_reaches_a_terminal_that_draws_them(name, decode):
    write_config(server_entry("lab", "samples.py"))
    with Terminal([PORTHOLE], env={"TERM_PROGRAM": ""}) as terminal:
        mark = ask_for_a_picture(terminal, REPLIES[name])
        terminal.seconds_until_written("\x1b\\\x1b8", mark)
        first = terminal.output[mark:].partition(b"\x1b8")[0]
        assert decode(first).tobytes() == speckled().tobytes()
        mark = len(terminal.output)
        terminal.send("\x1bOP")
        terminal.seconds_until_written("\x1b_Ga=d" if name == "kitty" else "Anywhere", mark)
        mark = len(terminal.output)
        terminal.send("\x1bOP")
        terminal.seconds_until_written("\x1b\\\x1b8", mark)


def test_any_other_terminal_gets_block_characters():
    write_config(server_entry("lab", "samples.py"))
    with Terminal([PORTHOLE], env={"TERM_PROGRAM": ""}) as terminal:
        mark = ask_for_a_picture(terminal, REPLIES["plain"])
        terminal.seconds_until_written("▀", mark)
    assert b"\x1bP" not in terminal.output and b"a=T" not in terminal.output


async def test_a_reply_that_comes_byte_by_byte_is_never_taken_for_keys(monkeypatch):
    def answer(_):
        typed.extend(terminal.decode(bytes([byte])) for byte in f"a{REPLIES['kitty']}é".encode())

    monkeypatch.setenv("TERM", "xterm-kitty")
    monkeypatch.delenv("TERM_PROGRAM", raising=False)
    typed, terminal = [], terminals.Terminal(io.StringIO(), answer)
    assert await terminal.graphics() == ("kitty", (10, 20))
    assert "".join(typed) == "aé"
