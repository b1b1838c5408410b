"""Validate the commonest arguments, a few plain values, without the 40 ms of importing jsonschema.

Only what is valid for certain passes here. Any other keyword or value is left to the validator.
"""

from porthole.models.plain import Json, JsonObject

_NOTES = {"$schema", "title", "description", "default", "examples", "format"}
_TYPES = {str: ["string"], bool: ["boolean"], int: ["integer", "number"], float: ["number"]}


def is_simply_valid(schema: Json, value: Json) -> bool:
    if not (isinstance(schema, dict) and isinstance(value, dict)):
        return False
    declared, required = schema.get("properties", {}), schema.get("required", [])
    return (
        schema.keys() - _NOTES <= {"type", "properties", "required", "additionalProperties"}
        and schema.get("type") == "object"
        and isinstance(required, list)
        and all(isinstance(key, str) and key in value for key in required)
        and isinstance(declared, dict)
        and all(isinstance(declared.get(key), dict) for key in value)
        and all(_fits(declared[key], value[key]) for key in value)
    )


def _fits(schema: JsonObject, value: Json) -> bool:
    if schema.get("type") not in _TYPES.get(type(value), []):
        return False
    return all(_obeys(value, key, schema[key]) for key in schema.keys() - _NOTES - {"type"})


def _obeys(value: Json, keyword: str, rule: Json) -> bool:
    match value, keyword, rule:
        case str(), "enum", list():
            return value in rule
        case int() | float(), "minimum", int() | float():
            return bool(value >= rule)
        case int() | float(), "maximum", int() | float():
            return bool(value <= rule)
    return False
