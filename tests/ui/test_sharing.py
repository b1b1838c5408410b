"""Copying and saving."""

import os
from pathlib import Path

import pytest

from porthole.ui import desktop
from porthole.ui.dialogs.save import free_name
from tests.support.screens import screen
from tests.support.workspaces import make_config


def install_xclip(folder, monkeypatch, script):
    (folder / "xclip").write_text(f"#!/bin/sh\n{script}\n")
    (folder / "xclip").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("DISPLAY", "none")


async def test_a_clipboard_program_confirms_the_copy(tmp_path, monkeypatch):
    install_xclip(tmp_path, monkeypatch, f"cat > {tmp_path}/clipboard")
    async with screen(make_config()) as user:
        desktop.copy(user.app, "AGR3 é")
        await user.is_told("Copied 6 characters")
    assert (tmp_path / "clipboard").read_text() == "AGR3 é"


async def test_an_unconfirmed_copy_is_not_claimed_and_can_be_saved(tmp_path, monkeypatch):
    install_xclip(tmp_path, monkeypatch, "exit 1")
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
