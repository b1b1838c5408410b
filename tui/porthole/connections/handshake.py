"""Find out which era a server speaks, without ever mistaking a slow server for an old one.

Silence may mean that a server is still starting, or that it ignores a greeting it does not know.
So the other era's greeting follows on the same connection, and both stay open until one is
answered. Nothing is abandoned or restarted for being slow.
"""

import asyncio
from collections.abc import Callable, Coroutine

from porthole.config.settings import MODERN_VERSIONS, OLD_VERSIONS
from porthole.connections.errors import Broken, Dropped, Ended, NetworkTrouble
from porthole.connections.messages import UNSUPPORTED_PROTOCOL_VERSION
from porthole.connections.session import CLIENT_INFO, META, Rejected, Session
from porthole.models.plain import Json, JsonObject
from porthole.models.servers import Catalog, member

PROBE_SECONDS = 1.5
# A web server nearly always answers something, so its silence more likely means that it is slow.
HTTP_PROBE_SECONDS = 2.5
_TURN_SECONDS = 0.05
# The probe crashes some old servers, so one known to be old has most of its start time first.
REMEMBERED_SHARE = 0.75
_PROBE_NOTE = (
    "It did not take up the version probe. Errors here about server/discover are expected."
)

Greeting = Callable[[Session], Coroutine[None, None, Catalog]]


async def shake_hands(session: Session, *, old_first: bool) -> Catalog:
    """Returns a catalog that holds what the server says about itself, and no lists yet."""
    server = session.server
    if server.protocol in MODERN_VERSIONS:
        catalog = await _discover(session, server.protocol)
    elif server.protocol != "auto":
        catalog = await _initialize(session)
    elif old_first:
        patience = server.start_timeout * REMEMBERED_SHARE
        catalog = await _either(session, _initialize, _discover, patience)
    else:
        patience = HTTP_PROBE_SECONDS if session.transport == "http" else PROBE_SECONDS
        catalog = await _either(session, _discover, _initialize, patience)
        if catalog.protocol not in MODERN_VERSIONS:
            session.logs.note(_PROBE_NOTE)
    session.protocol, session.capabilities = catalog.protocol, catalog.capabilities
    if not session.modern:
        await session.notify("notifications/initialized")
    return catalog


async def _either(session: Session, first: Greeting, second: Greeting, patience: float) -> Catalog:
    tasks = {first: asyncio.create_task(first(session))}
    try:
        # Counted in turns of the loop, since time that we were too busy to listen is not silence.
        while (patience > 0 or session.knows_probe) and not tasks[first].done():
            await asyncio.wait(tasks.values(), timeout=_TURN_SECONDS)
            patience -= _TURN_SECONDS
        if not tasks[first].done() or _is_refusal(tasks[first].exception()):
            tasks[second] = asyncio.create_task(second(session))
            return await _settle(session, tasks[_initialize], tasks[_discover])
        return tasks[first].result()
    finally:
        for task in tasks.values():
            if not task.cancel() and not task.cancelled():
                task.exception()


async def _settle(
    session: Session, old: asyncio.Task[Catalog], new: asyncio.Task[Catalog]
) -> Catalog:
    """A server that has accepted `initialize` stays in that era, so that answer comes first."""
    await asyncio.wait([old, new], return_when=asyncio.FIRST_COMPLETED)
    accepted = new.done() and not new.exception()
    await asyncio.wait([old], timeout=PROBE_SECONDS if accepted else None)
    refusal = old.exception() if old.done() else None
    if old.done() and not _is_refusal(refusal) and not (refusal and accepted):
        return old.result()
    said_modern = isinstance(refusal, Rejected) and refusal.code == UNSUPPORTED_PROTOCOL_VERSION
    # A process that has answered is up, and may be ignoring the probe. HTTP always answers.
    patient = said_modern or session.transport == "http"
    await asyncio.wait([new], timeout=None if patient else PROBE_SECONDS * 4)
    if new.done() and (said_modern or not _is_refusal(new.exception())):
        return new.result()
    return old.result()


def _is_refusal(error: BaseException | None) -> bool:
    """Whether it may be the answer of a server from the other era. Some just hang up."""
    if isinstance(error, Ended | NetworkTrouble):
        return isinstance(error, Dropped)
    return isinstance(error, Rejected | Broken)


async def _initialize(session: Session) -> Catalog:
    wanted = session.server.protocol
    params = {
        "protocolVersion": wanted if wanted in OLD_VERSIONS else OLD_VERSIONS[-1],
        "capabilities": session.client_capabilities,
        "clientInfo": CLIENT_INFO,
    }
    result = await session.request("initialize", params, protocol="")
    protocol = result.get("protocolVersion")
    if protocol not in OLD_VERSIONS:
        raise _mismatch([protocol])
    if wanted in OLD_VERSIONS and protocol != wanted:
        raise Broken(f"answers with protocol version {protocol}, and {wanted} was asked for")
    return _catalog(session, protocol, result, result.get("serverInfo"))


async def _discover(session: Session, protocol: str = MODERN_VERSIONS[-1]) -> Catalog:
    try:
        result = await session.request("server/discover", {}, protocol=protocol)
    except Rejected as error:
        if error.code != UNSUPPORTED_PROTOCOL_VERSION:
            raise
        protocol, session.knows_probe = _newest_shared(member(error.data, "supported")), True
        result = await session.request("server/discover", {}, protocol=protocol)
    protocol = _newest_shared(result.get("supportedVersions"))
    info = member(result, "_meta", f"{META}serverInfo") or result.get("serverInfo")
    return _catalog(session, protocol, result, info)


def _newest_shared(offered: Json) -> str:
    versions = offered if isinstance(offered, list) else []
    for version in reversed(MODERN_VERSIONS):
        if version in versions:
            return version
    raise _mismatch(versions)


def _mismatch(versions: list[Json]) -> Broken:
    return Broken(
        f"speaks protocol version {', '.join(map(str, versions)) or 'unknown':.100}, and Porthole "
        f"speaks {OLD_VERSIONS[0]} to {MODERN_VERSIONS[-1]}"
    )


def _catalog(session: Session, protocol: str, result: JsonObject, info: Json) -> Catalog:
    instructions, capabilities = result.get("instructions"), result.get("capabilities")
    return Catalog(
        instructions=instructions if isinstance(instructions, str) else "",
        protocol=protocol,
        transport=session.transport,
        capabilities=capabilities if isinstance(capabilities, dict) else {},
        info=info if isinstance(info, dict) else {},
    )
