"""Send requests to the model: a ledger entry before each attempt, and safe retries."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from porthole.agent.endpoint import Endpoint, model_recipient, usable_endpoint
from porthole.agent.events import Ending
from porthole.agent.local_model import LocalModel
from porthole.agent.messages.content import encode, said
from porthole.agent.messages.context import ContextWindow, TokenCounts
from porthole.agent.messages.reply import ModelError, ModelReply, NotConnected, WrongThinking
from porthole.agent.messages.request import single_request
from porthole.agent.messages.setup import tool_count, tool_definition
from porthole.calls.live_config import LiveConfig
from porthole.calls.recorder import Recorder
from porthole.config.settings import AgentSettings
from porthole.connections.sdk import importing
from porthole.models.ledger import LedgerEntry
from porthole.models.plain import JsonObject
from porthole.models.verdicts import Recipient, Verdict
from porthole.secrets import Secrets
from porthole.text import counted, one_line

if TYPE_CHECKING:
    from porthole.agent.messages.client import MessagesClient

ATTEMPTS = 3
FIRST_WAIT = 0.5
LONGEST_WAIT = 60
_OUTCOMES = {Verdict.LEAVES: "left", Verdict.MAY_LEAVE: "may-leave", Verdict.STAYS: "local"}
_TRIAL_QUESTION = "What is the weather in Paris? Use the tool."
_TRIAL_TOOL = tool_definition(
    "get_weather",
    "Get the weather in a city.",
    {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
)
# Enough for a model that thinks before it calls.
_TRIAL_TOKENS = 2000


@dataclass
class ModelConnection:
    """An open connection to the model."""

    recorder: Recorder
    endpoint: Endpoint
    recipient: Recipient
    client: "MessagesClient"
    counts: TokenCounts
    windows: dict[str, ContextWindow] = field(default_factory=dict)

    def entry(self, what: str, by: str, attempt: int = 1) -> LedgerEntry:
        """A request's ledger entry. Left without content, it gets the bytes that are sent."""
        again = f" (attempt {attempt})" if attempt > 1 else ""
        destination, outcome = (
            self.recipient.host or self.recipient.name,
            _OUTCOMES[self.recipient.verdict],
        )
        return LedgerEntry("model", destination, what + again, "", outcome, by)

    async def request(
        self,
        body: bytes,
        reply: ModelReply,
        entry: LedgerEntry,
        note: Callable[[bytes], Awaitable[None]] | None = None,
    ) -> None:
        """Fill `reply`, or raise ModelError. `note` gets the exact bytes just before they go."""
        request = json.loads(body) if self.endpoint.kind == "other" else {}
        window = await self.window(request["model"]) if request else None
        reply.may_have_markup = bool(window)

        async def announce(sent: bytes) -> None:
            entry.content = entry.content or sent.decode()
            await self.recorder.add(entry)
            if note:
                await note(sent)
            if window and window.is_ollama:
                await window.require_fit(request)

        try:
            await self.client.stream(body, reply.take, announce)
        except NotConnected:
            if not (window and window.is_ollama):
                await self.recorder.unsent(entry)
            raise
        except WrongThinking as error:
            if (name := json.loads(body)["model"]) not in self.endpoint.refused_thinking:
                self.endpoint.refused_thinking.add(name)
                error.retry_after = 0
            raise
        except ModelError as error:
            if window and error.ending is Ending.CONTEXT_FULL:
                raise ModelError(f"{window.advice} {error}".strip(), error.ending) from None
            raise
        if not reply.stop_reason:
            text = "The reply broke off before its end."
            raise ModelError(text, Ending.UNREACHABLE, retry_after=0)
        if window:
            if not window.tokens:
                reply.warning = self.counts.judge(entry.conversation, request, reply.usage)
            elif reply.usage.sent + reply.usage.output >= window.tokens:
                raise ModelError(window.advice, Ending.CONTEXT_FULL)
            reply.remove_markup([tool["name"] for tool in request.get("tools", ())])

    async def window(self, model: str) -> ContextWindow:
        if model not in self.windows:
            self.windows[model] = ContextWindow(self.client.query, model)
            await self.windows[model].look_up()
        return self.windows[model]


class Model:
    """The configured model, for one workspace."""

    def __init__(self, config: LiveConfig, secrets: Secrets, recorder: Recorder) -> None:
        self._config, self._secrets, self._recorder = config, secrets, recorder
        self._local, self._counts = LocalModel(), TokenCounts()
        self._refused_thinking: dict[str, set[str]] = {}

    @property
    def settings(self) -> AgentSettings:
        return self._config.current.agent

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[ModelConnection]:
        """Starts a local model if it is not running. Raises PortholeError if nothing could go."""
        config = self._config.current
        endpoint = usable_endpoint(config)
        refused = self._refused_thinking.setdefault(endpoint.url, set())
        endpoint = replace(endpoint, refused_thinking=refused)

        def make_client(socket_path: str | None) -> "MessagesClient":
            with importing():
                from porthole.agent.messages.client import MessagesClient

            return MessagesClient(endpoint, config.variables, socket_path)

        if local := self._local if config.agent.command else None:
            await local.ready(config, self._secrets, make_client)
        client = await asyncio.to_thread(make_client, local.socket_path if local else None)
        try:
            recipient = local.recipient if local else model_recipient(config)
            yield ModelConnection(self._recorder, endpoint, recipient, client, self._counts)
        finally:
            await client.close()

    async def check(
        self, setup: Callable[[str, Endpoint], Awaitable[JsonObject]] | None = None
    ) -> str:
        """Have the model call a made-up tool, then read `setup`: all of a request but messages.

        Says what was found. Raises PortholeError if it makes no call, or the tools do not fit.
        """
        name, most = self.settings.model, min(_TRIAL_TOKENS, self.settings.max_tokens)
        async with self.connected() as model:

            async def send(body: bytes) -> ModelReply:
                entry = model.entry(f"check of {name}", "you, by check --model")
                await model.request(body, reply := ModelReply(), entry)
                return reply

            question = [said(_TRIAL_QUESTION)]
            reply = await send(single_request(name, most, question, tools=[_TRIAL_TOOL]))
            found = f"{reply.model or name} answered at {model.recipient.name}"
            found += f" ({model.recipient.verdict})"
            if not reply.tool_uses():
                text = f"{found}, but made no tool call. It said: {one_line(reply.text, 200)}"
                advice = "Choose a model, and a chat template, that take tools."
                raise ModelError(f"{text}\n{advice}", Ending.FAILED)
            found += ", and made a tool call."
            if not setup:
                return found
            request = await setup(name, model.endpoint)
            request.pop("thinking", None)
            tools = f"The instructions and {counted(tool_count(request), 'tool')}"
            try:
                reply = await send(encode(request | {"max_tokens": 1, "messages": question}))
            except ModelError as error:
                full = error.ending is Ending.CONTEXT_FULL
                what = "do not fit its context" if full else "were not accepted"
                raise ModelError(f"{found} {tools} {what}. {error}".strip(), error.ending) from None
            window = model.windows.get(name)
            room = f" of its {window.tokens:,}" if window and window.tokens else ""
            unsure = " The server does not tell its context size." if window and not room else ""
            return f"{found} {tools} take {reply.usage.sent:,}{room} tokens.{unsure}"

    async def close(self) -> None:
        await self._local.stop()


async def with_retries(
    attempt: Callable[[int], Awaitable[ModelReply]], tell: Callable[[str], Awaitable[None]]
) -> ModelReply:
    """Try again after a passing fault. No tool runs until a reply is whole, so none repeats."""
    number = 1
    while True:
        try:
            return await attempt(number)
        except ModelError as error:
            if error.retry_after is None:
                raise
            if error.retry_after > LONGEST_WAIT:
                text = f"{error} Try again in {error.retry_after:,.0f} s."
                raise ModelError(text, error.ending) from None
            if number == ATTEMPTS:
                raise ModelError(f"{error} It was tried {ATTEMPTS} times.", error.ending) from None
            wait = error.retry_after or FIRST_WAIT * 4 ** (number - 1)
            await tell(f"{error} Trying again in {wait:g} s.")
        await asyncio.sleep(wait)
        number += 1
