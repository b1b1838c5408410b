"""The two HTTP transports, on a client that keeps to the limits and explains its failures.

Read HTTP bodies ahead of the SDK, which sets no limit on JSON and parses on the event loop.

Its parser also refuses half a surrogate pair, which JavaScript makes when it cuts a string. So a
large or suspect result is parsed here. The SDK gets a small stand-in, which is swapped back.
"""

import asyncio
import json
import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any
from urllib.parse import urljoin, urlsplit

import httpx2
from mcp.client.sse import sse_client
from mcp.client.streamable_http import MCP_SESSION_ID, streamable_http_client
from mcp.shared.message import SessionMessage
from mcp_types import JSONRPCResponse

from porthole.config.settings import ServerConfig
from porthole.connections import limits
from porthole.connections.channel import LARGE, Channel, Measured, RequestFailed, parse_politely
from porthole.connections.errors import Broken, HttpRefusal, SessionLost
from porthole.connections.logs import ServerLogs
from porthole.errors import UsageError
from porthole.text import one_line

Chunks = AsyncIterator[bytes]


class Bodies:
    def __init__(self) -> None:
        # Hears where an SSE server wants its messages posted.
        self.on_endpoint: Callable[[str], None] = lambda address: None
        self._held: dict[str, Measured] = {}

    def take_over(self, response: httpx2.Response) -> None:
        kind = response.headers.get("content-type", "").lower()
        if kind.startswith("text/event-stream"):
            _wrap(response, lambda chunks: self._events(response, chunks))
        else:
            limit(response, limits.MESSAGE_BYTES)
            _wrap(response, self._whole)

    def swap_back(self, item: SessionMessage) -> SessionMessage:
        if self._held and isinstance(item.message, JSONRPCResponse):
            return self._held.pop(next(iter(item.message.result), ""), item)
        return item

    async def _whole(self, chunks: Chunks) -> Chunks:
        text = b"".join([chunk async for chunk in chunks]).decode(errors="replace")
        yield (await self._stand_in(text)).encode()

    async def _events(self, response: httpx2.Response, chunks: Chunks) -> Chunks:
        headers = {"content-type": "text/event-stream"}
        source = httpx2.Response(200, headers=headers, content=chunks, request=response.request)
        async for event in httpx2.EventSource(source, max_event_size=limits.MESSAGE_BYTES):
            if event.event == "endpoint":
                self.on_endpoint(event.data)
            data = (await self._stand_in(event.data)).replace("\n", "\ndata: ")
            retry = "" if event.retry is None else f"retry: {event.retry}\n"
            yield f"event: {event.event}\nid: {event.id}\n{retry}data: {data}\n\n".encode()

    async def _stand_in(self, text: str) -> str:
        if len(text) >= LARGE or re.search(r"\\u[dD][89a-fA-F]", text):
            match await parse_politely(text):
                case [Measured(message=JSONRPCResponse(id=id)) as reply]:
                    ticket = os.urandom(12).hex()
                    self._held[ticket] = reply
                    return json.dumps({"jsonrpc": "2.0", "id": id, "result": {ticket: None}})
        return text


def limit(response: httpx2.Response, most: int) -> None:
    """Count the body as it is read, after any decompression."""

    async def counted(chunks: Chunks) -> Chunks:
        size = 0
        async for chunk in chunks:
            size += len(chunk)
            if size > most:
                raise RequestFailed(Broken(limits.TOO_LARGE))
            yield chunk

    _wrap(response, counted)


def _wrap(response: httpx2.Response, wrapper: Callable[[Chunks], Chunks]) -> None:
    """Every way of reading a response goes through its `aiter_bytes`."""
    chunks = response.aiter_bytes
    vars(response)["aiter_bytes"] = lambda: wrapper(chunks())


_CONNECT_SECONDS = 15
_GOODBYE_SECONDS = 1
# An SSE server names its endpoint at once. A Streamable HTTP one may open a stream and never do.
_ENDPOINT_SECONDS = 10
_ERROR_BYTES = 1 << 20
_DIRECT = dict.fromkeys(["all://localhost", "all://*.localhost", "all://127.0.0.1", "all://[::1]"])


def plain_client() -> httpx2.AsyncClient:
    """A client that uses the user's proxy for everything but loopback."""
    return httpx2.AsyncClient(mounts=_DIRECT)


class _Client(httpx2.AsyncClient):
    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        """After any other error, the SSE transport would stop sending and tell nobody."""
        try:
            return await super().send(request, **options)
        except httpx2.RequestError as error:
            raise RequestFailed(error) from None


@asynccontextmanager
async def open_channel(
    server: ServerConfig,
    transport: str,
    auth: httpx2.Auth | None,
    logs: ServerLogs,
    *,
    local: bool,
) -> AsyncIterator[Channel]:
    bodies = Bodies()
    client = await asyncio.to_thread(_client, server, auth, bodies, local)
    async with AsyncExitStack() as stack:
        if transport == "sse":
            opening = sse_client(
                server.url,
                httpx_client_factory=lambda headers=None, timeout=None, auth=None: client,
                max_sse_event_size=limits.MESSAGE_BYTES,
            )
        else:
            opening = streamable_http_client(
                server.url,
                http_client=await stack.enter_async_context(client),
                max_sse_event_size=limits.MESSAGE_BYTES,
                keep_open_on_network_error=True,
            )
        async with _awaiting_endpoint(server, bodies):
            incoming, outgoing = await stack.enter_async_context(opening)

        async def send(item: SessionMessage, text: str) -> None:
            await outgoing.send(item)

        yield Channel(transport, incoming, send, logs, bodies.swap_back)


@asynccontextmanager
async def _awaiting_endpoint(server: ServerConfig, bodies: Bodies) -> AsyncIterator[None]:
    """The SDK waits for ever for an SSE endpoint that is missing, or that it will not use."""
    failure: Broken = HttpRefusal("never named an SSE endpoint", 405)
    waiting = asyncio.timeout(_ENDPOINT_SECONDS if server.transport == "auto" else None)

    def check(address: str) -> None:
        nonlocal failure
        endpoint = urlsplit(urljoin(server.url, address))
        if endpoint[:2] != urlsplit(server.url)[:2]:
            origin = f"{endpoint.scheme}://{endpoint.netloc.rpartition('@')[2]}"
            failure = Broken(
                f"wants its messages at {origin}, which is not the origin of its `url`"
            )
            waiting.reschedule(0)

    bodies.on_endpoint = check
    try:
        async with waiting:
            yield
    except TimeoutError:
        raise failure from None
    finally:
        bodies.on_endpoint = lambda address: None


def check_url(server: ServerConfig) -> None:
    with suppress(ValueError):
        url = urlsplit(server.url)
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return
    raise UsageError(f"The `url` of {server.name} is not a valid http or https address.")


def _client(
    server: ServerConfig, auth: httpx2.Auth | None, bodies: Bodies, local: bool
) -> httpx2.AsyncClient:
    for name, value in server.headers.items():
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+:[\t -~]*", f"{name}:{value.strip()}", re.ASCII):
            raise UsageError(
                f'The header "{name}" of {server.name} holds a character that HTTP does not allow, '
                "such as a line break or a letter outside ASCII."
            )
    # Idle connections are closed before the five seconds after which many servers close them.
    pool = httpx2.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=4)
    return _Client(
        auth=auth,
        headers={name: value.strip() for name, value in server.headers.items()},
        # Silence is timed by each call, which knows about progress and about waiting for a person.
        timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
        limits=pool,
        # A client with a transport of its own reads no proxy variable.
        transport=httpx2.AsyncHTTPTransport(limits=pool) if local else None,
        event_hooks={"request": [_prepare], "response": [_checker(bodies, signs_in=bool(auth))]},
    )


async def _prepare(request: httpx2.Request) -> None:
    if request.method == "DELETE":
        request.extensions["timeout"] = httpx2.Timeout(_GOODBYE_SECONDS).as_dict()
    elif request.method == "POST" and "mcp-protocol-version" not in request.headers:
        # Only `initialize` has no version. It starts a session, even where one was lost.
        request.headers.pop(MCP_SESSION_ID, None)


def _checker(bodies: Bodies, *, signs_in: bool) -> Callable[[httpx2.Response], Awaitable[None]]:
    async def check(response: httpx2.Response) -> None:
        """The SDK would turn most failures into one vague error, so they are raised here."""
        status = response.status_code
        if response.is_success:
            bodies.take_over(response)
            return
        limit(response, _ERROR_BYTES)
        challenge = response.headers.get("www-authenticate", "")
        if signs_in and (status == 401 or (status == 403 and "insufficient_scope" in challenge)):
            return
        if response.has_redirect_location or (status == 405 and _in_session(response.request)):
            return
        body = (await response.aread()).decode(errors="replace")
        lost = status == 404 or (status == 400 and "session" in body.lower())
        if lost and _in_session(response.request):
            raise RequestFailed(SessionLost())
        if status in (401, 403) or not _is_json_rpc_error(response, body):
            raise RequestFailed(HttpRefusal(_refusal(response, body), status))

    return check


def _in_session(request: httpx2.Request) -> bool:
    return MCP_SESSION_ID in request.headers and "mcp-method" not in request.headers


def _is_json_rpc_error(response: httpx2.Response, body: str) -> bool:
    if response.headers.get("content-type", "").lower().startswith("application/json"):
        with suppress(ValueError, RecursionError):
            match json.loads(body):
                case {"jsonrpc": "2.0", "id": _, "error": {"code": int(), "message": str()}}:
                    return response.request.method == "POST"
    return False


def _refusal(response: httpx2.Response, body: str) -> str:
    text = f"answered HTTP {response.status_code} {response.reason_phrase}".strip()
    # A long body is a web page, and cutting one could leave half of a secret.
    if body.strip() and len(body) <= 400 and not body.lstrip().startswith("<"):
        text += f" ({one_line(body, 2_000)})"
    if response.status_code in (401, 403):
        text += ". Check the credentials in its entry"
    return text
