"""Answer a server's approved sampling request with the model."""

import asyncio

from porthole.agent.messages.content import Packer, text_block
from porthole.agent.messages.reply import ModelReply
from porthole.agent.messages.request import MOST_PICTURES, count_pictures, single_request
from porthole.agent.messages.setup import sees_pictures, thinks_unasked
from porthole.agent.model import Model, with_retries
from porthole.errors import UsageError
from porthole.events import Events, Noticed
from porthole.models.calls import Call
from porthole.models.plain import JsonObject

_STOP_REASONS = {"end_turn": "endTurn", "max_tokens": "maxTokens", "stop_sequence": "stopSequence"}
# Thinking counts towards the API's limit, and the server's limit is meant for the text.
_THINKING_ROOM = 8_000
_CHARACTERS_PER_TOKEN = 4


async def sample(configured: Model, events: Events, call: Call) -> JsonObject:
    """The user's model and token limit apply. The API takes no temperature, so none is sent."""
    assert call.assessment is not None, "a sampling request passes the gate first"
    params, settings = call.assessment.arguments, configured.settings
    wanted = params.get("maxTokens")
    limit = wanted if isinstance(wanted, int) and wanted > 0 else settings.max_tokens
    room = _THINKING_ROOM * thinks_unasked(settings.model)

    async def tell(text: str) -> None:
        events.emit(Noticed(text, call.server))

    async with configured.connected() as model:
        pictures = MOST_PICTURES * sees_pictures(settings.model, model.endpoint)
        messages = await asyncio.to_thread(_messages, params, pictures)
        stops = [stop for stop in params.get("stopSequences") or () if str(stop).strip()]
        system = str(params.get("systemPrompt") or "").strip()
        tokens = min(limit + room, settings.max_tokens)
        body = single_request(settings.model, tokens, messages, system, stops)

        async def attempt(number: int) -> ModelReply:
            entry = model.entry(
                f"{call.server} › request to {settings.model}", call.allowed_by, number
            )
            entry.call, entry.conversation = call.id, call.conversation
            entry.flags = model.recorder.origin_flags([call.server])
            entry.pictures = sum(count_pictures(each["content"]) for each in messages)
            await model.request(body, reply := ModelReply(), entry)
            return reply

        reply = await with_retries(attempt, tell)
    overlong = room and reply.usage.output > limit
    text = reply.text[: limit * _CHARACTERS_PER_TOKEN] if overlong else reply.text
    stop_reason = reply.stop_reason if text == reply.text else "max_tokens"
    return {
        "role": "assistant",
        "content": text_block(text),
        "model": reply.model or settings.model,
        "stopReason": _STOP_REASONS.get(stop_reason, stop_reason),
    }


def _messages(params: JsonObject, pictures: int) -> list[JsonObject]:
    if params.get("tools"):
        raise UsageError("Porthole does not offer sampling with tools.")
    if not (messages := Packer(pictures).messages(params.get("messages"))):
        raise UsageError("The sampling request holds no message.")
    return messages
