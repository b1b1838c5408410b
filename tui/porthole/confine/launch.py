"""Start a server under the confinement that its entry asks for, or say why that cannot be."""

import asyncio
import os
import re
import shutil
import socket
import sys
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from porthole.config.files import state_folder
from porthole.config.network import host_and_port, is_this_machine
from porthole.config.programs import runs_container
from porthole.config.settings import Config, ServerConfig
from porthole.confine import environment, files, programs
from porthole.confine.denials import Denials
from porthole.confine.inside.plan import PROXY_PORT, SCRATCH, Failure, Plan, during
from porthole.confine.process import Process
from porthole.confine.proxy.policy import Callbacks
from porthole.errors import Unreachable
from porthole.models.servers import Confinement, Contact, HostRequest, Reach

__all__ = ["Process", "WritesNotConfined", "enforceable", "launch", "trial"]

OnContact = Callable[[Contact], Awaitable[None]]
# Sealed or in a rehearsal, launchers use what they have already downloaded.
_OFFLINE = {"UV_OFFLINE": "1", "npm_config_offline": "true"}
# What uv, npm and pnpm say when they lack something then.
_NOT_DOWNLOADED = r"(?i)network (connectivity )?(is|was) disabled|offline|ENOTCACHED"
_DOWNLOAD_SECONDS = 600
_LONGEST_TEMPORARY = 64


class WritesNotConfined(Unreachable):
    """A rehearsal would send nothing, but its writes to files would be real."""


async def _unrecorded(contact: Contact) -> None:
    raise Unreachable("Nothing keeps a ledger for this server.")


async def launch(
    server: ServerConfig,
    config: Config,
    *,
    on_contact: OnContact = _unrecorded,
    on_host: Callable[[HostRequest], Awaitable[bool]] | None = None,
    on_unsent: OnContact | None = None,
    rehearsal: bool = False,
    allow_writes: bool = False,
) -> Process:
    """Start a server whose variables are expanded. `Callbacks` explains the `on_` options."""
    if not server.command:
        raise Unreachable(f"{server.name} has a URL, so everything that is sent to it leaves.")
    if any("\0" in text for text in (*server.command, server.cwd, *server.env.values())) or any(
        not name or "=" in name or "\0" in name for name in server.env
    ):
        raise Unreachable(f"{server.name} cannot start: its entry holds a NUL, or = in a name.")
    callbacks = Callbacks(on_contact, on_host, on_unsent)

    async def attempt(reach: Reach, *, discard_writes: bool = False) -> Process:
        plan = _plan(server, config, reach)
        plan.discard_writes = discard_writes
        if rehearsal or reach is Reach.SEALED:
            plan.environment |= _OFFLINE
        try:
            return await _start(server, config, plan, callbacks, rehearsal=rehearsal)
        except Failure as failure:
            if not plan.only_hides or failure.step == "start":
                raise
            bare = replace(server, hidden=())
            process = await _start(bare, config, _plan(bare, config, reach), callbacks)
            process.confinement = Confinement(reach, files=files.exposed(failure))
            return process

    try:
        try:
            if rehearsal:
                return await attempt(Reach.WATCHED, discard_writes=True)
            if server.network is Reach.SEALED and programs.launcher_of(server.command):
                return await _with_download(
                    server, config, callbacks, lambda: attempt(Reach.SEALED)
                )
            return await attempt(server.network)
        except Failure as failure:
            if failure.step == "writes" and allow_writes:
                return await attempt(Reach.WATCHED)
            if failure.step in ("start", "files") or rehearsal or server.fallback != "open":
                raise
            process = await attempt(Reach.OPEN)
            process.confinement = replace(process.confinement, note=_shortfall(server, failure))
            return process
    except Failure as failure:
        raise _explained(server, failure, rehearsal=rehearsal) from None


async def enforceable(server: ServerConfig, config: Config) -> Confinement:
    """The confinement that a server would get, found by probe and without starting it."""
    if not server.command:
        confined = server.network in (Reach.SEALED, Reach.WATCHED)
        note = f"It cannot be {server.network}: Porthole does not start it." if confined else ""
        return Confinement(
            Reach.OPEN if is_this_machine(host_and_port(server.url)[0]) else Reach.REMOTE, note
        )
    note = ""
    if server.network is not Reach.OPEN or files.is_listed(server):
        try:
            return await trial(server, config, server.network)
        except Failure as failure:
            note = _shortfall(server, failure)
    if not server.hidden:
        return Confinement(Reach.OPEN, note)
    try:
        return replace(await trial(server, config, Reach.OPEN), note=note)
    except Failure as failure:
        return Confinement(Reach.OPEN, note, files.exposed(failure))


async def trial(
    server: ServerConfig, config: Config, reach: Reach, *, discard_writes: bool = False
) -> Confinement:
    """Confine and probe a process that runs nothing. Raises Failure."""
    plan = Plan(reach=reach.value, discard_writes=discard_writes, port=host_and_port(server.url)[1])
    # What is listed may not exist yet, and does not change what the machine can enforce.
    lists = (
        [str(Path(server.cwd, path).absolute()) for path in each or ()]
        for each in (server.read, server.write)
    )
    read, write = ([*filter(os.path.exists, each)] for each in lists)
    present = replace(server, read=read, write=write) if files.is_listed(server) else server
    plan.environment["HOME"] = config.variables.get("HOME", "/")
    plan.cwd = str(state_folder().resolve().parent)
    process = await _start(present, config, plan, None)
    await process.stop()
    return Confinement(reach, files=files.enforced(server, plan, *process.guarded))


def _shortfall(server: ServerConfig, failure: Failure) -> str:
    what = "kept to its files" if failure.step == "files" else server.network
    return f"It cannot be {what}: {failure}."


def _explained(server: ServerConfig, failure: Failure, *, rehearsal: bool) -> Unreachable:
    if failure.step == "start":
        return Unreachable(f"{server.name} cannot start: {failure}.")
    if failure.step == "writes":
        return WritesNotConfined(f"A rehearsal of {server.name} could change files: {failure}.")
    advice = "`porthole check` says what this machine allows."
    if rehearsal:
        return Unreachable(f"{server.name} cannot be rehearsed: {failure}. {advice}")
    if files.is_listed(server) and (failure.step == "files" or server.network is Reach.OPEN):
        return Unreachable(
            f"{server.name} cannot be kept to its `read` and `write`: {failure}. {advice} "
            "To start it with all your files, remove both from its entry."
        )
    return Unreachable(
        f"{server.name} cannot be {server.network}: {failure}. {advice} "
        'To start it unconfined, set fallback = "open".'
    )


def _plan(server: ServerConfig, config: Config, reach: Reach) -> Plan:
    variables = environment.server_environment(server, config.variables)
    folder = programs.working_folder(server)
    program = programs.find_program(server, variables["PATH"], folder)
    return Plan(
        program=program,
        arguments=[program, *server.command[1:]],
        environment=variables,
        cwd=str(folder.resolve()),
        reach=reach.value,
        port=host_and_port(server.url)[1],
    )


async def _with_download(
    server: ServerConfig,
    config: Config,
    callbacks: Callbacks,
    start: Callable[[], Awaitable[Process]],
) -> Process:
    """Start a sealed server through a launcher, which may first have to download it.

    The download is a run of its own: watched, with no call and none of the user's data.
    """
    launcher = programs.launcher_of(server.command)
    assert launcher
    # It spares later starts the first try, for as long as they succeed.
    marker = state_folder() / "downloaded" / server.identity
    refused: list[str] = []
    if not marker.exists():
        said = await _try_out(first := await start(), server.start_timeout)
        if re.search(_NOT_DOWNLOADED, said) or (said and first.denials.hosts):
            bare = replace(server, network=Reach.WATCHED, hosts=[], inspect=False)
            bare.read, bare.write = [], []
            download = await _start(bare, config, _plan(bare, config, Reach.WATCHED), callbacks)
            await _try_out(download, _DOWNLOAD_SECONDS)
            refused = download.denials.hosts
    marker.unlink(missing_ok=True)
    process = await start()
    process.stdout.on_first_word = lambda: _touch(marker)
    if refused:
        process.denials.notice = (
            f"{launcher.name} has to download it first, from {', '.join(refused)}. To be asked "
            f"about that, run `porthole list {server.name}` in a terminal."
        )
    return process


def _touch(marker: Path) -> None:
    with suppress(OSError):
        marker.parent.mkdir(exist_ok=True)
        marker.touch()


async def _try_out(process: Process, seconds: float) -> str:
    """Run a server until it answers or ends. Returns its standard error if it ended."""
    said = asyncio.create_task(process.stderr.read())
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                if not await _answers(process):
                    return (await said).decode(errors="replace")
        return ""
    finally:
        said.cancel()
        await process.stop()


async def _answers(process: Process) -> bool:
    if process.speaks_http:
        with suppress(ConnectionError):
            await process.listening()
        return process.stdout.spoke
    process.stdin.write(b'{"jsonrpc": "2.0", "id": 0, "method": "ping"}\n')
    process.stdin.close()
    return bool(await process.stdout.read(1))


async def _start(
    server: ServerConfig,
    config: Config,
    plan: Plan,
    callbacks: Callbacks | None,
    *,
    rehearsal: bool = False,
) -> Process:
    """One attempt, which raises Failure. Without callbacks there is no proxy behind it."""
    if os.name != "posix":
        raise Failure("start", "Porthole runs servers on Linux and macOS. On Windows, use WSL 2")
    proxy, port, denials = None, None, Denials(server, plan)
    with during("start", "its process could not be made"), ExitStack() as cleanup:
        is_free = plan.reach == Reach.OPEN and not files.is_listed(server)
        plan.only_hides = is_free and bool(server.hidden)
        if server.hidden or not is_free:
            _check_possible(server, plan)
            plan.folder = _private_folder()
            cleanup.push(lambda failed, *_: shutil.rmtree(plan.folder) if failed else None)
            files.add_rules(plan, server, config)
        if plan.reach == Reach.WATCHED:
            port = PROXY_PORT
            if sys.platform == "darwin":
                listener = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
                plan.listener, port = listener.fileno(), listener.getsockname()[1]
        if port and callbacks:
            from porthole.confine.proxy.proxy import Proxy

            proxy = Proxy(server, plan.environment, callbacks, denials, rehearsal=rehearsal)
            plan.loopback, plan.localhost = proxy.wants_loopback, proxy.wants_localhost
        if plan.reach != Reach.OPEN:
            plan.environment = environment.without_proxies(plan.environment)
        if port and proxy:
            plan.environment |= environment.proxy_variables(
                port, await proxy.open(Path(plan.folder))
            )
        if plan.folder and sys.platform == "darwin":
            _use_sandbox_exec(plan, port)
        process = Process(plan, proxy, denials, host_and_port(server.url)[0])
    await process.start()
    if plan.folder:
        process.confinement = Confinement(
            Reach(plan.reach), files=files.enforced(server, plan, *process.guarded)
        )
    return process


def _check_possible(server: ServerConfig, plan: Plan) -> None:
    step = "files" if files.is_listed(server) else "confinement"
    if container := runs_container(server.command):
        raise Failure(step, f"{container} runs it in a container, beyond Porthole's confinement")
    if plan.only_hides and (program := programs.privileged_program(server.command)):
        raise Failure(step, f"{program} needs privileges, which a confined program cannot have")
    # A profile can allow one port of this machine or all, and one of those may be a tunnel.
    is_closed_on_mac = sys.platform == "darwin" and plan.reach != Reach.OPEN
    if is_closed_on_mac and plan.port and Path(plan.program).name.lower() == "ollama":
        raise Failure(
            "start",
            "Ollama reaches its runner on a random port, which macOS cannot seal. Use llama-server,"
            " or run Ollama yourself and remove `command`, which makes it may-leave",
        )
    if sys.platform not in ("linux", "darwin"):
        raise Failure(step, f"that takes Linux or macOS, and this is {sys.platform}")


def _private_folder() -> str:
    """A confined server's folder: its scratch folder, the probe's bait, and a cover for files."""
    # A rehearsal's own SCRATCH would cover the folder, and a socket's path has to be short.
    usual = os.fsencode(os.path.realpath(tempfile.gettempdir()))
    unfit = usual.startswith(SCRATCH.encode()) or len(usual) > _LONGEST_TEMPORARY
    folder = Path(tempfile.mkdtemp(prefix="porthole-", dir="/tmp" if unfit else None)).resolve()
    (folder / "scratch").mkdir()
    (folder / "placeholder").mkdir()
    (folder / "placeholder" / "(private data, hidden by Porthole)").touch()
    (folder / "unlisted").touch()
    (folder / "closed").touch(0)
    return str(folder)


def _use_sandbox_exec(plan: Plan, port: int | None) -> None:
    from porthole.confine import seatbelt

    if plan.discard_writes:
        plan.refuse_writes()
    # Its own Unix sockets are told from the host's by their folder.
    if not plan.only_hides:
        plan.environment["TMPDIR"] = plan.scratch
    # The probe runs inside the sandbox, on Porthole's own Python.
    if plan.listed:
        needed = (sys.prefix, sys.base_prefix, Path(__file__).parents[1])
        plan.read |= {os.path.realpath(path): True for path in needed}
    plan.sandbox = seatbelt.command(plan, port)
