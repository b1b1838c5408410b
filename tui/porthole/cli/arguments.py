"""Build a call's arguments from --args, --file and key=value pairs."""

import os

from porthole.calls.checks import input_schema
from porthole.cli.context import Context
from porthole.errors import UsageError
from porthole.models.calls import Call
from porthole.models.plain import JsonObject
from porthole.schema.pairs import parse_pairs
from porthole.schema.values import read_json


def json_object(text: str, place: str) -> JsonObject:
    try:
        value = read_json(text)
    except ValueError as error:
        raise UsageError(f"{place} is not valid JSON: {error}") from None
    if not isinstance(value, dict):
        raise UsageError(f'{place} must be a JSON object, such as {{"name": "value"}}.')
    return value


async def read_inputs(context: Context) -> None:
    """Put the input in place of `--args -`, and turn each `--file` into a key=value pair."""
    args, read = context.args, context.console.read_file
    if "pairs" not in args:
        return
    if args.args == "-":
        args.args = await read("-")
    for named in args.file:
        key, _, path = named.partition("=")
        if not (key and path):
            raise UsageError(f'--file takes KEY=PATH, and "{named}" is not that.')
        args.pairs = [*args.pairs, f"{key}={await read(os.path.expanduser(path))}"]


def given_arguments(context: Context) -> JsonObject:
    text = context.args.args
    return {} if text is None else json_object(text, "--args")


def type_pairs(context: Context, call: Call, *, strict: bool = True) -> JsonObject:
    """Lay the pairs over the call's arguments, and return the schema that typed them."""
    try:
        schema = input_schema(context.workspace.servers.state(call.server).catalog, call)
    except UsageError:
        if strict:
            raise
        schema = {}
    call.arguments = parse_pairs(schema, context.args.pairs, call.arguments, strict=strict)
    return schema
