"""Requests to NCBI's E-utilities, within its rate limits, with retries and plain errors.

The rate is counted per process, while NCBI counts per address or key, so a 429 can still come. That
and other passing faults are tried three times in all. `Retry-After` holds every request, and above
20 seconds calls fail at once. The limits are NCBI's:
https://support.nlm.nih.gov/knowledgebase/article/KA-05317/en-us
"""

import asyncio
import json
import time
from collections.abc import Mapping
from contextlib import aclosing, suppress
from email.utils import parsedate_to_datetime
from functools import cached_property
from urllib.parse import quote_plus, urlencode
from xml.etree.ElementTree import Element, ParseError

import httpx2
from defusedxml.ElementTree import fromstring
from mcp.server.mcpserver.exceptions import ToolError

DEFAULT_URL = "https://eutils.ncbi.nlm.nih.gov/entrez/eutils"
TOOL_NAME = "porthole-pubmed"
RATE_WITHOUT_KEY = 3
RATE_WITH_KEY = 10
# NCBI asks for POST once a query is "several hundred characters" long.
LONGEST_GET = 500
TIMEOUT_SECONDS = 15
ATTEMPTS = 3
FIRST_BACKOFF_SECONDS = 0.5
LONGEST_WAIT_SECONDS = 20
LARGEST_REPLY_MB = 64
ROOT_TAGS = {"esearch": "eSearchResult", "efetch": "PubmedArticleSet"}


class PubMedError(ToolError):
    """A failure whose message is meant for the caller."""


class _TransientError(PubMedError):
    """A failure that may pass by itself."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class EUtilities:
    """One connection pool and one rate limit, shared by every call to the server."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._url = _base_url(environ.get("NCBI_EUTILS_URL", "").strip() or DEFAULT_URL)
        self._key = environ.get("NCBI_API_KEY", "").strip()
        email = environ.get("NCBI_EMAIL", "").strip()
        identity = {"tool": TOOL_NAME, "email": email, "api_key": self._key}
        self._identity = {name: value for name, value in identity.items() if value}
        self._slots = asyncio.Semaphore(RATE_WITH_KEY if self._key else RATE_WITHOUT_KEY)
        self._paused_until = 0.0

    async def request(self, utility: str, **params: str) -> Element:
        """Call `esearch` or `efetch` on PubMed and return the root of its reply."""
        params = {"db": "pubmed", "retmode": "xml", **params}
        for attempt in range(ATTEMPTS):
            if attempt:
                await asyncio.sleep(FIRST_BACKOFF_SECONDS * 2 ** (attempt - 1))
            try:
                return await self._attempt(utility, params)
            except _TransientError as error:
                self._paused_until = max(self._paused_until, time.monotonic() + error.retry_after)
                reason = str(error)
        raise PubMedError(f"{reason} Gave up after {ATTEMPTS} attempts.")

    async def _wait_out_pause(self) -> None:
        while (wait := self._paused_until - time.monotonic()) > 0:
            if wait > LONGEST_WAIT_SECONDS:
                raise PubMedError(f"NCBI asked for a pause. Try again in {wait:.0f} seconds.")
            await asyncio.sleep(wait)

    @cached_property
    def _http(self) -> httpx2.AsyncClient:
        try:
            return httpx2.AsyncClient(timeout=TIMEOUT_SECONDS, headers={"User-Agent": TOOL_NAME})
        except OSError as error:
            raise PubMedError(f"Cannot load the certificates in SSL_CERT_FILE: {error}") from None
        except (ValueError, ImportError, httpx2.InvalidURL):
            # The library's message would repeat the proxy's password.
            raise PubMedError("HTTPS_PROXY, HTTP_PROXY or ALL_PROXY is no HTTP proxy.") from None

    async def _attempt(self, utility: str, params: dict[str, str]) -> Element:
        url, fields = f"{self._url}/{utility}.fcgi", params | self._identity
        if len(urlencode(params)) > LONGEST_GET:
            request = self._http.build_request("POST", url, data=fields)
        else:
            request = self._http.build_request("GET", url, params=fields)
        host = request.url.host
        try:
            response = await self._send(request)
            body = await _read(response)
        except httpx2.ProxyError as error:
            raise PubMedError(f"The proxy refused the connection to {host}: {error}.") from None
        except httpx2.TimeoutException:
            raise _TransientError(f"{host} was silent for {TIMEOUT_SECONDS} seconds.") from None
        except httpx2.RequestError as error:
            cause = self._quote(str(error)) or "the connection was lost"
            if "CERTIFICATE_VERIFY_FAILED" in cause:
                raise PubMedError(
                    f"The certificate of {host} is not trusted: {cause}. "
                    "Behind a proxy, set SSL_CERT_FILE to its certificate."
                ) from None
            raise _TransientError(f"Cannot reach {host}: {cause}.") from None
        if not response.is_success:
            raise self._status_error(response, body)
        return await asyncio.to_thread(self._parse, body, ROOT_TAGS[utility])

    async def _send(self, request: httpx2.Request) -> httpx2.Response:
        await self._slots.acquire()
        try:
            await self._wait_out_pause()
            return await self._http.send(request, stream=True)
        finally:
            # Counting the second from the reply keeps the rate whatever delays the network adds.
            asyncio.get_running_loop().call_later(1, self._slots.release)

    def _status_error(self, response: httpx2.Response, body: bytes) -> PubMedError:
        status = response.status_code
        reason = self._quote(_stated_reason(response, body)) or response.reason_phrase
        message = f"The request to {response.url.host} failed with HTTP {status}: {reason}."
        if response.is_redirect:
            message += " NCBI redirects addresses that it has blocked; redirects are not followed."
        elif status == 429 and not self._key:
            message += f" NCBI_API_KEY raises the limit to {RATE_WITH_KEY} requests a second."
        elif "api key" in reason.lower():
            message += " Check NCBI_API_KEY, or unset it."
        if status in (408, 429) or response.is_server_error:
            return _TransientError(message, _retry_after(response))
        return PubMedError(message)

    def _parse(self, body: bytes, root_tag: str) -> Element:
        root = _xml(body)
        if root is None:
            raise _TransientError("The reply is cut short, or is not XML that is safe to read.")
        # NCBI reports many errors with HTTP 200.
        if (reason := root.findtext("ERROR")) is not None:
            kind = _TransientError if "backend failed" in reason.lower() else PubMedError
            raise kind(f"PubMed reported an error: {self._quote(reason)}.")
        if root.tag != root_tag:
            raise PubMedError("The reply is not from E-utilities. Check NCBI_EUTILS_URL.")
        return root

    def _quote(self, text: str) -> str:
        """Shorten outside text for a message. NCBI's errors can repeat the key."""
        if self._key:
            text = text.replace(self._key, "[key]").replace(quote_plus(self._key), "[key]")
        return " ".join(text.split())[:300].rstrip(".")


def _base_url(text: str) -> str:
    with suppress(httpx2.InvalidURL):
        url = httpx2.URL(text)
        if url.scheme in ("http", "https") and url.host and not url.query:
            return text.rstrip("/")
    raise PubMedError(f"NCBI_EUTILS_URL must be an address such as {DEFAULT_URL}")


async def _read(response: httpx2.Response) -> bytes:
    body = bytearray()
    async with aclosing(response):
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > LARGEST_REPLY_MB * 2**20:
                raise PubMedError(f"The reply is over {LARGEST_REPLY_MB} MB. Lower max_results.")
    return bytes(body)


def _xml(body: bytes) -> Element | None:
    """Parse without fetching the DTD that every reply names, and without expanding entities."""
    try:
        return fromstring(body)
    except (ParseError, ValueError, LookupError):
        return None


def _stated_reason(response: httpx2.Response, body: bytes) -> str:
    """NCBI's front end explains itself in JSON, the utilities in XML, and proxies in text."""
    with suppress(ValueError, KeyError, TypeError):
        return str(json.loads(body)["error"])
    if (root := _xml(body)) is not None:
        return root.findtext("ERROR", "")
    if response.headers.get("Content-Type", "").startswith("text/plain"):
        return body.decode(errors="replace")
    return ""


def _retry_after(response: httpx2.Response) -> float:
    """The pause that a reply asks for, given in seconds or as a date."""
    value = response.headers.get("Retry-After", "")
    with suppress(ValueError):
        return int(value)
    with suppress(ValueError):
        return parsedate_to_datetime(value).timestamp() - time.time()
    # The rate is counted by the second.
    return 1 if response.status_code == 429 else 0
