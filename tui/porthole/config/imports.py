"""Read the server lists of Claude Desktop, Claude Code, Cursor, VS Code and Biomni."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyjson5
import yaml

from porthole.config.edits import add_servers, check_entry, file_to_edit
from porthole.config.entries import read_server
from porthole.config.files import read_text
from porthole.config.foreign_entry import ForeignEntry, plain_key
from porthole.config.settings import Config
from porthole.errors import UsageError
from porthole.models.plain import JsonObject


class _TextLoader(yaml.SafeLoader):
    yaml_implicit_resolvers = {  # noqa: RUF012 (the library's own attribute)
        first: [each for each in resolvers if each[0].endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


@dataclass
class ImportReport:
    added: list[str] = field(default_factory=list)
    # Entries that could not be read, and settings that were left out.
    errors: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def import_file(config: Config, path: Path) -> ImportReport:
    """The good entries are added even if others are bad. The other program's file is only read."""
    report = ImportReport()
    entries: dict[str, JsonObject] = {}
    found = list(_entries(_parse(path), path))
    if not found:
        raise UsageError(f'{path} lists no server under "mcpServers", "servers" or "mcp_servers".')
    for name, foreign, folder in found:
        try:
            translation = ForeignEntry(foreign, folder)
            check_entry(name, translation.entry)
        except UsageError as error:
            cause = str(error).removeprefix(f'Server "{name}": ')
            report.errors.append(f'{path}: "{name}" was skipped: {cause}')
            continue
        if name in config.servers or name in entries:
            server = read_server(name, translation.entry, file_to_edit(config).parent)
            same = server == config.servers.get(name) or translation.entry == entries.get(name)
            advice = "" if same else f" To replace it, first run: porthole remove {name}"
            report.notes.append(f'"{name}" is already configured, and is left as it is.{advice}')
            continue
        entries[name] = translation.entry
        report.notes += [f'"{name}": {note}' for note in translation.notes]
    if entries:
        add_servers(config, entries)
    report.added = list(entries)
    return report


def _parse(path: Path) -> Any:
    text = read_text(path)
    if path.suffix.lower() in (".yaml", ".yml") or re.search(r"(?im)^mcp_servers\s*:", text):
        try:
            # Every scalar stays text, so 1.10, 0042 and no reach the server as they are written.
            return yaml.load(text, _TextLoader)
        except yaml.MarkedYAMLError as error:
            mark = error.problem_mark
            place = f", line {mark.line + 1}, column {mark.column + 1}" if mark else ""
            raise UsageError(f"{path}{place}: {error.problem}.") from None
        except (yaml.YAMLError, ValueError, RecursionError) as error:
            raise UsageError(f"{path} is not valid YAML: {error}") from None
    try:
        return pyjson5.decode(text, maxdepth=64)
    except pyjson5.Json5DecoderException as error:
        message = str(error.message)
        near = re.search(r" near (\d+)", message)
        at = len(text) if isinstance(error, pyjson5.Json5EOF) or not near else int(near[1]) - 1
        line, column = text.count("\n", 0, at) + 1, at - text.rfind("\n", 0, at)
        cause = re.sub(r"( starting)? near \d+", "", message)
        cause = re.sub(r"\bb'(JSON5)?(\w+)'", lambda word: word[2].lower(), cause)
        cause = re.sub(r"U\+([0-9a-fA-F]{4,6})", lambda code: repr(chr(int(code[1], 16))), cause)
        raise UsageError(f"{path}, line {line}, column {column}: {cause}.") from None


def _entries(document: Any, path: Path) -> Iterator[tuple[str, Any, Path]]:
    """Each server's name, its entry, and the folder of the project that it belongs to."""
    folder = path.absolute().parent
    project = folder.parent if folder.name in (".vscode", ".cursor") else folder
    tables = [(document, project), (_section(document, "mcp"), project)]
    # Claude Code keeps each project's own servers in the user's one file.
    tables += [(table, Path(place)) for place, table in _section(document, "projects").items()]
    for table, place in tables:
        for key in ("mcpservers", "servers"):
            for name, entry in _section(table, key).items():
                yield str(name), entry, place


def _section(table: Any, key: str) -> dict[Any, Any]:
    items = table.items() if isinstance(table, dict) else ()
    found = (value for name, value in items if plain_key(name) == key)
    return next((value for value in found if isinstance(value, dict)), {})
