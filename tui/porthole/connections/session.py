"""One MCP session. Params and results stay plain, exactly as they came.

The SDK's session is not used: it rejects a whole list for one bad tool, changes results as it
validates them, and takes longer to import than a whole call takes.
"""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping
from contextlib import asynccontextmanager, suppress
from itertools import count

from porthole import __version__
from porthole.config.settings import MODERN_VERSIONS, ServerConfig
from porthole.connections import limits, messages
from porthole.connections.errors import Broken, Dropped, Ended, NetworkTrouble
from porthole.connections.logs import ServerLogs
from porthole.connections.messages import Message, Transport
from porthole.errors import PortholeError, ServerError
from porthole.models.plain import Json, JsonObject

CLIENT_INFO = {"name": "porthole", "title": "Porthole", "version": __version__}
# Starts the protocol's own keys of `_meta`.
META = "io.modelcontextprotocol/"
_REPEATABLE = ("/list", "resources/read", "prompts/get")
_CANCELLED = "notifications/cancelled"


class Rejected(ServerError):
    """A JSON-RPC error, with its data."""

    def __init__(self, message: str, code: int, data: Json = None) -> None:
        # Many servers put the real cause there, under a message such as "Invalid params".
        detail = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
        telling = data and code != messages.URL_ELICITATION_REQUIRED and len(detail) <= 500
        super().__init__(
            f"{message} ({detail})" if telling and detail not in message else message, code
        )
        self.data = data


def completed(result: JsonObject) -> JsonObject:
    """The result, if it is a final one. The protocol makes one of an unknown type invalid."""
    if result.get("resultType") not in ("complete", None):
        kind = json.dumps(result["resultType"])
        message = f"The server's result has the resultType {kind:.60}, which is not valid here."
        raise ServerError(message, messages.INVALID_REQUEST)
    return result


class Session:
    """Stamps each request for its era, and hands the server's own messages to their handlers."""

    def __init__(self, server: ServerConfig, transport: Transport, logs: ServerLogs) -> None:
        self.server, self.logs, self.transport = server, logs, transport.name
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
            "notifications/message": self._log,
            _CANCELLED: self._withdrawn,
        }
        self.on_request: dict[str, Callable[[JsonObject], Awaitable[JsonObject]]] = {}
        self._transport, self._ids, self._tasks = transport, count(1), asyncio.TaskGroup()
        # By id, as text, since some servers quote a number: our open requests, and the server's.
        self._replies: dict[str, asyncio.Future[Message]] = {}
        self._answering: dict[str, asyncio.Task[None]] = {}
        self._has_ended = False

    @property
    def modern(self) -> bool:
        return self.protocol in MODERN_VERSIONS

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Receive messages during the block, which only an error or the server's end can leave."""
        async with self._tasks:
            self.spawn(self._receive())
            yield

    def spawn(self, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        """Run something for as long as the session lasts. If it raises, the session fails."""
        return self._tasks.create_task(work)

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
        protocol = self.protocol if protocol is None else protocol
        if protocol in MODERN_VERSIONS:
            params = {**params, "_meta": {**params.get("_meta", {}), **self._envelope(protocol)}}
        sent = {**self._headers(protocol, method, params), **(headers or {})}
        try:
            return await self._send(id or next(self._ids), method, params, sent)
        except Dropped:
            # The newer era cannot resume a stream, and says to ask again. A tool might run twice.
            if self.modern and method.endswith(_REPEATABLE):
                with suppress(NetworkTrouble):
                    return await self._send(next(self._ids), method, params, sent)
            raise

    async def _send(
        self, id: int | str, method: str, params: JsonObject, headers: dict[str, str]
    ) -> JsonObject:
        waiting = self._replies[str(id)] = asyncio.Future[Message]()
        try:
            await self._write(headers, id=id, method=method, params=params or None)
            reply = await waiting
        except asyncio.CancelledError:
            # A greeting may not be cancelled.
            if method not in ("initialize", "server/discover") and not self._has_ended:
                await self._write({}, method=_CANCELLED, params={"requestId": id})
            raise
        finally:
            del self._replies[str(id)]
        if reply.failure:
            raise reply.failure
        if error := reply.fields.get("error"):
            raise Rejected(error["message"], error["code"], error.get("data"))
        return dict(reply.fields["result"])

    async def _write(self, headers: dict[str, str], **members: Json) -> None:
        if self._has_ended:
            raise Ended
        fields = {"jsonrpc": "2.0"} | {key: it for key, it in members.items() if it is not None}
        text = json.dumps(fields, separators=(",", ":"))
        self.logs.record(fields, len(text), outgoing=True)
        await self._transport.send(fields, text, headers)

    async def notify(self, method: str) -> None:
        await self._write(self._headers(self.protocol, method, {}), method=method)

    async def set_log_level(self, level: str) -> None:
        """A modern server reads the level from each request. An old one has to be told."""
        self.log_level = level
        if not self.modern and self.offers("logging"):
            try:
                async with asyncio.timeout(self.server.timeout):
                    await self.request("logging/setLevel", {"level": level})
            except (PortholeError, Broken, TimeoutError) as error:
                self.logs.note(f"The log level was not set: {error}", "warning")

    def _envelope(self, protocol: str) -> JsonObject:
        extensions = {f"{META}tasks": {}, **self.client_capabilities.get("extensions", {})}
        return {
            f"{META}protocolVersion": protocol,
            f"{META}clientInfo": CLIENT_INFO,
            f"{META}clientCapabilities": {**self.client_capabilities, "extensions": extensions},
            f"{META}logLevel": self.log_level,
        }

    async def _receive(self) -> None:
        unasked = limits.Allowance(limits.NOTIFICATION_BURST, limits.NOTIFICATIONS_PER_SECOND)
        try:
            async for message in self._transport.incoming:
                if "method" in message.fields and not unasked.take():
                    raise Broken(limits.TOO_MANY)
                self._take(message)
                # A large result must not stay in memory until the next message comes.
                del message
        finally:
            self._has_ended = True
            for waiting in self._replies.values():
                if not waiting.done():
                    waiting.set_result(Message({}, failure=Ended()))
        raise Ended

    def _take(self, message: Message) -> None:
        id, method, params = (message.fields.get(key) for key in ("id", "method", "params"))
        if message.size:
            self.logs.record(message.fields, message.size, outgoing=False)
        if method is None:
            if (waiting := self._replies.get(str(id))) and not waiting.done():
                waiting.set_result(message)
        elif id is not None:
            answering = self._answer(id, str(method), params or {})
            task = self._tasks.create_task(answering, context=message.context)
            self._answering[str(id)] = task
            task.add_done_callback(lambda _: self._answering.pop(str(id), None))
        elif handler := self.on_notification.get(str(method)):
            # An odd notification costs only itself.
            with suppress(Exception):
                handler(params or {})

    async def _answer(self, id: int | str, method: str, params: JsonObject) -> None:
        try:
            if method != "ping" and method not in self.on_request:
                raise ServerError("Method not found", messages.METHOD_NOT_FOUND)
            reply = {"result": {} if method == "ping" else await self.on_request[method](params)}
        except ServerError as error:
            reply = {"error": {"code": error.code, "message": str(error)}}
        except Exception:
            reply = {"error": {"code": messages.INTERNAL_ERROR, "message": "Internal error"}}
        with suppress(Ended):
            await self._write({}, id=id, **reply)

    def _withdrawn(self, params: JsonObject) -> None:
        if task := self._answering.get(str(params.get("requestId"))):
            task.cancel()

    def _log(self, params: JsonObject) -> None:
        data, logger = params.get("data"), params.get("logger")
        # FastMCP wraps each message so.
        if isinstance(data, dict) and data == {"msg": data.get("msg"), "extra": None}:
            data = data["msg"]
        text = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
        level = str(params.get("level", ""))[:12]
        self.logs.write("mcp", f"{logger}: {text}" if logger else text, level)

    def _headers(self, protocol: str, method: str, params: JsonObject) -> dict[str, str]:
        if self.transport != "http":
            return {}
        from mcp.shared import inbound

        # Old servers ignore these, and a slow one that speaks both eras may be greeted as old.
        headers = {inbound.MCP_METHOD_HEADER: method}
        if key := "taskId" if "taskId" in params else inbound.NAME_BEARING_METHODS.get(method):
            headers[inbound.MCP_NAME_HEADER] = inbound.encode_header_value(params[key])
        if protocol:
            headers[inbound.MCP_PROTOCOL_VERSION_HEADER] = protocol
        return headers
