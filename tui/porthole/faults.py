"""Turn any error into one message and an exit status. An unexpected one's traceback is filed."""

import time

from porthole.config.files import state_folder
from porthole.errors import ExitCode, PortholeError, StoreError, first_cause
from porthole.text import visible, when

LOG_LIMIT = 1_000_000


def message_and_status(group: BaseException) -> tuple[str, int]:
    error = first_cause(group)
    if isinstance(error, PortholeError):
        message, status = str(error), error.exit_code
    elif isinstance(error, OSError) and error.strerror:
        place = f"{error.filename}: " if error.filename else ""
        message, status = f"{place}{error.strerror}.", ExitCode.USAGE
    else:
        message, status = report(error), ExitCode.FAILED
    return visible(f"porthole: {message}"), status


def report(error: BaseException) -> str:
    """File the frames of an unexpected error, but not its text, which may hold a private value."""
    import traceback

    name = type(error).__name__
    frames = "".join(traceback.format_tb(error.__traceback__))
    try:
        path = state_folder() / "errors.log"
        full = path.exists() and path.stat().st_size > LOG_LIMIT
        with path.open("w" if full else "a", encoding="utf-8", errors="backslashreplace") as file:
            file.write(f"{when(time.time())} {name}\n{frames}\n")
        details = f"The details are in {path}"
    except (OSError, StoreError) as failure:
        details = f"The details could not be saved: {failure}"
    return f"Something went wrong in Porthole ({name}). {details}"
