"""What an author should fix in a catalog."""

import json
import re
from collections.abc import Iterator
from functools import cache
from typing import Any
from urllib.parse import urljoin

from porthole.connections.catalogs import KEYS
from porthole.models.calls import Problem
from porthole.models.plain import Json, JsonObject, leaves, spell
from porthole.models.servers import Catalog
from porthole.text import has_hidden, one_line

_MODEL_NAME = r"[a-zA-Z0-9_-]{1,64}"
_MODEL_PROPERTY = r"[a-zA-Z0-9_.-]{1,64}"


def lint(catalog: Catalog) -> list[Problem]:
    """Each problem's path names the item, such as `tool search`. This can take a while."""
    prefixes = tuple(f"{field[:-1]} " for field in KEYS)
    problems = [
        Problem(name if name.startswith(prefixes) else f"tool {name}", message)
        for name, message in catalog.problems.items()
    ]
    problems += [Problem("instructions", message) for message in _hidden(catalog.instructions)]
    for field, key in KEYS.items():
        for item in getattr(catalog, field):
            messages = [*_hidden(item), *_CHECKS[field](item)]
            problems += [Problem(f"{field[:-1]} {item[key]}", message) for message in messages]
    return problems


def _hidden(value: Json) -> Iterator[str]:
    for parts, leaf in leaves(value):
        texts = [text for text in (*parts, leaf) if isinstance(text, str)]
        if any(has_hidden(text.replace("\r\n", "\n")) for text in texts):
            where = f" in {one_line(spell(parts))}" if parts else ""
            yield f"It has hidden characters{where}, which a model reads and people do not see."


def _described(item: JsonObject) -> Iterator[str]:
    if not item.get("description", "").strip():
        yield "It has no description."


def _tool(tool: JsonObject) -> Iterator[str]:
    if not re.fullmatch(_MODEL_NAME, tool["name"]):
        yield "Claude's API refuses this name: it takes 1 to 64 letters, digits, _ or -."
    yield from _described(tool)
    schema = tool["inputSchema"]
    for keyword in ("oneOf", "anyOf", "allOf"):
        if keyword in schema:
            yield f"Claude's API refuses {keyword} at the top of an inputSchema."
    properties, required = schema.get("properties"), schema.get("required")
    if isinstance(properties, dict):
        for name in properties:
            if not re.fullmatch(_MODEL_PROPERTY, name):
                yield f'Claude\'s API refuses the property name "{one_line(name, 80)}".'
        for name in required if isinstance(required, list) else ():
            if isinstance(name, str) and name not in properties:
                yield f'It requires "{one_line(name, 80)}", which is not among its properties.'
    for member in ("inputSchema", "outputSchema"):
        if member in tool:
            yield from (f"Its {member} {fault}." for fault in _schema_faults(tool[member]))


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


def _resource(resource: JsonObject) -> Iterator[str]:
    if not re.match(r"[A-Za-z][A-Za-z0-9+.-]*:", resource["uri"]):
        yield "Its URI has no scheme, such as file: or https:."


def _template(template: JsonObject) -> Iterator[str]:
    if re.search("[{}]", re.sub(r"\{[^{}]+\}", "", template["uriTemplate"])):
        yield "Its braces do not pair up."


_CHECKS = {"tools": _tool, "resources": _resource, "templates": _template, "prompts": _described}
