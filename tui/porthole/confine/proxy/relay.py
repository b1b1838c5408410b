"""Carry a connection to its host: as HTTP, with each request read and recorded, or as a tunnel."""

import asyncio
import os
import socket
import ssl
import zlib
from contextlib import suppress
from dataclasses import replace
from http import HTTPStatus
from typing import NamedTuple
from urllib.parse import urlsplit

import h11

from porthole.config.network import PORTS, canonical
from porthole.confine.proxy.admission import Admission
from porthole.confine.proxy.policy import Refusal, add_note
from porthole.confine.proxy.streams import CHUNK, Streams, join
from porthole.confine.proxy.upstream import authority, login
from porthole.errors import UsageError
from porthole.models.servers import Contact, Outcome

# The rest of a longer body is unread, which the gate is told.
MOST_READ = 8 << 20
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


def readable(body: bytes, encoding: str) -> tuple[str, str]:
    """The text, and a note if it is not the whole body."""
    note = ""
    if encoding in ("gzip", "x-gzip", "deflate"):
        unpacker = zlib.decompressobj(_GZIP_OR_ZLIB)
        try:
            body = unpacker.decompress(body, MOST_READ + 1)
        except zlib.error:
            return "", f"Its body is not valid {encoding}, and is unread."
        if unpacker.unused_data:
            note = "What follows its first compressed part is unread."
    elif encoding not in ("", "identity"):
        return "", f"Its body is encoded as {encoding[:40]}, and is unread."
    if len(body) > MOST_READ:
        note = f"Only the first {MOST_READ >> 20} MB of its body were read."
    return body[:MOST_READ].decode(errors="replace"), note


class Hop(NamedTuple):
    scheme: str
    host: str
    port: int
    # The server name in the client's TLS greeting.
    greeted: str = ""


def _cause(error: OSError | UsageError) -> str:
    if isinstance(error, UsageError):
        return str(error).rstrip(".")
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate failed ({error.verify_message})"
    if isinstance(error, socket.gaierror):
        return "its name could not be looked up"
    if error.errno and not isinstance(error, ssl.SSLError):
        return os.strerror(error.errno).lower()
    return str(error) or "the connection timed out"


async def connect(proxy: Admission, contact: Contact, scheme: str) -> Streams:
    """For an admitted contact, whose note then says what went wrong, if anything does."""
    try:
        return await proxy.upstream.connect(contact.host, contact.port, scheme)
    except Refusal as refusal:
        refused = replace(contact)
        add_note(contact, "Only its name was looked up.")
        await proxy.report_refusal(refused, str(refusal))
        raise
    except (OSError, UsageError) as error:
        await proxy.report_unsent(contact, _cause(error))
        raise OSError from error


async def tunnel(proxy: Admission, contact: Contact, client: Streams, upstream: Streams) -> None:
    """A client may keep one connection for many calls, so each call's use is recorded anew."""
    recorded = proxy.messages

    async def record() -> None:
        nonlocal recorded
        if recorded != proxy.messages:
            recorded = proxy.messages
            again = Contact(contact.host, contact.port, Outcome.FORWARDED, note=contact.note)
            await proxy.admit(again)

    await join(client, upstream, record)


MOST_HEAD, MOST_BODY = 1 << 20, 100 << 20
_FOR_THE_PROXY = (b"proxy-connection", b"proxy-authorization")
# The body is sent on with a length of its own.
_NOT_FORWARDED = (*_FOR_THE_PROXY, b"expect", b"transfer-encoding")
_CLIENT_CHECK_SECONDS = 15


def error_reply(status: int, reason: str) -> bytes:
    body = f"Porthole: {reason}\n".encode()
    head = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nContent-Length: {len(body)}\r\n"
    head += "Content-Type: text/plain; charset=utf-8\r\nConnection: close\r\n\r\n"
    return head.encode() + body


class _Side:
    def __init__(self, role: type[h11.CLIENT] | type[h11.SERVER], streams: Streams) -> None:
        self.http = h11.Connection(role, max_incomplete_event_size=MOST_HEAD)
        self.streams = streams

    async def next(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await self.streams[0].read(CHUNK))
        return event

    async def send(self, *events: h11.Event) -> None:
        for event in events:
            self.streams[1].write(self.http.send(event) or b"")
        await self.streams[1].drain()


class RequestRelay:
    """Reads, records and forwards one connection's requests. With no route, each names its own."""

    def __init__(self, proxy: Admission, client: Streams, route: Hop | None) -> None:
        self._proxy, self._route = proxy, route
        self._client = _Side(h11.SERVER, client)
        self._upstream: tuple[Hop, _Side] | None = None
        # Whether the client has sent anything at all.
        self.heard = False

    async def run(self) -> None:
        try:
            while isinstance(request := await self._client.next(), h11.Request):
                self.heard = True
                await self._handle(request)
                if self._client.http.states != {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}:
                    break
                self._client.http.start_next_cycle()
        except Refusal as refusal:
            await self._fail(403, str(refusal))
        except (h11.ProtocolError, ValueError) as error:
            self.heard = True
            reason = f"Its request could not be read: {str(error)[:200]}."
            if self._route:
                contact = Contact(self._route.host, self._route.port, Outcome.REFUSED)
                await self._proxy.report_refusal(contact, reason)
            await self._fail(getattr(error, "error_status_hint", 400), reason)
        finally:
            self._hang_up()

    async def _fail(self, status: int, reason: str) -> None:
        if self._client.http.our_state in (h11.IDLE, h11.SEND_RESPONSE):
            self._client.streams[1].write(error_reply(status, reason))
            await self._client.streams[1].drain()

    def _hang_up(self) -> None:
        if self._upstream:
            self._upstream[1].streams[1].close()
            self._upstream = None

    async def _handle(self, request: h11.Request) -> None:
        route, path, claimed = self._destination(request)
        port = None if route.port == PORTS[route.scheme] else route.port
        url = f"{route.scheme}://{authority(route.host, port)}{path}"
        contact = Contact(route.host[:255], route.port, Outcome.FORWARDED)
        body = await self._body()
        if self._proxy.authority:
            self._proxy.inspected.add((route.host, route.port))
            await _describe(contact, request, url, body or b"")
        if body is None:
            reason = f"Its body is over the limit of {MOST_BODY >> 20} MB."
            await self._proxy.report_refusal(contact, reason)
            await self._fail(413, reason)
            return
        await self._proxy.admit(contact, *claimed)
        headers = [h for h in request.headers.raw_items() if h[0].lower() not in _NOT_FORWARDED]
        names = {name for name, _ in request.headers}
        if b"transfer-encoding" in names:
            headers = [header for header in headers if header[0].lower() != b"content-length"]
            headers.append((b"Content-Length", b"%d" % len(body)))
        if b"host" not in names:
            headers.append((b"Host", authority(route.host, port).encode()))
        try:
            upstream = await self._connection_for(route, contact)
        except OSError:
            await self._fail(502, contact.note)
            return
        outside = self._proxy.upstream
        if route.scheme == "http" and (via := outside.user_proxy(route.host, route.port, "http")):
            path, headers = url, headers + login(via)
        try:
            with suppress(ConnectionError):
                # A host may answer and hang up before it has read the body.
                head = h11.Request(method=request.method, target=path, headers=headers)
                await upstream.send(head, h11.Data(body), h11.EndOfMessage())
            await self._relay_reply(upstream, contact)
        except (OSError, h11.ProtocolError):
            await self._fail(502, f"{route.host} gave no complete reply.")

    def _destination(self, request: h11.Request) -> tuple[Hop, str, list[str]]:
        """The route, the path, and every other host name that the request carries."""
        route, path = self._route, request.target.decode()
        hosts = [value.decode("latin-1") for name, value in request.headers if name == b"host"]
        if not path.startswith(("/", "*")):
            url = urlsplit(path)
            if url.scheme not in PORTS or not url.hostname:
                raise ValueError("it has no http:// or https:// URL")
            hosts.append(url.netloc.rpartition("@")[2])
            port = url.port or PORTS[url.scheme]
            route = route or Hop(url.scheme, canonical(url.hostname), port)
            path = "/" + path[len(f"{url.scheme}://{url.netloc}") :].removeprefix("/")
        if not route:
            raise ValueError("a request to a proxy needs a whole URL")
        return route, path, [route.greeted, *map(_name_in, hosts)]

    async def _body(self) -> bytes | None:
        """None if it is too long."""
        if self._client.http.they_are_waiting_for_100_continue:
            await self._client.send(h11.InformationalResponse(status_code=100, headers=[]))
        pieces, size = [], 0
        while isinstance(event := await self._client.next(), h11.Data):
            if (size := size + len(event.data)) > MOST_BODY:
                return None
            pieces.append(event.data)
        return b"".join(pieces)

    async def _connection_for(self, route: Hop, contact: Contact) -> _Side:
        if self._upstream:
            known, side = self._upstream
            idle = side.http.states == {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}
            usable = not side.streams[0].at_eof() and not side.streams[1].is_closing()
            if known == route and idle and usable:
                side.http.start_next_cycle()
                return side
        self._hang_up()
        self._upstream = route, _Side(h11.CLIENT, await connect(self._proxy, contact, route.scheme))
        return self._upstream[1]

    async def _relay_reply(self, upstream: _Side, contact: Contact) -> None:
        client = self._client
        while not isinstance(event := await self._next_while_wanted(upstream), h11.EndOfMessage):
            if isinstance(event, h11.Data):
                await client.send(event)
            elif isinstance(event, h11.Response | h11.InformationalResponse):
                status, headers, kind = event.status_code, event.headers.raw_items(), type(event)
                await client.send(kind(status_code=status, headers=headers, reason=event.reason))
            elif event is h11.PAUSED:
                await self._switch_protocols(upstream, contact)
                return
            else:
                raise ConnectionError
        await client.send(h11.EndOfMessage())

    async def _next_while_wanted(self, upstream: _Side) -> object:
        """A silent stream is not held open for a client that has gone."""
        while True:
            deadline = asyncio.timeout(_CLIENT_CHECK_SECONDS)
            try:
                async with deadline:
                    return await upstream.next()
            except TimeoutError:
                reader, writer = self._client.streams
                if not deadline.expired() or reader.at_eof() or writer.is_closing():
                    raise

    async def _switch_protocols(self, upstream: _Side, contact: Contact) -> None:
        self._client.streams[1].write(upstream.http.trailing_data[0])
        upstream.streams[1].write(self._client.http.trailing_data[0])
        await tunnel(self._proxy, contact, self._client.streams, upstream.streams)


def _name_in(host_header: str) -> str:
    """Anything but a host and a port is left in, and makes the name invalid."""
    name, _, port = host_header.rpartition(":")
    return canonical(name if name and port.isdecimal() else host_header)


async def _describe(contact: Contact, request: h11.Request, url: str, body: bytes) -> None:
    contact.method, contact.url = request.method.decode(), url
    contact.headers = [
        (name.decode(), value.decode(errors="replace"))
        for name, value in request.headers.raw_items()
        if name.lower() not in _FOR_THE_PROXY
    ]
    if body:
        encoding = b", ".join(v for name, v in request.headers if name == b"content-encoding")
        contact.body, contact.note = await asyncio.to_thread(
            readable, body, encoding.decode("latin-1").lower()
        )
        contact.unread = bool(contact.note)
    if any(name == b"upgrade" for name, _ in request.headers):
        add_note(contact, "It asks to switch to another protocol, whose contents are unread.")
