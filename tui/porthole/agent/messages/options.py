"""The models on offer, and how their requests differ. Any other name is accepted too."""

import re

from porthole.config.settings import AgentSettings
from porthole.models.plain import JsonObject

MODELS = ("claude-haiku-4-5", "claude-haiku-5-5", "claude-sonnet-5-6", "claude-opus-5-6")
_LEAST_BUDGET = 1024


def thinks_on_a_budget(model: str) -> bool:
    """True up to generation 4.5, whose thinking blocks are not tied to what came before them."""
    return re.search(r"claude-(3|\w+-4(-[015]\b|-\d{8}))", model) is not None


def model_options(model: str, settings: AgentSettings) -> JsonObject:
    options: JsonObject = {"model": model, "max_tokens": settings.max_tokens}
    if settings.thinking and not thinks_on_a_budget(model):
        options["thinking"] = {"type": "adaptive", "display": "summarized"}
    elif settings.thinking and settings.max_tokens > _LEAST_BUDGET:
        budget = max(settings.max_tokens // 2, _LEAST_BUDGET)
        options["thinking"] = {"type": "enabled", "budget_tokens": budget}
    return options
