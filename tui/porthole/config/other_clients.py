"""Where other MCP clients keep their servers, and how each of their files lists them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import pyjson5
import yaml

from porthole.config.config_file import parse_toml
from porthole.config.files import read_text
from porthole.config.registry import registry_entry
from porthole.config.values import plain_key, plain_keys, section
from porthole.errors import UsageError

# Each client, and globs below the home folder (~), the user's settings (+) or the project.
_PLACES = {
    "Claude Desktop": ["+/Claude/claude_desktop_config.json"],
    "Claude Code": ["~/.claude.json", ".mcp.json"],
    "Codex": ["~/.codex/config.toml", ".codex/config.toml"],
    "Cursor": ["~/.cursor/mcp.json", ".cursor/mcp.json"],
    "Gemini": [
        "~/.gemini/settings.json",
        ".gemini/settings.json",
        "~/.gemini/extensions/*/gemini-extension.json",
    ],
    "opencode": ["+/opencode/opencode.json*", "opencode.json*", ".opencode/opencode.json*"],
    "VS Code": ["+/Code/User/mcp.json", "+/Code/User/settings.json", ".vscode/mcp.json"],
    "Windsurf": ["~/.codeium/windsurf/mcp_config.json"],
    "Zed": ["+/zed/settings.json", ".zed/settings.json"],
    "Biomni": ["mcp_config.yaml"],
    "the MCP registry": ["server.json"],
}
_PROJECT_FOLDERS = (".vscode", ".cursor", ".gemini", ".codex", ".zed", ".opencode")
_PROJECT_FILES = (".mcp.json", "opencode.json", "opencode.jsonc")
_TARGET_KEYS = {"command", "url", "httpurl", "serverurl"}


@dataclass(frozen=True)
class Listed:
    """One server as another client's file lists it."""

    name: str
    entry: Any
    # Its project or plugin, and whether that client starts it there.
    folder: Path
    starts_there: bool = False
    roams: bool = False
    # A plugin's or an extension's, which serves whichever project is open.
    is_add_on: bool = False
    # It, or these tools, are switched off somewhere outside its entry.
    off: bool = False
    hidden: Sequence[str] = ()
    # Gemini also reads $NAME as a variable.
    bare_variables: bool = False
    notes: tuple[str, ...] = ()


class _TextLoader(yaml.SafeLoader):
    yaml_implicit_resolvers = {  # noqa: RUF012 (the library's own attribute)
        first: [each for each in resolvers if each[0].endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


def find_files(environ: Mapping[str, str], cwd: Path) -> dict[Path, str]:
    """Each file of another client that exists for this user or project, with that client's name."""
    home = Path(environ.get("HOME") or Path.home())
    settings = Path(environ.get("XDG_CONFIG_HOME") or home / ".config")
    roots = {"~": [home], "+": [settings, home / "Library" / "Application Support"]}
    found: dict[Path, str] = {}
    for client, places in _PLACES.items():
        for place in places:
            for root in roots.get(place[0], [cwd]):
                for path in sorted(root.glob(place.removeprefix("~/").removeprefix("+/"))):
                    found.setdefault(path, client)
    for plugin in _installed_plugins(home):
        files = (plugin / ".mcp.json", plugin / ".claude-plugin" / "plugin.json")
        if first := next(filter(Path.is_file, files), None):
            found[first] = "Claude Code"
    if environ.get("CODEX_HOME") and (path := Path(environ["CODEX_HOME"], "config.toml")).exists():
        found[path] = "Codex"
    return found


def _installed_plugins(home: Path) -> list[Path]:
    """Claude Code's cache also keeps the versions that it no longer uses."""
    plugins = home / ".claude" / "plugins"
    if not (listed := section(_settings(plugins / "installed_plugins.json"), "plugins")):
        return sorted(plugins.glob("cache/*/*/*/"), key=lambda path: -path.stat().st_mtime)
    installs = [it for each in listed.values() for it in (each if type(each) is list else [each])]
    return [Path(str(it.get("installPath"))) for it in installs if isinstance(it, dict)]


def listed_in(path: Path, home: Path) -> list[Listed]:
    document, folder = _parse(path), path.absolute().parent
    if not isinstance(document, dict):
        return []
    if isinstance(document.get("name"), str) and {"packages", "remotes"} & document.keys():
        name, entry, notes = registry_entry(document, path)
        return [Listed(name, entry, folder, notes=tuple(notes))]
    of_project = folder.name in _PROJECT_FOLDERS or path.name in _PROJECT_FILES
    if folder.name in (*_PROJECT_FOLDERS, ".claude-plugin"):
        folder = folder.parent
    is_plugin = (folder / ".claude-plugin").is_dir()
    # These clients start the user's own servers in whichever project is open.
    roams = folder == home or folder.name in ("opencode", "zed", "User", "windsurf")
    starts_there = of_project and not is_plugin and not roams
    if isinstance(other := document.get("mcpServers"), str) and is_plugin:
        document = _parse(folder / other.replace("${CLAUDE_PLUGIN_ROOT}", "."))
    servers = [Listed(*each, folder, starts_there, roams) for each in _servers(document)]
    # Claude Code keeps each project's own servers in the user's one file.
    for place, table in section(document, "projects").items():
        servers += [Listed(*each, Path(place), True) for each in _servers(table)]
    is_gemini = "gemini" in f"{path.parent.name}/{path.name}" or any(
        isinstance(each.entry, dict) and "httpUrl" in each.entry for each in servers
    )
    is_add_on = is_plugin or path.name == "gemini-extension.json"
    # The files in which its client switches things off. The last to name a plugin decides.
    tables = [document]
    if is_gemini:
        own = home / ".gemini"
        tables += map(_settings, (own / "settings.json", own / "mcp-server-enablement.json"))
        tables.append(_settings(own / "extensions" / "extension-enablement.json"))
    elif is_plugin or path.name in (".mcp.json", ".claude.json"):
        project = folder if starts_there else Path.cwd()
        names = ("settings.json", "settings.local.json")
        tables += [_settings(at / ".claude" / name) for at in (home, project) for name in names]
        if path.name != ".claude.json":
            tables.append(section(_settings(home / ".claude.json"), "projects").get(str(project)))
    is_off = is_add_on and _is_add_on_off(folder, tables)
    servers = [replace(each, is_add_on=is_add_on, bare_variables=is_gemini) for each in servers]
    return [_switched(replace(it, off=is_off or _is_off(it, tables)), tables) for it in servers]


def _settings(path: Path) -> Any:
    return _parse(path) if path.is_file() else {}


def _is_add_on_off(folder: Path, tables: list[Any]) -> bool:
    """A plugin is in cache/MARKET/NAME/VERSION. An extension that is off anywhere counts as off."""
    plugins = {k: on for each in tables for k, on in section(each, "enabledplugins").items()}
    rules = section(tables[-1], plain_key(folder.name)).get("overrides") or ()
    is_plugin_off = plugins.get(f"{folder.parent.name}@{folder.parent.parent.name}") is False
    return is_plugin_off or any(str(rule).startswith("!") for rule in rules)


def _switched(server: Listed, tables: list[Any]) -> Listed:
    """Apply the rules for tools: opencode's globs of SERVER_TOOL, and Claude Code's denials."""
    prefix = f"{server.name}_"
    rules = section(tables[0], "tools") | section(tables[0], "permission")
    for table in tables:
        for rule in section(table, "permissions").get("deny") or ():
            if named := re.fullmatch(rf"mcp__{re.escape(server.name)}(?:__(.+))?", str(rule)):
                rules[prefix + (named[1] or "*")] = False
    # The last rule that matches decides.
    is_on, allowed, hidden = True, list[str](), list[str]()
    for glob, value in rules.items():
        allows = value not in (False, "deny")
        if str(glob).endswith("*") and fnmatchcase(prefix, glob):
            is_on, allowed, hidden = allows, [], []
        elif str(glob).startswith(prefix):
            (allowed if allows else hidden).append(glob.removeprefix(prefix))
    entry = server.entry
    if allowed and not is_on and isinstance(entry, dict):
        entry = {"enabledTools": allowed} | entry
    return replace(server, entry=entry, off=server.off or not (is_on or allowed), hidden=hidden)


def _servers(table: Any) -> list[tuple[str, Any]]:
    mcp = section(table, "mcp")
    keys = ("mcpservers", "servers", "contextservers")
    found = [pair for each in (table, mcp) for key in keys for pair in section(each, key).items()]
    if not found and isinstance(table, dict):
        # opencode lists them right under "mcp", and a plugin's file at its top.
        found = [
            pair for pair in (mcp or table).items() if _TARGET_KEYS & plain_keys(pair[1]).keys()
        ]
    return [(str(name), entry) for name, entry in found]


def _is_off(server: Listed, tables: list[Any]) -> bool:
    """One of the user's own servers counts as off if any project has switched it off."""
    projects = section(tables[0], "projects")
    own = [projects.get(str(server.folder))] if server.starts_there else list(projects.values())
    in_plugin = f"plugin:{server.folder.parent.name}:{server.name}"
    aliases = (server.name, f"ext:{server.name}", in_plugin)
    for table in (*tables, *own, *(section(each, "mcp") for each in tables)):
        if any(section(table, plain_key(name)).get("enabled") is False for name in aliases):
            return True
        lists = table.items() if isinstance(table, dict) else ()
        for key, names in ((plain_key(key), each) for key, each in lists if isinstance(each, list)):
            excludes = re.fullmatch(r"(disabled|exclude)mcp(json)?servers|excluded", key)
            if excludes and any(name in names for name in aliases):
                return True
            if key in ("allowed", "allowmcpservers") and names and server.name not in names:
                return True
    return False


def _parse(path: Path) -> Any:
    text = read_text(path)
    if path.suffix.lower() == ".toml" or re.search(r"(?m)^\s*\[mcp_servers[.\]]", text):
        return parse_toml(path, text)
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
