"""Change the servers and the private data of the file in use, keeping its comments and layout."""

import fcntl
import json
import re
from collections.abc import Callable, Collection
from dataclasses import replace
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable

from porthole.config.config_file import ConfigFile
from porthole.config.entries import read_server
from porthole.config.files import read_text, state_folder, write_text
from porthole.config.layers import default_file, user_file
from porthole.config.new_entry import command_of
from porthole.config.settings import Config
from porthole.config.trust import is_trusted, trust_text
from porthole.config.values import BadValue, normal_key
from porthole.errors import UsageError
from porthole.models.plain import JsonObject
from porthole.text import has_hidden

# From a file's text and its parsed document to its new text.
Change = Callable[[str, Any], str]
_SECRET_SIGNS = r"(?i)key|token|secret|pass|auth|://\S*[@?]|\w{20}"


def file_to_edit(config: Config) -> Path:
    """In place of the packed default, it is a copy in the user's folder."""
    return config.path or user_file()


def check_entry(name: str, entry: JsonObject) -> None:
    if not name.strip():
        raise UsageError("A server needs a name.")
    if has_hidden(name) or re.search("[\t\n]", name):
        raise UsageError(f"The name {name!a} holds a control or hidden character.")
    if re.search("[\ud800-\udfff]", json.dumps(entry, ensure_ascii=False, default=str)):
        raise UsageError(f'Server "{name}": it holds bytes that are not valid UTF-8.')
    try:
        read_server(name, entry, Path())
    except BadValue as error:
        raise UsageError(f'Server "{name}": {error}') from None


def check_name_is_free(config: Config, name: str, taken: Collection[str] = ()) -> None:
    # A server of the user's replaces the bundled one of its name.
    if name in taken or (name in config.servers and not config.servers[name].on_demand):
        raise UsageError(f'{file_to_edit(config)} already has a server "{name}". Remove it first.')


def add_server(config: Config, name: str, entry: JsonObject) -> Path:
    return add_servers(config, {name: entry})


def add_servers(config: Config, entries: dict[str, JsonObject]) -> Path:
    def add(text: str, document: Any) -> str:
        servers = document.get(key := _spelling(document, "servers"), {})
        for name, entry in entries.items():
            check_entry(name, entry)
            check_name_is_free(config, name, servers)
        if isinstance(servers, InlineTable):
            servers.update({name: _inline(entry) for name, entry in entries.items()})
            return tomlkit.dumps(document)
        tables = {name: {key: _inline(it[key]) for key in it} for name, it in entries.items()}
        return _appended(text, {key: tables})

    return _edit(config, add, entries, owner_only=any(map(_may_hold_secret, entries.values())))


def add_private(config: Config, entry: JsonObject) -> Path:
    """Add a `[[private]]` entry, or set these keys in the one that has its path."""
    file, path = file_to_edit(config), Path(entry["path"]).resolve()
    folder = file.parent.resolve()
    is_near = path.is_relative_to(folder) and file != user_file()
    entry = entry | {"path": str(path.relative_to(folder) if is_near else path)}

    def add(text: str, document: Any) -> str:
        key, declared = _spelling(document, "private"), ConfigFile(file, text).config().private
        for table, data in zip(document.get(key, ()), declared, strict=True):
            if data.path == str(path):
                table.update({_spelling(table, name): it for name, it in entry.items()})
                return tomlkit.dumps(document)
        return _appended(text, {key: [entry]})

    return _edit(config, add, ())


def _appended(text: str, tables: JsonObject) -> str:
    """At the end of the file, since tomlkit would part the next table from its comment."""
    added = "\n" * (bool(text) + (text[-1:] not in "\n")) + tomlkit.dumps(tables)
    return text + added.replace("\n", "\r\n" if "\r\n" in text else "\n")


def _may_hold_secret(entry: JsonObject) -> bool:
    """Whether a value is written out where credentials go, and not taken from a variable."""
    values = [value for key in ("env", "headers", "oauth") for value in entry.get(key, {}).values()]
    words = " ".join([*command_of(entry)[1:], entry.get("url", "")])
    return any("${" not in str(value) for value in values) or bool(re.search(_SECRET_SIGNS, words))


def add_to_entry(config: Config, name: str, key: str, value: str) -> Path:
    """Append to one of an entry's lists, in the file and in the running configuration."""

    def append(text: str, document: Any) -> str:
        entry = _servers_with(name, document, config)[name]
        spelling = _spelling(entry, key)
        if not isinstance(entry.get(spelling), list):
            if spelling not in entry and not isinstance(entry, InlineTable):
                return _with_line(text, name, key, value)
            entry[spelling] = [entry[spelling]] if spelling in entry else []
        if value not in entry[spelling]:
            entry[spelling].append(value)
        return tomlkit.dumps(document)

    if config.one_server:
        raise UsageError(f"{name} is not in a configuration file, so that cannot be saved.")
    server = config.server(name)
    path = _edit(config, append, [name])
    if getattr(server, key) is None:
        setattr(server, key, [])
    if value not in getattr(server, key):
        getattr(server, key).append(value)
    return path


def _with_line(text: str, name: str, key: str, value: str) -> str:
    """Put a new list under an entry's header. tomlkit would put it below a later comment."""
    header = rf"""^\s*\[\s*["']?servers["']?\s*\.\s*["']?{re.escape(name)}["']?\s*].*?(\r?\n)"""
    added = tomlkit.dumps({key: [value]}).rstrip()
    changed, count = re.subn(f"(?im){header}", lambda line: line[0] + added + line[1], text)
    if count != 1:
        raise TOMLKitError(f'add {key} = ["{value}"] to the server "{name}".')
    return changed


def remove_server(config: Config, name: str) -> Path:
    def remove(text: str, document: Any) -> str:
        del _servers_with(name, document, config)[name]
        after = _with_closing_comments(text, document.as_string())
        # Without the table, a file in the working folder would no longer count as Porthole's.
        has_table = "servers" in map(normal_key, tomlkit.parse(after))
        return after if has_table else after + "\n[servers]\n"

    config.server(name)
    return _edit(config, remove, [name])


def _edit(
    config: Config, change: Change, names: Collection[str], *, owner_only: bool = False
) -> Path:
    path, default = file_to_edit(config), read_text(default_file())
    # Without the lock, one of two edits made at the same moment would be lost.
    with (state_folder() / "edit.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        before = read_text(path) if path.exists() else default
        kept = _apart_from(names, ConfigFile(path, before))
        try:
            after = change(before, tomlkit.parse(before))
        except TOMLKitError as error:
            raise UsageError(f"{path} has to be edited by hand: {error}") from None
        if _apart_from(names, ConfigFile(path, after)) != kept:
            raise UsageError(f"{path} has to be edited by hand, or other settings would change.")
        # The user's own edit keeps a file trusted, but never vouches for a stranger's entries.
        stays_trusted = before == default or is_trusted(path, before)
        write_text(path, after, owner_only=owner_only)
        if stays_trusted:
            trust_text(path, after)
    return path


def _apart_from(names: Collection[str], document: ConfigFile) -> Config:
    config = document.config()
    # A problem names its line, which an edit may move.
    others = {
        key: replace(it, problem="") for key, it in config.servers.items() if key not in names
    }
    return replace(config, servers=others, private=config.private if names else [])


def _with_closing_comments(before: str, after: str) -> str:
    """tomlkit counts the comments above a table as the end of the one before, and drops them."""
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    lines, matcher = [], SequenceMatcher(None, old, new, False)
    for change, start, end, new_start, new_end in matcher.get_opcodes():
        lines += new[new_start:new_end]
        if change != "equal":
            closing = end
            while closing > start and re.match(r"\s*(#|$)", old[closing - 1]):
                closing -= 1
            lines.append("".join(old[closing:end]).lstrip())
    return "".join(lines)


def _spelling(table: Any, key: str) -> str:
    """How the table writes a key, if it has it."""
    return next((str(each) for each in table if normal_key(each) == key), key)


def _servers_with(name: str, document: Any, config: Config) -> Any:
    if name not in (servers := document.get(_spelling(document, "servers"), {})):
        raise UsageError(f'{file_to_edit(config)} has no server "{name}".')
    return servers


def _inline(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table()
    table.update({key: _inline(item) for key, item in value.items()})
    return table
