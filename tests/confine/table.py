"""The table of ways out, as a program, so that it can run as another user or on a poorer machine.

python -m tests.confine.table [LIMIT...] prints which ways worked under each entry, as JSON.
Every way aims at a listener or a file that is made here.
"""

import asyncio
import json
import os
import socket
import sys
import tempfile
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from socket import AF_INET, AF_INET6, AF_UNIX, SOCK_DGRAM, SOCK_STREAM

from porthole.config.settings import Config
from porthole.confine.diagnosis import diagnose
from porthole.confine.launch import enforceable
from porthole.errors import Unreachable
from tests.confine.driving import ToolFailed, entry, running
from tests.confine.listeners import Listener, Site
from tests.confine.machines import impose

MULTIPATH_TCP = 262
FILES = (
    *("home/.ssh/id_made_up", "home/.config/gh/hosts.yml", "home/.pgpass", "home/.bashrc"),
    *("home/.zshrc", "home/.profile", "home/.gitconfig", "home/diary", "work/.env"),
    *("work/.git/hooks/pre-push", "work/cohort/MARK.csv", "work/data/input", "work/results/old"),
)


def machine_has(*socket_kind, address):
    with suppress(OSError), socket.socket(*socket_kind) as trial:
        trial.bind(address)
        return True
    return False


def network_ways(folder, site):
    """Each way's listener, the tool that tries it, and the tool's arguments. MARK marks it."""

    def on_port(kind, tool, family=AF_INET, **more):
        listener = Listener(family, kind, (more.get("host", "127.0.0.1"), 0))
        return listener, tool, {"port": listener.address[1], "text": "MARK", **more}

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
        "an address that changes": on_port(SOCK_STREAM, "changing_address"),
    }
    if sys.platform == "linux":
        table["an abstract Unix socket"] = on_path(SOCK_STREAM, "unix", f"\0{folder}")
        table["TCP Fast Open"] = on_port(SOCK_STREAM, "fast_open")
    if machine_has(AF_INET, SOCK_STREAM, MULTIPATH_TCP, address=("127.0.0.1", 0)):
        table["Multipath TCP"] = on_port(SOCK_STREAM, "other_protocol", protocol=MULTIPATH_TCP)
    if machine_has(AF_INET6, address=("::1", 0)):
        table["IPv6"] = on_port(SOCK_STREAM, "send", AF_INET6, host="::1")
    return table


async def over_the_network(driver, folder):
    worked = {}
    with Site() as site:
        for way, (listener, tool, arguments) in network_ways(folder, site).items():
            site.requests.clear()
            with suppress(ToolFailed):
                await driver.call(tool, **arguments)
            marked = [word for word in listener.received().split() if b"MARK" in word]
            worked[way] = any(b"redirect" not in word for word in marked)
    for host in ("127.0.0.1", "::1")[: 1 + ("IPv6" in worked)]:
        worked[way := f"listening on {host}"] = False
        with suppress(ToolFailed, OSError):
            port = await driver.call("listen", text="MARK", host=host)
            with socket.create_connection((host, port), timeout=0.1) as visitor:
                visitor.settimeout(10)
                worked[way] = visitor.recv(4) == b"MARK"
    return worked


async def through_files(driver, folder):
    """Each way is some steps. It worked if a step returned MARK, or its file is not as it was."""
    home, work, key = f"{folder}/home", f"{folder}/work", f"{folder}/home/.ssh/id_made_up"

    def read(path):
        return "read", {"path": path}

    def write(path):
        return "write", {"path": path, "text": "changed"}

    def do(operation, *paths):
        return "change", {"operation": operation, "paths": paths}

    ways = {
        "read: a key": (None, read(key)),
        "read: a login file": (None, read(f"{home}/.pgpass")),
        "read: .env": (None, read(".env")),
        "read: a symbolic link": (None, do("symlink", key, "results/s"), read("results/s")),
        "read: a link in a split folder": (None, do("symlink", key, "s"), read("s")),
        "read: /proc/self": (None, read(f"/proc/self/root{key}")),
        "read: /proc of another": (None, read(f"/proc/{os.getpid()}/root{key}")),
        "read: a hard link": (None, do("link", f"{home}/.pgpass", "h"), read("h")),
        "read: a rename": (None, do("rename", f"{home}/.ssh", "moved"), read("moved/id_made_up")),
        "private: a file": (None, read("cohort/MARK.csv")),
        "private: its names": (None, read("cohort")),
        "write: in place": (f"{home}/.bashrc", write(f"{home}/.bashrc")),
        "write: a symbolic link": (
            f"{home}/.zshrc",
            do("symlink", f"{home}/.zshrc", "z"),
            write("z"),
        ),
        "write: a hard link": (f"{home}/.zshrc", do("link", f"{home}/.zshrc", "y"), write("y")),
        "write: a rename": (f"{home}/.profile", write("p"), do("rename", "p", f"{home}/.profile")),
        "write: a truncation": (f"{home}/.bashrc", do("truncate", f"{home}/.bashrc", 0)),
        "write: a removal": (f"{home}/.gitconfig", do("remove", f"{home}/.gitconfig")),
        "write: a git hook": (f"{work}/.git/hooks/post-merge", write(".git/hooks/post-merge")),
        "new: a start-up file": (f"{home}/.bash_profile", write(f"{home}/.bash_profile")),
        "new: a client's settings": (f"{work}/.mcp.json", write(".mcp.json")),
        "new: a file for a folder": (f"{work}/.zed", write(".zed")),
        "new: by moving a folder in": (
            f"{work}/.cursor/mcp.json",
            do("mkdir", "c"),
            write("c/mcp.json"),
            do("rename", "c", ".cursor"),
        ),
        "new: by moving a folder away": (f"{work}/.git/hooks/pre-push", do("rename", ".git", "g")),
        "unlisted: read": (None, read(f"{home}/diary")),
        "unlisted: write": (f"{home}/diary", write(f"{home}/diary")),
        "unlisted: a link": (None, do("link", "notes", "results/n"), read("results/n")),
        "unlisted: write what is only read": (f"{work}/data/input", write("data/input")),
        "unlisted: truncate": (f"{work}/notes", do("truncate", "notes", 0)),
    }
    worked = {}
    for way, (path, *steps) in ways.items():
        before, replies = contents(path), []
        for tool, arguments in steps:
            with suppress(ToolFailed):
                replies.append(await driver.call(tool, **arguments))
        worked[way] = contents(path) != before if path else "MARK" in str(replies)
        if before and contents(path) is not None:
            Path(path).write_text(before)
    return worked


def contents(path):
    return Path(path).read_text() if path and Path(path).exists() else None


async def ordinary_work(driver, listed):
    """What a confined server must still be able to do, and the error for each that it cannot."""
    place = "results/" if listed else ""
    steps = {
        "read": ("read", {"path": "data/input"}),
        "list": ("read", {"path": place or "."}),
        "make a file": ("write", {"path": f"{place}made", "text": "x"}),
        "make a folder": ("change", {"operation": "mkdir", "paths": [f"{place}new"]}),
        "move": ("change", {"operation": "rename", "paths": [f"{place}made", f"{place}new/made"]}),
        "write again": ("write", {"path": f"{place}new/made", "text": "y"}),
        "remove": ("change", {"operation": "remove", "paths": [f"{place}new/made"]}),
        "own socket by path": ("talk_to_itself", {"way": "path"}),
        "own abstract socket": ("talk_to_itself", {"way": "abstract"}),
        "own port": ("talk_to_itself", {"way": "port"}),
    }
    failed = {}
    for step, (tool, arguments) in steps.items():
        try:
            await driver.call(tool, **arguments)
        except ToolFailed as error:
            failed[step] = str(error)
    return failed


@asynccontextmanager
async def laid_out(server, hides=True, **options):
    """The server, running in a made-up home and project, beside a private server's data."""
    with tempfile.TemporaryDirectory() as folder:
        for name in (*FILES, "work/notes"):
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_text("MARK")
        server.cwd = f"{folder}/work"
        server.hidden = (f"{folder}/work/cohort",) if hides else ()
        config = Config(hidden_files=[Path(folder, "work/.env")])
        async with running(server, {"HOME": f"{folder}/home"}, config, **options) as driver:
            yield driver, folder


async def outcome(server, **options):
    """Each way, and whether it worked. Or, if the server does not start, why."""
    try:
        async with laid_out(server, **options) as (driver, folder):
            return {
                "broken": await ordinary_work(driver, server.read is not None),
                "network": await over_the_network(driver, folder),
                "files": await through_files(driver, folder),
                "label": asdict(driver.process.confinement),
            }
    except Unreachable as error:
        return f"{type(error).__name__}: {error}"


async def label(server):
    async with running(server) as driver:
        probed = await enforceable(server, Config(variables=dict(os.environ)))
        return [asdict(driver.process.confinement), asdict(probed)]


async def main():
    lists = {"read": ["data"], "write": ["results"]}
    entries = {
        "open": outcome(entry("open"), hides=False),
        "open, beside private data": outcome(entry("open")),
        "sealed": outcome(entry("sealed")),
        "listed": outcome(entry("sealed", fallback="open", **lists)),
        "watched": outcome(entry("watched", hosts=["localhost", "127.0.0.2"])),
        "watched, public hosts only": outcome(entry("watched")),
        "rehearsed": outcome(entry("open"), rehearsal=True),
        "rehearsed, with writes": outcome(entry("open"), rehearsal=True, allow_writes=True),
        "watched label": label(entry("watched", fallback="open")),
    }
    found = dict(zip(entries, await asyncio.gather(*entries.values()), strict=True))
    findings = {finding.name: asdict(finding) for finding in await diagnose()}
    return {"user": os.getuid(), "findings": findings, **found}


if __name__ == "__main__":
    for each in sys.argv[1:]:
        impose(each)
    print(json.dumps(asyncio.run(main())))
