"""Take the values out of a tool's schemas: a private server's choices and defaults are its data."""

from porthole.models.plain import Json, JsonObject
from porthole.models.servers import member

_VALUES = ("enum", "const", "default", "examples", "example", "enumNames", "discriminator")
# Under these, a key is a name that the server chose, and only the values are schemas.
_NAMED = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
# Without their values, these would refuse what the real schema takes.
_CONDITIONS = ("not", "if", "then", "else")
_SCHEMAS = ("inputSchema", "outputSchema")
_HELD = "Its choices are held back."
_DEEPEST = 100


def without_values(
    tool: JsonObject, *, keep_columns: bool = False
) -> tuple[JsonObject, list[Json]]:
    """The tool as a recipient may have it before a release, and the values that were taken out.

    With `keep_columns`, a property that is marked as naming columns keeps its choices.
    """
    values: list[Json] = []
    schemas = {key: _stripped(tool[key], values, 0) for key in _SCHEMAS if key in tool}
    properties = member(tool, "inputSchema", "properties") if keep_columns else None
    for name, schema in (properties or {}).items():
        if member(schema, "porthole/columns"):
            schemas["inputSchema"]["properties"][name] = schema
    return tool | schemas, values


def _stripped(schema: Json, values: list[Json], depth: int) -> Json:
    if depth > _DEEPEST:
        return {}
    if isinstance(schema, list):
        return [_stripped(item, values, depth + 1) for item in schema]
    if not isinstance(schema, dict):
        return schema
    kept: JsonObject = {}
    for key, item in schema.items():
        before = len(values)
        # The title of a choice is as telling as the choice.
        if key in _VALUES or ("const" in schema and key in ("title", "description")):
            values.append(item)
        elif key in _NAMED and isinstance(item, dict):
            kept[key] = {name: _stripped(each, values, depth + 1) for name, each in item.items()}
        else:
            inner = _stripped(item, values, depth + 1)
            if len(values) == before:
                kept[key] = inner
            elif key in ("oneOf", "anyOf") and isinstance(inner, list):
                # Branches that differed only in their values are one now, and would tell a count.
                kept["anyOf"] = list({repr(branch): branch for branch in inner}.values())
            elif key not in _CONDITIONS:
                kept[key] = inner
    if "enum" in schema:
        kept["description"] = f"{kept.get('description', '')} {_HELD}".strip()
    return kept
