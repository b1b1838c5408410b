"""Put the gate's questions to the user through the client."""

import asyncio
import json

from porthole.errors import Stopped
from porthole.gate.masks import Masker
from porthole.gateway.requests import GatewayRequest
from porthole.models.calls import Approval, Call, Choice, Kind
from porthole.text import visible

_ALWAYS = {
    "type": "boolean",
    "title": "Allow this tool until the gateway stops",
    "default": False,
}


async def approve(exchange: GatewayRequest, masker: Masker, call: Call) -> Approval:
    assessment = call.assessment
    assert assessment
    fields = {"always": _ALWAYS} if assessment.options else {}
    message = await asyncio.to_thread(masker.mask, _describe(call))
    schema = {"type": "object", "properties": fields}
    reply = await exchange.ask(
        {"mode": "form", "message": visible(message), "requestedSchema": schema}
    )
    if reply.get("action") == "decline":
        return Approval(Choice.DENY)
    if reply.get("action") != "accept":
        raise Stopped("It needs approval, and the question got no answer.")
    always = fields and (reply.get("content") or {}).get("always") is True
    return Approval(Choice.CONVERSATION if always else Choice.ONCE)


def _describe(call: Call) -> str:
    assessment = call.assessment
    assert assessment
    if call.kind is Kind.RESULT:
        # The question itself goes to the client, so it cannot show what is being held back.
        return (
            f"Porthole: give the result of {call.title} to this client?\n"
            f"To read it first, run: porthole history {call.id}"
        )
    lines = [f"Porthole: send {call.title} to {assessment.destination}?", *assessment.reasons, ""]
    for leaf in assessment.leaves:
        lines.append(f"{leaf.path} = {json.dumps(leaf.text, ensure_ascii=False)}  {leaf.phrase}")
        lines += [f"  {flag.label}: {flag.detail}" for flag in leaf.flags]
    return "\n".join(lines).strip()
