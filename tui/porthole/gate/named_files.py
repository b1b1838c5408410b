"""Read the local file that an argument names, so that the gate can check what it stands for."""

import os
import re
import stat
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple
from urllib.parse import unquote, urlsplit

from porthole.config.files import state_folder
from porthole.config.settings import Config, ServerConfig
from porthole.gate.flows import EVERY_TOOL
from porthole.gate.grants import FactKeeper
from porthole.models.verdicts import Origin

# How much of the files that one call names is checked.
MAX_BYTES = 4_000_000
_LONGEST_PATH = 4096
_MOST_ENTRIES = 2000
# In a binary file, shorter runs of letters turn up by chance.
_READABLE = rb"[\t\n\r\x20-\x7e]{12,}"


class NamedFile(NamedTuple):
    path: str
    # What could be read of it.
    text: str
    # For people: that the argument stands for it, and what of it is unchecked.
    note: str
    is_checked: bool = False
    holds_credentials: bool = False


def folders_of(server: ServerConfig) -> list[Path]:
    """Where a server may look for a relative path: its own folder, and those that it is given."""
    own = Path(server.cwd).absolute()
    given = (own / _local(word) for word in [*server.command[1:], *server.roots])
    return list(dict.fromkeys([own, *filter(os.path.isdir, given)]))


def named_files(
    texts: Iterable[str], folders: list[Path], config: Config, hidden: Iterable[str] = ()
) -> dict[str, list[NamedFile]]:
    """What each text names, for those that name anything that is not `hidden` from the server."""
    found: dict[str, list[NamedFile]] = {}
    room, closed = MAX_BYTES, cache(partial(_closed, config))
    for text in texts:
        if not _may_name(text):
            continue
        for path in dict.fromkeys(each / _local(text.strip()) for each in folders):
            try:
                status = path.stat()
            except (OSError, ValueError):
                continue
            real = path.resolve()
            if any(real.is_relative_to(each) for each in hidden):
                continue
            if any(real.is_relative_to(each) for each in closed()):
                note = "names a store of credentials, whose contents are unchecked"
                file = NamedFile(str(path), "", note, holds_credentials=True)
            elif stat.S_ISREG(status.st_mode):
                file = _read(
                    str(path), room, status.st_mtime_ns, status.st_ctime_ns, status.st_size
                )
                room = max(room - len(file.text), 0)
            else:
                what = "folder" if stat.S_ISDIR(status.st_mode) else "device or pipe"
                file = NamedFile(str(path), "", f"names a {what}, whose contents are unchecked")
            found.setdefault(text, []).append(file)
    return found


class WrittenFiles:
    """Which files a private server has written, since their rows may be in no result."""

    def __init__(self, facts: FactKeeper) -> None:
        self._facts = facts

    def note(self, origin: Origin, texts: Iterable[str], folders: list[Path], since: float) -> None:
        """Keep each file that a text names, or that is in a folder it names, if it is that new."""
        for path in {each / _local(text) for text in texts if _may_name(text) for each in folders}:
            with suppress(OSError, ValueError):
                for file in islice(path.iterdir(), _MOST_ENTRIES) if path.is_dir() else [path]:
                    if file.is_file() and file.stat().st_ctime >= since:
                        self._facts.put("written", _key(file), [origin.server, origin.tool])

    def writers(self, path: str, config: Config) -> list[Origin]:
        """The tool that was seen to write it, or else the private servers that may write there."""
        if seen := self._facts.get("written", _key(Path(path))):
            return [Origin(*seen)]
        real = Path(path).resolve()
        return [
            Origin(name, EVERY_TOOL)
            for name, server in config.servers.items()
            if server.private
            and any(real.is_relative_to(_local(place).resolve()) for place in server.write or ())
        ]


def _key(path: Path) -> str:
    """A file's name may itself be private."""
    from hashlib import sha256

    return sha256(os.fsencode(path.resolve())).hexdigest()[:32]


def _may_name(text: str) -> bool:
    return bool(text.strip()) and len(text) <= _LONGEST_PATH and "\n" not in text


def _closed(config: Config) -> list[Path]:
    """What is never read, since the ledger would keep a copy of it."""
    from porthole.confine.files import credential_stores

    paths = [*map(Path, credential_stores(config)), *config.hidden_files, state_folder()]
    return [path.resolve() for path in paths]


def _local(text: str) -> Path:
    try:
        path = Path(unquote(urlsplit(text).path) if text[:5].lower() == "file:" else text)
        return Path(os.path.expanduser(path))
    except ValueError:
        return Path(text)


@lru_cache(maxsize=8)
def _read(path: str, room: int, *_version: int) -> NamedFile:
    """A form asks at every key, so the last few files are kept until they change."""
    stands = "stands for the contents of this file too"
    try:
        # It may have become a pipe since it was looked at, and opening that would wait.
        with os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            regular = stat.S_ISREG(os.fstat(file.fileno()).st_mode)
            data = _unpacked(file, room + 1) if regular else b""
    except Exception as error:
        # Each kind of archive has errors of its own.
        cause = getattr(error, "strerror", None) or "it is damaged or encrypted"
        return NamedFile(path, "", f"{stands}, which are unchecked: {cause}")
    whole, data = len(data) <= room, data[:room]
    unchecked = [] if whole else [f"it is too large, so all past {room:,} bytes is unchecked"]
    if data[:2] in (b"\xff\xfe", b"\xfe\xff"):
        text = data.decode("utf-16", errors="replace")
    elif b"\0" in data or data.startswith(b"%PDF"):
        text = b"\n".join(re.findall(_READABLE, data)).decode()
        unchecked.append("it is not text, so all but its plain words are unchecked")
    else:
        text = data.decode(errors="replace")
    how = "; ".join(unchecked) or "they were searched for rules, secrets and known private values"
    return NamedFile(path, text, f"{stands}: {how}", is_checked=not unchecked)


def _unpacked(file: IO[bytes], most: int) -> bytes:
    """At most so many bytes, from inside the file if it is gzip or zip, as a workbook is."""
    magic = file.read(4)
    file.seek(0)
    if magic.startswith(b"\x1f\x8b"):
        import gzip

        return gzip.GzipFile(fileobj=file).read(most)
    if magic != b"PK\x03\x04":
        return file.read(most)
    import zipfile

    data = bytearray()
    with zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            if len(data) < most:
                with archive.open(member) as inner:
                    data += inner.read(most - len(data)) + b"\n"
    return bytes(data)
