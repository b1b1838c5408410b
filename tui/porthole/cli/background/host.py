"""Run clients' commands on the servers that are up, so that no client disturbs another's work."""

import asyncio
import os
import sys
import time
from argparse import Namespace
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from porthole.calls.caller import Caller
from porthole.cli.background.frames import installation
from porthole.cli.console import Console
from porthole.cli.context import Context, attach
from porthole.cli.parser import parse
from porthole.cli.runner import run_command
from porthole.config.files import config_folder
from porthole.config.layers import load
from porthole.config.settings import Config
from porthole.config.variables import expand_agent
from porthole.errors import UsageError
from porthole.models.plain import JsonObject
from porthole.models.servers import Status
from porthole.workspace.sources import watch
from porthole.workspace.watch import Watcher
from porthole.workspace.workspace import Workspace

IDLE_SECONDS = 3600
# How often Porthole's own files are looked at, which is slow on a network file system.
_LOOK_SECONDS = 2
# The variables that say where the model is, and whose account pays.
_MODEL_VARIABLES = ("ANTHROPIC_", "AWS_", "GOOGLE_", "CLOUD_ML_", "AZURE_")


class Busy(UsageError):
    """A command needs other settings than those that another command is running with."""


class Project:
    """The servers of one configuration file, and the commands that are using them."""

    def __init__(self, config: Config) -> None:
        self.workspace = Workspace(config)
        self.watcher = Watcher(self.workspace)
        # Those that `up --watch` named.
        self.watched: set[str] = set()
        # Each running command, to the servers that it has asked for.
        self.users: dict[Context, set[str]] = {}
        self._asking_at: Context | None = None
        self._changing = asyncio.Lock()

    async def admit(self, context: Context) -> None:
        """Take the command's settings. While another runs, they must be the same as that one's."""
        config, workspace = context.config, self.workspace
        watched = self.watched & config.servers.keys()
        watch(config, [name for name in watched if config.servers[name].command])
        async with self._changing:
            if not self.users:
                for name, connection in workspace.servers.connections.items():
                    # One object, so that a host that is added to the entry needs no restart.
                    if config.servers.get(name) == connection.server:
                        config.servers[name] = connection.server
                await asyncio.shield(workspace.reload(config, start=False, only=()))
            elif _policy(config, context.args) != _policy(workspace.config, context.args):
                raise Busy("another command is running with other settings")
            else:
                workspace.secrets.update(config)
            self.users[context] = set()

    async def claim(self, context: Context, names: list[str]) -> None:
        """Stop those of these servers that were started otherwise than this command would."""
        config, workspace = context.config, self.workspace
        async with self._changing:
            if stale := [name for name in names if workspace.is_stale(name, config)]:
                in_use = {name for user in self.users.values() for name in user}
                is_shared = workspace.config is not config and len(self.users) > 1
                if is_shared or not (in_use - self.users[context]).isdisjoint(stale):
                    raise Busy(f"another command is running with other settings for {stale[0]}")
                stopped = await asyncio.shield(workspace.reload(config, start=False, only=stale))
                if stopped:
                    context.console.note(
                        f"The configuration of {', '.join(stopped)} has changed, so the old process"
                        " was stopped, and its state is gone."
                    )
            self.users[context].update(names)

    def ask_at(self, context: Context) -> None:
        """Put the questions that belong to no call to this command's terminal, while it runs."""
        self.workspace.default_caller, self._asking_at = context.caller(), context

    def release(self, context: Context) -> None:
        self.users.pop(context, None)
        if self._asking_at is context:
            self.workspace.default_caller, self._asking_at = Caller(), None

    async def refresh(self, context: Context, name: str) -> None:
        """Give a server that failed another try, as a lone command would, and see to edits."""
        connection, note = self.workspace.servers.connections[name], context.console.note
        if stale := await self.watcher.catch_up(name):
            note(f"{stale.text} To load it, run: porthole up --restart {name}")
        state = connection.state
        if state.status is Status.FAILED and not await connection.resume():
            if state.live:
                cause = state.error.partition("\n")[0].removesuffix(" Its last lines:")
                note(f"{name} starts afresh, with none of its state. {cause}")
            connection.start()

    async def close(self) -> None:
        await self.watcher.close()
        await self.workspace.close()


@dataclass(eq=False)
class Guest(Context):
    """A command that runs in the background process."""

    host: "Host"
    project: Project | None

    async def _prepare(self, names: list[str]) -> None:
        assert self.project
        await self.project.claim(self, names)
        if self.console.interactive:
            self.project.ask_at(self)
        await asyncio.gather(*(self.project.refresh(self, name) for name in names))


class Host:
    def __init__(self, end: Callable[[], Awaitable[None]]) -> None:
        self.end = end
        self.idle_seconds = IDLE_SECONDS
        # One for each configuration that `up` was run with, by its file.
        self.projects: dict[Path | None, Project] = {}
        self.started, self._installation = time.time(), installation()
        self._is_outdated, self._looked = False, time.monotonic()

    async def run(self, request: JsonObject, console: Console) -> int | None:
        """The exit status, or None if the client is to run the command by itself."""
        cwd = Path(request["cwd"])
        if request["command"] not in ("down", "status"):
            self._check_sameness(request, console)
        try:
            Path.cwd()
        except FileNotFoundError:
            os.chdir(cwd)
        args = parse(request["argv"])
        if args.command in ("down", "status"):
            # These must work even when the configuration or Porthole has changed since `up`.
            config = self._load(args, request) if getattr(args, "servers", None) else Config()
            return await run_command(Guest(args, console, cwd, config, _no_workspace, self, None))
        if args.target or (args.command != "up" and getattr(args, "watch", False)):
            return None
        # Another file is not even read, since it may be a pipe that only the client has.
        if args.config and args.command != "up" and _key(cwd / args.config) not in self.projects:
            self._say_whose(console)
            return None
        try:
            config = self._load(args, request)
            if args.command == "up" and _key(config.path) not in self.projects:
                self.projects[_key(config.path)] = Project(config)
        finally:
            if not self.projects:
                await self.end()
        if (project := self.project_of(config)) is None:
            self._say_whose(console)
            return None
        guest = Guest(args, console, cwd, config, lambda: project.workspace, self, project)
        return await self._run_in(project, guest)

    def project_of(self, config: Config) -> Project | None:
        return self.projects.get(_key(config.path))

    async def close(self) -> None:
        projects, self.projects = self.projects, {}
        await asyncio.gather(*(project.close() for project in projects.values()))

    async def _run_in(self, project: Project, context: Context) -> int | None:
        args, console = context.args, context.console
        detach = attach(console, project.workspace, args)
        try:
            await project.admit(context)
            if getattr(args, "server", None) in context.config.servers:
                # Before any input is read, while the client can still run the command itself.
                await project.claim(context, [args.server])
            return await run_command(context)
        except Busy as busy:
            if args.command == "up" or console.has_read or project.users.get(context):
                raise UsageError(f"Try again later: in the background, {busy}.") from None
            console.note(f"This runs on its own: in the background, {busy}.")
            return None
        finally:
            project.release(context)
            detach()

    def _load(self, args: Namespace, request: JsonObject) -> Config:
        cwd = Path(request["cwd"])
        config = load(args.config, environ=request["environ"], cwd=cwd)
        project = self.project_of(config)
        folder = project.workspace.config.start_folder if project else ""
        is_there = folder and Path(folder).is_dir()
        config.start_folder = folder if is_there else config.start_folder or str(cwd)
        if (env_file := Path(config.start_folder, ".env")).is_file():
            config.hidden_files.append(env_file)
        return config

    def _say_whose(self, console: Console) -> None:
        if served := ", ".join(str(path or "the default one") for path in self.projects):
            console.note(f"This runs on its own: the background servers are those of {served}.")

    def _check_sameness(self, request: JsonObject, console: Console) -> None:
        ours = self._installation, config_folder().resolve()
        if (request["installation"], Path(request["config_folder"]).resolve()) != ours:
            raise UsageError(
                "The background process belongs to another version, copy or home folder of"
                " Porthole. To end it, run: porthole down"
            )
        if not self._is_outdated and time.monotonic() > self._looked + _LOOK_SECONDS:
            loaded = [each for name, each in [*sys.modules.items()] if name.startswith("porthole.")]
            self._is_outdated = any(_was_edited(it.__file__ or "", self.started) for it in loaded)
            self._looked = time.monotonic()
        if self._is_outdated:
            console.note("Porthole's code has changed since `up`. To load it, run: porthole down")


def _was_edited(file: str, since: float) -> bool:
    with suppress(OSError):
        return bool(file) and since < Path(file).stat().st_mtime <= time.time()
    return False


def _key(path: Path | None) -> Path | None:
    return path and path.resolve()


def _policy(config: Config, args: Namespace) -> list[object]:
    """What a command's calls and requests depend on, apart from its servers' variables."""
    policy: list[object] = [config.servers, config.rules, config.rewrites, config.store]
    if args.command == "ask" or any(server.sampling for server in config.servers.values()):
        variables = config.variables.items()
        policy += [{name: value for name, value in variables if name.startswith(_MODEL_VARIABLES)}]
        policy += [config.agent, config.api_key, config.base_url]
        with suppress(UsageError):
            policy.append(expand_agent(config))
    return policy


def _no_workspace() -> Workspace:
    raise UsageError("This command has no servers.")
