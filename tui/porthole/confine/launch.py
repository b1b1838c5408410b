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

from porthole.config.files import leave_mark, state_folder
from porthole.config.network import host_and_port, is_this_machine
from porthole.config.programs import runs_container
from porthole.config.settings import Config, ServerConfig
from porthole.confine import files, programs
from porthole.confine.denials import Denials
from porthole.confine.inside.plan import PROXY_PORT, SCRATCH, Failure, Plan, during
from porthole.confine.process import Process
from porthole.confine.programs import PROXIES
from porthole.confine.proxy.policy import OnContact, Watching
from porthole.errors import Unreachable
from porthole.models.servers import Confinement, Contact, FileAccess, HostRequest, Reach

__all__ = ["Process", "WritesNotConfined", "enforceable", "launch", "trial"]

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
    """Start a server whose variables are expanded. `Watching` explains the `on_` options."""
    if not server.command:
        raise Unreachable(f"{server.name} has a URL, so everything that is sent to it leaves.")
    texts = (*server.command, server.cwd, *server.env, *server.env.values())
    if "\0" in "".join(texts) or any(not name or "=" in name for name in server.env):
        raise Unreachable(f"{server.name} cannot start: its entry holds a NUL, or = in a name.")
    watching = Watching(on_contact, on_host, on_unsent, rehearsal)
    launcher = programs.launcher_of(server.command)
    try:
        try:
            if rehearsal:
                return await _start(server, config, Reach.WATCHED, watching, discard_writes=True)
            if launcher and server.network is Reach.SEALED:
                return await _with_download(server, config, watching, launcher.name)
            return await _start(server, config, server.network, watching)
        except Failure as failure:
            if failure.step == "writes" and allow_writes:
                return await _start(server, config, Reach.WATCHED, watching)
            if failure.step in ("start", "files") or rehearsal or server.fallback != "open":
                raise
            process = await _start(server, config, Reach.OPEN, watching)
            process.confinement = replace(process.confinement, note=_shortfall(server, failure))
            return process
    except Failure as failure:
        raise _explained(server, failure, rehearsal=rehearsal) from None


async def enforceable(server: ServerConfig, config: Config) -> Confinement:
    """The confinement that a server would get, found by probe and without starting it."""
    note, is_open = "", server.network not in (Reach.SEALED, Reach.WATCHED)
    if not server.command:
        note = "" if is_open else f"It cannot be {server.network}: Porthole does not start it."
        is_here = is_this_machine(host_and_port(server.url)[0])
        return Confinement(Reach.OPEN if is_here else Reach.REMOTE, note)
    if server.lists_files or not is_open:
        try:
            return await trial(server, config, server.network)
        except Failure as failure:
            note = _shortfall(server, failure)
    if not server.hidden:
        return Confinement(Reach.OPEN, note)
    try:
        return replace(await trial(server, config, Reach.OPEN), note=note)
    except Failure as failure:
        return _exposed(failure, note)


async def trial(
    server: ServerConfig, config: Config, reach: Reach, *, discard_writes: bool = False
) -> Confinement:
    """Confine and probe a process that runs nothing. Raises Failure."""
    plan = Plan(reach=reach.value, discard_writes=discard_writes)
    plan.environment["HOME"] = config.variables.get("HOME", "/")
    plan.cwd = str(state_folder().resolve().parent)
    process = await _spawn(server, config, plan, None)
    await process.stop()
    return process.confinement


def _exposed(failure: Failure, note: str = "") -> Confinement:
    """For an open server from which nothing could be hidden."""
    summary = f"It can read and change all your files, private ones too: {failure}."
    return Confinement(Reach.OPEN, note, FileAccess(summary=summary))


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
    if server.lists_files and (failure.step == "files" or server.network is Reach.OPEN):
        return Unreachable(
            f"{server.name} cannot be kept to its `read` and `write`: {failure}. {advice} "
            "To start it with all your files, remove both from its entry."
        )
    return Unreachable(
        f"{server.name} cannot be {server.network}: {failure}. {advice} "
        'To start it unconfined, set fallback = "open".'
    )


async def _start(
    server: ServerConfig,
    config: Config,
    reach: Reach,
    watching: Watching,
    *,
    discard_writes: bool = False,
) -> Process:
    """Raises Failure, unless all that fails is hiding private files from an open server."""
    plan = Plan(reach=reach.value, discard_writes=discard_writes)
    programs.add_program(plan, server, config.variables)
    if watching.rehearsal or reach is Reach.SEALED:
        plan.environment |= _OFFLINE
    try:
        return await _spawn(server, config, plan, watching)
    except Failure as failure:
        if not plan.only_hides or failure.step == "start":
            raise
        process = await _start(replace(server, hidden=()), config, reach, watching)
        process.confinement = _exposed(failure)
        return process


async def _with_download(
    server: ServerConfig, config: Config, watching: Watching, launcher: str
) -> Process:
    """Start a sealed server through a launcher, which may first have to download it.

    The download is a run of its own: watched, with no call and none of the user's data.
    """
    # It spares later starts the first try, for as long as they succeed.
    marker = state_folder() / "downloaded" / server.identity
    refused: list[str] = []
    if not marker.exists():
        first = await _start(server, config, Reach.SEALED, watching)
        said = await _try_out(first, server.start_timeout)
        if re.search(_NOT_DOWNLOADED, said) or (said and first.denials.hosts):
            bare = replace(server, hosts=[], inspect=False, read=[], write=[])
            download = await _start(bare, config, Reach.WATCHED, watching)
            await _try_out(download, _DOWNLOAD_SECONDS)
            refused = download.denials.hosts
    marker.unlink(missing_ok=True)
    process = await _start(server, config, Reach.SEALED, watching)
    process.stdout.on_first_word = lambda: leave_mark(marker)
    if refused:
        process.denials.notice = (
            f"{launcher} has to download it first, from {', '.join(refused)}. To be asked "
            f"about that, run `porthole list {server.name}` in a terminal."
        )
    return process


async def _try_out(process: Process, seconds: float) -> str:
    """Run a server until it answers or ends. Returns its standard error if it ended."""
    said = asyncio.create_task(process.stderr.read())
    try:
        async with asyncio.timeout(seconds):
            if process.speaks_http:
                with suppress(ConnectionError):
                    await process.listening()
            else:
                process.stdin.write(b'{"jsonrpc": "2.0", "id": 0, "method": "ping"}\n')
                process.stdin.close()
                await process.stdout.read(1)
            return "" if process.stdout.spoke else (await said).decode(errors="replace")
    except TimeoutError:
        return ""
    finally:
        said.cancel()
        await process.stop()


async def _spawn(
    server: ServerConfig, config: Config, plan: Plan, watching: Watching | None
) -> Process:
    """One attempt, which raises Failure. Without `watching` there is no proxy behind it."""
    proxy, port, denials = None, None, Denials(server, plan)
    plan.port, plan.listed = host_and_port(server.url)[1], server.lists_files
    with during("start", "its process could not be made"), ExitStack() as cleanup:
        is_free = plan.reach == Reach.OPEN and not plan.listed
        plan.only_hides = is_free and bool(server.hidden)
        if server.hidden or not is_free:
            _check_possible(server, plan)
            plan.folder = _private_folder()
            cleanup.push(lambda failed, *_: shutil.rmtree(plan.folder) if failed else None)
            files.add_rules(plan, server, config)
        variables = plan.environment
        if plan.reach != Reach.OPEN:
            # It has no use for the user's proxy, whose address may hold a password.
            plan.environment = {k: it for k, it in variables.items() if k.lower() not in PROXIES}
        if plan.reach == Reach.WATCHED:
            port = PROXY_PORT
            if sys.platform == "darwin":
                listener = cleanup.enter_context(socket.create_server(("127.0.0.1", 0)))
                plan.listener, port = listener.fileno(), listener.getsockname()[1]
            if watching:
                from porthole.confine.proxy.proxy import Proxy

                proxy = Proxy(server, variables, watching, denials)
                await proxy.open(plan, port)
        if plan.folder and sys.platform == "darwin":
            from porthole.confine import seatbelt

            seatbelt.add_sandbox(plan, port)
        process = Process(server, plan, proxy, denials)
    await process.start()
    return process


def _check_possible(server: ServerConfig, plan: Plan) -> None:
    step = "files" if server.lists_files else "confinement"
    if container := runs_container(server.command):
        raise Failure(step, f"{container} runs it in a container, beyond Porthole's confinement")
    if plan.only_hides and (program := programs.privileged_program(server.command)):
        raise Failure(step, f"{program} needs privileges, which a confined program cannot have")
    # A profile can allow one port of this machine or all, and one of those may be a tunnel.
    is_closed_on_mac = sys.platform == "darwin" and plan.reach != Reach.OPEN
    if is_closed_on_mac and plan.port and Path(plan.program).name.lower() == "ollama":
        cause = "Ollama reaches its runner on a random port, which macOS cannot seal"
        other = "run Ollama yourself and remove `command`, which makes it may-leave"
        raise Failure("start", f"{cause}. Use llama-server, or {other}")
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
