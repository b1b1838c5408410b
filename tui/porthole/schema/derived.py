"""Schemas for the things that have none: prompts and resource templates."""

from typing import TYPE_CHECKING

from porthole.errors import UsageError
from porthole.models.plain import JsonObject
from porthole.schema.values import as_text

if TYPE_CHECKING:
    from uritemplate import URITemplate


def _object(properties: JsonObject, required: list[str]) -> JsonObject:
    return {"type": "object", "properties": properties, "required": required}


def prompt_schema(prompt: JsonObject) -> JsonObject:
    """A prompt's arguments are all text."""
    arguments = prompt.get("arguments") or []
    properties = {
        argument["name"]: {"type": "string", "description": argument.get("description") or ""}
        for argument in arguments
    }
    return _object(properties, [item["name"] for item in arguments if item.get("required")])


def _parse(uri_template: str) -> "URITemplate":
    from uritemplate import URITemplate

    try:
        return URITemplate(uri_template)
    except (ValueError, IndexError):
        raise UsageError(f'"{uri_template}" is not a valid URI template.') from None


def template_schema(template: JsonObject) -> JsonObject:
    """A variable is optional if its expression brings its own separator, as `{?lang}` does."""
    try:
        expressions = _parse(template["uriTemplate"]).variables
    except UsageError:
        expressions = []
    properties: JsonObject = {}
    required = []
    for expression in expressions:
        for name, options in expression.variables:
            text: JsonObject = {"type": "string"}
            if expression.original[0] not in "?&;#/.":
                required.append(name)
                text["minLength"] = 1
            several = {"anyOf": [text, {"type": "array", "items": text}]}
            properties.setdefault(name, several if options["explode"] else text)
    return _object(properties, list(dict.fromkeys(required)))


def expand_template(uri_template: str, values: JsonObject) -> str:
    """Expand as RFC 6570 says. A blank value is left off."""
    given: JsonObject = {
        name: [as_text(item) for item in value] if isinstance(value, list) else as_text(value)
        for name, value in values.items()
        if value not in (None, "", [])
    }
    return _parse(uri_template).expand(given)
