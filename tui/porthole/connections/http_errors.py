"""What the SDK's HTTP transports raise, as our own errors."""

import os
import re
from urllib.parse import urlsplit

import httpx2
from mcp.client.oauth import OAuthError
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from porthole.config.settings import ServerConfig
from porthole.connections import limits
from porthole.connections.channel import RequestFailed
from porthole.connections.errors import (
    Broken,
    Dropped,
    Ended,
    HttpRefusal,
    NetworkTrouble,
    SessionLost,
)
from porthole.connections.session import Rejected
from porthole.connections.sign_in import explain
from porthole.errors import first_cause


def translate(server: ServerConfig, group: BaseException) -> BaseException:
    error = first_cause(group)
    if isinstance(error, RequestFailed):
        error = error.error
    if isinstance(error, SessionNotFoundError):
        return SessionLost()
    if known := _over_http(server, error):
        return known
    if isinstance(error, ConnectionClosedError):
        return Ended()
    if isinstance(error, MCPError):
        return Rejected(error.message, error.code, error.data)
    return error


def _over_http(server: ServerConfig, error: BaseException) -> BaseException | None:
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
