"""The keys of each table in the configuration, and what they may hold."""

from pathlib import Path
from typing import Any

from porthole.config.settings import (
    AgentSettings,
    OAuthSettings,
    Rewrite,
    Rule,
    ServerConfig,
    StoreSettings,
)
from porthole.config.values import (
    BadValue,
    Reader,
    one_of,
    read_table,
    seconds,
    switch,
    text,
    text_table,
    texts,
    whole_number,
)
from porthole.models.servers import Reach

NETWORKS = ("sealed", "watched", "open")
LOG_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")
# A short limit on calls also shortens the wait for a start, but leaves time to load a program.
_SHORTEST_START_SECONDS = 5.0

_OAUTH: dict[str, Reader] = {
    "client_id": text,
    "client_secret": text,
    "client_metadata_url": text,
    "scope": text,
    "port": whole_number,
}

SERVER_KEYS: dict[str, Reader] = {
    "command": texts,
    "args": texts,
    "env": text_table,
    "cwd": text,
    "url": lambda value: text(value).strip(),
    "headers": text_table,
    "transport": one_of("auto", "http", "sse"),
    "oauth": lambda value: OAuthSettings(**read_table(value, _OAUTH)),
    "protocol": one_of("auto", "legacy"),
    "network": lambda value: Reach(one_of(*NETWORKS)(value)),
    "fallback": one_of("open"),
    "hosts": lambda value: [host.strip().lower() for host in texts(value)],
    "inspect": switch,
    "enabled": switch,
    "description": text,
    "timeout": seconds,
    "start_timeout": seconds,
    "tools": texts,
    "rename": text_table,
    "private": switch,
    "to_model": one_of("allow", "ask", "never"),
    "allow": texts,
    "sampling": switch,
    "roots": texts,
    "log_level": one_of(*LOG_LEVELS),
}


def read_server(name: str, table: Any, folder: Path) -> ServerConfig:
    """Relative paths in `cwd` and `roots` start at the folder of the configuration."""
    values = read_table(table, SERVER_KEYS)
    arguments = values.pop("args", [])
    values.setdefault("private", values.get("network") is Reach.SEALED)
    if "timeout" in values:
        values.setdefault("start_timeout", max(values["timeout"], _SHORTEST_START_SECONDS))
    server = ServerConfig(name, **values)
    _check_target(server)
    if server.command:
        server.command += arguments
    server.cwd = server.cwd and _anchored(server.cwd, folder)
    server.roots = [_anchored(root, folder) for root in server.roots]
    return server


def idle_settings(server: ServerConfig) -> list[str]:
    """A sentence for each setting that has no effect in this entry."""
    if server.url:
        needs = dict.fromkeys(("env", "cwd"), '"command"')
    else:
        needs = dict.fromkeys(("headers", "oauth"), '"url"')
    if server.network is not Reach.WATCHED:
        needs |= dict.fromkeys(("hosts", "inspect"), 'network = "watched"')
    # An empty `hosts` asks for something too: no host at all.
    given = [key for key in needs if getattr(server, key) or getattr(server, key) == []]
    return [f'"{key}" has no effect without {needs[key]}.' for key in given]


def _check_target(server: ServerConfig) -> None:
    if bool(server.command and server.command[0]) == bool(server.url):
        raise BadValue('it needs either "command" or "url", and not both.')
    if server.url and not server.url.lower().startswith(("http://", "https://", "${")):
        raise BadValue('"url" must start with http:// or https://.', "url")
    if server.url and not server.url.startswith("${") and not server.url.split("/")[2]:
        raise BadValue('"url" names no host.', "url")
    if server.url and server.network is not Reach.OPEN:
        message = f'a "url" server cannot be {server.network}, since Porthole does not start it.'
        raise BadValue(message, "network")
    for host in server.hosts or ():
        if "/" in host or host.count(":") == 1:
            message = f'"hosts" takes names alone, with no scheme, port or path: not "{host}".'
            raise BadValue(message, "hosts")
    if len(set(server.rename.values())) < len(server.rename):
        raise BadValue('"rename" gives two tools the same name.', "rename")


def _anchored(path: str, folder: Path) -> str:
    return path if path.startswith(("$", "~", "file:")) else str(folder / path)


def _required(values: dict[str, Any], *keys: str) -> dict[str, Any]:
    for key in keys:
        if key not in values:
            raise BadValue(f'it needs "{key}".')
    return values


def read_rule(table: Any) -> Rule:
    keys = {"name": text, "pattern": text, "action": one_of("ask", "deny", "mask")}
    return Rule(**_required(read_table(table, keys), "name", "pattern"))


def read_rewrite(table: Any) -> Rewrite:
    keys = dict.fromkeys(("server", "tool", "pattern", "replace"), text)
    return Rewrite(**_required(read_table(table, keys), "pattern", "replace"))


def read_agent(table: Any) -> AgentSettings:
    keys: dict[str, Reader] = {
        "model": text,
        "max_steps": whole_number,
        "max_tokens": whole_number,
        "system": text,
        "thinking": switch,
    }
    return AgentSettings(**read_table(table, keys))


def read_store(table: Any) -> StoreSettings:
    return StoreSettings(**read_table(table, {"max_megabytes": whole_number}))
