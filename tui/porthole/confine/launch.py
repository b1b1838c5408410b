"""Start a server under the confinement that its entry asks for, or say why that cannot be.

The reach that a server would get, without starting it.
"""

import ipaddress
import os
import shutil
import socket
import sys
import tempfile
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import urlsplit

from porthole.config.files import config_folder, state_folder
from porthole.config.settings import Config, ServerConfig
from porthole.confine import environment, programs
from porthole.confine.inside.plan import PROXY_PORT, SCRATCH, Failure, Plan, during
from porthole.confine.process import Process
from porthole.errors import Unreachable
from porthole.models.servers import Contact, Reach

__all__ = ["Process", "WritesNotConfined", "launch", "private_paths", "start"]

OnContact = Callable[[Contact], Awaitable[None]]
# Sealed or in a rehearsal, launchers use what they have already downloaded.
_OFFLINE = {"UV_OFFLINE": "1", "npm_config_offline": "true"}


class WritesNotConfined(Unreachable):
    """A rehearsal would send nothing, but its writes to files would be real."""


def private_paths(config: Config) -> list[Path]:
    """What to `hide`: the state, the keys, and the files that say how servers are confined."""
    files = (Path(".env").absolute(), config_folder() / "config.toml", config.path)
    # `.env` is also a common name for a virtual environment.
    present = [path for path in files if path and path.is_file()]
    return list(dict.fromkeys([state_folder(), *present, *config.hidden_files]))


def _read_only_folders() -> list[str]:
    """No server may write the user's first configuration. PORTHOLE_HOME may hold other work."""
    if os.environ.get("PORTHOLE_HOME"):
        return []
    with suppress(OSError):
        config_folder().mkdir(parents=True, exist_ok=True)
        return [str(config_folder())]
    return []


def shortfall(server: ServerConfig, failure: Failure) -> str:
    return f"It cannot be {server.network}: {failure}."


async def launch(
    server: ServerConfig,
    variables: Mapping[str, str],
    *,
    on_contact: OnContact,
    hide: Sequence[Path] = (),
    rehearsal: bool = False,
    allow_writes: bool = False,
) -> Process:
    """`on_contact` is awaited before any byte goes out. If it raises, the request is refused."""
    if not server.command:
        raise Unreachable(f"{server.name} has a URL, so everything that is sent to it leaves.")
    if any("\0" in text for text in (*server.command, server.cwd, *server.env.values())) or any(
        not name or "=" in name or "\0" in name for name in server.env
    ):
        raise Unreachable(f"{server.name} cannot start: its entry holds a NUL, or = in a name.")
    base = environment.server_environment(server, variables)
    folder = programs.working_folder(server)
    program = programs.find_program(server, base["PATH"], folder)

    async def attempt(reach: Reach, *, discard_writes: bool = False) -> Process:
        plan = Plan(
            program=program,
            arguments=[program, *server.command[1:]],
            environment=base | _OFFLINE if rehearsal or reach == Reach.SEALED else dict(base),
            cwd=str(folder),
            reach=reach.value,
            hide=[str(path.absolute()) for path in hide],
            read_only=_read_only_folders() if hide and reach != Reach.OPEN else [],
            discard_writes=discard_writes,
        )
        return await start(server, plan, on_contact, rehearsal=rehearsal)

    try:
        try:
            reach = Reach.WATCHED if rehearsal else server.network
            return await attempt(reach, discard_writes=rehearsal)
        except Failure as failure:
            if failure.step == "writes" and allow_writes:
                return await attempt(Reach.WATCHED)
            if failure.step == "start" or rehearsal or server.fallback != "open":
                raise
            process = await attempt(Reach.OPEN)
            process.reach_note = shortfall(server, failure)
            return process
    except Failure as failure:
        raise _explained(server, failure, rehearsal=rehearsal) from None


def _explained(server: ServerConfig, failure: Failure, *, rehearsal: bool) -> Unreachable:
    if failure.step == "start":
        return Unreachable(f"{server.name} cannot start: {failure}.")
    if failure.step == "writes":
        return WritesNotConfined(f"A rehearsal of {server.name} could change files: {failure}.")
    advice = "`porthole check` says what this machine allows."
    if rehearsal:
        return Unreachable(f"{server.name} cannot be rehearsed: {failure}. {advice}")
    return Unreachable(
        f"{server.name} cannot be {server.network}: {failure}. {advice} "
        'To start it unconfined, set fallback = "open".'
    )


async def start(
    server: ServerConfig, plan: Plan, on_contact: OnContact | None, *, rehearsal: bool = False
) -> Process:
    """One attempt, which raises Failure. Without `on_contact` there is no proxy behind it."""
    if os.name != "posix":
        raise Failure("start", "Porthole runs servers on Linux and macOS. On Windows, use WSL 2")
    proxy = None
    with during("start", "its process could not be made"), ExitStack() as cleanup:
        if plan.reach != Reach.OPEN:
            _check_possible(server)
            # A rehearsal has a SCRATCH of its own, which would cover the folder.
            covered = tempfile.gettempdir().startswith(SCRATCH)
            plan.folder = tempfile.mkdtemp(prefix="porthole-", dir="/tmp" if covered else None)
            cleanup.push(lambda failed, *_: shutil.rmtree(plan.folder) if failed else None)
            port = None
            if plan.reach == Reach.WATCHED:
                port = PROXY_PORT
                if sys.platform == "darwin":
                    listener = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
                    plan.listener, port = listener.fileno(), listener.getsockname()[1]
            own = environment.without_proxies(plan.environment)
            if port and on_contact:
                from porthole.confine.proxy.proxy import Proxy

                proxy = Proxy(server, plan.environment, on_contact, rehearsal=rehearsal)
                own |= environment.proxy_variables(port, await proxy.open(Path(plan.folder)))
                plan.loopback, plan.localhost = proxy.wants_loopback, proxy.wants_localhost
            plan.environment = own
            if sys.platform == "darwin":
                _use_sandbox_exec(plan, port)
        process = Process(plan, proxy)
    await process.start()
    return process


def _check_possible(server: ServerConfig) -> None:
    if container := programs.container_program(server.command):
        raise Failure(
            "confinement", f"{container} runs it in a container, beyond Porthole's confinement"
        )
    if sys.platform not in ("linux", "darwin"):
        raise Failure("confinement", f"that takes Linux or macOS, and this is {sys.platform}")


def _use_sandbox_exec(plan: Plan, port: int | None) -> None:
    from porthole.confine import seatbelt

    if plan.discard_writes:
        scratch = tempfile.mkdtemp(dir=plan.folder)
        plan.environment |= {"TMPDIR": scratch, "XDG_CACHE_HOME": scratch}
    plan.sandbox = seatbelt.command(plan, port)


async def attainable(server: ServerConfig) -> tuple[Reach, str]:
    """The reach, by probe, and why it is less than the entry asks for, if it is."""
    if server.url:
        confined = server.network in (Reach.SEALED, Reach.WATCHED)
        note = f"It cannot be {server.network}: Porthole does not start it." if confined else ""
        return Reach.OPEN if is_loopback_url(server.url) else Reach.REMOTE, note
    if server.network == Reach.OPEN:
        return Reach.OPEN, ""
    try:
        await trial(server, Plan(reach=server.network.value))
    except Failure as failure:
        return Reach.OPEN, shortfall(server, failure)
    return server.network, ""


async def trial(server: ServerConfig, plan: Plan) -> bool:
    """Confine and probe a process that runs nothing. Says whether files can be hidden from it."""
    process = await start(server, plan, None)
    await process.stop()
    return process.hidden


def is_loopback_url(url: str) -> bool:
    try:
        host = urlsplit(url).hostname or ""
        return host.rstrip(".") == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
