"""Send a command line to the screen, to the background process, or to a run of its own."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from porthole.errors import ExitCode, UsageError
from porthole.faults import message_and_status

if TYPE_CHECKING:
    from porthole.config.settings import Config


def dispatch(argv: list[str]) -> int:
    try:
        return _dispatch(argv)
    except KeyboardInterrupt:
        return ExitCode.INTERRUPTED
    except BrokenPipeError:
        return ExitCode.PIPE_CLOSED
    except Exception as error:
        from porthole.cli.terminal import tell

        message, status = message_and_status(error)
        tell(message)
        return status


def _dispatch(argv: list[str]) -> int:
    try:
        Path.cwd()
    except FileNotFoundError:
        raise UsageError("The working folder has been deleted. Change to another one.") from None
    if "_ARGCOMPLETE" in os.environ:
        from porthole.cli.completion import complete

        complete()
    if not argv:
        return _open_screen(None, [], None)
    from porthole.cli.parser import command_of, parse

    command = command_of(argv)
    if command is None:
        args = parse(argv)
        return _open_screen(args.config, args.target, args.network, is_url=args.is_url)
    if command == "up":
        # A mistake should not leave a background process behind.
        parse(argv)
    if not {"-h", "--help"} & set(argv):
        from porthole.cli.background.client import hand_over

        if (status := hand_over(command, argv)) is not None:
            return status
    args = parse(argv)
    from porthole.cli.runner import run_here

    return run_here(args)


def _open_screen(
    path: Path | None, target: list[str], network: str | None, *, is_url: bool = False
) -> int:
    def load() -> "Config":
        from porthole.config import layers

        if target:
            return layers.for_one_server(target, network, path, is_url=is_url)
        return layers.load(path)

    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        load()
        raise UsageError("The screen needs a terminal. For the commands, run: porthole --help")
    from porthole.ui.launch import run

    return run(load)
