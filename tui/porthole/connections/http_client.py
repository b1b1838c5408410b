"""An HTTP client that keeps to one origin and to the limits, and explains its failures."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from urllib.parse import urlsplit

import httpx2

from porthole.config.network import certificate_problem, client_options
from porthole.config.settings import ServerConfig
from porthole.connections import limits
from porthole.connections.errors import Broken, Dropped, NetworkTrouble
from porthole.connections.http_log import HttpLog
from porthole.connections.logs import ServerLogs
from porthole.errors import UsageError, first_cause

EVENTS, JSON = "text/event-stream", "application/json"
_CONNECT_SECONDS = 15
_ERROR_BYTES = 1 << 20
# Idle connections are closed before the five seconds after which many servers close them.
_POOL = httpx2.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=4)


class Routes(httpx2.AsyncBaseTransport):
    """Reaches each origin as the user's proxy and certificate variables say."""

    def __init__(
        self, variables: Mapping[str, str], direct: bool = False, socket_path: str | None = None
    ) -> None:
        """`socket_path` is a Unix socket that leads to the port of a confined server."""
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


def server_client(
    server: ServerConfig, routes: Routes, auth: httpx2.Auth | None, logs: ServerLogs
) -> httpx2.AsyncClient:
    log = HttpLog(logs, "http", server.headers)

    async def limit(response: httpx2.Response) -> None:
        # A stream lasts as long as it likes, and the limit is on each of its events.
        if not (response.is_success and has_type(response, EVENTS)):
            _limit(response, limits.MESSAGE_BYTES if response.is_success else _ERROR_BYTES)

    return httpx2.AsyncClient(
        auth=auth,
        headers=_checked_headers(server),
        # Each call times silence, since it knows of progress and of waiting for a person.
        timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
        transport=routes,
        event_hooks={"request": [log.request], "response": [limit, log.response]},
    )


def sign_in_client(log: HttpLog, variables: Mapping[str, str]) -> httpx2.AsyncClient:
    async def limit(response: httpx2.Response) -> None:
        _limit(response, _ERROR_BYTES)

    return httpx2.AsyncClient(
        transport=Routes(variables),
        event_hooks={"request": [log.request], "response": [limit, log.response]},
    )


def check_url(server: ServerConfig) -> None:
    with suppress(ValueError):
        url = urlsplit(server.url)
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return
    raise UsageError(f"The `url` of {server.name} is not a valid http or https address.")


def has_type(response: httpx2.Response, kind: str) -> bool:
    return bool(response.headers.get("content-type", "").lower().startswith(kind))


@asynccontextmanager
async def exchange(
    client: httpx2.AsyncClient, request: httpx2.Request
) -> AsyncIterator[httpx2.Response]:
    """The response, with its body still to be read. Network errors become our own."""
    try:
        for redirects_left in range(client.max_redirects, -1, -1):
            async with aclosing(await client.send(request, stream=True)) as response:
                if not (following := response.next_request):
                    yield response
                    return
            if not (redirects_left and _may_follow(request, following)):
                place = following.url.copy_with(userinfo=b"", query=None, fragment=None)
                raise Broken(
                    f"redirects to {place}, which is not followed. If it is right, use that URL"
                )
            request = following
    except httpx2.SSEError:
        raise Broken(limits.TOO_LARGE) from None
    except httpx2.RequestError as error:
        problem, host = certificate_problem(error), request.url.netloc.decode()
        unreached = httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError
        if problem or isinstance(error, unreached):
            cause = problem or _root_cause(error)
            raise NetworkTrouble(f"cannot be reached at {host}: {cause}") from None
        raise Dropped(f"dropped the connection: {_root_cause(error)}") from None


def _may_follow(request: httpx2.Request, following: httpx2.Request) -> bool:
    """Headers, tokens and arguments are meant for one origin, or for its upgrade to HTTPS."""
    old, new = request.url, following.url
    is_upgrade = new.scheme == "https" and old.port is None
    return (
        following.method == request.method
        and new.userinfo in (b"", old.userinfo)
        and (new.host, new.port) == (old.host, old.port)
        and (new.scheme == old.scheme or is_upgrade)
    )


def _limit(response: httpx2.Response, most: int) -> None:
    """Count the body after any decompression. Every way of reading goes through `aiter_bytes`."""
    chunks = response.aiter_bytes

    async def counted() -> AsyncIterator[bytes]:
        size = 0
        async for chunk in chunks():
            if (size := size + len(chunk)) > most:
                raise Broken(limits.TOO_LARGE)
            yield chunk

    vars(response)["aiter_bytes"] = counted


def _checked_headers(server: ServerConfig) -> dict[str, str]:
    headers = {name: value.strip() for name, value in server.headers.items()}
    for name, value in headers.items():
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+:[\t -~]*", f"{name}:{value}", re.ASCII):
            raise UsageError(
                f'The header "{name}" of {server.name} holds a character that HTTP does not allow, '
                "such as a line break or a letter outside ASCII."
            )
    return headers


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
