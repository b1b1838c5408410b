"""The keys of each table in the configuration, and what they may hold."""

import os
import re
from pathlib import Path
from typing import Any

from porthole.config.settings import (
    AgentSettings,
    OAuthSettings,
    PrivateData,
    Rewrite,
    Rule,
    ServerConfig,
    StoreSettings,
)
from porthole.config.values import (
    BadValue,
    Reader,
    normal_key,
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

_PROTOCOLS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28")
# The name of the bundled server for private tables.
TABLES = "tables"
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
    "redirect_host": one_of("127.0.0.1", "localhost"),
    "grant": one_of("authorization_code", "client_credentials"),
    "issuer": text,
    "private_key": text,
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
    "protocol": one_of("auto", "legacy", *_PROTOCOLS),
    "network": lambda value: Reach(one_of(*NETWORKS)(value)),
    "fallback": one_of("open"),
    "hosts": lambda value: [host.strip().lower() for host in texts(value)],
    "inspect": switch,
    "read": texts,
    "write": texts,
    "watch": lambda value: value if isinstance(value, bool) else texts(value),
    "enabled": switch,
    "description": text,
    "timeout": seconds,
    "start_timeout": seconds,
    "tools": texts,
    "hide_tools": texts,
    "rename": text_table,
    "private": switch,
    "to_model": one_of("allow", "ask", "never"),
    "to_model_allow": texts,
    "share_columns": switch,
    "allow": texts,
    "sampling": switch,
    "roots": texts,
    "log_level": one_of(*LOG_LEVELS),
}


def read_server(name: str, table: Any, folder: Path) -> ServerConfig:
    """Read one server's table. Relative paths start at the folder of the configuration."""
    values = read_table(table, SERVER_KEYS)
    arguments = values.pop("args", [])
    _set_privacy_defaults(values)
    if "timeout" in values:
        values.setdefault("start_timeout", max(values["timeout"], _SHORTEST_START_SECONDS))
    server = ServerConfig(name, **values)
    _check_target(server)
    if server.command:
        server.command += arguments
    server.cwd = server.cwd and _anchored(server.cwd, folder)
    for paths in (server.roots, server.read, server.write, server.watch):
        if isinstance(paths, list):
            paths[:] = [_anchored(path, folder) for path in paths]
    if server.oauth and server.oauth.private_key:
        server.oauth.private_key = _anchored(server.oauth.private_key, folder)
    return server


def only_restricts(name: str, table: Any) -> bool:
    """Whether the table starts nothing, and only restricts a server that is defined elsewhere."""
    keys = {"private", "to_model", *["enabled"] * (name == TABLES)}
    return isinstance(table, dict) and bool(table) and set(map(normal_key, table)) <= keys


def read_restriction(name: str, table: Any) -> ServerConfig:
    return ServerConfig(name, **_set_privacy_defaults(read_table(table, SERVER_KEYS)))


def _set_privacy_defaults(values: dict[str, Any]) -> dict[str, Any]:
    values.setdefault("private", values.get("network") is Reach.SEALED)
    values.setdefault("to_model", "ask" if values["private"] else "allow")
    return values


def is_loopback(url: str) -> bool:
    """Whether it is surely this machine. A resolver may send a name under localhost elsewhere."""
    return re.match(r"(?i)https?://(localhost|127\.0\.0\.1|\[::1])(:[^/@]+)?(/|$)", url) is not None


def is_local(server: ServerConfig) -> bool:
    """Whether it may run on this machine, as far as its entry tells."""
    return bool(server.command) or is_loopback(server.url) or "${" in server.url.split("/")[:3][-1]


def idle_settings(server: ServerConfig) -> list[str]:
    """A sentence for each setting that has no effect in this entry."""
    needs: dict[str, str] = {}
    if not server.command:
        needs |= dict.fromkeys(("env", "cwd", "watch"), '"command"')
    if not server.url:
        needs |= dict.fromkeys(("headers", "oauth"), '"url"')
    if server.network is not Reach.WATCHED:
        needs |= dict.fromkeys(("hosts", "inspect"), 'network = "watched"')
    # An empty `hosts` asks for something too: no host at all.
    given = [key for key in needs if getattr(server, key) or getattr(server, key) == []]
    return [f'"{key}" has no effect without {needs[key]}.' for key in given]


def _check_target(server: ServerConfig) -> None:
    if not (server.command[0] if server.command else server.url):
        raise BadValue('it needs either "command" or "url".')
    if server.command and server.url and not is_loopback(server.url):
        message = 'with "command", "url" is where that program listens on 127.0.0.1 or localhost.'
        raise BadValue(message, "url")
    if server.url and not server.url.lower().startswith(("http://", "https://", "${")):
        raise BadValue('"url" must start with http:// or https://.', "url")
    if server.url and not server.url.startswith("${") and not server.url.split("/")[2]:
        raise BadValue('"url" names no host.', "url")
    if not server.command and server.network is not Reach.OPEN:
        message = f'a "url" server cannot be {server.network}, since Porthole does not start it.'
        raise BadValue(message, "network")
    for key in ("read", "write"):
        if not server.command and getattr(server, key) is not None:
            raise BadValue(
                f'"{key}" cannot be enforced on a server that Porthole does not start.', key
            )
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


def _beside(file: Path, value: Any) -> str:
    """A path as the file means it."""
    return str(file.absolute().parent / os.path.expanduser(text(value)))  # noqa: PTH111 (never raises)


def read_rule(table: Any, file: Path) -> Rule:
    keys: dict[str, Reader] = {
        "name": text,
        "pattern": text,
        "values": lambda value: _beside(file, value),
        "columns": texts,
        "action": one_of("ask", "deny", "mask"),
    }
    values = _required(read_table(table, keys), "name")
    if ("pattern" in values) == ("values" in values):
        raise BadValue('it needs "pattern" or "values", and not both.')
    if "columns" in values and "values" not in values:
        raise BadValue('"columns" goes with "values".', "columns")
    return Rule(**values, source=str(file))


def read_private(table: Any, file: Path) -> PrivateData:
    keys: dict[str, Reader] = {
        "path": lambda value: os.path.realpath(_beside(file, value)),
        "to_model": one_of("ask", "never"),
        "ids": lambda value: tuple(texts(value)),
        "share_columns": switch,
        "min_group": whole_number,
    }
    return PrivateData(
        **_required(read_table(table, keys), "path"), is_served=True, source=str(file)
    )


def read_rewrite(table: Any) -> Rewrite:
    keys = dict.fromkeys(("server", "tool", "pattern", "replace"), text)
    return Rewrite(**_required(read_table(table, keys), "pattern", "replace"))


def read_agent(table: Any) -> AgentSettings:
    keys: dict[str, Reader] = {
        "model": text,
        "provider": one_of("anthropic", "bedrock", "vertex", "foundry"),
        "base_url": lambda value: text(value).strip(),
        "command": texts,
        "start_timeout": seconds,
        "api_key": text,
        "region": text,
        "project": text,
        "resource": text,
        "max_steps": whole_number,
        "max_tokens": whole_number,
        "system": text,
        "thinking": switch,
    }
    agent = AgentSettings(**read_table(table, keys))
    if agent.base_url and not agent.base_url.lower().startswith(("http://", "https://", "${")):
        raise BadValue('"base_url" must start with http:// or https://.', "base_url")
    if agent.command and not (is_loopback(agent.base_url) and agent.provider == "anthropic"):
        raise BadValue(
            '"command" needs the "base_url" where that program listens, such as'
            ' http://127.0.0.1:8080, and no "provider".',
            "command",
        )
    return agent


def read_store(table: Any) -> StoreSettings:
    return StoreSettings(**read_table(table, {"max_megabytes": whole_number}))
