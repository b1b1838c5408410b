"""Which transport and era to try first, and what to try when that turns out wrong."""

import re

from porthole.config.settings import ServerConfig
from porthole.connections.errors import Broken, Ended, Exited, HttpRefusal, NetworkTrouble
from porthole.errors import ServerError
from porthole.models.questions import Choice, Option, Question
from porthole.models.servers import Catalog

# A tool asks its question in the way of one era, and FastMCP and the SDKs fail it in the other.
# Their errors have no code for that, but name the method or type. So this is a guess, and only
# leads to a question. By whether the session is modern:
_OTHER_ERA = {
    True: r"elicitation/create|sampling/createMessage|roots/list|elicitation\b.{0,80}2026-07-28",
    False: r"InputRequiredResult",
}


class EraQuestion(Question):
    """Whether to start a server again in its other era, and repeat the call."""


def needs_other_era(catalog: Catalog, error: str) -> bool:
    return bool(re.search(_OTHER_ERA[catalog.is_modern], error[:2000]))


def era_question(server: str, protocol: str) -> EraQuestion:
    covers = f"{server} starts again, and the tool runs from its beginning."
    return EraQuestion(
        f"Call again on protocol {protocol}?",
        [f"{server} seems to have a question that it can only ask on that version."],
        [
            Option(Choice.ONCE, "y", "call again", f"{covers} The version is remembered."),
            Option(Choice.DENY, "n", "no", "The call keeps its error."),
        ],
    )


class Outdated(Exception):
    """The server is not the one whose era was remembered, so it may speak a newer one now."""


class Negotiation:
    def __init__(self, server: ServerConfig, known: Catalog, prefers_old: bool) -> None:
        self._server, self._known = server, known
        self.transport: str = server.transport
        if self.transport == "auto":
            self.transport = "sse" if known.transport == "sse" else "http"
        is_old = bool(known.protocol) and not (known.is_modern or known.is_pinned)
        self._remembered = is_old and not prefers_old
        self._old_first = is_old or prefers_old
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
        server, self._remembered = self._server, False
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
            self._old_first = not self._old_first
            return "It ended during the handshake. Starting it again with the other era's."
        raise error
