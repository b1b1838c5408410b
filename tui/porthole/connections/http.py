"""The two HTTP transports, on a client that keeps to the limits and explains its failures."""

import asyncio
import json
import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any
from urllib.parse import urljoin, urlsplit

import anyio
import httpx2
from mcp.client.sse import sse_client
from mcp.client.streamable_http import MCP_SESSION_ID, StreamableHTTPTransport
from mcp.shared.message import SessionMessage
from mcp_types.jsonrpc import JSONRPCNotification, JSONRPCResponse
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from porthole.config.network import certificate_problem, client_options
from porthole.config.settings import ServerConfig
from porthole.connections import limits
from porthole.connections.channel import (
    LARGE,
    MESSAGE_KIND_EXTENSION,
    SSE_TRANSPORT_EXTENSION,
    Channel,
    Measured,
    RequestFailed,
    TransportStreams,
    create_context_streams,
    parse_politely,
)
from porthole.connections.errors import Broken, HttpRefusal, NetworkTrouble, SessionLost
from porthole.connections.http_log import HttpLog
from porthole.connections.logs import ServerLogs
from porthole.errors import UsageError
from porthole.text import one_line

Chunks = AsyncIterator[bytes]

_CONNECT_SECONDS = 15
_GOODBYE_SECONDS = 1
# An SSE server names its endpoint at once. A Streamable HTTP one may open a stream and never do.
_ENDPOINT_SECONDS = 10
# By the SDK's kind of message: how long the next one waits for it to be accepted.
_TURN_SECONDS = {"background": 0, "request": 0.2, "response": 0.2, "initialized": 5}
# How long a notification that nothing depends on keeps its socket.
NOTIFICATION_SECONDS = 5
_ERROR_BYTES = 1 << 20
# Idle connections are closed before the five seconds after which many servers close them.
_POOL = httpx2.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=4)


@asynccontextmanager
async def open_channel(
    server: ServerConfig,
    transport: str,
    auth: httpx2.Auth | None,
    logs: ServerLogs,
    *,
    local: bool,
    socket_path: str | None = None,
    variables: Mapping[str, str] = os.environ,
) -> AsyncIterator[Channel]:
    """`socket_path` is a Unix socket that leads to the port of a confined server."""
    bodies, routes = Bodies(), _Routes(variables, local, socket_path)
    # A variable that cannot be used is named now, and not in the midst of a request.
    await routes.to(httpx2.URL(server.url))
    client = _Client(server, auth, bodies, logs, routes)
    async with AsyncExitStack() as stack:
        if transport == "sse":
            opening = sse_client(
                server.url,
                httpx_client_factory=lambda headers=None, timeout=None, auth=None: client,
                max_sse_event_size=limits.MESSAGE_BYTES,
            )
        else:
            opening = _streamable(server.url, await stack.enter_async_context(client))
        async with _awaiting_endpoint(server, bodies):
            incoming, outgoing = await stack.enter_async_context(opening)
        stack.push_async_callback(client.finish)

        async def send(item: SessionMessage, text: str) -> None:
            await outgoing.send(item)

        yield Channel(transport, incoming, send, logs, bodies.swap_back)


def sign_in_client(log: HttpLog, variables: Mapping[str, str] = os.environ) -> httpx2.AsyncClient:
    """A client that uses the user's proxy for everything but loopback."""

    async def limited(response: httpx2.Response) -> None:
        _limit(response, _ERROR_BYTES)

    hooks: dict[str, list[Any]] = {"request": [log.request], "response": [limited, log.response]}
    return httpx2.AsyncClient(transport=_Routes(variables), event_hooks=hooks)


class _Routes(httpx2.AsyncBaseTransport):
    """Reaches each origin as the user's proxy and certificate variables say."""

    def __init__(
        self, variables: Mapping[str, str], direct: bool = False, socket_path: str | None = None
    ) -> None:
        self._variables, self._direct, self._socket_path = variables, direct, socket_path
        self._transports: dict[str, httpx2.AsyncHTTPTransport] = {}

    async def to(self, url: httpx2.URL) -> httpx2.AsyncHTTPTransport:
        def make() -> httpx2.AsyncHTTPTransport:
            options = client_options(self._variables, origin, direct=self._direct)
            return httpx2.AsyncHTTPTransport(limits=_POOL, uds=self._socket_path, **options)

        if (origin := f"{url.scheme}://{url.netloc.decode()}") not in self._transports:
            self._transports.setdefault(origin, await asyncio.to_thread(make))
        return self._transports[origin]

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        return await (await self.to(request.url)).handle_async_request(request)

    async def aclose(self) -> None:
        for transport in self._transports.values():
            await transport.aclose()


class _Client(httpx2.AsyncClient):
    def __init__(
        self,
        server: ServerConfig,
        auth: httpx2.Auth | None,
        bodies: "Bodies",
        logs: ServerLogs,
        routes: _Routes,
    ) -> None:
        self._server, self._logs = server, logs
        self._aside: set[asyncio.Task[httpx2.Response]] = set()
        log = HttpLog(logs, "http", server.headers)
        super().__init__(
            auth=auth,
            headers=_checked_headers(server),
            # Each call times silence, since it knows of progress and of waiting for a person.
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
            transport=routes,
            event_hooks={
                "request": [_prepare, log.request],
                "response": [log.response, _checker(bodies, signs_in=bool(auth))],
            },
        )

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        """The SDK sends nothing more until a POST is accepted, so a slow one is set aside."""
        kind = request.extensions.get(MESSAGE_KIND_EXTENSION, "")
        has_own_task = kind == "request" and not request.extensions.get(SSE_TRANSPORT_EXTENSION)
        if not kind or has_own_task:
            return await self._send(request, options)
        seconds = NOTIFICATION_SECONDS if kind == "background" else self._server.timeout
        post = asyncio.create_task(self._post(request, options, seconds))
        self._aside.add(post)
        post.add_done_callback(self._posted)
        await asyncio.wait([post], timeout=_TURN_SECONDS[kind])
        return post.result() if post.done() else httpx2.Response(202, request=request)

    async def finish(self) -> None:
        """Give the last messages, such as a cancellation, a moment to arrive."""
        try:
            if self._aside:
                await asyncio.wait(self._aside, timeout=_GOODBYE_SECONDS)
        finally:
            for post in self._aside:
                post.cancel()

    async def _send(self, request: httpx2.Request, options: dict[str, Any]) -> httpx2.Response:
        """After any other error, the SSE transport would stop sending and tell nobody."""
        try:
            return await super().send(request, **options)
        except httpx2.RequestError as error:
            if problem := certificate_problem(error):
                trouble = f"cannot be reached at {request.url.netloc.decode()}: {problem}"
                raise RequestFailed(NetworkTrouble(trouble)) from None
            raise RequestFailed(error) from None

    async def _post(
        self, request: httpx2.Request, options: dict[str, Any], seconds: float
    ) -> httpx2.Response:
        try:
            async with asyncio.timeout(seconds):
                return await self._send(request, options | {"stream": False})
        except TimeoutError:
            raise RequestFailed(Broken(f"did not accept a message in {seconds:g} s")) from None

    def _posted(self, post: asyncio.Task[httpx2.Response]) -> None:
        self._aside.discard(post)
        if not post.cancelled() and (error := post.exception()):
            cause = error.error if isinstance(error, RequestFailed) else error
            self._logs.note(f"A message was not delivered: {cause}", "warning")


class _Transport(StreamableHTTPTransport):
    def _consume_modern_cancellation(self, session_message: SessionMessage) -> bool:
        """Close a cancelled request's socket in either era. The SDK does so only in the newer."""
        match session_message.message:
            case JSONRPCNotification(method="notifications/cancelled", params={"requestId": id}):
                if post := self._in_flight_posts.get(id):
                    post.scope.cancel()
        return super()._consume_modern_cancellation(session_message)


@asynccontextmanager
async def _streamable(url: str, client: httpx2.AsyncClient) -> AsyncIterator[TransportStreams]:
    """Run the Streamable HTTP transport. The SDK's own function for this takes no subclass."""
    transport = _Transport(
        url, max_sse_event_size=limits.MESSAGE_BYTES, keep_open_on_network_error=True
    )
    received, incoming = create_context_streams[SessionMessage | Exception](0)
    outgoing, unsent = create_context_streams[SessionMessage](0)
    async with received, incoming, outgoing, unsent, anyio.create_task_group() as tasks:

        def listen() -> None:
            tasks.start_soon(transport.handle_get_stream, client, received)

        tasks.start_soon(transport.post_writer, client, unsent, received, outgoing, listen, tasks)
        try:
            yield incoming, outgoing
        finally:
            await transport.terminate_session(client)
            tasks.cancel_scope.cancel()


class Bodies:
    """Reads bodies ahead of the SDK, which sets no limit on JSON and parses on the event loop.

    Its parser also refuses half a surrogate pair, which JavaScript makes when it cuts a string. So
    a large or suspect result is parsed here. The SDK gets a small stand-in, which is swapped back.
    """

    def __init__(self) -> None:
        # Hears where an SSE server wants its messages posted.
        self.on_endpoint: Callable[[str], None] = lambda address: None
        self._held: dict[str, Measured] = {}

    def take_over(self, response: httpx2.Response) -> None:
        kind = response.headers.get("content-type", "").lower()
        if kind.startswith("text/event-stream"):
            _wrap(response, lambda chunks: self._events(response, chunks))
        else:
            _limit(response, limits.MESSAGE_BYTES)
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


def _limit(response: httpx2.Response, most: int) -> None:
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


def _checked_headers(server: ServerConfig) -> dict[str, str]:
    headers = {name: value.strip() for name, value in server.headers.items()}
    for name, value in headers.items():
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+:[\t -~]*", f"{name}:{value}", re.ASCII):
            raise UsageError(
                f'The header "{name}" of {server.name} holds a character that HTTP does not allow, '
                "such as a line break or a letter outside ASCII."
            )
    return headers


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
        _limit(response, _ERROR_BYTES)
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
    is_modern = request.headers.get("mcp-protocol-version") in MODERN_PROTOCOL_VERSIONS
    return MCP_SESSION_ID in request.headers and not is_modern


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
