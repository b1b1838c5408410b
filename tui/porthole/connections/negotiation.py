"""Which transport and era to try first, and what to try when that turns out wrong."""

from porthole.config.settings import ServerConfig
from porthole.connections.errors import Broken, Ended, Exited, HttpRefusal, NetworkTrouble
from porthole.errors import ServerError
from porthole.models.servers import Catalog


class Outdated(Exception):
    """The server is not the one whose era was remembered, so it may speak a newer one now."""


class Negotiation:
    def __init__(self, server: ServerConfig, known: Catalog) -> None:
        self._server, self._known = server, known
        self.transport: str = server.transport
        if self.transport == "auto":
            self.transport = "sse" if known.transport == "sse" else "http"
        self._remembered = bool(known.protocol) and not known.is_modern
        self._old_first = self._remembered
        self._confirmed = False
        self._first_error: BaseException | None = None

    @property
    def old_first(self) -> bool:
        return self._old_first or (bool(self._server.url) and self.transport == "sse")

    def confirm(self, introduction: Catalog) -> bool:
        """Note that the handshake worked. True if the probe was skipped for another server."""
        skipped = self._remembered and not introduction.is_modern
        probes = self._server.protocol == "auto" and introduction.transport != "sse"
        differs = bool(self._known.info) and introduction.info != self._known.info
        self._confirmed = not (skipped and probes and differs)
        return not self._confirmed

    def revise(self, error: BaseException) -> str:
        """Change the guess and say how, or raise if the failure is not the guess's fault."""
        server, remembered = self._server, self._remembered
        self._remembered = False
        if isinstance(error, Outdated):
            self._old_first = False
            return "It has changed since it was last seen, so its protocol is probed again."
        if isinstance(error, ServerError):
            error = Broken(f"refused the handshake: {error}")
            wrong_transport = True
        else:
            status = error.status if isinstance(error, HttpRefusal) else 0
            wrong_transport = status in (400, 404, 405, 406, 415)
        if self._confirmed:
            raise error
        if self._first_error:
            # The usual transport says more about what is wrong than the one tried after it.
            unhelpful = wrong_transport or isinstance(error, Ended | NetworkTrouble)
            raise self._first_error if server.url and unhelpful else error
        self._first_error = error
        if server.url and server.transport == "auto" and wrong_transport:
            self.transport = "http" if self.transport == "sse" else "sse"
            self._old_first = False
            return f"It {error}. Trying {self.transport} instead."
        if isinstance(error, Exited) and server.protocol == "auto" and not server.url:
            self._old_first = not remembered
            return "It ended during the handshake. Starting it again with the other era's."
        raise error
