"""The sandbox-exec command that confines a server on macOS. It has never been run on a Mac."""

import json
import os
import sys
from pathlib import Path

from porthole.confine.inside.plan import Plan, upwards

PROGRAM = "/usr/bin/sandbox-exec"
# System services can fetch a URL for their client, so only these few may be asked for anything.
# trustd is not one of them: it fetches the addresses that a certificate names.
_SERVICES = (
    "com.apple.system.opendirectoryd.libinfo",
    "com.apple.system.opendirectoryd.membership",
    "com.apple.system.notification_center",
    "com.apple.bsd.dirhelper",
)
# It compiles shaders, and a local model gets no graphics processor without it.
_METAL = "com.apple.MTLCompilerService"
# What a program needs in order to start, beyond the system's files.
_DEVICES = '(literal "/") (regex #"^/dev/(fd/|std|tty$|u?random$|dtracehelper$|autofs)")'


def add_sandbox(plan: Plan, proxy_port: int | None) -> None:
    if plan.discard_writes:
        plan.refuse_writes()
    # Its own Unix sockets are told from the host's by their folder.
    if not plan.only_hides:
        plan.environment["TMPDIR"] = plan.scratch
    # The probe runs inside the sandbox, on Porthole's own Python.
    if plan.listed:
        needed = (sys.prefix, sys.base_prefix, Path(__file__).parents[1])
        plan.read |= {os.path.realpath(path): True for path in needed}
    plan.sandbox = command(plan, proxy_port)


def _quoted(path: str) -> str:
    return json.dumps(path, ensure_ascii=False)


def command(plan: Plan, proxy_port: int | None) -> list[str]:
    """In a profile, the last rule that matches decides."""
    rules = ["(version 1)", "(allow default)"]
    if plan.reach != "open":
        rules += _network_rules(plan, proxy_port)
    rules += ["(deny file-read-data file-write*)", f"(allow file-read-data {_DEVICES})"]
    for operation, paths in (("file-read-data", plan.read), ("file-write*", plan.write)):
        for path, allowed in sorted(paths.items()):
            verb = "allow" if allowed else "deny"
            rules.append(f"({verb} {operation} (subpath {_quoted(path)}))")
    for folder in (*plan.listable, *[plan.cwd] * plan.listed):
        rules.append(f"(allow file-read-data (literal {_quoted(folder)}))")
    # Libraries look for `.env` unasked, and die of any error but that it is missing.
    absent = "file-read-data file-read-metadata file-test-existence (with errno ENOENT)"
    rules += [f"(deny {absent} (literal {_quoted(path)}))" for path in plan.blank]
    # A folder that is moved would take a denied path out of its rule.
    denied = [path for path, allowed in plan.write.items() if not allowed]
    for folder in sorted({each for path in denied for each in upwards(path)[1:]}):
        rules.append(f"(deny file-write-unlink (literal {_quoted(folder)}))")
    return [PROGRAM, "-p", "\n".join(rules)]


def _network_rules(plan: Plan, proxy_port: int | None) -> list[str]:
    services = " ".join(f'(global-name "{name}")' for name in _SERVICES)
    own = f"(subpath {_quoted(plan.scratch)})"
    rules = [
        "(deny network*)",
        "(deny appleevent-send lsopen job-creation mach-priv-task-port)",
        "(deny mach-lookup)",
        f"(allow mach-lookup {services})",
        f'(allow mach-lookup (global-name "{_METAL}") (xpc-service-name "{_METAL}"))',
        f"(allow network-bind network-inbound (local unix-socket {own}))",
        f"(allow network-outbound (remote unix-socket {own}))",
    ]
    if proxy_port:
        rules.append(f'(allow network-outbound (remote tcp "localhost:{proxy_port}"))')
    if plan.port:
        rules.append(f'(allow network-bind network-inbound (local tcp "localhost:{plan.port}"))')
    return rules
