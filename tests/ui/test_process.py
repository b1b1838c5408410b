"""The real command in a terminal: how it starts, and what it leaves behind."""

import asyncio
import os
import signal
import sys
from contextlib import closing
from pathlib import Path

import apsw
import psutil
import pytest

from porthole.config.files import state_folder
from porthole.store.store import FILE_NAME
from tests.support.commands import PORTHOLE, server_entry, write_config
from tests.support.screens import screen
from tests.support.terminal_screen import Terminal
from tests.support.workspaces import make_config

ENDINGS = {
    "quit": (lambda terminal: terminal.send("\x11"), 0),
    "ctrl+c": (lambda terminal: terminal.send("\x03"), 0),
    "terminate": (lambda terminal: terminal.process.terminate(), 128 + signal.SIGTERM),
    "hang up": (Terminal.hang_up, 128 + signal.SIGHUP),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_no_server_outlives_the_screen(ending):
    end, status = ENDINGS[ending]
    deaf = server_entry("deaf", "instant.py", "--sleep", 600)
    write_config(server_entry("lab", "instant.py") + deaf)
    with Terminal([PORTHOLE]) as terminal:
        terminal.sees("● lab open")
        terminal.send("/wait\r600\r")
        terminal.sees("running")
        servers = psutil.Process(terminal.process.pid).children(recursive=True)
        assert len(servers) >= 2
        end(terminal)
        assert terminal.exit_status() == status
    psutil.wait_procs(servers, timeout=10)
    assert not [p for p in servers if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]
    assert b"Traceback" not in terminal.output


def test_ctrl_c_in_the_pager_does_not_quit(tmp_path):
    pager = tmp_path / "pager"
    pager.write_text("#!/bin/sh\necho paging\nexec sleep 60\n")
    pager.chmod(0o755)
    write_config(server_entry("lab", "instant.py"))
    with Terminal([PORTHOLE], env={"PAGER": str(pager)}) as terminal:
        terminal.sees("● lab open")
        terminal.send("/echo\rhi\r")
        terminal.sees("done")
        terminal.send("\x07p")
        terminal.seconds_until_written("paging")
        mark = len(terminal.output)
        terminal.send("\x03")
        terminal.seconds_until_written("Ledger", mark)
        terminal.send("\x11")
        assert terminal.exit_status() == 0


def test_a_pasted_byte_that_is_not_utf8_becomes_a_replacement_character():
    write_config(server_entry("lab", "instant.py"))
    with Terminal([PORTHOLE]) as terminal:
        terminal.sees("● lab open")
        terminal.send("/echo\r")
        terminal.sees("text *")
        os.write(terminal.fd, b"\x1b[200~Jos\xe9 Garc\xeda\x1b[201~")
        terminal.sees("Jos\ufffd Garc\ufffda")
        terminal.send("\x1by")
        terminal.sees("Sent")
        assert "Garc\ufffday" not in terminal.text


def test_a_locked_store_is_named_and_quitting_does_not_wait_for_it():
    write_config(server_entry("lab", "instant.py"))
    with Terminal([PORTHOLE]) as terminal:
        terminal.sees("● lab open")
        terminal.send("/echo\rhi\r")
        terminal.sees("done")
        with closing(apsw.Connection(str(state_folder() / FILE_NAME))) as other:
            other.set_busy_timeout(30_000)
            other.execute("BEGIN IMMEDIATE")
            terminal.send("\r")
            terminal.sees("Waiting for")
            terminal.send("\x11")
            terminal.until(lambda: terminal.process.poll() is not None, timeout=20)
    assert terminal.process.returncode == 0 and b"Traceback" not in terminal.output


def test_a_broken_configuration_ends_with_its_file_and_line():
    write_config("\n[servers\n")
    with Terminal([PORTHOLE], size=(300, 24)) as terminal:
        assert terminal.exit_status() == 2
        assert "config.toml, line 2" in terminal.text


def test_the_first_frame_waits_for_nothing_heavy():
    write_config(server_entry("lab", "instant.py"))
    program = """
import os, sys
from porthole.config.layers import load
from porthole.ui.launch import run
from porthole.workspace.workspace import Workspace

def tell(_):
    with open("loaded", "w") as file:
        file.write(" ".join(sys.modules))
    os._exit(0)

Workspace.start = tell
run(load)
"""
    with Terminal([sys.executable, "-c", program]) as terminal:
        terminal.exit_status()
    loaded = set(Path("loaded").read_text().split())
    assert "porthole.ui.app" in loaded
    heavy = {"mcp", "anthropic", "jsonschema", "pydantic", "regex", "httpx2", "PIL", "tomlkit"}
    assert not loaded & (heavy | {"porthole.ui.form", "porthole.ui.viewer", "porthole.ui.agent"})


async def test_the_screen_turns_off_the_eager_tasks_of_newer_pythons():
    loop = asyncio.get_running_loop()
    loop.set_task_factory(lambda loop, work, **options: asyncio.Task(work, loop=loop, **options))
    async with screen(make_config()):
        assert loop.get_task_factory() is None
