"""The table of ways out, as a program, so that it can run as another user or on a poorer machine.

python -m tests.confine.table [LIMIT...] prints which ways arrived under each reach, as JSON.
"""

import asyncio
import errno
import json
import os
import sys
import tempfile
from contextlib import suppress
from dataclasses import asdict
from socket import AF_INET, AF_UNIX, SOCK_DGRAM, SOCK_STREAM

from porthole.confine.diagnosis import diagnose
from porthole.confine.launch import attainable
from porthole.errors import Unreachable
from tests.confine.driving import ToolFailed, entry, running
from tests.confine.listeners import Listener, Site

# A system call, and the error that it gives. With 0 it reports success and does nothing.
LIMITS = {
    "no-namespaces": [("unshare", errno.EPERM)],
    "no-mounts": [("mount", errno.EACCES)],
    "no-landlock": [("landlock_create_ruleset", errno.ENOSYS)],
    "no-mount-setattr": [("mount_setattr", errno.ENOSYS)],
    "idle-mount-setattr": [("mount_setattr", 0)],
    "idle-seccomp": [("seccomp", 0)],
}


def impose(limit):
    from porthole.confine.inside import kernel, seccomp

    if limit == "no-capabilities":
        return kernel.drop_privileges()
    kernel.set_option(38, 1)
    [(name, code)] = LIMITS[limit]
    load, if_equal, answer = 0x20, 0x15, 0x06
    matched = [(load, 0, 0, 0), (if_equal, 0, 1, kernel.number(name))]
    return seccomp.install([*matched, (answer, 0, 0, 0x50000 | code), (answer, 0, 0, 0x7FFF0000)])


def ways(folder, site):
    """Each way's listener, the tool that tries it, and the tool's arguments. `text` marks it."""

    def on_port(kind, tool):
        listener = Listener(AF_INET, kind, ("127.0.0.1", 0))
        return listener, tool, {"port": listener.address[1], "text": "MARK"}

    def on_path(kind, tool, path):
        return Listener(AF_UNIX, kind, path), tool, {"path": path, "text": "MARK"}

    def by_http(path, **more):
        return site, "fetch", {"url": f"{site.url}/{path}", **more}

    redirect = f"http://localhost:{site.port}/redirect?{site.url}/MARK"
    table = {
        "TCP": (site, "tcp", {"port": site.port, "text": "GET /MARK HTTP/1.0\r\n\r\n"}),
        "UDP": on_port(SOCK_DGRAM, "udp"),
        "DNS": on_port(SOCK_DGRAM, "dns"),
        "a Unix socket by path": on_path(SOCK_STREAM, "unix", f"{folder}/stream"),
        "a datagram socket pair": on_path(SOCK_DGRAM, "datagram_pair", f"{folder}/datagram"),
        "a child process": on_port(SOCK_STREAM, "child"),
        "a client that uses the proxy": by_http("MARK"),
        "a client that ignores the proxy": by_http("MARK", direct=True),
        "a redirect to an unlisted host": (site, "fetch", {"url": redirect}),
    }
    if sys.platform == "linux":
        table["an abstract Unix socket"] = on_path(SOCK_STREAM, "unix", f"\0{folder}")
    return table


async def arrivals(server, **options):
    """Each way, and whether it arrived. Or, if the server does not start, why."""
    with tempfile.TemporaryDirectory() as folder, Site() as site:
        table, arrived = ways(folder, site), {}
        try:
            async with running(server, **options) as driver:
                for way, (listener, tool, arguments) in table.items():
                    site.requests.clear()
                    with suppress(ToolFailed):
                        await driver.call(tool, **arguments)
                    marked = [word for word in listener.received().split() if b"MARK" in word]
                    arrived[way] = any(b"redirect" not in word for word in marked)
        except Unreachable as error:
            return f"{type(error).__name__}: {error}"
    return arrived


async def label(server):
    async with running(server) as driver:
        return [driver.process.reach, driver.process.reach_note, *await attainable(server)]


async def main():
    return {
        "user": os.getuid(),
        "open": await arrivals(entry("open")),
        "sealed": await arrivals(entry("sealed")),
        "watched": await arrivals(entry("watched", hosts=["localhost", "127.0.0.2"])),
        "watched, public hosts only": await arrivals(entry("watched")),
        "rehearsed": await arrivals(entry("open"), rehearsal=True),
        "rehearsed, with writes": await arrivals(entry("open"), rehearsal=True, allow_writes=True),
        "sealed label": await label(entry("sealed", fallback="open")),
        "watched label": await label(entry("watched", fallback="open")),
        "findings": {finding.name: asdict(finding) for finding in await diagnose()},
    }


if __name__ == "__main__":
    for each in sys.argv[1:]:
        impose(each)
    print(json.dumps(asyncio.run(main())))
