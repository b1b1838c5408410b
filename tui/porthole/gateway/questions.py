"""Put the gate's questions to the user, as forms that the client shows."""

from porthole.gateway.requests import GatewayRequest
from porthole.models.plain import JsonObject
from porthole.models.questions import Choice, Question
from porthole.models.servers import member
from porthole.text import visible

# Accepting a form means "once", and a tick widens or narrows that. Of several, the first counts.
# A client may answer by itself, so nothing that it says is saved in the configuration.
_TICKS = {
    "reference": Choice.REFERENCE,
    "columns": Choice.COLUMNS,
    "always": Choice.CONVERSATION,
    "server": Choice.SERVER,
}


def form(question: Question, text: str) -> JsonObject:
    """The params of the elicitation."""
    fields = {
        name: {
            "type": "boolean",
            "title": visible(option.label.capitalize()),
            "description": visible(option.covers),
            "default": False,
        }
        for name, choice in _TICKS.items()
        if (option := question.option(choice))
    }
    schema = {"type": "object", "properties": fields}
    return {"mode": "form", "message": visible(text), "requestedSchema": schema}


async def ask(pending: GatewayRequest, question: Question, form: JsonObject) -> Choice | None:
    """What the user chose, or None if the question got no answer."""
    reply = await pending.ask(form)
    if reply.get("action") != "accept":
        return Choice.DENY if reply.get("action") == "decline" else None
    ticked = (choice for name, choice in _TICKS.items() if member(reply, "content", name) is True)
    return next(filter(question.option, ticked), Choice.ONCE)
