"""What a command has to work with."""

import asyncio
from argparse import Namespace
from collections.abc import AsyncGenerator, Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from porthole.cli.console import Console
from porthole.config.layers import load
from porthole.config.settings import Config
from porthole.config.variables import expand
from porthole.errors import MissingInput, UsageError
from porthole.events import Event, Noticed, StillWorking
from porthole.models.plain import Json
from porthole.workspace.workspace import Workspace

if TYPE_CHECKING:
    from porthole.calls.caller import Caller


def is_quiet(args: Namespace) -> bool:
    """Whether progress is left out. The gateway's standard error is its client's."""
    return getattr(args, "quiet", False) or args.command == "serve"


def attach(console: Console, workspace: Workspace, args: Namespace) -> Callable[[], None]:
    """Show the workspace's notices, and hide its secrets. Returns the function that detaches."""

    def show(event: Event) -> None:
        if not isinstance(event, Noticed) or (isinstance(event, StillWorking) and is_quiet(args)):
            return
        if event.server and args.command == "serve":
            # It may quote the server, and has not passed the gate.
            console.note(f"A notice about {event.server} is left out. Try: porthole check")
        else:
            console.note(event.text)

    console.redact = workspace.secrets.redact
    return workspace.events.subscribe(show)


@dataclass(eq=False)
class Context:
    args: Namespace
    console: Console
    cwd: Path
    config: Config
    # Called only by commands that need it, so that a bad rule cannot stop `remove` or `trust`.
    open_workspace: Callable[[], Workspace]

    @property
    def workspace(self) -> Workspace:
        return self.open_workspace()

    def saved_config(self) -> Config:
        """Read the configuration again, after the command has edited it."""
        search = self.config.search
        return load(search.named if search else None, cwd=self.cwd)

    def show(self, data: Json, text: str) -> None:
        """Print the command's answer: the data with --json, and else the text."""
        if self.args.json:
            self.console.json(data)
        else:
            self.console.out(text)

    def show_list(self, data: Iterable[Json], rows: list[list[str]], if_none: str) -> None:
        if self.args.json:
            self.console.json(list(data))
        elif rows:
            self.console.table(rows)
        else:
            self.console.note(if_none)

    def caller(self) -> "Caller":
        """Has the grants of the command line, and asks on the terminal, if there is one."""
        from porthole.calls.caller import Caller

        globs = (getattr(self.args, key, ()) for key in ("allow", "allow_from", "to_model"))
        caller = Caller.granted(*globs)
        if self.console.interactive:
            from porthole.cli import questions

            questions.answer_at(self.console, caller)
        return caller

    async def start(self, servers: Iterable[str]) -> None:
        """Start those that are enabled, asking for any `${input:...}` first, and wait for them."""
        names = [self.config.server(name).name for name in servers]
        for name in names:
            if self.config.servers[name].enabled:
                await self.ask_for_inputs(name)
        await self._prepare(names)
        with self.console.waiting(f"Starting {', '.join(names)}"):
            await self.workspace.servers.settled(names)

    async def ask_for_inputs(self, name: str) -> None:
        server = self.config.server(name)
        while self.console.interactive and not server.problem:
            try:
                expand(server, self.workspace.config)
                return
            except MissingInput as missing:
                value = await self.console.read_line(f"{name} needs {missing.key}: ", hidden=True)
                if value is None:
                    return
                self.workspace.supply_input(missing.key, value)
            except UsageError:
                # Starting the server reports it.
                return

    async def reloads(self, servers: Iterable[str]) -> AsyncGenerator[None, None]:
        """For --watch: yields at once, and each time that a save has restarted one of these."""
        from porthole.workspace.sources import watch
        from porthole.workspace.watch import ServerReloaded, SourceChanged, Watcher

        reloaded, note = asyncio.Event(), self.console.note

        def follow(event: Event) -> None:
            if isinstance(event, SourceChanged | ServerReloaded):
                note(("\n" if isinstance(event, SourceChanged) else "") + event.text)
            if isinstance(event, ServerReloaded) and not event.error:
                reloaded.set()

        watch(self.config, servers)
        self.workspace.events.subscribe(follow)
        watcher = Watcher(self.workspace)
        try:
            while True:
                reloaded.clear()
                yield
                note("Waiting for a save. Ctrl+C ends it.")
                with self.console.uncounted():
                    await reloaded.wait()
        finally:
            await watcher.close()

    async def _prepare(self, names: list[str]) -> None:
        """A server may have a question for the person at the terminal as it starts."""
        if self.console.interactive:
            self.workspace.default_caller = self.caller()
