"""Make a server's lists safe to rely on, pick and rename its tools, and compare two catalogs."""

from fnmatch import fnmatchcase

from porthole.config.settings import ServerConfig
from porthole.errors import UsageError
from porthole.events import CatalogChanged
from porthole.models.plain import Json, JsonObject
from porthole.models.servers import Catalog

# A catalog's field, to the member that identifies its items.
KEYS = {"tools": "name", "resources": "uri", "templates": "uriTemplate", "prompts": "name"}

_TYPES: dict[str, type] = {
    **dict.fromkeys(("name", "title", "description", "mimeType"), str),
    **dict.fromkeys(("inputSchema", "outputSchema", "annotations", "_meta"), dict),
    "arguments": list,
}
_WORDS: dict[type, str] = {str: "a string", dict: "an object", list: "an array"}


def tidy(field: str, listed: list[Json]) -> tuple[list[JsonObject], dict[str, str]]:
    """The usable items, each once, and by name what was wrong. A sound item is never touched."""
    key = KEYS[field]
    items: dict[str, JsonObject] = {}
    problems: dict[str, str] = {}
    for number, entry in enumerate(listed, 1):
        name = entry.get(key) if isinstance(entry, dict) else None
        if not name or not isinstance(name, str):
            problems[f"#{number}"] = f'It has no "{key}", so it is left out.'
            continue
        item, faults = _repaired(field, entry)
        if items.setdefault(name, item) != item:
            faults = ["It is listed twice with different definitions. The first is used."]
        if faults:
            problems[name] = " ".join(faults)
    return list(items.values()), problems


def _repaired(field: str, item: JsonObject) -> tuple[JsonObject, list[str]]:
    faults = []
    wrong = [key for key in item if key in _TYPES and not isinstance(item[key], _TYPES[key])]
    if wrong:
        faults = [f'Its "{key}" is not {_WORDS[_TYPES[key]]}.' for key in wrong if item[key]]
        item = {key: value for key, value in item.items() if key not in wrong}
    if field == "tools":
        if "inputSchema" not in item:
            faults.append("It has no usable inputSchema, so it takes any arguments.")
            item = {**item, "inputSchema": {"type": "object"}}
        elif item["inputSchema"].get("type") != "object":
            faults.append('Its inputSchema lacks "type": "object".')
    elif field == "prompts":
        arguments = item.get("arguments", [])
        named = [a for a in arguments if isinstance(a, dict) and isinstance(a.get("name"), str)]
        if named != arguments:
            faults.append("An argument has no name, so it is left out.")
            item = {**item, "arguments": named}
    elif "name" not in item:
        faults.append('It has no "name".')
        item = {**item, "name": item[KEYS[field]]}
    return item, faults


def select(
    server: ServerConfig, tools: list[JsonObject], problems: dict[str, str]
) -> tuple[list[JsonObject], dict[str, str]]:
    """The tools that the configuration picks, under the names that it gives them."""
    if server.tools is None and not server.rename and not server.hide_tools:
        return tools, problems
    listed = {tool["name"]: tool for tool in tools}
    shown = {name: server.rename.get(name, name) for name in listed if _picks(server, name)}
    flagged = {
        server.rename.get(name, name): problem
        for name, problem in problems.items()
        if _picks(server, name)
    }
    for name in [*(server.tools or ()), *server.rename]:
        if name not in listed:
            flagged.setdefault(name, "The configuration names it, but the server has no such tool.")
    chosen = []
    for name, new in shown.items():
        if own_name(server, new) == name:
            chosen.append(listed[name] if new == name else {**listed[name], "name": new})
        else:
            flagged[name] = f'It is left out, because another tool is renamed to "{new}".'
    return chosen, flagged


def own_name(server: ServerConfig, shown: str) -> str:
    """The server's own name for a tool. What its entry hides cannot be called."""
    renamed = [old for old, new in server.rename.items() if new == shown and _picks(server, old)]
    if renamed:
        return renamed[0]
    if shown in server.rename or not _picks(server, shown):
        raise UsageError(f'The configuration of {server.name} hides the tool "{shown}".')
    return shown


def _picks(server: ServerConfig, name: str) -> bool:
    is_hidden = any(name == glob or fnmatchcase(name, glob) for glob in server.hide_tools)
    return (server.tools is None or name in server.tools) and not is_hidden


def compare(server: str, before: Catalog, after: Catalog) -> CatalogChanged | None:
    change = CatalogChanged(server, [], [], [])
    for field, key in KEYS.items():
        if getattr(before, field) == getattr(after, field):
            continue
        old, new = (
            {f"{field[:-1]} {item[key]}": item for item in getattr(catalog, field)}
            for catalog in (before, after)
        )
        change.added += [name for name in new if name not in old]
        change.removed += [name for name in old if name not in new]
        change.changed += [name for name in new if name in old and new[name] != old[name]]
    return change if change.added or change.removed or change.changed else None
