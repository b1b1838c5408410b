"""Read a command line. Only the command in use gets a parser, since each takes time to build."""

import argparse
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from porthole import __version__
from porthole.cli.options import COMMANDS, JOBS, TARGET, Command
from porthole.errors import UsageError

if TYPE_CHECKING:
    from porthole.config.settings import Config

USAGE = """\
porthole [--config FILE] [--watch] [URL | -- CMD...]
       porthole [--config FILE] COMMAND ..."""

DESCRIPTION = """\
A terminal client for several MCP servers that shows which arguments leave the machine.
With no command it opens the screen: on the configuration, or on one URL or program."""

EXIT_STATUS = """\
exit status: 0 done; 1 the tool reported an error, a test failed or the agent did not finish;
2 bad usage, configuration or arguments; 3 a server or the model could not be reached;
4 stopped by the gate."""

ONE_SERVER = "For a server that is not configured, give its URL as SERVER, or end with: -- CMD..."
_HELP = ("-h", "--help")


class Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if message.startswith("unrecognized arguments: --config"):
            raise UsageError("--config goes first: porthole --config FILE COMMAND ...")
        if message.startswith("unrecognized") and self.prog == "porthole add":
            message += ". A program goes after --"
        raise UsageError(
            f"{message[0].upper()}{message[1:].rstrip('.')}. For help, run: {self.prog} --help"
        )


def parse(argv: list[str]) -> Namespace:
    """`target` is the URL or the program of a server that is not configured, or else empty."""
    at = command_position(argv)
    word = argv[at] if at < len(argv) else ""
    if word in (*_HELP, "help"):
        topic = [name for name in argv[at + 1 : at + 2] if name in COMMANDS]
        whole_parser(topic).parse_args([*topic, "--help"])
    if "--json" in argv[:at]:
        raise UsageError("--json goes after a command, as in: porthole list --json")
    if word not in COMMANDS:
        return _screen(argv)
    args = _top_parser().parse_args(argv[:at])
    if args.watch is not None or entry_of(args):
        raise UsageError(f"Only --config goes before a command. Put the rest after {word}.")
    return _command(word, argv[at + 1 :], args.config)


def command_position(argv: list[str]) -> int:
    """Where the first word is that is neither an option of `porthole` itself nor its value."""
    valued, at = ["--config", *(names[0] for names, _ in TARGET)], 0
    while at < len(argv) and argv[at].startswith("-") and argv[at] not in ("--", "-h", "--help"):
        at += 2 if argv[at] in valued else 1
    return at


def command_of(argv: list[str]) -> str | None:
    at = command_position(argv)
    return argv[at] if at < len(argv) and argv[at] in COMMANDS else None


def entry_of(args: Namespace) -> dict[str, Any]:
    """The keys of a server's entry that the options of TARGET stand for."""
    entry = {
        "network": args.network or (args.host and "watched"),
        "hosts": args.host,
        "env": _table(args.env, "=", "--env"),
        "headers": _table(args.header, ":", "--header"),
        "protocol": args.protocol,
    }
    return {key: value for key, value in entry.items() if value}


def _table(pairs: list[str], separator: str, option: str) -> dict[str, str]:
    if any(separator not in pair[1:] for pair in pairs):
        raise UsageError(f"{option} takes NAME{separator}VALUE.")
    halves = (pair.partition(separator) for pair in pairs)
    return {name.strip(): value.lstrip() for name, _, value in halves}


def config_for(args: Namespace) -> "Config":
    """The configuration in use, or the one server that the command line describes."""
    from porthole.config import layers

    if not args.target:
        config = layers.load(args.config)
        if protocol := getattr(args, "protocol", None):
            _pin(config, protocol, getattr(args, "server", None))
        return config
    entry = entry_of(args)
    config = layers.for_one_server(
        args.target, entry.pop("network", None), args.config, is_url=args.is_url, entry=entry
    )
    [args.server] = config.servers
    return config


def _pin(config: "Config", protocol: str, only: str | None) -> None:
    from porthole.config.settings import PROTOCOLS

    if protocol not in PROTOCOLS:
        raise UsageError(f"--protocol takes one of: {', '.join(PROTOCOLS)}.")
    for server in [config.server(only)] if only else config.servers.values():
        server.protocol = protocol


def whole_parser(words: list[str]) -> ArgumentParser:
    """For --help and completion: every command, with the options of the one among the words."""
    parser = _top_parser()
    parser.description = DESCRIPTION + "".join(
        (f"\n\n{JOBS[name]}" if name in JOBS else "") + f"\n  {name:<12}{command.summary}"
        for name, command in COMMANDS.items()
    )
    commands = parser.add_subparsers(metavar="COMMAND", prog="porthole", help=argparse.SUPPRESS)
    for name, command in COMMANDS.items():
        own = commands.add_parser(name, help=command.summary, description=command.summary)
        if name == command_of(words):
            _declare(own, command)
    return parser


def _top_parser() -> Parser:
    parser = Parser(
        prog="porthole",
        usage=USAGE,
        epilog=EXIT_STATUS,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--config", type=Path, metavar="FILE", help="use this configuration")
    parser.add_argument(
        "--watch",
        action=argparse.BooleanOptionalAction,
        help="restart a server when its source is saved; the default for a script after --",
    )
    for names, settings in TARGET:
        parser.add_argument(*names, **settings)
    parser.add_argument("--version", action="version", version=f"porthole {__version__}")
    return parser


def _declare(parser: ArgumentParser, command: Command) -> None:
    for names, settings in command.options:
        parser.add_argument(*names, **settings)
    parser.add_argument("--json", action="store_true", help="print JSON")
    if _takes_target(command):
        parser.epilog = ONE_SERVER


def _takes_target(command: Command) -> bool:
    flags = {names[0].lstrip("-") for names, _ in command.options}
    return "server" in flags and TARGET[0] in command.options


def _command(name: str, words: list[str], config: Path | None) -> Namespace:
    command = COMMANDS[name]
    takes_target = _takes_target(command)
    parser = Parser(prog=f"porthole {name}", description=command.summary, allow_abbrev=False)
    _declare(parser, command)
    args = Namespace(command=name, config=config, program=[], target=[], is_url=False)
    before, program = _at_the_dashes(words)
    if takes_target and words[-1:] == ["--"] and not program:
        raise UsageError("Name the program to start after --")
    # Before a key=value pair, the dashes only say where the options end.
    if program and (name == "add" or (takes_target and "=" not in program[0])):
        words, args.program = before, program
        if takes_target and ("server",) in dict(command.options):
            words = ["", *words]
    rest = [word for word in words if word not in _HELP]
    if name == "call" and rest != words and parser.parse_known_intermixed_args(rest)[0].tool:
        # With a tool, the help is that tool's.
        words, args.help = rest, True
    # Options may stand between key=value pairs, unless "--" has said where they end.
    (parser.parse_args if "--" in words else parser.parse_intermixed_args)(words, args)
    if takes_target:
        args.is_url = "://" in (args.server or "")
        args.target = [args.server] if args.is_url else args.program
        if args.program and args.server:
            raise UsageError("Name a server or give a program after --, but not both.")
        _check_target(args)
    return args


def _screen(argv: list[str]) -> Namespace:
    before, program = _at_the_dashes(argv)
    parser = _top_parser()
    parser.add_argument("words", nargs="*", default=[])
    if {*_HELP} & {*before}:
        whole_parser([]).parse_args(["--help"])
    args, unknown = parser.parse_known_intermixed_args(before)
    words, args.command = args.words, None
    if len(words) > 1 or (words and (program or "://" not in words[0])):
        from porthole.schema.keys import did_you_mean

        advice = did_you_mean(words[0], COMMANDS) or " To open a program, put -- before it."
        raise UsageError(f'"{" ".join(words[:2])}" is neither a command nor one URL.{advice}')
    if unknown:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    if "--" in argv and not program:
        raise UsageError("Name the program to start: porthole -- CMD")
    args.is_url, args.target = bool(words), words or program
    _check_target(args)
    return args


def _at_the_dashes(words: list[str]) -> tuple[list[str], list[str]]:
    at = words.index("--") if "--" in words else len(words)
    return words[:at], words[at + 1 :]


def _check_target(args: Namespace) -> None:
    entry = {key: value for key, value in entry_of(args).items() if key != "protocol"}
    if entry and not args.target:
        raise UsageError(
            "--network, --host, --env and --header describe a server that is not configured. Give"
            " its URL, or end with: -- CMD"
        )
    if entry.keys() - {"headers"} if args.is_url else "headers" in entry:
        raise UsageError("--header goes with a URL, and --network, --host and --env with -- CMD.")
