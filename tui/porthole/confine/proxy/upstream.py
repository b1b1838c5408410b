"""Connections to the outside: to an address that was checked, or through the user's own proxy."""

import asyncio
import base64
import socket
import ssl
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from urllib.parse import SplitResult, unquote

from porthole.config.network import PORTS, address_in, is_localhost, proxy_for, tls_context
from porthole.confine.proxy.policy import Policy, Refusal
from porthole.confine.proxy.streams import Streams
from porthole.errors import UsageError
from porthole.models.servers import Contact

CONNECT_SECONDS = 30
_NEXT_ADDRESS_SECONDS = 4


def authority(host: str, port: int | None) -> str:
    return (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "")


def login(proxy: SplitResult) -> list[tuple[bytes, bytes]]:
    """The headers that the user's proxy wants."""
    secret = base64.b64encode(
        f"{unquote(proxy.username or '')}:{unquote(proxy.password or '')}".encode()
    )
    return [(b"Proxy-Authorization", b"Basic " + secret)] if proxy.username else []


async def look_up(host: str) -> list[str]:
    if address_in(host):
        return [host]
    if is_localhost(host):
        return ["127.0.0.1", "::1"]
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(entry[4][0]) for entry in found))


class Upstream:
    def __init__(self, environment: Mapping[str, str], policy: Policy) -> None:
        self._environment, self._policy = environment, policy

    def user_proxy(self, host: str, port: int, scheme: str) -> SplitResult | None:
        parts = proxy_for(self._environment, scheme, host, port)
        # Going round a proxy that the user chose would be a leak of its own.
        if parts is not None and (parts.scheme not in PORTS or not parts.hostname):
            raise OSError("your proxy setting is not an http:// or https:// URL")
        return parts

    def goes_direct(self, contact: Contact) -> bool:
        with suppress(OSError, UsageError):
            return not any(self.user_proxy(contact.host, contact.port, scheme) for scheme in PORTS)
        return False

    async def connect(self, host: str, port: int, scheme: str) -> Streams:
        """`scheme` is http, https (verified here) or tunnel. Raises Refusal, OSError or UsageError.

        For http through the user's proxy, the streams end at that proxy.
        """
        async with asyncio.timeout(CONNECT_SECONDS):
            via = self.user_proxy(host, port, "http" if scheme == "http" else "https")
            streams = await (self._to_proxy(via, host) if via else self._directly(host, port))
            try:
                if via and scheme != "http":
                    await _ask_for_tunnel(streams, via, authority(host, port))
                if scheme == "https":
                    await streams[1].start_tls(
                        await asyncio.shield(self._verifier), server_hostname=host
                    )
            except BaseException:
                streams[1].close()
                raise
            return streams

    async def _checked_addresses(self, host: str) -> list[str]:
        found = await look_up(host)
        if permitted := [address for address in found if self._policy.permits(host, address)]:
            return permitted
        raise Refusal(
            f"{host} is at {found[0]}, which is not a public address. "
            "To allow it, add that address to this server's `hosts`."
        )

    async def _directly(self, host: str, port: int) -> Streams:
        *first, last = await self._checked_addresses(host)
        for address in first:
            with suppress(OSError):
                async with asyncio.timeout(_NEXT_ADDRESS_SECONDS):
                    return await asyncio.open_connection(address, port)
        return await asyncio.open_connection(last, port)

    async def _to_proxy(self, via: SplitResult, host: str) -> Streams:
        if not self._policy.lists(host):
            # Behind a proxy, public names often cannot be looked up at all.
            with suppress(socket.gaierror):
                await self._checked_addresses(host)
        tls = await asyncio.shield(self._verifier) if via.scheme == "https" else None
        return await asyncio.open_connection(via.hostname, via.port or PORTS[via.scheme], ssl=tls)

    @cached_property
    def _verifier(self) -> "asyncio.Future[ssl.SSLContext]":
        return asyncio.get_running_loop().run_in_executor(None, self._load_roots)

    def _load_roots(self) -> ssl.SSLContext:
        context = tls_context(self._environment)
        context.set_alpn_protocols(["http/1.1"])
        return context


async def _ask_for_tunnel(streams: Streams, via: SplitResult, target: str) -> None:
    lines = [f"CONNECT {target} HTTP/1.1".encode(), f"Host: {target}".encode()]
    streams[1].write(b"\r\n".join([*lines, *map(b": ".join, login(via)), b"", b""]))
    try:
        status = (await streams[0].readuntil(b"\r\n\r\n")).splitlines()[0].decode("latin-1")
    except (asyncio.IncompleteReadError, asyncio.LimitOverrunError):
        status = "nothing that could be read"
    if not status.partition(" ")[2].startswith("2"):
        raise OSError(f"your proxy answered {status[:100]}")
