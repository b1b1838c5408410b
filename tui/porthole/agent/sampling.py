"""Answer a server's approved sampling request with the model."""

import asyncio

from porthole.agent.endpoint import connected, ledger_entry, receive, with_retries
from porthole.agent.messages.content import Packer, encode, text_block
from porthole.agent.messages.reply import ModelReply
from porthole.agent.messages.request import MOST_PICTURES
from porthole.calls.pipeline import Calls
from porthole.calls.recorder import origin_flags
from porthole.errors import UsageError
from porthole.events import Noticed
from porthole.models.calls import Call
from porthole.models.plain import JsonObject

_STOP_REASONS = {"end_turn": "endTurn", "max_tokens": "maxTokens", "stop_sequence": "stopSequence"}


async def sample(calls: Calls, call: Call) -> JsonObject:
    """The user's model and token limit apply. The API takes no temperature, so none is sent."""
    assert call.assessment is not None, "a sampling request passes the gate first"
    config = calls.config
    body = await asyncio.to_thread(_body, calls, call.assessment.arguments)

    async def tell(text: str) -> None:
        calls.events.emit(Noticed(text, call.server))

    async with connected(config) as api:

        async def attempt(number: int) -> ModelReply:
            what = f"{call.server} › request to {config.agent.model}"
            entry = ledger_entry(config, what, body.decode(), call.allowed_by, number)
            entry.call, entry.conversation = call.id, call.conversation
            entry.flags = origin_flags(config, [call.server])
            await calls.record(entry)
            await receive(api, body, reply := ModelReply())
            return reply

        reply = await with_retries(attempt, tell)
    return {
        "role": "assistant",
        "content": text_block(reply.text),
        "model": reply.model or config.agent.model,
        "stopReason": _STOP_REASONS.get(reply.stop_reason, reply.stop_reason),
    }


def _body(calls: Calls, params: JsonObject) -> bytes:
    settings = calls.config.agent
    if params.get("tools"):
        raise UsageError("Porthole does not offer sampling with tools.")
    packer = Packer(MOST_PICTURES)
    messages = packer.messages(params.get("messages"))
    if not messages:
        raise UsageError("The sampling request holds no message.")
    wanted = params.get("maxTokens")
    limit = wanted if isinstance(wanted, int) and wanted > 0 else settings.max_tokens
    body = {"model": settings.model, "max_tokens": min(limit, settings.max_tokens), "stream": True}
    if system := str(params.get("systemPrompt") or "").strip():
        body["system"] = system
    if stops := [stop for stop in params.get("stopSequences") or () if str(stop).strip()]:
        body["stop_sequences"] = stops
    return encode(body | {"messages": messages})
