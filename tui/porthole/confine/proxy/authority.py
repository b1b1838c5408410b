"""A throwaway certificate authority for one process, and a memory of clients that refuse it."""

import asyncio
import fcntl
import signal
import ssl
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from porthole.config.files import leave_mark, state_folder
from porthole.config.network import root_files

if TYPE_CHECKING:
    import trustme

_REMEMBER_SECONDS = 24 * 3600
_MOST_CERTIFICATES = 256


class Authority:
    """`path` holds its certificate beside the usual roots, which tunnelled hosts still need."""

    def __init__(self, path: str, environment: Mapping[str, str]) -> None:
        self._issue = lru_cache(_MOST_CERTIFICATES)(_issue)
        file = Path(path).open("wb")  # noqa: SIM115 (`_make` closes it)
        # Making it takes longer than starting a server, so the two overlap where that is safe.
        self.readers_wait = _hold_readers(file)
        loop = asyncio.get_running_loop()
        self.made = loop.run_in_executor(None, _make, file, environment)

    async def context_for(self, host: str) -> ssl.SSLContext:
        return await asyncio.to_thread(self._issue, await asyncio.shield(self.made), host)


def _hold_readers(file: BinaryIO) -> bool:
    """Under a lease, whoever opens the file waits until it is closed here."""
    if sys.platform == "linux":
        with suppress(OSError):
            # The kernel signals each such wait, by default with one that would end Porthole.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
            return True
    return False


def _make(file: BinaryIO, environment: Mapping[str, str]) -> "trustme.CA":
    with file:
        import trustme

        authority = trustme.CA(path_length=0, organization_name="Porthole, for one process")
        file.write(authority.cert_pem.bytes())
        for path in root_files(environment):
            with suppress(OSError):
                file.write(path.read_bytes() + b"\n")
    return authority


def _issue(authority: "trustme.CA", host: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.set_alpn_protocols(["http/1.1"])
    authority.issue_cert(host).configure_cert(context)
    return context


class Pinned:
    """Hosts for which a server trusts only its own roots. The next start knows them too."""

    def __init__(self, identity: str) -> None:
        self._identity = identity
        self._known: set[tuple[str, int]] = set()

    def _marker(self, host: str, port: int) -> Path:
        return state_folder() / "pinned" / self._identity / f"{host[-200:]} {port}"

    async def includes(self, host: str, port: int) -> bool:
        return await asyncio.to_thread(self._marked, host, port) or (host, port) in self._known

    async def add(self, host: str, port: int, *, lasting: bool) -> None:
        self._known.add((host, port))
        if lasting:
            await asyncio.to_thread(lambda: leave_mark(self._marker(host, port)))

    def _marked(self, host: str, port: int) -> bool:
        with suppress(OSError):
            return time.time() - self._marker(host, port).stat().st_mtime < _REMEMBER_SECONDS
        return False
