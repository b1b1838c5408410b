"""What confinement this machine allows, found by trying it, and how to get more."""

import asyncio
import os
import sys
from collections.abc import Awaitable
from dataclasses import dataclass
from pathlib import Path

from porthole.config.settings import Config, ServerConfig
from porthole.confine.files import CANNOT_HIDE
from porthole.confine.inside.plan import Failure
from porthole.confine.launch import trial
from porthole.models.servers import Confinement, Reach

# A setting that turns user namespaces off, the value that does, and the value that undoes it.
_SWITCHES = (
    ("kernel.apparmor_restrict_unprivileged_userns", "1", "0"),
    ("kernel.unprivileged_userns_clone", "0", "1"),
    ("user.max_user_namespaces", "0", "15000"),
)


@dataclass
class Diagnosis:
    name: str
    ok: bool
    detail: str
    advice: str = ""


async def diagnose() -> list[Diagnosis]:
    config = Config(variables=dict(os.environ))
    anything, listed = ServerConfig("check"), ServerConfig("check", read=[])
    sealed, watched, rehearsed, kept = await asyncio.gather(
        _try(trial(anything, config, Reach.SEALED)),
        _try(trial(anything, config, Reach.WATCHED)),
        _try(trial(anything, config, Reach.WATCHED, discard_writes=True)),
        _try(trial(listed, config, Reach.OPEN)),
    )
    hidden, guarded = sealed, ""
    if isinstance(sealed, Confinement):
        guarded = sealed.files.summary.replace("from it", "from a confined server")
        if not sealed.files.hidden:
            hidden = Failure("namespaces", f"a sealed server can read your files: {CANNOT_HIDE}")
    return [
        _finding("sealing", sealed, "A sealed server can connect only to itself."),
        _finding("watching", watched, "A watched server's only way out is Porthole's proxy."),
        _finding("rehearsal", rehearsed, "A rehearsal sends nothing and changes no file."),
        _finding("hiding files", hidden, guarded),
        _finding("listing files", kept, "A server with `read` or `write` sees only those."),
    ]


async def _try(attempt: Awaitable[Confinement]) -> Failure | Confinement:
    try:
        return await attempt
    except Failure as failure:
        return failure


def _finding(name: str, result: Failure | Confinement, promise: str) -> Diagnosis:
    if not isinstance(result, Failure):
        return Diagnosis(name, True, promise)
    reason = str(result)
    return Diagnosis(name, False, f"{reason[0].upper()}{reason[1:]}.", _advice(result))


def _advice(failure: Failure) -> str:
    if failure.step == "namespaces":
        return namespace_advice(Path("/proc/sys"))
    if failure.step == "writes":
        return "A rehearsal can still be run, if you accept that its writes to files are real."
    if sys.platform == "linux":
        return "Use Linux 5.13 or newer, on x86_64 or aarch64, with seccomp and Landlock enabled."
    return 'Run Porthole on Linux, or set fallback = "open" to start servers unconfined.'


def namespace_advice(settings: Path) -> str:
    for name, off, on in _SWITCHES:
        path = settings / name.replace(".", "/")
        if path.is_file() and path.read_text().strip() == off:
            return (
                f"{name} is {off}. An administrator can allow user namespaces, for every program, "
                f"with `sudo sysctl -w {name}={on}`, and keep that in /etc/sysctl.d/."
            )
    return (
        "A container or a security policy forbids user namespaces. Run Porthole outside it, or "
        "give the container seccomp and AppArmor profiles that allow unshare and mount."
    )
