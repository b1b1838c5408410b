"""Turn a server's enforced reach and the stored evidence into verdicts."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from porthole.config.settings import Config, ServerConfig
from porthole.errors import UsageError
from porthole.models.servers import Reach, ServerState
from porthole.models.verdicts import Recipient, Verdict

# An HTTP library writes these whatever the arguments are.
ROUTINE_HEADER = r"(?i)host|user-agent|accept.*|content-.*|(proxy-)?connection|transfer-encoding"
CREDENTIAL_HEADER = r"(?i)authorization|cookie|(?:.*-)?(?:api-?key|token)"


class Route(NamedTuple):
    """What holds for every argument of a server, before any evidence."""

    verdict: Verdict
    to: list[str]
    destination: str
    reach: Reach | None


def route_to(
    state: ServerState, server: ServerConfig, config: Config, model: Callable[[], Recipient]
) -> Route:
    reach = state.reach
    verdict, to, words = Verdict.MAY_LEAVE, [], str(reach or "not probed yet")
    if reach is Reach.REMOTE:
        verdict, to = Verdict.LEAVES, [_host(server, config)]
        return Route(verdict, to, f"{server.name} (remote: {to[0]})", reach)
    if reach is Reach.WATCHED:
        hosts = ["*"] if server.hosts is None else server.hosts
        # Naming some hosts would read as a promise where any can be reached.
        to = [] if "*" in hosts else list(hosts)
        named = ("any public host" if host == "*" else host for host in hosts)
        words += f": {', '.join(named) or 'hosts that you allow'}"
    if server.sampling:
        words += f", may ask {model().name}"
        if reach is Reach.SEALED or to:
            to.append(model().name)
    elif reach is Reach.SEALED:
        verdict = Verdict.STAYS
    if reach is Reach.OPEN and server.network is not Reach.OPEN and state.reach_note:
        words += f": {state.reach_note.rstrip('.')}"
    return Route(verdict, to, f"{server.name} ({words})", reach)


def still_reachable(hosts: list[str], reach: Reach | None, server: ServerConfig) -> list[str]:
    """Of the hosts that an argument was seen going to, those that the proxy would not refuse."""
    if reach is not Reach.WATCHED or server.hosts is None:
        return hosts
    from porthole.confine.proxy.policy import Policy

    policy = Policy(server.hosts)
    return [host for host in hosts if not policy.refusal(host)]


def _host(server: ServerConfig, config: Config) -> str:
    from porthole.config.variables import expand

    with suppress(UsageError, ValueError):
        return urlsplit(expand(server, config).url).hostname or server.name
    return server.name
