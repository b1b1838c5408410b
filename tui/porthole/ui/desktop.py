"""Hand things to the rest of the machine: the clipboard, a file, a pager, an editor, a viewer."""

import asyncio
import os
import re
import shlex
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen, SubprocessError, run
from typing import Any

from textual import work
from textual.app import App, ComposeResult, SuspendNotSupported
from textual.widgets import Input

from porthole.errors import UsageError
from porthole.text import counted, visible
from porthole.ui.dialog import ConfirmScreen, Dialog, paragraph
from porthole.ui.keys import key_for
from porthole.ui.verdicts import FAINT

# Many terminals drop or cut a longer OSC 52 sequence without a word.
TERMINAL_LIMIT = 70_000
# Each program, after the variable that shows that its display is there.
PROGRAMS = [
    ("", ["pbcopy"]),
    ("WAYLAND_DISPLAY", ["wl-copy"]),
    ("DISPLAY", ["xclip", "-selection", "clipboard"]),
    ("DISPLAY", ["xsel", "--clipboard", "--input"]),
]
# The system's viewer is given only these kinds of file, since a server chooses the kind.
PASSIVE = {".txt", ".log", ".json", ".csv", ".png", ".jpg", ".gif", ".webp", ".bmp", ".tiff"}
PASSIVE |= {".wav", ".mp3", ".ogg", ".oga", ".flac", ".mp4", ".webm"}
# A viewer of these may run their scripts, or fetch what they name.
ACTIVE = {".html", ".svg", ".pdf"}
# Some systems choose the viewer by a file's content, whatever its name.
ACTIVE_CONTENT = re.compile(
    rb"<(!doctype|html|head|body|title|script|style|table|a |svg|\?xml)"
    rb"|%PDF-|\[Desktop Entry\]|\A#!",
    re.IGNORECASE,
)
SNIFFED_BYTES = 8192
# These editors take a line as PATH:LINE, after these options. Others take +LINE PATH.
COLON_EDITORS: dict[str, list[str]] = {"hx": [], "subl": [], "zed": []}
COLON_EDITORS |= {name: ["--goto"] for name in ("code", "code-insiders", "codium", "cursor")}


def save(app: App[Any], data: bytes | str, suggested_name: str, reason: str = "") -> None:
    """Ask for a file name, and write the data there."""
    app.push_screen(SaveScreen(_encoded(data), suggested_name, reason))


def plain_name(suggested: str) -> str:
    """A file name with no folder or odd character in it. A server may have chosen `suggested`."""
    return re.sub(r"[^\w.-]+", "_", suggested).lstrip(".-_")[-100:] or "saved"


def free_name(suggested: str) -> str:
    """A plain name that no file in the working folder has."""
    name = Path(plain_name(suggested))
    candidate, number = name, 1
    while candidate.exists():
        number += 1
        candidate = name.with_stem(f"{name.stem}-{number}")
    return str(candidate)


def _write(path: Path, data: bytes, replace: bool) -> None:
    with path.open("wb" if replace else "xb") as file:
        file.write(data)


class SaveScreen(Dialog[Path]):
    """Asks where to save. An existing file is replaced only after a second yes."""

    HELP = "Type a file name or a path, and press Enter."

    def __init__(self, data: bytes, suggested_name: str, reason: str = "") -> None:
        super().__init__("Save to a file", "Save")
        self._data = data
        self._reason = reason
        self._field = Input(free_name(suggested_name), compact=True)
        self._warned_of: Path | None = None

    def body(self) -> ComposeResult:
        if self._reason:
            yield paragraph(self._reason, "$text-warning")
        yield paragraph(f"{counted(len(self._data), 'byte')}, in {Path.cwd()}", FAINT)
        yield self._field

    def on_input_changed(self) -> None:
        self._warn_of(None)

    def _warn_of(self, path: Path | None) -> None:
        self._warned_of = path
        self.accept_button.label = "Replace" if path else "Save"
        self.complain(f"{path.name} exists. Replace it, or type another name." if path else "")

    async def accept(self) -> None:
        try:
            path = Path(os.path.expanduser(self._field.value.strip())).absolute()
            if path.is_dir():
                raise UsageError("That is a folder. Add a file name.")
            await asyncio.to_thread(_write, path, self._data, path == self._warned_of)
        except FileExistsError:
            self._warn_of(path)
        except (OSError, ValueError) as error:
            self.complain(f"Not saved: {getattr(error, 'strerror', None) or error}")
        else:
            self.notify(f"Saved {path}")
            self.dismiss(path)


@work(description="view")
async def view(app: App[Any], content: bytes | str, name: str) -> None:
    """Open the data in the system's viewer, from a private file that goes when Porthole ends."""
    data = _encoded(content)
    opener, name = "open" if sys.platform == "darwin" else "xdg-open", plain_name(name)
    suffix = Path(name).suffix
    if not (_has_display() and shutil.which(opener)):
        save(app, data, name, f"Not opened: that needs a desktop and {opener}.")
        return
    if suffix not in PASSIVE | ACTIVE:
        save(app, data, name, f"Not opened: a {suffix} file could run a program.")
        return
    if suffix in ACTIVE or ACTIVE_CONTENT.search(data, 0, SNIFFED_BYTES):
        risk = "Its viewer may run its scripts and reach the network, which Porthole cannot see."
        if not await app.push_screen_wait(ConfirmScreen(f"Open {name}?", risk, "Open")):
            return
    with tempfile.TemporaryDirectory(prefix="porthole-") as folder:
        await asyncio.to_thread((path := Path(folder, name)).write_bytes, data)
        # In a session of its own, and not as asyncio's child, so that it outlives Porthole.
        process = Popen(
            [opener, path], stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True
        )
        while process.poll() is None:
            await asyncio.sleep(0.2)
        if process.returncode:
            raise UsageError(f"{opener} found no viewer for {name}. Save it instead.")
        # The viewer may read it at any time. The screen's end cancels this wait.
        await asyncio.Event().wait()


def _has_display() -> bool:
    return sys.platform == "darwin" or bool({"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys())


async def open_in_browser(url: str) -> bool:
    """Returns whether a browser took it. Without a display, one would cover the screen."""
    import webbrowser

    if not _has_display() or not url.lower().startswith(("https://", "http://")):
        return False
    return await asyncio.to_thread(webbrowser.open, url)


def _encoded(data: bytes | str) -> bytes:
    return data.encode(errors="backslashreplace") if isinstance(data, str) else data


@work(group="copy", exclusive=True, description="copy")
async def copy(app: App[Any], text: str) -> None:
    """Copy, and tell the user whether it is known to have worked."""
    data, size = _encoded(text), counted(len(text), "character")
    fits = len(data) <= TERMINAL_LIMIT
    if fits:
        App.copy_to_clipboard(app, data.decode())
    if await asyncio.to_thread(_copied_by_program, data):
        app.notify(f"Copied {size}.")
    elif fits:
        key = key_for(app, "clipboard.save")
        way_out = f" If nothing pastes, {key} saves it to a file." if key else ""
        app.notify(f"Sent {size} to the terminal, which does not confirm a copy.{way_out}")
    else:
        reason = f"Not copied: {size} is too much for the terminal's clipboard."
        save(app, data, "copied.txt", reason)


def _copied_by_program(data: bytes) -> bool:
    for display, command in PROGRAMS:
        # Over SSH, pbcopy would fill the clipboard of the wrong machine.
        usable = os.environ.get(display) if display else "SSH_CONNECTION" not in os.environ
        if usable:
            with suppress(OSError, SubprocessError):
                run(command, input=data, stdout=DEVNULL, stderr=DEVNULL, timeout=5, check=True)
                return True
    return False


def _command(variable: str, default: str, role: str) -> list[str]:
    try:
        command = shlex.split(os.environ.get(variable, "").strip() or default)
    except ValueError as error:
        raise UsageError(f"{variable} cannot be read: {error}.") from None
    if not command:
        raise UsageError(f"No {role} is set. Set {variable}, and start Porthole again.")
    if not shutil.which(command[0]):
        missing = f'The {role} "{command[0]}" is not installed.'
        raise UsageError(f"{missing} Set {variable} to one that is.")
    return command


def editor_command() -> list[str]:
    return _command("VISUAL" if os.environ.get("VISUAL") else "EDITOR", "", "editor")


async def page(app: App[Any], text: str) -> None:
    """Hand the terminal to $PAGER. The text goes through a pipe, and never to the disk."""
    command = _command("PAGER", "less", "pager")
    await _lend_terminal(app, command, (await asyncio.to_thread(visible, text)).encode())


@work(description="edit")
async def edit(app: App[Any], path: Path, line: int) -> None:
    """Open a line in $VISUAL or $EDITOR. The path is absolute, so it cannot be an option."""
    command = editor_command()
    if not os.path.isfile(path):  # noqa: PTH113
        raise UsageError(f"{path} is no file on this machine.")
    options = COLON_EDITORS.get(Path(command[0]).name)
    place = [f"+{line}", str(path)] if options is None else [*options, f"{path}:{line}"]
    await _lend_terminal(app, [*command, *place])


async def _lend_terminal(app: App[Any], command: list[str], data: bytes | None = None) -> None:
    trouble = ""
    try:
        # Calls and servers go on meanwhile, so drawing has to be held back.
        with app.batch_update(), app.suspend():
            # An error that left this block would leave the app suspended.
            try:
                stdin = None if data is None else PIPE
                process = await asyncio.create_subprocess_exec(*command, stdin=stdin)
                await process.communicate(data)
            except OSError as error:
                trouble = f"{command[0]} did not start: {error.strerror}."
    except SuspendNotSupported:
        trouble = f"This terminal cannot be handed to {command[0]}."
    app.refresh(layout=True)
    if trouble:
        raise UsageError(trouble)
