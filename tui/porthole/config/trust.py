"""Remember which files of a working folder the user has trusted, by their exact content."""

from collections.abc import Iterable
from pathlib import Path

from porthole.config.files import read_text, state_folder


def _marker(path: Path, text: str) -> Path:
    from hashlib import sha256

    # The folder counts too: `python server.py` is another program in another folder.
    place = path.parent.resolve() / path.name
    return state_folder() / "trusted" / sha256(ascii((str(place), text)).encode()).hexdigest()


def is_trusted(path: Path, text: str) -> bool:
    return _marker(path, text).exists()


def trust_text(path: Path, text: str) -> None:
    marker = _marker(path, text)
    marker.parent.mkdir(exist_ok=True)
    marker.touch()


def trust(paths: Iterable[Path]) -> None:
    for path in paths:
        trust_text(path, read_text(path))
