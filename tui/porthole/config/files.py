"""Where the user's settings and state live, and how those text files are read and written."""

import os
from contextlib import suppress
from pathlib import Path

from porthole.errors import StoreError, UsageError

MAX_BYTES = 20_000_000


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from error
    if len(data) > MAX_BYTES:
        raise UsageError(f"{path} is larger than the limit of {MAX_BYTES // 1_000_000} MB.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}, line {line}: this is not UTF-8. Save it as UTF-8.") from error


def write_text(path: Path, text: str, *, owner_only: bool = False) -> None:
    """Replace the file in one step, so that a failure leaves the old one whole."""
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # An entry may hold a credential, so a new file is its owner's alone.
        draft.touch(0o600)
        with draft.open("w", encoding="utf-8", newline="") as file:
            file.write(text)
            file.flush()
            os.fsync(file)
        if path.exists():
            # Replacing it would get round its being read-only.
            path.open("a").close()
            draft.chmod(path.stat().st_mode & (0o700 if owner_only else 0o777))
        draft.replace(path)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from error


def config_folder() -> Path:
    if home := os.environ.get("PORTHOLE_HOME"):
        return Path(os.path.expanduser(home)).absolute()
    import platformdirs

    return platformdirs.user_config_path("porthole")


def state_folder() -> Path:
    """The folder of the store, the tokens and the background process. Only its owner may enter."""
    if os.environ.get("PORTHOLE_HOME"):
        folder = config_folder() / "state"
    else:
        import platformdirs

        folder = platformdirs.user_state_path("porthole")
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        advice = "To keep it elsewhere, set PORTHOLE_HOME."
        raise StoreError(
            f"Cannot make the state folder {folder}: {error.strerror}. {advice}"
        ) from None
    return folder


def stamp(path: Path) -> object:
    """A value that changes whenever the file is saved, made or removed."""
    with suppress(OSError):
        state = path.stat()
        return state.st_ino, state.st_size, state.st_mtime_ns, state.st_ctime_ns
    return None


def leave_mark(path: Path) -> None:
    """Make an empty file, if that can be done. A full disk must not stop the work at hand."""
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
