"""What a command has to work with. It may be running in the background process."""

from argparse import Namespace
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from porthole.calls.caller import Caller
from porthole.cli.console import Console
from porthole.config.settings import Config
from porthole.config.variables import expand
from porthole.errors import MissingInput, UsageError
from porthole.gate.grants import Grants
from porthole.workspace.workspace import Workspace

if TYPE_CHECKING:
    from porthole.cli.background.process import Host


@dataclass
class Context:
    args: Namespace
    console: Console
    cwd: Path
    config: Config
    # Called only by commands that need it, so that a bad rule cannot stop `remove` or `trust`.
    open_workspace: Callable[[], Workspace]
    background: "Host | None" = None

    @property
    def workspace(self) -> Workspace:
        return self.open_workspace()

    def caller(self) -> Caller:
        """Asks on the terminal, if there is one."""
        options = vars(self.args)
        caller = Caller(grants=Grants(options.get("allow", ()), options.get("allow_from", ())))
        if self.console.interactive:
            from porthole.cli import questions

            caller.approve = partial(questions.approve, self.console, self.config)
            caller.elicit = partial(questions.elicit, self.console)
        return caller

    async def start(self, servers: Iterable[str]) -> None:
        """Start those that are enabled, asking for any `${input:...}` first, and wait for them."""
        names = [self.config.server(name).name for name in servers]
        for name in names:
            if self.config.servers[name].enabled:
                await self.ask_for_inputs(name)
        if self.background:
            await self.background.revive(self, names)
        await self.workspace.calls.settled(names)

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
