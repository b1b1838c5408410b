"""Spell a call as the shell command that makes it."""

import json
import shlex

from porthole.models.calls import Call, Kind
from porthole.models.plain import JsonObject
from porthole.schema.pairs import to_pairs
from porthole.text import has_hidden


def as_command(call: Call, schema: JsonObject | None = None) -> str:
    """`key=value` where the schema can type it back, and JSON otherwise."""
    if call.kind not in (Kind.TOOL, Kind.PROMPT):
        return _join("read", [], [call.server, call.target(call.arguments)])
    command = "call" if call.kind is Kind.TOOL else "prompt"
    pairs = to_pairs(schema or {}, call.arguments) if schema or not call.arguments else None
    if pairs is None or any(has_hidden(pair) or "\n" in pair for pair in pairs):
        return _join(command, ["--args", json.dumps(call.arguments)], [call.server, call.name])
    return _join(command, [], [call.server, call.name, *pairs])


def _join(command: str, options: list[str], words: list[str]) -> str:
    if any(word.startswith("-") for word in words):
        return shlex.join(["porthole", command, *options, "--", *words])
    return shlex.join(["porthole", command, *words, *options])
