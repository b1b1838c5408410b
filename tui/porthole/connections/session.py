"""One MCP session on the SDK's dispatcher. Params and results stay plain, exactly as they came.

The SDK's typed session is not used: it rejects a whole list for one bad tool, changes results as it
validates them, and accounts for much of the SDK's import time.
"""

import asyncio
import json
import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any, cast
from urllib.parse import urlsplit

import anyio
from anyio.abc import TaskGroup, TaskStatus
from mcp.shared.dispatcher import CallOptions
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from mcp.shared.jsonrpc_dispatcher import JSONRPCDispatcher
from mcp_types.jsonrpc import INVALID_REQUEST, METHOD_NOT_FOUND, URL_ELICITATION_REQUIRED
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from porthole import __version__
from porthole.config.settings import ServerConfig
from porthole.connections import limits
from porthole.connections.channel import Channel, RequestFailed
from porthole.connections.errors import (
    Broken,
    Dropped,
    Ended,
    HttpRefusal,
    NetworkTrouble,
    SessionLost,
)
from porthole.connections.logs import ServerLogs
from porthole.errors import ServerError, first_cause
from porthole.models.plain import Json, JsonObject

CLIENT_INFO = {"name": "porthole", "title": "Porthole", "version": __version__}
# Starts the protocol's own keys of `_meta`. The SDK spells them in a module that is slow to load.
META = "io.modelcontextprotocol/"
_EXTENSIONS: JsonObject = {f"{META}tasks": {}}
_REPEATABLE = ("/list", "resources/read", "prompts/get")


class Rejected(ServerError):
    """A JSON-RPC error, with its data."""

    def __init__(self, message: str, code: int, data: Json = None) -> None:
        # Many servers put the real cause there, under a message such as "Invalid params".
        detail = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
        telling = data and code != URL_ELICITATION_REQUIRED and len(detail) <= 500
        super().__init__(
            f"{message} ({detail})" if telling and detail not in message else message, code
        )
        self.data = data


def completed(result: JsonObject) -> JsonObject:
    """The result, if it is a final one. The protocol makes one of an unknown type invalid."""
    if result.get("resultType") not in ("complete", None):
        kind = json.dumps(result["resultType"])
        message = f"The server's result has the resultType {kind:.60}, which is not valid here."
        raise ServerError(message, INVALID_REQUEST)
    return result


def translate(server: ServerConfig, group: BaseException) -> BaseException:
    """What the SDK or its HTTP client raised, as one of our own errors."""
    error = first_cause(group)
    if isinstance(error, RequestFailed):
        error = error.error
    if isinstance(error, SessionNotFoundError):
        return SessionLost()
    if server.url and (known := _over_http(server, error)):
        return known
    if isinstance(error, ConnectionClosedError):
        return Ended()
    if isinstance(error, MCPError):
        return Rejected(error.message, error.code, error.data)
    return error


def _over_http(server: ServerConfig, error: BaseException) -> BaseException | None:
    import httpx2
    from mcp.client.oauth import OAuthError

    from porthole.connections.sign_in import explain

    if isinstance(error, OAuthError):
        return explain(server, error)
    if isinstance(error, ConnectionClosedError) and error.__cause__:
        error = error.__cause__
    text = str(error)
    # These are made up by the transport, which gives them no type of their own.
    if isinstance(error, MCPError | httpx2.SSEError):
        if text.endswith(f"exceeded the {limits.MESSAGE_BYTES} byte limit."):
            return Broken(limits.TOO_LARGE)
        if text.startswith(("Failed to parse JSON response", "Failed to parse SSE message")):
            deep = "recursion limit" in text
            return Broken(f"sent a reply that {limits.TOO_DEEP if deep else 'is not JSON-RPC'}")
        if text == "server answered a request with 202 Accepted":
            return Broken("answered a request with HTTP 202 and no reply. A call may have run")
        if text.startswith(("Unexpected content type", "Expected response with")):
            return HttpRefusal(f"does not speak MCP at this URL: {text}", 415)
        if redirect := re.match(r"Redirect to (\S+) not followed", text):
            return _redirected(redirect[1])
    if isinstance(error, httpx2.HTTPStatusError):
        return _redirected(error.response.headers.get("location", "").partition("?")[0])
    if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
        host = urlsplit(server.url).netloc.rpartition("@")[2]
        return NetworkTrouble(f"cannot be reached at {host}: {_root_cause(error)}")
    if isinstance(error, httpx2.RequestError):
        return Dropped(f"dropped the connection: {_root_cause(error)}")
    if isinstance(error, ConnectionClosedError) and text != "Connection closed":
        return Dropped("dropped the connection before it answered")
    return None


def _redirected(location: str) -> Broken:
    return Broken(f"redirects to {location}, which is not followed. If it is right, use that URL")


def _root_cause(error: BaseException) -> str:
    text = str(error) or type(error).__name__
    cause: BaseException | None = error
    while cause:
        cause = first_cause(cause)
        if isinstance(cause, ConnectionError) and cause.errno:
            return os.strerror(cause.errno)
        cause = cause.__cause__ or cause.__context__
    if "WRONG_VERSION_NUMBER" in text:
        return "it does not speak HTTPS. Try http://"
    return "timed out" if "Timeout" in text else text


class Session:
    """Stamps each request for its era, and hands the server's own messages to their handlers."""

    def __init__(self, server: ServerConfig, channel: Channel, logs: ServerLogs) -> None:
        self.server, self.logs, self.transport = server, logs, channel.transport
        self.log_level = server.log_level
        # Empty until the handshake is done.
        self.protocol = ""
        # True once the server has named a modern version, even in a refusal.
        self.knows_probe = False
        self.capabilities: JsonObject = {}
        self.client_capabilities: JsonObject = {"elicitation": {"form": {}, "url": {}}}
        if server.sampling:
            self.client_capabilities["sampling"] = {}
        if server.roots:
            self.client_capabilities["roots"] = {}
        # By method. A notification's handler runs in the order of arrival, and must not wait.
        self.on_notification: dict[str, Callable[[JsonObject], None]] = {
            "notifications/message": self._log
        }
        self.on_request: dict[str, Callable[[JsonObject], Awaitable[JsonObject]]] = {}
        self._dispatcher = JSONRPCDispatcher(cast(Any, channel), cast(Any, channel))
        self._tasks: TaskGroup

    @property
    def modern(self) -> bool:
        return self.protocol in MODERN_PROTOCOL_VERSIONS

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Receive messages during the block, which is interrupted if the server goes away."""
        async with anyio.create_task_group() as self._tasks:
            await self._tasks.start(self._receive)
            yield
            self._tasks.cancel_scope.cancel()

    def spawn(self, work: Callable[..., Awaitable[None]], *arguments: object) -> None:
        """Run something for as long as the session lasts. If it raises, the session fails."""

        async def run() -> None:
            await work(*arguments)

        self._tasks.start_soon(run)

    def offers(self, capability: str, feature: str = "") -> bool:
        declared = self.capabilities.get(capability)
        return isinstance(declared, dict) and (not feature or declared.get(feature) is True)

    async def request(
        self,
        method: str,
        params: JsonObject,
        *,
        protocol: str | None = None,
        id: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> JsonObject:
        """Raises ServerError, NeedsLogin or Broken. Cancelling it tells the server to stop."""
        options: CallOptions = {"cancel_on_abandon": protocol is None}
        if id:
            options["request_id"] = id
        protocol = self.protocol if protocol is None else protocol
        if protocol in MODERN_PROTOCOL_VERSIONS:
            params = {**params, "_meta": {**params.get("_meta", {}), **self._envelope(protocol)}}
        if self.transport == "http":
            options["headers"] = {**_headers(protocol, method, params), **(headers or {})}
        try:
            return await self._send(method, params, options)
        except Dropped:
            # The newer era cannot resume a stream, and says to ask again. A tool might run twice.
            if self.modern and method.endswith(_REPEATABLE):
                with suppress(NetworkTrouble):
                    return await self._send(method, params, options)
            raise

    async def _send(self, method: str, params: JsonObject, options: CallOptions) -> JsonObject:
        try:
            return await self._dispatcher.send_raw_request(method, params, options)
        except Exception as error:
            raise translate(self.server, error) from None

    async def notify(self, method: str) -> None:
        headers = _headers(self.protocol, method, {}) if self.transport == "http" else {}
        await self._dispatcher.notify(method, None, {"headers": headers})

    async def apply_log_level(self) -> None:
        """A modern server reads the level from each request. An old one has to be told."""
        if not self.modern and self.offers("logging"):
            async with asyncio.timeout(self.server.timeout):
                await self.request("logging/setLevel", {"level": self.log_level})

    def _envelope(self, protocol: str) -> JsonObject:
        return {
            f"{META}protocolVersion": protocol,
            f"{META}clientInfo": CLIENT_INFO,
            f"{META}clientCapabilities": {**self.client_capabilities, "extensions": _EXTENSIONS},
            f"{META}logLevel": self.log_level,
        }

    async def _receive(self, task_status: TaskStatus[None]) -> None:
        await self._dispatcher.run(self._asked, _ignore, self._notified, task_status=task_status)
        raise Ended

    async def _asked(self, _: object, method: str, params: Mapping[str, Any] | None) -> JsonObject:
        if method == "ping":
            return {}
        if method not in self.on_request:
            raise MCPError(METHOD_NOT_FOUND, "Method not found", method)
        return await self.on_request[method](dict(params or {}))

    def _notified(self, method: str, params: Mapping[str, Any] | None) -> bool:
        if handler := self.on_notification.get(method):
            handler(dict(params or {}))
        return True

    def _log(self, params: JsonObject) -> None:
        data, logger = params.get("data"), params.get("logger")
        text = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
        level = str(params.get("level", ""))[:12]
        self.logs.write("mcp", f"{logger}: {text}" if logger else text, level)


async def _ignore(*notification: object) -> None:
    """Never called: every notification is taken in order, ahead of the dispatcher's own task."""


def _headers(protocol: str, method: str, params: JsonObject) -> dict[str, str]:
    from mcp.shared import inbound

    # Old servers ignore these, and a slow one that speaks both eras may be greeted as old.
    headers = {inbound.MCP_METHOD_HEADER: method}
    if key := "taskId" if "taskId" in params else inbound.NAME_BEARING_METHODS.get(method):
        headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(params[key])
    if protocol:
        headers[inbound.MCP_PROTOCOL_VERSION_HEADER] = protocol
    return headers
