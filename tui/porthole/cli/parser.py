"""Read a command line. Only the command in use gets a parser, since each takes time to build."""

from argparse import ArgumentParser, Namespace, RawDescriptionHelpFormatter
from pathlib import Path
from typing import NoReturn

from porthole import __version__
from porthole.cli.options import COMMANDS, Command
from porthole.errors import UsageError

USAGE = """\
porthole [--config FILE] [--network MODE] [URL | -- CMD...]
       porthole [--config FILE] COMMAND ..."""

DESCRIPTION = """\
A terminal client for several MCP servers that shows which arguments leave the machine.
With no command it opens the screen: on the configuration, or on one URL or program."""

EXIT_STATUS = """\
exit status: 0 done; 1 the tool reported an error or the agent did not finish; 2 bad usage,
configuration or arguments; 3 a server or the model could not be reached; 4 stopped by the gate."""


class Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if message.startswith("unrecognized arguments: --config"):
            raise UsageError("--config goes first: porthole --config FILE COMMAND ...")
        if message.startswith("unrecognized") and self.prog == "porthole add":
            message += ". A program goes after --"
        raise UsageError(f"{message[0].upper()}{message[1:]}. For help, run: {self.prog} --help")


def parse(argv: list[str]) -> Namespace:
    at = _command_position(argv)
    word = argv[at] if at < len(argv) else ""
    if word in ("-h", "--help", "help"):
        topic = [name for name in argv[at + 1 : at + 2] if name in COMMANDS]
        whole_parser(topic).parse_args([*topic, "--help"])
    if "--json" in argv[:at]:
        raise UsageError("--json goes after a command, as in: porthole list --json")
    args = _top_parser().parse_args(argv[:at])
    if word not in COMMANDS:
        return _screen(args, argv[at:])
    if args.network:
        raise UsageError(
            "--network goes with one server on the screen: porthole --network MODE -- CMD"
        )
    parser = Parser(prog=f"porthole {word}", description=COMMANDS[word].summary, allow_abbrev=False)
    _declare(parser, COMMANDS[word])
    rest, args.command = argv[at + 1 :], word
    if word == "add" and "--" in rest:
        rest, args.program = rest[: rest.index("--")], rest[rest.index("--") + 1 :]
    # Options may stand between key=value pairs, unless "--" has said where they end.
    return (parser.parse_args if "--" in rest else parser.parse_intermixed_args)(rest, args)


def command_of(argv: list[str]) -> str | None:
    at = _command_position(argv)
    return argv[at] if at < len(argv) and argv[at] in COMMANDS else None


def whole_parser(words: list[str]) -> ArgumentParser:
    """For --help and completion: every command, with the options of the one among the words."""
    parser = _top_parser()
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", prog="porthole")
    for name, command in COMMANDS.items():
        own = commands.add_parser(name, help=command.summary, description=command.summary)
        if name == command_of(words):
            _declare(own, command)
    return parser


def _command_position(argv: list[str]) -> int:
    at = 0
    while at < len(argv) and argv[at].startswith("-") and argv[at] not in ("--", "-h", "--help"):
        at += 2 if argv[at] in ("--config", "--network") else 1
    return at


def _top_parser() -> Parser:
    parser = Parser(
        prog="porthole",
        usage=USAGE,
        description=DESCRIPTION,
        epilog=EXIT_STATUS,
        formatter_class=RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--config", type=Path, metavar="FILE", help="use this configuration")
    parser.add_argument(
        "--network",
        choices=("sealed", "watched", "open"),
        metavar="MODE",
        help="confine the program after --: sealed, watched or open",
    )
    parser.add_argument("--version", action="version", version=f"porthole {__version__}")
    parser.set_defaults(command=None, program=[])
    return parser


def _declare(parser: ArgumentParser, command: Command) -> None:
    for names, settings in command.options:
        parser.add_argument(*names, **settings)
    parser.add_argument("--json", action="store_true", help="print JSON")


def _screen(args: Namespace, words: list[str]) -> Namespace:
    args.is_url = bool(words) and words[0] != "--"
    args.target = words if args.is_url else words[1:]
    if args.is_url and (len(words) > 1 or "://" not in words[0]):
        from porthole.schema.keys import did_you_mean

        advice = did_you_mean(words[0], COMMANDS) or " To open a program, put -- before it."
        raise UsageError(f'"{" ".join(words[:2])}" is neither a command nor one URL.{advice}')
    if (args.network or words) and not args.target:
        raise UsageError("Name the program to start: porthole [--network MODE] -- CMD")
    return args
