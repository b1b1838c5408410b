"""Put the heads of HTTP requests and responses, and each step of a sign-in, in the wire log."""

import json
import re
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Literal
from urllib.parse import parse_qsl, urlsplit

import httpx2

from porthole.connections.logs import ServerLogs
from porthole.models.plain import Json, JsonObject

_HIDDEN = "[secret]"
_SECRET_HEADER = re.compile(r"authorization|cookie|key|token|secret|password")
_SECRET_FIELD = re.compile(r"code|code_verifier|.*(token|secret|assertion|password|key)")
_SENT = "porthole.sent"
_numbers = count(1)


class HttpLog:
    """Its two methods are an HTTP client's event hooks."""

    def __init__(
        self, logs: ServerLogs, kind: Literal["http", "sign-in"], own_headers: Iterable[str] = ()
    ) -> None:
        """`own_headers` names those of the server's entry. Their values are never shown."""
        self._add, self._kind = partial(logs.add, kind), kind
        self._own_headers = {name.lower() for name in own_headers}

    async def request(self, request: httpx2.Request) -> None:
        url, id = request.url, f"{self._kind}-{next(_numbers)}"
        shown: JsonObject = {"headers": self._headers(request.headers)}
        if self._kind == "http":
            title = line = f"{request.method} {url.path}"
        else:
            line = f"{request.method} {url.scheme}://{url.netloc.decode()}{url.path}"
            title = f"{_step(request)}: {line}"
            shown |= _body(request.content, is_form=_step(request) == "token")
        request.extensions[_SENT] = id, title, time.time()
        self._add(title, id, {"line": line, **shown}, outgoing=True)

    async def response(self, response: httpx2.Response) -> None:
        id, title, sent = response.request.extensions[_SENT]
        status = f"{response.status_code} {response.reason_phrase}".strip()
        line = f"{response.http_version} {status}"
        shown = {"line": line, "headers": self._headers(response.headers)}
        if self._kind == "sign-in":
            shown |= _body(await response.aread(), is_form=False)
        self._add(f"{status} · {title}", id, shown, outgoing=False, seconds=time.time() - sent)

    def visit(self, step: str, url: str, *, outgoing: bool) -> None:
        """Record a step that the browser takes."""
        line = f"GET {url.partition('?')[0]}"
        shown = {"line": line, "query": _without_secrets(dict(parse_qsl(urlsplit(url).query)))}
        self._add(f"{step}: {line}", f"{self._kind}-{next(_numbers)}", shown, outgoing=outgoing)

    def _headers(self, headers: Mapping[str, str]) -> dict[str, str]:
        shown = dict(headers)
        for name, value in shown.items():
            if name in self._own_headers or _SECRET_HEADER.search(name):
                scheme = re.match(r"(?i)(Bearer|Basic|DPoP) ", value)
                shown[name] = f"{scheme[0] if scheme else ''}{_HIDDEN}"
        return shown


def _step(request: httpx2.Request) -> str:
    if request.method == "GET":
        is_resource = "oauth-authorization" not in request.url.path
        return "resource" if is_resource and "openid" not in request.url.path else "discovery"
    if "json" not in request.headers.get("content-type", ""):
        return "token"
    return "challenge" if b'"jsonrpc"' in request.content else "registration"


def _body(content: bytes, *, is_form: bool) -> JsonObject:
    """A body is shown only if it has fields, since nothing else says where its secrets are."""
    with suppress(ValueError, RecursionError):
        fields = dict(parse_qsl(content.decode())) if is_form else json.loads(content)
        if isinstance(fields, dict):
            return {"body": _without_secrets(fields)}
    return {}


def _without_secrets(value: Json) -> Json:
    if isinstance(value, list):
        return [_without_secrets(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: _HIDDEN if _SECRET_FIELD.fullmatch(key) else _without_secrets(item)
        for key, item in value.items()
    }
