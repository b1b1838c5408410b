"""The real program in a terminal with few colours, and on a machine that confines less."""

import re
import sys
import time
from pathlib import Path

import pytest

from porthole.ui import themes
from porthole.ui.themes import FIRST_GREY, nearest
from tests.confine.conftest import namespaces as namespaces
from tests.support.commands import PORTHOLE, server_entry, write_config
from tests.support.terminal_screen import Terminal

LIMITED = f"""
import os, sys
sys.path.insert(0, {str(Path(__file__).parents[2])!r})
from tests.confine.table import impose
impose("idle-mount-setattr")
os.execv(sys.argv[1], sys.argv[1:])
"""


def number(colour):
    return nearest(*bytes.fromhex(colour[1:]))


@pytest.mark.parametrize("theme", [themes.DARK, themes.LIGHT])
def test_in_256_colours_backgrounds_are_grey_and_verdicts_keep_a_colour_each(theme):
    assert all(number(each) >= FIRST_GREY - 1 for each in (theme.background, theme.surface))
    shades = theme.to_color_system().generate()
    verdicts = {number(shades[f"text-{name}"][:7]) for name in ("success", "warning", "error")}
    assert len(verdicts) == 3 and max(verdicts) < FIRST_GREY


@pytest.mark.parametrize("name", ["screen", "xterm-256color"])
def test_a_terminal_without_true_colour_gets_the_nearest_of_256(name):
    config = write_config(server_entry("lab", "instant.py"))
    with Terminal(["env", "COLORTERM=", f"TERM={name}", PORTHOLE, "--config", config]) as terminal:
        terminal.sees("echo")
    assert f"48;5;{number(themes.DARK.background)}m".encode() in terminal.output
    assert not re.search(rb"[34]8;2;", terminal.output)


def answered(terminal, key, question):
    """A question takes a key only once the keyboard has been still."""
    quiet = time.monotonic() + 1
    terminal.until(lambda: time.monotonic() > quiet)
    if is_open := question in terminal.text:
        terminal.send(key)
    return not is_open


def test_a_rehearsal_that_could_write_asks_first(namespaces):
    config = write_config(server_entry("lab", "instant.py"))
    with Terminal([sys.executable, "-c", LIMITED, PORTHOLE, "--config", config]) as terminal:
        terminal.sees("echo")
        terminal.send("/echo\rhello\x12")
        terminal.sees("Rehearse with real file writes?")
        terminal.until(lambda: answered(terminal, "\r", "real file writes"))
        assert "rehearsed" not in terminal.text
        terminal.send("\x12")
        terminal.sees("Rehearse with real file writes?")
        terminal.until(lambda: answered(terminal, "\x19", "real file writes"))
        terminal.sees("◇ rehearsed")
