"""Between a catalog entry and its form: the schema, the first values, and the call that results."""

import asyncio
import json
import re
from itertools import islice
from urllib.parse import parse_qsl, unquote

from porthole.errors import UsageError
from porthole.models.calls import Actor, Call, CallState, Kind
from porthole.models.plain import JsonObject, leaves
from porthole.models.servers import Catalog, member
from porthole.models.verdicts import Assessment
from porthole.schema.derived import expand_template, prompt_schema, template_schema
from porthole.schema.shapes import Shape
from porthole.schema.values import as_text
from porthole.ui.catalog import Entry
from porthole.ui.form.field_row import MAX_TYPED
from porthole.ui.form.form import SchemaForm
from porthole.workspace.records import Records
from porthole.workspace.workspace import Workspace

_EXPRESSION = re.compile(r"\{([+#./;?&]?)([^{}]*)\}")

# Earlier values come from the server's last 40 calls by hand, among the history's last 500.
_CALLS_USED, _CALLS_SEARCHED = 40, 500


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


KINDS = {kind.value: kind for kind in Kind} | {"template": Kind.RESOURCE}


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
    # An argument that the tool has lost since would only block the call.
    form = Shape(schema_of(entry)).branches
    known = {
        key: value
        for key, value in (stored or {}).items()
        if any(branch.invites_keys or key in branch.properties for branch in form)
    }
    return without_placeholders(known)


def form_for(workspace: Workspace, entry: Entry, values: JsonObject) -> SchemaForm:
    async def assess(values: JsonObject) -> Assessment:
        # A template's variables are judged one by one here, so that each field has its verdict.
        call = Call(entry.server, entry.name, values, KINDS[entry.kind])
        return await workspace.calls.assess(call)

    async def suggest(name: str, text: str, others: JsonObject, schema: JsonObject) -> list[str]:
        examples = schema.get("examples")
        given = await asyncio.to_thread(_given, workspace.records, entry.server)
        known = [value for key, value in given if key == name]
        known += map(as_text, examples) if isinstance(examples, list) else ()
        found = [each for each in known if text.casefold() in each.casefold()]
        if source := _completion(entry, name, schema):
            context = {} if entry.kind == "tool" else others
            found += await workspace.calls.complete(entry.server, *source, text, context)
        return list(dict.fromkeys(found))

    return SchemaForm(schema_of(entry), values, assess=assess, complete=suggest)


def _given(records: Records, server: str) -> list[tuple[str, str]]:
    """The names and values that the user has given to this server's tools, newest first."""
    ids = [
        each.id
        for each in records.calls(limit=_CALLS_SEARCHED)
        if (each.server, each.actor) == (server, Actor.HAND)
        and each.kind in (Kind.TOOL, Kind.PROMPT)
        and each.state is not CallState.INVALID
    ]
    given = (without_placeholders(records.call(id, False).arguments) for id in ids[:_CALLS_USED])
    return [
        (next(part for part in reversed(parts) if isinstance(part, str)), as_text(value))
        for arguments in given
        for parts, value in islice(leaves(arguments), 100)
        if type(value) in (str, int, float) and 0 < len(as_text(value)) <= MAX_TYPED
    ]


def _completion(entry: Entry, name: str, schema: JsonObject) -> tuple[JsonObject, str] | None:
    """What to ask the server to complete. MCP has nothing for a tool, so `x-completion` in a
    field's schema may name a resource template, and the variable that stands for the field."""
    if entry.kind == "prompt":
        return {"type": "ref/prompt", "name": entry.name}, name
    own = {"uri": entry.name, "argument": name}
    source = schema.get("x-completion") if entry.kind == "tool" else own
    uri, argument = member(source, "uri"), member(source, "argument")
    is_named = isinstance(uri, str) and isinstance(argument, str)
    return ({"type": "ref/resource", "uri": uri}, argument) if is_named else None
