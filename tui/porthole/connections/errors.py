"""What can go wrong with a connection, before it is put into words for the user."""

import re
from collections.abc import Callable

from porthole.errors import PortholeError, Unreachable, first_cause


class Broken(Exception):
    """The message completes a sentence that starts with the server's name."""


class Ended(Broken):
    """The server closed its end."""

    def __init__(self) -> None:
        super().__init__("closed the connection")


class Exited(Broken):
    """The process ended, or closed its output, of its own accord."""


class NetworkTrouble(Broken):
    """A request did not get through to a `url` server, or its answer did not get back."""


class Dropped(NetworkTrouble):
    """The connection broke after it was made, so the request may have arrived."""


class HttpRefusal(Broken):
    """An HTTP error status with no JSON-RPC error in its body."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class SessionLost(Broken):
    """The server refused a request, without running it, because it forgot the session."""

    def __init__(self) -> None:
        super().__init__("no longer knows the session")


class NotSent(Unreachable):
    """Nothing of the request reached the server."""


class NeedsLogin(Unreachable):
    def __init__(self, server: str, need: str = "needs you to sign in") -> None:
        import shlex

        super().__init__(f"{server} {need}. Run: porthole login {shlex.quote(server)}")


def as_failure(server: str, redact: Callable[[str], str], group: BaseException) -> PortholeError:
    """Any error as one for the user: a sentence that names the server and holds no secret."""
    error = first_cause(group)
    if not isinstance(error, PortholeError):
        text = (
            str(error) if isinstance(error, Broken) else f"failed: {type(error).__name__}: {error}"
        )
        error = Unreachable(f"{server} {text}" + ("" if re.search(r"[.?!]$|\n", text) else "."))
    error.args = (redact(str(error)),)
    return error
