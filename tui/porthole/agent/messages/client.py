"""The one module that imports the Anthropic SDK. Import it off the event loop."""

import asyncio
import json
import re
from collections.abc import Awaitable, Callable, Mapping
from importlib.util import find_spec
from typing import Any

import anthropic
import httpx2

from porthole.agent.endpoint import Endpoint
from porthole.agent.events import Ending
from porthole.agent.messages.content import encode
from porthole.agent.messages.context import TOO_LONG
from porthole.agent.messages.reply import ModelError, NotConnected, StaleThinking, WrongThinking
from porthole.agent.messages.request import with_cache_mark
from porthole.config.entries import is_loopback
from porthole.config.network import certificate_problem, client_options
from porthole.errors import PortholeError, UsageError
from porthole.models.plain import Json, JsonObject
from porthole.text import one_line

# Every model of a cloud takes that cloud's own version. The SDK's is only for Claude 4.7 and later.
_CLOUD_VERSIONS = {"bedrock": "bedrock-2023-05-31", "vertex": "vertex-2023-10-16"}
_QUERY_SECONDS = 5
_LOADING_POLL = 0.1

Announce = Callable[[bytes], Awaitable[None]]
_Sdk = anthropic.AsyncAnthropic | anthropic.AsyncAnthropicBedrock | anthropic.AsyncAnthropicVertex


class MessagesClient:
    """Sends one request at a time, once: retries are the caller's, as each needs a ledger entry."""

    def __init__(
        self, endpoint: Endpoint, variables: Mapping[str, str], socket_path: str | None = None
    ) -> None:
        self._endpoint = endpoint
        self._announce: Announce | None = None
        self._http = _http_client(endpoint, variables, socket_path)
        self._http.event_hooks = {"request": [self._before_sending]}
        self._sdk = _sdk_client(endpoint, variables, self._http)
        # Drops what the SDK took from ANTHROPIC_CUSTOM_HEADERS, which has no public switch.
        self._sdk._custom_headers = {}
        self._headers: dict[str, str | anthropic.Omit] = {}
        if endpoint.kind == "anthropic" and (workspace := variables.get("ANTHROPIC_WORKSPACE_ID")):
            self._headers["anthropic-workspace-id"] = workspace.strip()
        if endpoint.kind == "other":
            # Gateways differ in which header they read the key from.
            key = endpoint.key
            self._headers |= {"x-api-key": key} if key else {"Authorization": anthropic.Omit()}

    async def stream(
        self, body: bytes, take: Callable[[JsonObject], Awaitable[None]], announce: Announce
    ) -> None:
        """`announce` gets the bytes that are about to go, and can stop them by raising."""
        host, started, self._announce = self._endpoint.host, False, announce
        # These two clients rewrite the body, so they need it as data.
        version = _CLOUD_VERSIONS.get(self._endpoint.kind)
        data = version and with_cache_mark(json.loads(body)) | {"anthropic_version": version}
        try:
            events = await self._sdk.post(
                "/v1/messages",
                cast_to=object,
                body=data,
                content=None if data else body,
                options={"headers": self._headers},
                stream=True,
                stream_cls=anthropic.AsyncStream[Any],
            )
            started = True
            async with events:
                async for event in events:
                    await take(event)
                    # Events that arrived together would otherwise hold the loop until the last.
                    await asyncio.sleep(0)
        except anthropic.APIStatusError as error:
            raise self._explain(error) from None
        except anthropic.APIConnectionError as error:
            cause = error.__cause__
            if isinstance(cause, PortholeError):
                raise cause from None
            unreached = f"{host} could not be reached"
            if problem := certificate_problem(cause):
                raise NotConnected(f"{unreached}: {problem}.", Ending.UNREACHABLE) from None
            what = f"The connection to {host} dropped" if started else unreached
            text = f"{what} ({one_line(str(cause or '')) or 'no answer'})."
            unsent = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError)
            kind = NotConnected if isinstance(cause, unsent) else ModelError
            raise kind(text, Ending.UNREACHABLE, retry_after=0) from None
        except PortholeError:
            raise
        except Exception as error:
            # The cloud libraries sign in first, and each has errors of its own.
            text = f"No request to {host} could be made: {one_line(str(error), 400)}"
            if self._announce is None:
                text = f"{host} answered with something other than a Messages API stream."
            raise ModelError(text, Ending.UNREACHABLE) from None

    async def loaded(self) -> None:
        """Wait while a local server that already listens answers 503, as llama.cpp does."""
        health = f"{self._endpoint.url.rstrip('/')}/health"
        try:
            while (await self._http.get(health)).status_code == 503:
                await asyncio.sleep(_LOADING_POLL)
        except httpx2.HTTPError as error:
            raise ConnectionError(str(error)) from None

    async def query(self, path: str, body: JsonObject | None) -> Json:
        """What the server says at a path beside the Messages API, or None."""
        key, headers = self._endpoint.key, {"Content-Type": "application/json"}
        try:
            response = await self._http.request(
                "POST" if body else "GET",
                self._endpoint.url.rstrip("/") + path,
                content=encode(body) if body else None,
                headers=headers | {"Authorization": f"Bearer {key}"} if key else headers,
                timeout=self._sdk.timeout if body else _QUERY_SECONDS,
                extensions={"query": True},
            )
            return response.json()
        except (httpx2.HTTPError, ValueError):
            return None

    async def aclose(self) -> None:
        await self._sdk.close()

    async def _before_sending(self, request: httpx2.Request) -> None:
        if request.method == "POST" and "query" not in request.extensions:
            announce, self._announce = self._announce, None
            assert announce, "each request is announced once"
            await announce(await request.aread())

    def _explain(self, error: anthropic.APIStatusError) -> ModelError:
        # An error in mid-stream has status 200, so its type counts too.
        host, status, kind = self._endpoint.host, error.status_code, error.type
        body = error.body if isinstance(error.body, dict) else {"message": error.body}
        said = one_line(str(error.api_message or body.get("message") or f"HTTP {status}"), 400)
        said = f"HTTP {status}, with a web page" if said.startswith("<") else said
        refused, text = f"{host} refused the request: {said}", ""
        spent = "spend_limit" in (error.error_code or "") or "API usage limits" in said
        if "anthropic-workspace-id" in said:
            text = f"{host} wants to know the workspace. Check ANTHROPIC_WORKSPACE_ID."
        elif status == 401 or kind == "authentication_error":
            text = f"{host} refused the API key. Check {self._endpoint.key_source}."
        elif spent or kind == "billing_error":
            text = f"A spending limit is reached, or {host} cannot bill the account."
        elif status == 404:
            text = f"{host} has no such model or address."
        if text:
            return ModelError(f"{text} It said: {said}", Ending.UNREACHABLE)
        if status == 413 or (status == 400 and re.search(TOO_LONG, said)):
            advice = "The server keeps room for max_tokens under [agent]: a lower one may fit."
            return ModelError(advice * ("max_tokens" in said), Ending.CONTEXT_FULL)
        if status == 400 and "thinking" in said and "signature" in said:
            return StaleThinking(refused, Ending.FAILED)
        if status == 400 and "thinking" in said and "adaptive" in said:
            return WrongThinking(refused, Ending.FAILED)
        if status == 429 or kind == "rate_limit_error":
            text = f"The API's rate limit is reached. It said: {said}"
        elif status == 529 or kind == "overloaded_error":
            text = "The API is overloaded."
        elif status in (200, 408, 409) or status >= 500:
            text = f"The API had a fault of its own: {said}"
        else:
            ending = Ending.FAILED if status in (400, 422) else Ending.UNREACHABLE
            return ModelError(refused, ending)
        headers = error.response.headers
        if headers.get("x-should-retry") == "false":
            return ModelError(text, Ending.UNREACHABLE)
        wait = headers.get("retry-after", "")
        seconds = float(wait) if wait.replace(".", "", 1).isdecimal() else 0
        return ModelError(text, Ending.UNREACHABLE, retry_after=seconds)


def _http_client(
    endpoint: Endpoint, variables: Mapping[str, str], socket_path: str | None
) -> httpx2.AsyncClient:
    """A client that follows no redirect, since the ledger would not name its host."""
    options = client_options(variables, endpoint.url)
    if socket_path or is_loopback(endpoint.url):
        transport = httpx2.AsyncHTTPTransport(uds=socket_path, **options)
        # Without a GPU, reading a long request can take any time.
        return httpx2.AsyncClient(transport=transport, timeout=httpx2.Timeout(None, connect=5))
    return anthropic.DefaultAsyncHttpxClient(follow_redirects=False, **options)


def _sdk_client(endpoint: Endpoint, variables: Mapping[str, str], http: httpx2.AsyncClient) -> _Sdk:
    """The SDK's client for the endpoint. With no key, a cloud uses its own way of signing in."""
    shared: dict[str, Any] = {"base_url": endpoint.url, "http_client": http}
    shared |= {"max_retries": 0, "open_telemetry": False}
    key = endpoint.key or None
    match endpoint.kind:
        case "bedrock":
            _require("boto3", "bedrock")
            signing = {} if key else variables
            return anthropic.AsyncAnthropicBedrock(
                api_key=key,
                aws_region=endpoint.region,
                aws_access_key=signing.get("AWS_ACCESS_KEY_ID"),
                aws_secret_key=signing.get("AWS_SECRET_ACCESS_KEY"),
                aws_session_token=signing.get("AWS_SESSION_TOKEN"),
                aws_profile=signing.get("AWS_PROFILE"),
                **shared,
            )
        case "vertex":
            if not key:
                _require("google.auth", "vertex")
            return anthropic.AsyncAnthropicVertex(
                access_token=key, region=endpoint.region, project_id=endpoint.project, **shared
            )
        case "foundry":
            return anthropic.AsyncAnthropicFoundry(api_key=key, **shared)
    # Given no key at all, the SDK would look for Anthropic's.
    return anthropic.AsyncAnthropic(api_key=key or "none", **shared)


def _require(module: str, extra: str) -> None:
    if not (find_spec(module.partition(".")[0]) and find_spec(module)):
        raise UsageError(
            f'provider = "{extra}" needs an extra. In Porthole\'s folder: pip install ".[{extra}]"'
        )
