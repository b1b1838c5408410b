"""Send requests to the model: a ledger entry before each attempt, and safe retries."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from porthole.agent.endpoint import Endpoint, model_recipient, usable_endpoint
from porthole.agent.events import Ending
from porthole.agent.local_model import LocalModel
from porthole.agent.messages.content import MOST_PICTURES, Packer, said, text_block
from porthole.agent.messages.context import ContextWindow, TokenCounts
from porthole.agent.messages.reply import ModelError, ModelReply, NotConnected, WrongThinking
from porthole.agent.messages.request import ModelRequest, single_request
from porthole.agent.messages.setup import sees_pictures, thinks_unasked, tool_count, tool_definition
from porthole.calls.live_config import LiveConfig
from porthole.calls.recorder import Recorder
from porthole.connections.heavy_imports import importing
from porthole.errors import UsageError
from porthole.events import Events, Noticed
from porthole.models.calls import Call
from porthole.models.ledger import LedgerEntry
from porthole.models.plain import Json, JsonObject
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
_LOCAL = Recipient("the local model", Verdict.STAYS, title="the model")
_STOP_REASONS = {"end_turn": "endTurn", "max_tokens": "maxTokens", "stop_sequence": "stopSequence"}
# Thinking counts towards the API's limit, and a sampling server's limit is meant for the text.
_THINKING_ROOM = 8_000
_CHARACTERS_PER_TOKEN = 4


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
        place = self.recipient.host or self.recipient.name
        return LedgerEntry("model", place, what + again, "", _OUTCOMES[self.recipient.verdict], by)

    async def send(
        self,
        request: ModelRequest,
        entry: LedgerEntry,
        reply: ModelReply,
        note: Callable[[bytes], Awaitable[None]] | None = None,
        show: Callable[[], Awaitable[None]] | None = None,
    ) -> ModelReply:
        """Fill `reply`, or raise ModelError.

        `note` gets the exact bytes just before they go. `show` is called as the reply grows.
        """
        name, whole = request.setup["model"], request.setup | {"messages": request.messages}
        if self.endpoint.kind == "other" and name not in self.windows:
            self.windows[name] = ContextWindow(self.client.query, name)
            await self.windows[name].look_up()
        window = self.windows.get(name)
        reply.may_have_markup = bool(window)

        async def announce(sent: bytes) -> None:
            entry.content = entry.content or sent.decode()
            await self.recorder.add(entry)
            if note:
                await note(sent)
            if window and window.is_ollama:
                await window.require_fit(whole)

        async def take(event: JsonObject) -> None:
            reply.take(event)
            if show:
                await show()

        try:
            await self.client.stream(request.body(), take, announce)
        except ModelError as error:
            # Ollama may have had all of the request already, from `require_fit`.
            if isinstance(error, NotConnected) and not (window and window.is_ollama):
                await self.recorder.unsent(entry)
            if isinstance(error, WrongThinking) and name not in self.endpoint.refused_thinking:
                self.endpoint.refused_thinking.add(name)
                error.retry_after = 0
            if window and error.ending is Ending.CONTEXT_FULL:
                raise ModelError(f"{window.advice} {error}".strip(), error.ending) from None
            raise
        if not reply.stop_reason:
            text = "The reply broke off before its end."
            raise ModelError(text, Ending.UNREACHABLE, retry_after=0)
        if window:
            if not window.tokens:
                reply.warning = self.counts.judge(entry.conversation, whole, reply.usage)
            elif reply.usage.sent + reply.usage.output >= window.tokens:
                raise ModelError(window.advice, Ending.CONTEXT_FULL)
            reply.remove_markup([tool["name"] for tool in whole.get("tools", ())])
        return reply


class Model:
    """The configured model, for one workspace."""

    def __init__(self, config: LiveConfig, secrets: Secrets, recorder: Recorder) -> None:
        self._config, self._recorder = config, recorder
        self._local, self._counts = LocalModel(secrets), TokenCounts()
        self._refused_thinking: dict[str, set[str]] = {}
        self.close = self._local.stop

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

        async def loaded(socket_path: str | None) -> None:
            async with aclosing(await asyncio.to_thread(make_client, socket_path)) as client:
                await client.loaded()

        socket_path, recipient = None, model_recipient(config)
        if config.agent.command:
            socket_path, recipient = await self._local.ready(config, loaded), _LOCAL
        async with aclosing(await asyncio.to_thread(make_client, socket_path)) as client:
            yield ModelConnection(self._recorder, endpoint, recipient, client, self._counts)

    async def check(
        self, setup: Callable[[str, Endpoint], Awaitable[JsonObject]] | None = None
    ) -> str:
        """Have the model call a made-up tool, then send it the instructions and tools of `setup`.

        Returns what was found. Raises PortholeError if it makes no call, or the tools do not fit.
        """
        settings = self._config.current.agent
        name, most = settings.model, min(_TRIAL_TOKENS, settings.max_tokens)
        async with self.connected() as model:

            async def send(**fields: Json) -> ModelReply:
                request = single_request([said(_TRIAL_QUESTION)], **fields)
                entry = model.entry(f"check of {name}", "you, by check --model")
                return await model.send(request, entry, ModelReply())

            reply = await send(model=name, max_tokens=most, tools=[_TRIAL_TOOL])
            found = f"{reply.model or name} answered at {model.recipient.name}"
            found += f" ({model.recipient.verdict})"
            if not reply.tool_uses():
                text = f"{found}, but made no tool call. It said: {one_line(reply.text, 200)}"
                advice = "Choose a model, and a chat template, that take tools."
                raise ModelError(f"{text}\n{advice}", Ending.FAILED)
            found += ", and made a tool call."
            if not setup:
                return found
            usual = await setup(name, model.endpoint)
            tools = f"The instructions and {counted(tool_count(usual), 'tool')}"
            try:
                reply = await send(**usual | {"max_tokens": 1, "thinking": None})
            except ModelError as error:
                full = error.ending is Ending.CONTEXT_FULL
                what = "do not fit its context" if full else "were not accepted"
                raise ModelError(f"{found} {tools} {what}. {error}".strip(), error.ending) from None
            window = model.windows.get(name)
            room = f" of its {window.tokens:,}" if window and window.tokens else ""
            unsure = " The server does not tell its context size." if window and not room else ""
            return f"{found} {tools} take {reply.usage.sent:,}{room} tokens.{unsure}"

    async def sample(self, call: Call, events: Events) -> JsonObject:
        """Answer a server's sampling request, with the user's model and within the user's limit.

        The API takes no temperature, so none is sent.
        """
        assert call.assessment is not None, "a sampling request passes the gate first"
        params, settings = call.assessment.arguments, self._config.current.agent
        if params.get("tools"):
            raise UsageError("Porthole does not offer sampling with tools.")
        name, wanted = settings.model, params.get("maxTokens")
        limit = wanted if isinstance(wanted, int) and wanted > 0 else settings.max_tokens
        room = _THINKING_ROOM * thinks_unasked(name)

        async def tell(text: str) -> None:
            events.emit(Noticed(text, call.server))

        async with self.connected() as model:
            packer = Packer(MOST_PICTURES * sees_pictures(name, model.endpoint))
            if not (messages := await asyncio.to_thread(packer.messages, params.get("messages"))):
                raise UsageError("The sampling request holds no message.")
            request = single_request(
                messages,
                model=name,
                max_tokens=min(limit + room, settings.max_tokens),
                system=str(params.get("systemPrompt") or "").strip(),
                stop_sequences=[it for it in params.get("stopSequences") or () if str(it).strip()],
            )

            async def attempt(number: int) -> ModelReply:
                entry = model.entry(f"{call.server} › request to {name}", call.allowed_by, number)
                entry.call, entry.conversation = call.id, call.conversation
                entry.flags = model.recorder.origin_flags([call.server])
                entry.pictures = request.pictures
                return await model.send(request, entry, ModelReply())

            reply = await with_retries(attempt, tell)
        overlong = room and reply.usage.output > limit
        text = reply.text[: limit * _CHARACTERS_PER_TOKEN] if overlong else reply.text
        stop_reason = reply.stop_reason if text == reply.text else "max_tokens"
        answer = {"role": "assistant", "content": text_block(text), "model": reply.model or name}
        return answer | {"stopReason": _STOP_REASONS.get(stop_reason, stop_reason)}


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
