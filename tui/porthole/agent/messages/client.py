"""The one module that imports the Anthropic SDK. Import it off the event loop."""

import asyncio
from collections.abc import Callable
from typing import Any

import anthropic

from porthole.agent.disclosure import ANTHROPIC_URL, model_host
from porthole.agent.events import Ending
from porthole.agent.messages.reply import ModelError, StaleThinking
from porthole.config.settings import Config
from porthole.models.plain import JsonObject
from porthole.text import one_line

_TOO_LONG = ("prompt is too long", "context window", "context limit", "context size")


class _Client(anthropic.AsyncAnthropic):
    @property
    def default_headers(self) -> dict[str, str | anthropic.Omit]:
        """Without those that the SDK takes from ANTHROPIC_CUSTOM_HEADERS."""
        self._custom_headers = {}
        return super().default_headers


class MessagesClient:
    """Sends ready-made bytes, once: retries are the caller's, as each needs a ledger entry."""

    def __init__(self, config: Config) -> None:
        self._host = model_host(config)
        self._client = _Client(
            api_key=config.api_key.strip(),
            base_url=config.base_url or ANTHROPIC_URL,
            max_retries=0,
            open_telemetry=False,
            # A redirect would take the request to a host that the ledger does not name.
            http_client=anthropic.DefaultAsyncHttpxClient(follow_redirects=False),
        )

    async def stream(self, body: bytes, take: Callable[[JsonObject], None]) -> None:
        started = False
        try:
            events = await self._client.post(
                "/v1/messages",
                cast_to=object,
                content=body,
                stream=True,
                stream_cls=anthropic.AsyncStream[Any],
            )
            started = True
            async with events:
                async for event in events:
                    take(event)
                    # Events that arrived together would otherwise hold the loop until the last.
                    await asyncio.sleep(0)
        except anthropic.APIStatusError as error:
            raise self._explain(error) from None
        except anthropic.APIConnectionError as error:
            cause = one_line(str(error.__cause__ or "")) or "no answer"
            what = "The connection to {} dropped" if started else "{} could not be reached"
            text = f"{what.format(self._host)} ({cause})."
            raise ModelError(text, Ending.UNREACHABLE, retry_after=0) from None
        except (anthropic.AnthropicError, ValueError, KeyError, TypeError):
            text = f"{self._host} answered with something other than a Messages API stream."
            raise ModelError(text, Ending.UNREACHABLE) from None

    async def close(self) -> None:
        await self._client.close()

    def _explain(self, error: anthropic.APIStatusError) -> ModelError:
        # An error in mid-stream has status 200, so its type counts too.
        status, kind = error.status_code, error.type
        said = one_line(str(error.api_message or f"HTTP {status}"), 400)
        if status == 401 or kind == "authentication_error":
            text = f"{self._host} refused the API key. Check ANTHROPIC_API_KEY. It said: {said}"
            return ModelError(text, Ending.UNREACHABLE)
        if status == 413 or (status == 400 and any(words in said for words in _TOO_LONG)):
            return ModelError(said, Ending.CONTEXT_FULL)
        if status == 400 and "signature" in said and "thinking" in said:
            return StaleThinking(f"{self._host} refused the request: {said}", Ending.FAILED)
        if status == 404:
            text = f"{self._host} has no such model or address. It said: {said}"
            return ModelError(text, Ending.UNREACHABLE)
        if status == 429 or kind == "rate_limit_error":
            text = f"The API's rate limit is reached. It said: {said}"
        elif status == 529 or kind == "overloaded_error":
            text = "The API is overloaded."
        elif status in (200, 408, 409) or status >= 500:
            text = f"The API had a fault of its own: {said}"
        else:
            ending = Ending.FAILED if status in (400, 422) else Ending.UNREACHABLE
            return ModelError(f"{self._host} refused the request: {said}", ending)
        headers = error.response.headers
        if headers.get("x-should-retry") == "false":
            return ModelError(text, Ending.UNREACHABLE)
        wait = headers.get("retry-after", "")
        seconds = float(wait) if wait.replace(".", "", 1).isdecimal() else 0
        return ModelError(text, Ending.UNREACHABLE, retry_after=seconds)
