"""Remember which project files the user has trusted, by their exact content and their place."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal

from porthole.config.files import leave_mark, read_text, state_folder, write_text

# What a place is known for, whatever its file holds now: it was once trusted, or it once applied.
Standing = Literal["trusted", "applied"]


def _marker(path: Path, about: str) -> Path:
    from hashlib import sha256

    # The folder counts too: `python server.py` is another program in another folder.
    place = path.parent.resolve() / path.name
    return state_folder() / "trusted" / sha256(ascii((str(place), about)).encode()).hexdigest()


def is_trusted(path: Path, text: str) -> bool:
    return _marker(path, text).exists()


def trust_text(path: Path, text: str) -> None:
    write_text(_marker(path, text), "")
    remember(path, "trusted")


def trust(paths: Iterable[Path]) -> None:
    for path in paths:
        trust_text(path, read_text(path))


def remember_private(path: Path) -> None:
    """Note that this file declares private data, which is then private in every folder."""
    if not (link := _marker(path, "").with_suffix(".private")).is_symlink():
        with suppress(OSError):
            link.parent.mkdir(exist_ok=True)
            link.symlink_to(path.absolute())


def private_files() -> list[Path]:
    """The files that have declared private data, and still exist."""
    links = (state_folder() / "trusted").glob("*.private")
    return sorted(link.readlink() for link in links if link.exists())


def has_been(path: Path, standing: Standing) -> bool:
    return _marker(path, "").with_suffix(f".{standing}").exists()


def remember(path: Path, standing: Standing) -> None:
    if not has_been(path, standing):
        leave_mark(_marker(path, "").with_suffix(f".{standing}"))
