"""All of a request but its messages, in the form that the model and the endpoint take."""

import re

from porthole.agent.endpoint import Endpoint
from porthole.agent.messages.input_schema import simplified
from porthole.config.entries import is_loopback
from porthole.config.settings import AgentSettings
from porthole.models.plain import JsonObject

# Those that the screen offers. Any other name is accepted too.
MODELS = ("claude-haiku-5-5", "claude-sonnet-5-6", "claude-opus-5-6", "claude-haiku-4-5")
_LEAST_BUDGET = 1024
_CACHE = {"type": "ephemeral"}
_SEARCH = {"type": "tool_search_tool_bm25_20251119", "name": "tool_search_tool_bm25"}


def thinks_unasked(model: str) -> bool:
    """True of Claude after generation 4.5, whose thinking is also tied to what came before it."""
    return "claude" in model and not re.search(r"claude-(3|\w+-4(-[015]\b|[-@]\d{8}))", model)


def _thinks_adaptively(model: str, endpoint: Endpoint) -> bool:
    """A cloud's deployment can have any name, so a refusal corrects this first choice."""
    likely = thinks_unasked(model) if "claude" in model else endpoint.kind != "other"
    return likely != (model in endpoint.refused_thinking)


def sees_pictures(model: str, endpoint: Endpoint) -> bool:
    """A local server without a vision model refuses the whole request for one picture."""
    return endpoint.kind != "other" or ("claude" in model and not is_loopback(endpoint.url))


def tool_definition(name: str, description: str, schema: JsonObject) -> JsonObject:
    return {"name": name, "description": description, "input_schema": schema}


def setup_of(
    model: str,
    settings: AgentSettings,
    endpoint: Endpoint,
    system: str,
    tools: list[tuple[JsonObject, bool]],
) -> JsonObject:
    """Each tool is a definition, and whether the model reads it only after a search."""
    setup: JsonObject = {"model": model, "max_tokens": settings.max_tokens}
    if settings.thinking and _thinks_adaptively(model, endpoint):
        setup["thinking"] = {"type": "adaptive", "display": "summarized"}
    elif settings.thinking and settings.max_tokens > _LEAST_BUDGET:
        budget = max(settings.max_tokens // 2, _LEAST_BUDGET)
        setup["thinking"] = {"type": "enabled", "budget_tokens": budget}
    # The first mark follows the newest message. The second lets conversations share the tools.
    cached = {"cache_control": _CACHE} if endpoint.kind != "other" else {}
    setup |= {"stream": True, **cached, "system": [{"type": "text", "text": system, **cached}]}
    if endpoint.kind == "other":
        tools = [(t | {"input_schema": simplified(t["input_schema"])}, late) for t, late in tools]
    if tools:
        search = [_SEARCH] if any(deferred for _, deferred in tools) else []
        setup["tools"] = search + [t | {"defer_loading": True} if late else t for t, late in tools]
    return setup


def tool_count(setup: JsonObject) -> int:
    return sum("input_schema" in tool for tool in setup.get("tools", ()))
