"""The `porthole` command: it opens the screen, hands over to the background process, or runs.

This module is on every start's path, so it imports what each way needs only once that is chosen.
"""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from porthole import garbage
from porthole.errors import ExitCode, UsageError

if TYPE_CHECKING:
    from argparse import Namespace

    from porthole.config.settings import Config


def main() -> NoReturn:
    garbage.relax()
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            # It was closed, and its number must not go to the store or to a server's pipe.
            setattr(sys, name, open(os.devnull, mode))  # noqa: PTH123, SIM115
    # A library's stream that was cut off by a stop may fail as it is collected. That harms
    # nothing, but Python would print a traceback.
    sys.unraisablehook = lambda _: None
    status = _status_of(sys.argv[1:])
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    # Servers and the store are closed by now. Tearing down the SDK's types would take 0.1 s more.
    os._exit(status)


def _status_of(argv: list[str]) -> int:
    if sys.platform == "win32" or os.name == "nt":
        sys.stderr.write("porthole: It needs Linux or macOS. On Windows, run it inside WSL 2.\n")
        return ExitCode.USAGE
    try:
        return _dispatch(argv)
    except KeyboardInterrupt:
        return ExitCode.INTERRUPTED
    except BrokenPipeError:
        return ExitCode.PIPE_CLOSED
    except Exception as error:
        from porthole.cli.terminal import tell
        from porthole.faults import message_and_status

        message, status = message_and_status(error)
        tell(message)
        return status


def _dispatch(argv: list[str]) -> int:
    try:
        Path.cwd()
    except FileNotFoundError:
        raise UsageError("The working folder has been deleted. Change to another one.") from None
    if "_ARGCOMPLETE" in os.environ:
        from porthole.cli.commands.completion import complete

        complete()
    if not argv:
        return _open_screen(None)
    from porthole.cli.options import COMMANDS
    from porthole.cli.parser import command_of, parse

    if (command := command_of(argv)) is None:
        return _open_screen(parse(argv))
    if command == "up" or not {"-h", "--help"}.isdisjoint(argv):
        # Help is printed here, and a mistake should not leave a background process behind.
        parse(argv)
    # The servers of `porthole up` speak the version that they were started with.
    if COMMANDS[command].shares_servers and not any(it.startswith("--protocol") for it in argv):
        from porthole.cli.background.client import hand_over

        if (status := hand_over(command, argv)) is not None:
            return status
    if command in ("call", "read", "prompt", "run", "list"):
        from porthole.confine import spawn

        spawn.ahead()
    args = parse(argv)
    from porthole.cli.runner import run_here

    return run_here(args)


def _open_screen(args: "Namespace | None") -> int:
    def load() -> "Config":
        if args is None:
            from porthole.config import layers

            return layers.load()
        from porthole.cli.parser import config_for

        config = config_for(args)
        if args.watch or (args.watch is None and args.target):
            from porthole.workspace.sources import watch

            watch(config, config.servers if args.watch and args.target else None)
        elif args.watch is False:
            for server in config.servers.values():
                server.watch = False
        return config

    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        load()
        raise UsageError("The screen needs a terminal. For the commands, run: porthole --help")
    from porthole.ui.launch import run

    return run(load)
