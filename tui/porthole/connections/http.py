"""The two HTTP transports: Streamable HTTP, and the older SSE with its one stream of events."""

import asyncio
import json
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from contextvars import copy_context
from dataclasses import dataclass
from urllib.parse import urljoin, urlsplit

import httpx2

from porthole.config.settings import MODERN_VERSIONS, ServerConfig
from porthole.confine.launch import Process
from porthole.connections import http_client, limits
from porthole.connections.errors import (
    Broken,
    Dropped,
    Ended,
    HttpRefusal,
    NetworkTrouble,
    SessionLost,
)
from porthole.connections.http_client import EVENTS, JSON, has_type
from porthole.connections.logs import ServerLogs
from porthole.connections.messages import Message, Transport, parse_politely
from porthole.connections.sign_in import SignIn, has_own_credentials
from porthole.errors import PortholeError
from porthole.models.plain import Json, JsonObject
from porthole.models.servers import Reach
from porthole.secrets import Secrets
from porthole.tasks import Tasks
from porthole.text import one_line

_SESSION, _VERSION = "mcp-session-id", "mcp-protocol-version"
_GOODBYE_SECONDS = 1
# An SSE server names its endpoint at once. A Streamable HTTP one may open a stream and never do.
_ENDPOINT_SECONDS = 10
# How long a notification that nothing depends on keeps its socket.
NOTIFICATION_SECONDS = 5
_STREAM_HEADERS = {"accept": EVENTS, "cache-control": "no-store"}
_UNANSWERED = "dropped the connection before it answered"


@asynccontextmanager
async def transport(
    name: str,
    server: ServerConfig,
    process: Process | None,
    secrets: Secrets,
    logs: ServerLogs,
    variables: Mapping[str, str],
    reach: Reach | None,
) -> AsyncIterator[Transport]:
    http_client.check_url(server)
    if process:
        try:
            await process.listening()
        except ConnectionError:
            raise Ended from None
    signs_in = not process and not has_own_credentials(server)
    auth = SignIn(server, secrets, logs, variables) if signs_in else None
    socket_path = process.socket_path if process else None
    routes = http_client.Routes(variables, reach is not Reach.REMOTE, socket_path)
    # A variable that cannot be used is named now, and not in the midst of a request.
    await routes.to(httpx2.URL(server.url))
    async with http_client.server_client(server, routes, auth, logs) as client:
        channel = (_OneStream if name == "sse" else _Streamable)(server, client, logs)
        try:
            if isinstance(channel, _OneStream):
                await channel.open()
            yield Transport(name, channel.incoming(), channel.send)
        finally:
            await channel.close()


class _Channel:
    """Posts each message in a task of its own, so that a slow one holds up no other."""

    def __init__(self, server: ServerConfig, client: httpx2.AsyncClient, logs: ServerLogs) -> None:
        self._server, self._client, self._logs = server, client, logs
        self._url, self._session, self._version = server.url, "", ""
        # An error in it ends the session.
        self._received: asyncio.Queue[Message | Exception] = asyncio.Queue(1)
        # Every task, those that post a notification or an answer, and by id those of requests.
        self._tasks = Tasks()
        self._notices: set[asyncio.Task[None]] = set()
        self._requests: dict[Json, asyncio.Task[None]] = {}

    async def incoming(self) -> AsyncIterator[Message]:
        while isinstance(item := await self._received.get(), Message):
            yield item
            # A large result must not stay in memory until the next message comes.
            del item
        raise item

    async def send(self, fields: JsonObject, text: str, headers: dict[str, str]) -> None:
        method = fields.get("method")
        self._version = "" if method == "initialize" else headers.get(_VERSION, self._version)
        if method == "notifications/cancelled":
            if cancelled := self._requests.get(fields["params"]["requestId"]):
                cancelled.cancel()
            # In the newer era, to close the socket is all.
            if self._version in MODERN_VERSIONS:
                return
        headers = {"accept": f"{JSON}, {EVENTS}", "content-type": JSON, **headers}
        request = self._build("POST", headers, text)
        if method == "initialize":
            # It starts a session, even where one was lost.
            request.headers.pop(_SESSION, None)
        if method and "id" in fields:
            task = self._requests[fields["id"]] = self._tasks.start(self._request(request, fields))
            task.add_done_callback(lambda _: self._requests.pop(fields["id"]))
            return
        self._notices.add(task := self._tasks.start(self._notify(request, fields)))
        task.add_done_callback(self._notices.discard)
        if method == "notifications/initialized":
            # A server may refuse a request that overtakes it.
            await asyncio.wait([task], timeout=NOTIFICATION_SECONDS)

    async def close(self) -> None:
        """Give the last messages, such as a cancellation, a moment to arrive. End the session."""
        try:
            if self._notices:
                await asyncio.wait(self._notices, timeout=_GOODBYE_SECONDS)
            if self._session:
                with suppress(Exception):
                    await self._post(self._build("DELETE", {}), _GOODBYE_SECONDS)
        finally:
            await self._tasks.stop()

    def _build(self, method: str, headers: dict[str, str], text: str = "") -> httpx2.Request:
        known = {_SESSION: self._session, _VERSION: self._version}
        headers = {name: value for name, value in known.items() if value} | headers
        return self._client.build_request(method, self._url, headers=headers, content=text or None)

    async def _request(self, request: httpx2.Request, fields: JsonObject) -> None:
        try:
            await self._ask(request, fields)
        except Exception as error:
            await self._received.put(Message({"id": fields["id"]}, failure=error))

    async def _ask(self, request: httpx2.Request, fields: JsonObject) -> None:
        await self._post(request, self._server.timeout, fields["id"])

    async def _notify(self, request: httpx2.Request, fields: JsonObject) -> None:
        # The answer to a ping is empty, and no call waits for that.
        is_answer = fields.get("result") or fields.get("error")
        is_needed = is_answer or fields.get("method") == "notifications/initialized"
        try:
            await self._post(request, self._server.timeout if is_needed else NOTIFICATION_SECONDS)
        except Exception as error:
            self._logs.note(f"A message was not delivered: {error}", "warning")
            if is_answer:
                await self._give_up()

    async def _give_up(self) -> None:
        """The server would wait for ever for an answer that was lost, and so would its caller."""
        await self._received.put(Ended())

    async def _post(self, request: httpx2.Request, seconds: float, id: Json = None) -> None:
        """Send a message whose response says only whether it was accepted."""
        try:
            async with asyncio.timeout(seconds), self._exchange(request) as response:
                await response.aread()
        except TimeoutError:
            raise Broken(f"did not accept a message in {seconds:g} s") from None
        if id is not None and not response.is_success:
            await self._deliver(response.text, id)

    @asynccontextmanager
    async def _exchange(self, request: httpx2.Request) -> AsyncIterator[httpx2.Response]:
        """A response that is a success or a JSON-RPC error."""
        async with http_client.exchange(self._client, request) as response:
            response.encoding, status = "utf-8", response.status_code
            if not response.is_success:
                await response.aread()
                is_lost = status == 404 or (status == 400 and "session" in response.text.lower())
                if is_lost and self._in_session(request):
                    raise SessionLost
                if status in (401, 403) or not _is_json_rpc_error(response):
                    raise HttpRefusal(_refusal(response), status)
            yield response

    def _in_session(self, request: httpx2.Request) -> bool:
        return request.method == "POST"

    async def _deliver(self, text: str, id: Json = None, *, rename: bool = False) -> bool:
        """Pass on what a body or an event holds, and say whether that was a reply.

        `id` is the request that it answers. An error, or with `rename` any reply, is given that id.
        """
        found = [each for each in await parse_politely(text.lstrip()) if isinstance(each, Message)]
        if not found and id is not None:
            raise Broken("sent a reply that is not JSON-RPC")
        if not found:
            self._logs.stray(f"a message that is not valid: {text}")
        # It tells the session which call a question belongs to.
        context = None if id is None else copy_context()
        for message in found:
            is_reply = "method" not in message.fields
            if is_reply and id is not None and (rename or "result" not in message.fields):
                message.fields["id"] = id
            await self._received.put(message._replace(context=context))
        return any("method" not in message.fields for message in found)


class _OneStream(_Channel):
    """Everything from the server comes on one stream, which first says where to post."""

    async def open(self) -> None:
        events, url = self._stream(), self._url
        seconds = _ENDPOINT_SECONDS if self._server.transport == "auto" else None
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                async for event in events:
                    if event.event == "endpoint":
                        self._url = _endpoint(url, event.data)
                        self._tasks.start(self._read(events))
                        return
        raise HttpRefusal("never named an SSE endpoint", 405)

    async def _stream(self) -> AsyncIterator[httpx2.ServerSentEvent]:
        async with self._exchange(self._build("GET", _STREAM_HEADERS)) as response:
            async for event in _events(response):
                yield event

    async def _read(self, events: AsyncIterator[httpx2.ServerSentEvent]) -> None:
        try:
            with suppress(Dropped):
                async for event in events:
                    if event.event == "message" and event.data:
                        await self._deliver(event.data)
            raise Ended
        except Exception as error:
            await self._received.put(error)


@dataclass
class _Place:
    """Where a stream is taken up again after a break, and after how long."""

    event: str = ""
    seconds: float = 1


class _Streamable(_Channel):
    """A request's reply comes in its own response, and the server's news on a stream beside."""

    _listener: asyncio.Task[None] | None = None

    async def send(self, fields: JsonObject, text: str, headers: dict[str, str]) -> None:
        if fields.get("method") == "notifications/initialized" and self._session:
            if self._listener:
                self._listener.cancel()
            self._listener = self._tasks.start(self._listen())
        await super().send(fields, text, headers)

    async def _ask(self, request: httpx2.Request, fields: JsonObject) -> None:
        id, place = fields["id"], _Place()
        try:
            async with self._exchange(request) as response:
                if fields["method"] == "initialize" and response.is_success:
                    self._session = response.headers.get(_SESSION) or self._session
                if self._listener and self._listener.done():
                    self._listener = self._tasks.start(self._listen())
                if response.status_code == 202:
                    raise Broken(
                        "answered a request with HTTP 202 and no reply. A call may have run"
                    )
                if has_type(response, JSON):
                    await self._deliver((await response.aread()).decode(errors="replace"), id)
                elif not await self._read(response, place, id):
                    raise Dropped(_UNANSWERED)
        except Dropped as dropped:
            if not place.event:
                raise
            await asyncio.sleep(place.seconds)
            try:
                await self._follow(place, id)
            except (NetworkTrouble, HttpRefusal, SessionLost, PortholeError):
                # Each of these would say that the request did not run.
                raise dropped from None

    async def _listen(self) -> None:
        """After a failure, this starts again once a request gets through. After a refusal, not."""
        try:
            await self._follow(_Place())
        except Exception as error:
            is_refusal = isinstance(error, HttpRefusal) and error.status < 500
            if is_refusal or isinstance(error, SessionLost):
                self._listener = None

    async def _follow(self, place: _Place, id: Json = None) -> None:
        """Open a stream again and again, until the reply comes. Two failures in a row end it."""
        has_failed = False
        while True:
            resumed = {"last-event-id": place.event} if place.event else {}
            request = self._build("GET", _STREAM_HEADERS | resumed)
            try:
                async with self._exchange(request) as response:
                    if await self._read(response, place, id):
                        return
                has_failed = False
            except (Broken, PortholeError) as error:
                if has_failed or (isinstance(error, HttpRefusal) and error.status == 405):
                    raise
                has_failed = True
            await asyncio.sleep(place.seconds)

    async def _read(self, response: httpx2.Response, place: _Place, id: Json) -> bool:
        """Whether the reply came before the stream ended."""
        async for event in _events(response):
            place.event = event.id or place.event
            place.seconds = place.seconds if event.retry is None else event.retry / 1000
            is_message = event.event == "message" and event.data
            if is_message and await self._deliver(event.data, id, rename=True) and id is not None:
                return True
        return False

    async def _give_up(self) -> None:
        for id, task in list(self._requests.items()):
            task.cancel()
            await self._received.put(Message({"id": id}, failure=Dropped(_UNANSWERED)))

    def _in_session(self, request: httpx2.Request) -> bool:
        return _SESSION in request.headers and request.headers.get(_VERSION) not in MODERN_VERSIONS


def _events(response: httpx2.Response) -> httpx2.EventSource:
    if not has_type(response, EVENTS):
        kind = response.headers.get("content-type", "missing")
        raise HttpRefusal(f"does not speak MCP at this URL: its content type is {kind}", 415)
    return httpx2.EventSource(response, max_event_size=limits.MESSAGE_BYTES)


def _endpoint(url: str, named: str) -> str:
    endpoint = urlsplit(address := urljoin(url, named))
    if endpoint[:2] != urlsplit(url)[:2]:
        origin = f"{endpoint.scheme}://{endpoint.netloc.rpartition('@')[2]}"
        raise Broken(f"wants its messages at {origin}, which is not the origin of its `url`")
    return address


def _is_json_rpc_error(response: httpx2.Response) -> bool:
    with suppress(ValueError, RecursionError):
        match json.loads(response.text):
            case {"jsonrpc": "2.0", "id": _, "error": {"code": int(), "message": str()}}:
                return response.request.method == "POST" and has_type(response, JSON)
    return False


def _refusal(response: httpx2.Response) -> str:
    text = f"answered HTTP {response.status_code} {response.reason_phrase}".strip()
    body = response.text
    # A long body is a web page, and cutting one could leave half of a secret.
    if body.strip() and len(body) <= 400 and not body.lstrip().startswith("<"):
        text += f" ({one_line(body, 2_000)})"
    if response.status_code in (401, 403):
        text += ". Check the credentials in its entry"
    return text
