"""Which hosts a watched server may reach. Nothing here looks a name up or connects."""

import ipaddress
import re
from collections.abc import Awaitable, Callable
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

from porthole.config.network import HOST_NAME, Address, address_in, canonical, is_localhost
from porthole.models.servers import Contact, HostRequest

OnContact = Callable[[Contact], Awaitable[None]]
Scope = Literal["public", "private", "local"]

_PRIVATE_NAME = r"[^.]+|.*\.(local|internal|lan|home\.arpa|localdomain)"
_NAT64, _GLOBAL_IPV6 = ipaddress.ip_network("64:ff9b::/96"), ipaddress.ip_network("2000::/3")
_THIS_NETWORK = ipaddress.ip_network("0.0.0.0/8")


class Refusal(Exception):
    """Its message says why a request does not go out."""


class Watching(NamedTuple):
    """Who is told of a server's contacts and asked about them, and whether any is sent."""

    # Awaited before any byte goes out. If it raises, the request is refused.
    on_contact: OnContact
    # Whether a host that is not listed may be contacted.
    on_host: Callable[[HostRequest], Awaitable[bool]] | None
    # For a contact that was let through, but whose host could not be reached.
    on_unsent: OnContact | None
    rehearsal: bool


def add_note(contact: Contact, sentence: str) -> None:
    contact.note = f"{contact.note} {sentence}".strip()


def scope_of(address: Address) -> Scope:
    """`local` is this machine, or its link, where cloud machines keep their credentials."""
    if isinstance(address, ipaddress.IPv6Address):
        if address in _NAT64:
            return scope_of(ipaddress.IPv4Address(address.packed[-4:]))
        if inner := address.ipv4_mapped or address.sixtofour:
            return scope_of(inner)
    is_here = address.is_loopback or address.is_link_local or address.is_unspecified
    if is_here or (address.version == 4 and address in _THIS_NETWORK):
        return "local"
    if address.version == 6 and address not in _GLOBAL_IPV6:
        return "private"
    return "public" if address.is_global and not address.is_multicast else "private"


def is_valid(host: str) -> bool:
    return bool(address_in(host) or re.fullmatch(HOST_NAME, host))


class Policy:
    """Hosts are given in their `canonical` form."""

    def __init__(self, hosts: list[str] | None) -> None:
        patterns = [canonical(host) for host in (["*"] if hosts is None else hosts)]
        self._any_public = "*" in patterns
        self._patterns = [pattern for pattern in patterns if pattern != "*"]

    def add(self, host: str) -> None:
        if not self.lists(host):
            self._patterns.append(host)

    def lists(self, host: str) -> bool:
        """A pattern for addresses, such as 10.0.*, matches no name, and the other way round."""
        numeric = address_in(host) is not None
        return any(
            fnmatchcase(host, pattern)
            for pattern in self._patterns
            if numeric == bool(re.fullmatch(r"[\d.*?]*\d[\d.*?]*|.*:.*", pattern))
        )

    @property
    def lists_loopback(self) -> bool:
        return self.lists("::1") or any(each.startswith("127.") for each in self._patterns)

    def refusal(self, host: str) -> str:
        """Judged by the name alone, so that a refused name is never looked up."""
        address = address_in(host)
        if not is_valid(host):
            return "That is not a valid host name."
        if self.lists(host):
            return ""
        if not self._any_public:
            return f"{host} is not in this server's `hosts`."
        named_private = is_localhost(host) or re.fullmatch(_PRIVATE_NAME, host)
        if scope_of(address) != "public" if address else named_private:
            return f"{host} is not a public host. To allow it, add it to this server's `hosts`."
        return ""

    def permits(self, host: str, resolved: str) -> bool:
        """A listed name may be on a private network, but a local address must itself be listed."""
        address = address_in(resolved)
        if address is None:
            return False
        scope = scope_of(address)
        if scope == "public" or self.lists(str(address)):
            return True
        meant = address.is_loopback if is_localhost(host) else scope == "private"
        return meant and self.lists(host)
