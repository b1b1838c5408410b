"""Copying, saving, and opening in the system's viewer."""

import asyncio
import os
from pathlib import Path

import pytest

from porthole.ui import desktop
from porthole.ui.desktop import free_name
from tests.support.screens import screen
from tests.support.workspaces import make_config


def install(name, folder, monkeypatch, script):
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("DISPLAY", "none")


async def test_a_clipboard_program_confirms_the_copy(tmp_path, monkeypatch):
    install("xclip", tmp_path, monkeypatch, f"cat > {tmp_path}/clipboard")
    async with screen(make_config()) as user:
        desktop.copy(user.app, "AGR3 é")
        await user.is_told("Copied 6 characters")
    assert (tmp_path / "clipboard").read_text() == "AGR3 é"


async def test_an_unconfirmed_copy_is_not_claimed_and_can_be_saved(tmp_path, monkeypatch):
    install("xclip", tmp_path, monkeypatch, "exit 1")
    async with screen(make_config()) as user:
        desktop.copy(user.app, "AGR3")
        await user.is_told("ctrl+s saves it")
        assert "Copied" not in user.toasts
        await user.press("ctrl+s", "enter")
        await user.is_told("Saved")
    assert Path("copied.txt").read_text() == "AGR3"


async def test_too_much_for_the_terminal_is_offered_as_a_file():
    async with screen(make_config()) as user:
        desktop.copy(user.app, "x" * 200_000)
        await user.sees("Not copied", "200,000 bytes")


async def test_saving_replaces_a_file_only_after_a_second_yes():
    Path("genes.csv").write_text("old")
    async with screen(make_config()) as user:
        desktop.save(user.app, "new", "genes.csv")
        await user.sees("genes-2.csv")
        await user.press("ctrl+u", *"missing/genes.csv", "enter")
        await user.sees("Not saved: No such file or directory")
        await user.press("ctrl+u", *"genes.csv", "enter")
        await user.sees("genes.csv exists")
        assert Path("genes.csv").read_text() == "old"
        await user.click(" Replace ")
        await user.is_told("Saved")
    assert Path("genes.csv").read_text() == "new"


@pytest.mark.parametrize(
    ("suggested", "name"),
    [("../../.bashrc", "bashrc"), ("my lab/3d.view.png", "my_lab_3d.view.png"), ("", "saved")],
)
def test_a_suggested_name_stays_in_the_working_folder(suggested, name):
    assert free_name(suggested) == name


@pytest.fixture
def opened(tmp_path, monkeypatch):
    """A viewer that notes the file that it is given."""
    for name in ("xdg-open", "open"):
        install(name, tmp_path, monkeypatch, f'printf %s "$1" > {tmp_path}/opened')
    return lambda: Path(note.read_text()) if (note := tmp_path / "opened").exists() else None


async def test_a_result_opens_outside_from_a_private_file_that_goes_with_the_screen(opened, lab):
    async with screen(lab) as user:
        await user.open("echo")
        await user.press(*"hello", "enter")
        await user.sees("✓ done")
        await user.press("ctrl+g", "O")
        await user.until(lambda: opened() and opened().name)
        assert (opened().name, opened().read_text()) == ("echo.txt", "hello")
        assert opened().parent.stat().st_mode & 0o077 == 0
    await asyncio.sleep(0.05)
    assert not opened().parent.exists()


@pytest.mark.parametrize(
    ("name", "content", "shown"),
    [
        ("page.html", "hello", "may run its scripts"),
        ("plain.txt", "<html><img src='http://127.0.0.1:9/'>", "may run its scripts"),
        ("../run.command", "echo", "a .command file could run a program"),
    ],
)
async def test_a_file_that_could_act_is_never_opened_unasked(opened, name, content, shown):
    async with screen(make_config()) as user:
        desktop.view(user.app, content, name)
        await user.sees(shown)
        await user.press("escape")
        await user.sees_no(shown)
    assert opened() is None
