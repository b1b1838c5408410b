"""Check a call against the server's catalog, and its result against the tool's promise."""

from itertools import islice

from porthole.errors import UsageError
from porthole.models.calls import Call, Kind, Problem
from porthole.models.plain import JsonObject, leaves
from porthole.models.servers import Catalog
from porthole.schema.derived import prompt_schema
from porthole.schema.keys import did_you_mean
from porthole.schema.validation import problems
from porthole.text import one_line

# Checking is slow, and only ever warns, so a larger structured result is passed as it is.
MAX_CHECKED_VALUES = 20_000


def input_schema(catalog: Catalog, call: Call) -> JsonObject:
    """Raises UsageError if the server offers no such tool or prompt."""
    if call.kind is Kind.TOOL:
        offered = catalog.tools
        if tool := catalog.tool(call.name):
            return dict(tool.get("inputSchema") or {})
    elif call.kind is Kind.PROMPT:
        offered = catalog.prompts
        if prompt := catalog.prompt(call.name):
            return prompt_schema(prompt)
    else:
        return {}
    names = [item["name"] for item in offered]
    advice = did_you_mean(call.name, names) or f" It has: {one_line(', '.join(names)) or 'none'}."
    raise UsageError(f'{call.server} has no {call.kind} "{call.name}".{advice}')


def in_words(found: list[Problem]) -> str:
    return "; ".join(f"{problem.path or 'the arguments'} {problem.message}" for problem in found)


def output_warnings(catalog: Catalog, call: Call) -> list[str]:
    tool = catalog.tool(call.name) if call.kind is Kind.TOOL else None
    if not tool or not tool.get("outputSchema") or not call.result:
        return []
    structured = call.result.get("structuredContent")
    if structured is None:
        return ["The tool declares an output schema, but its result has no structured content."]
    if next(islice(leaves(structured), MAX_CHECKED_VALUES, None), None):
        return ["The result is too large to check against the tool's output schema."]
    found = problems(tool["outputSchema"], structured)[:5]
    return (
        [f"The result does not match the tool's output schema: {in_words(found)}."] if found else []
    )
