"""Kitty's keyboard mode, with an input method or another layout, in the real program."""

from tests.support.commands import PORTHOLE, server_entry, write_config
from tests.support.terminal_screen import Terminal


def test_text_comes_as_text_and_a_shortcut_goes_by_its_place():
    config = write_config(server_entry("lab", "instant.py"))
    with Terminal([PORTHOLE, "--config", config]) as terminal:
        terminal.sees("echo")
        # It asks for unambiguous shortcuts with their Latin keys, and not for every key.
        assert b"\x1b[>5u" in terminal.output
        terminal.send("/echo\r")
        terminal.sees("text *")
        terminal.send("wrong")
        terminal.sees("wrong")
        # Ctrl+г, where a Latin layout has u, which clears the field.
        terminal.send("\x1b[1075::117;5uпроверка")
        terminal.until(lambda: "проверка" in terminal.text and "wrong" not in terminal.text)
