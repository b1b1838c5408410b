"""Stand-ins for what `socket` and `contextlib` offer, since those take long to import."""

import _socket
import os
from _collections_abc import Callable


class Socket(_socket.socket):
    def __enter__(self) -> "Socket":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def accept(self) -> tuple["Socket", tuple[str, int]]:
        descriptor, peer = self._accept()  # type: ignore[attr-defined]
        return Socket(fileno=descriptor), peer


class closing(int):
    """A file descriptor that is closed at the end of the block."""

    def __enter__(self) -> int:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self)


class ignoring_errors:
    """The same as `suppress(OSError)`."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> bool:
        return isinstance(error, OSError)


def succeeds(attempt: Callable[..., object], *arguments: object) -> bool:
    """Whether the call neither raises OSError nor returns False."""
    with ignoring_errors():
        return attempt(*arguments) is not False
    return False
