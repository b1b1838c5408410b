"""Check a call against the server's catalog, and its result against the tool's promise."""

import re
from itertools import islice

from porthole.errors import UsageError
from porthole.models.calls import Call, Kind, Problem
from porthole.models.plain import JsonObject, leaves
from porthole.models.servers import Catalog
from porthole.models.verdicts import Leaf
from porthole.schema.derived import prompt_schema
from porthole.schema.keys import did_you_mean
from porthole.schema.validation import problems
from porthole.text import one_line

# Checking is slow, so a larger structured result is passed as it is, with a warning.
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


def problems_for_recipient(call: Call, schema: JsonObject, *, schema_is_held: bool) -> str:
    """What is wrong with the arguments, without what a reference or a held schema would tell."""
    from porthole.gate.schema_values import without_values

    assert call.assessment
    known = call.problems
    if schema_is_held:
        bare = without_values({"inputSchema": schema})[0]["inputSchema"]
        known = problems(bare, call.assessment.arguments) if bare != schema else known
    referenced = [leaf for leaf in call.assessment.leaves if leaf.reference]
    told = []
    for problem in call.problems:
        inside = (
            it for it in referenced if re.match(rf"{re.escape(it.path)}(?![\w-])", problem.path)
        )
        if leaf := next(inside, None):
            wanted = problem.path == leaf.path and problem.keyword == "type"
            why = problem.message if wanted and problem in known else "does not fit its schema"
            told.append(Problem(leaf.path, f"({one_line(leaf.reference, 80)}) {why}"))
        elif problem not in known:
            if all(each.path != problem.path for each in known):
                told.append(Problem(problem.path, "is not among its choices, which are held back"))
        elif referenced and problem.keyword != "required" and _is_around(problem.path, referenced):
            told.append(Problem(problem.path, "does not fit its schema"))
        else:
            told.append(problem)
    told = told or [Problem("", "do not fit the tool's schema")]
    return f"{in_words(list({(it.path, it.message): it for it in told}.values()))}."


def _is_around(path: str, referenced: list[Leaf]) -> bool:
    """A complaint about a whole object may quote what a reference put into it."""
    return any(leaf.path.startswith(path) for leaf in referenced)


def output_problem(catalog: Catalog, call: Call) -> tuple[str, bool]:
    """What there is to say of a result and its output schema, and whether it breaks the schema."""
    tool = catalog.tool(call.name) if call.kind is Kind.TOOL else None
    if not tool or not tool.get("outputSchema") or not call.result:
        return "", False
    structured = call.result.get("structuredContent")
    if structured is None:
        return "The tool declares an output schema, but its result has no structured content.", True
    if next(islice(leaves(structured), MAX_CHECKED_VALUES, None), None):
        return "The result is too large to check against the tool's output schema.", False
    if found := problems(tool["outputSchema"], structured)[:5]:
        return f"The result does not match the tool's output schema: {in_words(found)}.", True
    return "", False
