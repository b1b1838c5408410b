"""What an author must fix in a catalog, and what they could improve."""

import json
import re
from collections.abc import Iterator
from functools import cache
from typing import Any
from urllib.parse import urljoin

from porthole.connections.catalogs import KEYS
from porthole.models.plain import Json, JsonObject, Parts, leaves, spell
from porthole.models.servers import Catalog, Flaw, app_uri, member, needs_task
from porthole.text import has_hidden, one_line

_MODEL_NAME = r"[a-zA-Z0-9_-]{1,64}"
_MODEL_PROPERTY = r"[a-zA-Z0-9_.-]{1,64}"
_APP_TYPE = "text/html;profile=mcp-app"
_HINTS = ("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint")
_NAMED_SCHEMAS = {"properties", "patternProperties", "$defs", "definitions"}
_INNER_SCHEMAS = {"items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf"}
_SAYS_WHAT_ITEMS_ARE = {"items", "prefixItems", "$ref", "anyOf", "oneOf", "allOf", "enum", "const"}


def lint(catalog: Catalog) -> list[Flaw]:
    """The flaws that the definitions alone show. This can take a while."""
    prefixes = tuple(f"{field[:-1]} " for field in KEYS)
    flaws = [
        Flaw(name if name.startswith(prefixes) else f"tool {name}", message)
        for name, message in catalog.problems.items()
    ]
    flaws += [Flaw("instructions", message) for message in _hidden(catalog.instructions)]
    for field, key in KEYS.items():
        for item in getattr(catalog, field):
            path = f"{field[:-1]} {item[key]}"
            flaws += [Flaw(path, message) for message in _errors(field, item)]
            flaws += [Flaw(path, message, "advice") for message in _advice(field, item)]
    if member(catalog.capabilities, "tasks", "requests", "tools", "call") is None:
        message = "It needs a task, but the server does not declare tasks.requests.tools.call."
        asked_for = [tool for tool in catalog.tools if needs_task(tool) and not catalog.is_modern]
        flaws += [Flaw(f"tool {tool['name']}", message) for tool in asked_for]
    return flaws


def app_flaws(tool: JsonObject, read: JsonObject | None, error: str) -> list[Flaw]:
    """What is wrong with the page of a tool's MCP App, given the result or error of reading it."""
    contents = member(read, "contents")
    page = contents[0] if isinstance(contents, list) and contents else None
    if read is None:
        fault = f"cannot be read: {one_line(error).rstrip('.')}"
    elif not (member(page, "text") or member(page, "blob")):
        fault = "is empty"
    elif str(member(page, "mimeType")).replace(" ", "") != _APP_TYPE:
        fault = f"does not have the mimeType {_APP_TYPE}"
    else:
        return []
    return [Flaw(f"tool {tool['name']}", f"Its app's page, {one_line(app_uri(tool))}, {fault}.")]


def _hidden(value: Json) -> Iterator[str]:
    for parts, leaf in leaves(value):
        texts = [text for text in (*parts, leaf) if isinstance(text, str)]
        if any(has_hidden(text.replace("\r\n", "\n")) for text in texts):
            where = f" in {one_line(spell(parts))}" if parts else ""
            yield f"It has hidden characters{where}, which a model reads and people do not see."


def _errors(field: str, item: JsonObject) -> Iterator[str]:
    yield from _hidden(item)
    if field == "tools":
        yield from _tool_errors(item)
    elif field == "resources" and not re.match(r"[A-Za-z][A-Za-z0-9+.-]*:", item["uri"]):
        yield "Its URI has no scheme, such as file: or https:."
    elif field == "templates" and re.search("[{}]", re.sub(r"\{[^{}]+\}", "", item["uriTemplate"])):
        yield "Its braces do not pair up."


def _advice(field: str, item: JsonObject) -> Iterator[str]:
    if field == "tools" and not re.fullmatch(_MODEL_NAME, item["name"]):
        yield "Claude's API refuses this name: it takes 1 to 64 letters, digits, _ or -."
    if field in ("tools", "prompts") and not item.get("description", "").strip():
        yield "It has no description."
    if field == "tools":
        yield from _tool_advice(item)


def _tool_errors(tool: JsonObject) -> Iterator[str]:
    schema = tool["inputSchema"]
    properties, required = schema.get("properties"), schema.get("required")
    if isinstance(properties, dict) and isinstance(required, list):
        for name in required:
            if isinstance(name, str) and name not in properties:
                yield f'It requires "{one_line(name, 80)}", which is not among its properties.'
    for name in ("inputSchema", "outputSchema"):
        if name in tool:
            yield from (f"Its {name} {fault}." for fault in _schema_faults(tool[name]))
    parts = list(_subschemas(schema))
    for where, part in parts:
        kinds = part["type"] if isinstance(part.get("type"), list) else [part.get("type")]
        if "array" in kinds and not part.keys() & _SAYS_WHAT_ITEMS_ARE:
            yield f'The array at {where} has no "items", so some clients refuse the tool.'
    yield from _wrong_defaults(schema, parts)
    if app_uri(tool) and not app_uri(tool).startswith("ui://"):
        yield f"Its app's page, {one_line(app_uri(tool))}, does not start with ui://."
    visibility = member(tool, "_meta", "ui", "visibility") or []
    if not isinstance(visibility, list) or any(each not in ("model", "app") for each in visibility):
        yield 'Its _meta.ui.visibility is not a list of "model" and "app".'


def _tool_advice(tool: JsonObject) -> Iterator[str]:
    schema = tool["inputSchema"]
    for keyword in ("oneOf", "anyOf", "allOf"):
        if keyword in schema:
            yield f"Claude's API refuses {keyword} at the top of an inputSchema."
    for name in schema["properties"] if isinstance(schema.get("properties"), dict) else ():
        if not re.fullmatch(_MODEL_PROPERTY, name):
            yield f'Claude\'s API refuses the property name "{one_line(name, 80)}".'
    for hint in _HINTS:
        if not isinstance(member(tool, "annotations", hint), bool | None):
            yield f"Its {hint} is neither true nor false, so it is ignored."
    if app_uri(tool) and not member(tool, "_meta", "ui", "resourceUri"):
        yield 'It names its app under the old key "ui/resourceUri". Use _meta.ui.resourceUri.'


def _subschemas(root: JsonObject) -> Iterator[tuple[str, JsonObject]]:
    """Each schema inside another, once, with where it stands. References are not followed."""
    waiting: list[tuple[Parts, Json]] = [((), root)]
    while waiting:
        parts, schema = waiting.pop()
        if not isinstance(schema, dict):
            continue
        yield one_line(spell(parts)), schema
        for keyword, inner in reversed(schema.items()):
            if keyword in _NAMED_SCHEMAS and isinstance(inner, dict):
                waiting += [((*parts, keyword, key), inner[key]) for key in reversed(inner)]
            elif keyword in _INNER_SCHEMAS and isinstance(inner, list):
                waiting += [((*parts, keyword, n), each) for n, each in enumerate(inner)][::-1]
            elif keyword in _INNER_SCHEMAS:
                waiting.append(((*parts, keyword), inner))


def _wrong_defaults(root: JsonObject, parts: list[tuple[str, JsonObject]]) -> Iterator[str]:
    """A default of null is let pass: Python's SDKs write it for any optional argument."""
    from porthole.schema.validation import problems

    given = [(where, part) for where, part in parts if part.get("default") is not None]
    # All are checked as one value, so that they share the validator's time limit.
    shared = {key: root[key] for key in ("$schema", "$defs", "definitions") if key in root}
    schema = shared | {"properties": {f"p{n}": part for n, (_, part) in enumerate(given)}}
    defaults = {f"p{n}": part["default"] for n, (_, part) in enumerate(given)}
    for problem in problems(schema, defaults) if given else ():
        if found := re.match(r"p(\d+)(.*)", problem.path):
            subject = f"The default{found[2]} at {given[int(found[1])][0]}"
            yield f"{subject} {problem.message}".rstrip(".") + "." * (problem.message[-1] != "?")


def _schema_faults(schema: JsonObject) -> Iterator[str]:
    from jsonschema import Draft202012Validator, SchemaError
    from jsonschema.validators import validator_for
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    validator: Any = validator_for({"$schema": str(schema.get("$schema"))}, Draft202012Validator)
    try:
        # Patterns are written for JavaScript, so Python's `re` is no judge of them.
        if validator is not Draft202012Validator or not _flat_metaschema().is_valid(schema):
            validator.check_schema(schema, format_checker=None)
    except SchemaError as error:
        where = spell(error.absolute_path) or "its top"
        yield f"is invalid at {one_line(where)}: {one_line(error.message)}"
        return
    except RecursionError:
        yield "is nested too deeply to check"
        return
    resolver = Registry().resolver_with_root(DRAFT202012.create_resource(schema))
    targets = [leaf for parts, leaf in leaves(schema) if parts[-1] == "$ref"]
    for target in dict.fromkeys(each for each in targets if isinstance(each, str)):
        try:
            resolver.lookup(target)
        except (Unresolvable, AttributeError, TypeError, ValueError):
            yield f"refers to {one_line(target)}, which it does not define"


@cache
def _flat_metaschema() -> Any:
    """Draft 2020-12's vocabularies as one schema. Following references between them is slow."""
    from jsonschema import Draft202012Validator
    from jsonschema_specifications import REGISTRY  # type: ignore[import-untyped]

    top = Draft202012Validator.META_SCHEMA
    parts = [top, *(REGISTRY.contents(urljoin(top["$id"], each["$ref"])) for each in top["allOf"])]
    flat = {
        member: {key: value for part in parts for key, value in part.get(member, {}).items()}
        for member in ("properties", "$defs")
    }
    text = json.dumps(flat | {"type": top["type"]}).replace('"$dynamicRef": "#meta"', '"$ref": "#"')
    return Draft202012Validator(json.loads(re.sub(r'"meta/[\w-]+#', '"#', text)))
