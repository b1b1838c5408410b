"""What confinement denied a server, and the line in its entry that would allow it."""
# ruff: noqa: PTH110, PTH112, PTH116, PTH118

import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import starmap
from pathlib import Path

from porthole.config.files import read_text
from porthole.config.settings import ServerConfig
from porthole.config.variables import dotenv_values
from porthole.confine.inside.plan import Plan, allows, parent, upwards
from porthole.errors import UsageError

_MOST_KEPT, _MOST_SHOWN, _MOST_TEXT = 100, 3, 20_000
_REFUSED = (
    r"(?i)(permission|access) ?(denied|error)|not permitted|read-only file|resource busy"
    r"|unable to open|\bE(ACCES|PERM|ROFS|BUSY)\b"
)
_MISSING = r"(?i)no such file|\bENOENT\b|does not exist|not found|no files? found"
# What runtimes say of a library that they cannot read.
_NO_LIBRARY = r"no package called|ClassNotFound|NoClassDef|Cannot find module|No module"
_PATH = (
    r"""'([^'\n]{1,4096})'|"([^"\n]{1,4096})"|(?<![\w/:.])(~?/[^\s:'",)]{1,4096})"""
    # As a shell says it: "sh: 1: build/tool: Permission denied".
    r"|(?<=: )([\w.][^\s:]{0,4096})(?=: |$)"
)
# The C library and desktop toolkits try these unasked, and do without them.
_ROUTINE_SOCKETS = r"nscd|/systemd/|dbus|/bus$|avahi|/sss/|X11|wayland|pulse|/dev/log"


class Denials:
    """One process's recent denials. `kind` is host, socket, listen, read, write or newer."""

    def __init__(self, server: ServerConfig, plan: Plan) -> None:
        self._server, self._plan = server, plan
        self._times: dict[tuple[str, str, int], float] = {}
        self._started = time.time()
        # Added to every explanation, as when a launcher's download could not be had.
        self.notice = ""
        # The requests that wait for a person: each one's host, and when it counts as late.
        self._waiting: list[tuple[str, float]] = []

    @contextmanager
    def waiting(self, host: str, usual_seconds: float = 0) -> Iterator[None]:
        """Note that a request waits for an answer. The server's own time limit runs meanwhile."""
        self._waiting.append(request := (host, time.time() + usual_seconds))
        try:
            yield
        finally:
            self._waiting.remove(request)

    def add(self, kind: str, what: str, port: int = 0) -> None:
        if kind == "socket" and re.search(_ROUTINE_SOCKETS, what):
            return
        self._times.pop((kind, what, port), None)
        self._times[kind, what, port] = time.time()
        if len(self._times) > _MOST_KEPT:
            del self._times[next(iter(self._times))]

    @property
    def hosts(self) -> list[str]:
        return list(dict.fromkeys(what for kind, what, _ in self._times if kind == "host"))

    def explain(self, text: str, since: float) -> str:
        """A line for each denial since then, and for each denied file that an error names."""
        if not self._plan.folder:
            return ""
        seen = [denial for denial, when in reversed(self._times.items()) if when >= since]
        named = self._named_in(text := text[-_MOST_TEXT:])
        ordered = sorted(dict.fromkeys([*named, *seen]), key=lambda denial: denial[0] != "host")
        lines = list(dict.fromkeys(filter(None, starmap(self._sentence, ordered))))[:_MOST_SHOWN]
        if waiting := [host for host, late_at in self._waiting if late_at <= time.time()]:
            lines.append(
                f"Its request to {waiting[0]} was still waiting for your answer, so the server's"
                " own time limit has probably run out. Call it again."
            )
        lines += self._hidden_variables(text)
        if not lines and self._plan.listed and re.search(f"{_REFUSED}|{_NO_LIBRARY}", text):
            lines.append("It may use only the files that its `read` and `write` list.")
        return "\n".join(filter(None, [self.notice, *lines]))

    def _hidden_variables(self, text: str) -> list[str]:
        """A line for the variables that an error names, and that only a hidden .env file has."""
        names: set[str] = set()
        for path in self._plan.blank:
            with suppress(UsageError):
                names.update(dotenv_values(read_text(Path(path)), interpolate=False))
        named = sorted(names.intersection(re.findall(r"\w+", text)) - self._server.env.keys())
        pairs = ", ".join(f'{name} = "${{{name}}}"' for name in named)
        advice = f"To give it {', '.join(named)}, set env = {{ {pairs} }} in its entry."
        return [f"The .env file reads as empty to a confined server. {advice}"] if named else []

    def _named_in(self, text: str) -> list[tuple[str, str, int]]:
        """The kernel tells nobody of most denied files, so they are looked for in the error."""
        found = []
        for line in text.splitlines():
            if (refused := re.search(_REFUSED, line)) or re.search(_MISSING, line):
                for word in map("".join, re.findall(_PATH, line)[:10]):
                    with suppress(OSError, ValueError):
                        path = os.path.realpath(os.path.join(self._plan.cwd, word))
                        # A bare word, such as EACCES, is taken for a file only if there is one.
                        is_file = re.search(r"/|\.\w{1,7}$", word) or os.path.exists(path)
                        if is_file and (kind := self._kind_of_denial(path, bool(refused))):
                            found.append((kind, path, 0))
        # An error does not say which access failed, so a write is guessed only as a last resort.
        return [denial for denial in found if denial[0] == "read"] or found

    def _kind_of_denial(self, path: str, refused: bool) -> str:
        plan = self._plan
        # Whether a private file exists is private too.
        may_exist = os.path.exists(path) or set(upwards(path)).intersection(plan.private)
        if may_exist and not allows(plan.read, path):
            return "read"
        if refused and not allows(plan.write, path) and os.path.isdir(parent(path)):
            return "write"
        is_new = refused and os.stat(path).st_ctime > self._started
        return "newer" if is_new and os.access(path, os.R_OK | os.W_OK) else ""

    def _sentence(self, kind: str, what: str, port: int) -> str:
        server = self._server
        if kind == "host":
            place = f"It was denied a connection to {f'[{what}]' if ':' in what else what}:{port}"
            if self._plan.reach == "sealed":
                keys = f'network = "watched" and {_line("hosts", [what])}'
                return f"{place}, since it is sealed. To allow that, set {keys} in its entry."
            hosts = ["*"] if server.hosts is None else server.hosts
            if what in hosts:
                return ""
            return f"{place}. To allow that, set {_line('hosts', [*hosts, what])} in its entry."
        if kind == "socket":
            return (
                f"It was denied the Unix socket {what}, which belongs to another program. Have it "
                'connect to 127.0.0.1 instead, with network = "watched" and hosts = ["127.0.0.1"].'
            )
        if kind == "newer":
            return f"{what} is newer than the server's start, which may be why. Restart the server."
        if kind == "listen":
            return (
                "It was denied listening on a port, which takes user namespaces or TCP signatures "
                'on this kernel. To allow that, set network = "open" in its entry.'
            )
        denied = f"It was denied {'reading' if kind == 'read' else 'writing'} {what}"
        if kind == "write" and self._plan.discard_writes:
            return f"{denied}, since a rehearsal changes no file."
        above = set(upwards(what))
        if above.intersection(self._plan.withheld):
            return f"{denied}, which is Porthole's own."
        if private := above.intersection(self._plan.private):
            return (
                f"{min(private)} is private data, so it is hidden from this server. Use a private"
                f" server for it, or set {_line('read', [*(server.read or ()), min(private)])} in"
                " this entry. It then counts as private, and sees only what is listed."
            )
        if above.intersection(self._plan.credentials):
            denied += ", which holds credentials"
        elif kind == "write" and not self._plan.listed:
            denied += ", which decides what runs later"
        path = what if os.path.exists(what) or not self._plan.listed else parent(what)
        if self._plan.listed:
            line = _line(kind, [*(getattr(server, kind) or ()), path])
            return f"{denied}. To allow that, set {line} in its entry."
        lines = [_line("read", [path]), _line("write", [self._plan.cwd])]
        both = " and ".join(lines) if kind == "read" else _line("write", [self._plan.cwd, path])
        first = "" if os.path.exists(path) else "make it, and "
        advice = f"To allow that, {first}set {both} in its entry. It then sees only what is listed."
        return f"{denied}. {advice}"


def _line(key: str, values: list[str]) -> str:
    return f"{key} = {json.dumps(values, ensure_ascii=False)}"
