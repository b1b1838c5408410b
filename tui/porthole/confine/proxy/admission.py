"""Whether a watched server's contact may go out, and the record that precedes each one."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from porthole.config.network import is_this_machine
from porthole.config.settings import ServerConfig
from porthole.confine.denials import Denials
from porthole.confine.inside.plan import Plan
from porthole.confine.programs import CA_VARIABLES
from porthole.confine.proxy.authority import Authority, Pinned
from porthole.confine.proxy.policy import Policy, Refusal, Watching, add_note, is_valid
from porthole.errors import Stopped
from porthole.models.servers import Contact, HostRequest, Outcome, Reach

if TYPE_CHECKING:
    from porthole.confine.proxy.upstream import Upstream

# A contact that takes longer than this is waiting for a person.
_RECORDING_SECONDS = 1


class Admission:
    def __init__(
        self,
        server: ServerConfig,
        environment: Mapping[str, str],
        watching: Watching,
        denials: Denials,
    ) -> None:
        self.policy = Policy(server.hosts)
        self.pinned = Pinned(server.identity)
        # Where its requests have been read.
        self.inspected: set[tuple[str, int]] = set()
        self.rehearsal = watching.rehearsal
        self.authority: Authority | None = None
        # Counts the messages sent to the server, so that a reused tunnel is reported for each call.
        self.messages = 0
        self._server, self._environment = server, environment
        self._watching, self._denials = watching, denials
        # Also has the hosts that a person has allowed. It judges the addresses that they are at.
        self._widened = Policy(server.hosts)
        self._last_refusal: tuple[int, Contact] | None = None

    async def open(self, plan: Plan, port: int) -> None:
        """Tell the plan's server the way to the proxy, and what to trust if it is inspected."""
        plan.loopback = self.rehearsal or self.policy.lists_loopback
        plan.localhost = self.policy.lists("localhost")
        names = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")
        plan.environment |= dict.fromkeys(names, f"http://127.0.0.1:{port}")
        plan.environment["NODE_USE_ENV_PROXY"] = "1"
        if self.rehearsal or self._server.inspect:
            self.authority = Authority(trusted := f"{plan.folder}/trusted.pem", self._environment)
            # uv reads SSL_CERT_FILE only with native TLS.
            plan.environment |= dict.fromkeys(CA_VARIABLES, trusted) | {"UV_NATIVE_TLS": "1"}
            if self.rehearsal or not self.authority.readers_wait:
                await asyncio.shield(self.authority.made)

    @cached_property
    def upstream(self) -> "Upstream":
        from porthole.confine.proxy.upstream import Upstream

        return Upstream(self._environment, self._widened)

    async def refusal(self, host: str, port: int) -> str:
        """Why a host may not be contacted, after a person has been asked, if one is there."""
        reason, ask = self.policy.refusal(host), self._watching.on_host
        if not reason or not ask or self.rehearsal or not is_valid(host):
            return reason
        with self._denials.waiting(host):
            if not await ask(HostRequest(host, port)):
                return reason
        self._widened.add(host)
        return ""

    async def admit(self, contact: Contact, *claimed: str) -> None:
        """Record the contact, and raise Refusal unless it may go out.

        `claimed` are the names in its Host header or TLS greeting. Hosts that share an address
        are told apart by those, so they have to be allowed too.
        """
        others = [name for name in dict.fromkeys(claimed) if name and name != contact.host]
        reason = ""
        for name in (contact.host, *others):
            if not reason and (reason := await self.refusal(name, contact.port)):
                self._note_denial(name, contact.port)
        contact.local = is_this_machine(contact.host) and self.upstream.goes_direct(contact)
        for name in others:
            add_note(contact, f"It connected to {contact.host} but asked for {name[:255]}.")
        if reason or self.rehearsal:
            await self.report_refusal(contact, reason)
            raise Refusal(
                "This is a rehearsal: nothing is sent." if self.rehearsal else contact.note
            )
        try:
            with self._denials.waiting(contact.host, _RECORDING_SECONDS):
                await self._watching.on_contact(contact)
        except Stopped as stopped:
            contact.outcome = Outcome.REFUSED
            raise Refusal(str(stopped)) from None
        except Exception as error:
            contact.outcome = Outcome.REFUSED
            add_note(contact, f"It could not be recorded, so it was not sent: {error}")
            raise Refusal("It could not be recorded, so it was not sent.") from error

    async def report_refusal(self, contact: Contact, reason: str) -> None:
        if self.rehearsal:
            contact.outcome = Outcome.REHEARSED
            if reason and self._server.network == Reach.WATCHED:
                add_note(contact, f"A real call would be refused: {reason}")
        else:
            contact.outcome = Outcome.REFUSED
            add_note(contact, reason)
        # A client that retries in a loop is one attempt to the user.
        if self._last_refusal != (self.messages, contact):
            self._last_refusal = self.messages, contact
            with suppress(Exception):
                await self._watching.on_contact(contact)

    async def report_unsent(self, contact: Contact, reason: str) -> None:
        add_note(contact, f"Nothing was sent: {reason}.")
        if self._watching.on_unsent:
            with suppress(Exception):
                await self._watching.on_unsent(contact)

    def _note_denial(self, host: str, port: int) -> None:
        if not self.rehearsal and is_valid(host):
            self._denials.add("host", host, port)
