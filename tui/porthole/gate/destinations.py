"""Turn a server's enforced reach and the stored evidence into verdicts."""

from collections.abc import Callable
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import NamedTuple
from urllib.parse import urlsplit

from porthole.config.settings import Config, ServerConfig
from porthole.errors import UsageError
from porthole.models.servers import Reach, ServerState
from porthole.models.verdicts import Reader, Verdict


class Route(NamedTuple):
    """What holds for every argument of a server, before any evidence."""

    verdict: Verdict
    to: list[str]
    destination: str


def route(
    state: ServerState, server: ServerConfig, config: Config, model: Callable[[], Reader]
) -> Route:
    reach = state.reach
    verdict, to, words = Verdict.MAY_LEAVE, [], str(reach or "not probed yet")
    if reach is Reach.REMOTE:
        verdict, to = Verdict.LEAVES, [_host(server, config)]
        return Route(verdict, to, f"{server.name} (remote: {to[0]})")
    if reach is Reach.WATCHED:
        to = list(server.hosts or [])
        words += ": " + (
            "any public host" if server.hosts is None else ", ".join(to) or "no host yet"
        )
    if server.sampling:
        words += f", may ask {model().name}"
        # Naming the model alone would read as a promise where any host can be reached.
        if reach is Reach.SEALED or (reach is Reach.WATCHED and server.hosts is not None):
            to.append(model().name)
    elif reach is Reach.SEALED:
        verdict = Verdict.STAYS
    if reach is Reach.OPEN and server.network is not Reach.OPEN and state.reach_note:
        words += f": {state.reach_note.rstrip('.')}"
    return Route(verdict, to, f"{server.name} ({words})")


def still_reachable(hosts: list[str], reach: Reach | None, server: ServerConfig) -> list[str]:
    """Of the hosts that an argument was seen going to, those that the proxy would not refuse."""
    if reach is not Reach.WATCHED or server.hosts is None:
        return hosts
    globs = [glob.lower() for glob in server.hosts]
    return [host for host in hosts if any(fnmatchcase(host.lower(), glob) for glob in globs)]


def _host(server: ServerConfig, config: Config) -> str:
    from porthole.config.variables import expand

    with suppress(UsageError, ValueError):
        return urlsplit(expand(server, config).url).hostname or server.name
    return server.name
