"""Between a catalog entry and its form: the schema, the first values, and the call that results."""

import asyncio
import json
import re
from functools import partial
from urllib.parse import parse_qsl, unquote

from porthole.errors import UsageError
from porthole.models.calls import Call, Kind
from porthole.models.plain import JsonObject
from porthole.models.servers import Catalog
from porthole.models.verdicts import Assessment
from porthole.schema.derived import expand_template, prompt_schema, template_schema
from porthole.ui.catalog import Entry
from porthole.ui.form.form import SchemaForm
from porthole.workspace.workspace import Workspace

_EXPRESSION = re.compile(r"\{([+#./;?&]?)([^{}]*)\}")


def values_in(template: str, uri: str) -> JsonObject | None:
    """Values that expand to exactly this URI, or None if one reading from the left finds none."""
    first, *parts = _EXPRESSION.split(template)
    if not uri.startswith(first):
        return None
    rest, _, query = uri.removeprefix(first).partition("?" if "{?" in template else "\0")
    values: JsonObject = dict(parse_qsl(query))
    for operator, names, after in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        if operator not in ("?", "&"):
            text, _, rest = rest.partition(after) if after else (rest, "", "")
            values[names] = unquote(text if operator == "+" else text.removeprefix(operator))
    try:
        return values if expand_template(template, values) == uri else None
    except UsageError:
        return None


KINDS = {
    "tool": Kind.TOOL,
    "prompt": Kind.PROMPT,
    "resource": Kind.RESOURCE,
    "template": Kind.RESOURCE,
}


def schema_of(entry: Entry) -> JsonObject:
    if entry.kind == "prompt":
        return prompt_schema(entry.definition)
    if entry.kind == "template":
        return template_schema(entry.definition)
    schema = entry.definition.get("inputSchema")
    return schema if isinstance(schema, dict) else {"type": "object"}


def call_of(entry: Entry, values: JsonObject) -> Call:
    if KINDS[entry.kind] is Kind.RESOURCE:
        uri = expand_template(entry.name, values) if entry.kind == "template" else entry.name
        return Call(entry.server, uri, {"uri": uri}, Kind.RESOURCE)
    return Call(entry.server, entry.name, values, KINDS[entry.kind])


def origin_of(call: Call, catalog: Catalog) -> tuple[Entry, JsonObject] | None:
    """The entry and the values from which `call_of` makes this call."""
    entry = Entry.of_call(call)
    if found := entry and entry.found_in(catalog):
        return found, call.arguments
    for definition in catalog.templates if call.kind is Kind.RESOURCE else []:
        template = str(definition.get("uriTemplate", ""))
        if values := values_in(template, call.name):
            return Entry(call.server, "template", template, definition), values
    return None


def without_placeholders(arguments: JsonObject) -> JsonObject:
    """Drop each argument that holds `[secret:NAME]`, which the history keeps for a secret."""
    return {key: value for key, value in arguments.items() if "[secret:" not in json.dumps(value)}


async def last_values(workspace: Workspace, entry: Entry) -> JsonObject:
    records = workspace.records
    if entry.kind == "template":
        uris = await asyncio.to_thread(records.recent_resources, entry.server)
        found = (values_in(entry.name, uri) for uri in uris)
        return without_placeholders(next(filter(None, found), {}))
    stored = await asyncio.to_thread(records.last_arguments, entry.server, entry.name)
    return without_placeholders(stored or {})


def form_for(workspace: Workspace, entry: Entry, values: JsonObject) -> SchemaForm:
    async def assess(values: JsonObject) -> Assessment:
        # A template's variables are judged one by one here, so that each field has its verdict.
        return await workspace.calls.assess(
            Call(entry.server, entry.name, values, KINDS[entry.kind])
        )

    complete = None if entry.kind == "tool" else partial(_complete, workspace, entry)
    return SchemaForm(schema_of(entry), values or None, assess=assess, complete=complete)


async def _complete(
    workspace: Workspace, entry: Entry, argument: str, value: str, others: JsonObject
) -> list[str]:
    if entry.kind == "prompt":
        reference = {"type": "ref/prompt", "name": entry.name}
    else:
        reference = {"type": "ref/resource", "uri": entry.name}
    context = {name: text for name, text in others.items() if name != argument and text}
    return await workspace.calls.complete(entry.server, reference, argument, value, context)
