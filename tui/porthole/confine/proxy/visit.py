"""One connection from a watched server: find where it wants to go, then read it or tunnel it."""

import asyncio
import re
import socket
from contextlib import closing, suppress
from urllib.parse import urlsplit

from porthole.config.network import canonical
from porthole.confine.proxy import streams
from porthole.confine.proxy.admission import Admission
from porthole.confine.proxy.policy import Refusal
from porthole.confine.proxy.relay import Hop, RequestRelay, connect, error_reply, tunnel
from porthole.models.servers import Contact, Outcome

UNREAD = "Host seen, contents unread"
_OWN_ROOTS = f"{UNREAD}: this client trusts only its own certificates."
# FTP, SSH, SMTP, POP, IMAP and MySQL, where the client waits for the other side to speak.
_SILENT_CLIENT_PORTS = (21, 22, 25, 110, 143, 587, 3306)
_FIRST_WORD_SECONDS = 5
_HTTP = re.compile(rb"[A-Z-]{3,20} (\*|/|https?://)")
_PERHAPS_HTTP = re.compile(rb"[A-Z-]{0,20}( [htps:/]{0,7})?")
_TLS_HANDSHAKE = b"\x16"


def _recognisable(data: bytes) -> bool:
    if data.startswith(_TLS_HANDSHAKE):
        return streams.read_greeting(data)[0]
    return bool(_HTTP.match(data)) or not _PERHAPS_HTTP.fullmatch(data)


class Visit:
    def __init__(self, proxy: Admission, connection: socket.socket) -> None:
        self._proxy, self._connection = proxy, connection

    async def run(self, host: str, port: int) -> None:
        with suppress(OSError, EOFError, Refusal):
            await (self._towards(host, port) if host else self._as_proxy())

    async def _as_proxy(self) -> None:
        head = await streams.peek(
            self._connection, lambda data: b"\r\n\r\n" in data or data[:1] not in b"C", 60
        )
        if not head.startswith(b"CONNECT "):
            await self._read(None)
            return
        self._connection.recv(len(head.partition(b"\r\n\r\n")[0]) + 4)
        try:
            target = urlsplit("//" + head.split(b" ")[1].decode("ascii"))
            host, port = canonical(target.hostname or ""), target.port or 443
        except ValueError:
            await self._say(error_reply(400, "CONNECT needs a host and a port."))
            return
        if await self._proxy.refusal(host, port) and not (self._proxy.rehearsal and host):
            try:
                await self._proxy.admit(Contact(host[:255], port, Outcome.REFUSED))
            except Refusal as refusal:
                await self._say(error_reply(403, str(refusal)))
            return
        await self._say(b"HTTP/1.1 200 Connection established\r\n\r\n")
        await self._towards(host, port)

    async def _say(self, reply: bytes) -> None:
        await asyncio.get_running_loop().sock_sendall(self._connection, reply)

    async def _towards(self, host: str, port: int) -> None:
        proxy = self._proxy
        refused = bool(await proxy.refusal(host, port))
        brief = port in _SILENT_CLIENT_PORTS or (refused and not proxy.rehearsal)
        try:
            first = await streams.peek(
                self._connection, _recognisable, 0.2 if brief else _FIRST_WORD_SECONDS
            )
        except (EOFError, ConnectionError):
            if not (refused or proxy.rehearsal):
                return
            first = b""
        if _HTTP.match(first):
            await self._read(Hop("http", host, port))
        elif not first.startswith(_TLS_HANDSHAKE):
            await self._tunnel(Hop("tunnel", host, port), f"{UNREAD}: it is not HTTP.")
        else:
            route = Hop("https", host, port, canonical(streams.read_greeting(first)[1]))
            if not proxy.authority or (refused and not proxy.rehearsal):
                await self._tunnel(route, "")
            elif await proxy.pinned.includes(host, port):
                await self._tunnel(route, _OWN_ROOTS)
            else:
                await self._inspect(route)

    async def _read(self, route: Hop | None) -> None:
        client = await streams.streams_of(self._connection)
        with closing(client[1]):
            await RequestRelay(self._proxy, client, route).run()

    async def _tunnel(self, route: Hop, note: str) -> None:
        proxy = self._proxy
        contact = Contact(route.host, route.port, Outcome.FORWARDED)
        contact.note = note if proxy.authority else ""
        await proxy.admit(contact, route.greeted)
        upstream = await connect(proxy, contact, "tunnel")
        with closing(upstream[1]):
            client = await streams.streams_of(self._connection)
            with closing(client[1]):
                await tunnel(proxy, contact, client, upstream)

    async def _inspect(self, route: Hop) -> None:
        proxy = self._proxy
        assert proxy.authority
        try:
            context = await proxy.authority.context_for(route.greeted or route.host)
        except ValueError:
            await self._tunnel(route, f"{UNREAD}: no certificate can be made for that name.")
            return
        try:
            client = await streams.streams_of(self._connection, context)
        except OSError:
            client = None
        if client:
            exchange = RequestRelay(proxy, client, route)
            with closing(client[1]), suppress(OSError):
                await exchange.run()
            # Browsers open spare connections. One that trusted us before is not taken to refuse.
            if exchange.heard or (route.host, route.port) in proxy.inspected:
                return
        # A client that checks the certificate after the handshake leaves without a word. So does
        # one that connected ahead of need, which is why that case is forgotten at the next start.
        await proxy.pinned.add(route.host, route.port, lasting=not client)
        contact = Contact(route.host, route.port, Outcome.REFUSED, note=_OWN_ROOTS)
        if not proxy.rehearsal:
            contact.note += " This connection failed. The next ones go through unread."
        await proxy.report_refusal(contact, await proxy.refusal(route.host, route.port))
