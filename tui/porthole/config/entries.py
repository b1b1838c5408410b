"""The keys of a server's entry, and what they may hold."""

import re
from pathlib import Path
from typing import Any

from porthole.config import values
from porthole.config.network import host_and_port, is_this_machine
from porthole.config.settings import PROTOCOLS, OAuthSettings, ServerConfig
from porthole.config.values import BadValue, normal_key, one_of, read_table, text, texts
from porthole.models.servers import Reach

# The name of the bundled server for private tables.
TABLES = "tables"
NETWORKS = ("sealed", "watched", "open")
LOG_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")
# A short limit on calls also shortens the wait for a start, but leaves time to load a program.
_SHORTEST_START_SECONDS = 5.0


SERVER_KEYS = values.keys_of(
    ServerConfig,
    args=texts,
    url=lambda value: text(value).strip(),
    oauth=values.reader_of(OAuthSettings),
    protocol=one_of(*PROTOCOLS),
    network=lambda value: Reach(one_of(*NETWORKS)(value)),
    hosts=lambda value: [host.strip().lower() for host in texts(value)],
    watch=lambda value: value if isinstance(value, bool) else texts(value),
    log_level=one_of(*LOG_LEVELS),
)
del SERVER_KEYS["name"]


def read_server(name: str, table: Any, folder: Path) -> ServerConfig:
    """Read one server's table. Relative paths start at the folder of the configuration."""
    given = read_keys(table)
    arguments = given.pop("args", [])
    if "timeout" in given:
        given.setdefault("start_timeout", max(given["timeout"], _SHORTEST_START_SECONDS))
    server = ServerConfig(name, **given)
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


def read_keys(table: Any) -> dict[str, Any]:
    """What an entry sets, and the privacy that follows from that."""
    given = read_table(table, SERVER_KEYS)
    given.setdefault("private", given.get("network") is Reach.SEALED)
    given.setdefault("to_model", "ask" if given["private"] else "allow")
    return given


def is_loopback(url: str) -> bool:
    """Whether it is surely this machine. A resolver may send a name under localhost elsewhere."""
    return re.match(r"(?i)https?://(localhost|127\.0\.0\.1|\[::1])(:[^/@]+)?(/|$)", url) is not None


def is_local(server: ServerConfig) -> bool:
    """Whether it may run on this machine, as far as its entry tells."""
    if server.command or "${" in server.url.split("/")[:3][-1]:
        return True
    host = host_and_port(server.url)[0]
    return is_this_machine(host) or host in ("0.0.0.0", "::")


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
            message = f'"{key}" cannot be enforced on a server that Porthole does not start.'
            raise BadValue(message, key)
    for host in server.hosts or ():
        if "/" in host or host.count(":") == 1:
            message = f'"hosts" takes names alone, with no scheme, port or path: not "{host}".'
            raise BadValue(message, "hosts")
    if len(set(server.rename.values())) < len(server.rename):
        raise BadValue('"rename" gives two tools the same name.', "rename")


def _anchored(path: str, folder: Path) -> str:
    return path if path.startswith(("$", "~", "file:")) else str(folder / path)
